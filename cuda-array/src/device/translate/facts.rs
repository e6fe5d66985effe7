//! What is known about a value at translation time. A check that cannot fail is left out, and a
//! function with no checks costs no wait. Memory safety rests on these facts, so each must hold in
//! every run.

use crate::DType;

/// The least and the greatest value.
pub(super) type Range = (i128, i128);

/// The size of a grid's axis, by its C++, less a `gap` of 0 or 1. Facts about an edge hold only
/// where views are near: no axis is empty there, so the subtraction does not wrap.
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub(super) size: String,
    pub(super) gap: i128,
}

impl Edge {
    /// The edge that is `step` further on.
    pub(super) fn moved(&self, step: i128) -> Option<Self> {
        let gap = self.gap - step;
        (0..=1).contains(&gap).then(|| Self { size: self.size.clone(), gap })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// The range of an integer. `None` means the whole range of its type.
    pub(super) range: Option<Range>,
    pub(super) is_nonzero: bool,
    /// Whether it fits the C++ type `Near`, as the size of a view does.
    pub(super) is_near: bool,
    /// The C++ of an immutable integer that this value is less than.
    pub(super) below: Option<String>,
    /// The edge that this `usize` is, or that this float was converted from.
    pub(super) edge: Option<Edge>,
    /// An edge that this `usize` or float is less than.
    pub(super) before: Option<Edge>,
    /// Whether a float is at least 0, and so not NaN.
    pub(super) is_nonnegative: bool,
    /// The value of a float, if it is a constant.
    pub(super) float: Option<f64>,
    /// The facts about each member of a record or an array, if any are known.
    pub(super) members: Vec<Facts>,
    /// For a `bool`: the facts about other values that follow if it is false, and if it is true.
    /// Those values are identified by their C++.
    pub(super) implies: [Vec<(String, Facts)>; 2],
}

/// All values of an integer type or of `bool`.
pub(super) fn full_range(dtype: DType) -> Option<Range> {
    let bits = 8 * dtype.size();
    match dtype {
        DType::Bool => Some((0, 1)),
        _ if dtype.epsilon() != 0.0 => None,
        _ if dtype.is_signed_integer() => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
        _ => Some((0, (1 << bits) - 1)),
    }
}

impl Facts {
    pub(super) fn within(range: Range) -> Self {
        Self { range: Some(range), ..Self::default() }
    }

    /// The facts about a result of `dtype` whose exact value is in `range`. If the range does not
    /// fit the type, the result may have wrapped, and nothing is known.
    pub(super) fn if_it_fits(range: Option<Range>, dtype: DType) -> Self {
        let fits =
            |own: &Range| full_range(dtype).is_some_and(|all| all.0 <= own.0 && own.1 <= all.1);
        Self { range: range.filter(fits), ..Self::default() }
    }

    pub(super) fn member(&self, place: usize) -> Self {
        self.members.get(place).cloned().unwrap_or_default()
    }

    /// The facts that hold for every member.
    pub(super) fn of_any_member(&self) -> Self {
        self.members.iter().cloned().reduce(|a, b| a.or(&b)).unwrap_or_default()
    }

    /// The facts that hold for a value which satisfies either `self` or `other`.
    pub(super) fn or(&self, other: &Self) -> Self {
        Self {
            range: self.range.zip(other.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            members: self.members.iter().zip(&other.members).map(|(a, b)| a.or(b)).collect(),
            ..Self::default()
        }
    }

    /// Adds the `other` facts of the same value.
    pub(super) fn learn(&mut self, other: &Self) {
        self.range = match (self.range, other.range) {
            // Bounds can cross only in code that never runs.
            (Some(a), Some(b)) => {
                Some((a.0.max(b.0), a.1.min(b.1))).filter(|both| both.0 <= both.1).or(Some(a))
            }
            (a, b) => a.or(b),
        };
        self.is_nonzero |= other.is_nonzero;
        self.is_nonnegative |= other.is_nonnegative;
        self.before = other.before.clone().or(self.before.take());
        self.below = other.below.clone().or(self.below.take());
    }
}

/// The range of the exact, unwrapped result of an integer operation, which is given by the name of
/// its method.
pub(super) fn range_of(name: &str, operands: &[Range]) -> Option<Range> {
    let corners = |a: Range, b: Range, apply: fn(i128, i128) -> Option<i128>| {
        let all = [apply(a.0, b.0)?, apply(a.0, b.1)?, apply(a.1, b.0)?, apply(a.1, b.1)?];
        all.into_iter().min().zip(all.into_iter().max())
    };
    match (name.trim_start_matches("wrapping_"), operands) {
        ("add", &[a, b]) => corners(a, b, i128::checked_add),
        ("sub", &[a, b]) => corners(a, b, i128::checked_sub),
        ("mul", &[a, b]) => corners(a, b, i128::checked_mul),
        ("min", &[a, b]) => Some((a.0.min(b.0), a.1.min(b.1))),
        ("max", &[a, b]) => Some((a.0.max(b.0), a.1.max(b.1))),
        ("clamp", &[_, low, high]) => Some((low.0, high.1.max(low.0))),
        ("neg", &[a]) => Some((-a.1, -a.0)),
        ("div", &[a, b]) if b.0 > 0 => corners(a, b, i128::checked_div),
        ("rem", &[a, b]) if b.0 >= 0 && b.1 > 0 => {
            Some((if a.0 >= 0 { 0 } else { 1 - b.1 }, b.1 - 1))
        }
        ("rem_euclid", &[_, b]) if b.0 >= 0 && b.1 > 0 => Some((0, b.1 - 1)),
        ("bitand", &[a, b]) => {
            [a, b].into_iter().filter(|side| side.0 >= 0).map(|side| (0, side.1)).min()
        }
        ("bitor" | "bitxor", &[a, b]) if a.0 >= 0 && b.0 >= 0 => {
            Some((0, ((a.1.max(b.1) + 1) as u128).next_power_of_two() as i128 - 1))
        }
        // The amount is known to be below the width, so it is not masked.
        ("shr_within", &[a, b]) => corners(a, b, |a, b| a.checked_shr(b as u32)),
        ("shl_within", &[a, b]) => corners(a, b, |a, b| a.checked_mul(1 << b)),
        _ => None,
    }
}
