// One function for each operation of an expression. Every one has a defined result for all arguments: undefined
// behaviour could let the compiler erase the check of a computed read.
#pragma once
#include "functions.cuh"

// 8-bit floats with M bits of mantissa. LARGEST is the code of the largest finite value.
template <int M, int LARGEST>
struct Fp8 {
    u8 bits;

    // The exponent of the smallest normal value, which the subnormal ones share.
    static constexpr int LEAST = 2 - (1 << (6 - M));

    static __device__ __forceinline__ f32 power_of_two(int exponent) { return bit_cast<f32>((exponent + 127) << 23); }

    static __device__ __forceinline__ f32 magnitude(int code) {
        const int binade = max(code >> M, 1) - 1;
        return f32(code - (binade << M)) * power_of_two(binade + LEAST - M);
    }
};

typedef Fp8<3, 0x7e> e4m3;
typedef Fp8<2, 0x7b> e5m2;

template <int M, int LARGEST>
__device__ __forceinline__ f32 widen(Fp8<M, LARGEST> x) {
    // An e5m2 is the upper byte of an f16.
    if constexpr (M == 2) {
        return widen(f16{u16(x.bits << 8)});
    } else {
#ifdef CONVERTS_FP8
        return widen(f16{u16(halves_of_e4m3(x.bits))});
#else
        const int code = x.bits & 0x7f;
        return bit_cast<f32>((code <= LARGEST ? bit_cast<u32>(x.magnitude(code)) : 0x7fc00000) | u32(x.bits >> 7) << 31);
#endif
    }
}

// The nearest finite value, with ties to even.
template <int M, int LARGEST>
__device__ __forceinline__ void round_to(Fp8<M, LARGEST>& out, f32 x) {
#ifdef CONVERTS_FP8
    out.bits = nearest_fp8<M>(x);
#else
    const f32 size = fabs(x) < out.magnitude(LARGEST) ? fabs(x) : out.magnitude(LARGEST);
    const int exponent = max(int(bit_cast<u32>(size) >> 23) - 127, int(out.LEAST));
    // The steps include the leading 1, so rounding up to the next binade carries into the exponent.
    const int steps = int(rint(size * out.power_of_two(M - exponent)));
    out.bits = x != x ? 0x7f : (((exponent - out.LEAST) << M) + steps) | bit_cast<u32>(x) >> 31 << 7;
#endif
}

template <int M, int LARGEST>
__device__ __forceinline__ void round_to(Fp8<M, LARGEST>& out, f64 x) {
    round_to(out, round_to_odd(x));
}

enum Class { BOOLEAN, SIGNED, UNSIGNED, REAL, NARROW, COMPLEX };

template <class T>
struct Traits {
    static constexpr Class CLASS = NARROW;
};

// Integers wrap as `Wrapping`, which C++ does not promote to int.
#define INTEGER(T, class_, U, W)                                                  \
    template <>                                                                   \
    struct Traits<T> {                                                            \
        static constexpr Class CLASS = class_;                                    \
        static constexpr T MOST = T(~0ull >> (64 - 8 * sizeof(T) + (class_ == SIGNED)));\
        static constexpr T LEAST = class_ == SIGNED ? -i64(MOST) - 1 : 0; \
        typedef U Unsigned;                                                       \
        typedef W Wrapping;                                                       \
    };
#define INTEGERS(I, U, W) INTEGER(I, SIGNED, U, W) INTEGER(U, UNSIGNED, U, W)
INTEGERS(i8, u8, u32) INTEGERS(i16, u16, u32) INTEGERS(i32, u32, u32) INTEGERS(i64, u64, u64)

#define OTHER(T, class_)                       \
    template <>                                \
    struct Traits<T> {                         \
        static constexpr Class CLASS = class_; \
        typedef T Wrapping;                    \
    };
OTHER(bool, BOOLEAN) OTHER(f32, REAL) OTHER(f64, REAL) OTHER(c32, COMPLEX) OTHER(c64, COMPLEX)

template <class T, Class C>
constexpr bool IS = Traits<T>::CLASS == C;
template <class T>
constexpr bool IS_INTEGER = IS<T, SIGNED> || IS<T, UNSIGNED>;

#define INLINE __device__ __forceinline__
// For a long function: a copy for each of a thread's elements would only slow the compiler down.
#define CALLED __device__ __noinline__
// For a function of middling length, which is called only where an expression has very many of them.
#ifdef LONG_EXPRESSION
#define MIDDLING CALLED
#else
#define MIDDLING INLINE
#endif

namespace op {

// A host number, from the parameters.
template <class T>
INLINE T number(const u64* words) {
    T value;
    memcpy(&value, words, sizeof(T));
    return value;
}

template <>
INLINE bool number(const u64* words) {
    return *words != 0;
}

// The value whose bits are those of `low`, and then those of `high`.
template <class T, class U>
INLINE T join(U low, U high) {
    return bit_cast<T>(Vector<U, 2>{{low, high}});
}

// As Rust's `as`. A complex number gives its real part, and whatever is not 0 is true.
template <class To, class From>
INLINE To cast(From x) {
    if constexpr (IS<From, NARROW>) {
        return cast<To>(widen(x));
    } else if constexpr (IS<To, COMPLEX>) {
        typedef decltype(To().re) R;
        if constexpr (IS<From, COMPLEX>) return {R(x.re), R(x.im)};
        else return {R(x), R(0)};
    } else if constexpr (IS<From, COMPLEX>) {
        if constexpr (IS<To, BOOLEAN>) return x.re != 0 || x.im != 0;
        else return cast<To>(x.re);
    } else if constexpr (IS<To, NARROW>) {
        To out;
        if constexpr (IS<From, REAL>) {
            round_to(out, x);
        } else if constexpr (sizeof(From) == 8) {
            // Bits that an f64 cannot hold are folded into one that it can, so that the value is rounded only once.
            const bool is_exact = u64(x) + (IS<From, SIGNED> ? 1ull << 52 : 0) < 1ull << 53;
            round_to(out, f64(is_exact || (x & 0xfff) == 0 ? x : (x & ~From(0xfff)) | 0x800));
        } else {
            round_to(out, f64(x));
        }
        return out;
    } else if constexpr (IS_INTEGER<To> && IS<From, REAL>) {
        constexpr To LEAST = Traits<To>::LEAST, MOST = Traits<To>::MOST;
        return x != x ? To(0) : x <= From(LEAST) ? LEAST : x >= From(MOST) ? MOST : To(x);
    } else {
        return To(x);
    }
}

template <class To, class From>
INLINE To reinterpret(From x) {
    return bit_cast<To>(x);
}

// The assembler of CUDA 13.0 loses the wrap of some 16-bit instructions, such as the absolute value of -32768. So the
// compiler must not learn that a narrow integer's arithmetic could be done in those.
template <class T, class W>
INLINE W opaque(W x) {
    if constexpr (IS_INTEGER<T> && sizeof(T) < 4) forget(x);
    return x;
}

// Below sm_100, CUDA 13.0 holds that a NaN from arithmetic on constants, such as 0 / 0, equals itself. So the compiler
// must not learn that a real result is constant.
template <class T>
INLINE T computed(T x) {
    if constexpr (IS<T, REAL>) forget(x);
    if constexpr (IS<T, COMPLEX>) forget(x.re), forget(x.im);
    return x;
}

#define WRAPPING(name, sign)                                         \
    template <class T>                                               \
    INLINE T name(T a, T b) {                                        \
        typedef typename Traits<T>::Wrapping W;                      \
        return computed(T(opaque<T>(W(opaque<T>(W(a)) sign W(b))))); \
    }
WRAPPING(add, +) WRAPPING(sub, -) WRAPPING(mul, *) WRAPPING(bit_and, &) WRAPPING(bit_or, |) WRAPPING(bit_xor, ^)

template <class T>
INLINE T neg(T x) {
    if constexpr (IS<T, COMPLEX>) return {-x.re, -x.im};
    else if constexpr (IS<T, REAL>) return -x;
    else return sub(T(0), x);
}

template <class T>
INLINE T bit_not(T x) {
    if constexpr (IS<T, BOOLEAN>) return !x;
    else return T(~x);
}

template <class T>
MIDDLING T div(T a, T b) {
    if constexpr (IS_INTEGER<T>) return b == 0 ? T(0) : IS<T, SIGNED> && b == T(-1) ? neg(a) : T(a / b);
    else return computed(a / b);
}

template <class R>
CALLED R remainder_of(R a, R b) {
    return ::fmod(a, b);
}

template <class T>
MIDDLING T rem(T a, T b) {
    if constexpr (IS_INTEGER<T>) return b == 0 ? a : IS<T, SIGNED> && b == T(-1) ? T(0) : T(a % b);
    else return remainder_of(a, b);
}

template <class T>
INLINE T abs(T x) {
    if constexpr (IS<T, REAL>) return ::fabs(x);
    else if constexpr (IS<T, SIGNED>) return x < 0 ? neg(x) : x;
    else return x;
}

template <class T>
CALLED T far_rem_euclid(T a, T b) {
    const T rest = rem(a, b);
    if constexpr (IS<T, UNSIGNED>) return rest;
    else return rest < 0 ? add(rest, abs(b)) : rest;
}

// An index that wraps round is mostly less than a period outside, and needs no division.
template <class T>
MIDDLING T rem_euclid(T a, T b) {
    if constexpr (IS<T, SIGNED>) {
        const T near = a < 0 ? add(a, b) : a < b ? a : sub(a, b);
        if (b > 0 && near >= 0 && near < b) return near;
    } else if constexpr (IS<T, UNSIGNED>) {
        if (a < b) return a;
    }
    return far_rem_euclid(a, b);
}

template <class T>
INLINE T shl(T x, u32 by) {
    return T(typename Traits<T>::Wrapping(x) << (by & (8 * sizeof(T) - 1)));
}

template <class T>
INLINE T shr(T x, u32 by) {
    return T(x >> (by & (8 * sizeof(T) - 1)));
}

INLINE u64 mul_high(u64 a, u64 b) {
    return __umul64hi(a, b);
}

template <class T>
INLINE u32 count_ones(T x) {
    return __popcll(typename Traits<T>::Unsigned(x));
}

template <class T>
INLINE u32 leading_zeros(T x) {
    return __clzll(typename Traits<T>::Unsigned(x)) - (64 - 8 * sizeof(T));
}

// A real operand touches the parts one by one. As a complex number, its 0 would make NaN of an infinity.
template <class R> INLINE Complex<R> add(Complex<R> a, R b) { return {add(a.re, b), a.im}; }
template <class R> INLINE Complex<R> add(R a, Complex<R> b) { return {add(a, b.re), b.im}; }
template <class R> INLINE Complex<R> sub(Complex<R> a, R b) { return {sub(a.re, b), a.im}; }
template <class R> INLINE Complex<R> sub(R a, Complex<R> b) { return {sub(a, b.re), -b.im}; }
template <class R> INLINE Complex<R> mul(Complex<R> a, R b) { return {mul(a.re, b), mul(a.im, b)}; }
template <class R> INLINE Complex<R> mul(R a, Complex<R> b) { return {mul(a, b.re), mul(a, b.im)}; }
template <class R> INLINE Complex<R> div(Complex<R> a, R b) { return {div(a.re, b), div(a.im, b)}; }
template <class R> INLINE Complex<R> div(R a, Complex<R> b) { return Complex<R>{a, 0} / b; }
template <class R> INLINE Complex<R> complex(R re, R im) { return {re, im}; }
template <class R> INLINE R re(Complex<R> x) { return x.re; }
template <class R> INLINE R im(Complex<R> x) { return x.im; }

template <class R> INLINE bool eq(Complex<R> a, Complex<R> b) { return a.re == b.re && a.im == b.im; }
template <class T> INLINE bool eq(T a, T b) { return a == b; }
template <class T> INLINE bool lt(T a, T b) { return a < b; }
template <class T> INLINE bool le(T a, T b) { return a <= b; }
template <class T> INLINE T max(T a, T b) { return maximum(a, b); }
template <class T> INLINE T min(T a, T b) { return minimum(a, b); }
template <class T> INLINE T select(bool condition, T a, T b) { return condition ? a : b; }
template <class R> INLINE R mul_add(R a, R b, R c) { return ::fma(a, b, c); }

template <class T>
INLINE T signum(T x) {
    if constexpr (IS<T, REAL>) return ::signum(x);
    else if constexpr (IS<T, SIGNED>) return T((x > 0) - (x < 0));
    else return T(x > 0);
}

#define SHORT(name, function) \
    template <class R>        \
    INLINE R name(R x) { return ::function(x); }
#define MEDIUM(name, function) \
    template <class R>         \
    MIDDLING R name(R x) { return ::function(x); }
#define LONG(name, function) \
    template <class R>       \
    CALLED R name(R x) { return ::function(x); }
#define LONG_IN_F64(name, function) \
    LONG(name, function)            \
    MIDDLING f32 name(f32 x) { return ::function(x); }
#define LONG_BINARY(name) \
    template <class R>    \
    CALLED R name(R a, R b) { return ::name(a, b); }

MEDIUM(sqrt, sqrt) MEDIUM(rsqrt, rsqrt) MEDIUM(exp, exp) MEDIUM(exp2, exp2)
SHORT(exp2_flushed, quick_exp2)
SHORT(ceil, ceil) SHORT(floor, floor) SHORT(round, round) SHORT(round_ties_even, rint) SHORT(trunc, trunc)
LONG_IN_F64(ln, log) LONG_IN_F64(tanh, tanh) LONG_IN_F64(erf, erf)
LONG_IN_F64(sigmoid, sigmoid) LONG_IN_F64(swish, swish)
LONG(exp_m1, expm1) LONG(ln_1p, log1p) LONG(log2, log2) LONG(log10, log10) LONG(cbrt, cbrt) LONG(erfc, erfc)
LONG(sin, sin) LONG(cos, cos) LONG(tan, tan) LONG(asin, asin) LONG(acos, acos) LONG(atan, atan)
LONG(sinh, sinh) LONG(cosh, cosh) LONG(asinh, asinh) LONG(acosh, acosh) LONG(atanh, atanh)
LONG_BINARY(pow) LONG_BINARY(atan2) LONG_BINARY(hypot)

template <class R> INLINE R copysign(R a, R b) { return ::copysign(a, b); }

// The sine of x - turns * π, which lies within a little more than π/2 of 0. Three parts of π keep the difference
// accurate beside a zero of the result, and the Taylor series is cut off below ε/100.
INLINE f32 sine_past(f32 x, f32 turns, u32 flips) {
    const f32 r = fma(turns, -0x1.846988p-47f, fma(turns, -0x1.4442d0p-23f, fma(turns, -0x1.921fb4p+1f, x)));
    const f32 s = r * r;
    f32 series = fma(s, 1 / 6227020800.0f, -1 / 39916800.0f);
    series = fma(fma(fma(fma(series, s, 1 / 362880.0f), s, -1 / 5040.0f), s, 1 / 120.0f), s, -1 / 6.0f);
    const f32 size = __saturatef(fabs(r) * fma(series, s, 1.0f));
    return bit_cast<f32>(bit_cast<u32>(size) | ((bit_cast<u32>(r) ^ flips << 31) & 1u << 31));
}

// Adding it rounds to an integer, and leaves that in the lowest bits.
constexpr f32 ROUNDER = 0x1.8p23f, ONE_OVER_PI = 0x1.45f306p-2f, SMALL_ANGLE = 32768;

// CUDA's own versions bring the reduction of huge angles to every element. These call it only for those.
MIDDLING f32 sin(f32 x) {
    const f32 shifted = fma(x, ONE_OVER_PI, ROUNDER);
    const f32 near = sine_past(x, shifted - ROUNDER, bit_cast<u32>(shifted));
    return __builtin_expect(fabs(x) <= SMALL_ANGLE, 1) ? near : sin<f32>(x);
}

MIDDLING f32 cos(f32 x) {
    const f32 shifted = fma(fabs(x), ONE_OVER_PI, 0.5f) + ROUNDER;
    const f32 near = sine_past(fabs(x), shifted - ROUNDER - 0.5f, bit_cast<u32>(shifted));
    return __builtin_expect(fabs(x) <= SMALL_ANGLE, 1) ? near : cos<f32>(x);
}

}  // namespace op
