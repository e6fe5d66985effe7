//! Writes beside live expressions, other threads and the user's own code.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use cuda_array::ErrorKind::{InvalidArgument, InvalidState, OutOfMemory};
use cuda_array::random::Generator;
use cuda_array::{Array, Expr, Result, Stream, assign_all, idx};
use cuda_safe::{Launch, Resource};

use crate::evaluation::{memory_of, vector};
use support::{OnDrop, alone, gpu, hold, kernel, private_gpu, refused, sibling, watched};

fn increment(x: &mut Array<u32>) -> Result<()> {
    let (gpu, len) = (x.stream().clone(), x.len());
    // SAFETY: the kernel keeps to the length that it is given.
    unsafe { gpu.launch(&kernel(&gpu, "increment"), Launch::over(len), (x, len)) }
}

/// Runs `work` on four threads, each with its number and a stream of its own.
fn on_four_threads(gpu: &Stream, work: impl Fn(usize, Stream) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = [0, 1, 2, 3].map(|number| scope.spawn(move || work(number, sibling(gpu))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[support::test_with_nvrtc]
fn threads_that_write_their_own_rows_never_fail_or_copy() -> Result<()> {
    let gpu = private_gpu();
    let x = Array::<u32>::zeros(&gpu, [4, 8])?;
    let update = |number: usize, stream: Stream| {
        let mut row = x.slice(idx![number])?.on(&stream)?;
        (0..300).try_for_each(|round| {
            row.copy_from_slice(&[round; 8])?;
            row.assign(&row + 1)?;
            increment(&mut row)?;
            row.assign(&row + 1)?;
            assert_eq!(row.to_vec()?, [round + 3; 8]);
            Ok(())
        })
    };
    assert_eq!(memory_of(&gpu, || on_four_threads(&gpu, update))?, 0);
    Ok(())
}

#[support::test_with_nvrtc]
fn threads_that_write_interleaved_columns_never_fail() -> Result<()> {
    let gpu = gpu();
    let x = Array::<u32>::zeros(&gpu, [8, 4])?;
    on_four_threads(&gpu, |number, stream| {
        let column = x.slice(idx![.., number])?.on(&stream)?;
        (0..200).try_for_each(|_| column.assign(&column + 1))
    })?;
    assert_eq!(x.to_vec()?, [200; 32]);
    Ok(())
}

#[support::test_with_nvrtc]
fn readers_of_an_array_that_others_write_get_one_of_its_values() -> Result<()> {
    let gpu = gpu();
    let x = Array::<u32>::zeros(&gpu, [8])?;
    on_four_threads(&gpu, |number, stream| {
        let mut x = x.on(&stream)?;
        (0..200).try_for_each(|round| match (number, round % 3) {
            (0 | 1, 0) => x.copy_from_slice(&[round; 8]),
            (0 | 1, 1) => increment(&mut x),
            (0 | 1, _) => x.assign(&x + 1),
            _ => {
                let then = &x + 1;
                let first = then.to_vec()?;
                assert_eq!(then.to_vec()?, [first[0]; 8]);
                Ok(())
            }
        })
    })
}

#[support::test_with_nvrtc]
fn a_write_to_other_bytes_neither_spoils_nor_copies_an_expression() -> Result<()> {
    let gpu = private_gpu();
    let x = Array::arange(&gpu, 0u32, 12, 1)?.reshape([3, 4])?;
    let [mut front, middle, back] = [0, 1, 2].map(|row| x.slice(idx![row]).unwrap());
    let (graph, ()) = gpu.capture(|| front.assign(1).and(back.assign(2)))?;
    let doubled = &middle * 2;
    let others = || {
        gpu.copy(&back.span()?, &front.span()?)?;
        gpu.fill(&back.span()?, 7)?;
        gpu.replay(&graph)?;
        back.copy_from_slice(&[3; 4])?;
        increment(&mut front)
    };
    assert_eq!(memory_of(&gpu, others)?, 0);
    assert_eq!(doubled.to_vec()?, [8, 10, 12, 14]);
    gpu.fill(&x.span()?.slice(7..8)?, 0)?;
    refused(doubled.eval(), InvalidState, &["build the expression again"]);
    Ok(())
}

#[support::test_with_nvrtc]
fn arrays_over_one_span_know_each_others_expressions() -> Result<()> {
    let gpu = gpu();
    let x = vector(&gpu, &[1u32, 2]);
    let doubled = &x * 2;
    Array::<u32>::from_span(&gpu, x.span()?, [2])?.assign(0)?;
    assert_eq!(doubled.to_vec()?, [2, 4]);
    Ok(())
}

#[support::test_with_nvrtc]
fn an_expression_built_while_the_host_writes_is_an_error() -> Result<()> {
    let gpu = gpu();
    let mut pinned = gpu.context().pinned::<u32>(2)?;
    let x = Array::<u32>::from_span(&gpu, pinned.span(), [2])?;
    let mut host = pinned.host_mut()?;
    let doubled = &x * 2;
    host.fill(5);
    drop(host);
    refused(doubled.eval(), InvalidState, &["build the expression again"]);
    Ok(())
}

#[support::test_with_nvrtc]
fn a_failed_assignment_changes_none_of_its_targets() -> Result<()> {
    let gpu = private_gpu();
    let (a, b) = (vector(&gpu, &[1u32, 2]), vector(&gpu, &[3u32, 4, 5]));
    let (source, long) = (vector(&gpu, &[6u32, 7, 8]), Array::<u32>::ones(&gpu, [3, 40_000])?);
    let bad = source.take(vector(&gpu, &[0i64, 1, 3]));
    refused(assign_all(((&a, 0), (&b, bad))), InvalidArgument, &["out of range"]);
    let stale = &source + 1;
    gpu.fill(&source.span()?, 0)?;
    refused(assign_all(((&a, 0), (&b, stale))), InvalidState, &["build the expression again"]);

    let pool = gpu.context().pool();
    pool.trim()?;
    pool.set_limit(Some(pool.stats()?.in_use));
    refused(assign_all(((&a, 0), (&b, long.max(1)))), OutOfMemory, &[]);
    refused(assign_all(((&a, 0), (&b, source.cumsum(0).cast()))), OutOfMemory, &[]);
    assert_eq!((a.to_vec()?, b.to_vec()?), (vec![1, 2], vec![3, 4, 5]));
    Ok(())
}

#[support::test_with_nvrtc]
fn a_callback_may_build_an_expression_over_an_array_that_is_being_assigned() {
    alone(|| {
        watched(|| {
            let gpu = gpu();
            let (x, y, picks) =
                (vector(&gpu, &[1, 2]), vector(&gpu, &[5, 6]), vector(&gpu, &[1i64, 0]));
            // Computed indices wait for their check at each use.
            let taken = || y.take(&picks + 0);
            taken().eval()?;
            let (held, (tell, told), same) = (hold(&gpu), channel(), x.view());
            gpu.then(move |_| tell.send(&same * 10).unwrap())?;
            std::thread::scope(|scope| {
                let assignment = scope.spawn(|| x.assign(taken()));
                // Long enough for the assignment to be waiting for its check. Either order is right.
                std::thread::sleep(std::time::Duration::from_millis(100));
                drop(held);
                assignment.join().unwrap()
            })?;
            assert_eq!((told.recv().unwrap().to_vec()?, x.to_vec()?), (vec![10, 20], vec![6, 5]));
            Ok(())
        })
    });
}

/// Leaves a drop to be run at the end of the next submission that may run one.
fn drop_later(gpu: &Stream, work: impl FnMut() + Send + Sync + 'static) -> Result<()> {
    let resource = Resource::new(gpu.context(), OnDrop(work));
    let (tell, told) = channel();
    gpu.then(move |_| {
        drop(resource);
        tell.send(()).unwrap();
    })?;
    told.recv().unwrap();
    Ok(())
}

#[support::test_with_nvrtc]
fn a_deferred_drop_may_use_what_the_call_that_runs_it_is_using() {
    alone(|| {
        watched(|| {
            let gpu = gpu();
            let (x, seen) = (vector(&gpu, &[1, 2]), Arc::new(Mutex::new(Vec::<Expr<i32>>::new())));
            let (same, log) = (x.view(), Arc::clone(&seen));
            let kept = &x + 0;
            drop_later(&gpu, move || log.lock().unwrap().push(&same * 10))?;
            x.assign(&x + 1)?;
            gpu.context().synchronize()?;
            let seen = seen.lock().unwrap().pop().unwrap().to_vec()?;
            assert!(seen == [10, 20] || seen == [20, 30], "{seen:?}");
            assert_eq!((kept.to_vec()?, x.to_vec()?), (vec![1, 2], vec![2, 3]));

            // After a capture, a generator counts its draws on the GPU, under its lock.
            let rng = Arc::new(Generator::new(&gpu, 1));
            gpu.capture(|| rng.random::<f32>([2]).eval())?;
            let (same, (tell, told)) = (Arc::clone(&rng), channel());
            drop_later(&gpu, move || tell.send(same.random::<f32>([2]).to_vec()).unwrap())?;
            let own = rng.random::<f32>([2]).to_vec()?;
            gpu.context().synchronize()?;
            assert_ne!(told.recv().unwrap()?, own);
            Ok(())
        })
    });
}
