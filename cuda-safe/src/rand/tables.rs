//! The tables behind the Sobol' sequences, for kernels that make their own points.

use cuda_sys::v12_9::curand::curandDirectionVectorSet_t as Set;

use crate::Result;

/// How many dimensions each table has.
pub(super) const DIMENSIONS: usize = 20_000;

/// Which of the two sets of direction vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "curandDirectionVectorSet_t")]
pub enum Directions {
    /// The vectors of the plain sequences.
    Plain,
    /// The vectors of the scrambled sequences.
    Scrambled,
}

/// # Safety
/// Where `ask` succeeds, it has written the address of one of cuRAND's tables of `T`.
unsafe fn table<T>(ask: impl FnOnce(*mut *mut T) -> Result<()>) -> Result<&'static [T]> {
    let mut first = std::ptr::null_mut();
    ask(&mut first)?;
    // SAFETY: the tables are constants in the library, which is never unloaded.
    Ok(unsafe { std::slice::from_raw_parts(first, DIMENSIONS) })
}

macro_rules! tables {
    ($($word:ty, $bits:literal:
        #[$vectors_alias:meta] $vectors:ident $get_vectors:ident $plain:ident $scrambled:ident,
        #[$constants_alias:meta] $constants:ident $get_constants:ident;)+) => {$(
        #[doc = concat!("Joe and Kuo's ", $bits, "-bit direction vectors, for 20,000 dimensions.")]
        ///
        /// # Errors
        /// If cuRAND is missing.
        #[doc(alias = "generate_direction_vectors")]
        #[$vectors_alias]
        pub fn $vectors(directions: Directions) -> Result<&'static [[$word; $bits]]> {
            let set = match directions {
                Directions::Plain => Set::$plain,
                Directions::Scrambled => Set::$scrambled,
            };
            // SAFETY: this function writes the address of a table of that type.
            unsafe { table(|first| curand!($get_vectors(first, set))) }
        }

        #[doc = concat!("The ", $bits, "-bit constants that scramble each of 20,000 dimensions.")]
        ///
        /// # Errors
        /// If cuRAND is missing.
        #[$constants_alias]
        pub fn $constants() -> Result<&'static [$word]> {
            // SAFETY: this function writes the address of a table of that type.
            unsafe { table(|first| curand!($get_constants(first))) }
        }
    )+};
}

tables! {
    u32, 32:
        #[doc(alias = "curandGetDirectionVectors32")]
        direction_vectors32 curandGetDirectionVectors32
        CURAND_DIRECTION_VECTORS_32_JOEKUO6 CURAND_SCRAMBLED_DIRECTION_VECTORS_32_JOEKUO6,
        #[doc(alias = "curandGetScrambleConstants32")]
        scramble_constants32 curandGetScrambleConstants32;
    u64, 64:
        #[doc(alias = "curandGetDirectionVectors64")]
        direction_vectors64 curandGetDirectionVectors64
        CURAND_DIRECTION_VECTORS_64_JOEKUO6 CURAND_SCRAMBLED_DIRECTION_VECTORS_64_JOEKUO6,
        #[doc(alias = "curandGetScrambleConstants64")]
        scramble_constants64 curandGetScrambleConstants64;
}
