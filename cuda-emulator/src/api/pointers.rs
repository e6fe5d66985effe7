//! The pointers that a caller passes.
//!
//! Each type here has the layout of a C pointer. Values come only from the arguments of a call from
//! C, or are read out of those arguments. That call's contract is that each pointer is null or
//! valid for its documented use, so the methods here are safe.

use crate::driver::{Outcome, code, ensure};
use std::ffi::{CStr, c_char};

macro_rules! pointer {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[repr(transparent)]
        pub(super) struct $name<T>($raw);

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> $name<T> {
            pub(super) fn is_null(self) -> bool {
                self.0.is_null()
            }

            /// The element at `index` of an array.
            pub(super) fn at(self, index: usize) -> Self {
                if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
            }

            /// For a `void` pointer, whose type the other arguments give.
            pub(super) fn cast<U>(self) -> $name<U> {
                $name(self.0.cast())
            }

            pub(super) fn get(self) -> Outcome<T> {
                ensure(!self.is_null(), code::INVALID_VALUE)?;
                // SAFETY: see the module's description.
                Ok(unsafe { self.0.read_unaligned() })
            }
        }
    };
}

pointer! {
    /// Something that the driver reads.
    In(*const T)
}
pointer! {
    /// A place for a result.
    Out(*mut T)
}

impl<T> In<T> {
    /// For a pointer that is a field of an argument.
    pub(super) fn field(pointer: *const T) -> Self {
        Self(pointer)
    }

    pub(super) fn address(self) -> u64 {
        self.0 as u64
    }

    pub(super) fn list(self, count: usize) -> Outcome<Vec<T>> {
        (0..count).map(|index| self.at(index).get()).collect()
    }
}

impl In<c_char> {
    pub(super) fn text<'a>(self) -> Outcome<&'a CStr> {
        ensure(!self.is_null(), code::INVALID_VALUE)?;
        // SAFETY: see the module's description. No caller keeps the result past the call.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

impl<T> Out<T> {
    /// Checks the pointer first, so that a null one has no side effects, and then stores the result
    /// of `make`.
    pub(super) fn make(self, make: impl FnOnce() -> Outcome<T>) -> Outcome {
        ensure(!self.is_null(), code::INVALID_VALUE)?;
        let value = make()?;
        // SAFETY: see the module's description.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub(super) fn set(self, value: T) -> Outcome {
        self.make(|| Ok(value))
    }

    /// Stores an optional result. A null pointer is ignored.
    pub(super) fn offer(self, value: T) {
        let _ = self.set(value);
    }
}

impl Out<u8> {
    /// Stores as much of `text` as fits in `size` bytes with its terminator, and gives that length.
    pub(super) fn set_text(self, size: usize, text: &str) -> Outcome<usize> {
        let length = text.len().min(size.checked_sub(1).ok_or(code::INVALID_VALUE)?);
        let bytes = text.bytes().take(length).chain([0]);
        bytes.enumerate().try_for_each(|(index, byte)| self.at(index).set(byte))?;
        Ok(length)
    }
}

// SAFETY: this is only an address. A caller that gives one to a driver object allows any thread to
// use it.
unsafe impl<T> Send for Out<T> {}
