//! Scans, sorts, indexing, statistics and random numbers, on the emulator, and with `--features gpu`
//! on a real GPU. All of them compile kernels, and so need NVRTC.

/// Tests that are ignored without NVRTC.
macro_rules! tests {
    ($($(#[$attribute:meta])* fn $name:ident() $body:block)+) => {$(
        #[support::test_with_nvrtc]
        $(#[$attribute])*
        fn $name() -> cuda_array::Result<()> $body
    )+};
}

/// Tests that would take the emulator too long.
macro_rules! gpu_tests {
    ($(fn $name:ident() $body:block)+) => {$(
        #[test]
        #[cfg_attr(not(feature = "gpu"), ignore = "too large for the emulator")]
        fn $name() -> cuda_array::Result<()> $body
    )+};
}

mod convolution;
mod index;
mod known_indices;
mod random;
mod range;
mod scan;
mod sort;
mod stats;
mod variants;

use cuda_array::{Array, Element, Stream};

fn numpy(group: &str) -> support::expected::Expected {
    support::expected::Expected::in_file("algorithms.tsv", group)
}

fn vector<T: Element>(gpu: &Stream, host: &[T]) -> Array<T> {
    Array::from_slice(gpu, [host.len()], host).unwrap()
}

/// Seeded values, on the host and on the GPU.
fn sample<T: Element>(
    gpu: &Stream,
    shape: &[usize],
    mut draw: impl FnMut(&mut fastrand::Rng) -> T,
) -> (Vec<T>, Array<T>) {
    let len: usize = shape.iter().product();
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let host: Vec<T> = (0..len).map(|_| draw(&mut rng)).collect();
    let array = Array::from_slice(gpu, shape, &host).unwrap();
    (host, array)
}

/// As `assert_eq`, without printing all of two long lists.
#[track_caller]
fn same<T: Element>(got: &[T], wanted: &[T], case: impl std::fmt::Debug) {
    assert_eq!(got.len(), wanted.len(), "{case:?}");
    if let Some(i) = (0..got.len()).find(|&i| got[i] != wanted[i]) {
        panic!("{case:?}: element {i} is {:?}, not {:?}", got[i], wanted[i]);
    }
}
