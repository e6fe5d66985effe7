// The slopes of cubic curves at their knots, and the polynomials that follow from them.
//
// Values and slopes have the shape [outer, knots, inner], and a thread has one element. A spline's
// slopes solve a tridiagonal system, by parallel cyclic reduction: each round eliminates an
// equation's two neighbours, which doubles the distance to the next ones and squares their weight.
// Slopes are per unit of the scaled widths of `per_span`.
#include "cuda_array/intervals.cuh"

namespace cuda_array::interpolate {

// As `Condition` in slopes.rs.
enum Condition : u32 { NOT_A_KNOT, FIRST_DERIVATIVE, SECOND_DERIVATIVE, PERIODIC };

struct Shape {
    i64 outer, knots, inner;
};

// A thread's element, and the curve that it is on.
template <class F>
struct Place {
    const F *x, *y;
    i64 element, knot, column, inner;
    F scale;

    DEVICE Place(const F* all_x, const F* all_y, Shape shape) : x(all_x), inner(shape.inner) {
        element = thread_number(), scale = per_span(x, shape.knots - 1);
        const i64 row = element / inner;
        knot = row % shape.knots;
        column = row / shape.knots * inner + element % inner;
        y = all_y + element - knot * inner;
    }

    DEVICE F width(i64 interval) const { return (x[interval + 1] - x[interval]) * scale; }
    DEVICE F rise(i64 interval) const { return y[(interval + 1) * inner] - y[interval * inner]; }
    DEVICE F chord(i64 interval) const { return rise(interval) / width(interval); }
};

// Two neighbouring intervals: their shares of the joint width, and the slopes of their chords.
template <class F>
struct Pair {
    F first_share, second_share, first_chord, second_chord;

    DEVICE Pair(const Place<F>& place, i64 first, i64 second) {
        const F a = place.width(first), b = place.width(second);
        first_share = a / (a + b), second_share = b / (a + b);
        first_chord = place.rise(first) / a, second_chord = place.rise(second) / b;
    }

    // The slope at the middle knot of the parabola through all three knots.
    DEVICE F middle_slope() const {
        return second_share * first_chord + first_share * second_chord;
    }
};

// The equation of knot i is  weights[2i] s[i-1] + s[i] + weights[2i+1] s[i+1] = sides[i]. At an
// interior knot, the two weights add up to 1/2. `starts` and `ends` hold a derivative for each
// column, or are null for zeros.
template <class F>
__global__ void spline_equations(const F* x, const F* y, Shape shape, Condition at_start,
                                 Condition at_end, const F* starts, const F* ends, F* weights,
                                 F* sides) {
    const Place<F> place(x, y, shape);
    if (place.element >= shape.outer * shape.knots * shape.inner) return;
    const i64 knot = place.knot, last = shape.knots - 1;
    const bool is_parabola = last == 2 && at_start == NOT_A_KNOT && at_end == NOT_A_KNOT;
    // The end is the mirror image of the start, so everything is seen from the nearer of the two.
    const bool is_mirrored = 2 * knot > last || (2 * knot == last && at_end == NOT_A_KNOT);
    const Condition condition = is_mirrored ? at_end : at_start;
    const i64 depth = is_mirrored ? last - knot : knot;
    auto interval = [&](i64 from_end) { return is_mirrored ? last - 1 - from_end : from_end; };

    F outward = 0, inward = 0, side;
    if (depth > 0 || condition == PERIODIC) {
        const Pair<F> pair(place, interval(depth > 0 ? depth - 1 : last - 1), interval(depth));
        const F a = pair.first_share, b = pair.second_share;
        if (is_parabola) {
            side = pair.middle_slope();
        } else if (depth == 1 && condition == NOT_A_KNOT) {
            // The outermost slope is eliminated, since its own equation has no dominant diagonal.
            inward = a, side = b * b * pair.first_chord + a * (3 - a) * pair.second_chord;
        } else {
            outward = b / 2, inward = a / 2, side = F(1.5) * pair.middle_slope();
        }
    } else if (condition != NOT_A_KNOT) {
        const F* given = is_mirrored ? ends : starts;
        side = given ? given[place.column] / place.scale : 0;
        if (condition == SECOND_DERIVATIVE) {
            const F bend = side * (place.width(interval(0)) / place.scale) / 4;
            inward = 0.5, side = F(1.5) * place.chord(interval(0)) + (is_mirrored ? bend : -bend);
        }
    } else if (last == 1) {
        side = place.chord(0);
    } else {
        const Pair<F> pair(place, interval(0), interval(1));
        const F a = pair.first_share, b = pair.second_share;
        inward = is_parabola ? 1 : 1 / b;
        side = is_parabola ? 2 * pair.first_chord
                           : (2 + a) * pair.first_chord + a * a / b * pair.second_chord;
    }
    sides[place.element] = side;
    if (place.column == 0)
        weights[2 * knot + is_mirrored] = outward, weights[2 * knot + !is_mirrored] = inward;
}

// One round, for neighbours at `distance`, which is below `period`. Knots are numbered modulo
// `period`. Unless the spline is periodic, what lies past an end has the weight 0.
template <class F>
__global__ void eliminate_neighbours(Shape shape, i64 period, i64 distance, const F* weights,
                                     const F* sides, F* new_weights, F* new_sides) {
    const i64 element = thread_number();
    if (element >= shape.outer * shape.knots * shape.inner) return;
    const i64 knot = element / shape.inner % shape.knots, own = knot < period ? knot : 0;
    const i64 before = own - distance + (own < distance ? period : 0);
    const i64 after = own + distance - (own + distance >= period ? period : 0);
    const F* column = sides + element - knot * shape.inner;
    const F lower = weights[2 * own], upper = weights[2 * own + 1];
    const F diagonal = 1 - lower * weights[2 * before + 1] - upper * weights[2 * after];
    const F side = column[own * shape.inner] - lower * column[before * shape.inner] -
                   upper * column[after * shape.inner];
    new_sides[element] = side / diagonal;
    if (element == knot * shape.inner) {
        new_weights[2 * knot] = -lower * weights[2 * before] / diagonal;
        new_weights[2 * knot + 1] = -upper * weights[2 * after + 1] / diagonal;
    }
}

template <class F>
DEVICE int sign(F x) {
    return (x > 0) - (x < 0);
}

// Fritsch and Butland's slopes, with which the curve rises and falls where the data do.
template <class F>
__global__ void monotone_slopes(const F* x, const F* y, Shape shape, F* slopes) {
    const Place<F> place(x, y, shape);
    if (place.element >= shape.outer * shape.knots * shape.inner) return;
    const i64 knot = place.knot, last = shape.knots - 1;
    if (last == 1) {
        slopes[place.element] = place.chord(0);
        return;
    }
    const Pair<F> pair(place, max(knot - 1, 0ll), knot == 0 ? 1 : knot == last ? last - 2 : knot);
    const F a = pair.first_chord, b = pair.second_chord;
    F slope = 0;
    if (knot == 0 || knot == last) {
        slope = a + pair.first_share * (a - b);
        if (sign(slope) != sign(a))
            slope = 0;
        else if (sign(a) != sign(b) && fabs(slope) > 3 * fabs(a))
            slope = 3 * a;
    } else if (sign(a) * sign(b) > 0) {
        // A weighted harmonic mean, as a multiple of the smaller slope so that it stays in range.
        const F least = fabs(a) < fabs(b) ? a : b;
        slope =
            least *
            (3 / ((1 + pair.second_share) * (least / a) + (1 + pair.first_share) * (least / b)));
    }
    slopes[place.element] = slope;
}

// Writes the cubics with these values and slopes, in the layout of pieces.cu, and checks the data.
// The four words of `flaws` record a knot that is not finite or does not increase, a value that is
// not finite, a column whose ends differ by more than `tolerance`, and a piece that overflows. With
// no columns, only the knots are checked.
template <class F>
__global__ void hermite_pieces(const F* x, const F* y, const F* slopes, Shape shape, F tolerance,
                               F* coefficients, u64* flaws) {
    const i64 element = thread_number(), len = shape.outer * shape.knots * shape.inner;
    if (element < shape.knots &&
        !(isfinite(x[element]) && (element == 0 || x[element] > x[element - 1])))
        note_flaw(flaws, element, shape.knots);
    if (element >= len) return;
    const Place<F> place(x, y, shape);
    const F value = y[element];
    if (!isfinite(value)) note_flaw(flaws + 1, place.knot, shape.knots);
    if (place.knot == shape.knots - 1) {
        if (fabs(place.y[0] - value) > tolerance * (1 + fabs(value))) note_flaw(flaws + 2, 0, 1);
        return;
    }
    const F width = place.width(place.knot), rise = place.rise(place.knot);
    const F first = width * slopes[element], second = width * slopes[element + shape.inner];
    const F cubic = (first - rise) + (second - rise);
    if (!isfinite((rise - first) - cubic)) note_flaw(flaws + 3, place.knot, shape.knots);
    const i64 piece = place.column / shape.inner * (shape.knots - 1) + place.knot;
    F* to = coefficients + 4 * piece * shape.inner + element % shape.inner;
    to[0] = value, to[shape.inner] = first;
    to[2 * shape.inner] = (rise - first) - cubic, to[3 * shape.inner] = cubic;
}

}  // namespace cuda_array::interpolate
