//! The shape of each value of a tile kernel. A closure names few: the others follow from the operations, as in NumPy.

use super::{
    expression::Expression,
    node::{Id, Node, Op},
};
use crate::{
    refusal::{Result, ensure, refusal},
    shape::{MAX_RANK, Shape},
};
use std::{fmt, ops::Range};

/// Of the number of a tile's elements.
const MAX_LOG_LEN: usize = 16;

/// The logarithm of each size. The bits of an element's row-major position are the tile's bits, and each axis has some.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TileShape(pub Vec<usize>);

impl fmt::Display for TileShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Shape(Vec::from_iter(self.0.iter().map(|log| 1 << log))).fmt(f)
    }
}

impl TileShape {
    pub fn new(sizes: &[usize]) -> Result<Self> {
        sizes.iter().try_fold(Self::default(), |shape, &size| shape.with_axis(size))
    }

    fn with_axis(mut self, size: usize) -> Result<Self> {
        let most = 1 << (MAX_LOG_LEN - 1);
        ensure!(size <= most, TooLarge, "a side of a tile can have {most} elements, and one has more");
        ensure!(size.is_power_of_two(), Shape, "each side of a tile must be a power of two, and one is {size}");
        self.0.push(size.ilog2() as usize);
        self.checked()
    }

    fn checked(self) -> Result<Self> {
        let (most, rank) = (1 << MAX_LOG_LEN, self.rank());
        ensure!(rank <= MAX_RANK, TooLarge, "a tile has {rank} axes, and can have {MAX_RANK}");
        ensure!(
            self.bits() <= MAX_LOG_LEN,
            TooLarge,
            "a tile is {self}, and a block's registers hold at most {most} elements"
        );
        Ok(self)
    }

    pub fn rank(&self) -> usize {
        self.0.len()
    }

    pub fn bits(&self) -> usize {
        self.0.iter().sum()
    }

    pub fn bits_of(&self, axis: usize) -> Range<usize> {
        let low = self.0[axis + 1..].iter().sum();
        low..low + self.0[axis]
    }

    /// With axes of size 1 in front, up to this rank.
    pub fn padded(&self, rank: usize) -> Self {
        Self([&vec![0; rank.saturating_sub(self.rank())], &self.0[..]].concat())
    }

    /// The shape to which both are broadcast.
    fn join(&self, other: &Self) -> Result<Self> {
        let (own, others) = (self.padded(other.rank()), other.padded(self.rank()));
        let pairs = || own.0.iter().zip(&others.0);
        ensure!(
            pairs().all(|(a, b)| a == b || *a == 0 || *b == 0),
            Shape,
            "a tile that is {self} meets one that is {other}; their last axes are aligned, and only one of size 1 is repeated"
        );
        Self(pairs().map(|(a, b)| *a.max(b)).collect()).checked()
    }

    /// Whether it can be broadcast to that shape. Further axes of size 1 do no harm.
    pub fn fits(&self, whole: &Self) -> bool {
        self.join(whole).is_ok_and(|joined| joined.bits() == whole.bits())
    }

    fn log_of(&self, axis: usize) -> Result<usize> {
        self.0
            .get(axis)
            .copied()
            .ok_or_else(|| refusal!(OutOfBounds, "there is no axis {axis} in a tile that is {self}"))
    }

    fn resized(&self, axis: usize, log: usize) -> Self {
        Self((0..self.rank()).map(|each| if each == axis { log } else { self.0[each] }).collect())
    }

    /// Its rows and columns, if it has no other axis but those of size 1 in front.
    pub fn matrix(&self) -> Option<[usize; 2]> {
        self.0.last_chunk().copied().filter(|[rows, cols]| rows + cols == self.bits())
    }
}

/// For nodes whose scopes and types have been verified, and the tiles of the operands.
///
/// A variable has the shape to which all that is written to it is broadcast. So the nodes are gone through until no
/// variable grows, and only that last pass must be without fault.
pub(super) fn infer(expression: &Expression, operands: &[Option<TileShape>]) -> Result<Vec<TileShape>> {
    let mut shapes = vec![TileShape::default(); expression.nodes.len()];
    loop {
        let (mut has_grown, mut fault) = (false, Ok(()));
        for (id, node) in expression.all() {
            let is_variable = |node: Node| node.op() == Op::Local && node.fields()[1] == 0;
            if is_variable(node) {
                continue;
            }
            let shape = shape_of(expression, (id, node), &shapes, operands);
            shapes[usize::from(id)] = shape.clone().unwrap_or_default();
            let first = usize::from(node.fields()[0]);
            match shape {
                Ok(shape) if node.op() == Op::Write && is_variable(expression.nodes[first]) => {
                    has_grown |= std::mem::replace(&mut shapes[first], shape.clone()) != shape;
                }
                shape => fault = fault.and(shape.map(drop)),
            }
        }
        if !has_grown {
            return fault.map(|()| shapes);
        }
    }
}

fn shape_of(
    expression: &Expression,
    (id, node): (Id, Node),
    shapes: &[TileShape],
    operands: &[Option<TileShape>],
) -> Result<TileShape> {
    let ([a, b, c], of) = (node.fields().map(usize::from), |index: usize| &shapes[index]);
    let joined = || node.arguments().try_fold(TileShape::default(), |shape, argument| shape.join(of(argument.into())));
    match node.op() {
        Op::Operand => operands[a].clone().ok_or_else(|| refusal!(Argument, "`InPlace` needs outputs of one shape")),
        Op::Axis => of(a).clone().with_axis(b),
        Op::Window => {
            ensure!(of(b).bits() == 0, Shape, "the position of a `load` is {}, and must be one number", of(b));
            of(a).clone().with_axis(c)
        }
        Op::Reshape => {
            ensure!(of(a).bits() == of(b).bits(), Shape, "a tile that is {} cannot be reshaped to be {}", of(a), of(b));
            Ok(of(b).clone())
        }
        Op::Broadcast => {
            ensure!(of(a).fits(of(b)), Shape, "a tile that is {} cannot be repeated to be {}", of(a), of(b));
            Ok(of(b).clone())
        }
        Op::SwapAxes | Op::Transpose => {
            let last = of(a).rank().max(2) - 1;
            let (first, second) = if node.op() == Op::Transpose { (last - 1, last) } else { (b, c) };
            Ok(of(a).resized(first, of(a).log_of(second)?).resized(second, of(a).log_of(first)?))
        }
        Op::Part => {
            let (axis, count) = (b % 16, b / 16);
            let log = of(a).log_of(axis)?;
            ensure!(
                count.is_power_of_two() && count <= 1 << log && c < count,
                OutOfBounds,
                "a tile that is {} has no part {c} of {count} equal ones along axis {axis}",
                of(a)
            );
            Ok(of(a).resized(axis, log - count.ilog2() as usize))
        }
        Op::Unpack => {
            let (bits, shape) = (8 * expression.nodes[a].of().size(), of(a).padded(1));
            ensure!(
                b.is_power_of_two() && b <= bits.min(16),
                Argument,
                "integers of {bits} bits cannot be unpacked into fields of {b}"
            );
            shape.resized(shape.rank() - 1, shape.0[shape.rank() - 1] + (bits / b).ilog2() as usize).checked()
        }
        Op::Total => of(a).log_of(c).map(|_| of(a).resized(c, 0)),
        Op::Running => of(a).log_of(c).map(|_| of(a).clone()),
        Op::Pick => {
            of(a).log_of(c)?;
            ensure!(
                of(b).rank() <= of(a).rank(),
                Shape,
                "a tile that is {} cannot be picked from at indices that are {}",
                of(a),
                of(b)
            );
            of(a).resized(c, 0).join(of(b))
        }
        Op::Mma | Op::MmaTf32 => match (of(a).matrix(), of(b).matrix()) {
            (Some([rows, inner]), Some([b_rows, cols])) if inner == b_rows => {
                let product = TileShape(vec![rows, cols]).checked()?;
                ensure!(of(c).fits(&product), Shape, "the product of `mma` is {product}, but its sum is {}", of(c));
                product.join(of(c))
            }
            _ => Err(refusal!(Shape, "`mma` needs tiles of m x k and k x n, but they are {} and {}", of(a), of(b))),
        },
        Op::Loop | Op::While | Op::If => {
            let shape = joined()?;
            ensure!(
                shape.bits() == 0,
                Shape,
                "a loop or a branch is the same for a whole block, but one depends on a tile that is {shape}; use \
                 `select`, or reduce the tile to one value"
            );
            Ok(TileShape::default())
        }
        Op::Coordinate | Op::Write
            if expression.reached(id).is_none() && expression.node(expression.root(id)).fields()[1] > 0 =>
        {
            let shape = joined()?;
            ensure!(shape.bits() == 0, Shape, "a `Local` takes single values, not a tile that is {shape}; use `pick`");
            Ok(shape)
        }
        _ => joined(),
    }
}
