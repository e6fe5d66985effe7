//! `Option`, enums, patterns that may not match, and comparisons of whole values.

use std::cmp::Ordering;

use cuda_array::device::Value;
use cuda_array::{Array, Complex, Result, device};

use support::gpu;

use crate::language::check;

#[device]
fn half(x: i32) -> Option<i32> {
    if x % 2 == 0 { Some(x / 2) } else { None }
}

#[device]
fn quarter(x: i32) -> Option<(i32, f32)> {
    Some((half(half(x)?)?, x as f32))
}

#[device]
fn conditions(x: i32) -> [i32; 5] {
    let (mut rest, mut steps, mut best) = (x, 0, None);
    while let Some(next) = half(rest)
        && next != 0
    {
        (rest, steps) = (next, steps + 1);
        match &mut best {
            Some(sum) => *sum += next,
            None => best = Some(next),
        }
    }
    let class = if let (0, 1..=5) = (steps, x) {
        1
    } else if x > 0
        && let Some((x @ 2.., _)) = quarter(x)
    {
        x
    } else {
        -x
    };
    let Some(rest) = half(rest + 1) else { return [rest; 5] };
    [rest, steps, class, best.unwrap_or(-1), matches!(best, Some(3 | 6)).into()]
}

#[device]
fn combined(given: Option<i32>) -> ([Option<i32>; 7], [i32; 2], [bool; 4]) {
    let x = given.unwrap_or(7);
    let options = [
        given.map(|x| x + 1),
        given.and_then(half),
        given.filter(|x| *x > 2),
        half(x).or(given),
        half(x).or_else(|| half(x + 3)),
        (x != 0).then(|| 100 / x),
        (x > 3).then_some(x),
    ];
    let flags = [
        given.is_some(),
        given.is_none(),
        given.is_some_and(|x| x > 2),
        given.is_none_or(|x| x > 2),
    ];
    (options, [given.map_or(-1, |x| x * x), half(x).unwrap_or_else(|| x.pow(3))], flags)
}

#[support::test_with_nvrtc]
fn options_and_conditions_with_patterns_match() -> Result<()> {
    check(&[0, 1, 3, 6, 7, 8, 12, -4], conditions, conditions::map)?;
    check(&[0, 2, 8], quarter, quarter::map)?;
    check(&[None, Some(0), Some(3), Some(4)], combined, combined::map)
}

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    #[default]
    None,
    Tree = 5,
    Fire = -2,
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Wind {
    Calm = 1,
    Strong = 200,
}

#[device]
impl Cell {
    fn next(self, wind: Wind) -> Self {
        match (self, wind) {
            (Self::Tree, Wind::Strong) => Self::Fire,
            (Self::Fire, _) => Self::default(),
            (Cell::None | Cell::Tree, _) => Self::Tree,
        }
    }
}

#[device]
fn burn((cell, wind): (Cell, Wind)) -> (Cell, i64, bool, Ordering, u8) {
    let next = cell.next(wind);
    let order = (next as i32).cmp(&(cell as i32));
    let code = match order {
        Ordering::Less => wind as u8,
        Ordering::Equal => 0,
        Ordering::Greater => u8::from(wind != Wind::Calm),
    };
    (next, next as i64, next < cell, order, code)
}

#[device]
fn weight(wind: Wind, cell: Cell) -> (u8, Wind) {
    let weights = [1, 2];
    (weights[(wind as usize - 1) / 199] * u8::from(cell == Cell::Fire), wind)
}

#[support::test_with_nvrtc]
fn enums_match_and_any_other_number_is_the_first_variant() -> Result<()> {
    let cells = [Cell::None, Cell::Tree, Cell::Fire];
    let inputs = [Wind::Calm, Wind::Strong].map(|wind| cells.map(|cell| (cell, wind)));
    check(inputs.as_flattened(), burn, burn::map)?;

    let numbers = Array::from_slice(&gpu(), [3], &[200u8, 0, 255])?;
    assert_eq!(
        <(u8, Wind)>::download(&weight::map((&numbers, Cell::Fire)))?,
        [(2, Wind::Strong), (1, Wind::Calm), (1, Wind::Calm)]
    );
    Ok(())
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Entry<T> {
    key: Option<u8>,
    values: [T; 2],
}

const ORIGIN: (u8, u8) = (0, 0);

#[device]
fn compared((a, b): (Entry<f32>, Entry<f32>)) -> [bool; 13] {
    let (own, other) = (a.key.unwrap_or(0), b.key.unwrap_or(0));
    [
        a == b,
        a != b,
        a < b,
        a <= b,
        a > b,
        a >= b,
        a.values == b.values,
        a.values[..own as usize] < b.values[..],
        a.values[..own as usize] == b.values[..other as usize],
        (own, Complex::new(a.values[0], 1.0)) == (other, Complex::new(b.values[0], 1.0)),
        matches!((own, other), ORIGIN),
        a.values.first() == Some(&1.0),
        (0.5..=1.0).contains(&a.values[1]) || (2..).contains(&other),
    ]
}

#[support::test_with_nvrtc]
fn whole_values_compare_member_by_member() -> Result<()> {
    let all = [
        (None, [1.0, 2.0]),
        (None, [1.0, 0.5]),
        (Some(1), [1.0, f32::NAN]),
        (Some(1), [-0.0, 1.0]),
        (Some(2), [0.0, 1.0]),
    ];
    let all = all.map(|(key, values)| Entry { key, values });
    check(all.map(|a| all.map(|b| (a, b))).as_flattened(), compared, compared::map)
}

#[device]
fn checked((a, b): (i8, i8)) -> ([Option<i8>; 5], [Option<u8>; 3], [u8; 3], i8, u32) {
    let (c, d) = (a as u8, b as u8);
    (
        [a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b)],
        [c.checked_sub(d), c.checked_div(d), c.checked_add_signed(b)],
        [c.saturating_add_signed(b), c.midpoint(d), (c / 2).next_multiple_of(d / 2 + 1)],
        a.midpoint(b),
        (u64::from(c) * 1000 + 1).ilog10(),
    )
}

type Real = f64;
type Word = u32;

#[device]
fn ordered((a, b): (f64, f64)) -> (Ordering, Option<Ordering>, [u64; 2], [u8; 4], u32) {
    let middle = if a.is_nan() || b.is_nan() { 0.0 } else { Real::midpoint(a, b) };
    let bytes = Word::to_be_bytes(Real::max(a, 3e8) as u32);
    (
        (a as f32).total_cmp(&(b as f32)),
        a.partial_cmp(&b),
        [middle.to_bits(), Real::sqrt(Real::from_bits(middle.to_bits() >> 1)).to_bits()],
        bytes,
        Word::from_le_bytes(bytes) ^ u32::from_be_bytes(1.5f32.to_le_bytes()),
    )
}

#[support::test_with_nvrtc]
fn checked_arithmetic_orders_bytes_and_aliases_match() -> Result<()> {
    let wholes = [i8::MIN, -3, -1, 0, 2, 100, i8::MAX];
    check(wholes.map(|a| wholes.map(|b| (a, b))).as_flattened(), checked, checked::map)?;
    let floats = [-0.0, 0.0, -1.5, 5e-324, f64::MAX];
    check(floats.map(|a| floats.map(|b| (a, b))).as_flattened(), ordered, ordered::map)?;
    check(&[(1.0, f64::NAN)], ordered, ordered::map)
}
