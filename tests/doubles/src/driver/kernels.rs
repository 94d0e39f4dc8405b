//! Modules and launches. Fused kernels run as [host code](crate::host_code), and no other device code does.
//!
//! Every module has every kernel, except `missing`, and one global of 16 bytes, named `table`. A kernel named
//! `probe_` and then a letter for each parameter touches the first byte behind its pointers: `r` is a pointer that
//! is read, `w` one that is written, `i` has four bytes and `n` eight. The built-in copies, which the driver's own
//! copies give way to, are modelled as those are. So are the matrix products, which can stand in for cuBLAS.
//!
//! In a probe's name, `R` and `W` are tensor maps, and a last `_in_pairs` gives the kernel clusters of two.

use super::{attributes, copy_kernel, product_kernels};
use crate::{exports, host_code, nvrtc::HOST_CODE, world::World};
use cuda_sys::driver::{CUfunction, CUfunction_attribute as Attribute, CUlaunchConfig, CUmodule, CUresult, CUstream};
use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    sync::Arc,
};

impl World {
    /// A function's name, and the address of its module's global.
    fn function(&mut self, function: CUfunction) -> Result<(String, u64), CUresult> {
        let found = self.driver.functions.get(&(function as usize));
        let found = found.and_then(|(module, name)| Some((name.clone(), *self.driver.modules.get(module)?)));
        found.ok_or_else(|| self.violation("the function's module is not loaded"))
    }
}

const IN_PAIRS: &str = "_in_pairs";

fn letters(name: &str) -> std::str::Chars<'_> {
    name.strip_prefix("probe_").unwrap_or_default().trim_end_matches(IN_PAIRS).chars()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: &CUlaunchConfig,
    function: CUfunction,
    parameters: *const *const c_void,
) -> CUresult {
    let CUlaunchConfig {
        gridDimX: gx, gridDimY: gy, gridDimZ: gz, blockDimX: bx, blockDimY: by, blockDimZ: bz, ..
    } = *config;
    // SAFETY: the caller keeps the contract of the real function.
    unsafe {
        match crate::world::call("cuLaunchKernelEx", |world| attributes::check(world, config)) {
            Ok(Ok(())) => {
                cuLaunchKernel(function, gx, gy, gz, bx, by, bz, config.sharedMemBytes, config.hStream, parameters)
            }
            refused => refused.ok().and_then(Result::err).unwrap_or(CUresult::CUDA_ERROR_UNKNOWN),
        }
    }
}

exports! {
    world -> CUresult;
    fn cuModuleLoadDataEx(out: *mut CUmodule, image: *const c_char, count: c_uint, options: *mut c_uint, values: *mut *mut c_char) {
        if CStr::from_ptr(image).to_string_lossy().contains(".version 99.9") {
            let log = c"Unsupported .version 99.9";
            (*values).copy_from(log.as_ptr(), log.count_bytes() + 1);
            return Err(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        }
        if world.is_set("refuse_modules") {
            return Err(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU);
        }
        if world.is_set("no_room_for_modules") {
            return Err(CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        }
        let (handle, device) = (world.new_handle(), world.device()?);
        let global = world.memory.allocate(16, Some(device));
        world.memory.allocations.get_mut(&global).unwrap().is_module = true;
        world.driver.modules.insert(handle, global);
        if let Some(library) = CStr::from_ptr(image).to_string_lossy().strip_prefix(HOST_CODE) {
            world.driver.host_code.insert(handle, host_code::load(library.as_ref()));
        }
        *out = handle as _;
    }
    fn cuModuleUnload(module: CUmodule) {
        let global = world.driver.modules.remove(&(module as usize)).ok_or_else(|| world.violation("the module is not loaded"))?;
        world.free_now(global)?;
    }
    fn cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, name: *const c_char) {
        let name = CStr::from_ptr(name).to_string_lossy().into_owned();
        if name == "missing" {
            return Err(CUresult::CUDA_ERROR_NOT_FOUND);
        }
        *out = world.new_handle() as _;
        world.driver.functions.insert(*out as usize, (module as usize, name));
    }
    fn cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: CUmodule, name: *const c_char) {
        if CStr::from_ptr(name) != c"table" {
            return Err(CUresult::CUDA_ERROR_NOT_FOUND);
        }
        (*address, *bytes) = (world.driver.modules[&(module as usize)], 16);
    }
    fn cuFuncGetAttribute(value: *mut c_int, attribute: Attribute, function: CUfunction) {
        *value = match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => 48 << 10,
            Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH if world.function(function)?.0.ends_with(IN_PAIRS) => 2,
            _ => 0,
        }
    }
    fn cuFuncSetAttribute() {}
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut c_int) { *blocks = 2 }
    fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize) {
        let (name, _) = world.function(function)?;
        let letter = letters(&name).nth(index).ok_or(CUresult::CUDA_ERROR_INVALID_VALUE)?;
        (*offset, *size) = (8 * index, match letter { 'i' => 4, 'R' | 'W' => 128, _ => 8 });
    }
    fn cuLaunchKernel(
        function: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint, shared: c_uint,
        stream: CUstream, parameters: *const *const c_void,
    ) {
        let (name, global) = world.function(function)?;
        if [gx, gy, gz, bx, by, bz].contains(&0) {
            return Err(world.violation("the grid or the block is empty"));
        }
        if name.ends_with(IN_PAIRS) && !gx.is_multiple_of(2) {
            return Err(CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE);
        }
        if let Some(library) = world.driver.host_code.get(&world.driver.functions[&(function as usize)].0) {
            let work = host_code::work(library.clone(), &name, (*parameters).cast(), [gx, bx, shared], global);
            return world.enqueue_as("cuLaunchKernel", stream, work);
        }
        if let Some(variant) = name.strip_prefix("copy_") {
            let (variant, map) = (variant.to_owned(), *(*parameters).cast());
            return world.enqueue(stream, move |run| copy_kernel::run(run, &variant, &map, gx));
        }
        if let Some(work) = crate::blas::linalg_kernels::kernel(&name, [gx, bx], parameters).or_else(|| crate::sparse::kernels::kernel(&name, parameters)) {
            return world.enqueue_as("cuLaunchKernel", stream, work);
        }
        if let Some(work) = crate::blas::kernel(&name, parameters).or_else(|| crate::fft::kernel(&name, parameters)).or_else(|| product_kernels::kernel(&name, [gx, bx, shared], parameters)) {
            return world.enqueue_as("cuLaunchKernel", stream, work);
        }
        let pointers: Vec<(u64, bool)> = (letters(&name).enumerate())
            .filter(|(_, letter)| "rwRW".contains(*letter))
            .map(|(index, letter)| (*(*parameters.add(index)).cast::<u64>(), letter.eq_ignore_ascii_case(&'w')))
            .chain([(global, false)])
            .filter(|(address, _)| *address != 0)
            .collect();
        world.enqueue_as("cuLaunchKernel", stream, Arc::new(move |run| pointers.iter().try_for_each(|&(address, write)| run.touch(address, 1, 1, write))))?;
    }
}
