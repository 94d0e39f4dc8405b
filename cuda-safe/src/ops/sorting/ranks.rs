//! The calls that want only some ranks of each line.

use super::{
    rows::{Rows, RowsMut, with_axis},
    runs::IndexOutput,
    select::Ranked,
    sorter::{Order, Sortable, Sorter},
};
use crate::{
    Array, AsView, AsViewMut, Result, Stream, View, ViewMut,
    copy::copy_as,
    error::{During, ensure},
    expr::{Integer, Real, Stored},
    ops::{self, Broadcast, Index, Table, closures::inputs::sealed::Token},
};

/// The first `k` elements of each line as [`sort`](ops::sort) would give them, and their indices along `axis`.
///
/// `k` is the size of the outputs along `axis`. With [`Descending`](Order::Descending) they get the greatest. Of equal
/// elements the one with the lowest index comes first, and a NaN is taken only if the numbers run out.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let scores = Buffer::from_slice(&stream, &[1.0f32, 7.0, 3.0, 7.0])?;
/// let (mut best, mut indices) = (Buffer::zeros(&stream, 3)?, Buffer::<u32>::zeros(&stream, 3)?);
/// ops::top_k(&stream, Descending, 0, &scores, (&mut best, &mut indices))?;
/// assert_eq!((best.to_vec(&stream)?, indices.to_vec(&stream)?), (vec![7.0, 7.0, 3.0], vec![1, 3, 2]));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`argsort`](ops::argsort), and if `k` exceeds the length of a line.
#[doc(alias = "topk", alias = "partial_sort", alias = "nlargest")]
pub fn top_k<T: Sortable, const N: usize, Form>(
    stream: &Stream,
    order: Order,
    axis: usize,
    values: impl AsView<T, N>,
    (mut first, mut indices): (impl AsViewMut<T, N>, impl IndexOutput<Form, N>),
) -> Result<()> {
    Sorter { operation: "top_k", stream, order }.top_k(axis, values.as_view(), first.as_view_mut(), indices.view(Token))
}

/// [`top_k`] into new row-major arrays. You name the type of the indices.
pub fn top_k_new<I: Integer, T: Sortable, const N: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    values: impl AsView<T, N>,
    k: usize,
) -> Result<(Array<T, N>, Array<I, N>)> {
    let (call, values) = (Sorter { operation: "top_k_new", stream, order }, values.as_view());
    let mut shape = values.shape();
    call.check_k(axis, &shape, k)?;
    shape[axis] = k;
    let mut first = Array::row_major(call.operation, stream, shape, false)?;
    let mut indices = Array::row_major(call.operation, stream, shape, false)?;
    call.top_k(axis, values, first.as_view_mut(), Some(indices.as_view_mut())).map(|()| (first, indices))
}

/// The element at index `k` of each line as [`sort`](ops::sort) would give it. `k` counts from 0.
///
/// `out` lacks the axis, or has it with size 1. It gets an element that is equal to that one, so a zero may have
/// either sign.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[5, 1, 9, 3])?;
/// let mut second = Scalar::zero(&stream)?;
/// ops::kth(&stream, Descending, 0, &x, 1, &mut second)?;
/// assert_eq!(second.to_host(&stream)?, 5);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `sort`, and if a line has no index `k`.
#[doc(alias = "kthvalue", alias = "nth_element", alias = "select_nth")]
pub fn kth<T: Sortable, const N: usize, const M: usize>(
    stream: &Stream,
    order: Order,
    axis: usize,
    values: impl AsView<T, N>,
    k: usize,
    mut out: impl AsViewMut<T, M>,
) -> Result<()> {
    let (call, values) = (Sorter { operation: "kth", stream, order }, values.as_view());
    let len = call.len_along(axis, &values.shape())?;
    ensure!(k < len, OutOfBounds, call.operation, "a line has {len} elements, so none has the index {k}");
    call.by_rank(axis, values, (&[[k; 2]], false), out.as_view_mut(), |Ranked { elements, columns }, out| {
        copy_as(call.operation, stream, elements.col(columns[0][0])?, out.col(0)?)
    })
}

/// For each of the `fractions`, that quantile of each line: 0 gives the least element, and 1 the greatest.
///
/// `out` has one element for each fraction along `axis`; for one fraction, it may lack the axis. Between two elements
/// the result is interpolated linearly in `f64`, as NumPy does by default. A line that has a NaN gives NaN.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Ascending, Descending}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let x = Buffer::from_slice(&stream, &[40, 10, 30, 20])?;
/// let mut quartiles = Buffer::<f64>::zeros(&stream, 2)?;
/// ops::quantiles(&stream, 0, &x, &[0.25, 0.75], &mut quartiles)?;
/// assert_eq!(quartiles.to_vec(&stream)?, [17.5, 32.5]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`sort`](ops::sort), and if a line is empty or a fraction is outside 0 to 1.
#[doc(alias = "percentile")]
pub fn quantiles<T: Sortable, U: Stored<Computed: Real>, const N: usize, const M: usize>(
    stream: &Stream,
    axis: usize,
    values: impl AsView<T, N>,
    fractions: &[f64],
    mut out: impl AsViewMut<U, M>,
) -> Result<()> {
    Sorter { operation: "quantiles", stream, order: Order::Ascending }.quantiles(
        axis,
        values.as_view(),
        fractions,
        out.as_view_mut(),
    )
}

/// The [quantile](quantiles) 0.5 of each line: its middle element, or the mean of the two in the middle.
///
/// # Errors
/// Those of `quantiles`.
pub fn median<T: Sortable, U: Stored<Computed: Real>, const N: usize, const M: usize>(
    stream: &Stream,
    axis: usize,
    values: impl AsView<T, N>,
    mut out: impl AsViewMut<U, M>,
) -> Result<()> {
    Sorter { operation: "median", stream, order: Order::Ascending }.quantiles(
        axis,
        values.as_view(),
        &[0.5],
        out.as_view_mut(),
    )
}

impl Sorter<'_> {
    fn check_k(self, axis: usize, shape: &[usize], k: usize) -> Result<()> {
        let len = self.len_along(axis, shape)?;
        ensure!(k <= len, Shape, self.operation, "{k} elements of each line are wanted, but a line has {len}");
        Ok(())
    }

    fn top_k<T: Sortable, I: Integer, const N: usize>(
        self,
        axis: usize,
        values: View<'_, T, N>,
        first: ViewMut<'_, T, N>,
        indices: Option<ViewMut<'_, I, N>>,
    ) -> Result<()> {
        let (len, k) = (self.len_along(axis, &values.shape())?, first.shape()[axis]);
        self.check_k(axis, &values.shape(), k)?;
        self.check_shape(("the output", first.shape()), values.shape(), Some([axis, k]))?;
        if let Some(indices) = &indices {
            self.check_holds::<I>("an index", len)?;
            self.check_shape(("the indices", indices.shape()), values.shape(), Some([axis, k]))?;
        }
        self.along(axis, (values, None), (Some(first), indices), |moves| {
            self.top(moves.keys, moves.sorted_keys, moves.sorted_payloads)
        })
    }

    /// Has `finish` make a column of the output from each pair of ranks, if there is any line.
    fn by_rank<T: Sortable, U: Stored, const N: usize, const M: usize>(
        self,
        axis: usize,
        values: View<'_, T, N>,
        (ranks, spreads_nan): (&[[usize; 2]], bool),
        out: ViewMut<'_, U, M>,
        finish: impl FnOnce(Ranked<T>, ViewMut<'_, U, 2>) -> Result<()>,
    ) -> Result<()> {
        let out = with_axis(self, out, (values.shape(), axis))?;
        self.check_shape(("the output", out.shape()), values.shape(), Some([axis, ranks.len()]))?;
        let (mut out, values) = (RowsMut::writing(self, out, Some(axis))?, Rows::reading(self, values, Some(axis))?);
        if !out.view().is_empty() {
            let ranked = self.ranked(values.view(), ranks, spreads_nan);
            ranked.and_then(|ranked| finish(ranked, out.view())).on_behalf_of(self.operation)?;
        }
        out.finish(self)
    }

    fn quantiles<T: Sortable, U: Stored<Computed: Real>, const N: usize, const M: usize>(
        self,
        axis: usize,
        values: View<'_, T, N>,
        fractions: &[f64],
        out: ViewMut<'_, U, M>,
    ) -> Result<()> {
        /// The fractions are host numbers, and one kernel picks among this many.
        const TOGETHER: usize = 16;
        let len = self.len_along(axis, &values.shape())?;
        ensure!(len > 0, Shape, self.operation, "an empty line has no quantile");
        for fraction in fractions {
            ensure!(
                (0.0..=1.0).contains(fraction),
                Argument,
                self.operation,
                "the fraction {fraction} is outside 0 to 1"
            );
        }
        let places = Vec::from_iter(fractions.iter().map(|fraction| fraction * (len - 1) as f64));
        let ranks = Vec::from_iter(
            places.iter().map(|place| [place.floor(), place.ceil()].map(|rank| (rank as usize).min(len - 1))),
        );
        self.by_rank(axis, values, (&ranks, true), out, |Ranked { elements, columns }, mut out| {
            let last = elements.block(.., elements.cols() - 1..)?;
            for first in (0..places.len()).step_by(TOGETHER) {
                let wanted = first..places.len().min(first + TOGETHER);
                let inputs = (Index, Table(&elements), Broadcast(last));
                ops::map(
                    self.stream,
                    inputs,
                    out.reborrow().block(.., wanted.clone())?,
                    |([line, at], elements, last)| {
                        let (mut low, mut high, mut weight) = (at, at, at.cast::<f64>());
                        for offset in 0..TOGETHER {
                            let (own, is_own) = ((first + offset).min(wanted.end - 1), at.eq(offset as i64));
                            (low, high) = (
                                is_own.select(columns[own][0] as i64, low),
                                is_own.select(columns[own][1] as i64, high),
                            );
                            weight = is_own.select(places[own].fract(), weight);
                        }
                        let [low, high] = [low, high].map(|column| elements.clamped([line, column]).cast::<f64>());
                        // The difference is the more accurate, but it can overflow, and fails beside an infinity.
                        let (gap, mixed) = (high - low, low * (1.0 - weight) + high * weight);
                        let near = weight.lt(0.5).select(low + gap * weight, high - gap * (1.0 - weight));
                        let between = low.eq(high).select(low, gap.is_finite().select(near, mixed));
                        last.ne(last).select(f64::NAN, between).cast::<U::Computed>()
                    },
                )?;
            }
            Ok(())
        })
    }
}
