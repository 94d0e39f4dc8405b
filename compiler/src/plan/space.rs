//! The axes that an operation runs over, with every operand's strides along them.

use crate::{
    parameters::grid::{Divisor, MAX_AXES, Outer},
    refusal::{Result, refusal},
};
use smallvec::SmallVec;

/// What an operand's address counts from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Base {
    #[default]
    Zero,
    /// The stream's workspace, whose address is not known until the work is queued.
    Workspace,
    /// This operand of a fused call, rounded down to 16 bytes. So a plan serves wherever its views are.
    View(usize),
    /// This item of a fused call, counted through all its lists.
    Item(usize),
}

/// Where an operand starts.
#[derive(Clone, Copy, Default)]
pub struct Start {
    pub base: Base,
    pub address: u64,
    /// The bytes in an element. With 0 there is no memory: the operand is a constant, or an index that starts at
    /// `address`.
    pub size: usize,
}

impl Start {
    pub fn at(address: u64, size: usize) -> Self {
        Self { base: Base::Zero, address, size }
    }

    pub fn advanced(self, elements: isize) -> Self {
        Self { address: self.address.wrapping_add_signed((elements * self.size.max(1) as isize) as i64), ..self }
    }

    /// Whether every `vector_width` neighbours are aligned to their size, given all the other strides and sizes `or`ed together.
    pub fn suits_vectors(self, vector_width: usize, others: isize) -> bool {
        (others as usize).is_multiple_of(vector_width)
            && self.address.is_multiple_of((vector_width * self.size.max(1)) as u64)
    }
}

#[derive(Clone, Copy)]
pub struct Axis<const K: usize> {
    pub size: usize,
    pub strides: [isize; K],
    /// Whether a reduction runs along it.
    pub is_reduced: bool,
}

pub(super) type Axes<const K: usize> = SmallVec<[Axis<K>; MAX_AXES]>;

impl<const K: usize> Axis<K> {
    pub const UNIT: Self = Self::new(1, [0; K]);

    pub const fn new(size: usize, strides: [isize; K]) -> Self {
        Self { size, strides, is_reduced: false }
    }

    /// Takes in a slower axis if that continues it in all operands, and tells whether it has.
    pub(crate) fn absorb(&mut self, slow: &Self) -> bool {
        let continues = self.is_reduced == slow.is_reduced
            && (0..K).all(|k| self.strides[k].checked_mul(self.size as isize) == Some(slow.strides[k]));
        if continues {
            self.size *= slow.size;
        }
        continues
    }

    /// The order in which threads should run: by the leader's stride, and last where it does not move.
    pub(super) fn pace(&self, leader: usize) -> usize {
        if self.size <= 1 { usize::MAX } else { self.strides[leader].unsigned_abs().wrapping_sub(1) }
    }
}

/// Drops axes of size 1, orders the others by their pace, and joins those that continue each other in all operands.
pub(super) fn merge<const K: usize>(axes: &mut Axes<K>, leader: usize) {
    axes.retain(|axis| axis.size != 1);
    axes.sort_unstable_by_key(|axis| axis.pace(leader));
    axes.dedup_by(|slow, fast| fast.absorb(slow));
}

/// Takes out the longest of the axes that are `eligible`.
pub(super) fn take_longest<const K: usize>(axes: &mut Axes<K>, eligible: impl Fn(&Axis<K>) -> bool) -> Axis<K> {
    let longest = (0..axes.len()).filter(|&index| eligible(&axes[index])).max_by_key(|&index| axes[index].size);
    longest.map_or(Axis::UNIT, |index| axes.remove(index))
}

/// All the elements of an operation.
#[derive(Clone)]
pub struct IterationSpace<const K: usize> {
    pub starts: [Start; K],
    pub axes: Axes<K>,
}

impl<const K: usize> IterationSpace<K> {
    /// With no operands yet.
    pub fn new(shape: &[usize]) -> Self {
        Self { starts: [Start::default(); K], axes: shape.iter().map(|&size| Axis::new(size, [0; K])).collect() }
    }

    pub fn set(&mut self, operand: usize, start: Start, strides: &[isize]) {
        self.starts[operand] = start;
        self.axes.iter_mut().zip(strides).for_each(|(axis, &stride)| axis.strides[operand] = stride);
    }

    /// Brings a space that is not empty into as few axes as possible, along which the leader runs forwards.
    pub fn simplify(&mut self, leader: usize) {
        for axis in self.axes.iter_mut().filter(|axis| axis.size > 1 && axis.strides[leader] < 0) {
            for (start, stride) in self.starts.iter_mut().zip(&mut axis.strides) {
                (*start, *stride) = (start.advanced(*stride * (axis.size - 1) as isize), -*stride);
            }
        }
        merge(&mut self.axes, leader);
    }
}

/// The blocks of a launch, and the axes that only a block's number tells apart.
pub struct Grid<'a, const K: usize> {
    pub blocks: usize,
    pub outer: &'a [Axis<K>],
}

impl<'a, const K: usize> Grid<'a, K> {
    /// `tiles` are the blocks along the other axes. All the sizes then suit a [`Divisor`].
    pub(super) fn new(tiles: &[usize], outer: &'a [Axis<K>]) -> Result<Self> {
        let sizes = tiles.iter().copied().chain(outer.iter().map(|axis| axis.size));
        match sizes.fold(1usize, usize::saturating_mul) {
            blocks @ ..0x8000_0000 => Ok(Self { blocks, outer }),
            blocks => Err(refusal!(TooLarge, "the operands need {blocks} blocks, more than a grid has")),
        }
    }
}

impl Grid<'_, 3> {
    /// The outer axes, as a built-in kernel takes them.
    pub fn builtin_outer(&self) -> Outer {
        let mut outer = Outer { rank: self.outer.len() as i32, ..Outer::default() };
        for (index, axis) in self.outer.iter().enumerate() {
            (outer.sizes[index], outer.strides[index]) = (Divisor::new(axis.size), axis.strides);
        }
        outer
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn a_divisor_is_exact_for_every_size_of_grid() {
        let last = i32::MAX as u32;
        for value in (1..200).chain([65_535, 65_536, 65_537, (1 << 30) + 1, last]) {
            let Divisor { multiplier, shift, .. } = Divisor::new(value as usize);
            for n in [0, value - 1, value, last / value * value - 1, last / value * value, last] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + n) >> shift, n / value, "{n} / {value}");
            }
        }
    }
}
