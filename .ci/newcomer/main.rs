//! A new user's first program: a kernel of their own, and an array expression.

use cuda_array::Array;
use cuda_safe::{Installation, Launch, Module, Result, Stream, sys::Library};

fn main() -> Result<()> {
    let gpu = Stream::on_device(0)?;
    let source = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }";
    let twice = Module::compile(gpu.context(), source)?.kernel("twice")?;
    let mut x = Array::from_slice(&gpu, [3], &[3.0f32, 1.0, 2.0])?;
    // SAFETY: there is a thread for each element.
    unsafe { gpu.launch(&twice, Launch::new(1, 3), (&mut x,)) }?;
    assert_eq!((&x + 1.0).sort(0)?.cumsum(0).to_vec()?, [3.0, 8.0, 15.0]);
    println!("right, with {}", Installation::find(Library::Nvrtc)?.path().display());
    Ok(())
}
