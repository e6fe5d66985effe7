//! Padding. The modes that compute their values are here. The other modes only look values up.

use cuda_safe::Result;

use crate::error::{Site, ensure, invalid};
use crate::{Array, Complex, DType, Element, Expr, Number, Pad, Real, where_};

impl<T: Element> Array<T> {
    /// A copy with `(before, after)` more elements along each axis. A single pair applies to all
    /// axes. The padding may be wider than the array.
    ///
    /// # Errors
    /// If there is neither one pair nor one for each axis, if an empty axis is to be extended by
    /// anything but a constant, if a statistic is of no elements or needs an order that the type
    /// lacks, or if the size overflows or memory runs out.
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, mode: Pad<T>) -> Result<Self> {
        self.expr().pad(widths, mode).eval()
    }
}

impl<T: Element> Expr<T> {
    /// See [`Array::pad`](crate::Array::pad). With `Constant`, `Edge`, `Reflect`, `Symmetric` or
    /// `Wrap`, the expression takes no memory.
    ///
    /// ```
    /// # use cuda_array::{Array, Pad};
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [3], &[1, 2, 4])?;
    /// assert_eq!((&x * 2).pad([(1, 1)], Pad::Wrap).diff(0).to_vec()?, [-6, 2, 4, -6]);
    /// assert_eq!(x.pad([(1, 2)], Pad::ReflectOdd)?.to_vec()?, [0, 1, 2, 4, 6, 7]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, mode: Pad<T>) -> Self {
        let (_site, widths) = (Site::enter(), widths.as_ref());
        if let Pad::Constant(_) | Pad::Edge | Pad::Reflect | Pad::Symmetric | Pad::Wrap = mode {
            return self.pad_by_look_up(widths, mode);
        }
        let with_edges = self.pad_by_look_up(widths, Pad::Edge);
        let Ok(rank) = with_edges.shape().map(<[usize]>::len) else { return with_edges };
        Self::attempt("pad", || {
            let mut axes = (0..rank).zip(widths.iter().cycle()).filter(|axis| *axis.1 != (0, 0));
            axes.try_fold(self.clone(), |padded, (axis, &widths)| {
                Line::new(padded, axis, widths)?.padded(mode)
            })
        })
    }
}

/// An expression that is padded along one axis, which is not empty.
struct Line<T: Element> {
    values: Expr<T>,
    axis: usize,
    size: usize,
    widths: (usize, usize),
    /// Each result's index along the axis, counted from the first of `values`.
    place: Expr<i64>,
}

impl<T: Element> Line<T> {
    fn new(values: Expr<T>, axis: usize, widths: (usize, usize)) -> Result<Self> {
        let (size, mut line) = (values.shape()?[axis], vec![1; values.shape()?.len() - axis]);
        line[0] = widths.0 + size + widths.1;
        let place = Expr::index(values.stream()?, line, 0) - widths.0 as i64;
        Ok(Self { values, axis, size, widths, place })
    }

    fn looked_up(&self, mode: Pad<T>) -> Result<Expr<T>> {
        let mut widths = vec![(0, 0); self.values.shape()?.len()];
        widths[self.axis] = self.widths;
        Ok(self.values.pad_by_look_up(&widths, mode))
    }

    /// The first and the last `len` elements.
    fn ends(&self, len: usize) -> [Expr<T>; 2] {
        [0..len, self.size - len..self.size].map(|range| self.values.slice_axis(self.axis, range))
    }

    fn between(&self, [before, after]: [Expr<T>; 2], inside: Expr<T>) -> Expr<T> {
        let is_after = self.place.clone().greater_equal(self.size as i64);
        where_(self.place.clone().less(0), before, where_(is_after, after, inside))
    }

    /// Each mode computes in a type that holds every value of `T`.
    fn padded(&self, mode: Pad<T>) -> Result<Expr<T>> {
        let (is_complex, is_float) = (T::DTYPE.is_complex(), T::DTYPE.is_float());
        let sides = match mode {
            Pad::ReflectOdd | Pad::SymmetricOdd if is_complex => {
                return self.odd::<Complex<f64>>(mode);
            }
            Pad::ReflectOdd | Pad::SymmetricOdd if is_float => return self.odd::<f64>(mode),
            Pad::ReflectOdd | Pad::SymmetricOdd => return self.odd::<i64>(mode),
            Pad::LinearRamp(end) if is_complex => self.ramps::<Complex<f64>>(end).map(Expr::cast),
            Pad::LinearRamp(end) => self.ramps(end).map(|ramp| whole(ramp, Expr::floor)),
            Pad::Maximum(len) | Pad::Minimum(len) | Pad::Mean(len) | Pad::Median(len) => {
                ensure!(len != Some(0), "there is no statistic of 0 elements");
                let len = len.map_or(self.size, |len| len.min(self.size));
                let [first, last] = self.ends(len);
                let before = self.statistic(first, mode)?;
                [
                    before.clone(),
                    if len == self.size { before } else { self.statistic(last, mode)? },
                ]
            }
            _ => return self.looked_up(mode),
        };
        Ok(self.between(sides, self.looked_up(Pad::Edge)?))
    }

    /// Odd reflection. The `k`th stretch of padding is a reflection or a copy of the values, offset
    /// by `k` times the difference between their two ends.
    fn odd<W: Number>(&self, mode: Pad<T>) -> Result<Expr<T>> {
        let (even, stretch) = match mode {
            Pad::ReflectOdd => (Pad::Reflect, self.size - 1),
            _ => (Pad::Symmetric, self.size),
        };
        let reflected = self.looked_up(even)?;
        if stretch == 0 {
            return Ok(reflected);
        }
        let ([first, last], image) =
            (self.ends(1).map(Expr::cast::<W>), reflected.clone().cast::<W>());
        let beyond = |edge: &Expr<W>, other: &Expr<W>, distance: Expr<i64>| {
            let stretches = (distance - 1) / stretch as i64 + 1;
            let is_mirrored = (&stretches & 1).equal(1);
            let near = where_(&is_mirrored, edge + (edge - &image), &image);
            // The first stretch does not depend on the other edge, even if that is NaN.
            let rises = (&stretches & !1).cast::<W>() * (edge - other);
            where_(stretches.equal(1), &near, &near + rises).cast()
        };
        let after = beyond(&last, &first, &self.place - (self.size as i64 - 1));
        Ok(self.between([beyond(&first, &last, -&self.place), after], reflected))
    }

    fn ramps<W: Number>(&self, end: T) -> [Expr<W>; 2] {
        let (end, [first, last], (before, after)) =
            (Expr::of(end).cast::<W>(), self.ends(1), self.widths);
        let ramp = |edge: Expr<T>, width: usize, steps: Expr<i64>| {
            (edge.cast::<W>() - &end) / Expr::of(width as f64).cast::<W>() * steps.cast::<W>()
                + &end
        };
        let outermost = (self.size + after - 1) as i64;
        [
            ramp(first, before, &self.place + before as i64),
            ramp(last, after, outermost - &self.place),
        ]
    }

    fn statistic(&self, part: Expr<T>, mode: Pad<T>) -> Result<Expr<T>> {
        let axis = self.axis;
        let reduced = match (mode, T::DTYPE) {
            (Pad::Mean(_), dtype) if dtype.is_complex() => part.mean(axis).cast(),
            (Pad::Mean(_), _) => whole(part.mean(axis).cast(), Expr::rint),
            (_, dtype) if dtype.is_complex() => return Err(invalid!("{dtype} has no order")),
            (_, DType::F64) => by_order::<T, f64>(part, axis, mode)?,
            (_, DType::U64) => by_order::<T, u64>(part, axis, mode)?,
            (_, dtype) if dtype.is_float() => by_order::<T, f32>(part, axis, mode)?,
            _ => by_order::<T, i64>(part, axis, mode)?,
        };
        Ok(reduced.expand_dims(axis))
    }
}

fn by_order<T: Element, W: Real>(part: Expr<T>, axis: usize, mode: Pad<T>) -> Result<Expr<T>> {
    let part = part.cast::<W>();
    Ok(match mode {
        Pad::Maximum(_) => part.max(axis).cast(),
        Pad::Minimum(_) => part.min(axis).cast(),
        _ => whole(part.median(axis)?.cast(), Expr::rint),
    })
}

/// Casts `values` to `T`. If `T` is an integer type, `round` is applied first.
fn whole<T: Element>(values: Expr<f64>, round: fn(Expr<f64>) -> Expr<f64>) -> Expr<T> {
    if T::DTYPE.is_float() || T::DTYPE == DType::Bool {
        values.cast()
    } else {
        round(values).cast()
    }
}
