//! How the stencil kernel covers an image, and how far it is specialised for the window.

use cuda_safe::{Result, Stream};
use smallvec::SmallVec;

use super::operation::Operation;
use super::table::{sum_type, total_type};
use super::window::{Extent, Window};
use crate::extend::shared_memory;
use crate::{DType, MAX_RANK};

pub(super) const WARPS: usize = 8;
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

/// How the kernel covers the image.
pub(super) struct Plan {
    pub(super) axes: SmallVec<[Axis; 4]>,
    /// Warps side by side, and a thread's rows and columns.
    tiling: [usize; 3],
    /// How many blocks should fit a multiprocessor, which limits a thread's registers.
    resident: usize,
    pub(super) sizes: String,
    /// Whether the window's size and members are compiled in.
    pub(super) is_fixed: bool,
    pub(super) shared_bytes: usize,
}

impl Plan {
    pub(super) fn new(
        mut axes: SmallVec<[Axis; 4]>,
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
        // The tiles for small images also suit one so narrow that it would leave larger ones mostly
        // empty.
        let padded = |across: usize, down: usize| {
            axes[0].size.next_multiple_of(across) * axes[1].size.next_multiple_of(down)
        };
        let is_narrow =
            axes[0].size <= 32 && padded(512 / staged, 4 * WARPS) >= 4 * padded(32, WARPS);
        let is_small = !is_fixed && (len <= SMALL_IMAGE || is_narrow);
        if is_small {
            axes.resize(axes.len().next_multiple_of(SMALL_RANK), Axis::SINGLE);
        }
        // A small image that is one long row leaves warps idle, which matters only under a wide
        // window.
        let is_row = axes[1].size < WARPS && axes[0].size > 256 && (!is_small || width > 256);
        let across = if is_row { WARPS } else { 1 };
        let columns = if is_small { 1 } else { 16 / staged };
        let has_totals = total_type(dtype, taps) != sum_type(dtype);
        let (mut rows, resident) = match operation {
            _ if is_small => (1, 4),
            Operation::Rank { .. } if is_fixed && taps > 27 => (1, 2),
            Operation::Rank { .. } if is_fixed && taps > 9 => (2, 4),
            _ if staged > 4 => (4, 2),
            _ if has_totals => (4, 3),
            _ if height > 8 && width == 1 => (8, if is_fixed { 4 } else { 2 }),
            _ => (4, if is_fixed { 4 } else { 3 }),
        };
        if across > 1 {
            rows = 1;
        }
        let bytes = |rows: usize| {
            let pitch = (32 * across * columns + width - 1).next_multiple_of(columns);
            planes * (WARPS / across * rows + height - 1) * pitch * staged
        };
        let budget = if planes > 1 { MODEST_SHARED_BYTES.min(shared_limit) } else { shared_limit };
        while rows > 1 && bytes(rows) > budget {
            rows /= 2;
        }
        let (tiling, shared_bytes) = ([across, rows, columns], bytes(rows));
        if shared_bytes > shared_limit {
            let (tiling, sizes) = ([across, 1, 1], "ndimage::Variable<false>".into());
            return Self { axes, tiling, resident, sizes, is_fixed: false, shared_bytes: 0 };
        }
        // With totals, runs of taps are summed first, so the direction of the runs affects the
        // rounding.
        let is_column = width == 1 && (!is_small || has_totals);
        let sizes = match is_fixed {
            true => format!("ndimage::Fixed<{planes}, {height}, {width}>"),
            false => format!("ndimage::Variable<true, {is_column}>"),
        };
        Self { axes, tiling, resident, sizes, is_fixed, shared_bytes }
    }

    /// The plan's `Tiling` type in `stencil.cu`.
    pub(super) fn tiling(&self) -> String {
        let [across, rows, columns] = self.tiling;
        format!("ndimage::Tiling<{across}, {rows}, {columns}, {}>", self.resident)
    }

    pub(super) fn blocks(&self) -> usize {
        let [across, rows, columns] = self.tiling;
        let steps = [32 * across * columns, WARPS / across * rows].into_iter().chain([1; MAX_RANK]);
        self.axes.iter().zip(steps).map(|(axis, step)| axis.size.div_ceil(step)).product()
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
