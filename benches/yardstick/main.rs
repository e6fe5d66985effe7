//! The workloads of `peers.py`, written as a user would write them, and timed in the same way.

mod arrays;
mod data;
mod images;
mod neighbours;
#[path = "../support/mod.rs"]
mod support;
mod vendor;

fn main() -> cuda_array::Result<()> {
    for (id, workload) in arrays::WORKLOADS
        .iter()
        .chain(neighbours::WORKLOADS)
        .chain(vendor::WORKLOADS)
        .chain(images::WORKLOADS)
    {
        if support::wanted(id) {
            support::report(
                id,
                workload(&cuda_array::Stream::on_device(0)?).map_err(|error| error.during(id))?,
            );
        }
    }
    Ok(())
}
