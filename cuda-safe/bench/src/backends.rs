//! The crate's own matrix products, against cuBLAS.

use crate::{
    Figures, Result, Row,
    timing::{compare, compare_after, device_time, random},
};
use cuda_safe::{
    Batch, Buffer, Device, Graph, Matrix, Pod, Stream,
    blas::{self, Backend, BlasElement, Options, Precision},
    c32, c64,
    ops::{self, InPlace},
};

pub const ROWS: &[Row] = &[
    ("batched.4.cublas", |device| batched(device, [4, 4, 4], None)),
    ("batched.4.few.cublas", |device| batched(device, [4, 4, 4], Some(4096))),
    ("batched.8.cublas", |device| batched(device, [8, 8, 8], None)),
    ("batched.16.cublas", |device| batched(device, [16, 16, 16], None)),
    ("batched.20x35x13.cublas", |device| batched(device, [20, 35, 13], None)),
    ("matmul.plain.cublas", |device| transpositions(device, 4096, on(Backend::Plain))),
    ("matmul.tf32.cublas", |device| transpositions(device, 4096, on(Backend::TensorCores).precision(Precision::Tf32))),
    ("matmul.split.cublas", |device| transpositions(device, 8192, on(Backend::TensorCores))),
    ("matmul.sustained.cublas", |device| sustained(device, single)),
    ("matmul.sustained.wide.cublas", |device| sustained(device, |x, y| (x * (30.0 * y).exp2()) as f32)),
];

/// These print tables, and take longer.
pub const SURVEYS: &[Row] = &[
    ("batched.sweep", |device| sweep(device, Backend::Auto)),
    ("batched.forced", |device| sweep(device, Backend::Plain)),
    ("matmul.table", table),
    ("matmul.split.sweep", split_sweep),
];

pub fn on(backend: Backend) -> Options {
    Options::new().backend(backend)
}

pub fn single(x: f64, _: f64) -> f32 {
    x as f32
}

/// Random numbers. They repeat, with a period that is long and prime, since the host makes them slowly.
pub fn numbers<T: Pod>(stream: &Stream, len: usize, make: fn(f64, f64) -> T) -> Result<Buffer<T>> {
    const PERIOD: usize = 4_194_301;
    let (period, mut all) = (Buffer::from_slice(stream, &random(PERIOD, make))?, Buffer::uninitialized(stream, len)?);
    for start in (0..len).step_by(PERIOD) {
        let end = len.min(start + PERIOD);
        ops::copy(stream, period.slice(..end - start)?, all.slice_mut(start..end)?)?;
    }
    Ok(all)
}

/// The default back end, on `count` matrices, or else where the largest operand has 256 MiB.
fn batched(device: &Device, [m, n, k]: [usize; 3], count: Option<usize>) -> Result<Figures> {
    let (stream, count) = (device.new_stream()?, count.unwrap_or((64 << 20) / (m * k).max(k * n).max(m * n)));
    let new = |rows, cols| -> Result<Batch<f32>> {
        Ok(Batch::from_buffer(numbers(&stream, count * rows * cols, single)?, [count, rows, cols])?)
    };
    let (a, b, [mut c, mut d]) = (new(m, k)?, new(k, n)?, [new(m, n)?, new(m, n)?]);
    let time = |backend, c: &mut Batch<f32>| {
        device_time(&stream, 4, || Ok(blas::gemm_batched((&stream, on(backend)), 1.0, &a, &b, 0.0, &mut *c)?))
    };
    let times = compare(5, [&mut || time(Backend::Auto, &mut c), &mut || time(Backend::Cublas, &mut d)])?;
    let [ours, theirs] = times.medians.map(|time| (4 * count * (m * k + k * n + m * n)) as f64 / time / 1e9);
    eprintln!("#   {ours:.0} GB/s against {theirs:.0}");
    Ok(Figures::times(times))
}

#[rustfmt::skip]
const SHAPES: &[[usize; 3]] = &[
    [1, 1, 1], [2, 2, 2], [3, 3, 3], [4, 4, 4], [5, 5, 5], [8, 8, 8], [9, 9, 9], [12, 12, 12], [16, 16, 16],
    [17, 17, 17], [20, 20, 20], [24, 24, 24], [28, 28, 28], [31, 31, 31], [32, 32, 32], [33, 33, 33], [40, 40, 40],
    [48, 48, 48], [64, 64, 64], [20, 35, 13], [32, 32, 4], [48, 48, 8], [32, 32, 16], [16, 16, 48], [4, 4, 48],
    [48, 4, 16], [8, 32, 32], [1, 1, 16], [1, 1, 48], [8, 1, 8], [16, 1, 16], [1, 48, 48], [48, 1, 4], [32, 32, 1],
    [7, 7, 7], [4, 10, 8], [2, 2, 48], [1, 16, 16], [16, 16, 24], [12, 32, 16], [20, 20, 25], [16, 28, 22], [8, 48, 16],
    [40, 44, 18], [16, 40, 48], [2, 48, 32],
];

const COUNTS: [usize; 6] = [32, 1024, 2048, 4096, 16_384, 65_536];

/// Each has a name, whether `a` and `b` are transposed, and `beta`. The last shares one `b` and allows TF32.
const FORMS: [(&str, [bool; 2], f64); 5] = [
    ("a b", [false, false], 0.0),
    ("a b'", [false, true], 0.0),
    ("a' b + c", [true, false], 0.5),
    ("a' b' + c", [true, true], 0.5),
    ("a shared", [false, false], 0.0),
];

/// The worst case of a back end over types, shapes, counts and forms of call.
///
/// It times graphs, so the host's cost does not count. The standard error stream gets a line for each type, form and
/// shape, with the ratio at each count that keeps the operands within 128 MiB.
fn sweep(device: &Device, ours: Backend) -> Result<Figures> {
    let stream = device.new_stream()?;
    Ok(Figures::worst([
        ("f32", sweep_type(&stream, ours, "f32", single)?),
        ("f64", sweep_type(&stream, ours, "f64", |x, _| x)?),
        ("c32", sweep_type(&stream, ours, "c32", |x, y| c32::new(x as f32, y as f32))?),
        ("c64", sweep_type(&stream, ours, "c64", c64::new)?),
    ]))
}

fn sweep_type<T: BlasElement>(stream: &Stream, ours: Backend, name: &str, make: fn(f64, f64) -> T) -> Result<Figures> {
    let len = (128 << 20) / size_of::<T>();
    let (a, b, mut c) = (numbers(stream, len, make)?, numbers(stream, len, make)?, numbers(stream, len, make)?);
    let mut cases = Vec::new();
    for (&(form, turned, beta), &[m, n, k]) in
        FORMS.iter().flat_map(|form| SHAPES.iter().map(move |shape| (form, shape)))
    {
        let (mut line, is_shared) = (format!("#   {name}\t{form}\t{m}x{n}x{k}"), form.contains("shared"));
        let precision = if is_shared { Precision::Tf32 } else { Precision::Full };
        for count in COUNTS.into_iter().filter(|count| count * (m * k).max(k * n).max(m * n) <= len) {
            let strides = |rows, cols, is_turned, is_shared| {
                let step = if is_shared { 0 } else { rows * cols };
                if is_turned { [step, 1, rows] } else { [step, cols, 1] }.map(|stride| stride as isize)
            };
            let a = a.as_slice().strided(0, [count, m, k], strides(m, k, turned[0], false))?;
            let b = b.as_slice().strided(0, [count, k, n], strides(k, n, turned[1], is_shared))?;
            let mut c = c.slice_mut(..count * m * n)?.reshape([count, m, n])?;
            let figures = against_cublas(stream, ours, (16_384 / count).clamp(1, 16), |backend| {
                let options = on(backend).precision(precision);
                blas::gemm_batched((stream, options), make(1.0, 0.0), a, b, make(beta, 0.0), &mut c)
            })?;
            line += &format!("\t{:.2}", figures.ratio);
            cases.push(figures);
        }
        eprintln!("{line}");
    }
    Ok(Figures::lowest(cases))
}

/// Times a graph of some calls on one back end, and the same on cuBLAS.
pub fn against_cublas(
    stream: &Stream,
    ours: Backend,
    calls: usize,
    mut call: impl FnMut(Backend) -> cuda_safe::Result<()>,
) -> Result<Figures> {
    let mut graph = |backend| stream.capture(|| (0..calls).try_for_each(|_| call(backend))).map(|(graph, ())| graph);
    let [ours, theirs] = [graph(ours)?, graph(Backend::Cublas)?];
    let time = |graph: &Graph| Ok(device_time(stream, 1, || Ok(graph.replay(stream)?))? / calls as f64);
    Ok(Figures::times(compare(5, [&mut || time(&ours), &mut || time(&theirs)])?))
}

fn squares<T: Pod>(stream: &Stream, n: usize, make: fn(f64, f64) -> T) -> Result<[Matrix<T>; 2]> {
    let all = numbers(stream, 2 * n * n, make)?;
    let half = |start: usize| all.slice(start..start + n * n)?.reshape([n, n])?.to_array(stream);
    Ok([half(0)?, half(n * n)?])
}

/// The worst of the four transpositions, against cuBLAS in the same precision on the same one.
fn transpositions(device: &Device, n: usize, ours: Options) -> Result<Figures> {
    let stream = device.new_stream()?;
    let ([a, b], [mut c, mut d]) = (squares(&stream, n, single)?, squares(&stream, n, single)?);
    let calls = if ours.precision == Precision::Tf32 { 16 } else { 8192 / n as u32 };
    let mut case = |a, b| -> Result<Figures> {
        let time = |options, c: &mut Matrix<f32>| {
            device_time(&stream, calls, || Ok(blas::gemm((&stream, options), 1.0, a, b, 0.0, &mut *c)?))
        };
        let theirs = ours.backend(Backend::Cublas);
        Ok(Figures::times(compare(5, [&mut || time(ours, &mut c), &mut || time(theirs, &mut d)])?))
    };
    Ok(Figures::worst([
        ("a b", case(a.as_view(), b.as_view())?),
        ("a b'", case(a.as_view(), b.t())?),
        ("a' b", case(a.t(), b.as_view())?),
        ("a' b'", case(a.t(), b.t())?),
    ]))
}

/// The accurate product at 8192. In each round, a side is called back to back for two seconds.
fn sustained(device: &Device, make: fn(f64, f64) -> f32) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let ([a, b], [mut c, mut d]) = (squares(stream, 8192, make)?, squares(stream, 8192, make)?);
    let time = |backend, c: &mut Matrix<f32>| {
        let mut call = || Ok(blas::gemm((stream, on(backend)), 1.0, &a, &b, 0.0, &mut *c)?);
        let calls = (2.0 / device_time(stream, 1, &mut call)?).ceil() as u32;
        device_time(stream, calls, call)
    };
    Ok(Figures::times(compare_after(
        0,
        3,
        [&mut || time(Backend::TensorCores, &mut c), &mut || time(Backend::Cublas, &mut d)],
    )?))
}

/// The accurate product around the sizes from which it takes `f16`, in calls from the host.
fn split_sweep(device: &Device) -> Result<Figures> {
    let (stream, mut cases) = (&device.new_stream()?, Vec::new());
    let new = || numbers(stream, 1 << 26, single);
    let (a, b, c, d) = (new()?, new()?, &mut new()?, &mut new()?);
    let cubes = [1024, 1280, 1536, 1792, 2048, 4096].map(|side| [side; 3]);
    let others = [
        [4096, 4096, 256],
        [4096, 4096, 512],
        [8192, 8192, 256],
        [8192, 256, 8192],
        [8192, 512, 8192],
        [8192, 512, 1024],
        [512, 512, 16_384],
        [1024, 1024, 4096],
    ];
    for [m, n, k] in cubes.into_iter().chain(others) {
        let (a, b) = (a.slice(..m * k)?.reshape([m, k])?, b.slice(..k * n)?.reshape([k, n])?);
        let time = |backend, c: &mut Buffer<f32>| {
            device_time(stream, 4, || {
                Ok(blas::gemm((stream, on(backend)), 1.0, a, b, 0.0, c.slice_mut(..m * n)?.reshape([m, n])?)?)
            })
        };
        let times = compare(5, [&mut || time(Backend::TensorCores, c), &mut || time(Backend::Cublas, d)])?;
        cases.push((format!("{m}x{n}x{k}"), Figures::times(times)));
    }
    Ok(Figures::worst(cases))
}

/// The median of three rounds, after one that does not count.
fn median_time(stream: &Stream, calls: u32, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = (0..4).map(|_| device_time(stream, calls, &mut call)).collect::<Result<Vec<_>>>()?.split_off(1);
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

/// Gives the standard error stream each back end's speed and error on row-major squares. The row's own figures are
/// the errors of the split product and of SGEMM at the largest size.
fn table(device: &Device) -> Result<Figures> {
    let (stream, mut errors) = (&device.new_stream()?, Vec::new());
    let full = [Backend::Cublas, Backend::Plain, Backend::TensorCores, Backend::MmaSync].map(on);
    let rounded = [full[0], full[2], full[3]].map(|way| way.precision(Precision::Tf32));
    for n in [1024, 4096, 8192] {
        let ([a, b], [mut c, _]) = (squares(stream, n, single)?, squares(stream, n, single)?);
        let [wide_a, wide_b] = squares(stream, n, |x, _| f64::from(x as f32))?;
        let (mut exact, mut error) = (Matrix::zeros(stream, n, n)?, Matrix::<f64>::zeros(stream, n, n)?);
        let (calls, rate) = ((8192 / n as u32).pow(2), |time: f64| 2.0 * (n as f64).powi(3) / time / 1e12);
        for way in [full[1], full[0]] {
            let call = || Ok(blas::gemm((stream, way), 1.0, &wide_a, &wide_b, 0.0, &mut exact)?);
            eprintln!("#   {n}\tf64 {:?}\t{:.1} TFLOP/s", way.backend, rate(median_time(stream, calls, call)?));
        }
        errors.clear();
        for &way in full.iter().chain(&rounded) {
            let time = median_time(stream, calls, || Ok(blas::gemm((stream, way), 1.0, &a, &b, 0.0, &mut c)?))?;
            ops::convert(stream, &c, &mut error)?;
            ops::sub(stream, InPlace, &exact, &mut error)?;
            let error = blas::nrm2(stream, error.as_slice())? / blas::nrm2(stream, exact.as_slice())?;
            eprintln!(
                "#   {n}\tf32 {:?} {:?}\t{:.1} TFLOP/s\terror {error:.1e}",
                way.backend,
                way.precision,
                rate(time)
            );
            errors.push(error);
        }
    }
    Ok(Figures::costs([errors[2] * 1e6, errors[0] * 1e6], "ppm"))
}
