//! CUDA C++ that is built into a crate.

use std::fmt;
use std::hash::{Hash, Hasher};

/// A file of CUDA C++ that is built into a crate, with the other files that it includes. It defines
/// functions for [`Function::from_header`](crate::Function::from_header), or kernels for
/// [`instance`](Self::instance). [`header!`](crate::extend::header) makes one from a file.
///
/// A header is compiled as C++17, with every function a `__device__` function by default.
/// Multiplications and additions are not contracted. It may include [this crate's
/// headers](crate::extend#the-c-side) without listing them. Give it a `#pragma once`, and a
/// namespace of your own.
pub struct Header {
    /// The name to use in `#include`.
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
    includes: &'static [&'static Header],
    /// A hash of the other fields, which cheaply tells apart two crates' files with the same name.
    digest: u64,
}

pub(crate) const EMPTY_DIGEST: u64 = 0xcbf2_9ce4_8422_2325;

/// The FNV-1a hash, which is simple enough to run at compile time.
pub(crate) const fn mix(mut digest: u64, mut bytes: &[u8]) -> u64 {
    while let [byte, rest @ ..] = bytes {
        (digest, bytes) = ((digest ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
    }
    digest
}

impl Header {
    /// A header that `#include "name"` finds. Begin `name` with your crate's name, since a kernel
    /// that uses two different headers with the same name does not compile.
    pub const fn new(
        name: &'static str,
        text: &'static str,
        includes: &'static [&'static Header],
    ) -> Self {
        let mut digest = mix(mix(EMPTY_DIGEST, name.as_bytes()), text.as_bytes());
        let mut others = includes;
        while let [other, rest @ ..] = others {
            (digest, others) = (mix(digest, &other.digest.to_le_bytes()), rest);
        }
        Self { name, text, includes, digest }
    }

    #[inline]
    pub(crate) fn digest(&self) -> u64 {
        self.digest
    }

    /// Adds itself and all that it includes to `all`, each once.
    pub(crate) fn add_to(&'static self, all: &mut Vec<&'static Self>) {
        if !all.contains(&self) {
            all.push(self);
            self.includes.iter().for_each(|other| other.add_to(all));
        }
    }
}

/// Makes a [`Header`] from a file beside the calling source file, or in a folder relative to it.
/// After a semicolon, list the headers that the file includes. In the crate `my_crate`, `blur.cu`
/// is included as `"my_crate/blur.cu"`.
///
/// ```ignore
/// static EDGES: Header = header!("edges.cuh");
/// static BLUR: Header = header!("blur.cu" in "kernels"; EDGES);
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __header {
    ($name:literal $(in $folder:literal)? $(; $($include:expr),+ $(,)?)?) => {
        $crate::__Header::new(
            concat!(env!("CARGO_CRATE_NAME"), "/", $name),
            include_str!(concat!($($folder, "/",)? $name)),
            &[$($(&$include),+)?],
        )
    };
}

impl PartialEq for Header {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Header {}

impl Hash for Header {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Header({})", self.name)
    }
}
