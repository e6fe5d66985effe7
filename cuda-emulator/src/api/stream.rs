//! Streams and host callbacks.

use super::pointers::Out;
use crate::driver::{
    Callback, Context, Driver, Handle, Locked, Outcome, Stream, Work, code, ensure,
};
use cuda_sys::v12_9::driver::CUresult;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The range of priorities, from the greatest to the least. They are stored, but have no effect.
pub(super) const PRIORITIES: RangeInclusive<i32> = -5..=0;
const NON_BLOCKING: u32 = 1;

/// The user's data pointer is passed as an integer, so that other threads may hold it.
type HostFunction = Option<unsafe extern "C" fn(usize)>;
type StreamCallback = Option<unsafe extern "C" fn(Handle<Stream>, CUresult, usize)>;

fn create(driver: &mut Driver, flags: u32, priority: i32) -> Outcome<Handle<Stream>> {
    let context = driver.current()?;
    ensure(flags <= NON_BLOCKING, code::INVALID_VALUE)?;
    let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
    let stream =
        Stream { is_blocking: flags == 0, is_default: false, priority, ..Stream::new(context) };
    Ok(driver.streams.insert(stream))
}

fn get(driver: &mut Driver, stream: Handle<Stream>) -> Outcome<&mut Stream> {
    let (stream, _) = driver.stream(stream)?;
    driver.streams.get(stream)
}

calls!(
    fn cuStreamCreate(driver: &mut Locked, stream: Out<Handle<Stream>>, flags: u32) -> Outcome {
        stream.make(|| create(driver, flags, 0))
    }

    fn cuStreamCreateWithPriority(
        driver: &mut Locked,
        stream: Out<Handle<Stream>>,
        flags: u32,
        priority: i32,
    ) -> Outcome {
        stream.make(|| create(driver, flags, priority))
    }

    fn cuStreamDestroy_v2(driver: &mut Locked, stream: Handle<Stream>) -> Outcome {
        let context = driver.streams.doomed(stream)?.context;
        driver.healthy(context)?;
        driver.destroy_stream(stream)
    }

    fn cuStreamQuery(driver: &mut Locked, stream: Handle<Stream>) -> Outcome {
        let (_, clock) = driver.position(stream)?;
        ensure(driver.poll(&clock), code::NOT_READY)
    }

    fn cuStreamSynchronize(driver: &mut Locked, stream: Handle<Stream>) -> Outcome {
        driver.synchronize(stream)
    }

    fn cuStreamGetPriority(
        driver: &mut Locked,
        stream: Handle<Stream>,
        priority: Out<i32>,
    ) -> Outcome {
        priority.set(get(driver, stream)?.priority)
    }

    fn cuStreamGetFlags(driver: &mut Locked, stream: Handle<Stream>, flags: Out<u32>) -> Outcome {
        flags.set(if get(driver, stream)?.is_blocking { 0 } else { NON_BLOCKING })
    }

    fn cuStreamGetCtx(
        driver: &mut Locked,
        stream: Handle<Stream>,
        context: Out<Handle<Context>>,
    ) -> Outcome {
        context.set(get(driver, stream)?.context)
    }

    fn cuLaunchHostFunc(
        driver: &mut Locked,
        stream: Handle<Stream>,
        function: HostFunction,
        data: usize,
    ) -> Outcome {
        let function = function.ok_or(code::INVALID_VALUE)?;
        let callback: Callback = Arc::new(move |status| {
            if status == code::SUCCESS {
                // SAFETY: the caller passed the function and its data in order to have it called
                // like this.
                unsafe { function(data) }
            }
        });
        driver.submit(stream, "a host function", Work::Callback(callback))
    }

    fn cuStreamAddCallback(
        driver: &mut Locked,
        stream: Handle<Stream>,
        function: StreamCallback,
        data: usize,
        flags: u32,
    ) -> Outcome {
        let function = function.filter(|_| flags == 0).ok_or(code::INVALID_VALUE)?;
        // SAFETY: the caller passed the function and its data in order to have it called like this.
        let callback: Callback = Arc::new(move |status| unsafe { function(stream, status, data) });
        driver.enqueue(stream, "a callback".into(), Work::Callback(callback)).map(drop)
    }
);
