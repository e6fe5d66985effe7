//! Bad arguments, and ranks that disagree, fail or die.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use cuda_array::ErrorKind::{InvalidArgument, InvalidState, Io, Other, OutOfMemory};
use cuda_array::sharded::{Sharded, World};
use cuda_array::{Array, Result};

use super::numbers;
use super::ranks::as_ranks;
use support::refused;

fn matrix(world: &World, shape: [usize; 2]) -> Result<Sharded<f32>> {
    Sharded::from_whole(world, numbers(world, &shape)?, 0)
}

#[support::test_with_nvrtc]
fn what_is_refused_on_every_rank_leaves_the_world_usable() {
    as_ranks(&[1, 2], |world, _| {
        let (x, row) = (matrix(&world, [4, 3])?, numbers(&world, &[4])?);
        let (columns, vector) = (x.resplit(1)?, Sharded::from_whole(&world, &row, 0)?);
        refused(Sharded::from_whole(&world, &row, 1), InvalidArgument, &["from_whole", "axis 1"]);
        refused(x.resplit(2), InvalidArgument, &["resplit", "axis 2"]);
        refused(x.sum([0, 0]), InvalidArgument, &["sum", "twice"]);
        refused(x.try_map(|part| part.ravel()), InvalidArgument, &["map", "rows along axis 0"]);
        refused(x.map(|_| x.beside(&columns)), InvalidArgument, &["split differently"]);
        refused(x.map(|_| x.beside(&vector)), InvalidArgument, &["numbers of axes"]);
        refused(x.map(|_| x.part_of(&row)), InvalidArgument, &["[4] does not broadcast to [4, 3]"]);
        let stranger = matrix(&World::alone(world.stream()), [4, 3])?;
        refused(x.t_matmul(&stranger), InvalidArgument, &["different worlds"]);
        refused(columns.matmul(&row), InvalidArgument, &["axis 1, which is split"]);
        refused(columns.t_matmul(&columns), InvalidArgument, &["along axis 0"]);
        refused(x.stencil(1, |x| x.slice_axis(0, 1..)), InvalidArgument, &["must keep"]);
        refused(x.stencil_periodic(5, Array::copy), InvalidArgument, &["5", "4 rows"]);
        refused(vector.fftn(), InvalidArgument, &["fftn", "second axis"]);
        refused(x.irfftn(0), InvalidArgument, &["irfftn", "no points"]);
        assert_eq!(x.gather()?.to_vec()?, numbers(&world, &[4, 3])?.to_vec()?);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn ranks_that_disagree_on_a_shape_all_get_an_error() {
    as_ranks(&[3], |world, _| {
        // Both have as many bytes on each rank, which is all that NCCL's own check sees.
        let x = matrix(&world, if world.rank() == 2 { [6, 2] } else { [3, 4] })?;
        refused(x.gather(), InvalidArgument, &["rank 0 is in", "[3, 4]", "rank 2 is in", "[6, 2]"]);
        refused(world.together("more", || Ok(())), InvalidArgument, &["out of step"]);
        Ok(())
    });
}

#[test]
fn parts_that_do_not_fit_each_other_are_an_error_on_every_rank() {
    as_ranks(&[2], |world, _| {
        let part = numbers(&world, &[1, 3 + world.rank()])?;
        refused(Sharded::from_parts(&world, part, 0), InvalidArgument, &["[3]", "[4]"]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn ranks_that_disagree_on_a_call_all_get_an_error() {
    as_ranks(&[3], |world, _| {
        let x = matrix(&world, [3, 4])?;
        let outcome = if world.rank() == 1 { x.min(..) } else { x.sum(..) };
        refused(outcome, InvalidArgument, &["rank 0 is in sum", "rank 1 is in min"]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_rank_that_fails_in_a_collective_call_tells_the_others_and_all_go_on() {
    as_ranks(&[3], |world, folder| {
        let len = if world.rank() == 1 { 1 << 50 } else { 1 };
        let outcome = world.together("scratch", || Array::<u8>::zeros(world.stream(), [len]));
        match world.rank() {
            1 => refused(outcome, OutOfMemory, &["scratch"]),
            _ => refused(outcome, Other, &["scratch: rank 1 failed", "cannot allocate"]),
        };
        let path = folder.join(world.rank().to_string());
        if world.rank() != 2 {
            numbers(&world, &[3])?.save(&path)?;
        }
        let outcome = Sharded::<f32>::load(&world, &path, 0);
        match world.rank() {
            2 => refused(outcome, Io, &["load of"]),
            _ => refused(outcome, Other, &["rank 2 failed"]),
        };
        assert_eq!(matrix(&world, [3, 1])?.gather()?.to_vec()?, numbers(&world, &[3])?.to_vec()?);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_rank_that_fails_alone_and_skips_a_round_is_not_taken_to_be_in_step() {
    as_ranks(&[2], |world, _| {
        let x = matrix(&world, [4, 3])?;
        let round = |is_bad| x.try_map(|x| if is_bad { x.ravel() } else { x.copy() })?.gather();
        if world.rank() == 1 {
            refused(round(true), InvalidArgument, &["map"]);
        }
        refused(round(false), InvalidState, &["an earlier call failed on rank 1"]);
        refused(round(false), InvalidState, &["out of step"]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_bad_argument_on_one_rank_is_an_error_on_all_and_they_go_on() {
    as_ranks(&[2], |world, _| {
        let (x, is_bad) = (matrix(&world, [4, 3])?, world.rank() == 1);
        let (axis, columns) = (if is_bad { 5 } else { 0 }, x.resplit(1)?);
        let told = |outcome: Result<()>| match is_bad {
            true => refused(outcome, InvalidArgument, &[]),
            false => refused(outcome, Other, &["rank 1 failed"]),
        };
        told(x.resplit(axis).map(drop));
        told(x.sum(axis).map(drop));
        told(world.sum(x.local().sum(axis)).map(drop));
        told(Sharded::from_parts(&world, x.local().view(), axis).map(drop));
        told(x.stencil_periodic(axis, Array::copy).map(drop));
        told(x.t_matmul(if is_bad { &columns } else { &x }).map(drop));
        told(x.irfftn(5 - axis).map(drop));
        let wrong = x.reduce(0, |x, _| x.sum(0));
        refused(wrong, InvalidArgument, &["reduce", "shape [3], not [1, 3]"]);
        x.gather().map(drop)
    });
}

#[support::test_with_nvrtc]
fn a_rank_that_panics_alone_and_skips_a_round_is_not_taken_to_be_in_step() {
    as_ranks(&[2], |world, _| {
        let x = matrix(&world, [4, 3])?;
        let round = |is_bad| x.try_map(|x| if is_bad { panic!() } else { x.copy() })?.gather();
        if world.rank() == 1 {
            assert!(catch_unwind(AssertUnwindSafe(|| round(true))).is_err());
        }
        refused(round(false), InvalidState, &["an earlier call failed on rank 1"]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_rank_that_leaves_after_failing_in_a_reductions_last_step_tells_the_others() {
    as_ranks(&[3], |world, _| {
        let (x, steps) = (matrix(&world, [3, 4])?, Cell::new(0));
        let outcome = x.reduce(0, |x, axes| match (world.rank(), steps.replace(steps.get() + 1)) {
            (1, 1) => x.sum(5),
            _ => x.sum(axes),
        });
        if world.rank() == 1 {
            refused(outcome, InvalidArgument, &["reduce", "axis 5"]);
            return Ok(());
        }
        outcome?;
        refused(x.gather(), InvalidState, &["an earlier call failed on rank 1"]);
        Ok(())
    });
}

#[test]
#[cfg_attr(not(feature = "gpu"), ignore = "it waits for 5 seconds")]
fn a_rank_that_leaves_after_a_failure_gives_up_on_others_that_make_no_further_call() {
    as_ranks(&[2], |world, _| {
        if world.rank() == 1 {
            refused(Sharded::from_whole(&world, numbers(&world, &[2])?, 1), InvalidArgument, &[]);
            let start = Instant::now();
            drop(world);
            assert!(start.elapsed() < Duration::from_secs(20));
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_leaves_in_a_panic_tells_the_others() {
    as_ranks(&[2], |world, _| {
        if world.rank() == 0 {
            refused(world.together("more", || Ok(())), InvalidArgument, &["rank 1 is in a panic"]);
            return Ok(());
        }
        let leave = move || {
            let _last_handle = world;
            panic!()
        };
        assert!(catch_unwind(AssertUnwindSafe(leave)).is_err());
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn ranks_that_disagree_on_ddof_all_get_an_error() {
    as_ranks(&[2], |world, _| {
        let x = Sharded::from_parts(&world, numbers(&world, &[0])?, 0)?;
        refused(x.var_ddof(.., world.rank()), InvalidArgument, &["ddof 0", "ddof 1"]);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_dead_rank_is_an_error_within_the_limit_and_a_save_leaves_the_old_file() {
    as_ranks(&[3], |world, folder| {
        let (x, path) = (matrix(&world, [3, 4])?, folder.join("old.npy"));
        x.save(&path)?;
        let (old, new) = (std::fs::read(&path)?, matrix(&world, [6, 4])?);
        let limit = Duration::from_millis(if cfg!(feature = "gpu") { 4000 } else { 200 });
        if world.rank() == 2 {
            // Long enough for the others to have their last data. The rank then ends with no goodbye.
            std::thread::sleep(limit / 8);
            std::mem::forget(world);
            return Ok(());
        }
        world.communicator().unwrap().set_time_limit(limit);
        let start = Instant::now();
        let error = new.save(&path).unwrap_err();
        assert!(start.elapsed() < limit + Duration::from_secs(20), "{error}");
        refused(x.gather(), error.kind(), &["aborted"]);
        assert_eq!(std::fs::read(&path)?, old);
        Ok(())
    });
}

#[support::test_with_nvrtc]
fn a_save_that_rank_0_cannot_make_fails_on_every_rank() {
    as_ranks(&[2], |world, folder| {
        let (x, path) = (matrix(&world, [3, 4])?, folder.join("old.npy"));
        let outcome = x.save(folder.join("missing/new.npy"));
        refused(outcome, [Io, Other][world.rank()], &["save of", "new.npy"]);
        x.save(&path)?;
        let old = std::fs::read(&path)?;
        let halves = Array::from_slice(world.stream(), [1], &[cuda_array::bf16::ONE])?;
        let error = Sharded::from_parts(&world, halves, 0)?.save(&path).unwrap_err();
        assert!(error.to_string().contains("NumPy's files have no"), "{error}");
        assert_eq!(std::fs::read(&path)?, old);
        Ok(())
    });
}
