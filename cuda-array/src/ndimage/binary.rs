//! Binary morphology. Every non-zero element of an input counts as true.

use cuda_safe::Result;

use super::label::components_with_seeds;
use super::options::setters;
use super::{Filter, Mode, PerAxis, Structure, filtered, generate_binary_structure};
use crate::extend::ensure;
use crate::{Array, Axes, Element, Expr, Operand, where_};

const MAX_ITERATIONS: usize = 1 << 20;
/// How many steps run between two waits to see whether anything still changes.
const STEPS_BETWEEN_CHECKS: usize = 8;

/// The options of binary morphology. A [`Structure`] converts to these.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Binary}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let seed = Array::from_slice(&gpu, [4], &[true, false, false, false])?;
/// let grown = ndimage::binary_dilation(&seed, Binary::default().iterations(2))?;
/// assert_eq!(grown.to_vec()?, [true, true, true, false]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Binary {
    filter: Filter,
    structure: Option<Structure>,
    iterations: usize,
    mask: Option<Expr<bool>>,
}

impl Default for Binary {
    fn default() -> Self {
        Self { filter: Mode::Constant.into(), structure: None, iterations: 1, mask: None }
    }
}

impl From<&Structure> for Binary {
    fn from(structure: &Structure) -> Self {
        Self::default().structure(structure)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Erode,
    Dilate,
}

impl Binary {
    setters! {
        /// The neighbourhood: by default the cross of [`generate_binary_structure`].
        structure(structure: &Structure) => structure = Some(structure.clone());
        /// How often to erode or dilate, up to 2²⁰: once by default. 0 repeats until nothing
        /// changes, which waits for the GPU, and is an error if the images repeat in a cycle.
        iterations(count: usize) => iterations = count;
        /// Where elements may change: everywhere by default. It has the image's shape.
        mask(mask: impl Operand<bool>) => mask = Some(Expr::of(mask));
        /// What lies past the edges: false by default.
        border_value(value: bool) => filter.cval = value.into();
        /// As [`Filter::origin`].
        origin(origin: impl Into<PerAxis<isize>>) => filter.origin = origin.into();
        /// The axes that the structure lies along: all by default.
        axes(axes: impl Into<Axes>) => filter.axes = axes.into();
    }

    fn apply(&self, image: &Array<bool>, step: Step) -> Result<Array<bool>> {
        let (rank, iterations) = (image.ndim(), self.iterations);
        ensure!(iterations <= MAX_ITERATIONS, "{iterations} iterations are over {MAX_ITERATIONS}");
        let structure = match &self.structure {
            Some(structure) => structure.clone(),
            None => generate_binary_structure(self.filter.lines(rank)?.len(), 1)?,
        };
        let around = structure.clone().place(rank, &self.filter, "structure")?;
        if let Some(shape) = self.mask.as_ref().map(Expr::shape).transpose()? {
            ensure!(shape == image.shape(), "the mask has another shape, {shape:?}");
        }
        let mask = self.mask.clone().map(Expr::into_array).transpose()?;
        let mask = mask.map(|mask| mask.on(image.stream())).transpose()?;
        let once = |image: &Array<bool>| {
            let next = if step == Step::Erode { around.erode(image) } else { around.dilate(image) };
            let Some(mask) = &mask else { return next };
            where_(mask, next?, image).eval()
        };
        let repeated =
            |image: Array<bool>, count| (0..count).try_fold(image, |last, _| once(&last));
        if iterations > 0 {
            return repeated(image.view(), iterations);
        }

        let is_centred =
            around.window.extents.iter().all(|axis| (axis.size, axis.before) == (3, 1));
        let only_grows = is_centred && structure.members()[structure.members().len() / 2];
        let floods = step == Step::Dilate && only_grows && structure.is_connectivity();
        if let Some(mask) = mask.as_ref().filter(|_| floods) {
            // The first step lets in the seeds that lie outside the mask. After that, each
            // component of the mask that has a seed fills completely.
            let seeds = once(image)?;
            return (components_with_seeds(mask, &structure, &seeds)? | seeds).eval();
        }
        // Detect a cycle by Brent's method: compare each image with a landmark, which is renewed
        // when the number of checks is a power of two.
        let (mut last, mut landmark, mut checks) = (once(image)?, image.view(), 0usize);
        loop {
            let next = once(&last)?;
            if next.array_equal(&last)? {
                return Ok(next);
            }
            ensure!(!next.array_equal(&landmark)?, "with this structure, the image never settles");
            checks += 1;
            if checks.is_power_of_two() {
                landmark = next.view();
            }
            last = repeated(next, STEPS_BETWEEN_CHECKS - 1)?;
        }
    }

    /// Sets `mask` and `iterations`, for the functions that do not let the caller choose them.
    fn until_settled_within(self, mask: Expr<bool>) -> Result<Self> {
        ensure!(
            self.mask.is_none() && self.iterations == 1,
            "the option `mask` or `iterations` is set, but the function chooses it"
        );
        Ok(self.mask(mask).iterations(0))
    }
}

/// A line for each function: its docs, and its result from the image and the options.
macro_rules! binary_filters {
    ($($(#[$doc:meta])+ $name:ident($($argument:ident: $type:ty)?) =
       |$image:ident, $options:ident| $result:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name<T: Element>(
            input: impl Operand<T>,
            $($argument: $type,)?
            options: impl Into<Binary>,
        ) -> Result<Array<bool>> {
            let $options: Binary = options.into();
            filtered(stringify!($name), Expr::of(input).cast::<bool>(), |$image| $result)
        }
    )+};
}

binary_filters! {
    /// Whether all the elements under the structure are true.
    binary_erosion() = |image, options| options.apply(image, Step::Erode);
    /// Whether any element under the reflected structure is true.
    binary_dilation() = |image, options| options.apply(image, Step::Dilate);
    /// The dilation of the erosion, which removes small objects.
    binary_opening() =
        |image, options| options.apply(&options.apply(image, Step::Erode)?, Step::Dilate);
    /// The erosion of the dilation, which closes small gaps.
    binary_closing() =
        |image, options| options.apply(&options.apply(image, Step::Dilate)?, Step::Erode);
    /// Dilates within `mask` until nothing changes. It waits for the GPU.
    binary_propagation(mask: impl Operand<bool>) =
        |image, options| options.until_settled_within(Expr::of(mask))?.apply(image, Step::Dilate);
    /// Fills holes: the false elements that have no path to the outside. It waits for the GPU.
    binary_fill_holes() = |image, options| {
        let flood = options.until_settled_within(!image)?.border_value(true);
        (!flood.apply(&image.zeros_like()?, Step::Dilate)?).eval()
    };
}
