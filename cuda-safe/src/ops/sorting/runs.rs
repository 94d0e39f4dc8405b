//! Runs of equal keys, and the distinct elements of an array.

use super::{
    rows::{Rows, RowsMut},
    sorter::{Moves, Order, Sortable, Sorter},
};
use crate::{
    Array, AsView, AsViewMut, Bool, Result, Scalar, Stream, Vector, View, ViewMut,
    copy::{fill_as, row_major_copy},
    error::{During, ensure},
    expr::{Arithmetic, Integer, Stored},
    ops::{
        self, Discard, Index, Skip, Sum, Table,
        closures::inputs::sealed::{Token, Viewed},
    },
};

/// An output of indices or counts that may be left out: a mutable view of integers with `N` axes, or [`Discard`].
/// `Form` is always inferred. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither `Discard` nor a mutable view of integers with {N} axes")]
pub trait IndexOutput<Form, const N: usize> {
    #[doc(hidden)]
    type Index: Integer;

    #[doc(hidden)]
    fn view(&mut self, _: Token) -> Option<ViewMut<'_, Self::Index, N>>;
}

impl<I: Integer, const N: usize, V: AsViewMut<I, N>> IndexOutput<Viewed<I, N>, N> for V {
    type Index = I;

    fn view(&mut self, _: Token) -> Option<ViewMut<'_, I, N>> {
        Some(self.as_view_mut())
    }
}

impl<const N: usize> IndexOutput<Self, N> for Discard {
    type Index = u64;

    fn view(&mut self, _: Token) -> Option<ViewMut<'_, u64, N>> {
        None
    }
}

/// What [`unique_new`] finds.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unique<T, I, const N: usize> {
    /// The distinct elements, in ascending order.
    pub values: Vector<T>,
    /// How often each occurs.
    pub counts: Vector<I>,
    /// For each element of the input, its index among the distinct ones.
    pub inverse: Array<I, N>,
}

/// Finds the distinct elements of `values`, and writes their number to `len`. It does not wait.
///
/// | output | gets | beyond `len` |
/// | --- | --- | --- |
/// | `distinct` | them, in ascending order | stays as it is |
/// | `counts`, with the length of `distinct` | how often each occurs | 0 |
/// | `inverse`, with the shape of `values` | each element's index among them | |
///
/// The last two may be [`Discard`]. All NaNs count as one element, and so do the two zeros. If `distinct` is too short it
/// gets the first ones, and `len` still gets the number of all.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[7, 2, 7, 7])?;
/// let (mut distinct, mut counts) = (Buffer::zeros(&stream, 4)?, Buffer::<u32>::zeros(&stream, 4)?);
/// let mut len = Scalar::<u32>::zero(&stream)?;
/// ops::unique(&stream, &x, (&mut distinct, &mut counts, ops::Discard), &mut len)?;
/// assert_eq!((len.to_host(&stream)?, counts.to_vec(&stream)?), (2, vec![1, 3, 0, 0]));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, a type of integers cannot hold the number of `values`, an operand is on another device,
/// there is no room for a temporary, or NVRTC is missing.
#[doc(alias = "distinct", alias = "dedup")]
pub fn unique<T: Sortable, L: Integer, const N: usize, CountsForm, InverseForm>(
    stream: &Stream,
    values: impl AsView<T, N>,
    (mut distinct, mut counts, mut inverse): (
        impl AsViewMut<T, 1>,
        impl IndexOutput<CountsForm, 1>,
        impl IndexOutput<InverseForm, N>,
    ),
    mut len: impl AsViewMut<L, 0>,
) -> Result<()> {
    let call = Sorter { operation: "unique", stream, order: Order::Ascending };
    call.unique(values.as_view(), (distinct.as_view_mut(), counts.view(Token), inverse.view(Token)), len.as_view_mut())
}

/// [`unique`] into new arrays of the right size. It waits for the stream. You name the type of the integers.
///
/// # Errors
/// Those of `unique`, and during a capture.
pub fn unique_new<I: Integer, T: Sortable, const N: usize>(
    stream: &Stream,
    values: impl AsView<T, N>,
) -> Result<Unique<T, I, N>> {
    let (operation, values) = ("unique_new", values.as_view());
    stream.check_can_return(operation, "unique")?;
    let mut distinct = Vector::row_major(operation, stream, [values.len()], false)?;
    let mut counts = Vector::row_major(operation, stream, [values.len()], false)?;
    let mut inverse = Array::row_major(operation, stream, values.shape(), false)?;
    let mut len = Scalar::<usize>::row_major(operation, stream, [], false)?;
    let outputs = (distinct.as_view_mut(), Some(counts.as_view_mut()), Some(inverse.as_view_mut()));
    Sorter { operation, stream, order: Order::Ascending }.unique(values, outputs, len.as_view_mut())?;
    let len = len.to_host(stream).on_behalf_of(operation)?;
    let values = row_major_copy(operation, stream, distinct.as_view().narrow(0, ..len)?)?;
    Ok(Unique { values, counts: row_major_copy(operation, stream, counts.as_view().narrow(0, ..len)?)?, inverse })
}

type Outputs<'a, T, C, I, const N: usize> = (ViewMut<'a, T, 1>, Option<ViewMut<'a, C, 1>>, Option<ViewMut<'a, I, N>>);

impl Sorter<'_> {
    /// For each key, whether it starts a run.
    pub(super) fn heads<K: Stored<Computed: Arithmetic>>(self, keys: View<'_, K, 1>) -> Result<Vector<Bool>> {
        ops::map_new(self.stream, (keys, Index, Table(keys)), |(key, [index], keys)| {
            let before = keys.get_or([index - 1], key);
            index.eq(0) | (key.ne(before) & (key.eq(key) | before.eq(before)))
        })
    }

    /// Writes the key of each run, and the number of runs. It returns their offsets, for as many as `distinct` has room.
    /// Those beyond the last are empty.
    pub(super) fn runs<K: Stored, L: Integer>(
        self,
        (keys, heads): (View<'_, K, 1>, &Vector<Bool>),
        distinct: ViewMut<'_, K, 1>,
        len: ViewMut<'_, L, 0>,
    ) -> Result<Vector<i64>> {
        let mut offsets = Vector::row_major(self.operation, self.stream, [distinct.len() + 1], false)?;
        fill_as(self.operation, self.stream, keys.len() as i64, offsets.as_view_mut())?;
        ops::filter(self.stream, (heads, keys, Index), (distinct, &mut offsets), len, |(is_head, key, [index])| {
            (is_head, (key, index))
        })?;
        Ok(offsets)
    }

    fn unique<T: Sortable, C: Integer, I: Integer, L: Integer, const N: usize>(
        self,
        values: View<'_, T, N>,
        (distinct, counts, inverse): Outputs<'_, T, C, I, N>,
        len: ViewMut<'_, L, 0>,
    ) -> Result<()> {
        let Self { operation, stream, .. } = self;
        self.check_holds::<L>("the number of distinct elements", values.len() + 1)?;
        stream.check_devices(operation, &[distinct.0.access(true), len.0.access(true)])?;
        if let Some(counts) = &counts {
            let (own, wanted) = (counts.len(), distinct.len());
            ensure!(
                own == wanted,
                Shape,
                operation,
                "there is room for {wanted} distinct elements but for {own} counts"
            );
            self.check_holds::<C>("a count", values.len() + 1)?;
            stream.check_devices(operation, &[counts.0.access(true)])?;
        }
        if let Some(inverse) = &inverse {
            self.check_shape(("the inverse", inverse.shape()), values.shape(), None)?;
            self.check_holds::<I>("an index", values.len())?;
        }

        let work = || {
            let inverse = inverse.map(|out| RowsMut::writing(self, out, None)).transpose()?;
            let (values, mut sorted) = (Rows::reading(self, values, None)?, self.matrix([1, values.len()])?);
            let mut places = inverse.is_some().then(|| self.matrix::<I>(sorted.shape())).transpose()?;
            let sorted_payloads = places.as_mut().map(Array::as_view_mut);
            self.sort(Moves {
                keys: values.view(),
                payloads: None,
                sorted_keys: Some(sorted.as_view_mut()),
                sorted_payloads,
            })?;
            let (sorted, heads) = (sorted.row(0)?, self.heads(sorted.row(0)?)?);
            let mut numbers = places.as_ref().map(|places| self.matrix::<I>(places.shape())).transpose()?;
            let offsets = self.runs((sorted, &heads), distinct, len)?;
            if let Some(counts) = counts {
                let ends = (offsets.slice(..counts.len())?, offsets.slice(1..)?);
                ops::map(stream, ends, counts, |(start, end)| (end - start).cast::<C>())?;
            }
            let (Some(mut inverse), Some(places), Some(numbers)) = (inverse, places, &mut numbers) else {
                return Ok(());
            };
            ops::scan(stream, Sum, 0, (&heads, Index), numbers.row_mut(0)?, |(is_head, [index])| {
                (is_head & index.gt(0)).cast::<I>()
            })?;
            ops::scatter(stream, Skip, 0, numbers.row(0)?, places.row(0)?, inverse.view().row(0)?)?;
            inverse.finish(self)
        };
        work().on_behalf_of(operation)
    }
}
