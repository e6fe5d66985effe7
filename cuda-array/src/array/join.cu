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
// the columns that this launch fills.
struct Part {
    u64 address;
    u32 end;
    i32 row_step, middle_step, inner_step;
};

template <int CAPACITY>
struct Parts {
    Part list[CAPACITY];
};

struct Band {
    // The words of the result between the end of one row and the start of the next.
    u64 gap;
    // The numbers of words and of parts.
    u32 len, count;
    Divisor width, inner;
    // The width of a part if all have the same, and else 0.
    Divisor part_width;
};

template <int BYTES>
struct alignas(BYTES) Word {
    typedef typename Choose<BYTES == 1, u8, typename Choose<BYTES == 2, u16, u32>::Type>::Type Unit;
    Unit units[BYTES / sizeof(Unit)];
};

// The steps and the gap are measured in words.
template <int BYTES, int CAPACITY, int THREADS, int WORDS_PER_THREAD>
__global__ void __launch_bounds__(THREADS) join(void* result, Band band, Parts<CAPACITY> given) {
    // Copy the parts to shared memory, since kernel parameters are slow to read when the threads of
    // a warp want different ones.
    __shared__ Part parts[CAPACITY];
    if (threadIdx.x < band.count) parts[threadIdx.x] = given.list[threadIdx.x];
    __syncthreads();

    Word<BYTES> words[WORDS_PER_THREAD];
    u32 rows[WORDS_PER_THREAD];
    u32 first = blockIdx.x * (THREADS * WORDS_PER_THREAD) + threadIdx.x;
    UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) {
        u32 index = min(first + i * THREADS, band.len - 1);
        u32 row = rows[i] = band.width.divide(index), column = index - row * band.width.value;
        u32 low = 0, start = 0;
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
        Part part = parts[low];
        i32 middle = band.inner.divide(column - start);
        i32 inner = column - start - middle * band.inner.value;
        i64 offset = i64(i32(row)) * part.row_step + i64(middle) * part.middle_step +
                     i64(inner) * part.inner_step;
        words[i] = reinterpret_cast<const Word<BYTES>*>(part.address)[offset];
    }
    UNROLLED(int i = 0; i < WORDS_PER_THREAD; i++) {
        u32 index = first + i * THREADS;
        if (index < band.len)
            static_cast<Word<BYTES>*>(result)[index + rows[i] * band.gap] = words[i];
    }
}

}  // namespace cuda_array
