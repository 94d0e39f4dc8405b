//! Kernels that loop, scatter, reduce in their own way or go through lists, against CUDA C, CuPy, PyTorch and a copy.

use crate::{
    Figures, Result, Row,
    timing::{against_copy, uniform},
    twins::{Twins, data, wall_time},
};
use cuda_safe::{
    Buffer, Device, E4m3, Matrix, Scalar,
    ops::{self, Broadcast, Custom, Discard, InPlace, List, Max, Skip, Sum},
};

static TWINS: Twins = Twins::new("simulate", &["mandelbrot", "ode", "bfs", "fluid", "count", "adamw"]);

pub const ROWS: &[Row] = &[
    ("job.mandelbrot.cupy", |_| TWINS.job("mandelbrot")),
    ("job.ode.cupy", |_| TWINS.job("ode")),
    ("job.bfs.cupy", |_| TWINS.job("bfs")),
    ("job.fluid.cupy", |_| TWINS.job("fluid")),
    ("reduce.axes.copy", several_axes),
    ("reduce.scaled.copy", scaled_groups),
    ("reduce.fp8.copy", bytes),
    ("scan.custom.copy", recurrence),
    ("count.skewed.cupy", counts),
    ("map.many.torch", adamw),
];

fn several_axes(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let (x, mut out) = (uniform(stream, 1 << 28)?, uniform(stream, 1 << 26)?);
    let pooling = against_copy(stream, 20 << 26, || {
        let (windows, pooled) =
            (x.as_slice().reshape([4096, 128, 2, 128, 2])?, out.as_slice_mut().reshape([4096, 128, 128])?);
        ops::reduce(stream, Max, [2, 4], windows, pooled, |x| x)
    })?;
    let groups = x.slice(..16384 * 448 * 16)?.reshape([16384, 448, 16])?;
    let sum = against_copy(stream, 4 * groups.len(), || {
        ops::reduce(stream, Sum, [1, 2], groups, out.slice_mut(..16384)?, |x| x)
    })?;
    Ok(Figures::worst([("pooling", pooling), ("sum", sum)]))
}

/// The same sum with a scale for each 16 terms, so that its two axes do not merge.
fn scaled_groups(device: &Device) -> Result<Figures> {
    let (stream, groups) = (&device.new_stream()?, 16384 * 448);
    let (x, scales, mut out) = (uniform(stream, 16 * groups)?, uniform(stream, groups)?, uniform(stream, 16384)?);
    let inputs = (x.as_slice().reshape([16384, 448, 16])?, Broadcast(scales.as_slice().reshape([16384, 448, 1])?));
    against_copy(stream, 4 * 17 * groups, || ops::reduce(stream, Sum, [1, 2], inputs, &mut out, |(x, scale)| x * scale))
}

fn bytes(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let x = ops::map_new(stream, uniform(stream, 1 << 28)?.as_slice().reshape([16384, 16384])?, |x| x.cast::<E4m3>())?;
    let mut sums = uniform(stream, 16384)?;
    against_copy(stream, 1 << 28, || ops::reduce(stream, Sum, 1, &x, &mut sums, |x| x))
}

fn recurrence(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let (decay, x, mut y) = (uniform(stream, 1 << 26)?, uniform(stream, 1 << 26)?, uniform(stream, 1 << 26)?);
    let mut measure = |rows: usize| {
        let shape = [rows, (1 << 26) / rows];
        let (inputs, merge) = (
            (decay.as_slice().reshape(shape)?, x.as_slice().reshape(shape)?),
            Custom::new((1.0, 0.0), |(a, b), (c, d)| (a * c, b * c + d)),
        );
        against_copy(stream, 12 << 26, || {
            ops::scan(stream, merge, 1, inputs, (Discard, y.as_slice_mut().reshape(shape)?), |pair| pair)
        })
    };
    Ok(Figures::worst([("flat", measure(1)?), ("rows", measure(8192)?)]))
}

/// Into `i64`, as CuPy counts.
fn counts(device: &Device) -> Result<Figures> {
    let (stream, mut cases) = (&device.new_stream()?, Vec::new());
    for (bins, used) in [(256, 256), (4096, 256), (1 << 16, 256), (1 << 16, 1), (1 << 16, 1 << 16)] {
        let labels = Buffer::<u32>::from_fn(stream, 1 << 26, |index| data::hash(index, 3).cast::<u32>() % used)?;
        let (mut counts, name) = (Buffer::<i64>::zeros(stream, bins)?, format!("{used}of{bins}"));
        let time = wall_time(stream, || ops::count(stream, Skip, &labels, &mut counts))?;
        cases.push((name.clone(), TWINS.compare(&name, [time, counts.to_vec(stream)?[0] as f64])?));
    }
    Ok(Figures::worst(cases))
}

/// Like PyTorch's, it writes the clipped gradients back. The figure is how far 41 steps move a weight.
fn adamw(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let new =
        |value: f32| cuda_safe::Result::<Vec<_>>::from_iter((0..500).map(|_| Matrix::full(stream, [16, 2048], value)));
    let (mut weights, mut gradients, mut means, mut squares) = (new(1.0)?, new(0.5)?, new(0.0)?, new(0.0)?);
    let (mut total, mut step) = (Scalar::<f32>::zero(stream)?, Scalar::<f32>::zero(stream)?);
    let (mut clip, mut first, mut second) =
        (Scalar::<f32>::zero(stream)?, Scalar::<f32>::zero(stream)?, Scalar::<f32>::zero(stream)?);
    let (graph, ()) = stream.capture(|| {
        ops::reduce(stream, Sum, .., List(&gradients), &mut total, |g| g * g)?;
        ops::map(stream, (InPlace, &total), (&mut step, &mut clip, &mut first, &mut second), |((step, ..), total)| {
            let [first, second] = [0.9f32, 0.999].map(|beta| (1.0 - ((step + 1.0) * beta.ln()).exp()).recip());
            (step + 1.0, (total.sqrt() + 1e-6).recip().min(1.0), first, second)
        })?;
        let lists = [&mut weights, &mut gradients, &mut means, &mut squares].map(List);
        ops::map(stream, (InPlace, [&clip, &first, &second]), lists, |([w, g, m, v], [clip, first, second])| {
            let g = g * clip;
            let (m, v) = (0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g);
            [w * (1.0 - 1e-6) - 1e-4 * first * m / ((v * second).sqrt() + 1e-8), g, m, v]
        })
    })?;
    graph.replay(stream)?;
    let time = wall_time(stream, || (0..10).try_for_each(|_| graph.replay(stream)))? / 10.0;
    TWINS.compare("adamw", [time, 1.0 - f64::from(weights[0].to_vec(stream)?[0])])
}
