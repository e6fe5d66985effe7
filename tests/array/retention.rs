//! What expressions, streams and exports keep alive, and for how long.

use cuda_array::dlpack::Abi;
use cuda_array::{Array, Expr, Keep, Result, Stream, eval_all, idx};

use crate::evaluation::{memory_of, vector};
use support::{gpu, private_gpu, sibling, slow};

/// Too large for a stream to keep as a spare.
const LEN: usize = 20_000;
const BYTES: usize = LEN * size_of::<f32>();

fn in_use(gpu: &Stream) -> Result<usize> {
    gpu.context().pool().trim()?;
    Ok(gpu.context().pool().stats()?.in_use)
}

#[support::test_with_nvrtc]
fn an_evaluated_reduction_lets_go_of_its_inputs() -> Result<()> {
    let gpu = private_gpu();
    let (mut total, mut kept) = (Expr::of(0.0f32), Vec::new());
    for round in 0..8 {
        let batch = Array::<f32>::ones(&gpu, [LEN])?;
        let loss = if round < 4 { batch.sum(..) } else { (batch.sum(..) * 0.5).abs() * 2.0 };
        match round % 4 {
            0 => assert_eq!(loss.item()?, LEN as f32),
            1 => drop(loss.eval()?),
            2 => drop(eval_all((loss.clone(), batch.max(..)))?),
            _ => {}
        }
        total = total + &loss;
        if round % 4 == 3 {
            assert_eq!(loss.to_vec()?, [LEN as f32]);
        }
        kept.push(loss);
    }
    assert!(in_use(&gpu)? < 100);
    assert_eq!(total.item()?, 8.0 * LEN as f32);
    assert!(kept.iter().all(|loss| loss.item().unwrap() == LEN as f32));
    Ok(())
}

#[support::test_with_nvrtc]
fn a_long_chain_of_kept_reductions_is_evaluated_and_dropped_without_recursion() -> Result<()> {
    let one = vector(&gpu(), &[1i64]).sum(..);
    let mut totals = vec![one.clone()];
    (0..50_000).for_each(|last| totals.push(&totals[last] + &one));
    assert_eq!(totals[20].item()?, 21);
    assert_eq!(totals[40].item()?, 41);
    let last = totals.pop();
    drop((totals, last));
    Ok(())
}

#[support::test_with_nvrtc]
fn a_chain_of_kernels_holds_a_few_arrays_at_a_time() -> Result<()> {
    let gpu = private_gpu();
    let x = Array::<f32>::zeros(&gpu, [2, LEN / 2])?;
    let scans = (0..12).fold(x.expr(), |x, _| x.cumsum(0));
    assert_eq!(memory_of(&gpu, || scans.eval())?, 2 * BYTES);
    let mixed = (0..12).fold(x.expr(), |x, _| (&x - x.mean(Keep(0))).cumsum(0));
    assert!(memory_of(&gpu, || mixed.eval())? <= 3 * BYTES);
    Ok(())
}

#[support::test_with_nvrtc]
fn expressions_that_read_the_same_elements_share_one_copy() -> Result<()> {
    let gpu = private_gpu();
    let x = Array::<f32>::ones(&gpu, [LEN])?;
    let all: Vec<_> = (0..40).map(|factor| &x * factor as f32).collect();
    assert_eq!(memory_of(&gpu, || x.assign(0.0))?, BYTES);
    assert_eq!(all[39].to_vec()?, [39.0; LEN]);
    Ok(())
}

#[support::test_with_nvrtc]
fn a_write_copies_just_the_expressions_that_it_overlaps_among_many() -> Result<()> {
    let gpu = private_gpu();
    let x = Array::arange(&gpu, 0u32, 400, 1)?;
    let rows: Vec<_> = (0..100).map(|row| x.slice(idx![4 * row..4 * row + 4]).unwrap()).collect();
    let all: Vec<_> = rows.iter().map(|row| row + 1).collect();
    assert_eq!(memory_of(&gpu, || x.slice(idx![123..129])?.assign(0))?, 3 * 16);
    let values = all.iter().map(Expr::to_vec).collect::<Result<Vec<_>>>()?;
    assert_eq!(values.concat(), (1..=400).collect::<Vec<_>>());
    Ok(())
}

#[support::test_with_nvrtc]
fn trimming_frees_what_streams_keep_for_reductions_and_small_results() -> Result<()> {
    let gpu = private_gpu();
    let (x, streams) = (Array::<f32>::ones(&gpu, [100_000])?, [sibling(&gpu), sibling(&gpu)]);
    for _ in 0..2 {
        for stream in &streams {
            assert_eq!(x.on(stream)?.sum(..).item()?, 100_000.0);
        }
        assert_eq!(in_use(&gpu)?, 400_000);
    }
    Ok(())
}

#[test]
#[cfg_attr(
    not(feature = "gpu"),
    ignore = "the emulator's pool uses any freed memory again at once"
)]
fn huge_results_that_other_streams_consume_are_reused_without_a_wait() -> Result<()> {
    const HALF_GIB: usize = 1 << 29;
    let _turn = support::much_memory();
    let reserved_after = |consume: &dyn Fn(Array<u8>, &Stream) -> Result<()>| {
        let gpu = private_gpu();
        let other = sibling(&gpu);
        // The host is then far ahead of the GPU.
        (0..5).try_for_each(|_| slow(&gpu))?;
        (0..100).try_for_each(|_| consume(Array::full(&gpu, [HALF_GIB], 1)?, &other))?;
        gpu.context().pool().stats().map(|stats| stats.reserved)
    };
    // SAFETY: that is no stream's address.
    let exported =
        reserved_after(&|x, _| unsafe { x.to_dlpack_numbered(Abi::Versioned, None) }.map(drop))?;
    assert!(exported <= 2 * HALF_GIB + (64 << 20), "{exported}");
    let read_only =
        reserved_after(&|x, other| x.read_only().to_dlpack(Abi::Versioned, other).map(drop))?;
    assert!(read_only <= 5 * HALF_GIB, "{read_only}");
    let piped = reserved_after(&|x, other| other.fill(&x.span()?, 2))?;
    assert!(piped <= 5 * HALF_GIB, "{piped}");
    let from_legacy = {
        let other = private_gpu();
        // SAFETY: the legacy stream lives as long as its context.
        let legacy = unsafe { Stream::borrow_raw(other.context(), std::ptr::null_mut(), ()) };
        (0..5).try_for_each(|_| slow(&legacy))?;
        for _ in 0..100 {
            other.fill(&Array::<u8>::full(&legacy, [HALF_GIB], 1)?.span()?, 2)?;
        }
        other.context().pool().stats()?.reserved
    };
    assert!(from_legacy <= 5 * HALF_GIB, "{from_legacy}");
    Ok(())
}

#[test]
fn a_tensor_that_is_deleted_in_a_callback_or_a_submission_frees_its_memory() -> Result<()> {
    let gpu = private_gpu();
    let export = || Array::<f32>::zeros(&gpu, [LEN])?.to_dlpack(Abi::Versioned, &sibling(&gpu));
    let (first, second) = (export()?, export()?);
    gpu.then(|_| drop(first))?;
    gpu.submit(&[], |_| {
        drop(second);
        Ok(())
    })?;
    gpu.context().synchronize()?;
    assert_eq!(in_use(&gpu)?, 0);
    Ok(())
}
