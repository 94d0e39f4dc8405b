//! Incomplete factorisations with no fill-in. Each row needs the rows before it, so the host computes them.

use super::{
    csr::{Csr, CsrRef},
    element::{SparseElement, SparseIndex},
    triangular::Triangular,
};
use crate::{
    AsView, AsViewMut, Buffer, Error, Result, Stream, c64,
    error::{During, ensure, refusal},
    library::flags::{Diagonal, Triangle},
    ops,
    view::Shape,
};
use std::fmt;

/// A preconditioner: triangular factors that have entries only where their matrix does. These are ILU(0) and IC(0).
///
/// The host computes them, in double precision and without pivoting, and the device [solves](Self::solve_into) with them.
/// [`gmres`](super::gmres) has an example.
#[doc(alias = "ilu", alias = "ichol", alias = "spilu", alias = "csrilu02", alias = "csric02")]
pub struct Incomplete<T, I = i32> {
    lower: Triangular<T, I>,
    upper: Triangular<T, I>,
}

/// A square matrix on the host.
struct Rows {
    offsets: Vec<usize>,
    columns: Vec<usize>,
    values: Vec<c64>,
}

/// A real divisor gives the correctly rounded quotient, so that a pivot which is 0 comes out as 0.
fn divide(top: c64, bottom: c64) -> c64 {
    if bottom.im == 0.0 { top / bottom.re } else { top.fdiv(bottom) }
}

impl Rows {
    /// Factors in place. The error is a row, and its pivot. With `is_hermitian` it reads and writes only the lower triangle.
    /// No part of a factor may be beyond `greatest`.
    fn factor(&mut self, is_hermitian: bool, greatest: f64) -> Result<(), (usize, c64)> {
        let Self { offsets, columns, values } = self;
        // The diagonal entry of each finished row, and the latest entry in each column.
        let (mut diagonals, mut latest) = (Vec::new(), vec![usize::MAX; offsets.len() - 1]);
        for (row, entries) in offsets.windows(2).map(|ends| ends[0]..ends[1]).enumerate() {
            entries.clone().for_each(|entry| latest[columns[entry]] = entry);
            let own = |column: usize| Some(latest[column]).filter(|entry| entries.contains(entry));
            let diagonal = own(row).ok_or((row, c64::ZERO))?;
            for entry in entries.start..diagonal {
                let above = columns[entry];
                let pivot: usize = diagonals[above];
                let shared = |other: usize| Some((own(columns[other])?, other));
                if is_hermitian {
                    let known: c64 = (offsets[above]..pivot)
                        .filter_map(shared)
                        .map(|(own, other)| values[own] * values[other].conj())
                        .sum();
                    values[entry] = divide(values[entry] - known, values[pivot]);
                    values[diagonal] = values[diagonal] - values[entry].norm_sqr();
                } else {
                    values[entry] = divide(values[entry], values[pivot]);
                    for (own, other) in (pivot + 1..offsets[above + 1]).filter_map(shared) {
                        values[own] = values[own] - values[entry] * values[other];
                    }
                }
            }
            let pivot = if is_hermitian { values[diagonal].re.into() } else { values[diagonal] };
            if pivot == c64::ZERO || (is_hermitian && pivot.re < 0.0) {
                return Err((row, pivot));
            }
            values[diagonal] = if is_hermitian { pivot.re.sqrt().into() } else { pivot };
            let used = entries.start..if is_hermitian { diagonal + 1 } else { entries.end };
            if !values[used].iter().all(|value| value.re.abs() <= greatest && value.im.abs() <= greatest) {
                return Err((row, f64::NAN.into()));
            }
            diagonals.push(diagonal);
        }
        Ok(())
    }
}

#[cold]
fn bad_pivot(operation: &'static str, (row, pivot): (usize, c64)) -> Error {
    match pivot.re {
        _ if pivot.is_nan() => {
            refusal!(Argument, operation, "row {row} holds a NaN or an infinity, or its factors overflow")
        }
        0.0 => refusal!(
            Argument,
            operation,
            "the pivot of row {row} is 0 or is not stored; reorder the rows, or add to the diagonal"
        ),
        pivot => refusal!(
            Argument,
            operation,
            "the pivot of row {row} is {pivot:e}, and must be positive; that can happen in a definite matrix too, so add to the diagonal"
        ),
    }
}

impl<T: SparseElement, I: SparseIndex> Incomplete<T, I> {
    /// `l * u`, which equals `a` wherever that has an entry. It waits for the stream.
    ///
    /// # Errors
    /// If a pivot is 0 or not stored, or a factor is not finite; the message names the row. Also if `a` is not square, and during
    /// a capture.
    pub fn lu<'a>(stream: &Stream, a: impl Into<CsrRef<'a, T, I>>) -> Result<Self> {
        Self::new("Incomplete::lu", stream, a.into(), false)
    }

    /// `l * adjoint(l)`, for a Hermitian positive definite matrix and so for [`cg`](super::cg). It reads only the lower triangle
    /// and the real part of the diagonal, and waits for the stream.
    ///
    /// # Errors
    /// Those of [`lu`](Self::lu), and if a pivot is negative.
    pub fn cholesky<'a>(stream: &Stream, a: impl Into<CsrRef<'a, T, I>>) -> Result<Self> {
        Self::new("Incomplete::cholesky", stream, a.into(), true)
    }

    fn new(operation: &'static str, stream: &Stream, a: CsrRef<'_, T, I>, is_hermitian: bool) -> Result<Self> {
        ensure!(a.shape()[0] == a.shape()[1], Shape, operation, "a is {}, but must be square", Shape(a.shape()));
        stream.check_can_wait(operation)?;
        let make = || -> Result<Self> {
            let mut factors: Csr<T, I> = a.to_csr(stream)?;
            let (offsets, columns, _) = factors.to_host(stream)?;
            let mut wide = ops::map_new(stream, factors.values(), |value| value.cast::<c64>())?;
            let mut rows = Rows { offsets, columns, values: wide.to_vec(stream)? };
            let greatest = if size_of::<T::Real>() == 4 { f32::MAX.into() } else { f64::MAX };
            rows.factor(is_hermitian, greatest).map_err(|fault| bad_pivot(operation, fault))?;
            wide.copy_from_host(stream, &rows.values)?;
            ops::map(stream, &wide, factors.values_mut(), |value| value.cast::<T>())?;
            let lower = Triangular::new(
                stream,
                Triangle::Lower,
                if is_hermitian { Diagonal::NonUnit } else { Diagonal::Unit },
                &factors,
            )?;
            let upper = if is_hermitian { factors.adjoint().to_csr(stream)? } else { factors };
            Ok(Self { lower, upper: Triangular::new(stream, Triangle::Upper, Diagonal::NonUnit, &upper)? })
        };
        make().on_behalf_of(operation)
    }

    /// Solves with both factors. It takes one vector from the pool, does not wait, and can be captured.
    ///
    /// # Errors
    /// If `b` or `x` does not have the matrix's size.
    pub fn solve_into(&self, stream: &Stream, b: impl AsView<T, 1>, mut x: impl AsViewMut<T, 1>) -> Result<()> {
        let solve = || {
            let mut between = Buffer::uninitialized(stream, x.as_view_mut().len())?;
            self.lower.solve_into(stream, b, &mut between)?;
            self.upper.solve_into(stream, &between, x)
        };
        solve().on_behalf_of("Incomplete::solve_into")
    }
}

impl<T: SparseElement, I: SparseIndex> fmt::Debug for Incomplete<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Incomplete").field(&self.lower).finish()
    }
}
