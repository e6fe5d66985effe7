//! What a texture or surface object says about the memory behind it.

use crate::ptx::Type;

/// How one channel of a texel is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Texel {
    pub(crate) channel: Type,
    pub(crate) channels: usize,
}

impl Texel {
    pub(crate) fn bytes(self) -> usize {
        self.channel.bytes() * self.channels
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edge {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

#[derive(Clone, Debug)]
pub(crate) struct Sampler {
    pub(crate) edges: [Edge; 3],
    pub(crate) interpolates: bool,
    pub(crate) normalised_coordinates: bool,
    /// Whether integers of 8 and 16 bits are read as fractions of their range.
    pub(crate) normalised_values: bool,
    pub(crate) border: [u32; 4],
}

/// The memory that a texture or surface object refers to.
#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub(crate) address: u64,
    pub(crate) texel: Texel,
    /// In texels, and at least 1. Layers lie along the last axis.
    pub(crate) extent: [usize; 3],
    pub(crate) pitch: usize,
    /// `None` for a surface.
    pub(crate) sampler: Option<Sampler>,
}
