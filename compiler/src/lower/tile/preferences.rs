//! Chooses a layout for each value that has a reason to like one.

use super::{
    kernel::{Kernel, Preference},
    layout::{BitMap, Layout},
    window::Window,
};
use crate::ir::{Id, Node, Op};

impl Kernel<'_> {
    /// A variable takes what the values that are written to it prefer, which may come later. So this is repeated until no
    /// variable gets a stronger preference.
    pub fn prefer(&mut self) {
        let strength = |preference: &Option<Preference>| preference.as_ref().map(|own| own.is_firm);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (id, node) in self.slice.0.clone().into_iter().filter(|(_, node)| node.op() != Op::Local) {
                let (preference, first) = (self.preference(id, node), usize::from(node.fields()[0]));
                if self.is_variable_access(id) && strength(&preference) > strength(&self.preferences[first]) {
                    (self.preferences[first], has_changed) = (preference.clone(), true);
                }
                self.preferences[usize::from(id)] = preference;
            }
        }
    }

    pub fn is_variable_access(&self, id: Id) -> bool {
        let node = self.expression.node(id);
        node.op().accesses() && self.expression.node(node.fields()[0]).op() == Op::Local
    }

    /// Where a load is shifted along its rows, threads with vectors would each take a part of many cache lines.
    pub fn coalesced(&self, window: &Window) -> Layout {
        let is_shifted = |other: &Window| {
            other.shape.bits() >= window.shape.bits() && other.unit_axis().is_some() && other.vector_bits().is_empty()
        };
        let mut loads = self.windows.iter().filter(|(id, _)| self.expression.node(**id).op() == Op::LoadTile);
        window.coalesced(self.thread_bits, !loads.any(|(_, other)| is_shifted(other)))
    }

    fn preference(&self, id: Id, node: Node) -> Option<Preference> {
        let ([first, _, axis], soft) = (node.fields(), |layout| Preference { layout, is_firm: false });
        let of = |id: Id| self.preferences[usize::from(id)].clone();
        let mapped = |own: Preference, map: &dyn Fn(&Layout) -> Layout| Preference { layout: map(&own.layout), ..own };
        let strongest = |ids: &mut dyn Iterator<Item = Id>| {
            let whole = ids.filter(|&other| self.bits(other) == self.bits(id)).filter_map(of);
            whole.reduce(|best, other| if other.is_firm && !best.is_firm { other } else { best })
        };
        match node.op() {
            _ if self.bits(id) == 0 => None,
            Op::Mma | Op::MmaTf32 => Some(Preference { layout: self.product(id).sums, is_firm: true }),
            Op::LoadTile | Op::Operand => self
                .windows
                .get(&id)
                .filter(|own| self.call.operands[own.operand].is_memory() || node.op() == Op::LoadTile)
                .map(|own| soft(self.coalesced(own))),
            Op::Total => {
                let map = BitMap::without(self.bits(first), &self.expression.shape(first).bits_of(axis.into()));
                Some(mapped(of(first).unwrap_or_else(|| soft(self.layout_of(first))), &|layout| layout.of_source(&map)))
            }
            Op::Pick => strongest(&mut node.arguments().skip(1)),
            Op::Broadcast if self.bits(first) < self.bits(id) => None,
            _ => match self.renaming(id) {
                Some(map) => Some(mapped(of(first)?, &|layout| layout.of_result(&map))),
                None => strongest(&mut node.arguments()),
            },
        }
    }
}
