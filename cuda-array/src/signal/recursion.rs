//! Running a filter of any order along real lines, from one state to the next.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::layout::{blocks_for, sizes_and_strides};
use super::scan::{MAX_ORDER, MAX_SECTIONS, scan};
use super::table::upload;
use crate::extend::{Header, cpp_name, ensure, header, host};
use crate::ndimage::{Filter, Mode, convolve1d};
use crate::{Array, DType, Pad, Precision};

static LONG_RECURSION: Header = header!("long_recursion.cu" in "kernels");

/// The delay elements of transposed direct form II, section after section, in the shape
/// `[outer, states, inner]`.
pub(super) type State = Array<f64>;

/// A numerator and a denominator of one length, with `a[0]` 1.
#[derive(Clone, Debug)]
pub(super) struct Section {
    pub(super) b: Vec<f64>,
    pub(super) a: Vec<f64>,
}

impl Section {
    pub(super) fn new(b: &[f64], a: &[f64]) -> Result<Self> {
        ensure!(
            !b.is_empty() && !a.is_empty(),
            "b has {} coefficients and a has {}",
            b.len(),
            a.len()
        );
        ensure!(a[0] != 0.0, "the coefficient a[0] is 0");
        let divided = |name: &str, terms: &[f64]| -> Result<Vec<f64>> {
            let mut all = host::filled(0.0, b.len().max(a.len()))?;
            for (index, term) in terms.iter().enumerate() {
                all[index] = term / a[0];
                ensure!(
                    all[index].is_finite(),
                    "the coefficient {name}[{index}] is {term}, and a[0] is {}",
                    a[0]
                );
            }
            Ok(all)
        };
        Ok(Self { a: divided("a", a)?, b: divided("b", b)? })
    }

    pub(super) fn cascade(sos: &[[f64; 6]]) -> Result<Vec<Self>> {
        ensure!(!sos.is_empty(), "sos has no sections");
        let section = |(index, terms): (usize, &[f64; 6])| {
            ensure!(terms[3] == 1.0, "a[0] of section {index} is {}, and not 1", terms[3]);
            Self::new(&terms[..3], &terms[3..])
                .map_err(|error| error.during(format_args!("section {index}")))
        };
        sos.iter().enumerate().map(section).collect()
    }

    pub(super) fn order(&self) -> usize {
        self.b.len() - 1
    }

    /// The order of the denominator alone.
    fn feedback(&self) -> usize {
        self.a.iter().rposition(|&term| term != 0.0).unwrap_or(0)
    }
}

/// Where filtered lines go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// To a new row-major array.
    New,
    /// Over the input, which nothing else may be using.
    Input,
}

/// Filters lines from rest, into a new row-major array.
pub(super) fn from_rest<P: Precision>(sections: &[Section], x: &Array<P>) -> Result<Array<P>> {
    match sections {
        // Run the numerator and the denominator as separate filters, since each can then run in
        // parallel. The feedback magnifies the rounding of the intermediate signal, so that signal
        // is in double precision.
        [only] if only.order() > MAX_ORDER && (1..=MAX_ORDER).contains(&only.feedback()) => {
            let feedback = [Section::new(&[1.0], &only.a[..=only.feedback()])?];
            let sums = causal_convolution(&only.b, &x.cast::<f64>().into_array()?)?;
            rounded(run(&feedback, &sums, Target::Input, None, None)?)
        }
        _ => run(sections, x, Target::New, None, None),
    }
}

/// Filters lines from a row-major initial state, and returns the final state too.
pub(super) fn from_state<P: Precision>(
    sections: &[Section],
    x: &Array<P>,
    target: Target,
    initial: &State,
) -> Result<(Array<P>, State)> {
    if x.is_empty() {
        return Ok((x.copy()?, initial.copy()?));
    }
    // SAFETY: every path of `run` writes the whole final state.
    let last = unsafe { State::uninit(x.stream(), initial.shape()) }?;
    Ok((run(sections, x, target, Some(initial), Some(&last))?, last))
}

fn run<P: Precision>(
    sections: &[Section],
    x: &Array<P>,
    target: Target,
    initial: Option<&State>,
    last: Option<&State>,
) -> Result<Array<P>> {
    let result = match sections {
        _ if x.is_empty() => x.copy()?,
        [only] if only.feedback() == 0 => without_feedback(&only.b, x, initial.zip(last))?,
        [only] if only.order() > MAX_ORDER => sample_by_sample(only, x, initial, last)?,
        _ if sections.len() > MAX_SECTIONS => in_several_scans(sections, x, initial, last)?,
        _ => {
            let y = match target {
                // SAFETY: the scan writes every element.
                Target::New => unsafe { Array::uninit(x.stream(), x.shape()) }?,
                Target::Input => x.view(),
            };
            return scan(sections, (x, &y), initial, last).map(|()| y);
        }
    };
    if target == Target::New { Ok(result) } else { x.assign(result).map(|()| x.view()) }
}

/// Between scans the signal is in double precision, since the first section may hold a gain that
/// single precision cannot.
fn in_several_scans<P: Precision>(
    sections: &[Section],
    x: &Array<P>,
    initial: Option<&State>,
    last: Option<&State>,
) -> Result<Array<P>> {
    let y = x.cast::<f64>().eval()?;
    for (index, some) in sections.chunks(MAX_SECTIONS).enumerate() {
        let own = 2 * index * MAX_SECTIONS..2 * (index * MAX_SECTIONS + some.len());
        let state = initial.map(|state| state.slice_axis(1, own.clone())?.copy()).transpose()?;
        let after = state.as_ref().map(Array::zeros_like).transpose()?;
        scan(some, (&y, &y), state.as_ref(), after.as_ref())?;
        if let Some((last, after)) = last.zip(after) {
            last.slice_axis(1, own)?.assign(after)?;
        }
    }
    rounded(y)
}

/// The result in the signal's precision. It stays writable.
fn rounded<P: Precision>(y: Array<f64>) -> Result<Array<P>> {
    if P::DTYPE == DType::F64 { y.view_as() } else { y.cast().eval() }
}

fn causal_convolution<P: Precision>(taps: &[f64], x: &Array<P>) -> Result<Array<P>> {
    let options = Filter::from(Mode::Constant).origin(-((taps.len() / 2) as isize));
    let lines = if x.shape()[2] == 1 { x.squeeze(2)? } else { x.view() };
    convolve1d(&lines, upload::<P>(x.stream(), taps)?, 1, options)?.reshape(x.shape())
}

/// An FIR filter. Its state is what earlier samples will add to the coming outputs.
fn without_feedback<P: Precision>(
    taps: &[f64],
    x: &Array<P>,
    states: Option<(&State, &State)>,
) -> Result<Array<P>> {
    let (y, order) = (causal_convolution(taps, x)?, taps.len() - 1);
    if let Some((initial, last)) = states.filter(|_| order > 0) {
        let (len, used) = (x.shape()[1], order.min(x.shape()[1]));
        y.slice_axis(1, ..used)?.add_assign(initial.slice_axis(1, ..used)?.cast::<P>())?;
        let newest = x
            .slice_axis(1, len - used..)?
            .pad([(0, 0), (0, order), (0, 0)], Pad::Constant(P::ZERO))?;
        last.assign(causal_convolution(taps, &newest)?.slice_axis(1, used..)?.cast::<f64>())?;
        last.slice_axis(1, ..order - used)?.add_assign(initial.slice_axis(1, used..)?)?;
    }
    Ok(y)
}

fn sample_by_sample<P: Precision>(
    section: &Section,
    x: &Array<P>,
    initial: Option<&State>,
    last: Option<&State>,
) -> Result<Array<P>> {
    let (stream, order, x) = (x.stream(), section.order(), x.to_contiguous()?);
    let [outer, len, inner] = sizes_and_strides(&x).0;
    let ring = initial.map_or_else(|| State::zeros(stream, [outer, order, inner]), Array::copy)?;
    let last = last.map_or_else(|| ring.zeros_like(), |last| Ok(last.view()))?;
    assert!(
        [&ring, &last]
            .iter()
            .all(|state| state.shape() == [outer, order, inner] && state.is_contiguous())
    );
    let (b, a) = (upload::<f64>(stream, &section.b)?, upload::<f64>(stream, &section.a)?);
    let kernel =
        LONG_RECURSION.instance("signal::sample_by_sample", &[&cpp_name(P::DTYPE)]).load(stream)?;
    let launch = blocks_for(outer * inner, 1, order.next_multiple_of(32).min(256))?;
    // SAFETY: all the arrays are row-major with the shapes that the kernel takes, and it writes all
    // of `y`.
    unsafe {
        let y = Array::uninit(stream, x.shape())?;
        let (ring, last) = (ring.pointer_mut()?, last.pointer_mut()?);
        let arguments = (
            x.pointer(),
            y.pointer_mut()?,
            len,
            inner,
            b.pointer(),
            a.pointer(),
            order,
            ring,
            last,
        );
        stream.launch(&kernel, launch, arguments)?;
        Ok(y)
    }
}
