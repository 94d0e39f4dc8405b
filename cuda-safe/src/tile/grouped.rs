//! A GEMM in which each range of rows has a matrix of its own.

use super::{
    factors::Operand,
    products::{check_shapes, store},
};
use crate::{
    AsView, AsViewMut, Result, Stream,
    error::{During, ensure},
    expr::{self, Const, Factor, Integer, Stored, StoredFrom, Value, ValueType, Values},
    jit::Scratch,
    ops::{IndexStatus, Inputs, closures::inputs::sealed::Token},
};
use cuda_safe_compiler::{
    ir::{Along, Instructions, Role, Skeleton},
    trace::Literal,
};

/// [`gemm`](super::gemm) in which the rows `offsets[g]..offsets[g + 1]` of `a` are multiplied by the matrix `b[g]`.
///
/// The offsets stay on the device, so a graph can hold a mixture of experts. `function` gets the sum, the group `g`
/// and the inputs. A row that is in no group gets zeros.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Atomic, Broadcast, Grid, InPlace, Table}};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let (tokens, experts) = (Matrix::<bf16>::zeros(&stream, 500, 64)?, Batch::<bf16>::zeros(&stream, 3, 64, 128)?);
/// # let mut y = Matrix::<bf16>::zeros(&stream, 500, 128)?;
/// let offsets = Buffer::from_slice(&stream, &[0u32, 120, 120, 500])?;
/// let status = tile::grouped_gemm(&stream, &offsets, &tokens, &experts, (), &mut y, |sum, _, ()| sum.relu())?;
/// status.check(&stream)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// An offset that is outside the rows, or below the one before it, is reported in the status. The result is then
/// unspecified, but nothing outside the operands is touched.
///
/// # Errors
/// Those of `gemm`, and if there is not one offset more than there are matrices.
#[doc(alias = "moe", alias = "ragged_dot", alias = "grouped_mm")]
pub fn grouped_gemm<T: Factor, U: Stored + StoredFrom<R>, R: ValueType, O: Integer, A: Values, FormA, FormB, Form>(
    stream: &Stream,
    offsets: impl AsView<O, 1>,
    mut a: impl Operand<FormA, 2, Element = T>,
    mut b: impl Operand<FormB, 3, Element = T>,
    mut inputs: impl Inputs<Form, Value<'static, U::Computed>, Values = A>,
    mut out: impl AsViewMut<U, 2>,
    function: impl for<'e> FnOnce(Value<'e, T::Sum>, Value<'e, i64>, A::In<'e>) -> Value<'e, R>,
) -> Result<IndexStatus> {
    const OPERATION: &str = "tile::grouped_gemm";
    let ([m, k], [groups, inner, n]) = (Operand::shape_of(&a, Token), Operand::shape_of(&b, Token));
    let (offsets, out) = (offsets.as_view(), out.as_view_mut());
    check_shapes(OPERATION, [m, k], [inner, n], out.shape())?;
    ensure!(
        offsets.len() == groups + 1,
        Shape,
        OPERATION,
        "b has {groups} matrices, which need {} offsets, not {}",
        groups + 1,
        offsets.len()
    );
    let status = IndexStatus::of_offsets(OPERATION, stream, offsets, m)?;
    // A tile with rows of several groups is computed for each, so it should be no taller than a group.
    let typical = m.div_ceil(groups.max(1));
    let blocking = Operand::blocking(&b, stream.device(), [if typical < 128 { typical } else { m }, n], Token);
    let [rows, _] = blocking.tile();

    let mut scratch = Scratch::take();
    let mut call = scratch.begin(OPERATION, stream);
    call.view(Role::Output, out.0);
    call.is_pure = true;
    let ([i, j], values) = (call.tiles(blocking.tile(), Instructions::default(), false), inputs.bind(&mut call));
    let (a, b, offsets) =
        (a.bind(&mut call), b.bind(&mut call), call.recorder.lookup::<O, 1>(call.view(Role::Table, offsets), false));
    let (top, offset) = (i * Const(rows as i64), |group| offsets.clamped([group]).cast::<i64>());
    let first = expr::partition_point((0, i.constant(groups as i64)), |group| offset(group + Const(1)).le(top));
    let end = expr::partition_point((first, groups as i64), |group| offset(group).lt(top + Const(rows as i64)));
    let result = expr::fold(first..end, i.literal::<u8>(0).cast::<U::Loaded>(), |others, group| {
        let ([start, end], row) = ([group, group + Const(1)].map(offset), top.iota([rows, 1]));
        let steps = [i.literal(0), start.lt(end).select(k.div_ceil(blocking.depth) as i64, Const(0))];
        let sum = blocking.sum(steps, |k, shape| a([i, k], shape), |k, shape| b([group, k, j], shape));
        (row.ge(start) & row.lt(end)).select(function(sum, group, values).cast::<U::Loaded>(), others)
    });
    store(&call, result);
    let len = call.launch(Skeleton::Tile, Along::NONE)?;
    drop(call);
    drop(scratch);
    inputs.after(stream, len, Token).on_behalf_of(OPERATION).map(|()| status)
}
