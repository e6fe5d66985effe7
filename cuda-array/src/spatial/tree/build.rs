//! Launching `build.cu`.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::KDTree;
use crate::extend::{Header, Instance, Pointer, compile_ahead, cpp_name, ensure, header};
use crate::{Array, Precision};

static BUILD: Header = header!("build.cu");

const MAX_LEAF_SIZE: usize = 16;
/// A longer run is cut in four after its sort, instead of two. That halves the number of the most
/// expensive sorts, and only the shapes of small nodes matter to a search.
const LONG_RUN: usize = 2048;
/// The size of `Split` in `build.cu`, in 64-bit words.
const SPLIT_WORDS: usize = 3;

/// The rows of `data` in the order of the leaves. `kernels` choose splits, make keys and reorder.
fn arrange<T: Precision>(
    data: &Array<T>,
    depth: u32,
    leaf_size: usize,
    kernels: &[Instance],
) -> Result<Array<u32>> {
    let (stream, &[count, axes]) = (data.stream(), data.shape()) else { unreachable!() };
    let (len, mut level, mut rows) = (leaf_size << depth, 0, None::<Array<u32>>);
    while level < depth {
        let (nodes, run) = (1usize << level, len >> level);
        let current = || Pointer::or_null(rows.as_ref().map(Array::pointer));
        // SAFETY: each node with points gets a split with a valid axis, and only those splits are
        // read. Every key is written. The padding stays last in a sort, so the first `count`
        // entries are always rows of `data`.
        let reordered = unsafe {
            let splits = Array::<u64>::uninit(stream, [nodes, SPLIT_WORDS])?;
            let arguments =
                (data.pointer(), count, axes, current(), nodes, run, splits.pointer_mut()?);
            stream.launch(
                &*kernels[0].load(stream)?,
                Launch::new(nodes.div_ceil(4), 128),
                arguments,
            )?;

            let keys = Array::<f32>::uninit(stream, [nodes, run])?;
            let (from, to) = (splits.pointer(), keys.pointer_mut()?);
            let arguments =
                (data.pointer(), count, axes, current(), len as u32, run as u32, from, to);
            stream.launch(&*kernels[1].load(stream)?, Launch::over(len), arguments)?;

            let order = keys.argsort(1)?;
            drop(keys);
            let reordered = Array::uninit(stream, [count])?;
            let arguments =
                (current(), order.pointer(), count, run as u32, reordered.pointer_mut()?);
            stream.launch(&*kernels[2].load(stream)?, Launch::over(count), arguments)?;
            reordered
        };
        rows = Some(reordered);
        level += if run > LONG_RUN { 2 } else { 1 };
    }
    rows.map_or_else(|| Array::from_slice(stream, [count], &Vec::from_iter(0..count as u32)), Ok)
}

impl<T: Precision> KDTree<T> {
    /// Builds the tree of a contiguous matrix with at least one column and at most 2³¹ rows.
    /// `periods`, if given, has an element for each column.
    pub(super) fn build(data: &Array<T>, periods: Option<Array<f64>>) -> Result<Self> {
        let (stream, &[count, axes]) = (data.stream(), data.shape()) else { unreachable!() };
        let depth = count.div_ceil(MAX_LEAF_SIZE).next_power_of_two().ilog2();
        let leaf_size = count.div_ceil(1 << depth).max(1);
        let element = cpp_name(T::DTYPE);
        let kernels = [
            BUILD.instance("tree::choose_splits", &[&element]),
            BUILD.instance("tree::split_keys", &[&element]),
            BUILD.instance("tree::reorder", &[&"u32"]),
            BUILD.instance("tree::gather_points", &[&element]),
            BUILD.instance("tree::measure_boxes", &[&element]),
        ];
        let [.., gather, measure] = &kernels;
        let rows = compile_ahead(stream, &kernels, || arrange(data, depth, leaf_size, &kernels))?;

        let flaw = Array::<u64>::zeros(stream, [1])?;
        // SAFETY: `rows` holds valid rows of `data`, and every point is written. Each level's boxes
        // are written before the level above reads them. Node 0 stays unwritten, and nothing reads
        // it.
        let (points, boxes) = unsafe {
            let points = Array::uninit(stream, [count, axes])?;
            if count > 0 {
                let (to, noted) = (points.pointer_mut()?, flaw.pointer_mut()?);
                let periods = Pointer::or_null(periods.as_ref().map(Array::pointer));
                let arguments = (data.pointer(), count, axes, rows.pointer(), periods, to, noted);
                stream.launch(&*gather.load(stream)?, Launch::over(data.len()), arguments)?;
            }
            let (boxes, measure) =
                (Array::uninit(stream, [2 << depth, 2, axes])?, measure.load(stream)?);
            for level in (0..=depth).rev() {
                let (nodes, own) = (1usize << level, if level == depth { leaf_size } else { 0 });
                let arguments = (points.pointer(), count, axes, nodes, own, boxes.pointer_mut()?);
                stream.launch(&measure, Launch::over(nodes * axes), arguments)?;
            }
            (points, boxes)
        };
        let noted = flaw.item()? as usize;
        let or_outside = if periods.is_some() { ", or is outside the periodic box" } else { "" };
        ensure!(noted == 0, "point {} is not finite{or_outside}", count - noted);
        Ok(Self { points, rows, boxes, periods, depth, leaf_size })
    }
}
