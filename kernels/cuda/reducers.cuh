// The reductions of fused kernels. Each has a State, and these functions:
//
// - identity(), the state of no elements;
// - gather(share, x, first, stride), the state of one thread's elements, whose indices start at `first`;
// - merge(a, b);
// - finish(state, count), the result for that many elements in all.
#pragma once
#include "expr.cuh"
#include "lines.cuh"

namespace reducer {

template <class T>
INLINE T least() {
    if constexpr (IS<T, REAL>) return minus_infinity<T>();
    else return Traits<T>::LEAST;
}

template <class T>
INLINE T most() {
    if constexpr (IS<T, REAL>) return -minus_infinity<T>();
    else return Traits<T>::MOST;
}

// What leaves every value as it is. A sum starts from 0, which would turn -0 into 0.
template <class R>
INLINE typename R::State neutral() {
    typedef typename R::State T;
    const T identity = R::identity();
    if constexpr (IS<T, REAL> || IS<T, COMPLEX>) return op::eq(identity, T()) ? op::neg(identity) : identity;
    else return identity;
}

// For those whose state is one element.
template <class T, class Self>
struct Fold {
    typedef T State;

    template <class S, int E>
    static INLINE T gather(const S& share, const T (&x)[E], i64, i64) {
        T kept[E];
#pragma unroll
        for (int e = 0; e < E; e++) kept[e] = share.has(e) ? x[e] : Self::identity();
        return pairwise<E>(kept, [](T a, T b) { return Self::merge(a, b); });
    }

    static INLINE T finish(T state, i64) { return state; }
};

#define FOLD(Name, start, function)                                \
    template <class T>                                             \
    struct Name : Fold<T, Name<T>> {                               \
        static INLINE T identity() { return start; }               \
        static INLINE T merge(T a, T b) { return function(a, b); } \
    };
FOLD(Sum, T(), op::add) FOLD(Product, op::cast<T>(1), op::mul) FOLD(Min, most<T>(), minimum) FOLD(Max, least<T>(), maximum)
FOLD(Any, false, op::bit_or) FOLD(All, true, op::bit_and)

template <class T>
struct Mean : Sum<T> {
    static INLINE T finish(T sum, i64 count) {
        if constexpr (IS<T, COMPLEX>) return op::div(sum, decltype(sum.re)(count));
        else return sum / T(count);
    }
};

template <class R>
struct alignas(16) Moments {
    R count;
    R pivot, mean;  // The first element, and the mean's distance from it. Their sum would lose the mean's low bits.
    R squares;      // Of the distances from the mean.
};

// The ratio of two counts, to within two units in the last place. A rounded division would lengthen every merge.
INLINE float fraction(float part, float whole) { return __fdividef(part, whole); }
INLINE double fraction(double part, double whole) { return part / whole; }

// Two passes over a thread's elements, and then the update of Chan, Golub and LeVeque: no large terms cancel.
template <class R, int LOST = 0>
struct Variance {
    typedef Moments<R> State;

    static INLINE State identity() { return {}; }

    template <class S, int E>
    static INLINE State gather(const S& share, const R (&x)[E], i64, i64) {
        int count = 0;
#pragma unroll
        for (int e = 0; e < E; e++) count += share.has(e);
        R terms[E];
#pragma unroll
        for (int e = 0; e < E; e++) terms[e] = x[e] - x[0];
        const R mean = Sum<R>::gather(share, terms, 0, 0) / R(max(count, 1));
#pragma unroll
        for (int e = 0; e < E; e++) terms[e] = (terms[e] - mean) * (terms[e] - mean);
        return {R(count), x[0], mean, Sum<R>::gather(share, terms, 0, 0)};
    }

    static INLINE State merge(State a, State b) {
        const R count = a.count + b.count, weight = fraction(b.count, count);
        const R distance = (b.pivot - a.pivot) + (b.mean - a.mean);
        const R squares = fma(distance * weight, distance * a.count, a.squares + b.squares);
        const State both = {count, a.pivot, fma(distance, weight, a.mean), squares};
        return a.count == 0 ? b : b.count == 0 ? a : both;
    }

    static INLINE R finish(State state, i64 count) { return state.squares / R(max(count - LOST, 0ll)); }
};

template <class R>
using SampleVariance = Variance<R, 1>;

template <class T>
struct alignas(16) Candidate {
    i64 index;
    T value;
};

// A NaN beats every number, and of equal values the one with the lowest index wins.
template <class T, bool GREATEST>
struct Arg {
    typedef Candidate<T> State;

    static INLINE bool beats(T a, T b) { return !(GREATEST ? a <= b : a >= b) & (b == b); }

    static INLINE State identity() { return {Traits<i64>::MOST, GREATEST ? least<T>() : most<T>()}; }

    template <class S, int E>
    static INLINE State gather(const S& share, const T (&x)[E], i64 first, i64 stride) {
        T best = x[0];
        int found = 0;
#pragma unroll
        for (int e = 1; e < E; e++) {
            // With a branch here, the compiler would put each load beside its use, and wait for one at a time.
            const bool wins = share.has(e) & beats(x[e], best);
            best = wins ? x[e] : best, found = wins ? e : found;
        }
        return share.has(0) ? State{first + share.distance(found) * stride, best} : identity();
    }

    static INLINE State merge(State a, State b) {
        const bool wins = beats(b.value, a.value) | (!beats(a.value, b.value) & (b.index < a.index));
        return {wins ? b.index : a.index, wins ? b.value : a.value};
    }

    static INLINE i64 finish(State state, i64) { return state.index; }
};

template <class T>
using ArgMin = Arg<T, false>;
template <class T>
using ArgMax = Arg<T, true>;

// The state of the whole chunk, in all its lanes. Every thread of the block calls it.
template <class R, bool ALIKE = false>
INLINE typename R::State across_lanes(const Lines& lines, typename R::State state) {
    typedef typename R::State State;
    return combine<ALIKE>(lines, state, [](State a, State b) { return R::merge(a, b); });
}

// The same, from a line of the states that an earlier launch left.
template <class R, int E>
INLINE typename R::State merge_states(const Share<E, 1>& share, const typename R::State* line, i64 stride) {
    typedef typename R::State State;
    State states[E];
#pragma unroll
    for (int e = 0; e < E; e++) {
        states[e] = R::identity();
        if (share.has(e)) states[e] = get(line + (share.first + share.distance(e)) * stride);
    }
    return across_lanes<R>(share.p, pairwise<E>(states, [](State a, State b) { return R::merge(a, b); }));
}

}  // namespace reducer
