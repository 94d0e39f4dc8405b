//! Least squares of any rank and the pseudo-inverse, by the SVD.

use super::{
    Svd, Vectors,
    operand::{MatrixArg, Source, as_sides, check_sides, into_array, row_major},
    scale::{normalized, times},
};
use crate::{
    Array, AsView, Batch, BatchRef, Result, Stream,
    blas::{BlasElement, gemm_batched},
    error::{During, ensure},
    library::{cusolver::handle::SolverCall, magnitude::epsilon},
    ops::{self, Broadcast, InPlace, Sum},
};

/// The result of [`least_squares_any_rank`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Fit<T, const M: usize> {
    /// The shortest of the solutions that minimise the norm of `a * x - b`.
    pub x: Array<T, M>,
    /// The rank of each matrix: how many of its singular values are above the cutoff.
    pub ranks: Vec<usize>,
}

/// The pseudo-inverses and the ranks, or with `b` the products of those inverses with it.
fn apply<T: BlasElement>(
    call: SolverCall<'_>,
    a: BatchRef<'_, T>,
    b: Option<BatchRef<'_, T>>,
    cutoff: Option<f64>,
) -> Result<(Batch<T>, Vec<usize>)> {
    let (stream, [count, m, n]) = (call.stream, a.shape());
    let shape @ [.., cols] = b.map_or(Ok([count, n, m]), |b| check_sides(call, a.shape(), b))?;
    let longest = m.max(n) as f64;
    let cutoff = cutoff.unwrap_or(longest.min(16.0 * longest.sqrt()) * epsilon::<T>());
    ensure!((0.0..).contains(&cutoff), Argument, call.operation, "the cutoff is {cutoff}, but must not be negative");
    call.check_device(a).and(call.check_uncaptured())?;
    if a.is_empty() {
        return Ok((Array::row_major(call.operation, stream, shape, true)?, vec![0; count]));
    }

    let (of_a, a) = normalized(call, a, false)?;
    let (Svd { u, values, mut vh }, status) = Svd::<T, 3>::decompose(call, Source::Owned(a), Vectors::Thin)?;
    status.check_for(call)?;
    let (values, mut ranks) =
        (values.as_slice().reshape([count, m.min(n), 1])?, row_major::<usize>(call, [count, 1, 1])?);
    let greatest = Broadcast(values.narrow(1, ..1)?);
    let inverses: Batch<f64> = ops::map_new(stream, (values, greatest), |(value, greatest)| {
        let value = value.cast::<f64>();
        value.gt(greatest.cast::<f64>() * cutoff).select(value.recip(), 0.0)
    })?;
    ops::reduce(stream, Sum, [1, 2], &inverses, &mut ranks, |inverse| inverse.ne(0.0).cast::<usize>())?;
    ops::map(stream, (InPlace, Broadcast(&inverses)), &mut vh, |(vh, inverse)| times(inverse, vh))?;

    let mut x: Batch<T> = row_major(call, shape)?;
    if let Some(b) = b.filter(|_| cols > 0) {
        let ((of_b, b), mut projected) = (normalized(call, b, true)?, row_major(call, [count, m.min(n), cols])?);
        gemm_batched(stream, T::ONE, u.adjoint(), &b, T::ZERO, &mut projected)?;
        gemm_batched(stream, T::ONE, vh.adjoint(), &projected, T::ZERO, &mut x)?;
        ops::map(stream, (InPlace, Broadcast(&of_b), Broadcast(&of_a)), &mut x, |(x, of_b, of_a)| {
            // If the ratio is out of range, its two factors move `x` the same way.
            let ratio = of_b / of_a;
            let is_whole = ratio.is_finite() & ratio.gt(0.0);
            times(is_whole.select(ratio, of_a.recip()), times(is_whole.select(1.0, of_b), x))
        })?;
    } else if b.is_none() {
        gemm_batched(stream, T::ONE, vh.adjoint(), u.adjoint(), T::ZERO, &mut x)?;
        ops::map(stream, (InPlace, Broadcast(&of_a)), &mut x, |(x, of_a)| times(of_a.recip(), x))?;
    }
    Ok((x, ranks.to_vec(stream)?))
}

/// [`least_squares`](super::least_squares) for a matrix of any rank, by the SVD. It is slower, and waits for the stream.
///
/// A singular value counts as 0 unless it is above `cutoff` times the greatest. The default is epsilon times the longer side
/// of `a`, as in NumPy, or 16 epsilon times the root of that side if that is less.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// let a = Matrix::from_row_major(&stream, 3, 2, &[1.0f64; 6])?;
/// let b = Buffer::from_slice(&stream, &[1.0, 2.0, 3.0])?;
/// let fit = linalg::least_squares_any_rank(&stream, &a, &b, None)?;
/// assert!(fit.ranks == [1] && fit.x.to_vec(&stream)?.iter().all(|x| (x - 1.0).abs() < 1e-9));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`Svd::new`], and if a shape does not fit or the cutoff is negative.
#[doc(alias("lstsq", "gelsd", "gelss", "matrix_rank"))]
pub fn least_squares_any_rank<T: BlasElement, const N: usize, const M: usize>(
    stream: &Stream,
    a: impl MatrixArg<T, N>,
    b: impl AsView<T, M>,
    cutoff: Option<f64>,
) -> Result<Fit<T, M>> {
    let (call, a) = (SolverCall::on("least_squares_any_rank", stream), a.into_source());
    let (x, ranks) =
        apply(call, a.view(), Some(as_sides::<N, T, M>(b.as_view())), cutoff).on_behalf_of(call.operation)?;
    Ok(Fit { x: into_array::<N, T, M>(x), ranks })
}

/// The Moore-Penrose inverse, with the `cutoff` of [`least_squares_any_rank`]. It waits for the stream.
///
/// # Errors
/// Those of `least_squares_any_rank`.
#[doc(alias = "pinv")]
pub fn pseudo_inverse<T: BlasElement, const N: usize>(
    stream: &Stream,
    a: impl MatrixArg<T, N>,
    cutoff: Option<f64>,
) -> Result<Array<T, N>> {
    let (call, a) = (SolverCall::on("pseudo_inverse", stream), a.into_source());
    Ok(into_array::<N, T, N>(apply(call, a.view(), None, cutoff).on_behalf_of(call.operation)?.0))
}
