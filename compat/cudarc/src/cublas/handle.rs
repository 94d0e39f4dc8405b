//! A cuBLAS handle, and the stream that its calls are queued on.

use crate::{
    driver::{
        CudaStream,
        capture::{after_capture, recorded},
    },
    error::CublasError,
    spare::Spare,
};
use cuda_safe::{Buffer, Device, Error, RawGemm, SmallGemv, Submission, View, cublas_sys::*};
use std::{
    collections::BTreeMap,
    env,
    sync::{Arc, Mutex, OnceLock, PoisonError, RwLock},
};

/// By raw handle, which is all that a raw call is given.
static LIVE: RwLock<BTreeMap<usize, Arc<Handle>>> = RwLock::new(BTreeMap::new());

static SPARE: Spare = Spare::new();

/// A cuBLAS handle on one stream. Threads may share it: the calls of this crate take turns.
#[derive(Debug)]
pub struct CudaBlas(pub(super) Arc<Handle>);

#[derive(Debug)]
pub(super) struct Handle {
    pub raw: cublasHandle_t,
    pub stream: Arc<CudaStream>,
    /// The addresses of the stream and the workspace that it is set to.
    bound: Mutex<Option<(usize, usize)>>,
    /// The address of its stream's [`Workspace`].
    workspace: OnceLock<usize>,
    leaves_all_to_cublas: bool,
}

const SWITCH: &str = "CUDA_SAFE_LAYER_PRODUCTS";

fn leaves_all_to_cublas() -> Result<bool, Error> {
    match env::var_os(SWITCH).unwrap_or_default().to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "" | "auto" => Ok(false),
        "cublas" => Ok(true),
        other => Err(Error::other("CudaBlas::new", format!("{SWITCH} is `{other}`, but must be `auto` or `cublas`"))),
    }
}

/// What a stream's handles work in outside a capture. A trim frees the stream's own workspace, and someone may have kept
/// a raw handle.
struct Workspace(Buffer<u8>);

/// The sizes that cuBLAS takes by itself, so that it chooses the same kernels.
fn workspace_bytes(device: &Device) -> usize {
    if device.compute_capability().0 >= 9 { 32 << 20 } else { 4 << 20 }
}

// SAFETY: cuBLAS takes a handle on any thread, and we use it only inside its stream's submissions, which take turns.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl CudaBlas {
    /// A handle with cuBLAS's default settings, whose work goes on `stream`.
    ///
    /// A small `f32` matrix times a vector takes a kernel of cuda-safe.
    ///
    /// # Errors
    /// Also if `CUDA_SAFE_LAYER_PRODUCTS` is neither `auto` nor `cublas`, which turns that kernel off.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self, CublasError> {
        let leaves_all_to_cublas = leaves_all_to_cublas().map_err(CublasError::of)?;
        stream.context().enter().map_err(CublasError::of)?;
        // SAFETY: the context is current.
        let raw = unsafe { SPARE.take(stream.inner.device(), cublasCreate) }.map_err(CublasError::of)?;
        let handle =
            Arc::new(Handle { raw, stream, bound: Mutex::new(None), workspace: OnceLock::new(), leaves_all_to_cublas });
        handle.find_workspace().map_err(CublasError::of)?;
        // SAFETY: these calls only change the handle's settings.
        let reset = |_: &mut Submission<'_>| unsafe {
            cublasSetPointerMode(raw, cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST)?;
            cublasSetMathMode(raw, cublasMath_t::CUBLAS_DEFAULT_MATH)?;
            cublasSetAtomicsMode(raw, cublasAtomicsMode_t::CUBLAS_ATOMICS_NOT_ALLOWED)?;
            Ok(cublasSetSmCountTarget(raw, 0)?)
        };
        // SAFETY: it queues nothing.
        unsafe { handle.call(reset) }.map_err(CublasError::of)?;
        LIVE.write().unwrap_or_else(PoisonError::into_inner).insert(raw as usize, handle.clone());
        Ok(Self(handle))
    }

    /// The raw handle, set to the stream or to this thread's capture of it. It also makes the context current.
    ///
    /// Ask again after beginning a capture. Foreign code that is given the handle must not run beside another thread's
    /// cuBLAS call on the stream, since they share a workspace.
    pub fn handle(&self) -> &cublasHandle_t {
        // SAFETY: it queues nothing.
        self.0.stream.context().defer(unsafe { self.0.call(|_| Ok(())) });
        &self.0.raw
    }

    /// Where raw calls find their scalars.
    pub fn get_pointer_mode(&self) -> Result<cublasPointerMode_t, CublasError> {
        let mut mode = cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST;
        // SAFETY: it queues nothing, and the output is valid for a write.
        unsafe { self.raw_call(|raw| cublasGetPointerMode(raw, &mut mode)) }.map(|()| mode)
    }

    /// Sets that. The calls of this module's traits need the host's mode, which is the default.
    pub fn set_pointer_mode(&self, mode: cublasPointerMode_t) -> Result<(), CublasError> {
        // SAFETY: it queues nothing.
        unsafe { self.raw_call(|raw| cublasSetPointerMode(raw, mode)) }
    }

    /// # Safety
    /// That of [`Handle::call`].
    pub(super) unsafe fn raw_call(
        &self,
        call: impl FnOnce(cublasHandle_t) -> Result<(), cuda_safe::sys::Error>,
    ) -> Result<(), CublasError> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.0.call(|_| Ok(call(self.0.raw)?)) }.map_err(CublasError::of)
    }
}

impl Drop for CudaBlas {
    fn drop(&mut self) {
        LIVE.write().unwrap_or_else(PoisonError::into_inner).remove(&(self.0.raw as usize));
    }
}

impl Handle {
    pub fn find(raw: cublasHandle_t) -> Option<Arc<Self>> {
        LIVE.read().unwrap_or_else(PoisonError::into_inner).get(&(raw as usize)).cloned()
    }

    fn find_workspace(&self) -> Result<(), Error> {
        let stream = &self.stream.inner;
        let new = Workspace(Buffer::uninitialized(stream, workspace_bytes(stream.device()))?);
        let keep = |submission: &mut Submission<'_>| {
            Ok(View::<u8, 1>::from(&submission.slot(|| Ok(new))?.0).address() as usize)
        };
        // SAFETY: it queues nothing.
        let address = unsafe { stream.submit("CudaBlas::new", &[], keep) }?;
        self.workspace.get_or_init(|| address);
        Ok(())
    }

    /// Its kernel is loaded on first use, so this comes before a [`call`](Self::call).
    #[inline]
    pub fn small_gemv<'a>(&self, gemm: &'a RawGemm) -> Result<Option<SmallGemv<'a>>, Error> {
        if self.leaves_all_to_cublas { Ok(None) } else { gemm.small_gemv(self.stream.inner.device()) }
    }

    /// Makes raw calls with the handle, as one submission on its stream.
    ///
    /// # Safety
    /// All memory that they use has been lent to the stream, or is valid and free of races.
    pub unsafe fn call(
        self: &Arc<Self>,
        calls: impl FnOnce(&mut Submission<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.stream.context().enter()?;
        let work = |submission: &mut Submission<'_>| self.bind(submission).and_then(|()| calls(submission));
        // SAFETY: the handle is on the submission's stream and workspace, and the caller vouches for the rest.
        recorded(|| unsafe { self.stream.inner.submit("cuBLAS", &[], work) })
    }

    fn bind(self: &Arc<Self>, submission: &mut Submission<'_>) -> Result<(), Error> {
        let (stream, bytes) = (submission.raw_stream(), workspace_bytes(submission.device()));
        let workspace = match self.workspace.get() {
            Some(&address) if !submission.is_capturing() => address as *mut _,
            _ => submission.workspace(bytes)?,
        };
        let mut bound = self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = Some((stream as usize, workspace as usize));
        if *bound != wanted {
            *bound = None;
            if submission.is_capturing() {
                // A raw handle that someone has kept must not be left on a stream that is gone.
                let handle = self.clone();
                // SAFETY: it queues nothing.
                after_capture(move || _ = handle.stream.context().defer(unsafe { handle.call(|_| Ok(())) }));
            }
            // SAFETY: the workspace has that size, and lasts as long as the stream or the graph.
            unsafe { cublasSetStream(self.raw, stream).and_then(|()| cublasSetWorkspace(self.raw, workspace, bytes)) }?;
            *bound = wanted;
        }
        Ok(())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        SPARE.put(self.stream.inner.device(), self.raw);
    }
}
