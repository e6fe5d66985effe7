//! Calls of functions, methods and macros.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, Lit, Macro, Pat, Result, Token, parse_quote_spanned};

use crate::body::{Body, Both, site};
use crate::expressions::bare;
use crate::{key, parts, refuse};

const NUMBERS: &str = "bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f16 bf16 f32 f64";
/// Functions of a type that are constants in all but name.
const CONSTANTS: &str = "default zero one i epsilon infinity neg_infinity nan neg_zero min_value max_value \
                         min_positive_value";
const ITERATORS: &str =
    "iter iter_mut into_iter map sum product fold filter for_each rev enumerate zip";

fn is_among(name: &Ident, names: &str) -> bool {
    names.split_whitespace().any(|listed| name == listed)
}

pub(crate) fn is_capitalised(name: &Ident) -> bool {
    name.unraw().to_string().starts_with(char::is_uppercase)
}

/// The name of an associated function's stand-in, which has the same signature with a slot for the
/// type in front. If the `impl` lacks the attribute, the compiler's error shows this name.
pub(crate) fn stand_in(name: &Ident) -> Ident {
    format_ident!("{}_in_a_device_impl", name, span = name.span())
}

impl Body {
    /// Lists the method `name` of the slot's type as a callee.
    pub(crate) fn method(&mut self, name: &str, slot: &impl ToTokens, span: Span) -> usize {
        let (parts, key) = (parts(span), key(name, span));
        self.callee(quote_spanned!(span=> #parts::method::<#key, _, _>(#parts::same(#slot))))
    }

    /// `callee` is given the slot of the result.
    fn called(
        &mut self,
        name: &Ident,
        (mirror, arguments): (TokenStream, Vec<TokenStream>),
        has_receiver: bool,
        callee: impl FnOnce(&mut Self, &Ident) -> usize,
    ) -> Result<Both> {
        let (slot, mirror) = self.typed(&mirror, name.span());
        let (callee, result, site) = (callee(self, &slot), self.describe(&slot), site(name.span()));
        let name = name.to_string();
        let tree = quote! {
            Syntax::Call {
                name: #name, callee: #callee, result: #result, has_receiver: #has_receiver,
                arguments: &[#(#arguments),*], site: #site,
            }
        };
        Ok(Both { mirror, tree })
    }

    pub(crate) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (name, span) = (&call.method, call.method.span());
        let has_closure =
            call.args.iter().any(|argument| matches!(bare(argument), Expr::Closure(_)));
        let is_of_iterator = match bare(&call.receiver) {
            Expr::MethodCall(inner) => is_among(&inner.method, "iter iter_mut into_iter"),
            receiver => matches!(receiver, Expr::Range(_)),
        };
        if is_of_iterator
            || is_among(name, "iter iter_mut into_iter")
            || (has_closure && is_among(name, ITERATORS))
        {
            return refuse(
                name,
                "on the GPU, an iterator can only be looped over: write a `for` loop",
            );
        }
        if let Some(turbofish) = &call.turbofish {
            return refuse(
                turbofish,
                "a method on the GPU has no type arguments: name the type with `let`",
            );
        }
        let Both { mirror, tree } = self.expression(&call.receiver)?;
        let ((slot, receiver), (mirrors, trees)) =
            (self.typed_place(&mirror, span), self.expressions(&call.args)?);
        let mirror = quote!(#receiver.#name(#(#mirrors),*));
        if name == "clone" && trees.is_empty() {
            // A block gives a copy.
            return Ok(Both {
                mirror,
                tree: quote!(Syntax::Block(&[], Some(&Syntax::Deref(&#tree)))),
            });
        }
        let callee = |body: &mut Self, _: &Ident| body.method(&name.to_string(), &slot, span);
        self.called(name, (mirror, [vec![tree], trees].concat()), true, callee)
    }

    pub(crate) fn call(&mut self, call: &ExprCall) -> Result<Both> {
        let path = match bare(&call.func) {
            Expr::Path(path) if path.qself.is_none() => &path.path,
            Expr::Path(path) => {
                return refuse(path, "write `Type::function(..)`, or call it as a method");
            }
            other => {
                return refuse(other, "only a `#[device]` function can be called, by its name");
            }
        };
        let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
        let (name, owner) = (names.next().expect("a path has a segment"), names.next());
        let module = owner.map(Ident::to_string);
        let owner = owner.filter(|owner| is_capitalised(owner) || is_among(owner, NUMBERS));
        if is_among(name, "Some Ok Err") {
            return refuse(
                name,
                "the GPU has no `Option` or `Result`: use a flag in a tuple, or `assert!`",
            );
        }
        if path.get_ident().is_some() && self.own_name.as_ref() == Some(name) {
            return refuse(name, "a function on the GPU cannot call itself: write a loop");
        }
        if owner.is_some() && call.args.is_empty() && is_among(name, CONSTANTS) {
            return self.computed_on_host(call);
        }
        let (span, (mirrors, trees)) = (name.span(), self.expressions(&call.args)?);
        if is_capitalised(name) {
            // With braces, the mirror compiles only if the path names a tuple struct.
            let places = (0..trees.len()).map(syn::Index::from);
            let names = (0..trees.len()).map(|place| place.to_string());
            let tree = |whole| quote!(Syntax::Struct(#whole, &[#((#names, #trees)),*], None));
            return Ok(self.with_type(quote!(#path { #(#places: #mirrors),* }), path, tree));
        }
        let (plain, parts, text) = (quote!(#path(#(#mirrors),*)), parts(span), name.to_string());
        let own = |module| quote_spanned!(span=> #parts::same_function(&[#path], &[::core::#module::#name])(#(#mirrors),*));
        match (module.as_deref(), &*text, &trees[..]) {
            (Some("mem"), "swap", [first, second]) => {
                return Ok(Both {
                    mirror: own(quote!(mem)),
                    tree: quote!(Syntax::Swap(&#first, &#second)),
                });
            }
            (Some("cmp"), "min" | "max", _) => {
                let callee = |body: &mut Self, result: &Ident| body.method(&text, result, span);
                return self.called(name, (own(quote!(cmp)), trees), false, callee);
            }
            _ => {}
        }
        match owner {
            Some(owner) if is_among(owner, NUMBERS) || self.type_parameters.contains(owner) => {
                let mut number = path.clone();
                number.segments.pop();
                number.segments.pop_punct();
                let number = quote_spanned!(span=> #parts::Slot::<#number>::new());
                self.called(name, (plain, trees), false, |body, _| {
                    body.method(&text, &number, span)
                })
            }
            Some(_) => {
                let (mut path, slot) = (path.clone(), self.slot(span));
                path.segments.last_mut().expect("a path has a segment").ident = stand_in(name);
                let mirror = quote!(#path(#slot, #(#mirrors),*));
                self.called(name, (mirror, trees), false, |body, _| body.method(&text, &slot, span))
            }
            None => {
                let slot = self.slot(span);
                let mirror = quote_spanned!(span=> #path::stand_in_of_a_device_function(#slot, #(#mirrors),*));
                let callee = |body: &mut Self, _: &Ident| {
                    body.callee(quote_spanned!(span=> #parts::function(#slot)))
                };
                self.called(name, (mirror, trees), false, callee)
            }
        }
    }

    pub(crate) fn macro_call(&mut self, call: &Macro) -> Result<Both> {
        let name = &call.path.segments.last().expect("a path has a segment").ident;
        let arguments = || {
            call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
                .map(Vec::from_iter)
        };
        let span = name.span();
        let (test, message): (Expr, _) = match name.to_string().as_str() {
            "cfg" => return self.computed_on_host(call),
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                return Ok(Both { mirror: quote!(()), tree: quote!(Syntax::Tuple(&[])) });
            }
            "matches" => return self.expression(&call.parse_body_with(as_match)?),
            "panic" | "unreachable" | "todo" | "unimplemented" => {
                let (message, site) =
                    (message(arguments()?.first(), format!("reached `{name}!`")), site(span));
                return Ok(Both {
                    mirror: quote!(::core::panic!()),
                    tree: quote!(Syntax::Panic(#message, #site)),
                });
            }
            kind @ ("assert" | "assert_eq" | "assert_ne") => match (kind, &arguments()?[..]) {
                ("assert", [test, rest @ ..]) => (test.clone(), rest.first().cloned()),
                ("assert_eq", [a, b, rest @ ..]) => {
                    (comparison(a, Token![==](span), b), rest.first().cloned())
                }
                ("assert_ne", [a, b, rest @ ..]) => {
                    (comparison(a, Token![!=](span), b), rest.first().cloned())
                }
                _ => return refuse(call, "the assertion lacks an argument"),
            },
            "print" | "println" | "eprint" | "eprintln" | "dbg" => {
                return refuse(
                    name,
                    "the GPU cannot print: return the value, or call the function on the CPU",
                );
            }
            "vec" => {
                return refuse(name, "the GPU cannot allocate: use an array, such as `[0.0; 8]`");
            }
            _ => {
                return refuse(
                    name,
                    "the attribute cannot see what a macro expands to: write a `#[device]` function",
                );
            }
        };
        let message = self::message(
            message.as_ref(),
            format!("assertion failed: {}", test.to_token_stream()),
        );
        let (Both { mirror, tree }, site) = (self.expression(&test)?, site(span));
        let tree = quote!(Syntax::Assert(&#tree, #message, #site));
        Ok(Both { mirror: quote!((if #mirror {})), tree })
    }
}

fn comparison(left: &Expr, operator: impl ToTokens, right: &Expr) -> Expr {
    let operand = |expr: &Expr| match expr {
        Expr::Path(_) | Expr::Lit(_) => expr.to_token_stream(),
        _ => quote!((#expr)),
    };
    let (left, right) = (operand(left), operand(right));
    parse_quote_spanned!(operator.span()=> #left #operator #right)
}

/// The format string as it is written, since the GPU formats nothing.
fn message(format: Option<&Expr>, default: String) -> String {
    match format.map(bare) {
        Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. })) => text.value(),
        _ => default,
    }
}

/// Parses the arguments of `matches!` into the equivalent `match`.
fn as_match(input: ParseStream<'_>) -> Result<Expr> {
    let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    let guard = guard.map(|guard| quote!(if #guard));
    syn::parse2(quote!(match (#value) { #pattern #guard => true, _ => false }))
}
