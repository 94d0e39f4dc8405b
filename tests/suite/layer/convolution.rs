//! cuDNN's older API, on the inputs that bring on the bugs of its engines and of cuBLAS.

use super::streams;
use cuda_safe::{
    cudnn_sys::{cudnnConvolutionMode_t as Mode, cudnnMathType_t as Math, cudnnTensorFormat_t as Format},
    f16,
};
use cuda_safe_tests::{Outcome, on_gpu, on_gpu_alone};
use cudarc_layer::{
    cudnn::{ConvForward, Cudnn},
    driver::{CudaSlice, CudaStream},
};
use std::sync::Arc;

on_gpu!(a_long_sum_keeps_its_last_terms);
on_gpu_alone!(a_huge_batch_reaches_its_last_image);

/// Convolves as candle does. The filters are square, and the images keep their size.
fn convolve(
    stream: &Arc<CudaStream>,
    (format, math): (Format, Math),
    (x, [n, c, h, w]): (&CudaSlice<f16>, [usize; 4]),
    (filters, [k, side]): (&CudaSlice<f16>, [usize; 2]),
) -> Outcome<CudaSlice<f16>> {
    let (cudnn, narrow) = (Cudnn::new(stream.clone())?, |shape: [usize; 4]| shape.map(|size| size as i32));
    let mut conv = cudnn.create_conv2d::<f32>([side as i32 / 2; 2], [1; 2], [1; 2], Mode::CUDNN_CROSS_CORRELATION)?;
    conv.set_math_type(math)?;
    let forward = ConvForward {
        conv: &conv,
        x: &cudnn.create_4d_tensor::<f16>(format, narrow([n, c, h, w]))?,
        w: &cudnn.create_4d_filter(format, narrow([k, c, side, side]))?,
        y: &cudnn.create_4d_tensor::<f16>(format, narrow([n, k, h, w]))?,
    };
    let algorithm = forward.pick_algorithm()?;
    let mut workspace = stream.alloc_zeros::<u8>(forward.get_workspace_size(algorithm)?)?;
    let mut y = stream.alloc_zeros(n * k * h * w)?;
    // SAFETY: each operand has the size of its descriptor.
    unsafe { forward.launch(algorithm, Some(&mut workspace), (f16::ONE, f16::ZERO), x, filters, &mut y) }?;
    Ok(y)
}

fn ways() -> impl Iterator<Item = (Format, Math)> {
    let maths = |format| [Math::CUDNN_DEFAULT_MATH, Math::CUDNN_TENSOR_OP_MATH].map(|math| (format, math));
    [Format::CUDNN_TENSOR_NCHW, Format::CUDNN_TENSOR_NHWC].into_iter().flat_map(maths)
}

fn a_long_sum_keeps_its_last_terms() -> Outcome {
    let [stream] = streams();
    for channels in [2_056, 4_104, 5_768, 11_528, 16_392] {
        for [images, side, count] in [[1, 1, 8], [8, 1, 8], [1, 4, 64], [2, 8, 128]] {
            let tail = Vec::from_iter((0..channels).map(|channel| f16::from(u8::from(channel + 8 >= channels))));
            let x = stream.clone_htod(&vec![f16::ONE; images * channels * side * side])?;
            let filters = stream.clone_htod(&tail.repeat(count))?;
            for way in ways() {
                let y = convolve(&stream, way, (&x, [images, channels, side, side]), (&filters, [count, 1]))?;
                let is_right = stream.clone_dtoh(&y)?.iter().all(|sum| sum.to_f32() == 8.0);
                assert!(is_right, "{images} of {channels} x {side} x {side} by {count} in {way:?}");
            }
        }
    }
    Ok(())
}

/// The tensors have more than 2^31 bytes, and fewer elements than that.
fn a_huge_batch_reaches_its_last_image() -> Outcome {
    let ([stream], shape @ [images, channels, ..], len) = (streams(), [1_500, 16, 256, 256], 1 << 20);
    let mut x = stream.alloc_zeros(images * len)?;
    stream.memcpy_htod(&vec![f16::ONE; len], &mut x.slice_mut((images - 1) * len..))?;
    for side in [1, 3] {
        let filters = stream.clone_htod(&vec![f16::ONE; channels * channels * side * side])?;
        for way in ways() {
            let y = convolve(&stream, way, (&x, shape), (&filters, [channels, side]))?;
            let sum = |image: usize| -> Outcome<f64> {
                Ok(stream.clone_dtoh(&y.slice(image * len..(image + 1) * len))?.iter().map(|y| y.to_f64()).sum())
            };
            // A window of three has one pixel too few at each end of a line.
            let line = if side == 1 { 256 } else { 3 * 256 - 2 };
            let expected = [0.0, 0.0, (channels * channels * line * line) as f64];
            assert_eq!([sum(0)?, sum(images - 1025)?, sum(images - 1)?], expected, "{side} in {way:?}");
        }
    }
    Ok(())
}
