//! Launches `merge_sort.cuh`.

use super::sorter::{Moves, Sortable, Sorter, rows};
use crate::{Pod, Result, View, element::type_of, jit::Template};
use cuda_safe_compiler::parameters::sort::MergeSort;

/// How many threads a block has, and how many entries each of those.
type Block = [usize; 2];

/// For rows of this length: the type of an entry, the block that does the most work, and the one that ends soonest.
fn blocks<T>(len: usize) -> (&'static str, Block, Block) {
    match size_of::<T>() <= 4 && len < u32::MAX as usize {
        true => ("NarrowEntry", [256, 17], [512, 9]),
        false => ("WideEntry", [256, 9], [256, 9]),
    }
}

/// How many elements of such a row a block can sort.
pub(super) fn capacity<T>(len: usize) -> usize {
    blocks::<T>(len).1.iter().product()
}

/// The groups of each row that can have its first elements. There are as many as are kept, and each number is that of
/// a whole group. Together with one more they fit the [`capacity`].
pub(super) struct Candidates<'a> {
    pub groups: View<'a, u64, 2>,
    pub group_len: usize,
}

/// For outputs that have elements. Without `candidates`, a row fits the [`capacity`].
pub(super) fn sort<T: Sortable, P: Pod>(
    call: Sorter<'_>,
    moves: Moves<'_, T, P>,
    candidates: Option<Candidates<'_>>,
) -> Result<()> {
    let ([lines, len], kept) = (moves.keys.shape(), moves.kept());
    let count = candidates.as_ref().map_or(len, |some| kept * some.group_len + len % some.group_len);
    let (entry, thorough, quick) = blocks::<T>(len);
    assert!(count <= capacity::<T>(len) && kept <= count, "a block holds a line");
    let is_few = lines * count <= call.stream.device().multiprocessors() * capacity::<T>(len);
    let [threads, each] = if is_few || count <= 2 * quick[1] { quick } else { thorough };
    let needed = count.div_ceil(each).next_power_of_two();
    // With a whole block, a line of which few are kept can take a short cut.
    let log_lanes = if is_few && needed > 32 { threads } else { needed }.ilog2();

    let ([payloads, sorted_keys, sorted_payloads], mut accesses) = (moves.rows(), moves.accesses());
    accesses.extend(candidates.as_ref().map(|some| some.groups.access(false)));
    let parameters = MergeSort {
        keys: call.keys(moves.keys),
        payloads,
        sorted_keys,
        sorted_payloads,
        groups: candidates.as_ref().map(|some| rows(some.groups)).unwrap_or_default(),
        log_group: candidates.as_ref().map_or(0, |some| some.group_len.ilog2() as i32),
        candidates: count as i32,
        kept: kept as i32,
        log_lanes: log_lanes as i32,
        payload_bytes: if moves.sorted_payloads.is_some() { size_of::<P>() as i32 } else { 0 },
    };
    let function = format!("merge_sort<{}, {entry}, {threads}, {each}>", type_of::<T>().name());
    let kernel = Template { resident_blocks: 1024 / threads, ..Template::new("merge_sort", function, threads) };
    // SAFETY: the kernel reads rows of the inputs at indices below their length, which is what `Candidates` promises of
    // the groups, and writes the first `kept` of each row of the outputs. All are declared.
    unsafe { kernel.launch(call.operation, call.stream, &accesses, lines.div_ceil(threads >> log_lanes), &parameters) }
}
