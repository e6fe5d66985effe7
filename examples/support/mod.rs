//! What the examples share: their arguments, their errors, their timing and their pictures.
#![allow(dead_code, reason = "each example uses a part")]

use std::fs::File;
use std::io::{BufWriter, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub(crate) fn exit(outcome: Outcome) -> ExitCode {
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The one argument, a count of `what` from `least` up, or else `default`.
pub(crate) fn count(what: &str, least: usize, default: usize) -> Outcome<usize> {
    let count = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => Some(default),
        [text] => text.to_str().and_then(|text| text.parse().ok()).filter(|&count| count >= least),
        _ => None,
    };
    count.ok_or_else(|| {
        format!("the only argument is the number of {what}, at least {least}").into()
    })
}

/// Runs `work`, which waits for its result, twice: the first run compiles. Prints the second's time.
pub(crate) fn timed<R>(id: &str, mut work: impl FnMut() -> cuda_safe::Result<R>) -> Outcome<R> {
    work()?;
    let (start, result) = (Instant::now(), work()?);
    println!("program.{id}\t{:.0}", start.elapsed().as_secs_f64() * 1e6);
    Ok(result)
}

pub(crate) fn check(holds: bool, otherwise: &str) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// Writes a new PNG file in the current folder. Nothing is ever overwritten.
pub(crate) fn write_picture(
    stem: &str,
    pixels: &[u8],
    [width, height]: [u32; 2],
    color: image::ColorType,
) -> Outcome<PathBuf> {
    for attempt in 1.. {
        let number = if attempt > 1 { format!("-{attempt}") } else { String::new() };
        let path = std::path::absolute(format!("{stem}{number}.png"))?;
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            file => BufWriter::new(
                file.map_err(|error| format!("cannot write in this folder: {error}"))?,
            ),
        };
        image::write_buffer_with_format(
            &mut file,
            pixels,
            width,
            height,
            color,
            image::ImageFormat::Png,
        )?;
        return Ok(file.into_inner().map(|_| path)?);
    }
    Err("every name is taken".into())
}
