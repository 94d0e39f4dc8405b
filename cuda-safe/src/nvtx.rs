//! Names the phases of a program for a profiler, such as Nsight Systems.
//!
//! ```
//! use cuda_safe::nvtx;
//!
//! for step in 0..3 {
//!     let _step = nvtx::range(format_args!("step {step}"));
//!     nvtx::mark("data is ready");
//! }
//! ```
//!
//! NVTX has no library. A profiler names one of its own in `NVTX_INJECTION64_PATH`, which the first call here loads.
//! Without that, a call only checks a flag, and formats nothing.
//! [`Stream::set_name`] names a stream.

use crate::Stream;
use cuda_sys::driver::CUstream;
use libloading::Library;
use std::{
    env,
    ffi::{c_char, c_int, c_uint, c_void},
    fmt::Display,
    marker::PhantomData,
    mem, ptr,
    sync::{
        LazyLock,
        atomic::{AtomicPtr, Ordering},
    },
};

/// A range of one thread's time, which ends when this is dropped.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct Range(PhantomData<*const ()>);

/// Begins a range, inside those that the thread has open. A profiler puts the work that is queued meanwhile under it.
///
/// During a capture it covers the recording. To see a replay, put a range around that.
#[doc(alias("nvtxRangePushA"))]
#[inline]
pub fn range(name: impl Display) -> Range {
    if let Some(tool) = &*TOOL
        && let Some(push) = tool.push
    {
        // SAFETY: the tool takes a C string, and copies it.
        unsafe { push(c_text(&name).as_ptr().cast()) };
    }
    Range(PhantomData)
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        if let Some(pop) = TOOL.as_ref().and_then(|tool| tool.pop) {
            // SAFETY: it takes nothing, and this thread has a range open.
            unsafe { pop() };
        }
    }
}

/// Notes an instant.
#[doc(alias("nvtxMarkA"))]
#[inline]
pub fn mark(name: impl Display) {
    if let Some(mark) = TOOL.as_ref().and_then(|tool| tool.mark) {
        // SAFETY: the tool takes a C string, and copies it.
        unsafe { mark(c_text(&name).as_ptr().cast()) };
    }
}

impl Stream {
    /// Gives the stream a name in a profile. With no profiler it does nothing; see [`nvtx`](crate::nvtx).
    pub fn set_name(&self, name: impl Display) {
        if let Some(name_stream) = TOOL.as_ref().and_then(|tool| tool.name_stream) {
            // SAFETY: the tool takes a live stream and a C string, which it copies.
            unsafe { name_stream(self.identity(), c_text(&name).as_ptr().cast()) };
        }
    }
}

#[cold]
fn c_text(name: &dyn Display) -> String {
    name.to_string().replace('\0', "\u{fffd}") + "\0"
}

/// The functions that the profiler has put in. It may leave any out.
struct Tool {
    mark: Option<unsafe extern "C" fn(*const c_char)>,
    push: Option<unsafe extern "C" fn(*const c_char) -> c_int>,
    pop: Option<unsafe extern "C" fn() -> c_int>,
    name_stream: Option<unsafe extern "C" fn(CUstream, *const c_char)>,
}

static TOOL: LazyLock<Option<Tool>> = LazyLock::new(attach);

// The protocol is that of `nvtxDetail/nvtxTypes.h`, version 3: the tool asks for a table of each module, and writes its
// functions through the pointers in it.

/// How many ids each module has, counting the unused 0: core, CUDA, OpenCL, the runtime, domains and synchronisation.
const IDS: [usize; 6] = [16, 9, 15, 7, 16, 7];
const WIDTH: usize = 17;

type Slot = AtomicPtr<c_void>;

static SLOTS: [[Slot; WIDTH]; IDS.len()] = [const { [const { Slot::new(ptr::null_mut()) }; WIDTH] }; IDS.len()];

/// Each has a null, a pointer to the slot of each id, and a null.
static TABLES: LazyLock<[[Option<&Slot>; WIDTH]; IDS.len()]> = LazyLock::new(|| {
    std::array::from_fn(|module| std::array::from_fn(|id| (1..IDS[module]).contains(&id).then(|| &SLOTS[module][id])))
});

#[repr(C)]
struct Callbacks {
    size: usize,
    module_table: unsafe extern "C" fn(c_uint, *mut *const c_void, *mut c_uint) -> c_int,
}

#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    note_tools_version: extern "C" fn(u32),
}

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), module_table };
    static VERSION: VersionInfo =
        VersionInfo { size: size_of::<VersionInfo>(), version: 3, reserved: 0, note_tools_version: ignore };
    match id {
        1 => ptr::from_ref(&CALLBACKS).cast(),
        3 => ptr::from_ref(&VERSION).cast(),
        _ => ptr::null(),
    }
}

/// # Safety
/// Each output is null, or valid for a write.
unsafe extern "C" fn module_table(module: c_uint, table: *mut *const c_void, size: *mut c_uint) -> c_int {
    let Some(index) = (module as usize).checked_sub(1).filter(|&index| index < IDS.len()) else { return 0 };
    if !table.is_null() {
        // SAFETY: by the caller's promise.
        unsafe { table.write(TABLES[index].as_ptr().cast()) };
    }
    if !size.is_null() {
        // SAFETY: by the caller's promise.
        unsafe { size.write(IDS[index] as c_uint) };
    }
    1
}

#[cold]
fn attach() -> Option<Tool> {
    type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
    let path = env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
    // SAFETY: whoever sets the variable vouches for the file, as for every other user of NVTX in the process.
    let library = unsafe { Library::new(path) }.ok()?;
    // SAFETY: that is the signature of a tool's entry point.
    let initialize = *unsafe { library.get::<Initialize>("InitializeInjectionNvtx2") }.ok()?;
    mem::forget(library);
    // SAFETY: the library stays loaded, and the tables are static.
    if unsafe { initialize(export_table) } == 0 {
        return None;
    }
    // SAFETY: these are the ids of `nvtxMarkA`, `nvtxRangePushA`, `nvtxRangePop` and `nvtxNameCuStreamA`.
    Some(unsafe {
        Tool { mark: function(0, 2), push: function(0, 9), pop: function(0, 11), name_stream: function(1, 5) }
    })
}

/// # Safety
/// `F` is a pointer to a function with the signature of that id.
unsafe fn function<F>(module: usize, id: usize) -> Option<F> {
    let address = SLOTS[module][id].load(Ordering::Acquire);
    // SAFETY: the tool wrote such a pointer there.
    (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) })
}
