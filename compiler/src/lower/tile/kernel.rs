//! A tile kernel that is being written.

use super::{
    layout::{BitMap, LANE_BITS, Layout},
    window::{Known, Window, WindowAxis},
};
use crate::{
    emit::Source,
    ir::{Declared, Expression, Id, Instructions, Node, Op, Role, Slice, Tag, TileShape},
    lower::{lowering::Lowering, operands},
    refusal::{Result, ensure},
    shape::Shape,
};
use std::collections::BTreeMap;

pub type Described = [(Tag, operands::Layout)];

/// What a thread can have.
pub const MAX_REGISTERS: usize = 255;

/// A tile in shared memory is aligned to the period of its swizzle.
pub const SHARED_ALIGNMENT: usize = 1024;

/// With a tile of this many bits, a block has eight warps and not four.
const LARGE: usize = 13;

/// A tile in shared memory.
#[derive(Clone, Debug)]
pub struct Shared {
    /// C++ for its offset.
    pub start: String,
    /// The bytes that each of the tile's bits adds, and that bits which are not the tile's have added.
    pub weights: Vec<usize>,
    pub fixed: usize,
    /// The length of the rows whose pieces of 16 bytes are exchanged, so that a column lies in different banks.
    pub swizzle_bytes: usize,
}

/// A load that the producer warp makes, into a ring of slots.
pub struct Bulk {
    pub tile: Shared,
    /// The axes of its tensor map, the contiguous one first.
    pub axes: Vec<usize>,
    /// How many elements along the first of those one copy moves.
    pub row: usize,
    pub is_in_loop: bool,
    /// The last node that reads its slot.
    pub last_use: Id,
    /// And not only by `wgmma`.
    pub is_read_by_threads: bool,
}

/// The layout in which a value is best had. A firm one comes from a matrix product, and the value is computed in no other.
#[derive(Clone, PartialEq)]
pub struct Preference {
    pub layout: Layout,
    pub is_firm: bool,
}

pub struct Kernel<'a> {
    pub call: &'a Lowering,
    pub expression: &'a Expression,
    pub slice: Slice,
    pub source: Source,
    pub instructions: Instructions,
    /// Whether each tile has a block of its own, and the last ones start first.
    pub is_uneven: bool,
    pub thread_bits: usize,
    /// How many tiles there are along each axis.
    pub grid: Vec<usize>,
    /// For each load, each operand's own tile and each `Store`.
    pub windows: BTreeMap<Id, Window>,
    pub bulk: BTreeMap<Id, Bulk>,
    /// For each node: what it prefers, the layouts in which it is wanted, its code, and code that follows that.
    pub preferences: Vec<Option<Preference>>,
    pub wanted: Vec<Vec<Layout>>,
    pub code: Vec<[Vec<String>; 2]>,
    /// Of the shared memory that tiles are staged in, and of that through which threads exchange elements.
    pub staged_bytes: usize,
    pub scratch_bytes: usize,
}

/// Adds formatted lines to the code of a node.
macro_rules! code {
    ($kernel:expr, $id:expr, $($text:tt)+) => {{
        let text = format!($($text)+);
        $kernel.code[usize::from($id)][0].push(text)
    }};
}

pub(super) use code;

fn tile_of(described: &Described) -> Result<(TileShape, Instructions, bool)> {
    let (tag, tile) = described.iter().find(|(tag, _)| tag.role == Role::Tile).expect("a tile kernel has a tile");
    let instructions =
        [Instructions::Plain, Instructions::MmaSync].get(tag.number & !Tag::UNEVEN).copied().unwrap_or_default();
    Ok((TileShape::new(&tile.shape)?, instructions, tag.number & Tag::UNEVEN > 0))
}

/// Gives each operand the shape in which the closure sees it.
pub fn declare(shape: &[usize], described: &Described, declared: &mut [Declared]) -> Result<()> {
    let tile = tile_of(described)?.0;
    ensure!(
        tile.rank() == shape.len(),
        Shape,
        "the tile is {tile}, and needs an axis for each of the call's, which is {}",
        Shape(shape)
    );
    for ((tag, own), declared) in described.iter().zip(declared) {
        let is_repeated = |axis: usize| match tag.role {
            Role::Index => axis != tag.number,
            Role::Repeated => {
                (axis + own.shape.len()).checked_sub(shape.len()).is_none_or(|at| own.shape[at] < shape[axis])
            }
            _ => false,
        };
        declared.tile = match tag.role {
            Role::Output if own.shape != shape => None,
            Role::Input | Role::Repeated if tag.rank == 0 => Some(TileShape::default()),
            _ => {
                Some(TileShape((0..shape.len()).map(|axis| if is_repeated(axis) { 0 } else { tile.0[axis] }).collect()))
            }
        };
    }
    Ok(())
}

impl<'a> Kernel<'a> {
    pub fn new(call: &'a Lowering, described: &Described) -> Result<Self> {
        let (expression, (tile, instructions, is_uneven)) = (&call.expression, tile_of(described)?);
        let slice = call.slice(&call.results(), &expression.effects());
        let grid = Vec::from_iter(call.shape.iter().zip(&tile.0).map(|(size, log)| size.div_ceil(1 << log)));
        let (known, mut windows) = (Known::all(expression), BTreeMap::new());
        for &(id, node) in &slice.0 {
            let window = match node.op() {
                Op::LoadTile => Window::of_table(expression, &known, id),
                Op::Operand => own_window(call, node.fields()[0].into(), expression.shape(id), &call.shape, &tile),
                Op::Store => {
                    let (k, value) = (node.destination(), expression.shape(id));
                    let shape = &described[k].1.shape;
                    let own = if *shape == call.shape { tile.clone() } else { value.padded(tile.rank()) };
                    ensure!(
                        value.fits(&own) && own.rank() == tile.rank(),
                        Shape,
                        "result {k} is {value}, but the tile is {tile}"
                    );
                    let covered = Vec::from_iter(shape.iter().zip(&own.0).map(|(size, log)| size.div_ceil(1 << log)));
                    ensure!(
                        covered == grid,
                        Shape,
                        "output {k} is {} and its result is {own}, which makes {covered:?} tiles, but the first has {grid:?}",
                        Shape(shape)
                    );
                    own_window(call, k, &own, shape, &own)
                }
                _ => continue,
            };
            windows.insert(id, window);
        }

        let is_large = |&(id, node): &(Id, Node)| match (node.op(), expression.shape(id).matrix()) {
            (Op::Mma | Op::MmaTf32, Some([rows, cols])) => rows > 6 || rows + cols > LARGE,
            _ => {
                expression.shape(id).bits()
                    >= if slice.has(Op::Mma) || slice.has(Op::MmaTf32) { LARGE + 2 } else { LARGE - 2 }
            }
        };
        let is_large = slice.0.iter().any(is_large) || tile.bits() > LARGE;
        let count = expression.all().count();
        Ok(Self {
            source: Source::new(&["tile"], &[], &slice),
            instructions: instructions.min(call.gpu.instructions),
            thread_bits: LANE_BITS + 2 + usize::from(is_large),
            preferences: vec![None; count],
            wanted: vec![Vec::new(); count],
            code: vec![Default::default(); count],
            bulk: BTreeMap::new(),
            staged_bytes: 0,
            scratch_bytes: 0,
            is_uneven,
            call,
            expression,
            slice,
            grid,
            windows,
        })
    }

    pub fn threads(&self) -> usize {
        1 << self.thread_bits
    }

    /// The nodes of the matrix products.
    pub fn multiplications(&self) -> impl Iterator<Item = (Id, Node)> {
        self.slice.0.iter().copied().filter(|(_, node)| matches!(node.op(), Op::Mma | Op::MmaTf32))
    }

    pub fn bits(&self, id: Id) -> usize {
        self.expression.shape(id).bits()
    }

    /// The type of a node's elements in C++.
    pub fn type_name(&self, id: Id) -> &'static str {
        let node = self.expression.node(id);
        if matches!(node.op(), Op::Object | Op::Coordinate) { "Place" } else { node.of().name() }
    }

    /// For a tile that nothing else decides.
    pub fn row_major(&self, bits: usize) -> Layout {
        Layout::new(bits, self.thread_bits, 0..bits)
    }

    pub fn layout_of(&self, id: Id) -> Layout {
        self.preferences[usize::from(id)]
            .as_ref()
            .map_or_else(|| self.row_major(self.bits(id)), |own| own.layout.clone())
    }

    /// The array that will have a node's elements in this layout.
    pub fn want(&mut self, id: Id, layout: &Layout) -> String {
        let wanted = &mut self.wanted[usize::from(id)];
        let index = wanted.iter().position(|other| other == layout).unwrap_or_else(|| {
            wanted.push(layout.clone());
            wanted.len() - 1
        });
        format!("t{id}_{index}")
    }

    /// The element of a node that register `e` of a layout comes from.
    pub fn element(&mut self, id: Id, layout: &Layout, map: &BitMap) -> String {
        format!("{}[{}]", self.want(id, &layout.of_source(map)), layout.source_register(map))
    }

    /// The same, for a node that is broadcast to a shape.
    pub fn broadcast_element(&mut self, id: Id, layout: &Layout, shape: &TileShape) -> String {
        self.element(id, layout, &BitMap::broadcast(shape, self.expression.shape(id)))
    }

    /// For a node that only renames the bits of its first argument. `Unpack` does that too, before it takes a field.
    pub fn renaming(&self, id: Id) -> Option<BitMap> {
        let node = self.expression.node(id);
        let ([_, b, c], own) = (node.fields().map(usize::from), self.expression.shape(id));
        let source = self.expression.shape(node.arguments().next()?);
        let by_axes = |axis_of: &dyn Fn(usize) -> usize, fixed| {
            let from = (0..own.rank()).rev().flat_map(|axis| source.bits_of(axis_of(axis)).take(own.0[axis]));
            BitMap { from: from.map(Some).collect(), bits: source.bits(), fixed }
        };
        let swapped = |[a, b]: [usize; 2]| {
            by_axes(
                &|axis| {
                    if axis == a {
                        b
                    } else if axis == b {
                        a
                    } else {
                        axis
                    }
                },
                0,
            )
        };
        Some(match node.op() {
            Op::Reshape => BitMap::identity(own.bits()),
            Op::Broadcast => BitMap::broadcast(own, source),
            Op::Transpose => swapped([own.rank() - 2, own.rank() - 1]),
            Op::SwapAxes => swapped([b, c]),
            Op::Part => by_axes(&|axis| axis, c << (source.bits_of(b % 16).start + own.0[b % 16])),
            Op::Unpack => BitMap::without(own.bits(), &(0..own.bits() - source.bits())),
            _ => return None,
        })
    }
}

/// The block's own tile of operand `k`, in a view with these sizes that `tile` covers.
fn own_window(call: &Lowering, k: usize, shape: &TileShape, sizes: &[usize], tile: &TileShape) -> Window {
    let operand = &call.operands[k];
    let axis = |axis: usize| match (shape.0[axis], tile.0[axis]) {
        (0, 1..) => WindowAxis { start: "0".into(), known: Known::default(), size: 1, stride: 0 },
        (_, log) => WindowAxis {
            start: format!("(block{axis} << {log})"),
            known: Known::new(log, 0),
            size: sizes[axis],
            stride: operand.strides[axis],
        },
    };
    Window {
        operand: k,
        of: operand.of,
        misalignment: operand.start.address,
        shape: shape.clone(),
        axes: (0..shape.rank()).map(axis).collect(),
    }
}
