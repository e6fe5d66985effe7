//! The GPUs of this machine.

mod attribute;

use std::ffi::CString;
use std::fmt;

pub use attribute::DeviceAttribute;

use crate::driver::sys::{CUdevice, CUdevice_attribute, CUresult, CUuuid};
use crate::driver::{self, cu, cu_get};
use crate::error::{ensure, error};
use crate::{Result, Version};

/// One GPU.
///
/// ```
/// for device in cuda_safe::Device::all()? {
///     println!("{device}: {}, {} bytes", device.name()?, device.total_memory()?);
/// }
/// # Ok::<(), cuda_safe::Error>(())
/// ```
///
/// # Errors
/// Each method that returns a `Result` fails if the driver is missing, has no such GPU, or does not
/// support the query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "CUdevice")]
pub struct Device {
    ordinal: usize,
    raw: CUdevice,
}

/// Whether there is a driver and at least one GPU.
pub fn is_available() -> bool {
    Device::count().is_ok_and(|count| count > 0)
}

impl Device {
    /// How many GPUs the driver shows. If there is none, the result is an error that says what to
    /// check.
    #[doc(alias = "cuDeviceGetCount")]
    pub fn count() -> Result<usize> {
        // SAFETY: only a local is written.
        unsafe { cu_get!(cuDeviceGetCount(_)) }.map(|count: i32| count as usize)
    }

    /// The GPU with this number, from 0.
    #[doc(alias = "cuDeviceGet")]
    pub fn get(ordinal: usize) -> Result<Self> {
        let count = Self::count()?;
        ensure!(
            ordinal < count,
            Unavailable,
            "there is no device {ordinal}: the driver shows {count} (CUDA_VISIBLE_DEVICES can hide some)"
        );
        // SAFETY: only a local is written.
        let raw = unsafe { cu_get!(cuDeviceGet(_, ordinal as i32)) }?;
        Ok(Self { ordinal, raw })
    }

    /// Every GPU, in order.
    pub fn all() -> Result<Vec<Self>> {
        (0..Self::count()?).map(Self::get).collect()
    }

    /// The GPU at a PCI address such as `0000:65:00.0`.
    #[doc(alias = "cuDeviceGetByPCIBusId")]
    pub fn from_pci_bus_id(id: &str) -> Result<Self> {
        let text = CString::new(id).map_err(|_| error!(InvalidArgument, "{id:?} is no PCI id"))?;
        // SAFETY: `text` is a C string, and only a local is written.
        let raw = unsafe { cu_get!(cuDeviceGetByPCIBusId(_, text.as_ptr())) };
        Self::from_raw(raw.map_err(|error| error.during(format_args!("finding PCI id {id:?}")))?)
    }

    /// The GPU whose driver handle is `raw`.
    pub fn from_raw(raw: CUdevice) -> Result<Self> {
        let found = Self::all()?.into_iter().find(|device| device.raw == raw);
        found.ok_or_else(|| error!(InvalidArgument, "no device has the handle {raw}"))
    }

    /// The driver's handle.
    pub fn as_raw(self) -> CUdevice {
        self.raw
    }

    /// The number that [`get`](Self::get) takes.
    pub fn ordinal(self) -> usize {
        self.ordinal
    }

    /// The product's name.
    #[doc(alias = "cuDeviceGetName")]
    pub fn name(self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the length is the buffer's.
        unsafe { cu!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, self.raw)) }?;
        Ok(driver::text(&name))
    }

    /// The identifier that stays with the card across processes and restarts.
    #[doc(alias = "cuDeviceGetUuid")]
    pub fn uuid(self) -> Result<Uuid> {
        // SAFETY: only a local is written.
        let uuid: CUuuid = unsafe { cu_get!(cuDeviceGetUuid_v2(_, self.raw)) }?;
        Ok(Uuid(bytemuck::cast(uuid.bytes)))
    }

    /// The PCI address, as `domain:bus:device.function`.
    #[doc(alias = "cuDeviceGetPCIBusId")]
    pub fn pci_bus_id(self) -> Result<String> {
        let mut id = [0u8; 32];
        // SAFETY: the length is the buffer's.
        unsafe { cu!(cuDeviceGetPCIBusId(id.as_mut_ptr().cast(), id.len() as i32, self.raw)) }?;
        Ok(driver::text(&id))
    }

    /// The size of the device's memory in bytes.
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn total_memory(self) -> Result<usize> {
        // SAFETY: only a local is written.
        unsafe { cu_get!(cuDeviceTotalMem_v2(_, self.raw)) }
    }

    /// The architecture: 9.0 for an H100.
    pub fn compute_capability(self) -> Result<Version> {
        let major = self.attribute(DeviceAttribute::ComputeCapabilityMajor)?;
        let minor = self.attribute(DeviceAttribute::ComputeCapabilityMinor)?;
        Ok(Version::new(major as u32, minor as u32))
    }

    /// One of the device's limits or features. Asking for an attribute that is newer than the
    /// driver is an error.
    #[doc(alias = "cuDeviceGetAttribute", alias = "get_attribute")]
    pub fn attribute(self, attribute: DeviceAttribute) -> Result<i32> {
        self.raw_attribute(attribute.as_raw())
            .map_err(|error| error.during(format_args!("{attribute:?} of {self}")))
    }

    /// An attribute by the driver's number, for those newer than [`DeviceAttribute`].
    pub fn raw_attribute(self, attribute: u32) -> Result<i32> {
        // SAFETY: only a local is written, and the driver refuses numbers that it does not know.
        unsafe { cu_get!(cuDeviceGetAttribute(_, CUdevice_attribute(attribute), self.raw)) }
    }

    /// Every attribute that the driver knows, with its value.
    #[doc(alias = "get_attributes", alias = "props")]
    pub fn attributes(self) -> Result<Vec<(DeviceAttribute, i32)>> {
        let known = DeviceAttribute::ALL.iter().filter_map(|&name| match self.attribute(name) {
            Err(error) if error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => None,
            value => Some(value.map(|value| (name, value))),
        });
        known.collect()
    }

    /// Whether this device's kernels can be given access to the memory of `peer`.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access_peer(self, peer: Self) -> Result<bool> {
        // SAFETY: only a local is written.
        unsafe { cu_get!(cuDeviceCanAccessPeer(_, self.raw, peer.raw)) }.map(|can: i32| can != 0)
    }

    /// Returns an error that names `feature` unless the attribute is set.
    pub(crate) fn require(self, attribute: DeviceAttribute, feature: &str) -> Result<()> {
        let has = match self.attribute(attribute) {
            Err(error) if error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => false,
            value => value? != 0,
        };
        ensure!(has, Unsupported, "{self} does not support {feature} ({attribute:?} is not set)");
        Ok(())
    }

    /// Refuses a `feature` that came with a later compute capability than this device's.
    pub(crate) fn require_capability(self, needed: Version, feature: &str) -> Result<()> {
        let own = self.compute_capability()?;
        ensure!(
            own >= needed,
            Unsupported,
            "{self} does not support {feature}: its compute capability is {own}, not {needed}"
        );
        Ok(())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.ordinal)
    }
}

/// A device's unique identifier. It prints as `nvidia-smi` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid([u8; 16]);

impl Uuid {
    /// The identifier's 16 bytes.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", u128::from_be_bytes(self.0));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
        write!(f, "GPU-{}", groups.join("-"))
    }
}
