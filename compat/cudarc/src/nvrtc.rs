//! PTX, and compiling it at run time.

use cuda_safe::{
    Error,
    nvrtc::{Architecture, Program},
    sys::nvrtc::LIBRARY,
};
use std::fmt;

/// The text of a module, for [`load_module`](crate::driver::CudaContext::load_module).
#[derive(Clone, Debug)]
pub struct Ptx(pub(crate) String);

impl Ptx {
    /// Takes PTX as it is.
    pub fn from_src<S: Into<String>>(src: S) -> Self {
        Self(src.into())
    }

    /// The text.
    pub fn to_src(&self) -> String {
        self.0.clone()
    }
}

impl<S: Into<String>> From<S> for Ptx {
    fn from(src: S) -> Self {
        Self::from_src(src)
    }
}

/// Compiles CUDA C++ for the oldest architecture that is supported, whose PTX later GPUs load too.
pub fn compile_ptx<S: AsRef<str>>(src: S) -> Result<Ptx, CompileError> {
    let compile = || -> Result<_, Error> {
        let is_recent = LIBRARY.load()?.version().is_some_and(|version| version.major >= 13);
        Program::new(src.as_ref()).compile_ptx(Architecture::sm(if is_recent { 75 } else { 70 }))
    };
    let compiled = compile().map_err(|error| CompileError(error.to_string()))?;
    Ok(Ptx::from_src(compiled.ptx().unwrap_or_default()))
}

/// Why NVRTC could not be loaded, or its log of the code that it refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError(String);

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CompileError {}
