//! Events.

use super::pointers::Out;
use crate::driver::{
    Action, Context, Driver, Event, Handle, Locked, Outcome, Record, Stream, Work, code, ensure,
};
use crate::order::Clock;
use std::time::Instant;

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// The flag that makes a captured record or wait a node of the graph. Without it, the call only
/// adds an edge.
const EXTERNAL: u32 = 1;

/// An event whose context has not failed.
fn get(driver: &mut Driver, event: Handle<Event>) -> Outcome<&mut Event> {
    let context = driver.events.get(event)?.context;
    driver.healthy(context)?;
    driver.events.get(event)
}

/// What the host waits for when it waits for an event.
fn clock(driver: &mut Driver, event: Handle<Event>) -> Outcome<Clock> {
    match get(driver, event)?.record.clone() {
        Record::Never => Ok(Clock::default()),
        Record::Queued(clock, _) => Ok(clock),
        Record::Captured(frontier) => {
            Err(driver.invalidate(frontier.capture, code::CAPTURED_EVENT))
        }
    }
}

fn record(driver: &mut Driver, event: Handle<Event>, stream: Handle<Stream>) -> Outcome {
    let (stream, context) = driver.stream(stream)?;
    ensure(get(driver, event)?.context == context, code::INVALID_HANDLE)?;
    driver.events.get(event)?.record = if driver.is_capturing(stream)? {
        Record::Captured(driver.frontier(stream)?.clone())
    } else {
        let stamp = driver.enqueue(stream, "an event".into(), Work::Marker)?;
        Record::Queued(driver.streams.get(stream)?.clock.clone(), stamp)
    };
    Ok(())
}

fn time(driver: &mut Driver, event: Handle<Event>) -> Outcome<Instant> {
    let clock = clock(driver, event)?;
    let Event { is_timed: true, record: Record::Queued(_, stamp), .. } = get(driver, event)? else {
        return Err(code::INVALID_HANDLE.into());
    };
    let finished = stamp.finished();
    driver.poll(&clock);
    Ok(finished.ok_or(code::NOT_READY)?)
}

fn elapsed(driver: &mut Driver, start: Handle<Event>, end: Handle<Event>) -> Outcome<f32> {
    let context = get(driver, start)?.context;
    ensure(get(driver, end)?.context == context, code::INVALID_HANDLE)?;
    let (start, end) = (time(driver, start), time(driver, end));
    let (start, end) = (start?, end?);
    Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
}

calls!(
    fn cuEventCreate(driver: &mut Locked, event: Out<Handle<Event>>, flags: u32) -> Outcome {
        event.make(|| {
            let (context, is_timed) = (driver.current()?, flags & DISABLE_TIMING == 0);
            ensure(flags < 8 && !(is_timed && flags & INTERPROCESS != 0), code::INVALID_VALUE)?;
            Ok(driver.events.insert(Event { context, is_timed, record: Record::Never }))
        })
    }

    fn cuEventDestroy_v2(driver: &mut Locked, event: Handle<Event>) -> Outcome {
        let context = driver.events.doomed(event)?.context;
        driver.healthy(context)?;
        driver.events.remove(event).map(drop)
    }

    fn cuEventRecord(driver: &mut Locked, event: Handle<Event>, stream: Handle<Stream>) -> Outcome {
        record(driver, event, stream)
    }

    fn cuEventRecordWithFlags(
        driver: &mut Locked,
        event: Handle<Event>,
        stream: Handle<Stream>,
        flags: u32,
    ) -> Outcome {
        ensure(flags <= EXTERNAL, code::INVALID_VALUE)?;
        if flags != EXTERNAL {
            return record(driver, event, stream);
        }
        let (_, context) = driver.stream(stream)?;
        ensure(get(driver, event)?.context == context, code::INVALID_HANDLE)?;
        driver.capture(stream, "an event".into(), Action::Record(event))
    }

    fn cuCtxRecordEvent(
        driver: &mut Locked,
        context: Handle<Context>,
        event: Handle<Event>,
    ) -> Outcome {
        ensure(get(driver, event)?.context == context, code::INVALID_HANDLE)?;
        driver.forbid_any_capture(context)?;
        let (clock, stamp) = driver.mark_context(context);
        driver.events.get(event)?.record = Record::Queued(clock, stamp);
        Ok(())
    }

    fn cuEventQuery(driver: &mut Locked, event: Handle<Event>) -> Outcome {
        let clock = clock(driver, event)?;
        ensure(driver.poll(&clock), code::NOT_READY)
    }

    fn cuEventSynchronize(driver: &mut Locked, event: Handle<Event>) -> Outcome {
        let (clock, context) = (clock(driver, event)?, get(driver, event)?.context);
        driver.wait(&clock);
        driver.healthy(context).map(drop)
    }

    fn cuEventElapsedTime(
        driver: &mut Locked,
        milliseconds: Out<f32>,
        start: Handle<Event>,
        end: Handle<Event>,
    ) -> Outcome {
        milliseconds.set(elapsed(driver, start, end)?)
    }

    fn cuEventElapsedTime_v2(
        driver: &mut Locked,
        milliseconds: Out<f32>,
        start: Handle<Event>,
        end: Handle<Event>,
    ) -> Outcome {
        milliseconds.set(elapsed(driver, start, end)?)
    }

    fn cuStreamWaitEvent(
        driver: &mut Locked,
        stream: Handle<Stream>,
        event: Handle<Event>,
        flags: u32,
    ) -> Outcome {
        ensure(flags <= EXTERNAL, code::INVALID_VALUE)?;
        if flags == EXTERNAL {
            driver.events.get(event)?;
            return driver.capture(stream, "a wait".into(), Action::Wait(event));
        }
        let (stream, _) = driver.stream(stream)?;
        match driver.events.get(event)?.record.clone() {
            Record::Never => Ok(()),
            Record::Captured(frontier) => driver.join_capture(stream, frontier),
            Record::Queued(..) if driver.is_capturing(stream)? => {
                let capture = driver.frontier(stream)?.capture;
                Err(driver.invalidate(capture, code::CAPTURE_ISOLATION))
            }
            Record::Queued(clock, _) => {
                driver.streams.get(stream)?.clock.join(&clock);
                // The wait is queued as work too, so that synchronising the stream's context
                // includes it.
                driver.enqueue(stream, "a wait".into(), Work::Marker).map(drop)
            }
        }
    }
);
