//! Loads and stores of tiles by the threads that have their elements.

use super::{
    kernel::{Kernel, code},
    layout::{Layout, Vectors, spread},
    values::is_rounded_in_pairs,
    window::{Window, WindowAxis},
};
use crate::ir::{Id, Node, Op};

/// A warp that reaches fewer bytes in a row wastes a part of each sector that it writes.
const SECTOR_BYTES: usize = 32;

/// Of the bits of a lane's number, this many may lead to other cache lines in a load. A tensor core's operand has three.
const MOST_SCATTERED: usize = 3;

impl Window {
    /// In bytes, or for an index in its own units.
    fn stride(&self, axis: usize) -> String {
        match self.unit_axis() == Some(axis) {
            true => self.of.size().to_string(),
            false => format!("u64(p.object{}.strides[{axis}])", self.operand),
        }
    }

    /// The statements that have `function` read or write a thread's elements.
    fn access(&self, function: &str, (name, layout): (&str, &Layout)) -> String {
        let (k, vectors, mut text) = (self.operand, layout.vectors(self.vector_bits(), &[]), String::from("{\n"));
        let (Vectors { count, width, register, .. }, shift) = (&vectors, self.shift(vectors.width));
        let (mut address, mut inside) = (format!("p.object{k}.start"), vec![]);
        for (axis, own) in self.axes.iter().enumerate() {
            let (start, size) = (&own.start, format!("p.object{k}.sizes[{axis}]"));
            let mut step = spread("v", vectors.bits.iter().map(|&bit| self.step(axis, bit)));
            if shift > 0 && self.unit_axis() == Some(axis) {
                // A shifted vector is the end of an aligned one and the start of the next.
                step += &format!(" + half * {width} - {shift}");
            }
            text += &format!(
                "const u64 at{axis} = u64({start}) + ({});\n",
                layout.thread_offset(|bit| self.step(axis, bit))
            );
            address += &format!(" + (at{axis} + ({step})) * {}", self.stride(axis));
            inside.push(format!("(at{axis} + ({step}) < u64({size}))"));
        }
        // Without a branch, the loads of several tiles overlap.
        let is_inside = if inside.is_empty() { "true".into() } else { inside.join(" & ") };
        let call =
            format!("tile::{function}<{width}>({name}, {address}, {is_inside}, [&](int w) {{ return {register}; }}");
        match shift {
            0 => format!("{text}EACH(v, {count}) {call});\n}}"),
            _ => format!("{text}EACH(v, {count}) EACH(half, 2) {call}, half * {width} - {shift});\n}}"),
        }
    }
}

impl Kernel<'_> {
    /// An index, or a number that counts along the call's axes.
    fn counted(&self, window: &Window, layout: &Layout) -> String {
        let term = |(axis, own): (usize, &WindowAxis)| {
            let offset = layout.offset(|bit| window.step(axis, bit));
            match own.stride {
                0 | 1 => format!(" + u64({} + {offset}) * {}", own.start, own.stride),
                _ => format!(" + u64({} + {offset}) * p.object{}.strides[{axis}]", own.start, window.operand),
            }
        };
        format!("i64(0{})", String::from_iter(window.axes.iter().enumerate().map(term)))
    }

    fn is_memory(&self, id: Id) -> bool {
        self.expression.node(id).op() == Op::LoadTile || self.call.operands[self.windows[&id].operand].is_memory()
    }

    fn loader(&self, id: Id) -> &'static str {
        if self.reads_output(id) { "load_old" } else { "load" }
    }

    /// The statements for an operand of which the block has one element.
    pub fn load_single(&self, id: Id) -> String {
        let (window, layout) = (&self.windows[&id], self.row_major(0));
        match self.is_memory(id) {
            true => format!(
                "{0} one{id}[1];\n{1}\n{0} v{id} = one{id}[0];",
                window.of.name(),
                window.access(self.loader(id), (&format!("one{id}"), &layout))
            ),
            false => format!("i64 v{id} = {};", self.counted(window, &layout)),
        }
    }

    /// Declares an array, and loads a node's tile into it.
    pub fn load(&mut self, id: Id, (name, layout): (&str, &Layout)) {
        let (window, len) = (self.windows[&id].clone(), layout.len());
        let (of, coalesced) = (window.of.name(), self.coalesced(&window));
        if let Some(bulk) = self.bulk.get_mut(&id) {
            bulk.is_read_by_threads = true;
            code!(self, id, "{}", bulk.tile.read(window.of, (name, layout)));
        } else if !self.is_memory(id) {
            code!(self, id, "i64 {name}[{len}];\nEACH(e, {len}) {name}[e] = {};", self.counted(&window, layout));
        } else if window.scattered_lanes(layout) <= window.scattered_lanes(&coalesced).max(MOST_SCATTERED) {
            code!(self, id, "{of} {name}[{len}];\n{}", window.access(self.loader(id), (name, layout)));
        } else {
            let first = format!("{name}_first");
            code!(
                self,
                id,
                "{of} {first}[{}];\n{}",
                coalesced.len(),
                window.access(self.loader(id), (&first, &coalesced))
            );
            self.convert(id, of, (&first, &coalesced), (name, layout), None);
        }
    }

    pub fn store(&mut self, id: Id, node: Node) {
        let (window, value) = (self.windows[&id].clone(), node.fields()[0]);
        let (of, coalesced) = (window.of.name(), self.coalesced(&window));
        let firm = self.preferences[usize::from(value)]
            .clone()
            .filter(|own| own.is_firm && self.bits(value) == window.shape.bits());
        let layout = firm.map_or(coalesced.clone(), |own| own.layout);
        let (element, len, mut name) =
            (self.broadcast_element(value, &layout, &window.shape), layout.len(), format!("t{id}"));
        code!(self, id, "{of} {name}[{len}];");
        if is_rounded_in_pairs(node.of(), window.of, &layout) {
            code!(
                self,
                id,
                "f32 wide{id}[{len}];\nEACH(e, {len}) wide{id}[e] = {element};\ntile::round_all<1>({name}, wide{id});"
            );
        } else {
            code!(
                self,
                id,
                "EACH(e, {len}) {name}[e] = {};",
                self.call.stored(node.destination(), &element, node.of())
            );
        }

        let is_direct = window.run_bytes(&layout) >= window.run_bytes(&coalesced).min(SECTOR_BYTES);
        if !is_direct {
            let from = std::mem::replace(&mut name, format!("coalesced{id}"));
            self.convert(id, of, (&from, &layout), (&name, &coalesced), Some(window.order()));
        } else if self.slice.operands(Op::Operand).contains(&node.destination()) {
            // Another thread may have yet to read what the output holds.
            code!(self, id, "meet<N>();");
        }
        let layout = if is_direct { layout } else { coalesced };
        code!(self, id, "if ({}) {}", layout.is_leader(), window.access("store", (&name, &layout)));
    }
}
