//! Calls of functions, methods and macros.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, Lit, Macro, Pat, Result, Token, parse_quote_spanned};

use crate::body::{Body, Both, find, is, site};
use crate::closures::{arity_for, hidden};
use crate::expressions::bare;
use crate::iterators::{is_iterator, makes_iterator, refuse_iterator};
use crate::patterns::is_of_option;
use crate::{key, parts, refuse};

const NUMBERS: &str = "bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f16 bf16 f32 f64";
/// Functions of a type that are constants in all but name.
const CONSTANTS: &str = "default zero one i epsilon infinity neg_infinity nan neg_zero min_value max_value \
                         min_positive_value";
/// The methods of `Complex` that take only a receiver, and so are often passed by name.
const COMPLEX_METHODS: &str =
    "conj norm norm_sqr l1_norm arg inv sqrt exp ln sin cos tan sinh cosh tanh to_polar";
/// The functions of `Complex` that take no receiver.
const CONSTRUCTORS: &str = "new from from_polar cis";

pub(crate) fn is_among(name: &Ident, names: &str) -> bool {
    names.split_whitespace().any(|listed| name == listed)
}

pub(crate) fn is_capitalised(name: &Ident) -> bool {
    name.unraw().to_string().starts_with(char::is_uppercase)
}

/// The name of an associated function's stand-in, which has the same signature with a slot for the
/// type in front.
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
        let (callee, result, site) =
            (callee(self, &slot), self.describe_result(&slot), site(name.span()));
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
        if makes_iterator(call) {
            self.sequence(&Expr::MethodCall(call.clone()))?;
            return refuse_iterator(call);
        }
        if is_iterator(&call.receiver) {
            return self.consumed(call);
        }
        if let Some(turbofish) = &call.turbofish {
            return refuse(
                turbofish,
                "a method on the GPU has no type arguments: name the type with `let`",
            );
        }
        let Both { mirror, tree } = self.expression(&call.receiver)?;
        let (slot, receiver) = self.typed_place(&mirror, span);
        if name == "expect"
            && let Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. })) =
                call.args.first().map(bare)
        {
            self.method("unwrap", &slot, span);
            let site = site(span);
            let tree = quote!(Syntax::Expect(&#tree, #text, #site));
            return Ok(Both { mirror: quote!(#receiver.#name(#text)), tree });
        }
        let (mirrors, trees) = self.arguments(name, &call.args)?;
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

    /// The arguments of the function or the method `name`, of which the last may be a closure.
    fn arguments(
        &mut self,
        name: &Ident,
        given: &Punctuated<Expr, Token![,]>,
    ) -> Result<(Vec<TokenStream>, Vec<TokenStream>)> {
        let last = given.last().filter(|last| self.is_callable(last));
        let Some((last, arity)) = last.zip(arity_for(name)) else { return self.expressions(given) };
        let (mut mirrors, mut trees) = self.expressions(given.iter().take(given.len() - 1))?;
        let key = name.to_string().ends_with("_key").then(|| self.slot(name.span()));
        let Both { mirror, tree } = self.callable(last, arity, key.as_ref())?;
        if let Some(key) = key {
            self.check_ordered(&key);
        }
        mirrors.push(mirror);
        trees.push(quote!(Syntax::Closure(#tree)));
        Ok((mirrors, trees))
    }

    /// Has the compiler check that the GPU can order values of the slot's type.
    pub(crate) fn check_ordered(&mut self, slot: &Ident) {
        let parts = parts(slot.span());
        self.callee(quote_spanned!(slot.span()=> #parts::comparison::<true, _, _, _, _>(#parts::same(#slot), #parts::same(#slot))));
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
        if let Some(closure) = path.get_ident().and_then(|name| self.closure_named(name)) {
            return self.closure_call(closure, call);
        }
        if is_among(name, "Ok Err") {
            return refuse(name, "the GPU has no `Result`: use `Option`, or `assert!`");
        }
        if path.get_ident().is_some() && self.own_name.as_ref() == Some(name) {
            return refuse(name, "a function on the GPU cannot call itself: write a loop");
        }
        if owner.is_some() && call.args.is_empty() && is_among(name, CONSTANTS) {
            return self.computed_on_host(call);
        }
        // Only the receiver tells the parameter of `Complex` in `Complex::norm(z)`.
        if module.as_deref() == Some("Complex")
            && is_among(name, COMPLEX_METHODS)
            && let [receiver] = Vec::from_iter(&call.args)[..]
        {
            return self.method_call(&parse_quote_spanned!(name.span()=> (#receiver).#name()));
        }
        let (span, (mirrors, trees)) = (name.span(), self.arguments(name, &call.args)?);
        if is_of_option(path, "Some") {
            let mirror = quote_spanned!(span=> ::core::option::Option::Some(#(#mirrors),*));
            return Ok(Both { mirror, tree: quote!(Syntax::Present(#(&#trees),*)) });
        }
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
            (Some("mem"), "replace", [place, value]) => {
                let tree = quote!(Syntax::Replace(&#place, &#value));
                return Ok(Both { mirror: own(quote!(mem)), tree });
            }
            (Some("cmp"), "min" | "max", _) => {
                let callee = |body: &mut Self, result: &Ident| body.method(&text, result, span);
                return self.called(name, (own(quote!(cmp)), trees), false, callee);
            }
            (_, "from_fn", [_]) if self.is_callable(&call.args[0]) => {
                let callee =
                    |body: &mut Self, _: &Ident| body.callee(quote!(#parts::Callee::Builtin));
                return self.called(name, (own(quote!(array)), trees), false, callee);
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
                let slot = self.slot(span);
                let mirror = associated(path, &slot, &mirrors);
                self.called(name, (mirror, trees), false, |body, _| body.method(&text, &slot, span))
            }
            None => {
                let slot = self.slot(span);
                let mirror = match path.get_ident().filter(|name| is_among(name, "min max")) {
                    Some(name) => imported(name, &slot, &mirrors),
                    None => {
                        quote_spanned!(span=> #path::stand_in_of_a_device_function(#slot, #(#mirrors),*))
                    }
                };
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

/// Prepares arguments for a mirror that has its call twice. Those that have such calls themselves
/// get names, so that nesting does not double the code. The others stay in place, where a `&mut` is
/// reborrowed. Returns a tuple of the named ones, its pattern, and what to write for each argument.
fn repeatable(
    arguments: &[TokenStream],
    span: Span,
) -> (TokenStream, TokenStream, Vec<TokenStream>) {
    let is_repeated = |rest: &[TokenTree]| {
        is(rest.first(), "__TwinStandIn") || is(rest.first(), "__TwinImported")
    };
    let (mut values, mut names, mut written) = (Vec::new(), Vec::new(), arguments.to_vec());
    for (place, argument) in written.iter_mut().enumerate() {
        if find(argument.clone(), &is_repeated).is_some() {
            let name = hidden(&format!("a{place}"), span).into_token_stream();
            values.push(std::mem::replace(argument, name.clone()));
            names.push(name);
        }
    }
    (quote!((#(#values,)*)), quote!((#(#names,)*)), written)
}

/// The mirror of `Owner::name(..)`, which ties `slot` to the owner. A `#[device] impl` has a
/// stand-in for that. Any other type, such as a number under an alias, gets one from a trait, and
/// then the call itself gives the type of the result.
fn associated(path: &syn::Path, slot: &Ident, arguments: &[TokenStream]) -> TokenStream {
    let mut other = path.clone();
    let last = &mut other.segments.last_mut().expect("a path has a segment").ident;
    // In `Complex::new(..)`, only the result tells the owner's parameter.
    let is_constructor = is_among(last, CONSTRUCTORS);
    let (span, name) = (last.span(), stand_in(last));
    *last = name.clone();
    let (parts, (values, pattern, names)) = (parts(span), repeatable(arguments, span));
    let kinds = Vec::from_iter((0..names.len()).map(|place| format_ident!("A{place}")));
    let (inferred, result) =
        if is_constructor { (None, quote!(Self)) } else { (Some(quote!(R)), quote!(R)) };
    quote_spanned! {span=>
        (match #values {
            #pattern => {
                trait __TwinStandIn: ::core::marker::Sized {
                    fn #name<#(#kinds,)* #inferred>(_: #parts::Slot<Self>, #(_: #kinds),*) -> #result {
                        ::core::unreachable!()
                    }
                }
                impl<T> __TwinStandIn for T {}
                if true { #path(#(#names),*) } else { #other(#slot, #(#names),*) }
            }
        })
    }
}

/// The mirror of a call of `min` or `max` by its bare name, which may be a `#[device]` function or
/// the one of `cmp`. Importing the name brings a twin if there is one, which hides the library's.
fn imported(name: &Ident, slot: &Ident, arguments: &[TokenStream]) -> TokenStream {
    let span = name.span();
    let (parts, (values, pattern, names)) = (parts(span), repeatable(arguments, span));
    quote_spanned! {span=>
        (match #values {
            #pattern => {
                use #parts::imported::*;
                use #name as __TwinImported;
                if true {
                    __TwinImported::__twin_check(#slot, &[#name], &[::core::cmp::#name])(#(#names),*)
                } else {
                    __TwinImported::stand_in_of_a_device_function(#slot, #(#names),*)
                }
            }
        })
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
