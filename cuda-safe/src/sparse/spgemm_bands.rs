//! The product of two sparse matrices, in as many bands of rows as the products of their entries need.

use super::{
    bands::MOST_ENTRIES,
    csr::Csr,
    element::{SparseElement, SparseIndex},
    entries::{self, Entries, Parts, no_entries},
    host::{self, position},
    pattern::{Pattern, index_at, private_copy, row_of},
    spgemm::by_cusparse,
};
use crate::{
    Buffer, Result, Stream, expr,
    ops::{self, Index, Sum, Table},
};
use std::ops::Range;

/// The most products that are sorted at once, unless a single row has more. Each takes about 40 bytes.
const BAND_PRODUCTS: usize = 1 << 28;

/// The shapes fit together, and the stream is not being captured.
pub fn multiply<T: SparseElement, I: SparseIndex>(
    operation: &'static str,
    stream: &Stream,
    a: &Csr<T, I>,
    b: &Csr<T, I>,
) -> Result<Parts<T, I>> {
    let mut bands = Vec::new();
    Multiplication { operation, stream, b }.add_bands(a, MOST_ENTRIES, &mut bands)?;
    if bands.len() == 1 { Ok(bands.remove(0)) } else { stacked(operation, stream, [a.rows(), b.cols()], &bands) }
}

struct Multiplication<'a, T, I> {
    operation: &'static str,
    stream: &'a Stream,
    b: &'a Csr<T, I>,
}

impl<T: SparseElement, I: SparseIndex> Multiplication<'_, T, I> {
    /// Adds `a * b` to `bands`, whole or in halves. cuSPARSE is tried for up to `most` products.
    fn add_bands(&self, a: &Csr<T, I>, most: usize, bands: &mut Vec<Parts<T, I>>) -> Result<()> {
        match self.at_once(a, most) {
            Ok(Some(band)) => bands.push(band),
            Err(error) if !error.is_out_of_memory() || a.rows() == 1 => return Err(error),
            _ => {
                for rows in [0..a.rows() / 2, a.rows() / 2..a.rows()] {
                    self.add_bands(&self.rows_of(a, rows)?, BAND_PRODUCTS, bands)?;
                }
            }
        }
        Ok(())
    }

    /// It is `None` if `a` has to be divided.
    fn at_once(&self, a: &Csr<T, I>, most: usize) -> Result<Option<Parts<T, I>>> {
        let Self { operation, stream, b } = *self;
        let shape = [a.rows(), b.cols()];
        if a.nnz() == 0 {
            return no_entries(stream, shape).map(Some);
        }
        // How many products each entry of `a` and those before it take part in.
        let mut ends = Buffer::<i64>::uninitialized(stream, a.nnz())?;
        ops::scan(stream, Sum, 0, (a.columns(), Table(b.offsets())), &mut ends, |(row, offsets)| {
            index_at(offsets, row.cast::<i64>() + 1) - index_at(offsets, row.cast())
        })?;
        let products = ends.at(a.nnz() - 1)?.to_host(stream)? as usize;
        if products == 0 {
            return no_entries(stream, shape).map(Some);
        }
        if products <= most
            && let Some(arrays) = by_cusparse(operation, stream, a, b)?
        {
            return entries::checked(operation, stream, shape, arrays).map(Some);
        }
        // One row has no more products than `b` has entries, so the indices can count them.
        if products > BAND_PRODUCTS && a.rows() > 1 {
            return Ok(None);
        }
        let mut all = Entries::<T, I>::uninitialized(operation, stream, shape, products)?;
        let inputs =
            (Index::<1>, Table(&ends), a.pattern.tables(), b.pattern.tables(), Table(a.values()), Table(b.values()));
        let outputs = (&mut all.rows, &mut all.columns, &mut all.values);
        ops::map(stream, inputs, outputs, |([product], ends, in_a, in_b, of_a, of_b)| {
            let left = expr::partition_point((0, of_a.shape()[0]), |entry| index_at(ends, entry).le(product));
            let right = index_at(in_b.0, index_at(in_a.1, left) + 1) - index_at(ends, left) + product;
            (row_of(in_a.0, left).cast::<I>(), in_b.1.clamped([right]), of_a.clamped([left]) * of_b.clamped([right]))
        })?;
        all.sort_and_compress(stream).map(Some)
    }

    fn rows_of(&self, a: &Csr<T, I>, rows: Range<usize>) -> Result<Csr<T, I>> {
        let Self { operation, stream, .. } = *self;
        Csr::make(operation, stream, || {
            let offset = |row| a.pattern.offsets.at(row)?.to_host(stream);
            let (first, end) = (offset(rows.start)?, offset(rows.end)?);
            let (entries, mut offsets) =
                (position(first)..position(end), Buffer::uninitialized(stream, rows.len() + 1)?);
            ops::map(stream, a.offsets().slice(rows.start..=rows.end)?, &mut offsets, |offset| offset - first)?;
            let columns = private_copy(operation, stream, a.columns().slice(entries.clone())?.into())?;
            let values = private_copy(operation, stream, a.values().slice(entries)?.into())?;
            Ok((Pattern { shape: [rows.len(), a.cols()], offsets, columns }, values))
        })
    }
}

/// The matrix of this shape that has the bands one below the other.
fn stacked<T: SparseElement, I: SparseIndex>(
    operation: &'static str,
    stream: &Stream,
    shape: [usize; 2],
    bands: &[Parts<T, I>],
) -> Result<Parts<T, I>> {
    let all = bands.iter().map(|(_, values)| values.len()).sum();
    host::check_sizes::<I>(operation, shape, all)?;
    let mut offsets = Buffer::<I>::uninitialized(stream, shape[0] + 1)?;
    let (mut columns, mut values) =
        (Buffer::<I>::uninitialized(stream, all)?, Buffer::<T>::uninitialized(stream, all)?);
    let (mut row, mut entry) = (0, 0);
    for (band, own) in bands {
        let (end, last_row) = (entry + own.len(), row + band.shape[0]);
        ops::map(stream, &band.offsets, offsets.slice_mut(row..=last_row)?, |offset| offset + I::of(entry))?;
        ops::copy(stream, &band.columns, columns.slice_mut(entry..end)?)?;
        ops::copy(stream, own, values.slice_mut(entry..end)?)?;
        (row, entry) = (last_row, end);
    }
    Ok((Pattern { shape, offsets, columns }, values))
}
