//! Filtering forwards and then backwards, which delays nothing.

use cuda_safe::Result;

use super::layout::{from_lines, to_lines, with_axis};
use super::recursion::{Section, Target, from_state};
use super::response::steady_state;
use super::table::upload;
use super::{Extension, setters};
use crate::extend::{ensure, named};
use crate::fft::Signal;
use crate::{Array, Int, Operand};

/// How [`filtfilt`] extends a signal, so that the filter has settled by the time it reaches the
/// signal. An [`Extension`] converts to this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Padding {
    extension: Extension,
    padlen: Option<usize>,
}

impl Default for Padding {
    /// [`Extension::Odd`].
    fn default() -> Self {
        Extension::Odd.into()
    }
}

impl From<Extension> for Padding {
    fn from(extension: Extension) -> Self {
        Self { extension, padlen: None }
    }
}

impl Padding {
    setters! {
        /// How many samples to add at each end, which may be 0. The default is `3 * (order + 1)`,
        /// where `order` is the filter's.
        padlen(len: usize) = Some(len);
    }
}

/// Applies [`lfilter`](super::lfilter) forwards and then backwards, which squares its gain and
/// cancels its phase. The signal must be longer than the padding.
pub fn filtfilt<T: Signal>(
    b: &[f64],
    a: &[f64],
    x: impl Operand<T>,
    axis: impl Int,
    padding: impl Into<Padding>,
) -> Result<Array<T>> {
    named("filtfilt", || {
        let section = Section::new(b, a)?;
        let order = section.order();
        there_and_back(&[section], order, with_axis(x, axis)?, padding.into())
    })
}

/// As [`filtfilt`], for [`sosfilt`](super::sosfilt).
///
/// ```
/// use cuda_array::signal::{Band, Padding, butter, sosfiltfilt};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let ramp = cuda_array::Array::<f32>::arange(&gpu, 0.0, 100.0, 1.0)?;
/// let smooth = sosfiltfilt(&butter(4, Band::Lowpass(0.3))?.sos(), &ramp, -1, Padding::default())?;
/// assert!((smooth - ramp).abs().max(..).item()? < 0.02);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn sosfiltfilt<T: Signal>(
    sos: &[[f64; 6]],
    x: impl Operand<T>,
    axis: impl Int,
    padding: impl Into<Padding>,
) -> Result<Array<T>> {
    named("sosfiltfilt", || {
        let zeros_at = |place: usize| sos.iter().filter(|section| section[place] == 0.0).count();
        let order = 2 * sos.len() - zeros_at(2).min(zeros_at(5));
        there_and_back(&Section::cascade(sos)?, order, with_axis(x, axis)?, padding.into())
    })
}

/// The padding is filtered as separate blocks, and the backward pass works in place, so the signal
/// is never copied.
fn there_and_back<T: Signal>(
    sections: &[Section],
    order: usize,
    (x, axis): (Array<T>, usize),
    padding: Padding,
) -> Result<Array<T>> {
    let (len, padlen) = (x.shape()[axis], padding.padlen.unwrap_or(3 * (order + 1)));
    ensure!(
        len > padlen,
        "the {len} samples along axis {axis} are not more than padlen, which is {padlen}"
    );
    let steady = steady_state(sections)?;
    let steady = upload::<f64>(x.stream(), &steady)?.reshape([steady.len(), 1])?;
    let lines = to_lines(&x, axis)?;
    let [before, after] = padding.extension.ends(&lines, 1, padlen)?;
    let (before, after) = (before.eval()?, after.eval()?);

    let pass = |lead: &Array<T::Real>, signal: &Array<T::Real>, target| {
        let first = if padlen > 0 { lead } else { signal }.slice_axis(1, ..1)?;
        let state = (first.cast::<f64>() * &steady).eval()?;
        from_state(sections, signal, target, &from_state(sections, lead, Target::Input, &state)?.1)
    };
    let (y, state) = pass(&before, &lines, Target::New)?;
    let after = from_state(sections, &after, Target::Input, &state)?.0;
    pass(&after.flip(1)?, &y.flip(1)?, Target::Input)?;
    from_lines(&y, x.shape(), axis)
}
