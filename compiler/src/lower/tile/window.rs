//! The part of a view that a tile is loaded from or stored to.

use super::layout::{LANE_BITS, Layout};
use crate::{
    element::Type,
    ir::{Expression, Id, Op, TileShape},
};

/// Of the bytes in one access.
const LOG_VECTOR: usize = 4;

#[derive(Clone)]
pub struct Window {
    pub operand: usize,
    pub of: Type,
    /// The low bits of the view's address.
    pub misalignment: u64,
    pub shape: TileShape,
    pub axes: Vec<WindowAxis>,
}

#[derive(Clone)]
pub struct WindowAxis {
    /// C++ for the first index, and what is known of that.
    pub start: String,
    pub known: Known,
    /// Of the view, in elements.
    pub size: usize,
    pub stride: isize,
}

/// The lowest bits of an integer, as far as they are the same whatever the kernel is given. Wrapping keeps those.
#[derive(Clone, Copy, Default)]
pub struct Known {
    pub bits: usize,
    pub value: usize,
}

impl Known {
    pub fn new(bits: usize, value: usize) -> Self {
        Self { bits: bits.min(LOG_VECTOR), value: value % (1 << bits.min(LOG_VECTOR)) }
    }

    fn zeros(self) -> usize {
        self.bits.min(self.value.trailing_zeros() as usize)
    }

    /// For each node.
    pub fn all(expression: &Expression) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for (_, node) in expression.all() {
            let [a, b, c] = node.fields().map(|field| all.get(usize::from(field)).copied().unwrap_or_default());
            all.push(match node.op() {
                _ if !node.of().is_integer() => Self::default(),
                Op::Literal => Self::new(LOG_VECTOR, node.fields()[0].into()),
                Op::Cast | Op::Join => a,
                Op::Add => Self::new(a.bits.min(b.bits), a.value + b.value),
                Op::Sub => Self::new(a.bits.min(b.bits), a.value.wrapping_sub(b.value)),
                Op::Mul => Self::new((a.bits + b.zeros()).min(b.bits + a.zeros()), a.value * b.value),
                Op::Min | Op::Max => Self::new(a.zeros().min(b.zeros()), 0),
                Op::Select => Self::new(b.zeros().min(c.zeros()), 0),
                Op::And => Self::new(a.zeros().max(b.zeros()), 0),
                _ => Self::default(),
            });
        }
        all
    }
}

impl Window {
    /// Of a `LoadTile`.
    pub fn of_table(expression: &Expression, known: &[Known], id: Id) -> Self {
        let (operand, object) = expression.reached(id).expect("the verifier has found the table");
        let (mut axes, mut window) = (Vec::new(), expression.node(id).fields()[0]);
        for &(size, stride) in object.axes.iter().rev() {
            let [before, start, _] = expression.node(window).fields();
            axes.insert(0, WindowAxis { start: format!("v{start}"), known: known[usize::from(start)], size, stride });
            window = before;
        }
        Self { operand, of: object.of, misalignment: object.misalignment, shape: expression.shape(id).clone(), axes }
    }

    /// What a bit of the tile adds to the index along an axis.
    pub fn step(&self, axis: usize, bit: usize) -> usize {
        self.shape.bits_of(axis).position(|own| own == bit).map_or(0, |place| 1 << place)
    }

    /// The axis along which neighbours in the tile are neighbours in memory.
    pub fn unit_axis(&self) -> Option<usize> {
        (0..self.axes.len())
            .rev()
            .find(|&axis| self.axes[axis].stride == 1 && self.shape.0[axis] > 0 && self.axes[axis].size > 1)
    }

    /// Whether the view has aligned pieces of this size along the unit axis, and the tile's [`shift`](Self::shift) from
    /// those is known.
    pub fn is_aligned(&self, unit: usize, bytes: usize) -> bool {
        let count = bytes.div_ceil(self.of.size());
        let suits = |(axis, own): (usize, &WindowAxis)| {
            axis == unit || own.size <= 1 || own.stride.unsigned_abs().is_multiple_of(count)
        };
        self.misalignment.is_multiple_of(bytes as u64)
            && count <= 1 << self.axes[unit].known.bits
            && self.axes.iter().enumerate().all(suits)
    }

    /// How many elements past the start of a vector of this width the tile starts.
    pub fn shift(&self, width: usize) -> usize {
        self.unit_axis().map_or(0, |unit| self.axes[unit].known.value % width)
    }

    /// The bits that can count the elements of a vector, which then lies wholly inside the view or wholly outside.
    pub fn vector_bits(&self) -> Vec<usize> {
        let Some(unit) = self.unit_axis() else { return Vec::new() };
        let fits = |&(place, _): &(usize, usize)| {
            let bytes = self.of.size() << (place + 1);
            bytes <= 1 << LOG_VECTOR && self.is_aligned(unit, bytes) && self.axes[unit].size.is_multiple_of(2 << place)
        };
        self.shape.bits_of(unit).enumerate().take_while(fits).map(|(_, bit)| bit).collect()
    }

    /// The tile's bits, from the one that goes the shortest way in memory.
    pub fn order(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter((0..self.axes.len()).rev());
        axes.sort_by_key(|&axis| (self.axes[axis].size <= 1, self.axes[axis].stride.unsigned_abs().wrapping_sub(1)));
        axes.into_iter().flat_map(|axis| self.shape.bits_of(axis)).collect()
    }

    /// The layout in which neighbouring threads have neighbouring memory.
    pub fn coalesced(&self, thread_bits: usize, has_vectors: bool) -> Layout {
        let within =
            if has_vectors { self.vector_bits().len().min(self.shape.bits().saturating_sub(thread_bits)) } else { 0 };
        Layout::new(self.shape.bits(), thread_bits, self.order().into_iter().skip(within))
    }

    /// How many bytes in a row a warp reaches with one instruction.
    pub fn run_bytes(&self, layout: &Layout) -> usize {
        let within = self.vector_bits().into_iter().take_while(|&bit| layout.is_register(bit)).count();
        let lanes =
            self.order().into_iter().skip(within).take_while(|&bit| layout.threads[..LANE_BITS].contains(&Some(bit)));
        self.of.size() << (within + lanes.count())
    }

    /// How many bits of a lane's number lead to another cache line.
    pub fn scattered_lanes(&self, layout: &Layout) -> usize {
        let near = Vec::from_iter(self.order().into_iter().take((128 / self.of.size()).ilog2() as usize));
        let unit = self.unit_axis().map_or(0..0, |axis| self.shape.bits_of(axis));
        layout.threads[..LANE_BITS].iter().flatten().filter(|bit| !(near.contains(bit) && unit.contains(bit))).count()
    }
}
