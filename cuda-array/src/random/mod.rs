//! Random numbers that fuse into expressions, as `numpy.random.Generator` draws them.
//!
//! ```
//! use cuda_array::random::Generator;
//!
//! # let gpu = cuda_array::Stream::on_device(0)?;
//! let rng = Generator::new(&gpu, 7);
//! let (x, y) = (rng.random::<f32>([100_000]), rng.random::<f32>([100_000]));
//! let pi = 4.0 * (x.square() + y.square()).less(1.0).mean(..).item()?;  // one kernel, no memory
//! assert!((pi - std::f64::consts::PI).abs() < 0.02);
//! # Ok::<(), cuda_array::Error>(())
//! ```

mod distributions;
#[cfg(feature = "cusolver")]
mod multivariate;
mod sampling;

use cuda_safe::{Graph, Lock, LockGuard, Result, Stream};
pub use sampling::Choice;

use crate::error::ensure;
use crate::graph::Term;
use crate::kernel::{Header, header};
use crate::layout::{Layout, broadcast_shapes, checked_len};
use crate::{Array, Element, Expr};

static RANDOM: Header = header!("random.cuh");

/// A source of random arrays. It uses Philox4x32-10, with the seed as the key, and with the number
/// of the draw and the element's index as the counter.
///
/// A draw is an [`Expr`]. It has the same values each time it is evaluated, on any GPU and whatever
/// it is fused with. The values depend only on the seed, the number of earlier draws and each
/// element's row-major index. Generators with different seeds are independent. The numbers differ
/// from NumPy's, and are not suitable for cryptography.
///
/// A draw that is made in a [capture](Stream::capture) gives new values at each replay.
///
/// Parameters are scalars, or arrays that broadcast to the shape. An invalid parameter is an error
/// when the draw is evaluated. Checking an array of parameters waits for the GPU.
///
/// ```
/// # use cuda_array::random::Generator;
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let noise = Generator::new(&gpu, 7).normal(0.0f32, 1.0, [100]);
/// assert_eq!(noise.to_vec()?, noise.to_vec()?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "default_rng", alias = "Philox", alias = "Philox4x3210")]
pub struct Generator {
    stream: Stream,
    state: Lock<State>,
}

/// The number of the next draw, and the seed.
#[derive(Debug)]
enum State {
    OnHost([u64; 2]),
    /// From the first capture on, the state is in device memory, so that replays can advance it.
    OnDevice(Array<u64>),
}

impl Generator {
    /// A generator whose draws run on `stream`.
    pub fn new(stream: &Stream, seed: u64) -> Self {
        Self { stream: stream.clone(), state: Lock::new(State::OnHost([0, seed])) }
    }

    /// The stream that its draws run on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Restarts the generator as if it were new and had this seed. Captured graphs that draw from
    /// it restart too.
    ///
    /// # Errors
    /// If the generator has been used in a capture, and the stream has failed.
    pub fn seed(&self, seed: u64) -> Result<()> {
        let mut state = self.state()?;
        match &*state {
            State::OnDevice(words) => {
                words.assign(Expr::index(&self.stream, [2], 0).cast::<u64>() * seed)?
            }
            State::OnHost(_) => *state = State::OnHost([0, seed]),
        }
        Ok(())
    }

    fn state(&self) -> Result<LockGuard<'_, State>> {
        let mut state = self.state.lock()?;
        if let (State::OnHost(words), Some(_)) = (&*state, Graph::current_capture()) {
            *state = State::OnDevice(Graph::outside_capture(|| {
                Array::from_slice(&self.stream, [2], words)
            })?);
        }
        Ok(state)
    }

    /// Counts one more draw, and returns the state from before it.
    fn advance(&self) -> Result<[Expr<u64>; 2]> {
        match &mut *self.state()? {
            State::OnHost(words) => {
                let before = words.map(Expr::of);
                words[0] += 1;
                Ok(before)
            }
            State::OnDevice(words) => {
                let (before, draws) = (words.copy()?, words.slice_axis(0, 0)?);
                draws.assign(&draws + 1)?;
                Ok([before.slice_axis(0, 0)?.expr(), before.slice_axis(0, 1)?.expr()])
            }
        }
    }

    /// A draw by the named `function` of `random.cuh`, with these parameters.
    fn draw<T: Element>(
        &self,
        function: &'static str,
        shape: &[usize],
        parameters: impl IntoIterator<Item = Term>,
    ) -> Expr<T> {
        let drawn = || {
            checked_len(shape)?;
            let places = Term::indices(&self.stream, shape, &Layout::contiguous(shape).strides);
            let terms =
                [places].into_iter().chain(self.advance()?.map(|word| word.term)).chain(parameters);
            Ok(Term::call(RANDOM.callee(function), T::DTYPE, terms))
        };
        Expr::new(drawn().unwrap_or_else(Term::failed))
    }
}

/// A distribution's parameter, if it broadcasts to the shape of the draw.
fn fitted<T: Element>(parameter: Expr<T>, shape: &[usize]) -> Result<Expr<T>> {
    let own = parameter.shape()?;
    let fits = broadcast_shapes(own, shape).is_ok_and(|both| both[..] == *shape);
    ensure!(fits, "a parameter of shape {own:?} does not broadcast to {shape:?}");
    Ok(parameter)
}
