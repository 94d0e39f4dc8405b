//! Loaded code, and its kernels.

use super::context::CudaContext;
use crate::{
    error::{DriverError, status_of},
    nvrtc::Ptx,
};
use cuda_safe::{Error, Kernel, Module, sys::driver::CUresult};
use std::sync::Arc;

/// Device code that is loaded in a context. Its kernels and their queued launches keep it so.
#[derive(Debug)]
pub struct CudaModule(Module);

/// A kernel of a [`CudaModule`].
#[derive(Clone, Debug)]
pub struct CudaFunction(pub(super) Kernel);

impl CudaContext {
    /// Has the driver compile PTX and load it.
    pub fn load_module(self: &Arc<Self>, ptx: Ptx) -> Result<Arc<CudaModule>, DriverError> {
        let module = self.enter().and_then(|()| Module::from_ptx(&self.device, &ptx.0));
        module.map(|module| Arc::new(CudaModule(module))).map_err(DriverError::of)
    }
}

impl CudaModule {
    /// The kernel of this name. Only the first lookup of a name asks the driver.
    pub fn load_function(self: &Arc<Self>, fn_name: &str) -> Result<CudaFunction, DriverError> {
        self.0.kernel(fn_name).map(CudaFunction).map_err(|error| match error {
            Error::Argument { .. } => DriverError(status_of(error, CUresult::CUDA_ERROR_NOT_FOUND)),
            _ => DriverError::of(error),
        })
    }
}
