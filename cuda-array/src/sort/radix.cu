// A stable radix sort of long rows, a byte at a time from the lowest ("Onesweep": Adinets and
// Merrill, 2022). One kernel builds the histograms of all bytes. Then each pass reads and writes
// the keys once: a block ranks the keys of a tile, and finds each digit's output offset by
// decoupled look-back over the earlier tiles.
#include "cuda_array/keys.cuh"

namespace cuda_array {

constexpr int DIGITS = 256;

// Adds to counts[row][byte][digit]. A block must have fewer than 2^32 elements.
template <class T, bool TIES, class Count>
__global__ void __launch_bounds__(512)
    count_digits(const typename Keys<T>::Stored* rows, i64 length, u32 parts, Count* counts) {
    // The lanes of a warp start at different bytes, so that each has its own bank of shared memory.
    constexpr u32 BYTES = sizeof(T), COPIES = 32 / BYTES;
    __shared__ u32 own[DIGITS * 32];
    for (u32 i = threadIdx.x; i < DIGITS * 32; i += blockDim.x) own[i] = 0;
    __syncthreads();
    const u32 row = blockIdx.x / parts;
    for_each_element(rows + row * length, length, blockIdx.x % parts, parts, [&](auto bits) {
        const auto key = Keys<T>::template of<TIES>(bits);
        UNROLLED(u32 step = 0; step < BYTES; step++) {
            u32 bank = (threadIdx.x + step * COPIES) % 32;
            atomicAdd(own + u8(key >> 8 * (bank / COPIES)) * 32 + bank, 1);
        }
    });
    __syncthreads();
    for (u32 i = threadIdx.x; i < DIGITS * BYTES; i += blockDim.x) {
        u32 sum = 0;
        UNROLLED(u32 copy = 0; copy < COPIES; copy++) sum += own[i * COPIES + (copy + i) % COPIES];
        if (sum > 0) atomicAdd(counts + (i64(row) * BYTES + i % BYTES) * DIGITS + i / BYTES, sum);
    }
}

// The mask of the lanes whose digit equals this lane's. The `match` instruction is slower.
DEVICE u32 lanes_with(u32 digit) {
    u32 same = ~0u;
    UNROLLED(u32 bit = 1; bit < DIGITS; bit *= 2) {
        u32 agree;
        asm volatile(
            "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
            "vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
            : "=r"(agree)
            : "r"(digit), "r"(bit));
        same &= agree;
    }
    return same;
}

// The look-back state of one digit in one tile: a count and a two-bit tag. The tag says whether the
// count is the tile's own, or a total that includes all earlier tiles. The tags advance with each
// pass, so the words need no clearing between passes.
template <class Count>
struct Notes {
    static constexpr int SHIFT = 8 * sizeof(Count) - 2, WINDOW = 8;
    volatile Count* own;
    u32 pass;

    DEVICE void publish(Count count, bool is_total) const {
        *own = Count(2 * pass + 1 + is_total) << SHIFT | count << 2 >> 2;
    }

    // Looks back at several tiles at once, since the nearest ones seldom have their totals yet.
    DEVICE Count total_before(u32 tile) const {
        Count total = 0;
        for (u32 back = 1;; back += WINDOW) {
            Count notes[WINDOW];
            UNROLLED(u32 i = 0; i < WINDOW; i++)
            notes[i] = *(own - i64(min(back + i, tile)) * DIGITS);
            UNROLLED(u32 i = 0; i < WINDOW; i++) {
                while (notes[i] >> SHIFT == 2 * pass % 4)
                    notes[i] = *(own - i64(back + i) * DIGITS);
                total += notes[i] << 2 >> 2;
                if ((notes[i] >> SHIFT) % 2 == 0) return total;
            }
        }
    }
};

// Sorts each row by byte `pass`. The first pass turns elements into keys, and the last turns them
// back. If ORDER, each key carries its original index: as Count between passes, and as i64 in the
// last pass, where `keys_out` may be null.
template <class T, bool ORDER, class Count, int THREADS, int ITEMS>
__global__ void __launch_bounds__(THREADS, 2)
    radix_pass(const typename Keys<T>::Stored* keys_in, typename Keys<T>::Stored* keys_out,
               const Count* order_in, void* order_out, i64 length, u32 tiles, u32 pass, u32 passes,
               const Count* counts, Count* board, u32* tickets) {
    typedef Keys<T> Keys;
    typedef typename Keys::Key Key;
    constexpr u32 WARPS = THREADS / 32, TILE = THREADS * ITEMS;
    struct alignas(8) Entry {
        Key key;
        Count place;
    };
    typedef typename Choose<ORDER, Entry, typename Keys::Stored>::Type Item;
    extern __shared__ uint4 memory[];
    Item* sorted = (Item*)memory;
    __shared__ u32 next[WARPS][DIGITS], ticket;
    __shared__ Count moves[DIGITS];

    // Blocks take tiles in the order in which they start, so no block waits for one that has not
    // started.
    if (threadIdx.x == 0) ticket = atomicAdd(tickets + pass, 1);
    const u32 lane = threadIdx.x % 32, digit = threadIdx.x;
    u32* own_next = next[threadIdx.x / 32];
    UNROLLED(u32 i = 0; i < DIGITS; i += 32) own_next[i + lane] = 0;
    __syncthreads();
    const u32 row = ticket / tiles, tile = ticket % tiles,
              first = (threadIdx.x - lane) * ITEMS + lane;
    const i64 row_start = row * length, start = i64(tile) * TILE;
    const u32 present = min(length - start, i64(TILE));
    auto digit_of = [&](Key key) { return u32(key >> 8 * pass) % DIGITS; };

    Key keys[ITEMS];
    Count places[ITEMS];
    keys_in += row_start + start + first, order_in += row_start + start + first;
    UNROLLED(u32 i = 0; i < ITEMS; i++) {
        keys[i] = first + 32 * i < present ? keys_in[32 * i] : 0;
        places[i] = start + first + 32 * i;
        if (ORDER && pass > 0 && first + 32 * i < present) places[i] = order_in[32 * i];
    }
    if (pass == 0) UNROLLED(Key & key : keys) key = Keys::template of<ORDER>(key);
    // Pad the last tile with keys that sort last. They inflate its count, but no later tile reads
    // that.
    if (present < TILE) {
        UNROLLED(u32 i = 0; i < ITEMS; i++)
        keys[i] = first + 32 * i < present ? keys[i] : Keys::LAST;
    }
    UNROLLED(Key key : keys) atomicAdd(own_next + digit_of(key), 1);
    __syncthreads();

    // Each of the first DIGITS threads handles one digit.
    const bool has_digit = THREADS == DIGITS || digit < DIGITS;
    const Notes<Count> notes{board + i64(ticket) * DIGITS + digit, pass};
    u32 of_warp[WARPS], in_tile = 0;
    if (has_digit) {
        UNROLLED(u32 warp = 0; warp < WARPS; warp++) in_tile += of_warp[warp] = next[warp][digit];
        if (tile > 0) notes.publish(in_tile, false);
    }
    Count before = 0;
    if (tile == 0) {
        const Count* in_row = counts + (i64(row) * sizeof(T) + pass) * DIGITS;
        before = sum_before<DIGITS / 32>(has_digit ? in_row[digit] : 0);
        if (has_digit) notes.publish(before + in_tile, true);
    }
    const u32 digit_start = sum_before<DIGITS / 32>(in_tile);
    if (has_digit) {
        u32 rank = digit_start;
        UNROLLED(u32 warp = 0; warp < WARPS; warp++)
        next[warp][digit] = rank, rank += of_warp[warp];
    }
    __syncthreads();

    UNROLLED(u32 i = 0; i < ITEMS; i++) {
        const u32 own_digit = digit_of(keys[i]), same = lanes_with(own_digit);
        const u32 rank = own_next[own_digit] + __popc(same & ((1u << lane) - 1));
        __syncwarp();
        if (same < 2ull << lane) own_next[own_digit] = rank + 1;
        __syncwarp();
        if constexpr (ORDER)
            sorted[rank] = {keys[i], places[i]};
        else
            sorted[rank] = keys[i];
    }

    if (has_digit) {
        if (tile > 0) before = notes.total_before(tile), notes.publish(before + in_tile, true);
        moves[digit] = before - digit_start;
    }
    __syncthreads();

    auto store = [&](u32 rank, bool is_last) {
        const Item item = sorted[rank];
        Key key;
        if constexpr (ORDER)
            key = item.key;
        else
            key = item;
        const Count to = moves[digit_of(key)] + rank;
        // This happens only if the input was written after its digits were counted.
        if (to >= Count(length)) return;
        if (!ORDER || !is_last || keys_out)
            (keys_out + row_start)[to] = is_last ? Keys::element(key) : key;
        if constexpr (ORDER) {
            if (is_last)
                ((i64*)order_out + row_start)[to] = item.place;
            else
                ((Count*)order_out + row_start)[to] = item.place;
        }
    };
    if (present < TILE) {
        // A row has only one partial tile, so a third unrolled loop is not worth its compile time.
#pragma unroll 4
        for (u32 rank = threadIdx.x; rank < present; rank += THREADS)
            store(rank, pass + 1 == passes);
    } else if (pass + 1 == passes) {
        UNROLLED(u32 i = 0; i < ITEMS; i++) store(threadIdx.x + i * THREADS, true);
    } else {
        UNROLLED(u32 i = 0; i < ITEMS; i++) store(threadIdx.x + i * THREADS, false);
    }
}

}  // namespace cuda_array
