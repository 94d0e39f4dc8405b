//! Launches from threads that have their own streams and outputs, and share a kernel and an input.

use crate::{
    Figures, Result, Row,
    calls::{launch_ours, launch_raw, three},
    timing::{compare, host_time},
};
use cuda_safe::{Buffer, Device, Kernel, LaunchConfig, Module, Stream, sys::driver::*};
use std::{
    sync::{
        Barrier,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

pub const ROWS: &[Row] = &[("threads.shared.raw", shared), ("threads.neighbour.raw", neighbour)];

/// A kernel that spins for as many nanoseconds as its argument says.
const SPIN: &str = ".version 7.0\n.target sm_75\n.address_size 64\n\
    .visible .entry spin(.param .u64 time) { .reg .u64 end, now; .reg .pred early;\n\
    ld.param.u64 end, [time]; mov.u64 now, %globaltimer; add.u64 end, end, now;\n\
    again: mov.u64 now, %globaltimer; setp.lt.u64 early, now, end; @early bra again; ret; }\n";

#[derive(Clone, Copy)]
enum Side {
    Ours,
    Raw,
}

/// What one thread works with.
struct Worker<'a> {
    kernel: &'a Kernel,
    shared: &'a Buffer<f32>,
    stream: Stream,
    raw: usize,
    own: [Buffer<f32>; 2],
}

impl<'a> Worker<'a> {
    fn new(kernel: &'a Kernel, shared: &'a Buffer<f32>) -> Result<Self> {
        let stream = kernel.device().new_stream()?;
        let own = [Buffer::zeros(&stream, 256)?, Buffer::zeros(&stream, 256)?];
        Ok(Self { kernel, shared, raw: stream.raw()? as usize, stream, own })
    }

    /// On the raw side, the thread has waited for the stream before, which left the context current.
    #[inline]
    fn launch(&mut self, side: Side) -> Result<()> {
        let [input, output] = &mut self.own;
        match side {
            Side::Ours => launch_ours(self.kernel, &self.stream, self.shared, input, output),
            Side::Raw => {
                let addresses = [self.shared, &*input, &*output].map(|buffer| buffer.as_view().address());
                launch_raw(self.kernel.raw(), self.raw as CUstream, addresses)
            }
        }
    }
}

/// An input whose writing is done, as a model's weights are.
fn input(device: &Device, len: usize) -> Result<Buffer<f32>> {
    let stream = device.new_stream()?;
    let input = Buffer::zeros(&stream, len)?;
    stream.synchronize()?;
    Ok(input)
}

fn shared(device: &Device) -> Result<Figures> {
    let (kernel, input) = (three(device)?, input(device, 256)?);
    let case = |threads: usize| -> Result<Figures> {
        let workers = (0..threads).map(|_| Worker::new(&kernel, &input)).collect::<Result<Vec<_>>>()?;
        let workers = std::cell::RefCell::new(workers);
        let time = |side| time_per_launch(&mut workers.borrow_mut(), side);
        let times = compare(21, [&mut || time(Side::Ours), &mut || time(Side::Raw)])?;
        Ok(Figures::rates(times, [1e-3; 2], "thousands a second"))
    };
    eprintln!("#   1 thread, which does not count: {}", case(1)?);
    Ok(Figures::worst([
        ("2 threads", case(2)?),
        ("4 threads", case(4)?),
        ("8 threads", case(8)?),
        ("16 threads", case(16)?),
    ]))
}

/// From the first thread's start until the last one's work is done, over the launches of all.
fn time_per_launch(workers: &mut [Worker<'_>], side: Side) -> Result<f64> {
    const LAUNCHES: usize = 2000;
    let (count, barrier) = (workers.len(), &Barrier::new(workers.len()));
    let work = |worker: &mut Worker<'_>| -> Result<[Instant; 2]> {
        let ready = worker.stream.synchronize();
        barrier.wait();
        let start = ready.map(|()| Instant::now())?;
        (0..LAUNCHES).try_for_each(|_| worker.launch(side))?;
        worker.stream.synchronize()?;
        Ok([start, Instant::now()])
    };
    let spans = thread::scope(|scope| {
        let threads = Vec::from_iter(workers.iter_mut().map(|worker| scope.spawn(move || work(worker))));
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).collect::<Result<Vec<_>>>()
    })?;
    let (start, end) = (spans.iter().map(|span| span[0]).min(), spans.iter().map(|span| span[1]).max());
    Ok(end.zip(start).map_or(0.0, |(end, start)| (end - start).as_secs_f64()) / (count * LAUNCHES) as f64)
}

fn neighbour(device: &Device) -> Result<Figures> {
    const LEN: usize = 1 << 26;
    let (kernel, spin, input) = (three(device)?, Module::from_ptx(device, SPIN)?.kernel("spin")?, input(device, LEN)?);
    let workers =
        std::cell::RefCell::new((Worker::new(&kernel, &input)?, Worker::new(&kernel, &input)?, vec![1.0f32; LEN]));
    let case = |name: &str, fills_queue: bool| -> Result<Figures> {
        let calls_meanwhile = std::cell::Cell::new([0; 2]);
        let time = |side: Side| -> Result<f64> {
            let (timed, other, host) = &mut *workers.borrow_mut();
            if fills_queue {
                // SAFETY: the argument is the kernel's.
                unsafe { spin.launch(&other.stream, LaunchConfig::new(1, 1), (100_000_000u64,)) }?;
            }
            let disturb = |other: &mut Worker<'_>| match (fills_queue, side) {
                (true, _) => other.launch(side),
                (false, Side::Ours) => Ok(input.copy_to_host(&other.stream, host)?),
                // SAFETY: both have that size, and nothing writes the input.
                (false, Side::Raw) => Ok(unsafe {
                    let (to, stream) = (host.as_mut_ptr().cast(), other.raw as CUstream);
                    cuMemcpyDtoHAsync(to, input.as_view().address(), 4 * LEN, stream).and(cuStreamSynchronize(stream))
                }?),
            };
            let (time, calls) = beside(timed, side, other, disturb)?;
            calls_meanwhile.update(|mut counts| {
                counts[side as usize] += calls;
                counts
            });
            Ok(time)
        };
        let times = compare(11, [&mut || time(Side::Ours), &mut || time(Side::Raw)])?;
        eprintln!(
            "#   {name}: calls that the neighbour ended during the timing, ours and raw: {:?}",
            calls_meanwhile.get()
        );
        Ok(Figures::times(times))
    };
    Ok(Figures::worst([("a full queue", case("a full queue", true)?), ("a download", case("a download", false)?)]))
}

/// The mean time of a launch while another thread repeats `disturb`, and how often that returned meanwhile.
fn beside<'a>(
    timed: &mut Worker<'_>,
    side: Side,
    other: &mut Worker<'a>,
    mut disturb: impl FnMut(&mut Worker<'a>) -> Result<()> + Send,
) -> Result<(f64, u64)> {
    const ROUNDS: u32 = 5;
    let (stop, calls, stream) = (AtomicBool::new(false), AtomicU64::new(0), timed.stream.clone());
    thread::scope(|scope| {
        let neighbour = scope.spawn(|| -> Result<()> {
            // That leaves the context current.
            other.stream.is_idle()?;
            while !stop.load(Relaxed) {
                disturb(other)?;
                calls.fetch_add(1, Relaxed);
            }
            Ok(other.stream.synchronize()?)
        });
        // Long enough to fill a queue. A sleep would leave this processor cold.
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(30) {}
        let before = calls.load(Relaxed);
        let rounds = (0..ROUNDS).map(|_| host_time(|| timed.launch(side), || Ok(stream.synchronize()?)));
        let (total, calls) = (rounds.sum::<Result<f64>>(), calls.load(Relaxed) - before);
        stop.store(true, Relaxed);
        neighbour.join().expect("it does not panic")?;
        Ok((total? / f64::from(ROUNDS), calls))
    })
}
