//! Sums, products and rows of random matrices, against maps on the host.

use std::collections::BTreeMap;

use cuda_array::sparse::{Format, Matrix, coo_matrix};
use cuda_array::{Complex, Number, Result, Stream};

use crate::vector;
use support::gpu;

type Entries = BTreeMap<[i64; 2], f64>;

/// Small whole numbers, so that sums are exact and often 0. Most rows are short or empty.
fn random(seed: u64, [rows, columns]: [usize; 2], longest: usize) -> Entries {
    let (mut rng, mut entries) = (fastrand::Rng::with_seed(seed), Entries::new());
    for row in 0..rows as i64 {
        for _ in 0..rng.usize(..if row % 50 == 7 { longest } else { 9 }).saturating_sub(2) {
            entries.insert([row, rng.i64(0..columns as i64)], rng.i8(-2..=2).into());
        }
    }
    entries
}

fn matrix<T: Number>(
    gpu: &Stream,
    shape: [usize; 2],
    entries: &Entries,
    format: Format,
) -> Result<Matrix<T>> {
    let along = |axis: usize| vector(gpu, &Vec::from_iter(entries.keys().map(|at| at[axis])));
    let values = vector(gpu, &Vec::from_iter(entries.values().copied()));
    coo_matrix(shape, values.cast::<T>(), along(0), along(1))?.asformat(format)
}

/// The matrix has these entries, in the order of its format.
#[track_caller]
fn check<T: Number>(got: Matrix<T>, format: Format, wanted: &Entries) -> Result<()> {
    let [rows, columns] = got.coords()?.map(|at| at.to_vec());
    let places = rows?.into_iter().zip(columns?).map(<[i64; 2]>::from);
    let entries: Vec<_> = places.zip(got.data().cast::<f64>().to_vec()?).collect();
    let mut wanted: Vec<_> = wanted.clone().into_iter().collect();
    wanted.sort_by_key(|(at, _)| at[usize::from(format == Format::Csc)]);
    assert!(
        got.format() == format && entries == wanted,
        "{got:?} has not the {} wanted",
        wanted.len()
    );
    Ok(())
}

fn summed(terms: impl IntoIterator<Item = ([i64; 2], f64)>) -> Entries {
    let mut sums = Entries::new();
    terms.into_iter().for_each(|(at, term)| *sums.entry(at).or_default() += term);
    sums.retain(|_, sum| *sum != 0.0);
    sums
}

fn check_all<T: Number>(
    [rows, columns]: [usize; 2],
    longest: usize,
    formats: [Format; 2],
) -> Result<()> {
    let (gpu, shape) = (gpu(), [rows, columns]);
    let (a, b) = (random(1, shape, longest), random(2, shape, longest));
    let (x, y) =
        (matrix::<T>(&gpu, shape, &a, formats[0])?, matrix::<T>(&gpu, shape, &b, formats[1])?);
    check(x.add(&y)?, formats[0], &summed(a.clone().into_iter().chain(b.clone())))?;
    check(
        x.multiply(&y)?,
        formats[0],
        &summed(a.iter().map(|(at, own)| (*at, own * b.get(at).unwrap_or(&0.0)))),
    )?;

    let transposed: Entries =
        b.iter().map(|(&[row, column], &value)| ([column, row], value)).collect();
    let terms = a.iter().flat_map(|(&[row, inner], own)| {
        transposed
            .range([inner, 0]..[inner + 1, 0])
            .map(move |(at, other)| ([row, at[1]], own * other))
    });
    check(x.dot(&y.t())?, formats[0], &summed(terms))?;

    let picks = [7, 0, rows as i64 - 1, 7, 8];
    let picked = (0..).zip(picks).flat_map(|(place, row)| {
        a.range([row, 0]..[row + 1, 0]).map(move |(at, &value)| ([place, at[1]], value))
    });
    check(x.submatrix(vector(&gpu, &picks), ..)?, formats[0], &picked.collect())
}

#[test]
fn lines_are_merged_and_multiplied_in_any_pair_of_formats() -> Result<()> {
    check_all::<f64>([400, 150], 60, [Format::Csr, Format::Csr])?;
    check_all::<f64>([60, 40], 30, [Format::Csc, Format::Coo])?;
    // A line of this product has too many terms for a small block.
    check_all::<f64>([400, 60], 2000, [Format::Csr, Format::Csc])
}

#[test]
fn a_line_of_a_product_may_have_any_number_of_terms() -> Result<()> {
    let gpu = gpu();
    // These are on both sides of what a small block holds, and of what a large one does.
    for [inner, columns] in [[32, 32], [41, 25], [112, 64], [67, 107]] {
        let full = |rows: usize, columns: usize| -> Entries {
            let places =
                (0..(rows * columns) as i64).map(|i| [i / columns as i64, i % columns as i64]);
            places.map(|at| (at, ((at[0] * 3 + at[1] * 7) % 5 + 1) as f64)).collect()
        };
        let (a, b) = (full(2, inner), full(inner, columns));
        let terms = a.iter().flat_map(|(&[row, k], own)| {
            b.range([k, 0]..[k + 1, 0]).map(move |(at, other)| ([row, at[1]], own * other))
        });
        let left = matrix::<f32>(&gpu, [2, inner], &a, Format::Csr)?;
        let right = matrix::<f32>(&gpu, [inner, columns], &b, Format::Csr)?;
        check(left.dot(&right)?, Format::Csr, &summed(terms))?;
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "too large for the emulator")]
fn large_matrices_are_merged_and_multiplied() -> Result<()> {
    check_all::<f32>([30_000, 20_000], 100, [Format::Csr, Format::Csc])?;
    check_all::<i16>([3000, 500], 20, [Format::Csc, Format::Csr])?;
    check_all::<Complex<f64>>([3000, 5000], 200, [Format::Csr, Format::Coo])
}
