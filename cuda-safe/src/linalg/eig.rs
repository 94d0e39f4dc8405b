//! The eigenproblem of a general matrix.

use super::{
    balance::{CEILING, Similarity},
    errata,
    operand::{MatrixArg, Source, check_square, into_array},
    spectral::Vectors,
    status::{Failure, Status},
};
use crate::{
    Array, Batch, Buffer, Result, Stream,
    blas::BlasElement,
    c64,
    element::is_complex,
    error::During,
    library::{
        cublas::native::Native,
        cusolver::{
            columns::{self, Columns},
            handle::SolverCall,
            steps::{self, Scaling},
        },
    },
    ops,
};
use cusolver_sys::*;
use std::ptr;

/// `a * vectors = vectors * diagonal(values)`, for any square matrix, or for each in a batch.
///
/// The results are complex for a real matrix too. Its values that are not real come in conjugate pairs, side by side.
/// For a Hermitian matrix, [`Eigh`](super::Eigh) is faster and has orthogonal vectors.
///
/// ```no_run
/// use cuda_safe::{Device, Matrix, linalg::{Eig, Vectors}};
///
/// let stream = Device::new(0)?.new_stream()?;
/// let rotation = Matrix::from_row_major(&stream, 2, 2, &[0.0f64, -1.0, 1.0, 0.0])?;
/// let values = Eig::new(&stream, &rotation, Vectors::None)?.values.to_vec(&stream)?;
/// assert!(values.iter().all(|value| (value * value + 1.0).norm() < 1e-9));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Eig<T: BlasElement, const N: usize = 2> {
    /// The `n` eigenvalues of each matrix, in no particular order.
    pub values: Buffer<T::Complex>,
    /// The right eigenvectors, as columns with a norm of 1. Those of a defective matrix are nearly dependent.
    pub vectors: Array<T::Complex, N>,
}

/// Overwrites the matrices. The vectors of a real one are packed as in LAPACK.
fn geev<T: BlasElement>(
    call: SolverCall<'_>,
    (a, values, info): (Columns<'_, T>, Columns<'_, T::Complex>, Columns<'_, i32>),
    vectors: Option<Columns<'_, T>>,
) -> Result<()> {
    let (n, kind, complex, none) = (a.rows.into(), T::DATA_TYPE, T::Complex::DATA_TYPE, ptr::null_mut());
    let [left, right] = [Vectors::None, vectors.map_or(Vectors::None, |_| Vectors::Full)].map(Vectors::job);
    let mut accesses = vec![a.access(true), values.access(true), info.access(true)];
    accesses.extend(vectors.map(|vectors| vectors.access(true)));
    let at = |i| (a.at(i).cast(), values.at(i).cast(), vectors.map_or(none, |vectors| vectors.at(i).cast()));
    // SAFETY: the sizes and types are those of the declared square matrices, which have no gaps. Each has `n` values, an
    // `info`, and room for its vectors if the job needs that.
    #[rustfmt::skip]
    unsafe {
        call.run(
            &accesses,
            |on, sizes| {
                let (a, values, vectors) = at(0);
                cusolverDnXgeev_bufferSize(
                    on.handle, on.settings, left, right, n, kind, a, n, complex, values, kind, none, n, kind, vectors, n,
                    kind, &mut sizes.device, &mut sizes.host,
                )
            },
            |on, work| (0..a.count).try_for_each(|i| {
                let (a, values, vectors) = at(i);
                cusolverDnXgeev(
                    on.handle, on.settings, left, right, n, kind, a, n, complex, values, kind, none, n, kind, vectors, n,
                    kind, work.device, work.sizes.device, work.host, work.sizes.host, info.at(i),
                )
            }),
        )
    }?;
    Ok(())
}

/// Lets the host change packed matrices, in double precision.
fn on_host<T: BlasElement, U: BlasElement, R>(
    stream: &Stream,
    (from, to): (Option<&Batch<U>>, &mut Batch<T>),
    change: impl FnOnce(&mut [c64]) -> R,
) -> Result<R> {
    let mut wide = match from {
        Some(from) => ops::map_new(stream, from.as_slice(), |x| x.cast::<c64>()),
        None => ops::map_new(stream, to.as_slice(), |x| x.cast::<c64>()),
    }?;
    let mut host = wide.to_vec(stream)?;
    let result = change(&mut host);
    wide.copy_from_host(stream, &host)?;
    ops::map(stream, &wide, to.as_slice_mut(), |x| x.cast::<T>()).map(|()| result)
}

/// A conjugate pair has the real parts of its vectors in its first column, and the first one's imaginary parts in its second.
fn unpack(values: &[c64], vectors: &mut [c64]) {
    let n = values.len();
    for col in (0..n - 1).filter(|&col| values[col].im > 0.0) {
        for at in col * n..(col + 1) * n {
            vectors[at].im = vectors[at + n].re;
            vectors[at + n] = vectors[at].conj();
        }
    }
}

impl<T: BlasElement, const N: usize> Eig<T, N> {
    /// Decomposes `a`, and waits for the stream. cuSOLVER does a part of the work on the host, one matrix after another.
    ///
    /// NVIDIA's manual: <https://docs.nvidia.com/cuda/cusolver/#cusolverdnxgeev>.
    ///
    /// # Errors
    /// [`Error::NotFinite`](crate::Error::NotFinite) and [`Error::NoConvergence`](crate::Error::NoConvergence), and
    /// [`Error::Unsupported`](crate::Error::Unsupported) with a cuSOLVER from before CUDA 12.6 Update 2.
    #[doc(alias("cusolverDnXgeev", "geev", "eigvals"))]
    pub fn new(stream: &Stream, a: impl MatrixArg<T, N>, vectors: Vectors) -> Result<Self> {
        let call = SolverCall::on("Eig::new", stream);
        let (this, status) = Self::decompose(call, a.into_source(), vectors).on_behalf_of(call.operation)?;
        status.check_for(call).map(|()| this)
    }

    /// [`new`](Self::new), with a status in place of the first two errors. It waits too.
    ///
    /// # Errors
    /// If `a` is not square or is on another device, if cuSOLVER is too old, and during a capture.
    pub fn with_status(stream: &Stream, a: impl MatrixArg<T, N>, vectors: Vectors) -> Result<(Self, Status)> {
        let call = SolverCall::on("Eig::with_status", stream);
        Self::decompose(call, a.into_source(), vectors).on_behalf_of(call.operation)
    }

    fn decompose(call: SolverCall<'_>, a: Source<'_, T>, wanted: Vectors) -> Result<(Self, Status)> {
        let shape @ [count, n, _] = a.shape();
        check_square(call, shape).and(call.check_uncaptured()).and_then(|()| errata::check_eig(call))?;
        let (mut a, bases) = (a.into_columns(call, false)?, [count, n, wanted.count(n, n)]);
        let (mut values, mut vectors) =
            (columns::uninitialized(call, [count, n, 1])?, columns::uninitialized(call, bases)?);
        let (mut codes, packed) = (steps::clear_status(call, count)?, columns::uninitialized::<T>(call, bases)?);
        if !a.is_empty() {
            let transforms = on_host::<T, T, _>(call.stream, (None, &mut a), |all| {
                Vec::from_iter(all.chunks_mut(n * n).map(|a| Similarity::apply(n, a)))
            })?;
            // The matrices are in range by now, so this only replaces those that are zero or not finite.
            let scaling = Scaling::of(call, a.as_view(), CEILING)?;
            scaling.apply(call, a.as_view_mut())?;
            let operands = (
                Columns::new(call, a.as_view())?,
                Columns::new(call, values.as_view())?,
                Columns::new(call, codes.as_view())?,
            );
            geev(call, operands, (!packed.is_empty()).then(|| Columns::new(call, packed.as_view())).transpose()?)?;
            if !packed.is_empty() {
                let values = ops::map_new(call.stream, values.as_slice(), |x| x.cast::<c64>())?.to_vec(call.stream)?;
                on_host(call.stream, (Some(&packed), &mut vectors), |all| {
                    for ((vectors, values), transform) in all.chunks_mut(n * n).zip(values.chunks(n)).zip(&transforms) {
                        if !is_complex::<T>() {
                            unpack(values, vectors);
                        }
                        vectors.chunks_mut(n).for_each(|vector| transform.restore_vector(vector));
                    }
                })?;
            }
            scaling.undo(call, values.as_view_mut(), true, &mut codes)?;
            on_host::<_, T, _>(call.stream, (None, &mut values), |all| {
                all.iter_mut().enumerate().for_each(|(at, value)| transforms[at / n].restore_value(value));
            })?;
        }
        let this = Self { values: values.into_buffer(), vectors: into_array::<N, _, N>(vectors) };
        Ok((this, Status::new(call, Failure::NoConvergence, codes)?))
    }
}
