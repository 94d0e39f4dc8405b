//! Loads the crate's own kernels on first use: from the embedded fatbin, or else through NVRTC.

use super::{Kernel, LaunchConfig, Module, image};
use crate::{
    Device, Error, Result, Submission,
    device::PerDevice,
    error::{During, ensure, refusal},
    nvrtc::{Compiled, Program},
    sync::lock,
};
use cuda_safe_kernels::Family;
use std::{
    env, ptr,
    sync::{Mutex, OnceLock},
};

/// Set to `nvrtc`, it makes the fatbins count as missing. Set to `ptx`, it has only their oldest PTX loaded.
const SOURCE: &str = "CUDA_SAFE_KERNELS";

/// A kernel that has been asked for, in a list that only grows.
struct Entry {
    family: &'static Family,
    parts: Vec<&'static str>,
    /// `None` if an optional family can be neither loaded nor compiled.
    kernel: Option<Kernel>,
    is_optional: bool,
    next: Link,
}

type Link = OnceLock<Box<Entry>>;

/// All precompiled kernels of a device. They stay loaded until the process ends, and a lookup takes no lock.
struct Table {
    lists: [Link; 256],
    modules: Mutex<Vec<(&'static Family, Module)>>,
    /// The optional families that can be neither loaded nor compiled.
    lacking: Mutex<Vec<&'static Family>>,
}

impl Default for Table {
    fn default() -> Self {
        Self { lists: [const { OnceLock::new() }; 256], modules: Mutex::default(), lacking: Mutex::default() }
    }
}

static TABLES: PerDevice<Table> = PerDevice::new();

/// The kernel whose name is the `parts` that are not empty, joined by `_`.
#[inline]
pub(crate) fn kernel(
    operation: &'static str,
    device: &Device,
    family: &'static Family,
    parts: &[&'static str],
) -> Result<&'static Kernel> {
    Ok(find(operation, device, family, parts, false)?.expect("only an optional kernel is noted as lacking"))
}

/// [`kernel`], for a caller that has another way. It gives `None` if the family can be neither loaded nor compiled, and
/// then does not try again.
#[inline]
pub(crate) fn optional_kernel(
    operation: &'static str,
    device: &Device,
    family: &'static Family,
    parts: &[&'static str],
) -> Result<Option<&'static Kernel>> {
    find(operation, device, family, parts, true)
}

/// Parts are compared by address, so the same name may come to have several entries.
#[inline]
fn find(
    operation: &'static str,
    device: &Device,
    family: &'static Family,
    parts: &[&'static str],
    is_optional: bool,
) -> Result<Option<&'static Kernel>> {
    let mix = |hash: u64, part: &&str| (hash ^ part.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut link = &TABLES.get(device).lists[(parts.iter().fold(0, mix) >> 56) as usize];
    loop {
        let entry = match link.get() {
            Some(entry) => entry,
            None => add(operation, device, (family, parts, is_optional), link)?,
        };
        let is_same = entry.parts.len() == parts.len() && entry.parts.iter().zip(parts).all(|(a, b)| ptr::eq(*a, *b));
        if is_same && ptr::eq(entry.family, family) && entry.is_optional == is_optional {
            return Ok(entry.kernel.as_ref());
        }
        link = &entry.next;
    }
}

/// Returns what the link then holds, which is another thread's entry if that came first.
#[cold]
fn add(
    operation: &'static str,
    device: &Device,
    (family, parts, is_optional): (&'static Family, &[&'static str], bool),
    link: &'static Link,
) -> Result<&'static Entry> {
    let Table { modules, lacking, .. } = TABLES.get(device);
    let known = || lock(modules).iter().find(|(other, _)| ptr::eq(*other, family)).map(|(_, module)| module.clone());
    // Loading may drop users' values, which may come back here; so it happens outside the lock.
    let load_once = || -> Result<Module> {
        let loaded = load(operation, device, family)?;
        Ok(known().unwrap_or_else(|| {
            lock(modules).push((family, loaded.clone()));
            loaded
        }))
    };
    let name = Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join("_");
    let is_lacking = is_optional && lock(lacking).iter().any(|other| ptr::eq(*other, family));
    let kernel = match (!is_lacking).then(|| known().map_or_else(load_once, Ok)?.kernel(&name)).transpose() {
        Err(Error::Unsupported { .. }) if is_optional => {
            lock(lacking).push(family);
            None
        }
        found => found.on_behalf_of(operation)?,
    };
    Ok(link
        .get_or_init(|| Box::new(Entry { family, parts: parts.to_vec(), kernel, is_optional, next: OnceLock::new() })))
}

/// Refuses a GPU that the crate's own sources cannot be compiled for.
pub(crate) fn check_architecture(operation: &'static str, device: &Device) -> Result<()> {
    let (major, minor) = device.compute_capability();
    ensure!(
        major >= 7,
        Unsupported,
        operation,
        "the built-in kernels need a GPU of sm_70 or newer, and {} is sm_{major}{minor}",
        device.name()
    );
    Ok(())
}

/// Compiles a source that includes the crate's headers.
pub(crate) fn compile(device: &Device, name: &str, source: &str, options: &[&str]) -> Result<Compiled> {
    let mut program = Program::new(source);
    program.name(name).option("--std=c++17");
    options.iter().for_each(|option| _ = program.option(option));
    for (name, text) in cuda_safe_kernels::HEADERS {
        program.header(name, text);
    }
    // An NVRTC that is older than the GPU can still make PTX for it.
    program.compile_cubin(device).or_else(|_| program.compile_ptx(device))
}

pub(crate) fn how_to_get_nvrtc(device: &Device) -> &'static str {
    match device.compute_capability() < (7, 5) {
        true => "CUDA 13 has dropped this GPU, so it needs the NVRTC of CUDA 12 (`pip install nvidia-cuda-nvrtc-cu12`)",
        false => "Install NVRTC (`pip install nvidia-cuda-nvrtc`, or `nvidia-cuda-nvrtc-cu12` for CUDA 12)",
    }
}

fn load(operation: &'static str, device: &Device, family: &Family) -> Result<Module> {
    check_architecture(operation, device)?;
    let source = env::var(SOURCE).unwrap_or_default().trim().to_ascii_lowercase();
    if source == "ptx" {
        // Nothing may stand in for it, or a run with this setting would show nothing about the PTX.
        let ptx = image::oldest_ptx(family.fatbin).ok_or_else(|| {
            refusal!(Argument, operation, "{SOURCE} asks for the PTX of `{}`, and none is embedded", family.name)
        })?;
        // SAFETY: the fatbin holds one whole entry of nvcc's output.
        return unsafe { Module::from_binary(device, &ptx) };
    }
    let why_not = if source == "nvrtc" {
        format!("{SOURCE} turns the embedded code off")
    } else if family.fatbin.is_empty() {
        "this program was built without nvcc, or with none that works".to_owned()
    } else {
        // SAFETY: the fatbin is nvcc's output.
        match unsafe { Module::from_binary(device, family.fatbin) } {
            Ok(module) => return Ok(module),
            Err(error) if error.is_out_of_memory() => return Err(error),
            Err(error) => format!("the driver refused the embedded code ({error})"),
        }
    };
    let compiled = compile(device, family.name, family.source, family.option.as_slice());
    compiled.and_then(|compiled| Module::from_compiled(device, &compiled)).map_err(|error| {
        // That may pass, so it must not count as the kernels being missing.
        if error.is_out_of_memory() {
            return error;
        }
        refusal!(
            Unsupported,
            operation,
            "the built-in `{}` kernels are not available: {why_not}, and compiling them now failed. {}, or \
             rebuild with an nvcc that knows the GPU and is no newer than the driver.\n{error}",
            family.name,
            how_to_get_nvrtc(device)
        )
    })
}

impl Kernel {
    /// Launches a built-in kernel, all of which take one struct.
    ///
    /// # Safety
    /// `P` is that struct, and the submission declares all that the kernel touches with these values.
    #[inline]
    pub(crate) unsafe fn launch_builtin<P>(
        &self,
        operation: &'static str,
        submission: &Submission<'_>,
        config: LaunchConfig,
        parameters: &P,
    ) -> Result<()> {
        self.check(operation, &config)?;
        // SAFETY: checked above, and by the caller's promises. The driver only reads the struct.
        unsafe { self.queue(submission, &config, &mut [std::ptr::from_ref(parameters).cast_mut().cast()]) }
    }
}
