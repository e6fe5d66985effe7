//! Kernels that are compiled when the program is built, so that running it needs only the driver.

mod architectures;
mod build;
mod file;

use std::cmp::Reverse;
use std::fmt;

pub use build::Build;

use self::file::{Code, Contents};
use crate::driver::sys::CUresult;
use crate::error::error;
use crate::{Context, Module, Result, Version};

/// Embeds in the program the kernels that a [`Build`] compiled under `name`, and gives them as a
/// [`Prebuilt`].
///
/// ```ignore
/// let module = cuda_safe::include_kernels!("attention").load(gpu.context())?;
/// ```
#[macro_export]
macro_rules! include_kernels {
    ($name:literal) => {
        const {
            let bytes = ::core::include_bytes!(::core::concat!(
                ::core::env!(
                    "OUT_DIR",
                    "`include_kernels!` needs a build.rs that runs `cuda_safe::Build`"
                ),
                "/",
                $name,
                ".kernels"
            ));
            // SAFETY: this is the file that the crate's own `Build` wrote.
            unsafe { $crate::Prebuilt::from_bytes(bytes) }
        }
    };
}

/// One source, compiled for several architectures by a [`Build`]. [`include_kernels!`] makes one.
#[derive(Clone, Copy)]
#[doc(alias = "fatbin", alias = "aot")]
pub struct Prebuilt<'a>(&'a [u8]);

impl<'a> Prebuilt<'a> {
    /// Wraps the contents of a `.kernels` file, such as one that is read at run time.
    ///
    /// # Safety
    /// A [`Build`] wrote the bytes. Loading detects accidental damage, but not a forgery.
    pub const unsafe fn from_bytes(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Loads the best code for the context's GPU: machine code that runs on it, or else the newest
    /// PTX, which the driver compiles. Launches are checked as for [`Module::compile`].
    ///
    /// # Errors
    /// If there is no code for this GPU, or the code is too new for the driver. The message lists
    /// what was built.
    pub fn load(self, context: &Context) -> Result<Module> {
        let contents = Contents::decode(self.0)?;
        load_best(&contents, context)
            .map_err(|error| error.during(format_args!("the kernels `{}`", contents.name)))
    }
}

fn load_best(contents: &Contents<'_>, context: &Context) -> Result<Module> {
    if contents.codes.is_empty() {
        return Err(error!(Unavailable, "they were not built: {}", contents.why_empty));
    }
    let device = context.device();
    let capability = device.compute_capability()?;
    let built = || contents.codes.iter().map(Code::to_string).collect::<Vec<_>>().join(", ");
    for code in best_first(&contents.codes, capability) {
        match Module::from_binary(context, &code.binary()?) {
            Err(error) if error.is(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU) => {}
            loaded => return loaded.map_err(|error| error.during(code)),
        }
    }
    Err(error!(
        Unsupported,
        "{device} of compute capability {capability} takes none of {}: build them for it, as with \
         {}={capability}",
        built(),
        architectures::VARIABLE
    ))
}

/// The codes that run on a GPU of `capability`: machine code before PTX, and newer before older.
fn best_first<'a>(codes: &'a [Code<'a>], capability: Version) -> Vec<&'a Code<'a>> {
    let mut usable: Vec<_> = codes.iter().filter(|code| code.runs_on(capability)).collect();
    usable.sort_by_key(|code| (code.is_ptx, Reverse(code.architecture)));
    usable
}

impl fmt::Debug for Prebuilt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Prebuilt({} bytes)", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_gets_its_familys_machine_code_and_then_the_newest_ptx() {
        let code = |major, minor, is_ptx, is_specific| Code {
            architecture: Version::new(major, minor),
            is_ptx,
            is_specific,
            encoded: &[],
        };
        let codes = [
            code(8, 0, true, false),
            code(8, 0, false, false),
            code(8, 9, false, false),
            code(9, 0, true, true),
            code(9, 0, false, true),
        ];
        let order = |major, minor| -> Vec<_> {
            best_first(&codes, Version::new(major, minor)).iter().map(|it| it.to_string()).collect()
        };
        assert_eq!(order(7, 5), [""; 0]);
        assert_eq!(order(8, 6), ["sm_80", "compute_80"]);
        assert_eq!(order(8, 9), ["sm_89", "sm_80", "compute_80"]);
        assert_eq!(order(9, 0), ["sm_90a", "compute_90a", "compute_80"]);
        assert_eq!(order(12, 0), ["compute_80"]);
    }
}
