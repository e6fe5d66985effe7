// Consecutive elements, held in registers as words and moved by the widest instructions.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array {

template <class T, int N>
struct Run {
    static constexpr int BYTES = N * sizeof(T), WORDS = (BYTES + 3) / 4;
    // What one instruction moves.
    static constexpr int PIECE = BYTES % 16 == 0 ? 16 : BYTES & -BYTES;
    typedef typename Choose<sizeof(T) == 1, u8, u16>::Type Small;

    u32 words[WORDS];

    DEVICE T get(int i) const {
        if constexpr (sizeof(T) >= 4)
            return from_bits<T>(words[i * sizeof(T) / 4]);
        else
            return from_bits<T>(Small(words[i * sizeof(T) / 4] >> i * sizeof(T) % 4 * 8));
    }

    // Elements that share a word must be set in increasing order.
    DEVICE void set(int i, T value) {
        u32& word = words[i * sizeof(T) / 4];
        int shift = i * sizeof(T) % 4 * 8;
        if constexpr (sizeof(T) >= 4)
            memcpy(&word, &value, sizeof value);
        else
            word = (shift ? word : 0) | u32(from_bits<Small>(value)) << shift;
    }

    template <int SIZE, int COUNT>
    DEVICE static void load_pieces(u32* to, const void* from) {
        UNROLLED(int i = 0; i < COUNT; i++) {
            if constexpr (SIZE == 16) {
                uint4 piece = ((const uint4*)from)[i];
                to[4 * i] = piece.x, to[4 * i + 1] = piece.y, to[4 * i + 2] = piece.z,
                       to[4 * i + 3] = piece.w;
            } else if constexpr (SIZE == 8) {
                uint2 piece = ((const uint2*)from)[i];
                to[2 * i] = piece.x, to[2 * i + 1] = piece.y;
            } else {
                to[i] = ((const u32*)from)[i];
            }
        }
    }

    template <int SIZE>
    DEVICE void store_pieces(void* to) const {
        UNROLLED(int i = 0; i < BYTES / SIZE; i++) {
            const u32* piece = words + i * SIZE / 4;
            if constexpr (SIZE == 16)
                ((uint4*)to)[i] = {piece[0], piece[1], piece[2], piece[3]};
            else if constexpr (SIZE == 8)
                ((uint2*)to)[i] = {piece[0], piece[1]};
            else
                ((u32*)to)[i] = piece[0];
        }
    }

    // Takes the words that start `skip` bytes into `longer`. That array is one piece longer than
    // the run, and is clobbered.
    DEVICE void take_after(u32* longer, u32 skip) {
        UNROLLED(int step = PIECE / 8; step > 0; step /= 2) {
            if (4 * step < alignof(T)) break;
            UNROLLED(int i = 0; i + step < WORDS + PIECE / 4; i++)
            longer[i] = skip & 4 * step ? longer[i + step] : longer[i];
        }
        UNROLLED(int i = 0; i < WORDS; i++)
        words[i] = sizeof(T) < 4 ? __funnelshift_r(longer[i], longer[i + 1], 8 * skip) : longer[i];
    }

    // A store by a whole warp, for runs of one piece, where neighbouring threads mostly have
    // neighbouring runs. Each thread stores the aligned piece that its run ends in, which includes
    // the start of the next thread's run.
    DEVICE void store_together(T* to) const {
        const u32 lane = threadIdx.x % 32, head = u32(-size_t(to)) % PIECE;
        const bool joins_next = __shfl_down_sync(~0u, size_t(to), 1) == size_t(to + N);
        const bool is_joined = (__ballot_sync(~0u, joins_next) << 1) >> lane & 1;
        u32 both[2 * WORDS];
        UNROLLED(int i = 0; i < WORDS; i++)
        both[i] = words[i], both[WORDS + i] = __shfl_down_sync(~0u, words[i], 1);
        Run shifted;
        shifted.take_after(both, head);
        if (joins_next || head == 0) shifted.store_pieces<PIECE>((char*)to + head);
        if (head == 0 || (joins_next && is_joined)) return;
        UNROLLED(int i = 0; i < N; i++) {
            bool is_left =
                (i * sizeof(T) < head && !is_joined) || ((i + 1) * sizeof(T) > head && !joins_next);
            if (is_left) to[i] = get(i);
        }
    }

    // PIECE is at least 4. Unless ALIGNED, this also reads up to PIECE bytes on either side, as
    // aligned pieces, and shifts the elements into place.
    template <bool ALIGNED>
    DEVICE void load(const T* from) {
        if constexpr (ALIGNED) {
            load_pieces<PIECE, BYTES / PIECE>(words, from);
        } else {
            u32 loaded[WORDS + PIECE / 4], skip = u32(size_t(from)) % PIECE;
            load_pieces<PIECE, BYTES / PIECE + 1>(loaded, (const char*)from - skip);
            take_after(loaded, skip);
        }
    }

    // PIECE is at least 4.
    template <bool ALIGNED, bool TOGETHER = false>
    DEVICE void store(T* to) const {
        if constexpr (ALIGNED) {
            store_pieces<PIECE>(to);
        } else {
            if constexpr (TOGETHER && BYTES == PIECE) {
                if (__activemask() == ~0u) return store_together(to);
            }
            if (size_t(to) % PIECE == 0) return store_pieces<PIECE>(to);
            if (PIECE > 8 && (alignof(T) >= 8 || size_t(to) % 8 == 0)) return store_pieces<8>(to);
            if (alignof(T) >= 4 || size_t(to) % 4 == 0) return store_pieces<4>(to);
            UNROLLED(int i = 0; i < N; i++) to[i] = get(i);
        }
    }
};

}  // namespace cuda_array
