//! Continuing a signal past its ends.

use cuda_safe::Result;

use super::layout::with_len;
use crate::extend::ensure;
use crate::fft::Signal;
use crate::{Array, Expr};

/// How a signal is extended past its ends, shown for `a b c`: SciPy's `padtype` and `boundary`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "padtype")]
pub enum Extension {
    /// `2a-c 2a-b | a b c | 2c-b 2c-a`, which keeps the slope.
    Odd,
    /// `c b | a b c | b a`
    Even,
    /// `a a | a b c | c c`
    Constant,
    /// `0 0 | a b c | 0 0`
    Zeros,
}

impl Extension {
    /// The `len` samples before the signal, and the `len` after it. The signal must not be empty
    /// along `axis`.
    pub(super) fn ends<T: Signal>(
        self,
        x: &Array<T>,
        axis: usize,
        len: usize,
    ) -> Result<[Expr<T>; 2]> {
        let shape = with_len(x.shape(), axis, len);
        let before = |x: &Array<T>| -> Result<Expr<T>> {
            let (first, own) = (x.slice_axis(axis, ..1)?, x.shape()[axis]);
            let mirrored = || {
                ensure!(len < own, "{own} samples are too few to be mirrored into {len} more");
                x.slice_axis(axis, 1..=len)?.flip(axis)
            };
            Ok(match self {
                // Twice the first sample could overflow.
                Self::Odd => (&first - mirrored()?) + &first,
                Self::Even => mirrored()?.expr(),
                Self::Constant => first.broadcast_to(&shape)?.expr(),
                Self::Zeros => Array::zeros(x.stream(), &shape)?.expr(),
            })
        };
        Ok([before(x)?, before(&x.flip(axis)?)?.flip(axis)])
    }
}
