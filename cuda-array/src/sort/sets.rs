//! Distinct elements, and arrays as sets. All of these wait for the GPU, to learn their lengths.

use cuda_safe::Result;

use crate::expr::{materialize, methods};
use crate::{Array, DType, Expr, Operand, Ordered};

/// From this many integers on, it pays to check whether their range is small enough to count them
/// instead of sorting them.
const WORTH_COUNTING: usize = 1 << 17;

/// How often each integer occurs, from `lowest` up.
struct Counted {
    lowest: i64,
    /// Each element's index in `counts`.
    offsets: Expr<i64>,
    counts: Array<i64>,
}

impl Counted {
    /// Counts a large array of integers, if their range needs at most half as many counters as
    /// there are elements.
    fn of<T: Ordered>(array: &Array<T>) -> Result<Option<Self>> {
        if T::DTYPE.is_float() || array.len() < WORTH_COUNTING {
            return Ok(None);
        }
        // The largest `u64`s wrap around, which keeps their differences.
        let elements = array.cast::<i64>();
        let [lowest, highest] =
            crate::eval_all([elements.clone().min(..), elements.clone().max(..)])?;
        let (lowest, highest) = (lowest.item()?, highest.item()?);
        let range = highest.abs_diff(lowest) as usize;
        if range >= array.len() / 2 || (T::DTYPE == DType::U64 && lowest < 0 && highest >= 0) {
            return Ok(None);
        }
        let offsets = elements - lowest;
        Ok(Some(Self { lowest, counts: offsets.clone().count(range + 1)?, offsets }))
    }

    /// The distinct elements, and their indices in `counts`.
    fn distinct<T: Ordered>(&self) -> Result<(Array<T>, Array<i64>)> {
        let used = self.counts.flatnonzero()?;
        Ok(((&used + self.lowest).cast().eval()?, used))
    }
}

impl<T: Ordered> Array<T> {
    /// Whether each element of this sorted vector differs from the one before.
    fn starts(&self, nans_are_equal: bool) -> Expr<bool> {
        let index = Expr::index(self.stream(), self.shape(), 0);
        let previous = self.look_up(&index - 1);
        let differs = self.not_equal(&previous);
        index.equal(0) | if nans_are_equal { differs & !previous.isnan() } else { differs }
    }

    /// The distinct elements of each operand, together in one sorted vector.
    fn merged(first: &Expr<T>, second: impl Operand<T>) -> Result<Self> {
        Self::concatenate(&[first.unique()?, first.beside(second).unique()?], 0)?.sort(0)
    }
}

methods! {
    /// The distinct elements in ascending order, with at most one NaN.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    #[doc(alias = "unique_values")]
    pub fn unique(&self) -> Result<Array<T>> where T: Ordered {
        let flat = materialize(self)?.ravel()?;
        if let Some(counted) = Counted::of(&flat)? {
            return Ok(counted.distinct()?.0);
        }
        let sorted = flat.sort(0)?;
        sorted.extract(sorted.starts(true))
    }

    /// The distinct elements in ascending order, and how often each occurs. As in NumPy, each NaN
    /// is distinct here.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn unique_counts(&self) -> Result<(Array<T>, Array<i64>)> where T: Ordered {
        let flat = materialize(self)?.ravel()?;
        if let Some(counted) = Counted::of(&flat)? {
            let (distinct, used) = counted.distinct()?;
            return Ok((distinct, counted.counts.look_up(used).eval()?));
        }
        let sorted = flat.sort(0)?;
        let (stream, starts) = (sorted.stream(), sorted.starts(false).flatnonzero()?);
        let next = Expr::index(stream, starts.shape(), 0) + 1;
        let ends = crate::where_(next.clone().equal(starts.len() as i64), sorted.len() as i64, starts.look_up(next));
        crate::eval_all((sorted.look_up(&starts), ends - &starts))
    }

    /// The distinct elements in ascending order, and for each element its index among them. As in
    /// NumPy, each NaN is distinct here.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn unique_inverse(&self) -> Result<(Array<T>, Array<i64>)> where T: Ordered {
        let flat = materialize(self)?.ravel()?;
        if let Some(counted) = Counted::of(&flat)? {
            let numbers = (counted.counts.greater(0).cumsum(0) - 1).eval()?;
            let inverse = numbers.look_up(&counted.offsets).eval()?;
            return Ok((counted.distinct()?.0, inverse.reshape(self.shape()?)?));
        }
        let order = flat.argsort(0)?;
        let sorted = flat.look_up(&order).eval()?;
        let (starts, inverse) = (sorted.starts(false), order.zeros_like()?);
        inverse.at(order).trusted().distinct().set(starts.clone().cumsum(0) - 1)?;
        Ok((sorted.extract(starts)?, inverse.reshape(self.shape()?)?))
    }

    /// The distinct elements that are in both operands, in ascending order.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn intersect1d(&self, other: impl Operand<T>) -> Result<Array<T>> where T: Ordered {
        let both = Array::merged(self, other)?;
        both.extract(!both.starts(false))
    }

    /// The distinct elements that are in either operand, in ascending order.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn union1d(&self, other: impl Operand<T>) -> Result<Array<T>> where T: Ordered {
        let both = Array::merged(self, other)?;
        both.extract(both.starts(true))
    }

    /// The distinct elements that are not in `other`, in ascending order.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn setdiff1d(&self, other: impl Operand<T>) -> Result<Array<T>> where T: Ordered {
        let own = self.unique()?;
        own.extract(!own.isin(other))
    }

    /// The distinct elements that are in exactly one of the two operands, in ascending order.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn setxor1d(&self, other: impl Operand<T>) -> Result<Array<T>> where T: Ordered {
        let both = Array::merged(self, other)?;
        let next = Expr::index(both.stream(), both.shape(), 0) + 1;
        let ends = next.clone().equal(both.len() as i64) | both.not_equal(both.look_up(next));
        both.extract(both.starts(false) & ends)
    }
}
