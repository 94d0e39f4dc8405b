//! The words that describe a call: a tag and a layout for each operand, and a header. With the nodes, they are its key.

use crate::element::Type;

/// Each view, plane, list and axis of an index is one.
pub const MAX_OPERANDS: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Key {
    /// Each operand's tag, with its sizes and strides in alternation; and then the header.
    pub layouts: Vec<u64>,
    /// For each list, the number of its items, and then their sizes and strides.
    pub items: Vec<u64>,
    pub nodes: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skeleton {
    Map,
    MapLines,
    Reduce,
    Scan,
    /// Output 0 counts the elements for which its value is true, and the other outputs get those in their order.
    Filter,
    /// A block has one tile of each output, and each value is a tile.
    Tile,
}

impl Skeleton {
    /// Whether each element of the call has its own in each output.
    pub(crate) fn is_elementwise(self) -> bool {
        !matches!(self, Self::Reduce | Self::Filter)
    }
}

/// The best instructions that the matrix products of a tile kernel may use. A GPU that lacks them takes the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Instructions {
    /// Ordinary arithmetic, on any GPU.
    Plain,
    /// The tensor cores' `mma.sync`, from sm_80.
    MmaSync,
    /// `wgmma`, with bulk copies that run ahead of it, on sm_90.
    #[default]
    Wgmma,
}

/// The axes that a call works along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Along(pub u16);

impl Along {
    /// Every axis, however many there are. Otherwise there is a bit for each.
    pub const ALL: Self = Self(u16::MAX);
    pub const NONE: Self = Self(0);

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 != 0
    }
}

pub struct Header {
    pub skeleton: Skeleton,
    pub along: Along,
    pub device: usize,
}

impl Header {
    #[inline]
    pub fn encode(&self) -> u64 {
        self.skeleton as u64 | u64::from(self.along.0) << 8 | (self.device as u64) << 24
    }

    pub fn decode(word: u64) -> Self {
        use Skeleton::*;
        let skeleton = [Map, MapLines, Reduce, Scan, Filter, Tile][usize::from(word as u8)];
        Self { skeleton, along: Along((word >> 8) as u16), device: word as usize >> 24 }
    }
}

/// What an operand is to its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Output,
    /// An output that has one element for each line.
    PerLine,
    /// Memory that is read at computed indices.
    Table,
    /// Memory that is read and written at computed indices, atomically.
    Target,
    /// A view with the call's shape, or with no axes.
    Input,
    /// A view that is broadcast to the call's shape.
    Repeated,
    /// The call's shape, with strides that give each element a number.
    Linear,
    /// The shape of a tile kernel's tile. Its tag's number is that of some [`Instructions`].
    Tile,
    /// The index along one axis. This role and those below have no layout behind their tag.
    Index,
    /// The place in row-major order.
    Position,
    /// An output that is not stored.
    Discarded,
    InputList,
    OutputList,
}

impl Role {
    pub(crate) fn has_layout(self) -> bool {
        (self as u8) < Self::Index as u8
    }

    pub(crate) fn is_list(self) -> bool {
        matches!(self, Self::InputList | Self::OutputList)
    }

    pub(crate) fn is_output(self) -> bool {
        matches!(self, Self::Output | Self::PerLine | Self::Discarded | Self::OutputList)
    }
}

pub struct Tag {
    pub role: Role,
    pub of: Type,
    pub rank: usize,
    /// The low bits of the address.
    pub misalignment: u64,
    /// The axis of an `Index`, or which of the inputs it is. For a table or a target it is 0; or else 1 more than the
    /// only axis that is indexed, where the others follow the call's.
    pub number: usize,
}

impl Tag {
    /// Beside the instructions in the number of a tile, it says that later tiles take longer.
    pub const UNEVEN: usize = 4;

    #[inline(always)]
    pub fn encode(&self) -> u64 {
        let Self { role, of, rank, misalignment, number } = *self;
        role as u64 | (of as u64) << 8 | (rank as u64) << 16 | misalignment << 24 | (number as u64) << 32
    }

    pub fn decode(word: u64) -> Self {
        use Role::*;
        let [role, of, rank, misalignment, ..] = word.to_le_bytes();
        let roles = [
            Output, PerLine, Table, Target, Input, Repeated, Linear, Tile, Index, Position, Discarded, InputList,
            OutputList,
        ];
        let role = roles[usize::from(role)];
        let (rank, number) = (rank.into(), (word >> 32) as usize);
        Self { role, of: Type::from_code(of), rank, misalignment: misalignment.into(), number }
    }
}
