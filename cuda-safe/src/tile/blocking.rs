//! How a matrix product is cut into tiles and steps.

use crate::{
    Device,
    expr::{self, Factor, Value},
};
use cuda_safe_compiler::{
    element::{Type, type_of},
    trace::Literal,
};

/// With up to this many rows, the time is that of reading `b`.
const FEW_ROWS: usize = 32;

/// What Hopper's tensor cores take at once: the rows of the first factor, and the bytes of a row in shared memory.
const GROUP_ROWS: usize = 64;
const ROW_BYTES: usize = 128;

/// The tiles and the loop of [`gemm`](super::gemm), for a kernel of your own that does more with the product.
///
/// ```no_run
/// # use cuda_safe::{*, ops::Table};
/// # let stream = Device::new(0)?.new_stream()?;
/// # let (x, weights) = (Matrix::<bf16>::zeros(&stream, 4, 512)?, Matrix::<bf16>::zeros(&stream, 2048, 512)?);
/// # let mut y = Matrix::<bf16>::zeros(&stream, 4, 1024)?;
/// // Each gate's weights are followed by those of its value.
/// let blocking = tile::Blocking::new::<bf16>(stream.device(), [x.rows(), weights.rows()]);
/// let [rows, cols] = blocking.tile();
/// tile::map(&stream, [rows, cols / 2], (Table(&x), Table(weights.t())), &mut y, |[i, j], (x, weights)| {
///     let [gate, value] = blocking.product(x, weights, [i, j]).reshape([rows, cols / 2, 2]).split(2);
///     (gate.swish() * value).reshape([rows, cols / 2])
/// })?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    tile: [usize; 2],
    /// The terms in one step of a block.
    pub(super) depth: usize,
    /// Whether `b` is the first factor of each `mma`, which then has enough rows for the fastest instructions.
    pub(super) is_transposed: bool,
    /// If it has too few even so, each step's terms are cut into this many parts, which are stacked.
    parts: usize,
}

impl Blocking {
    /// For a product with this many rows and columns. With few rows, it suits a `b` whose columns are contiguous, as are
    /// the transposed weights of a linear layer. Any other sizes and layouts give the right result too.
    pub fn new<T: Factor>(device: &Device, shape: [usize; 2]) -> Self {
        Self::with::<T>(device, shape, size_of::<T>(), true)
    }

    /// An element of `b` has `stored` bytes in memory. It `is_direct` if tensor cores can read its columns as they are.
    pub(super) fn with<T: Factor>(device: &Device, [m, n]: [usize; 2], stored: usize, is_direct: bool) -> Self {
        let (size, is_hopper) = (size_of::<T>(), device.compute_capability() == (9, 0));
        let fitted = |side: usize, least: usize, most: usize| side.clamp(least, most).next_power_of_two();
        let plain = Self { tile: [fitted(m, 16, 64), fitted(n, 8, 64)], depth: 16, is_transposed: false, parts: 1 };
        if size > 2 || device.compute_capability().0 < 8 {
            return plain;
        } else if m <= FEW_ROWS {
            let rows = fitted(m, 8, FEW_ROWS);
            let fills =
                |&cols: &usize| !(is_direct && is_hopper) || 3 * n.div_ceil(cols) >= 2 * device.multiprocessors();
            let cols = [fitted(n, GROUP_ROWS, 128), 64, 32].into_iter().find(fills).unwrap_or(rows.max(16));
            let depth = ROW_BYTES / stored.min(size) * 128 / cols;
            return Self { tile: [rows, cols], depth, is_transposed: true, parts: GROUP_ROWS.div_ceil(cols) };
        }
        // The sums of 8-bit floats take twice the registers.
        let widest = if is_hopper && !matches!(type_of::<T>(), Type::E4m3 | Type::E5m2) { 256 } else { 128 };
        let time = |&[rows, cols]: &[usize; 2]| {
            let waves = m.div_ceil(rows).saturating_mul(n.div_ceil(cols)).div_ceil(device.multiprocessors());
            waves.saturating_mul(rows * cols + 48 * (rows + cols))
        };
        let tiles = [[128, widest], [128, 128], [64, 128]].map(|[rows, cols]| [rows, fitted(n, 8, cols)]);
        Self { tile: tiles.into_iter().min_by_key(time).unwrap_or(tiles[0]), depth: ROW_BYTES / size, ..plain }
    }

    /// The rows and columns of a tile of the product.
    pub fn tile(self) -> [usize; 2] {
        self.tile
    }

    /// The tile of `a * b` at an index that counts tiles.
    pub fn product<'e, T: Factor>(
        self,
        a: expr::Lookup<'e, T, 2>,
        b: expr::Lookup<'e, T, 2>,
        [i, j]: [Value<'e, i64>; 2],
    ) -> Value<'e, T::Sum> {
        let steps = [i.literal(0), a.tiles(1, self.depth)];
        self.sum(steps, |k, shape| a.load([i, k], shape), |k, shape| b.load([k, j], shape))
    }

    /// One tile of the product over some `steps`, given what loads each factor's tile of a step.
    pub(super) fn sum<'e, T: Factor>(
        self,
        steps: [Value<'e, i64>; 2],
        a: impl FnOnce(Value<'e, i64>, [usize; 2]) -> Value<'e, T>,
        b: impl FnOnce(Value<'e, i64>, [usize; 2]) -> Value<'e, T>,
    ) -> Value<'e, T::Sum> {
        let (Self { tile: [rows, cols], depth, is_transposed, parts }, zero) = (self, steps[0].literal::<T::Sum>(0));
        let stacked = |tile: Value<'e, T>, lines: usize| {
            let row = (ROW_BYTES / size_of::<T>()).min(depth / parts);
            let cut = tile.reshape([lines, depth / parts / row, parts, row]);
            cut.swap_axes(0, 2).swap_axes(1, 2).reshape([parts * lines, depth / parts])
        };
        let sum = expr::fold(steps[0]..steps[1], zero, |sum, step| {
            let (a, b) = (a(step, [rows, depth]), b(step, [depth, cols]));
            if is_transposed { stacked(b.t(), cols).mma(stacked(a, rows).t(), sum) } else { a.mma(b, sum) }
        });
        if parts > 1 {
            // Each part of one factor has met each of the other.
            let first = steps[0].literal::<i32>(0);
            let are_alike = first.iota([parts, 1, 1, 1]).eq(first.iota([parts, 1]));
            let own = are_alike.select(sum.reshape([parts, cols, parts, rows]), zero);
            return own.sum_along(2).sum_along(0).reshape([cols, rows]).t();
        }
        if is_transposed { sum.t() } else { sum }
    }
}
