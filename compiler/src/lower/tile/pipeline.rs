//! Loads that a producer warp makes ahead of time, with Hopper's bulk copies.
//!
//! The producer runs the kernel's loops and branches, and only as much else as the positions of those loads need. Each
//! load has a ring of slots, with a barrier that tells when a slot is full and one that tells when it is empty again.
//! Both sides come to the loads in the same order, and a slot is given up before its load comes round again. So neither
//! side can wait for ever.

use super::{
    kernel::{Bulk, Kernel, SHARED_ALIGNMENT, Shared},
    window::Window,
};
use crate::{
    ir::{Id, Instructions, Node, Op},
    lower::launch::MappedView,
};

/// The most that one copy moves along an axis, and the most axes that it has.
const LOG_LONGEST_BOX: usize = 8;
const MOST_AXES: usize = 5;

/// Unless tensor cores read it, a smaller tile is not worth its barriers.
const LEAST_BYTES: usize = 256;

/// Each takes 128 bytes of the parameters.
const MOST_LOADS: usize = 16;

impl Window {
    pub fn bytes(&self) -> usize {
        self.of.size() << self.shape.bits()
    }

    /// Its axes from the contiguous one, the width of a copy, and its form in shared memory, if bulk copies can move it.
    fn as_bulk(&self, start: String) -> Option<(Vec<usize>, usize, Shared)> {
        let (unit, size) = (self.unit_axis()?, self.of.size());
        let mut axes = Vec::from_iter((0..self.axes.len()).rev().filter(|&axis| axis != unit));
        axes.sort_by_key(|&axis| (self.axes[axis].size == 1, self.axes[axis].stride));
        let suits = |&axis: &usize| {
            let own = &self.axes[axis];
            self.shape.0[axis] <= LOG_LONGEST_BOX
                && (own.size == 1 || (1..(1 << 40) / size as isize).contains(&own.stride))
        };
        let (inner, outer) = (
            Vec::from_iter(self.shape.bits_of(unit)),
            Vec::from_iter(axes.iter().flat_map(|&axis| self.shape.bits_of(axis))),
        );
        let mut tile = Shared::panels(start.clone(), [&inner, &outer], size);
        let mut row = tile.swizzle_bytes / size;
        // A panel starts where the swizzle does, so a few long rows go without one.
        if row < 1 << inner.len() && tile.swizzle_bytes << outer.len() < SHARED_ALIGNMENT {
            (row, tile) = (1 << inner.len(), Shared::linear(start, &[&inner[..], &outer].concat(), size));
        }
        let fits = self.axes.len() <= MOST_AXES
            && axes.iter().all(suits)
            && self.axes.iter().all(|axis| (1..=1 << 30).contains(&axis.size))
            && size <= 8
            && size << inner.len() >= 16
            && self.is_aligned(unit, 16)
            && self.shift(16 / size) == 0
            && (row <= 1 << LOG_LONGEST_BOX || outer.is_empty());
        fits.then(|| ([&[unit], &axes[..]].concat(), row.min(1 << LOG_LONGEST_BOX), tile))
    }
}

impl Kernel<'_> {
    /// Those that repeat, or that tensor cores read, if a producer can find their positions by itself.
    pub fn choose_bulk_loads(&mut self) {
        let factors = Vec::from_iter(
            self.multiplications().flat_map(|(_, node)| node.arguments().take(2)).map(|id| self.origin(id).0),
        );
        for (id, _) in self.slice.clone().with(Op::LoadTile).filter(|_| self.instructions == Instructions::Wgmma) {
            let (expression, window) = (self.expression, &self.windows[&id]);
            let is_in_loop = expression.scopes(id).any(|scope| expression.node(scope).op() == Op::Loop);
            let is_known = |&(other, node): &(Id, Node)| {
                other == id || node.op() == Op::Window || self.is_plain(other) && !self.reads_output(other)
            };
            // Leaving a loop would skip the end of its body, where the slot is given up.
            let may_be_left = self
                .slice
                .with(Op::While)
                .any(|(exit, _)| exit > id && expression.scopes(exit).next() == expression.scopes(id).next());
            let pays = factors.contains(&id) || is_in_loop && window.bytes() >= LEAST_BYTES;
            if pays
                && !may_be_left
                && self.bulk.len() < MOST_LOADS
                && expression.slice([id], true).0.iter().all(is_known)
                && let Some((axes, row, tile)) = window.as_bulk(format!("slot{id}"))
            {
                self.bulk.insert(id, Bulk { tile, axes, row, is_in_loop, last_use: id, is_read_by_threads: false });
            }
        }
    }

    pub fn reads_output(&self, id: Id) -> bool {
        self.expression.node(id).op() == Op::Operand && self.call.operands[self.windows[&id].operand].role.is_output()
    }

    /// Has the consumers wait for each slot, and give it up after the last statement of its scope that reads it.
    ///
    /// A barrier alone would not keep a thread's reads ahead of the next copy. They need a fence, which waits for them.
    /// So in a loop such slots are given up together, at the end of the scope.
    pub fn await_bulk_loads(&mut self) {
        const FENCE: &str = "show_to_tensor_cores();";
        for (&id, bulk) in &self.bulk {
            let scope = |id: Id| self.expression.scopes(id).next();
            let is_last = |&&(other, node): &&(Id, Node)| {
                let opens = matches!(node.op(), Op::Loop | Op::If);
                other >= bulk.last_use
                    && if node.op() == Op::End {
                        scope(other).and_then(scope) == scope(id)
                    } else {
                        scope(other) == scope(id) && !opens
                    }
            };
            let is_end = |&&(other, node): &&(Id, Node)| {
                other > id && matches!(node.op(), Op::Else | Op::End) && scope(other) == scope(id)
            };
            let is_late = bulk.is_read_by_threads && bulk.is_in_loop;
            let found = self.slice.0.iter().find(|node| if is_late { is_end(node) } else { is_last(node) });
            self.code[usize::from(id)][0].insert(0, format!("const u32 slot{id} = ring{id}.await_full();"));
            let [own, after] = &mut self.code[usize::from(found.expect("each scope ends").0)];
            // The last statement of a marker closes its scope.
            let (code, kept) = if is_late { (own, 1) } else { (after, 0) };
            if bulk.is_read_by_threads && !code.iter().any(|statement| statement == FENCE) {
                code.insert(code.len() - kept, FENCE.into());
            }
            code.insert(code.len() - kept, format!("ring{id}.release();"));
        }
    }

    /// The statements of the producer for one tile of the grid.
    pub fn producer(&self) -> Vec<String> {
        let statement = |&(id, node): &(Id, Node)| match self.bulk.keys().position(|&load| load == id) {
            _ if node.op() == Op::Window => None,
            None if node.op() == Op::Loop => Some(format!("#pragma unroll 1\n{}", self.plain_loop(id))),
            None => Some(self.single(id)),
            Some(map) => {
                let (window, Bulk { axes, row, .. }) = (&self.windows[&id], &self.bulk[&id]);
                let starts = Vec::from_iter(axes.iter().map(|&axis| format!("near_view({})", window.axes[axis].start)));
                let panels = (1 << window.shape.0[axes[0]]) / row;
                Some(format!("ring{id}.fill<{panels}, {row}>(p.maps[{map}], {});", starts.join(", ")))
            }
        };
        self.expression.slice(self.bulk.keys().copied(), true).0.iter().filter_map(statement).collect()
    }

    pub fn tensor_maps(&self) -> Vec<MappedView> {
        let map = |(id, Bulk { tile, axes, row, .. }): (&Id, &Bulk)| {
            let (window, size) = (&self.windows[id], self.windows[id].of.size());
            let own = || axes.iter().map(|&axis| &window.axes[axis]);
            let mut box_sizes = Vec::from_iter(axes.iter().map(|&axis| 1 << window.shape.0[axis]));
            box_sizes[0] = *row as u32;
            MappedView {
                operand: window.operand,
                element_bytes: size,
                sizes: own().map(|axis| axis.size as u64).collect(),
                // An axis of size 1 needs a valid stride too.
                strides: own().map(|axis| if axis.size == 1 { 16 } else { axis.stride as u64 * size as u64 }).collect(),
                box_sizes,
                swizzle_bytes: tile.swizzle_bytes,
            }
        };
        self.bulk.iter().map(map).collect()
    }
}
