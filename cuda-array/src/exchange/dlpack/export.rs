//! Exporting our arrays as DLPack tensors.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use cuda_safe::{Error, ErrorKind, Graph, Lending, Resource, Result, Stream};

use super::abi::{self, DataType, Description, Legacy, Versioned};
use super::{Abi, LEGACY_STREAM, NO_STREAM, PER_THREAD_STREAM, Tensor};
use crate::error::{ensure, invalid};
use crate::exchange::overdue;
use crate::graph::View;
use crate::layout::Layout;
use crate::{Array, Element};

/// What must finish before exported memory is used again, once its tensor has been deleted.
#[derive(Clone)]
pub(in crate::exchange) enum Afterwards {
    /// The work on the consumer's stream, which is known to stay alive.
    Follow(Stream),
    /// All work in the context. The host waits for it.
    Synchronize,
    /// All work in the context. Only the array's stream waits for it.
    #[cfg(feature = "pyo3")]
    FollowContext,
}

impl<T: Element> Array<T> {
    /// A DLPack tensor over the same memory, for a library that will use it on `consumer`. That
    /// stream waits for our work so far; the host does not.
    ///
    /// The tensor keeps the memory alive. When the tensor is deleted, this array's stream and any
    /// reuse of the memory wait for the work that `consumer` has been given until then. While both
    /// sides use the memory, work on [`self.on(consumer)`](Self::on) to stay in order with the
    /// other side.
    ///
    /// Strides are passed unchanged. PyTorch does not accept negative strides, so call
    /// [`to_contiguous`](Self::to_contiguous) first.
    ///
    /// # Errors
    /// If the array is read-only and `abi` cannot express that, if `consumer` cannot reach the
    /// memory, or inside a graph capture.
    #[doc(alias = "toDlpack")]
    pub fn to_dlpack(&self, abi: Abi, consumer: &Stream) -> Result<Tensor> {
        self.export(abi, Some(consumer), Afterwards::Follow(consumer.clone()))
    }

    /// [`to_dlpack`](Self::to_dlpack), for the `stream` argument of Python's `__dlpack__`.
    ///
    /// | `stream` | What waits for our work | What the deleter does |
    /// |---|---|---|
    /// | `None`, 1, 2 | the default streams | orders our later work after theirs |
    /// | a `CUstream` | that stream | blocks until the context is idle, since the stream may be gone by then |
    /// | -1 | nothing | the same |
    ///
    /// # Safety
    /// A `stream` above 2 must be a stream of this array's context that lives until the call
    /// returns.
    ///
    /// # Errors
    /// As for `to_dlpack`, or if `stream` is a number that the table does not list.
    #[doc(alias = "__dlpack__")]
    pub unsafe fn to_dlpack_numbered(&self, abi: Abi, stream: Option<i64>) -> Result<Tensor> {
        // SAFETY: the legacy stream lives as long as its context. The caller keeps any other stream
        // alive during this call, and the borrow is not kept beyond it.
        let borrow =
            |raw: i64| unsafe { Stream::borrow_raw(self.stream().context(), raw as _, ()) };
        match stream.unwrap_or(LEGACY_STREAM) {
            // Each thread's default stream is ordered against the legacy one.
            LEGACY_STREAM | PER_THREAD_STREAM => self.to_dlpack(abi, &borrow(0)),
            NO_STREAM => self.export(abi, None, Afterwards::Synchronize),
            raw @ 3.. => self.export(abi, Some(&borrow(raw)), Afterwards::Synchronize),
            other => Err(invalid!("to_dlpack: {other} is no stream; the default one is 1")),
        }
    }

    pub(in crate::exchange) fn export(
        &self,
        abi: Abi,
        waiting: Option<&Stream>,
        afterwards: Afterwards,
    ) -> Result<Tensor> {
        self.hand_over(abi, waiting).map_err(|error| error.during("to_dlpack"))?;
        overdue::retry();
        let (stream, view) = self.parts();
        view.mark_as_shared();
        // The strides of an empty array mean nothing here, but consumers check them.
        let layout =
            if self.is_empty() { Layout::contiguous(self.shape()) } else { view.layout.clone() };
        let loan = Loan {
            shape: layout.shape.iter().map(|&size| size as i64).collect(),
            strides: layout.strides.iter().map(|&stride| stride as i64).collect(),
            lending: view.storage.span.lend(),
            memory: Lent {
                view: Some(view.clone()),
                stream: stream.clone(),
                afterwards,
                is_first_attempt: true,
            },
        };
        Ok(loan.into_tensor(abi, view, stream))
    }

    pub(in crate::exchange) fn hand_over(&self, abi: Abi, waiting: Option<&Stream>) -> Result<()> {
        ensure!(
            self.is_writable() || abi != Abi::Legacy,
            "the view of shape {:?} is read-only, which a legacy tensor cannot say: export a copy",
            self.shape()
        );
        if Graph::current_capture().is_some() {
            return Err(Error::new(ErrorKind::InvalidState, "it cannot be captured in a graph"));
        }
        let access = if self.is_writable() { self.write()? } else { self.read() };
        waiting.map_or(Ok(()), |consumer| consumer.submit(&[access], |_| Ok(())))
    }
}

/// What an exported tensor owns.
struct Loan {
    shape: Vec<i64>,
    strides: Vec<i64>,
    /// Dropped first, so that `memory` is the allocation's last holder.
    #[expect(dead_code, reason = "held for its drop")]
    lending: Lending,
    #[expect(dead_code, reason = "held for its drop")]
    memory: Lent,
}

/// Exported memory, which is handed back to its array's stream on drop.
struct Lent {
    /// `None` once the memory has been handed back.
    view: Option<View>,
    stream: Stream,
    afterwards: Afterwards,
    is_first_attempt: bool,
}

/// A tensor's structure and its loan, in one allocation that begins with the structure.
#[repr(C)]
struct Exported<S>(S, Loan);

impl<S> Exported<S> {
    fn leak(self) -> *mut c_void {
        Box::into_raw(Box::new(self)).cast()
    }

    /// # Safety
    /// `raw` must be null, or come from [`leak`](Self::leak) and never be used again.
    unsafe extern "C" fn delete(raw: *mut c_void) {
        if !raw.is_null() {
            // SAFETY: the caller promises that `raw` is the box from `leak`, and that nothing uses
            // it again.
            drop(unsafe { Box::from_raw(raw.cast::<Self>()) });
        }
    }
}

impl Loan {
    fn into_tensor(self, abi: Abi, view: &View, stream: &Stream) -> Tensor {
        let manager = null_mut();
        let description = Description {
            data: if view.layout.len() == 0 { null_mut() } else { view.address() as _ },
            device_type: abi::CUDA,
            device_id: stream.device().ordinal() as i32,
            ndim: self.shape.len() as i32,
            dtype: DataType::of(view.dtype),
            shape: self.shape.as_ptr(),
            strides: self.strides.as_ptr(),
            // Some consumers ignore the offset, so `data` points at the first element.
            byte_offset: 0,
        };
        let raw = match abi {
            Abi::Versioned => {
                let deleter: abi::Deleter = Some(Exported::<Versioned>::delete);
                let flags = if view.writable { 0 } else { abi::READ_ONLY };
                let version = abi::VERSION;
                Exported(Versioned { version, manager, deleter, flags, description }, self).leak()
            }
            Abi::Legacy => {
                let deleter: abi::Deleter = Some(Exported::<Legacy>::delete);
                Exported(Legacy { description, manager, deleter }, self).leak()
            }
        };
        Tensor { raw, abi }
    }
}

impl Lent {
    /// Orders later uses of the memory after the consumer's work. Consumers delete a tensor while
    /// their work on it is still queued.
    fn follow_consumer(&self, view: &View) -> Result<()> {
        let consumer = match &self.afterwards {
            Afterwards::Follow(consumer) => consumer,
            Afterwards::Synchronize => return self.stream.context().synchronize(),
            #[cfg(feature = "pyo3")]
            Afterwards::FollowContext => self.stream.wait_for_context().map(|()| &self.stream)?,
        };
        // Declaring a write would invalidate the live expressions that read the memory. So declare
        // a read, and where two streams must be ordered, have both write a dummy resource, `baton`.
        if !view.writable || *consumer == self.stream {
            return consumer.submit(&[view.read()], |_| Ok(()));
        }
        // Our stream is then the memory's last user, and can use it again as soon as it is freed.
        let baton = Resource::new(consumer.context(), ());
        consumer.submit(&[view.read(), baton.write()], |_| Ok(()))?;
        self.stream.submit(&[view.read(), baton.write()], |_| Ok(()))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let Some(view) = self.view.take() else { return };
        let Err(error) = Graph::outside_capture(|| self.follow_consumer(&view)) else { return };
        let (stream, afterwards) = (self.stream.clone(), self.afterwards.clone());
        let later = Self { view: Some(view), stream, afterwards, is_first_attempt: false };
        if self.is_first_attempt {
            // No work can be submitted from a callback or during a submission. A `Resource` defers
            // its drop until that is possible.
            drop(Resource::new(self.stream.context(), later));
        } else {
            overdue::keep(later, &error);
        }
    }
}
