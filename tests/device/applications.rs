//! Small programs from many fields, each written as it would be for the CPU.

use std::array;
use std::cmp::{Ordering, max, min};
use std::f32::consts::PI;
use std::ops::{Mul, Neg};

use cuda_array::device::{Accumulator, Border, Grid, Value, Window, special};
use cuda_array::{Array, Complex, Precision, Result, device};

use support::gpu;

use crate::language::{check, check_with_table};

#[track_caller]
fn assert_close(found: &[f32], expected: impl IntoIterator<Item = f32>) {
    let expected = Vec::from_iter(expected);
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-5 * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
        "{found:?} for {expected:?}"
    );
}

const POINTS: [[f32; 3]; 4] =
    [[0.1, 0.2, 0.3], [0.5, 0.1, 0.0], [-1.5, 0.7, 2.25], [0.4, 0.9, 0.6]];

#[device]
fn distance_squared(a: &[f32; 3], b: &[f32; 3]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

#[device]
fn density(own: [f32; 3], particles: &[[f32; 3]]) -> f32 {
    const H: f32 = 0.9;
    let poly6 = |r2: f32| 315.0 / (64.0 * PI * H * H * H) * (H * H - r2) * (H * H - r2);
    particles
        .iter()
        .map(|other| distance_squared(&own, other))
        .filter(|&r2| r2 < H * H)
        .map(poly6)
        .sum()
}

#[device]
fn lennard_jones(own: usize, atoms: &[[f32; 3]]) -> ([f32; 3], f32) {
    let (mut force, mut energy) = ([0.0; 3], 0.0);
    for (_, other) in atoms.iter().enumerate().filter(|&(place, _)| place != own) {
        let offset: [f32; 3] = array::from_fn(|axis| atoms[own][axis] - other[axis]);
        let inverse = offset.iter().map(|d| d * d).sum::<f32>().recip();
        let sixth = inverse * inverse * inverse;
        energy += 4.0 * sixth * (sixth - 1.0);
        force
            .iter_mut()
            .zip(offset)
            .for_each(|(f, d)| *f += 24.0 * sixth * (2.0 * sixth - 1.0) * inverse * d);
    }
    (force, energy)
}

#[device]
fn nearest_centre(point: [f32; 3], centres: &[[f32; 3]]) -> usize {
    let distance = |centre: &[f32; 3]| distance_squared(&point, centre);
    centres.iter().map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

#[support::test_with_nvrtc]
fn particles_match() -> Result<()> {
    check_with_table(&POINTS, &POINTS, density, density::map)?;
    check_with_table(&[0, 1, 2, 3], &POINTS, lennard_jones, lennard_jones::map)?;
    check_with_table(&POINTS, &POINTS[1..], nearest_centre, nearest_centre::map)
}

#[device]
fn smith_waterman(read: [u8; 6], genome: &[u8]) -> i32 {
    let (mut previous, mut current, mut best) = ([0; 7], [0; 7], 0);
    for &base in genome {
        for (j, &own) in read.iter().enumerate() {
            let score = if own == base { 3 } else { -3 };
            current[j + 1] = max(0, max(previous[j] + score, max(previous[j + 1], current[j]) - 2));
        }
        best = best.max(*current.iter().max().unwrap());
        std::mem::swap(&mut previous, &mut current);
    }
    min(best, 100)
}

const CRC_TABLE: [u32; 256] = {
    let (mut table, mut step) = ([0; 256], 0);
    while step < 256 * 8 {
        let word = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = (word >> 1) ^ ((word & 1) * 0xedb8_8320);
        step += 1;
    }
    table
};

#[device]
fn hashes(seed: u32, text: &[u8]) -> (u32, u64) {
    let crc = !text
        .iter()
        .fold(!seed, |crc, &byte| CRC_TABLE[usize::from(crc as u8 ^ byte)] ^ (crc >> 8));
    let mut fnv = 0xcbf2_9ce4_8422_2325_u64;
    for byte in crc.to_le_bytes() {
        fnv = (fnv ^ byte as u64).wrapping_mul(0x100_0000_01b3);
    }
    (crc, fnv)
}

#[device]
fn morton(point: [f32; 3]) -> u32 {
    let spread = |x: f32| {
        let steps = [(16, 0x0300_00ff), (8, 0x0300_f00f), (4, 0x030c_30c3), (2, 0x0924_9249)];
        let cell = (x * 1024.0).clamp(0.0, 1023.0) as u32;
        steps.into_iter().fold(cell, |bits, (shift, mask)| (bits | bits << shift) & mask)
    };
    let [x, y, z] = point.map(spread);
    x << 2 | y << 1 | z
}

#[device]
fn binary_search(wanted: u8, sorted: &[u8]) -> Option<usize> {
    let (mut low, mut high) = (0, sorted.len());
    while low < high {
        let middle = usize::midpoint(low, high);
        match sorted[middle].cmp(&wanted) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Some(middle),
        }
    }
    None
}

#[support::test_with_nvrtc]
fn alignments_hashes_codes_and_searches_match() -> Result<()> {
    check_with_table(&[*b"GGTTGA", *b"AAAAAA"], b"TGTTACGG", smith_waterman, smith_waterman::map)?;
    assert_eq!(hashes(0, b"123456789").0, 0xcbf4_3926);
    check_with_table(&[0, 77], b"123456789", hashes, hashes::map)?;
    check(&POINTS, morton, morton::map)?;
    check_with_table(&[0, 2, 6, 11, 12], &[2, 3, 5, 7, 11], binary_search, binary_search::map)
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Quaternion {
    w: f32,
    v: [f32; 3],
}

#[device]
impl Quaternion {
    const ONE: Self = Self { w: 1.0, v: [0.0; 3] };

    fn conjugate(&self) -> Self {
        Self { v: self.v.map(|x| -x), ..*self }
    }

    fn unit(self) -> Option<Self> {
        let norm = (self * self.conjugate()).w.sqrt();
        (norm > 0.0).then(|| Self { w: self.w / norm, v: self.v.map(|x| x / norm) })
    }
}

#[device]
impl Mul for Quaternion {
    type Output = Self;

    fn mul(self, Self { w, v }: Self) -> Self {
        let cross =
            |i: usize| self.v[(i + 1) % 3] * v[(i + 2) % 3] - self.v[(i + 2) % 3] * v[(i + 1) % 3];
        Self {
            w: self.w * w - (0..3).map(|i| self.v[i] * v[i]).sum::<f32>(),
            v: array::from_fn(|i| self.w * v[i] + w * self.v[i] + cross(i)),
        }
    }
}

#[device]
impl Neg for Quaternion {
    type Output = Self;

    fn neg(self) -> Self {
        Self { w: -self.w, ..self.conjugate() }
    }
}

#[device]
fn rotated((turn, v): (Quaternion, [f32; 3])) -> [f32; 3] {
    let turn = -Quaternion::unit(turn).unwrap_or(Quaternion::ONE);
    if turn == -Quaternion::ONE {
        v
    } else {
        (turn * Quaternion { w: 0.0, v } * turn.conjugate()).v
    }
}

#[device]
fn newton(mut z: Complex<f64>) -> Option<(usize, u32)> {
    const ROOTS: [Complex<f64>; 3] = [
        Complex::new(1.0, 0.0),
        Complex::new(-0.5, 0.866_025_403_8),
        Complex::new(-0.5, -0.866_025_403_8),
    ];
    for step in 0..30 {
        z -= (z.powu(3) - 1.0) / (3.0 * z * z);
        if let Some(root) = ROOTS.iter().position(|root| (z - root).norm_sqr() < 1e-12) {
            return Some((root, step));
        }
    }
    None
}

#[device]
fn perlin([x, y, _]: [f32; 3], permutation: &[u8]) -> f32 {
    let fade = |t: f32| t * t * t * (t * (t * 6.0 - 15.0) + 10.0);
    let lerp = |a: f32, b: f32, t| a + t * (b - a);
    let hash = |i: i32| permutation[i.rem_euclid(permutation.len() as i32) as usize] as i32;
    let (i, j, u, v) = (x.floor() as i32, y.floor() as i32, x - x.floor(), y - y.floor());
    let corner = |right: i32, up: i32| {
        let (dx, dy) = (u - right as f32, v - up as f32);
        match hash(hash(i + right) + j + up) & 3 {
            0 => dx + dy,
            1 => dy - dx,
            2 => dx - dy,
            _ => -dx - dy,
        }
    };
    lerp(
        lerp(corner(0, 0), corner(1, 0), fade(u)),
        lerp(corner(0, 1), corner(1, 1), fade(u)),
        fade(v),
    )
}

#[support::test_with_nvrtc]
fn rotations_fractals_and_noise_match() -> Result<()> {
    let turns = [Quaternion { w: 0.0, v: [0.0; 3] }, Quaternion { w: 2.0, v: POINTS[2] }];
    check(&turns.map(|turn| (turn, POINTS[0])), rotated, rotated::map)?;
    let starts = [(0.0, 0.0), (2.0, 0.1), (-1.0, 0.4), (-0.3, -2.0)];
    check(&starts.map(|(re, im)| Complex::new(re, im)), newton, newton::map)?;
    check_with_table(&POINTS, &[3, 6, 0, 5, 2, 7, 1, 4], perlin, perlin::map)
}

#[device]
fn bilateral(pixels: &Window<f32, 2>) -> f32 {
    let gaussian = |x: f32, sigma: f32| (-x.powi(2) / (2.0 * sigma.powi(2))).exp();
    let (mut sum, mut weights) = (0.0, 0.0);
    for dy in -2..=2_isize {
        for dx in -2..=2_isize {
            let value = pixels[[dy, dx]];
            let weight =
                gaussian((dx as f32).hypot(dy as f32), 1.5) * gaussian(value - pixels[[0, 0]], 0.8);
            sum += weight * value;
            weights += weight;
        }
    }
    sum / weights
}

#[device]
fn median(pixels: &Window<f32, 2>) -> f32 {
    let mut values: [f32; 9] = array::from_fn(|i| pixels[[i as isize / 3 - 1, i as isize % 3 - 1]]);
    values.sort_by(|a, b| a.partial_cmp(b).unwrap());
    values[values.len() / 2]
}

#[device]
fn d1_and_d2(spot: f32, strike: f32, spread: f32) -> (f32, f32) {
    let d1 = (spot / strike).ln() / spread + 0.5 * spread;
    (d1, d1 - spread)
}

#[device]
fn black_scholes(spot: f32, strike: f32) -> f32 {
    let (d1, d2) = d1_and_d2(spot, strike, 0.3);
    spot * special::ndtr(d1) - strike * special::ndtr(d2)
}

#[support::test_with_nvrtc]
fn filters_and_prices_are_close() -> Result<()> {
    let (image, values) = (<[f32; 3]>::upload(&gpu(), [4], &POINTS)?, POINTS.as_flattened());
    let mut window = Window::new(Grid::new([4, 3], values.to_vec())?, Border::Mirror)?;
    let pixels = || device::window(&image, Border::Mirror);
    assert_close(
        &bilateral::map(pixels()).to_vec()?,
        (0..12).map(|i| bilateral(window.at([i / 3, i % 3]))),
    );
    assert_close(
        &median::map(pixels()).to_vec()?,
        (0..12).map(|i| median(window.at([i / 3, i % 3]))),
    );

    let spots = [0.8, 1.0, 1.7];
    let prices = black_scholes::map((Array::from_slice(&gpu(), [3], &spots)?, 1.1));
    assert_close(&prices.to_vec()?, spots.map(|spot| black_scholes(spot, 1.1)));
    Ok(())
}

#[device]
fn highest_below(limit: f32, points: &[[f32; 3]]) -> Option<[f32; 3]> {
    let mut best: Option<(f32, &[f32; 3])> = None;
    for point in points {
        if point[1] < limit && best.is_none_or(|(height, _)| point[1] > height) {
            best = Some((point[1], point));
        }
    }
    best.map(|(_, point)| *point)
}

#[device]
fn spread<T: Precision>(shift: T, row: &[T]) -> T {
    let mean = row.iter().copied().sum::<T>() / T::from(row.len()).unwrap();
    row.iter().map(|&x| x + shift).fold(T::neg_infinity(), T::max) - mean
}

#[device]
fn eliminated(mut rows: [[f64; 3]; 3]) -> [[f64; 3]; 3] {
    let pivot = (0..3).max_by(|&i, &j| rows[i][0].abs().total_cmp(&rows[j][0].abs())).unwrap();
    rows.swap(0, pivot);
    let [top, others @ ..] = &mut rows;
    for row in others {
        let factor = row[0] / top[0];
        row.iter_mut().zip(top.iter()).for_each(|(x, y)| *x -= factor * y);
    }
    rows
}

#[device]
fn count_neighbours(bins: &mut Accumulator<u32, 1>, [y, x]: [usize; 2], cells: &Grid<u8, 2>) {
    const STEPS: [(isize, isize); 4] = [(0, 1), (1, 0), (0, -1), (-1, 0)];
    let [height, width] = cells.shape();
    STEPS
        .iter()
        .filter_map(|&(dy, dx)| Some((y.checked_add_signed(dy)?, x.checked_add_signed(dx)?)))
        .filter(|&(y, x)| y < height && x < width)
        .for_each(|(y, x)| bins.add([cells[[y, x]].into()], 1));
}

#[support::test_with_nvrtc]
fn selections_eliminations_and_counts_match() -> Result<()> {
    check_with_table(&[0.0, 0.5, 1.0], &POINTS, highest_below, highest_below::map)?;
    check_with_table(&[0.0, 0.5], POINTS.as_flattened(), spread, spread::map)?;
    check(&[[[1.0, 2.0, 3.0], [-7.0, 0.5, 1.0], [4.0, 4.0, 9.0]]], eliminated, eliminated::map)?;

    // A corner is the neighbour of two cells, and the middle of a side of three.
    let cells = Array::from_slice(&gpu(), [2, 3], &[0u8, 1, 0, 2, 1, 0])?;
    let counts = count_neighbours::accumulate([3], (device::index(&gpu(), [2, 3]), &cells));
    assert_eq!(counts.to_vec()?, [6, 6, 2]);
    Ok(())
}
