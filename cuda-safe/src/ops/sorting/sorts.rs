//! The calls that sort whole lines.

use super::{
    rows::{Rows, RowsMut},
    sorter::{Moves, Order, Sortable, Sorter},
};
use crate::{
    Array, AsView, AsViewMut, Pod, Result, Stream, View, ViewMut,
    copy::row_major_copy,
    error::During,
    expr::{Closure, Integer, Stored, Value, ValueType, Values},
    ops::{
        self, Clamp, Inputs, Shaped,
        closures::{map_new_as, trace::Kind},
    },
};

/// Sorts each line along `axis` into `out`. The sort is stable, and [`Order`] says where NaN and the zeros go.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Matrix::from_row_major(&stream, 2, 3, &[3, 1, 2, 0, 9, 4])?;
/// let mut sorted = Matrix::zeros(&stream, 2, 3)?;
/// ops::sort(&stream, Ascending, 1, &x, &mut sorted)?;
/// assert_eq!(sorted.to_vec(&stream)?, [1, 2, 3, 0, 4, 9]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, the shapes differ, an operand is on another device, there is no room for a temporary, or
/// NVRTC is missing.
pub fn sort<T: Sortable, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    values: impl AsView<T, N>,
    mut out: impl AsViewMut<T, N>,
) -> Result<()> {
    Sorter { operation: "sort", stream, order }.sort_keys(axis, values.as_view(), out.as_view_mut())
}

/// [`sort`], whose result replaces `values`. It makes a temporary copy of them.
pub fn sort_in_place<T: Sortable, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    mut values: impl AsViewMut<T, N>,
) -> Result<()> {
    let (call, values) = (Sorter { operation: "sort_in_place", stream, order }, values.as_view_mut());
    call.len_along(axis, &values.shape())?;
    call.sort_keys(axis, row_major_copy(call.operation, stream, values.as_view())?.as_view(), values)
}

/// [`sort`] into a new row-major array.
pub fn sort_new<T: Sortable, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    values: impl AsView<T, N>,
) -> Result<Array<T, N>> {
    let (call, values) = (Sorter { operation: "sort_new", stream, order }, values.as_view());
    let mut out = Array::row_major(call.operation, stream, values.shape(), false)?;
    call.sort_keys(axis, values, out.as_view_mut()).map(|()| out)
}

/// For each place of a line that [`sort`] would give, the index along `axis` of the element that goes there.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[0.5, f32::NAN, 2.0, 0.5])?;
/// let mut order = Buffer::<u32>::zeros(&stream, 4)?;
/// ops::argsort(&stream, Descending, 0, &x, &mut order)?;
/// assert_eq!(order.to_vec(&stream)?, [2, 0, 3, 1]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// [`gather`](ops::gather) puts other arrays in that order, and [`top_k`](ops::top_k) gives both elements and indices.
///
/// # Errors
/// Those of [`sort`], and if `I` cannot hold every index.
pub fn argsort<T: Sortable, I: Integer, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    keys: impl AsView<T, N>,
    mut indices: impl AsViewMut<I, N>,
) -> Result<()> {
    Sorter { operation: "argsort", stream, order }.argsort(axis, keys.as_view(), indices.as_view_mut())
}

/// [`argsort`] into a new row-major array, whose type you name.
pub fn argsort_new<I: Integer, T: Sortable, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    keys: impl AsView<T, N>,
) -> Result<Array<I, N>> {
    let (call, keys) = (Sorter { operation: "argsort_new", stream, order }, keys.as_view());
    let mut out = Array::row_major(call.operation, stream, keys.shape(), false)?;
    call.argsort(axis, keys, out.as_view_mut()).map(|()| out)
}

/// [`argsort`] of the keys that a closure computes, as in [`map_new`](ops::map_new).
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let (x, y) = (Buffer::from_slice(&stream, &[3.0f32, 1.0])?, Buffer::from_slice(&stream, &[4.0f32, 1.0])?);
/// let mut nearest = Buffer::<u32>::zeros(&stream, 2)?;
/// ops::argsort_by(&stream, Ascending, 0, (&x, &y), &mut nearest, |(x, y)| x.hypot(y))?;
/// assert_eq!(nearest.to_vec(&stream)?, [1, 0]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `argsort` and of `map_new`.
#[doc(alias = "lexsort")]
pub fn argsort_by<K: ValueType<Stored: Sortable>, I: Integer, const N: usize, A: Values, Form>(
    stream: &Stream,
    order: Order,
    axis: usize,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    mut indices: impl AsViewMut<I, N>,
    key: impl for<'e> Closure<A::In<'e>, Value<'e, K>>,
) -> Result<()> {
    let (call, indices) = (Sorter { operation: "argsort_by", stream, order }, indices.as_view_mut());
    let shape = ops::closures::shape_of(&inputs);
    call.check_holds::<I>("an index", call.len_along(axis, &shape)?)?;
    call.check_shape(("the indices", indices.shape()), shape, None)?;
    call.argsort(axis, map_new_as(Kind::map(call.operation), stream, inputs, key)?.as_view(), indices)
}

/// Sorts `keys` as [`sort`] does, and moves each of the `values` along with its key. All four have one shape.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let (keys, values) = (Buffer::from_slice(&stream, &[2u8, 1, 2])?, Buffer::from_slice(&stream, &[0.5, 1.5, 2.5])?);
/// let (mut sorted_keys, mut sorted_values) = (Buffer::zeros(&stream, 3)?, Buffer::zeros(&stream, 3)?);
/// ops::sort_by_key(&stream, Ascending, 0, (&keys, &values), (&mut sorted_keys, &mut sorted_values))?;
/// assert_eq!(sorted_values.to_vec(&stream)?, [1.5, 0.5, 2.5]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `sort`.
pub fn sort_by_key<K: Sortable, V: Stored, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    (keys, values): (impl AsView<K, N>, impl AsView<V, N>),
    (mut sorted_keys, mut sorted_values): (impl AsViewMut<K, N>, impl AsViewMut<V, N>),
) -> Result<()> {
    let call = Sorter { operation: "sort_by_key", stream, order };
    call.sort_pairs(
        axis,
        (keys.as_view(), values.as_view()),
        Some(sorted_keys.as_view_mut()),
        sorted_values.as_view_mut(),
    )
}

/// Sorts `values` by the keys that a closure computes from `inputs`, as in [`map_new`](ops::map_new).
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[-3, 2, -1])?;
/// let mut by_size = Buffer::zeros(&stream, 3)?;
/// ops::sort_by(&stream, Ascending, 0, &x, &x, &mut by_size, |x| x.abs())?;
/// assert_eq!(by_size.to_vec(&stream)?, [-1, 2, -3]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`sort`] and of `map_new`.
pub fn sort_by<K: ValueType<Stored: Sortable>, V: Stored, const N: usize, A: Values, Form>(
    stream: &Stream,
    order: Order,
    axis: usize,
    inputs: impl Inputs<Form, Values = A> + Shaped<Form, N>,
    values: impl AsView<V, N>,
    mut out: impl AsViewMut<V, N>,
    key: impl for<'e> Closure<A::In<'e>, Value<'e, K>>,
) -> Result<()> {
    let (call, values, out) = (Sorter { operation: "sort_by", stream, order }, values.as_view(), out.as_view_mut());
    call.check_pairs(axis, ops::closures::shape_of(&inputs), [values.shape(), out.shape()])?;
    call.sort_pairs(axis, (map_new_as(Kind::map(call.operation), stream, inputs, key)?.as_view(), values), None, out)
}

impl Sorter<'_> {
    fn sort_keys<T: Sortable, const N: usize>(
        self,
        axis: usize,
        keys: View<'_, T, N>,
        out: ViewMut<'_, T, N>,
    ) -> Result<()> {
        self.len_along(axis, &keys.shape())?;
        self.check_shape(("the output", out.shape()), keys.shape(), None)?;
        self.along::<T, u8, N>(axis, (keys, None), (Some(out), None), |moves| self.sort(moves))
    }

    fn argsort<T: Sortable, I: Integer, const N: usize>(
        self,
        axis: usize,
        keys: View<'_, T, N>,
        indices: ViewMut<'_, I, N>,
    ) -> Result<()> {
        self.check_holds::<I>("an index", self.len_along(axis, &keys.shape())?)?;
        self.check_shape(("the indices", indices.shape()), keys.shape(), None)?;
        self.along(axis, (keys, None), (None, Some(indices)), |moves| self.sort(moves))
    }

    fn check_pairs<const N: usize>(
        self,
        axis: usize,
        keys: [usize; N],
        [values, sorted]: [[usize; N]; 2],
    ) -> Result<()> {
        self.len_along(axis, &keys)?;
        self.check_shape(("the values", values), keys, None)?;
        self.check_shape(("the sorted values", sorted), keys, None)
    }

    fn sort_pairs<K: Sortable, V: Stored, const N: usize>(
        self,
        axis: usize,
        (keys, values): (View<'_, K, N>, View<'_, V, N>),
        sorted_keys: Option<ViewMut<'_, K, N>>,
        sorted_values: ViewMut<'_, V, N>,
    ) -> Result<()> {
        self.check_pairs(axis, keys.shape(), [values.shape(), sorted_values.shape()])?;
        sorted_keys
            .as_ref()
            .map_or(Ok(()), |out| self.check_shape(("the sorted keys", out.shape()), keys.shape(), None))?;
        if size_of::<V>() <= 8 {
            return self
                .along(axis, (keys, Some(values)), (sorted_keys, Some(sorted_values)), |moves| self.sort(moves));
        }
        self.stream.check_devices(self.operation, &[values.access(false), sorted_values.0.access(true)])?;
        let mut indices = Array::<u64, N>::row_major(self.operation, self.stream, keys.shape(), false)?;
        self.along(axis, (keys, None), (sorted_keys, Some(indices.as_view_mut())), |moves| self.sort(moves))?;
        ops::gather(self.stream, Clamp, axis, values, &indices, sorted_values).on_behalf_of(self.operation)
    }

    /// Gives `work` the lines of some views whose shapes have been checked.
    pub(super) fn along<T: Pod, P: Pod, const N: usize>(
        self,
        axis: usize,
        (keys, payloads): (View<'_, T, N>, Option<View<'_, P, N>>),
        (sorted_keys, sorted_payloads): (Option<ViewMut<'_, T, N>>, Option<ViewMut<'_, P, N>>),
        work: impl FnOnce(Moves<'_, T, P>) -> Result<()>,
    ) -> Result<()> {
        let mut sorted_keys = sorted_keys.map(|out| RowsMut::writing(self, out, Some(axis))).transpose()?;
        let mut sorted_payloads = sorted_payloads.map(|out| RowsMut::writing(self, out, Some(axis))).transpose()?;
        let keys = Rows::reading(self, keys, Some(axis))?;
        let payloads = payloads.map(|view| Rows::reading(self, view, Some(axis))).transpose()?;
        work(Moves {
            keys: keys.view(),
            payloads: payloads.as_ref().map(Rows::view),
            sorted_keys: sorted_keys.as_mut().map(RowsMut::view),
            sorted_payloads: sorted_payloads.as_mut().map(RowsMut::view),
        })
        .on_behalf_of(self.operation)?;
        sorted_keys.map_or(Ok(()), |out| out.finish(self))?;
        sorted_payloads.map_or(Ok(()), |out| out.finish(self))
    }
}
