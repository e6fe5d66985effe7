//! Reductions. Each rank reduces its part, and then every rank combines all the results in rank
//! order. NCCL's own reductions are not used: they promise no order, so their results could differ
//! from run to run.

use std::fmt::Display;

use cuda_safe::Result;

use super::split::Split;
use super::transfer::Transfer;
use super::{Sharded, World};
use crate::error::ensure;
use crate::layout::Shape;
use crate::{Array, Axes, Complex, DType, Element, Expr, Inexact, Keep, Operand, Ordered, where_};

impl World {
    /// The sum of the ranks' operands, element by element, as a new array on every rank. It is
    /// collective.
    ///
    /// ```no_run
    /// # use cuda_array::sharded::{Sharded, World};
    /// # let world = World::alone(&cuda_array::Stream::on_device(0)?);
    /// let x = Sharded::from_fn(&world, [4], 0, |i| &i[0] + 1)?;
    /// let energy = world.sum(x.local().square().sum(..))?;  // the squares take no memory
    /// assert_eq!(energy.item()?, 30);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Expr::eval`], and as [the module](super) says.
    #[doc(alias = "all_reduce")]
    pub fn sum<T: Element>(&self, own: impl Operand<T>) -> Result<Array<T::Sum>> {
        let name = "sum over the ranks";
        self.counted(name, || {
            let own = crate::extend::on_stream(self.stream(), own);
            if self.ranks() == 1 {
                return own.cast().eval();
            }
            let (dtype, shape) = (T::DTYPE, self.checked(name, || own.shape())?.to_vec());
            let call = format_args!("{name} of {dtype}, {shape:?}");
            self.stacked(call, || own.into_array())?.sum(0).eval()
        })
    }
}

/// Defines the reductions whose partial results can be combined by the same reduction.
macro_rules! folds {
    ($($name:ident -> $result:ty $(where T: $class:ident)?;)+) => {$(
        #[doc = concat!("[`Array::", stringify!($name), "`] of the whole.")]
        pub fn $name(&self, axes: impl Into<Axes>) -> Result<Array<$result>> $(where T: $class)? {
            self.reduction(stringify!($name), axes.into(), |x, axes| x.$name(axes), |over| {
                over.fold(self.local.expr(), |x, axes| x.$name(axes), |x, axes| x.$name(axes))
            })
        }
    )+};
}

/// These are collective, with the errors that [the module](super) lists. Every rank gets the whole
/// result. To leave a result split, reduce the other axes in [`map`](Self::map).
impl<T: Element> Sharded<T> {
    folds! {
        max -> T where T: Ordered;
        min -> T where T: Ordered;
        all -> bool;
        any -> bool;
    }

    /// [`Array::sum`] of the whole.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Array<T::Sum>> {
        self.reduction("sum", axes.into(), Array::sum, |over| match T::DTYPE {
            // A rank's sum may overflow a 16-bit float even if the total does not.
            DType::F16 | DType::BF16 => {
                Ok(over.fold(self.local.cast::<f32>(), Expr::sum, Expr::sum)?.cast())
            }
            _ => Ok(over.fold(self.local.expr(), Expr::sum, Expr::sum)?.cast()),
        })
    }

    /// Any other reduction that can be applied again to its own results, such as `Expr::prod` or
    /// `Expr::nanmax`. It must reduce over the [`Axes`] that it is given. Each rank's result is
    /// rounded to `T`.
    pub fn reduce(
        &self,
        axes: impl Into<Axes>,
        reduction: impl Fn(&Expr<T>, Axes) -> Expr<T>,
    ) -> Result<Array<T>> {
        let plain = |x: &Array<T>, axes| reduction(&x.expr(), axes);
        self.reduction("reduce", axes.into(), plain, |over| {
            over.fold(self.local.expr(), &reduction, &reduction)
        })
    }

    /// [`Array::mean`] of the whole.
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Array<T::Mean>> {
        self.reduction("mean", axes.into(), Array::mean, |over| match T::DTYPE.is_complex() {
            true => Ok(over.mean::<_, Complex<f64>>(self.local.expr())?.cast()),
            false => Ok(over.mean::<_, f64>(self.local.expr())?.cast()),
        })
    }

    /// [`Array::var`] of the whole.
    pub fn var(&self, axes: impl Into<Axes>) -> Result<Array<<T::Mean as Element>::Real>> {
        self.reduction("var", axes.into(), Array::var, |over| Ok(over.std(0)?.square().cast()))
    }

    /// [`Array::var_ddof`] of the whole.
    pub fn var_ddof(
        &self,
        axes: impl Into<Axes>,
        ddof: usize,
    ) -> Result<Array<<T::Mean as Element>::Real>> {
        let name = format_args!("var with ddof {ddof}");
        let plain = |x: &Array<T>, axes| x.var_ddof(axes, ddof);
        self.reduction(name, axes.into(), plain, |over| Ok(over.std(ddof)?.square().cast()))
    }

    /// [`Array::std`] of the whole.
    pub fn std(&self, axes: impl Into<Axes>) -> Result<Array<<T::Mean as Element>::Real>> {
        self.reduction("std", axes.into(), Array::std, |over| Ok(over.std(0)?.cast()))
    }

    /// [`Array::std_ddof`] of the whole.
    pub fn std_ddof(
        &self,
        axes: impl Into<Axes>,
        ddof: usize,
    ) -> Result<Array<<T::Mean as Element>::Real>> {
        let name = format_args!("std with ddof {ddof}");
        let plain = |x: &Array<T>, axes| x.std_ddof(axes, ddof);
        self.reduction(name, axes.into(), plain, |over| Ok(over.std(ddof)?.cast()))
    }

    /// [`Array::argmax`] of the whole.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Array<i64>>
    where
        T: Ordered,
    {
        self.reduction("argmax", axes.into(), Array::argmax, |over| over.place_of(Expr::max))
    }

    /// [`Array::argmin`] of the whole.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Array<i64>>
    where
        T: Ordered,
    {
        self.reduction("argmin", axes.into(), Array::argmin, |over| over.place_of(Expr::min))
    }

    /// Uses `across` if the ranks' results must be combined, and `plain` otherwise.
    fn reduction<R: Element>(
        &self,
        name: impl Display,
        axes: Axes,
        plain: impl FnOnce(&Array<T>, Axes) -> Expr<R>,
        across: impl FnOnce(&Across<'_, T>) -> Result<Expr<R>>,
    ) -> Result<Array<R>> {
        let (world, local) = (&self.world, &self.local);
        if world.ranks() == 1 {
            return plain(local, axes).eval();
        }
        let name = &name.to_string();
        world.counted(name, || {
            let mut list = world.checked(name, || axes.list(local.ndim()))?;
            list.sort_unstable();
            let shape = axes.set(local.ndim())?.reduced_shape(self.shape(), axes.keep);
            let call = format!("{name} of {self:?} over axes {:?}", &list[..]);
            let result = if self.shape().contains(&0) {
                let whole = || plain(&Array::zeros(world.stream(), self.shape())?, axes).eval();
                world.agreed(format_args!("{call}"), whole)?
            } else if list.contains(&self.axis()) {
                across(&Across { array: self, axes: list, call })?.eval()?
            } else {
                world.exchange(format_args!("{call}"), || {
                    let own = self.with_part(plain(local, Keep(axes).into()).eval()?)?;
                    own.transfer(|_| own.split.whole())
                })?
            };
            result.to_contiguous()?.reshape(shape)
        })
    }
}

/// A reduction of a non-empty array over the split axis and perhaps others. Its results keep the
/// reduced axes with size 1, and are the same on every rank.
struct Across<'a, T> {
    array: &'a Sharded<T>,
    axes: Shape,
    call: String,
}

impl<T: Element> Across<'_, T> {
    /// Applies `reduce` to each rank's `part`, and then `combine` to the gathered results. A rank
    /// with no rows contributes no result.
    fn fold<U: Element, P: Element, R: Element>(
        &self,
        part: Expr<U>,
        reduce: impl FnOnce(&Expr<U>, Axes) -> Expr<P>,
        combine: impl FnOnce(&Expr<P>, Axes) -> Expr<R>,
    ) -> Result<Expr<R>> {
        let Sharded { world, split, .. } = self.array;
        let results = world.exchange(format_args!("{}", self.call), || {
            let mut shape = Shape::from_slice(split.shape());
            self.axes.iter().for_each(|&axis| shape[axis] = 1);
            let results = Split::of_lens(&shape, split.axis(), split.lens().map(|len| len.min(1)))?;
            let shape = results.shape_of(&results.part(world.rank()));
            let own = match self.array.rows().is_empty() {
                true => Array::zeros(world.stream(), &shape)?,
                false => reduce(&part, Keep(&self.axes[..]).into()).eval()?,
            };
            ensure!(
                own.shape() == &shape[..],
                "the result has shape {:?}, not {:?}: reduce over the axes that are given",
                own.shape(),
                &shape[..]
            );
            Transfer::new(world, &own, &results, |_| results.whole())
        })?;
        Ok(combine(&results.expr(), Keep(split.axis()).into()))
    }

    /// The means of the ranks' parts, weighted by their rows, in the 64-bit type `W`.
    fn mean<U: Element, W: Inexact>(&self, part: Expr<U>) -> Result<Expr<W>> {
        let Sharded { world, split, local } = self.array;
        let lens = split.lens().filter(|&len| len > 0);
        let weights = Vec::from_iter(lens.map(|len| W::nearest(len as f64)));
        let mut shape = vec![1; local.ndim()];
        shape[split.axis()] = weights.len();
        self.fold(part, Expr::wide_mean::<W>, |means, axes| {
            Expr::attempt("mean", || {
                let weights = Array::from_slice(world.stream(), shape, &weights)?;
                Ok(means.weighted_mean(&weights.expr(), axes))
            })
        })
    }

    /// The standard deviation: the norm of the distances from the mean, divided by
    /// `sqrt(count - ddof)`.
    fn std(&self, ddof: usize) -> Result<Expr<f64>> {
        let part = self.array.local.expr();
        let count: f64 = self.axes.iter().map(|&axis| self.array.shape()[axis] as f64).product();
        // A power of two scales exactly, and keeps the distances and their norm in range.
        let exponent = count.sqrt().log2().ceil() as i32 + 1;
        let scale = 0.5f64.powi(exponent);
        let norm = if T::DTYPE.is_complex() {
            let scaled = |x: Expr<Complex<f64>>| x * Complex::new(scale, 0.0);
            self.norm(scaled(part.clone().cast()) - scaled(self.mean(part)?))
        } else {
            self.norm(part.gap(self.mean(part.clone())?, &Expr::of(exponent)))
        };
        Ok(norm? / (scale * (count - ddof as f64).max(0.0).sqrt()))
    }

    /// The norm of the distances from the exact mean, given the `distances` from the rounded mean.
    fn norm<W: Inexact>(&self, mut distances: Expr<W>) -> Result<Expr<f64>> {
        if !T::DTYPE.is_narrow_float() {
            distances = &distances - self.mean::<W, W>(distances.clone())?;
        }
        self.fold(distances, Expr::euclidean_norm::<f64>, Expr::euclidean_norm::<f64>)
    }

    /// The index of the first element along the reduced axes that equals their `extreme`. If any
    /// element is NaN, the extreme is NaN.
    fn place_of(&self, extreme: fn(&Expr<T>, Axes) -> Expr<T>) -> Result<Expr<i64>> {
        let (array, part) = (self.array, &self.array.local);
        let is_found = part.equal(self.fold(part.expr(), extreme, extreme)?) | part.isnan();
        let mut shape = vec![1; part.ndim()];
        self.axes.iter().for_each(|&axis| shape[axis] = array.shape()[axis]);
        let places = array.part_of(Expr::flat_index(part.stream(), shape));
        self.fold(where_(is_found, places, i64::MAX), Expr::min, Expr::min)
    }
}
