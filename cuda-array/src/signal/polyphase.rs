//! Launching `polyphase.cu`.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::layout::{blocks_for, from_lines, sizes_and_strides, to_lines};
use crate::Array;
use crate::extend::{Header, cpp_name, ensure, header};
use crate::fft::Signal;

static POLYPHASE: Header = header!("polyphase.cu" in "kernels");

const THREADS: usize = 256;
/// How many outputs a thread makes.
const RUN: usize = 8;
const WARP: usize = 32;
/// From this many input samples for each output on, a whole warp makes each output, unless at least
/// this many lines are interleaved in memory.
const STEEP: usize = 8;

/// A change of the sampling rate by `up / down`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ratio {
    pub(super) up: usize,
    pub(super) down: usize,
}

impl Ratio {
    /// The limits keep every index of the kernel in range.
    pub(super) fn new(up: usize, down: usize, len: usize) -> Result<Self> {
        for (name, factor) in [("up", up), ("down", down)] {
            ensure!(
                (1..1 << 24).contains(&factor),
                "the factor {name} is {factor}, and not from 1 to below 2^24"
            );
        }
        ensure!(len.saturating_mul(up) < 1 << 60, "{len} samples are too many to upsample by {up}");
        Ok(Self { up, down })
    }
}

/// `outputs` samples of the convolution of the upsampled signal with `taps`, from sample `first`
/// on.
pub(super) fn polyphase<T: Signal>(
    (x, axis): (&Array<T>, usize),
    taps: &Array<T::Real>,
    Ratio { up, down }: Ratio,
    first: usize,
    outputs: usize,
) -> Result<Array<T>> {
    ensure!((1..1 << 31).contains(&taps.len()), "the filter has {} taps", taps.len());
    let (stream, lines) = (x.stream(), to_lines(x, axis)?);
    let ([outer, len, inner], strides) = sizes_and_strides(&lines);
    // SAFETY: the kernel writes every element.
    let result = unsafe { Array::<T::Real>::uninit(stream, [outer, outputs, inner]) }?;
    if !result.is_empty() {
        let span = outputs.div_ceil(RUN).min(THREADS).next_multiple_of(up);
        let threads = (outputs.div_ceil(span * RUN) * span).min(outputs);
        let (real, is_dense) = (cpp_name(lines.dtype()), inner == 1 && strides[1] == 1);
        let is_steep = down >= STEEP * up && taps.len() >= WARP * up && inner < STEEP;
        let (kernel, tasks) = match is_steep {
            true => {
                (POLYPHASE.instance("signal::polyphase_by_warps", &[&real]), result.len() * WARP)
            }
            false => (
                POLYPHASE.instance("signal::polyphase", &[&real, &RUN, &is_dense]),
                outer * threads * inner,
            ),
        };
        let (kernel, launch) = (kernel.load(stream)?, blocks_for(tasks, THREADS, THREADS)?);
        let shape = [[outer, len, inner].map(|size| size as isize), strides];
        let rates = [up, down, taps.len(), first, outputs, span, threads];
        let arguments = (lines.pointer(), shape, taps, rates, result.pointer_mut()?);
        // SAFETY: the kernel reads only indices that a line and the taps have, and one thread
        // writes each output.
        unsafe { stream.launch(&kernel, launch, arguments) }?;
    }
    from_lines(&result, x.shape(), axis)
}
