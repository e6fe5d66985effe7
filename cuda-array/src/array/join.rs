//! New arrays that are put together from others.

#![allow(unsafe_code)]

use cuda_safe::{Result, Stream};

use super::side_by_side::{Rows, Source};
use crate::error::{ensure, invalid, named};
use crate::expr::{Member, assign};
use crate::graph::check_same_context;
use crate::layout::{Shape, axis_of, checked_len};
use crate::{Array, Element, Int, Operands, eval_all};

/// A part whose rows have fewer bytes than this would fill only a fraction of each cache line that
/// it stores to.
const NARROW_ROW: usize = 128;
/// A part of at least this many elements gets its own launch, planned for its layout. The copy is long
/// enough to hide the cost of that launch. That holds sooner for a transposed part, which a shared
/// launch would read slowly. It holds later for a row-major part with elements of 4 bytes or more,
/// which a shared launch reads almost as fast.
const LARGE_PART: usize = 1 << 22;
const LARGE_TRANSPOSED_PART: usize = 1 << 19;
const LARGE_PLAIN_PART: usize = 1 << 24;
/// The most expressions that share a kernel. Each count up to this compiles to a different kernel.
const TOGETHER: usize = 8;

/// These functions fail if the shapes or the axis do not fit, the size overflows or memory runs
/// out.
impl<T: Element> Array<T> {
    /// Joins the parts along `axis`, on the first part's stream. Up to 160 small arrays take one
    /// launch, and so do 96 small transposed ones with up to four axes.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [2], &[1, 2])?;
    /// assert_eq!(Array::concatenate((&x, x.flip(0)?, &x * 10), 0)?.to_vec()?, [1, 2, 2, 1, 10, 20]);
    /// assert_eq!(Array::stack((0..3).map(|k| &x + k), -1)?.to_vec()?, [1, 2, 3, 2, 3, 4]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[doc(alias = "concat")]
    pub fn concatenate<Form>(parts: impl Operands<T, Form>, axis: impl Int) -> Result<Self> {
        named("concatenate", || join(parts.into_members(), axis))
    }

    /// Joins parts of the same shape along a new axis, which is `axis` of the result.
    pub fn stack<Form>(parts: impl Operands<T, Form>, axis: impl Int) -> Result<Self> {
        named("stack", || {
            let parts = parts.into_members();
            for pair in parts.windows(2) {
                let (first, second) = (pair[0].shape()?, pair[1].shape()?);
                ensure!(first == second, "shapes {first:?} and {second:?} differ");
            }
            if let Some(mut shape) = parts.first().map(Member::shape).transpose()?.map(Shape::from)
                && let Ok(axis) = axis_of(axis, shape.len() + 1)
                && axis < shape.len()
            {
                // Joining along the axis that follows the new one puts the elements in the same
                // order, and needs no new view of each part.
                shape.insert(axis, parts.len());
                checked_len(&shape)?;
                return join(parts, axis)?.reshape(shape);
            }
            let expanded = parts.into_iter().map(|part| match part {
                Member::InMemory(array) => array.expand_dims(axis).map(Member::InMemory),
                Member::Lazy(expr) => Ok(Member::Lazy(expr.expand_dims(axis))),
            });
            join(expanded.collect::<Result<_>>()?, axis)
        })
    }
}

impl<T: Element> Member<T> {
    pub(super) fn shape(&self) -> Result<&[usize]> {
        match self {
            Self::InMemory(array) => Ok(array.shape()),
            Self::Lazy(expr) => expr.shape(),
        }
    }

    /// `None` for a scalar.
    fn stream(&self) -> Option<&Stream> {
        match self {
            Self::InMemory(array) => Some(array.stream()),
            Self::Lazy(expr) => expr.term.stream.as_ref(),
        }
    }
}

/// The shape of the result, and the axis.
fn joined_shape<T: Element>(parts: &[Member<T>], axis: impl Int) -> Result<(Shape, usize)> {
    let first = parts.first().ok_or_else(|| invalid!("there are no arrays"))?.shape()?;
    let axis = axis_of(axis, first.len())
        .map_err(|error| error.during(format_args!("shape {first:?}")))?;
    let mut shape = Shape::from_slice(first);
    for part in &parts[1..] {
        let own = part.shape()?;
        let fits = own.len() == first.len()
            && (0..own.len()).all(|other| other == axis || own[other] == first[other]);
        ensure!(fits, "shapes {first:?} and {own:?} differ outside axis {axis}");
        shape[axis] = shape[axis].saturating_add(own[axis]);
    }
    Ok((shape, axis))
}

fn is_large<T: Element>(part: &Array<T>) -> bool {
    if part.len() < LARGE_TRANSPOSED_PART || (size_of::<T>() >= 4 && part.is_contiguous()) {
        return part.len() >= LARGE_PLAIN_PART;
    }
    let axes = part.parts().1.layout.axes().rev().filter(|&(size, stride)| size > 1 && stride != 0);
    let mut distances = axes.map(|axis| axis.1.unsigned_abs());
    let is_transposed = distances.next().is_some_and(|last| distances.any(|other| other < last));
    part.len() >= if is_transposed { LARGE_TRANSPOSED_PART } else { LARGE_PART }
}

pub(super) fn join<T: Element>(parts: Vec<Member<T>>, axis: impl Int) -> Result<Array<T>> {
    let (shape, axis) = joined_shape(&parts, axis)?;
    let mut streams = parts.iter().filter_map(Member::stream);
    let stream = streams.next().ok_or_else(|| invalid!("scalars alone have no stream"))?;
    streams.try_for_each(|other| check_same_context(stream, other))?;
    // SAFETY: the parts cover the result. Each part with elements is either assigned at once or
    // goes to one of the lists below, all of which are stored.
    let joined = unsafe { Array::<T>::uninit(stream, &shape) }?;
    if joined.is_empty() {
        return Ok(joined);
    }
    let rows = Rows::of(&joined, axis);
    let (mut sources, mut wide, mut narrow) =
        (Vec::with_capacity(parts.len()), Vec::new(), Vec::new());
    let mut end = 0;
    for part in parts {
        let (start, len) = (end, part.shape()?[axis]);
        end += len;
        let row_bytes = len * rows.inner * size_of::<T>();
        let is_wide = rows.count == 1 || row_bytes >= NARROW_ROW;
        let expr = match part {
            _ if len == 0 => continue,
            Member::Lazy(expr) => expr,
            Member::InMemory(array) if is_wide && is_large(&array) => {
                joined.slice_axis(axis, start..end)?.assign(array)?;
                continue;
            }
            Member::InMemory(array) => match Source::new(array, &rows, start) {
                Ok(source) => {
                    sources.push(source);
                    continue;
                }
                Err(array) => array.expr(),
            },
        };
        if is_wide { &mut wide } else { &mut narrow }.push((start..end, expr));
    }
    for group in wide.chunks(TOGETHER) {
        let targets = group.iter().map(|part| joined.slice_axis(axis, part.0.clone()));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        let targets = Vec::from_iter(targets.iter().map(Array::parts));
        assign(&targets, group.iter().map(|part| part.1.term.clone()))?;
    }
    for group in narrow.chunks(TOGETHER) {
        let values = eval_all(group.iter().map(|part| &part.1))?;
        for (value, (place, _)) in values.into_iter().zip(group) {
            match Source::new(value, &rows, place.start) {
                Ok(source) => sources.push(source),
                Err(value) => joined.slice_axis(axis, place.clone())?.assign(value)?,
            }
        }
    }
    rows.fill(sources).map(|()| joined)
}
