//! Shares out registers and shared memory, and puts the nodes' code together into a kernel and its launch.

use super::kernel::{Described, Kernel, MAX_REGISTERS, SHARED_ALIGNMENT};
use crate::{
    emit::{Source, emit},
    ir::{Id, Instructions, Op},
    lower::{
        launch::{FOR_HOPPER, Parameters},
        lowering::Lowering,
    },
    refusal::{Result, ensure},
};

/// Of a ring.
const MOST_SLOTS: usize = 8;

/// With fewer, a ring is not worth a second block on the multiprocessor.
const ENOUGH_SLOTS: usize = 4;

/// A thread whose tiles take this many registers gets those that the producers do not need.
const MANY_REGISTERS: usize = 64;

/// The blocks of a matrix product that run together take this many rows of tiles, so that they share their factors.
const ROWS_TOGETHER: usize = 16;

pub fn lower(call: &mut Lowering, described: &Described) -> Result<()> {
    let mut kernel = Kernel::new(call, described)?;
    kernel.choose_bulk_loads();
    kernel.prefer();
    let registers = kernel.held_registers()?;
    kernel.write_nodes()?;
    kernel.await_bulk_loads();
    kernel.sink_inputs();
    let (mut parameters, tiles) =
        (kernel.parameters(), kernel.grid.iter().fold(1usize, |all, &count| all.saturating_mul(count)));
    ensure!(tiles < 1 << 31, TooLarge, "it has {tiles} tiles, more than a grid has blocks");
    parameters.fields.push(format!("u32 tiles, grid[{}];", kernel.grid.len().max(1)));
    [tiles]
        .iter()
        .chain(if kernel.grid.is_empty() { &[1][..] } else { &kernel.grid })
        .for_each(|&count| _ = parameters.push(count as u32));
    let is_idle = tiles == 0 || kernel.slice.0.is_empty();
    let (source, launch) = kernel.assemble(registers, tiles)?;
    if is_idle { Ok(()) } else { call.launch_with(&source, parameters, launch) }
}

impl Kernel<'_> {
    /// The most registers that the state of loops, or a product, takes at one time.
    fn held_registers(&self) -> Result<usize> {
        let size = |id: Id| (self.layout_of(id).len() * self.expression.node(id).of().size()).div_ceil(4);
        let state = |(opener, _): (Id, _)| {
            let writes = self
                .slice
                .with(Op::Write)
                .filter(|&(id, _)| self.is_variable_access(id) && self.expression.scopes(id).next() == Some(opener));
            writes.map(|(_, node)| size(node.fields()[0])).sum::<usize>()
        };
        let products = self.multiplications().map(|(id, _)| size(id));
        let (most, threads) = (self.slice.with(Op::Loop).map(state).chain(products).max().unwrap_or(0), self.threads());
        ensure!(
            most < MAX_REGISTERS,
            TooLarge,
            "its sums and the state of its loops take {most} registers in each of {threads} threads, and a thread has {MAX_REGISTERS}; use smaller tiles"
        );
        Ok(most)
    }

    /// The tensor maps, and the views that are no tables.
    fn parameters(&self) -> Parameters {
        let mut parameters = Parameters::with_maps(self.tensor_maps());
        let mut own =
            Vec::from_iter(self.windows.values().filter(|window| self.expression.object(window.operand).is_none()));
        own.sort_by_key(|window| window.operand);
        own.dedup_by_key(|window| window.operand);
        for window in own {
            let start = self.call.operands[window.operand].start;
            parameters.fields.push(format!("Object<{}> object{};", window.axes.len(), window.operand));
            parameters.push_operand(start.address, start);
            window.axes.iter().for_each(|axis| _ = parameters.push(axis.size));
            window
                .axes
                .iter()
                .for_each(|axis| _ = parameters.push(axis.stride.wrapping_mul(start.size.max(1) as isize)));
        }
        parameters
    }

    /// Declares the rings behind the other shared memory. Returns how many blocks a multiprocessor is to hold.
    fn share_out(&mut self, may_be_two: bool) -> Result<usize> {
        let (scratch, most) = (self.staged_bytes, self.call.gpu.shared_bytes);
        let slot = |id: &Id| self.windows[id].bytes().next_multiple_of(SHARED_ALIGNMENT);
        let [once, repeated] = [false, true].map(|wanted| {
            self.bulk.iter().filter(|(_, bulk)| bulk.is_in_loop == wanted).map(|(id, _)| slot(id)).sum::<usize>()
        });
        let (mut start, barriers) =
            (scratch + self.scratch_bytes.next_multiple_of(SHARED_ALIGNMENT), 16 * MOST_SLOTS * self.bulk.len());
        let fixed = start + once + barriers;
        ensure!(
            fixed + repeated <= most,
            TooLarge,
            "its tiles take {} bytes of shared memory, and a block of this GPU can have {most}; use smaller tiles",
            fixed + repeated
        );
        let slots = |bytes: usize| bytes.checked_sub(fixed).map_or(0, |room| (room / repeated.max(1)).min(MOST_SLOTS));
        // The GPU takes a kilobyte for each block.
        let half = most / 2 - 1024;
        let (blocks, slots) =
            if may_be_two && slots(half) >= ENOUGH_SLOTS { (2, slots(half)) } else { (1, slots(most)) };

        let end = start + once + repeated * slots;
        let mut rings = Vec::new();
        for (index, (id, bulk)) in self.bulk.iter().enumerate() {
            let (count, barriers) = (if bulk.is_in_loop { slots } else { 1 }, end + 16 * MOST_SLOTS * index);
            rings.push(format!(
                "Ring<{start}, {}, {}, {count}, {barriers}> ring{id}(shared, N / 32);",
                slot(id),
                self.windows[id].bytes()
            ));
            start += count * slot(id);
        }
        emit!(self.source, "constexpr int N = {}, SCRATCH = {scratch};", self.threads());
        emit!(self.source, "constexpr bool is_live = true;");
        emit!(self.source, "const int thread = threadIdx.x;");
        emit!(self.source, "u8* const shared = dynamic_shared<u8>();");
        rings.iter().for_each(|ring| self.source.line(ring));
        self.source.shared_bytes = end + barriers;
        Ok(blocks)
    }

    /// Some statements, for each tile that the block has.
    fn for_each_tile(&mut self, statements: Vec<String>) {
        let has_products = self.multiplications().next().is_some();
        let (opener, number) = match (self.is_uneven, self.bulk.is_empty()) {
            (true, _) => ("{", "p.tiles - 1 - blockIdx.x"),
            (_, true) => ("{", "blockIdx.x"),
            _ => ("for (u32 number = blockIdx.x; number < p.tiles; number += gridDim.x) {", "number"),
        };
        let together = if has_products { ROWS_TOGETHER } else { 1 };
        self.source.line(opener);
        emit!(self.source, "const auto index = tile::index_of<{together}>({number}, p.grid);");
        (0..self.grid.len()).for_each(|axis| emit!(self.source, "const i64 block{axis} = index.at[{axis}];"));
        statements.iter().flat_map(|text| text.lines()).for_each(|line| self.source.line(line));
        self.source.line("}");
    }

    /// The source, and the blocks and threads of its launch.
    fn assemble(mut self, registers: usize, tiles: usize) -> Result<(Source, [usize; 2])> {
        let (has_producer, threads) = (!self.bulk.is_empty(), self.threads());
        let is_heavy = threads > 128 && registers >= MANY_REGISTERS;
        let resident = self.share_out(!is_heavy)?;
        if self.uses_mma_sync() {
            self.source.preamble += "#include \"mma.cuh\"\n";
        }
        if has_producer || self.uses_wgmma() {
            self.source.preamble.insert_str(0, FOR_HOPPER);
            // The shuffle shows the compiler that a warp has one number.
            emit!(self.source, "const u32 group = from_warp(threadIdx.x / 128, 0);");
        }
        let consumer = Vec::from_iter(std::mem::take(&mut self.code).into_iter().flatten().flatten());
        self.source.is_dependent = self.call.gpu.instructions == Instructions::Wgmma;
        let wait = self.source.is_dependent.then_some("await_last_kernel();");
        if self.source.is_dependent {
            self.source.preamble.insert_str(0, "#define DEPENDENT_LAUNCH\n");
            self.source.line("admit_next_kernel();");
        }
        if !has_producer {
            wait.into_iter().for_each(|line| self.source.line(line));
            self.for_each_tile(consumer);
            return Ok((self.source, [tiles, threads]));
        }

        // Only a whole group of four warps can give up registers.
        let (all, [fewer, more]) = match is_heavy {
            true => (threads + 128, ["keep_registers<40>();\n", "take_registers<232>();"]),
            false => (threads + 32, [""; 2]),
        };
        ["show_barriers();", "__syncthreads();", "if (thread >= N) {"]
            .into_iter()
            .chain(fewer.lines())
            .for_each(|line| self.source.line(line));
        self.source.line("if (thread == N) {");
        (0..self.bulk.len()).for_each(|map| emit!(self.source, "prefetch(p.maps[{map}]);"));
        self.source.line("await_last_kernel();");
        self.for_each_tile(self.producer());
        ["}", "} else {"].into_iter().chain(more.lines()).chain(wait).for_each(|line| self.source.line(line));
        self.for_each_tile(consumer);
        self.source.line("}");
        self.source.resident_threads = Some(resident * all);
        let blocks = if self.is_uneven { tiles } else { tiles.min(resident * self.call.gpu.multiprocessors) };
        Ok((self.source, [blocks, all]))
    }
}
