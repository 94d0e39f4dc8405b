//! Draws indices by their weights.
//!
//! Each weight becomes a whole number of parts of its line's greatest. Running sums of those are exact, so a draw that
//! falls between two of them has hit a weight above 0.

use super::generator::Generator;
use crate::{
    AsView, AsViewMut, Result, Stream, View, ViewMut,
    error::{During, ensure},
    expr::{self, Integer, Real, Stored},
    ops::{
        self, Descending, InPlace, Index, IndexStatus, Sum, Table,
        index::Complaint,
        sorting::{
            rows::{Rows, RowsMut, with_axis},
            sorter::Sorter,
        },
    },
};

/// Which indices [`choose`] can draw, and what its input means. The default draws any index, by its weight.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    temperature: Option<f64>,
    top_k: Option<usize>,
    top_p: Option<f64>,
}

impl Sampling {
    /// The input has weights.
    pub fn weights() -> Self {
        Self::default()
    }

    /// The input has logits, and the weight of `x` is `exp(x / temperature)`. With 0, only the greatest are drawn.
    pub fn logits(temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..Self::default() }
    }

    /// Keeps only the `k` greatest weights of a line, as [`ops::top_k`] picks them.
    #[must_use]
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: Some(k), ..self }
    }

    /// Keeps only the fewest of the greatest weights that have this share of the total. It follows
    /// [`top_k`](Self::top_k), and always keeps one.
    #[must_use]
    #[doc(alias = "nucleus")]
    pub fn top_p(self, share: f64) -> Self {
        Self { top_p: Some(share), ..self }
    }
}

/// Draws indices along `axis`, each with a probability in proportion to its weight. It does not wait.
///
/// `out` has the number of draws for each line along `axis`, which are with replacement; for one draw it may lack the
/// axis. The weights need not add up to 1.
///
/// ```no_run
/// # use cuda_safe::*;
/// # let stream = Device::new(0)?.new_stream()?;
/// use cuda_safe::random::{self, Generator, Sampling};
///
/// let mut generator = Generator::new(&stream, 42)?;
/// let logits = Matrix::from_row_major(&stream, 1, 4, &[0.5f32, 9.0, f32::NEG_INFINITY, 1.0])?;
/// let mut tokens = Buffer::<u32>::zeros(&stream, 1)?;
/// let sampling = Sampling::logits(0.8).top_k(50).top_p(0.9);
/// random::choose(&stream, &mut generator, sampling, 1, &logits, &mut tokens)?.check(&stream)?;
/// assert_eq!(tokens.to_vec(&stream)?, [1]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// A weight that is 0, negative or NaN is never drawn. Nor is one below 2^-62 of the line's greatest times its length.
/// Infinite weights share all draws. A line with nothing to draw gives 0, and the status reports it.
///
/// # Errors
/// If there is no such axis or it is empty, the shapes do not fit, an option is out of its range, `I` cannot hold every
/// index, an operand is on another device, or NVRTC is missing.
#[doc(alias = "multinomial", alias = "categorical", alias = "choice", alias = "sample")]
pub fn choose<T: Stored<Computed: Real>, I: Integer, const N: usize, const M: usize>(
    stream: &Stream,
    generator: &mut Generator,
    sampling: Sampling,
    axis: usize,
    weights: impl AsView<T, N>,
    mut out: impl AsViewMut<I, M>,
) -> Result<IndexStatus> {
    const OPERATION: &str = "random::choose";
    let (call, weights) = (Sorter { operation: OPERATION, stream, order: Descending }, weights.as_view());
    let (Sampling { temperature, top_k, top_p }, len) = (sampling, call.len_along(axis, &weights.shape())?);
    ensure!(len > 0, Shape, OPERATION, "nothing can be drawn from an empty line");
    ensure!(top_k != Some(0), Argument, OPERATION, "a `top_k` of 0 leaves nothing to draw");
    if let Some(share) = top_p {
        ensure!((0.0..=1.0).contains(&share), Argument, OPERATION, "a `top_p` of {share} is outside 0 to 1");
    }
    if let Some(value) = temperature {
        ensure!(
            value >= 0.0 && value.is_finite(),
            Argument,
            OPERATION,
            "the temperature {value} is negative or not finite"
        );
    }
    call.check_holds::<I>("an index", len)?;
    let out = with_axis(call, out.as_view_mut(), (weights.shape(), axis))?;

    let work = || {
        let mut lines = weights.shape().to_vec();
        lines.remove(axis);
        let mut status = IndexStatus::new(OPERATION, stream, &lines, Complaint::NothingToDraw)?;
        let (mut out, weights) = (RowsMut::writing(call, out, Some(axis))?, Rows::reading(call, weights, Some(axis))?);
        draw(call, generator, sampling, weights.view(), out.view(), &mut status)?;
        out.finish(call).map(|()| status)
    };
    work().on_behalf_of(OPERATION)
}

fn draw<T: Stored<Computed: Real>, I: Integer>(
    call: Sorter<'_>,
    generator: &mut Generator,
    Sampling { temperature, top_k, top_p }: Sampling,
    all: View<'_, T, 2>,
    out: ViewMut<'_, I, 2>,
    status: &mut IndexStatus,
) -> Result<()> {
    let ([lines, len], stream, top_p) = (all.shape(), call.stream, top_p.filter(|&share| share < 1.0));
    let kept = top_k.map_or(len, |k| k.min(len));
    let is_sorted = kept < len || top_p.is_some();
    let sorted = [lines, if is_sorted { kept } else { 0 }];
    let (mut first, mut indices) = (call.matrix::<T>(sorted)?, call.matrix::<I>(sorted)?);
    call.top(all, Some(first.as_view_mut()), Some(indices.as_view_mut()))?;
    let weights = if is_sorted { first.as_view() } else { all };

    let (mut totals, parts) = (call.matrix::<u64>([lines, kept])?, 2f64.powi(62 - kept.ilog2() as i32));
    ops::map_lines(stream, 1, weights, &mut totals, |x| {
        let (x, least) = (x.cast::<f64>(), if temperature.is_some() { f64::NEG_INFINITY } else { 0.0 });
        let greatest = x.gt(least).select(x, least).line_max();
        let ratio = match temperature {
            Some(by) => ((x - greatest) / by.abs()).cast::<T::Computed>().exp().cast::<f64>(),
            None => x / greatest,
        };
        x.gt(least).select(x.eq(greatest).select(1.0, ratio) * parts, 0.0).cast::<u64>()
    })?;
    ops::scan(stream, Sum, 1, InPlace, &mut totals, |parts| parts)?;

    let inputs = (Index, Table(&totals), Table(&indices), generator, status.target());
    ops::map(stream, inputs, out, |([line, _], totals, indices, random, status)| {
        let (end, total_at) = (totals.shape()[1], |at| totals.clamped([line, at]));
        let mut total = total_at(end - 1);
        if let Some(share) = top_p {
            let enough = (total.cast::<f64>() * share).cast::<u64>().max(1).min(total);
            total = total_at(expr::partition_point((0, end), |at| total_at(at).lt(enough)));
        }
        IndexStatus::report(status, total.eq(0), line);
        let drawn = random.between(0, total - 1);
        let at = expr::partition_point((0, end), |at| total_at(at).le(drawn));
        total.eq(0).select(I::zeroed(), if is_sorted { indices.clamped([line, at]) } else { at.cast() })
    })
}
