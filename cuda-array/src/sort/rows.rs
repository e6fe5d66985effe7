//! Sorting the rows of a contiguous matrix. This code is not generic over the element type.

#![allow(unsafe_code)]

use cuda_safe::{DeviceAttribute, Launch, Result, Stream};

use crate::DType;
use crate::graph::View;
use crate::kernel::{Header, Instance, Pointer, compile_ahead, header, multiprocessors};

pub(super) static SHORT: Header = header!("short.cu");
static RADIX: Header = header!("radix.cu");

/// The longest row that one block sorts in its registers.
pub(super) const SHORT_ROW: usize = 8192;
/// Up to this many elements, large tiles would leave most of the GPU idle. Small tiles also compile
/// in a third of the time, but need four times as many counters.
const FEW_ELEMENTS: usize = 1 << 16;
const DIGITS: usize = 256;
/// Bytes of shared memory: for a tile's items if the GPU has room, and for the other tables of
/// `radix_pass`.
const LARGE_TILE: usize = 64 << 10;
const RADIX_TABLES: usize = 12 << 10;

/// The configuration of the radix sort for long rows.
struct Radix {
    /// The type of the counts, and of the indices between passes.
    count: DType,
    /// The bytes of an item: a key, with its index if the order is wanted.
    item: usize,
    /// How many items each thread holds.
    items: usize,
    /// The kernel that counts the digits, and the kernel that each pass runs.
    kernels: [Instance; 2],
}

impl Radix {
    fn new(
        stream: &Stream,
        dtype: DType,
        [rows, length]: [usize; 2],
        has_order: bool,
    ) -> Result<Self> {
        // A count shares its word with two bits of tag, and may include a tile's padding.
        let count = if length < (1 << 30) - (1 << 16) { DType::U32 } else { DType::U64 };
        let item = if !has_order { dtype.size() } else { 2 * dtype.size().max(count.size()) };
        // Larger tiles write longer runs of each digit. Two blocks share a multiprocessor.
        let room = stream.device().attribute(DeviceAttribute::MaxSharedMemoryPerMultiprocessor)?
            as usize
            / 2;
        let tile_bytes =
            if room >= LARGE_TILE + RADIX_TABLES { LARGE_TILE } else { LARGE_TILE / 2 };
        let most = if rows * length <= FEW_ELEMENTS { 8 } else { 32 };
        let items = (tile_bytes / DIGITS / item).min(most);
        let (element, counter) = (dtype.cpp(), count.cpp());
        let kernels = [
            RADIX.instance("count_digits", &[&element, &has_order, &counter]),
            RADIX.instance("radix_pass", &[&element, &has_order, &counter, &DIGITS, &items]),
        ];
        Ok(Self { count, item, items, kernels })
    }
}

/// For a row that fits a block: how many threads share the row, and how many a block has.
pub(super) fn short_shape(length: usize) -> (usize, usize) {
    let group = length.div_ceil(8).next_power_of_two();
    (group, group.max(128))
}

/// The kernel for rows that fit a block, and its [`short_shape`].
fn short_sort(dtype: DType, length: usize, has_order: bool) -> (Instance, usize, usize) {
    let (group, threads) = short_shape(length);
    (SHORT.instance("sort_short", &[&dtype.cpp(), &has_order, &threads]), group, threads)
}

/// Runs `work`, which prepares a sort's input, while the sort's kernels compile.
pub(super) fn before_sorting<R>(
    stream: &Stream,
    dtype: DType,
    [rows, length]: [usize; 2],
    has_order: bool,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    match length {
        ..=SHORT_ROW => compile_ahead(stream, [&short_sort(dtype, length, has_order).0], work),
        _ => compile_ahead(
            stream,
            &Radix::new(stream, dtype, [rows, length], has_order)?.kernels,
            work,
        ),
    }
}

/// A sort's input and outputs. All are contiguous and have the same number of elements, at least
/// one.
pub(super) struct Job<'a> {
    pub(super) stream: &'a Stream,
    pub(super) length: usize,
    /// The input is only read, unless it is the [`spare`](Self::spare).
    pub(super) input: &'a View,
    /// The results, which are new arrays. If the order is wanted, both zeros come out as the same
    /// value, and so do all NaNs.
    pub(super) sorted: Option<&'a View>,
    pub(super) order: Option<&'a View>,
    /// How many low bytes the radix sort must look at. The elements do not differ above those.
    pub(super) bytes: usize,
}

impl Job<'_> {
    /// A result's memory that can hold the input too, if there is any. That saves an allocation.
    pub(super) fn spare(
        sorted: Option<&View>,
        order: Option<&View>,
        dtype: DType,
        length: usize,
    ) -> Option<View> {
        // A single radix pass, or the sort in blocks, would write the order over elements that
        // other threads have yet to read.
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
        let (kernel, group, threads) =
            short_sort(self.input.dtype, self.length, self.order.is_some());
        let kernel = kernel.load(self.stream)?;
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
        // SAFETY: a group of threads touches only its own row of each matrix, and reads the whole
        // row before it writes.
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
        let Radix { count, item, items, kernels } =
            Radix::new(stream, input.dtype, [rows, length], order.is_some())?;
        let ([count_digits, sort_digit], threads) = (kernels, DIGITS);
        let tiles = length.div_ceil(threads * items);

        let table = |entries: usize| View::zeros(stream, count, &[entries, DIGITS]);
        let (counts, board) = (table(rows * size)?, table(rows * tiles)?);
        let tickets = View::zeros(stream, DType::U32, &[bytes])?;
        let kernel = compile_ahead(stream, [&sort_digit], || count_digits.load(stream))?;
        let parts = parts(stream, 4, rows, length)?;
        // SAFETY: the kernel reads only the rows, and `counts` has a table for each byte of each
        // row.
        unsafe {
            stream.launch(
                &kernel,
                Launch::new(rows * parts, 512),
                (input.pointer(), length, parts as u32, counts.pointer_mut()),
            )
        }?;

        // SAFETY: each pass writes every element that the next one reads.
        let new = |dtype: DType| unsafe { View::uninit(stream, dtype, &[len]) };
        // Passes alternate between two buffers. The results' memory serves as the last pass's
        // buffer.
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

        let kernel = sort_digit.load(stream)?;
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
            // SAFETY: a pass stays within its rows whatever the counts are, and its input and
            // output are different buffers. `board`, the look-back table, has an entry for each
            // block.
            unsafe { stream.launch(&kernel, shape, arguments) }?;
            from = to;
        }
        Ok(())
    }
}

/// How many blocks of 512 threads should share each row to fill the GPU. Each block gets fewer than
/// 2^32 elements.
pub(super) fn parts(
    stream: &Stream,
    per_multiprocessor: usize,
    rows: usize,
    length: usize,
) -> Result<usize> {
    let wave = per_multiprocessor * multiprocessors(stream.context())?;
    Ok((wave / rows).min(length >> 14).max(length >> 31).max(1))
}
