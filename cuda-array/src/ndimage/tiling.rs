//! How the stencil kernel covers an image, and how far it is specialised for the window.

use cuda_safe::{Result, Stream};
use smallvec::SmallVec;

use super::operation::Operation;
use super::table::{sum_type, total_type};
use super::window::{Extent, Window};
use crate::DType;
use crate::extend::shared_memory;

const WARPS: usize = 8;
pub(super) const THREADS: usize = 32 * WARPS;
/// Up to this many elements the launch takes about as long as the work. One kernel, which is quick
/// to compile, then serves every window and every rank up to `SMALL_RANK`.
const SMALL_IMAGE: usize = 1 << 18;
const SMALL_RANK: usize = 4;
/// From this many elements, a kernel for the window's size and members pays.
const LARGE_IMAGE: usize = 1 << 22;
/// For rank filters it pays sooner, since a merging network does a tenth of the work of the general
/// search.
const LARGE_RANKED_IMAGE: usize = (1 << 17) + 1;
/// No larger window gets a kernel of its own, which would take many seconds to compile.
const MAX_FIXED_TAPS: usize = 81;
/// The most static shared memory that the kernel declares.
const STATIC_SHARED_BYTES: usize = 4096;
/// A tile of several planes is kept within this size, so that several blocks fit a multiprocessor.
const MODEST_SHARED_BYTES: usize = 44 << 10;
/// Innermost axes with fewer elements than this, such as colours, would leave most lanes idle.
const NARROW: usize = 16;
/// Above this height, a wide tile under a window of one column would be mostly halo.
const TALL: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) size: usize,
    pub(super) stride: isize,
    pub(super) output_stride: usize,
    pub(super) extent: Extent,
}

impl Axis {
    /// An axis of size 1, to pad an image that has fewer axes than its kernel.
    const SINGLE: Self = Self { size: 1, stride: 0, output_stride: 0, extent: Extent::POINT };
}

/// The kernel's axes: x, y, and the outer ones from the inside out. The axes that the window spans
/// keep their relative order, so the order of the taps does not change.
pub(super) fn kernel_axes(
    shape: &[usize],
    strides: &[isize],
    window: &Window,
) -> SmallVec<[Axis; 4]> {
    let (mut axes, mut output_stride) = (SmallVec::<[Axis; 4]>::new(), 1);
    for ((&size, &stride), &extent) in shape.iter().zip(strides).zip(&window.extents).rev() {
        match axes.last_mut() {
            _ if size == 1 && extent.size == 1 => {}
            Some(inner)
                if (inner.extent.size, extent.size) == (1, 1)
                    && inner.stride.checked_mul(inner.size as isize) == Some(stride) =>
            {
                inner.size *= size;
            }
            _ => axes.push(Axis { size, stride, output_stride, extent }),
        }
        output_stride *= size;
    }
    axes.resize(axes.len().max(2), Axis::SINGLE);
    if let Some(spanned) = (1..axes.len()).find(|&axis| axes[axis].extent.size > 1) {
        axes[1..=spanned].rotate_right(1);
    }
    axes
}

/// A block's share of the image. Each of its numbers is along x, y and the first outer axis.
#[derive(Clone, Copy)]
struct Tile {
    threads: [usize; 3],
    /// The outputs of one thread.
    patch: [usize; 3],
}

impl Tile {
    fn len(&self, axis: usize) -> usize {
        if axis < 3 { self.threads[axis] * self.patch[axis] } else { 1 }
    }

    fn counts(self, axes: &[Axis]) -> impl Iterator<Item = usize> {
        axes.iter().enumerate().map(move |(i, axis)| axis.size.div_ceil(self.len(i)))
    }

    /// How many lines are staged, and their pitch.
    fn staged(&self, axes: &[Axis]) -> [usize; 2] {
        let reach = |i: usize| self.len(i) + axes[i].extent.size - 1;
        [(1..axes.len()).map(reach).product(), reach(0).next_multiple_of(self.patch[0])]
    }

    fn bytes(&self, axes: &[Axis], staged: usize) -> usize {
        self.staged(axes).iter().product::<usize>() * staged
    }

    /// The shared memory of `fitted_stencil`, which also keeps an offset for each line.
    fn fitted_bytes(&self, axes: &[Axis], staged: usize) -> usize {
        self.bytes(axes, staged).next_multiple_of(8) + 8 * self.staged(axes)[0]
    }

    /// The tile of such patches that needs the fewest instructions, by a rough count. `None` if
    /// shared memory holds none.
    fn fitted(axes: &[Axis], patch: [usize; 3], staged: usize, limit: usize) -> Option<Self> {
        const PER_THREAD: usize = 200;
        const PER_TAP: usize = 2;
        const PER_STAGED: usize = 12;
        // This also stands for the sectors that a short line uses only in part.
        const PER_LINE: usize = 100;
        let taps: usize = axes.iter().map(|axis| axis.extent.size).product();
        let patches = [0, 1, 2].map(|i| axes[i].size.div_ceil(patch[i]));
        let evenly = |i: usize, most: usize| patches[i].div_ceil(patches[i].div_ceil(most));
        // Powers of two, up to the first that covers the axis.
        let limits = |i: usize, least: usize, most: usize| {
            let next = move |&last: &usize| (last < patches[i].min(most)).then_some(2 * last);
            std::iter::successors(Some(least), next).map(move |limit| limit.min(most))
        };
        let is_flat = axes[3..].iter().any(|axis| axis.extent.size > 1);
        let tiles = limits(0, 8, THREADS).flat_map(|most| {
            // Tiles that start at whole cache lines are worth a few idle threads.
            let across = if patches[0] >= 8 * most { most } else { evenly(0, most) };
            limits(2, 1, if is_flat { 1 } else { THREADS / across }).map(move |most| {
                let deep = evenly(2, most);
                Self { threads: [across, evenly(1, THREADS / (across * deep)), deep], patch }
            })
        });
        let cost = |tile: &Self| {
            let ([lines, pitch], busy) =
                (tile.staged(axes), tile.threads.iter().product::<usize>());
            let each = THREADS * PER_THREAD
                + busy.next_multiple_of(32) * patch[0] * patch[1] * taps * PER_TAP
                + lines * (pitch * PER_STAGED + PER_LINE);
            // A larger tile leaves a multiprocessor too few blocks to hide their waits.
            let crowding = tile.fitted_bytes(axes, staged).max(MODEST_SHARED_BYTES);
            tile.counts(axes).product::<usize>() as u128 * each as u128 * crowding as u128
        };
        tiles.filter(|tile| tile.fitted_bytes(axes, staged) <= limit).min_by_key(cost)
    }
}

/// How the kernel covers the image.
pub(super) struct Plan {
    pub(super) axes: SmallVec<[Axis; 4]>,
    tile: Tile,
    /// Whether the tile is for `fitted_stencil`.
    is_fitted: bool,
    /// How many blocks should fit a multiprocessor, which limits a thread's registers.
    resident: usize,
    pub(super) sizes: String,
    /// Whether the window's size and members are compiled in.
    pub(super) is_fixed: bool,
    pub(super) shared_bytes: usize,
}

impl Plan {
    pub(super) fn new(
        axes: SmallVec<[Axis; 4]>,
        operation: &Operation<'_>,
        dtype: DType,
        shared_limit: usize,
    ) -> Self {
        let (width, height) = (axes[0].extent.size, axes[1].extent.size);
        let planes: usize = axes[2..].iter().map(|axis| axis.extent.size).product();
        let (taps, staged) = (planes * height * width, operation.staged_size(dtype));
        let len: usize = axes.iter().map(|axis| axis.size).product();
        let is_rank = matches!(operation, Operation::Rank { .. });
        let is_fixed =
            taps <= MAX_FIXED_TAPS && len >= if is_rank { LARGE_RANKED_IMAGE } else { LARGE_IMAGE };
        let is_small = !is_fixed && len <= SMALL_IMAGE;
        let has_totals = total_type(dtype, taps) != sum_type(dtype);
        // With totals, runs of taps are summed first, so the direction of the runs affects the
        // rounding.
        let is_column = width == 1 && (!is_small || has_totals);
        let sizes = match is_fixed {
            true => format!("ndimage::Fixed<{planes}, {height}, {width}>"),
            false => format!("ndimage::Variable<true, {is_column}>"),
        };
        let (rows, resident) = match operation {
            Operation::Rank { .. } if is_fixed && taps > 27 => (1, 2),
            Operation::Rank { .. } if is_fixed && taps > 9 => (2, 4),
            _ if staged > 4 => (4, 2),
            _ if !is_fixed && operation.halves(dtype) => (2, 3),
            _ if has_totals => (4, 3),
            _ if height > 8 && width == 1 => (8, if is_fixed { 4 } else { 2 }),
            _ => (4, if is_fixed { 4 } else { 3 }),
        };
        let (is_row, columns) = (axes[1].size < WARPS && axes[0].size > 256, 16 / staged);
        let mut wide = match is_row {
            true => Tile { threads: [THREADS, 1, 1], patch: [columns, 1, 1] },
            false => Tile { threads: [32, WARPS, 1], patch: [columns, rows, 1] },
        };
        let budget = if planes > 1 { MODEST_SHARED_BYTES.min(shared_limit) } else { shared_limit };
        while wide.patch[1] > 1 && wide.bytes(&axes, staged) > budget {
            wide.patch[1] /= 2;
        }
        let shared_bytes = wide.bytes(&axes, staged);

        let covered =
            wide.counts(&axes).product::<usize>() as f64 * (wide.len(0) * wide.len(1)) as f64;
        let is_tall = width == 1 && height > TALL && axes[1].size > TALL;
        // A wide tile has one plane, so it would load each plane under a deep window anew.
        let is_deep = planes > 1 && height * width > 1 && !is_fixed;
        if is_small || is_tall || is_deep || covered > 1.6 * len as f64 || shared_bytes > budget {
            let (patch, resident) = match operation {
                // The search is long, so a small image needs all the threads that it can use.
                Operation::Rank { .. } if is_small => ([1, 1, 1], 4),
                _ if is_small => ([columns, 1, 1], 4),
                _ if is_tall => ([columns, rows, 1], resident.max(3)),
                _ if staged > 4 && !is_rank => ([columns, rows, 1], 3),
                _ => ([columns, rows.min(2), 1], resident.max(if is_rank { 2 } else { 3 })),
            };
            let mut axes = axes.clone();
            axes.resize(axes.len().next_multiple_of(SMALL_RANK), Axis::SINGLE);
            if let Some(tile) = Tile::fitted(&axes, patch, staged, shared_limit) {
                let shared_bytes = tile.fitted_bytes(&axes, staged);
                return Self {
                    axes,
                    tile,
                    is_fitted: true,
                    resident,
                    sizes,
                    is_fixed,
                    shared_bytes,
                };
            }
        }
        let plan =
            Self { axes, tile: wide, is_fitted: false, resident, sizes, is_fixed, shared_bytes };
        if shared_bytes <= shared_limit {
            return plan;
        }
        let (tile, sizes) = (Tile { patch: [1; 3], ..wide }, "ndimage::Variable<false>".into());
        Self { tile, sizes, is_fixed: false, shared_bytes: 0, ..plan }
    }

    /// The plan's kernel in `stencil.cu`, and the type of its tile.
    pub(super) fn kernel(&self) -> (&'static str, String) {
        let (Tile { threads, patch: [columns, rows, _] }, resident) = (self.tile, self.resident);
        if self.is_fitted {
            return (
                "ndimage::fitted_stencil",
                format!("ndimage::Fitted<{rows}, {columns}, {resident}>"),
            );
        }
        let across = threads[0] / 32;
        ("ndimage::stencil", format!("ndimage::Tiling<{across}, {rows}, {columns}, {resident}>"))
    }

    /// The last argument of `fitted_stencil`, if that is the kernel.
    pub(super) fn fitted_threads(&self) -> Option<[u32; 3]> {
        self.is_fitted.then(|| self.tile.threads.map(|count| count as u32))
    }

    /// The number of tiles along each axis.
    pub(super) fn tiles(&self) -> impl Iterator<Item = usize> {
        self.tile.counts(&self.axes)
    }
}

pub(super) fn shared_limit(stream: &Stream) -> Result<usize> {
    Ok(shared_memory(stream)? - STATIC_SHARED_BYTES)
}

/// How many of the last axes are better moved to the front.
pub(super) fn narrow_axes(shape: &[usize], window: &Window) -> usize {
    let wide = (0..shape.len()).rfind(|&axis| shape[axis..].iter().product::<usize>() >= NARROW);
    let Some(wide) = wide.filter(|&axis| shape[axis] >= 4 * NARROW) else { return 0 };
    let spans = |extents: &[Extent]| extents.iter().any(|extent| extent.size > 1);
    let (front, back) = window.extents.split_at(wide + 1);
    if spans(front) && spans(back) { 0 } else { back.len() }
}
