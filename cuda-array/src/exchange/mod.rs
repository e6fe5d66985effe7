//! Arrays as other libraries hold them.

pub mod dlpack;
mod foreign;
#[cfg(feature = "ndarray")]
mod ndarray;
mod overdue;
#[cfg(feature = "pyo3")]
pub mod python;
