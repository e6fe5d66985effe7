//! Packing elements into the bits of bytes, and back.

use cuda_safe::Result;

use crate::expr::{materialize, methods};
use crate::{Array, Bits, Expr, idx};

methods! {
    /// Packs eight elements into each byte, in row-major order, with the first in the highest bit.
    /// A nonzero element becomes a 1, and the last byte is padded with zeros.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn packbits(&self) -> Result<Array<u8>> where T: Bits {
        let (shape, len) = self.shape().map(|shape| (shape, shape.iter().product::<usize>()))?;
        let bits = Array::<u8>::zeros(self.stream()?, [len.div_ceil(8), 8])?;
        bits.ravel()?.slice(idx![..len])?.reshape(shape)?.assign(self.clone().cast::<bool>().cast::<u8>())?;
        (&bits << bits.places()).sum(-1).cast().eval()
    }
}

impl Array<u8> {
    /// The position of each bit of a byte, from 7 down to 0.
    fn places(&self) -> Expr<u8> {
        7 - Expr::index(&self.stream, [8], 0).cast::<u8>()
    }

    /// Unpacks each byte into eight elements of 0 or 1, the highest bit first. The result is a
    /// vector.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn unpackbits(&self) -> Result<Self> {
        ((self.ravel()?.expand_dims(-1)? >> self.places()) & 1).eval()?.ravel()
    }
}

impl Expr<u8> {
    /// See [`Array::unpackbits`].
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn unpackbits(&self) -> Result<Array<u8>> {
        materialize(self)?.unpackbits()
    }
}
