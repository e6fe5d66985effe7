//! Finds the kernels that cannot run because of a *gap*: an instruction or a feature that the
//! emulator lacks, in the kernel or in a function that it calls.

use crate::ptx::Error;

/// The gaps and the callees of one kernel or device function.
#[derive(Default)]
pub(super) struct Gaps {
    /// The first gap in the function's own body.
    pub(super) own: Option<Error>,
    /// The device functions that the body refers to, by index.
    pub(super) callees: Vec<usize>,
}

impl Gaps {
    /// The first gap in this body, or in any of `functions` that it can reach.
    pub(super) fn first_reached<'a>(&'a self, functions: &'a [Self]) -> Option<&'a Error> {
        let (mut pending, mut seen) = (vec![self], vec![false; functions.len()]);
        while let Some(Self { own, callees }) = pending.pop() {
            if own.is_some() {
                return own.as_ref();
            }
            let is_new = |&&callee: &&usize| !std::mem::replace(&mut seen[callee], true);
            pending.extend(callees.iter().filter(is_new).map(|&callee| &functions[callee]));
        }
        None
    }
}
