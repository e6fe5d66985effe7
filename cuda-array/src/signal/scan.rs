//! Launching `recursion.cu` and `carry.cu`.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result};

use super::layout::{blocks_for, sizes_and_strides};
use super::recursion::{Section, State};
use crate::extend::{Header, Pointer, compile_ahead, cpp_name, header};
use crate::{Array, Precision};

static RECURSION: Header = header!("recursion.cu" in "kernels"; CASCADE);
static CARRY: Header = header!("carry.cu" in "kernels"; CASCADE);
static CASCADE: Header = header!("cascade.cuh" in "kernels");

/// The limits of one scan: a single section of up to `MAX_ORDER`, or up to `MAX_SECTIONS` sections
/// of order 2.
pub(super) const MAX_ORDER: usize = 32;
pub(super) const MAX_SECTIONS: usize = 8;

/// As in the kernel.
const THREADS: usize = 128;
const GROUP: usize = 16;
/// About as many chunks as a large GPU has threads. It does not depend on the actual GPU, so that
/// results round the same on all GPUs.
const CHUNKS: usize = 1 << 17;
/// One thread filters a line of this length in less time than a scan's extra launches take.
const SHORT_LINE: usize = 512;

/// The length of a chunk. The states of the chunks take at most half the memory of the signal.
fn chunk_size(len: usize, samples: usize, states: usize) -> usize {
    let size = (samples / CHUNKS).clamp(64.max(8 * states), 1 << 30).next_power_of_two();
    if len <= SHORT_LINE { SHORT_LINE } else { size }
}

/// Filters the lines `x` into `y`, which is either the same view or a new array. The lines must not
/// be empty, the sections must be within the limits above, and the states must be row-major.
pub(super) fn scan<P: Precision>(
    sections: &[Section],
    (x, y): (&Array<P>, &Array<P>),
    initial: Option<&State>,
    last: Option<&State>,
) -> Result<()> {
    let (stream, order) = (x.stream(), sections[0].order());
    let (([outer, len, inner], of_x), of_y) = (sizes_and_strides(x), sizes_and_strides(y).1);
    let (states, lines) = (sections.len() * order, outer * inner);
    assert!(x.shape() == y.shape() && (1..=MAX_ORDER).contains(&states));
    for state in initial.iter().chain(&last) {
        assert!(state.shape() == [outer, states, inner] && state.is_contiguous());
    }
    let mut filter = [[0.0; 48]; 2];
    for (index, Section { b, a }) in sections.iter().enumerate() {
        filter[0][index * (order + 1)..][..=order].copy_from_slice(b);
        filter[1][index * (order + 1)..][..=order].copy_from_slice(a);
    }
    let (most_sections, most_order) =
        (sections.len().next_power_of_two(), order.next_power_of_two().max(2));
    (sections.len()..most_sections).for_each(|index| filter[0][index * (order + 1)] = 1.0);
    let run_chunks = RECURSION
        .instance("signal::run_chunks", &[&cpp_name(P::DTYPE), &most_sections, &most_order]);
    let size = chunk_size(len, x.len(), states);
    let count = len.div_ceil(size);
    let counts = (sections.len() as i32, states as i32);

    let run = |y: Option<&Array<P>>, carried: Option<&Array<f64>>| {
        let arguments = (
            x.pointer(),
            of_x,
            Pointer::or_null(y.map(Array::pointer_mut).transpose()?),
            of_y,
            [outer, len, inner, count, size],
            filter,
            counts.1,
            Pointer::or_null(initial.map(Array::pointer)),
            Pointer::or_null(y.and(last).map(Array::pointer_mut).transpose()?),
            Pointer::or_null(carried.map(Array::pointer_mut).transpose()?),
        );
        let launch = blocks_for(lines * count, THREADS, THREADS)?;
        // SAFETY: a warp touches only its own chunks, and reads each sample before it writes it.
        // The shapes are asserted above, and `carried` is given whenever a line has several chunks.
        unsafe { stream.launch(&*run_chunks.load(stream)?, launch, arguments) }
    };
    if count == 1 {
        return run(Some(y), None);
    }
    let [powers, carry] = ["signal::powers", "signal::carry"].map(|name| CARRY.instance(name, &[]));
    compile_ahead(stream, [&powers, &carry], || {
        // SAFETY: the first run writes every element.
        let carried = unsafe { Array::uninit(stream, [lines, count, states, 2]) }?;
        run(None, Some(&carried))?;
        let levels = (count - 1).ilog(GROUP) as usize + 1;
        // SAFETY: the kernel has a thread for each element of a matrix, and writes one matrix for
        // each level.
        let matrices = unsafe {
            let matrices = Array::<f64>::uninit(stream, [levels, states * states * 2])?;
            let arguments = (
                filter,
                counts.0,
                counts.1,
                size.ilog2() as i32,
                levels as i32,
                matrices.pointer_mut()?,
            );
            stream.launch(&*powers.load(stream)?, Launch::new(1, states * states), arguments)?;
            matrices
        };
        ends_to_starts(&*carry.load(stream)?, &carried, &matrices)?;
        run(Some(y), Some(&carried))
    })
}

/// Replaces the state that each piece leaves when it starts from rest by the piece's true initial
/// state. The first of `matrices` carries a state across a piece, and each further one across a
/// group of the level before.
fn ends_to_starts(
    carry: &cuda_safe::Kernel,
    ends: &Array<f64>,
    matrices: &Array<f64>,
) -> Result<()> {
    let (stream, [lines, count, states]) =
        (ends.stream(), [0, 1, 2].map(|axis| ends.shape()[axis]));
    let groups = count.div_ceil(GROUP);
    let run = |starts: Option<&Array<f64>>, totals: Option<&Array<f64>>| {
        let (starts, totals) =
            (starts.map(Array::pointer), totals.map(Array::pointer_mut).transpose()?);
        let arguments = (
            matrices.pointer(),
            states as i32,
            lines,
            count,
            ends.pointer_mut()?,
            Pointer::or_null(starts),
            Pointer::or_null(totals),
        );
        // SAFETY: each thread touches only one component of its own group's states.
        unsafe {
            stream.launch(carry, blocks_for(lines * groups, THREADS / states, THREADS)?, arguments)
        }
    };
    if groups == 1 {
        return run(None, None);
    }
    // SAFETY: the first run writes every element.
    let of_groups = unsafe { Array::uninit(stream, [lines, groups, states, 2]) }?;
    run(None, Some(&of_groups))?;
    ends_to_starts(carry, &of_groups, &matrices.slice_axis(0, 1..)?)?;
    run(Some(&of_groups), None)
}
