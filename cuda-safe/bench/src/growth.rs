//! Whether the host's time for a call grows with what else the process has, or has had.

use crate::{
    Figures, Result, Row,
    calls::raw_launches,
    timing::{Round, compare, host_time},
};
use cuda_safe::{Access, Buffer, Device, Graph, Stream, ops, sys::driver::cuMemsetD8Async};
use std::time::Instant;

pub const ROWS: &[Row] =
    &[("growth.buffers", buffers), ("growth.streams", streams), ("growth.capture", capture), ("growth.replay", replay)];

/// The time to allocate, compute from `input` on one stream, read that on another, and drop it.
///
/// The two states of a row cannot take turns, and the host's speed drifts between them. So each takes turns with raw
/// launches instead, and this is in units of one. The two times go to the standard error stream.
fn cost([first, second]: &[Stream; 2], input: &Buffer<f32>, launches: Round<'_>) -> Result<f64> {
    let mut output = Buffer::zeros(second, input.len())?;
    let mut round = || {
        let call = || {
            let mut temporary = Buffer::uninitialized(first, input.len())?;
            ops::neg(first, input, &mut temporary)?;
            Ok(ops::neg(second, &temporary, &mut output)?)
        };
        host_time(call, || Ok(second.synchronize()?))
    };
    let [work, launch] = compare(201, [&mut round, launches])?.medians;
    eprintln!("#   {:.2} us, and a launch {:.2} us", work * 1e6, launch * 1e6);
    Ok(work / launch)
}

fn figures(ours: f64, baseline: f64) -> Figures {
    Figures::costs([ours, baseline], "launches")
}

/// With 100,000 live buffers, against 10,000.
fn buffers(device: &Device) -> Result<Figures> {
    let streams = [device.new_stream()?, device.new_stream()?];
    let mut launches = raw_launches(&streams[1])?;
    let many = |count| (0..count).map(|_| Buffer::zeros(&streams[0], 64)).collect::<cuda_safe::Result<Vec<_>>>();
    let some = many(10_000)?;
    let (before, _more) = (cost(&streams, &some[0], &mut launches)?, many(90_000)?);
    Ok(figures(cost(&streams, &some[0], &mut launches)?, before))
}

/// After 10,000 more streams have read the input, been waited for and gone, against before.
fn streams(device: &Device) -> Result<Figures> {
    let streams = [device.new_stream()?, device.new_stream()?];
    let mut launches = raw_launches(&streams[1])?;
    let (input, mut output) = (Buffer::zeros(&streams[0], 64)?, Buffer::zeros(&streams[0], 64)?);
    let before = cost(&streams, &input, &mut launches)?;
    for _ in 0..10_000 {
        ops::neg(&device.new_stream()?, &input, &mut output)?;
        ops::neg_in_place(&streams[0], &mut output)?;
    }
    Ok(figures(cost(&streams, &input, &mut launches)?, before))
}

/// An allocation in a capture that makes 100,000 buffers, drops half and makes as many again, against one with 1,000.
fn capture(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let time = |count: usize| -> Result<f64> {
        let many = |count| {
            (0..count).map(|_| Buffer::<u8>::uninitialized(&stream, 256)).collect::<cuda_safe::Result<Vec<_>>>()
        };
        let (_, time) = stream.capture(|| {
            let (start, mut buffers) = (Instant::now(), many(count)?);
            buffers.truncate(count / 2);
            buffers.extend(many(count / 2)?);
            Ok(start.elapsed())
        })?;
        stream.synchronize()?;
        Ok(time.as_secs_f64() / (1.5 * count as f64))
    };
    Ok(Figures::times(compare(3, [&mut || time(100_000), &mut || time(1000)])?))
}

/// The host's time to replay a graph of one node that lists 10,000 buffers, against one that lists one.
fn replay(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let graph = |count: usize| -> Result<Graph> {
        let mut buffers =
            (0..count).map(|_| Buffer::<u8>::zeros(&stream, 256)).collect::<cuda_safe::Result<Vec<_>>>()?;
        let accesses = Vec::from_iter(buffers.iter_mut().map(Access::write));
        // SAFETY: it clears the first of the declared buffers.
        let clear = || unsafe {
            stream.submit("clear", &accesses, |work| Ok(cuMemsetD8Async(work.address(0), 0, 256, work.raw_stream())?))
        };
        Ok(stream.capture(clear)?.0)
    };
    let (many, one) = (graph(10_000)?, graph(1)?);
    let time = |graph: &Graph| host_time(|| Ok(graph.replay(&stream)?), || Ok(stream.synchronize()?));
    Ok(Figures::times(compare(7, [&mut || time(&many), &mut || time(&one)])?))
}
