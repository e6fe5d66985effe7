//! Puts the emulator in the driver's place.

use crate::{Config, api, config};
use cuda_sys::{Library, Loaded};
use std::sync::LazyLock;

/// Makes the emulator the process's CUDA driver.
///
/// If a [`Config`] is already installed, it stays. Otherwise the default one is used, with any
/// `CUDA_EMULATOR_*` variables applied. Calling this again does nothing.
///
/// # Panics
///
/// If another driver has already been loaded.
pub fn install() {
    static LOADED: LazyLock<&Loaded> = LazyLock::new(|| {
        // SAFETY: each symbol is a function of this crate with the driver's signature.
        unsafe { Loaded::from_resolver("cuda-emulator", api::resolve) }
    });
    static NO_CUFFT: LazyLock<&Loaded> = LazyLock::new(|| {
        // SAFETY: it has no symbols.
        unsafe { Loaded::from_resolver("cuda-emulator", |_| None) }
    });
    config::current();
    config::note_installed();
    if let Err(error) = Library::Driver.install(&LOADED) {
        panic!("cannot install the CUDA emulator: {error}");
    }
    // NVIDIA's cuFFT would call the real driver, so an empty library takes its place. A program can
    // then detect that cuFFT is missing, and do without it. A program that has already loaded cuFFT
    // keeps it.
    let _ = Library::Cufft.install(&NO_CUFFT);
}

impl Config {
    /// Makes the emulator the process's CUDA driver, with these settings.
    ///
    /// # Panics
    ///
    /// If another driver has already been loaded, or the emulator is already installed with other
    /// settings.
    pub fn install(self) {
        let installed = self.choose();
        assert!(*installed == self, "the CUDA emulator is already installed, as {installed:?}");
        install();
    }
}
