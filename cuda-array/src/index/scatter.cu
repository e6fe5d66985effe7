// Updates the elements that indices pick. Where an element may be picked twice and no integer
// atomic will do, the picks are sorted first, so that each element has one writer and a fixed
// order.
#include "cuda_array/functions.cuh"

namespace cuda_array {

enum Update { SET, ADD, MIN, MAX };

template <Update UPDATE, class T>
DEVICE T updated(T old, T value) {
    if constexpr (UPDATE == SET)
        return value;
    else if constexpr (UPDATE == ADD)
        return op::add(old, value);
    else if constexpr (UPDATE == MIN)
        return op::minimum(old, value);
    else
        return op::maximum(old, value);
}

// The values are [outer][picks][inner], and each pick has a *column* for each outer and inner
// index. The offsets of a pick and of a column add up to that of an element.
struct Shape {
    i64 outer, picks, inner, strides[3], target_length;
};

// A thread's column, and which of `count` shares of the picks it has.
struct Share {
    i64 outer, number, inner, column, first_value;

    DEVICE Share(const Shape& shape, i64 count) {
        const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x, rest = thread / shape.inner;
        inner = thread - rest * shape.inner, outer = rest / count, number = rest - outer * count;
        column = outer * shape.inner + inner;
        first_value = outer * shape.strides[0] + inner * shape.strides[2];
    }
};

// One thread for each value. Unless ATOMIC, no offset comes twice.
template <Update UPDATE, class T, class Offset, bool ATOMIC>
__global__ void scatter_each(T* target, Shape shape, const i64* columns, const Offset* offsets,
                             const T* values) {
    const Share share(shape, shape.picks);
    if (share.outer >= shape.outer) return;
    const u64 offset = offsets[share.number] + columns[share.column];
    if (offset >= shape.target_length) return;
    const T value = values[share.first_value + share.number * shape.strides[1]];
    if constexpr (ATOMIC && UPDATE == ADD)
        atomicAdd((Unsigned<T>*)target + offset, value);
    else if constexpr (ATOMIC)
        UPDATE == MIN ? atomicMin(target + offset, value) : atomicMax(target + offset, value);
    else if constexpr (UPDATE == SET)
        target[offset] = value;
    else
        target[offset] = narrow<T>(updated<UPDATE>(widen(target[offset]), widen(value)));
}

// A thread takes SHARE sorted picks, whose values are at `order` if that is not null. It applies
// the runs of equal offsets that lie within its share. The first and the last may go on in others,
// and become two picks of the next, shorter round; unless `next_offsets` is null.
template <Update UPDATE, class T, class Offset, class Value, int SHARE>
__global__ void scatter_runs(T* target, Shape shape, const i64* columns, const Offset* offsets,
                             const i64* order, const Value* values, Offset* next_offsets,
                             decltype(widen(T()))* next_values, i64 next_picks) {
    const Share share(shape, (shape.picks + SHARE - 1) / SHARE);
    if (share.outer >= shape.outer) return;
    const i64 first = share.number * SHARE, last = min(first + SHARE, shape.picks) - 1;
    auto value = [&](i64 pick) {
        return widen(values[share.first_value + (order ? order[pick] : pick) * shape.strides[1]]);
    };
    i64 next = 2 * share.number;
    auto finish = [&](Offset run, auto total, bool may_go_on) {
        const u64 offset = run + columns[share.column];
        if (may_go_on && next_offsets) {
            if (share.column == 0) next_offsets[next] = run;
            next_values[(share.outer * next_picks + next++) * shape.inner + share.inner] = total;
        } else if (offset < shape.target_length) {
            target[offset] =
                narrow<T>(UPDATE == SET ? total : updated<UPDATE>(widen(target[offset]), total));
        }
    };

    Offset run = offsets[first];
    auto total = value(first);
    bool is_first = true;
    for (i64 pick = first + 1; pick <= last; pick++) {
        const Offset offset = offsets[pick];
        const auto own = value(pick);
        // A share that is all one run is cut in two, so that each gives the same number of picks.
        if (offset == run && !(is_first && pick == last && next_offsets)) {
            total = updated<UPDATE>(total, own);
        } else {
            finish(run, total, is_first);
            run = offset, total = own, is_first = false;
        }
    }
    finish(run, total, true);
}

}  // namespace cuda_array
