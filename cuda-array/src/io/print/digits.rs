//! The decimal digits of a float of any width.

use std::iter::repeat_n;

use crate::DType;

/// A binary floating-point format.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    fraction_bits: i32,
    min_exponent: i32,
    /// How many decimal digits it always keeps.
    pub(super) decimal_digits: i32,
}

impl Precision {
    /// `None` unless `dtype` is a real float.
    pub(super) fn of(dtype: DType) -> Option<Self> {
        let (fraction_bits, min_exponent, decimal_digits) = match dtype {
            DType::F16 => (10, -14, 3),
            DType::BF16 => (7, -126, 2),
            DType::F32 => (23, -126, 6),
            DType::F64 => (52, -1022, 15),
            _ => return None,
        };
        Some(Self { fraction_bits, min_exponent, decimal_digits })
    }

    /// Rounds a positive number to this format, ignoring overflow.
    pub(super) fn round(self, value: f64) -> f64 {
        if self.is_double() {
            return value;
        }
        let exponent = ((value.to_bits() >> 52) as i32 - 1023).max(self.min_exponent);
        let unit = f64::from_bits(((exponent - self.fraction_bits + 1023) as u64) << 52);
        (value / unit).round_ties_even() * unit
    }

    fn is_double(self) -> bool {
        self.fraction_bits == 52
    }

    fn reads_as(self, decimal: Decimal, value: f64) -> bool {
        let text = format!("{}e{}", decimal.digits, decimal.scale);
        // Nine digits can be so close to halfway between two `f32`s that parsing through `f64`
        // would round twice.
        if self.fraction_bits == 23 {
            return text.parse() == Ok(value as f32);
        }
        text.parse().is_ok_and(|read| self.round(read) == value)
    }

    /// The fewest digits that identify the magnitude of a finite `value`.
    pub(super) fn shortest(self, value: f64) -> Decimal {
        let value = value.abs();
        // At a power of two the gap above is wider than the gap below. So the nearest decimal may
        // not read back as `value` although the next one up does.
        let candidates = (0..17).map(|places| Decimal::scientific(value, places));
        candidates
            .flat_map(|nearest| [nearest, Decimal { digits: nearest.digits + 1, ..nearest }])
            .find(|&decimal| self.reads_as(decimal, value))
            .expect("17 digits identify any float")
            .trimmed()
    }
}

/// `digits` times ten to the `scale`.
#[derive(Clone, Copy)]
pub(super) struct Decimal {
    digits: u64,
    scale: i32,
}

impl Decimal {
    /// The magnitude of `value`, rounded to up to 17 `places` after its first digit.
    pub(super) fn scientific(value: f64, places: usize) -> Self {
        let text = format!("{:.places$e}", value.abs());
        let (digits, exponent) = text.split_once('e').expect("the value is finite");
        let exponent: i32 = exponent.parse().expect("an exponent is an integer");
        Self { digits: digits_of(digits), scale: exponent - places as i32 }
    }

    /// The magnitude of `value`, rounded to `places` after the point. The result must have at most
    /// 17 digits.
    pub(super) fn positional(value: f64, places: usize) -> Self {
        Self { digits: digits_of(&format!("{:.places$}", value.abs())), scale: -(places as i32) }
    }

    /// Without zeros at the end.
    pub(super) fn trimmed(mut self) -> Self {
        while self.digits > 0 && self.digits.is_multiple_of(10) {
            self = Self { digits: self.digits / 10, scale: self.scale + 1 };
        }
        if self.digits == 0 { Self { digits: 0, scale: 0 } } else { self }
    }

    /// How many digits follow the first.
    pub(super) fn scientific_places(self) -> usize {
        self.digits.checked_ilog10().unwrap_or(0) as usize
    }

    /// How many digits follow the point.
    pub(super) fn positional_places(self) -> usize {
        (-self.scale).max(0) as usize
    }

    /// The power of ten of its first digit.
    pub(super) fn exponent(self) -> i32 {
        if self.digits == 0 { 0 } else { self.scale + self.scientific_places() as i32 }
    }

    /// The digits before and after the point, of this number divided by ten to the `exponent`.
    pub(super) fn split(self, exponent: i32) -> (String, String) {
        let shifted = Self { scale: self.scale - exponent, ..self };
        let places = shifted.positional_places();
        let mut whole = format!("{:01$}", self.digits, places + 1);
        whole.extend(repeat_n('0', shifted.scale.max(0) as usize));
        let fraction = whole.split_off(whole.len() - places);
        (whole, fraction)
    }
}

fn digits_of(text: &str) -> u64 {
    let digits = text.bytes().filter(u8::is_ascii_digit);
    digits.fold(0, |number, digit| 10 * number + u64::from(digit - b'0'))
}
