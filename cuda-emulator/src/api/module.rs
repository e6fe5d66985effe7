//! Loading and linking PTX.

use super::pointers::{In, Out};
use crate::device::DEFAULT_SHARED;
use crate::driver::{
    Driver, Function, Handle, Linker, Locked, Log, Module, Origin, Outcome, code, ensure,
};
use crate::machine::Program;
use crate::memory::{Allocation, Kind, Reach};
use crate::ptx::{self, Unit};
use crate::{config, decode};
use cuda_sys::v12_9::driver::{CUjit_option, CUjitInputType, CUresult};
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::sync::Arc;

/// A log that writes to the error buffer in the JIT options. If there is no such buffer, it writes
/// to standard error, so that the message is not lost.
fn error_log(count: u32, options: In<CUjit_option>, values: Out<usize>) -> Outcome<Log> {
    // The value of the buffer-size option is overwritten with the message's length.
    let (mut buffer, mut size) = (None::<Out<u8>>, None);
    for (index, option) in options.list(count as usize)?.into_iter().enumerate() {
        let value = values.at(index);
        match option {
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER => buffer = Some(value.cast().get()?),
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES => {
                size = Some((value.get()? as u32 as usize, value));
                value.set(0)?;
            }
            CUjit_option::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES => value.set(0)?,
            _ => ensure(option.name().is_some(), code::INVALID_VALUE)?,
        }
    }
    Ok(Box::new(move |error| {
        let written = buffer.zip(size).and_then(|(buffer, (size, length))| {
            length.set(buffer.set_text(size, &error.to_string()).ok()?).ok()
        });
        if written.is_none() {
            crate::print_error(error);
        }
    }))
}

fn standard_error() -> Log {
    Box::new(|error| crate::print_error(error))
}

/// Converts a refusal of some PTX to its code, and logs the cause.
fn logged<T>(log: &Log, result: Result<T, (CUresult, ptx::Error)>) -> Outcome<T> {
    result.map_err(|(code, error)| {
        log(&error);
        code.into()
    })
}

fn read(path: &CStr) -> std::io::Result<Vec<u8>> {
    #[cfg(unix)]
    let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path.to_bytes());
    #[cfg(not(unix))]
    let path = path.to_string_lossy().into_owned();
    std::fs::read(path)
}

fn until_terminator(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn text_of(image: &[u8]) -> Outcome<Cow<'_, str>> {
    const BINARY_MAGIC: [&[u8]; 3] = [b"\x7FELF", b"\x50\xED\x55\xBA", b"\xB1\x43\x62\x46"];
    ensure(!BINARY_MAGIC.iter().any(|magic| image.starts_with(magic)), code::NO_BINARY_FOR_GPU)?;
    ensure(!image.is_empty(), code::INVALID_IMAGE)?;
    Ok(String::from_utf8_lossy(image))
}

/// Parses PTX, and checks that the emulated driver and device are new enough for it.
fn parse(text: &str) -> Result<Vec<Unit<'_>>, (CUresult, ptx::Error)> {
    let units = ptx::parse(text).map_err(|error| (code::INVALID_PTX, error))?;
    let (newest, device) = (config::current().ptx_version(), config::current().architecture());
    for &Unit { line, target, .. } in &units {
        if let Some(newest) = newest.filter(|&newest| newest < target.version) {
            let (version, newest) = (ptx::dotted(target.version), ptx::dotted(newest));
            let message = format!("version {version} is newer than the driver's {newest}");
            return Err((code::UNSUPPORTED_PTX_VERSION, ptx::Error::new(line, message)));
        }
        let invalid = |problem| {
            (code::INVALID_PTX, ptx::Error::new(line, format!("target {target} {problem}")))
        };
        if !target.runs_on(device) {
            return Err(invalid(format!("does not run on the device's sm_{device}")));
        }
        target.require(0, target.first_version()).map_err(invalid)?;
    }
    Ok(units)
}

/// Gives the program, and the architecture that it was compiled for.
fn build(text: &str, device: usize) -> Result<(Program, u32), (CUresult, ptx::Error)> {
    let units = parse(text)?;
    let program = decode::decode(&units, device).map_err(|error| (code::INVALID_PTX, error))?;
    Ok((program, units[0].target.architecture))
}

fn load(driver: &mut Locked, image: &[u8], log: Log) -> Outcome<Handle<Module>> {
    let context = driver.current()?;
    let (device, text) = (driver.context(context)?.device, text_of(image)?);
    let (program, architecture) = logged(&log, driver.unlocked(|| build(&text, device)))?;
    let code = Allocation::new(Kind::Code, 1, Reach::only(device)).ok_or(code::OUT_OF_MEMORY)?;
    for allocation in program.variables.iter().map(|(_, variable)| variable).chain([&code]) {
        driver.adopt(context, allocation.clone(), Origin::Module)?;
    }
    let module = Handle::fresh();
    let functions = program.kernels.iter().enumerate().map(|(index, kernel)| {
        driver.functions.insert(Function {
            context,
            module,
            kernel: index,
            name: CString::new(&*kernel.name).unwrap_or_default(),
            label: format!("kernel `{}`", kernel.name).into(),
            max_dynamic_shared: DEFAULT_SHARED as usize - kernel.static_shared,
            carveout: -1,
        })
    });
    let functions = functions.collect();
    driver.modules.insert_as(
        module,
        Module { context, program: Arc::new(program), code, architecture, functions },
    );
    Ok(module)
}

/// A module whose context has not failed.
pub(super) fn get(driver: &mut Driver, module: Handle<Module>) -> Outcome<&mut Module> {
    let context = driver.modules.get(module)?.context;
    driver.healthy(context)?;
    driver.modules.get(module)
}

calls!(
    fn cuModuleLoad(driver: &mut Locked, module: Out<Handle<Module>>, path: In<c_char>) -> Outcome {
        let image = read(path.text()?).map_err(|_| code::FILE_NOT_FOUND)?;
        module.make(|| load(driver, until_terminator(&image), standard_error()))
    }

    fn cuModuleLoadData(
        driver: &mut Locked,
        module: Out<Handle<Module>>,
        image: In<c_char>,
    ) -> Outcome {
        module.make(|| load(driver, image.text()?.to_bytes(), standard_error()))
    }

    fn cuModuleLoadDataEx(
        driver: &mut Locked,
        module: Out<Handle<Module>>,
        image: In<c_char>,
        count: u32,
        options: In<CUjit_option>,
        values: Out<usize>,
    ) -> Outcome {
        module.make(|| load(driver, image.text()?.to_bytes(), error_log(count, options, values)?))
    }

    fn cuModuleUnload(driver: &mut Locked, module: Handle<Module>) -> Outcome {
        driver.modules.doomed(module)?;
        let context = get(driver, module)?.context;
        // The real driver waits for the module's work, though it does not promise to, and other
        // wrappers rely on that wait.
        if !config::is_installed() {
            driver.wait_for_context(context);
        }
        let Module { program, code, functions, .. } = driver.modules.remove(module)?;
        functions
            .into_iter()
            .try_for_each(|function| driver.functions.remove(function).map(drop))?;
        let variables = program.variables.iter().map(|(_, variable)| variable.address);
        driver.free_all([code.address].into_iter().chain(variables).collect())
    }

    fn cuModuleGetFunction(
        driver: &mut Locked,
        function: Out<Handle<Function>>,
        module: Handle<Module>,
        name: In<c_char>,
    ) -> Outcome {
        let (module, name) = (get(driver, module)?, name.text()?.to_bytes());
        let index = module.program.kernels.iter().position(|kernel| kernel.name.as_bytes() == name);
        function.set(module.functions[index.ok_or(code::NOT_FOUND)?])
    }

    fn cuModuleGetFunctionCount(
        driver: &mut Locked,
        count: Out<u32>,
        module: Handle<Module>,
    ) -> Outcome {
        count.set(get(driver, module)?.functions.len() as u32)
    }

    fn cuModuleEnumerateFunctions(
        driver: &mut Locked,
        functions: Out<Handle<Function>>,
        room: u32,
        module: Handle<Module>,
    ) -> Outcome {
        let mut all = get(driver, module)?.functions.iter().take(room as usize).enumerate();
        all.try_for_each(|(index, &function)| functions.at(index).set(function))
    }

    fn cuModuleGetGlobal_v2(
        driver: &mut Locked,
        address: Out<u64>,
        size: Out<usize>,
        module: Handle<Module>,
        name: In<c_char>,
    ) -> Outcome {
        let (module, name) = (get(driver, module)?, name.text()?.to_bytes());
        let found = module.program.variables.iter().find(|(known, _)| known.as_bytes() == name);
        let (_, variable) = found.ok_or(code::NOT_FOUND)?;
        address.offer(variable.address);
        size.offer(variable.size);
        Ok(())
    }

    fn cuLinkCreate_v2(
        driver: &mut Locked,
        count: u32,
        options: In<CUjit_option>,
        values: Out<usize>,
        linker: Out<Handle<Linker>>,
    ) -> Outcome {
        linker.make(|| {
            driver.current()?;
            let log = error_log(count, options, values)?;
            Ok(driver.linkers.insert(Linker {
                log,
                text: String::new(),
                output: CString::default(),
            }))
        })
    }

    fn cuLinkAddData_v2(
        driver: &mut Locked,
        linker: Handle<Linker>,
        kind: CUjitInputType,
        data: In<u8>,
        size: usize,
        _name: In<c_char>,
        _count: u32,
        _options: In<CUjit_option>,
        _values: Out<usize>,
    ) -> Outcome {
        let linker = driver.linkers.get(linker)?;
        ensure(kind == CUjitInputType::CU_JIT_INPUT_PTX, code::NO_BINARY_FOR_GPU)?;
        let bytes = data.list(size)?;
        let text = text_of(until_terminator(&bytes))?;
        logged(&linker.log, parse(&text))?;
        linker.text.extend([text.trim_start_matches('\u{feff}'), "\n"]);
        Ok(())
    }

    fn cuLinkComplete(
        driver: &mut Locked,
        linker: Handle<Linker>,
        image: Out<*const c_char>,
        size: Out<usize>,
    ) -> Outcome {
        let linker = driver.linkers.get(linker)?;
        logged(&linker.log, build(&linker.text, 0))?;
        linker.output = CString::new(&*linker.text).unwrap_or_default();
        size.offer(linker.output.as_bytes_with_nul().len());
        image.set(linker.output.as_ptr())
    }

    fn cuLinkDestroy(driver: &mut Locked, linker: Handle<Linker>) -> Outcome {
        driver.linkers.remove(linker).map(drop)
    }
);
