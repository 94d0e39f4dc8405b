//! Divides a Hermitian matrix whose rows differ enormously in size into two that cuSOLVER can take.
//!
//! Its eigensolvers scale a matrix to a norm of 1, in which the small rows vanish. Those are coupled to the large ones by
//! far less than the rounding of the large ones, so the two sets of rows are eigenproblems of their own. Such matrices are
//! rare, and the host does the sorting.

use crate::{Batch, BatchRef, Result, blas::BlasElement, library::cusolver::handle::SolverCall};
use bytemuck::Pod;

/// A column of ascending values for each matrix, and their vectors, if any are wanted.
pub type Pairs<T> = (Batch<<T as BlasElement>::Real>, Batch<T>);

/// Of `f32` or `f64`.
fn widened<R: Pod>(x: R) -> f64 {
    bytemuck::try_cast::<R, f32>(x).map_or_else(|_| bytemuck::cast(x), f64::from)
}

/// The rows that are large and those that are small, each in rising order. The cut is at the widest gap.
fn divide<T: BlasElement>(a: &[T], n: usize) -> [Vec<usize>; 2] {
    let mut sizes = vec![0.0f64; n];
    for (row, col) in (0..n).flat_map(|row| (0..=row).map(move |col| (row, col))) {
        let parts: &[T::Real] = bytemuck::cast_slice(&a[row * n + col..][..1]);
        for part in &parts[..if row == col { 1 } else { parts.len() }] {
            let size = widened(*part).abs();
            (sizes[row], sizes[col]) = (sizes[row].max(size), sizes[col].max(size));
        }
    }
    let mut exponents: Vec<f64> = sizes.iter().filter(|&&size| size > 0.0).map(|size| size.log2()).collect();
    exponents.sort_by(|a, b| b.total_cmp(a));
    // A row is negligible from twice the bits of the mantissa on, and the large rows must not be far apart themselves.
    let (top, [negligible, widest]) = (
        exponents.first().copied().unwrap_or(0.0),
        if size_of::<T::Real>() == 4 { [46.0, 50.0] } else { [104.0, 480.0] },
    );
    let gaps = exponents.windows(2).filter(|pair| pair[1] < top - negligible && pair[0] >= top - widest);
    let cut = gaps.max_by(|a, b| (a[0] - a[1]).total_cmp(&(b[0] - b[1]))).map_or(f64::NEG_INFINITY, |pair| pair[1]);
    <[_; 2]>::from((0..n).partition(|&row| sizes[row].log2() > cut))
}

/// The eigenpairs of one matrix, from those of its two parts. It is `None` if `solve` fails on one.
pub fn solve_in_parts<T: BlasElement>(
    call: SolverCall<'_>,
    a: BatchRef<'_, T>,
    mut solve: impl FnMut(BatchRef<'_, T>) -> Result<Option<Pairs<T>>>,
) -> Result<Option<Pairs<T>>> {
    let (stream, n) = (call.stream, a.shape()[1]);
    let a = a.to_vec(stream)?;
    // Each value, with its vector.
    let mut pairs: Vec<(T::Real, Vec<T>)> = Vec::with_capacity(n);
    for rows in divide(&a, n) {
        let len = rows.len();
        if len == 0 || len == n {
            return Ok(None);
        }
        let part: Vec<T> = (0..len * len).map(|place| a[rows[place / len] * n + rows[place % len]]).collect();
        let Some((values, vectors)) = solve(Batch::from_row_major(stream, 1, len, len, &part)?.as_view())? else {
            return Ok(None);
        };
        let vectors = vectors.t().to_vec(stream)?;
        for (index, value) in values.to_vec(stream)?.into_iter().enumerate() {
            let mut vector = vec![T::ZERO; if vectors.is_empty() { 0 } else { n }];
            rows.iter().zip(vectors.iter().skip(index * len)).for_each(|(&row, &element)| vector[row] = element);
            pairs.push((value, vector));
        }
    }
    pairs.sort_by(|a, b| widened(a.0).total_cmp(&widened(b.0)));
    let (values, vectors): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let vectors = vectors.concat();
    let vectors = Batch::from_col_major(stream, 1, n, vectors.len() / n, &vectors)?;
    Ok(Some((Batch::from_col_major(stream, 1, n, 1, &values)?, vectors)))
}
