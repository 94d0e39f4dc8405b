//! Matrices and batches as arguments and results. Inside the module all are batches, and vectors are single columns.

use crate::{
    Array, AsView, Batch, BatchMut, BatchRef, Result, View, ViewMut,
    blas::BlasElement,
    error::ensure,
    library::{
        cusolver::{columns, handle::SolverCall, steps},
        matrix::plane,
    },
    view::{Layout, Shape},
};
use bytemuck::Pod;
use std::{array, sync::Arc};

/// Below this order, a copy is faster than a transposition in place.
const IN_PLACE_FROM: usize = 32;

/// In a graph the batched kernels factor what cuSOLVER would, up to this many elements. Beyond that they are many times slower.
pub(super) const LARGEST_IN_GRAPH: usize = 512 * 512;

/// A matrix or a batch to factor. This trait is sealed.
///
/// A reference or a view is left as it is, and the call works on a copy. An owned [`Matrix`](crate::Matrix) or [`Batch`]
/// is consumed, even if the call fails, and the call may then work in its memory. That saves the copy of most
/// large ones that are column-major or square, unless a graph uses them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a matrix or a batch of `{T}`",
    note = "pass `&a` or a view to keep it, or `a` to have it consumed"
)]
pub trait MatrixArg<T, const N: usize>: Given<T, N> {}

pub(crate) trait Given<T, const N: usize> {
    fn into_source<'a>(self) -> Source<'a, T>
    where
        Self: 'a;
}

macro_rules! given {
    ($([$($generics:tt)*] $type:ty, |$this:ident| $source:expr;)*) => {$(
        impl<T: Pod, const N: usize, $($generics)*> MatrixArg<T, N> for $type {}

        impl<T: Pod, const N: usize, $($generics)*> Given<T, N> for $type {
            fn into_source<'a>(self) -> Source<'a, T> where Self: 'a {
                let $this = self;
                $source
            }
        }
    )*};
}

given! {
    [] Array<T, N>, |array| { let layout = as_batch(array.as_view()).layout; Source::Owned(array.with_layout(layout)) };
    [] View<'_, T, N>, |view| Source::Borrowed(as_batch(view));
    [] ViewMut<'_, T, N>, |view| Source::Borrowed(as_batch(view.0));
    [V: AsView<T, N>] &V, |reference| Source::Borrowed(as_batch(V::as_view(reference)));
    [V: AsView<T, N>] &mut V, |reference| Source::Borrowed(as_batch(V::as_view(reference)));
}

pub(crate) enum Source<'a, T> {
    Owned(Batch<T>),
    Borrowed(BatchRef<'a, T>),
}

impl<T: BlasElement> Source<'_, T> {
    pub(super) fn view(&self) -> BatchRef<'_, T> {
        match self {
            Self::Owned(batch) => batch.as_view(),
            Self::Borrowed(view) => *view,
        }
    }

    pub(super) fn shape(&self) -> [usize; 3] {
        self.view().shape()
    }

    pub(super) fn transposed(self) -> Self {
        match self {
            Self::Owned(batch) => Self::Owned(batch.into_transposed()),
            Self::Borrowed(view) => Self::Borrowed(view.t()),
        }
    }

    /// Column-major matrices without gaps, which may be overwritten. With `lower_only`, what is above the diagonal is
    /// unspecified.
    pub(super) fn into_columns(self, call: SolverCall<'_>, lower_only: bool) -> Result<Batch<T>> {
        let (shape @ [_, rows, cols], present) = (self.shape(), self.view().layout);
        call.check_device(self.view())?;
        call.narrow("the number of elements in a matrix", rows * cols)?;
        let wanted = columns::packed(call, shape)?;
        // Another thread could replay a graph that has the memory between our checks and cuSOLVER's call.
        let is_in_graph = Arc::strong_count(self.view().resource) > 1 && !call.stream.is_capturing();
        match self {
            _ if is_in_graph => columns::copy_of(call, self.view()),
            Self::Owned(batch) if present.steps_like(&wanted) => Ok(batch.with_layout(wanted)),
            Self::Owned(batch) if rows == cols && rows >= IN_PLACE_FROM && present.swap(1, 2).steps_like(&wanted) => {
                let mut batch = batch.with_layout(wanted);
                steps::transpose(call, batch.as_view_mut(), lower_only).map(|()| batch)
            }
            _ => columns::copy_of(call, self.view()),
        }
    }
}

/// A view with axes of size 1 added: in front unless it has a batch's axis, and then behind.
fn widened<T: Pod, const M: usize>(view: View<'_, T, M>, is_batch: bool) -> BatchRef<'_, T> {
    let own = |axis: usize| axis.checked_sub(usize::from(!is_batch)).filter(|&axis| axis < M);
    let shape = array::from_fn(|axis| own(axis).map_or(1, |axis| view.shape()[axis]));
    let strides = array::from_fn(|axis| own(axis).map_or(1, |axis| view.strides()[axis]));
    view.part((Layout { shape, strides }, 0))
}

pub(super) fn as_batch<T: Pod, const N: usize>(view: View<'_, T, N>) -> BatchRef<'_, T> {
    const { assert!(N == 2 || N == 3, "`linalg` takes a matrix or a batch of matrices") };
    widened(view, N == 3)
}

/// Right-hand sides or solutions, for matrices with `N` axes.
pub(super) fn as_sides<const N: usize, T: Pod, const M: usize>(view: View<'_, T, M>) -> BatchRef<'_, T> {
    const { assert!(M == N || M + 1 == N, "right-hand sides have as many axes as the matrices, or one fewer") };
    widened(view, N == 3)
}

/// The first axes of a batch as an array's, without the batch's own if `N` is 2.
pub(super) fn into_array<const N: usize, T: Pod, const M: usize>(batch: Batch<T>) -> Array<T, M> {
    let Layout { shape, strides } = batch.as_view().layout;
    let (shape, strides) = (array::from_fn(|axis| shape[axis + 3 - N]), array::from_fn(|axis| strides[axis + 3 - N]));
    batch.with_layout(Layout { shape, strides })
}

/// A result in the order that the crate's constructors use.
pub(super) fn row_major<T: Pod>(call: SolverCall<'_>, shape: [usize; 3]) -> Result<Batch<T>> {
    Array::row_major(call.operation, call.stream, shape, false)
}

pub(super) fn check_square(call: SolverCall<'_>, shape: [usize; 3]) -> Result<()> {
    let [rows, cols] = plane(shape);
    ensure!(rows == cols, Shape, call.operation, "a is {rows}x{cols}, which is not square");
    Ok(())
}

/// Checks `b` for systems with the matrices `a`, and returns the shape of their solutions.
pub(super) fn check_sides<T: Pod>(
    call: SolverCall<'_>,
    [count, m, n]: [usize; 3],
    b: BatchRef<'_, T>,
) -> Result<[usize; 3]> {
    let [b_count, rows, cols] = b.shape();
    let hint = "a batch of vectors has one in each row, and `broadcast` repeats one b for all";
    ensure!(b_count == count, Shape, call.operation, "a has {count} matrices but b is for {b_count}; {hint}");
    ensure!(rows == m, Shape, call.operation, "a is {m}x{n} but b is {rows}x{cols}; the numbers of rows differ");
    call.check_device(b).map(|()| [count, n, cols])
}

/// Checks an output against a batch's `shape`, for matrices with `N` axes.
pub(super) fn check_output<'a, const N: usize, T: Pod, const M: usize>(
    call: SolverCall<'_>,
    name: &str,
    output: ViewMut<'a, T, M>,
    shape: [usize; 3],
) -> Result<BatchMut<'a, T>> {
    let (found, wanted) = (output.shape(), array::from_fn::<_, M, _>(|axis| shape[axis + 3 - N]));
    ensure!(found == wanted, Shape, call.operation, "{name} is {}, and has to be {}", Shape(found), Shape(wanted));
    call.check_device(output.0).map(|()| ViewMut(widened(output.0, N == 3)))
}

/// An output with one number for each matrix.
pub(super) fn check_numbers<'a, const N: usize, T: Pod, const M: usize>(
    call: SolverCall<'_>,
    name: &str,
    output: ViewMut<'a, T, M>,
    count: usize,
) -> Result<BatchMut<'a, T>> {
    const { assert!(M + 2 == N, "a number for each matrix is a scalar for one matrix, and a vector for a batch") };
    check_output::<N, T, M>(call, name, output, [count, 1, 1])
}
