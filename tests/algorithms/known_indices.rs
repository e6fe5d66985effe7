//! Indices that are known to be in range need no wait, and that knowledge ends with any write.

use std::sync::Barrier;
use std::time::Duration;

use cuda_array::ErrorKind::{InvalidArgument, InvalidState};
use cuda_array::{Array, Bounds, Expr, Result, Stream, idx};

use crate::{same, sample, vector};
use support::{gpu, hold, refused, sibling};

/// A vector of which the host knows nothing.
fn unknown(gpu: &Stream, indices: &[i64]) -> Result<Array<i64>> {
    vector(gpu, indices).copy()
}

fn assert_refused(x: &Array<f32>, indices: &Array<i64>, named: &str) -> Result<()> {
    let before = x.to_vec()?;
    for _again in 0..2 {
        refused(x.take(indices).eval(), InvalidArgument, &[named]);
        refused(x.put(indices, 9.0), InvalidArgument, &[named]);
        refused(x.at(indices).add(9.0), InvalidArgument, &[named]);
    }
    assert_eq!(x.to_vec()?, before);
    Ok(())
}

tests! {
    fn known_indices_need_no_wait_while_callbacks_hold_one_stream_up() {
        support::alone(|| {
            let run = || -> Result<()> {
                let gpu = gpu();
                let (x, sums) = (vector(&gpu, &[3f32, 1.0, 2.0]), Array::<f32>::zeros(&gpu, [3])?);
                let (used, narrow) = (unknown(&gpu, &[2, -3, 2])?, vector(&gpu, &[1i32, -1, 0]));
                let work = |fresh: [Array<i64>; 3]| -> Result<Vec<Array<f32>>> {
                    sums.at(&used).add(&x)?;
                    sums.at(narrow.cast::<i64>()).add(&x)?;
                    fresh.iter().chain([&used]).map(|indices| x.take(indices).eval()).collect()
                };
                let fresh = || -> Result<_> { Ok([vector(&gpu, &[0i64, -1]), x.argsort(0)?, x.greater(1.5).flatnonzero()?]) };
                // The first rounds load the kernels, which may wait.
                (0..2).try_for_each(|_| work(fresh()?).map(drop))?;
                let (indices, held) = (fresh()?, hold(&gpu));
                let taken = work(indices)?;
                assert!(!gpu.is_finished()?);
                drop(held);
                let taken = taken.iter().map(Array::to_vec).collect::<Result<Vec<_>>>()?;
                assert_eq!(taken, [&[3.0, 2.0][..], &[1.0, 2.0, 3.0], &[3.0, 2.0], &[2.0, 3.0, 2.0]]);
                assert_eq!(sums.to_vec()?, [9.0, 9.0, 18.0]);
                Ok(())
            };
            run().unwrap();
        });
        Ok(())
    }

    fn indices_are_checked_again_after_every_kind_of_write() {
        let gpu = gpu();
        let (x, bad) = (vector(&gpu, &[1f32, 2.0, 3.0]), vector(&gpu, &[0i64, 7]));
        let indices = unknown(&gpu, &[0, 1])?;
        let (graph, ()) = gpu.capture(|| indices.assign(&bad))?;
        let writes: [&dyn Fn() -> Result<()>; 6] = [
            &|| indices.assign(&bad),
            &|| indices.slice(idx![1..])?.on(&sibling(&gpu))?.assign(7),
            &|| indices.copy_from_slice(&[0, 7]),
            &|| indices.put(1, 7),
            &|| gpu.fill(&indices.span()?, 7),
            &|| gpu.replay(&graph),
        ];
        for write in writes.iter().cycle().take(2 * writes.len()) {
            indices.assign(1)?;
            assert_eq!(x.take(&indices).to_vec()?, [2.0, 2.0]);
            write()?;
            assert_refused(&x, &indices, "index 7")?;
        }
        Ok(())
    }

    fn what_is_known_holds_for_those_elements_and_that_size_alone() {
        let gpu = gpu();
        let (x, indices) = (vector(&gpu, &[1f32, 2.0, 3.0]), unknown(&gpu, &[0, 9, 2, -4])?);
        assert_eq!(x.take(indices.slice(idx![..;2])?).to_vec()?, [1.0, 3.0]);
        assert_eq!(x.take(&indices).slice(idx![..1]).to_vec()?, [1.0]);
        // The sum of nothing looks at no index.
        let nothing = Array::<f32>::zeros(&gpu, [0, 1])?;
        let _ = (x.take(&indices) + nothing).sum(0).eval();
        assert_refused(&x, &indices.slice(idx![..3])?, "index 9")?;
        assert_refused(&x, &indices.slice(idx![2..])?, "index -4")?;
        assert_eq!(Array::<f32>::zeros(&gpu, [10])?.take(&indices).to_vec()?, [0.0; 4]);
        assert_refused(&x, &indices.slice(idx![..2])?, "index 9")?;
        assert_refused(&x.slice(idx![..2])?, &x.argsort(0)?, "index 2")?;
        assert_refused(&x.slice(idx![..2])?, &x.flatnonzero()?, "index 2")?;
        refused(indices.bincount(10), InvalidArgument, &["-4 is negative"]);
        let counted = indices.slice(idx![..3])?;
        for least in [0, 10, 9, 12] {
            assert_eq!(counted.bincount(least)?.len(), least.max(10));
        }
        Ok(())
    }

    fn an_expression_is_checked_on_the_indices_that_it_was_built_from() {
        let gpu = gpu();
        let (x, indices) = (vector(&gpu, &[1f32, 2.0, 3.0]), unknown(&gpu, &[5])?);
        let (taken, selection) = (x.take(&indices), x.at(&indices));
        indices.assign(1)?;
        let good = x.take(&indices);
        assert_eq!(x.take(&indices).to_vec()?, [2.0]);
        refused(taken.eval(), InvalidArgument, &["index 5"]);
        refused(selection.set(0.0), InvalidArgument, &["index 5"]);
        // A replay may find other indices.
        refused(gpu.capture(|| good.eval()), InvalidState, &["Bounds::Clip"]);
        refused(gpu.capture(|| x.put(&indices, 0.0)), InvalidState, &["Bounds::Clip"]);
        indices.assign(6)?;
        assert_eq!(good.to_vec()?, [2.0]);
        assert_refused(&x, &indices, "index 6")
    }

    fn a_scatter_ignores_what_another_thread_writes_to_its_indices_meanwhile() {
        let gpu = gpu();
        // Many picks take several launches.
        for picks in [2, 2100] {
            let ones = Array::<i64>::ones(&gpu, [picks])?;
            for round in 0..50 {
                let (x, indices) = (Array::<f32>::zeros(&gpu, [3])?, ones.copy()?);
                x.take(&indices).eval()?;
                let (selection, start) = (x.at(&indices), Barrier::new(2));
                std::thread::scope(|scope| {
                    let writer = scope.spawn(|| {
                        start.wait();
                        std::thread::sleep(Duration::from_micros(10 * round));
                        indices.assign(7)
                    });
                    start.wait();
                    selection.add(ones.cast::<f32>()).and(writer.join().unwrap())
                })?;
                assert_eq!(x.to_vec()?, [0.0, picks as f32, 0.0]);
            }
        }
        Ok(())
    }

    fn indices_in_place_give_what_computed_ones_give() {
        let gpu = gpu();
        for (picks, width) in [(5, 1), (300, 3), (2100, 1), (2100, 5)] {
            let indices = sample(&gpu, &[picks], |rng| rng.i64(-40..40)).1.copy()?;
            let (signed, unsigned) = (indices.cast::<i32>().eval()?, indices.cast::<u32>().eval()?);
            let values = sample(&gpu, &[picks, width], |rng| rng.f32()).1;
            for (given, bounds) in [
                (indices.expr(), Bounds::Check),
                (indices.expr(), Bounds::Wrap),
                (indices.expr(), Bounds::Clip),
                (signed.cast(), Bounds::Check),
                (signed.cast(), Bounds::Clip),
                (unsigned.cast(), Bounds::Clip),
            ] {
                let scattered = |indices: Expr<i64>| {
                    let whole = Array::<f32>::zeros(&gpu, [width, 80])?;
                    let [added, set] = [idx![..;-2], idx![..;2]].map(|rows| whole.t().slice(rows));
                    added?.at(&indices).bounds(bounds).add(&values)?;
                    set?.at(&indices).bounds(bounds).set(&values)?;
                    whole.to_vec()
                };
                same(&scattered(given.clone())?, &scattered(given + 0)?, (picks, width, bounds));
            }
        }
        let own = vector(&gpu, &[1i64, 2, 0]);
        own.put(&own, vector(&gpu, &[10, 20, 30]))?;
        assert_eq!(own.to_vec()?, [30, 10, 20]);
        Ok(())
    }
}
