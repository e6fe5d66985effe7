//! The Euclidean distance transform.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};
use smallvec::SmallVec;

use super::measure::unravelled;
use super::{PerAxis, filtered, named};
use crate::extend::{Header, Instance, Pointer, compile_ahead, ensure, header};
use crate::{Array, Element, Expr, Function, Operand, eval_all, where_};

static DISTANCE: Header = header!("distance.cu" in "kernels"; header!("boundary.cuh" in "kernels"));

/// Each round of the search handles this many times as many elements as the one before. It must be
/// a power of two.
const REFINEMENT: usize = 8;
/// With a sampling in this range, no squared distance overflows or underflows.
const SAMPLING: std::ops::RangeInclusive<f64> = 1e-100..=1e100;

/// The exact distance from each element to the nearest one that is 0, or infinity if none is.
/// `sampling` is the distance between neighbours: 1.0 counts in elements.
///
/// # Errors
/// If a sampling is not 10⁻¹⁰⁰ to 10¹⁰⁰, or memory runs out.
pub fn distance_transform_edt<T: Element>(
    input: impl Operand<T>,
    sampling: impl Into<PerAxis<f64>>,
) -> Result<Array<f64>> {
    filtered("distance_transform_edt", Expr::of(input).cast::<bool>(), |image| {
        let mut sampling = spacings(sampling.into(), image.ndim())?;
        let longest = (0..image.ndim()).max_by_key(|&axis| image.shape()[axis]);
        let Some(longest) = longest.filter(|_| !image.is_empty()) else {
            return where_(image, f64::INFINITY, 0.0).eval();
        };
        // Scan along the longest axis, since the search along the others is slower for longer
        // lines.
        let last = image.ndim() - 1;
        sampling.swap(longest, last);
        let [before, after] = gaps_along_rows(&image.swapaxes(longest, last)?)?;
        let along_rows = before.minimum(after) * sampling[last];
        let search = (last > 0).then(|| search_kernel(false));
        let mut squares = compile_ahead(image.stream(), &search, || along_rows.square().eval())?;
        for axis in (0..last).rev() {
            squares = nearest_along(&squares, None, axis, sampling[axis])?.0;
        }
        squares.swapaxes(longest, last)?.sqrt().eval()
    })
}

/// [`distance_transform_edt`], and the indices of each element's nearest 0. The indices have an
/// extra first axis, with an entry for each axis of the image, and are -1 if there is no 0. Ties go
/// to the least index along the last axis, then along the axis before it, and so on.
///
/// # Errors
/// As for `distance_transform_edt`, or if an axis has 2³² elements or more.
#[doc(alias = "return_indices", alias = "feature_transform")]
pub fn distance_transform_edt_with_indices<T: Element>(
    input: impl Operand<T>,
    sampling: impl Into<PerAxis<f64>>,
) -> Result<(Array<f64>, Array<i64>)> {
    named("distance_transform_edt_with_indices", Expr::of(input).cast::<bool>(), |image| {
        let (stream, shape, rank) = (image.stream(), image.shape(), image.ndim());
        let sampling = spacings(sampling.into(), rank)?;
        if rank == 0 || image.is_empty() {
            let indices = Array::zeros(stream, [&[rank], shape].concat())?;
            return Ok((where_(image, f64::INFINITY, 0.0).eval()?, indices));
        }
        ensure!(shape.iter().all(|&size| size >> 32 == 0), "an axis has 2^32 elements or more");
        // The order of the axes decides ties, so here the scans take the first, however short it
        // is.
        let (mut squares, mut sources) =
            compile_ahead(stream, &(rank > 1).then(|| search_kernel(true)), || {
                let [before, after] =
                    gaps_along_rows(&image.swapaxes(0, -1)?)?.map(|gaps| gaps.swapaxes(0, -1));
                let step = where_(before.clone().less_equal(&after), -before, after).eval()?;
                let place = Expr::index(stream, [image.len()], 0).reshape(shape);
                let source = place + step.cast::<i64>() * (image.len() / shape[0]) as i64;
                eval_all(((&step * sampling[0]).square(), where_(step.isinf(), -1, source)))
            })?;
        for axis in 1..rank {
            let (next, found) = nearest_along(&squares, Some(&sources), axis, sampling[axis])?;
            (squares, sources) = (next, found.unwrap_or(sources));
        }
        Ok((squares.sqrt().eval()?, unravelled(sources.expr(), shape, 0)?))
    })
}

fn spacings(sampling: PerAxis<f64>, rank: usize) -> Result<SmallVec<[f64; 4]>> {
    let spacings = sampling.for_axes(rank, "sampling")?;
    for spacing in &spacings {
        ensure!(SAMPLING.contains(spacing), "the sampling {spacing:?} is not in {SAMPLING:?}");
    }
    Ok(spacings)
}

/// The distance along the last axis from each element to the nearest false one before it, and after
/// it.
fn gaps_along_rows(image: &Array<bool>) -> Result<[Expr<f64>; 2]> {
    const LATER: &str = "__device__ double later(double a, double b) { return a < b ? b : a; }";
    // SAFETY: the function only compares its arguments, and touches no memory.
    let later = unsafe { Function::new("later", LATER) }?;
    let since_false = |image: &Array<bool>| {
        let place = Expr::index(image.stream(), image.shape(), -1).cast::<f64>();
        let latest = where_(image, f64::NEG_INFINITY, &place);
        place - latest.scan_with(&later, f64::NEG_INFINITY, -1)
    };
    Ok([since_false(image), since_false(&image.flip(-1)?).flip(-1)])
}

fn search_kernel(has_sources: bool) -> Instance {
    DISTANCE.instance("ndimage::nearest_along", &[&"u32", &has_sources])
}

/// Extends the squared distances to `axis`. If `sources` are given, also returns the source of each
/// new distance. Both inputs must be row-major, of one shape and not empty, and `axis` must have
/// under 2³² elements.
fn nearest_along(
    squares: &Array<f64>,
    sources: Option<&Array<i64>>,
    axis: usize,
    spacing: f64,
) -> Result<(Array<f64>, Option<Array<i64>>)> {
    let (stream, shape) = (squares.stream(), squares.shape());
    let (size, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let kernel = search_kernel(sources.is_some()).load(stream)?;
    // SAFETY: the rounds together write every output. Each round reads only those elements of
    // `nearest` that earlier rounds wrote. They are indices below `size`, and so fit 32 bits.
    unsafe {
        let (output, nearest) =
            (Array::uninit(stream, shape)?, Array::<u32>::uninit(stream, shape)?);
        let new_sources = sources.map(|_| Array::uninit(stream, shape)).transpose()?;
        let mut coarse = 0;
        for step in (0..=size.ilog(REFINEMENT)).rev().map(|round| REFINEMENT.pow(round)) {
            let taken = size.div_ceil(step);
            let count = squares.len() / size * taken;
            let (from, to, found) =
                (squares.pointer(), output.pointer_mut()?, nearest.pointer_mut()?);
            let old = Pointer::or_null(sources.map(Array::pointer));
            let new = Pointer::or_null(new_sources.as_ref().map(Array::pointer_mut).transpose()?);
            let arguments =
                (from, to, found, count, size, inner, taken, step, coarse, spacing, old, new);
            stream.launch(&kernel, Launch::over(count), arguments)?;
            coarse = step;
        }
        Ok((output, new_sources))
    }
}
