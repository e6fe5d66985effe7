//! Following `#include` through the user's files.
//!
//! Each file is read here, once, and handed to the compiler from memory under its full path. So the
//! cache key covers exactly what is compiled, and a header may use any encoding and line ends that
//! the main file may. Preprocessor conditions are not evaluated, so a header under `#if 0` is read
//! too.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::namespace::{self, Namespace};
use super::paths::include_name;
use super::tokens::{self, Edit, Text, Token, directive};
use super::{Source, cache, decode, prelude, read};
use crate::Result;
use crate::error::ensure;

/// More headers than the largest template libraries have.
const MAX_FILES: usize = 20_000;
/// A text needs to be scanned only up to the last occurrence of one of these words.
const FILE_WORDS: [&str; 3] = ["include", "import", "embed"];

/// Each macro, with those of its values that could be a header's name or could expand to one.
pub(super) type Macros = BTreeMap<String, BTreeSet<String>>;

/// Where to look for files.
#[derive(Clone, Default)]
pub(super) struct Reach<'a> {
    /// Whether to read files at all. If not, the compiler finds and reads them itself.
    pub(super) reads_files: bool,
    pub(super) folders: Vec<&'a Path>,
    /// The folders of `-I` options, which are searched after the prelude.
    pub(super) late_folders: Vec<&'a Path>,
    /// The headers of `--pre-include` options.
    pub(super) first_headers: Vec<&'a str>,
    /// The known macros. If given, each header that `#include MACRO` could mean is supplied under
    /// the name that the macro would expand to.
    pub(super) macros: Option<Macros>,
}

/// A source and its headers, which include each other by their full paths.
#[derive(Default)]
pub(super) struct Followed {
    pub(super) text: String,
    /// Names and texts: those that the source supplies, and then those that were found.
    pub(super) headers: Vec<(String, String)>,
    pub(super) needs_toolkit: bool,
    /// Whether the compiler may read a file that is not among the headers.
    pub(super) has_unknown_files: bool,
    pub(super) reads_clock: bool,
    /// How many files NVRTC would misread from disk, for their encoding or their line ends.
    pub(super) converted: usize,
    pub(super) macros: Macros,
}

/// The location of a text, which decides how its includes are resolved.
#[derive(Clone, Default)]
struct Place {
    /// The folders that `#include "…"` tries first.
    beside: Vec<PathBuf>,
    file: Option<PathBuf>,
    /// An index into the search's namespaces.
    namespace: Option<usize>,
}

struct Search<'a> {
    source: &'a Source,
    reach: &'a Reach<'a>,
    namespaces: Vec<Namespace<'a>>,
    /// The names of the headers that were supplied, found or made.
    named: HashSet<String>,
    /// The header names that macros may expand to, each with its file. The file is `None` if it
    /// depends on where the `#include` is.
    guesses: BTreeMap<String, Option<String>>,
    unread: VecDeque<(String, PathBuf, Option<usize>)>,
    followed: Followed,
}

pub(super) fn follow(source: &Source, reach: &Reach<'_>) -> Result<Followed> {
    let mut search = Search {
        source,
        reach,
        namespaces: source.namespaces.iter().map(|(_, name)| Namespace::new(name)).collect(),
        named: source.headers.iter().map(|(name, _)| name.clone()).collect(),
        guesses: BTreeMap::new(),
        unread: VecDeque::new(),
        followed: Followed::default(),
    };
    source.defines.iter().for_each(|(name, value)| search.note_macro(name, value));
    let beside: Vec<_> = source.path.parent().map(PathBuf::from).into_iter().collect();
    let text = search.follow(&source.text, &Place { beside: beside.clone(), ..Place::default() });
    let here = Place { beside: vec![PathBuf::new()], ..Place::default() };
    reach.first_headers.iter().for_each(|name| search.guess((name, true), &here));
    let namespace_of = |name: &str| source.namespaces.iter().position(|(header, _)| header == name);
    let mut headers = Vec::new();
    for (name, text) in &source.headers {
        // NVRTC takes the header's name for a path, and would look beside that.
        let beside = beside.iter().cloned().chain(Path::new(name).parent().map(PathBuf::from));
        let place = Place { beside: beside.collect(), file: None, namespace: namespace_of(name) };
        headers.push((name.clone(), search.follow(text, &place)));
    }
    while let Some((name, path, namespace)) = search.unread.pop_front() {
        ensure!(
            search.named.len() <= MAX_FILES,
            InvalidArgument,
            "{} includes over {MAX_FILES} files",
            source.name
        );
        let bytes = read(&path)?;
        let text = decode(&bytes);
        let is_plain = String::from_utf8_lossy(&bytes).replace("\r\n", "\n") == text;
        search.followed.converted += usize::from(!is_plain);
        let beside = path.parent().map(PathBuf::from).into_iter().collect();
        headers.push((name, search.follow(&text, &Place { beside, file: Some(path), namespace })));
    }
    for (name, text) in &mut headers[..source.headers.len()] {
        if let Some(index) = namespace_of(name) {
            *text = search.namespaces[index].enclose(text, source.prelude);
        }
    }
    headers.append(&mut search.followed.headers);
    let guesses = search.guesses.into_iter().filter(|(name, _)| !search.named.contains(name));
    headers
        .extend(guesses.filter_map(|(name, file)| Some((name, format!("#include {}\n", file?)))));
    Ok(Followed { text, headers, ..search.followed })
}

/// The name in `"name"` or `<name>`, and whether it was in quotes.
fn header_name(token: &str) -> Option<(&str, bool)> {
    let quoted = token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let bracketed = || token.strip_prefix('<')?.strip_suffix('>');
    Some((quoted.or_else(bracketed)?, quoted.is_some()))
}

impl Search<'_> {
    /// `text` with each `#include` of a user's file rewritten to the file's full path. Line numbers
    /// do not change.
    fn follow(&mut self, text: &str, place: &Place) -> String {
        let text = Text::new(text);
        let joined = &*text.joined;
        self.followed.reads_clock |= joined.contains("__DATE__") || joined.contains("__TIME");
        self.followed.has_unknown_files |= text.is_ambiguous();
        let last_word = || FILE_WORDS.iter().filter_map(|word| joined.rfind(word)).max();
        let is_read_whole = place.file.is_some() || place.namespace.is_some();
        let end = if is_read_whole { joined.len() } else { last_word().unwrap_or(0) };
        let lines: Vec<_> = text.lines().take_while(|line| line[0].start <= end).collect();
        let (mut edits, mut code, mut is_included_once) = (Vec::new(), Vec::new(), false);
        if let Some(index) = place.namespace {
            code = tokens::code(&lines);
            edits = self.namespaces[index].admit(&lines, &code);
        }
        for line in &lines {
            self.followed.has_unknown_files |= may_hide_include(&text, line);
            match directive(line) {
                Some((word @ ("include" | "include_next"), operands)) => {
                    let is_nested = namespace::is_nested(&code, line[0].start);
                    let name = self.include(operands, word == "include_next", place, is_nested);
                    let range = line[0].start..line[line.len() - 1].end();
                    edits.extend(name.map(|name| (range, format!("#include {name}"))));
                }
                Some(("if" | "elif", operands)) => self.condition(operands, place, &mut edits),
                Some(("define", [name, value @ ..])) => {
                    let is_test = |token: &Token<'_>| token.text.starts_with("__has_include");
                    self.followed.has_unknown_files |= value.iter().any(is_test);
                    if let (Some(first), Some(last)) = (value.first(), value.last()) {
                        self.note_macro(name.text, &joined[first.start..last.end()]);
                    }
                }
                Some(("pragma", [what])) => is_included_once |= what.text == "once",
                Some(("import" | "embed", _)) => self.followed.has_unknown_files = true,
                _ => {}
            }
        }
        let edited = text.edited(edits);
        match place.file.as_ref().filter(|_| is_included_once) {
            // Links can give one file several names. The compiler cannot tell that two headers in
            // memory are the same file, so `#pragma once` needs an include guard.
            Some(file) => {
                let key = cache::key((file.canonicalize().ok(), place.namespace));
                let guard = format!("CUDA_SAFE_ONCE_{key:x}");
                format!("#ifndef {guard}\n#define {guard}\n#line 1\n{edited}\n\n#endif\n")
            }
            None => edited,
        }
    }

    fn note_macro(&mut self, name: &str, value: &str) {
        if header_name(value).is_some() || !value.contains(' ') {
            self.followed.macros.entry(name.into()).or_default().insert(value.into());
        }
    }

    /// Queues the file to be read, and returns the `#include` operand that refers to it.
    fn enqueue(&mut self, path: PathBuf, namespace: Option<usize>) -> String {
        let mut name = include_name(&path);
        if let Some(index) = namespace {
            name = format!("{name} (in {})", self.namespaces[index].name);
        }
        if self.named.insert(name.clone()) {
            self.unread.push_back((name.clone(), path, namespace));
        }
        format!("\"{name}\"")
    }

    /// Supplies a header under the name that the compiler may ask for. A wrong guess goes unused.
    fn guess(&mut self, header: (&str, bool), place: &Place) {
        if let Some(path) = self.find(header, false, place).filter(|_| !self.is_in_memory(header.0))
        {
            let file = Some(self.enqueue(path, None));
            let known = self.guesses.entry(header.0.into()).or_insert_with(|| file.clone());
            known.take_if(|known| Some(&*known) != file.as_ref());
        }
    }

    /// Guesses which headers the macros in `operands` expand to, including macro arguments that
    /// become a string.
    fn guess_expansions(&mut self, operands: &[Token<'_>], place: &Place) {
        let Some(macros) = &self.reach.macros else { return };
        let written: String = operands.iter().map(|token| token.text).collect();
        let (mut pending, mut seen) = (vec![&*written], HashSet::new());
        while let Some(text) = pending.pop() {
            for part in text.split(['(', ',', ')']).filter(|&part| seen.insert(part)) {
                self.guess(header_name(part).unwrap_or((part, true)), place);
                pending.extend(macros.get(part).into_iter().flatten().map(String::as_str));
            }
        }
    }

    /// The operand that an `#include` should have in place of `operands`.
    fn include(
        &mut self,
        operands: &[Token<'_>],
        is_next: bool,
        place: &Place,
        is_nested: bool,
    ) -> Option<String> {
        let written = operands.iter().map(|token| token.text).collect::<Vec<_>>().join(" ");
        let literal = operands.first().and_then(|operand| header_name(operand.text));
        // Only a file has a position in the search order, from which `#include_next` continues.
        self.followed.has_unknown_files |= literal.is_none() || (is_next && place.file.is_none());
        match literal.map(|header| self.find(header, is_next, place)) {
            Some(Some(path)) => return Some(self.enqueue(path, place.namespace)),
            Some(None) => {}
            None => self.guess_expansions(operands, place),
        }
        // The user's folders have been searched, so the next header is the first that the compiler
        // finds.
        let next = literal.filter(|_| is_next && place.file.is_some());
        let next = next.map(|(name, _)| format!("<{name}>"));
        let Some(index) = place.namespace.filter(|_| !is_nested) else { return next };
        let text = self.namespaces[index].include_outside(&next.unwrap_or(written));
        let name = format!("cuda_safe/outside/{:x}", cache::key(&text));
        if self.named.insert(name.clone()) {
            self.followed.headers.push((name.clone(), text));
        }
        Some(format!("\"{name}\""))
    }

    /// Answers each `__has_include` of a header that the compiler gets from memory.
    fn condition(&mut self, tokens: &[Token<'_>], place: &Place, edits: &mut Vec<Edit>) {
        for (index, test) in tokens.iter().enumerate() {
            let is_called = tokens.get(index + 1).is_some_and(|next| next.text == "(");
            if !is_called || !test.text.starts_with("__has_") {
                continue;
            }
            let operand = match tokens[index + 2..] {
                [operand, close, ..] if close.text == ")" => {
                    header_name(operand.text).zip(Some(close))
                }
                _ => None,
            };
            match (test.text, operand) {
                ("__has_include", Some((header, close))) => {
                    let exists =
                        self.find(header, false, place).is_some() || self.is_in_memory(header.0);
                    edits.extend(exists.then(|| (test.start..close.end(), "1".into())));
                }
                ("__has_include" | "__has_include_next" | "__has_embed", _) => {
                    self.followed.has_unknown_files = true;
                }
                _ => {}
            }
        }
    }

    fn is_supplied(&self, name: &str) -> bool {
        self.source.headers.iter().any(|(supplied, _)| supplied == name)
    }

    fn is_in_memory(&self, name: &str) -> bool {
        let has_prelude = self.source.prelude && !self.source.nvcc;
        self.is_supplied(name) || (has_prelude && prelude::stands_in_for(name))
    }

    /// The user's file that a header's name means at `place`.
    fn find(
        &mut self,
        (name, is_quoted): (&str, bool),
        is_next: bool,
        place: &Place,
    ) -> Option<PathBuf> {
        if self.is_supplied(name) && !is_next {
            return None;
        }
        let Reach { reads_files, folders, late_folders, .. } = self.reach;
        let is_stand_in = self.is_in_memory(name);
        let mut folders: Vec<_> =
            folders.iter().chain(late_folders.iter().filter(|_| !is_stand_in)).copied().collect();
        if let Some(file) = place.file.as_ref().filter(|_| is_next) {
            let is_own = |folder: &&Path| identity(&folder.join(name)).as_ref() == Some(file);
            let holds = |folder: &&Path| folder.canonicalize().is_ok_and(|f| file.starts_with(f));
            let own = folders.iter().position(is_own).or_else(|| folders.iter().position(holds));
            folders.drain(..own.map_or(0, |own| own + 1));
        }
        let beside = place.beside.iter().filter(|_| is_quoted && !is_next).map(PathBuf::as_path);
        let absolute = Path::new(name).is_absolute().then(|| name.into());
        let mut paths = beside.chain(folders).map(|folder| folder.join(name)).chain(absolute);
        let found = paths.find(|path| path.metadata().is_ok_and(|metadata| !metadata.is_dir()));
        let file =
            found.as_deref().filter(|path| *reads_files && path.is_file()).and_then(identity);
        self.followed.has_unknown_files |= found.is_some() && file.is_none();
        self.followed.needs_toolkit |= found.is_none() && !is_stand_in;
        file
    }
}

/// The full path of a file. A symbolic link is not resolved, since the file's own includes are
/// looked for beside the link.
fn identity(path: &Path) -> Option<PathBuf> {
    let folder = Path::new(".").join(path.parent()?).canonicalize().ok()?;
    Some(folder.join(path.file_name()?))
}

/// Whether some compiler could see an `#include` in `line` where this scanner sees none. That can
/// happen in a raw string, which old C++ standards lack, or after a comment that began on an
/// earlier line.
fn may_hide_include(text: &Text<'_>, line: &[Token<'_>]) -> bool {
    let is_doubtful = |&token: &Token<'_>| {
        let is_raw_string = token.text.ends_with('"') && !token.text.starts_with('"');
        is_raw_string && (token.text.contains("include") || text.has_splice_in(token))
    };
    let is_include = |pair: &[Token<'_>]| pair[0].is_hash() && pair[1].text.starts_with("include");
    line.iter().any(is_doubtful) || line[1..].windows(2).any(is_include)
}
