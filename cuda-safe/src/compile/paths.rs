//! Paths as compilers take them.

use std::path::Path;

/// The path without Windows's prefix `\\?\`, which `canonicalize` adds. After that prefix a `/`
/// separates nothing, so a header such as `cub/cub.cuh` would not be found.
pub(super) fn ordinary(path: &str) -> String {
    match path.strip_prefix(r"\\?\") {
        Some(rest) if rest.starts_with(r"UNC\") => format!(r"\{}", &rest["UNC".len()..]),
        Some(rest) if rest.get(1..2) == Some(":") => rest.into(),
        // A volume with no drive letter. After the prefix `\\.\`, the rest is parsed as usual.
        Some(rest) => format!(r"\\.\{rest}"),
        None => path.into(),
    }
}

/// A name for the file that is valid between the quotes of an `#include`. The compiler never opens
/// a file by this name.
pub(super) fn include_name(path: &Path) -> String {
    match path.to_str().filter(|name| !name.contains(['"', '\n', '\r'])) {
        Some(name) => ordinary(name).replace(std::path::MAIN_SEPARATOR, "/"),
        None => {
            let escaped = path.as_os_str().as_encoded_bytes().escape_ascii().to_string();
            escaped.replace('"', "x22").replace('\\', "%")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_paths_lose_the_verbatim_prefix() {
        assert_eq!(ordinary(r"\\?\C:\Program Files\include"), r"C:\Program Files\include");
        assert_eq!(ordinary(r"\\?\UNC\server\share\include"), r"\\server\share\include");
        assert_eq!(ordinary(r"\\?\Volume{1}\include"), r"\\.\Volume{1}\include");
        assert_eq!(ordinary("/usr/include"), "/usr/include");
    }
}
