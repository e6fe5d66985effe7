//! Compiling this crate's kernels, and keeping them for each context.

use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use cuda_safe::{Context, DeviceAttribute, Kernel, Result, Source};
use rustc_hash::FxHashMap;

use super::{Header, header};

/// When a context has this many kernels of one kind, all are unloaded. Those that are still in use
/// come back from the disk cache.
const MAX_KERNELS: usize = 4096;

/// The headers that any kernel may include.
static COMMON: &[Header] = &[
    header!("types.cuh" in "headers"),
    header!("complex_types.cuh" in "headers"),
    header!("functions.cuh" in "headers"),
    header!("root.cuh" in "headers"),
    header!("scaled.cuh" in "headers"),
    header!("runs.cuh" in "headers"),
    header!("warps.cuh" in "headers"),
    header!("keys.cuh" in "headers"),
    header!("report.cuh" in "headers"),
];

/// What the array code of one context has compiled and planned so far.
///
/// ```
/// # use cuda_array::{Array, Compilations};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let before = Compilations::of(gpu.context())?;
/// for len in 1..50 {
///     Array::<f32>::ones(&gpu, [len, 3])?.cos().eval()?;
/// }
/// let after = Compilations::of(gpu.context())?;
/// assert_eq!(after.kernels - before.kernels, 1);
/// println!("it took {:?}", after.time - before.time);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compilations {
    /// How many kernels have been compiled, or else taken from the disk cache.
    pub kernels: u64,
    /// The time spent on those kernels. Kernels that were compiled in parallel each count their own
    /// time.
    pub time: Duration,
    /// How many launches of expressions have been planned. A launch that differs from an earlier
    /// one only in its addresses and scalars reuses the plan, so this count stays the same in a
    /// loop.
    pub plans: u64,
}

impl Compilations {
    /// The counts of `context` now.
    ///
    /// # Errors
    /// If called in a host callback.
    pub fn of(context: &Context) -> Result<Self> {
        Self::update(context, |counts| *counts)
    }

    fn update<R>(context: &Context, change: impl FnOnce(&mut Self) -> R) -> Result<R> {
        let counts = context.local(|| Ok(Mutex::<Self>::default()))?;
        Ok(change(&mut counts.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

pub(crate) fn count_plan(context: &Context) -> Result<()> {
    Compilations::update(context, |counts| counts.plans += 1)
}

pub(crate) fn source(
    name: &str,
    text: String,
    headers: impl IntoIterator<Item = &'static Header>,
) -> Source {
    let mut all = Vec::new();
    COMMON.iter().chain(headers).for_each(|header| header.add_to(&mut all));
    // Of two different headers with the same name, one would silently replace the other.
    let is_ambiguous =
        |file: &&&Header| all.iter().any(|other| other.name == file.name && other != *file);
    let text = match all.iter().find(is_ambiguous) {
        Some(file) => format!("#error two different headers have the name {:?}\n", file.name),
        None => text,
    };
    // With fused multiply-adds, an expression would round differently from its steps run one by
    // one.
    let source = Source::new(text)
        .name(name)
        .minimal()
        .option("--fmad=false")
        .option("-std=c++17")
        .option("-default-device");
    all.into_iter().fold(source, |source, file| source.header(file.name, file.text))
}

/// The most shared memory that a block can ask for, in bytes.
pub(crate) fn shared_memory(context: &Context) -> Result<usize> {
    struct Bytes(usize);
    let most = || context.device().attribute(DeviceAttribute::MaxSharedMemoryPerBlockOptin);
    Ok(context.local(|| Ok(Bytes(most()? as usize)))?.0)
}

#[inline]
pub(crate) fn multiprocessors(context: &Context) -> Result<usize> {
    struct Count(usize);
    let count = || context.device().attribute(DeviceAttribute::MultiprocessorCount);
    Ok(context.local(|| Ok(Count(count()? as usize)))?.0)
}

struct Loaded<K>(RwLock<FxHashMap<K, Arc<Kernel>>>);

pub(crate) fn is_loaded<K: Eq + Hash + Send + Sync + 'static>(
    context: &Context,
    key: &K,
) -> Result<bool> {
    let Loaded(loaded) = context.local(|| Ok(Loaded::<K>(RwLock::default())))?;
    Ok(loaded.read().unwrap_or_else(PoisonError::into_inner).contains_key(key))
}

/// Calls `compile` with each of `jobs`, on as many threads as there are cores.
pub(crate) fn side_by_side<J: Sync>(jobs: &[J], compile: impl Fn(&J) + Sync) {
    let (cores, next) =
        (std::thread::available_parallelism().map_or(1, usize::from), AtomicUsize::new(0));
    let work = || std::iter::from_fn(|| jobs.get(next.fetch_add(1, Relaxed))).for_each(&compile);
    std::thread::scope(|scope| {
        for _ in 1..jobs.len().min(cores) {
            // If a thread cannot start, the others take over its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

/// The kernel that is cached under `key` in this context. Calls `compile` if there is none yet.
#[inline]
pub(crate) fn cached<K: Clone + Eq + Hash + Send + Sync + 'static>(
    context: &Context,
    key: &K,
    compile: impl FnOnce() -> Result<Kernel>,
) -> Result<Arc<Kernel>> {
    let Loaded(loaded) = context.local(|| Ok(Loaded::<K>(RwLock::default())))?;
    if let Some(kernel) = loaded.read().unwrap_or_else(PoisonError::into_inner).get(key) {
        return Ok(Arc::clone(kernel));
    }
    let start = Instant::now();
    let kernel = Arc::new(compile()?);
    let mut loaded = loaded.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(first) = loaded.get(key).cloned() {
        // Another thread compiled it, and this one only waited for the disk cache.
        drop(loaded);
        return Ok(first);
    }
    let unloaded = (loaded.len() >= MAX_KERNELS).then(|| std::mem::take(&mut *loaded));
    loaded.insert(key.clone(), Arc::clone(&kernel));
    drop((loaded, unloaded));
    Compilations::update(context, |counts| {
        counts.kernels += 1;
        counts.time += start.elapsed();
    })?;
    Ok(kernel)
}
