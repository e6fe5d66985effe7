//! Closures and iterators call what they would call on the CPU, in the same order.

use std::array;

use cuda_array::{Complex, Precision, Result, device, f16};

use crate::language::{check, check_with_table};

const TABLES: [&[i32]; 4] = [&[], &[4], &[3, -1, 4, -1, 5, 9, 2, 9], &[-7, 7, 0, 7, -7]];

#[device]
fn square(x: i32) -> i32 {
    x * x
}

#[device]
fn totals(n: i32, table: &[i32]) -> [i32; 12] {
    let mut visited = 0;
    table.iter().rev().for_each(|x| visited = visited * 2 + x);
    [
        table.iter().sum(),
        table.iter().copied().map(square).sum::<i32>(),
        (1..=n).product(),
        table.iter().filter(|&&x| x > n).count() as i32,
        table.iter().zip(1..).fold(n, |total, (x, weight)| total * 2 + x * weight),
        table.iter().copied().fold(i32::MIN, i32::max),
        i32::from(table.iter().any(|x| x - 1 == n)),
        table.iter().all(|x| x.abs() > n).into(),
        table.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum(),
        table
            .chunks(3)
            .map(|part| part.iter().sum::<i32>() * part.len() as i32)
            .fold(0, |a, b| a * 3 + b),
        table.chunks_exact(n as usize + 1).rev().fold(0, |total, part| total * 5 + part[0]),
        visited,
    ]
}

#[support::test_with_nvrtc]
fn sums_folds_and_parts_match() -> Result<()> {
    TABLES
        .iter()
        .try_for_each(|table| check_with_table(&[0, 1, 2, 4, 9], table, totals, totals::map))
}

#[device]
fn searches(n: i32, table: &[i32]) -> ([Option<i32>; 9], [Option<usize>; 5]) {
    let values = [
        table.iter().copied().min(),
        table.iter().max().copied(),
        table.iter().copied().min_by_key(|x| (x - n).abs()),
        table.iter().copied().max_by_key(|x| x.abs()),
        table.iter().copied().reduce(|a, b| a - 2 * b),
        table.iter().find(|x| **x > n).copied(),
        table.iter().find_map(|x| 20i32.checked_div(x - n).filter(|ratio| *ratio < 0)),
        table.iter().copied().take_while(|&x| x < n + 4).last(),
        table.iter().skip_while(|&&x| x < n).map(|x| x + 1).take(3).next(),
    ];
    let places = [
        table.iter().position(|&x| x == n),
        table.iter().enumerate().max_by(|a, b| a.1.cmp(b.1)).map(|(place, _)| place),
        table.iter().enumerate().min_by(|(_, a), (_, b)| a.cmp(b)).map(|found| found.0),
        table.iter().zip(0..).map(|(&x, place)| (x, place)).max().map(|found| found.1),
        (1usize..).find(|root| root * root > n as usize),
    ];
    (values, places)
}

#[support::test_with_nvrtc]
fn searches_find_the_same_one_of_equal_items() -> Result<()> {
    TABLES
        .iter()
        .try_for_each(|table| check_with_table(&[0, 3, 4, 9], table, searches, searches::map))
}

#[device]
fn effects(n: u32) -> [u32; 5] {
    let (mut calls, mut total) = (0, 0);
    let mut logged = |x: u32| {
        calls = calls * 3 + x;
        x
    };
    for (place, x) in
        (0..9).map(|x| logged(x + 1)).filter(|x| x % 3 != n).skip(1).take(n as usize).enumerate()
    {
        total += x * (place as u32 + 1);
    }
    let backwards = (0..4)
        .map(|x| logged(x * 2))
        .filter_map(|x| x.checked_sub(n))
        .rev()
        .fold(0, |a, b| a * 7 + b);
    let nested = logged(n + 1) * 10 + logged(2);
    let least = (1..4).min_by_key(|&x| logged(x) % 2).unwrap_or(0);
    [calls % 100_000, total, backwards, nested, least]
}

#[device]
fn jumps(n: u32) -> [u32; 4] {
    let bits = |mut x: u32| -> u32 {
        let mut count = 0;
        loop {
            if x == 0 {
                return count;
            }
            (x, count) = (x / 2, count + 1);
        }
    };
    let mut scale = 2;
    let twice = |x| bits(bits(x)) * scale;
    let before = twice(n * 50);
    scale += 1;
    let mut wrapped = 0;
    for byte in (1u8..).step_by(2) {
        if u32::from(byte) > n {
            break;
        }
        wrapped += 1;
    }
    [before, (0..n).map(bits).sum(), scale, wrapped]
}

#[support::test_with_nvrtc]
fn closures_run_as_often_and_in_the_same_order() -> Result<()> {
    check(&[0, 1, 2, 3], effects, effects::map)?;
    check(&[0, 1, 2, 30], jumps, jumps::map)
}

#[device]
fn normalised<T: Precision, const N: usize>(vector: [T; N]) -> [T; N] {
    let length = vector.iter().map(|&x| x * x).sum::<T>().sqrt();
    vector.map(|x| x / length * T::from(0.5).unwrap())
}

#[device]
fn arrays(x: f32) -> ([f32; 3], [[f32; 2]; 2], [u32; 6], u32, f16, Complex<f32>) {
    let matrix: [[f32; 2]; 2] =
        array::from_fn(|row| array::from_fn(|column| x * row as f32 - column as f32));
    let mut cells = [1u32; 6];
    cells
        .iter_mut()
        .enumerate()
        .filter(|(place, _)| place % 2 == 1)
        .for_each(|(place, cell)| *cell += place as u32);
    for (place, part) in cells.chunks_mut(4).enumerate() {
        part[1] *= 10 + place as u32;
    }
    let empty: f32 = (0..x as i32 - 100).map(|_| x).sum();
    let halves = [2048.0, x, 1.0, 1.0].map(f16::from_f32).iter().sum();
    let powers =
        (0..3).map(|power| Complex::new(x, 1.0).powi(power)).map(|z| Complex::conj(&z)).sum();
    (normalised([x, 2.0, -1.0]).map(f32::abs), matrix, cells, empty.to_bits(), halves, powers)
}

#[support::test_with_nvrtc]
fn arrays_are_made_mapped_and_summed_with_the_same_bits() -> Result<()> {
    check(&[0.0, 1.0, -2.7], arrays, arrays::map)
}

#[device]
fn nested(n: i32) -> [i32; 5] {
    let neighbours = (-1..=1)
        .flat_map(|dy| (-1..=1).map(move |dx| (dy, dx)))
        .filter(|&step| step != (0, 0))
        .fold(0, |all, (dy, dx)| all * 3 + dy * n + dx);
    let (mut calls, mut visited) = (0, 0);
    let first: i32 = (0..8)
        .map(|i| {
            calls += 1;
            i + 1
        })
        .flat_map(|i| (0..).take_while(move |j| *j < i))
        .skip(1)
        .take(n as usize)
        .sum();
    for (place, x) in [[1, 2], [3, 4], [5, 6]].iter().flatten().enumerate() {
        if *x == n {
            continue;
        } else if *x == n + 2 {
            break;
        }
        visited = visited * 10 + x + place as i32;
    }
    let triple =
        (1..6).flat_map(|a| (a..6).flat_map(move |b| [a * b, a + b])).position(|x| x == n * 2);
    [neighbours, first, calls, visited, triple.map_or(-1, |place| place as i32)]
}

#[support::test_with_nvrtc]
fn inner_loops_go_on_and_stop_with_the_outer_one() -> Result<()> {
    check(&[0, 1, 2, 3, 5, 13], nested, nested::map)
}
