//! Tensors over our arrays.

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

/// What the memory waits for once its tensor is deleted.
#[derive(Clone)]
pub(in crate::exchange) enum Afterwards {
    /// The consumer's stream, which lasts.
    Follow(Stream),
    /// The whole context, for which the host waits.
    Synchronize,
    /// The whole context, for which only the array's stream waits.
    #[cfg(feature = "pyo3")]
    FollowContext,
}

impl<T: Element> Array<T> {
    /// A DLPack tensor over the same memory, for a library that will use it on `consumer`. That
    /// stream waits for our work so far; the host does not.
    ///
    /// The tensor keeps the memory alive. Once it is deleted, this array's stream and the memory's
    /// reuse wait for what `consumer` was given until then. While both sides use the memory, work on
    /// [`self.on(consumer)`](Self::on) to stay in order with the other.
    ///
    /// Strides go as they are. PyTorch takes no negative one: give it
    /// [`to_contiguous`](Self::to_contiguous).
    ///
    /// # Errors
    /// If the array is read-only and `abi` cannot say so, if `consumer` cannot reach the memory, or
    /// inside a capture.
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
    /// A number above 2 is a stream of this array's context, which lives until the call returns.
    ///
    /// # Errors
    /// As there, and for any other number.
    #[doc(alias = "__dlpack__")]
    pub unsafe fn to_dlpack_numbered(&self, abi: Abi, stream: Option<i64>) -> Result<Tensor> {
        // SAFETY: the legacy stream lives as long as its context, and another is not kept.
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

/// Memory that goes back to its array's stream when this is dropped.
struct Lent {
    /// `None` once it has gone back.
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
    /// `raw` is null, or is from [`leak`](Self::leak) and is not used again.
    unsafe extern "C" fn delete(raw: *mut c_void) {
        if !raw.is_null() {
            // SAFETY: by this function's contract.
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
            // Some consumers ignore it, so `data` is the first element.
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
    /// Consumers delete a tensor while their work on it is still queued.
    fn follow_consumer(&self, view: &View) -> Result<()> {
        let consumer = match &self.afterwards {
            Afterwards::Follow(consumer) => consumer,
            Afterwards::Synchronize => return self.stream.context().synchronize(),
            #[cfg(feature = "pyo3")]
            Afterwards::FollowContext => self.stream.wait_for_context().map(|()| &self.stream)?,
        };
        // Named as a write, the memory would make errors of the live expressions that read it. So it is
        // named as read, and the baton orders the streams.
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
            // In a callback or a submission no work can be submitted. A resource's drop waits until it can.
            drop(Resource::new(self.stream.context(), later));
        } else {
            overdue::keep(later, &error);
        }
    }
}
