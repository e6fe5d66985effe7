//! The two 8-bit float types of GPUs from compute capability 8.9.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// How an 8-bit float divides its seven bits of magnitude.
struct Format {
    fraction_bits: u32,
    /// The exponent of the least normal number, which the subnormal ones share.
    least_exponent: i32,
    /// The magnitude bits of the greatest finite number.
    greatest: u8,
    has_infinity: bool,
}

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7F;

fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

impl Format {
    fn decode(&self, bits: u8) -> f32 {
        let magnitude = match bits & !SIGN {
            finite if finite <= self.greatest => {
                let binade = (finite >> self.fraction_bits).saturating_sub(1);
                let steps = finite - (binade << self.fraction_bits);
                f32::from(steps) * self.step(binade.into())
            }
            next if self.has_infinity && next == self.greatest + 1 => f32::INFINITY,
            _ => f32::NAN,
        };
        if bits & SIGN == 0 { magnitude } else { -magnitude }
    }

    fn encode(&self, value: f32) -> u8 {
        if value.is_nan() {
            return NAN;
        }
        let magnitude = value.abs().min(self.decode(self.greatest));
        let exponent = (magnitude.to_bits() >> 23) as i32 - 127;
        let binade = (exponent - self.least_exponent).max(0);
        // Rounding up to the next binade carries into the exponent by itself.
        let steps = (magnitude / self.step(binade)).round_ties_even() as u8;
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        sign | (((binade as u8) << self.fraction_bits) + steps)
    }

    /// The distance between neighbouring values, `binade` powers of two above the least normal
    /// number.
    fn step(&self, binade: i32) -> f32 {
        power_of_two(self.least_exponent + binade - self.fraction_bits as i32)
    }
}

macro_rules! floats {
    ($($(#[$doc:meta])* $name:ident = $format:expr;)+) => {$(
        $(#[$doc])*
        ///
        /// This type is only for storage, and has no arithmetic. To use another crate's type of the
        /// same format, convert with [`Span::cast`](crate::Span::cast).
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            const FORMAT: Format = $format;

            /// The greatest finite value.
            pub const MAX: Self = Self(Self::FORMAT.greatest);

            /// The nearest value, with ties to even. A value that is too large saturates to
            /// [`MAX`](Self::MAX) with its sign, as with CUDA's `__NV_SATFINITE`.
            pub fn from_f32(value: f32) -> Self {
                Self(Self::FORMAT.encode(value))
            }

            /// The value as an `f32`, which is exact.
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0)
            }

            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The bits of the value.
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }

        // SAFETY: it is a transparent wrapper of a byte.
        unsafe impl Zeroable for $name {}
        // SAFETY: as for `Zeroable`.
        unsafe impl Pod for $name {}
    )+};
}

floats! {
    /// An 8-bit float with 4 bits of exponent and 3 of fraction. It reaches 448, and has no infinity.
    ///
    /// ```
    /// assert_eq!(cuda_safe::F8E4M3::from_f32(1000.0).to_f32(), 448.0);
    /// ```
    #[doc(alias = "__nv_fp8_e4m3", alias = "float8_e4m3fn", alias = "fp8")]
    F8E4M3 = Format { fraction_bits: 3, least_exponent: -6, greatest: 0x7E, has_infinity: false };
    /// An 8-bit float with 5 bits of exponent and 2 of fraction. It reaches 57,344.
    ///
    /// ```
    /// assert_eq!(cuda_safe::F8E5M2::from_f32(1000.0).to_f32(), 1024.0);
    /// ```
    #[doc(alias = "__nv_fp8_e5m2", alias = "float8_e5m2", alias = "fp8")]
    F8E5M2 = Format { fraction_bits: 2, least_exponent: -14, greatest: 0x7B, has_infinity: true };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_landmarks_are_those_of_the_formats() {
        let e4m3 = [0x01, 0x08, 0x38, 0x3C, 0x7E, 0xC0].map(|bits| F8E4M3(bits).to_f32());
        assert_eq!(e4m3, [1.0 / 512.0, 1.0 / 64.0, 1.0, 1.5, 448.0, -2.0]);
        let e5m2 = [0x01, 0x04, 0x3C, 0x7B, 0xFC].map(|bits| F8E5M2(bits).to_f32());
        assert_eq!(e5m2, [1.0 / 65536.0, 1.0 / 16384.0, 1.0, 57344.0, f32::NEG_INFINITY]);
        assert!(F8E4M3(0x7F).to_f32().is_nan() && F8E5M2(0x7D).to_f32().is_nan());
    }

    #[test]
    fn every_value_rounds_to_the_nearest_with_ties_to_even() {
        for format in [F8E4M3::FORMAT, F8E5M2::FORMAT] {
            for low in 0..format.greatest {
                let middle = (format.decode(low) + format.decode(low + 1)) / 2.0;
                let around = [format.decode(low), middle.next_down(), middle, middle.next_up()];
                let expected = [low, low, low + low % 2, low + 1];
                assert_eq!(around.map(|value| format.encode(value)), expected);
                assert_eq!(around.map(|value| format.encode(-value)), expected.map(|it| it | SIGN));
            }
            assert_eq!([1e9, f32::INFINITY].map(|it| format.encode(it)), [format.greatest; 2]);
            assert!(format.decode(format.encode(f32::NAN)).is_nan());
        }
    }
}
