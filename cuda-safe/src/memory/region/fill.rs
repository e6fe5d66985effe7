//! Setting every element of a region.

use bytemuck::{Pod, pod_read_unaligned as read};

use super::copy::End;
use super::{Layout, OnGpu, Place, Region, RegionTarget};
use crate::driver::cu;
use crate::memory::copy::repeated_word;
use crate::{Result, Span, Stream};

/// The largest temporary buffer that a fill allocates to copy its value from.
const TILE_BYTES: usize = 16 << 20;

impl Stream {
    /// Sets every element of a [`Region`] to `value`, as [`fill`](Self::fill) does for a span.
    ///
    /// # Errors
    /// As for `fill` and [`copy_region`](Self::copy_region).
    #[doc(alias = "cuMemsetD2D32Async", alias = "memset_d2d32")]
    #[doc(alias = "cuMemsetD2D8Async", alias = "cuMemsetD2D16Async")]
    pub fn fill_region<T: Pod>(
        &self,
        mut to: Region<impl RegionTarget<T>>,
        value: T,
    ) -> Result<()> {
        if to.layout.is_empty() || size_of::<T>() == 0 {
            return Ok(());
        }
        let layout = to.layout;
        let to = match to.memory.place() {
            Place::Gpu(memory) => End(memory, layout.in_bytes(size_of::<T>())),
            Place::Slice(first) => {
                for index in layout.rows().flat_map(|row| row..row + layout.extent[0]) {
                    // SAFETY: the region lies inside a slice of `T` that is borrowed for writing.
                    unsafe { first.get().cast::<T>().add(index).write(value) };
                }
                return Ok(());
            }
        };
        if let Some(span) = to.as_span() {
            return self.fill(&span?.cast()?, value);
        }
        to.check_pitch()?;
        if let OnGpu::Span(span) = &to.0
            && let Some(word) = repeated_word(span.as_raw(), bytemuck::bytes_of(&value))
        {
            return self.set_rows(span, to.1, word);
        }
        let count = layout.len().min(TILE_BYTES.div_ceil(size_of::<T>()));
        let values = self.full(count, value)?.bytes();
        to.1.tiles(values.len()).try_for_each(|tile| {
            let from = End(OnGpu::Span(values.clone()), Layout::dense(tile.extent));
            self.copy_on_gpu(&from, &to.part(tile))
        })
    }

    /// Fills with a 2-D `memset`. `layout` must lie inside `span`, and its rows must be aligned to
    /// `word` and be a whole number of words long.
    fn set_rows(&self, span: &Span<u8>, layout: Layout, word: &[u8]) -> Result<()> {
        let ([pitch, rows, _], [width, height, depth]) = (layout.whole, layout.extent);
        // Slices with no rows between them can be set as one tall slice.
        let (height, depth) = if height == rows { (height * depth, 1) } else { (height, depth) };
        let (first, count) = (span.as_raw() + layout.bounds().start as u64, width / word.len());
        self.submit(&[span.write().within(layout.bounds())?], |stream| {
            // SAFETY: each slice lies inside the bytes that are named, and is aligned.
            (0..depth).map(|z| first + (z * rows * pitch) as u64).try_for_each(|at| unsafe {
                match word.len() {
                    1 => cu!(cuMemsetD2D8Async(at, pitch, word[0], count, height, stream)),
                    2 => cu!(cuMemsetD2D16Async(at, pitch, read(word), count, height, stream)),
                    _ => cu!(cuMemsetD2D32Async(at, pitch, read(word), count, height, stream)),
                }
            })
        })
    }
}
