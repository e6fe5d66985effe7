//! Prices a European call by simulation, and compares with Black and Scholes: `monte_carlo [PATHS]`.
//!
//! Drawing, pricing and averaging are one kernel, so any number of paths takes no memory.

mod support;

use cuda_array::random::Generator;
use cuda_array::{Array, Stream, eval_all, special};

const SPOT: f32 = 100.0;
const STRIKE: f32 = 105.0;
const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

/// The price of a call that ends in a year, and its standard error.
fn simulate(rng: &Generator, paths: usize) -> cuda_array::Result<(f32, f32)> {
    let growth = rng.lognormal(RATE - VOLATILITY.powi(2) / 2.0, VOLATILITY, [paths]);
    let payoff = (growth * SPOT - STRIKE).maximum(0.0) * (-RATE).exp();
    let (mean, mean_square) = eval_all((payoff.mean(..), payoff.square().mean(..)))?;
    let price = mean.item()?;
    Ok((price, ((mean_square.item()? - price * price) / paths as f32).sqrt()))
}

fn black_scholes(gpu: &Stream) -> cuda_array::Result<f32> {
    let d = ((SPOT / STRIKE).ln() + RATE) / VOLATILITY + VOLATILITY / 2.0;
    let chances = special::ndtr(Array::from_slice(gpu, [2], &[d, d - VOLATILITY])?).to_vec()?;
    Ok(SPOT * chances[0] - STRIKE * (-RATE).exp() * chances[1])
}

fn run() -> support::Outcome {
    let paths = support::count("paths", 1000, 1 << 30)?;
    let gpu = Stream::on_device(0)?;
    let rng = Generator::new(&gpu, 1);
    let (price, error) = support::timed("monte_carlo", || simulate(&rng, paths))?;
    let exact = black_scholes(&gpu)?;
    println!("{paths} paths give {price:.4} ± {error:.4}; the formula gives {exact:.4}");
    support::check((price - exact).abs() < 4.0 * error + 1e-4 * exact, "the prices differ")
}

fn main() -> std::process::ExitCode {
    support::exit(run())
}
