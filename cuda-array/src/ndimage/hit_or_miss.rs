//! Finding a pattern in a binary image.

use cuda_safe::Result;

use super::options::setters;
use super::{Filter, Mode, PerAxis, Structure, filtered, generate_binary_structure};
use crate::{Array, Axes, Element, Expr, Operand};

/// The options of [`binary_hit_or_miss`]. A [`Structure`] converts to these, as `structure1`.
#[derive(Clone, Debug)]
#[must_use]
pub struct HitOrMiss {
    hit: Option<Structure>,
    miss: Option<Structure>,
    filter: Filter,
    miss_origin: Option<PerAxis<isize>>,
}

impl Default for HitOrMiss {
    fn default() -> Self {
        Self { hit: None, miss: None, filter: Mode::Constant.into(), miss_origin: None }
    }
}

impl From<&Structure> for HitOrMiss {
    fn from(structure: &Structure) -> Self {
        Self::default().structure1(structure)
    }
}

impl HitOrMiss {
    setters! {
        /// What must be true: by default the cross of [`generate_binary_structure`].
        structure1(structure: &Structure) => hit = Some(structure.clone());
        /// What must be false: by default the rest of the first structure's box.
        structure2(structure: &Structure) => miss = Some(structure.clone());
        /// As [`Filter::origin`], for the first structure.
        origin1(origin: impl Into<PerAxis<isize>>) => filter.origin = origin.into();
        /// The origin of the second structure: by default that of the first.
        origin2(origin: impl Into<PerAxis<isize>>) => miss_origin = Some(origin.into());
        /// The axes that the structures lie along: all by default.
        axes(axes: impl Into<Axes>) => filter.axes = axes.into();
    }
}

/// Whether all the elements under the first structure are true, and all under the second false.
/// What lies past the edges is false.
pub fn binary_hit_or_miss<T: Element>(
    input: impl Operand<T>,
    options: impl Into<HitOrMiss>,
) -> Result<Array<bool>> {
    let HitOrMiss { hit, miss, filter, miss_origin } = options.into();
    filtered("binary_hit_or_miss", Expr::of(input).cast::<bool>(), |image| {
        let rank = image.ndim();
        let hit =
            hit.map_or_else(|| generate_binary_structure(filter.lines(rank)?.len(), 1), Ok)?;
        let miss = miss.map_or_else(|| hit.complement(), Ok)?;
        let hit = hit.place(rank, &filter, "structure1")?;
        let origin = miss_origin.unwrap_or_else(|| filter.origin.clone());
        let miss = miss.place(rank, &filter.origin(origin), "structure2")?;
        (hit.erode(image)? & !miss.extremum(image, true)?).eval()
    })
}
