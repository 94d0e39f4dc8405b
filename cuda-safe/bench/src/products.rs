//! GEMM and a three-stream pipeline, against cuBLAS called directly.

use crate::{
    Figures, Result, Row,
    timing::{compare, device_time, host_time, random, time_with_wait},
};
use cuda_safe::{
    Buffer, Device, Matrix, PinnedBuffer, Stream,
    blas::{self, Backend, BlasElement, Options},
    c32, c64,
    cublas_sys::{cublasOperation_t as Op, *},
    ops,
    sys::driver::*,
};
use std::{ptr, time::Instant};

pub const ROWS: &[Row] =
    &[("call.gemm32.raw", small), ("call.gemm32.cublas", tiny), ("gemm.4096.raw", large), ("pipeline.raw", pipeline)];

/// A cuBLAS handle as a careful C program sets one up: on one stream, with the recommended workspace.
pub struct RawBlas {
    pub handle: cublasHandle_t,
    _workspace: Buffer<u8>,
}

impl RawBlas {
    pub fn new(stream: &Stream) -> Result<Self> {
        let (mut handle, workspace) = (ptr::null_mut(), Buffer::<u8>::zeros(stream, 32 << 20)?);
        // SAFETY: the allocation left the context current, and the workspace has that size and outlives the handle.
        unsafe {
            cublasCreate(&mut handle)?;
            cublasSetStream(handle, stream.raw()?)?;
            cublasSetWorkspace(handle, workspace.as_view().address() as _, workspace.len())?;
        }
        Ok(Self { handle, _workspace: workspace })
    }
}

impl Drop for RawBlas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { cublasDestroy(self.handle) };
    }
}

type RawGemm<C> = unsafe fn(
    cublasHandle_t,
    Op,
    Op,
    i32,
    i32,
    i32,
    *const C,
    *const C,
    i32,
    *const C,
    i32,
    *const C,
    *mut C,
    i32,
) -> std::result::Result<(), Error>;

/// `c = a * b` for row-major squares at these addresses.
///
/// # Safety
/// They hold `n * n` elements each, which are ready on the handle's stream. `C` is cuBLAS's name for `T`.
unsafe fn raw_gemm<T: BlasElement, C>(
    gemm: RawGemm<C>,
    blas: &RawBlas,
    one: T,
    n: usize,
    [a, b, c]: [u64; 3],
) -> Result<()> {
    #[repr(align(16))]
    struct Aligned<T>(T);
    let (alpha, beta, n, op) = (Aligned(one), Aligned(T::default()), n as i32, Op::CUBLAS_OP_N);
    let (alpha, beta) = ((&raw const alpha.0).cast(), (&raw const beta.0).cast());
    // SAFETY: by the caller's promises.
    Ok(unsafe { gemm(blas.handle, op, op, n, n, n, alpha, b as _, n, a as _, n, beta, c as _, n) }?)
}

type Timer = fn(&Stream, &mut dyn FnMut() -> Result<()>) -> Result<f64>;

fn square<T: BlasElement, C>(
    device: &Device,
    n: usize,
    make: fn(f64, f64) -> T,
    gemm: RawGemm<C>,
    (backend, rounds, time): (Backend, usize, Timer),
) -> Result<Figures> {
    let (stream, values, one) = (device.new_stream()?, random(n * n, make), make(1.0, 0.0));
    let new = || Matrix::from_row_major(&stream, n, n, &values);
    let (a, b, mut c, blas) = (new()?, new()?, new()?, RawBlas::new(&stream)?);
    let addresses = [&a, &b, &c].map(|matrix| matrix.as_view().address());
    let mut ours = || Ok(blas::gemm((&stream, Options::new().backend(backend)), one, &a, &b, T::default(), &mut c)?);
    // SAFETY: the three matrices are alive, and all their work is on this stream.
    let mut raw = || unsafe { raw_gemm(gemm, &blas, one, n, addresses) };
    Ok(Figures::times(compare(rounds, [&mut || time(&stream, &mut ours), &mut || time(&stream, &mut raw)])?))
}

/// What our checks add to the same call of cuBLAS.
fn small(device: &Device) -> Result<Figures> {
    square(
        device,
        32,
        |x, _| x as f32,
        cublasSgemm,
        (Backend::Cublas, 301, |stream, call| host_time(call, || Ok(stream.synchronize()?))),
    )
}

fn tiny(device: &Device) -> Result<Figures> {
    square(device, 32, |x, _| x as f32, cublasSgemm, (Backend::Auto, 101, |stream, call| time_with_wait(stream, call)))
}

fn large(device: &Device) -> Result<Figures> {
    let timing: (Backend, usize, Timer) = (Backend::Auto, 11, |stream, call| device_time(stream, 3, call));
    Ok(Figures::worst([
        ("f32", square(device, 4096, |x, _| x as f32, cublasSgemm, timing)?),
        ("f64", square(device, 4096, |x, _| x, cublasDgemm, timing)?),
        ("c32", square(device, 4096, |x, y| c32::new(x as f32, y as f32), cublasCgemm, timing)?),
        ("c64", square(device, 4096, c64::new, cublasZgemm, timing)?),
    ]))
}

const SIDE: usize = 2048;
const STEPS: usize = 32;

/// One half of the double buffering.
struct Lane {
    host_in: PinnedBuffer<f32>,
    input: Matrix<f32>,
    output: Matrix<f32>,
    host_out: PinnedBuffer<f32>,
}

/// The time of one step, out of 32, in which the three stages take about equally long.
fn pipeline(device: &Device) -> Result<Figures> {
    let [up, compute, down] = [device.new_stream()?, device.new_stream()?, device.new_stream()?];
    let values = random(SIDE * SIDE, |x, _| x as f32);
    let lane = || -> Result<Lane> {
        let (input, output) = (Matrix::zeros(&up, SIDE, SIDE)?, Matrix::zeros(&up, SIDE, SIDE)?);
        Ok(Lane {
            host_in: PinnedBuffer::from_slice(device, &values)?,
            input,
            output,
            host_out: PinnedBuffer::zeros(device, SIDE * SIDE)?,
        })
    };
    let (weights, mut lanes, blas) =
        (Matrix::from_row_major(&up, SIDE, SIDE, &values)?, [lane()?, lane()?], RawBlas::new(&compute)?);
    let addresses = lanes.each_ref().map(|lane| {
        [
            lane.host_in.as_view().address(),
            lane.input.as_view().address(),
            lane.output.as_view().address(),
            lane.host_out.as_view().address(),
        ]
    });
    let timed = |steps: &mut dyn FnMut(usize) -> Result<()>| -> Result<f64> {
        [&up, &compute, &down].iter().try_for_each(|stream| stream.synchronize())?;
        let start = Instant::now();
        (0..STEPS).try_for_each(|step| steps(step % 2))?;
        down.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / STEPS as f64)
    };

    let mut ours = |lane: usize| {
        let Lane { host_in, input, output, host_out } = &mut lanes[lane];
        ops::copy(&up, &*host_in, input.as_slice_mut())?;
        blas::gemm(&compute, 1.0, &*input, &weights, 0.0, &mut *output)?;
        Ok(ops::copy(&down, output.as_slice(), host_out)?)
    };

    let mut events = [[ptr::null_mut(); 3]; 2];
    for event in events.as_flattened_mut() {
        // SAFETY: the output is valid for a write.
        unsafe { cuEventCreate(event, CUevent_flags::CU_EVENT_DISABLE_TIMING.0) }?;
    }
    let (raw_up, raw_compute, raw_down, bytes) = (up.raw()?, compute.raw()?, down.raw()?, SIDE * SIDE * 4);
    let mut raw = |lane: usize| {
        let ([host_in, input, output, host_out], [uploaded, multiplied, downloaded]) = (addresses[lane], events[lane]);
        // SAFETY: the buffers are alive and idle when a round starts, and the events order every conflict in it.
        unsafe {
            cuStreamWaitEvent(raw_up, multiplied, 0)?;
            cuMemcpyHtoDAsync(input, host_in as _, bytes, raw_up)?;
            cuEventRecord(uploaded, raw_up)?;
            cuStreamWaitEvent(raw_compute, uploaded, 0)?;
            cuStreamWaitEvent(raw_compute, downloaded, 0)?;
            raw_gemm(cublasSgemm, &blas, 1.0f32, SIDE, [input, weights.as_view().address(), output])?;
            cuEventRecord(multiplied, raw_compute)?;
            cuStreamWaitEvent(raw_down, multiplied, 0)?;
            cuMemcpyDtoHAsync(host_out as _, output, bytes, raw_down)?;
            Ok(cuEventRecord(downloaded, raw_down)?)
        }
    };
    Ok(Figures::times(compare(15, [&mut || timed(&mut ours), &mut || timed(&mut raw)])?))
}
