//! Divides a matrix that has too many entries for cuSPARSE's products into bands, which are multiplied in turn.

use super::{
    element::{SparseElement, SparseIndex},
    pattern::{Pattern, row_of},
};
use crate::{
    Access, Buffer, Result, Stream, VectorRef,
    ops::{self, Grid, Table},
};
use std::ops::Range;

/// Nearer to 2^31 entries than this, cuSPARSE gives an internal error whatever the type of the indices (CUSPARSE-2153).
pub const MOST_ENTRIES: usize = (1 << 31) - (1 << 20);

const BAND_ENTRIES: usize = 1 << 30;

/// A run of entries, and the rows that it touches. Its first and last row may go on in its neighbours.
pub struct Band<I> {
    pub rows: Range<usize>,
    entries: Range<usize>,
    /// Of its rows, counted from its first entry.
    offsets: Buffer<I>,
}

/// There are none if cuSPARSE takes the whole matrix. It may wait for the stream.
pub fn of<I: SparseIndex>(stream: &Stream, pattern: &Pattern<I>) -> Result<Vec<Band<I>>> {
    let all = pattern.columns.len();
    let band = |start: usize| {
        let entries = start..all.min(start + BAND_ENTRIES);
        let (first, len) = (start as i64, entries.len() as i64);
        let ends = ops::map_new(stream, (Grid([2]), Table(&pattern.offsets)), |([end], offsets)| {
            row_of(offsets, end * (len - 1) + first)
        })?;
        let ends = ends.to_vec(stream)?;
        // A dense operand's part stays aligned to 16 bytes.
        let rows = ends[0] as usize / 4 * 4..ends[1] as usize + 1;
        let mut offsets = Buffer::<I>::uninitialized(stream, rows.len() + 1)?;
        ops::map(stream, pattern.offsets.slice(rows.start..=rows.end)?, &mut offsets, |offset| {
            (offset.cast::<i64>() - first).clamp(0, len).cast::<I>()
        })?;
        Ok(Band { rows, entries, offsets })
    };
    (0..if all > MOST_ENTRIES { all } else { 0 }).step_by(BAND_ENTRIES).map(band).collect()
}

/// A whole matrix or one of its bands, as cuSPARSE is given it.
#[derive(Clone, Copy)]
pub struct Arrays<'a, T, I> {
    pub shape: [usize; 2],
    pub offsets: VectorRef<'a, I>,
    pub columns: VectorRef<'a, I>,
    pub values: VectorRef<'a, T>,
}

impl<'a, T: SparseElement, I: SparseIndex> Arrays<'a, T, I> {
    #[inline]
    pub fn whole(pattern: &'a Pattern<I>, values: &'a Buffer<T>) -> Self {
        let Pattern { shape, offsets, columns } = pattern;
        Self { shape: *shape, offsets: offsets.as_view(), columns: columns.as_view(), values: values.as_view() }
    }

    /// For the arrays of the whole matrix that the band was made from.
    pub fn band(self, Band { rows, entries, offsets }: &'a Band<I>) -> Result<Self> {
        let (columns, values) = (self.columns.narrow(0, entries.clone())?, self.values.narrow(0, entries.clone())?);
        Ok(Self { shape: [rows.len(), self.shape[1]], offsets: offsets.as_view(), columns, values })
    }

    #[inline]
    pub fn accesses(self) -> [Access<'a>; 3] {
        [self.offsets.access(false), self.columns.access(false), self.values.access(false)]
    }
}
