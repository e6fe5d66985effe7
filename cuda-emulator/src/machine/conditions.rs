//! The values that graphs' conditional nodes test, which kernels set by their handles.

use crate::{Report, ReportKind, lock};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static VALUES: Mutex<BTreeMap<u64, u32>> = Mutex::new(BTreeMap::new());

pub(crate) struct Condition {
    pub(crate) handle: u64,
    /// The value that each launch of the graph resets the condition to.
    default: Option<u32>,
}

impl Condition {
    pub(crate) fn new(default: Option<u32>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let handle = NEXT.fetch_add(1, Relaxed);
        lock(&VALUES).insert(handle, 0);
        Self { handle, default }
    }

    pub(crate) fn holds(&self) -> bool {
        lock(&VALUES)[&self.handle] != 0
    }

    pub(crate) fn reset(&self) {
        lock(&VALUES).extend(self.default.map(|value| (self.handle, value)));
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        lock(&VALUES).remove(&self.handle);
    }
}

pub(super) fn set(handle: u64, value: u32) -> Result<(), Report> {
    lock(&VALUES).get_mut(&handle).map(|own| *own = value).ok_or_else(|| {
        let message = format_args!("sets {handle:#x}, which is no condition of a live graph");
        Report::new(ReportKind::UseAfterFree, message)
    })
}
