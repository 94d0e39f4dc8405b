//! cuSPARSE's transposition.

use super::{
    element::{SparseElement, SparseIndex},
    handle,
    pattern::Pattern,
    spgemm::Arrays,
};
use crate::{Buffer, Result, Stream, raw::out};
use cusparse_sys::*;

/// cuSPARSE counts in 32 bits, and does not say how near their end it can go.
const LARGEST: usize = 1 << 30;

/// The arrays of a matrix's transpose, which have yet to be checked. `None` if it is empty or beyond cuSPARSE.
///
/// The stream is not being captured.
pub fn by_cusparse<T: SparseElement, I: SparseIndex>(
    operation: &'static str,
    stream: &Stream,
    (pattern, stored): (&Pattern<I>, &Buffer<T>),
) -> Result<Option<Arrays<T, I>>> {
    let sizes @ [_, cols, entries] = [pattern.shape[0], pattern.shape[1], stored.len()];
    if size_of::<I>() > 4 || !sizes.iter().all(|size| (1..=LARGEST).contains(size)) {
        return Ok(None);
    }
    let (offsets, columns) = (Buffer::uninitialized(stream, cols + 1)?, Buffer::uninitialized(stream, entries)?);
    let values = Buffer::<T>::uninitialized(stream, entries)?;
    let [from_offsets, from_columns] = pattern.accesses();
    let [to_offsets, to_columns] = [&offsets, &columns].map(|indices: &Buffer<I>| indices.as_view().access(true));
    let (from, to) = (stored.as_view().access(false), values.as_view().access(true));
    let mut accesses = vec![from, from_offsets, from_columns, to, to_offsets, to_columns];
    let [rows, cols, entries] = sizes.map(|size| size as i32);
    macro_rules! call {
        ($function:ident, $handle:expr, $last:expr) => {
            $function(
                $handle,
                rows,
                cols,
                entries,
                from.address as _,
                from_offsets.address as _,
                from_columns.address as _,
                to.address as _,
                to_offsets.address as _,
                to_columns.address as _,
                T::DATA_TYPE,
                cusparseAction_t::CUSPARSE_ACTION_NUMERIC,
                cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO,
                cusparseCsr2CscAlg_t::CUSPARSE_CSR2CSC_ALG1,
                $last,
            )
        };
    }
    // SAFETY: the pattern was checked, all six arrays have these sizes and are declared, and so is the buffer.
    unsafe {
        let size = |handle| out(|bytes| call!(cusparseCsr2cscEx2_bufferSize, handle, bytes));
        let buffer = Buffer::<u8>::uninitialized(stream, handle::prepare(operation, stream, &accesses, size)?.max(1))?;
        let room = buffer.as_view().access(true);
        accesses.push(room);
        handle::prepare(operation, stream, &accesses, |handle| call!(cusparseCsr2cscEx2, handle, room.address as _))?;
    }
    Ok(Some((offsets, columns, values)))
}
