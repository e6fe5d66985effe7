//! The kinds of work, each of which tells whether its result is right.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use cuda_array::random::Generator;
use cuda_array::{Array, Bounds, Expr, Result, Stream, idx, ndimage};

/// What the threads have in common.
pub(crate) struct Shared {
    /// An array of one value, which a thread has left for the next one.
    parcel: Mutex<Option<(Array<i32>, i32)>>,
    tally: Array<i64>,
    tallied: AtomicI64,
}

impl Shared {
    pub(crate) fn new(gpu: &Stream) -> Result<Self> {
        Ok(Self { parcel: Mutex::default(), tally: Array::zeros(gpu, [1])?, tallied: 0.into() })
    }

    /// Drops the parcel, and tells whether the tally is right.
    pub(crate) fn settle(&self) -> Result<bool> {
        *self.parcel.lock().unwrap() = None;
        Ok(self.tally.item()? == self.tallied.load(Relaxed))
    }
}

type Work = fn(&Stream, &Shared, usize) -> Result<bool>;

fn index(gpu: &Stream, len: usize) -> Expr<i32> {
    Expr::index(gpu, [len], 0).cast()
}

pub(crate) const KINDS: &[(&str, Work)] = &[
    ("a round trip", |gpu, _, len| {
        let host: Vec<i32> = (0..len as i32 / 16).collect();
        let doubled = (Array::from_slice(gpu, [host.len()], &host)? * 2).to_vec()?;
        Ok(doubled.iter().zip(host).all(|(y, x)| *y == 2 * x))
    }),
    ("a sort", |gpu, _, len| {
        (-index(gpu, len)).sort(0)?.array_equal(index(gpu, len) + 1 - len as i32)
    }),
    ("a scan", |gpu, _, len| {
        Array::<u8>::ones(gpu, [len])?.cumsum(0).cast().array_equal(index(gpu, len) + 1)
    }),
    ("a mask", |gpu, _, len| {
        let x = index(gpu, len).eval()?;
        x.extract((&x % 3).equal(0))?.array_equal(index(gpu, len.div_ceil(3)) * 3)
    }),
    ("a draw", |gpu, _, len| {
        let drawn = Generator::new(gpu, len as u64).random::<f32>([len]);
        drawn.eval()?.array_equal(drawn)
    }),
    ("a graph", |gpu, _, len| {
        let x = index(gpu, len).eval()?;
        let (graph, ()) = gpu.capture(|| x.assign(x.flip(0)? + 1))?;
        (0..2).try_for_each(|_| gpu.replay(&graph))?;
        drop(graph);
        x.array_equal(index(gpu, len) + 2)
    }),
    ("a copy to pinned memory on a new stream", |gpu, _, len| {
        let (x, pinned) = (index(gpu, len / 64).eval()?, gpu.context().pinned(len / 64)?);
        Stream::new(gpu.context())?.copy(&x.span()?, &pinned)?;
        drop(x);
        Ok(pinned.host()?.iter().copied().eq(0..len as i32 / 64))
    }),
    ("a parcel from another stream", |gpu, shared, len| {
        let own = Array::full(gpu, [len], len as i32)?;
        let other = shared.parcel.lock().unwrap().replace((own, len as i32));
        other.map_or(Ok(true), |(array, value)| array.on(gpu)?.equal(value).all(..).item())
    }),
    ("a tally", |gpu, shared, len| {
        let tally = shared.tally.on(gpu)?;
        tally.at(Expr::index(gpu, [len / 1024 + 2], 0)).bounds(Bounds::Clip).add(1)?;
        shared.tallied.fetch_add(len as i64 / 1024 + 2, Relaxed);
        Ok(tally.item()? > len as i64 / 1024)
    }),
    ("a filter", |gpu, _, len| {
        let ramp = index(gpu, len / 16 * 16).eval()?.reshape([16, len / 16])?;
        let least = ndimage::minimum_filter(&ramp, 3, ndimage::Mode::Nearest)?;
        least.slice(idx![1.., 1..])?.array_equal(ramp.slice(idx![..-1, ..-1])?)
    }),
    #[cfg(feature = "gpu")]
    ("a product", |gpu, _, len| {
        let ones = Array::<f32>::ones(gpu, [len.isqrt() / 4; 2])?;
        ones.matmul(&ones)?.equal(ones.shape()[0] as f32).all(..).item()
    }),
    #[cfg(feature = "gpu")]
    ("a transform", |gpu, _, len| {
        // More plans than the cache holds.
        let x = (index(gpu, (len >> 22) * 4096 + 4096 * (len % 7 + 1)) % 5)
            .cast::<f32>()
            .eval()?
            .reshape([-1, 1024])?;
        Ok((cuda_array::fft::irfft(cuda_array::fft::rfft(&x)?)? - &x).abs().max(..).item()? < 1e-4)
    }),
];
