//! Wrapping a header that was written for the global namespace in a namespace of its own.

use std::collections::BTreeSet;

use super::prelude;
use super::tokens::{Edit, Token, directive};

/// CUDA's math functions, each of which also has a form that ends in `f`.
const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi \
    cyl_bessel_i0 cyl_bessel_i1 erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs fdim floor \
    fma fmax fmin fmod frexp hypot ilogb j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 \
    logb lrint lround modf nearbyint nextafter norm norm3d norm4d normcdf normcdfinv pow rcbrt \
    remainder remquo rhypot rint rnorm round rsqrt scalbn sin sincos sincospi sinh sinpi sqrt tan \
    tanh tgamma trunc y0 y1 yn";
const OTHER_BUILTINS: &str = "abs labs llabs min max isnan isinf isfinite signbit";
/// The element types of CUDA's vector constructors, such as the `float` of `make_float4`.
const VECTORS: &str = "char uchar short ushort int uint long ulong longlong ulonglong float double";
/// Words after which `::` begins a name.
const KEYWORDS: &str = "case const constexpr do else inline namespace new return sizeof static \
    struct typedef typename using __device__";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

/// Whether CUDA has a global function of this name, which users' code may overload.
fn is_builtin(name: &str) -> bool {
    let element = name.strip_prefix("make_").and_then(|v| v.strip_suffix(['1', '2', '3', '4']));
    is_among(MATH, name)
        || is_among(OTHER_BUILTINS, name)
        || name.strip_suffix('f').is_some_and(|name| is_among(MATH, name))
        || element.is_some_and(|element| is_among(VECTORS, element))
}

/// Whether a brace of `code` is open at `offset`.
pub(super) fn is_nested(code: &[(Token<'_>, usize)], offset: usize) -> bool {
    let before = &code[..code.partition_point(|(token, _)| token.start < offset)];
    before.last().is_some_and(|&(token, depth)| depth > 0 || token.text == "{")
}

/// A namespace, and what is known of the header and the user's files that go in it.
pub(super) struct Namespace<'a> {
    pub(super) name: &'a str,
    words: BTreeSet<String>,
    /// The names that seem to be declared outside all braces.
    declared: BTreeSet<String>,
    /// The macros that the header defines or undefines.
    macros: BTreeSet<String>,
}

impl<'a> Namespace<'a> {
    pub(super) fn new(name: &'a str) -> Self {
        Self { name, words: BTreeSet::new(), declared: BTreeSet::new(), macros: BTreeSet::new() }
    }

    /// Records what one file declares, and returns the edits that keep its meaning unchanged inside
    /// the namespace.
    pub(super) fn admit(
        &mut self,
        lines: &[Vec<Token<'_>>],
        code: &[(Token<'_>, usize)],
    ) -> Vec<Edit> {
        for line in lines {
            self.words.extend(line.iter().filter(|t| t.is_word()).map(|token| token.text.into()));
            if let Some(("define" | "undef", [name, ..])) = directive(line) {
                self.macros.insert(name.text.into());
            }
        }
        let text_at = |index: usize| code.get(index).map_or("", |(token, _)| token.text);
        let (mut edits, mut parentheses) = (Vec::new(), 0);
        for (index, &(token, depth)) in code.iter().enumerate() {
            let (before, next) = (index.checked_sub(1).map(|i| code[i].0), text_at(index + 1));
            let follows = |text| before.is_some_and(|before| before.text == text);
            match token.text {
                "(" => parentheses += 1,
                ")" => parentheses -= 1,
                // `::helper` must find the header's own `helper`, which is no longer global.
                "::" if self.declared.contains(next) && !is_builtin(next) => {
                    let is_scope = |t: Token<'_>| t.is_word() && !is_among(KEYWORDS, t.text);
                    if !before.is_some_and(is_scope) && !follows(">") {
                        edits.push((token.start..token.end(), format!("::{}::", self.name)));
                    }
                }
                // C linkage ignores namespaces, so definitions get C++ linkage. A mere declaration
                // is left alone, since it refers to something that is defined elsewhere.
                "\"C\"" if follows("extern") => {
                    let rest = (index + 1 + usize::from(next == "{")..code.len()).map(text_at);
                    let mut rest =
                        rest.take_while(|&text| text != "}" && (next == "{" || text != ";"));
                    if rest.any(|text| text == "{") {
                        edits.push((token.start..token.end(), "\"C++\"".into()));
                    }
                }
                "std" => {}
                name if (depth, parentheses) == (0, 0)
                    && token.is_word()
                    && !follows("::")
                    && matches!(next, "(" | "=" | "[" | "{" | ";" | ":") =>
                {
                    self.declared.insert(name.into());
                }
                _ => {}
            }
        }
        edits
    }

    /// The text of a header that closes the namespace, includes a header that is not the user's
    /// own, and opens the namespace again.
    pub(super) fn include_outside(&self, operand: &str) -> String {
        format!("}}\n#include {operand}\nnamespace {} {{\n", self.name)
    }

    /// The header's text wrapped in the namespace, followed by `#undef`s of its macros.
    pub(super) fn enclose(&self, text: &str, has_prelude: bool) -> String {
        let (mut before, mut after) = (String::new(), String::new());
        // NVRTC has no `push_macro`. A macro that exists already, such as `__device__`, must stay.
        for name in &self.macros {
            let existed = format!("CUDA_SAFE_EXISTED_{}_{name}", self.name);
            before += &format!("#ifdef {name}\n#define {existed}\n#endif\n");
            after += &format!("#ifndef {existed}\n#undef {name}\n#endif\n");
        }
        if has_prelude && !self.macros.is_empty() {
            after += &format!("#include <{}>\n", prelude::ALWAYS);
        }
        // An overload of a global function would hide the others, and might then call itself.
        let builtins = self.words.iter().filter(|word| is_builtin(word));
        let builtins: String = builtins.map(|name| format!("using ::{name}; ")).collect();
        let name = self.name;
        format!(
            "{before}namespace std {{}}\nnamespace {name} {{\n\
             namespace std {{ using namespace ::std; }}\n\
             namespace cuda_safe_builtins {{ {builtins}}}\nusing namespace cuda_safe_builtins;\n\
             #line 1\n{text}\n\n}}\n{after}"
        )
    }
}
