//! A small `f32` matrix times a vector, which is most of a token's products.
//!
//! A launch costs the host half of cuBLAS's call.

use cuda_safe::{
    Device, Error, Kernel, Module,
    cublas_sys::*,
    sys::driver::{CUdeviceptr, cuLaunchKernel},
};
use std::{
    env,
    ffi::{c_int, c_void},
    ptr,
    sync::{Mutex, PoisonError},
};

const SWITCH: &str = "CUDA_SAFE_LAYER_PRODUCTS";

/// One for each device. Graphs rely on their staying loaded.
static KERNELS: Mutex<Vec<Kernel>> = Mutex::new(Vec::new());

/// Whether the user lets products be taken from cuBLAS.
pub(super) fn is_allowed() -> Result<bool, Error> {
    match env::var_os(SWITCH).unwrap_or_default().to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "" | "auto" => Ok(true),
        "cublas" => Ok(false),
        other => Err(Error::other("CudaBlas::new", format!("{SWITCH} is `{other}`, but must be `auto` or `cublas`"))),
    }
}

/// The kernel of `dots.ptx`.
#[cold]
pub(super) fn load(device: &Device) -> Result<Kernel, Error> {
    let mut kernels = KERNELS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(kernel) = kernels.iter().find(|kernel| kernel.device() == device) {
        return Ok(kernel.clone());
    }
    let kernel = Module::from_ptx(device, include_str!("dots.ptx"))?.kernel("dots")?;
    kernels.push(kernel.clone());
    Ok(kernel)
}

/// `y = alpha * a * x + beta * y`, where `a` has `m` rows of `k` values that are `lda` apart.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub m: c_int,
    pub k: c_int,
    pub alpha: *const f32,
    pub a: CUdeviceptr,
    pub lda: c_int,
    pub x: CUdeviceptr,
    pub beta: *const f32,
    pub y: CUdeviceptr,
}

impl Product {
    /// Whether it is aligned for the kernel, and so small that the host's time counts.
    #[inline]
    pub fn suits(&self) -> bool {
        let Self { m, k, a, lda, x, .. } = *self;
        let is_small = (1..=1 << 14).contains(&m) && (1..=1 << 11).contains(&k) && m * k <= 1 << 22;
        is_small && lda >= k && (k | lda) % 4 == 0 && (a | x) % 16 == 0
    }

    /// Queues it on the handle's stream, or returns `false` if its scalars call for cuBLAS.
    ///
    /// # Safety
    /// It [`suits`](Self::suits), and cuBLAS could be given it with this handle. The kernel is [`load`]'s for the
    /// current context.
    #[inline]
    pub unsafe fn try_queue(self, handle: cublasHandle_t, kernel: &Kernel) -> Result<bool, cuda_safe::sys::Error> {
        let (mut mode, mut stream) = (cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE, ptr::null_mut());
        // SAFETY: the handle is alive, and the outputs are valid for writes.
        unsafe { cublasGetPointerMode(handle, &mut mode).and_then(|()| cublasGetStream(handle, &mut stream)) }?;
        if mode != cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST {
            return Ok(false);
        }
        // An `alpha` of 0 must leave the factors unread.
        // SAFETY: in this mode, they point to the host's numbers.
        let alpha = match unsafe { (self.alpha.as_ref(), self.beta.as_ref()) } {
            (Some(&alpha), Some(0.0)) if alpha != 0.0 => alpha,
            _ => return Ok(false),
        };
        let [lines, packs, pitch] = [self.m, self.k / 4, self.lda / 4].map(|size| size as u32);
        let mut parameters = [at(&self.a), at(&self.x), at(&self.y), at(&alpha), at(&lines), at(&packs), at(&pitch)];
        let (blocks, parameters) = (lines.div_ceil(4), parameters.as_mut_ptr());
        // SAFETY: these are the kernel's parameters, and it has a warp for each row. It uses what cuBLAS would.
        unsafe { cuLaunchKernel(kernel.raw(), blocks, 1, 1, 32, 4, 1, 0, stream, parameters, ptr::null_mut()) }?;
        Ok(true)
    }
}

fn at<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}
