//! cuDNN's older API, on the inputs that bring on the bugs of its engines and of cuBLAS.

use super::streams;
use cuda_safe::{
    cudnn_sys::{
        cudnnConvolutionFwdAlgo_t as Algorithm, cudnnConvolutionMode_t as Mode, cudnnMathType_t as Math,
        cudnnTensorFormat_t as Format,
    },
    f16,
};
use cuda_safe_tests::{Outcome, on_gpu, on_gpu_alone};
use cudarc_layer::{
    cudnn::{ConvForward, Cudnn, CudnnDataType},
    driver::{CudaSlice, CudaStream, DeviceRepr, ValidAsZeroBits},
};
use std::sync::Arc;

on_gpu!(a_long_sum_keeps_its_last_terms);
on_gpu_alone!(a_huge_batch_reaches_its_last_image);

trait Element: CudnnDataType + DeviceRepr + ValidAsZeroBits + Copy + From<u8> + Into<f64> {}

impl Element for f16 {}
impl Element for f32 {}

/// The filters are square, and the images keep their size. With no `algorithm`, cuDNN picks one, as it does for candle.
/// The result is `None` if the given one does not take the problem.
fn convolve<T: Element>(
    cudnn: (&Arc<CudaStream>, &Arc<Cudnn>),
    ((format, math), algorithm): ((Format, Math), Option<Algorithm>),
    (x, [n, c, h, w]): (&CudaSlice<T>, [usize; 4]),
    (filters, [k, side]): (&CudaSlice<T>, [usize; 2]),
) -> Outcome<Option<CudaSlice<T>>> {
    let ((stream, cudnn), narrow) = (cudnn, |shape: [usize; 4]| shape.map(|size| size as i32));
    let mut conv = cudnn.create_conv2d::<f32>([side as i32 / 2; 2], [1; 2], [1; 2], Mode::CUDNN_CROSS_CORRELATION)?;
    conv.set_math_type(math)?;
    let forward = ConvForward {
        conv: &conv,
        x: &cudnn.create_4d_tensor::<T>(format, narrow([n, c, h, w]))?,
        w: &cudnn.create_4d_filter(format, narrow([k, c, side, side]))?,
        y: &cudnn.create_4d_tensor::<T>(format, narrow([n, k, h, w]))?,
    };
    if algorithm.is_some_and(|algorithm| forward.get_workspace_size(algorithm).is_err()) {
        return Ok(None);
    }
    let algorithm = algorithm.map_or_else(|| forward.pick_algorithm(), Ok)?;
    let mut workspace = stream.alloc_zeros::<u8>(forward.get_workspace_size(algorithm)?)?;
    let mut y = stream.alloc_zeros(n * k * h * w)?;
    // SAFETY: each operand has the size of its descriptor.
    unsafe { forward.launch(algorithm, Some(&mut workspace), (1.into(), 0.into()), x, filters, &mut y) }?;
    Ok(Some(y))
}

/// How many pixels the windows of one image cover together. A window of three has one too few at each end of a line.
fn covered(image_side: usize, filter_side: usize) -> usize {
    (filter_side * image_side + 1 - filter_side).pow(2)
}

fn ways() -> impl Iterator<Item = (Format, Math)> {
    let maths = |format| [Math::CUDNN_DEFAULT_MATH, Math::CUDNN_TENSOR_OP_MATH].map(|math| (format, math));
    [Format::CUDNN_TENSOR_NCHW, Format::CUDNN_TENSOR_NHWC].into_iter().flat_map(maths)
}

/// The cases in which filters that are 1 only in their last eight channels give another sum.
fn short_sums<T: Element>(stream: &Arc<CudaStream>, channels: usize, filter_side: usize) -> Outcome<Vec<String>> {
    let (cudnn, taps, mut wrong) = (Cudnn::new(stream.clone())?, filter_side * filter_side, Vec::new());
    let given = [
        Algorithm::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
        Algorithm::CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
        Algorithm::CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
    ];
    for [images, side, count] in [[1, 1, 8], [8, 1, 8], [1, 4, 64], [2, 8, 128]] {
        let x = stream.clone_htod(&vec![T::from(1); images * channels * side * side])?;
        for way @ (format, _) in ways() {
            let channel = |at: usize| if format == Format::CUDNN_TENSOR_NCHW { at / taps } else { at % channels };
            let filter = Vec::from_iter((0..channels * taps).map(|at| T::from(u8::from(channel(at) + 8 >= channels))));
            let (filters, shape) = (stream.clone_htod(&filter.repeat(count))?, [images, channels, side, side]);
            for algorithm in given.map(Some).into_iter().chain([None]) {
                let y = convolve((stream, &cudnn), (way, algorithm), (&x, shape), (&filters, [count, filter_side]))?;
                let Some(y) = y else { continue };
                let sum: f64 = stream.clone_dtoh(&y)?.into_iter().map(Into::into).sum();
                let share = sum / (8 * images * count * covered(side, filter_side)) as f64;
                if !(0.995..1.005).contains(&share) {
                    let case =
                        (size_of::<T>(), shape, count, filter_side, way.0.0, way.1.0, algorithm.map(|given| given.0));
                    wrong.push(format!("{share} for {case:?}"));
                }
            }
        }
    }
    Ok(wrong)
}

fn a_long_sum_keeps_its_last_terms() -> Outcome {
    let ([stream], mut wrong) = (streams(), Vec::new());
    for (channels, side) in [(2_056, 1), (5_768, 1), (11_528, 1), (16_392, 1), (1_288, 3), (11_528, 3)] {
        wrong.extend(short_sums::<f16>(&stream, channels, side)?);
        wrong.extend(short_sums::<f32>(&stream, channels, side)?);
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

/// The tensors have more than 2^31 bytes, and fewer elements than that.
fn a_huge_batch_reaches_its_last_image() -> Outcome {
    let ([stream], shape @ [images, channels, ..], len) = (streams(), [1_500, 16, 256, 256], 1 << 20);
    let (cudnn, mut x) = (Cudnn::new(stream.clone())?, stream.alloc_zeros(images * len)?);
    stream.memcpy_htod(&vec![f16::ONE; len], &mut x.slice_mut((images - 1) * len..))?;
    for side in [1, 3] {
        let filters = stream.clone_htod(&vec![f16::ONE; channels * channels * side * side])?;
        for way in ways() {
            let y = convolve((&stream, &cudnn), (way, None), (&x, shape), (&filters, [channels, side]))?;
            let y = y.ok_or("there is no result")?;
            let sum = |image: usize| -> Outcome<f64> {
                Ok(stream.clone_dtoh(&y.slice(image * len..(image + 1) * len))?.iter().map(|y| y.to_f64()).sum())
            };
            let expected = [0.0, 0.0, (channels * channels * covered(256, side)) as f64];
            assert_eq!([sum(0)?, sum(images - 1025)?, sum(images - 1)?], expected, "{side} in {way:?}");
        }
    }
    Ok(())
}
