//! The host's time for a launch and for an allocation, against raw calls and against cudarc.

use crate::{
    Figures, Result, Row,
    timing::{Round, compare, host_time},
};
use cuda_safe::{Buffer, Device, LaunchConfig, Module, Stream, sys::driver::*};
use cudarc::driver::{CudaContext, PushKernelArg};
use std::{ffi::c_void, hint::black_box, ptr};

pub const ROWS: &[Row] = &[
    ("call.launch.raw", launch_raw),
    ("call.launch.cudarc", launch_cudarc),
    ("call.alloc.raw", alloc_raw),
    ("call.alloc.cudarc", alloc_cudarc),
];

const ROUNDS: usize = 301;

/// A kernel that takes three pointers and does nothing, as PTX so that cudarc loads the very same.
const PTX: &str = ".version 7.0\n.target sm_75\n.address_size 64\n\
                   .visible .entry three(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }\n";

fn wait(stream: &Stream) -> impl FnOnce() -> Result<()> {
    || Ok(stream.synchronize()?)
}

fn against_our_launch(stream: &Stream, baseline: Round<'_>) -> Result<Figures> {
    let kernel = Module::from_ptx(stream.device(), PTX)?.kernel("three")?;
    let new = || Buffer::<f32>::zeros(stream, 256);
    let (a, b, mut c) = (new()?, new()?, new()?);
    // SAFETY: the kernel takes three pointers, and follows none.
    let mut launch = || Ok(unsafe { kernel.launch(stream, LaunchConfig::new(1, 256), (&a, &b, &mut c)) }?);
    Ok(Figures::times(compare(ROUNDS, [&mut || host_time(&mut launch, wait(stream)), baseline])?))
}

/// A round of launches through the driver alone.
pub fn raw_launches(stream: &Stream) -> Result<impl FnMut() -> Result<f64>> {
    let (kernel, buffer) =
        (Module::from_ptx(stream.device(), PTX)?.kernel("three")?, Buffer::<f32>::zeros(stream, 768)?);
    Ok(move || {
        let (function, raw, mut addresses) =
            (kernel.raw(), stream.raw()?, [0, 1024, 2048].map(|offset| buffer.as_view().address() + offset));
        let launch = || {
            let mut parameters: [*mut c_void; 3] = addresses.each_mut().map(|address| ptr::from_mut(address).cast());
            // SAFETY: the kernel takes three pointers, and follows none. The calls above left the context current.
            Ok(unsafe {
                cuLaunchKernel(function, 1, 1, 1, 256, 1, 1, 0, raw, parameters.as_mut_ptr(), ptr::null_mut())
            }?)
        };
        host_time(launch, wait(stream))
    })
}

fn launch_raw(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    against_our_launch(&stream, &mut raw_launches(&stream)?)
}

fn launch_cudarc(device: &Device) -> Result<Figures> {
    let context = CudaContext::new(device.ordinal())?;
    let stream = context.new_stream()?;
    let function = context.load_module(cudarc::nvrtc::Ptx::from_src(PTX))?.load_function("three")?;
    let (a, b, mut c) =
        (stream.alloc_zeros::<f32>(256)?, stream.alloc_zeros::<f32>(256)?, stream.alloc_zeros::<f32>(256)?);
    let config = cudarc::driver::LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the kernel takes three pointers, and follows none.
    let mut launch =
        || Ok(unsafe { stream.launch_builder(&function).arg(&a).arg(&b).arg(&mut c).launch(config) }.map(drop)?);
    against_our_launch(&device.new_stream()?, &mut || host_time(&mut launch, || Ok(stream.synchronize()?)))
}

fn against_our_allocation(stream: &Stream, baseline: Round<'_>) -> Result<Figures> {
    let allocate = || Ok(black_box(Buffer::<u8>::uninitialized(stream, 4096)).map(drop)?);
    Ok(Figures::times(compare(ROUNDS, [&mut || host_time(allocate, wait(stream)), baseline])?))
}

fn alloc_raw(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let (raw, mut pool, mut keep_all) = (stream.raw()?, ptr::null_mut(), u64::MAX);
    let properties = CUmemPoolProps {
        allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device.raw() },
        ..Default::default()
    };
    // SAFETY: the pointers are valid, and the attribute is a 64-bit number.
    unsafe {
        cuMemPoolCreate(&mut pool, &properties)?;
        cuMemPoolSetAttribute(
            pool,
            CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            (&raw mut keep_all).cast(),
        )?;
    }
    let allocate = || {
        let mut address = 0;
        // SAFETY: the pool and the stream are alive, and nothing uses the memory.
        Ok(unsafe {
            cuMemAllocFromPoolAsync(&mut address, 4096, pool, raw).and_then(|()| cuMemFreeAsync(address, raw))
        }?)
    };
    against_our_allocation(&stream, &mut || host_time(allocate, wait(&stream)))
}

fn alloc_cudarc(device: &Device) -> Result<Figures> {
    let stream = CudaContext::new(device.ordinal())?.new_stream()?;
    // A live allocation keeps the default pool from giving its memory back at each wait, which would flatter us.
    let _resident = stream.alloc_zeros::<u8>(1)?;
    // SAFETY: the memory is never read.
    let allocate = || Ok(black_box(unsafe { stream.alloc::<u8>(4096) }).map(drop)?);
    against_our_allocation(&device.new_stream()?, &mut || host_time(allocate, || Ok(stream.synchronize()?)))
}
