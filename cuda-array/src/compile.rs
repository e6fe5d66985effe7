//! Compiling this crate's kernels, and keeping them for each context.

use std::hash::Hash;
use std::sync::{Arc, PoisonError, RwLock};

use cuda_safe::{Context, DeviceAttribute, Kernel, Result, Source};
use rustc_hash::FxHashMap;

/// Past this many of a kind, all are unloaded. Those still in use come back from the disk cache.
const MAX_KERNELS: usize = 4096;

/// CUDA C++ that is built into the crate, under the name that `#include` finds it by.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct File {
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
}

/// The file `$name` beside the calling one, or in its `$folder`, as `cuda_array/$name`.
macro_rules! cuda_file {
    ($name:literal $(in $folder:literal)?) => {
        $crate::compile::File {
            name: concat!("cuda_array/", $name),
            text: include_str!(concat!($($folder, "/",)? $name)),
        }
    };
}
pub(crate) use cuda_file;

/// The headers that any kernel may include.
const COMMON: &[File] = &[
    cuda_file!("types.cuh" in "fuse/kernels"),
    cuda_file!("complex_types.cuh" in "fuse/kernels"),
    cuda_file!("functions.cuh" in "fuse/kernels"),
    cuda_file!("runs.cuh" in "fuse/kernels"),
    cuda_file!("warps.cuh" in "fuse/kernels"),
];

pub(crate) fn source<'a>(
    name: &str,
    text: String,
    headers: impl IntoIterator<Item = &'a File>,
) -> Source {
    // With fused multiply-adds, an expression would round otherwise than its steps do one by one.
    let source = Source::new(text)
        .name(name)
        .minimal()
        .option("--fmad=false")
        .option("-std=c++17")
        .option("-default-device");
    COMMON.iter().chain(headers).fold(source, |source, file| source.header(file.name, file.text))
}

#[inline]
pub(crate) fn multiprocessors(context: &Context) -> Result<usize> {
    struct Count(usize);
    let count = || context.device().attribute(DeviceAttribute::MultiprocessorCount);
    Ok(context.local(|| Ok(Count(count()? as usize)))?.0)
}

struct Loaded<K>(RwLock<FxHashMap<K, Arc<Kernel>>>);

/// The kernel that `compile` has given for `key` in this context, or gives now.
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
    let kernel = Arc::new(compile()?);
    let mut loaded = loaded.write().unwrap_or_else(PoisonError::into_inner);
    let unloaded = (loaded.len() >= MAX_KERNELS).then(|| std::mem::take(&mut *loaded));
    loaded.insert(key.clone(), Arc::clone(&kernel));
    drop((loaded, unloaded));
    Ok(kernel)
}
