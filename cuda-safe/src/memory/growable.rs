//! Device memory that grows in place.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;

use super::bytes_of;
use super::pool::Reservation;
use crate::error::{Bytes, ensure};
use crate::order::{Owner, Reach, Tracked, scope};
use crate::{Access, DeviceAttribute, Result, Span, Stream};

/// An array of `T` in device memory that can grow without moving, as a transformer's key-value
/// cache must. Growing copies nothing, so the buffer's spans, its address and the graphs that use
/// it stay valid.
///
/// The buffer dereferences to the [`Span`] of its elements. As a kernel argument, `&buffer` and
/// `&mut buffer` also name the elements that it may gain later, so a graph's replays are ordered
/// correctly however far the buffer has grown.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let mut cache = gpu.growable::<f32>(1 << 28)?; // takes addresses, and no memory
/// let address = cache.as_raw();
/// cache.resize(2)?;
/// gpu.fill(&cache, 1.0)?;
/// cache.resize(3)?;
/// assert_eq!((gpu.download(&cache)?, cache.as_raw()), (vec![1.0, 1.0, 0.0], address));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// The memory does not come from the [`Pool`](crate::Pool). It goes back to the device once the
/// buffer and its spans are dropped, and their work has finished.
#[doc(alias = "cuMemAddressReserve", alias = "cuMemCreate", alias = "cuMemMap")]
#[doc(alias = "VMM", alias = "expandable_segments")]
pub struct GrowableBuffer<T> {
    // Dropped first, so that the reference which the spans share is the last.
    reservation: Arc<Reservation>,
    elements: Span<T>,
    /// The span of all `max_len` elements. Most of it has no memory mapped, so it is never given
    /// out.
    whole: Span<T>,
    stream: Stream,
}

impl Stream {
    /// An empty buffer that can grow in place to `max_len` elements. `max_len` may be far more than
    /// the device holds, since this call reserves only addresses.
    ///
    /// # Errors
    /// If the device has no virtual memory management, or there are not that many addresses.
    pub fn growable<T: Pod>(&self, max_len: usize) -> Result<GrowableBuffer<T>> {
        let (bytes, core) = (bytes_of::<T>(max_len)?, self.context().core());
        let feature = DeviceAttribute::VirtualMemoryManagementSupported;
        core.device.require(feature, "buffers that grow in place")?;
        let reservation = Reservation::new(core, bytes)
            .map_err(|error| error.during(format_args!("reserving {}", Bytes(bytes))))?;
        let owner = Owner::Value(Box::new(Arc::clone(&reservation)));
        let tracked = Tracked::new(core, Reach::Peers, owner, bytes);
        // SAFETY: `tracked` keeps the addresses, which start a page. Only slices that have memory
        // are ever read or written.
        let whole = unsafe { Span::whole(tracked, reservation.address, max_len) };
        Ok(GrowableBuffer { reservation, elements: whole.slice(..0)?, whole, stream: self.clone() })
    }
}

impl<T: Pod> GrowableBuffer<T> {
    /// Changes the number of elements. New ones are zeros. A shorter length keeps the memory, for
    /// growing again.
    ///
    /// Memory is mapped in whole pages, usually of 2 MiB, and the driver is asked for memory only
    /// when another page is needed. The call does not wait for the GPU unless memory runs out.
    ///
    /// # Errors
    /// If `len` is over [`max_len`](Self::max_len), if memory runs out, or inside a capture. The
    /// buffer is then unchanged.
    #[doc(alias = "grow", alias = "truncate")]
    pub fn resize(&mut self, len: usize) -> Result<()> {
        let old = self.len();
        if len > old {
            self.reserve(len)?;
            self.stream.fill(&self.whole.slice(old..len)?, T::zeroed())?;
        }
        self.elements = self.whole.slice(..len)?;
        Ok(())
    }

    /// Maps memory for `len` elements in all, so that growing to that length cannot run out of
    /// memory.
    ///
    /// # Errors
    /// As for [`resize`](Self::resize).
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        scope::check_may_wait("growing a buffer")?;
        let most = self.max_len();
        ensure!(
            len <= most,
            InvalidArgument,
            "a buffer of at most {most} elements cannot grow to {len}"
        );
        let (reservation, context) = (&self.reservation, self.stream.context());
        let more = reservation.mapped()..(len * size_of::<T>()).next_multiple_of(reservation.page);
        if more.is_empty() {
            return Ok(());
        }
        let map = || context.with_current(|| reservation.map(more.clone()));
        context.allocating(more.len(), map)
    }

    /// The number of elements for which memory is mapped.
    pub fn capacity(&self) -> usize {
        let fitting = self.reservation.mapped().checked_div(size_of::<T>());
        fitting.unwrap_or(usize::MAX).min(self.max_len())
    }

    /// The greatest length that the buffer can grow to.
    pub fn max_len(&self) -> usize {
        self.whole.len()
    }

    /// A read of the buffer's elements, including those that it gains later.
    #[inline]
    pub fn read(&self) -> Access<'_> {
        self.whole.read()
    }

    /// A write of the buffer's elements, including those that it gains later.
    #[inline]
    pub fn write(&self) -> Access<'_> {
        self.whole.write()
    }

    /// Another handle to the elements that the buffer has now.
    pub fn span(&self) -> Span<T> {
        self.elements.clone()
    }

    /// The stream that the buffer was made on. New elements are zeroed on this stream.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    // Without this, `buffer.clone()` would silently find `Span::clone`, and alias.
    #[doc(hidden)]
    #[deprecated = "this aliases the buffer: use `span` to share it"]
    #[expect(clippy::should_implement_trait)]
    pub fn clone(&self) -> Span<T> {
        self.span()
    }
}

impl<T> Deref for GrowableBuffer<T> {
    type Target = Span<T>;

    #[inline]
    fn deref(&self) -> &Span<T> {
        &self.elements
    }
}

impl<T> fmt::Debug for GrowableBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GrowableBuffer").field(&self.elements).finish()
    }
}
