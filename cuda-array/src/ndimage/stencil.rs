//! Launches the kernel that every filter runs on.

#![allow(unsafe_code)]

use bytemuck::NoUninit;
use cuda_safe::{Launch, Result, Stream};
use smallvec::SmallVec;

use super::operation::{MAX_FLAGS, Operation, mask_of};
use super::table::Table;
use super::tiling::{Axis, Plan, THREADS, kernel_axes, narrow_axes, shared_limit};
use super::window::{Extent, Window};
use crate::extend::{Header, Instance, compile_ahead, ensure, header};
use crate::{Array, DType, Element, MAX_RANK};

static STENCIL: Header = header!("stencil.cu" in "kernels"; header!("boundary.cuh" in "kernels"), header!("operations.cuh" in "kernels"), header!("selection.cuh" in "kernels"));

/// Up to this many elements, counted with the gaps between them, loads that are not coalesced take
/// less time than the launch of a copy.
const FEW_WITH_GAPS: usize = 1 << 20;

/// As in `stencil.cu`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct StencilAxis {
    size: usize,
    stride: isize,
    output_stride: usize,
    window: u32,
    before: u32,
    mode: u32,
    tiles: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct StencilAxes([StencilAxis; MAX_RANK]);

// SAFETY: an axis has three 64-bit integers and then four of 32 bits, so there is no padding.
unsafe impl NoUninit for StencilAxes {}

/// One launch of a filter.
#[derive(Debug)]
pub(super) struct Pass<'a> {
    pub(super) operation: Operation<'a>,
    pub(super) window: Window,
}

/// The image after each of `passes` in turn.
pub(super) fn run_in_turn<T: Element>(image: &Array<T>, passes: &[Pass<'_>]) -> Result<Array<T>> {
    // This thread compiles the first kernel.
    with_kernels_of(image, passes.iter().skip(1), || {
        passes.iter().try_fold(image.view(), |image, pass| pass.run(&image))
    })
}

/// Runs `work`, while the kernels that `passes` need for an image like `image` compile.
pub(super) fn with_kernels_of<'a, T: Element, R>(
    image: &Array<T>,
    passes: impl IntoIterator<Item = &'a Pass<'a>>,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let passes = passes.into_iter().filter(|_| !image.is_empty());
    let kernels = passes.map(|pass| pass.usual_kernel(image.stream(), T::DTYPE, image.shape()));
    compile_ahead(image.stream(), &kernels.collect::<Result<Vec<_>>>()?, work)
}

impl Pass<'_> {
    /// The filtered image, whose axes may lie in any order in memory.
    pub(super) fn run<T: Element>(&self, image: &Array<T>) -> Result<Array<T>> {
        self.window.taps()?;
        if image.is_empty() {
            return Ok(image.view());
        }
        let (moved, window) = self.narrow_axes_first(image.shape());
        if moved == 0 {
            return self.launch(image, &window);
        }
        let rotated =
            |by| (0..image.ndim()).cycle().skip(by).take(image.ndim()).collect::<Vec<_>>();
        self.launch(&image.transpose(rotated(image.ndim() - moved))?, &window)?
            .transpose(rotated(moved))
    }

    /// How many of the last axes move to the front, and the window after that.
    fn narrow_axes_first(&self, shape: &[usize]) -> (usize, Window) {
        let (moved, mut window) = (narrow_axes(shape, &self.window), self.window.clone());
        window.extents.rotate_right(moved);
        (moved, window)
    }

    /// The kernel that this pass needs for an image in the layout that an earlier pass leaves.
    fn usual_kernel(&self, stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Instance> {
        self.window.taps()?;
        let ((moved, window), mut shape) = (self.narrow_axes_first(shape), shape.to_vec());
        shape.rotate_right(moved);
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        let strides: SmallVec<[isize; 4]> = (0..shape.len()).map(stride).collect();
        let axes = kernel_axes(&shape, &strides, &window);
        self.kernel(&Plan::new(axes, &self.operation, dtype, shared_limit(stream)?), dtype)
    }

    fn kernel(&self, plan: &Plan, dtype: DType) -> Result<Instance> {
        let operation = self.operation.cpp(dtype, self.window.taps()?, plan.is_fixed);
        let ((name, tile), rank) = (plan.kernel(), plan.axes.len());
        Ok(STENCIL.instance(name, &[&operation, &rank, &tile, &plan.sizes]))
    }

    fn launch<T: Element>(&self, image: &Array<T>, window: &Window) -> Result<Array<T>> {
        let axes = kernel_axes(image.shape(), image.strides(), window);
        // A gap wider than a sector wastes no more than the sector.
        let step = axes[0].stride.unsigned_abs().min(8);
        if axes[0].size > 1 && step > 1 && image.len() > FEW_WITH_GAPS / step {
            return self.launch(&image.to_contiguous()?, window);
        }
        let stream = image.stream();
        let plan = Plan::new(axes, &self.operation, T::DTYPE, shared_limit(stream)?);
        let blocks: usize = plan.tiles().product();
        ensure!(i32::try_from(blocks).is_ok(), "{blocks} tiles are more than one launch takes");
        let kernel = self.kernel(&plan, T::DTYPE)?.load(stream)?;

        let mut packed = StencilAxes([StencilAxis::default(); MAX_RANK]);
        for ((packed, axis), tiles) in packed.0.iter_mut().zip(&plan.axes).zip(plan.tiles()) {
            let Axis { size, stride, output_stride, extent } = *axis;
            let Extent { size: window, before, mode } = extent;
            let [window, before, mode, tiles] =
                [window, before, mode as usize, tiles].map(|n| n as u32);
            *packed = StencilAxis { size, stride, output_stride, window, before, mode, tiles };
        }
        let (flags, listed) = match self.operation.members().filter(|_| !plan.is_fixed) {
            Some(members) if members.len() > MAX_FLAGS => (0, Some(Table::new(stream, members)?)),
            members => (members.map_or(0, mask_of) as u64, None),
        };
        let (table, rank) = match &self.operation {
            Operation::Correlate { weights: table, .. }
            | Operation::Relief { heights: table, .. } => (Some(table), 0),
            Operation::Rank { rank, .. } => (listed.as_ref(), *rank as u64),
            _ => (listed.as_ref(), 0),
        };
        let launch = Launch::new(blocks, THREADS).shared_memory(plan.shared_bytes);
        // SAFETY: the tiles cover the output, which has the image's shape. Every index into the
        // image is folded into its axis, a table has an entry for each tap, and the plan's shared
        // memory holds a tile. An operation without a table never reads the placeholder pointer
        // that it gets.
        unsafe {
            let output = Array::uninit(stream, image.shape())?;
            let table = table.map_or_else(|| image.pointer(), Table::pointer);
            let (from, to, cval, choice) =
                (image.pointer(), output.pointer_mut()?, window.cval, [flags, rank]);
            match plan.fitted_threads() {
                Some(threads) => {
                    stream.launch(&kernel, launch, (from, to, packed, table, cval, choice, threads))
                }
                None => stream.launch(&kernel, launch, (from, to, packed, table, cval, choice)),
            }?;
            Ok(output)
        }
    }
}
