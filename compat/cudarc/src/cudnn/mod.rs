//! The forward convolution of cuDNN's older API.

mod convolution;
mod descriptors;

pub use safe::*;

/// cudarc's other path to the items of [`cudnn`](self).
pub mod safe {
    pub use super::{
        convolution::{ConvForward, Cudnn},
        descriptors::{ConvDescriptor, CudnnDataType, FilterDescriptor, TensorDescriptor},
    };
    pub use crate::error::CudnnError;
}

/// cuDNN's types. Its enums are integer newtypes here, with constants of the same names.
pub mod sys {
    pub use cuda_safe::cudnn_sys::{
        cudnnConvolutionFwdAlgo_t, cudnnConvolutionMode_t, cudnnDataType_t, cudnnMathType_t, cudnnStatus_t,
        cudnnTensorFormat_t,
    };
}
