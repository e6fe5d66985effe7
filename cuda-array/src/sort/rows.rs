//! Sorting the rows of a contiguous matrix, without the element type in the signature.

use cuda_safe::{DeviceAttribute, Launch, Result, Stream};

use crate::DType;
use crate::compile::{cuda_file, multiprocessors};
use crate::routine::{Pointer, Routines};
use crate::view::View;

const SHORT: Routines = Routines(&[cuda_file!("short.cu"), cuda_file!("keys.cuh")]);
const RADIX: Routines = Routines(&[cuda_file!("radix.cu"), cuda_file!("keys.cuh")]);

/// The longest row that one block sorts in its registers.
pub(super) const SHORT_ROW: usize = 8192;
const DIGITS: usize = 256;
/// Shared memory for a tile's items where there is room, and for the rest that `radix_pass` keeps.
const LARGE_TILE: usize = 64 << 10;
const RADIX_TABLES: usize = 12 << 10;

/// What to sort, and where to. All are contiguous, with the same number of elements, at least one.
pub(super) struct Job<'a> {
    pub(super) stream: &'a Stream,
    pub(super) length: usize,
    /// It is only read, unless it is the [`spare`](Self::spare).
    pub(super) input: &'a View,
    /// The results, which are new. With an order, elements that tie come out as one of them.
    pub(super) sorted: Option<&'a View>,
    pub(super) order: Option<&'a View>,
    /// How many of their lowest bytes the elements differ in.
    pub(super) bytes: usize,
}

impl Job<'_> {
    /// Memory of the results that the input may be put in, where there is any.
    pub(super) fn spare(
        sorted: Option<&View>,
        order: Option<&View>,
        dtype: DType,
        length: usize,
    ) -> Option<View> {
        // A single pass, or a block's, would write the order over what others have yet to read.
        let is_free = dtype.size() > 1 && (length > SHORT_ROW || sorted.is_some());
        sorted.or(order).filter(|_| is_free).map(|result| View { dtype, ..result.clone() })
    }

    pub(super) fn run(&self) -> Result<()> {
        if self.length <= SHORT_ROW { self.in_blocks() } else { self.by_digits() }
    }

    fn rows(&self) -> usize {
        self.input.layout.len() / self.length
    }

    fn in_blocks(&self) -> Result<()> {
        let group = self.length.div_ceil(8).next_power_of_two();
        let threads = group.max(128);
        let kernel = SHORT.kernel(
            self.stream,
            "sort_short",
            &[&self.input.dtype.cpp(), &self.order.is_some(), &threads],
        )?;
        let results = [self.sorted, self.order].map(|result| result.map(View::pointer_mut));
        let [sorted, order] = results;
        let arguments = (
            self.input.pointer(),
            Pointer::or_null(sorted),
            Pointer::or_null(order),
            self.rows(),
            self.length as u32,
            group as u32,
        );
        // SAFETY: a group keeps to its row of each matrix, and has read it all before it writes.
        unsafe {
            self.stream.launch(
                &kernel,
                Launch::new((self.rows() * group).div_ceil(threads), threads),
                arguments,
            )
        }
    }

    fn by_digits(&self) -> Result<()> {
        let &Self { stream, length, input, sorted, order, bytes } = self;
        let (rows, len, size) = (self.rows(), input.layout.len(), input.dtype.size());
        // A count shares its word with two bits of tag, and may include a tile's padding.
        let count = if length < (1 << 30) - (1 << 16) { DType::U32 } else { DType::U64 };
        let item = if order.is_none() { size } else { 2 * size.max(count.size()) };
        // Larger tiles write longer runs of each digit. Two blocks share a multiprocessor.
        let room = stream.device().attribute(DeviceAttribute::MaxSharedMemoryPerMultiprocessor)?
            as usize
            / 2;
        let tile_bytes =
            if room >= LARGE_TILE + RADIX_TABLES { LARGE_TILE } else { LARGE_TILE / 2 };
        let (threads, items) = (DIGITS, (tile_bytes / DIGITS / item).min(32));
        let tiles = length.div_ceil(threads * items);

        let table = |entries: usize| View::zeros(stream, count, &[entries, DIGITS]);
        let (counts, board) = (table(rows * size)?, table(rows * tiles)?);
        let tickets = View::zeros(stream, DType::U32, &[bytes])?;
        let (element, ties) = (input.dtype.cpp(), order.is_some());
        let kernel = RADIX.kernel(stream, "count_digits", &[&element, &ties, &count.cpp()])?;
        let parts = parts(stream, 4, rows, length)?;
        // SAFETY: it reads the rows, and adds to the counters of each of their bytes.
        unsafe {
            stream.launch(
                &kernel,
                Launch::new(rows * parts, 512),
                (input.pointer(), length, parts as u32, counts.pointer_mut()),
            )
        }?;

        // SAFETY: each pass writes every element that the next one reads.
        let new = |dtype: DType| unsafe { View::uninit(stream, dtype, &[len]) };
        // Passes take turns at two places, and the results' memory serves as the last one's.
        let own_keys = (bytes > 1).then(|| new(input.dtype)).transpose()?;
        let result_keys =
            sorted.or(order).map(|result| View { dtype: input.dtype, ..result.clone() });
        let own_order = order.filter(|_| bytes > 1).map(|_| new(count)).transpose()?;
        let result_order = match order.filter(|_| bytes > 2) {
            Some(order) if sorted.is_some() => Some(order.clone()),
            Some(order) if item == size_of::<i64>() => {
                let mut half = View { dtype: count, ..order.clone() };
                half.layout.offset += len * count.size();
                Some(half)
            }
            order => order.map(|_| new(count)).transpose()?,
        };

        let kernel = RADIX.kernel(
            stream,
            "radix_pass",
            &[&element, &ties, &count.cpp(), &threads, &items],
        )?;
        let shape = Launch::new(rows * tiles, threads).shared_memory(threads * items * item);
        let mut from = (Some(input), None);
        for pass in 0..bytes {
            let to = match bytes - 1 - pass {
                0 => (sorted, order),
                left if left % 2 == 1 => (own_keys.as_ref(), own_order.as_ref()),
                _ => (result_keys.as_ref(), result_order.as_ref()),
            };
            let [keys_in, order_in] =
                [from.0, from.1].map(|view| Pointer::or_null(view.map(View::pointer)));
            let [keys_out, order_out] =
                [to.0, to.1].map(|view| Pointer::or_null(view.map(View::pointer_mut)));
            let arguments = (
                keys_in,
                keys_out,
                order_in,
                order_out,
                length,
                tiles as u32,
                pass as u32,
                bytes as u32,
                counts.pointer(),
                board.pointer_mut(),
                tickets.pointer_mut(),
            );
            // SAFETY: a pass keeps to its rows whatever the counts are, and goes from one place to
            // another. The board has an entry for each block.
            unsafe { stream.launch(&kernel, shape, arguments) }?;
            from = to;
        }
        Ok(())
    }
}

/// How many blocks of 512 threads share each of `rows` to fill the GPU, with under 2^32 elements each.
pub(super) fn parts(
    stream: &Stream,
    per_multiprocessor: usize,
    rows: usize,
    length: usize,
) -> Result<usize> {
    let wave = per_multiprocessor * multiprocessors(stream.context())?;
    Ok((wave / rows).min(length >> 14).max(length >> 31).max(1))
}
