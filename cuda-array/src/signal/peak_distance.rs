//! Thinning out peaks that are too close. From the highest down, each remaining peak removes its
//! neighbours.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::peaks::PEAKS;
use crate::extend::{Table, host, look_up};
use crate::{Array, Expr, Function, Real, Side};

// SAFETY: the function checks each index against the length of `positions`, which is as long as
// `heights`. Its loop stops at the ends of `positions`.
static IS_HIGHEST: Function =
    unsafe { Function::from_header(&PEAKS, "cuda_array::signal::is_highest") };

/// The host handles this many peaks in about the time of one round on the GPU.
const FEW: usize = 1024;

/// Those of the `peaks` of `x` that are kept. `peaks` must be ascending.
///
/// A peak that is the highest in its neighbourhood is kept whatever happens elsewhere, so a round
/// on the GPU keeps all such peaks at once. On a long slope there is only one, so the host does the
/// rest once a round decides few peaks.
pub(super) fn thinned<T: Real>(
    x: &Array<T>,
    mut peaks: Array<i64>,
    distance: i64,
) -> Result<Array<i64>> {
    let (mut kept, mut before) = (Vec::new(), usize::MAX);
    while peaks.len() > FEW && peaks.len() < before - before / 8 {
        before = peaks.len();
        let (number, heights) =
            (Expr::index(x.stream(), [before], 0), Table::new(look_up(x, &peaks)));
        let highest = peaks.extract(IS_HIGHEST.call::<bool>(&[
            &number,
            &Table::new(&peaks),
            &heights,
            &distance,
        ]))?;
        let up_to = |limit: Expr<i64>| highest.searchsorted(limit, Side::Right);
        peaks = peaks.extract(up_to(&peaks - distance).equal(up_to(&peaks + (distance - 1))))?;
        kept.push(highest);
    }
    let rest = one_by_one(&peaks.to_vec()?, &look_up(x, &peaks).cast().to_vec()?, distance)?;
    let rest = Array::from_slice(x.stream(), [rest.len()], &rest)?;
    if kept.is_empty() {
        return Ok(rest);
    }
    kept.push(rest);
    Array::concatenate(Vec::from_iter(&kept), 0)?.sort(0)
}

fn one_by_one(peaks: &[i64], heights: &[f64], distance: i64) -> Result<Vec<i64>> {
    let (mut order, mut is_kept) = (host::room_for(peaks.len())?, host::filled(true, peaks.len())?);
    order.extend(0..peaks.len());
    // Adding 0 turns -0 into 0, so that `total_cmp` treats the two as equal.
    order.sort_unstable_by(|&i, &j| {
        (heights[j] + 0.0).total_cmp(&(heights[i] + 0.0)).then(j.cmp(&i))
    });
    for i in order {
        if is_kept[i] {
            let is_near = |other: &usize| (peaks[*other] - peaks[i]).abs() < distance;
            let (earlier, later) =
                ((0..i).rev().take_while(is_near), (i + 1..peaks.len()).take_while(is_near));
            earlier.chain(later).for_each(|other| is_kept[other] = false);
        }
    }
    let mut kept = host::room_for(peaks.len())?;
    kept.extend(peaks.iter().zip(is_kept).filter_map(|(&peak, is_kept)| is_kept.then_some(peak)));
    Ok(kept)
}
