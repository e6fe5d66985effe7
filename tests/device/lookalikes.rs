//! Forms that look like others, but mean something else.

use std::ops::AddAssign;
use std::{cmp, mem};

use cuda_array::{Complex, Precision, Result, device};

use crate::language::check;

#[device]
fn shape_of(slice: &[i32]) -> i32 {
    match slice {
        [] => 0,
        [only] => *only,
        [first, 2] => first + 100,
        [_, _] => -1,
        [first, .., last] => first * 10 + last,
    }
}

#[device]
fn lower_ends(slice: &mut [i32]) {
    if slice.len() > 1 {
        match slice {
            [first, .., last] if *first > 0 => mem::swap(first, last),
            _ => {}
        }
    }
}

#[device]
fn slice_patterns(len: i32) -> [i32; 4] {
    let mut all = [len, 2, 3, 4];
    let before = shape_of(&all[..len as usize]);
    lower_ends(&mut all[..len as usize]);
    [before, shape_of(&all), shape_of(&[len, 5]), shape_of(&[len])]
}

macro_rules! with_its_own_names {
    ($name:ident, |$given:ident| $label:tt $body:expr) => {
        #[device]
        fn $name($given: i32) -> i32 {
            let mut total = 0;
            $label: for _ in 0..2 {
                'rounds: for round in 0..3 {
                    total += $body * (round + 1);
                    if total < 0 {
                        break 'rounds;
                    }
                }
            }
            let r#total = total + 1;
            total
        }
    };
}
with_its_own_names!(hygiene, |round| 'rounds if round == 3 { break 'rounds } else { round * 10 });

#[device]
#[derive(Clone, Copy)]
struct Cursor(u32);

#[device]
impl Cursor {
    fn nearest(x: f32) -> f32 {
        (x * 4.0).round() / 4.0
    }

    fn next(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

type Real = f32;
type Phasor = Complex<Real>;

/// It has the name of `cmp::max`, and not its meaning.
#[device]
fn max<T: Precision>(values: &[T], first: T) -> T {
    values.iter().fold(first, |total, &x| total + x)
}

#[device]
fn owners(x: f32) -> (f32, Phasor, i32) {
    (max(&[x, 1.0], Cursor::nearest(x)), Phasor::new(x, Real::from(2u8)), cmp::max(3, x as i32))
}

#[device]
fn updated<T: Precision + AddAssign>(mut cursor: Cursor) -> [T; 2] {
    let mut values = [T::zero(); 2];
    values[cursor.next() as usize % 2] += T::nearest(cursor.next().into());
    values
}

#[device]
fn order(start: u32) -> ([f32; 2], [u32; 2]) {
    let (mut cursor, mut counts) = (Cursor(start), [0; 2]);
    counts[cursor.next() as usize % 2] += cursor.next();
    (updated(cursor), counts)
}

#[device]
fn pop(slice: &mut &[i32]) -> i32 {
    let first = slice[0];
    *slice = &slice[1..];
    first
}

#[device]
fn pop_two(slice: &mut &[i32]) -> i32 {
    pop(&mut *slice) * 10 + pop(&mut *slice)
}

#[device]
#[allow(clippy::clone_on_copy, reason = "the form is what is tested")]
fn borrows(x: i32) -> (i32, i32, u32) {
    let (all, mut cursor) = ([x, 2, 3, 4], Cursor(7));
    let mut pair = (&all[..], 0);
    cursor.clone().next();
    (pop(&mut pair.0), pop_two(&mut pair.0), cursor.next())
}

type Results = ([i32; 4], i32, (f32, Phasor, i32), ([f32; 2], [u32; 2]), (i32, i32, u32));

#[device]
fn all(x: i32) -> Results {
    (slice_patterns(x), hygiene(x), owners(x as f32 * 1.3), order(x as u32), borrows(x))
}

#[support::test_with_nvrtc]
fn patterns_names_order_and_borrows_are_those_of_rust() -> Result<()> {
    check(&[0, 1, 2, 3, 4], all, all::map)
}

#[device]
fn reborrowed(cursor: &mut Cursor) -> u32 {
    Cursor::next(cursor) * 10 + Cursor::next(cursor)
}

#[device]
fn alternatives((a, b): (u32, u32)) -> [u32; 3] {
    let mut cursor = Cursor(a);
    let chosen = match (a, b) {
        (0, other) | (other, 1) if other != 3 => other,
        _ => 99,
    };
    let old = mem::replace(&mut cursor, Cursor(b));
    [chosen, old.0, reborrowed(&mut cursor)]
}

#[support::test_with_nvrtc]
fn alternatives_bind_their_own_names_and_a_path_call_reborrows() -> Result<()> {
    check(&[(0, 5), (5, 1), (0, 3), (3, 1), (0, 1), (2, 2)], alternatives, alternatives::map)
}
