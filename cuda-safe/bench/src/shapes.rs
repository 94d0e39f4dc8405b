//! The default `gemm` on thin and tiny shapes, where it takes the crate's own kernels.

use crate::{
    Figures, Result, Row,
    backends::{against_cublas, numbers, on, single},
    timing::{compare, device_time, time_with_wait},
};
use cuda_safe::{
    Buffer, Device, Stream,
    blas::{self, Backend, BlasElement},
    c32, c64, ops,
};

pub const ROWS: &[Row] = &[("matmul.thin.copy", thin)];
pub const SURVEYS: &[Row] = &[("matmul.thin.sweep", thin_sweep), ("matmul.tiny.sweep", tiny_sweep)];

/// A name, whether `a`, `b` and `c` are column-major, and `beta`.
type Form = (&'static str, [bool; 3], f64);

const FORMS: [Form; 5] = [
    ("a b", [false; 3], 0.0),
    ("a b'", [false, true, false], 0.0),
    ("a' b", [true, false, false], 0.0),
    ("a' b' + c", [true, true, false], 0.5),
    ("column-major", [true; 3], 0.0),
];

/// Random numbers, at whose start the operands of any shape lie.
struct Operands<T> {
    stream: Stream,
    name: &'static str,
    make: fn(f64, f64) -> T,
    buffers: [Buffer<T>; 3],
}

impl<T: BlasElement> Operands<T> {
    fn new(device: &Device, name: &'static str, len: usize, make: fn(f64, f64) -> T) -> Result<Self> {
        let stream = device.new_stream()?;
        let new = || numbers(&stream, len, make);
        Ok(Self { buffers: [new()?, new()?, new()?], stream, name, make })
    }

    fn multiply(&mut self, backend: Backend, [m, n, k]: [usize; 3], (_, turned, beta): Form) -> cuda_safe::Result<()> {
        let ([a, b, c], make) = (&mut self.buffers, self.make);
        let strides = |rows, cols, is_turned| if is_turned { [1, rows as isize] } else { [cols as isize, 1] };
        let a = a.as_slice().strided(0, [m, k], strides(m, k, turned[0]))?;
        let b = b.as_slice().strided(0, [k, n], strides(k, n, turned[1]))?;
        let c = c.as_slice_mut().strided(0, [m, n], strides(m, n, turned[2]))?;
        blas::gemm((&self.stream, on(backend)), make(1.0, 0.0), a, b, make(beta, 0.0), c)
    }

    /// On row-major matrices, against a copy of 256 MiB.
    fn share_of_copy(&mut self, shape @ [m, n, k]: [usize; 3]) -> Result<(String, Figures)> {
        let (stream, name) = (&self.stream.clone(), format!("{} {m}x{n}x{k}", self.name));
        let (from, mut to) = (numbers(stream, 64 << 20, single)?, Buffer::uninitialized(stream, 64 << 20)?);
        let mut ours = || device_time(stream, 5, || Ok(self.multiply(Backend::Auto, shape, FORMS[0])?));
        let times = compare(9, [&mut ours, &mut || device_time(stream, 5, || Ok(ops::copy(stream, &from, &mut to)?))])?;
        Ok((name, Figures::bandwidths(times, [(m * k + k * n + m * n) * size_of::<T>(), 512 << 20])))
    }

    /// The worst form against cuBLAS on the device, and then that in calls from the host, if they are asked for.
    /// The standard error stream gets all their ratios.
    fn against_cublas(&mut self, shape @ [m, n, k]: [usize; 3], from_host: bool) -> Result<Figures> {
        let (stream, mut cases) = (&self.stream.clone(), Vec::new());
        let calls = ((8 << 20) / (m * k + k * n + m * n)).clamp(1, 16);
        for form in FORMS {
            cases.push(against_cublas(stream, Backend::Auto, calls, |backend| self.multiply(backend, shape, form))?);
        }
        if from_host {
            let this = std::cell::RefCell::new(&mut *self);
            let time = |backend| time_with_wait(stream, || Ok(this.borrow_mut().multiply(backend, shape, FORMS[0])?));
            cases.push(Figures::times(compare(3, [&mut || time(Backend::Auto), &mut || time(Backend::Cublas)])?));
        }
        let ratios = Vec::from_iter(cases.iter().map(|case| format!("{:.2}", case.ratio)));
        eprintln!("#   {}\t{m}x{n}x{k}\t{}\t{:.1} us", self.name, ratios.join("\t"), cases[0].ours);
        Ok(Figures::lowest(cases))
    }
}

fn thin(device: &Device) -> Result<Figures> {
    let (mut narrow, mut wide) =
        (Operands::new(device, "f32", 64 << 20, single)?, Operands::new(device, "f64", 64 << 20, |x, _| x)?);
    let tall = [[1 << 23, 8, 8], [1 << 24, 3, 3]];
    let others = [[8, 8, 1 << 23], [32, 32, 1 << 21], [1 << 21, 32, 32], [8192, 4, 8192]];
    let singles = others.into_iter().chain(tall).map(|shape| narrow.share_of_copy(shape));
    Ok(Figures::worst(singles.chain(tall.map(|shape| wide.share_of_copy(shape))).collect::<Result<Vec<_>>>()?))
}

/// Shapes whose largest operand has about `len` elements: with a long `k`, tall, and with a large `a`.
#[rustfmt::skip]
fn thin_shapes(len: usize) -> Vec<[usize; 3]> {
    let long = [
        [1, 1], [1, 8], [2, 2], [3, 3], [8, 8], [5, 13], [8, 16], [16, 16], [4, 64], [16, 64], [31, 31], [32, 32], [32, 64],
    ];
    let tall = [
        [1, 1], [1, 4], [1, 16], [2, 2], [3, 3], [8, 4], [2, 8], [4, 8], [5, 5], [7, 7], [8, 8], [16, 16], [32, 2], [17, 17],
        [2, 32], [32, 32], [64, 64],
    ];
    let large = [1, 2, 4, 8, 16, 32].into_iter().flat_map(|n| {
        [[256, n, len / 256], [len.isqrt(), n, len.isqrt()], [len.isqrt() + 1, n, len.isqrt() - 1], [len / 2048, n, 2048]]
    });
    let long = long.map(|[m, n]| [m, n, len / m.max(n)]).into_iter();
    long.chain(tall.map(|[n, k]| [len / n.max(k), n, k])).chain(large).collect()
}

fn thin_sweep(device: &Device) -> Result<Figures> {
    fn sweep<T: BlasElement>(mut operands: Operands<T>) -> Result<Figures> {
        let shapes = [14, 18, 22, 24].into_iter().flat_map(|log| thin_shapes(1 << log));
        Ok(Figures::lowest(shapes.map(|shape| operands.against_cublas(shape, false)).collect::<Result<Vec<_>>>()?))
    }
    Ok(Figures::worst([
        ("f32", sweep(Operands::new(device, "f32", 1 << 24, single)?)?),
        ("f64", sweep(Operands::new(device, "f64", 1 << 24, |x, _| x)?)?),
    ]))
}

#[rustfmt::skip]
const TINY: &[[usize; 3]] = &[
    [1, 1, 1], [2, 2, 4], [4, 4, 4], [8, 8, 8], [16, 16, 16], [32, 32, 32], [33, 33, 33], [48, 48, 48], [49, 49, 49],
    [64, 64, 64], [65, 65, 65], [128, 128, 128], [129, 129, 129], [1, 1, 64], [1, 64, 64], [2, 2, 48], [2, 2, 128],
    [2, 48, 48], [2, 128, 128], [8, 8, 128], [8, 8, 256], [32, 32, 64], [32, 32, 256], [48, 48, 4], [64, 64, 1],
    [64, 64, 32], [128, 128, 1], [128, 128, 4], [128, 128, 16], [128, 128, 64], [256, 256, 16], [1024, 16, 16],
];

fn tiny_sweep(device: &Device) -> Result<Figures> {
    fn sweep<T: BlasElement>(
        device: &Device,
        name: &'static str,
        make: fn(f64, f64) -> T,
    ) -> Result<(&'static str, Figures)> {
        let mut operands = Operands::new(device, name, 1 << 18, make)?;
        let cases = TINY.iter().map(|&shape| operands.against_cublas(shape, true));
        Ok((name, Figures::lowest(cases.collect::<Result<Vec<_>>>()?)))
    }
    Ok(Figures::worst([
        sweep(device, "f32", single)?,
        sweep(device, "f64", |x, _| x)?,
        sweep(device, "c32", |x, y| c32::new(x as f32, y as f32))?,
        sweep(device, "c64", c64::new)?,
    ]))
}
