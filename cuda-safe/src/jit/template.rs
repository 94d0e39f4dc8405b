//! Kernels that only instantiate a template of the compiler's headers. They are compiled and cached like fused ones.

use super::{
    cache,
    scratch::{Scratch, Watch},
};
use crate::{Access, LaunchConfig, Result, Stream, error::ensure};
use cuda_safe_compiler::lower::entry_point;
use std::any::type_name;

pub(crate) struct Template {
    /// The header, without its extension, and the function with its template arguments.
    pub header: &'static str,
    pub function: String,
    pub threads: usize,
    /// How many blocks a multiprocessor should hold at once.
    pub resident_blocks: usize,
    pub shared_bytes: usize,
}

impl Template {
    pub fn new(header: &'static str, function: String, threads: usize) -> Self {
        Self { header, function, threads, resident_blocks: 1, shared_bytes: 0 }
    }

    /// # Safety
    /// `P` is the struct of `parameters` that the function takes. With these values and blocks, the kernel keeps to the
    /// memory that the `accesses` declare.
    pub unsafe fn launch<P>(
        &self,
        operation: &'static str,
        stream: &Stream,
        accesses: &[Access<'_>],
        blocks: usize,
        parameters: &P,
    ) -> Result<()> {
        let Self { header, function, threads, resident_blocks, shared_bytes } = self;
        let source = format!(
            "#include \"{header}.cuh\"\n\nstruct Parameters : {} {{}};\n\n{}",
            type_name::<P>().rsplit("::").next().unwrap_or_default(),
            entry_point(&format!("{threads}, {resident_blocks}"), &format!("    {function}(p);\n"))
        );
        if let Some(Watch { sources, runs }) = &mut Scratch::take().parts().watch {
            sources.push(source.clone());
            if !*runs {
                ensure!(stream.is_recorded(), Capture, operation, "`compile_ahead` was given another stream");
                return Ok(());
            }
        }
        let compiled = cache::kernels(operation, stream.device(), &[&source])?;
        let (kernel, config) = (compiled[0].get(), LaunchConfig::new(blocks, *threads).shared_bytes(*shared_bytes));
        // SAFETY: by the caller's promises. The module is declared too.
        unsafe {
            stream.submit_with(operation, accesses, Some(&kernel.module_access()), |submission| {
                kernel.launch_builtin(operation, submission, config, parameters)
            })
        }
    }
}
