//! Kernels and their attributes.

use super::module;
use super::pointers::Out;
use crate::config;
use crate::device::{MAX_THREADS, multiprocessor, resident_blocks};
use crate::driver::{Driver, Function, Handle, Locked, Module, Outcome, code, ensure};
use crate::machine::Kernel;
use crate::memory::Kind;
use cuda_sys::v12_9::driver::{CUfunc_cache, CUfunction_attribute as Attribute};
use std::ffi::c_char;

/// The register count that every kernel reports, since PTX has none. It is low enough for a
/// multiprocessor to hold its most threads.
const REGISTERS: usize = 32;

pub(super) fn parts(
    driver: &mut Driver,
    handle: Handle<Function>,
) -> Outcome<(&mut Function, &Module, &Kernel)> {
    let module = driver.functions.get(handle)?.module;
    module::get(driver, module)?;
    let (function, module) = (driver.functions.get(handle)?, &*driver.modules.get(module)?);
    let kernel = &module.program.kernels[function.kernel];
    Ok((function, module, kernel))
}

pub(super) fn max_threads(kernel: &Kernel) -> u32 {
    let required =
        kernel.required_block.and_then(|block| block.into_iter().reduce(u32::saturating_mul));
    kernel.max_threads.or(required).map_or(MAX_THREADS, |threads| threads.min(MAX_THREADS))
}

pub(super) fn occupancy(
    function: &Function,
    kernel: &Kernel,
    threads: u32,
    dynamic_shared: usize,
) -> u32 {
    let fits = threads <= max_threads(kernel) && dynamic_shared <= function.max_dynamic_shared;
    if fits { resident_blocks(threads, kernel.static_shared + dynamic_shared) } else { 0 }
}

calls!(
    fn cuFuncGetAttribute(
        driver: &mut Locked,
        value: Out<i32>,
        attribute: Attribute,
        function: Handle<Function>,
    ) -> Outcome {
        let (function, module, kernel) = parts(driver, function)?;
        let variables = module.program.variables.iter().map(|(_, variable)| variable);
        value.set(match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => max_threads(kernel) as usize,
            Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => kernel.static_shared,
            Attribute::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => {
                variables.filter(|it| matches!(it.kind, Kind::Constant)).map(|it| it.size).sum()
            }
            Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => kernel.frame_size,
            Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS => REGISTERS,
            Attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION => module.architecture as usize,
            Attribute::CU_FUNC_ATTRIBUTE_BINARY_VERSION => {
                config::current().architecture() as usize
            }
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                function.max_dynamic_shared
            }
            Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {
                return value.set(function.carveout);
            }
            _ if attribute.0 < Attribute::CU_FUNC_ATTRIBUTE_MAX.0 => 0,
            _ => return Err(code::INVALID_VALUE.into()),
        } as i32)
    }

    fn cuFuncSetAttribute(
        driver: &mut Locked,
        function: Handle<Function>,
        attribute: Attribute,
        value: i32,
    ) -> Outcome {
        let (function, _, kernel) = parts(driver, function)?;
        let most_shared = multiprocessor().block_shared as i32 - kernel.static_shared as i32;
        match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                if (0..=most_shared).contains(&value) =>
            {
                function.max_dynamic_shared = value as usize;
            }
            Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
                if (-1..=100).contains(&value) =>
            {
                function.carveout = value;
            }
            _ if attribute.name().is_some_and(|name| name.contains("CLUSTER")) => {
                return Err(code::NOT_SUPPORTED.into());
            }
            _ => return Err(code::INVALID_VALUE.into()),
        }
        Ok(())
    }

    fn cuFuncSetCacheConfig(
        driver: &mut Locked,
        function: Handle<Function>,
        config: CUfunc_cache,
    ) -> Outcome {
        parts(driver, function)?;
        ensure(config.name().is_some(), code::INVALID_VALUE)
    }

    fn cuFuncGetParamInfo(
        driver: &mut Locked,
        function: Handle<Function>,
        index: usize,
        offset: Out<usize>,
        size: Out<usize>,
    ) -> Outcome {
        let range = parts(driver, function)?.2.parameters.get(index).ok_or(code::INVALID_VALUE)?;
        size.offer(range.len());
        offset.set(range.start)
    }

    fn cuFuncGetName(
        driver: &mut Locked,
        name: Out<*const c_char>,
        function: Handle<Function>,
    ) -> Outcome {
        name.set(parts(driver, function)?.0.name.as_ptr())
    }
);
