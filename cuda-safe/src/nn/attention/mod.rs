//! Attention: its checks, and the choice between one kernel and two.

mod flash;
mod options;

pub use flash::AttentionElement;
pub use options::Attention;

use crate::{
    Array, AsView, AsViewMut, Buffer, Result, Stream,
    error::{During, ensure},
    expr::{Value, Values},
    ops::{Inputs, closures::inputs::Unshaped},
    view::Shape,
};
use flash::{Flash, merge};

const OPERATION: &str = "attention";

/// The widest head, and the most keys or queries of a sequence.
const WIDEST: usize = 256;
const LONGEST: usize = 1 << 30;

/// `out = softmax(scale * q * k') * v` for each sequence and head, without storing the scores.
///
/// | operand | shape |
/// | --- | --- |
/// | `q` | batch x heads x queries x width |
/// | `k` | batch x groups x keys x width |
/// | `v` | batch x groups x keys x width of the values |
/// | `out` | batch x heads x queries x width of the values |
///
/// Each group of `heads / groups` neighbouring heads shares its keys and values. The views may have any layout, and are
/// fastest with aligned rows along the last axis. A query that sees no key gives zeros. The result is deterministic.
///
/// ```no_run
/// # use cuda_safe::{*, nn::Attention};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let zeros = |shape| Array::<bf16, 4>::zeros_with_shape(&stream, shape);
/// let (q, mut out) = (zeros([2, 32, 1, 64])?, zeros([2, 32, 1, 64])?);
/// let (keys, values) = (zeros([2, 8, 4096, 64])?, zeros([2, 8, 4096, 64])?);
/// let lengths = Buffer::from_slice(&stream, &[700, 31])?;
/// let status = nn::attention(&stream, Attention::new().causal().lengths(&lengths), (&q, &keys, &values), &mut out)?;
/// status.check(&stream)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// If the shapes disagree, a head is wider than 256, or a sequence is longer than 2^30. Also those of
/// [`tile::map`](crate::tile::map).
#[doc(alias = "sdpa", alias = "flash_attention", alias = "scaled_dot_product_attention")]
pub fn attention<T: AttentionElement>(
    stream: &Stream,
    options: Attention<'_>,
    qkv: (impl AsView<T, 4>, impl AsView<T, 4>, impl AsView<T, 4>),
    out: impl AsViewMut<T, 4>,
) -> Result<CacheStatus> {
    // A positive scale can wait until the greatest score has been subtracted, where it costs nothing.
    let scale = scale_of(&options, qkv.0.as_view().shape()[3]);
    let is_late = (1e-20..1e20).contains(&scale);
    run(stream, options, qkv, (), out, (if is_late { scale } else { 1.0 }, false), |score, _, ()| {
        if is_late { score } else { score * scale }
    })
}

/// [`attention`] in which each scaled score becomes `function(score, [sequence, head, query, key], inputs)`.
///
/// `query` and `key` are positions in the sequence. The inputs are [`Table`](crate::ops::Table)s and device scalars, or
/// `()` for none. The function gets tiles, and must treat each element by itself. It hides a key by returning -∞.
///
/// ```no_run
/// # use cuda_safe::{*, nn::Attention, ops::Table};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let zeros = || Array::<bf16, 4>::zeros_with_shape(&stream, [1, 8, 512, 64]);
/// # let (q, k, v, mut out, slopes) = (zeros()?, zeros()?, zeros()?, zeros()?, Buffer::<f32>::zeros(&stream, 8)?);
/// let options = Attention::new().causal().window(128);
/// let status = nn::attention_with(&stream, options, (&q, &k, &v), Table(&slopes), &mut out, |score, [_, head, i, j], slopes| {
///     score + slopes.clamped([head]) * (j - i).cast::<f32>()
/// })?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `attention`, and if an input is neither a `Table` nor a device scalar.
#[doc(alias = "flex_attention", alias = "alibi", alias = "score_mod")]
pub fn attention_with<T: AttentionElement, A: Values, Form>(
    stream: &Stream,
    options: Attention<'_>,
    qkv: (impl AsView<T, 4>, impl AsView<T, 4>, impl AsView<T, 4>),
    inputs: impl Inputs<Form, Values = A>,
    out: impl AsViewMut<T, 4>,
    function: impl for<'e> Fn(Value<'e, f32>, [Value<'e, i32>; 4], A::In<'e>) -> Value<'e, f32>,
) -> Result<CacheStatus>
where
    for<'e> A::In<'e>: Copy,
{
    let scale = scale_of(&options, qkv.0.as_view().shape()[3]);
    run(stream, options, qkv, Unshaped(inputs), out, (1.0, true), |score, index, inputs| {
        function(score * scale, index, inputs)
    })
}

fn scale_of(options: &Attention<'_>, width: usize) -> f32 {
    options.scale.unwrap_or((width.max(1) as f32).sqrt().recip())
}

/// The scores are `scale * function(q * k')`. `has_closure` says that the function is the user's, and so may hide keys.
fn run<T: AttentionElement, A: Values, Form>(
    stream: &Stream,
    mut options: Attention<'_>,
    (q, k, v): (impl AsView<T, 4>, impl AsView<T, 4>, impl AsView<T, 4>),
    inputs: impl Inputs<Form, Value<'static, f32>, Values = A>,
    mut out: impl AsViewMut<T, 4>,
    (scale, has_closure): (f32, bool),
    function: impl for<'e> Fn(Value<'e, f32>, [Value<'e, i32>; 4], A::In<'e>) -> Value<'e, f32>,
) -> Result<CacheStatus>
where
    for<'e> A::In<'e>: Copy,
{
    let ([q, k, v], out) = ([q.as_view(), k.as_view(), v.as_view()], out.as_view_mut());
    let capacity = check_shapes(&options, [q.shape(), k.shape(), v.shape(), out.shape()])?;
    let ([batch, heads, len, width], groups, out_width) = (q.shape(), k.shape()[1], v.shape()[3]);
    let mut status = CacheStatus { faults: None, capacity, pages: k.shape()[0] };
    let mut is_in_loop = false;
    if batch * heads * len == 0 {
        return Ok(status);
    } else if options.lengths.is_some() || options.pages.is_some() {
        let kept = Buffer::outliving_iterations(OPERATION, stream, batch)?;
        is_in_loop = kept.is_some();
        status.faults = Some(kept.map_or_else(|| Buffer::allocate(OPERATION, stream, batch, false), Ok)?);
    }

    let (group, log_sums) = (heads / groups, options.log_sums.take());
    let shape = |parts: usize, last: usize| [parts, batch, groups, group, len, last];
    let (out, log_sums) =
        (out.reshape(shape(1, out_width))?, log_sums.map(|sums| sums.reshape(shape(1, 1))).transpose()?);
    let mut flash =
        Flash::new(stream.device(), &options, q.reshape([batch, groups, group, len, width])?, [k, v], capacity, scale);
    flash.keeps_faults = is_in_loop;
    let queue = || {
        if flash.parts == 1 {
            return flash.run(stream, inputs, (out, log_sums, status.faults.as_mut()), has_closure, function);
        }
        let new = |last| Array::<f32, 6>::uninitialized_with_shape(stream, shape(flash.parts, last));
        let (mut parts, mut totals) = (new(out_width)?, new(2)?);
        flash.run(
            stream,
            inputs,
            (parts.as_view_mut(), Some(totals.as_view_mut()), status.faults.as_mut()),
            has_closure,
            function,
        )?;
        merge(stream, [&parts, &totals], scale, out, log_sums)
    };
    queue().on_behalf_of(OPERATION).map(|()| status)
}

/// Returns how many keys a sequence can have.
fn check_shapes(options: &Attention<'_>, [q, k, v, out]: [[usize; 4]; 4]) -> Result<usize> {
    let ([batch, heads, len, width], [_, groups, keys, _]) = (q, k);
    let wanted = [if options.pages.is_some() { k[0] } else { batch }, groups, keys, width];
    ensure!(k == wanted, Shape, OPERATION, "q is {}, so k must be {}, but is {}", Shape(q), Shape(wanted), Shape(k));
    ensure!(
        v[..3] == k[..3],
        Shape,
        OPERATION,
        "k is {} and v is {}, but only their widths may differ",
        Shape(k),
        Shape(v)
    );
    ensure!(
        heads.is_multiple_of(groups),
        Shape,
        OPERATION,
        "q has {heads} heads, which is no multiple of the {groups} of k"
    );
    let wanted = [batch, heads, len, v[3]];
    ensure!(
        out == wanted,
        Shape,
        OPERATION,
        "q is {} and v is {}, so the output must be {}, but is {}",
        Shape(q),
        Shape(v),
        Shape(wanted),
        Shape(out)
    );
    for width in [width, v[3]] {
        ensure!(
            (1..=WIDEST).contains(&width),
            Shape,
            OPERATION,
            "a head must be 1 to {WIDEST} wide, and one is {width}"
        );
    }
    let rows =
        [("lengths", options.lengths.map(|view| view.len())), ("rows of pages", options.pages.map(|view| view.rows()))];
    for (name, count) in rows.into_iter().filter_map(|(name, count)| Some((name, count?))) {
        ensure!(count == batch, Shape, OPERATION, "q has {batch} sequences, but there are {count} {name}");
    }
    if let Some(sums) = options.log_sums.as_ref().map(|sums| sums.shape()) {
        ensure!(
            sums == q[..3],
            Shape,
            OPERATION,
            "q is {}, so the log sums must be {}, but are {}",
            Shape(q),
            Shape(&q[..3]),
            Shape(sums)
        );
    }
    let capacity = keys.saturating_mul(options.pages.map_or(1, |table| table.cols()));
    ensure!(
        capacity.max(len) <= LONGEST,
        TooLarge,
        OPERATION,
        "there are {len} queries and {capacity} keys, and a sequence can have 2^30"
    );
    Ok(capacity)
}

/// Whether the lengths and pages of a call of [`attention`] were inside its cache.
///
/// A sequence with a bad length gets zeros, and a bad page counts as keys and values of 0. Neither touches memory outside
/// the cache. The status stays on the device until it is asked for, and a graph renews it at each replay.
/// In a loop it reports a failure of any iteration. A call with no queries checks nothing.
#[derive(Debug)]
#[must_use = "a bad length or page goes unnoticed unless this is checked"]
pub struct CacheStatus {
    /// For each sequence, 1 for a bad length or 2 for a bad page.
    faults: Option<Buffer<u32>>,
    capacity: usize,
    pages: usize,
}

impl CacheStatus {
    /// Waits for the stream, if the call had lengths or pages.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`](crate::Error::OutOfBounds), which names the first bad sequence.
    pub fn check(&self, stream: &Stream) -> Result<()> {
        let Self { faults: Some(faults), capacity, pages } = self else { return Ok(()) };
        for (sequence, fault) in faults.to_vec(stream).on_behalf_of(OPERATION)?.into_iter().enumerate() {
            ensure!(
                fault != 1,
                OutOfBounds,
                OPERATION,
                "sequence {sequence} has a length beyond the cache's {capacity} keys"
            );
            ensure!(fault != 2, OutOfBounds, OPERATION, "sequence {sequence} has a page outside 0..{pages}");
        }
        Ok(())
    }
}
