//! Tensors to and from PyTorch and its like, with no copy. This module needs the feature `dlpack`.
//!
//! The two sides agree on a stream, which the consumer names and the producer makes wait for its work.
//!
//! | direction | steps |
//! | --- | --- |
//! | in | pass [`stream_argument`] to Python's `__dlpack__`, and the capsule's pointer to [`Tensor::import`] |
//! | out | give `__dlpack__`'s own `stream` to [`consumer_stream`], and put [`Tensor::export`] in a capsule |
//!
//! ```no_run
//! use cuda_safe::{Device, Matrix, dlpack::Tensor};
//!
//! let stream = Device::new(0)?.new_stream()?;
//! let managed = Tensor::from(Matrix::from_row_major(&stream, 1, 2, &[1.0f32, 2.0])?).export(&stream)?;
//! // SAFETY: the struct is new, and is ready on this stream.
//! let tensor = unsafe { Tensor::import(&stream, managed) }?;
//! assert_eq!(tensor.view::<f32, 2>()?.to_vec(&stream)?, [1.0, 2.0]);
//! # Ok::<(), cuda_safe::Error>(())
//! ```

mod abi;
mod exchange;
mod tensor;

pub use abi::*;
pub use tensor::Tensor;

use crate::{
    Device, Result, Stream, bf16, c32, c64,
    error::{During, ensure},
    f16,
};
use bytemuck::Pod;
use cuda_sys::driver::CUstream;

/// The value for the `stream` argument of a producer's `__dlpack__`, for a tensor that will be imported on `stream`.
///
/// # Errors
/// During a capture.
pub fn stream_argument(stream: &Stream) -> Result<isize> {
    stream.raw().map(|raw| raw as isize).on_behalf_of("dlpack::stream_argument")
}

/// The stream that a consumer named in the `stream` argument of `__dlpack__`. Python's `None` is 1 here.
///
/// For -1, by which a consumer asks for no ordering, it is `None`. Export on any stream then, and wait for it.
///
/// # Errors
/// For 0 and numbers below -1, which the protocol forbids, and for 2, the per-thread default stream.
///
/// # Safety
/// Any other number is a stream for which the promises of [`Stream::borrow_raw`] hold. A tensor that is exported to
/// it keeps no clone, so the consumer may destroy it once the result is dropped.
pub unsafe fn consumer_stream(device: &Device, argument: isize) -> Result<Option<Stream>> {
    const OPERATION: &str = "dlpack::consumer_stream";
    ensure!(argument > 0 || argument == -1, Argument, OPERATION, "{argument} names no stream; the default one is 1");
    // SAFETY: the caller vouches for the stream. The protocol's 1 and 2 are CUDA's own special handles.
    (argument > 0).then(|| unsafe { Stream::import(OPERATION, device, argument as CUstream) }).transpose()
}

/// A type that DLPack has a code for. This trait is sealed.
pub trait DlpackElement: Pod + sealed::Sealed {
    /// Its code and size.
    const DL_DATA_TYPE: DLDataType;
}

mod sealed {
    pub(crate) trait Sealed {}
}

macro_rules! elements {
    ($($code:literal: $($type:ty),*;)*) => {$($(
        impl sealed::Sealed for $type {}

        impl DlpackElement for $type {
            const DL_DATA_TYPE: DLDataType = DLDataType { code: $code, bits: 8 * size_of::<$type>() as u8, lanes: 1 };
        }
    )*)*};
}

elements! {
    0: i8, i16, i32, i64;
    1: u8, u16, u32, u64;
    2: f16, f32, f64;
    4: bf16;
    5: c32, c64;
    6: crate::Bool;
    10: crate::E4m3;
    12: crate::E5m2;
}
