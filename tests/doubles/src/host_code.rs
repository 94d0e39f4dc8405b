//! Runs the kernels that are built on the skeletons, from their real source and parameters, as host C++.
//!
//! The host's compiler builds them with its sanitizer for undefined behaviour, and with the two files in `host/`.
//! Every access to global memory goes through the double's checks.

use crate::{memory::Run, world::Work};
use libloading::Library;
use std::{
    env,
    ffi::c_void,
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    process::{self, Command},
    sync::Arc,
};

const PRELUDE: &str = include_str!("../host/cuda.h");
const HARDWARE: &str = include_str!("../host/hardware.cuh");
const FLAGS: &str = "-std=c++17 -shared -fPIC -pipe -w -ffp-contract=off -fcf-protection=none -fno-gnu-unique -Wl,-Bsymbolic \
                     -fsanitize=undefined,float-cast-overflow -fno-sanitize=null,alignment,pointer-overflow -fno-sanitize-recover=all";

/// The type of the kernels' parameter, if the source is built on a skeleton.
pub fn parameter_type(source: &str) -> Option<&'static str> {
    let marks = [("struct Parameters", "Parameters"), ("\"functor.cuh\"", "Map"), ("\"line_task.cuh\"", "LineTask")];
    marks.into_iter().find(|(mark, _)| source.contains(mark)).map(|(_, name)| name)
}

/// Returns the shared library, or the compiler's messages. Libraries stay beside the test program, for later runs.
pub fn compile(source: &str, headers: &[(String, String)], parameter: &str) -> Result<PathBuf, String> {
    let folder = env::current_exe().unwrap().with_file_name("host-kernels");
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((source, headers, PRELUDE, HARDWARE, FLAGS));
    let (library, work) = (folder.join(format!("{hash:x}.so")), folder.join(format!("{hash:x}-{}", process::id())));
    if library.exists() {
        return Ok(library);
    }
    fs::create_dir_all(&work).unwrap();
    let main = format!("{PRELUDE}\n{source}\nENTRY({parameter})\n");
    let files = headers.iter().map(|(name, text)| (name.as_str(), text.as_str()));
    for (name, text) in files.chain([("hardware.cuh", HARDWARE), ("main.cpp", &main)]) {
        fs::write(work.join(name), text).unwrap();
    }
    let mut compiler = Command::new("c++");
    let output = compiler.current_dir(&work).args(FLAGS.split_whitespace()).args(["main.cpp", "-o", "out.so"]).output();
    let output = output.map_err(|error| format!("c++: {error}"))?;
    let moved = output.status.success() && fs::rename(work.join("out.so"), &library).is_ok();
    fs::remove_dir_all(work).unwrap();
    if moved { Ok(library) } else { Err(format!("{}\n{source}", String::from_utf8_lossy(&output.stderr))) }
}

pub fn load(library: &Path) -> Arc<Library> {
    // SAFETY: it is the output of `compile`, whose initialisers do nothing.
    Arc::new(unsafe { Library::new(library) }.unwrap())
}

type Check = unsafe extern "C" fn(&mut Run<'_>, u64, usize, bool, &mut [u64; 2]) -> bool;
type Launch = unsafe extern "C" fn(*const c_void, *const u8, u32, u32, u32, Check, &mut Run<'_>) -> bool;

extern "C" fn check(run: &mut Run<'_>, address: u64, bytes: usize, write: bool, ends: &mut [u64; 2]) -> bool {
    let found = run.touch(address, bytes, 1, write).and_then(|()| run.memory.find(address));
    found.map(|(start, allocation)| *ends = [start, start + allocation.bytes as u64]).is_some()
}

/// One launch of a kernel. `global` stands for its module.
///
/// # Safety
/// `parameter` points to the kernel's one parameter.
pub unsafe fn work(
    library: Arc<Library>,
    name: &str,
    parameter: *const u8,
    [blocks, threads, shared]: [u32; 3],
    global: u64,
) -> Work {
    // SAFETY: `ENTRY` in `host/cuda.h` defines both symbols, and the caller vouches for the parameter.
    let (launch, kernel, bytes) = unsafe {
        let size = **library.get::<*const usize>("parameter_bytes").unwrap();
        let kernel = *library.get::<*const c_void>(name).unwrap() as usize;
        (*library.get::<Launch>("launch").unwrap(), kernel, std::slice::from_raw_parts(parameter, size).to_vec())
    };
    Arc::new(move |run| {
        let _loaded = &library;
        run.touch(global, 1, 1, false)?;
        // SAFETY: the kernel is one of this library's, and the world's lock keeps other launches away.
        if !unsafe { launch(kernel as _, bytes.as_ptr(), blocks, threads, shared, check, run) } {
            run.memory.violations.push("a kernel made a bad access, waited in vain, or missed a barrier".into());
        }
        Some(())
    })
}
