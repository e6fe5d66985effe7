//! The memory in which a kernel's checks report what they refuse: two words each, for `Check` in
//! `operands.cuh`.

use cuda_safe::{Access, Buffer, Error, ErrorKind, Graph, Result, Span, Stream};

use super::lower::Lowered;
use crate::error::invalid;

pub(super) struct Reports(Span<[u64; 2]>);

impl Reports {
    /// Gives each check of `lowered` its place. `None` if it has no checks.
    #[inline]
    pub(super) fn for_checks(stream: &Stream, lowered: &mut Lowered<'_>) -> Result<Option<Self>> {
        if lowered.checks.is_empty() {
            return Ok(None);
        }
        if Graph::current_capture().is_some() {
            return Err(Error::new(
                ErrorKind::InvalidState,
                "checking indices or parameters that are on the GPU takes a wait, which cannot be \
                 captured: use `Bounds::Clip` or `Bounds::Wrap`, or scalar parameters",
            ));
        }
        let reports = stream.zeros(lowered.checks.len()).map(Buffer::into_span)?;
        for (index, &(_, constant)) in lowered.checks.iter().enumerate() {
            lowered.fused.constants[constant] = reports.as_raw() + 16 * index as u64;
        }
        Ok(Some(Self(reports)))
    }

    pub(super) fn write(&self) -> Access<'_> {
        self.0.write()
    }

    /// Waits for the kernel. Checks are in the order of their use, so the first failure is the cause.
    pub(super) fn look_at(&self, stream: &Stream, lowered: &Lowered<'_>) -> Result<()> {
        let mut reports = stream.download(&self.0)?.into_iter().zip(&lowered.checks);
        match reports.find(|([failed, _], _)| *failed != 0) {
            Some(([_, culprit], (complaint, _))) => Err(invalid!("{}", complaint(culprit))),
            None => Ok(()),
        }
    }
}
