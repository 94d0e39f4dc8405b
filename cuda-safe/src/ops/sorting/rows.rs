//! The lines of a view along an axis, as the rows of a matrix. Only a layout that has no such form takes a temporary.

use super::sorter::Sorter;
use crate::{
    Array, Pod, Result, View, ViewMut,
    copy::{copy_as, row_major_copy},
    error::ensure,
    view::{Layout, Shape},
};
use std::array;

pub(crate) struct Rows<'a, T, const N: usize> {
    /// With the axis last.
    view: View<'a, T, N>,
    temporary: Option<Array<T, N>>,
    layout: Layout<2>,
}

impl<'a, T: Pod, const N: usize> Rows<'a, T, N> {
    /// With no axis, there is one row that has all elements in row-major order. `make` gives the temporary.
    fn new(
        call: Sorter<'_>,
        view: View<'a, T, N>,
        axis: Option<usize>,
        make: impl FnOnce(View<'a, T, N>) -> Result<Array<T, N>>,
    ) -> Result<Self> {
        view.access(false).check_device(call.operation, call.stream.device())?;
        let mut order: [usize; N] = array::from_fn(|other| other);
        axis.inspect(|&axis| order[axis..].rotate_left(1));
        let view = view.permute(order)?;
        let shape = match (axis, view.shape().split_last()) {
            (Some(_), Some((&len, others))) => [others.iter().product(), len],
            _ => [1, view.len()],
        };
        match view.layout.reshape(call.operation, shape) {
            Ok(layout) if (layout.strides[1] == 1 || shape[1] <= 1) && !view.conjugated => {
                Ok(Self { view, temporary: None, layout })
            }
            _ => Ok(Self { view, temporary: Some(make(view)?), layout: Layout::row_major(call.operation, shape)? }),
        }
    }

    /// The axis exists.
    pub fn reading(call: Sorter<'_>, view: View<'a, T, N>, axis: Option<usize>) -> Result<Self> {
        Self::new(call, view, axis, |view| row_major_copy(call.operation, call.stream, view))
    }

    pub fn view(&self) -> View<'_, T, 2> {
        self.temporary.as_ref().map_or(self.view, Array::as_view).part((self.layout, 0))
    }
}

/// [`Rows`] of an output, which has its elements only after [`finish`](Self::finish).
pub(crate) struct RowsMut<'a, T, const N: usize>(Rows<'a, T, N>);

impl<'a, T: Pod, const N: usize> RowsMut<'a, T, N> {
    /// The axis exists.
    pub fn writing(call: Sorter<'_>, out: ViewMut<'a, T, N>, axis: Option<usize>) -> Result<Self> {
        out.0.access(true).check_device(call.operation, call.stream.device())?;
        Rows::new(call, out.0, axis, |view| Array::row_major(call.operation, call.stream, view.shape(), false))
            .map(Self)
    }

    pub fn view(&mut self) -> ViewMut<'_, T, 2> {
        ViewMut(self.0.view())
    }

    pub fn finish(self, call: Sorter<'_>) -> Result<()> {
        let Rows { view, temporary, .. } = self.0;
        temporary.map_or(Ok(()), |temporary| copy_as(call.operation, call.stream, temporary.as_view(), ViewMut(view)))
    }
}

/// An output for the lines of an input of this shape. If it lacks the axis, it gets that with size 1.
pub(crate) fn with_axis<'a, T: Pod, const N: usize, const M: usize>(
    call: Sorter<'_>,
    out: ViewMut<'a, T, M>,
    (input, axis): ([usize; N], usize),
) -> Result<ViewMut<'a, T, N>> {
    let Layout { shape, strides } = out.layout();
    let source =
        |each: usize| if M == N { Some(each) } else { (each != axis).then(|| each - usize::from(each > axis)) };
    ensure!(
        (M == N || M + 1 == N)
            && (0..N).all(|each| each == axis || source(each).is_some_and(|from| shape[from] == input[each])),
        Shape,
        call.operation,
        "the input is {} but the output is {}; they may differ only along axis {axis}",
        Shape(input),
        Shape(shape)
    );
    let shape = array::from_fn(|each| source(each).map_or(1, |from| shape[from]));
    Ok(out.part((Layout { shape, strides: array::from_fn(|each| source(each).map_or(0, |from| strides[from])) }, 0)))
}
