//! The run-time compiler, from `nvrtc.h`: <https://docs.nvidia.com/cuda/nvrtc/>.
//!
//! ```no_run
//! use cuda_sys::nvrtc::nvrtcGetNumSupportedArchs;
//!
//! let mut count = 0;
//! // SAFETY: the output is valid for a write.
//! unsafe { nvrtcGetNumSupportedArchs(&mut count) }?;
//! # Ok::<(), cuda_sys::Error>(())
//! ```

#[rustfmt::skip]
mod generated;
pub use generated::*;

use crate::{
    __private::{Files, Spec, VersionCall, text},
    loader::Library,
};

/// NVRTC's library.
// SAFETY: these are the files and the version call of the library that `nvrtc.h` declares.
pub static LIBRARY: Library = unsafe {
    Library::new(Spec {
        name: "NVRTC",
        advice: "Install a CUDA toolkit, or run `pip install nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for CUDA 12).",
        files: [
            Files { linux: "libnvrtc.so.12", windows: "nvrtc64_120_0.dll" },
            Files { linux: "libnvrtc.so.13", windows: "nvrtc64_130_0.dll" },
        ],
        companions: Some([
            Files { linux: "libnvrtc-builtins.so.12", windows: "nvrtc-builtins64_12" },
            Files { linux: "libnvrtc-builtins.so.13", windows: "nvrtc-builtins64_13" },
        ]),
        wheel: "cuda_nvrtc",
        version: VersionCall::Pair("nvrtcVersion"),
        suits_any_gpu: true,
        functions: &generated::FUNCTIONS,
        aliases: generated::ALIASES,
        ..Spec::NONE
    })
};

fn name(status: nvrtcResult) -> Option<String> {
    // SAFETY: it takes any code and returns a static C string.
    unsafe { text(nvrtcGetErrorString(status)) }
}

crate::__status!(nvrtcResult, name, name);
