// Copies many arrays side by side into the rows of another, in one launch.
//
// Threads go through the result in order, so stores are coalesced however narrow each part is. Each
// finds the part that holds its column by a division, or if the parts differ in width by a binary
// search.

namespace cuda_array {

// Divides a number below 2^31 by a multiplication and a shift.
struct Divisor {
    u32 value, multiplier, shift;

    DEVICE u32 divide(u32 number) const { return (__umulhi(number, multiplier) + number) >> shift; }
};

// One source array. Its row has a `middle` axis and an `inner` one, and ends before column `end` of
// the columns that this launch fills. The rows and the inner axis each consist of AXES axes.
template <int AXES>
struct Part {
    u64 address;
    u32 end;
    i32 row_steps[AXES], middle_step, inner_steps[AXES];
};

template <int AXES, int CAPACITY>
struct Parts {
    Part<AXES> list[CAPACITY];
};

// The offset of the element that has this row-major index among AXES axes. `sizes` leaves out the
// slowest.
template <int AXES>
DEVICE i64 offset_of(u32 index, const Divisor* sizes, const i32 (&steps)[AXES]) {
    i64 offset = 0;
    UNROLLED(int axis = AXES - 1; axis > 0; axis--) {
        const u32 slower = sizes[axis - 1].divide(index);
        offset += i64(i32(index - slower * sizes[axis - 1].value)) * steps[axis], index = slower;
    }
    return offset + i64(i32(index)) * steps[0];
}

struct Band {
    // The words of the result between the end of one row and the start of the next.
    u64 gap;
    // The numbers of words and of parts.
    u32 len, count;
    Divisor width, inner;
    // The width of a part if all have the same, and else 0.
    Divisor part_width;
    // For parts with several AXES.
    Divisor row_sizes[2], inner_sizes[2];
};

template <int BYTES>
struct alignas(BYTES) Word {
    typedef typename Choose<BYTES == 1, u8, typename Choose<BYTES == 2, u16, u32>::Type>::Type Unit;
    Unit units[BYTES / sizeof(Unit)];
};

// Where a word of the result is: its row, its column, its part, and that part's first column.
struct Spot {
    u32 row, column, part = 0, start = 0;

    template <class EndOf>
    DEVICE Spot(const Band& band, u32 index, EndOf end_of) {
        row = band.width.divide(index), column = index - row * band.width.value;
        if (band.part_width.value) {
            part = band.part_width.divide(column), start = part * band.part_width.value;
            return;
        }
#pragma unroll 1
        for (u32 high = band.count - 1; part < high;) {
            u32 middle = (part + high) / 2, end = end_of(middle);
            if (column < end)
                high = middle;
            else
                part = middle + 1, start = end;
        }
    }
};

// The steps and the gap are measured in words.
template <int BYTES, int AXES, int CAPACITY, int THREADS, int WORDS_PER_THREAD>
__global__ void __launch_bounds__(THREADS)
    join(void* result, Band band, Parts<AXES, CAPACITY> given) {
    constexpr u32 BLOCK = THREADS * WORDS_PER_THREAD;
    const u32 first = blockIdx.x * BLOCK + threadIdx.x;
    Word<BYTES> words[WORDS_PER_THREAD];

    // A block that lies within one evenly spaced row of one part finds it only once.
    const Spot top(band, blockIdx.x * BLOCK, [&](u32 part) { return given.list[part].end; });
    const Part<AXES> own = given.list[top.part];
    if (band.inner.value == 1 && top.column + BLOCK <= own.end) {
        const auto* from = reinterpret_cast<const Word<BYTES>*>(own.address) +
                           offset_of(top.row, band.row_sizes, own.row_steps) +
                           i64(i32(top.column - top.start + threadIdx.x)) * own.middle_step;
        auto* to = static_cast<Word<BYTES>*>(result) + (first + top.row * band.gap);
        UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++)
        words[i] = from[i64(i * THREADS) * own.middle_step];
        UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) to[i * THREADS] = words[i];
        return;
    }

    // Copy the parts to shared memory, since kernel parameters are slow to read when the threads of
    // a warp want different ones.
    __shared__ Part<AXES> parts[CAPACITY];
    if (threadIdx.x < band.count) parts[threadIdx.x] = given.list[threadIdx.x];
    __syncthreads();

    u32 rows[WORDS_PER_THREAD];
    UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) {
        const u32 index = min(first + i * THREADS, band.len - 1);
        const Spot spot(band, index, [&](u32 part) { return parts[part].end; });
        const u32 row = rows[i] = spot.row, column = spot.column - spot.start;
        const Part<AXES> part = parts[spot.part];
        i32 middle = band.inner.divide(column);
        i32 inner = column - middle * band.inner.value;
        i64 offset = offset_of(row, band.row_sizes, part.row_steps) +
                     i64(middle) * part.middle_step +
                     offset_of(inner, band.inner_sizes, part.inner_steps);
        words[i] = reinterpret_cast<const Word<BYTES>*>(part.address)[offset];
    }
    UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) {
        u32 index = first + i * THREADS;
        if (index < band.len)
            static_cast<Word<BYTES>*>(result)[index + rows[i] * band.gap] = words[i];
    }
}

}  // namespace cuda_array
