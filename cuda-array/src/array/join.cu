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

// The steps and the gap are measured in words.
template <int BYTES, int AXES, int CAPACITY, int THREADS, int WORDS_PER_THREAD>
__global__ void __launch_bounds__(THREADS)
    join(void* result, Band band, Parts<AXES, CAPACITY> given) {
    // Copy the parts to shared memory, since kernel parameters are slow to read when the threads of
    // a warp want different ones.
    __shared__ Part<AXES> parts[CAPACITY];
    if (threadIdx.x < band.count) parts[threadIdx.x] = given.list[threadIdx.x];
    __syncthreads();

    Word<BYTES> words[WORDS_PER_THREAD];
    u32 rows[WORDS_PER_THREAD];
    u32 first = blockIdx.x * (THREADS * WORDS_PER_THREAD) + threadIdx.x;
    u32 row, column = 0, start;
    Part<AXES> part;
    const Word<BYTES>* source;
    UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) {
        // In a wide part, a thread's next word is mostly in the same row.
        column += THREADS;
        if (i == 0 || column >= part.end) {
            const u32 index = min(first + i * THREADS, band.len - 1);
            row = band.width.divide(index), column = index - row * band.width.value;
            u32 low = start = 0;
            if (band.part_width.value) {
                low = band.part_width.divide(column), start = low * band.part_width.value;
            } else {
#pragma unroll 1
                for (u32 high = band.count - 1; low < high;) {
                    u32 middle = (low + high) / 2, end = parts[middle].end;
                    if (column < end)
                        high = middle;
                    else
                        low = middle + 1, start = end;
                }
            }
            part = parts[low];
            source =
                (const Word<BYTES>*)part.address + offset_of(row, band.row_sizes, part.row_steps);
        }
        const i32 middle = band.inner.divide(column - start);
        const i32 inner = column - start - middle * band.inner.value;
        rows[i] = row;
        words[i] = source[i64(middle) * part.middle_step +
                          offset_of(inner, band.inner_sizes, part.inner_steps)];
    }
    UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) {
        u32 index = first + i * THREADS;
        if (index < band.len)
            static_cast<Word<BYTES>*>(result)[index + rows[i] * band.gap] = words[i];
    }
}

}  // namespace cuda_array
