//! Streams and events.

use crate::{
    clock::Clock,
    exports,
    world::{Stream, World},
};
use cuda_sys::driver::{CUcontext, CUevent, CUresult, CUstream};
use std::ffi::c_uint;

impl World {
    fn event(&mut self, event: CUevent) -> Result<(usize, Clock), CUresult> {
        self.driver.events.get(&(event as usize)).cloned().ok_or_else(|| self.violation("the event does not exist"))
    }

    fn query(&mut self, clock: &Clock) -> Result<(), CUresult> {
        if self.is_set("finish_at_once") && !self.nccl.holds_up(clock) {
            self.wait_for(clock);
        }
        if self.host.covers(clock) { Ok(()) } else { Err(CUresult::CUDA_ERROR_NOT_READY) }
    }
}

exports! {
    world -> CUresult;
    fn cuStreamCreate(out: *mut CUstream, flags: c_uint) {
        let is_blocking = flags != 1;
        if is_blocking && !world.is_set("allow_blocking_streams") {
            return Err(world.violation("the stream would block on the legacy default stream"));
        }
        let (handle, device) = (world.new_handle(), world.device()?);
        world.streams.insert(handle, Stream { device, clock: Clock::default(), is_blocking, capture: None });
        *out = handle as _;
    }
    fn cuStreamDestroy_v2(stream: CUstream) {
        world.real_stream(stream)?;
        world.streams.remove(&(stream as usize));
    }
    fn cuStreamGetCtx(stream: CUstream, out: *mut CUcontext) {
        let device = world.streams.get(&(stream as usize)).map(|stream| stream.device);
        *out = super::devices::context(Some(device.ok_or_else(|| world.violation("the stream does not exist"))?));
    }
    fn cuStreamSynchronize(stream: CUstream) {
        let clock = world.real_stream(stream)?.clock.clone();
        world.wait_for(&clock);
    }
    fn cuStreamQuery(stream: CUstream) {
        let clock = world.real_stream(stream)?.clock.clone();
        world.query(&clock)?;
    }
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint) {
        let (_, clock) = world.event(event)?;
        if !world.is_set("ignore_waits") {
            world.real_stream(stream)?.clock.join(&clock);
        }
    }
    fn cuEventCreate(out: *mut CUevent, flags: c_uint) {
        let (handle, device) = (world.new_handle(), world.device()?);
        world.driver.events.insert(handle, (device, Clock::default()));
        *out = handle as _;
    }
    fn cuEventDestroy_v2(event: CUevent) {
        world.event(event)?;
        world.driver.events.remove(&(event as usize));
    }
    fn cuEventRecord(event: CUevent, stream: CUstream) {
        let (device, _) = world.event(event)?;
        if device != world.device()? {
            return Err(world.violation("the event belongs to another context"));
        }
        let clock = world.real_stream(stream)?.clock.clone();
        world.driver.events.insert(event as usize, (device, clock));
    }
    fn cuEventSynchronize(event: CUevent) {
        let (_, clock) = world.event(event)?;
        world.wait_for(&clock);
    }
    fn cuEventQuery(event: CUevent) {
        if world.is_set("process_is_ending") {
            return Err(CUresult::CUDA_ERROR_DEINITIALIZED);
        }
        let (_, clock) = world.event(event)?;
        world.query(&clock)?;
    }
    // The two variants give different times, so that a test can tell which was called.
    fn cuEventElapsedTime(milliseconds: *mut f32) { *milliseconds = 1.0 }
    fn cuEventElapsedTime_v2(milliseconds: *mut f32) { *milliseconds = 2.0 }
}
