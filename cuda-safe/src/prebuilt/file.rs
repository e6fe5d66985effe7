//! The `.kernels` file: a magic string, a checksum, and then length-prefixed fields.

use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

use crate::compile::{join_fields, split_fields};
use crate::error::error;
use crate::{Binary, Error, Result, Version};

/// The number in this string must change whenever the layout of the file or of a [`Binary`] does.
const MAGIC: &[u8] = b"cuda-safe kernels 1\n";

pub(super) struct Contents<'a> {
    pub(super) name: &'a str,
    /// Why there is no code, where the build was allowed to go on without a compiler.
    pub(super) why_empty: &'a str,
    pub(super) codes: Vec<Code<'a>>,
}

/// A source's machine code or PTX for one architecture.
pub(super) struct Code<'a> {
    pub(super) architecture: Version,
    pub(super) is_ptx: bool,
    /// Whether the code may use instructions that later architectures lack.
    pub(super) is_specific: bool,
    /// An encoded [`Binary`].
    pub(super) encoded: &'a [u8],
}

fn damaged() -> Error {
    error!(InvalidArgument, "the prebuilt kernels are damaged or cut short")
}

impl<'a> Contents<'a> {
    pub(super) fn encode(&self) -> Vec<u8> {
        let labels: Vec<_> = self.codes.iter().map(Code::label).collect();
        let codes = labels.iter().zip(&self.codes).flat_map(|(label, code)| [label, code.encoded]);
        let fields =
            join_fields([self.name, self.why_empty].map(str::as_bytes).into_iter().chain(codes));
        [MAGIC, &xxh3_128(&fields).to_le_bytes(), &fields].concat()
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| {
            error!(
                InvalidArgument,
                "these {} bytes are not what `Build` of this version of cuda-safe writes",
                bytes.len()
            )
        })?;
        Self::decode_checked(rest).ok_or_else(damaged)
    }

    fn decode_checked(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, fields) = bytes.split_first_chunk()?;
        let mut fields =
            (*checksum == xxh3_128(fields).to_le_bytes()).then(|| split_fields(fields))?;
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (name, why_empty) = (text()?, text()?);
        let codes = std::iter::from_fn(|| Code::labelled(fields.next()?, fields.next()?)).collect();
        Some(Self { name, why_empty, codes })
    }
}

impl<'a> Code<'a> {
    fn label(&self) -> [u8; 4] {
        let [major, minor] = [self.architecture.major(), self.architecture.minor()];
        [major as u8, minor as u8, self.is_ptx.into(), self.is_specific.into()]
    }

    fn labelled(label: &[u8], encoded: &'a [u8]) -> Option<Self> {
        let &[major, minor, is_ptx, is_specific] = label else { return None };
        let architecture = Version::new(major.into(), minor.into());
        Some(Self { architecture, is_ptx: is_ptx != 0, is_specific: is_specific != 0, encoded })
    }

    pub(super) fn binary(&self) -> Result<Binary> {
        Binary::decode(self.encoded).ok_or_else(damaged)
    }

    pub(super) fn runs_on(&self, capability: Version) -> bool {
        if self.is_specific {
            return self.architecture == capability;
        }
        self.architecture <= capability
            && (self.is_ptx || self.architecture.major() == capability.major())
    }
}

/// The compilers' name for the code's target, such as `sm_90a`.
impl fmt::Display for Code<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_ptx { "compute" } else { "sm" };
        let suffix = if self.is_specific { "a" } else { "" };
        write!(f, "{kind}_{}{}{suffix}", self.architecture.major(), self.architecture.minor())
    }
}
