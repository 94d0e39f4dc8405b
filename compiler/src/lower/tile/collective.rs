//! Reductions, scans and picks along an axis of a tile.

use super::{
    kernel::{Kernel, Shared, code},
    layout::{BitMap, LANE_BITS, Layout},
};
use crate::ir::{Id, Node, Op};

/// `tile::exchange` moves this many of each thread's elements at a time.
const EXCHANGED: usize = 4;

impl Kernel<'_> {
    /// Each bit of the axis is one step, in which the totals of two halves are merged.
    pub fn along_axis(&mut self, id: Id, node: Node, name: &str) {
        let ([value, _, axis], of) = (node.fields(), node.of().name());
        let (layout, bits) = (self.layout_of(value), self.expression.shape(value).bits_of(axis.into()));
        let (source, reducer, len) =
            (self.want(value, &layout), format!("reducer::{}<{of}>", node.reducer().name()), layout.len());
        let thread_bit = |bit: usize| layout.threads.iter().position(|&own| own == Some(bit));
        let crosses_warps = bits.clone().any(|bit| thread_bit(bit) >= Some(LANE_BITS));
        self.scratch_bytes =
            self.scratch_bytes.max(usize::from(crosses_warps) * EXCHANGED * self.threads() * node.of().size());

        if node.op() == Op::Running {
            code!(
                self,
                id,
                "{of} {name}[{len}], total{id}[{len}];\nEACH(e, {len}) {name}[e] = total{id}[e] = {source}[e];"
            );
            for bit in bits {
                match thread_bit(bit) {
                    Some(place) => code!(
                        self,
                        id,
                        "tile::scan_threads<{reducer}, {}, N>({name}, total{id}, shared + SCRATCH);",
                        1 << place
                    ),
                    None => code!(
                        self,
                        id,
                        "tile::scan_registers<{reducer}, {}>({name}, total{id});",
                        layout.register_of(1 << bit)
                    ),
                }
            }
            return;
        }
        // The registers of the axis follow each other.
        let count = 1 << bits.clone().filter(|&bit| layout.is_register(bit)).count();
        let step = 1 << (0..bits.start).filter(|&bit| layout.is_register(bit)).count();
        code!(
            self,
            id,
            "{of} {name}[{}];\ntile::merge_registers<{reducer}, {count}, {step}>({name}, {source});",
            len / count
        );
        for place in bits.filter_map(thread_bit) {
            code!(self, id, "tile::merge_threads<{reducer}, {}, N>({name}, shared + SCRATCH);", 1 << place);
        }
    }

    pub fn pick(&mut self, id: Id, node: Node, (name, layout): (&str, &Layout)) {
        let ([value, indices, axis], of, shape) = (node.fields(), node.of(), self.expression.shape(id));
        let (axis, mut others) = (usize::from(axis), self.expression.shape(value).clone());
        let (bits, all) = (others.bits_of(axis), Vec::from_iter(0..others.bits()));
        let tile = self.stage(value, |start| Shared::linear(start, &all, of.size()));
        others.0[axis] = 0;
        let (map, index) = (BitMap::broadcast(shape, &others), self.broadcast_element(indices, layout, shape));
        let line = layout.offset(|bit| {
            map.from[bit].map_or(0, |own| of.size() << if own < bits.start { own } else { own + bits.len() })
        });
        let (of, len, count, stride) = (of.name(), layout.len(), 1 << bits.len(), of.size() << bits.start);
        code!(self, id, "{of} {name}[{len}];");
        code!(
            self,
            id,
            "EACH(e, {len}) {name}[e] = tile::pick<{of}>(shared + {} + {line}, {index}, {count}, {stride});",
            tile.start
        );
    }
}
