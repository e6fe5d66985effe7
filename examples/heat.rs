//! Lets heat spread through a square plate with cold edges: `heat [SIDE]`.
//!
//! Fifty steps are captured once as a graph, and then replayed with one call each.

mod support;

use std::f64::consts::PI;

use cuda_array::{Array, Expr, Result, Stream, idx};

const DIFFUSION: f32 = 0.2;
const STEPS_IN_GRAPH: i32 = 50;
const REPLAYS: i32 = 20;

fn step(from: &Array<f32>, to: &Array<f32>) -> Result<()> {
    let middle = from.slice(idx![1..-1, 1..-1])?;
    let around = from.slice(idx![..-2, 1..-1])?
        + from.slice(idx![2.., 1..-1])?
        + from.slice(idx![1..-1, ..-2])?
        + from.slice(idx![1..-1, 2..])?;
    to.slice(idx![1..-1, 1..-1])?.assign(&middle + (around - &middle * 4.0) * DIFFUSION)
}

fn run() -> support::Outcome {
    let side = support::count("points along a side", 64, 2048)?;
    let gpu = Stream::on_device(0)?;
    // A standing wave keeps its shape, and fades by a known factor at each step.
    let frequency = PI * side.div_ceil(64) as f64 / (side - 1) as f64;
    let wave = |axis| (Expr::index(&gpu, [side, side], axis).cast::<f64>() * frequency).sin();
    let start = (wave(0) * wave(1)).cast::<f32>().eval()?;
    let fading = 1.0 - 8.0 * f64::from(DIFFUSION) * (frequency / 2.0).sin().powi(2);

    let (plate, other) = (start.copy()?, start.copy()?);
    let there_and_back = |_| step(&plate, &other).and_then(|()| step(&other, &plate));
    let (graph, ()) = gpu.capture(|| (0..STEPS_IN_GRAPH / 2).try_for_each(there_and_back))?;
    support::timed("heat", || {
        plate.assign(&start)?;
        (0..REPLAYS).try_for_each(|_| gpu.replay(&graph))?;
        gpu.synchronize()
    })?;

    let left = fading.powi(STEPS_IN_GRAPH * REPLAYS) as f32;
    let error = (&plate - &start * left).abs().max(..).item()?;
    println!("{left:.4} of the wave is left, to within {error:.1e}");
    support::check(error < 1e-4, "the plate differs from the exact solution")
}

fn main() -> std::process::ExitCode {
    support::exit(run())
}
