//! The calls that run a user's closure for each tile.

use crate::{
    Result, Stream,
    error::During,
    expr::{Results, Value, Values},
    jit::Scratch,
    ops::{Accepts, Inputs, Outputs, closures::inputs::sealed::Token},
};
use cuda_safe_compiler::ir::{Along, Id, Instructions, Node, Op, Skeleton};

/// The shape of the tile that a block owns, with options. An array of sizes converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling<const N: usize> {
    shape: [usize; N],
    instructions: Instructions,
    is_uneven: bool,
}

impl<const N: usize> Tiling<N> {
    /// Each size must be a power of two. Each new shape compiles another kernel.
    pub fn new(shape: [usize; N]) -> Self {
        Self { shape, instructions: Instructions::default(), is_uneven: false }
    }

    /// Uses nothing newer than these, to try on one GPU what an older one would run.
    #[must_use]
    pub fn instructions(self, instructions: Instructions) -> Self {
        Self { instructions, ..self }
    }

    /// Says whether some tiles take far longer than others, as under a causal mask. The GPU then hands them out one by
    /// one, from the last. Otherwise a block may get an equal number of tiles, and load the next while it ends one.
    #[must_use]
    pub fn uneven(self, is_uneven: bool) -> Self {
        Self { is_uneven, ..self }
    }
}

impl<const N: usize> From<[usize; N]> for Tiling<N> {
    fn from(shape: [usize; N]) -> Self {
        Self::new(shape)
    }
}

/// Cuts the first output into tiles, and gives each `function(index, inputs)`, where `index` counts tiles along each axis.
///
/// It takes the [`Inputs`] of [`ops::map`](crate::ops::map). A view gives the closure its own tile, with zeros beyond the
/// edges, and a [`Table`](crate::ops::Table) can [`load`](crate::expr::Lookup::load) any. A result is broadcast to the
/// tile, and what lies beyond the output's edges is not stored.
///
/// An output of another shape has the tile of its result, and needs as many tiles along each axis as the first.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Atomic, Broadcast, Grid, InPlace, Table}};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let x = Matrix::<f32>::zeros(&stream, 100, 256)?;
/// // Quantises each group of 32 neighbours to 8 bits.
/// let (mut codes, mut scales) = (Matrix::<i8>::zeros(&stream, 100, 256)?, Matrix::<f32>::zeros(&stream, 100, 8)?);
/// tile::map(&stream, [64, 32], &x, (&mut codes, &mut scales), |_, x| {
///     let scale = x.abs().max_along(1) / 127.0;
///     ((x / scale).round().cast(), scale)
/// })?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Those of `ops::map`. Also if the shapes of tiles do not fit together, a loop or a branch depends on a tile, or the
/// kernel needs more registers or shared memory than the GPU has.
pub fn map<const N: usize, A: Values, B: Results, Old: Results, InputForm, OutputForm, Types>(
    stream: &Stream,
    tile: impl Into<Tiling<N>>,
    inputs: impl Inputs<InputForm, Old, Values = A>,
    outputs: impl Accepts<OutputForm, Types, Results = B, Values = Old>,
    function: impl for<'e> FnOnce([Value<'e, i64>; N], A::In<'e>) -> B::In<'e>,
) -> Result<()> {
    trace::<N, A, B, _, _, _>("tile::map", stream, tile.into(), inputs, outputs, function)
}

/// Runs `function(index, inputs)` for each tile, for what it writes to [`Atomic`](crate::ops::Atomic) views.
///
/// The first input with axes gives the shape that is cut into tiles.
///
/// ```no_run
/// # use cuda_safe::{*, ops::{Atomic, Broadcast, Grid, InPlace, Table}};
/// # let stream = Device::new(0)?.new_stream()?;
/// let (x, mut sums) = (Matrix::full(&stream, [1000, 300], 1u32)?, Matrix::<u32>::zeros(&stream, 1, 300)?);
/// tile::for_each(&stream, [64, 64], (&x, Atomic(&mut sums)), |[_, j], (x, sums)| {
///     sums.tile((0, j), [1, 64]).add(x.sum_along(0));
/// })?;
/// assert_eq!(sums.to_vec(&stream)?, [1000; 300]);
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// As for [`map`].
pub fn for_each<const N: usize, A: Values, Form>(
    stream: &Stream,
    tile: impl Into<Tiling<N>>,
    inputs: impl Inputs<Form, Values = A>,
    function: impl for<'e> FnOnce([Value<'e, i64>; N], A::In<'e>),
) -> Result<()> {
    trace::<N, A, (), _, _, _>("tile::for_each", stream, tile.into(), inputs, (), function)
}

fn trace<const N: usize, A: Values, B: Results, Old, InputForm, OutputForm>(
    operation: &'static str,
    stream: &Stream,
    Tiling { shape, instructions, is_uneven }: Tiling<N>,
    mut inputs: impl Inputs<InputForm, Old, Values = A>,
    mut outputs: impl Outputs<OutputForm>,
    function: impl for<'e> FnOnce([Value<'e, i64>; N], A::In<'e>) -> B::In<'e>,
) -> Result<()> {
    let mut scratch = Scratch::take();
    let mut call = scratch.begin(operation, stream);
    outputs.bind(&mut call);
    let (index, recorder, mut output) = (call.tiles(shape, instructions, is_uneven), call.recorder, 0);
    B::for_each(function(index, inputs.bind(&mut call)), recorder, &mut |id, of| {
        recorder.push(Node::new(Op::Store, of, [id, 0, output as Id]));
        output += 1usize;
    });
    let len = call.launch(Skeleton::Tile, Along::NONE)?;
    drop(call);
    drop(scratch);
    inputs.after(stream, len, Token).on_behalf_of(operation)
}
