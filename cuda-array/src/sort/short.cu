// Sorts short rows with a bitonic network. A thread holds 8 consecutive items in its registers, and
// the number of threads for a row is a power of two. The original indices break ties, which makes
// the order stable.
#include "cuda_array/keys.cuh"

namespace cuda_array {

constexpr int ITEMS = 8;

// A key and its original index. It is made of words, since padding would take registers too.
template <class Key>
struct alignas(sizeof(Key) == 4 ? 8 : 4) Placed {
    u32 place, words[sizeof(Key) / 4];

    Placed() = default;
    DEVICE Placed(Key key, u32 place) : place(place) {
        UNROLLED(int i = 0; i < sizeof(Key) / 4; i++) words[i] = u64(key) >> 32 * i;
    }

    DEVICE Key key() const {
        return sizeof(Key) == 4 ? words[0] : u64(words[sizeof(Key) / 8]) << 32 | words[0];
    }

    DEVICE bool operator<(const Placed& other) const {
        if constexpr (sizeof(Key) == 4)
            return (u64(key()) << 32 | place) < (u64(other.key()) << 32 | other.place);
        else
            return key() < other.key() | (key() == other.key() & place < other.place);
    }
};

template <class Item>
DEVICE Item keep(bool lower, Item a, Item b) {
    return (b < a) == lower ? b : a;
}
template <class Key>
DEVICE Placed<Key> keep(bool lower, Placed<Key> a, Placed<Key> b) {
    const bool takes_b = (b < a) == lower;
    return {takes_b ? b.key() : a.key(), takes_b ? b.place : a.place};
}
DEVICE u32 keep(bool lower, u32 a, u32 b) { return lower ? min(a, b) : max(a, b); }

// Compares and exchanges the thread's items `i` and `i ^ MASK`, for each i.
template <int MASK, class Item>
DEVICE void order_in_thread(Item* items) {
    UNROLLED(int i = 0; i < ITEMS; i++) {
        if (i > (i ^ MASK)) continue;
        Item a = items[i], b = items[i ^ MASK];
        items[i] = keep(true, a, b), items[i ^ MASK] = keep(false, b, a);
    }
}

// Compares and exchanges items with the thread `threadIdx.x ^ mask`. `top` is the highest bit of
// `mask`. If MIRRORED, the other thread's items are taken in reverse order.
template <bool MIRRORED, int THREADS, class Item>
DEVICE void order_across(Item* items, u32 mask, u32 top, Item* board) {
    constexpr int AT_ONCE = sizeof(Item) * ITEMS * THREADS <= 32768 ? ITEMS : 2;
    Item others[ITEMS];
    if (top < 32) {
        UNROLLED(int i = 0; i < ITEMS; i++) others[i] = shuffle_xor(items[i], mask);
    } else {
        UNROLLED(int first = 0; first < ITEMS; first += AT_ONCE) {
            UNROLLED(int i = 0; i < AT_ONCE; i++)
            board[i * THREADS + threadIdx.x] = items[first + i];
            __syncthreads();
            UNROLLED(int i = 0; i < AT_ONCE; i++)
            others[first + i] = board[i * THREADS + (threadIdx.x ^ mask)];
            __syncthreads();
        }
    }
    const bool lower = !(threadIdx.x & top);
    UNROLLED(int i = 0; i < ITEMS; i++)
    items[i] = keep(lower, items[i], others[MIRRORED ? ITEMS - 1 - i : i]);
}

template <class T>
DEVICE void store_items(T* to, i32 present, const T* values) {
    if (present >= ITEMS) {
        Run<T, ITEMS> run;
        UNROLLED(int i = 0; i < ITEMS; i++) run.set(i, values[i]);
        return run.template store<false>(to);
    }
    UNROLLED(int i = 0; i < ITEMS - 1; i++) {
        if (i < present) to[i] = values[i];
    }
}

// Sorts the items of each `group` threads, which then have consecutive ones. The whole block calls
// it.
template <int THREADS, class Item>
DEVICE void sort_items(Item* items, u32 group) {
    __shared__ Item board[sizeof(Item) * ITEMS * THREADS <= 32768 ? ITEMS * THREADS : 2 * THREADS];
    order_in_thread<1>(items);
    order_in_thread<3>(items), order_in_thread<1>(items);
    order_in_thread<7>(items), order_in_thread<2>(items), order_in_thread<1>(items);
#pragma unroll 1
    for (u32 half = 1; half < group; half *= 2) {
        order_across<true, THREADS>(items, 2 * half - 1, half, board);
#pragma unroll 1
        for (u32 mask = half / 2; mask > 0; mask /= 2)
            order_across<false, THREADS>(items, mask, mask, board);
        order_in_thread<4>(items), order_in_thread<2>(items), order_in_thread<1>(items);
    }
}

// `group` threads sort each row. `sorted` may be the same as `rows`, and may be null if ORDER.
template <class T, bool ORDER, int THREADS>
__global__ void __launch_bounds__(THREADS)
    sort_short(const typename Keys<T>::Stored* rows, typename Keys<T>::Stored* sorted, i64* order,
               i64 count, u32 length, u32 group) {
    typedef Keys<T> Keys;
    typedef typename Choose<ORDER, Placed<typename Keys::Key>, typename Keys::Key>::Type Item;
    const u32 member = threadIdx.x & (group - 1);
    const i64 row = (i64(blockIdx.x) * THREADS + threadIdx.x) >> (31 - __clz(group));
    const i32 present = row < count ? length : 0;

    Item items[ITEMS];
    UNROLLED(int i = 0; i < ITEMS; i++) {
        const i32 place = member + i * group;
        auto key =
            place < present ? Keys::template of<ORDER>(rows[row * length + place]) : Keys::LAST;
        if constexpr (ORDER)
            items[i] = {key, u32(place)};
        else
            items[i] = key;
    }
    sort_items<THREADS>(items, group);

    const i64 first = row * length + member * ITEMS;
    typename Keys::Stored elements[ITEMS];
    i64 places[ITEMS];
    UNROLLED(int i = 0; i < ITEMS; i++) {
        if constexpr (ORDER)
            elements[i] = Keys::element(items[i].key()), places[i] = items[i].place;
        else
            elements[i] = Keys::element(items[i]);
    }
    if (sorted) store_items(sorted + first, present - member * ITEMS, elements);
    if constexpr (ORDER) store_items(order + first, present - member * ITEMS, places);
}

// The lines of an array with the axes [outer, along, inner].
struct Lines {
    // How many lines there are, and the size of the inner axis.
    i64 count, inner;
    i64 strides[3];
};

// `group` threads sort `length` elements of each line: the first ones, or else those whose indices
// are in the line's row of `chosen`. They write the first `k` of them, and their indices, to arrays
// of the shape [outer, k, inner]. If `is_falling`, larger elements come first.
template <class T, int THREADS>
__global__ void __launch_bounds__(THREADS)
    first_k(const typename Keys<T>::Stored* elements, Lines lines, const i64* chosen, u32 length,
            u32 group, u32 k, bool is_falling, typename Keys<T>::Stored* values, i64* indices) {
    typedef Keys<T> Keys;
    typedef typename Keys::Key Key;
    const u32 member = threadIdx.x & (group - 1);
    const i64 line = (i64(blockIdx.x) * THREADS + threadIdx.x) >> (31 - __clz(group));
    const i64 outer = line / lines.inner, inner = line - outer * lines.inner;
    const u32 present = line < lines.count ? length : 0;
    const Key turn = is_falling ? Keys::LAST : 0;
    auto index = [&](u32 place) { return chosen ? chosen[line * length + place] : place; };
    auto element = [&](i64 index) {
        return elements[outer * lines.strides[0] + index * lines.strides[1] +
                        inner * lines.strides[2]];
    };

    Placed<Key> items[ITEMS];
    UNROLLED(int i = 0; i < ITEMS; i++) {
        const u32 place = member + i * group;
        items[i] = {
            place < present ? Keys::template of<true>(element(index(place))) ^ turn : Keys::LAST,
            place};
    }
    sort_items<THREADS>(items, group);
    UNROLLED(int i = 0; i < ITEMS; i++) {
        const u32 rank = member * ITEMS + i;
        if (rank >= min(k, present)) break;
        // The element is read again, since its key has lost a zero's sign and a NaN's bits.
        const i64 to = (outer * k + rank) * lines.inner + inner, found = index(items[i].place);
        values[to] = element(found), indices[to] = found;
    }
}

}  // namespace cuda_array
