//! Random orders and samples.

use cuda_safe::Result;

use super::Generator;
use crate::error::ensure;
use crate::expr::materialize;
use crate::layout::checked_len;
use crate::{Array, Bounds, Element, Expr, Operand, Side, where_};

/// How [`Generator::choice_with`] samples. By default all items are equally likely, and are drawn
/// with replacement.
///
/// ```
/// # use cuda_array::{Array, random::{Choice, Generator}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// let rng = Generator::new(&gpu, 7);
/// let drawn = rng.choice_with(&x, [3], Choice::default().without_replacement())?;
/// assert_eq!(drawn.sort(0)?.to_vec()?, [1.0, 2.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Choice {
    weights: Option<Expr<f64>>,
    is_distinct: bool,
}

impl Choice {
    /// Makes each item's probability proportional to its weight. `weights` is a vector, which need
    /// not sum to 1. Checking the weights waits for the GPU.
    #[doc(alias = "p")]
    pub fn weights(self, weights: impl Operand<f64>) -> Self {
        Self { weights: Some(Expr::of(weights)), ..self }
    }

    /// Takes no item twice.
    #[doc(alias = "replace")]
    pub fn without_replacement(self) -> Self {
        Self { is_distinct: true, ..self }
    }
}

impl Generator {
    /// The numbers in `0..len`, in a random order.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn permutation(&self, len: usize) -> Result<Array<i64>> {
        self.draw::<u64>("random::bits64", &[len], []).order_of_random()
    }

    /// Puts the slices along the first axis of `array` in a random order.
    ///
    /// # Errors
    /// If the array has no axes or is read-only, or memory runs out.
    pub fn shuffle<T: Element>(&self, array: &Array<T>) -> Result<()> {
        ensure!(array.ndim() > 0, "shuffle: a 0-d array has no axis");
        array.assign(array.at(self.permutation(array.shape()[0])?).trusted().get())
    }

    /// Random slices along the first axis of `items`, drawn with replacement. In the result,
    /// `shape` replaces that axis.
    ///
    /// # Errors
    /// If there are no items to choose from, or as for [`Expr::eval`].
    pub fn choice<T: Element>(
        &self,
        items: impl Operand<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Array<T>> {
        self.choice_with(items, shape, Choice::default())
    }

    /// [`choice`](Self::choice), with weights or without replacement.
    ///
    /// # Errors
    /// As for `choice`. Also if there are too few items, if there is not one weight for each item,
    /// or if the weights are negative, not finite or all 0.
    pub fn choice_with<T: Element>(
        &self,
        items: impl Operand<T>,
        shape: impl AsRef<[usize]>,
        how: Choice,
    ) -> Result<Array<T>> {
        let items = materialize(items)?;
        items.during("choice", || {
            ensure!(items.ndim() > 0, "a 0-d array has no items");
            items
                .at(self.chosen(items.shape()[0], shape.as_ref(), how)?)
                .bounds(Bounds::Clip)
                .get()
                .eval()
        })
    }

    /// The indices of the sample, among `len` items.
    fn chosen(&self, len: usize, shape: &[usize], how: Choice) -> Result<Expr<i64>> {
        let wanted = checked_len(shape)?;
        let weights = how.weights.map(|weights| {
            ensure!(
                weights.shape()? == [len],
                "the weights have shape {:?}, not [{len}]",
                weights.shape()?
            );
            weights
                .within(0.0, f64::MAX, |weight| {
                    format!("the weight {weight} is negative, or not finite")
                })
                .eval()
        });
        let weights = weights.transpose()?;
        let possible =
            weights.as_ref().map_or(Ok(len as i64), |weights| weights.count_nonzero(..).item())?;
        let needed = if how.is_distinct { wanted } else { wanted.min(1) };
        ensure!(
            needed <= possible as usize,
            "{needed} cannot be chosen from {possible} possible items"
        );
        if wanted == 0 {
            return Ok(Array::zeros(&self.stream, shape)?.expr());
        }
        let order = match (weights, how.is_distinct) {
            (None, false) => return Ok(self.integers(0, len as i64, shape)),
            (Some(weights), false) => {
                // Leave out items of weight 0, so that rounding cannot pick them.
                let items = weights.flatnonzero()?;
                let totals = (weights.look_up(&items) / weights.max(..)).cumsum(0).eval()?;
                let reached = self.random::<f64>(shape) * totals.slice_axis(0, -1)?;
                return Ok(
                    items.look_up(totals.searchsorted(reached, Side::Right).minimum(possible - 1))
                );
            }
            (None, true) => self.permutation(len)?,
            // Give each item an exponential waiting time whose rate is its weight. An item then
            // ends first with a probability in proportion to its weight.
            (Some(weights), true) => {
                let times = self.exponential::<f64>(1.0, [len]).log() - weights.log();
                where_(weights.equal(0.0), f64::INFINITY, times).argsort(0)?
            }
        };
        Ok(order.slice_axis(0, ..wanted)?.reshape(shape)?.expr())
    }
}
