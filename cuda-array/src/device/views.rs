//! Grids, windows and accumulators, as a `#[device]` function sees them when it runs on the CPU.

use std::ops::Index;

use cuda_safe::Result;

use super::Value;
use crate::error::ensure;
use crate::layout::checked_len;
use crate::{Complex, DType, Number, host};

/// A whole array of `N` axes, which a function reads by index: `image[[row, column]]`.
///
/// On the GPU, a parameter `&Grid<V, N>` is given an array, or [`rows`](super::rows) of one. This
/// type holds the values when the function runs on the CPU.
///
/// ```
/// # use cuda_array::{device, device::Grid};
/// #[device]
/// fn corner(image: &Grid<u8, 2>) -> u8 {
///     image[[image.shape()[0] - 1, 0]]
/// }
///
/// assert_eq!(corner(&Grid::new([2, 2], vec![1, 2, 3, 4])?), 3);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Grid<V, const N: usize> {
    shape: [usize; N],
    values: Vec<V>,
}

fn offset<const N: usize>(index: [usize; N], shape: [usize; N]) -> usize {
    index.into_iter().zip(shape).enumerate().fold(0, |offset, (axis, (index, size))| {
        assert!(index < size, "index {index} is out of bounds for axis {axis} of size {size}");
        offset * size + index
    })
}

impl<V: Value, const N: usize> Grid<V, N> {
    /// A grid with `values` in row-major order.
    ///
    /// # Errors
    /// If `values` do not fill `shape`.
    pub fn new(shape: [usize; N], values: Vec<V>) -> Result<Self> {
        ensure!(
            checked_len(&shape)? == values.len(),
            "{} values do not fill shape {shape:?}",
            values.len()
        );
        Ok(Self { shape, values })
    }

    /// The size of each axis. Also available on the GPU.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }
}

impl<V, const N: usize> Index<[usize; N]> for Grid<V, N> {
    type Output = V;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &V {
        &self.values[offset(index, self.shape)]
    }
}

/// What a [`Window`] finds past the ends of `a b c`. The names are those of `scipy.ndimage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Border<V> {
    /// `b a | a b c | c b`
    Reflect,
    /// `c b | a b c | b a`
    Mirror,
    /// `a a | a b c | c c`
    Nearest,
    /// `b c | a b c | a b`
    Wrap,
    /// `k k | a b c | k k`
    Constant(V),
}

impl<V> Border<V> {
    pub(super) fn map<W>(self, change: impl FnOnce(V) -> W) -> Border<W> {
        match self {
            Self::Reflect => Border::Reflect,
            Self::Mirror => Border::Mirror,
            Self::Nearest => Border::Nearest,
            Self::Wrap => Border::Wrap,
            Self::Constant(value) => Border::Constant(change(value)),
        }
    }
}

/// The neighbours of a point, indexed by their offsets from it: `cells[[-1, 0]]` is the element
/// above. No offset is out of bounds.
///
/// On the GPU, a parameter `&Window<V, N>` is given a [`window`](super::window()). This type holds
/// the values when the function runs on the CPU.
///
/// ```
/// # use cuda_array::{device, device::{Border, Grid, Window}};
/// #[device]
/// fn slope(u: &Window<f32, 1>) -> f32 {
///     u[[1]] - u[[0]]
/// }
///
/// let mut u = Window::new(Grid::new([3], vec![1.0, 2.0, 4.0])?, Border::Wrap)?;
/// assert_eq!(slope(u.at([2])), -3.0);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Window<V, const N: usize> {
    grid: Grid<V, N>,
    border: Border<V>,
    position: [usize; N],
}

impl<V: Value, const N: usize> Window<V, N> {
    /// A window centred on the first element of `grid`.
    ///
    /// # Errors
    /// If `grid` is empty.
    pub fn new(grid: Grid<V, N>, border: Border<V>) -> Result<Self> {
        ensure!(
            !grid.values.is_empty(),
            "a window needs a point, and shape {:?} has none",
            grid.shape
        );
        Ok(Self { grid, border, position: [0; N] })
    }

    /// Moves the window to `position`, and returns it for use as an argument.
    ///
    /// # Panics
    /// If `position` is outside the grid.
    #[track_caller]
    pub fn at(&mut self, position: [usize; N]) -> &Self {
        offset(position, self.grid.shape);
        self.position = position;
        self
    }

    /// The index of the window's centre. Also available on the GPU.
    pub fn position(&self) -> [usize; N] {
        self.position
    }

    /// The size of each axis of the whole array. Also available on the GPU.
    pub fn shape(&self) -> [usize; N] {
        self.grid.shape
    }
}

impl<V, const N: usize> Index<[isize; N]> for Window<V, N> {
    type Output = V;

    fn index(&self, offsets: [isize; N]) -> &V {
        let mut index = [0; N];
        for axis in 0..N {
            let (at, size) = (
                self.position[axis] as i128 + offsets[axis] as i128,
                self.grid.shape[axis] as i128,
            );
            let folded =
                |period: i128, turn: i128| at.rem_euclid(period).min(turn - at.rem_euclid(period));
            index[axis] = match &self.border {
                Border::Constant(value) if !(0..size).contains(&at) => return value,
                Border::Reflect => folded(2 * size, 2 * size - 1),
                Border::Mirror => folded((2 * size - 2).max(1), 2 * size - 2),
                Border::Wrap => at.rem_euclid(size),
                _ => at.clamp(0, size - 1),
            } as usize;
        }
        &self.grid[index]
    }
}

/// An array of `N` axes that a function adds to, and cannot read.
///
/// To run a function with a parameter `&mut Accumulator<T, N>` on the GPU, call its `accumulate`.
/// The sums there have the same bits in any order of the threads. Integers wrap. Floats are added
/// in fixed point, with more digits than their type has, and rounded once. On the CPU, this type
/// adds floats in `f64`.
#[derive(Clone, Debug)]
pub struct Accumulator<T, const N: usize> {
    shape: [usize; N],
    /// The bits of an integer, or those of two `f64`.
    sums: Vec<[u64; 2]>,
    element: std::marker::PhantomData<T>,
}

impl<T: Number, const N: usize> Accumulator<T, N> {
    const IS_WHOLE: bool = T::DTYPE.epsilon() == 0.0;

    /// An accumulator of zeros.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn new(shape: [usize; N]) -> Result<Self> {
        Ok(Self {
            shape,
            sums: host::filled([0; 2], checked_len(&shape)?)?,
            element: std::marker::PhantomData,
        })
    }

    /// The size of each axis. Also available on the GPU.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// Adds `value` to an element. Also available on the GPU.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[track_caller]
    pub fn add(&mut self, index: [usize; N], value: T) {
        let (sum, bytes) = (&mut self.sums[offset(index, self.shape)], bytemuck::bytes_of(&value));
        if Self::IS_WHOLE {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            sum[0] = sum[0].wrapping_add(u64::from_le_bytes(word));
            return;
        }
        let imaginary = match T::DTYPE {
            DType::C64 => bytemuck::pod_read_unaligned::<Complex<f32>>(bytes).im.into(),
            DType::C128 => bytemuck::pod_read_unaligned::<Complex<f64>>(bytes).im,
            _ => 0.0,
        };
        for (total, part) in sum.iter_mut().zip([value.approximate(), imaginary]) {
            *total = (f64::from_bits(*total) + part).to_bits();
        }
    }

    /// The sums, in row-major order.
    pub fn to_vec(&self) -> Vec<T> {
        let sum = |words: &[u64; 2]| {
            let parts = words.map(f64::from_bits);
            match T::DTYPE {
                DType::C64 => T::load(&mut [bytemuck::bytes_of(&parts.map(|part| part as f32))]),
                _ if Self::IS_WHOLE || T::DTYPE == DType::C128 => {
                    T::load(&mut [bytemuck::bytes_of(words)])
                }
                _ => T::nearest(parts[0]),
            }
        };
        self.sums.iter().map(sum).collect()
    }
}
