//! Matrix products.

use cuda_safe::Result;

use super::Sharded;
use crate::error::ensure;
use crate::expr::materialize;
use crate::{Array, DType, Element, Operand};

/// 16-bit floats are widened in this many slices, so that the copies take only a fraction of a
/// part.
const SLICES: usize = 8;

impl<T: Element> Sharded<T> {
    /// The product with a matrix or a vector that every rank holds whole. The result is split like
    /// this array, and no data moves between ranks.
    ///
    /// # Errors
    /// If this array is split along its last axis, or as for [`Array::matmul`].
    pub fn matmul(&self, whole: impl Operand<T>) -> Result<Self> {
        self.world.counted("Sharded::matmul", || {
            let (whole, axis) = (materialize(whole)?, self.axis());
            ensure!(
                axis + 1 < self.shape().len(),
                "it sums over axis {axis}, which is split: `resplit` first, or use `t_matmul`"
            );
            ensure!(whole.ndim() <= 2, "shape {:?} is not a matrix's", whole.shape());
            self.with_part(self.local.matmul(&whole)?)
        })
    }

    /// `aᵀ b` on every rank, for matrices or vectors with the same split along their first axis.
    /// Nothing is conjugated. This call is collective.
    ///
    /// # Errors
    /// If the operands are not split in that way, or as for [`Array::matmul`] and as [the
    /// module](super) says.
    #[doc(alias = "gram", alias = "dot")]
    pub fn t_matmul(&self, other: &Self) -> Result<Array<T>> {
        self.world.counted("t_matmul", || {
            self.world.checked("t_matmul", || {
                self.check_split_like(other)?;
                ensure!(
                    self.axis() == 0 && self.shape().len().max(other.shape().len()) <= 2,
                    "{self:?} and {other:?} are not matrices or vectors that are split along axis 0"
                );
                Ok(())
            })?;
            let own = || self.local.t().matmul(&other.local);
            if self.world.ranks() == 1 {
                return own();
            }
            let call = format_args!("t_matmul of {self:?} and {other:?}");
            if matches!(T::DTYPE, DType::F16 | DType::BF16) {
                // A rank's product may overflow a 16-bit float even if the total does not.
                let own = || t_matmul_in_f32(&self.local, &other.local);
                return self.world.stacked(call, own)?.sum(0).cast().eval();
            }
            self.world.stacked(call, own)?.sum(0).cast().eval()
        })
    }
}

fn t_matmul_in_f32<T: Element>(a: &Array<T>, b: &Array<T>) -> Result<Array<f32>> {
    let total = Array::zeros(a.stream(), [&a.shape()[1..], &b.shape()[1..]].concat())?;
    for (a, b) in a.array_split(SLICES, 0)?.iter().zip(b.array_split(SLICES, 0)?) {
        let product = a.cast::<f32>().eval()?.t().matmul(b.cast::<f32>())?;
        total.assign(&total + product)?;
    }
    Ok(total)
}
