//! A layer of eight experts, of which each token takes two. No token is dropped, and one graph holds it all. The figure is
//! the mean size of the result.

use crate::{data::noise, jobs::timed};
use cuda_safe::{
    Array, Buffer, Matrix, Result, Stream, bf16, expr,
    ops::{self, Atomic, Broadcast, Clamp, Descending, Grid, Index, Mean, Sum, Table},
    tile,
};

const EXPERTS: usize = 8;

/// Each expert's rows start at a multiple of this, so that no tile has two experts.
const ROWS: usize = 128;

/// Which rows the tokens and the experts have.
struct Routes {
    /// For each token, the logits and the rows of its two experts.
    best: Matrix<f32>,
    rows: Matrix<u32>,
    offsets: Buffer<u32>,
    token_of_row: Buffer<u32>,
}

fn route(stream: &Stream, x: &Matrix<bf16>, router: &Matrix<bf16>) -> Result<Routes> {
    let (tokens, mut logits) = (x.rows(), Matrix::<f32>::uninitialized(stream, x.rows(), EXPERTS)?);
    tile::gemm(stream, x, router.t(), (), &mut logits, |sum, ()| sum)?;
    let (best, chosen) = ops::top_k_new::<u8, _, 2>(stream, Descending, 1, &logits, 2)?;
    let pairs = (Grid([EXPERTS, 2 * tokens]), Broadcast(chosen.as_slice()));
    let counts =
        ops::scan_new(stream, Sum, 1, pairs, |([expert, _], chosen)| chosen.eq(expert.cast::<u8>()).cast::<u32>())?;
    let mut offsets = Buffer::<u32>::zeros(stream, EXPERTS + 1)?;
    let (totals, unit) = (counts.col(2 * tokens - 1)?, ROWS as u32);
    ops::scan(stream, Sum, 0, totals, offsets.slice_mut(1..)?, |total| (total + (unit - 1)) / unit * unit)?;

    let mut token_of_row = Buffer::<u32>::zeros(stream, 2 * tokens + EXPERTS * ROWS)?;
    let inputs = (&chosen, Index, Table(&counts), Table(&offsets), Atomic(&mut token_of_row));
    let rows = ops::map_new(stream, inputs, |(expert, [token, which], counts, offsets, token_of_row)| {
        let row = offsets.clamped([expert]) + counts.clamped((expert, 2 * token + which)) - 1;
        token_of_row.or_skip([row]).store(token.cast::<u32>());
        row
    })?;
    Ok(Routes { best, rows, offsets, token_of_row })
}

/// `silu(x * gates') * (x * values')`, with each expert's two matrices in `weights`.
fn gated(stream: &Stream, x: &Matrix<bf16>, offsets: &Buffer<u32>, weights: &Array<bf16, 4>) -> Result<Matrix<bf16>> {
    let mut out = Matrix::uninitialized(stream, x.rows(), weights.shape()[2])?;
    tile::map(
        stream,
        [ROWS, 128],
        (Table(x), Table(offsets), Table(weights)),
        &mut out,
        |[i, j], (x, offsets, weights)| {
            let (top, experts) = (i.cast::<u32>() * ROWS as u32, weights.shape()[0]);
            let expert = expr::partition_point((0, experts), |expert| offsets.clamped([expert + 1]).le(top));
            let sums = expr::fold((0, expert.lt(experts).select(x.tiles(1, 64), 0)), 0.0, |sums, k| {
                x.load([i, k], [ROWS, 64])
                    .mma(weights.load((expert, 0, j, k), [2, 128, 64]).reshape([256, 64]).t(), sums)
            });
            let [gate, value] = sums.split(1);
            gate.swish() * value
        },
    )?;
    Ok(out)
}

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let (tokens, width, hidden) = if small { (64, 64, 128) } else { (4096, 2048, 4096) };
    let (x, router) = (noise(stream, [tokens, width], 1, 1.0)?, noise(stream, [EXPERTS, width], 2, 0.02)?);
    let (up, down) =
        (noise(stream, [EXPERTS, 2, hidden, width], 3, 0.02)?, noise(stream, [EXPERTS, width, hidden], 4, 0.02)?);
    let mut y = Matrix::<bf16>::zeros(stream, tokens, width)?;

    let (graph, status) = stream.capture(|| {
        let Routes { best, rows, offsets, token_of_row } = route(stream, &x, &router)?;
        let (inputs, ()) = ops::gather_new(stream, Clamp, 0, &x, &token_of_row)?;
        let (hidden, mut outputs) =
            (gated(stream, &inputs, &offsets, &up)?, Matrix::<bf16>::uninitialized(stream, inputs.rows(), width)?);
        let status = tile::grouped_gemm(stream, &offsets, &hidden, down.t(), (), &mut outputs, |sum, _, ()| sum)?;
        tile::map(
            stream,
            [1, 2048],
            (Table(&outputs), Table(&rows), Table(&best)),
            &mut y,
            |[token, j], (outputs, rows, best)| {
                let [first, second] =
                    [0, 1].map(|which| outputs.load((rows.clamped((token, which)), j), [2048]).cast::<f32>());
                let share = (best.clamped((token, 0)) - best.clamped((token, 1))).sigmoid();
                first * share + second * (1.0 - share)
            },
        )?;
        Ok(status)
    })?;
    let (time, ()) = timed(stream, || (0..10).try_for_each(|_| graph.replay(stream)))?;
    status.check(stream)?;
    Ok((time / 10.0, ops::reduce_to_host(stream, Mean, &y, |y| y.abs().cast::<f64>())?))
}
