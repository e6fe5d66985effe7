//! The names and descriptions of errors.

use super::pointers::Out;
use crate::driver::{Failure, Locked, Outcome, code};
use cuda_sys::v12_9::driver::CUresult;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

thread_local! {
    /// The explanation of the thread's last failed call, if that call had one.
    static EXPLANATION: Cell<Option<(CUresult, *const c_char)>> = const { Cell::new(None) };
}

/// A C string that lasts for ever.
fn intern(text: &str) -> *const c_char {
    static TEXTS: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let (text, mut texts) = (CString::new(text).unwrap_or_default(), crate::lock(&TEXTS));
    texts.insert(text.clone());
    texts.get(&text).expect("it was just inserted").as_ptr()
}

/// The failure of a call that a real GPU supports and the emulator does not.
pub(super) fn not_supported(explanation: String) -> Failure {
    Failure { explanation: Some(explanation.into()), ..code::NOT_SUPPORTED.into() }
}

/// Prints a failure's explanation, and makes it the description of the failure's code until the
/// thread's next failure. A wrapper that only calls `cuGetErrorString` then shows the explanation
/// too.
pub(super) fn explain(failure: &Failure) {
    let explanation = failure.explanation.as_deref().inspect(|text| crate::print_error(text));
    EXPLANATION.set(explanation.map(|text| (failure.code, intern(text))));
}

fn in_words(name: &str) -> String {
    match name.strip_prefix("CUDA_ERROR_") {
        Some("ASSERT") => "device-side assert triggered".into(),
        Some(rest) => rest.replace('_', " ").to_lowercase(),
        None => "no error".into(),
    }
}

calls!(
    fn cuGetErrorName(_: &mut Locked, error: CUresult, name: Out<*const c_char>) -> Outcome {
        name.set(std::ptr::null())?;
        name.set(intern(error.name().ok_or(code::INVALID_VALUE)?))
    }

    fn cuGetErrorString(_: &mut Locked, error: CUresult, text: Out<*const c_char>) -> Outcome {
        text.set(std::ptr::null())?;
        text.set(match EXPLANATION.get() {
            Some((code, explanation)) if code == error => explanation,
            _ => intern(&in_words(error.name().ok_or(code::INVALID_VALUE)?)),
        })
    }
);
