//! The steps that an expression is made of. Each fits one word, so that expressions compare quickly.

use crate::element::{Type, tag::codes};

/// The place of a node in its expression.
pub type Id = u16;

pub const MAX_NODES: usize = 4096;

/// In words of eight bytes.
pub const MAX_NUMBERS: usize = 2048;

codes! {
    /// An operation, with its function in `expr.cuh`, how many nodes it takes, and roughly how many instructions it
    /// adds for each element. A function that is called and not inlined adds few.
    Op -> (&'static str, usize, usize) {
        /// The element of operand `a`.
        Operand = ("", 0, 0),
        /// The host number that starts at word `a`.
        Number = ("", 0, 0),
        /// The `i32` in `a` and `b`. For a real type, those are the bits of an `f32`.
        Literal = ("", 0, 0),
        /// Reducer `b` of `a` along the line.
        Line = ("", 1, 3),
        /// Writes `a` to operand `c`.
        Store = ("", 1, 1),
        /// Gives `a` to reducer `b`, whose result goes to operand `c`.
        Reduce = ("", 1, 3),

        /// A place in the table or the target that is operand `a`. It still lacks a coordinate for each axis.
        Object = ("", 0, 0),
        /// The same for a variable of the element, or if `b` is 1, for an array of `a` of them. They start as zeros.
        Local = ("", 0, 0),
        /// Place `a`, moved along its next axis to index `b`, under policy `c`.
        Coordinate = ("", 2, 1),
        /// Of axis `b` of the object that is operand `a`.
        Size = ("", 0, 0),
        /// The rest of this group take a place that has all its coordinates. Outside, they do nothing and give zeros.
        IsInside = ("", 1, 0), Load = ("load", 1, 2), Write = ("write", 2, 4),
        Swap = ("swap", 2, 8), AtomicAdd = ("add", 2, 8), AtomicMin = ("min", 2, 4), AtomicMax = ("max", 2, 4),
        CompareExchange = ("compare_exchange", 3, 8),

        /// Opens a scope that runs for each integer from `a` up to `b`, exclusive. The node is that integer.
        Loop = ("", 2, 2),
        /// Leaves the loop unless `a` holds.
        While = ("", 1, 1),
        If = ("", 1, 1), Else = ("", 0, 0),
        /// Closes the innermost scope.
        End = ("", 0, 0),
        /// Opens the scope of [`Function`] `a`, which sees no node outside it.
        Function = ("", 0, 0),
        /// Component `b` of a merge's left (0) or right (1) argument `a`.
        Argument = ("", 0, 0),
        /// `a` is component `b` of the function's result.
        Return = ("", 1, 0),

        /// This group is for tile kernels. The first is the block's index along axis `a` of the grid.
        Block = ("", 0, 0),
        /// A shape with no axes; and shape `a` with a further axis of size `b`.
        NoAxes = ("", 0, 0), Axis = ("", 1, 0),
        /// Table `a`, narrowed along its next axis to `c` indices from `b` on; and the tile of one that has all its axes.
        Window = ("", 2, 0), LoadTile = ("", 1, 0),
        /// Each element's row-major position in shape `a`.
        Iota = ("", 1, 0),
        /// Tile `a` in shape `b`.
        Reshape = ("", 2, 0), Broadcast = ("", 2, 0),
        /// Tile `a` with the axes `b` and `c` exchanged; and with its last two exchanged.
        SwapAxes = ("", 1, 0), Transpose = ("", 1, 0),
        /// Part `c` of tile `a`, which is cut into `b / 16` parts along axis `b % 16`.
        Part = ("", 1, 0),
        /// The fields of `b` bits in each element of tile `a`.
        Unpack = ("", 1, 0),
        /// Reducer `b` of tile `a` along axis `c`; and its inclusive scan.
        Total = ("", 1, 0), Running = ("", 1, 0),
        /// Tile `a` at the indices `b` along axis `c`.
        Pick = ("", 2, 0),
        /// The matrix product of `a` and `b`, plus `c`; and that with the factors cut to TF32.
        Mma = ("", 3, 0), MmaTf32 = ("", 3, 0),

        Cast = ("cast", 1, 1), Reinterpret = ("reinterpret", 1, 0), Join = ("join", 2, 0), Select = ("select", 3, 1),
        RandomBits = ("random_bits", 3, 12), RandomNormal = ("random_normal", 3, 20),
        Add = ("add", 2, 1), Sub = ("sub", 2, 1), Mul = ("mul", 2, 1), Div = ("div", 2, 8), Rem = ("rem", 2, 16),
        RemEuclid = ("rem_euclid", 2, 6), MulHigh = ("mul_high", 2, 4), MulAdd = ("mul_add", 3, 1),
        Neg = ("neg", 1, 1), Abs = ("abs", 1, 1), Signum = ("signum", 1, 2), Copysign = ("copysign", 2, 1),
        And = ("bit_and", 2, 1), Or = ("bit_or", 2, 1), Xor = ("bit_xor", 2, 1), Not = ("bit_not", 1, 1),
        Shl = ("shl", 2, 1), Shr = ("shr", 2, 1), CountOnes = ("count_ones", 1, 1), LeadingZeros = ("leading_zeros", 1, 2),
        Eq = ("eq", 2, 1), Lt = ("lt", 2, 1), Le = ("le", 2, 1), Max = ("max", 2, 1), Min = ("min", 2, 1),
        Complex = ("complex", 2, 0), Re = ("re", 1, 0), Im = ("im", 1, 0),
        Ceil = ("ceil", 1, 1), Floor = ("floor", 1, 1), Round = ("round", 1, 3), Trunc = ("trunc", 1, 1),
        RoundTiesEven = ("round_ties_even", 1, 1),
        Sqrt = ("sqrt", 1, 8), Rsqrt = ("rsqrt", 1, 4), Cbrt = ("cbrt", 1, 16), Hypot = ("hypot", 2, 16),
        Exp = ("exp", 1, 10), Exp2 = ("exp2", 1, 6), Exp2Flushed = ("exp2_flushed", 1, 2),
        ExpM1 = ("exp_m1", 1, 16), Pow = ("pow", 2, 16),
        Ln = ("ln", 1, 24), Ln1p = ("ln_1p", 1, 16), Log2 = ("log2", 1, 16), Log10 = ("log10", 1, 16),
        Sin = ("sin", 1, 18), Cos = ("cos", 1, 18), Tan = ("tan", 1, 16),
        Asin = ("asin", 1, 16), Acos = ("acos", 1, 16), Atan = ("atan", 1, 16), Atan2 = ("atan2", 2, 16),
        Sinh = ("sinh", 1, 16), Cosh = ("cosh", 1, 16), Tanh = ("tanh", 1, 18),
        Asinh = ("asinh", 1, 16), Acosh = ("acosh", 1, 16), Atanh = ("atanh", 1, 16),
        Erf = ("erf", 1, 24), Erfc = ("erfc", 1, 16), Sigmoid = ("sigmoid", 1, 20), Swish = ("swish", 1, 32),
    }
}

impl Op {
    pub fn function(self) -> &'static str {
        self.row().0
    }

    pub fn cost(self) -> usize {
        self.row().2
    }

    /// Whether it changes what a place holds.
    pub fn writes(self) -> bool {
        use Op::*;
        matches!(self, Write | Swap | AtomicAdd | AtomicMin | AtomicMax | CompareExchange)
    }

    pub fn needs_tiles(self) -> bool {
        (Self::Block as u8..=Self::MmaTf32 as u8).contains(&(self as u8))
    }

    pub fn accesses(self) -> bool {
        self == Self::Load || self.writes()
    }
}

codes! {
    /// What a coordinate does with an index outside its axis, with its function in `places.cuh`.
    Policy -> &'static str { Clamp = "clamped", Wrap = "wrapped", Skip = "checked", }
}

impl Policy {
    pub fn function(self) -> &'static str {
        self.row()
    }
}

/// The two functions that a `Custom` reducer consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Identity,
    Merge,
}

codes! {
    /// A reduction, with its struct in `reducers.cuh`.
    Reducer -> &'static str {
        Sum = "Sum", Prod = "Product", Min = "Min", Max = "Max", Any = "Any", All = "All",
        Mean = "Mean", MeanSquare = "MeanSquare",
        Variance = "Variance", SampleVariance = "SampleVariance", ArgMin = "ArgMin", ArgMax = "ArgMax",
        /// The user's. Each of the call's `Reduce` nodes is one component of its state.
        Custom = "Custom",
    }
}

impl Reducer {
    pub fn name(self) -> &'static str {
        self.row()
    }

    pub fn gives_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// The size of its `State`, which the generated code asserts.
    pub fn state_size(self, of: Type) -> usize {
        match self {
            Self::Mean | Self::MeanSquare => 2 * of.size(),
            Self::Variance | Self::SampleVariance => 4 * of.size(),
            Self::ArgMin | Self::ArgMax => 16,
            _ => of.size(),
        }
    }
}

/// An operation, the type of its result, and the fields `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Node(pub u64);

impl Node {
    #[inline(always)]
    pub fn new(op: Op, of: Type, [a, b, c]: [Id; 3]) -> Self {
        Self(op as u64 | (of as u64) << 8 | u64::from(a) << 16 | u64::from(b) << 32 | u64::from(c) << 48)
    }

    /// Whether the codes of its operation and its type exist. The other methods panic otherwise.
    pub fn has_codes(self) -> bool {
        usize::from(self.0 as u8) < Op::ALL.len() && usize::from((self.0 >> 8) as u8) < Type::ALL.len()
    }

    pub fn op(self) -> Op {
        Op::from_code(self.0 as u8)
    }

    pub fn of(self) -> Type {
        Type::from_code((self.0 >> 8) as u8)
    }

    pub fn fields(self) -> [Id; 3] {
        [16, 32, 48].map(|shift| (self.0 >> shift) as Id)
    }

    /// The nodes that it takes, all of which come before it.
    pub fn arguments(self) -> impl Iterator<Item = Id> {
        self.fields().into_iter().take(self.op().row().1)
    }

    /// Of a `Coordinate`.
    pub fn policy(self) -> Policy {
        Policy::from_code(self.fields()[2] as u8)
    }

    /// The operand that a `Store` or a `Reduce` writes.
    pub fn destination(self) -> usize {
        self.fields()[2].into()
    }

    /// Of a `Line`, a `Reduce`, a `Total` or a `Running`.
    pub fn reducer(self) -> Reducer {
        Reducer::from_code(self.fields()[1] as u8)
    }
}
