//! The emulated machine's settings.

use cuda_sys::{Library, Loaded};
use std::str::FromStr;
use std::sync::{LazyLock, OnceLock};

const MAX_DEVICES: usize = 64;

/// The machine to emulate. One holds for the whole process.
///
/// [`install()`] and the shared library take their settings from these variables, and `cuInit` fails
/// on a bad one. [`Config::install`] reads none of them.
///
/// | Method | Variable | Default |
/// |---|---|---|
/// | [`devices`](Self::devices) | `CUDA_EMULATOR_DEVICES` | `2` |
/// | [`driver_version`](Self::driver_version) | `CUDA_EMULATOR_DRIVER_VERSION` | `13000` |
/// | [`compute_capability`](Self::compute_capability) | `CUDA_EMULATOR_COMPUTE_CAPABILITY` | `9.0` |
/// | [`memory`](Self::memory) | `CUDA_EMULATOR_MEMORY` | `17179869184` (16 GiB) |
/// | [`pools`](Self::pools) | `CUDA_EMULATOR_POOLS` | `true` |
/// | [`seed`](Self::seed) | `CUDA_EMULATOR_SEED` | `0` |
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a configuration does nothing until it is installed"]
pub struct Config {
    pub(crate) devices: usize,
    pub(crate) driver_version: u32,
    pub(crate) compute_capability: (u32, u32),
    pub(crate) memory: usize,
    pub(crate) pools: bool,
    pub(crate) seed: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            devices: 2,
            driver_version: 13000,
            compute_capability: (9, 0),
            memory: 16 << 30,
            pools: true,
            seed: 0,
        }
    }
}

static CONFIG: OnceLock<Config> = OnceLock::new();
static BAD_VARIABLE: OnceLock<String> = OnceLock::new();

/// Makes the emulator the process's CUDA driver.
///
/// It keeps a [`Config`] that is already installed. Otherwise it uses the default one, with any
/// `CUDA_EMULATOR_*` variables applied. Calling it again does nothing.
///
/// # Panics
///
/// If another driver has already been loaded.
pub fn install() {
    static LOADED: LazyLock<&Loaded> = LazyLock::new(|| {
        // SAFETY: each symbol is a function of this crate with the driver's signature.
        unsafe { Loaded::from_resolver("cuda-emulator", crate::api::resolve) }
    });
    current();
    if let Err(error) = Library::Driver.install(&LOADED) {
        panic!("cannot install the CUDA emulator: {error}");
    }
}

impl Config {
    /// The number of devices. With none, `cuInit` fails as it does with no GPU.
    ///
    /// # Panics
    ///
    /// If there are more than 64.
    pub fn devices(self, count: usize) -> Self {
        assert!(count <= MAX_DEVICES, "the emulator has up to {MAX_DEVICES} devices, not {count}");
        Self { devices: count, ..self }
    }

    /// The driver's version, as 12020 for 12.2. Newer symbols are hidden, and newer PTX refused.
    pub fn driver_version(self, version: u32) -> Self {
        Self { driver_version: version, ..self }
    }

    /// Each device's compute capability. PTX for a later one is refused.
    pub fn compute_capability(self, major: u32, minor: u32) -> Self {
        Self { compute_capability: (major, minor), ..self }
    }

    /// Each device's memory, in bytes. The host supplies only the pages that are written.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Whether the devices have stream-ordered memory pools.
    pub fn pools(self, supported: bool) -> Self {
        Self { pools: supported, ..self }
    }

    /// Seeds the order in which streams, and a kernel's blocks, take turns.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Makes the emulator the process's CUDA driver, with these settings.
    ///
    /// # Panics
    ///
    /// If another driver has already been loaded, or the emulator with other settings.
    pub fn install(self) {
        let installed = CONFIG.get_or_init(|| self.clone());
        assert!(*installed == self, "the CUDA emulator is already installed, as {installed:?}");
        install();
    }

    fn from_environment() -> Self {
        let default = Self::default();
        let capability = |text: &str| {
            let (major, minor) = text.split_once('.')?;
            Some((parse(major)?, parse(minor)?))
        };
        let devices = |text: &str| parse(text).filter(|&count| count <= MAX_DEVICES);
        Self {
            devices: variable("DEVICES", devices, default.devices),
            driver_version: variable("DRIVER_VERSION", parse, default.driver_version),
            compute_capability: variable(
                "COMPUTE_CAPABILITY",
                capability,
                default.compute_capability,
            ),
            memory: variable("MEMORY", parse, default.memory),
            pools: variable("POOLS", parse, default.pools),
            seed: variable("SEED", parse, default.seed),
        }
    }

    /// The architecture's number: 90 for compute capability 9.0.
    pub(crate) fn architecture(&self) -> u32 {
        self.compute_capability.0.saturating_mul(10).saturating_add(self.compute_capability.1)
    }

    /// The newest PTX version that the driver knows: 85 for 8.5.
    pub(crate) fn ptx_version(&self) -> u32 {
        let (major, minor) = (self.driver_version / 1000, self.driver_version % 1000 / 10);
        // CUDA 12.6 brought no new version.
        major.saturating_sub(4) * 10 + minor - u32::from(major == 12 && minor >= 6)
    }
}

fn parse<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn variable<T: std::fmt::Debug>(name: &str, read: impl Fn(&str) -> Option<T>, default: T) -> T {
    let name = format!("CUDA_EMULATOR_{name}");
    let Some(text) = std::env::var_os(&name).filter(|text| !text.is_empty()) else {
        return default;
    };
    text.to_str().and_then(read).unwrap_or_else(|| {
        BAD_VARIABLE
            .get_or_init(|| format!("{name} cannot be {text:?}; its default is {default:?}"));
        default
    })
}

pub(crate) fn current() -> &'static Config {
    CONFIG.get_or_init(Config::from_environment)
}

/// What is wrong with the environment's settings, if anything.
pub(crate) fn problem() -> Option<&'static String> {
    current();
    BAD_VARIABLE.get()
}
