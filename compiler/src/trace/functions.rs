//! The methods of integer and real values.

use super::{
    types::{Arithmetic, Integer, Ordered, Real},
    value::{IntoValue, Literal, Value},
};
use crate::{element::Type, ir::Op};

macro_rules! unary {
    ($($doc:literal $name:ident = $op:ident;)*) => {$(
        #[doc = $doc]
        #[inline]
        pub fn $name(self) -> Self {
            self.unary(Op::$op)
        }
    )*};
}

macro_rules! binary {
    ($($doc:literal $name:ident = $op:ident;)*) => {$(
        #[doc = $doc]
        #[inline]
        pub fn $name(self, other: impl IntoValue<'e, T>) -> Self {
            self.binary(Op::$op, other.into_value(self.tape))
        }
    )*};
}

impl<T: Arithmetic> Value<'_, T> {
    /// `self` to a power that is a part of the expression, by repeated multiplication.
    pub fn powi(self, exponent: i32) -> Self {
        let [zero, one] = [0, 1].map(|number| move || self.literal::<i32>(number).cast::<T>());
        let power = |base: Self| base.natural_power(exponent.unsigned_abs()).unwrap_or_else(one);
        let product = power(self);
        if exponent >= 0 {
            return product;
        }
        if exponent == -1 || !matches!(T::TYPE, Type::F32 | Type::F64 | Type::C32 | Type::C64) {
            return one() / product;
        }
        // The product may overflow where its inverse is a subnormal number.
        (product * zero()).eq(zero()).select(one() / product, power(one() / self))
    }

    /// By repeated squaring. It is `None` for a power of 0.
    fn natural_power(self, exponent: u32) -> Option<Self> {
        let (mut product, mut square, mut rest) = (None::<Self>, self, exponent);
        while rest > 0 {
            if rest % 2 == 1 {
                product = Some(product.map_or(square, |product| product * square));
            }
            rest /= 2;
            if rest > 0 {
                square *= square;
            }
        }
        product
    }
}

impl<'e, T: Ordered> Value<'e, T> {
    /// `self < other`.
    #[inline]
    pub fn lt(self, other: impl IntoValue<'e, T>) -> Value<'e, bool> {
        self.binary(Op::Lt, other.into_value(self.tape))
    }

    /// `self <= other`.
    #[inline]
    pub fn le(self, other: impl IntoValue<'e, T>) -> Value<'e, bool> {
        self.binary(Op::Le, other.into_value(self.tape))
    }

    /// `self > other`.
    #[inline]
    pub fn gt(self, other: impl IntoValue<'e, T>) -> Value<'e, bool> {
        other.into_value(self.tape).lt(self)
    }

    /// `self >= other`.
    #[inline]
    pub fn ge(self, other: impl IntoValue<'e, T>) -> Value<'e, bool> {
        other.into_value(self.tape).le(self)
    }

    binary! {
        "The greater, or NaN if either is." max = Max;
        "The lesser, or NaN if either is." min = Min;
        "The remainder that is not negative. For an integer and 0, it is the integer." rem_euclid = RemEuclid;
    }

    unary! {
        "The absolute value. The least integer of a signed type stays as it is." abs = Abs;
        "As Rust's `signum`: for a real number 1 with its sign, and for an integer -1, 0 or 1." signum = Signum;
    }

    /// `self.max(least).min(most)`.
    #[inline]
    pub fn clamp(self, least: impl IntoValue<'e, T>, most: impl IntoValue<'e, T>) -> Self {
        self.max(least).min(most)
    }

    /// The greater of `self` and 0.
    #[inline]
    pub fn relu(self) -> Self {
        self.max(self.literal::<T>(0))
    }
}

impl<'e, T: Integer> Value<'e, T> {
    /// The number of bits that are 1.
    #[inline]
    pub fn count_ones(self) -> Value<'e, u32> {
        self.unary(Op::CountOnes)
    }

    /// The number of bits above the highest 1.
    #[inline]
    pub fn leading_zeros(self) -> Value<'e, u32> {
        self.unary(Op::LeadingZeros)
    }

    /// The number of bits below the lowest 1.
    #[inline]
    pub fn trailing_zeros(self) -> Value<'e, u32> {
        (!self & (self - self.literal::<T>(1))).count_ones()
    }
}

/// The functions have the bounds on error that `Unary` gives. The others are within 4 ε.
impl<'e, T: Real> Value<'e, T> {
    unary! {
        "The square root, correctly rounded." sqrt = Sqrt;
        "`1 / sqrt(self)`." rsqrt = Rsqrt;
        "The cube root." cbrt = Cbrt;
        "`e` to the power `self`." exp = Exp;
        "2 to the power `self`." exp2 = Exp2;
        "`exp(self) - 1`, which is accurate near 0." exp_m1 = ExpM1;
        "The natural logarithm." ln = Ln;
        "`ln(1 + self)`, which is accurate near 0." ln_1p = Ln1p;
        "The logarithm to base 2." log2 = Log2;
        "The logarithm to base 10." log10 = Log10;
        "The sine." sin = Sin;
        "The cosine." cos = Cos;
        "The tangent." tan = Tan;
        "The inverse sine." asin = Asin;
        "The inverse cosine." acos = Acos;
        "The inverse tangent." atan = Atan;
        "The hyperbolic sine." sinh = Sinh;
        "The hyperbolic cosine." cosh = Cosh;
        "The hyperbolic tangent." tanh = Tanh;
        "The inverse hyperbolic sine." asinh = Asinh;
        "The inverse hyperbolic cosine." acosh = Acosh;
        "The inverse hyperbolic tangent." atanh = Atanh;
        "The error function." erf = Erf;
        "`1 - erf(self)`, within 5 ε." erfc = Erfc;
        "`1 / (1 + exp(-self))`." sigmoid = Sigmoid;
        "`self / (1 + exp(-self))`, which is also called SiLU." swish = Swish;
        "The least integer that is not below `self`." ceil = Ceil;
        "The greatest integer that is not above `self`." floor = Floor;
        "The nearest integer. Ties go away from 0." round = Round;
        "The nearest integer. Ties go to the even one." round_ties_even = RoundTiesEven;
        "The integer part." trunc = Trunc;
    }

    binary! {
        "`self` to the power `other`." powf = Pow;
        "The angle of the point whose y is `self` and whose x is `other`." atan2 = Atan2;
        "`sqrt(self * self + other * other)`, without overflow on the way." hypot = Hypot;
        "`self` with the sign of `other`." copysign = Copysign;
    }

    /// `self * factor + term`, rounded once.
    #[inline]
    pub fn mul_add(self, factor: impl IntoValue<'e, T>, term: impl IntoValue<'e, T>) -> Self {
        Self::new(
            self.tape,
            Op::MulAdd,
            [self.id, factor.into_value(self.tape).on(self.tape), term.into_value(self.tape).on(self.tape)],
        )
    }

    /// `1 / self`.
    #[inline]
    pub fn recip(self) -> Self {
        self.literal::<T>(1) / self
    }

    /// Whether it is NaN.
    #[inline]
    pub fn is_nan(self) -> Value<'e, bool> {
        self.ne(self)
    }

    /// Whether it is neither infinite nor NaN.
    #[inline]
    pub fn is_finite(self) -> Value<'e, bool> {
        let zero = self.literal::<T>(0);
        (self * zero).eq(zero)
    }

    /// Whether it is plus or minus infinity.
    #[inline]
    pub fn is_infinite(self) -> Value<'e, bool> {
        !(self.is_finite() | self.is_nan())
    }

    /// Its bits, as an integer.
    #[inline]
    pub fn to_bits(self) -> Value<'e, T::Bits> {
        self.unary(Op::Reinterpret)
    }

    /// The number that has these bits.
    #[inline]
    pub fn from_bits(bits: Value<'e, T::Bits>) -> Self {
        bits.unary(Op::Reinterpret)
    }
}

impl Value<'_, f32> {
    unary! {
        "[`exp2`](Self::exp2) in one instruction. A result that would be subnormal is 0." exp2_flushed = Exp2Flushed;
    }
}
