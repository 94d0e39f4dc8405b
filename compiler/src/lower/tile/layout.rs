//! Which thread has which elements of a tile, and the arithmetic of bits that follows from that.

use crate::ir::TileShape;

pub const LANE_BITS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Of the tile.
    pub bits: usize,
    /// The tile's bit for each bit of a thread's number. Where there is none, two threads have the same elements.
    pub threads: Vec<Option<usize>>,
}

/// Where each element of a tile comes from in another.
pub struct BitMap {
    /// For each bit, that of the source.
    pub from: Vec<Option<usize>>,
    /// Of the source. Those that nothing leads to are as in `fixed`.
    pub bits: usize,
    pub fixed: usize,
}

/// A layout's registers, grouped into vectors that move in one access.
pub struct Vectors {
    pub count: usize,
    pub width: usize,
    /// The register of element `w` of vector `v`.
    pub register: String,
    /// The tile's bit for each bit of `v`.
    pub bits: Vec<usize>,
}

/// C++ for the sum of the `weights` of the bits that are set in a variable.
pub fn spread(variable: &str, weights: impl IntoIterator<Item = usize>) -> String {
    let weights = Vec::from_iter(weights.into_iter().enumerate());
    let runs = weights.chunk_by(|(_, low), (_, high)| 2 * low == *high).filter(|run| run[0].1 > 0);
    let terms = Vec::from_iter(
        runs.map(|run| format!("({variable} >> {} & {}) * {}", run[0].0, (1 << run.len()) - 1, run[0].1)),
    );
    if terms.is_empty() { "0".into() } else { terms.join(" + ") }
}

impl BitMap {
    pub fn identity(bits: usize) -> Self {
        Self { from: (0..bits).map(Some).collect(), bits, fixed: 0 }
    }

    /// From a shape to one that [fits](TileShape::fits) it.
    pub fn broadcast(whole: &TileShape, part: &TileShape) -> Self {
        let (whole, part) = (whole.padded(part.rank()), part.padded(whole.rank()));
        let own = |axis: usize| {
            let mut bits = part.bits_of(axis);
            (0..whole.0[axis]).map(move |_| bits.next())
        };
        Self { from: (0..whole.rank()).rev().flat_map(own).collect(), bits: part.bits(), fixed: 0 }
    }

    /// From a tile to its totals along the axis that has these bits.
    pub fn without(bits: usize, axis: &std::ops::Range<usize>) -> Self {
        let kept = |bit| (!axis.contains(&bit)).then(|| if bit < axis.start { bit } else { bit - axis.len() });
        Self { from: (0..bits).map(kept).collect(), bits: bits - axis.len(), fixed: 0 }
    }
}

impl Layout {
    /// Gives the bits of a thread's number the first of these.
    pub fn new(bits: usize, thread_bits: usize, wanted: impl IntoIterator<Item = usize>) -> Self {
        let mut wanted = wanted.into_iter();
        Self { bits, threads: (0..thread_bits).map(|_| wanted.next()).collect() }
    }

    /// The tile's bit for each bit of a register's number.
    pub fn registers(&self) -> Vec<usize> {
        (0..self.bits).filter(|&bit| self.is_register(bit)).collect()
    }

    pub fn is_register(&self, bit: usize) -> bool {
        !self.threads.contains(&Some(bit))
    }

    /// How many elements a thread has.
    pub fn len(&self) -> usize {
        1 << self.registers().len()
    }

    /// The register that has the element at a position, in the thread that has it.
    pub fn register_of(&self, position: usize) -> usize {
        self.registers().iter().enumerate().map(|(place, bit)| (position >> bit & 1) << place).sum()
    }

    /// The layout in which each thread has all that it needs of a source.
    pub fn of_source(&self, map: &BitMap) -> Self {
        Self { bits: map.bits, threads: self.threads.iter().map(|bit| map.from[(*bit)?]).collect() }
    }

    /// The other way round.
    pub fn of_result(&self, map: &BitMap) -> Self {
        let own = |bit: &Option<usize>| map.from.iter().position(|from| from.is_some() && from == bit);
        Self { bits: map.from.len(), threads: self.threads.iter().map(own).collect() }
    }

    /// The register of [`of_source`](Self::of_source) that register `e` comes from.
    pub fn source_register(&self, map: &BitMap) -> String {
        let source = self.of_source(map);
        let weights =
            self.registers().into_iter().map(|bit| map.from[bit].map_or(0, |bit| source.register_of(1 << bit)));
        format!("{} + {}", spread("e", weights), source.register_of(map.fixed))
    }

    /// The sum of the weights of the bits that the thread's number gives.
    pub fn thread_offset(&self, weight: impl Fn(usize) -> usize) -> String {
        spread("thread", self.threads.iter().map(|bit| bit.map_or(0, &weight)))
    }

    /// The same for all the bits of register `e`'s element.
    pub fn offset(&self, weight: impl Fn(usize) -> usize) -> String {
        format!("({} + {})", self.thread_offset(&weight), spread("e", self.registers().into_iter().map(&weight)))
    }

    /// The bits of a thread's number that make no difference.
    pub fn repeated(&self) -> usize {
        self.threads.iter().enumerate().map(|(place, bit)| usize::from(bit.is_none()) << place).sum()
    }

    /// Whether the thread is the first that has its elements.
    pub fn is_leader(&self) -> String {
        format!("(thread & {}) == 0", self.repeated())
    }

    /// With the first of these `neighbours` in each vector, as far as they are registers. It leaves out the `skipped`.
    pub fn vectors(&self, neighbours: impl IntoIterator<Item = usize>, skipped: &[usize]) -> Vectors {
        let within =
            Vec::from_iter(neighbours.into_iter().take_while(|&bit| self.is_register(bit) && !skipped.contains(&bit)));
        let mut bits = self.registers();
        bits.retain(|bit| !within.contains(bit) && !skipped.contains(bit));
        let place = |variable, bits: &[usize]| spread(variable, bits.iter().map(|bit| self.register_of(1 << bit)));
        let register = format!("{} + {} + {}", place("v", &bits), place("w", &within), place("chunk", skipped));
        Vectors { count: 1 << bits.len(), width: 1 << within.len(), register, bits }
    }
}
