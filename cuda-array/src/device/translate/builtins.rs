//! The operators and the methods of numbers. Each is the function of its name in `rust.cuh`.

use super::facts::{Facts, full_range, range_of};
use super::{Body, Flow, Operand, unsupported};
use crate::DType;
use crate::device::syntax::Site;
use crate::device::twin::{Name, OfGrids, OfNumbers, OfOptions, OfSlices, key};
use crate::device::types::Type;

const INTEGERS: u8 = 1;
const FLOATS: u8 = 2;
const COMPLEX: u8 = 4;
const BOOL: u8 = 8;

/// A line for each group of methods, with the types that have them.
macro_rules! methods {
    ($($classes:expr => $($name:ident)+;)+) => {
        $($(impl OfNumbers for Name<{ key(stringify!($name)) }> {})+)+

        fn classes_with(name: &str) -> u8 {
            match name {
                $($(stringify!($name))|+ => $classes,)+
                _ => 0,
            }
        }
    };
}

#[rustfmt::skip]
methods! {
    INTEGERS => abs_diff unsigned_abs pow div_ceil ilog2 isqrt is_positive is_negative is_multiple_of
        is_power_of_two next_power_of_two cast_signed cast_unsigned
        wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_abs wrapping_pow
        wrapping_shl wrapping_shr wrapping_add_signed saturating_add saturating_sub saturating_mul
        overflowing_add overflowing_sub overflowing_mul saturating_add_signed ilog10 next_multiple_of
        checked_add checked_sub checked_mul checked_div checked_rem checked_add_signed
        count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones
        rotate_left rotate_right swap_bytes reverse_bits;
    INTEGERS | FLOATS => signum clamp div_euclid rem_euclid midpoint to_le_bytes to_be_bytes from_le_bytes from_be_bytes;
    INTEGERS | FLOATS | BOOL => min max cmp partial_cmp;
    BOOL => then then_some;
    INTEGERS | FLOATS | COMPLEX => abs;
    FLOATS => floor ceil round round_ties_even trunc fract copysign mul_add cbrt exp2 exp_m1 ln_1p log log2 log10
        asin acos atan atan2 asinh acosh atanh hypot sin_cos to_degrees to_radians
        is_normal is_subnormal is_sign_positive is_sign_negative to_bits to_f32 to_f64 from_f32 from_f64
        total_cmp new from_polar cis;
    FLOATS | COMPLEX => sqrt recip exp ln powi powf sin cos tan sinh cosh tanh is_nan is_infinite is_finite;
    COMPLEX => conj norm norm_sqr l1_norm arg inv scale unscale powu powc to_polar;
    INTEGERS | FLOATS | COMPLEX | BOOL => from_bits;
}

macro_rules! other_methods {
    ($($owners:ident => $($name:ident)+;)+) => {
        $($(impl $owners for Name<{ key(stringify!($name)) }> {})+)+
    };
}

#[rustfmt::skip]
other_methods! {
    OfGrids => index shape position add;
    OfSlices => index len is_empty get first last partition_point map swap fill reverse copy_from_slice
        sort_by sort_by_key sort_unstable_by sort_unstable_by_key;
    OfOptions => is_some is_none is_some_and is_none_or unwrap unwrap_or unwrap_or_else map map_or and_then
        filter or or_else copied cloned;
}

fn class_of(dtype: DType) -> u8 {
    match dtype {
        DType::Bool => BOOL,
        _ if dtype.is_complex() => COMPLEX,
        _ if dtype.is_float() => FLOATS,
        _ => INTEGERS,
    }
}

impl Operand {
    pub(super) fn is_nonzero(&self) -> bool {
        self.facts.is_nonzero || self.range().is_some_and(|(low, high)| low > 0 || high < 0)
    }

    fn may_be(&self, value: i128) -> bool {
        self.range().is_some_and(|(low, high)| (low..=high).contains(&value))
    }

    /// The facts about both operands that follow from `self < other`, or from `self <= other`
    /// unless `is_strict`.
    fn if_less(&self, other: &Self, is_strict: bool) -> Vec<(String, Facts)> {
        let (Some(own), Some(others)) = (self.range(), other.range()) else { return Vec::new() };
        let (gap, below) = (i128::from(is_strict), is_strict.then(|| other.text.clone()));
        let before = other.facts.edge.clone().filter(|_| is_strict && self.kind == Type::USIZE);
        let bounded = |low: i128, high: i128| {
            if low <= high { Facts::within((low, high)) } else { Facts::default() }
        };
        vec![
            (
                self.text.clone(),
                Facts { below, before, ..bounded(own.0, own.1.min(others.1 - gap)) },
            ),
            (other.text.clone(), bounded(others.0.max(own.0 + gap), others.1)),
        ]
    }

    /// As `if_less`, for floats. Nothing follows from a false comparison, which NaN gives too.
    fn if_float_less(&self, other: &Self, is_strict: bool) -> Vec<(String, Facts)> {
        // A float below the rounded edge is also below the edge itself, since no float lies between
        // those two.
        let before = other.facts.edge.clone().filter(|_| is_strict);
        let is_nonnegative = self.facts.float.is_some_and(|low| low >= 0.0);
        vec![
            (self.text.clone(), Facts { before, ..Facts::default() }),
            (other.text.clone(), Facts { is_nonnegative, ..Facts::default() }),
        ]
    }

    /// The facts that follow from `self != other`.
    fn if_unequal(&self, other: &Self) -> Vec<(String, Facts)> {
        let (Some((low, high)), Some(value)) = (self.range(), other.constant()) else {
            return Vec::new();
        };
        let range = Some((low + i128::from(low == value), high - i128::from(high == value)))
            .filter(|left| left.0 <= left.1);
        vec![(self.text.clone(), Facts { range, is_nonzero: value == 0, ..Facts::default() })]
    }
}

impl Body<'_> {
    /// A C++ function of the widened operands, narrowed to `result`.
    pub(super) fn applied(&mut self, function: &str, operands: &[Operand], result: Type) -> Flow {
        let operands =
            Vec::from_iter(operands.iter().map(|operand| format!("widen({})", operand.text)));
        let (call, cpp) =
            (format!("{function}({})", operands.join(", ")), self.program.cpp(&result)?);
        Ok(match result {
            Type::Number(_) | Type::Enum(..) => {
                self.define(result, format_args!("narrow<{cpp}>({call})"))
            }
            _ => self.define(result, format_args!("rust::as_tuple<{cpp}>({call})")),
        }?)
    }

    /// Converts `value` as Rust's `as` does.
    pub(super) fn converted(&mut self, value: Operand, kind: Type) -> Flow {
        // These conversions, such as `T::from(0.5)` of num_traits, always give `Some`.
        if let Type::Record(fields) = &kind
            && kind.is_option()
            && (fields[1].1 == value.kind
                || matches!(fields[1].1, Type::Number(DType::F32 | DType::F64)))
        {
            let payload = self.converted(value, fields[1].1.clone())?;
            return self.some(payload);
        }
        let (Some(_), &Type::Number(to)) = (value.dtype(), &kind) else {
            return if value.kind == kind {
                Ok(value)
            } else {
                unsupported(format_args!(
                    "convert {} to {kind}: write a `#[device]` function",
                    value.kind
                ))
            };
        };
        if value.kind == kind {
            return Ok(value);
        }
        if to == DType::U64 && value.facts.is_nonnegative && value.facts.before.is_some() {
            // It is known to fit a `Place`, which is faster to convert to.
            let below_any_edge = Facts::within((0, i128::from(u64::MAX) - 1));
            let facts = Facts { before: value.facts.before, is_near: true, ..below_any_edge };
            return Ok(self.define(kind, format_args!("Place({})", value.text))?.with(facts));
        }
        let mut facts = Facts::if_it_fits(value.range(), to);
        if value.kind == Type::USIZE && matches!(to, DType::F32 | DType::F64) {
            facts.edge = value.facts.edge.clone();
        }
        if facts.range.is_some() {
            (facts.below, facts.is_nonzero) = (value.facts.below.clone(), value.facts.is_nonzero);
        }
        facts.float = value
            .facts
            .float
            .filter(|_| to.size() >= 4 && to.is_float())
            .map(|x| if to == DType::F32 { f64::from(x as f32) } else { x });
        Ok(self.applied("op::same", &[value], kind)?.with(facts))
    }

    pub(super) fn operator(&mut self, name: &str, operands: &[Operand], site: Site) -> Flow {
        let (left, right) = (&operands[0], &operands[operands.len() - 1]);
        let (Some(dtype), Some(other)) = (left.dtype(), right.dtype()) else {
            if matches!(name, "eq" | "ne" | "lt" | "le" | "gt" | "ge") {
                return self.comparison(name, left, right);
            }
            return unsupported(format_args!("apply `{name}` to {} and {}", left.kind, right.kind));
        };
        let is_float = matches!(dtype, DType::F32 | DType::F64);
        let (symbol, implies) = match name {
            "eq" => ("==", [left.if_unequal(right), Vec::new()]),
            "ne" => ("!=", [Vec::new(), left.if_unequal(right)]),
            "lt" if is_float => ("<", [Vec::new(), left.if_float_less(right, true)]),
            "le" if is_float => ("<=", [Vec::new(), left.if_float_less(right, false)]),
            "gt" if is_float => (">", [Vec::new(), right.if_float_less(left, true)]),
            "ge" if is_float => (">=", [Vec::new(), right.if_float_less(left, false)]),
            "lt" => ("<", [right.if_less(left, false), left.if_less(right, true)]),
            "le" => ("<=", [right.if_less(left, true), left.if_less(right, false)]),
            "gt" => (">", [left.if_less(right, false), right.if_less(left, true)]),
            "ge" => (">=", [left.if_less(right, true), right.if_less(left, false)]),
            "rem" if dtype.is_complex() || other.is_complex() => {
                return unsupported("take the remainder of a complex number");
            }
            "not" if dtype == DType::Bool => {
                let [if_false, if_true] = left.facts.implies.clone();
                let facts = Facts { implies: [if_true, if_false], ..Facts::default() };
                return Ok(self.define(Type::BOOL, format_args!("!{}", left.text))?.with(facts));
            }
            _ => {
                return self.arithmetic(
                    name,
                    operands,
                    Type::Number(if other.is_complex() { other } else { dtype }),
                    site,
                );
            }
        };
        let result = self.define(
            Type::BOOL,
            format_args!("widen({}) {symbol} widen({})", left.text, right.text),
        )?;
        Ok(result.with(Facts { implies, ..Facts::default() }))
    }

    /// A method of a number, or a function of a number's type.
    pub(super) fn number_method(
        &mut self,
        name: &str,
        operands: &[Operand],
        result: Type,
        site: Site,
    ) -> Flow {
        let is_known = operands.iter().all(|operand| operand.dtype().is_some())
            && operands
                .first()
                .and_then(Operand::dtype)
                .is_some_and(|dtype| classes_with(name) & class_of(dtype) != 0);
        match (name, operands) {
            ("nearest", [value]) if result == Type::BOOL => {
                Ok(self.define(result, format_args!("{} > 0", value.text))?)
            }
            ("from" | "into" | "nearest" | "approximate", [value]) => {
                self.converted(value.clone(), result)
            }
            ("to_le_bytes" | "from_le_bytes" | "to_be_bytes" | "from_be_bytes", [value])
                if value.kind.size() == result.size() && result.is_flat() =>
            {
                let (cpp, is_big) = (self.program.cpp(&result)?, name.contains("_be_"));
                Ok(self.define(
                    result,
                    format_args!("rust::with_bytes<{cpp}, {is_big}>({})", value.text),
                )?)
            }
            _ if !is_known => unsupported(format_args!(
                "call this `{name}`, which is not Rust's own: write a `#[device]` function"
            )),
            (
                "to_f32" | "to_f64" | "from_f32" | "from_f64" | "cast_signed" | "cast_unsigned",
                [value],
            ) => self.converted(value.clone(), result),
            ("to_bits" | "from_bits", [value])
                if value.kind.size() == result.size() && result != Type::BOOL =>
            {
                let text = format!("from_bits<{}>({})", self.program.cpp(&result)?, value.text);
                Ok(self.define(result, text)?)
            }
            ("is_normal" | "is_subnormal", [value]) if value.kind.size() == 2 => {
                unsupported(format_args!("call `{name}` on {}", value.kind))
            }
            _ => self.arithmetic(name, operands, result, site),
        }
    }

    fn arithmetic(&mut self, name: &str, operands: &[Operand], result: Type, site: Site) -> Flow {
        self.check_operands(name, operands, site);
        let is_float = operands[0].dtype().is_some_and(DType::is_float);
        self.program.branching_operations +=
            usize::from(is_float && matches!(name, "div" | "recip" | "sqrt"));
        // These names are keywords in C++.
        let function = if matches!(name, "new" | "not" | "bitand" | "bitor") {
            format!("rust::{name}_")
        } else {
            format!("rust::{name}")
        };
        let mut value = self.applied(&function, operands, result)?;
        let ranges: Option<Vec<_>> = operands.iter().map(Operand::range).collect();
        if let (Some(ranges), Some(dtype)) = (ranges, value.dtype()) {
            let is_within = ranges
                .get(1)
                .is_some_and(|amount| amount.0 >= 0 && amount.1 < 8 * dtype.size() as i128);
            let rule = match name {
                "shl" if is_within => "shl_within",
                "shr" if is_within => "shr_within",
                _ => name,
            };
            value.facts = Facts::if_it_fits(range_of(rule, &ranges), dtype);
            if let ("add" | "sub", [from, step]) = (name, operands)
                && let Some(step) = step.constant()
            {
                let facts = &from.facts;
                match name {
                    "sub" => {
                        value.facts.edge = facts.edge.as_ref().and_then(|edge| edge.moved(-step))
                    }
                    _ => {
                        value.facts.before = facts.before.as_ref().and_then(|edge| edge.moved(step))
                    }
                }
            }
            if matches!(name, "rem" | "rem_euclid") && ranges[1].0 >= 0 {
                value.facts.below = Some(operands[1].text.clone());
            }
        }
        Ok(value)
    }

    /// Fails where Rust would panic in a release build.
    fn check_operands(&mut self, name: &str, operands: &[Operand], site: Site) {
        let Some(all) =
            operands[0].dtype().and_then(full_range).or((name == "clamp").then_some((0, 0)))
        else {
            return;
        };
        match (name, operands) {
            ("clamp", [_, low, high]) => {
                let is_known = low
                    .range()
                    .zip(high.range())
                    .is_some_and(|(low, high)| low.1 <= high.0)
                    || low.facts.float.zip(high.facts.float).is_some_and(|(low, high)| low <= high);
                if !is_known {
                    self.fail_if(
                        format_args!("!(widen({}) <= widen({}))", low.text, high.text),
                        "the bounds of `clamp` are out of order, or NaN",
                        None,
                        site,
                    );
                }
            }
            (
                "div" | "rem" | "div_euclid" | "rem_euclid" | "div_ceil" | "wrapping_div"
                | "wrapping_rem" | "next_multiple_of",
                [a, b],
            ) => {
                if !b.is_nonzero() {
                    self.fail_if(format_args!("{} == 0", b.text), "division by zero", None, site);
                }
                if all.0 < 0 && a.may_be(all.0) && b.may_be(-1) && !name.starts_with("wrapping") {
                    let condition = format!("{} == -1 && {} == {} - 1", b.text, a.text, all.0 + 1);
                    self.fail_if(
                        condition,
                        "the smallest integer divided by -1 overflows",
                        None,
                        site,
                    );
                }
            }
            ("ilog2" | "ilog10", [x]) if x.range().is_some_and(|range| range.0 <= 0) => {
                self.fail_if(
                    format_args!("{} <= 0", x.text),
                    &format!("the argument of `{name}` is not positive"),
                    None,
                    site,
                );
            }
            ("isqrt", [x]) if x.range().is_some_and(|range| range.0 < 0) => {
                self.fail_if(
                    format_args!("{} < 0", x.text),
                    "the argument of `isqrt` is negative",
                    None,
                    site,
                );
            }
            _ => {}
        }
    }
}
