//! Triplets on the device, and the way from them to CSR. cuSPARSE's own sorts take no 64-bit indices.

use super::{
    element::{SparseElement, SparseIndex},
    host,
    pattern::{self, Pattern, index_at},
};
use crate::{
    Buffer, Result, Stream,
    error::refusal,
    expr::{self, Stored},
    ops::{
        self, Any, Ascending, Clamp, Index, Skip, Sum, Table,
        sorting::sorter::{Moves, Sorter},
    },
};

/// A pattern, and a value for each of its entries.
pub type Parts<T, I> = (Pattern<I>, Buffer<T>);

/// The buffers have one length, which fits `I`.
pub struct Entries<T, I> {
    pub shape: [usize; 2],
    pub rows: Buffer<I>,
    pub columns: Buffer<I>,
    pub values: Buffer<T>,
}

pub fn no_entries<T: SparseElement, I: SparseIndex>(stream: &Stream, shape: [usize; 2]) -> Result<Parts<T, I>> {
    Ok((Pattern::empty(stream, shape)?, Buffer::zeros(stream, 0)?))
}

fn gathered<X: Stored, I: SparseIndex>(stream: &Stream, from: &Buffer<X>, order: &Buffer<I>) -> Result<Buffer<X>> {
    Ok(ops::gather_new(stream, Clamp, 0, from, order)?.0.into_buffer())
}

/// The order that sorts `keys`, which are below `end`. Among equal ones it keeps an `earlier` order.
fn order_by<I: SparseIndex>(
    stream: &Stream,
    keys: &Buffer<I>,
    end: usize,
    earlier: Option<&Buffer<I>>,
) -> Result<Buffer<I>> {
    let moved = earlier.map(|order| gathered(stream, keys, order)).transpose()?;
    let mut order = Buffer::uninitialized(stream, keys.len())?;
    let moves = Moves {
        keys: moved.as_ref().unwrap_or(keys).as_view().into_row(),
        payloads: earlier.map(|order| order.as_view().into_row()),
        sorted_keys: None,
        sorted_payloads: Some(order.as_view_mut().into_row()),
    };
    let sorter = Sorter { operation: "sort", stream, order: Ascending };
    sorter.sort_by_bits(moves, usize::BITS - (end - 1).leading_zeros()).map(|()| order)
}

impl<T: SparseElement, I: SparseIndex> Entries<T, I> {
    pub fn uninitialized(operation: &'static str, stream: &Stream, shape: [usize; 2], len: usize) -> Result<Self> {
        host::check_sizes::<I>(operation, shape, len)?;
        let (rows, columns) = (Buffer::uninitialized(stream, len)?, Buffer::uninitialized(stream, len)?);
        Ok(Self { shape, rows, columns, values: Buffer::uninitialized(stream, len)? })
    }

    /// [`host::check_triplets`] on the device.
    pub fn check(&self, operation: &'static str, stream: &Stream) -> Result<()> {
        let [rows, cols] = self.shape.map(I::of);
        let is_bad: bool = ops::reduce_to_host(stream, Any, (&self.rows, &self.columns), |(row, column)| {
            row.lt(I::ZERO) | row.ge(rows) | column.lt(I::ZERO) | column.ge(cols)
        })?;
        if is_bad {
            host::check_triplets(operation, self.shape, &self.rows.to_vec(stream)?, &self.columns.to_vec(stream)?)?;
            return Err(refusal!(OutOfBounds, operation, "an entry is outside the matrix"));
        }
        Ok(())
    }

    /// For entries in range, in any order.
    pub fn sort_and_compress(self, stream: &Stream) -> Result<Parts<T, I>> {
        self.sorted(stream, true)?.compress(stream)
    }

    /// By row, and within a row by column or else as they are.
    pub fn sorted(self, stream: &Stream, by_column_too: bool) -> Result<Self> {
        let Self { shape, rows, columns, values } = &self;
        if values.is_empty() {
            return Ok(self);
        }
        let by_column = by_column_too.then(|| order_by(stream, columns, shape[1], None)).transpose()?;
        let order = order_by(stream, rows, shape[0], by_column.as_ref())?;
        let (rows, columns) = (gathered(stream, rows, &order)?, gathered(stream, columns, &order)?);
        Ok(Self { shape: *shape, rows, columns, values: gathered(stream, values, &order)? })
    }

    /// For entries that are in range and sorted. Repeats are added up.
    pub fn compress(self, stream: &Stream) -> Result<Parts<T, I>> {
        let Self { shape, rows, mut columns, mut values } = self;
        let len = values.len();
        if len == 0 {
            return no_entries(stream, shape);
        }
        // Each entry's place, once the repeats are gone.
        let mut places = Buffer::<I>::uninitialized(stream, len)?;
        ops::scan(
            stream,
            Sum,
            0,
            (Index::<1>, Table(&rows), Table(&columns)),
            &mut places,
            |([entry], rows, columns)| {
                let changes = [rows, columns].map(|table| table.clamped([entry]).ne(table.clamped([entry - 1])));
                (changes[0] | changes[1]).cast::<I>()
            },
        )?;
        let mut offsets = Buffer::<I>::uninitialized(stream, shape[0] + 1)?;
        ops::map(stream, (Index::<1>, Table(&rows), Table(&places)), &mut offsets, |([row], rows, places)| {
            let start = expr::partition_point((0, rows.shape()[0]), |entry| index_at(rows, entry).lt(row));
            start.eq(0).select::<i64>(start, index_at(places, start - 1) + 1).cast::<I>()
        })?;
        let distinct = host::position(places.at(len - 1)?.to_host(stream)?) + 1;
        if distinct < len {
            let (mut kept, mut sums) = (Buffer::uninitialized(stream, distinct)?, Buffer::zeros(stream, distinct)?);
            ops::scatter(stream, Skip, 0, &columns, &places, &mut kept)?;
            ops::scatter_add(stream, Skip, 0, &values, &places, &mut sums)?;
            // Entries that do not repeat are copied, which keeps the sign of -0 and the payload of a NaN.
            let mut single = Buffer::<i64>::uninitialized(stream, len)?;
            ops::map(stream, (Index::<1>, Table(&places)), &mut single, |([entry], places)| {
                let place = index_at(places, entry);
                let is_first = entry.eq(0) | index_at(places, entry - 1).ne(place);
                let is_last = entry.eq(len as i64 - 1) | index_at(places, entry + 1).ne(place);
                (is_first & is_last).select::<i64>(place, i64::MAX)
            })?;
            ops::scatter(stream, Skip, 0, &values, &single, &mut sums)?;
            (columns, values) = (kept, sums);
        }
        Ok((Pattern { shape, offsets, columns }, values))
    }
}

/// Checks CSR arrays that nobody else can write and whose lengths are right, and sorts them if they need it.
pub fn checked<T: SparseElement, I: SparseIndex>(
    operation: &'static str,
    stream: &Stream,
    shape: [usize; 2],
    (offsets, columns, values): (Buffer<I>, Buffer<I>, Buffer<T>),
) -> Result<Parts<T, I>> {
    if pattern::check(operation, stream, shape, &offsets, &columns)? {
        return Ok((Pattern { shape, offsets, columns }, values));
    }
    let rows = pattern::rows_of_entries(stream, &offsets, columns.len())?;
    Entries { shape, rows, columns, values }.sort_and_compress(stream)
}
