//! A Llama in `bf16`. Norms, rotary positions, gates and residuals are all fused into the products next to them.

use super::weights::{Sizes, Weights};
use cuda_safe::expr::{Const, Lookup, Value};
use cuda_safe::nn::{self, Attention, CacheStatus};
use cuda_safe::ops::{Atomic, Broadcast, Table};
use cuda_safe::{Batch, Buffer, Matrix, Result, Stream, bf16, f16, tile, tile::Blocking};

/// The residual stream, its product with the next norm's gains, and the sums of its squares for each tile of a row.
pub struct Hidden(pub Matrix<bf16>, Matrix<bf16>, Matrix<f32>);

/// The tables of a product that follows a norm: the last two of a [`Hidden`], and the weights.
type Normed<'e> = (Lookup<'e, bf16, 2>, Lookup<'e, f32, 2>, Lookup<'e, bf16, 2>);

/// One pass through the model, whose tiles suit this many `rows`.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub stream: &'a Stream,
    pub weights: &'a Weights,
    pub rows: usize,
}

impl Pass<'_> {
    fn blocking(self, cols: usize) -> (Blocking, [usize; 2]) {
        let blocking = Blocking::new::<bf16>(self.stream.device(), [self.rows, cols]);
        (blocking, blocking.tile())
    }

    fn hidden(self, rows: usize, width: usize) -> Result<Hidden> {
        let (new, [_, cols]) = (|| Matrix::uninitialized(self.stream, rows, width), self.blocking(width).1);
        Ok(Hidden(new()?, new()?, Matrix::uninitialized(self.stream, rows, width.div_ceil(cols))?))
    }

    /// A norm divides each row by one number, so that can follow the product.
    fn product<'e>(self, by: Blocking, (x, squares, weights): Normed<'e>, at: [Value<'e, i64>; 2]) -> Value<'e, f32> {
        let Sizes { width, epsilon, .. } = self.weights.sizes;
        let tiles = width.div_ceil(self.blocking(width).1[1]);
        let squares = squares.load((at[0], 0), [by.tile()[0], tiles.next_power_of_two()]);
        by.product(x, weights, at) * (squares.sum_along(1) * (1.0 / width as f32) + epsilon).rsqrt()
    }

    /// The rows of a table at some indices.
    pub fn gather(self, table: &Matrix<bf16>, indices: &Buffer<u32>, gains: &Buffer<bf16>) -> Result<Hidden> {
        let (mut out, [_, cols]) = (self.hidden(indices.len(), table.cols())?, self.blocking(table.cols()).1);
        let inputs = (Table(table), Table(indices), Broadcast(gains));
        tile::map(
            self.stream,
            [1, cols],
            inputs,
            (&mut out.0, &mut out.1, &mut out.2),
            |[i, j], (table, at, gains)| {
                let x = table.load((at.clamped([i]), j), [1, cols]).cast::<f32>();
                (x, x * gains, (x * x).sum_along(1))
            },
        )?;
        Ok(out)
    }

    /// `old + x * weights'`.
    fn add(self, old: Hidden, x: &Matrix<bf16>, weights: &Matrix<bf16>, gains: &Buffer<bf16>) -> Result<Hidden> {
        let (mut out, (by, tile)) = (self.hidden(x.rows(), weights.rows())?, self.blocking(weights.rows()));
        let inputs = (&old.0, Table(x), Table(weights.t()), Broadcast(gains));
        tile::map(self.stream, tile, inputs, (&mut out.0, &mut out.1, &mut out.2), |at, (old, x, weights, gains)| {
            let x = by.product(x, weights, at) + old;
            (x, x * gains, (x * x).sum_along(1))
        })?;
        Ok(out)
    }

    fn gated(self, x: &Hidden, weights: &Matrix<bf16>) -> Result<Matrix<bf16>> {
        let ((by, [rows, cols]), tables) =
            (self.blocking(weights.rows()), (Table(&x.1), Table(&x.2), Table(weights.t())));
        let mut out = Matrix::uninitialized(self.stream, x.0.rows(), weights.rows() / 2)?;
        tile::map(self.stream, [rows, cols / 2], tables, &mut out, |at, tables| {
            let [gate, value] = self.product(by, tables, at).reshape([rows, cols / 2, 2]).split(2);
            (gate.swish() * value).reshape([rows, cols / 2])
        })?;
        Ok(out)
    }

    pub fn logits(self, x: &Hidden, out: &mut Matrix<f32>) -> Result<()> {
        let head = self.weights.head.as_ref().unwrap_or(&self.weights.embedding);
        let ((by, tile), tables) = (self.blocking(head.rows()), (Table(&x.1), Table(&x.2), Table(head.t())));
        tile::map(self.stream, tile, tables, out, |at, tables| self.product(by, tables, at))
    }

    /// The tokens are whole sequences with these lengths, or the last token of each.
    pub fn run(self, tokens: &Buffer<u32>, lengths: &Buffer<u32>, caches: &mut [Cache]) -> Result<(Hidden, Statuses)> {
        let (Self { stream, weights, .. }, mut statuses) = (self, Vec::new());
        let Weights { sizes: Sizes { heads, groups, head_width, .. }, ref frequencies, .. } = *weights;
        let (batch, len, queries) = (lengths.len(), tokens.len() / lengths.len(), heads * head_width);
        let (by, [rows, cols]) = self.blocking(frequencies.len());

        // Neighbouring columns turn together, and get the cosine and the sine of their angle.
        let mut turns = Matrix::<f16>::uninitialized(stream, tokens.len(), frequencies.len())?;
        tile::map(
            stream,
            [1, 128],
            (Table(lengths), Broadcast(frequencies)),
            &mut turns,
            |[i, j], (lengths, each)| {
                let angle = place(lengths, len, i.cast())[1].cast::<f32>() * each;
                ((j * 128).iota([128]) & 1).eq(0).select(angle.cos(), angle.sin())
            },
        )?;

        let mut x = self.gather(&weights.embedding, tokens, &weights.first_gains)?;
        for (layer, cache) in weights.layers.iter().zip(caches) {
            let mut turned = Matrix::<bf16>::uninitialized(stream, turns.rows(), turns.cols())?;
            let tables = (Table(&x.1), Table(&x.2), Table(layer.qkv.t()));
            let inputs = (tables, &turns, Table(lengths), Atomic(&mut *cache));
            tile::map(stream, [rows, cols], inputs, &mut turned, |[i, j], (tables, turns, lengths, cache)| {
                let pairs = self.product(by, tables, [i, j]).reshape([rows, cols / 2, 2]);
                let ([a, b], [cos, sin]) = (pairs.split(2), turns.reshape([rows, cols / 2, 2]).split(2));
                let turned = (pairs * cos + i.constant(0).iota([2]).eq(0).select(-b, a) * sin).reshape([rows, cols]);
                let [sequence, position] = place(lengths, len, (i * Const(rows as i64)).cast::<u32>().iota([rows, 1]));
                let first = (j * Const(cols as i64) - queries as i64).cast::<i32>();
                first.gt(-(cols as i32)).then(|| cache.or_skip((sequence, position, first.iota([cols]))).store(turned));
                turned
            })?;

            let (shape, new) = ([batch, len, heads, head_width], Attention::new());
            let (options, keys) = if len > 1 { (new.causal(), len) } else { (new.lengths(lengths), cache.shape()[1]) };
            let q = turned.block(.., ..queries)?.reshape(shape)?.swap_axes(1, 2)?;
            let kv =
                cache.as_view().narrow(1, ..keys)?.reshape([batch, keys, 2 * groups, head_width])?.swap_axes(1, 2)?;
            let mut mixed = Matrix::uninitialized(stream, turns.rows(), queries)?;
            let out = mixed.as_view_mut().reshape(shape)?.swap_axes(1, 2)?;
            statuses.push(nn::attention(stream, options, (q, kv.narrow(1, ..groups)?, kv.narrow(1, groups..)?), out)?);

            x = self.add(x, &mixed, &layer.output, &layer.middle_gains)?;
            let gated = self.gated(&x, &layer.gated)?;
            x = self.add(x, &gated, &layer.down, &layer.next_gains)?;
        }
        Ok((x, statuses))
    }
}

/// Batch x positions x the keys and then the values.
pub type Cache = Batch<bf16>;
pub type Statuses = Vec<CacheStatus>;

/// The sequence and the position of a row, if each sequence has `len` rows.
fn place<'e>(lengths: Lookup<'e, u32, 1>, len: usize, row: Value<'e, u32>) -> [Value<'e, u32>; 2] {
    let sequence = row / len as u32;
    [sequence, lengths.get_or([sequence], 0) + row - (sequence + 1) * len as u32]
}
