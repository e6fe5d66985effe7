//! What a unit was compiled for.

use std::fmt;

/// A unit's `.target` and `.version`, which decide what it may use, whatever the device can do.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Target {
    /// 90 for `sm_90`.
    pub(crate) architecture: u32,
    /// `a` if the code runs on that one architecture, `f` if on its family, or none if on every
    /// later architecture too.
    pub(crate) suffix: Option<char>,
    /// The PTX version: 85 for 8.5.
    pub(crate) version: u32,
}

/// Shows 85 as 8.5.
pub(crate) fn dotted(version: u32) -> String {
    format!("{}.{}", version / 10, version % 10)
}

impl Target {
    /// Refuses a feature that came with a later architecture or PTX version.
    pub(crate) fn require(self, architecture: u32, version: u32) -> Result<(), String> {
        if self.architecture < architecture {
            return Err(format!("needs sm_{architecture} or later, but the target is {self}"));
        }
        if self.version < version {
            let (needed, own) = (dotted(version), dotted(self.version));
            return Err(format!("needs PTX {needed} or later, but the version is {own}"));
        }
        Ok(())
    }

    /// The PTX version that brought this target.
    pub(crate) fn first_version(self) -> u32 {
        match (self.architecture, self.suffix) {
            (88 | 110, _) => 90,
            (103 | 121.., _) | (_, Some('f')) => 88,
            (120, _) => 87,
            (100.., _) => 86,
            (90, Some(_)) => 80,
            (89.., _) => 78,
            (87, _) => 74,
            (86, _) => 71,
            (80.., _) => 70,
            (75.., _) => 63,
            (72.., _) => 61,
            (70.., _) => 60,
            (60.., _) => 50,
            (53.., _) => 42,
            (52, _) => 41,
            _ => 0,
        }
    }

    pub(crate) fn runs_on(self, device: u32) -> bool {
        match self.suffix {
            None => self.architecture <= device,
            Some('f') => self.architecture <= device && self.architecture / 10 == device / 10,
            Some(_) => self.architecture == device,
        }
    }

    /// The most bytes of parameters that the assembler lets a kernel have.
    pub(crate) fn parameter_limit(self) -> usize {
        if self.require(70, 81).is_ok() { 32764 } else { 4352 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.architecture, String::from_iter(self.suffix))
    }
}
