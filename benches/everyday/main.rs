//! Everyday calls at everyday sizes: `everyday [--first] [--memory] [--shard=I/N] [--cases=FILE] [ID...]`.
//!
//! With `--first` it prints the time of each row's first call, which includes compiling. With
//! `--memory` it prints the MiB that are in use before the call and at its peak. A shard is every Nth row
//! from row I, so that several processes can share the work. `--cases` is for `hunt.py`: it takes the calls
//! from a file, and prints each one's fingerprint after its time.

mod families;
mod fingerprint;
mod inputs;
mod rows;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cuda_array::{Result, Stream};

use self::families::Case;
use self::fingerprint::{Call, Fingerprint};
use self::inputs::Inputs;
use self::rows::ROWS;
use self::support::{median, sample};

fn option(name: &str) -> Option<String> {
    std::env::args().find_map(|argument| argument.strip_prefix(name).map(String::from))
}

fn shard<T>(all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let given = option("--shard=").unwrap_or("0/1".into());
    let numbers = given.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    let (shard, shards) = numbers.expect("a shard is I/N");
    all.skip(shard).step_by(shards)
}

/// The time of the first call. Or else its fingerprint, and the median of up to 15 samples after it, for
/// which a short call is timed 20 at a time.
fn measure(gpu: &Stream, mut call: Call) -> Result<(f64, Option<Fingerprint>)> {
    gpu.synchronize()?;
    if option("--first").is_some() {
        return Ok((sample(gpu, 1, &mut || call(false))?, None));
    }
    let fingerprint = call(true)?;
    let mut sample = |calls| sample(gpu, calls, &mut || call(false));
    let calls = if sample(1)? < 200.0 { 20 } else { 1 };
    let (start, mut samples) = (Instant::now(), vec![sample(calls)?]);
    while samples.len() < 15 && start.elapsed() < Duration::from_millis(60) {
        samples.push(sample(calls)?);
    }
    Ok((median(samples), fingerprint))
}

/// The bytes that are in use before a call, and at its peak.
fn memory(gpu: &Stream, mut call: Call) -> Result<[usize; 2]> {
    gpu.synchronize()?;
    let pool = gpu.context().pool();
    pool.reset_peak();
    let before = pool.stats()?.in_use;
    call(false)?;
    Ok([before, pool.stats()?.peak])
}

/// The fingerprint of a row, as `everyday.py cupy --fingerprints` prints it.
fn expected(id: &str) -> Option<Fingerprint> {
    let line = include_str!("expected.tsv")
        .lines()
        .find_map(|line| line.strip_prefix(id)?.strip_prefix('\t'))?;
    let (sum, norm) = line.split_once('\t')?;
    Some(Fingerprint { sum: sum.parse().ok()?, norm: norm.parse().ok()? })
}

fn hunt(gpu: &Stream, cases: &str) {
    for line in shard(cases.lines()) {
        match Case::parse(line).and_then(|case| measure(gpu, case.prepare(&Inputs::new(gpu))?)) {
            Ok((time, Some(Fingerprint { sum, norm }))) => {
                println!("{line}\t{time:.1}\t{sum}\t{norm}")
            }
            Ok((time, None)) => support::report(line, time),
            Err(error) => eprintln!("{line}: {error}"),
        }
    }
}

fn main() -> Result<ExitCode> {
    let (gpu, mut status) = (Stream::on_device(0)?, ExitCode::SUCCESS);
    if let Some(path) = option("--cases=") {
        hunt(&gpu, &std::fs::read_to_string(path).expect("the cases can be read"));
        return Ok(status);
    }
    for (id, prepare) in shard(ROWS.iter()).filter(|row| support::wanted(row.0)) {
        if option("--memory").is_some() {
            let [before, peak] = memory(&gpu, prepare(&Inputs::new(&gpu))?)?;
            println!("{id}\t{}\t{}", before >> 20, peak >> 20);
            continue;
        }
        let measured = prepare(&Inputs::new(&gpu)).and_then(|call| measure(&gpu, call));
        let (time, got) = measured.map_err(|error| error.during(id))?;
        support::report(id, time);
        if let Some(got) = got
            && !expected(id).is_some_and(|wanted| got.agrees_with(wanted))
        {
            eprintln!("{id} is wrong: {got:?}, and not {:?}", expected(id));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
