//! Sorting random keys, whose high bits alone nearly always decide their order.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::rows::{SHORT_ROW, before_sorting};
use crate::kernel::{Header, compile_ahead, header};
use crate::{Array, DType, Expr, eval_all};

static TIES: Header = header!("ties.cu");

impl Expr<u64> {
    /// The `argsort` of a vector of uniform random keys, in at most half the radix passes. It would
    /// be slow if many keys had the same high bits.
    pub(crate) fn order_of_random(self) -> Result<Array<i64>> {
        let (stream, len) = (self.stream()?.clone(), self.shape()?[0]);
        if len <= SHORT_ROW {
            return self.argsort(0);
        }
        // With this many bits, fewer than one key in 8 ties with another, for up to 2^28 keys.
        let bits = (len.ilog2() + 4).next_multiple_of(8).min(32);
        let kernel = TIES.instance("order_ties", &[]);
        compile_ahead(&stream, [&kernel], || {
            let high = (&self >> u64::from(64 - bits)).cast::<u32>();
            let (keys, high) =
                before_sorting(&stream, DType::U32, [1, len], true, || eval_all((self, high)))?;
            let (high, order) = high.sort_with_order((1 << bits) - 1)?;
            let arguments = (high.pointer(), keys.pointer(), len, order.pointer_mut()?);
            // SAFETY: nothing else uses the three arrays, and each has `len` elements. `order`
            // holds indices below `len`, and each run is written by one thread.
            unsafe { stream.launch(&*kernel.load(&stream)?, Launch::over(len), arguments) }?;
            Ok(order)
        })
    }
}
