//! Images of any number of dimensions, with the names and results of `scipy.ndimage`.
//!
//! ```
//! use cuda_array::ndimage::{self, Filter, Mode};
//! use cuda_array::{Array, Stream};
//!
//! let gpu = Stream::on_device(0)?;
//! let image = Array::from_slice(&gpu, [2, 4], &[9u8, 9, 0, 7, 9, 0, 0, 7])?;
//!
//! let eroded = ndimage::minimum_filter(&image, [2, 1], Mode::Nearest)?;
//! assert_eq!(eroded.to_vec()?, [9, 9, 0, 7, 9, 0, 0, 7]);
//! let options = Filter::default().mode(Mode::Constant).cval(3.0).axes(1);
//! assert_eq!(ndimage::median_filter(&image, 3, options)?.to_vec()?, [9, 9, 7, 3, 3, 0, 0, 3]);
//!
//! let (labels, count) = ndimage::label(image.greater(5), None)?;
//! assert_eq!((labels.to_vec()?, count), (vec![1, 1, 0, 2, 1, 0, 0, 2], 2));
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! An input is any view or expression. A result is a new row-major array. It has the input's type
//! unless the function says otherwise, so `cast` the input if integers would truncate or wrap.
//!
//! # Errors
//! A function fails if a size, sigma, origin, axis, order or structure does not fit the image or is
//! past a limit, and the error names that argument. It also fails if memory runs out. A filter's
//! window may have at most 2²² elements. For a separable filter, that limit applies to each axis.

mod binary;
mod distance;
mod footprint;
mod fourier;
mod gaussian;
mod hit_or_miss;
mod interpolation;
mod label;
mod linear;
mod measure;
mod operation;
mod options;
mod rank;
mod spline;
mod stencil;
mod table;
mod tiling;
mod window;

use cuda_safe::Result;

pub use self::binary::{
    Binary, binary_closing, binary_dilation, binary_erosion, binary_fill_holes, binary_opening,
    binary_propagation,
};
pub use self::distance::{distance_transform_edt, distance_transform_edt_with_indices};
pub use self::footprint::{Footprint, Structure, generate_binary_structure};
pub use self::fourier::{
    Spectrum, fourier_ellipsoid, fourier_gaussian, fourier_shift, fourier_uniform,
};
pub use self::gaussian::{
    Gaussian, gaussian_filter, gaussian_filter1d, gaussian_gradient_magnitude, gaussian_laplace,
};
pub use self::hit_or_miss::{HitOrMiss, binary_hit_or_miss};
pub use self::interpolation::{
    Affine, Rotation, Zoom, affine_transform, map_coordinates, rotate, shift, zoom,
};
pub use self::label::label;
pub use self::linear::{
    convolve, convolve1d, correlate, correlate1d, laplace, prewitt, sobel, uniform_filter,
    uniform_filter1d,
};
pub use self::measure::{
    Extrema, center_of_mass, extrema, find_objects, maximum, maximum_position, mean, median,
    minimum, minimum_position, standard_deviation, sum_labels, variance,
};
pub use self::options::{Filter, Mode, PerAxis};
pub use self::rank::{
    black_tophat, grey_closing, grey_dilation, grey_erosion, grey_opening, maximum_filter,
    maximum_filter1d, median_filter, minimum_filter, minimum_filter1d, morphological_gradient,
    morphological_laplace, percentile_filter, rank_filter, white_tophat,
};
pub use self::spline::{Interpolation, spline_filter, spline_filter1d};
use crate::{Array, Element, Expr, Operand};

/// The most elements that a filter's window may have; for a separable filter, along each axis.
const MAX_WINDOW: usize = 1 << 22;

/// Runs `work` on the input, and names the function and the shape in its error.
fn named<T: Element, R>(
    name: &str,
    input: impl Operand<T>,
    work: impl FnOnce(&Array<T>) -> Result<R>,
) -> Result<R> {
    let image = Expr::of(input).into_array().map_err(|error| error.during(name))?;
    work(&image).map_err(|error| error.during(format_args!("{name} of shape {:?}", image.shape())))
}

/// Like [`named`], for work that may return any view, even of the input. The result is copied if
/// that is needed to make it new and row-major.
fn filtered<T: Element, U: Element>(
    name: &str,
    input: impl Operand<T>,
    work: impl FnOnce(&Array<T>) -> Result<Array<U>>,
) -> Result<Array<U>> {
    named(name, input, |image| {
        let result = work(image)?;
        let is_input = result.is_empty() || result.may_share_memory(image);
        if is_input || !result.is_contiguous() { result.expr().eval() } else { Ok(result) }
    })
}
