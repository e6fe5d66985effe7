//! Measurements of labelled regions. Sums are taken in `f64` and in a fixed order.

use std::ops::Range;

use cuda_safe::{Error, ErrorKind, Result};

use super::named;
use crate::extend::{argsort_up_to, ensure, host, look_up};
use crate::{
    Array, Bounds, DType, Element, Expr, Integer, Operand, Ordered, Selection, Side, where_,
};

const MAX_OBJECTS: usize = 1 << 26;
/// Elements whose labels are not in the index are spread over this many spare slots, so that their
/// updates do not contend for one.
const SPARE_SLOTS: usize = 1024;

/// A slot for each label of the index, in which that label's elements are accumulated.
struct Slots {
    count: usize,
    of_elements: Array<u32>,
    of_index: Array<i64>,
}

impl Slots {
    fn new<T: Element, L: Integer>(
        image: &Array<T>,
        labels: impl Operand<L>,
        index: impl Operand<L>,
    ) -> Result<Self> {
        // Adding `zero` puts a scalar on the image's stream.
        let zero = Array::<L>::zeros(image.stream(), [])?;
        let (labels, index) = (&zero + labels, (&zero + index).eval()?);
        let shape = labels.shape()?;
        ensure!(
            zero.broadcast_to(shape)?.broadcast_to(image.shape()).is_ok(),
            "the labels have another shape, {shape:?}"
        );
        ensure!(index.len() < 1 << 31, "the index has 2^31 labels or more");
        let sorted = if index.is_empty() { zero.ravel()? } else { index.ravel()?.sort(0)? };
        let slot = sorted.searchsorted(&labels, Side::Left);
        let is_wanted = sorted.flat(&slot).bounds(Bounds::Clip).get().equal(&labels);
        let spare = places(image) % SPARE_SLOTS as i64 + sorted.len() as i64;
        Ok(Self {
            count: sorted.len() + SPARE_SLOTS,
            of_elements: where_(is_wanted, slot, spare).cast().eval()?,
            of_index: sorted.searchsorted(&index, Side::Left).eval()?,
        })
    }

    /// Fills the slots with `start`, and calls `update` with the selection of each element's slot.
    fn gather<T: Element>(
        &self,
        start: f64,
        update: impl FnOnce(Selection<T>) -> Result<()>,
    ) -> Result<Array<T>> {
        let slots = Array::full(self.of_elements.stream(), [self.count], T::nearest(start))?;
        update(slots.flat(self.of_elements.cast::<i64>()).bounds(Bounds::Clip))?;
        Ok(slots)
    }

    fn sums(&self, values: impl Operand<f64>) -> Result<Array<f64>> {
        self.gather(0.0, |slots| slots.add(values))
    }

    fn counts(&self) -> Result<Expr<f64>> {
        Ok(self.gather(0.0, |slots| slots.add(1i64))?.cast())
    }

    /// What each element's slot holds.
    fn spread<T: Element>(&self, slots: &Array<T>) -> Expr<T> {
        slots.flat(self.of_elements.cast::<i64>()).bounds(Bounds::Clip).get()
    }

    /// The elements, divided by a power of two for each slot so that their sums and squares stay in
    /// range, and the exponents of those powers. Only `f64` needs this scaling.
    fn scaled<T: Element>(&self, image: &Array<T>) -> Result<(Expr<f64>, Expr<i32>)> {
        let values = image.cast::<f64>();
        if T::DTYPE != DType::F64 {
            return Ok((values, Expr::of(0)));
        }
        let largest = self.gather(0.0, |slots| slots.maximum(values.clone().abs()))?;
        let exponents = largest.frexp().1.eval()?;
        Ok((values.ldexp(-self.spread(&exponents)), exponents.expr()))
    }

    fn means<T: Element>(&self, image: &Array<T>) -> Result<Expr<f64>> {
        let (values, exponents) = self.scaled(image)?;
        Ok((self.sums(values)? / self.counts()?).ldexp(exponents))
    }

    /// The variances of the [`scaled`](Self::scaled) elements, and the exponents.
    fn variances<T: Element>(&self, image: &Array<T>) -> Result<(Expr<f64>, Expr<i32>)> {
        let ((values, exponents), counts) = (self.scaled(image)?, self.counts()?);
        let deviations = &values - self.spread(&(self.sums(&values)? / &counts).eval()?);
        // The deviations' own mean is the rounding error of the first mean.
        let error = self.sums(&deviations)? / &counts;
        let variances = self.sums(deviations.square())? / counts - error.square();
        Ok((variances.maximum(0.0), exponents))
    }

    /// Each slot's least or greatest element. An empty slot gives 0, as in SciPy.
    fn extremes<T: Ordered>(&self, image: &Array<T>, greatest: bool) -> Result<Expr<T>> {
        let extremes = match greatest {
            true => self.gather(f64::NEG_INFINITY, |slots| slots.maximum(image)),
            false => self.gather(f64::INFINITY, |slots| slots.minimum(image)),
        };
        Ok(where_(self.gather(0.0, |slots| slots.set(true))?, extremes?, T::nearest(0.0)))
    }

    /// For each label of the index, the indices of its first element that equals the slot's
    /// extreme, which may be NaN. An empty slot gives zeros, as in SciPy.
    fn positions<T: Ordered>(&self, image: &Array<T>, extremes: &Array<T>) -> Result<Array<i64>> {
        let is_extreme = image.equal(self.spread(extremes)) | image.isnan();
        let candidates = where_(is_extreme, places(image), i64::MAX);
        let first = self.read(self.gather(f64::INFINITY, |slots| slots.minimum(candidates))?)?;
        unravelled(where_(first.equal(i64::MAX), 0, &first), image.shape(), -1)
    }

    /// The least or greatest element for each label of the index, and where it is.
    fn located<T: Ordered>(
        &self,
        image: &Array<T>,
        greatest: bool,
    ) -> Result<(Array<T>, Array<i64>)> {
        let extremes = self.extremes(image, greatest)?.eval()?;
        Ok((self.read(&extremes)?, self.positions(image, &extremes)?))
    }

    /// Each slot's median. A sort by value and then a stable sort by slot leave each slot's
    /// elements together and in order.
    fn medians<T: Ordered>(&self, image: &Array<T>) -> Result<Expr<f64>> {
        let (values, slots) = (image.ravel()?, self.of_elements.ravel()?);
        let by_value = values.argsort(0)?;
        let by_slot = argsort_up_to(look_up(&slots, &by_value).cast::<i64>(), self.count as u64)?;
        let counts = self.gather(0.0, |slots| slots.add(1i64))?;
        let ends = counts.cumsum(0).eval()?;
        let ranked = |rank: Expr<i64>| {
            let place = look_up(&by_value, look_up(&by_slot, &ends - &counts + rank));
            look_up(&values, place).cast::<f64>()
        };
        let (low, high) = (ranked((&counts - 1) / 2), ranked(&counts / 2));
        let sum = &low + &high;
        let middle = where_(sum.clone().isinf(), low * 0.5 + high * 0.5, sum * 0.5);
        Ok(where_(counts.equal(0) | ranked(&counts - 1).isnan(), f64::NAN, middle))
    }

    /// What the slots hold for each label of the index.
    fn read<T: Element>(&self, slots: impl Operand<T>) -> Result<Array<T>> {
        Expr::of(slots).into_array()?.flat(&self.of_index).bounds(Bounds::Clip).get().eval()
    }
}

/// Each element's place in row-major order.
fn places<T: Element>(image: &Array<T>) -> Expr<i64> {
    Expr::index(image.stream(), [image.len()], 0).reshape(image.shape())
}

/// The indices of row-major `places` in an image of `shape`, along a new first (0) or last (-1)
/// `axis`. A negative place gives negative indices.
pub(super) fn unravelled(places: Expr<i64>, shape: &[usize], axis: i32) -> Result<Array<i64>> {
    let sizes = Vec::from_iter(shape.iter().map(|&size| size.max(1) as i64));
    let strides =
        Vec::from_iter((1..=sizes.len()).map(|next| sizes[next..].iter().product::<i64>()));
    let mut column = vec![1; if axis == 0 { places.shape()?.len() + 1 } else { 1 }];
    column[0] = shape.len();
    let [sizes, strides] =
        [sizes, strides].map(|each| Array::from_slice(places.stream()?, &column, &each));
    let places = places.expand_dims(axis);
    where_(places.clone().less(0), -1, places / strides? % sizes?).eval()
}

/// Defines a function for each line, which gives its docs, its result type, and how to compute the
/// result from the image and the slots.
macro_rules! measurements {
    ($($(#[$doc:meta])+ $name:ident -> $result:ty = |$image:ident, $slots:ident| $body:expr;)+) => {$(
        $(#[$doc])+
        ///
        /// `labels` must broadcast to the image. `index` lists the labels to measure, in any order
        /// and shape. The result has the shape of `index`.
        pub fn $name<T: Ordered, L: Integer>(
            input: impl Operand<T>,
            labels: impl Operand<L>,
            index: impl Operand<L>,
        ) -> Result<Array<$result>> {
            named(stringify!($name), input, |$image| {
                let $slots = Slots::new($image, labels, index)?;
                $body
            })
        }
    )+};
}

measurements! {
    /// The sum of the elements with each label.
    #[doc(alias = "sum")]
    sum_labels -> f64 = |image, slots| slots.read(slots.sums(image.cast())?);
    /// The mean of the elements with each label, or NaN if there are none.
    mean -> f64 = |image, slots| slots.read(slots.means(image)?);
    /// The variance of the elements with each label, or NaN if there are none.
    variance -> f64 = |image, slots| {
        let (variances, exponents) = slots.variances(image)?;
        slots.read(variances.ldexp(exponents * 2))
    };
    /// The square root of [`variance`].
    standard_deviation -> f64 = |image, slots| {
        let (variances, exponents) = slots.variances(image)?;
        slots.read(variances.sqrt().ldexp(exponents))
    };
    /// The least element with each label. It is NaN if any of them is NaN, and 0 if there are none.
    minimum -> T = |image, slots| slots.read(slots.extremes(image, false)?);
    /// The greatest element with each label. It is NaN if any of them is NaN, and 0 if there are
    /// none.
    maximum -> T = |image, slots| slots.read(slots.extremes(image, true)?);
    /// The median of the elements with each label: the middle one, or the mean of the middle two.
    /// It is NaN if any of them is NaN, or if there are none.
    median -> T::Mean = |image, slots| slots.read(slots.medians(image)?.cast());
    /// The indices of the first element that equals the [`minimum`] of each label, or zeros if the
    /// label has no elements. They lie along an extra last axis, with an entry for each axis of the
    /// image.
    minimum_position -> i64 = |image, slots| slots.positions(image, &slots.extremes(image, false)?.eval()?);
    /// The indices of the first element that equals the [`maximum`] of each label, in the same form
    /// as for `minimum_position`.
    maximum_position -> i64 = |image, slots| slots.positions(image, &slots.extremes(image, true)?.eval()?);
    /// The mean index of the elements with each label, weighted by their values. The result has an
    /// extra last axis, with an entry for each axis of the image.
    #[doc(alias = "centroid")]
    center_of_mass -> f64 = |image, slots| {
        let (stream, values) = (image.stream(), slots.scaled(image)?.0);
        let masses = slots.sums(&values)?;
        let centres = Array::zeros(stream, [slots.of_index.shape(), &[image.ndim()]].concat())?;
        for axis in 0..image.ndim() {
            let moments = &values * Expr::index(stream, image.shape(), axis).cast::<f64>();
            centres.slice_axis(-1, axis)?.assign(slots.read(slots.sums(moments)? / &masses)?)?;
        }
        Ok(centres)
    };
}

/// What [`extrema`] finds. Each field is what the function of its name gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Extrema<T: Element> {
    /// The least elements.
    pub minimum: Array<T>,
    /// The greatest elements.
    pub maximum: Array<T>,
    /// The indices of the least elements.
    pub minimum_position: Array<i64>,
    /// The indices of the greatest elements.
    pub maximum_position: Array<i64>,
}

/// The least and the greatest element with each label, and where they are. The arguments are those
/// of [`minimum`].
pub fn extrema<T: Ordered, L: Integer>(
    input: impl Operand<T>,
    labels: impl Operand<L>,
    index: impl Operand<L>,
) -> Result<Extrema<T>> {
    named("extrema", input, |image| {
        let slots = Slots::new(image, labels, index)?;
        let (minimum, minimum_position) = slots.located(image, false)?;
        let (maximum, maximum_position) = slots.located(image, true)?;
        Ok(Extrema { minimum, maximum, minimum_position, maximum_position })
    })
}

/// The bounding box of each label from 1 to `max_label`, or to the greatest label if that is
/// `None`. A box is a range along each axis, or `None` if no element has the label. This waits for
/// the GPU.
///
/// # Errors
/// If there would be more than 2²⁶ boxes, or memory runs out.
#[doc(alias = "bounding_boxes")]
pub fn find_objects<L: Integer>(
    labels: impl Operand<L>,
    max_label: Option<usize>,
) -> Result<Vec<Option<Vec<Range<usize>>>>> {
    named("find_objects", labels, |labels| {
        let count = match max_label {
            Some(count) => count,
            None if labels.is_empty() => 0,
            None => labels.max(..).item()?.approximate() as usize,
        };
        ensure!(count <= MAX_OBJECTS, "the greatest label, {count}, is above {MAX_OBJECTS}");
        if labels.is_empty() {
            return host::filled(None, count);
        }
        let flat = labels.ravel()?;
        let places = run_ends(&flat, labels.shape().last().copied().unwrap_or(1), count)?;
        let owners = (flat.take(&places).cast::<i64>() - 1).eval()?;
        let extreme = |values: &Expr<i64>| {
            let greatest = Array::full(labels.stream(), [count], i64::MIN)?;
            greatest.flat(&owners).maximum(values)?;
            greatest.to_vec()
        };
        let mut boxes = empty_boxes(&extreme(&places.expr())?, labels.ndim())?;
        let mut stride = labels.len();
        for &size in labels.shape() {
            stride /= size;
            let index = &places / stride as i64 % size as i64;
            let ends = extreme(&-&index)?.into_iter().zip(extreme(&index)?);
            for (ranges, (negated_first, last)) in boxes.iter_mut().zip(ends) {
                if let Some(ranges) = ranges {
                    ranges.push(-negated_first as usize..last as usize + 1);
                }
            }
        }
        Ok(boxes)
    })
}

/// Room for a box of `rank` ranges for each label whose last place is not negative.
fn empty_boxes(last_places: &[i64], rank: usize) -> Result<Vec<Option<Vec<Range<usize>>>>> {
    let mut boxes = host::filled(None, last_places.len())?;
    let mut present = boxes.iter_mut().zip(last_places).filter(|&(_, &last)| last >= 0);
    let reserved =
        present.try_for_each(|(ranges, _)| ranges.insert(Vec::new()).try_reserve_exact(rank));
    if reserved.is_err() {
        // Free the boxes first, since the error's message needs memory too.
        drop(boxes);
        let count = last_places.iter().filter(|&&last| last >= 0).count();
        let bytes = count * rank * size_of::<Range<usize>>();
        let message = format!("cannot allocate {bytes} bytes on the host");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(boxes)
}

/// The indices at which a run of one label from 1 to `count` starts or ends, in rows of `width`.
/// Each side of a bounding box touches one of them, and even a large object has few.
fn run_ends<L: Integer>(flat: &Array<L>, width: usize, count: usize) -> Result<Array<i64>> {
    let (place, label) = (Expr::index(flat.stream(), flat.shape(), 0), flat.cast::<i64>());
    let differs = |step: i64| flat.flat(&place + step).bounds(Bounds::Clip).get().not_equal(flat);
    let ends_row = ((&place + 1) % width as i64).less(2);
    let is_wanted = label.clone().greater(0) & label.less_equal(count as i64);
    (is_wanted & (ends_row | differs(-1) | differs(1))).flatnonzero()
}
