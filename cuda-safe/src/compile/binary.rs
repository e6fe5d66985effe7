//! A compiler's output, and its encoding in the cache.

use std::fmt;

use super::Source;
use crate::error::error;
use crate::module::{Entry, Image, Symbols};
use crate::{Result, Version};

/// What to compile to. Each variant holds a compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// A cubin for this architecture. If the compiler is too old to know the architecture, the
    /// result is PTX.
    Native(Version),
    /// PTX for the newest architecture up to this one that the compiler knows.
    Ptx(Version),
}

impl Target {
    pub(crate) fn architecture(self) -> Version {
        let (Self::Native(architecture) | Self::Ptx(architecture)) = self;
        architecture
    }

    /// The first options for either compiler. `known` lists the compiler's architectures in
    /// ascending order.
    pub(super) fn options(self, source: &Source, known: &[Version]) -> Vec<String> {
        let known = newest_up_to(self.architecture(), known);
        let kind = if self == Self::Native(known) { "sm" } else { "compute" };
        let suffix = if source.is_specific_to(known) { "a" } else { "" };
        let mut options = vec![format!("-arch={kind}_{}{}{suffix}", known.major(), known.minor())];
        options.extend(source.relocatable.then(|| "-rdc=true".into()));
        options
    }
}

/// The newest of `known`, which is ascending, that is no newer than `wanted`.
pub(super) fn newest_up_to(wanted: Version, known: &[Version]) -> Version {
    *known.iter().rfind(|&&known| known <= wanted).unwrap_or(&wanted)
}

/// Compiled code from [`Source::compile`], to load with
/// [`Module::from_binary`](crate::Module::from_binary) or to save.
#[derive(Clone)]
pub struct Binary {
    image: Vec<u8>,
    symbols: Symbols,
}

impl Binary {
    pub(crate) fn new(image: Vec<u8>, symbols: Symbols) -> Self {
        Self { image, symbols }
    }

    /// The cubin, the text of the PTX, or with the option `-dlto` the LTO IR.
    #[doc(alias = "nvrtcGetPTX", alias = "nvrtcGetCUBIN")]
    #[doc(alias = "nvrtcGetLTOIR")]
    pub fn as_bytes(&self) -> &[u8] {
        &self.image
    }

    /// The compiler's warnings, if it had any.
    #[doc(alias = "nvrtcGetProgramLog")]
    pub fn log(&self) -> &str {
        &self.symbols.log
    }

    /// The code in the form that the driver takes.
    pub(crate) fn image(&self) -> Result<Image> {
        Image::new(&self.image).map_err(|_| {
            error!(
                InvalidArgument,
                "the compiler made neither PTX nor a cubin: leave out the option, such as `-dlto`, \
                 that asks for something else"
            )
        })
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    pub(super) fn symbols_mut(&mut self) -> &mut Symbols {
        &mut self.symbols
    }

    /// Encodes the binary as length-prefixed fields: the image, the log, the kernels, and then each
    /// instance's expression and symbol. Each kernel is a line with its symbol and the sizes of its
    /// parameters.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let line = |Entry { symbol, sizes }: &Entry| match sizes {
            Some(sizes) => {
                sizes.iter().fold(symbol.clone(), |line, size| format!("{line} {size}")) + "\n"
            }
            None => format!("{symbol} ?\n"),
        };
        let entries: String = match &self.symbols.entries {
            Some(entries) => entries.iter().map(line).collect(),
            None => UNLISTED.into(),
        };
        let instances =
            self.symbols.instances.iter().flat_map(|(expression, symbol)| [expression, symbol]);
        let texts =
            [&self.symbols.log, &entries].into_iter().chain(instances).map(String::as_bytes);
        join_fields([&self.image[..]].into_iter().chain(texts))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = split_fields(bytes);
        let image = fields.next()?.to_vec();
        let mut texts = fields.map(|field| String::from_utf8_lossy(field).into_owned());
        let (log, entries) = (texts.next()?, texts.next()?);
        let entry = |line: &str| {
            let mut words = line.split(' ');
            Some(Entry {
                symbol: words.next()?.into(),
                sizes: words.map(|size| size.parse().ok()).collect(),
            })
        };
        let entries = (entries != UNLISTED).then(|| entries.lines().filter_map(entry).collect());
        let instances = std::iter::from_fn(|| texts.next().zip(texts.next())).collect();
        Some(Self { image, symbols: Symbols { entries, instances, log } })
    }
}

/// Concatenates the fields, with its length before each.
pub(crate) fn join_fields<'a>(fields: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend((field.len() as u64).to_le_bytes());
        bytes.extend(field);
    }
    bytes
}

/// The fields that [`join_fields`] joined, up to the first one that is truncated.
pub(crate) fn split_fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = bytes.split_first_chunk()?;
        let field;
        (field, bytes) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        Some(field)
    })
}

const UNLISTED: &str = "?";

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Binary({} bytes)", self.image.len())
    }
}
