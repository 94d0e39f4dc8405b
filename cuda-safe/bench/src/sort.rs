//! Sorts, selections and filters, against CuPy, PyTorch and a copy. As the twins do, each call allocates its results.

use crate::{
    Figures, Result, Row,
    timing::against_copy,
    twins::{Twins, data, timed, wall_time},
};
use cuda_safe::{
    Buffer, Device, Matrix, Scalar, Stream,
    ops::{self, Ascending, Descending, Order},
};

static TWINS: Twins = Twins::new("simulate", &["sort", "rows", "groupby", "particles"]);

pub const ROWS: &[Row] = &[
    ("sort.u32.cupy", integers),
    ("argsort.f32.cupy", argsort),
    ("sort.rows.torch", |device| rows(device, Ascending, &[[1 << 16, 1024, 1024], [512, 1 << 17, 1 << 17]])),
    ("topk.vocabulary.torch", vocabulary),
    ("topk.long.torch", |device| rows(device, Descending, &[[1024, 1 << 18, 10], [1, 1 << 26, 100]])),
    ("median.cupy", median),
    ("filter.copy", filter),
    ("job.groupby.cupy", |_| TWINS.job("groupby")),
    ("job.particles.cupy", |_| TWINS.job("particles")),
];

const LEN: usize = 1 << 26;

fn keys(stream: &Stream) -> Result<Buffer<u32>> {
    Ok(Buffer::from_fn(stream, LEN, |index| data::hash(index, 3).cast())?)
}

fn values(stream: &Stream) -> Result<Buffer<f32>> {
    Ok(Buffer::from_fn(stream, LEN, |index| data::unit(index, 3) - 0.25)?)
}

fn normal(stream: &Stream, [lines, len]: [usize; 2]) -> Result<Matrix<f32>> {
    Ok(Matrix::from_fn(stream, [lines, len], |[line, at]| {
        let index = line * len as i64 + at;
        data::unit(index, 7) + data::unit(index, 8) + data::unit(index, 9) - 1.5
    })?)
}

fn integers(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let keys = keys(stream)?;
    let (time, sorted) = timed(stream, 1, || ops::sort_new(stream, Ascending, 0, &keys))?;
    TWINS.compare("sort", [time, sorted.at([LEN / 3])?.to_host(stream)?.into()])
}

fn argsort(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let values = values(stream)?;
    let (time, order) = timed(stream, 1, || ops::argsort_new::<u32, _, 1>(stream, Ascending, 0, &values))?;
    TWINS.compare("argsort", [time, order.at([LEN / 3])?.to_host(stream)?.into()])
}

fn median(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let (values, mut middle) = (values(stream)?, Scalar::<f32>::zero(stream)?);
    let time = wall_time(stream, || ops::median(stream, 0, &values, &mut middle))?;
    TWINS.compare("median", [time, middle.to_host(stream)?.into()])
}

/// Each case has the number of lines, their length, and how many of each are kept. The indices are `i64`, as PyTorch's.
fn rows(device: &Device, order: Order, cases: &[[usize; 3]]) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let measure = |&[lines, len, k]: &[usize; 3]| {
        let (x, name) = (normal(stream, [lines, len])?, format!("{lines}x{len}"));
        let (time, (first, _)) = timed(stream, 10, || ops::top_k_new::<i64, _, 2>(stream, order, 1, &x, k))?;
        Ok((name.clone(), TWINS.compare(&name, [time, first.at([lines - 1, 9])?.to_host(stream)?.into()])?))
    };
    Ok(Figures::worst(cases.iter().map(measure).collect::<Result<Vec<_>>>()?))
}

fn vocabulary(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let measure = |lines: usize| {
        let (x, name) = (normal(stream, [lines, 128_256])?, format!("{lines}x128256"));
        let (graph, (first, _)) = stream.capture(|| ops::top_k_new::<i64, _, 2>(stream, Descending, 1, &x, 50))?;
        let (time, ()) = timed(stream, 100, || graph.replay(stream))?;
        Result::Ok((name.clone(), TWINS.compare(&name, [time, first.at([lines - 1, 9])?.to_host(stream)?.into()])?))
    };
    Ok(Figures::worst([measure(1)?, measure(64)?]))
}

fn filter(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let (keys, mut kept, mut count) =
        (keys(stream)?, Buffer::<u32>::uninitialized(stream, LEN)?, Scalar::<u32>::zero(stream)?);
    against_copy(stream, 6 * LEN, || ops::filter(stream, &keys, &mut kept, &mut count, |key| ((key & 1).eq(1), key)))
}
