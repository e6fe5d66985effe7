//! The kernels that work along a pattern's lines.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::pattern::Pattern;
use crate::extend::{Header, Pointer, compile_ahead, cpp_name, header, widened};
use crate::{Array, Element, Number};

static LINES: Header = header!("lines.cu" in "kernels");

const THREADS: usize = 256;
/// How many entries a thread loads.
const EACH: usize = 8;
/// A tile boundary moves back over up to this many entries, to the start of a line.
const SLACK: usize = 64;
/// How many lines and entries lie between two tile boundaries, before the boundaries move.
const STEP: usize = THREADS * EACH - SLACK;
/// From this many columns of a factor, threads lie along its rows.
const WIDE: usize = 4;
/// Several blocks share a tile of a wide product, until there are this many to fill the GPU.
const MANY_BLOCKS: usize = 4096;

/// How the entries of a line are reduced.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Join {
    Sum,
    Min,
    Max,
}

impl Join {
    fn cpp(self) -> &'static str {
        match self {
            Self::Sum => "sparse::Sum",
            Self::Min => "sparse::Extreme<false>",
            Self::Max => "sparse::Extreme<true>",
        }
    }
}

/// A pattern's lines and entries, divided into a tile for each block.
pub(super) struct Tiles {
    count: usize,
    /// A `Boundary` of `lines.cu` in each row.
    boundaries: Array<i64>,
    cuts_lines: bool,
}

impl Tiles {
    pub(super) fn new(pattern: &Pattern) -> Result<Self> {
        let (stream, pointers, lines) = (&pattern.stream, pattern.pointers()?, pattern.size[0]);
        let count = (lines + pattern.len).div_ceil(STEP);
        let kernel = LINES
            .instance("sparse::find_boundaries", &[&cpp_name(pointers.dtype())])
            .load(stream)?;
        // SAFETY: the kernel reads a pointer for each line and one more, and writes every boundary.
        let boundaries = unsafe {
            let boundaries = Array::<i64>::uninit(stream, [count + 1, 3])?;
            let arguments =
                (pointers.pointer(), lines, STEP, SLACK, count + 1, boundaries.pointer_mut()?);
            stream.launch(&kernel, Launch::over(count + 1), arguments)?;
            boundaries
        };
        let cuts_lines = boundaries.slice_axis(1, 2)?.any(..).item()?;
        Ok(Self { count, boundaries, cuts_lines })
    }
}

impl Pattern {
    /// Reduces the `values` of each line. A `factor` is a vector or a matrix with a row for each
    /// index. If there is one, each value is first multiplied by its index's row.
    pub(super) fn reduce<T: Element>(
        &self,
        join: Join,
        values: &Array<T>,
        factor: Option<&Array<T>>,
    ) -> Result<Array<T>> {
        if widened(T::DTYPE) != T::DTYPE && self.len > 0 && self.tiles()?.cuts_lines {
            return self.reduce_to::<T, f32>(join, Some(values), factor)?.cast().eval();
        }
        self.reduce_to(join, Some(values), factor)
    }

    /// For each index, the sum of its entries' `values`, each times its line's element of `vector`.
    /// `T` must be its own widened type, and there must be entries.
    ///
    /// Multiplying comes first, in the order of memory. That leaves one scattered read for each
    /// entry, which [`panels`](Self::panels) keep within the cache.
    pub(super) fn sum_across<T: Number>(
        &self,
        values: &Array<T>,
        vector: &Array<T>,
    ) -> Result<Array<T>> {
        assert!(values.len() == self.len && vector.shape() == [self.size[0]]);
        let (stream, pointers, tiles) = (values.stream(), self.pointers()?, self.tiles()?);
        let (values, vector) = (values.to_contiguous()?, vector.to_contiguous()?);
        let [t, p] = [T::DTYPE, pointers.dtype()].map(cpp_name);
        let kernel = LINES.instance("sparse::scale_lines", &[&t, &p, &THREADS, &EACH]);
        let panels = compile_ahead(stream, [&kernel], || self.panels())?;
        // SAFETY: the tiles cover the entries, so the kernel writes every term. It reads only the
        // pointers and the vector's elements of its tile's lines.
        let terms = unsafe {
            let terms = Array::<T>::uninit(stream, [self.len])?;
            let (boundaries, pointers) = (tiles.boundaries.pointer(), pointers.pointer());
            let arguments =
                (boundaries, pointers, values.pointer(), vector.pointer(), terms.pointer_mut()?);
            stream.launch(&*kernel.load(stream)?, Launch::new(tiles.count, THREADS), arguments)?;
            terms
        };
        let sums = panels.reduce_to::<T, T>(Join::Sum, None, Some(&terms))?;
        if sums.len() == self.size[1] {
            return Ok(sums);
        }
        sums.reshape([sums.len() / self.size[1], self.size[1]])?.sum(0).cast().eval()
    }

    /// [`reduce`](Self::reduce). Without `values`, the factor is a vector of the terms themselves.
    ///
    /// `R` is `T` or its widened type. It must be the widened type if a tile boundary cuts a line.
    fn reduce_to<T: Element, R: Element>(
        &self,
        join: Join,
        values: Option<&Array<T>>,
        factor: Option<&Array<T>>,
    ) -> Result<Array<R>> {
        assert!(values.is_none_or(|values| values.len() == self.len));
        assert!(factor.is_none_or(|factor| factor.shape()[0] == self.size[1]));
        let stream = values.or(factor).expect("there are terms").stream();
        let values = values.map(Array::to_contiguous).transpose()?;
        let factor = factor.map(Array::to_contiguous).transpose()?;
        let columns = factor.as_ref().and_then(|factor| factor.shape().get(1).copied());
        let (shape, width) = ([self.size[0], columns.unwrap_or(1)], columns.unwrap_or(1));
        // SAFETY: every line ends in exactly one tile, whose block writes that line's result.
        let result =
            unsafe { Array::<R>::uninit(stream, &shape[..1 + usize::from(columns.is_some())]) }?;
        if result.is_empty() {
            return Ok(result);
        }
        let pointers = self.pointers()?;
        let [t, r, p, i] =
            [T::DTYPE, R::DTYPE, pointers.dtype(), self.indices.dtype()].map(cpp_name);
        let kernel = if width < WIDE {
            let arguments: [&dyn std::fmt::Display; 9] = [
                &join.cpp(),
                &t,
                &r,
                &p,
                &i,
                &values.is_some(),
                &factor.is_some(),
                &THREADS,
                &EACH,
            ];
            LINES.instance("sparse::reduce_lines", &arguments)
        } else {
            LINES.instance("sparse::multiply_wide", &[&t, &r, &p, &i])
        };
        let tiles = compile_ahead(stream, [&kernel], || self.tiles())?;
        let launch = if width < WIDE {
            Launch::new(tiles.count * width, THREADS)
        } else {
            let lanes = width.next_power_of_two().min(64);
            let (across, lines_at_once) = (width.div_ceil(lanes).min(1024), THREADS / lanes);
            let rounds = self.size[0].div_ceil(tiles.count * lines_at_once);
            let shares = (MANY_BLOCKS / (tiles.count * across)).clamp(1, rounds);
            Launch::new([tiles.count, across, shares], [lanes, lines_at_once])
        };
        let bytes = [tiles.count, width, widened(T::DTYPE).size()];
        // SAFETY: the second kernel reads only those carries that the first has written.
        let carries = || unsafe { Array::<u8>::uninit(stream, bytes) };
        let carries = tiles.cuts_lines.then(carries).transpose()?;
        let arguments = (
            tiles.boundaries.pointer(),
            pointers.pointer(),
            self.indices.pointer(),
            Pointer::or_null(values.as_ref().map(Array::pointer)),
            Pointer::or_null(factor.as_ref().map(Array::pointer)),
            width,
            result.pointer_mut()?,
            Pointer::or_null(carries.as_ref().map(Array::pointer_mut).transpose()?),
        );
        // SAFETY: the pattern's invariants keep every index in range of `values` and `factor`,
        // whose lengths are asserted above. A tile's entries fit in shared memory, and a tile
        // writes a carry only if it cuts a line, in which case `carries` exists.
        unsafe { stream.launch(&*kernel.load(stream)?, launch, arguments) }?;
        let Some(carries) = carries else { return Ok(result) };

        let kernel = LINES.instance("sparse::join_carries", &[&join.cpp(), &r, &p]).load(stream)?;
        let (boundaries, target) = (tiles.boundaries.pointer(), result.pointer_mut()?);
        let arguments =
            (boundaries, pointers.pointer(), tiles.count, STEP, width, target, carries.pointer());
        let launch = Launch::new((tiles.count * width * 32).div_ceil(THREADS), THREADS);
        // SAFETY: the pointers and boundaries are those of the launch above, which has written
        // every carry that this kernel reads. Blocks are whole warps.
        unsafe { stream.launch(&kernel, launch, arguments) }.map(|()| result)
    }

    /// The position of the entry at each line and index, or -1 if there is none. `lines` and
    /// `indices` must be contiguous arrays of one shape that the user cannot write, and in range.
    pub(super) fn find(&self, [lines, indices]: [&Array<i64>; 2]) -> Result<Array<i64>> {
        let (stream, count) = (&self.stream, lines.len());
        let (begins, ends) =
            (self.start_of(lines.expr()).eval()?, self.start_of(lines + 1).eval()?);
        let kernel = LINES
            .instance("sparse::find_entries", &[&cpp_name(self.indices.dtype())])
            .load(stream)?;
        // SAFETY: each range `begins..ends` lies within the entries, and the kernel writes every
        // element of `places`.
        unsafe {
            let places = Array::<i64>::uninit(stream, lines.shape())?;
            let (own, wanted) = (self.indices.pointer(), indices.pointer());
            let arguments =
                (own, begins.pointer(), ends.pointer(), wanted, count, places.pointer_mut()?);
            if count > 0 {
                stream.launch(&kernel, Launch::over(count), arguments)?;
            }
            Ok(places)
        }
    }
}
