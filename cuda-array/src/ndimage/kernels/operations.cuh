// The operations that the stencil kernel can apply to a window. An operation has:
//
//   Element, Staged   the type of the image, and the one that it computes with
//   stage, constant   an element, and the value outside the image, as Staged
//   apply             a thread's outputs, from their windows, a table with an entry for each tap
//                     in row-major order, and a Choice. Whole warps call it.
#pragma once
#include "cuda_array/boundary.cuh"
#include "cuda_array/keys.cuh"
#include "cuda_array/selection.cuh"

namespace cuda_array::ndimage {

#define FOR_EACH_OUTPUT(i) UNROLLED(int i = 0; i < Window::OUTPUTS; i++)

// Run-time arguments of the comparing operations: a bit for each member of a small footprint, and a
// rank.
struct Choice {
    u64 flags, rank;
};

template <class Window>
DEVICE int tap_count(const Window& window) {
    return window.planes * window.height * window.width;
}

template <bool UNROLLS, class Body>
DEVICE void repeat(int count, Body body) {
    if constexpr (UNROLLS) {
        UNROLLED(int i = 0; i < count; i++) body(i);
    } else {
#pragma unroll 1
        for (int i = 0; i < count; i++) body(i);
    }
}

// An `end_run` for an operation that needs none.
struct NoEnd {
    DEVICE void operator()() const {}
};

// Calls `body(first, i)` for each `first + i` below `count`, where `i` is known at compile time.
template <class Body, class EndRun>
DEVICE void in_runs(int count, EndRun end_run, Body body) {
    constexpr int RUN = 8, RUNS_TO_AN_END = 2;
    auto whole_run = [&](int run) { UNROLLED(int i = 0; i < RUN; i++) body(run * RUN, i); };
    if constexpr (is_same<EndRun, NoEnd>) {
        repeat<false>(count / RUN, whole_run);
    } else {
#pragma unroll 1
        for (int run = 0; run < count / RUN;) {
            const int end = min(run + RUNS_TO_AN_END, count / RUN);
#pragma unroll 1
            for (; run < end; run++) whole_run(run);
            if (run % RUNS_TO_AN_END == 0) end_run();
        }
    }
    UNROLLED(int i = 0; i < RUN - 1; i++) {
        if (i >= count % RUN) break;
        body(count / RUN * RUN, i);
    }
    end_run();
}

// Calls `visit` with the number and the values of each tap, in row-major order. Unless the window's
// size is fixed, it calls `end_run` after each row, and after every 16 taps of a long one.
template <class Window, class Visit, class EndRun>
DEVICE void for_each_tap(const Window& window, Visit visit, EndRun end_run) {
    constexpr bool IS_FIXED = Window::IS_FIXED;
    repeat<IS_FIXED>(window.planes, [&](int plane) {
        auto tap = [&](int row, int column) {
            return (plane * window.height + row) * window.width + column;
        };
        if constexpr (IS_FIXED || !Window::IS_STAGED) {
            repeat<IS_FIXED>(window.height, [&](int row) {
                repeat<IS_FIXED>(window.width, [&](int column) {
                    visit(tap(row, column), window.at(plane, row, column));
                    if constexpr (!IS_FIXED) end_run();
                });
            });
        } else if constexpr (Window::IS_COLUMN) {
            in_runs(window.height, end_run, [&](int first, int i) {
                visit(tap(first, 0) + i, window.from(plane, first, 0).at(0, i, 0));
            });
        } else {
            repeat<false>(window.height, [&](int row) {
                in_runs(window.width, end_run, [&](int first, int i) {
                    visit(tap(row, first) + i, window.from(plane, row, first).at(0, 0, i));
                });
            });
        }
    });
}

template <class Window, class Visit>
DEVICE void for_each_tap(const Window& window, Visit visit) {
    for_each_tap(window, visit, NoEnd());
}

// Each output's total of what `add(sums, tap, values)` adds. Converting a Sum to a more precise
// Total is slow, so short runs of taps are first added up as Sums.
template <class Sum, class Total, class Window, class Add>
DEVICE Values<Total, Window::OUTPUTS> add_up(const Window& window, Add add) {
    Values<Sum, Window::OUTPUTS> sums = {};
    auto visit = [&](int tap, const auto& values) { add(sums, tap, values); };
    if constexpr (is_same<Sum, Total>) {
        for_each_tap(window, visit);
        return sums;
    } else {
        static_assert(!Window::IS_FIXED);
        Values<Total, Window::OUTPUTS> totals = {};
        for_each_tap(window, visit, [&] {
            FOR_EACH_OUTPUT(i) totals[i] += Total(sums[i]), sums[i] = Sum(0);
        });
        return totals;
    }
}

// Recomputes each total that is not finite: the weighted sum divided by `divisor`, from values that
// are scaled down so far that no partial sum overflows. The window must be a line.
template <class Real, class Window, class Total, int N, class WeightOf>
DEVICE void mend_overflows(const Window& window, Values<Total, N>& totals, WeightOf weight_of,
                           Real divisor) {
    constexpr Real SCALE = 0x1p24;
    auto is_finite = [](Total x) { return x - x == Total(0); };
    bool are_finite = true;
    FOR_EACH_OUTPUT(i) are_finite &= is_finite(totals[i]);
    if (are_finite) return;
    Values<Total, N> scaled = {};
    // Unrolled, this would share its loads with the first pass, and keep them all in registers.
    repeat<false>(tap_count(window), [&](int tap) {
        const auto values = window.template along<false>(tap);
        FOR_EACH_OUTPUT(i) scaled[i] += Total(values[i]) * (1 / SCALE) * weight_of(tap);
    });
    FOR_EACH_OUTPUT(i) totals[i] = is_finite(totals[i]) ? totals[i] : scaled[i] / divisor * SCALE;
}

// Whether `test(i)` holds for every i below `count`. The warp shares the work.
template <class Test>
DEVICE bool holds_for_all(int count, Test test) {
    bool holds = true;
    for (int first = 0; first < count; first += 32)
        holds &= test(min(first + int(threadIdx.x % 32), count - 1));
    return __all_sync(WHOLE_WARP, holds);
}

// The operations that compute in the floating-point type Sum.
template <class T, class Sum>
struct Arithmetic {
    typedef T Element;
    typedef Sum Staged;

    DEVICE static Sum stage(T x) { return Sum(widen(x)); }
    DEVICE static Sum constant(f64 x) { return Sum(x); }

    // Converts the sums to outputs. For integers, a sum is truncated, saturated to 32 bits (to 64
    // if T has 32 or more), and then wrapped to T.
    template <int N>
    DEVICE static Values<T, N> finish(const Values<Sum, N>& sums) {
        Values<T, N> outputs;
        UNROLLED(int i = 0; i < N; i++) {
            if constexpr (!is_integer<decltype(widen(T()))>)
                outputs[i] = narrow<T>(sums[i]);
            else if constexpr (sizeof(T) < 4)
                outputs[i] = T(__double2int_rz(sums[i]));
            else
                outputs[i] = is_same<T, u64> && sums[i] > 0 ? T(to_integer<u64>(sums[i]))
                                                            : T(to_integer<i64>(sums[i]));
        }
        return outputs;
    }

    // A Total is a Sum, or has more precision.
    template <class Total, int N>
    DEVICE static Values<T, N> finish_totals(const Values<Total, N>& totals) {
        Values<Sum, N> sums;
        UNROLLED(int i = 0; i < N; i++) sums[i] = Sum(totals[i]);
        return finish(sums);
    }

    // Only f32 uses a fused multiply-add. In f64 each step rounds as SciPy's does, so that integer
    // results truncate to the same values.
    template <class Weight>
    DEVICE static Sum add_product(Sum sum, Sum x, Weight weight) {
        if constexpr (is_same<Sum, f32>)
            return fmaf(x, weight, sum);
        else
            return sum + x * weight;
    }
};

// A weighted sum. With SKIPS, taps of weight 0 are left out, even if they hold NaN.
template <class T, class Sum, class Total, class Weight, bool SKIPS>
struct Correlate : Arithmetic<T, Sum> {
    typedef Arithmetic<T, Sum> Base;

    template <class Window>
    DEVICE static auto apply(const Window& window, const void* table, Choice) {
        auto weights = (const Weight*)__builtin_assume_aligned(table, 16);
        auto add = [&](auto& sums, int tap, const auto& values) {
            FOR_EACH_OUTPUT(i) sums[i] = Base::add_product(sums[i], values[i], weights[tap]);
        };
        auto tap_counts = [&](int tap) { return weights[tap] != Weight(0); };
        auto add_if_it_counts = [&](auto& sums, int tap, const auto& values) {
            if (tap_counts(tap)) add(sums, tap, values);
        };
        return Base::finish_totals(!SKIPS || holds_for_all(tap_count(window), tap_counts)
                                       ? add_up<Sum, Total>(window, add)
                                       : add_up<Sum, Total>(window, add_if_it_counts));
    }
};

// A weighted sum along x or y in f64, in SciPy's order: if the weights are symmetric or
// antisymmetric, the centre and then pairs from the outside in; else the last tap and then the
// rest.
template <class T>
struct CorrelateLine : Arithmetic<T, f64> {
    typedef Arithmetic<T, f64> Base;

    template <class Window>
    DEVICE static auto apply(const Window& window, const void* table, Choice) {
        auto weights = (const f64*)__builtin_assume_aligned(table, 16);
        const int last = tap_count(window) - 1, centre = last / 2;
        auto mirrors = [&](f64 sign) {
            return last % 2 == 0 && holds_for_all(centre, [&](int tap) {
                       return fabs(weights[tap] - sign * weights[last - tap]) <=
                              0x1p-52 * fabs(weights[tap]);
                   });
        };
        f64 sign = mirrors(1) ? 1 : mirrors(-1) ? -1 : 0;
        Values<f64, Window::OUTPUTS> sums;
        if (sign != 0) {
            sums = window.along(centre);
            FOR_EACH_OUTPUT(i) sums[i] *= weights[centre];
            repeat<Window::IS_FIXED>(centre, [&](int tap) {
                auto low = window.along(tap), high = window.along(last - tap);
                FOR_EACH_OUTPUT(i) sums[i] += fma(sign, high[i], low[i]) * weights[tap];
            });
        } else {
            sums = window.along(last);
            FOR_EACH_OUTPUT(i) sums[i] *= weights[last];
            repeat<Window::IS_FIXED>(last, [&](int tap) {
                auto values = window.along(tap);
                FOR_EACH_OUTPUT(i) sums[i] += values[i] * weights[tap];
            });
        }
        if constexpr (is_same<T, f64>) {
            mend_overflows<f64>(
                window, sums, [&](int tap) { return weights[tap]; }, 1.0);
        }
        return Base::finish(sums);
    }
};

// The mean. It divides last, so that the mean of equal integers is exact.
template <class T, class Sum, class Total, class Real>
struct Mean : Arithmetic<T, Sum> {
    template <class Window>
    DEVICE static auto apply(const Window& window, const void*, Choice) {
        auto totals = add_up<Sum, Total>(window, [&](auto& sums, int, const auto& values) {
            FOR_EACH_OUTPUT(i) sums[i] += values[i];
        });
        FOR_EACH_OUTPUT(i) totals[i] /= Real(tap_count(window));
        if constexpr (!is_integer<decltype(widen(T()))>) {
            mend_overflows<Real>(
                window, totals, [](int) { return Real(1); }, tap_count(window));
        }
        return Arithmetic<T, Sum>::finish_totals(totals);
    }
};

// The greatest or the least of the taps plus their heights. A tap whose height is NaN is left out.
template <class T, class Sum, bool GREATEST>
struct Relief : Arithmetic<T, Sum> {
    template <class Window>
    DEVICE static auto apply(const Window& window, const void* table, Choice) {
        Values<Sum, Window::OUTPUTS> best;
        FOR_EACH_OUTPUT(i) best[i] = NAN;
        for_each_tap(window, [&](int tap, const auto& values) {
            Sum height = ((const Sum*)table)[tap];
            FOR_EACH_OUTPUT(i) {
                best[i] = GREATEST ? fmax(best[i], values[i] + height)
                                   : fmin(best[i], values[i] + height);
            }
        });
        Values<T, Window::OUTPUTS> outputs;
        FOR_EACH_OUTPUT(i) outputs[i] = narrow<T>(best[i]);
        return outputs;
    }
};

// Which taps belong to a footprint: all, those with a bit in a constant mask or in the flags, or
// those with a byte in the table.
struct Every {
    static constexpr bool has(const void*, u64, int) { return true; }
};
template <u64 LOW, u64 HIGH>
struct Masked {
    static constexpr bool has(const void*, u64, int tap) {
        return (tap < 64 ? LOW : HIGH) >> tap % 64 & 1;
    }
};
struct Flagged {
    DEVICE static bool has(const void*, u64 flags, int tap) { return flags >> tap & 1; }
};
struct Listed {
    DEVICE static bool has(const void* table, u64, int tap) { return ((const u8*)table)[tap]; }
};

// The operations that compare. They stage unsigned keys that sort like the elements, with NaN last.
template <class T>
struct Ordering {
    typedef T Element;
    typedef Unsigned<T> Staged;

    DEVICE static Staged stage(T x) { return Keys<T>::of(from_bits<typename Keys<T>::Stored>(x)); }
    DEVICE static Staged constant(f64 x) { return stage(narrow<T>(x)); }

    template <int N>
    DEVICE static Values<T, N> finish(const Values<Staged, N>& keys) {
        Values<T, N> outputs;
        UNROLLED(int i = 0; i < N; i++) outputs[i] = from_bits<T>(Keys<T>::element(keys[i]));
        return outputs;
    }
};

template <class T, class Members, bool GREATEST>
struct Extremum : Ordering<T> {
    static constexpr Unsigned<T> LAST = is_same<T, boolean> ? 1 : Keys<T>::LAST;

    template <class Window>
    DEVICE static auto apply(const Window& window, const void* table, Choice choice) {
        Values<Unsigned<T>, Window::OUTPUTS> best;
        FOR_EACH_OUTPUT(i) best[i] = GREATEST ? 0 : LAST;
        for_each_tap(window, [&](int tap, const auto& keys) {
            if (!Members::has(table, choice.flags, tap)) return;
            FOR_EACH_OUTPUT(i) best[i] = GREATEST ? max(best[i], keys[i]) : min(best[i], keys[i]);
        });
        return Ordering<T>::finish(best);
    }
};

// Finds the key of a given rank, a bit at a time: the largest value with at most `rank` keys below
// it.
template <class T, class Members>
struct RankByBits : Ordering<T> {
    template <class Window>
    DEVICE static auto apply(const Window& window, const void* table, Choice choice) {
        // The leading bits are often the same in all of a thread's keys, and then need no search.
        Unsigned<T> in_all = Keys<T>::LAST, in_any = 0;
        for_each_tap(window, [&](int, const auto& keys) {
            FOR_EACH_OUTPUT(i) in_all &= keys[i], in_any |= keys[i];
        });
        const Unsigned<T> first_bit =
            in_all == in_any ? 0 : 1ull << (63 - __clzll(in_all ^ in_any));
        Values<Unsigned<T>, Window::OUTPUTS> found;
        FOR_EACH_OUTPUT(i) found[i] = first_bit ? in_all & -first_bit : in_all;
#pragma unroll 1
        for (Unsigned<T> bit = first_bit; bit; bit >>= 1) {
            Values<u32, Window::OUTPUTS> below = {};
            FOR_EACH_OUTPUT(i) found[i] |= bit;
            for_each_tap(window, [&](int tap, const auto& keys) {
                if (Members::has(table, choice.flags, tap))
                    FOR_EACH_OUTPUT(i) below[i] += keys[i] < found[i];
            });
            FOR_EACH_OUTPUT(i) found[i] ^= below[i] > u32(choice.rank) ? bit : 0;
        }
        return Ordering<T>::finish(found);
    }
};

// Finds the key of a given rank by halving a range that holds it. Each step also moves the new end
// of the range to the nearest key. So the steps are about as many as the bits of the number of
// taps, however wide the keys are, and even if some are equal.
template <class T, class Members>
struct RankByHalving : Ordering<T> {
    template <class Window>
    DEVICE static auto apply(const Window& window, const void* table, Choice choice) {
        typedef Values<Unsigned<T>, Window::OUTPUTS> EachKey;
        const u32 rank = choice.rank;
        EachKey low, high = {};
        FOR_EACH_OUTPUT(i) low[i] = Keys<T>::LAST;
        for_each_tap(window, [&](int, const auto& keys) {
            FOR_EACH_OUTPUT(i) low[i] = min(low[i], keys[i]), high[i] = max(high[i], keys[i]);
        });
#pragma unroll 1
        for (bool are_found = false; !are_found;) {
            // The nearest keys on both sides of the middle, and how many keys are not above it.
            EachKey middle, below = low, above = high;
            Values<u32, Window::OUTPUTS> count = {};
            FOR_EACH_OUTPUT(i) middle[i] = low[i] + (high[i] - low[i]) / 2;
            for_each_tap(window, [&](int tap, const auto& keys) {
                if (!Members::has(table, choice.flags, tap)) return;
                FOR_EACH_OUTPUT(i) {
                    const bool is_low = keys[i] <= middle[i];
                    count[i] += is_low;
                    below[i] = is_low & (keys[i] > below[i]) ? keys[i] : below[i];
                    above[i] = !is_low & (keys[i] < above[i]) ? keys[i] : above[i];
                }
            });
            are_found = true;
            FOR_EACH_OUTPUT(i) {
                if (count[i] > rank)
                    high[i] = below[i];
                else
                    low[i] = above[i];
                if (count[i] == rank + 1) low[i] = high[i];
                if (count[i] == rank) high[i] = low[i];
                are_found &= low[i] == high[i];
            }
        }
        return Ordering<T>::finish(low);
    }
};

// The key of rank RANK in a fixed window, by a merging network. The window is sorted column by
// column, so that neighbouring outputs have most of their work in common. The compiler computes the
// common work once, and drops each comparison that this rank does not depend on.
template <class T, class Members, int RANK>
struct RankByNetwork : Ordering<T> {
    // The sorted keys of the members among taps FROM..TO of one column, counted through all planes.
    template <int COLUMN, int FROM, int TO, class Window>
    DEVICE static auto sort_column(const Window& window, int row, int shift) {
        if constexpr (TO - FROM > 1) {
            return merge(sort_column<COLUMN, FROM, (FROM + TO) / 2>(window, row, shift),
                         sort_column<COLUMN, (FROM + TO) / 2, TO>(window, row, shift));
        } else if constexpr (Members::has(nullptr, 0, FROM * Window::width + COLUMN)) {
            return Values<Unsigned<T>, 1>{
                window.element(FROM / Window::height, row + FROM % Window::height, shift + COLUMN)};
        } else {
            return Values<Unsigned<T>, 0>{};
        }
    }

    template <int FROM, int TO, class Window>
    DEVICE static auto sort_columns(const Window& window, int row, int shift) {
        if constexpr (TO == FROM) {
            return Values<Unsigned<T>, 0>{};
        } else if constexpr (TO - FROM == 1) {
            return sort_column<FROM, 0, Window::planes * Window::height>(window, row, shift);
        } else {
            // Splitting off whole pairs makes the same pairs for every second output.
            constexpr int MIDDLE = FROM + (TO - FROM == 2 ? 1 : (TO - FROM + 2) / 4 * 2);
            return merge(sort_columns<FROM, MIDDLE>(window, row, shift),
                         sort_columns<MIDDLE, TO>(window, row, shift));
        }
    }

    template <class Window>
    DEVICE static auto apply(const Window& window, const void*, Choice) {
        constexpr int WIDTH = Window::width;
        Values<Unsigned<T>, Window::OUTPUTS> keys;
        UNROLLED(int i = 0; i < Window::OUTPUTS; i += 2) {
            int row = i / Window::COLUMNS, shift = i % Window::COLUMNS;
            // Two neighbours share all but one column each.
            keys[i] = select<RANK>(sort_columns<1, WIDTH>(window, row, shift),
                                   sort_columns<0, 1>(window, row, shift));
            keys[i + 1] = select<RANK>(sort_columns<0, WIDTH - 1>(window, row, shift + 1),
                                       sort_columns<WIDTH - 1, WIDTH>(window, row, shift + 1));
        }
        return Ordering<T>::finish(keys);
    }
};

}  // namespace cuda_array::ndimage
