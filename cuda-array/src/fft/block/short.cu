// Very short Fourier transforms along any axis of arrays with any strides: a thread for each line.
//
// A block takes a box of lines. It reads the box into shared memory in the order of the input's
// memory, and writes it in the order of the output's, so both are coalesced even if they differ.
// Offsets have 32 bits, since finding them takes more instructions than the transform.
#include "cuda_array/block_fft.cuh"

namespace cuda_array::block_fft {

constexpr int BOX_RANK = 4, LONGEST = 32;

// Divides with one product. A number must be below 2^13, and its product with the divisor at most
// 2^19.
struct SmallDivisor {
    u32 value, reciprocal;

    DEVICE u32 into(u32 number) const { return number * reciprocal >> 19; }
};

// An axis that is not transformed. The strides are the input's and the output's.
struct BoxAxis {
    u32 size;
    int strides[2];
    SmallDivisor extent;
    // How many boxes cover the axis, and its stride among a box's lines in the output's order.
    u32 boxes, place;
};

// The input or the output. In its memory, `group` lines of a box are interleaved.
struct Side {
    int stride;
    SmallDivisor group;
};

struct Boxes {
    // From the inside out, in the input's order.
    BoxAxis axes[BOX_RANK];
    Side input, output;
    u32 lines;
};

// exp(-2πi k/n) for each k below the signal's length n.
template <class R>
struct Roots {
    Point<R> at[LONGEST];
};

// The transform of the M points `x[0]`, `x[STEP]` and so on. An even length is split in two. An odd
// one is summed directly, from the sums and differences of the points that have conjugate factors.
template <int M, int STEP, class R>
DEVICE void small_transform(const Point<R>* x, Point<R>* bins, const Roots<R>& roots) {
    constexpr int HALF = M / 2;
    if constexpr (M == 1) {
        bins[0] = x[0];
    } else if constexpr (M % 2 == 0) {
        small_transform<HALF, 2 * STEP>(x, bins, roots);
        small_transform<HALF, 2 * STEP>(x + STEP, bins + HALF, roots);
        UNROLLED(int k = 0; k < HALF; k++) {
            const Point<R> even = bins[k], odd = bins[k + HALF];
            const Point<R> turned = k == 0       ? odd
                                    : 4 * k == M ? odd.times_minus_i()
                                                 : odd * roots.at[k * STEP];
            bins[k] = even + turned, bins[k + HALF] = even - turned;
        }
    } else {
        Point<R> sums[HALF], differences[HALF];
        bins[0] = x[0];
        UNROLLED(int j = 0; j < HALF; j++) {
            const Point<R> a = x[(j + 1) * STEP], b = x[(M - 1 - j) * STEP];
            sums[j] = a + b, differences[j] = a - b, bins[0] = bins[0] + sums[j];
        }
        UNROLLED(int k = 1; k <= HALF; k++) {
            Point<R> cosines = x[0], sines = {};
            UNROLLED(int j = 0; j < HALF; j++) {
                const Point<R> root = roots.at[(j + 1) * k % M * STEP];
                cosines.re = ::fma(sums[j].re, root.re, cosines.re);
                cosines.im = ::fma(sums[j].im, root.re, cosines.im);
                sines.re = ::fma(differences[j].im, -root.im, sines.re);
                sines.im = ::fma(differences[j].re, root.im, sines.im);
            }
            bins[k] = cosines + sines, bins[M - k] = cosines - sines;
        }
    }
}

// The offset of a line that is past the end of an axis.
constexpr int NO_LINE = -(1ll << 31);

// Where an element of a box lies in shared memory, and in its array.
struct Element {
    u32 slot;
    int offset;
    bool exists;
};

// The element with this `number` in the side's order, for lines of LEN elements from `starts`.
template <int LEN, int PITCH, int LINES>
DEVICE Element element_of(const Side& side, const int* starts, u32 number) {
    constexpr SmallDivisor BY_LEN = {LEN, ((1 << 19) + LEN - 1) / LEN};
    const u32 rest = side.group.into(number), group = BY_LEN.into(rest), j = rest - group * LEN;
    const u32 line = number + (group - rest) * side.group.value;
    const int start = starts[min(line, LINES)];
    return {line * PITCH + j, int(start + j * side.stride), start != NO_LINE};
}

// Transforms signals of N points. In and Out are R or Point<R>: opposite a real side is half a
// spectrum. `sign` is 1 for a transform and -1 for an inverse. A thread takes EACH lines. A block
// reads all its lines before it writes any, so the output may be the input.
template <class R, class In, class Out, int N, int THREADS, int EACH>
__global__ void __launch_bounds__(THREADS)
    short_lines(const In* input, Out* output, const Boxes boxes, const Roots<R> roots, R scale,
                R sign) {
    constexpr bool FROM_REAL = is_same<In, R>, TO_REAL = is_same<Out, R>;
    constexpr int INPUTS = TO_REAL ? N / 2 + 1 : N, OUTPUTS = FROM_REAL ? N / 2 + 1 : N;
    // Odd pitches avoid bank conflicts.
    constexpr int IN_PITCH = INPUTS | 1, OUT_PITCH = OUTPUTS | 1, LINES = THREADS * EACH;
    __shared__ union {
        In inputs[LINES * IN_PITCH];
        Out outputs[LINES * OUT_PITCH];
    } tile;
    __shared__ int sources[LINES + 1], targets[LINES + 1];
    if (threadIdx.x == 0) sources[LINES] = targets[LINES] = NO_LINE;

    u32 rest = blockIdx.x, corner[BOX_RANK];
    UNROLLED(int a = 0; a < BOX_RANK; a++) {
        const BoxAxis& axis = boxes.axes[a];
        const u32 outer = a == BOX_RANK - 1 || rest < axis.boxes ? 0 : rest / axis.boxes;
        corner[a] = (rest - outer * axis.boxes) * axis.extent.value, rest = outer;
    }
    // The numbers of this thread's lines in the output's order.
    u32 places[EACH] = {};
    bool exist[EACH];
    UNROLLED(int i = 0; i < EACH; i++) {
        const u32 line = threadIdx.x + i * THREADS;
        u32 source = 0, target = 0, rest = line;
        exist[i] = line < boxes.lines;
        UNROLLED(int a = 0; a < BOX_RANK; a++) {
            const BoxAxis& axis = boxes.axes[a];
            const u32 outer = axis.extent.into(rest), step = rest - outer * axis.extent.value;
            const u32 index = corner[a] + step;
            source += index * axis.strides[0], target += index * axis.strides[1];
            places[i] += step * axis.place, exist[i] &= index < axis.size, rest = outer;
        }
        sources[line] = exist[i] ? source : NO_LINE;
        targets[line < boxes.lines ? places[i] : line] = exist[i] ? target : NO_LINE;
    }
    __syncthreads();

    In loaded[EACH * INPUTS];
    Element elements[EACH * INPUTS];
    UNROLLED(int i = 0; i < EACH * INPUTS; i++) {
        elements[i] =
            element_of<INPUTS, IN_PITCH, LINES>(boxes.input, sources, threadIdx.x + i * THREADS);
        loaded[i] = input[elements[i].exists ? elements[i].offset : sources[0]];
    }
    UNROLLED(int i = 0; i < EACH * INPUTS; i++) {
        if (elements[i].exists) tile.inputs[elements[i].slot] = loaded[i];
    }
    __syncthreads();

    Point<R> bins[EACH][N];
    UNROLLED(int i = 0; i < EACH; i++) {
        const In* const own = tile.inputs + (exist[i] ? threadIdx.x + i * THREADS : 0) * IN_PITCH;
        Point<R> x[N];
        UNROLLED(int j = 0; j < INPUTS; j++) {
            if constexpr (FROM_REAL)
                x[j] = {own[j] * scale, 0};
            else
                x[j] = {own[j].re * scale, own[j].im * (scale * sign)};
        }
        if constexpr (TO_REAL) {
            x[0].im = 0;
            if (N % 2 == 0) x[N / 2].im = 0;
            UNROLLED(int j = INPUTS; j < N; j++) x[j] = x[N - j].conj();
        }
        small_transform<N, 1>(x, bins[i], roots);
    }
    __syncthreads();
    UNROLLED(int i = 0; i < EACH; i++) {
        if (!exist[i]) continue;
        Out* const own = tile.outputs + places[i] * OUT_PITCH;
        UNROLLED(int k = 0; k < OUTPUTS; k++) {
            if constexpr (TO_REAL)
                own[k] = bins[i][k].re;
            else
                own[k] = {bins[i][k].re, ::fma(bins[i][k].im, sign, R(0))};
        }
    }
    __syncthreads();

#pragma unroll 4
    for (int i = 0; i < EACH * OUTPUTS; i++) {
        const Element element =
            element_of<OUTPUTS, OUT_PITCH, LINES>(boxes.output, targets, threadIdx.x + i * THREADS);
        const Out value = tile.outputs[element.exists ? element.slot : 0];
        if (element.exists) output[element.offset] = value;
    }
}

}  // namespace cuda_array::block_fft
