//! The translation unit: all the input of one compilation.

use std::path::{Path, PathBuf};

use super::includes::{Followed, Reach, follow};
use super::toolkit::{self, Headers};
use super::{Source, paths};
use crate::Result;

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
    "-use-pch",
    "--use-pch",
];
const NVCC_VARIABLES: &[&str] =
    &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH"];
/// The longest chain of headers that is followed where each is named by a macro of the one before.
const MAX_GUESSES: usize = 8;

/// Everything that the compiler is given to read.
#[derive(Clone, Hash)]
pub(super) struct Unit {
    pub(super) name: String,
    pub(super) text: String,
    /// The user's headers, by the name that they are included under.
    pub(super) headers: Vec<(String, String)>,
    /// The folders that the compiler searches itself, with their modification times.
    pub(super) folders: Vec<Headers>,
    /// Whether the other fields cover all that the result depends on, so that it can be cached.
    pub(super) is_complete: bool,
}

impl Unit {
    pub(super) fn gather(source: &Source, toolkit: &[Headers]) -> Result<Self> {
        let (toolkits, user_folders): (Vec<_>, _) = source
            .include_dirs
            .iter()
            .map(PathBuf::as_path)
            .partition(|dir| toolkit::holds_headers(dir));
        let reach = Reach { reads_files: true, folders: user_folders, ..Reach::default() };
        let mut followed = follow(source, &reach)?;

        let names_files =
            |option: &String| FILE_OPTIONS.iter().any(|flag| option.trim_start().starts_with(flag));
        let is_set =
            |variable: &&str| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
        let reads_other_files = source.options.iter().any(names_files)
            || (source.nvcc && NVCC_VARIABLES.iter().any(is_set));
        let macros = || source.defines.iter().map(|(_, value)| value).chain(&source.options);
        let has_unknown_files =
            followed.has_unknown_files || macros().any(|text| text.contains("__has_include"));
        let reads_clock = followed.reads_clock
            || macros().any(|text| text.contains("__DATE__") || text.contains("__TIME"));
        if source.nvcc && has_unknown_files {
            // nvcc is given copies of the files, and would take a copy and its original for two
            // different files. So it is left to read all the originals.
            followed = follow(source, &Reach::default())?;
        } else if !source.nvcc && (has_unknown_files || reads_other_files) {
            followed = with_converted_files(source, reach.clone(), followed);
        }

        let mut folders = Vec::new();
        if has_unknown_files {
            folders.extend(reach.folders.into_iter().map(Headers::new));
        }
        // A toolkit other than the compiler's is too large to follow, and its folder's time does
        // not show an edit, so the result cannot be cached.
        let keyed = toolkits.iter().all(|folder| toolkit.iter().any(|own| own.is_at(folder)));
        folders.extend(toolkits.into_iter().flat_map(toolkit::folders_in));
        if followed.needs_toolkit || has_unknown_files || reads_other_files {
            folders.extend_from_slice(toolkit);
        }
        Ok(Self {
            name: paths::ordinary(&source.name),
            text: followed.text,
            headers: followed.headers,
            folders,
            is_complete: keyed && !has_unknown_files && !reads_other_files && !reads_clock,
        })
    }
}

/// Also follows the includes that come from options and macros, if they lead to a file whose
/// encoding or line ends NVRTC would misread. Otherwise NVRTC is left to find those files itself,
/// which needs no guessing.
fn with_converted_files<'a>(source: &'a Source, mut reach: Reach<'a>, plain: Followed) -> Followed {
    let values = |flags: [&'static str; 2]| {
        source.options.iter().filter_map(move |option| {
            let value = flags.iter().find_map(|flag| option.trim().strip_prefix(flag))?;
            Some(value.trim_start_matches(['=', ' ']))
        })
    };
    let folders = values(["-I", "--include-path"]).map(Path::new);
    reach.late_folders = folders.filter(|folder| !toolkit::holds_headers(folder)).collect();
    reach.first_headers = values(["-include", "--pre-include"]).collect();
    reach.macros = Some(plain.macros.clone());
    // Each round may find more macros, which lead to more files.
    for _ in 0..MAX_GUESSES {
        let Ok(further) = follow(source, &reach) else { break };
        let earlier_macros = reach.macros.replace(further.macros.clone());
        if !further.has_unknown_files || earlier_macros == reach.macros {
            return if further.converted > plain.converted { further } else { plain };
        }
    }
    plain
}
