//! `cvt` to and from pairs of 8-bit floats.

use super::float::Trim;
use super::site::{Decoded, Site, unsupported};
use crate::ptx::Type;
use crate::softfloat::{Format, Real, Rounding};

const SIGN: u64 = 0x80;
const NAN: u64 = 0x7F;

/// An 8-bit float format, described as the lower range of an IEEE format.
///
/// E4M3 has no infinity, and uses its top exponent for numbers. With one more bit of exponent it
/// fits in an ordinary IEEE format, whose bias is larger by `scale`.
#[derive(Clone, Copy)]
pub(super) struct Fp8 {
    ieee: Format,
    scale: i32,
    largest: u64,
}

impl Fp8 {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name {
            "e4m3x2" => Some(Self { ieee: Format::E5M3, scale: 8, largest: 0x7E }),
            "e5m2x2" => Some(Self { ieee: Format::E5M2, scale: 0, largest: 0x7B }),
            _ => None,
        }
    }

    /// Rounds, and gives the largest finite value for anything beyond it.
    fn pack(self, real: Real, rounding: Rounding, trim: Trim) -> u64 {
        let bits = self.ieee.round(real.times(Real::power_of_two(-self.scale)), rounding);
        let bits = trim.result(self.ieee, bits);
        let sign = if bits & self.ieee.sign() == 0 { 0 } else { SIGN };
        let magnitude = bits & !self.ieee.sign();
        if self.ieee.is_nan(bits) { NAN } else { sign | magnitude.min(self.largest) }
    }

    fn unpack(self, byte: u64) -> Real {
        let sign = if byte & SIGN == 0 { 0 } else { self.ieee.sign() };
        match byte & !SIGN {
            NAN => Real::Nan,
            magnitude => self.ieee.unpack(sign | magnitude).times(Real::power_of_two(self.scale)),
        }
    }
}

pub(super) fn convert(site: &mut Site<'_, '_, '_>) -> Decoded {
    const PAIR: Type = Type::Unsigned(16);
    let trim = Trim { rectifies: site.has("relu"), ..Trim::NONE };
    let narrows = site.position(Fp8::from_name) < site.position(Type::from_name);
    if narrows {
        site.require(&["satfinite"])?;
    }
    let (fp8, ty) = (site.modifier(Fp8::from_name), site.ty()?);
    let (Some(fp8), Some(format), Some(rounding)) = (fp8, Format::of(ty), site.rounding("")) else {
        return unsupported();
    };
    let narrow = move |bits| fp8.pack(format.unpack(bits), rounding, trim);
    let widen = move |byte| trim.result(format, format.round(fp8.unpack(byte), rounding));
    match (narrows, ty) {
        (true, Type::F32) => {
            site.each(PAIR, &[ty, ty], move |[high, low, ..]| narrow(high) << 8 | narrow(low))
        }
        (true, Type::F16x2 | Type::Bf16x2) => {
            site.each(PAIR, &[ty], move |[a, ..]| narrow(a >> 16) << 8 | narrow(a & 0xFFFF))
        }
        (false, Type::F16x2 | Type::Bf16x2) => {
            site.each(ty, &[PAIR], move |[a, ..]| widen(a >> 8) << 16 | widen(a & 0xFF))
        }
        _ => unsupported(),
    }
}
