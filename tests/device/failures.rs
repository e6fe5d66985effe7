//! What would panic is an error that names its line, and changes nothing.

use std::panic::catch_unwind;

use cuda_array::device::{Accumulator, Grid, Window};
use cuda_array::{Array, Expr, Result, assign_all, device};
use cuda_safe::ErrorKind::{InvalidArgument, Unsupported};
use cuda_safe::Stream;

use support::{gpu, private_gpu, refused, sibling};

const FIRST_LINE: u32 = line!();
#[device]
fn risky(choice: i32, x: i32, table: &[i32], image: &Grid<i32, 2>) -> i32 {
    assert!(x != 77, "no {x}, please");
    match choice {
        0 => table[x as usize],
        1 => image[[1, x as usize]],
        2 => 10 / x,
        3 => i32::MIN % x,
        4 => table[2..x as usize].len() as i32,
        5 => [1, 2][x as usize],
        6 => *table.get(x as usize).unwrap(),
        7 => 5i32.checked_rem(x).expect("a divisor"),
        8 => table.chunks(x as usize).count() as i32,
        9 => x.ilog10() as i32,
        10 => (0..2).map(|step| table[(step + x) as usize]).sum(),
        11 => {
            [0].copy_from_slice(&table[..x as usize]);
            0
        }
        _ => unreachable!(),
    }
}

fn risky_on(gpu: &Stream, choice: i32, x: &Array<i32>) -> Result<Expr<i32>> {
    Ok(risky::map((choice, x, Array::arange(gpu, 10, 14, 1)?, Array::ones(gpu, [2, 3])?)))
}

#[support::test_with_nvrtc]
fn each_failure_names_its_line_and_leaves_the_target() -> Result<()> {
    let gpu = gpu();
    let cases = [
        (0, 77, 3, "no {x}, please"),
        (0, 4, 5, "index 4 is out of bounds for length 4"),
        (0, -1, 5, "index 18446744073709551615"),
        (1, 3, 6, "index 3 is out of bounds for axis 1 of size 3"),
        (2, 0, 7, "division by zero"),
        (3, -1, 8, "overflows"),
        (4, 5, 9, "end 5 is out of bounds for length 4"),
        (5, 2, 10, "index 2 is out of bounds for length 2"),
        (6, 4, 11, "`unwrap` of `None`"),
        (7, 0, 12, "a divisor"),
        (8, 0, 13, "the size is 0"),
        (9, 0, 14, "`ilog10` is not positive"),
        (10, 3, 15, "index 4 is out of bounds for length 4"),
        (11, 2, 17, "is given 2 elements for 1"),
        (12, 0, 20, "unreachable"),
    ];
    for (choice, bad, line, message) in cases {
        let good = if choice == 4 { 2 } else { 1 };
        let x = Array::from_slice(&gpu, [3], &[good, bad, good])?;
        let error = refused(
            x.assign(risky_on(&gpu, choice, &x)? + 1),
            InvalidArgument,
            &["risky", message],
        );
        assert_eq!(
            error.location().map(|place| (place.file(), place.line())),
            Some((file!(), FIRST_LINE + line))
        );
        assert_eq!(x.to_vec()?, [good, bad, good]);
    }
    let (x, other) = (Array::from_slice(&gpu, [2], &[1, 0])?, Array::<i32>::zeros(&gpu, [3])?);
    refused(
        assign_all(((&other, 5), (&x, risky_on(&gpu, 2, &x)?))),
        InvalidArgument,
        &["division"],
    );
    assert_eq!((other.to_vec()?, risky_on(&gpu, 0, &x)?.to_vec()?), (vec![0; 3], vec![11, 10]));
    Ok(())
}

#[support::test_with_nvrtc]
fn in_a_graph_a_failure_shows_at_the_next_wait_and_leaves_the_target() -> Result<()> {
    // A wait for an event or the whole context, as other tests make, would take the error.
    let (gpu, wait_for) = (private_gpu(), Stream::synchronize);
    let (x, y) = (Array::from_slice(&gpu, [2], &[1, 2])?, Array::zeros(&gpu, [2])?);
    let (graph, ()) =
        gpu.capture(|| y.assign(risky_on(&gpu, 2, &x)?.sum(..).cast::<i32>() + &x))?;
    gpu.replay(&graph)?;
    assert_eq!(y.to_vec()?, [16, 17]);

    x.copy_from_slice(&[5, 0])?;
    let other = sibling(&gpu);
    let waits: [(&Stream, &dyn Fn() -> Result<()>); 4] = [
        (&gpu, &|| wait_for(&gpu)),
        (&other, &|| y.to_vec().map(drop)),
        (&other, &|| wait_for(&other)),
        (&gpu, &|| pollster::block_on(gpu.finished())),
    ];
    for (stream, wait) in waits {
        stream.replay(&graph)?;
        wait_for(&sibling(&gpu))?;
        let error = refused(wait(), InvalidArgument, &["risky: division by zero"]);
        assert_eq!(error.location().map(|place| place.line()), Some(FIRST_LINE + 7));
        assert_eq!(y.to_vec()?, [16, 17]);
    }
    x.copy_from_slice(&[5, 5])?;
    gpu.replay(&graph)?;
    assert_eq!(y.to_vec()?, [9, 9]);

    x.copy_from_slice(&[0, 0])?;
    gpu.replay(&graph)?;
    drop(graph);
    refused(wait_for(&gpu), InvalidArgument, &["division by zero"]);
    wait_for(&gpu)
}

#[support::test_with_nvrtc]
fn a_replay_that_has_failed_changes_no_more_arrays_and_ends() -> Result<()> {
    let gpu = private_gpu();
    let (x, y) = (Array::from_slice(&gpu, [2], &[2, 5])?, Array::full(&gpu, [2], 7)?);
    let (places, going) = (Array::from_slice(&gpu, [2], &[1i64, 0])?, gpu.upload(&[1u8])?);
    let (table, image) = (Array::ones(&gpu, [4])?, Array::ones(&gpu, [2, 3])?);
    let tenth = || risky::map((2, &x, &table, &image));
    let picked = || y.flat(&places).bounds(cuda_array::Bounds::Clip);
    let (child, ()) = gpu.capture(|| tenth().eval().map(drop))?;
    type Write<'a> = &'a dyn Fn() -> Result<()>;
    let writes: [(Write<'_>, [i32; 2]); 6] = [
        (&|| picked().set(tenth()), [2, 5]),
        (&|| picked().add(tenth()), [9, 12]),
        (&|| y.assign(tenth().take(1)), [2, 2]),
        (&|| y.assign(tenth()).and_then(|()| y.add_assign(1)), [6, 3]),
        (&|| gpu.replay(&child).and_then(|()| y.add_assign(1)), [8, 8]),
        (&|| y.assign(doubled_until_zero::map(tenth().cast::<u8>().eval()?).cast()), [128; 2]),
    ];
    for (write, expected) in writes {
        let (graph, ()) = gpu.capture(write)?;
        x.copy_from_slice(&[2, 0]).and_then(|()| y.assign(7))?;
        refused(gpu.replay(&graph).and_then(|()| gpu.synchronize()), InvalidArgument, &["by zero"]);
        assert_eq!(y.to_vec()?, [7, 7]);
        x.copy_from_slice(&[2, 5]).and_then(|()| gpu.replay(&graph))?;
        assert_eq!(y.to_vec()?, expected);
    }

    // Only the failure ends this loop. Each stream that has replayed it can hear of that.
    let step = || y.assign(tenth()).and_then(|()| x.sub_assign(1));
    let (graph, ()) = gpu.capture(|| gpu.repeat_while(&going, step))?;
    let (first, second) = (sibling(&gpu), sibling(&gpu));
    first.replay(&graph).and_then(|()| second.replay(&graph))?;
    refused(first.synchronize(), InvalidArgument, &["by zero"]);
    let _heard_already_or_not = second.synchronize();
    assert_eq!((x.to_vec()?, y.to_vec()?), (vec![0, 3], vec![10, 2]));
    Ok(())
}

#[device]
fn harmless(x: u32, table: &[u32], cells: &Window<u32, 1>) -> u32 {
    let (mut counts, place) = ([0u32; 4], x as usize);
    for index in 0..table.len() {
        counts[(table[index] & 3) as usize] += x / 3 + x % (table[index] | 1).max(1);
    }
    if place < table.len() && x != 0 {
        counts[place % 4] += table[place] / x;
    }
    counts[x.min(3) as usize] + cells[[x as isize]] + (x as f32).clamp(0.0, 1.0) as u32
}

#[support::test_with_nvrtc]
fn a_function_that_cannot_fail_has_nothing_to_wait_for() -> Result<()> {
    let x = Array::arange(&gpu(), 0u32, 3, 1)?;
    let result = harmless::map((&x, &x, device::window(&x, device::Border::Wrap)));
    assert!(!result.explain()?.kernels()[0].source().contains("Failures"));
    assert_eq!(result.to_vec()?, [0, 4, 5]);
    Ok(())
}

#[device]
fn harmless_idioms(x: usize, table: &[u32]) -> u32 {
    let rises: u32 = table.windows(2).map(|pair| pair[1] - pair[0]).sum();
    let own = if (0..table.len()).contains(&x) { table[x] } else { 9 };
    let kept: u32 = (0..5).filter(|&place| place < table.len()).map(|place| table[place]).sum();
    rises + own + kept + [own, 1].iter().max().unwrap() + table.get(x + 1).unwrap_or(&0)
}

#[support::test_with_nvrtc]
fn iterators_and_options_need_no_checks_of_their_own() -> Result<()> {
    let table = Array::arange(&gpu(), 0u32, 3, 1)?;
    let result = harmless_idioms::map((device::flat_index(&gpu(), [4]), &table));
    assert!(!result.explain()?.kernels()[0].source().contains("Failures"));
    assert_eq!(result.to_vec()?, [0, 1, 2, 3].map(|x| harmless_idioms(x, &[0, 1, 2])));
    Ok(())
}

/// Some of these tests prove that a column exists, and the others only nearly do.
#[device]
fn at_the_edge(choice: u8, x: f32, row: usize, image: &Grid<i32, 2>) -> i32 {
    let [height, width] = image.shape();
    let (last, place) = ((width - 1) as f32, x as usize);
    match choice {
        0 if x >= 0.0 && x < last => image[[row, x as usize]] + image[[row, x as usize + 1]],
        1 if x >= 0.0 && x < last => image[[row, x as usize + 2]],
        2 if x >= 0.0 && x <= last => image[[row, x as usize + 1]],
        3 if x >= 0.0 && x < width as f32 => image[[row, x as usize + 1]],
        4 if x < last => image[[row, x as usize + 1]],
        5 if x >= 0.0 && x < (height - 1) as f32 => image[[row, x as usize + 1]],
        6 if place < width - 1 => image[[row, place + 1]] + image[[place, 0]],
        7 if place < width.wrapping_sub(2) => image[[row, place + 2]],
        _ => -1,
    }
}

#[support::test_with_nvrtc]
fn a_test_against_the_edge_of_a_grid_drops_only_the_checks_that_it_proves() -> Result<()> {
    let gpu = gpu();
    for shape in [[4, 3], [2, 4], [3, 1], [0, 2]] {
        let values = Vec::from_iter(0..(shape[0] * shape[1]) as i32);
        let (image, on_cpu) = (Array::from_slice(&gpu, shape, &values)?, Grid::new(shape, values)?);
        for (choice, row) in (0..8).flat_map(|choice| [(choice, 1), (choice, 4)]) {
            for x in [-1.0, -0.0, 0.5, 1.99, 2.0, 2.5, 3.0, f32::NAN] {
                let found = at_the_edge::map((choice, x, row, &image)).item().ok();
                let expected = catch_unwind(|| at_the_edge(choice, x, row, &on_cpu)).ok();
                assert_eq!(found, expected, "arm {choice} at {x} in row {row} of {shape:?}");
            }
        }
    }
    // With no columns, `width - 1` wraps, and the test passes.
    let empty = Array::<i32>::zeros(&gpu, [2, 0])?;
    refused(
        at_the_edge::map((0, 1e9, 1, &empty)).eval(),
        InvalidArgument,
        &["1000000000", "size 0"],
    );
    Ok(())
}

#[device]
fn looked_up(place: usize, table: &[u8]) -> u8 {
    table[place]
}

#[device]
fn doubled_until_zero(mut x: u8) -> u8 {
    while x != 128 {
        x = x.wrapping_mul(2);
    }
    x
}

#[device]
fn slow_gcd(mut a: u8, mut b: u8) -> u8 {
    while a != b {
        (a, b) = (a.min(b), a.abs_diff(b));
    }
    a
}

#[device]
fn checked_product(a: u8, b: u8) -> u8 {
    assert!(a != 0 && b != 0);
    a.wrapping_mul(b)
}

#[support::test_with_nvrtc]
fn no_function_is_called_for_a_point_that_does_not_exist_or_has_failed() -> Result<()> {
    let gpu = gpu();
    // Large enough for a thread to take several points, of which the last has too few.
    let len = (1 << 17) + 3;
    let ones = Array::<u8>::ones(&gpu, [len])?;
    let place = device::flat_index(&gpu, [len]);
    assert_eq!(
        checked_product::map((place.less(len as u64).cast::<u8>(), &ones)).sum(..).item()?,
        len as u64
    );

    let few = Array::<u8>::ones(&gpu, [5, 3])?;
    assert_eq!(checked_product::reduce(&few, 1, 0).to_vec()?, [1; 3]);
    assert_eq!(checked_product::scan(&few, 1, 1).to_vec()?, [1; 15]);
    refused(
        checked_product::reduce(&few - 1, 1, 0).eval(),
        InvalidArgument,
        &["assertion failed: a != 0 && b != 0"],
    );
    // The second function would never return for the 0 that stands for a failed result.
    let found = looked_up::map((device::flat_index(&gpu, [20]), few.ravel()?));
    refused(doubled_until_zero::map(&found).eval(), InvalidArgument, &["length 15"]);
    // Nor for one that another thread has handed on.
    let least = found.reshape([2, 10]).min(1);
    refused(doubled_until_zero::map(least).eval(), InvalidArgument, &["length 15"]);
    let found = looked_up::map((device::flat_index(&gpu, [20]), few.ravel()?));
    refused(slow_gcd::reduce(found, 60, ..).eval(), InvalidArgument, &["length 15"]);
    Ok(())
}

#[device]
fn tally(bins: &mut Accumulator<u32, 1>, x: u64) {
    bins.add([x as usize], 1);
}

#[device]
fn even(n: u32) -> bool {
    n == 0 || odd(n - 1)
}

#[device]
fn odd(n: u32) -> bool {
    n != 0 && even(n - 1)
}

#[device]
fn huge(x: u32) -> u32 {
    [x; 100_000][x as usize]
}

#[device]
#[derive(Clone, Copy)]
struct Inner(u32);

#[device]
#[derive(Clone, Copy)]
struct Outer(u32, Inner);

impl std::ops::Deref for Outer {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.1
    }
}

#[device]
fn through_deref(x: u32) -> u32 {
    let outer = Outer(0, Inner(x));
    let inner: &Inner = &outer;
    inner.0
}

#[device]
fn either(x: u32, table: &[u32]) -> u32 {
    let mut chosen: (&[u32], usize) = (table, 0);
    if x == 0 {
        chosen.0 = &[1, 2];
    }
    chosen.0[chosen.1]
}

trait Padded {
    fn map(&self, _: impl Fn(u32) -> u32) -> [u32; 64] {
        [0; 64]
    }
}

impl Padded for [u32] {}

#[device]
fn padded(x: u32, table: &[u32]) -> u32 {
    table.map(|own| own + x)[63]
}

#[support::test_with_nvrtc]
fn what_the_attribute_cannot_see_is_refused_at_evaluation() -> Result<()> {
    let x = Array::arange(&gpu(), 0u32, 3, 1)?;
    refused(
        tally::accumulate([2], x.cast::<u64>()).eval(),
        InvalidArgument,
        &["index 2", "size 2"],
    );
    refused(
        tally::accumulate([0], x.slice_axis(0, ..1)?.cast::<u64>()).eval(),
        InvalidArgument,
        &["size 0"],
    );
    refused(even::map(&x).eval(), InvalidArgument, &["`even` calls itself"]);
    refused(huge::map(&x).eval(), InvalidArgument, &["400000 bytes", "limit"]);
    refused(either::map((&x, &x)).eval(), Unsupported, &["either", "a whole variable"]);
    refused(padded::map((&x, &x)).eval(), Unsupported, &["not that of arrays"]);
    refused(through_deref::map(&x).eval(), Unsupported, &["name the field"]);
    Ok(())
}
