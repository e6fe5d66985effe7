// Scatter: updates the elements that indices pick. Threads update the elements directly if no
// element is picked twice, or if an integer atomic will do. Otherwise each element needs one writer
// and a fixed order. To get those, a few picks are compared with each other, and many picks are
// sorted. `slots.cu` has a fourth method.
#include "cuda_array/functions.cuh"
#include "cuda_array/limbs.cuh"
#include "cuda_array/warps.cuh"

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

// The offset of each pick, from the user's indices or from offsets that were computed before.
struct Offsets {
    const void* indices;
    // Whether the indices have 64 bits, and not 32.
    i64 is_wide;
    // What is added to a negative index: the size of the axis, 0 to clip it, or 2^32 if its type is
    // unsigned. The index is then clipped to 0..=last.
    i64 wrap, last;
    i64 first, stride;

    DEVICE u64 operator[](i64 pick) const {
        const i64 index = is_wide ? ((const i64*)indices)[pick] : ((const i32*)indices)[pick];
        return first + stride * min(index < 0 ? max(index + wrap, i64(0)) : index, last);
    }
};

DEVICE u64 thread_number() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

// A thread's column, and which of `count` shares of the picks it has.
struct Share {
    i64 outer, number, inner, column, first_value, stepped;

    DEVICE Share(const Shape& shape, i64 count)
        : Share(shape, count, thread_number(), shape.inner) {}

    // Where `width` threads share the inner columns.
    DEVICE Share(const Shape& shape, i64 count, u64 thread, i64 width) {
        const u64 rest = index_quotient(thread, width);
        inner = thread - rest * width, outer = index_quotient(rest, count),
        number = rest - outer * count;
        column = outer * shape.inner + inner;
        first_value = outer * shape.strides[0] + inner * shape.strides[2];
        stepped = outer * shape.column_steps[0] + inner * shape.column_steps[1];
    }

    DEVICE void skip_columns(const Shape& shape, i64 count) {
        inner += count, column += count, first_value += count * shape.strides[2];
        stepped += count * shape.column_steps[1];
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

// `width` threads share the inner columns of each pick. An offset may come twice only if ATOMIC, or
// in a SET. If `values` is null, each value is the one at the start of `same`.
template <Update UPDATE, class T, bool ATOMIC>
__global__ void scatter_each(T* target, Shape shape, const i64* columns, Offsets offsets,
                             const T* values, Words same, i64 width) {
    Share share(shape, shape.picks, thread_number(), width);
    if (share.outer >= shape.outer) return;
    const u64 picked = offsets[share.number];
    const i64 row = share.number * shape.strides[1];
#pragma unroll 1
    for (; share.inner < shape.inner; share.skip_columns(shape, width)) {
        const u64 offset = share.offset(picked, columns);
        if (offset >= shape.target_length) return;
        const T value = values ? values[share.first_value + row] : from_bits<T>(same);
        if constexpr (ATOMIC && UPDATE == ADD)
            atomicAdd((Unsigned<T>*)target + offset, value);
        else if constexpr (ATOMIC)
            UPDATE == MIN ? atomicMin(target + offset, value) : atomicMax(target + offset, value);
        else if constexpr (UPDATE == SET)
            store_relaxed(target + offset, value);
        else
            target[offset] = narrow<T>(updated<UPDATE>(widen(target[offset]), widen(value)));
    }
}

// A sum of terms that are too small to overflow a double. It has as many digits as two limbs.
struct CompensatedSum {
    f64 sum, lost;

    DEVICE void add(f64 term) {
        const f64 next = sum + term, taken = next - sum;
        lost += (sum - (next - taken)) + (term - taken), sum = next;
    }

    DEVICE f64 total() const { return lost != 0 && lost == lost ? sum + lost : sum; }
};

// For at most ROOM picks, in whole warps. Each value has a group of `lanes` threads, each of which
// compares its pick with up to 64 others. The group with an element's last pick applies all picks
// of that element. It takes the arguments of `scatter_each`, and `values` is not null.
template <Update UPDATE, class T, int ROOM>
__global__ void scatter_few(T* target, Shape shape, const i64* columns, Offsets given,
                            const T* values, Words, i64 group_size) {
    typedef decltype(widen(T())) Wide;
    __shared__ u64 offsets[ROOM];
    const int picks = shape.picks, lanes = group_size, lane = threadIdx.x & (lanes - 1);
    for (int pick = threadIdx.x; pick < picks; pick += blockDim.x) offsets[pick] = given[pick];
    const Share share(shape, picks, thread_number() >> (__ffs(lanes) - 1), shape.inner);
    __syncthreads();

    auto across_group = [&](auto own, auto combine) {
#pragma unroll 1
        for (int step = 1; step < lanes; step *= 2) own = combine(own, shuffle_xor(own, step));
        return own;
    };
    auto larger = [](auto a, auto b) { return max(a, b); };
    const u64 picked = offsets[share.number];
    // The lowest bit stands for the last pick that this thread compares.
    u64 matches = 0;
    int end = lane;
#pragma unroll 4
    for (; end < picks; end += lanes) matches = 2 * matches + (offsets[end] == picked);
    auto lowest_match = [&](u64 bits) { return end - __ffsll(bits) * lanes; };
    const int last = across_group(matches ? lowest_match(matches) : 0, larger);
    const u64 offset =
        share.outer < shape.outer && last == share.number ? share.offset(picked, columns) : ~0ull;
    const bool applies = offset < shape.target_length, writes = applies && lane == 0;

    auto value = [&](int pick) { return values[share.first_value + pick * shape.strides[1]]; };
    auto for_each_value = [&](auto use) {
#pragma unroll 1
        for (u64 rest = applies ? matches : 0; rest; rest &= rest - 1)
            use(widen(value(lowest_match(rest))));
    };
    if constexpr (UPDATE == SET) {
        if (writes) target[offset] = value(last);
    } else if constexpr (UPDATE != ADD || is_integer<Wide>) {
        Wide total = UPDATE != ADD && applies ? widen(value(last)) : Wide(0);
        for_each_value([&](Wide x) { total = updated<UPDATE>(total, x); });
        total = across_group(total, [](Wide a, Wide b) { return updated<UPDATE>(a, b); });
        if (writes) target[offset] = narrow<T>(updated<UPDATE>(widen(target[offset]), total));
    } else {
        auto total_of = [&](int part) {
            auto part_of = [&](Wide x) { return f64(part ? op::imag(x) : op::real(x)); };
            if constexpr (LIMBS<T> == 2) {
                CompensatedSum own{-0.0, 0};
                for_each_value([&](Wide x) { own.add(part_of(x)); });
                auto merge = [](auto a, auto b) { return a.add(b.sum), a.lost += b.lost, a; };
                return across_group(own, merge).total();
            } else {
                const bool is_shared = matches & (matches - 1) || lowest_match(matches) != last;
                if (!__any_sync(~0u, applies && matches && is_shared))
                    return applies ? part_of(value(last)) : 0;
                // Each limb leaves room for the carries of all picks.
                static_assert(ROOM <= 1 << 12);
                Limbs<LIMBS<T>> limbs{0, 50};
                i64 totals[LIMBS<T>] = {};
                for_each_value([&](Wide x) { limbs.rank = max(limbs.rank, rank_of(part_of(x))); });
                limbs.rank = across_group(limbs.rank, larger);
                for_each_value([&](Wide x) {
                    limbs.split(part_of(x), [&](int limb, u64 amount) { totals[limb] += amount; });
                });
                UNROLLED(i64 & total : totals)
                total = across_group(total, [](i64 a, i64 b) { return a + b; });
                return limbs.join(totals);
            }
        };
        const f64 real = total_of(0), imaginary = is_complex<T> ? total_of(1) : 0;
        if (writes) add_totals(target[offset], [&](int part) { return part ? imaginary : real; });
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
    // A batch is loaded before any of it is applied, since a store holds up the loads after it.
    constexpr int BATCH = 5;
#pragma unroll 1
    for (i64 start = first + 1; start <= last; start += BATCH) {
        Offset runs[BATCH];
        decltype(total) own[BATCH];
        UNROLLED(int i = 0; i < BATCH; i++)
        runs[i] = offsets[min(start + i, last)], own[i] = value(min(start + i, last));
        UNROLLED(int i = 0; i < BATCH; i++) {
            if (start + i > last) break;
            // A share that is a single run is cut in two, so that every share gives the next round
            // two picks.
            if (runs[i] == run && !(is_first && start + i == last && next_offsets)) {
                total = updated<UPDATE>(total, own[i]);
            } else {
                finish(run, total, is_first);
                run = runs[i], total = own[i], is_first = false;
            }
        }
    }
    finish(run, total, true);
}

}  // namespace cuda_array
