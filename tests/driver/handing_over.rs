//! Giving handles to other code, taking its host memory, and working on its per-thread streams.

use std::ptr::null_mut;
use std::sync::Arc;
use std::thread;

use cuda_safe::ErrorKind::{InvalidArgument, InvalidState};
use cuda_safe::sys::handles::CU_STREAM_PER_THREAD;
use cuda_safe::sys::v12_9::driver::Api;
use cuda_safe::{Error, Event, HostBuffer, IntoRawError, Module, Result, Span, Stream};

use support::{alone, gpu, private_gpu, refused, sibling, slow};

/// Checks that an `into_raw` was refused, and gives the handle back.
#[track_caller]
fn kept<R: std::fmt::Debug, T>(result: Result<R, IntoRawError<T>>, word: &str) -> T {
    let refusal = result.unwrap_err();
    assert!(refusal.error().to_string().contains(word), "{refusal}");
    refusal.into_inner()
}

#[support::test_with_nvrtc]
fn device_memory_is_given_up_only_by_its_sole_owner_and_after_its_work() -> Result<()> {
    let (gpu, api) = (private_gpu(), Api::get()?);
    let (context, other, x) = (gpu.context(), sibling(&gpu), gpu.zeros::<u32>(2)?);
    let tail = x.slice(1..)?;
    let x = kept(x.into_raw(), "still holds");
    slow(&other)?;
    other.fill(&tail, 5)?;
    drop(kept(tail.into_raw(), "does not start"));
    let address = x.into_raw()?;
    assert_eq!(context.pool().stats()?.in_use, 0);
    // SAFETY: the memory is ours, holds two words, and is freed once.
    context.with_current(|| unsafe {
        let lent = kept(Span::<u32>::borrow_raw(context, address, 2, ())?.into_raw(), "borrowed");
        assert_eq!(gpu.download(&lent)?, [0, 5]);
        assert_eq!(Span::<u32>::from_raw(context, address, 2)?.into_raw()?, address);
        Ok(api.cuMemFree_v2(address)?.result()?)
    })?;
    assert_eq!(gpu.zeros::<u32>(0)?.into_raw()?, 0);
    kept(context.pinned::<u32>(1)?.span().into_raw(), "kind");
    let x = gpu.zeros::<u32>(1)?;
    refused(gpu.capture(|| x.into_raw().map_err(Error::from)), InvalidState, &["captured"]);
    Ok(())
}

#[support::test_with_nvrtc]
fn streams_events_and_modules_outlive_being_given_up() -> Result<()> {
    let gpu = gpu();
    let (context, stream) = (gpu.context(), sibling(&gpu));
    let (x, event) = (stream.full(2, 4u32)?, stream.event()?);
    let (stream, x) = (kept(stream.into_raw(), "still holds the stream"), x.into_span());
    let module = Module::compile(context, "__global__ void store(int* x) { *x = 1; }")?;
    let kernel = module.kernel("store")?;
    let module = kept(module.into_raw(), "still holds the module");
    drop(kernel);
    let (stream, event, module) = (stream.into_raw()?, event.into_raw()?, module.into_raw()?);
    // SAFETY: each handle is alive and ours.
    unsafe {
        kept(Stream::borrow_raw(context, stream, ()).into_raw(), "borrowed");
        assert_eq!(Stream::from_raw(context, stream).download(&x)?, [4, 4]);
        assert!(Event::from_raw(context, event).is_finished()?);
        context.with_current(|| Ok(Api::get()?.cuModuleUnload(module)?.result()?))
    }
}

#[test]
fn pinned_memory_goes_to_other_code_and_back() {
    let check = || -> Result<()> {
        let (gpu, lender) = (private_gpu(), Arc::new(()));
        let (context, ours) = (gpu.context(), gpu.context().pinned::<u32>(4)?);
        gpu.fill(&ours, 3)?;
        let first = ours.into_raw()?;
        assert_eq!(context.pool().stats()?.pinned_kept, 0);
        // SAFETY: the memory is pinned, holds four words, and has one user at a time.
        unsafe {
            assert_eq!(*first.add(3), 3);
            let part = HostBuffer::borrow_raw(context, first.add(1), 2, Arc::clone(&lender))?;
            gpu.copy(&*gpu.upload(&[8, 9])?, &part)?;
            drop(kept(part.into_raw(), "borrowed"));
            gpu.synchronize()?;
            assert_eq!(HostBuffer::from_raw(context, first, 4)?.to_vec()?, [3, 8, 9, 3]);

            let mut plain = [0u32; 4];
            let borrow = |first, len| HostBuffer::<u32>::borrow_raw(context, first, len, ());
            refused(
                borrow(plain.as_mut_ptr(), 4),
                InvalidArgument,
                &["16 bytes", "not all pinned"],
            );
            refused(borrow(null_mut(), 4), InvalidArgument, &["null"]);
            refused(borrow(plain.as_mut_ptr().byte_add(1), 1), InvalidArgument, &["misaligned"]);
            assert!(borrow(null_mut(), 0)?.is_empty());
        }
        context.synchronize()?;
        assert_eq!(Arc::strong_count(&lender), 1);
        Ok(())
    };
    // Another test's thread could be the one that runs the release, and be held up in it.
    alone(|| check().unwrap());
}

#[test]
fn other_codes_memory_is_pinned_in_place_until_its_work_has_finished() {
    let check = || -> Result<()> {
        let (gpu, mut theirs) = (private_gpu(), vec![1u32; 4096]);
        let (first, lender) = (theirs.as_mut_ptr(), Arc::new(()));
        // SAFETY: the `Vec` outlives the buffer's work, and is not touched meanwhile.
        let pinned = unsafe { gpu.context().register_raw(first, 4096, Arc::clone(&lender)) }?;
        gpu.fill(&pinned.slice(1..)?, 2)?;
        drop(pinned);
        gpu.context().synchronize()?;
        assert_eq!((&theirs[..3], Arc::strong_count(&lender)), (&[1, 2, 2][..], 1));
        assert_eq!(gpu.context().pointer_info(first as u64)?, None);
        Ok(())
    };
    // Another test's thread could be the one that runs the release, and be held up in it.
    alone(|| check().unwrap());
}

#[support::test_with_nvrtc]
fn the_per_thread_stream_is_ordered_with_raw_work_and_with_other_threads() -> Result<()> {
    let (gpu, api) = (gpu(), Api::get()?);
    let own = Stream::per_thread(gpu.context());
    assert_eq!((&own, own.as_raw()), (&Stream::per_thread(gpu.context()), CU_STREAM_PER_THREAD));
    let (x, copy) = (own.zeros::<u32>(2)?, own.zeros::<u32>(2)?);
    let (graph, ()) = own.capture(|| own.copy(&x, &copy))?;
    slow(&own)?;
    // SAFETY: the buffer holds two words, and only this stream has used it.
    gpu.context().with_current(|| unsafe {
        Ok(api.cuMemsetD32Async(x.as_raw(), 6, 2, CU_STREAM_PER_THREAD)?.result()?)
    })?;
    own.replay(&graph)?;
    own.replay(&graph)?;
    let elsewhere = || {
        let theirs = Stream::per_thread(gpu.context());
        assert_ne!(theirs, own);
        refused(own.fill(&x, 0), InvalidState, &["its own thread"]);
        refused(own.replay(&graph), InvalidState, &["its own thread"]);
        theirs.copy(&copy.slice(..1)?, &x.slice(1..)?)?;
        theirs.fill(&x.slice(..1)?, 7)?;
        pollster::block_on(own.finished())?;
        let is_finished = own.is_finished()?;
        own.synchronize().map(|()| is_finished)
    };
    assert!(thread::scope(|scope| scope.spawn(elsewhere).join().unwrap())?);
    // That thread has ended, and its stream with it.
    assert_eq!(x.to_vec()?, [7, 6]);

    let large: Vec<u32> = (0..2 << 20).collect();
    assert!(own.upload(&large)?.to_vec()? == large);
    Ok(())
}
