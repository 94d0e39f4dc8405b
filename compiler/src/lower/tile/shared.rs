//! Moves tiles between registers and shared memory, and so from one layout to another.

use super::{
    kernel::{Kernel, SHARED_ALIGNMENT, Shared, code},
    layout::{BitMap, LANE_BITS, Layout, spread},
};
use crate::{
    element::Type,
    ir::{Id, Op},
};

/// The longest swizzled row, and the width of the banks.
const ROW_BYTES: usize = 128;

/// A tile changes its layout in chunks of this size, if its registers allow it.
const CHUNK_BYTES: usize = 16 << 10;

impl Shared {
    /// The bits follow each other in this order, in rows with no swizzle.
    pub fn linear(start: String, order: &[usize], size: usize) -> Self {
        let mut weights = vec![0; order.iter().max().map_or(0, |last| last + 1)];
        order.iter().enumerate().for_each(|(place, &bit)| weights[bit] = size << place);
        Self { start, weights, fixed: 0, swizzle_bytes: 16 }
    }

    /// As bulk copies and `wgmma` have it: rows along the `inner` bits, in panels that are one swizzled row wide.
    pub fn panels(start: String, [inner, outer]: [&[usize]; 2], size: usize) -> Self {
        let (row, panels) = inner.split_at(inner.len().min((ROW_BYTES / size).ilog2() as usize));
        Self { swizzle_bytes: (size << row.len()).max(16), ..Self::linear(start, &[row, outer, panels].concat(), size) }
    }

    /// The tile that is made of this one's elements.
    pub fn renamed(&self, map: &BitMap) -> Self {
        let fixed = (0..map.bits).filter(|bit| map.fixed >> bit & 1 == 1).map(|bit| self.weights[bit]).sum::<usize>();
        let weights = map.from.iter().map(|bit| bit.map_or(0, |bit| self.weights[bit])).collect();
        Self { weights, fixed: self.fixed + fixed, ..self.clone() }
    }

    /// The statement that reads or writes a thread's elements. The `chunked` bits are those of the variable `chunk`.
    fn access(&self, function: &str, size: usize, (name, layout): (&str, &Layout), chunked: &[usize]) -> String {
        let lengths = std::iter::successors(Some(size), |bytes| Some(2 * bytes)).take_while(|&bytes| bytes < 16);
        let vectors =
            layout.vectors(lengths.map_while(|bytes| self.weights.iter().position(|&weight| weight == bytes)), chunked);
        let (own, each) = (
            layout.thread_offset(|bit| self.weights[bit]),
            spread("v", vectors.bits.iter().map(|&bit| self.weights[bit])),
        );
        let Self { start, fixed, swizzle_bytes, .. } = self;
        format!(
            "EACH(v, {}) tile::{function}<{}>({name}, tile::swizzled<{swizzle_bytes}>(shared + {start}, {own}, {each} + {fixed}), [&](int w) {{ return {}; }});",
            vectors.count, vectors.width, vectors.register
        )
    }

    /// Declares an array, and reads the tile into it.
    pub fn read(&self, of: Type, (name, layout): (&str, &Layout)) -> String {
        format!("{} {name}[{}];\n{}", of.name(), layout.len(), self.access("read", of.size(), (name, layout), &[]))
    }
}

impl Kernel<'_> {
    /// Declares the array `to`, and gives it the elements of `from`. `order` has the bits that the new layout keeps
    /// together.
    pub fn convert(&mut self, id: Id, of: &str, from: (&str, &Layout), to: (&str, &Layout), order: Option<Vec<usize>>) {
        let size = Type::ALL.iter().find(|each| each.name() == of).map_or(16, |each| each.size());
        let (bits, mut chunked) = (from.1.bits, Vec::new());
        let mut rest = order.unwrap_or_else(|| (0..bits).collect());
        let beyond_vectors = rest.iter().copied().skip((16 / size).ilog2() as usize);
        for bit in beyond_vectors.rev().filter(|&bit| from.1.is_register(bit) && to.1.is_register(bit)) {
            chunked.extend((size << (bits - chunked.len()) > CHUNK_BYTES).then_some(bit));
        }
        rest.retain(|bit| !chunked.contains(bit));
        // The swizzle spreads the first rows over the banks, so those go to the lanes.
        let row = Vec::from_iter(rest.drain(..rest.len().min((ROW_BYTES / size).ilog2() as usize)));
        rest.sort_by_key(|&bit| [from.1, to.1].map(|layout| !layout.threads[..LANE_BITS].contains(&Some(bit))));
        let mut tile = Shared::panels("SCRATCH".into(), [&row, &rest], size);
        tile.weights.resize(bits, 0);
        self.scratch_bytes = self.scratch_bytes.max(size << (bits - chunked.len()));

        let (write, read) = (tile.access("write", size, from, &chunked), tile.access("read", size, to, &chunked));
        code!(self, id, "{of} {}[{}];\nEACH(chunk, {}) {{", to.0, to.1.len(), 1 << chunked.len());
        code!(self, id, "meet<N>();\nif ({}) {{\n{write}\n}}\nmeet<N>();\n{read}\n}}", from.1.is_leader());
    }

    /// Has a node's elements written to shared memory of their own, where the node stands.
    pub fn stage(&mut self, id: Id, format: impl FnOnce(String) -> Shared) -> Shared {
        let (tile, size, layout) =
            (format(self.staged_bytes.to_string()), self.expression.node(id).of().size(), self.layout_of(id));
        self.staged_bytes += (size << self.bits(id)).next_multiple_of(SHARED_ALIGNMENT);
        let write = tile.access("write", size, (&self.want(id, &layout), &layout), &[]);
        let fence = if self.uses_wgmma() { "show_to_tensor_cores();\n" } else { "" };
        self.code[usize::from(id)][1]
            .push(format!("meet<N>();\nif ({}) {{\n{write}\n}}\n{fence}meet<N>();", layout.is_leader()));
        tile
    }

    /// The load whose elements a node only rearranges, and the nodes on the way from there.
    pub fn origin(&self, id: Id) -> (Id, Vec<BitMap>) {
        let (mut origin, mut maps) = (id, Vec::new());
        while let Some(map) = self.renaming(origin).filter(|_| self.expression.node(origin).op() != Op::Unpack) {
            maps.insert(0, map);
            origin = self.expression.node(origin).fields()[0];
        }
        (origin, maps)
    }

    /// Where a bulk copy has left a node's elements, if one has and they `suit`. The slot is then kept for the `user`.
    pub fn copied(&mut self, id: Id, user: Id, suit: impl FnOnce(&Shared) -> bool) -> Option<Shared> {
        let (origin, maps) = self.origin(id);
        let bulk = self.bulk.get_mut(&origin)?;
        let tile = Some(maps.iter().fold(bulk.tile.clone(), |tile, map| tile.renamed(map))).filter(suit)?;
        bulk.last_use = bulk.last_use.max(user);
        Some(tile)
    }
}
