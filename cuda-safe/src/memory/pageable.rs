//! Moves large slices of ordinary memory through pinned chunks, on several threads.
//!
//! The driver does the same on one, and is then bound by that thread's copying. Each of ours has a lane of two chunks,
//! and copies one while the other is on the bus. The threads last for one transfer, and the lanes stay with the device.

use super::pinned::PinnedMemory;
use crate::{
    Access, Device, Result, Stream,
    device::PerDevice,
    raw::{Raw, out},
    stream::Kind,
    sync::lock,
};
use cuda_sys::driver::*;
use std::{
    mem::{self, MaybeUninit},
    num::NonZero,
    panic, ptr,
    sync::{LazyLock, Mutex},
    thread,
};

const CHUNK: usize = 2 << 20;
/// This many fill the bus. More would only touch a new `Vec`'s pages sooner, at the price of more pinned memory.
const MOST_THREADS: usize = 8;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

#[derive(Default)]
struct Lanes {
    /// The user's limit on the threads.
    limit: Option<usize>,
    idle: Vec<Chunk>,
    /// Whether a transfer has taken them.
    are_taken: bool,
}

static LANES: PerDevice<Mutex<Lanes>> = PerDevice::new();

impl Lanes {
    /// Freeing pinned memory may wait for the device, so that is left for later.
    fn shrink(&mut self, device: &Device) {
        if let Some(limit) = self.limit.filter(|&limit| limit < self.idle.len().div_ceil(2)) {
            device.defer(Kind::Waits, self.idle.split_off(if limit < 2 { 0 } else { 2 * limit }));
        }
    }
}

impl Device {
    /// Limits the threads that share one large transfer from or to ordinary memory, the caller's included.
    ///
    /// The limit starts as the number of cores that the process may use, and no transfer takes more than 8. Each has
    /// 4 MiB of pinned memory, which the device keeps for the next. With 0 or 1, every transfer is left to the driver,
    /// and that memory is freed.
    ///
    /// ```no_run
    /// cuda_safe::Device::new(0)?.set_transfer_threads(0);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    pub fn set_transfer_threads(&self, threads: usize) {
        let mut lanes = lock(LANES.get(self));
        lanes.limit = Some(threads);
        lanes.shrink(self);
    }
}

struct Event(Raw<CUevent_st>, Device);

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_current) = self.1.enter() {
            // SAFETY: the event is ours.
            let _ = unsafe { cuEventDestroy(self.0.0) };
        }
    }
}

/// Pinned memory, and an event that follows its last copy.
struct Chunk {
    memory: PinnedMemory,
    event: Event,
}

impl Chunk {
    /// The memory comes last, since freeing it after a failure could wait for the device.
    fn new(device: &Device) -> Result<Self> {
        let _current = device.enter()?;
        // SAFETY: the output is valid for a write.
        let event = unsafe { out(|event| cuEventCreate(event, CUevent_flags::CU_EVENT_DISABLE_TIMING.0)) }?;
        Ok(Self { event: Event(Raw(event), device.clone()), memory: PinnedMemory::new(device, CHUNK)? })
    }

    fn address(&self) -> CUdeviceptr {
        self.memory.start.0 as CUdeviceptr
    }

    /// # Safety
    /// One end is this chunk and the other is declared by a submission on the stream. Both have that many bytes.
    unsafe fn queue_copy(
        &self,
        to: CUdeviceptr,
        from: CUdeviceptr,
        bytes: usize,
        stream: Raw<CUstream_st>,
    ) -> Result<()> {
        // SAFETY: the event is ours, and the caller vouches for the rest.
        Ok(unsafe { cuMemcpyAsync(to, from, bytes, stream.0).and_then(|()| cuEventRecord(self.event.0.0, stream.0)) }?)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event is ours.
        Ok(unsafe { cuEventSynchronize(self.event.0.0) }?)
    }
}

/// A device's lanes, for one transfer.
pub struct Transfer<'a> {
    operation: &'static str,
    stream: &'a Stream,
    chunks: Vec<Chunk>,
    threads: usize,
}

impl<'a> Transfer<'a> {
    /// `None` where the driver is as fast, or another transfer has the lanes, or there is no memory for them.
    pub fn new(operation: &'static str, stream: &'a Stream, bytes: usize) -> Option<Self> {
        // Starting a thread takes about as long as copying a chunk, and two threads with two each only break even.
        let worthwhile = (bytes / (2 * CHUNK)).min(MOST_THREADS);
        if worthwhile < 3 {
            return None;
        }
        let (device, cores) = (stream.device(), *CORES);
        let mut shared = lock(LANES.get(device));
        let threads = worthwhile.min(shared.limit.unwrap_or(cores));
        if threads < 2 || mem::replace(&mut shared.are_taken, true) {
            return None;
        }
        let chunks = mem::take(&mut shared.idle);
        drop(shared);
        let mut transfer = Self { operation, stream, chunks, threads };
        while transfer.chunks.len() < 2 * threads {
            transfer.chunks.push(Chunk::new(device).ok()?);
        }
        Some(transfer)
    }

    /// Waits for the stream. The access names as many consecutive bytes as the slice has.
    pub fn upload(self, bytes: &[u8], to: Access<'_>) -> Result<()> {
        let parts = Mutex::new((to.address..).step_by(CHUNK).zip(bytes.chunks(CHUNK)));
        self.run(to, |lane, stream| {
            for (turn, chunk) in lane.iter().cycle().enumerate() {
                let Some((to, part)) = lock(&parts).next() else { break };
                if turn >= lane.len() {
                    chunk.wait()?;
                }
                // SAFETY: the part fits the chunk, whose last copy is done, and its place is inside the declared view.
                unsafe {
                    ptr::copy_nonoverlapping(part.as_ptr(), chunk.memory.start.0, part.len());
                    chunk.queue_copy(to, chunk.address(), part.len(), stream)
                }?;
            }
            Ok(())
        })
    }

    /// Waits for the stream, and writes all the bytes. The access names as many consecutive ones.
    pub fn download(self, from: Access<'_>, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let parts = Mutex::new((from.address..).step_by(CHUNK).zip(bytes.chunks_mut(CHUNK)));
        self.run(from, |lane, stream| {
            let mut arriving: Option<(&Chunk, &mut [MaybeUninit<u8>])> = None;
            for chunk in lane.iter().cycle() {
                let next = lock(&parts).next();
                if let Some((from, part)) = &next {
                    // SAFETY: the part fits the chunk, which has been emptied, and is inside the declared view.
                    unsafe { chunk.queue_copy(chunk.address(), *from, part.len(), stream) }?;
                }
                if let Some((chunk, part)) = mem::replace(&mut arriving, next.map(|(_, part)| (chunk, part))) {
                    chunk.wait()?;
                    // SAFETY: the finished copy wrote that many bytes of the chunk.
                    unsafe { ptr::copy_nonoverlapping(chunk.memory.start.0, part.as_mut_ptr().cast(), part.len()) };
                }
                if arriving.is_none() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Has each thread call `work` with a lane of its own, all in one submission, and waits for the stream.
    fn run(mut self, access: Access<'_>, work: impl Fn(&[Chunk], Raw<CUstream_st>) -> Result<()> + Sync) -> Result<()> {
        let (device, (own, others)) = (self.stream.device(), self.chunks[..2 * self.threads].split_at(2));
        let share = |stream| {
            let work = &|lane| device.enter().and_then(|_current| work(lane, stream));
            thread::scope(|scope| {
                // The parts go to whoever asks, so a thread that cannot be started is not missed.
                let start =
                    |lane| thread::Builder::new().name("cuda-safe copy".into()).spawn_scoped(scope, move || work(lane));
                let helpers = Vec::from_iter(others.chunks(2).flat_map(start));
                let first = work(own);
                let results =
                    helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
                results.fold(first, Result::and)
            })
        };
        // SAFETY: all copies are between the declared view and the lanes, which are kept until the stream is done.
        let queued =
            unsafe { self.stream.submit_with(self.operation, &[access], None, |on| share(Raw(on.raw_stream()))) };
        if let Err(error) = self.stream.wait_for_queue(self.operation) {
            // A copy may yet run, so nothing else may have the chunks.
            mem::forget(mem::take(&mut self.chunks));
            return queued.and(Err(error));
        }
        drop(self);
        queued.and(device.after_waiting())
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        let device = self.stream.device();
        let mut shared = lock(LANES.get(device));
        (shared.idle, shared.are_taken) = (mem::take(&mut self.chunks), false);
        shared.shrink(device);
    }
}
