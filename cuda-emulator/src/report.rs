//! What the emulator found wrong with a program.

use std::fmt;
use std::sync::Mutex;

/// The kind of fault that a [`Report`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReportKind {
    /// An access outside an allocation, or to memory that the device may not use in that way.
    OutOfBounds,
    /// An access at an address that is not a multiple of its size.
    Misaligned,
    /// An access that is not ordered before the release of what it uses.
    UseAfterFree,
    /// Two accesses to the same bytes, one of them a write, with no ordering between them.
    /// A stream-ordered allocation counts as a write.
    Unordered,
    /// Two threads of a block use the same shared memory with no barrier between them.
    SharedMemoryRace,
    /// A read of device memory that nothing has written.
    UninitializedRead,
    /// Memory is freed twice, or a handle destroyed twice.
    DoubleFree,
    /// The host frees or destroys something before it has waited for the work that uses it.
    DestroyedInUse,
    /// A host callback calls CUDA.
    CallFromCallback,
    /// A device-side `assert` fails.
    Assert,
    /// Threads wait for each other for ever, or a warp operation's mask leaves out its own thread.
    Deadlock,
    /// A kernel traps, overflows its stack or calls what is not a function.
    Trap,
    /// Two threads of one launch use the same global memory, and nothing orders them.
    GlobalMemoryRace,
}

/// One fault in the program under test. It displays as a sentence that says what happened, and
/// where.
#[derive(Clone, Debug)]
pub struct Report {
    kind: ReportKind,
    message: Box<str>,
}

static REPORTS: Mutex<Vec<Report>> = Mutex::new(Vec::new());

impl Report {
    /// The kind of fault.
    pub fn kind(&self) -> ReportKind {
        self.kind
    }

    #[cold]
    pub(crate) fn new(kind: ReportKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// Puts the name of the call, work or thread that caused the fault before the message.
    #[cold]
    pub(crate) fn by(self, cause: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{cause}: {}", self.message))
    }

    pub(crate) fn publish(self) {
        crate::print_error(&self);
        crate::lock(&REPORTS).push(self);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = match self.kind {
            ReportKind::OutOfBounds => "out of bounds",
            ReportKind::Misaligned => "misaligned access",
            ReportKind::UseAfterFree => "use after free",
            ReportKind::Unordered => "unordered access",
            ReportKind::SharedMemoryRace => "shared-memory race",
            ReportKind::GlobalMemoryRace => "global-memory race",
            ReportKind::UninitializedRead => "uninitialised read",
            ReportKind::DoubleFree => "double free",
            ReportKind::DestroyedInUse => "destroyed in use",
            ReportKind::CallFromCallback => "call from a host callback",
            ReportKind::Assert => "assertion failed",
            ReportKind::Deadlock => "deadlock",
            ReportKind::Trap => "trap",
        };
        write!(f, "{heading}: {}", self.message)
    }
}

impl std::error::Error for Report {}

/// Removes and returns the reports made so far, by any thread, oldest first.
///
/// Queued work is checked when it runs, so synchronise first.
///
/// ```
/// # use cuda_sys::v12_9::driver::Api;
/// cuda_emulator::install();
/// let driver = Api::get()?;
/// let (mut context, mut address) = (std::ptr::null_mut(), 0);
/// // SAFETY: only locals are written, and the emulator catches the second free.
/// unsafe {
///     driver.cuInit(0)?.result()?;
///     driver.cuCtxCreate_v2(&mut context, 0, 0)?.result()?;
///     driver.cuMemAlloc_v2(&mut address, 16)?.result()?;
///     driver.cuMemFree_v2(address)?.result()?;
///     assert!(driver.cuMemFree_v2(address)?.result().is_err());
/// }
/// assert_eq!(cuda_emulator::take_reports()[0].kind(), cuda_emulator::ReportKind::DoubleFree);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn take_reports() -> Vec<Report> {
    std::mem::take(&mut crate::lock(&REPORTS))
}
