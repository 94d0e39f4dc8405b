//! Where a matrix has its entries: the check of that on the device, and searches in it from fused kernels.

use super::{element::SparseIndex, host};
use crate::{
    Access, Bool, Buffer, Pod, Result, Scalar, Stream, View,
    copy::row_major_copy,
    error::refusal,
    expr::{Lookup, Value, partition_point},
    ops::{self, Any, Index, Max, Skip, Table},
};
use cuda_safe_compiler::trace::Literal;

/// The offsets rise from 0 to the number of columns stored. Those are in range, and rise along each row.
///
/// Only code that has just made the buffers writes them, and never in a capture. So cuSPARSE can trust them.
pub struct Pattern<I> {
    pub shape: [usize; 2],
    pub offsets: Buffer<I>,
    pub columns: Buffer<I>,
}

/// An index in a fused kernel.
pub type Place<'e> = Value<'e, i64>;

/// `indices[place]`, or 0 outside.
pub fn index_at<'e, I: SparseIndex>(indices: Lookup<'e, I, 1>, place: Place<'e>) -> Place<'e> {
    indices.get_or([place], place.literal::<I>(0)).cast()
}

/// The row that has this entry.
pub fn row_of<'e, I: SparseIndex>(offsets: Lookup<'e, I, 1>, entry: Place<'e>) -> Place<'e> {
    partition_point((0, offsets.shape()[0] - 1), |row| index_at(offsets, row + 1).le(entry))
}

/// The first entry of `row` that is not to the left of `column`, or else the row's end; and that end.
pub fn search<'e, I: SparseIndex>(
    (offsets, columns): (Lookup<'e, I, 1>, Lookup<'e, I, 1>),
    [row, column]: [Place<'e>; 2],
) -> [Place<'e>; 2] {
    let [start, end] = [row, row + 1].map(|row| index_at(offsets, row));
    [partition_point(start..end, |entry| index_at(columns, entry).lt(column)), end]
}

/// A copy that nobody else can write.
pub fn private_copy<X: Pod>(operation: &'static str, stream: &Stream, view: View<'_, X, 1>) -> Result<Buffer<X>> {
    view.access(false).check_device(operation, stream.device())?;
    Ok(row_major_copy(operation, stream, view)?.into_buffer())
}

impl<I: SparseIndex> Pattern<I> {
    pub fn empty(stream: &Stream, shape: [usize; 2]) -> Result<Self> {
        Ok(Self { shape, offsets: Buffer::zeros(stream, shape[0] + 1)?, columns: Buffer::zeros(stream, 0)? })
    }

    pub fn accesses(&self) -> [Access<'_>; 2] {
        [&self.offsets, &self.columns].map(|indices| indices.as_view().access(false))
    }

    pub fn tables(&self) -> (Table<&Buffer<I>>, Table<&Buffer<I>>) {
        (Table(&self.offsets), Table(&self.columns))
    }
}

/// The row of each of the `entries`, for offsets that have been checked.
pub fn rows_of_entries<I: SparseIndex>(stream: &Stream, offsets: &Buffer<I>, entries: usize) -> Result<Buffer<I>> {
    let mut rows = Buffer::<I>::uninitialized(stream, entries)?;
    ops::map(stream, (Index::<1>, Table(offsets)), &mut rows, |([entry], table)| row_of(table, entry).cast::<I>())?;
    Ok(rows)
}

/// [`host::check_csr`] on the device, in one pass over each array. Only bad arrays come to the host, for the message.
pub fn check<I: SparseIndex>(
    operation: &'static str,
    stream: &Stream,
    [rows, cols]: [usize; 2],
    offsets: &Buffer<I>,
    columns: &Buffer<I>,
) -> Result<bool> {
    const SORTED: u8 = 0;
    const UNSORTED: u8 = 1;
    const BAD: u8 = 2;
    let entries = I::of(columns.len());
    let has_bad_offsets: bool =
        ops::reduce_to_host(stream, Any, (offsets, Index::<1>, Table(offsets)), |(offset, [row], offsets)| {
            let is_wrong_end = (row.eq(0) & offset.ne(I::ZERO)) | (row.eq(rows as i64) & offset.ne(entries));
            is_wrong_end | offset.gt(offsets.get_or([row + 1], entries))
        })?;
    let worst: u8 = if has_bad_offsets {
        BAD
    } else if columns.is_empty() {
        SORTED
    } else {
        let (yes, mut starts) = (Scalar::new(stream, Bool::from(true))?, Buffer::<Bool>::zeros(stream, columns.len())?);
        ops::scatter(stream, Skip, 0, yes.as_view().broadcast([rows + 1])?, offsets, &mut starts)?;
        let inputs = (columns, &starts, Index::<1>, Table(columns));
        ops::reduce_to_host(stream, Max, inputs, |(column, is_start, [entry], columns)| {
            let order = (is_start | column.gt(columns.clamped([entry - 1]))).select::<u8>(SORTED, UNSORTED);
            (column.lt(I::ZERO) | column.ge(I::of(cols))).select::<u8>(BAD, order)
        })?
    };
    if worst == BAD {
        host::check_csr(operation, cols, &offsets.to_vec(stream)?, &columns.to_vec(stream)?)?;
        return Err(refusal!(Argument, operation, "the offsets or the columns are out of range"));
    }
    Ok(worst == SORTED)
}
