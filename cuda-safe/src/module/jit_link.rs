//! Linking with nvJitLink. The driver runs machine code from every toolkit of its major version,
//! but the driver's linker refuses input from a toolkit that is newer than the driver.

use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use cuda_sys::v12_9::nvjitlink::{Api, nvJitLinkHandle, nvJitLinkInputType, nvJitLinkResult};
use cuda_sys::{Library, Loaded, MissingSymbol};

use super::definitions;
use super::image::{Format, Image};
use crate::installation::linker_version;
use crate::{Error, ErrorKind, Result, Version, driver};

/// Calls an nvJitLink function, inside the caller's `unsafe` block, and checks its status.
macro_rules! jit_link {
    ($api:expr, $function:ident $arguments:tt) => {
        check(stringify!($function), $api.$function $arguments)
    };
}

fn check(call: &str, status: Result<nvJitLinkResult, MissingSymbol>) -> Result<()> {
    match status? {
        nvJitLinkResult::NVJITLINK_SUCCESS => Ok(()),
        status => {
            let name = status.name().map_or_else(|| format!("code {}", status.0), Into::into);
            Err(Error::new(ErrorKind::Compile, format!("{call}: {name}")))
        }
    }
}

/// The newest nvJitLink that is installed, since each version accepts code from its own toolkit and
/// from older ones.
fn newest() -> Result<&'static Loaded> {
    static FOUND: OnceLock<&Loaded> = OnceLock::new();
    if let Some(loaded) = FOUND.get() {
        return Ok(loaded);
    }
    let mut copies = Vec::new();
    let exhausted = Library::NvJitLink.find(|loaded| {
        copies.push(loaded);
        Err(String::new())
    });
    let newest = copies.into_iter().rev().max_by_key(|loaded| linker_version(loaded));
    let newest = newest.map_or(exhausted, Ok)?;
    Ok(FOUND.get_or_init(|| newest))
}

struct State {
    api: Api,
    raw: nvJitLinkHandle,
    /// The inputs' names, which some versions read again when they report an error.
    labels: Vec<CString>,
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is destroyed once. A null one is refused.
        let _ = unsafe { self.api.nvJitLinkDestroy(&mut self.raw) };
    }
}

/// Links named images into a cubin for `architecture`.
pub(super) fn link(images: &[(&str, &Image)], architecture: Version) -> Result<Image> {
    // nvJitLink 13 prints a message about a duplicate symbol, and then reports success.
    definitions::check_unique(images)?;
    let loaded = newest()?;
    let mut state = State { api: Api::new(loaded), raw: std::ptr::null_mut(), labels: Vec::new() };
    state.link(images, architecture).map_err(|error| {
        let version = linker_version(loaded).map_or(String::new(), |version| format!(" {version}"));
        state
            .with_log(error)
            .during(format_args!("nvJitLink{version} ({})", loaded.path().display()))
    })
}

impl State {
    fn link(&mut self, images: &[(&str, &Image)], architecture: Version) -> Result<Image> {
        let api = &self.api;
        // With the suffix `a`, the linker accepts architecture-specific code as well as portable
        // code.
        let suffix = if architecture.major() >= 9 { "a" } else { "" };
        let option = format!("-arch=sm_{}{}{suffix}\0", architecture.major(), architecture.minor());
        let mut options = [option.as_ptr().cast::<c_char>()];
        // SAFETY: there is one option, which ends in a NUL.
        unsafe { jit_link!(api, nvJitLinkCreate(&mut self.raw, 1, options.as_mut_ptr())) }?;
        for &(name, image) in images {
            let kind = match image.format() {
                Format::Ptx => nvJitLinkInputType::NVJITLINK_INPUT_PTX,
                Format::Cubin => nvJitLinkInputType::NVJITLINK_INPUT_CUBIN,
                Format::Fatbin => nvJitLinkInputType::NVJITLINK_INPUT_FATBIN,
                Format::Object => nvJitLinkInputType::NVJITLINK_INPUT_OBJECT,
                Format::Library => nvJitLinkInputType::NVJITLINK_INPUT_LIBRARY,
            };
            let size = image.len() + usize::from(image.format() == Format::Ptx);
            self.labels.push(CString::new(name).unwrap_or_default());
            let label = &self.labels[self.labels.len() - 1];
            // SAFETY: the image is a compiler's output of that size, which is only read.
            unsafe {
                jit_link!(
                    api,
                    nvJitLinkAddData(self.raw, kind, image.as_ptr(), size, label.as_ptr())
                )
            }
            .map_err(|error| error.during(format_args!("linking {name}")))?;
        }
        let mut size = 0;
        // SAFETY: the handle is alive, and the buffer has the size that the linker reported.
        unsafe {
            jit_link!(api, nvJitLinkComplete(self.raw))?;
            jit_link!(api, nvJitLinkGetLinkedCubinSize(self.raw, &mut size))?;
            let mut cubin = vec![0u8; size];
            jit_link!(api, nvJitLinkGetLinkedCubin(self.raw, cubin.as_mut_ptr().cast()))?;
            Image::new(&cubin)
        }
    }

    fn with_log(&self, error: Error) -> Error {
        let (api, mut size) = (&self.api, 0);
        // SAFETY: a null handle is refused, and the log has room for its size and a NUL.
        let log = unsafe {
            jit_link!(api, nvJitLinkGetErrorLogSize(self.raw, &mut size)).and_then(|()| {
                let mut log = vec![0u8; size + 1];
                jit_link!(api, nvJitLinkGetErrorLog(self.raw, log.as_mut_ptr().cast()))?;
                Ok(driver::text(&log))
            })
        };
        let message = format!("{error}\n{}", log.unwrap_or_default());
        error.reworded(ErrorKind::Compile, message.trim_end().into())
    }
}
