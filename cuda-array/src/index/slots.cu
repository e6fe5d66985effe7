// Updates elements that may be picked many times, without sorting the picks.
//
// Each picked offset has a *slot*, in which its picks are combined by integer atomics. Integer
// atomics give the same result in any order. A last kernel then applies each slot to the target.
// Floats are added as integers too, in the two passes of `limbs.cuh`.
#include "cuda_array/scatter.cu"

namespace cuda_array {

// All memory starts as zeros. A slot has a *cell* for each column, or two if they are complex.
struct Slots {
    // [limb][copy][cell]. Warps add to different copies, to lessen contention if cells are few.
    u64* limbs;
    // The largest `rank_of` in each cell, and then the two words of `find_range`.
    u32* ranks;
    // For SET, the number of the last pick of each slot, counted from 1. For a hashed sum of
    // floats, the slot of each pick, which spares the second pass a search.
    u32* notes;
    // A hash table of offsets. An entry is the number of the pick that claimed it, counted from 1.
    u32* table;
    i64 count, cells, copies, limb_bits;
    // 0 if each offset is its own slot. Otherwise the table has 2^(64 - shift) entries, and an
    // offset's slot is the number of the pick that claimed it. Where few picks repeat, neighbouring
    // threads then use neighbouring slots, and only the table is accessed at random.
    i64 shift;
    // Whether an atomic maximum would change nothing for most picks, so that reading first pays.
    i64 is_crowded;

    DEVICE u64 find(const Offsets& offsets, u32 pick) const {
        const u64 offset = offsets[pick];
        if (shift == 0) return min(offset, u64(count - 1));
        for (u64 hash = offset * 0x9e3779b97f4a7c15ull;; hash += 1ull << shift) {
            u32* const entry = table + (hash >> shift);
            u32 owner = *(volatile u32*)entry;
            if (owner == 0) owner = atomicCAS(entry, 0, pick + 1);
            if (owner == 0) return pick;
            if (offsets[owner - 1] == offset) return owner - 1;
        }
    }

    // The rank of a scale that holds every term exactly, or 0 if each cell needs its own.
    template <class T>
    DEVICE u32 common_rank() const {
        const u32 greatest = ranks[cells], least = min(~ranks[cells + 1], greatest);
        return Limbs<LIMBS<T>>{greatest, i32(limb_bits)}.is_exact_down_to(least) ? greatest : 0;
    }

    template <class Word>
    DEVICE void raise(Word* word, Word value, bool is_repeat = false) const {
        if (!(is_crowded || is_repeat) || *(volatile Word*)word < value) atomicMax(word, value);
    }
};

template <class T>
struct Cells {
    typedef decltype(widen(T())) Wide;
    static constexpr int PARTS = is_complex<T> ? 2 : 1;

    // Calls `use` with cells of a slot, and the pick's value for each. The rows of the grid share
    // the columns.
    template <class Use>
    DEVICE static void for_each(const Shape& shape, const T* values, u64 slot, u32 pick, Use use) {
        const u32 columns = shape.outer * shape.inner;
        values += pick * shape.strides[1];
#pragma unroll 1
        for (u32 column = blockIdx.y; column < columns; column += gridDim.y) {
            const u32 outer = column ? column / u32(shape.inner) : 0;
            const u32 inner = column - outer * u32(shape.inner);
            const Wide x = widen(values[outer * shape.strides[0] + inner * shape.strides[2]]);
            const u64 cell = (slot * columns + column) * PARTS;
            use(cell, op::real(x));
            if constexpr (PARTS == 2) use(cell + 1, op::imag(x));
        }
    }
};

// A key above 0 that rises with `x` for MAX, and falls for MIN. NaN's is the highest.
template <Update UPDATE>
DEVICE u64 key_of(f64 x) {
    const i64 bits = __double_as_longlong(UPDATE == MAX ? x : -x);
    return x != x ? ~0ull : bits ^ (bits >> 63 | 1ull << 63);
}

template <Update UPDATE>
DEVICE f64 value_of(u64 key) {
    const f64 x = __longlong_as_double(key ^ (~i64(key) >> 63 | 1ull << 63));
    return UPDATE == MAX ? x : -x;
}

// Finds the greatest rank of single real values, and the least above 0, inverted. Mostly one scale
// then suits all cells, which spares the pass that ranks each. But that pass also tells which cells
// are picked, and a negative zero in the target changes if it is. So such a zero rules one scale
// out.
template <class T>
__global__ void find_range(Slots slots, Shape shape, const T* values, const T* target) {
    const i64 first = i64(blockIdx.x) * blockDim.x + threadIdx.x,
              step = i64(gridDim.x) * blockDim.x;
    u32 greatest = 0, inverted_least = 0;
#pragma unroll 8
    for (i64 pick = first; pick < shape.picks; pick += step) {
        const u32 rank = rank_of(widen(values[pick * shape.strides[1]]));
        greatest = max(greatest, rank),
        inverted_least = max(inverted_least, rank > ZERO ? ~rank : 0);
    }
#pragma unroll 4
    for (i64 place = first; place < shape.target_length; place += step)
        greatest = rank_of(widen(target[place])) == NEGATIVE_ZERO ? NOT_FINITE : greatest;
    for (u32 distance = 1; distance < 32; distance *= 2) {
        greatest = max(greatest, shuffle_xor(greatest, distance));
        inverted_least = max(inverted_least, shuffle_xor(inverted_least, distance));
    }
    // All blocks end together, so each should reach the same two words of memory only once.
    __shared__ u32 found[2];
    if (threadIdx.x < 2) found[threadIdx.x] = 0;
    __syncthreads();
    if (threadIdx.x % 32 == 0) atomicMax(found, greatest), atomicMax(found + 1, inverted_least);
    __syncthreads();
    if (threadIdx.x < 2) atomicMax(slots.ranks + slots.cells + threadIdx.x, found[threadIdx.x]);
}

// A thread takes one pick at a time. Integers have at most 16 bits here, since wider ones need no
// slots.
template <Update UPDATE, class T>
__global__ void fill_slots(Slots slots, Shape shape, Offsets offsets, const T* values) {
    constexpr bool ADDS_FLOATS = UPDATE == ADD && !is_integer<typename Cells<T>::Wide>;
    if constexpr (ADDS_FLOATS) {
        if (slots.common_rank<T>()) return;
    }
    // The last picks go first, and leave the earlier ones of a SET nothing to do.
    const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    for (i64 pick = shape.picks - 1 - thread; pick >= 0; pick -= i64(gridDim.x) * blockDim.x) {
        const u64 slot = slots.find(offsets, pick);
        const bool is_repeat = slots.shift && slot != pick;
        if constexpr (UPDATE == SET) {
            slots.raise(slots.notes + slot, u32(pick + 1), is_repeat);
        } else {
            if (ADDS_FLOATS && slots.shift && blockIdx.y == 0) slots.notes[pick] = slot;
            Cells<T>::for_each(shape, values, slot, pick, [&](u64 cell, auto x) {
                if constexpr (UPDATE != ADD)
                    slots.raise(slots.limbs + cell, key_of<UPDATE>(x), is_repeat);
                else if constexpr (is_integer<decltype(x)>)
                    atomicAdd(slots.limbs + blockIdx.x % slots.copies * slots.cells + cell, x);
                else
                    slots.raise(slots.ranks + cell, rank_of(x), is_repeat);
            });
        }
    }
}

// The lanes of a warp that have the same slot as a leader lane. If there are enough of them, their
// amounts are added within the warp first. Otherwise a busy slot would serialise their atomics.
struct Crowd {
    bool exists, is_member, is_leader;

    DEVICE Crowd(u64 slot, u32 leader) {
        is_member = slot == shuffle_from(slot, leader);
        exists = __popc(__ballot_sync(~0u, is_member)) >= 4;
        is_leader = threadIdx.x % 32 == leader;
    }

    // Moves the members' amounts to the leader.
    DEVICE u64 gathered(u64 amount) const {
        if (!exists || !__any_sync(~0u, amount != 0)) return amount;
        u64 total = is_member ? amount : 0;
#pragma unroll 1
        for (u32 distance = 1; distance < 32; distance *= 2) total += shuffle_xor(total, distance);
        return is_leader ? total : is_member ? 0 : amount;
    }
};

// The second pass of a sum of floats, in whole warps.
template <class T>
__global__ void add_limbs(Slots slots, Shape shape, Offsets offsets, const T* values) {
    const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    const u32 pick = min(thread, shape.picks - 1);
    const u64 slot = slots.shift ? slots.notes[pick] : slots.find(offsets, pick);
    const Crowd first(slot, 0), last(slot, 31);
    u64* const copy = slots.limbs + (u32(thread / 32) & (slots.copies - 1)) * slots.cells;
    const u32 common = slots.common_rank<T>();
    Cells<T>::for_each(shape, values, slot, pick, [&](u64 cell, f64 x) {
        Limbs<LIMBS<T>>{common ? common : slots.ranks[cell], i32(slots.limb_bits)}.split(
            x, [&](int limb, u64 own) {
                const u64 amount = last.gathered(first.gathered(thread == pick ? own : 0));
                if (amount) atomicAdd(copy + limb * slots.copies * slots.cells + cell, amount);
            });
    });
}

// The kernels below add many picks of single real values into few slots. A block has its own slots
// in shared memory, and adds them to the global ones when it finishes. There is one copy of the
// limbs, and each offset is its own slot.
constexpr int ON_CHIP_THREADS = 1024;

// Calls `use(exists, slot, value)` for each of the block's picks, in whole warps.
template <class T, class Use>
DEVICE void for_each_pick(const Slots& slots, const Shape& shape, const Offsets& offsets,
                          const T* values, Use use) {
    constexpr int BATCH = 4, STEP = BATCH * ON_CHIP_THREADS;
    __syncthreads();
    for (i64 first = i64(blockIdx.x) * STEP; first < shape.picks; first += gridDim.x * STEP) {
        auto pick = [&](int i) { return first + i * ON_CHIP_THREADS + threadIdx.x; };
        u32 picked[BATCH];
        T loaded[BATCH];
        UNROLLED(int i = 0; i < BATCH; i++) {
            const i64 place = min(pick(i), shape.picks - 1);
            picked[i] = offsets[place], loaded[i] = values[place * shape.strides[1]];
        }
        UNROLLED(int i = 0; i < BATCH; i++) {
            use(pick(i) < shape.picks, min(picked[i], u32(slots.count - 1)), widen(loaded[i]));
        }
    }
    __syncthreads();
}

// Shared memory has a word for each slot.
template <class T>
__global__ void __launch_bounds__(ON_CHIP_THREADS)
    rank_on_chip(Slots slots, Shape shape, Offsets offsets, const T* values) {
    extern __shared__ u32 on_chip[];
    if (slots.common_rank<T>()) return;
    for (u32 i = threadIdx.x; i < slots.count; i += ON_CHIP_THREADS) on_chip[i] = 0;
    for_each_pick(slots, shape, offsets, values, [&](bool, u32 slot, f64 x) {
        const u32 rank = rank_of(x);
        if (*(volatile u32*)(on_chip + slot) < rank) atomicMax(on_chip + slot, rank);
    });
    for (u32 i = threadIdx.x; i < slots.count; i += ON_CHIP_THREADS)
        slots.raise(slots.ranks + i, on_chip[i]);
}

// Shared memory holds the limbs' low halves, then their high halves, then the ranks. The limbs are
// split because shared-memory atomics are fast only up to 32 bits.
template <class T>
__global__ void __launch_bounds__(ON_CHIP_THREADS)
    add_on_chip(Slots slots, Shape shape, Offsets offsets, const T* values) {
    extern __shared__ u32 on_chip[];
    constexpr bool IS_WHOLE = is_integer<decltype(widen(T()))>;
    const u32 count = slots.count, len = count * (IS_WHOLE ? 1 : LIMBS<T>);
    u32 *const lows = on_chip, *const highs = lows + len, *const ranks = highs + len;
    for (u32 i = threadIdx.x; i < len; i += ON_CHIP_THREADS) {
        lows[i] = highs[i] = 0;
        if (!IS_WHOLE && i < count) ranks[i] = max(slots.ranks[i], slots.common_rank<T>());
    }
    for_each_pick(slots, shape, offsets, values, [&](bool exists, u32 slot, auto x) {
        const Crowd first(slot, 0), last(slot, 31);
        auto add = [&](int limb, u64 own) {
            const u64 amount = last.gathered(first.gathered(exists ? own : 0));
            const u32 place = limb * count + slot, low = amount;
            const u32 high = (amount >> 32) + (low && atomicAdd(lows + place, low) > ~low);
            if (high) atomicAdd(highs + place, high);
        };
        const Limbs<LIMBS<T>> limbs{IS_WHOLE ? 0 : ranks[slot], i32(slots.limb_bits)};
        IS_WHOLE ? add(0, x) : limbs.split(x, add);
    });
    for (u32 i = threadIdx.x; i < len; i += ON_CHIP_THREADS) {
        if (const u64 total = u64(highs[i]) << 32 | lows[i]) atomicAdd(slots.limbs + i, total);
    }
}

DEVICE i64 limb_total(const Slots& slots, int limb, u64 cell) {
    u64 total = 0;
    for (int copy = 0; copy < slots.copies; copy++)
        total += slots.limbs[(limb * slots.copies + copy) * slots.cells + cell];
    return total;
}

// A thread takes one column of one slot. A slot that was never used must not be written, since
// its offset may be another slot's, or not an element of the array.
template <Update UPDATE, class T>
__global__ void apply_slots(Slots slots, Shape shape, Offsets offsets, const T* values, T* target,
                            const i64* columns) {
    typedef typename Cells<T>::Wide Wide;
    const Share share(shape, slots.count);
    if (share.outer >= shape.outer) return;
    const i64 pick = UPDATE == SET ? i64(slots.notes[share.number]) - 1 : 0;
    if (pick < 0) return;
    const u64 offset = share.offset(slots.shift ? offsets[share.number] : share.number, columns);
    if (offset >= shape.target_length) return;
    const u64 cell = (share.number * shape.outer * shape.inner + share.column) * Cells<T>::PARTS;
    T& element = target[offset];
    if constexpr (UPDATE == SET) {
        element = values[share.first_value + pick * shape.strides[1]];
    } else if constexpr (UPDATE != ADD) {
        if (const u64 key = slots.limbs[cell])
            element = narrow<T>(updated<UPDATE>(widen(element), Wide(value_of<UPDATE>(key))));
    } else if constexpr (is_integer<Wide>) {
        if (const i64 total = limb_total(slots, 0, cell)) element = T(u64(element) + total);
    } else {
        const u32 common = slots.common_rank<T>();
        bool changes = slots.ranks[cell];
        for (int limb = 0; common && limb < LIMBS<T>; limb++)
            changes |= limb_total(slots, limb, cell) != 0;
        if (!changes) return;
        add_totals(element, [&](int part) {
            i64 totals[LIMBS<T>];
            UNROLLED(int limb = 0; limb < LIMBS<T>; limb++)
            totals[limb] = limb_total(slots, limb, cell + part);
            return Limbs<LIMBS<T>>{common ? common : slots.ranks[cell + part], i32(slots.limb_bits)}
                .join(totals);
        });
    }
}

}  // namespace cuda_array
