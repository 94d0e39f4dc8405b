//! Enough of cuRAND to check a generator's stream, seed and lifetime. Its numbers count up from the seed.

use crate::{exports, world::World};
use cuda_sys::driver::CUstream;
use curand_sys::{curandGenerator_t, curandStatus_t};
use std::{collections::HashMap, ffi::c_int, ptr};

#[derive(Default)]
pub struct State(HashMap<usize, Generator>);

struct Generator {
    stream: CUstream,
    next: u64,
    /// Stands for the state that it has on the device.
    state: u64,
}

impl World {
    fn generator(&mut self, handle: curandGenerator_t) -> Result<&mut Generator, curandStatus_t> {
        if !self.random.0.contains_key(&(handle as usize)) {
            self.violation("the generator does not exist");
        }
        self.random.0.get_mut(&(handle as usize)).ok_or(curandStatus_t::CURAND_STATUS_NOT_INITIALIZED)
    }

    fn generate(
        &mut self,
        handle: curandGenerator_t,
        to: *mut f32,
        len: usize,
        shift: f32,
    ) -> Result<(), curandStatus_t> {
        let generator = self.generator(handle)?;
        let Generator { stream, next, state } = *generator;
        generator.next += len as u64;
        let queued = self.enqueue(stream, move |run| {
            let to = run.touch(state, 1, 1, true).and(run.write(to, len))?;
            // SAFETY: the range has been checked.
            (0..len).for_each(|index| unsafe { *to.add(index) = (next + index as u64) as f32 + shift });
            Some(())
        });
        queued.map_err(|_| curandStatus_t::CURAND_STATUS_LAUNCH_FAILURE)
    }
}

exports! {
    world -> curandStatus_t;
    fn curandGetProperty(which: c_int, value: *mut c_int) { *value = [10, 4, 0][which as usize] }
    fn curandCreateGenerator(out: *mut curandGenerator_t) {
        let device = world.device().map_err(|_| curandStatus_t::CURAND_STATUS_INITIALIZATION_FAILED)?;
        let state = world.memory.allocate(1, Some(device));
        *out = world.new_handle() as _;
        world.random.0.insert(*out as usize, Generator { stream: ptr::null_mut(), next: 0, state });
    }
    fn curandDestroyGenerator(handle: curandGenerator_t) {
        let state = world.generator(handle)?.state;
        world.random.0.remove(&(handle as usize));
        world.wait_for_device();
        world.free_now(state).map_err(|_| curandStatus_t::CURAND_STATUS_INTERNAL_ERROR)?;
    }
    fn curandSetStream(handle: curandGenerator_t, stream: CUstream) { world.generator(handle)?.stream = stream }
    fn curandSetPseudoRandomGeneratorSeed(handle: curandGenerator_t, seed: u64) { world.generator(handle)?.next = seed }
    fn curandGenerateSeeds(handle: curandGenerator_t) { world.generate(handle, ptr::dangling_mut(), 0, 0.0)? }
    fn curandGenerateUniform(handle: curandGenerator_t, to: *mut f32, len: usize) { world.generate(handle, to, len, 0.0)? }
    fn curandGenerateNormal(handle: curandGenerator_t, to: *mut f32, len: usize, mean: f32) {
        if !len.is_multiple_of(2) {
            return Err(curandStatus_t::CURAND_STATUS_LENGTH_NOT_MULTIPLE);
        }
        world.generate(handle, to, len, mean)?
    }
}
