//! Which architectures a build compiles for.

use crate::error::{ensure, error};
use crate::{Result, Version};

/// The environment variable with which whoever builds the program can override the crate's own
/// list.
pub(super) const VARIABLE: &str = "CUDA_SAFE_ARCHITECTURES";

/// The first of each family that CUDA 13 knows, and 8.9, which brought fp8.
const DEFAULT: [(u32, u32); 6] = [(7, 5), (8, 0), (8, 9), (9, 0), (10, 0), (12, 0)];

/// The architectures to build for, in ascending order and without duplicates.
pub(super) fn choose(asked: Option<&[Version]>) -> Result<Vec<Version>> {
    let listed = std::env::var_os(VARIABLE).filter(|list| !list.is_empty());
    let mut all = match (listed, asked) {
        (Some(list), _) => parse(&list.to_string_lossy())?,
        (None, Some(asked)) => asked.to_vec(),
        (None, None) => DEFAULT.map(|(major, minor)| Version::new(major, minor)).into(),
    };
    ensure!(!all.is_empty(), InvalidArgument, "the list of architectures is empty");
    for architecture in &all {
        ensure!(
            (6..100).contains(&architecture.major()) && architecture.minor() < 10,
            InvalidArgument,
            "{architecture} is no compute capability from 6.0 on"
        );
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}

/// Takes `8.0,9.0`, and the spellings of other tools: `80;90` and `sm_80 sm_90`.
fn parse(list: &str) -> Result<Vec<Version>> {
    let one = |word: &str| match word.split_once('.') {
        Some((major, minor)) => Some(Version::new(major.parse().ok()?, minor.parse().ok()?)),
        None => {
            let number: u32 = word.strip_prefix("sm_").unwrap_or(word).parse().ok()?;
            Some(Version::new(number / 10, number % 10))
        }
    };
    let refuse = |word| {
        error!(InvalidArgument, "{word:?} in {VARIABLE} is no compute capability, such as 9.0")
    };
    let words = list.split([',', ';', ' ']).filter(|word| !word.is_empty());
    words.map(|word| one(word).ok_or_else(|| refuse(word))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_usual_spelling_is_taken() {
        for list in ["8.6,10.0", "86;100", "sm_86  sm_100", "8.6, 100,"] {
            assert_eq!(parse(list).unwrap(), [Version::new(8, 6), Version::new(10, 0)]);
        }
        assert!(parse("9.0+PTX").unwrap_err().to_string().contains("\"9.0+PTX\""));
    }
}
