//! Streams data through device buffers of a sixteenth of its size: `pipeline [ELEMENTS]`.
//!
//! Uploads, arithmetic and downloads overlap on three streams. There is no event in sight: each piece
//! of work waits for just the earlier ones that touch its memory.

mod support;

use cuda_array::{Array, Stream, idx};

const CHUNKS: usize = 64;

fn run() -> support::Outcome {
    let len = support::count("elements", 1, 1 << 28)?;
    let (up, chunk) = (Stream::on_device(0)?, len.div_ceil(CHUNKS));
    let context = up.context();
    let (compute, down) = (Stream::new(context)?, Stream::new(context)?);
    let (mut input, output) = (context.pinned::<f32>(len)?, context.pinned::<f32>(len)?);
    input.host_mut()?.iter_mut().enumerate().for_each(|(i, x)| *x = (i % 1009) as f32);
    // Two of each, so that one is copied while the other is computed with.
    let [inputs, outputs] = [(); 2].map(|()| Array::<f32>::zeros(&compute, [2, chunk]));
    let (inputs, outputs) = (inputs?, outputs?);

    support::timed("pipeline", || {
        for (i, (from, to)) in input.chunks(chunk)?.zip(output.chunks(chunk)?).enumerate() {
            let part = idx![i % 2, ..from.len()];
            let (x, y) = (inputs.slice(part)?, outputs.slice(part)?);
            up.copy(&from, &x.span()?)?;
            y.assign((x.square() + 1.0).sqrt())?;
            down.copy(&y.span()?, &to)?;
        }
        down.synchronize()
    })?;

    let (input, output) = (input.host()?, output.host()?);
    let is_right = input.iter().zip(&*output).all(|(x, y)| *y == (x * x + 1.0).sqrt());
    println!("{len} elements went through 4 buffers of {chunk}");
    support::check(is_right, "the result differs from the CPU's")
}

fn main() -> std::process::ExitCode {
    support::exit(run())
}
