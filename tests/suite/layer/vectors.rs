//! A matrix times a vector, which has a kernel of cuda-safe's.

use super::{context, streams};
use cuda_safe::cublas_sys::{cublasPointerMode_t, cublasSetPointerMode};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_double, on_gpu};
use cudarc_layer::{
    cublas::{
        CudaBlas, Gemm, GemmConfig, StridedBatchedConfig,
        result::gemm_strided_batched_ex,
        sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t as Op, cudaDataType},
    },
    driver::{
        CudaStream, DevicePtr,
        sys::{CUgraphInstantiate_flags, CUstreamCaptureMode},
    },
};
use std::{env, sync::Arc, thread};

on_gpu!(
    every_size_alignment_and_scalar_gives_the_product,
    threads_share_the_kernel,
    a_graph_holds_it_on_first_use,
    scalars_on_the_device_are_left_to_cublas,
);
on_double!(
    #[cfg_attr(not(cpu_blas), ignore = "needs the CPU BLAS that scripts/test fetches")]
    the_switch_leaves_all_to_cublas_and_refuses_other_words,
);

fn config([m, k, lda]: [usize; 3], [alpha, beta]: [f32; 2]) -> StridedBatchedConfig<f32> {
    let (transa, transb, [m, k, lda]) = (Op::CUBLAS_OP_T, Op::CUBLAS_OP_N, [m, k, lda].map(|size| size as i32));
    let gemm = GemmConfig { transa, transb, m, n: 1, k, alpha, lda, ldb: k, beta, ldc: m };
    StridedBatchedConfig { gemm, batch_size: 1, stride_a: 0, stride_b: 0, stride_c: 0 }
}

/// The values are small integers, so every order of adding gives the same. What must stay unread is NaN.
fn check(
    blas: &CudaBlas,
    stream: &Arc<CudaStream>,
    shape: [usize; 3],
    skips: [usize; 2],
    scalars: [f32; 2],
) -> Outcome {
    let ([m, k, lda], [alpha, beta], mut random) = (shape, scalars, Random(shape[0] as u64));
    let mut lines = |count: usize, skip: usize| {
        let value = |index| if index % lda < k && alpha != 0.0 { random.below(9) as f32 - 4.0 } else { f32::NAN };
        Vec::from_iter(std::iter::repeat_n(f32::NAN, skip).chain((0..count * lda).map(value)))
    };
    let (a, x, old) = (lines(m, skips[0]), lines(1, skips[1]), if beta == 0.0 { f32::NAN } else { 3.0 });
    let dot = |row: &[f32]| row[..k].iter().zip(&x[skips[1]..]).map(|(a, x)| a * x).sum::<f32>();
    let term = |scalar: f32, value: f32| if scalar == 0.0 { 0.0 } else { scalar * value };
    let rows = a[skips[0]..].chunks(lda).map(|row| term(alpha, dot(row)) + term(beta, old));
    let expected = Vec::from_iter([7.0].into_iter().chain(rows).chain([7.0]));

    let (a, x) = (stream.clone_htod(&a)?, stream.clone_htod(&x)?);
    let mut y = stream.clone_htod(&[&[7.0][..], &vec![old; m], &[7.0]].concat())?;
    let (a, x) = (a.slice(skips[0]..), x.slice(skips[1]..));
    // SAFETY: the operands have these sizes.
    unsafe { blas.gemm_strided_batched(config(shape, scalars), &a, &x, &mut y.slice_mut(1..)) }?;
    assert!(stream.clone_dtoh(&y)? == expected, "{shape:?} from {skips:?} with {scalars:?}");
    Ok(())
}

fn every_size_alignment_and_scalar_gives_the_product() -> Outcome {
    let stream = context()?.per_thread_stream();
    let blas = CudaBlas::new(stream.clone())?;
    for m in [1, 3, 4, 65] {
        for k in [4, 6, 124, 128, 132, 388, 512, 516, 2048, 2052] {
            [k, k + 1, k + 8].into_iter().try_for_each(|lda| check(&blas, &stream, [m, k, lda], [0; 2], [1.0, 0.0]))?;
        }
    }
    [16_384, 16_385].into_iter().try_for_each(|m| check(&blas, &stream, [m, 8, 8], [0; 2], [1.0, 0.0]))?;
    for skips in [[0, 0], [1, 0], [0, 2], [4, 8]] {
        for scalars in [[-2.0, 0.0], [0.0, 0.0], [0.5, 2.0]] {
            check(&blas, &stream, [33, 260, 264], skips, scalars)?;
        }
    }
    Ok(())
}

fn threads_share_the_kernel() -> Outcome {
    let [shared] = streams();
    let blas = CudaBlas::new(shared.clone())?;
    let work = |index: usize| -> Outcome {
        let own = context()?.per_thread_stream();
        let own_blas = CudaBlas::new(own.clone())?;
        (1..20).try_for_each(|turn| {
            let shape = [index + turn, 4 * turn, 4 * turn];
            check(&blas, &own, shape, [0; 2], [1.0, 0.0]).and(check(&own_blas, &shared, shape, [0; 2], [1.0, 0.0]))
        })
    };
    thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|index| scope.spawn(move || work(index)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
    })
}

fn a_graph_holds_it_on_first_use() -> Outcome {
    let [stream] = streams();
    let (blas, a) = (CudaBlas::new(stream.clone())?, stream.clone_htod(&[1.0, 2.0, 3.0, 4.0, 0.0, 0.0, 0.0, 1.0])?);
    let (mut x, mut y) = (stream.clone_htod(&[9.0; 4])?, stream.alloc_zeros(2)?);
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    // SAFETY: the operands have these sizes.
    unsafe { blas.gemm_strided_batched(config([2, 4, 4], [1.0, 0.0]), &a, &x, &mut y) }?;
    let graph = stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
    drop((blas, a));
    assert_eq!(stream.clone_dtoh(&y)?, [0.0; 2]);
    stream.memcpy_htod(&[2.0; 4], &mut x)?;
    graph.ok_or("there is no graph")?.launch()?;
    assert_eq!(stream.clone_dtoh(&y)?, [20.0, 2.0]);
    Ok(())
}

fn scalars_on_the_device_are_left_to_cublas() -> Outcome {
    let [stream] = streams();
    let (blas, values) = (CudaBlas::new(stream.clone())?, stream.clone_htod(&[1.0f32, 2.0, 3.0, 0.0, 9.0])?);
    let (start, real) = (values.device_ptr(&stream).0 as *mut f32, cudaDataType::CUDA_R_32F);
    let [x, alpha, beta, y] = [0, 1, 3, 4].map(|index| start.wrapping_add(index).cast());
    // SAFETY: it reads the first four values and writes the fifth, on the stream that they were lent to.
    #[rustfmt::skip]
    let queued = unsafe {
        cublasSetPointerMode(*blas.handle(), cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE)?;
        gemm_strided_batched_ex(
            *blas.handle(), Op::CUBLAS_OP_T, Op::CUBLAS_OP_N, 1, 1, 4, alpha, x, real, 4, 0, x, real, 4, 0, beta, y,
            real, 1, 0, 1, cublasComputeType_t::CUBLAS_COMPUTE_32F, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        )
    };
    queued?;
    assert_eq!(stream.clone_dtoh(&values)?[4], 28.0);
    Ok(())
}

fn the_switch_leaves_all_to_cublas_and_refuses_other_words() -> Outcome {
    let [stream] = streams();
    // SAFETY: the test has this process to itself, and has no other thread.
    let set = |value| unsafe { env::set_var("CUDA_SAFE_LAYER_PRODUCTS", value) };
    set("off");
    assert_refused(CudaBlas::new(stream.clone()), &["CUDA_SAFE_LAYER_PRODUCTS", "`off`", "`cublas`"]);
    set(" cuBLAS\r");
    check(&CudaBlas::new(stream.clone())?, &stream, [5, 8, 8], [0; 2], [1.0, 0.0])?;
    assert_eq!(["cuModuleLoad", "cuLaunchKernel"].map(double::calls), [0, 0]);
    Ok(())
}
