//! An array's address, as a kernel's argument.

use cuda_safe::{Access, Address, Args, KernelArg, Reaches, Result};

/// A kernel argument: the address of the element whose indices are all 0, whatever the strides. The
/// launch is ordered with other work on the array, and keeps it alive.
///
/// [`Array::pointer`](crate::Array::pointer) and [`pointer_mut`](crate::Array::pointer_mut) make
/// one. A contiguous array needs none, since `&array` and `&mut array` are arguments themselves.
#[derive(Debug)]
pub struct Pointer<'a>(u64, Option<Access<'a>>);

impl<'a> Pointer<'a> {
    pub(crate) fn new(address: u64, access: Access<'a>) -> Self {
        Self(address, Some(access))
    }

    /// The pointer, or a null one for an array that a kernel can do without.
    pub fn or_null(pointer: Option<Self>) -> Self {
        pointer.unwrap_or(Self(0, None))
    }
}

impl<'a> KernelArg<'a> for Pointer<'a> {
    fn add_to(self, args: &mut Args<'a>) -> Result<()> {
        args.push(Address(self.0))?;
        self.1.map_or(Ok(()), |access| args.push(Reaches(access)))
    }
}
