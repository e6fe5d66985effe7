//! Weights, footprints and matrices in device memory.

#![allow(unsafe_code)]

use bytemuck::NoUninit;
use cuda_safe::{Graph, Result, Stream};

use crate::extend::{Pointer, host, widened};
use crate::{Array, DType, Element, Expr};

/// The stencil kernel loads its table in aligned pieces of this many bytes.
const PIECE: usize = 16;
/// A running sum's error grows with its terms, so more than these are added in double precision.
const MAX_SINGLE_TERMS: usize = 200;

/// Elements of any type. They are aligned and padded to whole pieces, unless the table comes from
/// [`unaligned`](Self::unaligned).
#[derive(Debug)]
pub(super) struct Table(Array<u8>);

impl Table {
    pub(super) fn new<T: NoUninit>(stream: &Stream, values: &[T]) -> Result<Self> {
        let mut bytes = host::filled(0u8, size_of_val(values).next_multiple_of(PIECE))?;
        bytes[..size_of_val(values)].copy_from_slice(bytemuck::cast_slice(values));
        Graph::outside_capture(|| Array::from_slice(stream, [bytes.len()], &bytes)).map(Self)
    }

    /// The values as `dtype`, which is `f32` or `f64`.
    pub(super) fn of_floats(stream: &Stream, values: &[f64], dtype: DType) -> Result<Self> {
        if dtype == DType::F64 {
            return Self::new(stream, values);
        }
        host::check_room::<f32>(values.len())?;
        Self::new(stream, &values.iter().map(|&value| value as f32).collect::<Vec<_>>())
    }

    /// The expression's elements, in row-major order.
    pub(super) fn evaluate<T: Element>(values: Expr<T>) -> Result<Self> {
        let shape = values.shape()?.to_vec();
        let len: usize = shape.iter().product();
        let padded = len.next_multiple_of(PIECE / size_of::<T>());
        // SAFETY: the values are written next, and no result depends on the padding.
        let table = unsafe { Array::<T>::uninit(values.stream()?, [padded]) }?;
        table.slice_axis(0, ..len)?.reshape(shape)?.assign(values)?;
        table.view_as().map(Self)
    }

    /// The array's elements in row-major order. A contiguous array is not copied.
    pub(super) fn unaligned<T: Element>(values: &Array<T>) -> Result<Self> {
        values.to_contiguous()?.ravel()?.view_as().map(Self)
    }

    pub(super) fn share(&self) -> Self {
        Self(self.0.view())
    }

    pub(super) fn pointer(&self) -> Pointer<'_> {
        self.0.pointer()
    }
}

/// The type that sums of `dtype` are computed in.
pub(super) fn sum_type(dtype: DType) -> DType {
    match widened(dtype) {
        inexact @ (DType::F32 | DType::C64 | DType::C128) => inexact,
        _ => DType::F64,
    }
}

/// The type that `terms` of [`sum_type`] are added up in.
pub(super) fn total_type(dtype: DType, terms: usize) -> DType {
    match sum_type(dtype) {
        DType::F32 if terms > MAX_SINGLE_TERMS => DType::F64,
        DType::C64 if terms > MAX_SINGLE_TERMS => DType::C128,
        sum => sum,
    }
}

/// The real type with the precision of [`sum_type`].
pub(super) fn weight_type(dtype: DType) -> DType {
    if matches!(sum_type(dtype), DType::F32 | DType::C64) { DType::F32 } else { DType::F64 }
}
