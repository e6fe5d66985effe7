//! Finds clusters by Lloyd's iteration: `kmeans [POINTS]`.
//!
//! Under `mpirun -n 4` or `srun`, each rank has that many points on a GPU of its own, and NCCL adds up
//! what they find. The ranks must share the current folder.

mod support;

use std::time::Duration;

use cuda_array::random::Generator;
use cuda_array::spatial::{Metric, cdist};
use cuda_array::{Array, Bounds, Expr, Result, Stream, idx};
use cuda_safe::nccl::{Communicator, Job, Reduction};

const CLUSTERS: usize = 32;
const DIMENSIONS: usize = 16;
const ITERATIONS: usize = 20;

/// The mean of the points that are nearest to each centre.
fn improve(
    points: &Array<f32>,
    centres: &Array<f32>,
    world: Option<&Communicator>,
) -> Result<Array<f32>> {
    let nearest = cdist(centres, points, Metric::Sqeuclidean)?.argmin(0).eval()?;
    let (sums, counts) = (centres.zeros_like()?, nearest.bincount(CLUSTERS)?);
    // The indices are in range, and not checking them spares a wait.
    sums.at(&nearest).bounds(Bounds::Clip).add(points)?;
    if let Some(world) = world {
        let (sums, counts) = (sums.span()?, counts.span()?);
        let both = world.group().all_reduce(&sums, &sums, Reduction::Sum)?;
        both.all_reduce(&counts, &counts, Reduction::Sum)?.run()?;
    }
    let counts = counts.expand_dims(1)?;
    cuda_array::where_(counts.equal(0), centres, sums / counts.cast::<f32>()).eval()
}

fn run() -> support::Outcome {
    let len = support::count("points for each rank", CLUSTERS, 1 << 22)?;
    let job = Job::from_env()?;
    let gpu = Stream::on_device(job.device()?.ordinal())?;
    let world =
        (job.ranks() > 1).then(|| job.join(&gpu, ".", Duration::from_secs(60))).transpose()?;

    // All ranks know the same true centres, and draw their own points around them.
    let common = Generator::new(&gpu, 0);
    let truth = common.uniform(-10f32, 10.0, [CLUSTERS, DIMENSIONS]).eval()?;
    let guess = common.normal(&truth, 2.0, truth.shape()).eval()?;
    let means = truth.at(Expr::index(&gpu, [len], 0)).bounds(Bounds::Wrap).get();
    let points =
        Generator::new(&gpu, 1 + job.rank() as u64).normal(means, 1.0, [len, DIMENSIONS]).eval()?;

    let centres = support::timed("kmeans", || {
        let improved = |centres, _| improve(&points, &centres, world.as_ref());
        let centres = (0..ITERATIONS).try_fold(guess.view(), improved)?;
        gpu.synchronize().map(|()| centres)
    })?;

    // The mean of so many points with a deviation of 1 should be this far off.
    let expected = (CLUSTERS as f32 / (len * job.ranks()) as f32).sqrt();
    let error = (&centres - &truth).square().mean(..).sqrt().item()?;
    let (rank, first) = (job.rank(), centres.slice(idx![0, 0])?.item()?);
    println!(
        "rank {rank}: the centres, from {first:.6} on, are off by {error:.5}; {expected:.5} is expected"
    );
    support::check(error < 1.2 * expected, "the centres were not found")
}

fn main() -> std::process::ExitCode {
    support::exit(run())
}
