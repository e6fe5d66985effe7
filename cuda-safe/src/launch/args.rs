//! The arguments of a launch.

use std::any::Any;
use std::sync::Arc;

use bytemuck::{NoUninit, Pod, Zeroable};
use smallvec::SmallVec;

use super::list::List;
use super::types::{Argument, RustType};
use crate::driver::sys::CUdeviceptr;
use crate::error::error;
use crate::order::INLINE_ACCESSES;
use crate::{Access, Buffer, GrowableBuffer, HostBuffer, ManagedBuffer, Pitched, Result, Span};

/// Something that can be passed to a kernel.
///
/// | Argument | The kernel gets | and may |
/// |---|---|---|
/// | a number, `bool`, array or `#[repr(C)]` struct that is [`NoUninit`] | its value | |
/// | `&buffer`, `&span`, `span.read()` | a pointer | read |
/// | `&mut buffer`, `span.write()` | a pointer | read and write |
/// | `&texture`, `&surface` | the [object](crate::texture) | read its storage |
/// | `&mut surface` | the object | read and write its storage |
/// | `&map`, `&mut map` | the [tensor map](crate::tensor_map) | read, or also write, its tensor |
/// | [`Address`] | a pointer that nothing tracks | |
/// | [`Reaches`] | nothing | use the named memory through a stored pointer |
///
/// Host pointers and types with padding do not compile as arguments:
///
/// ```compile_fail,E0277
/// let mut args = cuda_safe::Args::new();
/// args.push(&[1.0f32, 2.0][..]);
/// ```
///
/// A type of your own can stand for one parameter or for several:
///
/// ```
/// use cuda_safe::{Args, Buffer, KernelArg, Result};
///
/// struct Image { pixels: Buffer<u8>, width: u32 }
///
/// impl<'a> KernelArg<'a> for &'a Image {
///     fn add_to(self, args: &mut Args<'a>) -> Result<()> {
///         args.push(&self.pixels)?;
///         args.push(self.width)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass numbers by value, buffers as `&buffer` or `&mut buffer`, and spans as `span.read()` or `span.write()`"
)]
pub trait KernelArg<'a> {
    /// Adds this argument to the list.
    ///
    /// # Errors
    /// If this particular value cannot be passed.
    fn add_to(self, args: &mut Args<'a>) -> Result<()>;
}

/// All the arguments of a launch: a tuple of up to 16 [`KernelArg`]s, or an [`Args`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of kernel arguments",
    note = "pass a tuple; one with a single argument is written `(x,)`"
)]
pub trait KernelArgs<'a>: sealed::Sealed {
    #[doc(hidden)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()>;
}

mod sealed {
    pub trait Sealed {}
}

/// A list of kernel arguments that is built at run time.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let inputs = [gpu.zeros::<f32>(4)?, gpu.zeros(4)?];
/// let mut args = cuda_safe::Args::new();
/// for input in &inputs {
///     args.push(input)?;
/// }
/// args.push(4usize)?;
/// // Pass `&args` to `Stream::launch` in place of a tuple.
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Args<'a> {
    words: SmallVec<[u64; 32]>,
    pub(super) arguments: List<Argument, 16>,
    pub(super) accesses: List<Access<'a>, INLINE_ACCESSES>,
    kept: Vec<Arc<dyn Any + Send + Sync>>,
}

impl<'a> Args<'a> {
    /// An empty list.
    #[inline]
    pub fn new() -> Self {
        Self {
            words: SmallVec::new(),
            arguments: List::default(),
            accesses: List::default(),
            kept: Vec::new(),
        }
    }

    /// Adds the next argument.
    ///
    /// # Errors
    /// If this particular value cannot be passed. Numbers and buffers always can.
    #[inline(always)]
    pub fn push(&mut self, argument: impl KernelArg<'a>) -> Result<()> {
        argument.add_to(self)
    }

    /// Keeps `guard` alive until the list is dropped, and so until the launch has been submitted.
    pub fn keep(&mut self, guard: impl Any + Send + Sync) {
        self.kept.push(Arc::new(guard));
    }

    /// Adds one parameter as its bytes, such as a struct that is laid out at run time.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.push_typed(bytes, RustType::of::<&'static [u8]>());
    }

    #[inline(always)]
    fn push_typed(&mut self, bytes: &[u8], rust: RustType) {
        let mut value = self.words.len() as u64;
        match bytemuck::bytes_of_mut(&mut value).get_mut(..bytes.len()) {
            Some(start) => start.copy_from_slice(bytes),
            None => match bytemuck::try_cast_slice(bytes) {
                Ok(words) => self.words.extend_from_slice(words),
                Err(_) => {
                    self.words.resize(value as usize + bytes.len().div_ceil(8), 0);
                    bytemuck::cast_slice_mut(&mut self.words[value as usize..])[..bytes.len()]
                        .copy_from_slice(bytes);
                }
            },
        }
        self.arguments.push(Argument { value, size: bytes.len(), rust });
    }

    /// A pointer to each argument's bytes, which is how the driver takes arguments.
    #[inline]
    pub(super) fn pointers(&self) -> impl Iterator<Item = *mut std::ffi::c_void> {
        self.arguments.iter().map(|argument| match argument.size {
            ..=8 => (&raw const argument.value).cast_mut().cast(),
            _ => self.words[argument.value as usize..].as_ptr().cast_mut().cast(),
        })
    }
}

/// A device address as a kernel argument, for null and for memory that this library does not track.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Address(pub CUdeviceptr);

impl Address {
    /// The null pointer.
    pub const NULL: Self = Self(0);
}

// SAFETY: it is a transparent wrapper of an integer.
unsafe impl Zeroable for Address {}
// SAFETY: as for `Zeroable`.
unsafe impl Pod for Address {}

/// Declares memory or a resource that a kernel uses without taking it as a parameter, such as a
/// buffer whose address is stored in a struct or a table. It passes nothing to the kernel, and may
/// stand anywhere among the arguments.
///
/// ```
/// # let gpu = cuda_safe::Stream::on_device(0)?;
/// let row = gpu.zeros::<f32>(4)?;
/// let table = gpu.upload(&[row.as_raw()])?;
/// // For a kernel that takes a `float* const*`, and writes through the pointer that it finds.
/// let args = (&table, cuda_safe::Reaches(row.write()));
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Reaches<'a>(pub Access<'a>);

impl<'a> KernelArg<'a> for Reaches<'a> {
    #[inline(always)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.accesses.push(self.0);
        Ok(())
    }
}

impl<'a, T: NoUninit> KernelArg<'a> for T {
    #[inline(always)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push_typed(bytemuck::bytes_of(&self), RustType::of::<T>());
        Ok(())
    }
}

impl<'a> KernelArg<'a> for Access<'a> {
    #[inline(always)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        let pointer = self.pointer.ok_or_else(|| {
            let position = args.arguments.len() + 1;
            error!(
                InvalidArgument,
                "argument {position} is a resource, not memory: wrap it in `Reaches`"
            )
        })?;
        args.push_typed(&pointer.address.to_ne_bytes(), pointer.rust);
        args.push(Reaches(self))
    }
}

macro_rules! pointers {
    ($($reference:ty => $access:ident,)+) => {$(
        impl<'a, T: Pod> KernelArg<'a> for $reference {
            #[inline(always)]
            fn add_to(self, args: &mut Args<'a>) -> Result<()> {
                args.push(Span::$access(self))
            }
        }
    )+};
}

pointers! {
    &'a Span<T> => read,
    &'a Buffer<T> => read,
    &'a mut Buffer<T> => write,
    &'a HostBuffer<T> => read,
    &'a mut HostBuffer<T> => write,
    &'a ManagedBuffer<T> => read,
    &'a mut ManagedBuffer<T> => write,
    &'a Pitched<T> => read,
    &'a mut Pitched<T> => write,
}

impl<'a, T: Pod> KernelArg<'a> for &'a GrowableBuffer<T> {
    #[inline(always)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push(self.read())
    }
}

impl<'a, T: Pod> KernelArg<'a> for &'a mut GrowableBuffer<T> {
    #[inline(always)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push(GrowableBuffer::write(self))
    }
}

impl sealed::Sealed for &Args<'_> {}

impl<'a, 'b: 'a> KernelArgs<'a> for &Args<'b> {
    #[inline(always)]
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.words.extend_from_slice(&self.words);
        args.arguments.extend(&self.arguments);
        args.accesses.extend(&self.accesses);
        Ok(())
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($name:ident)*) => {
        impl<$($name),*> sealed::Sealed for ($($name,)*) {}

        impl<'a, $($name: KernelArg<'a>),*> KernelArgs<'a> for ($($name,)*) {
            #[inline]
            #[allow(non_snake_case, unused_variables)]
            fn add_to(self, args: &mut Args<'a>) -> Result<()> {
                let ($($name,)*) = self;
                $(args.push($name)?;)*
                Ok(())
            }
        }
    };
}

tuples!(A B C D E F G H I J K L M N O P);
