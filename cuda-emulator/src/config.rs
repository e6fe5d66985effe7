//! The emulated machine's settings.

use std::fmt::Debug;
use std::str::FromStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MAX_DEVICES: usize = 64;
const DEFAULT_DRIVER: u32 = 13000;

/// The settings of the emulated machine. One `Config` applies to the whole process.
///
/// ```
/// cuda_emulator::Config::default().devices(1).compute_capability(8, 0).install();
/// ```
///
/// [`install()`](crate::install()) and the shared library take their settings from the environment
/// variables below, and `cuInit` fails if one has a bad value. [`Config::install`] reads none of
/// them.
///
/// | Method | Variable | Default |
/// |---|---|---|
/// | [`devices`](Self::devices) | `CUDA_EMULATOR_DEVICES` | `2` |
/// | [`driver_version`](Self::driver_version) | `CUDA_EMULATOR_DRIVER_VERSION` | `13000`, with PTX of any version |
/// | [`compute_capability`](Self::compute_capability) | `CUDA_EMULATOR_COMPUTE_CAPABILITY` | `9.0` |
/// | [`memory`](Self::memory) | `CUDA_EMULATOR_MEMORY` | `17179869184` (16 GiB) |
/// | [`pools`](Self::pools) | `CUDA_EMULATOR_POOLS` | `true` |
/// | [`global_races`](Self::global_races) | `CUDA_EMULATOR_GLOBAL_RACES` | `true` |
/// | [`seed`](Self::seed) | `CUDA_EMULATOR_SEED` | `0` |
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a configuration does nothing until it is installed"]
pub struct Config {
    pub(crate) devices: usize,
    /// `None` unless a version has been chosen.
    driver_version: Option<u32>,
    pub(crate) compute_capability: (u32, u32),
    pub(crate) memory: usize,
    pub(crate) pools: bool,
    pub(crate) global_races: bool,
    pub(crate) seed: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            devices: 2,
            driver_version: None,
            compute_capability: (9, 0),
            memory: 16 << 30,
            pools: true,
            global_races: true,
            seed: 0,
        }
    }
}

static CONFIG: OnceLock<Config> = OnceLock::new();
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
static BAD_VARIABLE: OnceLock<String> = OnceLock::new();

impl Config {
    /// The number of devices. With 0, `cuInit` fails as it does on a machine with no GPU.
    ///
    /// # Panics
    ///
    /// If there are more than 64.
    pub fn devices(self, count: usize) -> Self {
        assert!(count <= MAX_DEVICES, "the emulator has up to {MAX_DEVICES} devices, not {count}");
        Self { devices: count, ..self }
    }

    /// The driver's version, as 12020 for 12.2. Newer functions are hidden, and newer PTX is
    /// refused. If no version is chosen, the driver reports 13000 and accepts the PTX of any NVRTC.
    pub fn driver_version(self, version: u32) -> Self {
        Self { driver_version: Some(version), ..self }
    }

    /// Each device's compute capability, which also sets its multiprocessors' limits. PTX for a
    /// later compute capability is refused.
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

    /// Whether races on global memory between the threads of one launch are reported. Turn it off
    /// for kernels that race on purpose.
    pub fn global_races(self, reported: bool) -> Self {
        Self { global_races: reported, ..self }
    }

    /// Seeds the order in which streams, and a kernel's blocks, take turns.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Makes these the process's settings, unless it already has some. Returns the settings in
    /// force.
    pub(crate) fn choose(&self) -> &'static Self {
        CONFIG.get_or_init(|| self.clone())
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
            driver_version: chosen("DRIVER_VERSION", parse, &DEFAULT_DRIVER),
            compute_capability: variable(
                "COMPUTE_CAPABILITY",
                capability,
                default.compute_capability,
            ),
            memory: variable("MEMORY", parse, default.memory),
            pools: variable("POOLS", parse, default.pools),
            global_races: variable("GLOBAL_RACES", parse, default.global_races),
            seed: variable("SEED", parse, default.seed),
        }
    }

    /// The architecture's number: 90 for compute capability 9.0.
    pub(crate) fn architecture(&self) -> u32 {
        self.compute_capability.0.saturating_mul(10).saturating_add(self.compute_capability.1)
    }

    /// The version that the driver says it has.
    pub(crate) fn reported_version(&self) -> u32 {
        self.driver_version.unwrap_or(DEFAULT_DRIVER)
    }

    /// The newest PTX version that the driver knows, if it has such a limit: 85 for 8.5.
    pub(crate) fn ptx_version(&self) -> Option<u32> {
        let (major, minor) = self.driver_version.map(|it| (it / 1000, it % 1000 / 10))?;
        // CUDA 12.6 brought no new PTX version.
        Some(major.saturating_sub(4) * 10 + minor - u32::from(major == 12 && minor >= 6))
    }
}

fn parse<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// The value of the variable `CUDA_EMULATOR_{name}`, if it is set and valid.
fn chosen<T: Debug>(name: &str, read: impl Fn(&str) -> Option<T>, default: &T) -> Option<T> {
    let name = format!("CUDA_EMULATOR_{name}");
    let text = std::env::var_os(&name).filter(|text| !text.is_empty())?;
    let value = text.to_str().and_then(read);
    if value.is_none() {
        BAD_VARIABLE
            .get_or_init(|| format!("{name} cannot be {text:?}; its default is {default:?}"));
    }
    value
}

fn variable<T: Debug>(name: &str, read: impl Fn(&str) -> Option<T>, default: T) -> T {
    chosen(name, read, &default).unwrap_or(default)
}

pub(crate) fn current() -> &'static Config {
    CONFIG.get_or_init(Config::from_environment)
}

/// What is wrong with the environment's settings, if anything.
pub(crate) fn problem() -> Option<&'static String> {
    current();
    BAD_VARIABLE.get()
}

pub(crate) fn note_installed() {
    IS_INSTALLED.store(true, Relaxed);
}

/// Whether the program called `install`, as opposed to loading the emulator as a shared library.
pub(crate) fn is_installed() -> bool {
    IS_INSTALLED.load(Relaxed)
}
