//! The C++ functions that expressions call.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::{Call, Piece};
use crate::kernel::Header;

/// A C++ function of widened values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    /// A name, as seen from the namespace `cuda_array`, and the header that defines the function.
    /// CUDA's own functions and those of `functions.cuh` need no header.
    Builtin(&'static str, Option<&'static Header>),
    /// A name and its header. The name is looked up from the global namespace, so that none of our
    /// functions can shadow it.
    Global(&'static str, &'static Header),
    Custom(Arc<Code>),
    /// One number among the results of a call. When the call is the function of a reduction or a
    /// scan, it takes two sets of such numbers.
    Part(Arc<Call>, Piece),
}

impl From<&'static str> for Callee {
    #[inline]
    fn from(name: &'static str) -> Self {
        Self::Builtin(name, None)
    }
}

impl Header {
    /// The function called `name` that this header defines.
    #[inline]
    pub(crate) const fn callee(&'static self, name: &'static str) -> Callee {
        Callee::Builtin(name, Some(self))
    }
}

impl Callee {
    /// Its name without a namespace or template arguments, for people to read.
    pub(crate) fn short_name(&self) -> &str {
        let name = match self {
            Self::Builtin(name, _) | Self::Global(name, _) => name,
            Self::Custom(code) => code.name.as_str(),
            Self::Part(call, _) => return call.name(),
        };
        let name = name.split('<').next().unwrap_or(name);
        name.rsplit("::").next().unwrap_or(name)
    }

    /// The header that a kernel must include to call this function.
    #[inline]
    pub(crate) fn header(&self) -> Option<&'static Header> {
        match *self {
            Self::Builtin(_, header) => header,
            Self::Global(_, header) => Some(header),
            Self::Custom(_) | Self::Part(..) => None,
        }
    }

    #[inline]
    pub(crate) fn call(&self) -> Option<&Arc<Call>> {
        if let Self::Part(call, _) = self { Some(call) } else { None }
    }

    /// Two words that distinguish this function from all others.
    #[inline]
    pub(crate) fn fingerprint(&self) -> [u64; 2] {
        match self {
            Self::Builtin(name, _) | Self::Global(name, _) => {
                [name.as_ptr() as u64, name.len() as u64 ^ self.header().map_or(0, Header::digest)]
            }
            Self::Custom(code) => code.digest,
            Self::Part(call, Piece { column, element }) => {
                [call.digest[0], call.digest[1] ^ (u64::from(*column) << 32 | u64::from(*element))]
            }
        }
    }
}

/// A user's function.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Code {
    digest: [u64; 2],
    pub(crate) name: String,
    pub(crate) source: String,
}

impl Code {
    pub(crate) fn new(name: String, source: String) -> Self {
        Self { digest: digest(&(&name, &source)), name, source }
    }
}

pub(super) fn digest(contents: &impl Hash) -> [u64; 2] {
    [0u8, 1].map(|half| {
        let mut hasher = DefaultHasher::new();
        (half, contents).hash(&mut hasher);
        hasher.finish()
    })
}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}
