// Scatter: updates the elements that indices pick. Threads update the elements directly if no
// element is picked twice, or if an integer atomic will do. Otherwise each element needs one writer
// and a fixed order. To get those, a few picks are compared with each other, and many picks are
// sorted. `slots.cu` has a fourth method.
#include "cuda_array/functions.cuh"
#include "cuda_array/limbs.cuh"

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
    // The strides of the outer and the inner columns, used if there is no list of column offsets.
    i64 column_steps[2];
};

// A thread's column, and which of `count` shares of the picks it has.
struct Share {
    i64 outer, number, inner, column, first_value, stepped;

    DEVICE Share(const Shape& shape, i64 count) {
        // A division of 64 bits takes several times as long as the rest of a simple scatter.
        auto divide = [](u64 a, u64 b) { return (a | b) >> 32 ? a / b : u32(a) / u32(b); };
        const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x;
        const u64 rest = divide(thread, shape.inner);
        inner = thread - rest * shape.inner, outer = divide(rest, count),
        number = rest - outer * count;
        column = outer * shape.inner + inner;
        first_value = outer * shape.strides[0] + inner * shape.strides[2];
        stepped = outer * shape.column_steps[0] + inner * shape.column_steps[1];
    }

    // The offset of this column's element for the pick whose offset is `picked`.
    DEVICE u64 offset(u64 picked, const i64* columns) const {
        return picked + (columns ? columns[column] : stepped);
    }
};

// A store that several threads may make to one element without a race. Each word of the element
// ends up with one thread's value.
template <class T>
DEVICE void store_relaxed(T* element, T value) {
    typedef typename Choose<sizeof(T) == 1, u8, u16>::Type Narrow;
    typedef typename Choose<alignof(T) < 8, u32, u64>::Type Wide;
    typedef typename Choose<sizeof(T) < 4, Narrow, Wide>::Type Word;
    constexpr int WORDS = sizeof(T) / sizeof(Word);
    Word words[WORDS];
    memcpy(words, &value, sizeof value);
    UNROLLED(int i = 0; i < WORDS; i++) reinterpret_cast<volatile Word*>(element)[i] = words[i];
}

struct Words {
    u64 at[2];
};

// One thread for each value. An offset may come twice only if ATOMIC, or in a SET. If `values` is
// null, each value is the one at the start of `same`.
template <Update UPDATE, class T, class Offset, bool ATOMIC>
__global__ void scatter_each(T* target, Shape shape, const i64* columns, const Offset* offsets,
                             const T* values, Words same) {
    const Share share(shape, shape.picks);
    if (share.outer >= shape.outer) return;
    const u64 offset = share.offset(offsets[share.number], columns);
    if (offset >= shape.target_length) return;
    const T value =
        values ? values[share.first_value + share.number * shape.strides[1]] : from_bits<T>(same);
    if constexpr (ATOMIC && UPDATE == ADD)
        atomicAdd((Unsigned<T>*)target + offset, value);
    else if constexpr (ATOMIC)
        UPDATE == MIN ? atomicMin(target + offset, value) : atomicMax(target + offset, value);
    else if constexpr (UPDATE == SET)
        store_relaxed(target + offset, value);
    else
        target[offset] = narrow<T>(updated<UPDATE>(widen(target[offset]), widen(value)));
}

// One thread for each value, for at most 1024 picks. The thread with an element's last pick applies
// all picks of that element. It takes the arguments of `scatter_each`, and `values` is not null.
template <Update UPDATE, class T, class Offset>
__global__ void scatter_few(T* target, Shape shape, const i64* columns, const Offset* offsets,
                            const T* values, Words) {
    const Share share(shape, shape.picks);
    if (share.outer >= shape.outer) return;
    const Offset own = offsets[share.number];
    const int number = share.number;
    int first = number, last = number;
#pragma unroll 8
    for (int pick = 0; pick < int(shape.picks); pick++) {
        if (offsets[pick] == own) first = min(first, pick), last = pick;
    }
    const u64 offset = share.offset(own, columns);
    if (last != number || offset >= shape.target_length) return;
    auto for_each_value = [&](auto use) {
#pragma unroll 1
        for (int pick = first; pick <= last; pick++) {
            if (offsets[pick] == own)
                use(widen(values[share.first_value + pick * shape.strides[1]]));
        }
    };
    T& element = target[offset];
    auto total = widen(element);
    if constexpr (UPDATE == SET) {
        element = values[share.first_value + last * shape.strides[1]];
    } else if constexpr (UPDATE != ADD || is_integer<decltype(total)>) {
        for_each_value([&](auto x) { total = updated<UPDATE>(total, x); });
        element = narrow<T>(total);
    } else {
        add_totals(element, [&](int part) {
            auto part_of = [&](auto x) { return f64(part ? op::imag(x) : op::real(x)); };
            if (first == last)
                return part_of(widen(values[share.first_value + last * shape.strides[1]]));
            if constexpr (LIMBS<T> == 2) {
                // Two doubles hold as many digits as the limbs, and these terms cannot overflow
                // them.
                f64 sum = -0.0, lost = 0;
                for_each_value([&](auto x) {
                    const f64 term = part_of(x), next = sum + term, taken = next - sum;
                    lost += (sum - (next - taken)) + (term - taken), sum = next;
                });
                return lost != 0 && lost == lost ? sum + lost : sum;
            }
            Limbs<LIMBS<T>> limbs{0, 52};
            i64 totals[LIMBS<T>] = {};
            for_each_value([&](auto x) { limbs.rank = max(limbs.rank, rank_of(part_of(x))); });
            for_each_value([&](auto x) {
                limbs.split(part_of(x), [&](int limb, u64 amount) { totals[limb] += amount; });
            });
            return limbs.join(totals);
        });
    }
}

// One round of a segmented reduction. A thread takes SHARE sorted picks, whose values are at the
// indices in `order` if that is not null. It applies the runs of equal offsets that lie within its
// share. The first and the last run may continue in other shares, so they become two picks of the
// next, shorter round. In the last round `next_offsets` is null, and all runs are applied.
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
        const u64 offset = share.offset(run, columns);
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
        // A share that is a single run is cut in two, so that every share gives the next round two
        // picks.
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
