//! Products with a vector, whose small operands lie billions of places apart.

use super::streams;
use cuda_safe::f16;
use cuda_safe_tests::{Outcome, on_gpu_alone};
use cudarc_layer::{
    cublas::{CudaBlas, Gemm, GemmConfig, Gemv, GemvConfig, StridedBatchedConfig, sys::cublasOperation_t as Op},
    driver::{
        CudaSlice, CudaStream,
        sys::{CUgraphInstantiate_flags, CUstreamCaptureMode},
    },
};
use std::sync::Arc;

on_gpu_alone!(
    a_huge_increment_reaches_every_element,
    a_huge_leading_dimension_reaches_every_item,
    a_huge_matrix_of_halves_keeps_its_last_terms
);

/// These lines, `step` apart, with zeros between them and no room behind the last.
fn spread(stream: &Arc<CudaStream>, lines: &[Vec<f32>], step: usize) -> Outcome<CudaSlice<f32>> {
    let mut all = stream.alloc_zeros((lines.len() - 1) * step + lines[0].len())?;
    for (index, line) in lines.iter().enumerate() {
        stream.memcpy_htod(line, &mut all.slice_mut(index * step..))?;
    }
    Ok(all)
}

fn a_huge_increment_reaches_every_element() -> Outcome {
    let [stream] = streams();
    let blas = CudaBlas::new(stream.clone())?;
    for (len, step) in [(70_000, 65_536), (9, 1 << 29)] {
        let a = stream.clone_htod(&Vec::from_iter((0..len * 8).map(|index| (index / 8) as f32)))?;
        let (mut short, mut long) = (stream.clone_htod(&[1.0f32; 8])?, stream.alloc_zeros((len - 1) * step + 1)?);
        let [n, inc] = [len, step].map(|size| size as i32);
        let forward = GemvConfig { trans: Op::CUBLAS_OP_T, m: 8, n, alpha: 1.0, lda: 8, incx: 1, beta: 1.0, incy: inc };
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        // SAFETY: the operands have these sizes.
        unsafe { blas.gemv(forward, &a, &short, &mut long) }?;
        let graph = stream.end_capture(CUgraphInstantiate_flags(0))?.ok_or("there is no graph")?;
        graph.launch().and(graph.launch())?;
        for index in [1, len / 2, len - 1] {
            let found = stream.clone_dtoh(&long.slice(index * step - 1..=index * step))?;
            assert_eq!(found, [0.0, 16.0 * index as f32], "{index} of {len}");
        }

        // Read backwards, the only element that is not 0 meets the last column.
        stream.memset_zeros(&mut long)?;
        stream.memcpy_htod(&[1.0], &mut long)?;
        let back = GemvConfig { trans: Op::CUBLAS_OP_N, incx: -inc, beta: 0.0, incy: 1, ..forward };
        // SAFETY: as above.
        unsafe { blas.gemv(back, &a, &long, &mut short) }?;
        assert_eq!(stream.clone_dtoh(&short)?, [(len - 1) as f32; 8]);
    }
    Ok(())
}

fn a_huge_leading_dimension_reaches_every_item() -> Outcome {
    let [stream] = streams();
    let blas = CudaBlas::new(stream.clone())?;
    for (len, step) in [(300, 1 << 24), (5, 1 << 30)] {
        // Each line holds a column of four for each of two items.
        let lines = Vec::from_iter((0..len).map(|col| [[col as f32; 4], [1.0; 4]].concat()));
        let (a, b) = (stream.clone_htod(&[0.5f32; 4])?, spread(&stream, &lines, step)?);
        let mut c = stream.alloc_zeros::<f32>((len - 1) * step + 2)?;
        let (plain, n, ld) = (Op::CUBLAS_OP_N, len as i32, step as i32);
        let gemm =
            GemmConfig { transa: plain, transb: plain, m: 1, n, k: 4, alpha: 1.0, lda: 1, ldb: ld, beta: 0.0, ldc: ld };
        let config = StridedBatchedConfig { gemm, batch_size: 2, stride_a: 0, stride_b: 4, stride_c: 1 };
        // SAFETY: the operands have these sizes, and the two rows of `c` do not overlap.
        unsafe { blas.gemm_strided_batched(config, &a, &b, &mut c) }?;
        for col in 0..len {
            assert_eq!(
                stream.clone_dtoh(&c.slice(col * step..col * step + 2))?,
                [2.0 * col as f32, 2.0],
                "{col} of {len}"
            );
        }
    }
    Ok(())
}

/// Once it is packed, this is a product whose tail cuBLAS drops.
fn a_huge_matrix_of_halves_keeps_its_last_terms() -> Outcome {
    let ([stream], k, step) = (streams(), 11_528, 186_296);
    let (blas, mut a) = (CudaBlas::new(stream.clone())?, stream.alloc_zeros(k * step)?);
    (k - 8..k).try_for_each(|col| stream.memcpy_htod(&[f16::ONE; 8], &mut a.slice_mut(col * step..)))?;
    let (b, mut c) = (stream.clone_htod(&vec![f16::ONE; k])?, stream.alloc_zeros(8)?);
    let (plain, [k, lda], [alpha, beta]) = (Op::CUBLAS_OP_N, [k as i32, step as i32], [f16::ONE, f16::ZERO]);
    let gemm = GemmConfig { transa: plain, transb: plain, m: 8, n: 1, k, alpha, lda, ldb: k, beta, ldc: 8 };
    // SAFETY: the operands have these sizes.
    unsafe { blas.gemm(gemm, &a, &b, &mut c) }?;
    assert_eq!(stream.clone_dtoh(&c)?, [f16::from_f32(8.0); 8]);
    Ok(())
}
