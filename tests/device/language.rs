//! Each part of the language means on the GPU what it means on the CPU.
#![allow(
    clippy::manual_is_multiple_of,
    clippy::needless_late_init,
    clippy::unnecessary_cast,
    reason = "the forms are what is tested"
)]

use std::fmt::Debug;

use cuda_array::device::{Random, Value, special};
use cuda_array::random::Generator;
use cuda_array::{Array, Complex, Precision, Result, bf16, device, f16};

use support::gpu;

/// Checks that a function of one value gives the same on both.
#[track_caller]
pub(crate) fn check<V: Value, R: Value + PartialEq + Debug>(
    inputs: &[V],
    on_cpu: fn(V) -> R,
    on_gpu: impl Fn(V::Exprs) -> R::Exprs,
) -> Result<()> {
    let results = R::download(&on_gpu(V::upload(&gpu(), [inputs.len()], inputs)?))?;
    assert_eq!(results, Vec::from_iter(inputs.iter().map(|&input| on_cpu(input))));
    Ok(())
}

/// As [`check`], for a function that also reads a whole table.
#[track_caller]
pub(crate) fn check_with_table<V: Value, T: Value, R: Value + PartialEq + Debug>(
    inputs: &[V],
    table: &[T],
    on_cpu: fn(V, &[T]) -> R,
    on_gpu: impl Fn((V::Exprs, T::Exprs)) -> R::Exprs,
) -> Result<()> {
    let gpu = gpu();
    let given = (V::upload(&gpu, [inputs.len()], inputs)?, T::upload(&gpu, [table.len()], table)?);
    let expected = Vec::from_iter(inputs.iter().map(|&input| on_cpu(input, table)));
    assert_eq!(R::download(&on_gpu(given))?, expected);
    Ok(())
}

const LIMIT: i32 = 40;
static PRIMES: [u64; 12] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37];
const EXTREMES: &[(f32, f64)] = &[
    (f32::INFINITY, 5e-324),
    (-0.0, f64::NEG_INFINITY),
    (1e-45, 0.1),
    (0.1, 0.0),
    (f32::NAN, 1.0),
    (f32::MAX, 2.0),
];

#[device]
fn jumps(n: i32) -> (i32, u64, bool, u64) {
    let mut steps = 0;
    let found = 'search: loop {
        for (place, prime) in PRIMES.iter().enumerate().rev() {
            steps += 1;
            if place % 2 == 0 {
                continue;
            } else if (steps + n) as u64 % prime == 0 {
                break 'search *prime;
            } else if steps > LIMIT {
                break 'search 0;
            }
        }
    };
    let class = 'class: {
        if n < -5 {
            break 'class 9;
        }
        match n {
            LIMIT => 1,
            i32::MIN..-3 => 2,
            small @ (1 | 2 | 7..=9) if small != 8 => small * 10,
            _ => 3,
        }
    };
    let late;
    if class == 1 {
        late = true
    } else {
        late = n > 0 && {
            steps += 100;
            steps % 2 == 0
        }
    }
    let (single, double) = EXTREMES[n.unsigned_abs() as usize % EXTREMES.len()];
    (class + steps, found, late, u64::from(single.to_bits() & 0xffc0_0001) ^ double.to_bits())
}

#[support::test_with_nvrtc]
fn branches_loops_labels_and_constants_match() -> Result<()> {
    check(&[-9, -1, 0, 1, 3, 4, 8, 9, 40, 1000], jumps, jumps::map)
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Pair<T>(T, T);

#[device]
impl<T: Precision> Pair<T> {
    fn both(value: T) -> Self {
        Pair(value, value)
    }

    fn turn(&mut self) {
        *self = Self(self.1, -self.0);
    }
}

#[device]
impl<T: Precision> std::ops::AddAssign<T> for Pair<T> {
    fn add_assign(&mut self, step: T) {
        self.0 += step;
    }
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Body {
    parts: [Pair<f32>; 2],
    is_moving: bool,
    counts: [u8; 5],
}

#[device]
fn sort(values: &mut [u8]) {
    for end in 1..values.len() {
        let mut place = end;
        while place > 0 && values[place - 1] > values[place] {
            values.swap(place - 1, place);
            place -= 1;
        }
    }
}

#[device]
fn total(values: &[u8]) -> u8 {
    let mut sum = 0u8;
    for &value in values.iter().skip(1) {
        sum = sum.wrapping_add(value);
    }
    sum
}

#[device]
fn rearranged(mut body: Body) -> Body {
    let before = body.counts;
    sort(&mut body.counts[1..]);
    body.counts[0] = total(&before[..3]) ^ total(&body.counts);
    let Body { parts: [first, ..], .. } = &mut body;
    first.turn();
    *first += 2.0;
    let (mut a, mut b) = (body.parts[1].0, 1.0);
    for mut count in before.iter().copied() {
        count /= 2;
        (a, b) = (
            b,
            a + {
                b += 1.0;
                b
            } + f32::from(count),
        );
    }
    body.parts[usize::from(body.is_moving)] = Pair::both(a - b);
    Body { is_moving: !body.is_moving, ..body }
}

#[support::test_with_nvrtc]
fn structs_arrays_slices_and_references_match() -> Result<()> {
    let body =
        |is_moving, counts| Body { parts: [Pair(1.0, 2.0), Pair(3.5, -4.0)], is_moving, counts };
    check(
        &[body(true, [9, 200, 7, 100, 3]), body(false, [0, 1, 2, 2, 1])],
        rearranged,
        rearranged::map,
    )
}

#[device]
fn inferred(x: u8) -> (u64, i8, f32, f64) {
    let (wide, mut late) = (1 << 40, 200);
    late += 55 - x / 8;
    let third = 1.0 / 3.0;
    (
        wide + 3_000_000_000 as u64 + !0 as u64 / 2 + u64::from(late),
        -128 + (x >> 1) as i8,
        third,
        0.1 + 0.2,
    )
}

#[support::test_with_nvrtc]
fn a_literal_has_the_type_that_the_compiler_infers() -> Result<()> {
    check(&[0, 77, 255], inferred, inferred::map)
}

#[device]
fn others((z, half, brain): (Complex<f64>, f16, bf16)) -> ([Complex<f64>; 4], f16, bf16, f32) {
    let mut w = Complex::new(z.im, 2.0) / z - 0.5 * z.conj();
    w.re += 1.0;
    w *= z.powi(-3) + Complex::I;
    let Complex { re, im } = 3.0 / w;
    let results =
        [w, Complex { re: im, im: re }, 1.0 - z.inv().scale(re), Complex::from(z.l1_norm())];
    (
        results,
        half * half + f16::from_f32(0.1),
        -brain / bf16::from_bits(0x4040),
        half.to_f32().max(brain.into()),
    )
}

#[support::test_with_nvrtc]
fn complex_and_16_bit_arithmetic_has_the_same_bits() -> Result<()> {
    let input = |re, im| (Complex::new(re, im), f16::from_f64(re), bf16::from_f64(im));
    check(&[input(0.3, -1.7), input(-12.1, 1e-3)], others, others::map)
}

#[device]
fn functions<T: Precision>(x: T) -> [T; 12] {
    let (sine, cosine) = x.sin_cos();
    let z = Complex::from_polar(x, T::PI / T::nearest(3.0)).sqrt().exp();
    [
        sine + cosine * x.tan(),
        x.exp() - x.exp_m1() + x.exp2(),
        x.ln() + x.log2() + x.log10() + x.ln_1p(),
        x.powf(x) + x.powi(-5),
        x.cbrt().hypot(T::one()),
        x.asin() + x.acos() * x.atan2(T::ONE),
        x.sinh() + x.tanh().atanh() + x.cosh().acosh(),
        z.norm(),
        z.arg(),
        special::erf(x),
        special::gammainc(x, T::ONE),
        special::i0e(x) * special::ndtri(x),
    ]
}

#[support::test_with_nvrtc]
fn functions_of_floats_are_close_in_both_precisions() -> Result<()> {
    fn compare<T: Precision>() -> Result<()> {
        let inputs = [0.2, 0.9].map(T::nearest);
        let results = functions::map(&Array::from_slice(&gpu(), [2], &inputs)?).to_vec()?;
        for (place, (result, expected)) in
            results.into_iter().zip(inputs.into_iter().flat_map(functions)).enumerate()
        {
            assert!(
                (result - expected).abs() <= T::nearest(64.0) * T::EPSILON * expected.abs(),
                "{place}: {result} for {expected}"
            );
        }
        Ok(())
    }
    compare::<f32>().and_then(|()| compare::<f64>())
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Failure {
    r#struct: i32,
    größe: i32,
}

#[device]
#[allow(non_snake_case, reason = "they are the names of our own C++")]
fn __global__(template: i32) -> Failure {
    let (v1, failure, NAN, __twin0, cuda_array, entry) = (template, 2, 3, 4, 5, 6);
    assert!(v1 != 99, "\"}} */ #error {{0}}\\");
    Failure { r#struct: v1 * failure + NAN, größe: __twin0 * cuda_array + entry }
}

#[support::test_with_nvrtc]
fn no_name_or_text_reaches_the_generated_code() -> Result<()> {
    check(&[1, 5], __global__, __global__::map)
}

#[device]
fn draws(rng: &mut Random) -> (u64, u32, f64, f32) {
    (rng.next_u64(), rng.below(10), rng.uniform_f64(), rng.normal_f32())
}

#[support::test_with_nvrtc]
fn random_numbers_are_philox_and_the_same_on_the_cpu() -> Result<()> {
    // The known answer of Philox4x32-10 for a counter and a key of zeros.
    let mut zeros = Random::new(0, 0);
    assert_eq!(
        [0; 4].map(|_| zeros.next_u32()),
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]
    );

    let generator = Generator::new(&gpu(), 3);
    let streams = generator.streams([600]);
    let results = <(u64, u32, f64, f32)>::download(&draws::map(&streams))?;
    for (result, mut rng) in results.iter().zip(Random::download(&streams)?) {
        let expected = draws(&mut rng);
        assert_eq!((result.0, result.1, result.2), (expected.0, expected.1, expected.2));
        assert!((result.3 - expected.3).abs() < 1e-5);
    }
    let mean = |of: fn(&(u64, u32, f64, f32)) -> f64| results.iter().map(of).sum::<f64>() / 600.0;
    assert!(
        (mean(|draw| draw.1.into()) - 4.5).abs() < 0.5 && (mean(|draw| draw.2) - 0.5).abs() < 0.05
    );
    assert!((mean(|draw| f64::from(draw.3).powi(2)) - 1.0).abs() < 0.2);
    assert_ne!(Random::download(&generator.streams([600]))?, Random::download(&streams)?);
    Ok(())
}
