//! The Hermitian eigenproblem.

use super::{
    operand::{MatrixArg, Source, check_square, into_array},
    spectral::{Vectors, suits_jacobi},
    status::{Failure, Status},
};
use crate::{
    Array, Buffer, Result, Stream,
    blas::{
        BlasElement,
        element::Native,
        lapack::{
            columns::{self, Columns},
            handle::{Call, LOWER, MOST_MATRICES},
            steps::{self, Change, Scaling},
        },
    },
    error::During,
    library::Descriptor,
};
use cusolver_sys::*;

/// `a = vectors * diagonal(values) * adjoint(vectors)`, for a Hermitian matrix, or for each in a batch.
///
/// Only the lower triangle of `a` is read, and only the real part of its diagonal. For the upper, pass `a.adjoint()`.
///
/// ```no_run
/// use cuda_safe::{Device, Matrix, linalg::{Eigh, Vectors}};
///
/// let stream = Device::new(0)?.new_stream()?;
/// let a = Matrix::from_row_major(&stream, 2, 2, &[2.0, 1.0, 1.0, 2.0])?;
/// let Eigh { values, vectors, .. } = Eigh::new(&stream, &a, Vectors::Full)?;
/// println!("{:?} has the eigenvalue {}", vectors.col(1)?.to_vec(&stream)?, values.to_vec(&stream)?[1]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Eigh<T: BlasElement, const N: usize = 2> {
    /// The `n` eigenvalues of each matrix, in ascending order.
    pub values: Buffer<T::Real>,
    /// The orthonormal eigenvectors, as columns.
    pub vectors: Array<T, N>,
}

/// The operands of a routine: matrices that become their vectors, a column of values for each, and an `info`.
type Operands<'a, T> = (Columns<'a, T>, Columns<'a, <T as BlasElement>::Real>, Columns<'a, i32>);

fn divide_and_conquer<T: BlasElement>(
    call: Call<'_>,
    job: cusolverEigMode_t,
    (a, values, info): Operands<'_, T>,
) -> Result<()> {
    let (n, ld, kind, real) = (a.rows.into(), a.ld.into(), T::DATA_TYPE, T::Real::DATA_TYPE);
    // SAFETY: the sizes and types are those of the declared square matrices. Each has `n` values and an `info`.
    unsafe {
        call.run(
            &[a.access(true), values.access(true), info.access(true)],
            |on, sizes| {
                let (a, values, device, host) =
                    (a.at(0).cast(), values.at(0).cast(), &mut sizes.device, &mut sizes.host);
                cusolverDnXsyevd_bufferSize(
                    on.handle,
                    on.settings,
                    job,
                    LOWER,
                    n,
                    kind,
                    a,
                    ld,
                    real,
                    values,
                    kind,
                    device,
                    host,
                )
            },
            |on, work| {
                (0..a.count).try_for_each(|i| {
                    let (a, values) = (a.at(i).cast(), values.at(i).cast());
                    #[rustfmt::skip]
                    return cusolverDnXsyevd(
                        on.handle, on.settings, job, LOWER, n, kind, a, ld, real, values, kind,
                        work.device, work.sizes.device, work.host, work.sizes.host, info.at(i),
                    );
                })
            },
        )
    }
}

fn jacobi<T: BlasElement>(call: Call<'_>, job: cusolverEigMode_t, (a, values, info): Operands<'_, T>) -> Result<()> {
    // SAFETY: the two belong together.
    let settings = unsafe { Descriptor::new(|out| cusolverDnCreateSyevjInfo(out), cusolverDnDestroySyevjInfo) };
    let settings = settings.during(call.operation)?;
    (0..a.count).step_by(MOST_MATRICES).try_for_each(|i| {
        let (n, settings, count) = (a.rows, settings.raw.0, MOST_MATRICES.min(a.count - i) as i32);
        // SAFETY: the declared square matrices have no gaps, and each has `n` values and an `info`.
        unsafe {
            call.run_counted::<T>(
                &[a.access(true), values.access(true), info.access(true)],
                |handle, len| T::HEEVJ_WORK(handle, job, LOWER, n, a.at(i), n, values.at(i), len, settings, count),
                |handle, work| {
                    let (room, len) = (work.elements::<T>(), work.count::<T>());
                    T::HEEVJ(handle, job, LOWER, n, a.at(i), n, values.at(i), room, len, info.at(i), settings, count)
                },
            )
        }
    })
}

impl<T: BlasElement, const N: usize> Eigh<T, N> {
    /// Decomposes `a`, and waits for the stream.
    ///
    /// NVIDIA's manual: <https://docs.nvidia.com/cuda/cusolver/#cusolverdn-t-syevd>.
    ///
    /// # Errors
    /// [`Error::NotFinite`](crate::Error::NotFinite) and [`Error::NoConvergence`](crate::Error::NoConvergence).
    #[doc(alias("cusolverDnSsyevd", "cusolverDnDsyevd", "cusolverDnXsyevd", "cusolverDnCheevd"))]
    #[doc(alias("cusolverDnZheevd", "cusolverDnSsyevjBatched", "cusolverDnDsyevjBatched"))]
    #[doc(alias("cusolverDnCheevjBatched", "cusolverDnZheevjBatched", "syevd"))]
    pub fn new(stream: &Stream, a: impl MatrixArg<T, N>, vectors: Vectors) -> Result<Self> {
        let call = Call::on("Eigh::new", stream);
        let (this, status) = Self::decompose(call, a.into_source(), vectors)?;
        status.check_for(call).map(|()| this)
    }

    /// [`new`](Self::new), with a status in place of those errors. cuSOLVER may still wait between its steps.
    ///
    /// # Errors
    /// If a shape does not fit, or an operand is on another device. A fault in a matrix shows only in the status. What
    /// needs cuSOLVER is refused in a capture.
    pub fn with_status(stream: &Stream, a: impl MatrixArg<T, N>, vectors: Vectors) -> Result<(Self, Status)> {
        Self::decompose(Call::on("Eigh::with_status", stream), a.into_source(), vectors)
    }

    fn decompose(call: Call<'_>, a: Source<'_, T>, wanted: Vectors) -> Result<(Self, Status)> {
        let shape @ [count, n, _] = a.shape();
        check_square(call, shape).and(call.check_uncaptured())?;
        let mut a = a.into_columns(call, true)?;
        let (mut values, mut codes) = (columns::uninitialized(call, [count, n, 1])?, steps::clear_status(call, count)?);
        if !a.as_view().is_empty() {
            steps::adjust(call, a.as_view_mut(), [Change::Keep, Change::ToReal, Change::ToZero])?;
            let scaling = Scaling::apply(call, a.as_view_mut())?;
            let operands = (
                Columns::new(call, a.as_view())?,
                Columns::new(call, values.as_view())?,
                Columns::new(call, codes.as_view())?,
            );
            (if suits_jacobi(shape) { jacobi } else { divide_and_conquer })(call, wanted.job(), operands)?;
            scaling.undo(call, values.as_view_mut(), true, &mut codes)?;
        }
        let vectors = if wanted == Vectors::None { columns::uninitialized(call, [count, n, 0])? } else { a };
        let this = Self { values: values.into_buffer(), vectors: into_array::<N, T, N>(vectors) };
        Ok((this, Status::new(call, Failure::NoConvergence, codes)))
    }
}
