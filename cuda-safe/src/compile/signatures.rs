//! Finding the parameter types of `extern "C"` kernels, whose symbols are not mangled.
//!
//! The compiler is asked for the mangled symbol of a template that is instantiated with
//! `decltype(kernel)`. The kernels' names must be known before compiling, so they are guessed from
//! the text. Kernels that the guess misses, such as those that nested macros make, cost a second
//! run of the compiler.

use std::collections::BTreeSet;

use super::tokens::{self, Text, Token, directive};
use super::unit::Unit;
use super::{Binary, Source};
use crate::Result;
use crate::module::{Entry, SIGNATURE, signature_expression};

/// What a run of the compiler is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Code,
    /// Only the symbols of the instances.
    Symbols,
}

/// Runs `compile`, and adds each `extern "C"` kernel's signature to the result's instances.
pub(super) fn compile_with_signatures(
    source: &Source,
    unit: &Unit,
    compile: impl Fn(&Source, &Unit, Goal) -> Result<Binary>,
) -> Result<Binary> {
    let ask = |kernels: &BTreeSet<String>, preamble: String, goal| {
        let (mut source, mut unit) = (source.clone(), unit.clone());
        source.instances.extend(kernels.iter().map(|kernel| signature_expression(kernel)));
        // A kernel that is only declared leaves no trace in NVRTC's output. nvcc needs a definition.
        let entity = match source.nvcc {
            true => format!("__device__ char {SIGNATURE}"),
            false => format!("__global__ void {SIGNATURE}()"),
        };
        unit.text += &format!("\n\n{preamble}\ntemplate <class> {entity};\n");
        compile(&source, &unit, goal)
    };

    let guessed = guess_kernels(unit);
    // Fallbacks for wrong guesses. `::name` finds one of these enumerators only if the source has
    // no such name, as when the kernel is under `#if 0`.
    let list: String = guessed.iter().map(|name| format!("{name},")).collect();
    let absent = format!(
        "namespace cuda_safe_guesses {{ enum cuda_safe_absent {{ {list} }}; }} \
         using namespace cuda_safe_guesses;"
    );
    let answered = (!guessed.is_empty()).then(|| ask(&guessed, absent, Goal::Code).ok()).flatten();
    // If that failed, compile the user's text alone, so that the error shows none of our additions.
    let mut binary = answered.map_or_else(|| compile(source, unit, Goal::Code), Ok)?;

    let symbols = binary.symbols_mut();
    symbols.instances.retain(|(_, symbol)| !symbol.contains("cuda_safe_absent"));
    let is_missed = |Entry { symbol, sizes }: &&Entry| {
        // Anything larger is a struct, whose type is not compared.
        let has_number = sizes.iter().flatten().any(|&size| size <= 8);
        has_number && !symbol.starts_with("_Z") && symbols.signature(symbol).is_none()
    };
    let missed = symbols.entries.iter().flatten().filter(is_missed);
    let missed: BTreeSet<_> = missed.map(|entry| entry.symbol.clone()).collect();
    if !missed.is_empty()
        && let Ok(answer) = ask(&missed, use_all_namespaces(unit), Goal::Symbols)
    {
        let answers = answer.symbols().instances.iter();
        symbols.instances.extend(answers.filter(|(asked, _)| asked.contains(SIGNATURE)).cloned());
    }
    Ok(binary)
}

/// Calls `visit` for each `{` that is enclosed only by namespaces and `extern` blocks. It gets the
/// *head* of that brace, which is the tokens before it, and the heads of the enclosing blocks.
fn for_each_head(text: &str, mut visit: impl FnMut(&[Token<'_>], &[Vec<Token<'_>>])) {
    let text = Text::new(text);
    let (mut head, mut blocks) = (Vec::new(), Vec::new());
    for (token, depth) in tokens::code(&text.lines().collect::<Vec<_>>()) {
        blocks.truncate(depth);
        match token.text {
            _ if depth > blocks.len() => {}
            "{" => {
                visit(&head, &blocks);
                let is_linkage = head.last().is_some_and(|last| last.text.starts_with('"'));
                if is_linkage || namespace_name(&head).is_some() {
                    blocks.push(head.clone());
                }
                head.clear();
            }
            ";" | "}" => head.clear(),
            _ => head.push(token),
        }
    }
}

/// The name in a namespace's head: `a::b` for `namespace a::b`, and empty for an unnamed one.
fn namespace_name(head: &[Token<'_>]) -> Option<String> {
    let start = head.iter().position(|token| token.text == "namespace")?;
    Some(head[start + 1..].iter().map(|token| token.text).collect())
}

fn texts(unit: &Unit) -> impl Iterator<Item = &String> {
    [&unit.text].into_iter().chain(unit.headers.iter().map(|(_, text)| text))
}

/// The global functions that look like `extern "C"` kernels.
fn guess_kernels(unit: &Unit) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    if !texts(unit).any(|text| text.contains("\"C\"")) {
        return names;
    }
    let headers = texts(unit).skip(1).filter(|text| text.contains("__global__"));
    let texts: Vec<_> = headers.chain([&unit.text]).map(String::as_str).collect();
    let made_by_macros = expand_kernel_macros(&texts);
    for text in texts.into_iter().chain([&*made_by_macros]) {
        for_each_head(text, |head, blocks| {
            let has = |word| head.iter().chain(blocks.iter().flatten()).any(|t| t.text == word);
            // With no `__global__` in sight, a macro may stand for it and for the linkage.
            let may_be_plain = has("\"C\"") || !has("__global__");
            let others = ["namespace", "template", "__device__", "static", "inline"];
            if has("void") && may_be_plain && !others.into_iter().any(has) {
                names.extend(function_name(head));
            }
        });
    }
    names
}

/// The expansions of all uses of those function-like macros whose bodies contain `__global__`.
fn expand_kernel_macros(texts: &[&str]) -> String {
    let texts: Vec<_> = texts.iter().map(|text| Text::new(text)).collect();
    let lines: Vec<_> = texts.iter().flat_map(Text::lines).collect();
    let code: Vec<_> = tokens::code(&lines).into_iter().map(|(token, _)| token).collect();
    let mut expanded = String::new();
    for line in lines.iter().filter(|line| line.iter().any(|token| token.text == "__global__")) {
        let Some(("define", [name, definition @ ..])) = directive(line) else { continue };
        let Some((parameters, body)) = split_list(definition) else { continue };
        let uses = (0..code.len()).filter(|&index| code[index].text == name.text);
        for (arguments, _) in uses.filter_map(|index| split_list(&code[index + 1..])) {
            let substituted = body.iter().map(|token| {
                let position = parameters.iter().position(|parameter| parameter == token.text);
                position.and_then(|position| arguments.get(position)).map_or(token.text, |a| a)
            });
            expanded += &substituted.collect::<Vec<_>>().join(" ").replace(" # # ", "");
            expanded.push('\n');
        }
    }
    expanded
}

/// The items of the parenthesised list that `tokens` start with, and the tokens after the list.
fn split_list<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(Vec<String>, &'t [Token<'a>])> {
    let (mut items, mut start, mut open) = (Vec::new(), 1, 0);
    tokens.first().filter(|first| first.text == "(")?;
    for (index, token) in tokens.iter().enumerate() {
        open += i32::from(token.text == "(") - i32::from(token.text == ")");
        if open == 0 || (open == 1 && token.text == ",") {
            items.push(tokens[start..index].iter().map(|t| t.text).collect::<Vec<_>>().join(" "));
            start = index + 1;
        }
        if open == 0 {
            return Some((items, &tokens[start..]));
        }
    }
    None
}

/// The word before the last outermost `(`, since attributes such as launch bounds come first.
fn function_name(head: &[Token<'_>]) -> Option<String> {
    let mut open = 0;
    let list = head.iter().rposition(|token| {
        open += i32::from(token.text == ")") - i32::from(token.text == "(");
        token.text == "(" && open == 0
    })?;
    head[..list].last().filter(|name| name.is_word()).map(|name| name.text.into())
}

/// `using` directives that let `::name` find a kernel in any of the user's namespaces.
fn use_all_namespaces(unit: &Unit) -> String {
    let mut directives = BTreeSet::new();
    for text in texts(unit) {
        for_each_head(text, |head, blocks| {
            let heads = blocks.iter().map(Vec::as_slice).chain([head]);
            let path: Vec<_> = heads.filter_map(namespace_name).filter(|n| !n.is_empty()).collect();
            if !path.is_empty() {
                // Declare the namespace first, in case the user's declaration was under `#if 0`.
                let open: String = path.iter().map(|name| format!("namespace {name} {{")).collect();
                let (close, path) = ("}".repeat(path.len()), path.join("::"));
                directives.insert(format!("{open}{close} using namespace ::{path};\n"));
            }
        });
    }
    directives.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_declarations_are_guessed_and_so_cost_no_second_run() {
        let source = Source::new(
            r#"extern "C" __global__ void __launch_bounds__(64) a(float* x) { if (x) { b(); } }
            extern "C" { __device__ void helper() {} __global__ void b(void (*f)(int)) {} }
            #define KERNEL extern "C" __global__
            KERNEL void c() {}
            #define MAKE(T, name, body) \
                extern "C" __global__ void name##_##T(T* x) { body; }
            MAKE(float, d, f(1, 2)) MAKE(int, d, )
            __global__ void mangled() {}
            template <class T> __global__ void generic(T) {}"#,
        );
        let guessed = guess_kernels(&Unit::gather(&source, &[]).unwrap());
        assert_eq!(Vec::from_iter(guessed), ["a", "b", "c", "d_float", "d_int"]);
    }
}
