//! Slices of different arrays in one variable, and the methods and patterns of slices.

use cuda_array::{Result, device};

use crate::language::{check, check_with_table};

const SHORT: [u32; 2] = [100, 200];

#[device]
fn short() -> &'static [u32] {
    &SHORT
}

#[device]
fn longer<'a>(a: &'a [u32], b: &'a [u32]) -> &'a [u32] {
    if a.len() > b.len() {
        return &a[1..];
    }
    b
}

#[device]
fn digest(mut rest: &[u32]) -> u32 {
    let mut total = 0;
    while let [first, others @ ..] = rest {
        (total, rest) = (total * 3 + first, others);
    }
    total
}

#[device]
fn mixed(n: u32, table: &[u32]) -> [u32; 6] {
    let mut own = [n, 1, 2];
    let chosen: &[u32] = match n {
        0 => table,
        1 => &SHORT,
        2 => &own,
        _ => &own[1..],
    };
    let (mut current, mut total): (&[u32], u32) = (&[], 0);
    for round in 0..3 {
        let [own, given] = [chosen, table];
        let next = if round == 0 {
            own
        } else if round == 1 {
            given
        } else {
            short()
        };
        total = total * 2 + current.iter().sum::<u32>() + current.len() as u32;
        current = &next[next.len().min(1)..];
    }
    let (pair, scale) = if n > 1 { (table, 2) } else { (&SHORT[..], 3) };
    let first = [digest(chosen), digest(longer(chosen, table)), chosen.last().map_or(0, |x| *x)];
    let lent: &mut [u32] = &mut own;
    [first[0], first[1], first[2], total, digest(pair) * scale, digest(longer(lent, &[7]))]
}

#[device]
fn written(n: usize) -> ([u32; 2], [u32; 4]) {
    let (mut a, mut b) = ([1, 2], [3, 4, 5, 6]);
    let chosen: &mut [u32] = if n == 0 { &mut a } else { &mut b[n - 1..] };
    chosen[1] += 10;
    chosen[..2].reverse();
    for value in chosen.iter_mut() {
        *value *= 2;
    }
    if let [first, rest @ .., _] = chosen {
        *first += 1;
        rest.fill(9);
    }
    (a, b)
}

#[support::test_with_nvrtc]
fn one_variable_holds_slices_of_tables_constants_and_local_arrays() -> Result<()> {
    for table in [&[][..], &[5], &[5, 6, 7, 8]] {
        check_with_table(&[0, 1, 2, 3], table, mixed, mixed::map)?;
    }
    check(&[0, 1, 2, 3], written, written::map)
}

#[device]
fn turn(slice: &mut [i32]) {
    if let [a, b, ..] = *slice {
        (slice[0], slice[1]) = (b, 0);
        slice[1] = a;
    }
    match slice[1..] {
        [a, b] if a != b => {
            slice[1] = b;
            slice[2] = a;
        }
        _ => {}
    }
    if let &mut [.., last] = slice {
        slice[2] += 100;
        slice[0] += last;
    }
}

#[device]
fn ends(mut all: [i32; 4]) -> ([i32; 4], [i32; 2], [i32; 3]) {
    let ([_, middle @ .., _], [start @ .., _]) = (all, all);
    turn(&mut all[1..]);
    let [first, rest @ ..] = &mut all;
    rest[0] += *first;
    (all, middle, start)
}

#[support::test_with_nvrtc]
fn a_pattern_copies_or_borrows_the_elements_as_in_rust() -> Result<()> {
    check(&[[1, 2, 3, 4], [5, 7, 6, 7]], ends, ends::map)
}

#[device]
#[allow(clippy::char_lit_as_u8, reason = "the form is what is tested")]
fn rearranged(given: [i32; 5]) -> ([[i32; 5]; 4], [bool; 3], usize, [Option<i32>; 2]) {
    let [mut sorted, mut by_size, mut falling, mut copy] = [given; 4];
    sorted.sort_unstable();
    by_size.sort_by_key(|x| x.abs());
    falling[1..].sort_by(|a, b| b.cmp(a));
    copy[..3].copy_from_slice(&sorted[2..]);
    copy.reverse();
    let letter = given[0] as u8;
    let found = [given.contains(&3), b"ACGT".contains(&letter), letter == 'C' as u8];
    let ends = [given.get(given[1] as usize).copied(), given[..given[4] as usize].last().copied()];
    ([sorted, by_size, falling, copy], found, sorted.partition_point(|&x| x < 3), ends)
}

#[support::test_with_nvrtc]
fn sorting_searching_and_copying_match() -> Result<()> {
    check(
        &[[3, -3, 1, -1, 0], [67, 4, -4, 2, 5], [0; 5], [71, 5, 9, 8, 2]],
        rearranged,
        rearranged::map,
    )
}

#[device]
fn eat(rest: &mut &[i32]) -> i32 {
    let mut total = 0;
    for x in rest.iter() {
        (total, *rest) = (total * 10 + *x, &rest[1..]);
    }
    total
}

#[device]
fn eat_pairs(rest: &mut &[i32]) -> i32 {
    let mut total = 0;
    for pair in rest.windows(2) {
        (total, *rest) = (total * 10 + pair[0] * pair[1], &rest[1..]);
    }
    total
}

#[device]
fn switch<'a>(current: &mut &'a [i32; 2], other: &'a [i32; 2]) -> i32 {
    let mut total = 0;
    for x in current.iter() {
        (total, *current) = (total * 10 + *x, other);
    }
    total
}

#[device]
#[allow(unused_assignments, reason = "they must change nothing")]
fn replaced(n: i32, table: &[i32]) -> ([i32; 9], [i32; 4], [i32; 4]) {
    let (mut a, mut b) = ([0; 4], [0; 4]);
    let mut target = &mut a[..];
    for (x, part) in target.iter_mut().zip(b.chunks_mut(1)) {
        *x = n;
        target = part;
    }
    let (mut first, mut second, mut third, mut fourth, mut fifth) =
        (table, table, table, table, table);
    let (mut own, pairs) = ([1, 2, n], [[1, 2], [3, n]]);
    let (mut pair, mut other_pair) = (&pairs[0], &pairs[0]);
    let found = [
        eat(&mut first),
        eat_pairs(&mut second),
        third.partition_point(|x| {
            third = &third[third.len()..];
            *x < 4
        }) as i32,
        *fourth
            .get({
                fourth = &fourth[1..];
                n as usize
            })
            .unwrap(),
        fifth[1..{
            fifth = &fifth[1..];
            3
        }][0],
        own.map(|x| {
            own[2] = 100;
            x
        })[2],
        switch(&mut pair, &pairs[1]),
        other_pair[{
            other_pair = &pairs[1];
            1
        }..][0],
        own[2],
    ];
    (found, a, b)
}

#[support::test_with_nvrtc]
fn a_slice_in_use_stays_the_same_when_its_variable_gets_another() -> Result<()> {
    check_with_table(&[0, 3], &[1, 2, 3, 4, 5], replaced, replaced::map)
}
