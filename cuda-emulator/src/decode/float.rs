//! Floating-point arithmetic.
//!
//! The usual forms in f32 and f64 run on the host's own instructions. The rest go through
//! [`crate::softfloat`]. An `.approx` form gives a nearly exact result, not the hardware's bits.

use super::site::{Decoded, Keep, Site, unsupported, with_float};
use crate::ptx::Type;
use crate::softfloat::{Format, Real, Rounding, directed_fma};

/// Gives a result the NaN that the GPU would.
///
/// It works on bits, since the optimiser treats all NaNs as equal and would remove a choice between
/// two of them.
pub(super) trait GpuFloat: Copy {
    fn or_nan_of(self, a: Self, b: Self) -> Self;
}

impl GpuFloat for f32 {
    #[inline(always)]
    fn or_nan_of(self, _: Self, _: Self) -> Self {
        let is_nan = u32::from(self.is_nan()).wrapping_neg();
        Self::from_bits((self.to_bits() | is_nan) ^ is_nan << 31)
    }
}

/// Double precision keeps the payload of a NaN operand. If both operands are NaN, it keeps the
/// second's.
impl GpuFloat for f64 {
    #[inline(always)]
    fn or_nan_of(self, a: Self, b: Self) -> Self {
        let nan = if a.is_nan() { a.to_bits() } else { 0xFFF8 << 48 };
        let nan = if b.is_nan() { b.to_bits() } else { nan };
        let is_nan = u64::from(self.is_nan()).wrapping_neg();
        Self::from_bits(self.to_bits() & !is_nan | (nan | 1 << 51) & is_nan)
    }
}

#[inline(always)]
fn flush(x: f32, enabled: bool) -> f32 {
    if enabled && x.abs() < f32::MIN_POSITIVE { 0f32.copysign(x) } else { x }
}

/// The modifiers `.ftz`, `.sat` and `.relu`, which act on operands and results whatever the
/// operation.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Trim {
    pub(super) flushes: bool,
    pub(super) saturates: bool,
    pub(super) rectifies: bool,
}

impl Trim {
    pub(super) const NONE: Self = Self { flushes: false, saturates: false, rectifies: false };

    pub(super) fn read(site: &mut Site<'_, '_, '_>) -> Self {
        Self { flushes: site.has("ftz"), saturates: site.has("sat"), rectifies: site.has("relu") }
    }

    pub(super) fn operand(self, format: Format, bits: u64) -> u64 {
        if self.flushes { format.flush(bits) } else { bits }
    }

    pub(super) fn round(self, format: Format, real: Real, rounding: Rounding) -> u64 {
        if self.flushes {
            format.round_flushing(real, rounding)
        } else {
            format.round(real, rounding)
        }
    }

    pub(super) fn result(self, format: Format, bits: u64) -> u64 {
        match self.operand(format, bits) {
            bits if self.saturates => format.saturate(bits),
            bits if self.rectifies && bits >= format.sign() && !format.is_nan(bits) => 0,
            bits => bits,
        }
    }
}

/// Emits `f` over the bits of `count` operands, or over each half of packed ones.
fn soft(
    site: &mut Site<'_, '_, '_>,
    (ty, format, trim): (Type, Format, Trim),
    count: usize,
    f: impl Fn([u64; 4]) -> u64 + Keep,
) -> Decoded {
    let nan_order = if site.opcode == "div" { [0, 1, 2] } else { [1, 2, 0] };
    let one = move |values: [u64; 4]| {
        let result = f(values.map(|bits| trim.operand(format, bits)));
        let result = match nan_order
            .map(|index| values[index])
            .into_iter()
            .find(|&bits| format.is_nan(bits))
        {
            _ if !format.is_nan(result) => result,
            Some(nan) if format == Format::F64 => nan | 1 << 51,
            _ => format.nan(),
        };
        trim.result(format, result)
    };
    let is_packed = matches!(ty, Type::F16x2 | Type::Bf16x2);
    site.each(ty, &[ty; 3][..count], move |values| match is_packed {
        true => one(values.map(|bits| bits & 0xFFFF)) | one(values.map(|bits| bits >> 16)) << 16,
        false => one(values),
    })
}

pub(super) fn arithmetic(site: &mut Site<'_, '_, '_>, ty: Type) -> Decoded {
    let Some(format) = Format::of(ty) else { return unsupported() };
    let trim = Trim::read(site);
    let form = (ty, format, trim);
    let is_native = matches!(ty, Type::F32 | Type::F64) && trim == Trim::NONE;
    if let Some(kind) = site.one_of(&["approx", "full"]) {
        return approximate(site, form, kind == "full");
    }
    match site.opcode {
        "min" | "max" => return extreme(site, form, is_native),
        "abs" if is_native => {
            return with_float!(ty, T => site.unary(|a: T| a.abs().or_nan_of(a, a)));
        }
        "neg" if is_native => return with_float!(ty, T => site.unary(|a: T| (-a).or_nan_of(a, a))),
        "abs" => return soft(site, form, 1, move |[a, ..]| a & !format.sign()),
        "neg" => return soft(site, form, 1, move |[a, ..]| a ^ format.sign()),
        "copysign" => return with_float!(ty, T => site.binary(|sign: T, b: T| b.copysign(sign))),
        _ => {}
    }
    let rounding = site.rounding("").unwrap_or(Rounding::Nearest);
    if is_native && rounding == Rounding::Nearest {
        return with_float!(ty, T => match site.opcode {
            "add" => site.binary(|a: T, b: T| (a + b).or_nan_of(a, b)),
            "sub" => site.binary(|a: T, b: T| (a - b).or_nan_of(a, b)),
            "mul" => site.binary(|a: T, b: T| (a * b).or_nan_of(a, b)),
            "div" => site.binary(|a: T, b: T| (a / b).or_nan_of(b, a)),
            "rcp" => site.unary(|a: T| a.recip().or_nan_of(a, a)),
            "sqrt" => site.unary(|a: T| a.sqrt().or_nan_of(a, a)),
            "fma" | "mad" => site.ternary(|a: T, b: T, c: T| {
                a.mul_add(b, c).or_nan_of(a, if b.is_nan() { b } else { c })
            }),
            _ => unsupported(),
        });
    }
    if is_native && ty == Type::F32 && site.opcode == "fma" {
        return site.ternary(move |a, b, c| directed_fma(a, b, c, rounding).or_nan_of(a, b));
    }
    let (count, exact): (_, fn([Real; 3], Rounding) -> Real) = match site.opcode {
        "add" => (2, |[a, b, _], rounding| a.plus(b, rounding)),
        "sub" => (2, |[a, b, _], rounding| a.plus(b.negated(), rounding)),
        "mul" => (2, |[a, b, _], _| a.times(b)),
        "div" => (2, |[a, b, _], _| a.over(b)),
        "rcp" => (1, |[a, ..], _| Real::from_integer(1).over(a)),
        "sqrt" => (1, |[a, ..], _| a.sqrt()),
        "fma" | "mad" => (3, |[a, b, c], rounding| a.times(b).plus(c, rounding)),
        _ => return unsupported(),
    };
    // Double precision ignores `.ftz` where the result is rounded.
    let trim = Trim { flushes: trim.flushes && ty != Type::F64, ..trim };
    soft(site, (ty, format, trim), count, move |[a, b, c, _]| {
        trim.round(
            format,
            exact([format.unpack(a), format.unpack(b), format.unpack(c)], rounding),
            rounding,
        )
    })
}

/// The smaller or larger of two numbers. A number is preferred to a NaN, and -0 is below +0.
pub(super) fn pick(format: Format, a: u64, b: u64, larger: bool) -> u64 {
    match (format.is_nan(a), format.is_nan(b)) {
        (true, true) => format.nan(),
        (true, false) => b,
        (false, false) if format.total_cmp(a, b).is_lt() == larger => b,
        _ => a,
    }
}

fn extreme(site: &mut Site<'_, '_, '_>, form: (Type, Format, Trim), is_native: bool) -> Decoded {
    let (ty, format, _) = form;
    let (larger, keeps_nan) = (site.opcode == "max", site.has("NaN"));
    if !is_native {
        return soft(site, form, 2, move |[a, b, ..]| {
            let is_nan = keeps_nan && (format.is_nan(a) || format.is_nan(b));
            if is_nan { format.nan() } else { pick(format, a, b, larger) }
        });
    }
    with_float!(ty, T => site.binary(move |a: T, b: T| {
        let ordered = if a.total_cmp(&b).is_lt() == larger { b } else { a };
        let unordered = if a.is_nan() != keeps_nan { b } else { a };
        (if a.is_nan() || b.is_nan() { unordered } else { ordered }).or_nan_of(a, b)
    }))
}

fn approximate(
    site: &mut Site<'_, '_, '_>,
    form: (Type, Format, Trim),
    is_full_range: bool,
) -> Decoded {
    let (ty, format, Trim { flushes, .. }) = form;
    if (site.opcode, ty) == ("div", Type::F32) {
        return site.binary(move |a: f32, b: f32| {
            let (a, b) = (flush(a, flushes), flush(b, flushes));
            // The quick form multiplies by the reciprocal, which is flushed if it is subnormal.
            let is_lost = !is_full_range && b.abs() > f32::MIN_POSITIVE.recip();
            let quotient = if is_lost { a * 0f32.copysign(b) } else { a / b };
            let is_tiny = flushes && (2.0 * a / b).abs() < 2.0 * f32::MIN_POSITIVE;
            (if is_tiny { 0f32.copysign(quotient) } else { quotient }).or_nan_of(a, b)
        });
    }
    let f: fn(f64) -> f64 = match site.opcode {
        "rcp" => f64::recip,
        "sqrt" => f64::sqrt,
        "rsqrt" => |x| x.sqrt().recip(),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "lg2" => f64::log2,
        "ex2" => f64::exp2,
        "tanh" => f64::tanh,
        _ => return unsupported(),
    };
    match ty {
        Type::F32 => site.unary(move |a: f32| {
            flush(f(flush(a, flushes).into()) as f32, flushes).or_nan_of(a, a)
        }),
        // These forms seed Newton's method, and work on the upper 32 bits alone.
        Type::F64 if flushes => site.unary(move |a: u64| {
            let upper = |bits: u64| format.flush(bits) >> 32 << 32;
            let result = f(f64::from_bits(upper(a)));
            if result.is_nan() { 0x7FFF_FFFF << 32 } else { upper(result.to_bits()) }
        }),
        _ => soft(site, form, 1, move |[a, ..]| format.narrow(f(format.widen(a)))),
    }
}
