//! Chooses how the start of each sorted row is found.

use super::{
    merge::{self, Candidates},
    radix,
    sorter::{Moves, Order, Sortable, Sorter, chunks, rows},
};
use crate::{
    Matrix, Pod, Result, View, ViewMut,
    copy::copy_as,
    element::type_of,
    expr::Integer,
    jit::Template,
    ops::{self, Clamp, Index, Table},
};
use cuda_safe_compiler::parameters::sort::{Groups, LEAST_GROUP, SCANNING_THREADS};

const LONGEST_GROUP: usize = 32 * LEAST_GROUP;

impl Sorter<'_> {
    /// Sorts whole rows.
    pub(crate) fn sort<T: Sortable, P: Pod>(self, moves: Moves<'_, T, P>) -> Result<()> {
        self.sort_by_bits(moves, 8 * size_of::<T>() as u32)
    }

    /// The same, for integers that differ only in their lowest `bits`.
    pub(crate) fn sort_by_bits<T: Sortable, P: Pod>(self, moves: Moves<'_, T, P>, bits: u32) -> Result<()> {
        let ([lines, len], kept) = (moves.keys.shape(), moves.kept());
        if lines == 0 || kept == 0 {
            return Ok(());
        } else if len <= merge::capacity::<T>(len) {
            return merge::sort(self, moves, None);
        } else if kept == len {
            return radix::sort(self, moves, bits.max(1));
        }
        let mut all_keys = moves.sorted_keys.is_some().then(|| self.matrix([lines, len])).transpose()?;
        let mut all_payloads = moves.sorted_payloads.is_some().then(|| self.matrix([lines, len])).transpose()?;
        let (sorted_keys, sorted_payloads) =
            (all_keys.as_mut().map(Matrix::as_view_mut), all_payloads.as_mut().map(Matrix::as_view_mut));
        self.sort_by_bits(Moves { keys: moves.keys, payloads: moves.payloads, sorted_keys, sorted_payloads }, bits)?;
        self.copy_start(all_keys, moves.sorted_keys)?;
        self.copy_start(all_payloads, moves.sorted_payloads)
    }

    fn copy_start<T: Pod>(self, all: Option<Matrix<T>>, out: Option<ViewMut<'_, T, 2>>) -> Result<()> {
        let Some((all, out)) = all.zip(out) else { return Ok(()) };
        copy_as(self.operation, self.stream, all.block(.., ..out.cols())?, out)
    }

    /// The start of each sorted row, and its indices. It sorts little more than that.
    pub(crate) fn top<T: Sortable, I: Integer>(
        self,
        keys: View<'_, T, 2>,
        sorted_keys: Option<ViewMut<'_, T, 2>>,
        indices: Option<ViewMut<'_, I, 2>>,
    ) -> Result<()> {
        let moves = Moves { keys, payloads: None, sorted_keys, sorted_payloads: indices };
        let ([lines, len], kept, capacity) = (keys.shape(), moves.kept(), merge::capacity::<T>(keys.cols()));
        let held = capacity / (kept + 1);
        if lines == 0 || kept == 0 || len <= capacity || held < LEAST_GROUP && len / kept < 4 * LEAST_GROUP {
            return self.sort(moves);
        }
        // With this length, there are about as many groups as candidates.
        let balanced = (len / kept).isqrt().next_power_of_two().clamp(LEAST_GROUP, LONGEST_GROUP);
        let group_len = if held < LEAST_GROUP { balanced } else { balanced.min(1 << held.ilog2()) };
        // The kernels trust these numbers, so they come from a temporary, which no graph can change meanwhile.
        let mut groups = self.matrix::<u64>([lines, kept])?;
        self.top(self.first_of_groups(keys, group_len)?.as_view(), None, Some(groups.as_view_mut()))?;
        if held >= LEAST_GROUP {
            return merge::sort(self, moves, Some(Candidates { groups: groups.as_view(), group_len }));
        }

        // The candidates are gathered in their order, so that a stable sort keeps the rule for ties.
        let (mut ordered, whole) = (self.matrix([lines, kept])?, kept * group_len);
        let numbers = Moves::<u64, u8> {
            keys: groups.as_view(),
            payloads: None,
            sorted_keys: Some(ordered.as_view_mut()),
            sorted_payloads: None,
        };
        Self { order: Order::Ascending, ..self }.sort_by_bits(numbers, (len / group_len).ilog2() + 1)?;
        let mut places = self.matrix::<u64>([lines, whole + len % group_len])?;
        ops::map(self.stream, (Index, Table(&ordered)), &mut places, |([line, at], ordered)| {
            let group = ordered.get_or([line, at >> group_len.ilog2()], (len / group_len) as u64);
            (group << group_len.ilog2()) + (at.cast::<u64>() & (group_len as u64 - 1))
        })?;
        let (candidates, ()) = ops::gather_new(self.stream, Clamp, 1, keys, &places)?;
        let mut indices = self.matrix::<I>(places.shape())?;
        ops::map(self.stream, &places, &mut indices, |place| place.cast::<I>())?;
        self.sort(Moves { keys: candidates.as_view(), payloads: Some(indices.as_view()), ..moves })
    }

    fn first_of_groups<T: Sortable>(self, keys: View<'_, T, 2>, group_len: usize) -> Result<Matrix<T>> {
        let firsts = self.matrix([keys.rows(), keys.cols() / group_len])?;
        let chunks = chunks(keys.shape(), LEAST_GROUP * SCANNING_THREADS, usize::MAX);
        let parameters = Groups {
            keys: self.keys(keys),
            chunks,
            firsts: rows(firsts.as_view()),
            log_group: group_len.ilog2() as i32,
        };
        let kernel = Template::new("select", format!("first_of_groups<{}>", type_of::<T>().name()), SCANNING_THREADS);
        let (accesses, blocks) =
            ([keys.access(false), firsts.as_view().access(true)], keys.rows() * chunks.count.value as usize);
        // SAFETY: each block reads one tile of a row, and writes an element for each whole group in that.
        unsafe { kernel.launch(self.operation, self.stream, &accesses, blocks, &parameters) }?;
        Ok(firsts)
    }
}
