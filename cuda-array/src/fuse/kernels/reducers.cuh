// Reducers, which define what a reduction computes. Each has a State type and four functions:
// `identity`, `of` to make a state from an element and its index, `combine` for two states in
// either order, and `result` to turn the final state into the result.
#pragma once
#include "cuda_array/functions.cuh"

namespace cuda_array {

// Any associative and commutative function.
template <class T, class Function, class Index>
struct Fold {
    typedef T State;
    T start;
    Function function;

    DEVICE T identity() const { return start; }
    DEVICE T of(T x, i64) const { return x; }
    DEVICE T combine(T a, T b) const { return narrow<T>(function(a, b)); }
    DEVICE T result(T state) const { return state; }
};

// The index of the first NaN, or else of the first element that no other beats.
template <class T, class Function, class Index>
struct Best {
    struct State {
        T value;
        Index index;
    };
    T worst;
    Function beats;

    DEVICE State identity() const { return {worst, Index(~Unsigned<Index>(0) >> 1)}; }
    DEVICE State of(T x, i64 index) const { return {x, Index(index)}; }
    DEVICE State combine(State a, State b) const {
        bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
        bool tie = a.value == b.value | a_is_nan & b_is_nan;
        bool takes_b = tie ? b.index < a.index : beats(b.value, a.value) | b_is_nan;
        return {takes_b ? b.value : a.value, takes_b ? b.index : a.index};
    }
    DEVICE i64 result(State state) const { return state.index; }
};

}  // namespace cuda_array
