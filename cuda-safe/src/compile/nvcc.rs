//! Finding nvcc, and running it.
//!
//! nvcc hands its arguments to a shell without quoting them all. So the user's names, macros and
//! code reach nvcc only in files, and whatever must be an argument is checked first.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

use super::unit::Unit;
use super::{Binary, Source, Target, decode, paths, prelude, toolkit};
use crate::error::{ensure, error};
use crate::module::{Symbols, entries_of_ptx};
use crate::{Error, ErrorKind, Result, Version};

/// The start of the names of the variables that point to a source's instances.
const INSTANCE: &str = "cuda_safe_instance_";

#[derive(Hash)]
pub(super) struct Nvcc {
    path: PathBuf,
    version: Vec<u8>,
    /// Ascending.
    pub(super) architectures: Vec<Version>,
    /// The variables through which nvcc takes further options.
    environment: [Option<OsString>; 3],
}

impl Nvcc {
    pub(super) fn find() -> Result<&'static Self> {
        static FOUND: OnceLock<Nvcc> = OnceLock::new();
        if let Some(nvcc) = FOUND.get() {
            return Ok(nvcc);
        }
        let files = match std::env::var_os("CUDA_SAFE_NVCC").filter(|path| !path.is_empty()) {
            Some(path) => vec![path.into()],
            None => {
                let named = toolkit::named_roots().map(|root| root.join("bin"));
                let usual = Path::new(toolkit::USUAL_ROOT).join("bin");
                let folders = named.chain(toolkit::listed_in("PATH")).chain([usual]);
                let name = format!("nvcc{}", std::env::consts::EXE_SUFFIX);
                folders.map(|folder| folder.join(&name)).collect()
            }
        };
        let advice = "nvcc was not found: install the CUDA toolkit, or set CUDA_SAFE_NVCC";
        // A bare file name would be searched for again on `PATH`.
        let path = Path::new(".").join(toolkit::first_of(files, advice)?);
        let ask = |question| run(Command::new(&path).arg(question)).map(|output| output.stdout);
        let (version, listed) = (ask("--version")?, ask("--list-gpu-arch")?);
        let mut architectures: Vec<_> = decode(&listed)
            .lines()
            .filter_map(|line| line.trim().strip_prefix("compute_")?.parse::<u32>().ok())
            .map(|number| Version::new(number / 10, number % 10))
            .collect();
        ensure!(
            !architectures.is_empty(),
            Unavailable,
            "{} is no working nvcc of CUDA 11.1 or later: `--list-gpu-arch` lists nothing",
            path.display()
        );
        architectures.sort_unstable();
        let environment =
            ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"].map(std::env::var_os);
        Ok(FOUND.get_or_init(|| Self { path, version, architectures, environment }))
    }

    pub(super) fn options(
        &self,
        source: &Source,
        unit: &Unit,
        target: Target,
    ) -> Result<Vec<String>> {
        let mut options = target.options(source, &self.architectures);
        options.push(if options[0].starts_with("-arch=sm") { "-cubin" } else { "-ptx" }.into());
        for option in &source.options {
            options.push(plain("the option", option, ",")?.into());
        }
        // Where includes could not be followed, nvcc must find those beside the source too.
        let beside = source.path.parent().filter(|_| !unit.is_complete);
        let folders = unit.folders.iter().map(|headers| &*headers.folder);
        for folder in beside.into_iter().chain(folders) {
            options.push(format!("-I{}", plain_path(&Path::new(".").join(folder))?));
        }
        Ok(options)
    }

    pub(super) fn compile(
        &self,
        source: &Source,
        unit: &Unit,
        options: &[String],
    ) -> Result<Binary> {
        let scratch = tempfile::tempdir().map_err(|error| Error::io("a folder for nvcc", error))?;
        let [work, include] = ["work", "include"].map(|name| scratch.path().join(name));
        let (main, output) = (work.join("main.cu"), work.join("output"));
        write_files(source, unit, &main, &include)?;
        let mut command = Command::new(&self.path);
        command.arg(format!("-I{}", plain_path(&include)?)).args(options);
        command.args(["--keep", "--keep-dir"]).arg(&work).arg("-o").arg(&output).arg(&main);
        let ran = run(&mut command)?;
        let log = decode(&[ran.stdout, ran.stderr].concat());
        ensure!(
            ran.status.success(),
            Compile,
            "{} does not compile ({}: {}):\n{}",
            unit.name,
            self.path.display(),
            ran.status,
            log.trim_end()
        );
        let image = fs::read(&output).map_err(|error| Error::io("nvcc's output", error))?;
        // When it makes a cubin, nvcc has kept the intermediate PTX.
        let kept = fs::read(main.with_extension("ptx"));
        let ptx = decode(kept.as_ref().unwrap_or(&image));
        let instances = source.instances.iter().enumerate();
        let instances = instances
            .filter_map(|(index, text)| Some((text.clone(), lowered(&ptx, index)?)))
            .collect();
        let symbols = Symbols { entries: Some(entries_of_ptx(&ptx)), instances, log };
        Ok(Binary::new(image, symbols))
    }
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| {
        let error =
            Error::io(format_args!("cannot run {}", command.get_program().display()), error);
        let message = error.to_string();
        error.reworded(ErrorKind::Unavailable, message)
    })
}

/// Returns `text` if no character in it is special to a shell. `also` lists further characters to
/// allow.
fn plain<'a>(what: &str, text: &'a str, also: &str) -> Result<&'a str> {
    let is_plain = |c: char| {
        c.is_alphanumeric()
            || "_-+=.:/".contains(c)
            || also.contains(c)
            || std::path::is_separator(c)
    };
    match text.chars().find(|&c| !is_plain(c)) {
        None => Ok(text),
        Some(c) => Err(error!(
            InvalidArgument,
            "{what} {text:?} holds {c:?}, which nvcc would hand to a shell; a macro can be given \
             with `Source::define`"
        )),
    }
}

/// Checks a path for nvcc, which puts paths in double quotes and splits them at commas.
fn plain_path(path: &Path) -> Result<String> {
    plain("the folder", &paths::ordinary(&path.to_string_lossy()), " ()@~").map(Into::into)
}

/// Writes what was gathered, so that nvcc compiles just what the cache key covers.
fn write_files(source: &Source, unit: &Unit, main: &Path, include: &Path) -> Result<()> {
    let write = |path: &Path, text: &str| {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder
            .and_then(|()| fs::write(path, text))
            .map_err(|error| Error::io(path.display(), error))
    };
    let (supplied, found) = unit.headers.split_at(source.headers.len());
    let copy_of = |index: usize| format!("cuda_safe/found/{index}.h");
    // `#line` makes messages name the original file, and includes are redirected to the copies.
    let relocated = |name: &str, text: &str| {
        let text = found.iter().enumerate().fold(text.to_owned(), |text, (index, (path, _))| {
            text.replace(&format!("#include \"{path}\""), &format!("#include <{}>", copy_of(index)))
        });
        let name = name.replace(|c: char| c.is_control() || c == '"' || c == '\\', "/");
        format!("#line 1 \"{name}\"\n{text}\n\n")
    };
    for (name, text) in prelude::additions().filter(|_| source.prelude) {
        write(&include.join(name), text)?;
    }
    for (name, text) in supplied {
        ensure!(
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_))),
            InvalidArgument,
            "for nvcc, a header's name is a relative path with no `..`, which {name:?} is not"
        );
        write(&include.join(name), &relocated(name, text))?;
    }
    for (index, (name, text)) in found.iter().enumerate() {
        write(&include.join(copy_of(index)), &relocated(name, text))?;
    }
    let mut text: String =
        source.defines.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
    text += &relocated(&unit.name, &unit.text);
    // The names must differ from those in any other source that this one may be linked with.
    let unique = super::cache::key((unit, &source.defines, &source.instances));
    for (index, expression) in source.instances.iter().enumerate() {
        text += &format!("__device__ auto {INSTANCE}{index}_{unique:x} = {expression};\n");
    }
    write(main, &text)
}

/// The symbol in `.global .u64 cuda_safe_instance_0_… = generic(symbol);`, with or without `generic`.
fn lowered(ptx: &str, index: usize) -> Option<String> {
    let name = format!("{INSTANCE}{index}_");
    let (_, value) =
        ptx.lines().filter(|line| line.contains(&name)).find_map(|line| line.split_once('='))?;
    Some(value.trim().trim_start_matches("generic(").trim_end_matches([')', ';']).into())
}
