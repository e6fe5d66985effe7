//! Kernels' C++ names: finding a kernel by its plain name, and reading its parameters' types.

use cpp_demangle::{DemangleOptions, Symbol};

use crate::Result;
use crate::error::error;

/// How many kernels an error lists.
const MAX_LISTED: usize = 20;

/// The name of a template that is instantiated with a kernel's type, so that the instance's mangled
/// symbol reveals the parameters of an `extern "C"` kernel.
pub(crate) const SIGNATURE: &str = "cuda_safe_signature";

/// The expression that names the instance of [`SIGNATURE`] for a kernel.
pub(crate) fn signature_expression(kernel: &str) -> String {
    format!("&{SIGNATURE}<decltype(::{kernel})>")
}

/// A parameter list such as `(float*, int)`, from the symbol of an instance of [`SIGNATURE`].
pub(super) fn parameter_list(symbol: &str) -> Option<String> {
    let instance = signature(symbol)?;
    let function = instance.strip_prefix(SIGNATURE)?.rsplit_once('>')?.0;
    Some(function.get(function.find('(')?..=function.rfind(')')?)?.into())
}

/// Whether two names are equal apart from white space.
pub(super) fn same(a: &str, b: &str) -> bool {
    a.split_whitespace().flat_map(str::chars).eq(b.split_whitespace().flat_map(str::chars))
}

/// The symbol as C++ would write it, such as `ns::scale<float>(float*, int)`.
pub(super) fn signature(symbol: &str) -> Option<String> {
    // A plain name such as `f` would be read as a type.
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol.as_bytes()).ok())??;
    parsed.demangle_with_options(&DemangleOptions::new().no_return_type()).ok()
}

/// Cuts `text` at each `separator` that is outside all brackets.
fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let at_separator = |c: char| {
        let outside = depth == 0;
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c));
        outside && c == separator
    };
    text.split(at_separator).collect()
}

/// A signature's name, and its parameters' types.
pub(super) fn split(signature: &str) -> Option<(&str, Vec<&str>)> {
    let list = split_outside_brackets(signature, '(').pop()?;
    let name = signature.strip_suffix(list)?.strip_suffix('(')?;
    let types = split_outside_brackets(list.strip_suffix(')')?, ',');
    Some((name, types.into_iter().map(str::trim).filter(|cpp| !cpp.is_empty()).collect()))
}

/// How closely `name` matches a kernel's symbol: 0 is an exact match, and `None` is no match.
fn distance(name: &str, symbol: &str) -> Option<usize> {
    let Some(signature) = signature(symbol) else { return (name == symbol).then_some(0) };
    let qualified = split(&signature)?.0;
    let unqualified = split_outside_brackets(qualified, ':').pop()?;
    let [template, bare] =
        [qualified, unqualified].map(|name| split_outside_brackets(name, '<')[0]);
    [symbol, &signature, qualified, unqualified, template, bare]
        .iter()
        .position(|form| same(form, name))
}

/// The one symbol that `name` describes best.
pub(super) fn find<'a>(name: &str, symbols: &[&'a str]) -> Result<&'a str> {
    if let Some(exact) = symbols.iter().find(|&&symbol| symbol == name) {
        return Ok(exact);
    }
    let scored: Vec<_> = symbols.iter().filter_map(|&s| Some((distance(name, s)?, s))).collect();
    let best = scored.iter().map(|score| score.0).min();
    let closest: Vec<_> =
        scored.iter().filter(|score| Some(score.0) == best).map(|score| score.1).collect();
    match closest[..] {
        [only] => Ok(only),
        [] if symbols.is_empty() => Err(error!(
            NotFound,
            "the module has no kernel `{name}`, nor any other; a template needs `Source::instance`"
        )),
        [] => Err(error!(NotFound, "the module has no kernel `{name}`; it has {}", list(symbols))),
        _ => {
            Err(error!(InvalidArgument, "`{name}` is ambiguous: ask for one of {}", list(&closest)))
        }
    }
}

fn list(symbols: &[&str]) -> String {
    let shown = symbols.iter().take(MAX_LISTED);
    let mut names: Vec<_> =
        shown.map(|&s| format!("`{}`", signature(s).unwrap_or(s.into()))).collect();
    if symbols.len() > MAX_LISTED {
        names.push(format!("and {} more", symbols.len() - MAX_LISTED));
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_split_outside_brackets() {
        let signature =
            "(anonymous namespace)::f<A<1, 2>>(A<1, 2> const*, void (*)(int, int), int)";
        let types = vec!["A<1, 2> const*", "void (*)(int, int)", "int"];
        assert_eq!(split(signature), Some(("(anonymous namespace)::f<A<1, 2>>", types)));
        assert_eq!(split("g()"), Some(("g", vec![])));
    }

    #[test]
    fn the_closest_name_wins() {
        let symbols = ["_Z1fPf", "_ZN2ns1fEPi", "_Z1gIfEvPT_", "_Z1gIiEvPT_", "plain"];
        assert_eq!(find("f", &symbols).unwrap(), "_Z1fPf");
        assert_eq!(find("ns::f", &symbols).unwrap(), "_ZN2ns1fEPi");
        assert_eq!(find("g< int >", &symbols).unwrap(), "_Z1gIiEvPT_");
        assert_eq!(find("g<float>(float *)", &symbols).unwrap(), "_Z1gIfEvPT_");
        let ambiguous = find("g", &symbols).unwrap_err().to_string();
        assert!(ambiguous.contains("`g<float>(float*)`, `g<int>(int*)`"), "{ambiguous}");
    }
}
