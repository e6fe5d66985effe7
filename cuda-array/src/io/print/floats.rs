//! Real and complex floats as NumPy writes them.

use super::PrintOptions;
use super::digits::{Decimal, Precision};

/// Below this, a number is written with an exponent.
const SMALL: f64 = 1e-4;

/// The elements of an array, in one notation and of one width.
pub(super) fn aligned(
    parts: &[f64],
    is_complex: bool,
    precision: Precision,
    options: &PrintOptions,
) -> Vec<String> {
    if !is_complex {
        return column(parts, "", precision, options);
    }
    let [real, imaginary] = [(0, ""), (1, "+")].map(|(first, plus)| {
        let values: Vec<_> = parts.iter().copied().skip(first).step_by(2).collect();
        column(&values, plus, precision, options)
    });
    let join = |(real, imaginary): (&String, String)| {
        let (number, padding) = imaginary.split_at(imaginary.trim_end().len());
        format!("{real}{number}j{padding}")
    };
    real.iter().zip(imaginary).map(join).collect()
}

fn column(values: &[f64], plus: &str, precision: Precision, options: &PrintOptions) -> Vec<String> {
    let finite: Vec<_> = values.iter().copied().filter(|value| value.is_finite()).collect();
    let halves = if needs_exponents(&finite, precision, options) {
        scientific(&finite, precision, options.precision)
    } else {
        finite.iter().map(|&value| positional(value, precision, options.precision)).collect()
    };
    let right = halves.iter().map(|(_, after)| after.len()).max().unwrap_or(0);
    let mut halves = halves.into_iter();
    let word = |&value: &f64| match not_finite(value, plus) {
        Some(word) => word,
        None => {
            let (before, after) = halves.next().expect("there is one for each finite value");
            format!("{}{before}.{after:right$}", sign(value, plus))
        }
    };
    let words: Vec<_> = values.iter().map(word).collect();
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// Whether the values are too large, too small or too different in size for positional notation.
fn needs_exponents(finite: &[f64], precision: Precision, options: &PrintOptions) -> bool {
    let sizes = finite.iter().map(|value| value.abs()).filter(|&size| size > 0.0);
    let Some((min, max)) = sizes.clone().reduce(f64::min).zip(sizes.reduce(f64::max)) else {
        return false;
    };
    let has_small = min < precision.round(SMALL) || precision.round(max / min) > 1000.0;
    max >= power_of_ten(precision.decimal_digits.min(8)) || has_small && !options.suppress_small
}

/// The text before and after the decimal point, in positional notation.
fn positional(value: f64, precision: Precision, max_places: usize) -> (String, String) {
    let shortest = precision.shortest(value);
    if shortest.positional_places() <= max_places {
        return shortest.split(0);
    }
    Decimal::positional(value, max_places).trimmed().split(0)
}

/// The text before and after the point for each value, in scientific notation. All get as many
/// digits as the one that needs most.
fn scientific(values: &[f64], precision: Precision, max_places: usize) -> Vec<(String, String)> {
    let shortest: Vec<_> = values.iter().map(|&value| precision.shortest(value)).collect();
    let pairs = || values.iter().copied().zip(shortest.iter().copied());
    let needed = pairs().map(|(value, shortest)| match shortest.scientific_places() {
        places if places <= max_places => shortest,
        _ => Decimal::scientific(value, max_places).trimmed(),
    });
    let (places, exponent_width) = needed.fold((0, 2), |(places, width), decimal| {
        let own_width = if decimal.exponent().abs() >= 100 { 3 } else { 2 };
        (decimal.scientific_places().max(places), own_width.max(width))
    });
    let halves = |(value, shortest): (f64, Decimal)| {
        let fits = shortest.scientific_places() == places;
        let decimal = if fits { shortest } else { Decimal::scientific(value, places) };
        let (before, after) = decimal.split(decimal.exponent());
        (before, format!("{after}e{:+01$}", decimal.exponent(), exponent_width + 1))
    };
    pairs().map(halves).collect()
}

/// A real number, or the two parts of a complex one, as Python writes a scalar.
pub(super) fn alone(parts: &[f64], precision: Precision) -> String {
    let part = |value, plus| scalar(value, plus, "", precision);
    match *parts {
        [real, imaginary] if real.to_bits() == 0 => format!("{}j", part(imaginary, "")),
        [real, imaginary] => format!("({}{}j)", part(real, ""), part(imaginary, "+")),
        _ => scalar(parts[0], "", ".0", precision),
    }
}

/// `after_whole` follows a number that has neither a fraction nor an exponent.
fn scalar(value: f64, plus: &str, after_whole: &str, precision: Precision) -> String {
    not_finite(value, plus).unwrap_or_else(|| {
        // An `f64` switches to an exponent at the same size as Python's own floats do.
        let large = power_of_ten(match precision.decimal_digits {
            15 => 16,
            digits => digits,
        });
        let is_plain = value == 0.0 || (SMALL..large).contains(&value.abs());
        let decimal = precision.shortest(value);
        let (before, after) = decimal.split(if is_plain { 0 } else { decimal.exponent() });
        let point = match after.is_empty() {
            true if is_plain => after_whole,
            true => "",
            false => ".",
        };
        let exponent =
            if is_plain { String::new() } else { format!("e{:+03}", decimal.exponent()) };
        format!("{}{before}{point}{after}{exponent}", sign(value, plus))
    })
}

fn not_finite(value: f64, plus: &str) -> Option<String> {
    if value.is_nan() {
        return Some(format!("{plus}nan"));
    }
    value.is_infinite().then(|| format!("{}inf", sign(value, plus)))
}

fn sign(value: f64, plus: &str) -> &str {
    if value.is_sign_negative() { "-" } else { plus }
}

fn power_of_ten(exponent: i32) -> f64 {
    10u64.pow(exponent as u32) as f64
}
