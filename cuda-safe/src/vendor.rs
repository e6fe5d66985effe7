//! What the wrappers of NVIDIA's libraries share.
#![cfg_attr(not(all(feature = "cublas", feature = "cufft", feature = "curand")), allow(dead_code))]

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cuda_sys::Library;

use crate::context::Pass;
use crate::error::ensure;
use crate::order::{lock, scope};
use crate::{Context, Error, ErrorKind, Kernel, Module, Result, Source, Stream};

/// The error for a status other than success.
#[cold]
pub(crate) fn failure(
    library: Library,
    call: &str,
    code: u32,
    name: Option<&str>,
    kind: ErrorKind,
) -> Error {
    let name = name.map_or_else(|| format!("{library} status {code}"), Into::into);
    Error::new(kind, format!("{call} failed ({name})")).with_status(library, code)
}

/// The kernel `name` of one of this crate's own sources, compiled once for each context.
pub(crate) fn kernel(gpu: &Stream, source: &str, name: &'static str) -> Result<Kernel> {
    #[derive(Default)]
    struct Compiled(Mutex<Vec<(&'static str, Kernel)>>);
    let compiled = &gpu.context().local(|| Ok(Compiled::default()))?.0;
    if let Some((_, kernel)) = lock(compiled).iter().find(|known| known.0 == name) {
        return Ok(kernel.clone());
    }
    let source = Source::new(source).instance(name);
    let kernel = Module::compile(gpu.context(), source)?.kernel(name)?;
    lock(compiled).push((name, kernel.clone()));
    Ok(kernel)
}

/// Refuses any context but the primary one, for a library that keeps its state by device.
pub(crate) fn check_primary(context: &Context, library: Library) -> Result<()> {
    let is_primary = Context::primary(context.device())? == *context;
    ensure!(is_primary, InvalidArgument, "{library} works only in the GPU's primary context");
    Ok(())
}

/// Waits for other threads' captures to end, and keeps new ones from starting. This is for a call
/// in which the library waits for the whole device. During a capture that wait would fail, and
/// would invalidate the capture too.
pub(crate) fn exclude_captures<'a>(context: &'a Context, what: &str) -> Result<Pass<'a>> {
    // The wait has a limit, since a capture may be waiting for this thread.
    const LIMIT: Duration = Duration::from_secs(10);
    scope::check_may_wait(what)?;
    let start = Instant::now();
    loop {
        if let Some(pass) = context.core().gate.exclude_captures() {
            return Ok(pass);
        }
        ensure!(
            start.elapsed() < LIMIT,
            InvalidState,
            "{what} must wait for the captures in its context to end, and one has lasted {LIMIT:?}"
        );
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// An axis's length, and its stride in elements.
pub(crate) type Axis = (usize, usize);

/// The number of elements from the first that `axes` address to the last, or `None` on overflow.
#[inline]
pub(crate) fn extent(axes: &[Axis]) -> Option<usize> {
    if axes.iter().any(|&(len, _)| len == 0) {
        return Some(0);
    }
    axes.iter().try_fold(1usize, |sum, &(len, step)| sum.checked_add((len - 1).checked_mul(step)?))
}

/// Whether each axis's stride spans all the axes with smaller strides, so that no element is
/// addressed twice.
pub(crate) fn is_nested<const N: usize>(mut axes: [Axis; N]) -> bool {
    axes.sort_unstable_by_key(|&(_, step)| step);
    let steps_over = |axis: usize| {
        let (len, step) = axes[axis];
        len == 1 || extent(&axes[..axis]).is_some_and(|finer| step >= finer)
    };
    extent(&axes) == Some(0) || (0..N).all(steps_over)
}

/// Every position that `axes` address, by brute force.
#[cfg(test)]
pub(crate) fn positions(axes: &[Axis]) -> Vec<usize> {
    axes.iter().fold(vec![0], |outer, &(len, step)| {
        outer.iter().flat_map(|start| (0..len).map(move |index| start + index * step)).collect()
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn extent_and_nesting_agree_with_listing_every_position() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut nested = 0;
        for _ in 0..5000 {
            let axes = [(); 3].map(|()| (random.usize(0..5), random.usize(0..20)));
            let all = positions(&axes);
            assert_eq!(extent(&axes), Some(all.iter().max().map_or(0, |last| last + 1)));
            if is_nested(axes) {
                assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len(), "{axes:?}");
                nested += usize::from(all.len() > 4);
            }
        }
        assert!(nested > 100);
    }

    #[test]
    fn an_extent_that_overflows_is_none() {
        assert_eq!(extent(&[((1 << 62) + 1, 4)]), None);
        assert_eq!(extent(&[(2, usize::MAX)]), None);
        assert_eq!(extent(&[(0, 1), (usize::MAX, usize::MAX)]), Some(0));
    }
}
