//! Uploads and downloads of ordinary memory, against the driver's own copies.

use crate::{Figures, Result, Row, timing::compare};
use cuda_safe::{Buffer, Device, Stream, sys::driver::*};
use std::{hint::black_box, time::Instant};

pub const ROWS: &[Row] = &[
    ("upload.pageable.raw", |device| upload(&device.new_stream()?, LARGE, 7)),
    ("download.pageable.raw", |device| Ok(Figures::worst(downloads(&device.new_stream()?, LARGE, 5)?))),
];

pub const SURVEYS: &[Row] = &[("transfer.sweep", sweep)];

const LARGE: usize = 512 << 20;

fn timed(call: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    call().map(|()| start.elapsed().as_secs_f64())
}

fn bytes(len: usize) -> Vec<u8> {
    Vec::from_iter((0..len).map(|index| (index % 251) as u8))
}

fn upload(stream: &Stream, len: usize, rounds: usize) -> Result<Figures> {
    let (host, mut buffer) = (bytes(len), Buffer::<u8>::zeros(stream, len)?);
    let (to, raw) = (buffer.as_view().address(), stream.raw()?);
    // SAFETY: both sides have that size, and all work on the buffer is on this stream.
    let theirs = || Ok(unsafe { cuMemcpyHtoDAsync(to, host.as_ptr().cast(), len, raw).and(cuStreamSynchronize(raw)) }?);
    let mut ours = || timed(|| Ok(buffer.copy_from_host(stream, &host).and_then(|()| stream.synchronize())?));
    Ok(Figures::times(compare(rounds, [&mut ours, &mut || timed(theirs)])?))
}

/// Into memory that has been written before, and into new memory, which is freed outside the timing.
fn downloads(stream: &Stream, len: usize, rounds: usize) -> Result<[(&'static str, Figures); 2]> {
    let (mut first, mut second) = (bytes(len), bytes(len));
    let buffer = Buffer::from_slice(stream, &first)?;
    let (from, raw) = (buffer.as_view().address(), stream.raw()?);
    // SAFETY: each caller has room for that many bytes, and all work on the buffer is on this stream.
    let theirs =
        |to: *mut u8| Ok(unsafe { cuMemcpyDtoHAsync(to.cast(), from, len, raw).and(cuStreamSynchronize(raw)) }?);
    let mut ours = || timed(|| Ok(buffer.copy_to_host(stream, &mut first)?));
    let old = compare(rounds, [&mut ours, &mut || timed(|| theirs(second.as_mut_ptr()))])?;
    let into_new = |fill: &dyn Fn(&mut Vec<u8>) -> Result<()>| {
        let mut new = Vec::new();
        timed(|| fill(black_box(&mut new)))
    };
    let mut ours = || into_new(&|new| Ok(buffer.to_vec(stream).map(|values| *new = values)?));
    let mut by_driver = || {
        into_new(&|new| {
            new.reserve_exact(len);
            theirs(new.as_mut_ptr())
        })
    };
    let new = compare(rounds, [&mut ours, &mut by_driver])?;
    Ok([("into a Vec", Figures::times(old)), ("to_vec", Figures::times(new))])
}

/// The worst of the sizes around those from which more threads take part. `taskset` shows it for fewer cores.
fn sweep(device: &Device) -> Result<Figures> {
    let (stream, mut cases) = (device.new_stream()?, Vec::new());
    for mebibytes in [1, 4, 8, 12, 16, 32, 128] {
        let (len, rounds) = (mebibytes << 20, if mebibytes < 32 { 15 } else { 5 });
        let [old, new] = downloads(&stream, len, rounds)?;
        let named = |(name, figures)| (format!("{name}, {mebibytes} MiB"), figures);
        cases.extend([("upload", upload(&stream, len, rounds)?), old, new].map(named));
    }
    Ok(Figures::worst(cases))
}
