//! Arrays as text, in NumPy's format.

mod digits;
mod floats;
mod lines;

use std::fmt;

use cuda_safe::Result;

use self::digits::Precision;
use crate::error::ensure;
use crate::host;
use crate::layout::checked_len;
use crate::{Array, DType, Element};

/// The most elements that are shown.
const MAX_SHOWN: usize = 1 << 24;
/// The most host memory that formatting one number takes, counting all its intermediate forms.
const BYTES_FOR_A_NUMBER: usize = 384;

/// How [`Array::to_text`] writes an array. The defaults are NumPy's.
///
/// ```
/// # use cuda_array::{Array, PrintOptions};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// let thirds = (&x / 3.0).eval()?;
/// assert_eq!(thirds.to_text(PrintOptions::default().precision(2))?, "[0.33 0.67 1.33]");
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "set_printoptions", alias = "printoptions")]
#[must_use]
pub struct PrintOptions {
    precision: usize,
    suppress_small: bool,
    threshold: usize,
    edge_items: usize,
    line_width: usize,
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self { precision: 8, suppress_small: false, threshold: 1000, edge_items: 3, line_width: 75 }
    }
}

impl PrintOptions {
    /// The most digits after the point; 8 by default. A float never gets more digits than are
    /// needed to identify it.
    pub fn precision(self, precision: usize) -> Self {
        Self { precision, ..self }
    }

    /// Whether to let small floats round to zero, instead of switching to scientific notation for
    /// them.
    #[doc(alias = "suppress")]
    pub fn suppress_small(self, suppress_small: bool) -> Self {
        Self { suppress_small, ..self }
    }

    /// The most elements that an array can have and still be shown whole; 1000 by default.
    pub fn threshold(self, threshold: usize) -> Self {
        Self { threshold, ..self }
    }

    /// How many items a larger array shows at each end of each axis; 3 by default.
    #[doc(alias = "edgeitems")]
    pub fn edge_items(self, edge_items: usize) -> Self {
        Self { edge_items, ..self }
    }

    /// The number of characters at which a row wraps; 75 by default.
    #[doc(alias = "linewidth", alias = "max_line_width")]
    pub fn line_width(self, line_width: usize) -> Self {
        Self { line_width, ..self }
    }

    /// How many items are shown at each end of an axis of `size`, in an array of `len` elements.
    /// `None` if the whole axis is shown.
    fn edge(&self, size: usize, len: usize) -> Option<usize> {
        (len > self.threshold && size > self.edge_items.saturating_mul(2))
            .then_some(self.edge_items)
    }
}

impl<T: Element> Array<T> {
    /// Waits for the elements, and writes them as NumPy's `array2string` does. Only those that are
    /// shown are downloaded.
    ///
    /// ```
    /// # use cuda_array::{Array, PrintOptions};
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::<f64>::linspace(&gpu, 0.0, 1.0, 7)?;
    /// let options = PrintOptions::default().precision(2).threshold(5).edge_items(2);
    /// assert_eq!(x.to_text(options)?, "[0.   0.17 ... 0.83 1.  ]");
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `edge_items` is 0, more than 2²⁴ elements would be shown, or as for
    /// [`to_vec`](Self::to_vec).
    #[doc(alias = "array2string", alias = "array_str")]
    pub fn to_text(&self, options: PrintOptions) -> Result<String> {
        ensure!(options.edge_items > 0, "to_text: at least one edge item must be shown");
        if self.is_empty() {
            return Ok("[]".into());
        }
        let values = self.shown(&options)?.to_vec()?;
        host::check_room::<[u8; BYTES_FOR_A_NUMBER]>(
            values.len() << u8::from(T::DTYPE.is_complex()),
        )
        .map_err(|error| error.during("to_text"))?;
        let words = match Precision::of(<T::Real>::DTYPE) {
            Some(precision) => {
                floats::aligned(&parts(&values), T::DTYPE.is_complex(), precision, &options)
            }
            None => {
                let words: Vec<_> = values.iter().map(whole).collect();
                let is_logical = T::DTYPE == DType::Bool && self.ndim() > 0;
                let widest = words.iter().map(String::len).max().unwrap_or(0);
                let width = if is_logical { "False".len() } else { widest };
                words.iter().map(|word| format!("{word:>width$}")).collect()
            }
        };
        Ok(lines::nested(self.shape(), words, &options))
    }

    /// A view of the elements that are shown, in order. An axis with a gap becomes two axes: which
    /// end, and the position within that end.
    fn shown(&self, options: &PrintOptions) -> Result<Self> {
        let ((stream, view), mut axes) = (self.parts(), Vec::new());
        for (size, stride) in view.layout.axes() {
            match options.edge(size, self.len()) {
                Some(edge) => axes.extend([(2, (size - edge) as isize * stride), (edge, stride)]),
                None => axes.push((size, stride)),
            }
        }
        let layout = view.layout.with_axes(axes.into_iter().filter(|axis| axis.0 > 1));
        ensure!(
            checked_len(&layout.shape).is_ok_and(|len| len <= MAX_SHOWN),
            "to_text: shape {:?} would show more than the {MAX_SHOWN} elements allowed",
            self.shape()
        );
        Ok(Self::new(stream, view.with(layout)))
    }
}

/// Formats the array as NumPy's `str` does; `{:.3}` sets the precision. Waits for the elements that
/// are shown. If that fails, the error is written in their place, between `<` and `>`. Use
/// [`to_text`](Array::to_text) to get the error as a value.
impl<T: Element> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = PrintOptions::default();
        let text = match (f.precision(), Precision::of(<T::Real>::DTYPE)) {
            (None, Some(precision)) if self.ndim() == 0 => {
                self.item().map(|value| floats::alone(&parts(&[value]), precision))
            }
            (digits, _) => self.to_text(options.precision(digits.unwrap_or(options.precision))),
        };
        // Do not return a `fmt::Error`, at which `println!` and `to_string` would panic.
        f.write_str(&text.unwrap_or_else(|error| format!("<{error}>")))
    }
}

/// The text of a `bool` or an integer.
fn whole<T: Element>(value: &T) -> String {
    match T::DTYPE {
        DType::Bool => if value.approximate() > 0.0 { "True" } else { "False" }.into(),
        _ => format!("{value:?}"),
    }
}

/// Float elements as exact `f64`s. A complex number gives its real and then its imaginary part.
fn parts<T: Element>(values: &[T]) -> Vec<f64> {
    match T::DTYPE {
        DType::C64 => bytemuck::cast_slice::<T, f32>(values).iter().map(|&x| x.into()).collect(),
        DType::C128 => bytemuck::cast_slice(values).to_vec(),
        _ => values.iter().map(|value| value.approximate()).collect(),
    }
}
