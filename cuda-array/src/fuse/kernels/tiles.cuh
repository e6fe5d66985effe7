// Going through rows in order, in one pass: what a scan and a compaction have in common.
//
// A row is cut into tiles of S::GROUP * S::SLOTS chunks. The members of a group that share a warp
// are a *team*, which takes a stretch of the tile, one chunk for each member and slot. A block goes
// through all tiles of its rows. If S::SPLIT, it instead takes one tile, and gets the total of the
// earlier tiles from other blocks. Values are combined only with their neighbours, in an order that
// the shape fixes. So the function need not be commutative, and every run gives the same bits.
#pragma once
#include "cuda_array/walker.cuh"
#include "cuda_array/warps.cuh"

namespace cuda_array {

// The zeroed memory of a decoupled look-back: each block of a split row publishes its total there.
struct Statuses {
    u32* next_ticket;
    u64* entries;
    u32 blocks, entries_per_block;
    // How many tiles ahead of its own a block prefetches.
    u64 lead;
};

struct Place {
    u32 block, tile;
};

// Blocks take tiles in the order in which they start, so none waits for one that cannot run.
template <class S>
DEVICE Place take_place(const Statuses& statuses) {
    if constexpr (S::SPLIT) {
        __shared__ u32 ticket;
        if (threadIdx.x == 0) ticket = atomicAdd(statuses.next_ticket, 1);
        __syncthreads();
        return {ticket % statuses.blocks, ticket / statuses.blocks};
    } else {
        return {blockIdx.x, 0};
    }
}

template <class S, class T, class Function>
struct Tiles {
    typedef typename S::Index Index;
    static constexpr int ROWS = S::THREADS / S::GROUP, RESULTS = Walker<S>::RESULTS;
    static constexpr int TEAM = S::ALONG_REDUCED ? (S::GROUP < 32 ? S::GROUP : 32)
                                : ROWS < 32      ? 32 / ROWS
                                                 : 1;
    static constexpr int TEAMS = S::GROUP / TEAM, APART = S::ALONG_REDUCED ? 1 : ROWS;
    static constexpr int LENGTH = S::GROUP * S::SLOTS * Walker<S>::STEP;

    // One total for each result of the row.
    struct Totals {
        T of[RESULTS];
    };
    // The total before one member or team, and the total of all members or teams.
    struct Split {
        Totals before, all;
    };
    static constexpr int WORDS = (sizeof(Totals) + 3) / 4;

    const Walker<S>& walker;
    Statuses statuses;
    Place place;
    T identity;
    Function function;

    DEVICE u32 team() const { return walker.member / TEAM; }
    DEVICE u32 seat() const { return walker.member % TEAM; }
    DEVICE u32 row() const {
        return S::ALONG_REDUCED ? threadIdx.x / S::GROUP : threadIdx.x % ROWS;
    }

    DEVICE T combine(T a, T b) const { return narrow<T>(function(a, b)); }

    DEVICE Totals combine(Totals a, const Totals& b) const {
        UNROLLED(int i = 0; i < RESULTS; i++) a.of[i] = combine(a.of[i], b.of[i]);
        return a;
    }

    DEVICE Totals nothing() const {
        Totals totals;
        UNROLLED(T & total : totals.of) total = identity;
        return totals;
    }

    DEVICE u32 offset(int slot) const {
        return ((team() * S::SLOTS + slot) * TEAM + seat()) * Walker<S>::STEP;
    }

    // A chunk past the end has no lanes, and the values of an earlier one.
    DEVICE Chunk<S> chunk(Index start, int slot) const {
        Index at = start + offset(slot);
        bool exists = at < Index(walker.space.reduced);
        at = exists ? at : 0;
        if constexpr (sizeof(Index) > 4) {
            // A place of 64 bits for each slot would spill, so count from the tile's start. With 32
            // bits that would take more registers instead.
            exists = offset(slot) < u32(min(Index(walker.space.reduced) - start, Index(LENGTH)));
            at = start + (exists ? offset(slot) : 0);
        }
        Chunk<S> chunk(walker.space, walker.kept, at);
        chunk.is_spare = !exists || !walker.has_row;
        return chunk;
    }

    // Loads this thread's chunks. A block of a split row spends much of its time waiting for
    // others, so it also prefetches a later block's chunks to keep the memory busy.
    template <class Load, class Prefetch, class Loaded>
    DEVICE void load_tile(Index start, Load load, Prefetch prefetch, Loaded* loaded) const {
        UNROLLED(int slot = 0; slot < S::SLOTS; slot++) loaded[slot] = load(chunk(start, slot));
        const Index later = start + Index(statuses.lead) * LENGTH;
        if (S::SPLIT && statuses.lead > 0 && later + LENGTH <= Index(walker.space.reduced)) {
            UNROLLED(int slot = 0; slot < S::SLOTS; slot++)
            prefetch(Chunk<S>(walker.space, walker.kept, later + offset(slot)));
        }
    }

    DEVICE Split in_team(Totals own) const {
        if constexpr (TEAM == 1) {
            return {nothing(), own};
        } else {
            UNROLLED(u32 distance = 1; distance < TEAM; distance *= 2) {
                Totals earlier = shuffle_up(own, distance * APART);
                if (seat() >= distance) own = combine(earlier, own);
            }
            Totals before = shuffle_up(own, APART);
            return {seat() > 0 ? before : nothing(),
                    shuffle_from(own, threadIdx.x % 32 + (TEAM - 1 - seat()) * APART)};
        }
    }

    // Every member of a team must pass that team's total.
    DEVICE Split in_group(const Totals& of_team) const {
        if constexpr (TEAMS == 1) {
            return {nothing(), of_team};
        } else {
            __shared__ Totals totals[TEAMS][ROWS];
            if (seat() == 0) totals[team()][row()] = of_team;
            __syncthreads();
            Split split = {nothing(), totals[0][row()]};
            UNROLLED(u32 other = 1; other < TEAMS; other++) {
                if (other == team()) split.before = split.all;
                split.all = combine(split.all, totals[other][row()]);
            }
            __syncthreads();
            return split;
        }
    }

    // Each word goes with a flag of its own, so no fence is needed.
    DEVICE volatile u64* entry(u32 index) const {
        return statuses.entries +
               (u64(place.block) * statuses.entries_per_block + index) * WORDS * ROWS + row();
    }

    DEVICE void publish(u32 index, const Totals& totals) const {
        u32 words[WORDS] = {};
        memcpy(words, &totals, sizeof totals);
        UNROLLED(int i = 0; i < WORDS; i++) entry(index)[i * ROWS] = 1ull << 32 | words[i];
    }

    DEVICE Totals await(u32 index) const {
        u32 words[WORDS], are_ready;
        do {
            are_ready = 1;
            UNROLLED(int i = 0; i < WORDS; i++) {
                u64 word = entry(index)[i * ROWS];
                words[i] = word, are_ready &= word >> 32;
            }
        } while (!are_ready);
        return from_bits<Totals>(words);
    }

    // The total of the tiles before this one. The tiles are the leaves of a tree in which a node
    // has S::GROUP children, and the last leaf under a node publishes that node's total. The tiles
    // before a leaf are covered by the earlier siblings of the leaf and of each of its ancestors.
    DEVICE Totals look_back(Totals own) const {
        Totals before = nothing();
        u32 first = 0, count = (Index(walker.space.reduced) + LENGTH - 1) / LENGTH;
        bool is_last = true;
#pragma unroll 1
        for (u32 node = place.tile;; node /= S::GROUP) {
            if (is_last && walker.member == 0) publish(first + node, own);
            if (node == 0) return before;
            u32 siblings = node % S::GROUP;
            Totals sibling = nothing();
            if (walker.member < siblings) sibling = await(first + node - siblings + walker.member);
            Totals earlier = in_group(in_team(sibling).all).all;
            before = combine(earlier, before), own = combine(earlier, own);
            is_last &= siblings == S::GROUP - 1;
            first += count, count /= S::GROUP;
        }
    }

    // Calls tile(start, settle) for each of this block's tiles. `tile` must call `settle` once with
    // its team's total, and gets back the total of everything before the team. Returns the total up
    // to the end of the last tile.
    template <class Tile>
    DEVICE Totals for_each(Tile tile) const {
        Totals carried = nothing();
        Index start = Index(place.tile) * LENGTH;
#pragma unroll 1
        do {
            tile(start, [&](const Totals& of_team) {
                Split split = in_group(of_team);
                if constexpr (S::SPLIT) carried = look_back(split.all);
                Totals before = combine(carried, split.before);
                carried = combine(carried, split.all);
                return before;
            });
            start += LENGTH;
        } while (!S::SPLIT && start < Index(walker.space.reduced));
        return carried;
    }
};

}  // namespace cuda_array
