//! Fallible allocation of host memory, for sizes that depend on data or on an argument. `Vec`'s
//! usual methods abort when memory runs out.

use cuda_safe::{Error, ErrorKind, Result};

#[cold]
pub(crate) fn out_of_memory(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes on the host"))
}

/// An empty `Vec` with room for `len` elements.
///
/// # Errors
/// If memory runs out.
pub fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    room.try_reserve_exact(len).map_err(|_| out_of_memory(len.saturating_mul(size_of::<T>())))?;
    Ok(room)
}

/// `vec![value; len]`, for a value that owns no memory.
///
/// # Errors
/// If memory runs out.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut filled = room_for(len)?;
    filled.resize(len, value);
    Ok(filled)
}

/// Checks that the host has room for `len` elements. Call it before work that allocates that much
/// in many small pieces.
///
/// # Errors
/// If memory runs out.
pub fn check_room<T>(len: usize) -> Result<()> {
    // An allocation that nothing uses could be optimised away.
    std::hint::black_box(room_for::<T>(len)).map(drop)
}
