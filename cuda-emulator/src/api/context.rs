//! Contexts.

use super::pointers::{In, Out};
use super::stream::PRIORITIES;
use crate::driver::{Context, Driver, Handle, Locked, Outcome, code, ensure, thread};
use crate::machine::MAX_STACK_BYTES;
use cuda_sys::v12_9::driver::{CUctxCreateParams, CUfunc_cache, CUlimit};
use std::sync::Arc;

fn check_flags(flags: u32) -> Outcome {
    ensure(flags <= 0xFF && (flags & 7).count_ones() <= 1, code::INVALID_VALUE)
}

fn create(driver: &mut Driver, flags: u32, device: i32) -> Outcome<Handle<Context>> {
    let (device, handle) = (driver.device(device)?, Handle::fresh());
    check_flags(flags)?;
    thread::push_context(handle)?;
    driver.create_context(handle, device, flags);
    Ok(handle)
}

fn check_exists(driver: &mut Driver, context: Handle<Context>) -> Outcome {
    // A primary context's handle stays valid while the context is inactive.
    let is_primary = driver.devices.iter().any(|device| device.primary == context);
    ensure(is_primary || driver.contexts.find(context).is_some(), code::INVALID_CONTEXT)
}

/// The current context, even if it has failed.
fn current(driver: &mut Driver) -> Outcome<&mut Context> {
    driver.context(thread::current_context().ok_or(code::INVALID_CONTEXT)?)
}

fn limit(driver: &mut Driver, limit: CUlimit) -> Outcome<&mut usize> {
    limit.name().ok_or(code::INVALID_VALUE)?;
    Ok(driver.current_context()?.limits.get_mut(limit.0 as usize).ok_or(code::UNSUPPORTED_LIMIT)?)
}

fn set_peer_access(driver: &mut Driver, peer: Handle<Context>, enabled: bool) -> Outcome {
    let own = driver.current()?;
    let peer_device = driver.contexts.find(peer).ok_or(code::INVALID_CONTEXT)?.device;
    let Context { device, peers, .. } = driver.context(own)?;
    let device = *device;
    if enabled {
        ensure(device != peer_device, code::PEER_ACCESS_UNSUPPORTED)?;
        ensure(!peers.contains(&peer), code::PEER_ACCESS_ALREADY_ENABLED)?;
        peers.push(peer);
    } else {
        ensure(peers.contains(&peer), code::PEER_ACCESS_NOT_ENABLED)?;
        peers.retain(|&other| other != peer);
    }
    driver.context(peer)?.reach.set(device, enabled);
    Ok(())
}

calls!(
    fn cuDevicePrimaryCtxRetain(
        driver: &mut Locked,
        context: Out<Handle<Context>>,
        device: i32,
    ) -> Outcome {
        context.make(|| {
            let device = driver.device(device)?;
            let state = &mut driver.devices[device];
            state.primary_retains += 1;
            let (handle, flags) = (state.primary, state.primary_flags);
            if driver.contexts.find(handle).is_none() {
                driver.create_context(handle, device, flags);
            }
            Ok(handle)
        })
    }

    fn cuDevicePrimaryCtxRelease_v2(driver: &mut Locked, device: i32) -> Outcome {
        let device = driver.device(device)?;
        let state = &mut driver.devices[device];
        state.primary_retains =
            state.primary_retains.checked_sub(1).ok_or(code::INVALID_CONTEXT)?;
        let handle = state.primary;
        if state.primary_retains == 0 {
            driver.wait_for_context(handle);
        }
        // Another thread may have retained the context during the wait.
        let is_unused =
            driver.devices[device].primary_retains == 0 && driver.contexts.find(handle).is_some();
        if is_unused { driver.destroy_context(handle) } else { Ok(()) }
    }

    fn cuDevicePrimaryCtxReset_v2(driver: &mut Locked, device: i32) -> Outcome {
        let handle = driver.devices[driver.device(device)?].primary;
        if driver.contexts.find(handle).is_some() { driver.destroy_context(handle) } else { Ok(()) }
    }

    fn cuDevicePrimaryCtxGetState(
        driver: &mut Locked,
        device: i32,
        flags: Out<u32>,
        active: Out<i32>,
    ) -> Outcome {
        let state = &driver.devices[driver.device(device)?];
        flags.set(state.primary_flags)?;
        let handle = state.primary;
        active.set(driver.contexts.find(handle).is_some().into())
    }

    fn cuDevicePrimaryCtxSetFlags_v2(driver: &mut Locked, device: i32, flags: u32) -> Outcome {
        let device = driver.device(device)?;
        check_flags(flags)?;
        driver.devices[device].primary_flags = flags;
        let handle = driver.devices[device].primary;
        driver.contexts.find(handle).into_iter().for_each(|context| context.flags = flags);
        Ok(())
    }

    fn cuCtxCreate_v2(
        driver: &mut Locked,
        context: Out<Handle<Context>>,
        flags: u32,
        device: i32,
    ) -> Outcome {
        context.make(|| create(driver, flags, device))
    }

    fn cuCtxCreate_v3(
        driver: &mut Locked,
        context: Out<Handle<Context>>,
        _affinities: In<u8>,
        count: i32,
        flags: u32,
        device: i32,
    ) -> Outcome {
        ensure(count == 0, code::NOT_SUPPORTED)?;
        context.make(|| create(driver, flags, device))
    }

    fn cuCtxCreate_v4(
        driver: &mut Locked,
        context: Out<Handle<Context>>,
        parameters: In<CUctxCreateParams>,
        flags: u32,
        device: i32,
    ) -> Outcome {
        let is_plain =
            |it: CUctxCreateParams| it.numExecAffinityParams == 0 && it.cigParams.is_null();
        ensure(parameters.is_null() || is_plain(parameters.get()?), code::NOT_SUPPORTED)?;
        context.make(|| create(driver, flags, device))
    }

    fn cuCtxDestroy_v2(driver: &mut Locked, context: Handle<Context>) -> Outcome {
        ensure(context != Handle::NULL, code::INVALID_VALUE)?;
        ensure(
            driver.devices.iter().all(|device| device.primary != context),
            code::INVALID_CONTEXT,
        )?;
        if thread::current_context() == Some(context) {
            thread::pop_context();
        }
        driver.destroy_context(context)
    }

    fn cuCtxGetCurrent(_: &mut Locked, context: Out<Handle<Context>>) -> Outcome {
        context.set(thread::current_context().unwrap_or(Handle::NULL))
    }

    fn cuCtxSetCurrent(driver: &mut Locked, context: Handle<Context>) -> Outcome {
        if context == Handle::NULL {
            thread::pop_context();
            return Ok(());
        }
        check_exists(driver, context)?;
        thread::pop_context();
        thread::push_context(context)
    }

    fn cuCtxPushCurrent_v2(driver: &mut Locked, context: Handle<Context>) -> Outcome {
        check_exists(driver, context)?;
        thread::push_context(context)
    }

    fn cuCtxPopCurrent_v2(_: &mut Locked, context: Out<Handle<Context>>) -> Outcome {
        context.offer(thread::pop_context().ok_or(code::INVALID_CONTEXT)?);
        Ok(())
    }

    fn cuCtxGetDevice(driver: &mut Locked, device: Out<i32>) -> Outcome {
        device.set(current(driver)?.device as i32)
    }

    fn cuCtxGetFlags(driver: &mut Locked, flags: Out<u32>) -> Outcome {
        flags.set(current(driver)?.flags)
    }

    fn cuCtxSetFlags(driver: &mut Locked, flags: u32) -> Outcome {
        check_flags(flags)?;
        current(driver)?.flags = flags;
        Ok(())
    }

    fn cuCtxGetApiVersion(
        driver: &mut Locked,
        context: Handle<Context>,
        version: Out<u32>,
    ) -> Outcome {
        if context == Handle::NULL {
            current(driver).map(drop)
        } else {
            check_exists(driver, context)
        }?;
        version.set(3020)
    }

    fn cuCtxSynchronize(driver: &mut Locked) -> Outcome {
        let context = driver.current()?;
        driver.forbid_any_capture(context)?;
        driver.wait_for_context(context);
        driver.healthy(context).map(drop)
    }

    fn cuCtxGetLimit(driver: &mut Locked, value: Out<usize>, which: CUlimit) -> Outcome {
        value.set(*limit(driver, which)?)
    }

    fn cuCtxSetLimit(driver: &mut Locked, which: CUlimit, value: usize) -> Outcome {
        ensure(
            which != CUlimit::CU_LIMIT_STACK_SIZE || value <= MAX_STACK_BYTES,
            code::INVALID_VALUE,
        )?;
        *limit(driver, which)? = value;
        if which == CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE {
            driver.current_context()?.heap = Arc::new(value.into());
        }
        Ok(())
    }

    fn cuCtxGetCacheConfig(driver: &mut Locked, config: Out<CUfunc_cache>) -> Outcome {
        config.set(driver.current_context()?.cache_config)
    }

    fn cuCtxSetCacheConfig(driver: &mut Locked, config: CUfunc_cache) -> Outcome {
        config.name().ok_or(code::INVALID_VALUE)?;
        driver.current_context()?.cache_config = config;
        Ok(())
    }

    fn cuCtxGetStreamPriorityRange(
        driver: &mut Locked,
        least: Out<i32>,
        greatest: Out<i32>,
    ) -> Outcome {
        driver.current()?;
        least.offer(*PRIORITIES.end());
        greatest.offer(*PRIORITIES.start());
        Ok(())
    }

    fn cuCtxEnablePeerAccess(driver: &mut Locked, peer: Handle<Context>, flags: u32) -> Outcome {
        ensure(flags == 0, code::INVALID_VALUE)?;
        set_peer_access(driver, peer, true)
    }

    fn cuCtxDisablePeerAccess(driver: &mut Locked, peer: Handle<Context>) -> Outcome {
        set_peer_access(driver, peer, false)
    }
);
