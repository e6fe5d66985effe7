//! Following `#include` through the user's files.
//!
//! Each file is read here, once, and handed to the compiler from memory under its full path. So the
//! cache key covers exactly what is compiled, and a header may be saved in any way that the main
//! file may. Conditions are not evaluated: a header that is merely mentioned is read too.

use std::path::{Path, PathBuf};

use super::toolkit::{self, Headers};
use super::{Source, decode, prelude};
use crate::error::ensure;
use crate::{Error, Result};

/// More headers than the largest template libraries have.
const MAX_FILES: usize = 20_000;
/// Options and variables that can make a compiler read files which are not followed here.
const FILE_OPTIONS: &[&str] = &[
    "-I",
    "--include-path",
    "-include",
    "--pre-include",
    "-isystem",
    "--system-include",
    "-optf",
    "--options-file",
    "-Xcompiler",
    "--compiler-options",
];
const NVCC_VARIABLES: &[&str] =
    &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH"];

/// Everything that the compiler is given to read.
#[derive(Hash)]
pub(super) struct Unit {
    pub(super) name: String,
    pub(super) text: String,
    /// The user's headers, by the name that they are now included under.
    pub(super) headers: Vec<(String, String)>,
    /// Folders that the compiler searches itself, and what tells their versions apart.
    pub(super) folders: Vec<Headers>,
    /// Whether the above is all that the result depends on.
    pub(super) is_complete: bool,
}

struct Search<'a> {
    source: &'a Source,
    user_folders: Vec<&'a Path>,
    /// Files found, of which some may not have been read yet.
    files: Vec<PathBuf>,
    needs_toolkit: bool,
    /// Set by an `#include` whose name comes from a macro, or by `__has_include`.
    is_computed: bool,
}

impl Unit {
    pub(super) fn gather(source: &Source, toolkit: &[Headers]) -> Result<Self> {
        let (toolkits, user_folders): (Vec<_>, _) = source
            .include_dirs
            .iter()
            .map(PathBuf::as_path)
            .partition(|dir| toolkit::holds_headers(dir));
        let mut search = Search {
            source,
            user_folders,
            files: Vec::new(),
            needs_toolkit: false,
            is_computed: false,
        };
        let beside_source = source.path.parent();
        let mut text = search.follow(&source.text, beside_source);
        let mut headers: Vec<_> = source
            .headers
            .iter()
            .map(|(name, text)| (name.clone(), search.follow(text, beside_source)))
            .collect();
        while let Some(path) = search.files.get(headers.len() - source.headers.len()).cloned() {
            ensure!(
                headers.len() < MAX_FILES,
                InvalidArgument,
                "{} includes over {MAX_FILES} files",
                source.name
            );
            let bytes = std::fs::read(&path).map_err(|error| Error::io(path.display(), error))?;
            headers.push((include_name(&path), search.follow(&decode(&bytes), path.parent())));
        }

        let names_files =
            |option: &String| FILE_OPTIONS.iter().any(|flag| option.starts_with(flag));
        let is_set =
            |variable: &&str| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
        let reads_other_files = source.options.iter().any(names_files)
            || (source.nvcc && NVCC_VARIABLES.iter().any(is_set));
        let mut folders = Vec::new();
        if search.is_computed {
            // The compiler must find the files itself, and should know each under one name.
            (text, headers) = (source.text.clone(), source.headers.clone());
            folders.extend(search.user_folders.into_iter().map(Headers::new));
        }
        // Another toolkit is too large to follow, and its folder's time does not show an edit.
        let keyed = toolkits.iter().all(|folder| toolkit.iter().any(|own| own.is_at(folder)));
        folders.extend(toolkits.into_iter().flat_map(toolkit::folders_in));
        if search.needs_toolkit || search.is_computed || reads_other_files {
            folders.extend_from_slice(toolkit);
        }
        let is_complete = keyed && !search.is_computed && !reads_other_files;
        Ok(Self { name: source.name.clone(), text, headers, folders, is_complete })
    }
}

/// A name for the file that can stand between quotes. The compiler never opens it.
fn include_name(path: &Path) -> String {
    match path.to_str().filter(|name| !name.contains(['"', '\n', '\r'])) {
        Some(name) => name.trim_start_matches(r"\\?\").replace(std::path::MAIN_SEPARATOR, "/"),
        None => {
            let escaped = path.as_os_str().as_encoded_bytes().escape_ascii().to_string();
            escaped.replace('"', "x22").replace('\\', "%")
        }
    }
}

impl Search<'_> {
    /// `text` with each of the user's files included by its full path, on the same line.
    fn follow(&mut self, text: &str, beside: Option<&Path>) -> String {
        self.is_computed |= text.contains("__has_include");
        let mut followed = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            match self.follow_line(line, beside) {
                Some((path, rest)) => followed.extend(["#include \"", &path, "\"", rest]),
                None => followed.push_str(line),
            }
        }
        followed
    }

    /// The file that `line` includes, and the rest of the line.
    fn follow_line<'l>(
        &mut self,
        line: &'l str,
        beside: Option<&Path>,
    ) -> Option<(String, &'l str)> {
        let (before, directive) = line.split_once('#')?;
        let operand = directive.trim_start().strip_prefix("include")?.trim_start();
        if !before.trim().is_empty() {
            // After a comment's end it is still a directive, but the line cannot be replaced.
            self.is_computed |= before.trim_end().ends_with("*/");
            return None;
        }
        let (beside, delimited) = match operand.split_at_checked(1) {
            Some(("\"", rest)) => (beside, rest.split_once('"')),
            Some(("<", rest)) => (None, rest.split_once('>')),
            _ => (None, None),
        };
        self.is_computed |= delimited.is_none();
        let (name, rest) = delimited?;
        if self.source.headers.iter().any(|(supplied, _)| supplied == name) {
            return None;
        }
        let folders = beside.into_iter().chain(self.user_folders.iter().copied());
        let absolute = Path::new(name).is_absolute().then(|| name.into());
        let found =
            folders.map(|folder| folder.join(name)).chain(absolute).find(|path| path.is_file());
        let Some(path) = found.and_then(|path| path.canonicalize().ok()) else {
            self.needs_toolkit |= !(self.source.prelude && prelude::stands_in_for(name));
            return None;
        };
        let included_as = include_name(&path);
        if !self.files.contains(&path) {
            self.files.push(path);
        }
        Some((included_as, rest))
    }
}
