//! The types that each operation takes and gives.

use super::node::{Op, Reducer};
use crate::element::Type::{self, Bool, C32, C64, F32, F64, U32, U64};

fn is_ordered(of: Type) -> bool {
    of.is_integer() || of.is_real()
}

fn is_fractional(of: Type) -> bool {
    of.is_real() || of.is_complex()
}

fn is_arithmetic(of: Type) -> bool {
    is_ordered(of) || of.is_complex()
}

fn is_part(part: Type, whole: Type) -> bool {
    matches!((part, whole), (F32, C32) | (F64, C64))
}

fn sum_of_products(factor: Type) -> Option<Type> {
    match factor {
        Type::F16 | Type::Bf16 | Type::E4m3 | Type::E5m2 | F32 => Some(F32),
        Type::I8 | Type::U8 => Some(Type::I32),
        F64 => Some(F64),
        _ => None,
    }
}

/// Whether an operation can give `of` from arguments of these types. The type of a place is that of its element.
pub(super) fn fits(op: Op, of: Type, from: &[Type]) -> bool {
    use Op::*;
    let is_closed = from.iter().all(|&each| each == of);
    match op {
        Operand | Number | Object | Local | Argument | Else | End | Function | Cast => true,
        Line | Store | Reduce | Return | Load | Write => is_closed,
        NoAxes | Axis => true,
        Block => of == Type::I64,
        Iota => of == Type::I32,
        LoadTile | SwapAxes | Transpose | Part | Total | Running => is_closed,
        Reshape | Broadcast => from[0] == of,
        Window => from == [of, Type::I64],
        Pick => from[0] == of && from[1].is_integer(),
        Unpack => of == Type::I32 && from[0].is_integer(),
        Mma => from[0] == from[1] && from[2] == of && sum_of_products(from[0]) == Some(of),
        MmaTf32 => is_closed && of == F32,
        Literal => is_ordered(of) || of == Bool,
        Coordinate => from[0] == of && from[1].is_integer(),
        Size => of == Type::I64,
        IsInside => of == Bool,
        AtomicAdd => is_closed && is_arithmetic(of) && of.size() >= 4,
        Swap | AtomicMin | AtomicMax | CompareExchange => is_closed && is_ordered(of) && of.size() >= 4,
        Loop => is_closed && of.is_integer(),
        While | If => is_closed && of == Bool,
        // Not every byte is a `bool`.
        Reinterpret => of != Bool && of.size() == from[0].size(),
        Join => matches!(from, [U32, U32] | [U64, U64]) && of.size() == 2 * from[0].size(),
        Select => from == [Bool, of, of],
        RandomBits => matches!(from, [U64, U64, U32 | U64]) && matches!(of, U32 | U64),
        RandomNormal => matches!(from, [U64, U64, U32 | U64]) && of.is_real(),
        Add | Sub | Mul | Div => {
            is_arithmetic(of) && from.contains(&of) && from.iter().all(|&each| each == of || is_part(each, of))
        }
        Neg => is_closed && is_arithmetic(of),
        Rem | RemEuclid | Abs | Signum | Max | Min => is_closed && is_ordered(of),
        MulHigh => is_closed && of == U64,
        And | Or | Xor | Not => is_closed && (of.is_integer() || of == Bool),
        Shl | Shr => of.is_integer() && from == [of, U32],
        CountOnes | LeadingZeros => of == U32 && from[0].is_integer(),
        Eq => of == Bool && from[0] == from[1] && is_arithmetic(from[0]),
        Lt | Le => of == Bool && from[0] == from[1] && is_ordered(from[0]),
        Complex => from.iter().all(|&each| is_part(each, of)),
        Re | Im => is_part(of, from[0]),
        Pow => from[0] == of && (of.is_real() && is_closed || is_part(from[1], of)),
        Sqrt | Exp | Ln | Sinh | Cosh => is_closed && is_fractional(of),
        MulAdd | Copysign | Ceil | Floor | Round | Trunc | RoundTiesEven | Rsqrt | Cbrt | Hypot | Exp2 | ExpM1
        | Ln1p | Log2 | Log10 | Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Tanh | Asinh | Acosh | Atanh | Erf
        | Erfc | Sigmoid | Swish => is_closed && of.is_real(),
        Exp2Flushed => is_closed && of == Type::F32,
    }
}

pub(super) fn reduces(reducer: Reducer, of: Type) -> bool {
    use Reducer::*;
    match reducer {
        Sum | Prod => is_arithmetic(of),
        Min | Max | ArgMin | ArgMax => is_ordered(of),
        Any | All => of == Bool,
        Mean => is_fractional(of),
        MeanSquare | Variance | SampleVariance => of.is_real(),
        Custom => true,
    }
}
