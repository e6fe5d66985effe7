//! The workloads of `peers.py`, written as a user would write them, and timed in the same way.

mod algorithms;
mod arrays;
mod data;
mod images;
mod neighbours;
mod sparse;
mod spatial;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod vendor;

fn main() -> cuda_array::Result<()> {
    let groups = [
        arrays::WORKLOADS,
        algorithms::WORKLOADS,
        vendor::WORKLOADS,
        images::WORKLOADS,
        spatial::WORKLOADS,
        sparse::WORKLOADS,
        neighbours::WORKLOADS,
    ];
    for (id, workload) in groups.concat() {
        if support::wanted(id) {
            support::report(
                id,
                workload(&cuda_array::Stream::on_device(0)?).map_err(|error| error.during(id))?,
            );
        }
    }
    sweep::run()
}
