//! Finds the elements at some ranks of each row, and launches `select.cuh` for that.

use super::{
    merge,
    sorter::{Moves, Sortable, Sorter, chunks},
};
use crate::{Buffer, Matrix, Result, View, element::type_of, jit::Template};
use cuda_safe_compiler::parameters::{
    grid::Divisor,
    sort::{Chunks, MOST_PAIRS, SCANNING_THREADS, SELECTED_BITS, Select, SelectStage, Selection},
};

/// A block takes a multiple of this many elements.
const TILE: usize = 1 << 14;

const RESIDENT_BLOCKS: usize = 6;

/// Some columns of a matrix's sorted rows.
pub(super) struct Ranked<T> {
    pub elements: Matrix<T>,
    /// For each pair of ranks that was asked for, its columns in `elements`.
    pub columns: Vec<[usize; 2]>,
}

impl Sorter<'_> {
    /// For a matrix that has elements, and ranks within its rows. If it `spreads_nan`, a row with a NaN ends with one.
    pub(super) fn ranked<T: Sortable>(
        self,
        keys: View<'_, T, 2>,
        ranks: &[[usize; 2]],
        spreads_nan: bool,
    ) -> Result<Ranked<T>> {
        let ([lines, len], pairs) = (keys.shape(), ranks.len());
        if len <= merge::capacity::<T>(len) || pairs > MOST_PAIRS {
            let mut elements = self.matrix([lines, len])?;
            self.sort(Moves::<T, u8> {
                keys,
                payloads: None,
                sorted_keys: Some(elements.as_view_mut()),
                sorted_payloads: None,
            })?;
            return Ok(Ranked { elements, columns: ranks.to_vec() });
        }

        let chunks = chunks([lines * pairs, len], TILE, 2 * RESIDENT_BLOCKS * self.stream.device().multiprocessors());
        let (elements, tasks, count) = (self.matrix([lines, 2 * pairs])?, lines * pairs, chunks.count.value as usize);
        let words = if count > 1 { tasks * size_of::<Selection>() / 8 } else { 1 };
        let selections = Buffer::<u64>::allocate(self.operation, self.stream, words, count > 1)?;
        let parameters = Select {
            keys: self.keys(keys),
            chunks,
            ranks: std::array::from_fn(|pair| ranks.get(pair).map_or([0; 2], |ranks| ranks.map(|rank| rank as u64))),
            selections: selections.as_view().address,
            selected: elements.as_view().address,
            pairs: Divisor::new(pairs),
            stage: SelectStage::AllPasses,
            known_bits: 0,
            spreads_nan: spreads_nan.into(),
        };
        let kernel = Template {
            resident_blocks: RESIDENT_BLOCKS,
            ..Template::new("select", format!("select_ranks<{}>", type_of::<T>().name()), SCANNING_THREADS)
        };
        let accesses = [keys.access(false), selections.as_view().access(true), elements.as_view().access(true)];
        let launch = |parameters: Select| {
            // SAFETY: each block reads a chunk of a row. It reaches the two elements of its task, and outside
            // `AllPasses` the task's `Selection`.
            unsafe {
                kernel.launch(
                    self.operation,
                    self.stream,
                    &accesses,
                    tasks * parameters.chunks.count.value as usize,
                    &parameters,
                )
            }
        };
        if count == 1 {
            launch(parameters)?;
        } else {
            let whole = Chunks { len, count: Divisor::new(1) };
            for known_bits in (0..8 * size_of::<T>() as i32).step_by(SELECTED_BITS) {
                launch(Select { stage: SelectStage::AddCounts, known_bits, ..parameters })?;
                launch(Select { stage: SelectStage::ReadCounts, known_bits, chunks: whole, ..parameters })?;
            }
        }
        Ok(Ranked { elements, columns: (0..pairs).map(|pair| [2 * pair, 2 * pair + 1]).collect() })
    }
}
