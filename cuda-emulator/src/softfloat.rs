//! IEEE 754 arithmetic in integers, for the formats and rounding directions that the host lacks.

use crate::ptx::Type;
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// A binary interchange format, by the widths of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent: u32,
    fraction: u32,
}

/// A result before rounding.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Real {
    Nan,
    Infinite {
        negative: bool,
    },
    /// `significand * 2^exponent`. An inexact result has over 60 bits, of which the lowest is set
    /// as a sticky bit.
    Finite {
        negative: bool,
        significand: u128,
        exponent: i32,
    },
}

use Real::{Finite, Infinite, Nan};

/// Shifts right, and sets the lowest bit if any that fell off was set.
fn shift_sticky(value: u128, by: u32) -> u128 {
    let kept = value.checked_shr(by).unwrap_or(0);
    kept | u128::from(kept.checked_shl(by).unwrap_or(0) != value)
}

/// Divides a magnitude by `2^by`, rounding as a number of the given sign.
fn shift_rounding(value: u128, by: u32, negative: bool, rounding: Rounding) -> u128 {
    let quarters = if by >= 2 { shift_sticky(value, by - 2) } else { value << (2 - by) };
    let (whole, rest) = (quarters >> 2, quarters & 3);
    whole
        + u128::from(match rounding {
            Rounding::Nearest => rest + (whole & 1) > 2,
            Rounding::Zero => false,
            Rounding::Down => negative && rest != 0,
            Rounding::Up => !negative && rest != 0,
        })
}

/// Moves the highest set bit to position `top`.
fn normalise(significand: u128, exponent: i32, top: u32) -> (u128, i32) {
    let by = top - significand.ilog2();
    (significand << by, exponent - by as i32)
}

impl Format {
    pub(crate) const E5M2: Self = Self { exponent: 5, fraction: 2 };
    pub(crate) const E5M3: Self = Self { exponent: 5, fraction: 3 };
    pub(crate) const F16: Self = Self { exponent: 5, fraction: 10 };
    pub(crate) const BF16: Self = Self { exponent: 8, fraction: 7 };
    pub(crate) const F32: Self = Self { exponent: 8, fraction: 23 };
    pub(crate) const F64: Self = Self { exponent: 11, fraction: 52 };

    /// The format of a float type, or of each half of a packed one.
    pub(crate) fn of(ty: Type) -> Option<Self> {
        match ty {
            Type::F16 | Type::F16x2 => Some(Self::F16),
            Type::Bf16 | Type::Bf16x2 => Some(Self::BF16),
            Type::F32 => Some(Self::F32),
            Type::F64 => Some(Self::F64),
            _ => None,
        }
    }

    pub(crate) fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    pub(crate) fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    pub(crate) fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction
    }

    /// The NaN that the GPU makes.
    pub(crate) fn nan(self) -> u64 {
        if self == Self::F64 { 0xFFF8 << 48 } else { self.sign() - 1 }
    }

    pub(crate) fn is_nan(self, bits: u64) -> bool {
        bits & (self.sign() - 1) > self.infinity()
    }

    /// Replaces a subnormal with the zero of its sign.
    pub(crate) fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// Clamps to [0, 1], and makes NaN 0.
    pub(crate) fn saturate(self, bits: u64) -> u64 {
        if bits > self.infinity() { 0 } else { bits.min(self.one()) }
    }

    /// Orders two numbers, with -0 below +0.
    pub(crate) fn total_cmp(self, a: u64, b: u64) -> Ordering {
        let key = |bits: u64| match bits & self.sign() {
            0 => bits as i64,
            sign => -1 - (bits ^ sign) as i64,
        };
        key(a).cmp(&key(b))
    }

    #[inline]
    pub(crate) fn unpack(self, bits: u64) -> Real {
        let negative = bits & self.sign() != 0;
        let magnitude = bits & (self.sign() - 1);
        match magnitude.cmp(&self.infinity()) {
            Ordering::Greater => Nan,
            Ordering::Equal => Infinite { negative },
            Ordering::Less => {
                let field = (magnitude >> self.fraction).max(1);
                Finite {
                    negative,
                    significand: (magnitude - ((field - 1) << self.fraction)).into(),
                    exponent: field as i32 - self.bias() - self.fraction as i32,
                }
            }
        }
    }

    #[inline]
    pub(crate) fn round(self, real: Real, rounding: Rounding) -> u64 {
        let sign = |negative| if negative { self.sign() } else { 0 };
        let (negative, significand, exponent) = match real {
            Nan => return self.nan(),
            Infinite { negative } => return sign(negative) | self.infinity(),
            Finite { negative, significand: 0, .. } => return sign(negative),
            Finite { negative, significand, exponent } => (negative, significand, exponent),
        };
        let field = (exponent + significand.ilog2() as i32 + self.bias()).max(1);
        let excess = field - self.bias() - self.fraction as i32 - exponent;
        let rounded = match u32::try_from(excess) {
            Ok(by) => shift_rounding(significand, by, negative, rounding),
            Err(_) => significand << -excess,
        };
        // The leading bit, and any carry out of the fraction, add into the exponent field.
        let magnitude = ((field as u128 - 1) << self.fraction) + rounded;
        let overflows_to_infinity = match rounding {
            Rounding::Nearest => true,
            Rounding::Zero => false,
            Rounding::Down => negative,
            Rounding::Up => !negative,
        };
        let largest = self.infinity() - u64::from(!overflows_to_infinity);
        sign(negative) | magnitude.min(largest.into()) as u64
    }

    /// Rounds as `.ftz` does. A result is flushed if, when rounded with an unbounded exponent, it
    /// is below the least normal number. That holds even if rounding to a subnormal would give the
    /// least normal number.
    pub(crate) fn round_flushing(self, real: Real, rounding: Rounding) -> u64 {
        let (bits, least_normal) = (self.round(real, rounding), 1 << self.fraction);
        let is_tiny = bits & !self.sign() == least_normal && {
            let doubled = self.round(real.times(Real::power_of_two(1)), rounding);
            doubled & !self.sign() < 2 * least_normal
        };
        if is_tiny { bits & self.sign() } else { self.flush(bits) }
    }

    /// A NaN of another format, made quiet, with its sign and as much of its payload as fits.
    pub(crate) fn nan_from(self, from: Self, bits: u64) -> u64 {
        let sign = if bits & from.sign() == 0 { 0 } else { self.sign() };
        let payload = bits << (64 - from.fraction) >> (64 - self.fraction);
        sign | self.infinity() | 1 << (self.fraction - 1) | payload
    }

    pub(crate) fn widen(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(Self::F64.round(self.unpack(bits), Rounding::Nearest)),
        }
    }

    pub(crate) fn narrow(self, value: f64) -> u64 {
        self.round(Self::F64.unpack(value.to_bits()), Rounding::Nearest)
    }
}

impl Real {
    pub(crate) fn from_integer(value: i128) -> Self {
        Finite { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 }
    }

    pub(crate) fn power_of_two(exponent: i32) -> Self {
        Finite { negative: false, significand: 1, exponent }
    }

    fn is_negative(self) -> bool {
        matches!(self, Infinite { negative: true } | Finite { negative: true, .. })
    }

    pub(crate) fn negated(self) -> Self {
        self.times(Self::from_integer(-1))
    }

    pub(crate) fn round_to_integer(self, rounding: Rounding) -> Self {
        match self {
            Finite { negative, significand, exponent } if exponent < 0 => {
                let by = exponent.unsigned_abs();
                let significand = shift_rounding(significand, by, negative, rounding);
                Finite { negative, significand, exponent: 0 }
            }
            _ => self,
        }
    }

    /// The nearest integer in a direction, cut off somewhere beyond 2^64. `None` for NaN.
    pub(crate) fn to_integer(self, rounding: Rounding) -> Option<i128> {
        let magnitude = match self.round_to_integer(rounding) {
            Nan => return None,
            Infinite { .. } => i128::MAX,
            Finite { significand, exponent, .. } => (significand as i128) << exponent.min(64),
        };
        Some(if self.is_negative() { -magnitude } else { magnitude })
    }

    /// The exact product of two unpacked floats.
    #[inline]
    pub(crate) fn times(self, other: Self) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (
                Finite { significand: a, exponent: ea, .. },
                Finite { significand: b, exponent: eb, .. },
            ) => Finite { negative, significand: a * b, exponent: ea + eb },
            (Nan | Finite { significand: 0, .. }, _) | (_, Nan | Finite { significand: 0, .. }) => {
                Nan
            }
            _ => Infinite { negative },
        }
    }

    /// The sum of two exact values. The rounding decides only the sign of a zero.
    pub(crate) fn plus(self, other: Self, rounding: Rounding) -> Self {
        let opposed = self.is_negative() != other.is_negative();
        let zero = Finite { negative: rounding == Rounding::Down, significand: 0, exponent: 0 };
        match (self, other) {
            (Nan, _) | (_, Nan) => Nan,
            (Infinite { .. }, Infinite { .. }) if opposed => Nan,
            (infinite @ Infinite { .. }, _) | (_, infinite @ Infinite { .. }) => infinite,
            (Finite { significand: 0, .. }, Finite { significand: 0, .. }) if opposed => zero,
            (Finite { significand: 0, .. }, value) | (value, Finite { significand: 0, .. }) => {
                value
            }
            (
                Finite { significand: a, exponent: ea, .. },
                Finite { significand: b, exponent: eb, .. },
            ) => {
                let ((a, ea), (b, eb)) = (normalise(a, ea, 124), normalise(b, eb, 124));
                let exponent = ea.max(eb);
                let term = |real: Self, significand, own: i32| {
                    let aligned = shift_sticky(significand, exponent.abs_diff(own)) as i128;
                    if real.is_negative() { -aligned } else { aligned }
                };
                match term(self, a, ea) + term(other, b, eb) {
                    0 => zero,
                    sum => Finite { negative: sum < 0, significand: sum.unsigned_abs(), exponent },
                }
            }
        }
    }

    /// The quotient of two unpacked floats.
    pub(crate) fn over(self, other: Self) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Nan, _) | (_, Nan) | (Infinite { .. }, Infinite { .. }) => Nan,
            (Finite { significand: 0, .. }, Finite { significand: 0, .. }) => Nan,
            (Infinite { .. }, _) | (_, Finite { significand: 0, .. }) => Infinite { negative },
            (Finite { significand: 0, .. }, _) | (_, Infinite { .. }) => {
                Finite { negative, significand: 0, exponent: 0 }
            }
            (
                Finite { significand: a, exponent: ea, .. },
                Finite { significand: b, exponent: eb, .. },
            ) => {
                let (a, ea) = normalise(a, ea, 124);
                Finite {
                    negative,
                    significand: (a / b) | u128::from(a % b != 0),
                    exponent: ea - eb,
                }
            }
        }
    }

    pub(crate) fn sqrt(self) -> Self {
        match self {
            Finite { significand: 0, .. } | Infinite { negative: false } => self,
            Finite { negative: false, significand, exponent } => {
                let (square, exponent) = normalise(significand, exponent, 124);
                let square = square << (exponent & 1);
                let root = square.isqrt();
                let significand = root | u128::from(root * root != square);
                Finite { negative: false, significand, exponent: exponent >> 1 }
            }
            _ => Nan,
        }
    }
}

/// A single-precision FMA with directed rounding, computed in `f64`. `expf` and other functions
/// depend on it, so it is worth avoiding the slower integer arithmetic.
#[inline(always)]
pub(crate) fn directed_fma(a: f32, b: f32, c: f32, rounding: Rounding) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    // Adding the negatives gives an exact zero the sign that rounding down asks for.
    let sum = if rounding == Rounding::Down { -(-product - c) } else { product + c };
    let share = sum - product;
    let lost = (product - (sum - share)) + (c - share);
    let nearest = sum as f32;
    let shortfall = (sum - f64::from(nearest)) + lost;
    let negative = nearest.is_sign_negative();
    let outwards = rounding == if negative { Rounding::Down } else { Rounding::Up };
    let beyond = if negative { -shortfall } else { shortfall };
    let step = i32::from(outwards && beyond > 0.0).wrapping_sub((!outwards && beyond < 0.0).into());
    f32::from_bits(nearest.to_bits().wrapping_add_signed(step))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bits that are often near each other, near the ends of the range, or short.
    fn operands(format: Format, random: &mut fastrand::Rng) -> [u64; 3] {
        let near = random.u64(..);
        [(); 3].map(|()| {
            let bits = match random.u8(..6) {
                0 => near ^ random.u64(..) >> random.u32(8..64) ^ random.u64(..) & format.sign(),
                1 => random.u64(..) & !format.infinity(),
                2 => random.u64(..) << random.u32(..64),
                3 => format.one().wrapping_add_signed(random.i64(..) >> random.u32(9..64)),
                4 => format.infinity() - random.u64(..3),
                _ => random.u64(..),
            };
            bits & (format.sign() | (format.sign() - 1))
        })
    }

    macro_rules! agrees_with_the_host {
        ($name:ident, $format:expr, $float:ty) => {
            #[test]
            fn $name() {
                let (format, mut random) = ($format, fastrand::Rng::with_seed(1));
                for _ in 0..200_000 {
                    let bits = operands(format, &mut random);
                    let [a, b, c] = bits.map(|bits| format.unpack(bits));
                    let [x, y, z] = bits.map(|bits| <$float>::from_bits(bits as _));
                    for (real, expected) in [
                        (a.plus(b, Rounding::Nearest), x + y),
                        (a.times(b), x * y),
                        (a.times(b).plus(c, Rounding::Nearest), x.mul_add(y, z)),
                        (a.over(b), x / y),
                        (a.sqrt(), x.sqrt()),
                        (a.round_to_integer(Rounding::Nearest), x.round_ties_even()),
                        (a.round_to_integer(Rounding::Down), x.floor()),
                        (Real::from_integer((bits[0] as i64).into()), bits[0] as i64 as $float),
                    ] {
                        let [nearest, zero, down, up] =
                            [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up]
                                .map(|way| <$float>::from_bits(format.round(real, way) as _));
                        if expected.is_nan() {
                            assert!(nearest.is_nan(), "{bits:x?}");
                            continue;
                        }
                        assert_eq!(nearest.to_bits(), expected.to_bits(), "{bits:x?}");
                        assert!(up == down || up == down.next_up(), "{bits:x?}");
                        assert!(nearest == down || nearest == up, "{bits:x?}");
                        assert_eq!(zero.abs(), down.abs().min(up.abs()), "{bits:x?}");
                    }
                }
            }
        };
    }

    agrees_with_the_host!(single_precision_agrees_with_the_host, Format::F32, f32);
    agrees_with_the_host!(double_precision_agrees_with_the_host, Format::F64, f64);

    #[test]
    fn the_quick_directed_fma_agrees_with_the_exact_one() {
        let (format, mut random) = (Format::F32, fastrand::Rng::with_seed(2));
        for _ in 0..200_000 {
            let bits = operands(format, &mut random);
            let [a, b, c] = bits.map(|bits| format.unpack(bits));
            let [x, y, z] = bits.map(|bits| f32::from_bits(bits as u32));
            for way in [Rounding::Zero, Rounding::Down, Rounding::Up] {
                let exact = format.round(a.times(b).plus(c, way), way);
                let quick = directed_fma(x, y, z, way);
                let quick = if quick.is_nan() { format.nan() } else { quick.to_bits().into() };
                assert_eq!(quick, exact, "{bits:x?} {way:?}");
            }
        }
    }
}
