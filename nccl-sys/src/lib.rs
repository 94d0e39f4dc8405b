//! Raw bindings to NCCL, from the `nccl.h` of 2.28.
//!
//! They are loaded and called as [`cuda_sys`] describes, and share its stream type. NCCL has one ABI for CUDA 12 and
//! 13; an older release lacks some functions. NVIDIA's manual: <https://docs.nvidia.com/deeplearning/nccl/>.
//!
//! ```no_run
//! use nccl_sys::ncclGetVersion;
//!
//! let mut version = 0;
//! // SAFETY: the output is valid for a write.
//! unsafe { ncclGetVersion(&mut version) }?;
//! # Ok::<(), cuda_sys::Error>(())
//! ```

#[rustfmt::skip]
mod generated;
pub use generated::*;

pub use cuda_sys::{Error, Status, runtime::cudaStream_t};

use cuda_sys::{
    __private::{Files, Spec, VersionCall, text},
    loader::Library,
};
use std::{ffi::c_int, ptr};

/// NCCL's library.
// SAFETY: these are the file and the version call of the library that `nccl.h` declares.
pub static LIBRARY: Library = unsafe {
    Library::new(Spec {
        name: "NCCL",
        advice: "Install NCCL, or run `pip install nvidia-nccl-cu13` (`nvidia-nccl-cu12` for CUDA 12).",
        files: [Files { linux: "libnccl.so.2", windows: "nccl.dll" }; 2],
        wheel: "nccl",
        version: VersionCall::Independent("ncclGetVersion"),
        functions: &generated::FUNCTIONS,
        aliases: generated::ALIASES,
        ..Spec::NONE
    })
};

/// A configuration that leaves every setting to NCCL, as the C macro of this name does.
pub const NCCL_CONFIG_INITIALIZER: ncclConfig_t = {
    const UNSET: c_int = c_int::MIN;
    ncclConfig_t {
        size: size_of::<ncclConfig_t>(),
        magic: 0xcafe_beef,
        version: NCCL_VERSION_CODE,
        blocking: UNSET,
        cgaClusterSize: UNSET,
        minCTAs: UNSET,
        maxCTAs: UNSET,
        netName: ptr::null(),
        splitShare: UNSET,
        trafficClass: UNSET,
        commName: ptr::null(),
        collnetEnable: UNSET,
        CTAPolicy: UNSET,
        shrinkShare: UNSET,
        nvlsCTAs: UNSET,
        nChannelsPerNetPeer: UNSET,
        nvlinkCentricSched: UNSET,
    }
};

fn message(status: ncclResult_t) -> Option<String> {
    // SAFETY: it takes any code and returns a static C string.
    unsafe { text(ncclGetErrorString(status)) }
}

cuda_sys::__status!(ncclResult_t, |_| None, message);
