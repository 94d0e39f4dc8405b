//! Devices and contexts.

use crate::{exports, world::CURRENT};
use cuda_sys::driver::{CUcontext, CUdevice, CUdevice_attribute as Attribute, CUresult};
use std::ffi::{c_char, c_int, c_uint};

pub(super) fn context(device: Option<usize>) -> CUcontext {
    device.map_or(0, |device| 0x100 * (device + 1)) as CUcontext
}

exports! {
    world -> CUresult;
    fn cuDriverGetVersion(version: *mut c_int) {
        *version = std::env::var("DOUBLE_DRIVER_VERSION").map_or(13000, |version| version.parse().unwrap());
    }
    fn cuInit(flags: c_uint) {}
    fn cuGetErrorName(status: CUresult, name: *mut *const c_char) { *name = c"CUDA_ERROR_FROM_A_LATER_DRIVER".as_ptr() }
    fn cuGetErrorString(status: CUresult, text: *mut *const c_char) { *text = c"the double's message".as_ptr() }
    fn cuDeviceGetCount(count: *mut c_int) { *count = 2 }
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int) { *device = ordinal }
    fn cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice) { name.copy_from(c"Double".as_ptr(), 7) }
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice) { *bytes = world.capacity() }
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: Attribute, device: CUdevice) {
        let setting = |name, default| world.settings.get(name).copied().filter(|&number| number != 0).unwrap_or(default) as c_int;
        let architecture = setting("architecture", 90);
        *value = match attribute {
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => architecture / 10,
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => architecture % 10,
            Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => setting("multiprocessors", 132),
            Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH => 1,
            Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE => 32,
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => 227 << 10,
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => i32::MAX,
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y | Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => 65535,
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X | Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => 1024,
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => 64,
            Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => (!world.is_set("no_pools")).into(),
            _ => return Err(CUresult::CUDA_ERROR_INVALID_VALUE),
        }
    }
    fn cuDevicePrimaryCtxRetain(out: *mut CUcontext, device: CUdevice) { *out = context(Some(device as usize)) }
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice) {}
    fn cuCtxGetCurrent(out: *mut CUcontext) { *out = context(CURRENT.get()) }
    fn cuCtxSetCurrent(context: CUcontext) { CURRENT.set((context as usize / 0x100).checked_sub(1)) }
    fn cuDeviceCanAccessPeer(can: *mut c_int) { *can = (!world.is_set("no_peers")).into() }
    fn cuCtxEnablePeerAccess(peer: CUcontext) {
        if peer == context(Some(world.device()?)) {
            return Err(world.violation("a context is not its own peer"));
        }
    }
    fn cuCtxSynchronize() { return Err(world.violation("the whole context was synchronised")) }
}
