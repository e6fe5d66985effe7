//! Copying many arrays side by side into another with few launches, by the kernel in `join.cu`.
//!
//! Each array is treated as having three axes: its rows (all axes before the joined one), the
//! joined axis, and all axes after it. If an array's strides do not merge like that, its rows and
//! its inner axis are each *split* into up to three axes.

#![allow(unsafe_code)]

use arrayvec::ArrayVec;
use cuda_safe::{Address, Args, Launch, Reaches, Result};

use crate::kernel::{Header, header};
use crate::{Array, Element};

static KERNELS: Header = header!("join.cu");
/// As many parts as fit the 4 KiB of parameters that every driver allows.
const CAPACITY: usize = 160;
const SPLIT_CAPACITY: usize = 96;
/// How many axes the rows, and the inner axis, can be split into.
const SPLIT: usize = 3;
const THREADS: usize = 256;
const WORDS_PER_THREAD: usize = 4;
/// The bytes of the widest load.
const WIDE_WORD: usize = 16;
/// A launch counts its words in 31 bits.
const MAX_WORDS: usize = (1 << 31) - 1;

/// A non-empty row-major array that is being filled.
pub(super) struct Rows<'a, T> {
    array: &'a Array<T>,
    axis: usize,
    pub(super) count: usize,
    /// The number of elements for each index along the joined axis.
    pub(super) inner: usize,
}

/// An array that the kernel can read.
pub(super) struct Source<T> {
    array: Array<T>,
    /// The array's start and length along the joined axis of the result.
    start: usize,
    len: usize,
    /// The stride of each of the three axes, or of all that they are split into, in elements.
    steps: ArrayVec<i32, { 2 * SPLIT + 1 }>,
}

/// The `values` of the axes whose size is not 1, padded at the front with `filler`. `None` if there
/// are more than [`SPLIT`] such axes.
fn split<V: Copy>(shape: &[usize], values: &[V], filler: V) -> Option<[V; SPLIT]> {
    let mut own = shape.iter().zip(values).rev().filter(|axis| *axis.0 > 1).map(|axis| *axis.1);
    let mut all = [filler; SPLIT];
    all.iter_mut().rev().zip(&mut own).for_each(|(place, value)| *place = value);
    own.next().is_none().then_some(all)
}

impl<T: Element> Source<T> {
    /// Returns the array as the error if it has too many axes for the kernel, or if its sizes or
    /// strides are too large.
    pub(super) fn new(array: Array<T>, rows: &Rows<'_, T>, start: usize) -> Result<Self, Array<T>> {
        let (axis, shape, strides) = (rows.axis, array.shape(), array.strides());
        let step = |axes: std::ops::Range<usize>| {
            let mut axes = axes.rev().filter(|&axis| shape[axis] > 1);
            let Some(last) = axes.next() else { return Some(0) };
            let follows = |inner: usize, outer: usize| {
                (strides[inner].checked_mul(shape[inner] as isize)? == strides[outer])
                    .then_some(outer)
            };
            axes.try_fold(last, follows).and(strides[last].try_into().ok())
        };
        let (len, width) = (shape[axis], shape[axis] * rows.inner);
        if width > MAX_WORDS / CAPACITY || !array.as_raw().is_multiple_of(size_of::<T>() as u64) {
            return Err(array);
        }
        if array.is_contiguous() {
            let mut steps = ArrayVec::new();
            [width, rows.inner, 1].into_iter().for_each(|step| steps.push(step as i32));
            return Ok(Self { start, len, steps, array });
        }
        let merged = [0..axis, axis..axis + 1, axis + 1..shape.len()].into_iter().map(step);
        let steps = merged.collect::<Option<_>>().or_else(|| {
            let before = split(&shape[..axis], &strides[..axis], 0)?;
            let after = split(&shape[axis + 1..], &strides[axis + 1..], 0)?;
            let all = before.into_iter().chain([strides[axis]]).chain(after);
            // Split rows cannot be shared among several launches.
            all.map(|step| step.try_into().ok().filter(|_| rows.array.len() <= MAX_WORDS)).collect()
        });
        match steps {
            Some(steps) => Ok(Self { start, len, steps, array }),
            None => Err(array),
        }
    }

    /// How many axes the rows consist of, and how many such arrays a launch takes.
    fn kind(&self) -> (usize, usize) {
        if self.steps.is_full() { (SPLIT, SPLIT_CAPACITY) } else { (1, CAPACITY) }
    }

    /// The step between the elements of a row, if they are evenly spaced.
    fn even_step(&self, inner: usize) -> Option<i32> {
        let [_, middle_step, inner_step] = self.steps[..] else { return None };
        let follows =
            self.len == 1 || i64::from(middle_step) == inner as i64 * i64::from(inner_step);
        if inner == 1 { Some(middle_step) } else { follows.then_some(inner_step) }
    }

    /// Whether each of its rows is a run of whole, aligned wide words.
    fn has_wide_words(&self, inner: usize) -> bool {
        let lengths = (self.len * inner) | (self.start * inner) | self.steps[0] as usize;
        self.even_step(inner).is_some_and(|step| step == 1 || self.len * inner == 1)
            && (self.array.as_raw() as usize | lengths.wrapping_mul(size_of::<T>()))
                .is_multiple_of(WIDE_WORD)
    }
}

impl<'a, T: Element> Rows<'a, T> {
    pub(super) fn of(array: &'a Array<T>, axis: usize) -> Self {
        let (before, after) = (&array.shape()[..axis], &array.shape()[axis + 1..]);
        Self { array, axis, count: before.iter().product(), inner: after.iter().product() }
    }

    /// Copies each source to its place. The sources have the result's shape, except along the
    /// joined axis.
    pub(super) fn fill(&self, mut sources: Vec<Source<T>>) -> Result<()> {
        sources.sort_unstable_by_key(|source| source.start);
        let neighbours = sources.chunk_by(|left, right| {
            left.start + left.len == right.start && left.kind() == right.kind()
        });
        neighbours.flat_map(|run| run.chunks(run[0].kind().1)).try_for_each(|run| self.copy(run))
    }

    /// Copies sources of one kind that are adjacent in the result.
    fn copy(&self, sources: &[Source<T>]) -> Result<()> {
        let (stream, pitch) = (self.array.stream(), self.array.len() / self.count);
        let is_wide = (self.count == 1 || (pitch * size_of::<T>()).is_multiple_of(WIDE_WORD))
            && self.array.as_raw().is_multiple_of(WIDE_WORD as u64)
            && sources.iter().all(|source| source.has_wide_words(self.inner));
        let is_even =
            is_wide || sources.iter().all(|source| source.even_step(self.inner).is_some());
        let word = if is_wide { WIDE_WORD } else { size_of::<T>() };
        let inner = if is_even { 1 } else { self.inner };
        let per_word = word / size_of::<T>();
        let (axes, capacity) = sources[0].kind();
        let kernel = KERNELS
            .instance("join", &[&word, &axes, &capacity, &THREADS, &WORDS_PER_THREAD])
            .load(stream)?;

        let width_of = |source: &Source<T>| source.len * self.inner / per_word;
        let width = sources.iter().map(width_of).sum::<usize>();
        let are_alike = sources.iter().all(|source| source.len == sources[0].len);
        let part_width = if are_alike { divisor(width / sources.len()) } else { [0; 3] };
        let sides = [&self.array.shape()[..self.axis], &self.array.shape()[self.axis + 1..]];
        let sizes =
            sides.map(|side| split(side, side, 1).filter(|_| axes > 1).unwrap_or([1; SPLIT]));
        let sizes = [sizes[0][1], sizes[0][2], sizes[1][1], sizes[1][2]].map(divisor);
        let rows_at_once = MAX_WORDS / width;
        for first_row in (0..self.count).step_by(rows_at_once) {
            let (mut parts, mut end) = (vec![0u32; capacity * (4 + 2 * axes)], 0);
            for (part, source) in parts.chunks_mut(4 + 2 * axes).zip(sources) {
                end += width_of(source) as u32;
                let even = source.even_step(self.inner).filter(|_| is_even);
                let even = even.map(|step| [source.steps[0] / per_word as i32, step, 0]);
                let steps = even.as_ref().map_or(&source.steps[..], |steps| steps);
                let skipped = first_row as i64 * i64::from(steps[0]) * word as i64;
                let [low, high] = halves(source.array.as_raw().wrapping_add_signed(skipped));
                part[..3].copy_from_slice(&[low, high, end]);
                part[3..].copy_from_slice(bytemuck::cast_slice(steps));
            }
            let skipped = first_row * pitch + sources[0].start * self.inner;
            let start = self.array.as_raw() + (skipped * size_of::<T>()) as u64;
            let len = rows_at_once.min(self.count - first_row) * width;
            let [gap, counts] =
                [halves((pitch / per_word - width) as u64), [len as u32, sources.len() as u32]];
            // The last word is padding.
            let band = [
                &gap[..],
                &counts,
                &divisor(width),
                &divisor(inner),
                &part_width,
                sizes.as_flattened(),
                &[0],
            ]
            .concat();
            let mut args = Args::new();
            args.push(Address(start))?;
            args.push_bytes(bytemuck::cast_slice(&band));
            args.push_bytes(bytemuck::cast_slice(&parts));
            args.push(Reaches(self.array.write()?))?;
            sources.iter().try_for_each(|source| args.push(Reaches(source.array.read())))?;
            let launch = Launch::new(len.div_ceil(THREADS * WORDS_PER_THREAD), THREADS);
            // SAFETY: the kernel reads each source by its own strides and within its shape, and one
            // thread writes each word of the sources' places in the result. Every word is aligned.
            unsafe { stream.launch(&kernel, launch, &args) }?;
        }
        Ok(())
    }
}

fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// The kernel's `Divisor`, by Granlund and Montgomery's method.
fn divisor(value: usize) -> [u32; 3] {
    let (value, shift) = (value as u64, value.next_power_of_two().ilog2());
    [value as u32, ((((1 << shift) - value) << 32) / value + 1) as u32, shift]
}
