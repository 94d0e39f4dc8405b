//! A cuDNN handle, and the convolutions that it runs.

use super::descriptors::{ConvDescriptor, CudnnDataType, FilterDescriptor, TensorDescriptor};
use crate::{
    driver::{
        CudaStream, DevicePtr, DevicePtrMut,
        capture::{after_capture, is_capturing, recorded},
    },
    error::CudnnError,
    spare::Spare,
};
use cuda_safe::{
    Error, RawGemm, Submission,
    cublas_sys::{self, cublasComputeType_t, cublasOperation_t, cudaDataType},
    cudnn_sys::*,
    sys,
};
use std::{ptr, sync::Arc};

static SPARE: Spare = Spare::new();

/// A cuDNN handle on one stream, for one thread.
#[derive(Debug)]
pub struct Cudnn {
    raw: cudnnHandle_t,
    stream: Arc<CudaStream>,
}

impl Cudnn {
    /// A handle whose work goes on `stream`.
    #[allow(clippy::arc_with_non_send_sync, reason = "it is cudarc's signature")]
    pub fn new(stream: Arc<CudaStream>) -> Result<Arc<Self>, CudnnError> {
        let take = || -> Result<_, Error> {
            // cuDNN opens these by name, and aborts the process if it cannot.
            cublas_sys::lt::LIBRARY.load()?;
            sys::nvrtc::LIBRARY.load()?;
            stream.context().enter()?;
            // SAFETY: the context is current.
            unsafe { SPARE.take(stream.inner.device(), cudnnCreate) }
        };
        Ok(Arc::new(Self { raw: take().map_err(CudnnError::of)?, stream }))
    }

    /// # Safety
    /// All memory that the call uses has been lent to the stream.
    unsafe fn call(&self, call: impl FnOnce(cudnnHandle_t) -> Result<(), sys::Error>) -> Result<(), CudnnError> {
        let work = |work: &mut Submission<'_>| {
            // SAFETY: the handle is alive, and is set to a stream before each use.
            Ok(unsafe { cudnnSetStream(self.raw, work.raw_stream()) }.and_then(|()| call(self.raw))?)
        };
        // SAFETY: the work is on the submission's stream, and the caller vouches for the rest.
        let submit = |()| recorded(|| unsafe { self.stream.inner.submit("cuDNN", &[], work) });
        self.stream.context().enter().and_then(submit).map_err(CudnnError::of)
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        // The handle's own streams stay in a capture until that ends.
        let (device, raw) = (self.stream.inner.device().clone(), self.raw);
        if is_capturing() { after_capture(move || SPARE.put(&device, raw)) } else { SPARE.put(&device, raw) }
    }
}

/// `y = alpha * conv(x, w) + beta * y`.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct ConvForward<'a, X: CudnnDataType, C: CudnnDataType, Y: CudnnDataType> {
    pub conv: &'a ConvDescriptor<C>,
    pub x: &'a TensorDescriptor<X>,
    pub w: &'a FilterDescriptor<X>,
    pub y: &'a TensorDescriptor<Y>,
}

impl<X: CudnnDataType, C: CudnnDataType, Y: CudnnDataType> ConvForward<'_, X, C, Y> {
    /// The algorithm that cuDNN expects to be fastest.
    pub fn pick_algorithm(&self) -> Result<cudnnConvolutionFwdAlgo_t, CudnnError> {
        let (Self { conv, x, w, y }, mut found, mut count) = (self, [cudnnConvolutionFwdAlgoPerf_t::default(); 8], 0);
        // SAFETY: it queues nothing. The descriptors are alive, and there is room for that many results.
        unsafe {
            conv.cudnn.call(|raw| {
                cudnnGetConvolutionForwardAlgorithm_v7(
                    raw,
                    x.raw,
                    w.raw,
                    conv.raw,
                    y.raw,
                    8,
                    &mut count,
                    found.as_mut_ptr(),
                )
            })
        }?;
        let status = if count > 0 { found[0].status } else { cudnnStatus_t::CUDNN_STATUS_NOT_SUPPORTED };
        status.result().map(|()| found[0].algo).map_err(CudnnError::of)
    }

    /// The bytes that an algorithm needs to work in.
    pub fn get_workspace_size(&self, algo: cudnnConvolutionFwdAlgo_t) -> Result<usize, CudnnError> {
        let (Self { conv, x, w, y }, mut bytes) = (self, 0);
        // SAFETY: it queues nothing. The descriptors are alive, and the output is valid for a write.
        unsafe {
            conv.cudnn.call(|raw| {
                cudnnGetConvolutionForwardWorkspaceSize(raw, x.raw, w.raw, conv.raw, y.raw, algo, &mut bytes)
            })
        }?;
        Ok(bytes)
    }

    /// Whether cuDNN may pass it to cuBLASLt as a GEMM that would lose terms. It does so for filters of one pixel.
    fn is_at_risk(&self, algo: cudnnConvolutionFwdAlgo_t) -> Result<bool, CudnnError> {
        let data = match X::DATA_TYPE {
            cudnnDataType_t::CUDNN_DATA_FLOAT => cudaDataType::CUDA_R_32F,
            cudnnDataType_t::CUDNN_DATA_HALF => cudaDataType::CUDA_R_16F,
            cudnnDataType_t::CUDNN_DATA_BFLOAT16 => cudaDataType::CUDA_R_16BF,
            _ => return Ok(false),
        };
        let (mut element, mut format, mut axes, mut shape) = (X::DATA_TYPE, cudnnTensorFormat_t(0), 0, [1; 8]);
        // SAFETY: the descriptor is alive, the outputs are valid for writes, and there is room for that many sizes.
        unsafe { cudnnGetFilterNdDescriptor(self.w.raw, 8, &mut element, &mut format, &mut axes, shape.as_mut_ptr()) }
            .map_err(CudnnError::of)?;
        let terms: i64 = shape.iter().take(axes as usize).skip(1).map(|&size| i64::from(size)).product();
        let gemm = RawGemm {
            ops: [cublasOperation_t::CUBLAS_OP_T, cublasOperation_t::CUBLAS_OP_N],
            sizes: [shape[0].into(), 1, terms],
            addresses: [0; 3],
            types: [data; 3],
            lds: [terms, terms, shape[0].into()],
            strides: [0; 3],
            count: 1,
            compute: cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32,
            scalars: [ptr::null(); 2],
        };
        let is_gemm = terms == shape[1].into() || algo == cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
        Ok(is_gemm && gemm.is_at_risk(self.conv.cudnn.stream.inner.device()))
    }

    /// Queues it. Where `algo` might meet a bug of cuBLAS, it takes the implicit GEMM, which is slower and needs no workspace.
    ///
    /// # Safety
    /// Each operand holds the tensor that its descriptor describes.
    pub unsafe fn launch<Workspace: DevicePtrMut<u8>, Src: DevicePtr<X>, Filter: DevicePtr<X>, Dst: DevicePtrMut<Y>>(
        &self,
        algo: cudnnConvolutionFwdAlgo_t,
        workspace: Option<&mut Workspace>,
        (alpha, beta): (Y, Y),
        src: &Src,
        filter: &Filter,
        dst: &mut Dst,
    ) -> Result<(), CudnnError> {
        let (Self { conv, x, w, y }, stream) = (self, &self.conv.cudnn.stream);
        let algo = match self.is_at_risk(algo)? {
            true => cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
            false => algo,
        };
        let bytes = workspace.as_ref().map_or(0, |workspace| workspace.len());
        let (workspace, _workspace) = workspace.map(|workspace| workspace.device_ptr_mut(stream)).unzip();
        let ((src, _src), (filter, _filter), (dst, _dst)) =
            (src.device_ptr(stream), filter.device_ptr(stream), dst.device_ptr_mut(stream));
        let factors = [alpha, beta].map(Y::into_scaling_parameter);
        let [alpha, beta] = factors.each_ref().map(|factor| ptr::from_ref(factor).cast());
        // SAFETY: the operands are lent to the stream, and the caller vouches for their sizes.
        #[rustfmt::skip]
        let queued = unsafe {
            conv.cudnn.call(|raw| cudnnConvolutionForward(
                raw, alpha, x.raw, src as _, w.raw, filter as _, conv.raw, algo, workspace.unwrap_or(0) as _, bytes, beta,
                y.raw, dst as _,
            ))
        };
        queued
    }
}
