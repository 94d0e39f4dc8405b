//! A matrix product on tensor cores. The figure is one of its elements.

use crate::{data::noise, jobs::timed};
use cuda_safe::{Matrix, MatrixRef, Result, Stream, bf16, expr, ops::Table, tile};

/// `c = a * b`, for any sizes and layouts.
pub fn gemm(stream: &Stream, a: MatrixRef<'_, bf16>, b: MatrixRef<'_, bf16>, c: &mut Matrix<bf16>) -> Result<()> {
    let [rows, cols, depth] = [128, 256, 64];
    tile::map(stream, [rows, cols], (Table(a), Table(b)), c, |[i, j], (a, b)| {
        expr::fold((0, a.tiles(1, depth)), 0.0, |sum, k| {
            a.load([i, k], [rows, depth]).mma(b.load([k, j], [depth, cols]), sum)
        })
    })
}

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let n = if small { 200 } else { 8192 };
    let (a, b, mut c) = (noise(stream, [n, n], 1, 1.0)?, noise(stream, [n, n], 2, 1.0)?, Matrix::zeros(stream, n, n)?);
    let (time, ()) = timed(stream, || gemm(stream, a.as_view(), b.t(), &mut c))?;
    Ok((time, c.at([1, 2])?.to_host(stream)?.into()))
}
