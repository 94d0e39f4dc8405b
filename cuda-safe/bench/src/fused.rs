//! Fused kernels, gathers, scans and random numbers, against the bandwidth of a device copy and against PyTorch.

use crate::{
    Figures, Result, Row,
    calls::raw_launches,
    jobs::python,
    timing::{compare, device_time, host_time},
};
use cuda_safe::{
    Array, Buffer, Device, Matrix, Scalar, Stream, bf16,
    expr::Value,
    ops::{self, ArgMax, Broadcast, Clamp, Grid, Index, Mean, Sum, Table, Variance},
    random::{self, Generator},
};
use std::time::{Instant, SystemTime};

pub const ROWS: &[Row] = &[
    ("call.map.raw", call),
    ("map.chain.copy", |device| share_of_copy(device, &["chain"])),
    ("map.permute.copy", |device| share_of_copy(device, &["permute 0213", "permute 0231"])),
    ("map.stencil.copy", |device| share_of_copy(device, &["stencil"])),
    ("lines.norm.copy", |device| share_of_copy(device, &["RMSNorm", "LayerNorm"])),
    ("reduce.copy", |device| share_of_copy(device, &["squared differences", "mean and variance", "argmax"])),
    ("gather.copy", |device| share_of_copy(device, &["gather"])),
    ("scan.copy", |device| share_of_copy(device, &["scan", "scan of rows", "scan of columns"])),
    ("random.normal.copy", |device| share_of_copy(device, &["normal"])),
    ("fused.torch", against_pytorch),
    ("fused.first.limit", first_call),
];

const N: usize = 8192;
const LEN: usize = N * N;

struct Data {
    stream: Stream,
    x: Matrix<f32>,
    y: Matrix<f32>,
    out: Matrix<f32>,
    halves: [Matrix<bf16>; 2],
    gain: Buffer<bf16>,
    bias: Buffer<bf16>,
    rows: Buffer<u32>,
    results: [Scalar<f32>; 2],
    place: Scalar<i64>,
    generator: Generator,
}

impl Data {
    fn new(device: &Device) -> Result<Self> {
        let stream = device.new_stream()?;
        let mut generator = Generator::new(&stream, 1)?;
        let mut new = || ops::map_new(&stream, (Grid([N, N]), &mut generator), |(_, r)| 8.0 * r.uniform::<f32>() - 4.0);
        let (x, y, out) = (new()?, new()?, new()?);
        let narrow = |x: &Matrix<f32>| ops::map_new(&stream, x, |x| x.cast::<bf16>());
        let (halves, mut rows) = ([narrow(&x)?, narrow(&y)?], Buffer::zeros(&stream, LEN / 256)?);
        random::integers(&stream, &mut generator, 0..(LEN / 256) as u32, &mut rows)?;
        let row = |index| halves[1].row(index)?.to_array(&stream).map(Array::into_buffer);
        let (gain, bias, place) = (row(0)?, row(1)?, Scalar::zero(&stream)?);
        let results = [Scalar::zero(&stream)?, Scalar::zero(&stream)?];
        Ok(Self { stream, x, y, out, halves, gain, bias, rows, results, place, generator })
    }

    /// Queues a case, and returns the bytes that it must move. `twins/fused.py` has the same ones.
    fn run(&mut self, case: &str) -> Result<usize> {
        let Self { stream, x, y, out, halves: [narrow, narrow_out], gain, bias, rows, results, place, generator } =
            self;
        let (stream, x, y, narrow, [first, second]) = (&*stream, &*x, &*y, &*narrow, results);
        let (gain, bias, four) = (Broadcast(&*gain), Broadcast(&*bias), x.as_slice().reshape([64, 256, 32, 128])?);
        let permuted = |order, out: &mut Matrix<f32>| {
            let from = four.permute(order)?;
            ops::copy(stream, from, out.as_slice_mut().reshape(from.shape())?)
        };
        match case {
            "chain" => ops::map(stream, x, out, |x| 1.5 * x + -0.75 * x.sin() * (-x * x).exp()),
            "permute 0213" => permuted([0, 2, 1, 3], out),
            "permute 0231" => permuted([0, 2, 3, 1], out),
            "stencil" => ops::map(stream, (Index, Table(x)), out, |([i, j], u)| {
                let sides = [[i - 1, j], [i + 1, j], [i, j - 1], [i, j + 1]].map(|index| u.clamped(index));
                sides[0] + sides[1] + sides[2] + sides[3] - 4.0 * u.clamped([i, j])
            }),
            "RMSNorm" => ops::map_lines(stream, 1, (narrow, gain), narrow_out, |(x, g)| {
                x * ((x * x).line_mean() + 1e-5).rsqrt() * g
            }),
            "LayerNorm" => ops::map_lines(stream, 1, (narrow, gain, bias), narrow_out, |(x, g, b)| {
                let centred = x - x.line_mean();
                centred * ((centred * centred).line_mean() + 1e-5).rsqrt() * g + b
            }),
            "squared differences" => ops::reduce(stream, Sum, .., (x, y), first, |(x, y)| (x - y).powi(2)),
            "mean and variance" => ops::reduce(stream, (Mean, Variance), .., x, (first, second), |x| (x, x)),
            "argmax" => ops::reduce(stream, ArgMax, .., x, place, |x| x),
            "gather" => {
                let shape = [LEN / 256, 256];
                ops::gather(stream, Clamp, 0, x.as_slice().reshape(shape)?, &*rows, out.as_slice_mut().reshape(shape)?)
            }
            "scan" => ops::scan(stream, Sum, 0, x.as_slice(), out.as_slice_mut(), |x| x),
            "scan of rows" => ops::scan(stream, Sum, 1, x, out, |x| x),
            "scan of columns" => ops::scan(stream, Sum, 0, x, out, |x| x),
            "normal" => random::normal(stream, generator, out),
            // Between contiguous views, this is the driver's own copy.
            "copy" => ops::copy(stream, x, out),
            _ => return Err(format!("there is no case `{case}`").into()),
        }?;
        let is_one_way = ["RMSNorm", "LayerNorm", "mean and variance", "argmax", "normal"].contains(&case);
        Ok(if is_one_way { 4 * LEN } else { 8 * LEN })
    }

    /// In GB/s, for the case and for a copy.
    fn speeds(&mut self, case: &str) -> Result<Figures> {
        let (bytes, stream, data) =
            ([self.run(case)?, self.run("copy")?], self.stream.clone(), std::cell::RefCell::new(self));
        let round = |case| device_time(&stream, 10, || data.borrow_mut().run(case).map(drop));
        let times = compare(15, [&mut || round(case), &mut || round("copy")])?;
        Ok(Figures::bandwidths(times, bytes))
    }
}

fn share_of_copy(device: &Device, cases: &[&'static str]) -> Result<Figures> {
    let mut data = Data::new(device)?;
    let measure = |&case: &&'static str| data.speeds(case).map(|figures| (case, figures));
    Ok(Figures::worst(cases.iter().map(measure).collect::<Result<Vec<_>>>()?))
}

fn against_pytorch(device: &Device) -> Result<Figures> {
    let (mut data, mut figures) = (Data::new(device)?, Vec::new());
    for line in python(include_str!("../twins/fused.py"), &[])?.leak().lines() {
        let (case, seconds) = line.split_once('\t').ok_or_else(|| format!("the twin says: {line}"))?;
        let ours = data.run(case)? as f64 / data.speeds(case)?.ours / 1e3;
        figures.push((case, Figures::costs([ours, 1e6 * seconds.parse::<f64>()?], "us")));
    }
    Ok(Figures::worst(figures))
}

fn call(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let new = || Buffer::<f32>::zeros(&stream, 256);
    let (x, y, z, mut out, mut gain) = (new()?, new()?, new()?, new()?, 0.0f32);
    let mut map = || {
        gain += 1.0;
        Ok(ops::map(&stream, (&x, &y, &z), &mut out, |(x, y, z)| {
            let (sum, product) = (x * gain + y - z, x * y * z);
            let (least, most) = (sum.min(product), sum.max(product));
            let mixed = (most - least).abs().sqrt() * x + (least * y).floor();
            (mixed + sum * z - product).max(-most)
        })?)
    };
    let mut ours = || host_time(&mut map, || Ok(stream.synchronize()?));
    Ok(Figures::times(compare(301, [&mut ours, &mut raw_launches(&stream)?])?))
}

/// The first call of a new expression, against 300 ms. NVRTC has been loaded, and its disk cache is no help.
fn first_call(device: &Device) -> Result<Figures> {
    let Data { stream, x, mut out, mut results, .. } = Data::new(device)?;
    // Unused host numbers move the others among the parameters, so that the kernel has not been seen lately.
    let novelty = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() % 240 + 1;
    fn formula(x: Value<'_, f32>, novelty: u64) -> Value<'_, f32> {
        (0..novelty).for_each(|_| _ = x.constant(0u8));
        1.5 * x + -0.75 * x.sin() * (-x * x).exp()
    }
    let mut cases = Vec::new();
    for case in ["map", "map_lines", "reduce", "scan"] {
        let start = Instant::now();
        match case {
            "map" => ops::map(&stream, &x, &mut out, |x| formula(x, novelty)),
            "map_lines" => ops::map_lines(&stream, 1, &x, &mut out, |x| x - formula(x, novelty).line_mean()),
            "reduce" => ops::reduce(&stream, Sum, .., &x, &mut results[0], |x| formula(x, novelty)),
            _ => ops::scan(&stream, Sum, 1, &x, &mut out, |x| formula(x, novelty)),
        }?;
        cases.push((case, Figures::costs([1e6 * start.elapsed().as_secs_f64(), 3e5], "us")));
    }
    Ok(Figures::worst(cases))
}
