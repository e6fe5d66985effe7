//! Taps and windows in device memory.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use cuda_safe::{Graph, Result, Span, Stream};

use crate::extend::host;
use crate::{Array, Precision};

/// How many tables a stream keeps, and how long each may be.
const KEPT: usize = 16;
const LONGEST_KEPT: usize = 1 << 16;

/// The values as a vector. It can be made inside a capture.
pub(super) fn upload<P: Precision>(stream: &Stream, values: &[f64]) -> Result<Array<P>> {
    let mut rounded = host::room_for(values.len())?;
    rounded.extend(values.iter().map(|&value| P::nearest(value)));
    Graph::outside_capture(|| Array::from_slice(stream, [rounded.len()], &rounded))
}

/// Like [`upload`], but cached, for values that take longer to design than to apply. `key` must
/// include everything that they depend on.
pub(super) fn remembered<P: Precision>(
    stream: &Stream,
    key: String,
    design: impl FnOnce() -> Result<Vec<f64>>,
) -> Result<Array<P>> {
    /// The newest come first.
    struct Tables<P: Precision>(Mutex<VecDeque<(String, Span<P::Stored>)>>);
    let tables = stream.cached(|| Ok(Tables::<P>(Mutex::default())))?;
    let lock = || tables.0.lock().unwrap_or_else(PoisonError::into_inner);
    let known = lock().iter().find(|table| table.0 == key).map(|table| table.1.clone());
    if let Some(span) = known {
        return Array::from_span(stream, span.clone(), [span.len()]);
    }
    let table = upload::<P>(stream, &design()?)?;
    if table.len() <= LONGEST_KEPT {
        let (span, mut tables) = (table.span()?, lock());
        tables.push_front((key, span));
        let oldest = if tables.len() > KEPT { tables.pop_back() } else { None };
        // Release the lock before freeing the memory.
        drop(tables);
        drop(oldest);
    }
    Ok(table)
}
