//! What all sorts and selections have in common.

use crate::{
    Access, Matrix, Pod, Result, Stream, View, ViewMut,
    element::type_of,
    error::ensure,
    expr::{Integer, Ordered, Stored},
    view::Shape,
};
use cuda_safe_compiler::parameters::{
    grid::Divisor,
    sort::{Chunks, Keys, Rows},
};
use smallvec::SmallVec;

/// The direction of a sort. In both, NaN comes last, the two zeros are equal, and equal keys keep their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least first.
    #[default]
    Ascending,
    /// The greatest first.
    Descending,
}

/// An integer or a real float of any size. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "elements of `{Self}` have no order",
    note = "`sort_by` and `argsort_by` take a closure that gives a real key"
)]
pub trait Sortable: Stored<Computed: Ordered> {}

impl<T: Stored<Computed: Ordered>> Sortable for T {}

/// One of the user's calls.
#[derive(Clone, Copy)]
pub(crate) struct Sorter<'a> {
    pub operation: &'static str,
    pub stream: &'a Stream,
    pub order: Order,
}

/// Matrices with one number of rows, each without gaps. The payloads have the shape of the keys and at most eight
/// bytes, and are the keys' indices if there are none. The outputs have one shape, and get the start of each sorted row.
pub(crate) struct Moves<'a, T, P> {
    pub keys: View<'a, T, 2>,
    pub payloads: Option<View<'a, P, 2>>,
    pub sorted_keys: Option<ViewMut<'a, T, 2>>,
    pub sorted_payloads: Option<ViewMut<'a, P, 2>>,
}

impl<'a, T: Pod, P: Pod> Moves<'a, T, P> {
    /// How many of each row the outputs get.
    pub(super) fn kept(&self) -> usize {
        let keys = self.sorted_keys.as_ref().map(ViewMut::cols);
        keys.or(self.sorted_payloads.as_ref().map(ViewMut::cols)).unwrap_or(0)
    }

    /// The payloads, the sorted keys and the sorted payloads.
    pub(super) fn rows(&self) -> [Rows; 3] {
        let (keys, payloads) = (self.sorted_keys.as_ref(), self.sorted_payloads.as_ref());
        [self.payloads.map(rows), keys.map(|out| rows(out.0)), payloads.map(|out| rows(out.0))]
            .map(Option::unwrap_or_default)
    }

    pub(super) fn accesses(&self) -> SmallVec<[Access<'a>; 5]> {
        let (keys, payloads) = (self.sorted_keys.as_ref(), self.sorted_payloads.as_ref());
        let read = [Some(self.keys.access(false)), self.payloads.map(|view| view.access(false))];
        let written = [keys.map(|out| out.0.access(true)), payloads.map(|out| out.0.access(true))];
        read.into_iter().chain(written).flatten().collect()
    }
}

pub(super) fn rows<T: Pod>(view: View<'_, T, 2>) -> Rows {
    assert!(view.cols() == 1 || view.strides()[1] == 1, "the kernels take rows without gaps");
    Rows { start: view.address, stride: if view.rows() > 1 { view.strides()[0] } else { 0 } }
}

/// Cuts a row into chunks of whole tiles, so that all rows together have about this many.
pub(super) fn chunks([lines, len]: [usize; 2], tile: usize, wanted: usize) -> Chunks {
    // A block counts in 32 bits.
    let each = len.div_ceil((wanted / lines).max(1)).min(1 << 30).next_multiple_of(tile);
    Chunks { len: each, count: Divisor::new(len.div_ceil(each)) }
}

/// The name of the unsigned integer that has the size of `P`.
pub(super) fn bits_of<P>() -> String {
    format!("u{}", 8 * size_of::<P>())
}

impl Sorter<'_> {
    pub(super) fn keys<T: Pod>(self, keys: View<'_, T, 2>) -> Keys {
        let is_descending = (self.order == Order::Descending).into();
        Keys { rows: rows(keys), lines: keys.rows(), len: keys.cols(), is_descending }
    }

    pub fn matrix<T: Pod>(self, shape: [usize; 2]) -> Result<Matrix<T>> {
        Matrix::row_major(self.operation, self.stream, shape, false)
    }

    /// The size of the axis.
    pub fn len_along(self, axis: usize, shape: &[usize]) -> Result<usize> {
        ensure!(
            axis < shape.len(),
            OutOfBounds,
            self.operation,
            "there is no axis {axis} in the input, which is {}",
            Shape(shape)
        );
        Ok(shape[axis])
    }

    /// Checks that an operand has the shape of the input, or that shape with another `len` along an axis.
    pub fn check_shape<const N: usize>(
        self,
        (name, shape): (&str, [usize; N]),
        input: [usize; N],
        len: Option<[usize; 2]>,
    ) -> Result<()> {
        let mut wanted = input;
        len.inspect(|&[axis, len]| wanted[axis] = len);
        ensure!(
            shape == wanted,
            Shape,
            self.operation,
            "the input is {}, so {name} must be {}, not {}",
            Shape(input),
            Shape(wanted),
            Shape(shape)
        );
        Ok(())
    }

    /// Checks that an output has room for every number below `end`.
    pub fn check_holds<I: Integer>(self, name: &str, end: usize) -> Result<()> {
        let (of, greatest) = (type_of::<I>(), end.saturating_sub(1));
        ensure!(
            of.holds(greatest),
            TooLarge,
            self.operation,
            "{name} can reach {greatest}, which {} cannot hold",
            of.name()
        );
        Ok(())
    }
}
