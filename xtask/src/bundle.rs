//! `cargo xtask bundle`: fills `dist/`, for a GPU machine with no Rust.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Build, ROOT_PACKAGE, list};
use crate::{execute, machine, root, wheel};

const MIB: u64 = 1 << 20;
const LIMIT: u64 = 50 * MIB;

/// Each kind of target, and its folder in `dist/`.
const KINDS: [(&str, &str); 3] = [("test", "tests"), ("bench", "benches"), ("example", "examples")];

/// What the OpenGL tests need, and a GPU machine with no display often lacks.
const EGL_LOADERS: [&str; 2] = ["libEGL.so.1", "libGLdispatch.so.0"];

pub(crate) fn run() -> Result<()> {
    let package = cargo::root_package()?;
    let skipped = list(&package["metadata"]["bundle"]["skip"]);
    let mut programs = Vec::new();
    for target in list(&package["targets"]).iter().filter(|t| !skipped.contains(&t["name"])) {
        let kind = KINDS.iter().find(|(kind, _)| target["kind"][0] == *kind);
        programs.extend(kind.zip(target["name"].as_str()));
    }
    let mut command = cargo::command("build");
    // The example `decoder` has kernels that are built ahead of time.
    command.env("CUDA_SYS_TOOLKIT", machine::set_up()?);
    command.args(["--package", ROOT_PACKAGE, "--profile=bundle", "--features=gpu"]);
    command.args(programs.iter().map(|((kind, _), name)| format!("--{kind}={name}")));
    let build = Build::run(&mut command)?;

    let dist = root().join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist).context("cannot clear dist/")?;
    }
    copy(&root().join("xtask/src/run.sh"), &dist.join("run"))?;
    for ((kind, folder), name) in programs {
        copy(&build.executable(kind, name)?, &dist.join(folder).join(name))?;
    }
    copy_folder(&root().join("tests/data"), &dist.join("data"), None)?;
    copy_folder(&root().join("benches"), &dist.join("benches"), Some(&["py"]))?;
    // CuPy's tomography runs the same kernel as ours.
    copy_folder(&root().join("examples/tomography"), &dist.join("benches"), Some(&["cu"]))?;
    copy_folder(&root().join("examples/python/tests/gpu"), &dist.join("python"), None)?;
    wheel::build(&dist.join("python"))?;
    for name in EGL_LOADERS {
        let folders =
            [&format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH), "/usr/lib64", "/usr/lib"];
        if let Some(file) = folders.iter().map(|lib| Path::new(lib).join(name)).find(|f| f.exists())
        {
            copy(&file, &dist.join("egl").join(name))?;
        }
    }

    // The programs have much code in common, which a long dictionary finds. `run` unpacks them.
    let (archive, folders) = (dist.join("programs.tar.xz"), KINDS.map(|kind| kind.1));
    execute(
        "tar",
        Command::new("tar")
            .env("XZ_OPT", "--lzma2=preset=1,dict=64MiB")
            .arg("-cJf")
            .arg(&archive)
            .arg("-C")
            .arg(&dist)
            .args(folders)
            .arg("data"),
    )?;
    folders.iter().chain(&["data"]).try_for_each(|folder| fs::remove_dir_all(dist.join(folder)))?;

    let size = archive.metadata()?.len();
    let mib = size as f64 / MIB as f64;
    ensure!(size < LIMIT, "dist/ is {mib:.1} MiB, and must stay under {} MiB", LIMIT / MIB);
    println!("{} ({mib:.1} MiB)", dist.display());
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

/// Copies a folder, if it exists: all its files, or those with one of `extensions`.
fn copy_folder(from: &Path, to: &Path, extensions: Option<&[&str]>) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        let extension = from.extension().unwrap_or_default();
        if from.is_dir() {
            copy_folder(&from, &to, extensions)?;
        } else if extensions.is_none_or(|wanted| wanted.iter().any(|wanted| extension == *wanted)) {
            copy(&from, &to)?;
        }
    }
    Ok(())
}
