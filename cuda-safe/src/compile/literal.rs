//! Rust's numbers as C++ writes them.

use std::any::type_name;
use std::fmt::Display;

/// A C++ constant with the same value if `value` is a number, and otherwise its `Display` text.
pub(super) fn literal<T: Display>(value: T) -> String {
    let text = value.to_string();
    // The innermost name, so that references and wrappers such as `NonZero<u64>` count too.
    let name = type_name::<T>().trim_end_matches('>').rsplit(['&', ' ', ':', '<']).next();
    let number = match name.unwrap_or_default() {
        "f64" => text.parse().ok().map(|value: f64| float(value, format!("{value:?}"), "")),
        "f32" | "f16" | "bf16" => {
            text.parse().ok().map(|value: f32| float(value.into(), format!("{value:?}"), "f"))
        }
        "i32" if text.parse() == Ok(i32::MIN) => Some(format!("({} - 1)", i32::MIN + 1)),
        "i64" | "u64" | "isize" | "usize" | "i128" | "u128" => integer(&text),
        _ => None,
    };
    number.unwrap_or(text)
}

/// A C++ float constant. `digits` must have a point or an exponent.
fn float(value: f64, digits: String, suffix: &str) -> String {
    if value.is_nan() {
        // Without the reference, the compiler takes two copies of the quotient to be equal.
        let cpp = if suffix.is_empty() { "double" } else { "float" };
        format!("(({cpp})static_cast<const {cpp}&>(-(0.0{suffix} / 0.0{suffix})))")
    } else if value.is_infinite() {
        format!("({:?}{suffix} / 0.0{suffix})", value.signum())
    } else {
        digits + suffix
    }
}

/// A C++ constant for an integer that bare digits cannot express. Other integers give `None` and
/// stay bare, so that `##` can paste them.
fn integer(text: &str) -> Option<String> {
    let wide = |bits: u128, cpp| {
        format!("(({cpp})((unsigned __int128){}ULL << 64 | {}ULL))", bits >> 64, bits as u64)
    };
    match text.parse::<i128>() {
        Ok(value) if value == i128::from(i64::MIN) => Some(format!("({}LL - 1)", value + 1)),
        Ok(value) if i64::try_from(value).is_ok() => None,
        Ok(value) if u64::try_from(value).is_ok() => Some(format!("{value}ULL")),
        Ok(value) => Some(wide(value as u128, "__int128")),
        Err(_) => text.parse().ok().map(|value| wide(value, "unsigned __int128")),
    }
}
