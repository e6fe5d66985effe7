//! Arrays as `cuda_safe` sees them: spans, addresses and kernel arguments. Nothing here copies.

use cuda_safe::{Access, Args, Buffer, KernelArg, Result, Span, Stream};

use crate::error::{ensure, invalid};
use crate::graph::View;
use crate::kernel::Pointer;
use crate::layout::{Layout, checked_len};
use crate::{Array, Element};

impl<T: Element> Array<T> {
    /// A row-major array over all of `buffer`, on its stream.
    ///
    /// # Errors
    /// If the shape has another number of elements.
    pub fn from_buffer(buffer: Buffer<T::Stored>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::from_span(buffer.stream(), buffer.span(), shape)
    }

    /// A row-major array over all of `span`, which may be device, pinned or managed memory.
    ///
    /// Live expressions get no warning of a write through another handle to the span, so they
    /// cannot copy their input first.
    ///
    /// # Errors
    /// If the shape has another number of elements.
    pub fn from_span(
        stream: &Stream,
        span: Span<T::Stored>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let shape = shape.as_ref();
        ensure!(
            checked_len(shape)? == span.len(),
            "{} elements do not fill shape {shape:?}",
            span.len()
        );
        Self::from_parts(stream, span, 0, shape, &Layout::contiguous(shape).strides)
    }

    /// An array whose first element is `span[offset]`, with any strides, measured in elements. The
    /// array is read-only if the strides may reach an element twice.
    ///
    /// # Errors
    /// If the array would reach outside the span.
    #[doc(alias = "as_strided")]
    pub fn from_parts(
        stream: &Stream,
        span: Span<T::Stored>,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let bytes = offset
            .checked_mul(size_of::<T>())
            .ok_or_else(|| invalid!("the offset {offset} overflows"))?;
        let layout = Layout { offset: bytes, shape: shape.into(), strides: strides.into() };
        Ok(Self::new(stream, View::checked(span.bytes(), T::DTYPE, layout)?))
    }

    /// A view that cannot be assigned to. Views of that view are read-only too.
    pub fn read_only(&self) -> Self {
        Self::new(&self.stream, View { writable: false, ..self.view.clone() })
    }

    /// The span from the array's lowest address to its highest, and the offset of the first element
    /// in that span. With the shape and the strides, these are the arguments of
    /// [`from_parts`](Self::from_parts).
    ///
    /// Live expressions get no warning of a write through the span, so evaluating them afterwards
    /// is an error. [`write`](Self::write) avoids that.
    pub fn to_parts(&self) -> (Span<T::Stored>, usize) {
        // If detaching fails, a write through the span makes those memos an error, as it does any
        // other expression that reads the array.
        let _ = crate::eval::write::detach_memos(&self.stream, &self.view);
        let offset =
            if self.is_empty() { 0 } else { self.view.layout.offset - self.view.bounds().start };
        let span = self.view.span().and_then(|span| span.cast());
        (span.expect("a view is aligned, and inside its storage"), offset / size_of::<T>())
    }

    /// The elements as one span, for copies and library calls; see [`to_parts`](Self::to_parts).
    ///
    /// # Errors
    /// If the array is not [contiguous](Self::is_contiguous).
    pub fn span(&self) -> Result<Span<T::Stored>> {
        self.check_contiguous().map(|()| self.to_parts().0)
    }

    /// The device address of the element whose indices are all 0.
    #[doc(alias = "ptr", alias = "__cuda_array_interface__")]
    pub fn as_raw(&self) -> u64 {
        self.view.address()
    }

    /// A read access to the array's memory, for [`Stream::submit`] or
    /// [`Reaches`](cuda_safe::Reaches). Use it when you pass [`as_raw`](Self::as_raw) and the
    /// strides yourself.
    pub fn read(&self) -> Access<'_> {
        self.view.read().cast::<T::Stored>()
    }

    /// A write access to the array's memory, which should be submitted next. Live expressions that
    /// read the memory take their own copies now.
    ///
    /// # Errors
    /// If the view is read-only, or memory for those copies runs out.
    pub fn write(&self) -> Result<Access<'_>> {
        self.announce_write().map(|_| self.view.write().cast::<T::Stored>())
    }

    fn check_contiguous(&self) -> Result<()> {
        if self.is_contiguous() {
            return Ok(());
        }
        let advice = match self.t().is_contiguous() {
            true => "it is column-major: pass `.t()`, which is the same memory in that order",
            false => "use `to_contiguous` for a row-major copy, or `to_column_major()?.t()`",
        };
        Err(invalid!(
            "the view of shape {:?} and strides {:?} is not contiguous, so a pointer cannot stand for it; \
             {advice}",
            self.shape(),
            self.strides()
        ))
    }
}

impl<T: Element> Array<T> {
    /// An argument for a kernel that reads the array and applies the strides itself.
    pub fn pointer(&self) -> Pointer<'_> {
        Pointer::new(self.as_raw(), self.read())
    }

    /// An argument for a kernel that writes the array and applies the strides itself. That kernel
    /// should be launched next.
    ///
    /// # Errors
    /// As for [`write`](Self::write).
    pub fn pointer_mut(&self) -> Result<Pointer<'_>> {
        Ok(Pointer::new(self.as_raw(), self.write()?))
    }
}

impl<'a, T: Element> KernelArg<'a> for &'a Array<T> {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        self.check_contiguous()?;
        args.push(self.read())
    }
}

impl<'a, T: Element> KernelArg<'a> for &'a mut Array<T> {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        self.check_contiguous()?;
        args.keep(self.announce_write()?);
        args.push(self.view.write().cast::<T::Stored>())
    }
}
