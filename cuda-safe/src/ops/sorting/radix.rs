//! Launches the passes of `radix_sort.cuh`.

use super::sorter::{Moves, Sortable, Sorter, bits_of, chunks, rows};
use crate::{
    Matrix, Pod, Result, View, ViewMut,
    element::type_of,
    expr::Integer,
    jit::Template,
    ops::{self, InPlace, Sum},
};
use cuda_safe_compiler::parameters::sort::{Chunks, DIGITS, RadixPass, SCANNING_THREADS};

/// Sorts whole rows by the lowest `bits` of their keys, of which there is at least one.
pub(super) fn sort<T: Sortable, P: Pod>(call: Sorter<'_>, moves: Moves<'_, T, P>, bits: u32) -> Result<()> {
    match (u32::try_from(moves.keys.cols()), moves.payloads) {
        (Ok(_), None) if size_of::<P>() > 4 => sort_as::<u32, T, u32, P>(call, moves, None, bits),
        (Ok(_), payloads) => sort_as::<u32, T, P, P>(call, moves, payloads, bits),
        (Err(_), payloads) => sort_as::<u64, T, P, P>(call, moves, payloads, bits),
    }
}

/// The launches of one sort. `W` counts the elements of a row.
struct Passes<'a, W> {
    call: Sorter<'a>,
    /// How many threads a block has, how many elements each of those, and the block's shared memory.
    block: [usize; 3],
    chunks: Chunks,
    counts: Matrix<W>,
}

/// Until the last pass, the `payloads` or the indices are carried as `P`.
fn sort_as<W: Integer, T: Sortable, P: Pod, Q: Pod>(
    call: Sorter<'_>,
    moves: Moves<'_, T, Q>,
    payloads: Option<View<'_, P, 2>>,
    bits: u32,
) -> Result<()> {
    let Moves { keys, mut sorted_keys, sorted_payloads, .. } = moves;
    let (shape, count, is_carrying) = (keys.shape(), bits.div_ceil(u8::BITS) as usize, sorted_payloads.is_some());
    let mut passes = Passes::<W>::new(call, shape, [size_of::<T>(), usize::from(is_carrying) * size_of::<P>()])?;
    // The passes before the last write two places in turn. The output can be the one that the last does not read.
    let (mut spare_keys, mut spare_payloads) = ([None, None], [None, None]);
    for turn in 0..2.min(count - 1) {
        spare_keys[turn] = (turn == 0 || sorted_keys.is_none()).then(|| call.matrix::<T>(shape)).transpose()?;
        spare_payloads[turn] = is_carrying.then(|| call.matrix::<P>(shape)).transpose()?;
    }
    let (mut keys, mut payloads) = (keys, payloads);
    let output = sorted_keys.as_mut().map(|out| out.0);
    for byte in 0..count - 1 {
        let turn = (count - byte) % 2;
        let next_keys = spare_keys[turn].as_ref().map(Matrix::as_view).or(output);
        let next_payloads = spare_payloads[turn].as_ref().map(Matrix::as_view);
        passes.run(byte, (keys, payloads), (next_keys.map(ViewMut), next_payloads.map(ViewMut)))?;
        (keys, payloads) = (next_keys.expect("each turn has a place for the keys"), next_payloads);
    }
    passes.run(count - 1, (keys, payloads), (sorted_keys, sorted_payloads))
}

impl<'a, W: Integer> Passes<'a, W> {
    /// For keys and payloads of these `sizes`.
    fn new(call: Sorter<'a>, shape: [usize; 2], sizes: [usize; 2]) -> Result<Self> {
        let registers: usize = sizes.iter().map(|size| size.div_ceil(4)).sum();
        // A longer chunk writes longer runs, and a thread takes what its registers hold.
        let (threads, mut each) = (DIGITS, [32, 44, 30, 20][registers - 1]);
        let bytes =
            |each: usize| DIGITS * (size_of::<W>() + threads / 8) + DIGITS / 8 + threads * each * (sizes[0] + sizes[1]);
        while bytes(each) > call.stream.device().max_shared_bytes() && each > 1 {
            each /= 2;
        }
        let chunks = chunks(shape, threads * each, usize::MAX);
        let counts = call.matrix([shape[0], DIGITS * chunks.count.value as usize])?;
        Ok(Self { call, block: [threads, each, bytes(each)], chunks, counts })
    }

    /// The views have the shape of the sort. There is an output of keys, or of payloads, or of both.
    fn run<T: Sortable, P: Pod, Q: Pod>(
        &mut self,
        byte: usize,
        (keys, payloads): (View<'_, T, 2>, Option<View<'_, P, 2>>),
        (sorted_keys, sorted_payloads): (Option<ViewMut<'_, T, 2>>, Option<ViewMut<'_, Q, 2>>),
    ) -> Result<()> {
        let Self {
            call: call @ Sorter { operation, stream, .. }, block: [threads, each, shared_bytes], chunks, ..
        } = *self;
        let (is_carrying, blocks) = (sorted_payloads.is_some(), keys.rows() * chunks.count.value as usize);
        let moves = Moves { keys, payloads: None, sorted_keys, sorted_payloads };
        let ([_, sorted_keys, sorted_payloads], mut accesses) = (moves.rows(), moves.accesses());
        let parameters = RadixPass {
            keys: call.keys(keys),
            chunks,
            counts: rows(self.counts.as_view()),
            payloads: payloads.map(rows).unwrap_or_default(),
            sorted_keys,
            sorted_payloads,
            byte: byte as i32,
        };
        let types = format!("{}, {}", type_of::<T>().name(), bits_of::<W>());
        let counter = Template::new("radix_sort", format!("count_digits<{types}>"), SCANNING_THREADS);
        let counted = [keys.access(false), self.counts.as_view().access(true)];
        // SAFETY: each block reads its chunk of the keys, and writes its own count for each digit.
        unsafe { counter.launch(operation, stream, &counted, blocks, &parameters) }?;
        ops::scan(stream, Sum, 1, InPlace, &mut self.counts, |count| count)?;

        let function =
            format!("move_by_digit<{types}, {is_carrying}, {}, {}, {threads}, {each}>", bits_of::<P>(), bits_of::<Q>());
        let mover = Template {
            header: "radix_sort",
            function,
            threads,
            resident_blocks: if size_of::<T>() <= 4 && !is_carrying { 3 } else { 2 },
            shared_bytes,
        };
        accesses.extend(payloads.map(|view| view.access(false)));
        // SAFETY: the kernel writes each element of a row to a place that it has checked to be in that row of the outputs.
        // The shared memory is that of the kernel's struct.
        unsafe {
            mover.launch(
                operation,
                stream,
                &[&accesses[..], &[self.counts.as_view().access(false)]].concat(),
                blocks,
                &parameters,
            )
        }
    }
}
