//! How a call fails.

use crate::{Report, ReportKind};
use cuda_sys::v12_9::driver::CUresult;

pub(crate) struct Failure {
    pub(crate) code: CUresult,
    /// Present where the program is at fault in a way that the real driver may not survive.
    pub(crate) report: Option<Report>,
    /// Present where the emulator is at fault, and the code does not say how.
    pub(crate) explanation: Option<Box<str>>,
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// The result codes that the emulator gives, by short names.
pub(crate) mod code {
    use super::CUresult;

    macro_rules! codes {
        ($($short:ident = $long:ident,)*) => {
            $(pub(crate) const $short: CUresult = CUresult::$long;)*
        };
    }

    codes! {
        SUCCESS = CUDA_SUCCESS,
        INVALID_VALUE = CUDA_ERROR_INVALID_VALUE,
        OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY,
        NOT_INITIALIZED = CUDA_ERROR_NOT_INITIALIZED,
        NO_DEVICE = CUDA_ERROR_NO_DEVICE,
        INVALID_DEVICE = CUDA_ERROR_INVALID_DEVICE,
        INVALID_IMAGE = CUDA_ERROR_INVALID_IMAGE,
        INVALID_CONTEXT = CUDA_ERROR_INVALID_CONTEXT,
        NO_BINARY_FOR_GPU = CUDA_ERROR_NO_BINARY_FOR_GPU,
        UNSUPPORTED_LIMIT = CUDA_ERROR_UNSUPPORTED_LIMIT,
        PEER_ACCESS_UNSUPPORTED = CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
        INVALID_PTX = CUDA_ERROR_INVALID_PTX,
        UNSUPPORTED_PTX_VERSION = CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        FILE_NOT_FOUND = CUDA_ERROR_FILE_NOT_FOUND,
        INVALID_HANDLE = CUDA_ERROR_INVALID_HANDLE,
        ILLEGAL_STATE = CUDA_ERROR_ILLEGAL_STATE,
        NOT_FOUND = CUDA_ERROR_NOT_FOUND,
        NOT_READY = CUDA_ERROR_NOT_READY,
        PEER_ACCESS_ALREADY_ENABLED = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
        PEER_ACCESS_NOT_ENABLED = CUDA_ERROR_PEER_ACCESS_NOT_ENABLED,
        CONTEXT_IS_DESTROYED = CUDA_ERROR_CONTEXT_IS_DESTROYED,
        ALREADY_REGISTERED = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
        NOT_REGISTERED = CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
        COOPERATIVE_LAUNCH_TOO_LARGE = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
        NOT_PERMITTED = CUDA_ERROR_NOT_PERMITTED,
        NOT_SUPPORTED = CUDA_ERROR_NOT_SUPPORTED,
        CAPTURE_UNSUPPORTED = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        CAPTURE_INVALIDATED = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
        CAPTURE_MERGE = CUDA_ERROR_STREAM_CAPTURE_MERGE,
        CAPTURE_UNMATCHED = CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
        CAPTURE_UNJOINED = CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
        CAPTURE_ISOLATION = CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        CAPTURE_IMPLICIT = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
        CAPTURE_WRONG_THREAD = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
        CAPTURED_EVENT = CUDA_ERROR_CAPTURED_EVENT,
        UPDATE_FAILURE = CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
        UNKNOWN = CUDA_ERROR_UNKNOWN,
    }
}

pub(crate) fn ensure(condition: bool, otherwise: CUresult) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

impl From<CUresult> for Failure {
    fn from(code: CUresult) -> Self {
        Self { code, report: None, explanation: None }
    }
}

impl From<Report> for Failure {
    fn from(report: Report) -> Self {
        let code = report.code();
        report.failing_with(code)
    }
}

impl Report {
    /// Fails the current call with `code`. Later calls fail with the report's own sticky code.
    pub(crate) fn failing_with(self, code: CUresult) -> Failure {
        Failure { code, report: Some(self), explanation: None }
    }

    /// The real driver's nearest sticky error.
    pub(crate) fn code(&self) -> CUresult {
        match self.kind() {
            ReportKind::OutOfBounds
            | ReportKind::UseAfterFree
            | ReportKind::DoubleFree
            | ReportKind::DestroyedInUse => CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
            ReportKind::Misaligned => CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
            ReportKind::Assert => CUresult::CUDA_ERROR_ASSERT,
            ReportKind::CallFromCallback => code::NOT_PERMITTED,
            ReportKind::Unordered
            | ReportKind::SharedMemoryRace
            | ReportKind::GlobalMemoryRace
            | ReportKind::UninitializedRead
            | ReportKind::Deadlock
            | ReportKind::Trap => CUresult::CUDA_ERROR_LAUNCH_FAILED,
        }
    }
}
