//! Compiled kernels on disk. Any failure here only costs a recompilation.

use std::fs::{self, File};
use std::hash::Hash;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use super::Binary;
use crate::order::lock;

/// Part of every key, so that an entry of another format is never found.
const FORMAT: u32 = 2;
const DEFAULT_MAX_BYTES: u64 = 1 << 30;
const ENTRY: &str = "kernel";
const UNFINISHED: &str = "kernel-part";

static CURRENT: LazyLock<Mutex<Option<KernelCache>>> =
    LazyLock::new(|| Mutex::new(KernelCache::from_environment()));

/// The disk cache of compiled kernels: a folder, and a limit on its size. Several processes can
/// share one cache.
///
/// ```
/// use cuda_safe::KernelCache;
///
/// let folder = std::env::temp_dir().join("my-kernels");
/// KernelCache::set_current(Some(KernelCache::new(&folder, 64 << 20)));
/// assert_eq!(KernelCache::current().unwrap().folder(), folder);
/// ```
///
/// By default the folder is `cuda-safe` in the user's cache folder, and the limit is 1 GiB. Past
/// the limit, the least recently used entries are removed. `CUDA_SAFE_CACHE_DIR` sets another
/// folder, and `CUDA_SAFE_CACHE_MIB` another limit. A limit of 0 turns the cache off, and a value
/// that is not a whole number is ignored.
///
/// Entries are code that will run, so the folder should be writable only by those you trust.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelCache {
    folder: PathBuf,
    max_bytes: u64,
}

pub(super) fn key(contents: impl Hash) -> u128 {
    let mut hasher = Xxh3Default::new();
    (FORMAT, contents).hash(&mut hasher);
    hasher.digest128()
}

fn checksum(key: u128, payload: &[u8]) -> [u8; 16] {
    (xxh3_128(payload) ^ key).to_le_bytes()
}

impl KernelCache {
    /// A cache in `folder`, which is made when the first kernel is stored.
    pub fn new(folder: impl Into<PathBuf>, max_bytes: u64) -> Self {
        Self { folder: folder.into(), max_bytes }
    }

    /// The cache that this process uses, if any.
    pub fn current() -> Option<Self> {
        lock(&CURRENT).clone()
    }

    /// Makes this process use `cache`, or none.
    pub fn set_current(cache: Option<Self>) {
        *lock(&CURRENT) = cache;
    }

    /// Where the entries are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The limit on the total size of the entries.
    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    fn from_environment() -> Option<Self> {
        let path =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = path("CUDA_SAFE_CACHE_DIR").or_else(|| {
            let caches = path(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
            Some(caches.or_else(|| Some(path("HOME")?.join(".cache")))?.join("cuda-safe"))
        })?;
        let mib = std::env::var("CUDA_SAFE_CACHE_MIB")
            .ok()
            .and_then(|mib| mib.trim().parse::<u64>().ok());
        let max_bytes = mib.map_or(DEFAULT_MAX_BYTES, |mib| mib.saturating_mul(1 << 20));
        (max_bytes > 0).then(|| Self::new(folder, max_bytes))
    }

    fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}.{ENTRY}"))
    }

    pub(super) fn find(&self, key: u128) -> Option<Binary> {
        let path = self.path(key);
        let bytes = fs::read(&path).ok()?;
        let (stored, payload) = bytes.split_first_chunk()?;
        let binary = (*stored == checksum(key, payload)).then(|| Binary::decode(payload))??;
        // The time of last use decides what is removed first.
        let _ = File::options()
            .write(true)
            .open(path)
            .and_then(|file| file.set_modified(SystemTime::now()));
        Some(binary)
    }

    pub(super) fn store(&self, key: u128, binary: &Binary) {
        static FILES: AtomicU64 = AtomicU64::new(0);
        /// Bytes that may be stored before the folder is measured again.
        static ALLOWANCE: AtomicU64 = AtomicU64::new(0);
        let payload = binary.encode();
        let unique = (std::process::id(), FILES.fetch_add(1, Relaxed), SystemTime::now());
        let unfinished = self.path(self::key(unique)).with_extension(UNFINISHED);
        let written = fs::create_dir_all(&self.folder)
            .and_then(|()| {
                fs::write(&unfinished, [&checksum(key, &payload), &payload[..]].concat())
            })
            .and_then(|()| fs::rename(&unfinished, self.path(key)));
        if written.is_err() {
            let _ = fs::remove_file(unfinished);
            return;
        }
        let spend = |left: u64| left.min(self.max_bytes / 16).checked_sub(payload.len() as u64);
        if ALLOWANCE.fetch_update(Relaxed, Relaxed, spend).is_err() {
            ALLOWANCE.store(self.max_bytes / 16, Relaxed);
            let _ = self.shrink_to(self.max_bytes - self.max_bytes / 16);
        }
    }

    /// Removes the least recently used entries until the rest fit in `max_bytes`. Also removes the
    /// partial files that dead processes left behind.
    fn shrink_to(&self, max_bytes: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.folder)?.flatten() {
            let (path, Ok(metadata)) = (file.path(), file.metadata()) else { continue };
            let age = metadata.modified()?.elapsed().unwrap_or_default();
            // The folder may be shared with the user's own files.
            let is_ours = path.file_stem().is_some_and(|stem| stem.len() == 32);
            match path.extension().filter(|_| is_ours).and_then(|extension| extension.to_str()) {
                Some(ENTRY) => {
                    // The list can take megabytes, and a shortage of those must not abort.
                    entries.try_reserve(1)?;
                    entries.push((age, metadata.len(), path));
                }
                Some(UNFINISHED) if age > Duration::from_secs(3600) => drop(fs::remove_file(path)),
                _ => {}
            }
        }
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries {
            total += bytes;
            if total > max_bytes {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
