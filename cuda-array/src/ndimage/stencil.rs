//! Plans and launches the kernel that every filter runs on.

use cuda_safe::{DeviceAttribute, Launch, Result, Stream};
use smallvec::SmallVec;

use super::Mode;
use super::table::{Table, sum_type, total_type, weight_type};
use super::window::{Extent, Window};
use crate::compile::cuda_file;
use crate::error::ensure;
use crate::routine::Routines;
use crate::{Array, DType, Element, MAX_RANK};

static STENCIL: Routines = Routines(&[
    cuda_file!("stencil.cu" in "kernels"),
    cuda_file!("boundary.cuh" in "kernels"),
    cuda_file!("operations.cuh" in "kernels"),
    cuda_file!("selection.cuh" in "kernels"),
    cuda_file!("keys.cuh" in "../sort"),
]);

const WARPS: usize = 8;
/// Windows up to this many taps are compiled for their size, and for their members as a mask.
/// Past it, that takes many seconds.
const MAX_FIXED_TAPS: usize = 81;
/// What the kernel itself declares, at most.
const STATIC_SHARED_BYTES: usize = 4096;
/// A tile of several planes is kept within this, so that several blocks fit a multiprocessor.
const MODEST_SHARED_BYTES: usize = 44 << 10;
/// Innermost axes with fewer elements than this, such as colours, would leave most lanes idle.
const NARROW: usize = 16;

/// What to make of each window. Tables and members have an entry for each tap, in row-major order.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operation<'a> {
    /// The weights are of [`sum_type`] if complex, and else of [`weight_type`]. `is_line` is for a
    /// window along one axis, with the arithmetic of `correlate1d`.
    Correlate {
        weights: &'a Table,
        is_complex: bool,
        is_line: bool,
    },
    Mean,
    /// The heights are of [`sum_type`].
    Relief {
        heights: &'a Table,
        greatest: bool,
    },
    Extremum {
        members: Option<&'a [bool]>,
        greatest: bool,
    },
    /// The rank is below the number of members.
    Rank {
        members: Option<&'a [bool]>,
        rank: usize,
    },
}

impl<'a> Operation<'a> {
    fn members(self) -> Option<&'a [bool]> {
        match self {
            Self::Extremum { members, .. } | Self::Rank { members, .. } => members,
            _ => None,
        }
    }

    fn staged_size(self, dtype: DType) -> usize {
        match self {
            Self::Extremum { .. } | Self::Rank { .. } => dtype.size().max(4),
            _ => sum_type(dtype).size(),
        }
    }

    /// Its type in `operations.cuh`.
    fn cpp(self, dtype: DType, taps: usize, is_fixed: bool) -> String {
        let [element, sum, real] = [dtype, sum_type(dtype), weight_type(dtype)].map(DType::cpp);
        let total = total_type(dtype, taps);
        let (divisor, total) = (weight_type(total).cpp(), total.cpp());
        let members = match self.members() {
            None => "ndimage::Every".into(),
            Some(members) if is_fixed => {
                let mask = members.iter().rev().fold(0, |mask, &has| mask << 1 | u128::from(has));
                format!("ndimage::Masked<{}ull, {}ull>", mask as u64, mask >> 64)
            }
            Some(_) => "ndimage::Listed".into(),
        };
        let name = match self {
            Self::Correlate { is_line: true, .. } if sum_type(dtype) == DType::F64 => {
                format!("CorrelateLine<{element}>")
            }
            Self::Correlate { is_complex, is_line, .. } => {
                let weight = if is_complex { sum } else { real };
                format!("Correlate<{element}, {sum}, {total}, {weight}, {}>", !is_line)
            }
            Self::Mean => format!("Mean<{element}, {sum}, {total}, {divisor}>"),
            Self::Relief { greatest, .. } => format!("Relief<{element}, {sum}, {greatest}>"),
            Self::Extremum { greatest, .. } => {
                format!("Extremum<{element}, {members}, {greatest}>")
            }
            Self::Rank { rank, .. } if is_fixed => {
                format!("RankByNetwork<{element}, {members}, {rank}>")
            }
            Self::Rank { .. } => format!("RankByBits<{element}, {members}>"),
        };
        format!("ndimage::{name}")
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    stride: isize,
    output_stride: usize,
    extent: Extent,
}

/// The kernel's axes: x, y, and the outer ones from the inside out. Those that the window spans
/// keep their order, and so its taps keep theirs.
fn kernel_axes(shape: &[usize], strides: &[isize], window: &Window) -> SmallVec<[Axis; 4]> {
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
    while axes.len() < 2 {
        let extent = Extent { size: 1, before: 0, mode: Mode::Nearest };
        axes.push(Axis { size: 1, stride: 0, output_stride: 0, extent });
    }
    if let Some(spanned) = (1..axes.len()).find(|&axis| axes[axis].extent.size > 1) {
        axes[1..=spanned].rotate_right(1);
    }
    axes
}

/// How the kernel covers the image.
struct Plan {
    /// Warps side by side, and a thread's rows and columns.
    tiling: [usize; 3],
    /// How many blocks should fit a multiprocessor, which limits a thread's registers.
    resident: usize,
    sizes: String,
    is_fixed: bool,
    shared_bytes: usize,
}

impl Plan {
    fn new(axes: &[Axis], operation: Operation<'_>, dtype: DType, shared_limit: usize) -> Self {
        let (width, height) = (axes[0].extent.size, axes[1].extent.size);
        let planes: usize = axes[2..].iter().map(|axis| axis.extent.size).product();
        let (taps, staged) = (planes * height * width, operation.staged_size(dtype));
        let is_fixed = taps <= MAX_FIXED_TAPS;
        let across = if axes[1].size < WARPS && axes[0].size > 256 { WARPS } else { 1 };
        let columns = 16 / staged;
        let (mut rows, resident) = match operation {
            Operation::Rank { .. } if is_fixed && taps > 27 => (1, 2),
            Operation::Rank { .. } if is_fixed && taps > 9 => (2, 4),
            _ if staged > 4 => (4, 2),
            _ if total_type(dtype, taps) != sum_type(dtype) => (4, 3),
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
        if bytes(rows) > shared_limit {
            let sizes = "ndimage::Variable<false>".into();
            return Self {
                tiling: [across, 1, 1],
                resident,
                sizes,
                is_fixed: false,
                shared_bytes: 0,
            };
        }
        let sizes = match is_fixed {
            true => format!("ndimage::Fixed<{planes}, {height}, {width}>"),
            false => "ndimage::Variable<true>".into(),
        };
        Self {
            tiling: [across, rows, columns],
            resident,
            sizes,
            is_fixed,
            shared_bytes: bytes(rows),
        }
    }

    fn blocks(&self, axes: &[Axis]) -> usize {
        let [across, rows, columns] = self.tiling;
        let steps = [32 * across * columns, WARPS / across * rows].into_iter().chain([1; MAX_RANK]);
        axes.iter().zip(steps).map(|(axis, step)| axis.size.div_ceil(step)).product()
    }
}

fn shared_limit(stream: &Stream) -> Result<usize> {
    struct Limit(usize);
    let ask = || stream.device().attribute(DeviceAttribute::MaxSharedMemoryPerBlockOptin);
    Ok(stream.context().local(|| Ok(Limit(ask()? as usize - STATIC_SHARED_BYTES)))?.0)
}

/// How many of the last axes are better moved to the front.
fn narrow_axes(shape: &[usize], window: &Window) -> usize {
    let wide = (0..shape.len()).rfind(|&axis| shape[axis..].iter().product::<usize>() >= NARROW);
    let Some(wide) = wide.filter(|&axis| shape[axis] >= 4 * NARROW) else { return 0 };
    let spans = |extents: &[Extent]| extents.iter().any(|extent| extent.size > 1);
    let (front, back) = window.extents.split_at(wide + 1);
    if spans(front) && spans(back) { 0 } else { back.len() }
}

impl Operation<'_> {
    /// The filtered image, whose axes may lie in any order in memory.
    pub(super) fn run<T: Element>(self, image: &Array<T>, window: &Window) -> Result<Array<T>> {
        window.taps()?;
        if image.is_empty() {
            return Ok(image.view());
        }
        let moved = narrow_axes(image.shape(), window);
        if moved == 0 {
            return self.launch(image, window);
        }
        let rotated =
            |by| (0..image.ndim()).cycle().skip(by).take(image.ndim()).collect::<Vec<_>>();
        let mut window = window.clone();
        window.extents.rotate_right(moved);
        self.launch(&image.transpose(rotated(image.ndim() - moved))?, &window)?
            .transpose(rotated(moved))
    }

    fn launch<T: Element>(self, image: &Array<T>, window: &Window) -> Result<Array<T>> {
        let axes = kernel_axes(image.shape(), image.strides(), window);
        if axes[0].size > 1 && axes[0].stride.unsigned_abs() > 1 {
            // A copy is quicker than loads that are not coalesced.
            return self.launch(&image.to_contiguous()?, window);
        }
        let stream = image.stream();
        let plan = Plan::new(&axes, self, T::DTYPE, shared_limit(stream)?);
        let blocks = plan.blocks(&axes);
        ensure!(i32::try_from(blocks).is_ok(), "{blocks} tiles are more than one launch takes");
        let [across, rows, columns] = plan.tiling;
        let tiling = format!("ndimage::Tiling<{across}, {rows}, {columns}, {}>", plan.resident);
        let operation = self.cpp(T::DTYPE, window.taps()?, plan.is_fixed);
        let kernel = STENCIL.kernel(
            stream,
            "ndimage::stencil",
            &[&operation, &axes.len(), &tiling, &plan.sizes],
        )?;

        let mut packed = [[0; 6]; MAX_RANK];
        for (packed, &Axis { size, stride, output_stride, extent }) in packed.iter_mut().zip(&axes)
        {
            let Extent { size: window, before, mode } = extent;
            *packed = [size, stride as usize, output_stride, window, before, mode as usize];
        }
        let listed = self.members().filter(|_| !plan.is_fixed);
        let listed = listed.map(|members| Table::new(stream, members)).transpose()?;
        let (table, rank) = match self {
            Self::Correlate { weights: table, .. } | Self::Relief { heights: table, .. } => {
                (Some(table), 0)
            }
            Self::Rank { rank, .. } => (listed.as_ref(), rank as u32),
            _ => (listed.as_ref(), 0),
        };
        let launch = Launch::new(blocks, 32 * WARPS).shared_memory(plan.shared_bytes);
        // SAFETY: the tiles cover the output, which has the image's shape. Every index into the image
        // is folded into its axis, a table has an entry for each tap, and the plan's shared memory
        // holds a tile. An operation without a table does not read the pointer that stands for it.
        unsafe {
            let output = Array::uninit(stream, image.shape())?;
            let table = table.map_or_else(|| image.pointer(), Table::pointer);
            let arguments =
                (image.pointer(), output.pointer_mut()?, packed, table, window.cval, rank);
            stream.launch(&kernel, launch, arguments)?;
            Ok(output)
        }
    }

    /// Runs it along each of the window's axes in turn.
    pub(super) fn run_separably<T: Element>(
        self,
        image: &Array<T>,
        window: &Window,
    ) -> Result<Array<T>> {
        window.separated().try_fold(image.view(), |image, line| self.run(&image, &line))
    }
}
