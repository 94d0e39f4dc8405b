//! Tile kernels, against cuBLAS, PyTorch, CUDA C and a copy.

use crate::{
    Figures, Result, Row,
    timing::{against_copy, compare, device_time, uniform},
    twins::{Twins, data::noise, timed},
};
use cuda_safe::{
    Batch, Buffer, Device, E4m3, Matrix, MatrixRef, Stream, bf16, blas,
    expr::{self, Const},
    ops::{self, InPlace, Mean, Table},
    tile::{self, Mapped},
};

static TWINS: Twins = Twins::new("tiles", &["nbody", "products", "moe"]);

pub const ROWS: &[Row] = &[
    ("tile.gemm.cublas", gemm),
    ("tile.gated.torch", gated),
    ("tile.argmax.torch", argmax),
    ("job.nbody.cupy", |_| TWINS.job("nbody")),
    ("stencil.25.copy", wave),
    ("gemv.int4.copy", |device| quantised(device, int4)),
    ("gemv.fp8.copy", |device| quantised(device, fp8)),
    ("job.moe.torch", |_| TWINS.job("moe")),
];

fn gemm(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let measure = |n: usize| {
        let (a, b) = (noise(stream, [n, n], 1, 1.0)?, noise(stream, [n, n], 2, 1.0)?);
        let (mut ours, mut theirs) = (Matrix::<bf16>::zeros(stream, n, n)?, Matrix::<bf16>::zeros(stream, n, n)?);
        let cublas = (stream, blas::Options::new().backend(blas::Backend::Cublas));
        let times = compare(
            9,
            [
                &mut || device_time(stream, 5, || Ok(tile::gemm(stream, &a, b.t(), (), &mut ours, |sum, ()| sum)?)),
                &mut || device_time(stream, 5, || Ok(blas::gemm(cublas, 1.0, &a, b.t(), 0.0, &mut theirs)?)),
            ],
        )?;
        let gap: f32 = ops::reduce_to_host(stream, ops::Max, (&ours, &theirs), |(ours, theirs)| (ours - theirs).abs())?;
        if gap <= 4.0 {
            Result::Ok((n.to_string(), Figures::times(times)))
        } else {
            Err(format!("the products differ by {gap}").into())
        }
    };
    Ok(Figures::worst([measure(4096)?, measure(8192)?]))
}

fn gated(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let (x, weights) = (noise(stream, [2048, 2048], 1, 1.0)?, noise(stream, [2, 8192, 2048], 2, 0.02)?);
    let mut y = Matrix::<bf16>::zeros(stream, 2048, 8192)?;
    let (time, ()) = timed(stream, 10, || {
        tile::map(stream, [128, 128], (Table(&x), Table(&weights)), &mut y, |[i, j], (x, weights)| {
            // A step takes the gates' weights and the values' as one factor.
            let sums = expr::fold((0, x.tiles(1, 64)), 0.0, |sums, k| {
                x.load([i, k], [128, 64]).mma(weights.load((0, j, k), [2, 128, 64]).reshape([256, 64]).t(), sums)
            });
            let [gate, values] = sums.split(1);
            gate.swish() * values
        })
    })?;
    TWINS.compare("gated", [time, ops::reduce_to_host(stream, Mean, &y, |y| y.abs().cast::<f64>())?])
}

fn argmax(device: &Device) -> Result<Figures> {
    let (stream, [rows, cols]) = (&device.new_stream()?, [256, 128]);
    let (x, weights) = (noise(stream, [1 << 16, 128], 3, 1.0)?, noise(stream, [4096, 128], 4, 1.0)?);
    let mut best = Matrix::<i64>::zeros(stream, 1 << 16, 1)?;
    let (time, ()) = timed(stream, 10, || {
        tile::map(stream, [rows, 1], (Table(&x), Table(&weights)), &mut best, |[i, _], (x, weights)| {
            let x = x.load((i, 0), [rows, 128]);
            let (_, best) =
                expr::fold((0, weights.tiles(0, cols)), (f32::NEG_INFINITY, 0i32), |(greatest, best), j| {
                    let scores = x.matmul(weights.load((j, 0), [cols, 128]).t());
                    let (own, first) = (scores.max_along(1), j.cast::<i32>() * cols as i32);
                    let place = scores.eq(own).select(first.iota([cols]), i32::MAX).min_along(1);
                    (own.max(greatest), own.gt(greatest).select(place, best))
                });
            best.cast::<i64>()
        })
    })?;
    TWINS.compare("argmax", [time, ops::reduce_to_host(stream, Mean, &best, |best| best.cast::<f64>())?])
}

/// With zeros beyond the edges. It reads two arrays and writes one.
fn wave(device: &Device) -> Result<Figures> {
    const TAPS: [f32; 5] = [-205.0 / 72.0, 1.6, -0.2, 8.0 / 315.0, -1.0 / 560.0];
    let (stream, tile) = (&device.new_stream()?, [8, 4, 64]);
    let (now, mut other) = (uniform(stream, 1 << 27)?, uniform(stream, 1 << 27)?);
    against_copy(stream, 12 << 27, || {
        let (now, other) = (now.as_slice().reshape([512; 3])?, other.as_slice_mut().reshape([512; 3])?);
        tile::map(stream, tile, (Table(now), InPlace), other, |index, (now, before)| {
            let moved = |along: usize, by: i64| {
                now.load_at(
                    [0, 1, 2]
                        .map(|axis| index[axis] * Const(tile[axis] as i64) + Const(if axis == along { by } else { 0 })),
                    tile,
                )
            };
            let here = moved(0, 0);
            let sum = (1..5).fold(here * (3.0 * TAPS[0]), |sum, far| {
                (0..3)
                    .flat_map(|axis| [moved(axis, far), moved(axis, -far)])
                    .sum::<expr::Value<'_, f32>>()
                    .mul_add(TAPS[far as usize], sum)
            });
            sum.mul_add(0.1, here.mul_add(2.0, -before))
        })
    })
}

const OUTPUTS: usize = 4096;
const TERMS: usize = 14336;

/// Multiplies rows by one matrix of weights, and has this many bytes of those.
type Layer<'a> = (Box<dyn Fn(MatrixRef<'_, bf16>, &mut Matrix<bf16>) -> cuda_safe::Result<()> + 'a>, usize);

/// A graph goes through eight matrices, so that none stays in the cache.
fn quantised(device: &Device, layer: fn(&Stream) -> Result<Layer<'_>>) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let layers = (0..8).map(|_| layer(stream)).collect::<Result<Vec<_>>>()?;
    let measure = |rows: usize| {
        let (x, mut y) = (noise(stream, [rows, TERMS], 1, 1.0)?, Matrix::zeros(stream, rows, OUTPUTS)?);
        let (graph, ()) = stream.capture(|| layers.iter().try_for_each(|(layer, _)| layer(x.as_view(), &mut y)))?;
        Result::Ok((rows.to_string(), against_copy(stream, 8 * layers[0].1, || graph.replay(stream))?))
    };
    Ok(Figures::worst([measure(1)?, measure(16)?]))
}

fn fp8(stream: &Stream) -> Result<Layer<'_>> {
    let weights = ops::map_new(stream, &noise(stream, [OUTPUTS, TERMS], 2, 1.0)?, |x| x.cast::<E4m3>())?;
    let layer = move |x: MatrixRef<'_, bf16>, y: &mut Matrix<bf16>| {
        tile::gemm(stream, x, Mapped::new(weights.t(), (), |weight, _, ()| weight.cast::<bf16>()), (), y, |sum, ()| sum)
    };
    Ok((Box::new(layer), OUTPUTS * TERMS))
}

/// Each 128 weights have a scale, and are packed in the order in which the threads of a tensor core take them.
fn int4(stream: &Stream) -> Result<Layer<'_>> {
    const SPLITS: usize = 8;
    const OWN: usize = 128;
    let words = Buffer::<i32>::from_fn(stream, OUTPUTS * TERMS / 8, |at| crate::twins::data::hash(at, 2).cast())?;
    let scales = noise(stream, [TERMS / 128, OUTPUTS], 3, 0.01)?;
    let layer = move |x: MatrixRef<'_, bf16>, y: &mut Matrix<bf16>| {
        let (mut parts, rows, steps) = (
            Batch::<f32>::uninitialized(stream, SPLITS, x.rows(), OUTPUTS)?,
            x.rows().max(8),
            (TERMS / 256 / SPLITS) as i64,
        );
        let inputs = (Table(x), Table(words.as_slice().reshape([OUTPUTS, TERMS / 8])?), Table(&scales));
        tile::map(stream, [1, rows, OWN], inputs, &mut parts, |[part, _, j], (x, words, scales)| {
            let sums = expr::fold(part * steps..(part + 1) * steps, 0.0, |sums, k| {
                let (words, scales) =
                    (words.load([j, k], [OWN, 32]).split::<2>(1), scales.load([k, j], [2, OWN]).t().split::<2>(1));
                let groups = words.into_iter().zip(scales).zip(x.load((0, k), [rows, 256]).split::<2>(1));
                groups.fold(sums, |sums, ((words, scale), x)| {
                    let weights =
                        words.unpack(4).cast::<f32>().reshape([OWN, 4, 16, 2]).swap_axes(1, 2).reshape([OWN, 128]);
                    weights.cast::<bf16>().matmul(x.t()).mul_add(scale.cast::<f32>(), sums)
                })
            });
            sums.t()
        })?;
        tile::map(stream, [1, 512], Table(&parts), y, |[i, j], parts| {
            (0..SPLITS as i64).map(|part| parts.load((part, i, j), [512])).sum::<expr::Value<'_, f32>>()
        })
    };
    Ok((Box::new(layer), OUTPUTS * TERMS / 2 + OUTPUTS * TERMS / 64))
}
