//! Connected components.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::footprint::steps;
use super::table::Table;
use super::{Structure, generate_binary_structure, named};
use crate::extend::{Header, compile_ahead, cpp_name, ensure, header};
use crate::{Array, Element, Expr, MAX_RANK, Operand};

static LABEL: Header = header!("label.cu" in "kernels"; header!("boundary.cuh" in "kernels"));

/// The elements that a thread of `find_roots` takes.
const ROOTS_EACH: usize = 4;

/// A thread for each element, in whole warps.
fn over(count: usize) -> Launch {
    Launch::new(count.div_ceil(256), 256)
}

/// Labels the connected components of the non-zero elements. They are numbered from 1, in the
/// row-major order of their first elements, and the background is 0. Returns the labels and the
/// number of components, for which it waits for the GPU.
///
/// `structure` says which elements are neighbours: by default, those that share a face.
///
/// ```
/// # use cuda_array::{Array, ndimage};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let image = Array::from_slice(&gpu, [2, 3], &[1u8, 0, 1, 1, 0, 0])?;
/// let (labels, count) = ndimage::label(&image, None)?;
/// assert_eq!((labels.to_vec()?, count), (vec![1, 0, 2, 1, 0, 0], 2));
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// If the structure does not have size 3 along each axis of the image, or differs from its
/// reflection through its centre; if there are 2³¹ components or more; or if memory runs out.
#[doc(alias = "connected_components")]
pub fn label<T: Element>(
    input: impl Operand<T>,
    structure: Option<&Structure>,
) -> Result<(Array<i32>, usize)> {
    named("label", Expr::of(input).cast::<bool>(), |image| match structure {
        Some(structure) => components(image, structure),
        None => components(image, &generate_binary_structure(image.ndim(), 1)?),
    })
}

fn components(image: &Array<bool>, structure: &Structure) -> Result<(Array<i32>, usize)> {
    let (shape, rank) = (structure.shape(), image.ndim());
    ensure!(
        shape == vec![3; rank],
        "the structure has shape {shape:?}, not size 3 along {rank} axes"
    );
    ensure!(structure.is_connectivity(), "the structure is not symmetric about its centre");
    match image.len() {
        0 => Ok((Array::zeros(image.stream(), image.shape())?, 0)),
        len if len < u32::MAX as usize => unite::<u32>(&image.to_contiguous()?, structure),
        _ => unite::<u64>(&image.to_contiguous()?, structure),
    }
}

/// The kernel's `Neighbour` for each member that precedes the centre, except the one just before
/// it.
fn earlier_neighbours(shape: &[usize], members: &[bool]) -> Vec<[i64; 3]> {
    let neighbour = |place| {
        let ([mut distance, mut lower, mut higher], mut stride) = ([0; 3], 1);
        for (axis, step) in (0..shape.len()).rev().zip(steps(place, shape.len())) {
            distance -= step * stride;
            lower |= i64::from(step < 0) << axis;
            higher |= i64::from(step > 0) << axis;
            stride *= shape[axis] as i64;
        }
        [distance, lower, higher]
    };
    let earlier = 0..(members.len() / 2).saturating_sub(1);
    earlier.filter(|&place| members[place]).map(neighbour).collect()
}

/// Labels the components. The image must be row-major and not empty, and `Index` must hold its
/// length.
fn unite<Index: Element>(
    image: &Array<bool>,
    structure: &Structure,
) -> Result<(Array<i32>, usize)> {
    let (stream, count, index) = (image.stream(), image.len(), cpp_name(Index::DTYPE));
    let shape = if image.ndim() == 0 { &[1] } else { image.shape() };
    let members = structure.members();
    let joins_rows = u32::from(image.ndim() > 0 && members[members.len() / 2 - 1]);
    let neighbours = earlier_neighbours(shape, members);
    let table = Table::new(stream, &neighbours)?;
    let mut sizes = [0; MAX_RANK];
    sizes[..shape.len()].copy_from_slice(shape);

    let [start, number] = ["start_runs", "number_components"]
        .map(|name| LABEL.instance(&format!("ndimage::{name}"), &[&index]));
    let find = LABEL.instance("ndimage::find_roots", &[&index, &ROOTS_EACH]);
    let join = LABEL.instance("ndimage::join_neighbours", &[&index, &shape.len()]);
    // SAFETY: each kernel touches only `count` elements, or one for each 32, and writes all of its
    // output array. A neighbour is read only if it is inside the image, and a parent never comes
    // after its element. That holds even if the image is written meanwhile, since only the first
    // kernel reads it.
    let work = || unsafe {
        let parents = Array::<Index>::uninit(stream, [count])?;
        let width = shape[shape.len() - 1];
        let arguments = (image.pointer(), parents.pointer_mut()?, count, width, joins_rows);
        stream.launch(&*start.load(stream)?, over(count), arguments)?;
        let (table, listed) = (table.pointer(), neighbours.len() as u32);
        let arguments = (parents.pointer_mut()?, count, sizes, table, listed, joins_rows);
        stream.launch(&*join.load(stream)?, over(count), arguments)?;

        let roots = Array::<u32>::uninit(stream, [count.div_ceil(32)])?;
        let counts = Array::<u8>::uninit(stream, roots.shape())?;
        let arguments = (parents.pointer(), roots.pointer_mut()?, counts.pointer_mut()?, count);
        stream.launch(&*find.load(stream)?, over(count.div_ceil(ROOTS_EACH)), arguments)?;
        let totals = counts.cumsum(0).eval()?;
        let labels = Array::<i32>::uninit(stream, image.shape())?;
        let (from, to) = (parents.pointer_mut()?, labels.pointer_mut()?);
        let arguments = (from, roots.pointer(), totals.pointer(), to, count);
        stream.launch(&*number.load(stream)?, over(count), arguments)?;
        Ok((labels, totals))
    };
    let (labels, totals) = compile_ahead(stream, [&join, &find, &number], work)?;
    let found = totals.slice_axis(0, -1)?.item()?;
    ensure!(i32::try_from(found).is_ok(), "{found} parts are more than an i32 can number");
    Ok((labels, found as usize))
}

/// Whether each element is in a connected component of `mask` that has one of the `seeds`.
pub(super) fn components_with_seeds(
    mask: &Array<bool>,
    structure: &Structure,
    seeds: &Array<bool>,
) -> Result<Expr<bool>> {
    let (stream, (labels, found)) = (mask.stream(), components(mask, structure)?);
    let (seeds, count) = (seeds.broadcast_to(mask.shape())?.to_contiguous()?, mask.len());
    let is_seeded = Array::<bool>::zeros(stream, [found + 1])?;
    if count > 0 {
        let kernel = LABEL.instance("ndimage::mark_seeded", &[&"i32"]).load(stream)?;
        let arguments = (labels.pointer(), seeds.pointer(), is_seeded.pointer_mut()?, count);
        // SAFETY: `labels` and `seeds` have `count` elements, and `is_seeded` has one for each
        // label up to `found`.
        unsafe { stream.launch(&kernel, over(count), arguments) }?;
    }
    Ok(is_seeded.take(labels.cast::<i64>()))
}
