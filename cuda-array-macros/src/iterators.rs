//! Iterators. One is never a value on the GPU, so each is written out from its source to the `for`
//! or the method that uses it up.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Expr, ExprBlock, ExprClosure, ExprMethodCall, ExprRange, RangeLimits, Result, Stmt,
    parse_quote_spanned,
};

use crate::body::{Body, Both, find, is, optional, site};
use crate::calls::is_among;
use crate::closures::{arity_for, hidden};
use crate::expressions::bare;
use crate::refuse;

const PARTS: &str = "windows chunks chunks_exact chunks_mut chunks_exact_mut";
const ADAPTORS: &str = "copied cloned rev enumerate zip skip take step_by";
const WITH_CLOSURES: &str = "map filter filter_map take_while skip_while flat_map flatten";
const CONSUMERS: &str = "sum product count fold reduce for_each any all position find find_map next last \
                         min max min_by max_by min_by_key max_by_key";

fn is_source(call: &ExprMethodCall) -> bool {
    is_among(&call.method, if call.args.is_empty() { "iter iter_mut into_iter" } else { PARTS })
}

/// Whether `expr` is a range, or a chain of methods that makes an iterator and does not use it up.
pub(crate) fn is_iterator(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::MethodCall(call) => makes_iterator(call),
        other => matches!(other, Expr::Range(_)),
    }
}

pub(crate) fn makes_iterator(call: &ExprMethodCall) -> bool {
    is_source(call)
        || (is_iterator(&call.receiver)
            && !is_among(&call.method, CONSUMERS)
            && call.method != "contains")
}

/// The methods of an iterator from the first that takes a closure. Up to there, any item can be
/// found from its number.
fn from_first_closure(expr: &Expr) -> Vec<&Ident> {
    let Expr::MethodCall(call) = bare(expr) else { return Vec::new() };
    if !makes_iterator(call) || !is_iterator(&call.receiver) {
        return Vec::new();
    }
    let mut names = from_first_closure(&call.receiver);
    if !names.is_empty() || is_among(&call.method, WITH_CLOSURES) {
        names.push(&call.method);
    }
    names
}

/// Refuses an adaptor that finds items by their numbers, where a closure comes before it.
fn check_order(call: &ExprMethodCall) -> Result<()> {
    let (name, mut before) = (&call.method, from_first_closure(&call.receiver));
    match name.to_string().as_str() {
        // These treat each item by itself, and so can run backwards.
        "rev" => before.retain(|own| !is_among(own, "map filter filter_map copied cloned rev")),
        "zip" => before.extend(call.args.iter().flat_map(from_first_closure)),
        "step_by" => {}
        _ => return Ok(()),
    }
    before.first().map_or(Ok(()), |first| {
        refuse(name, &format!("on the GPU, `{name}` must come before `{first}`: reorder them, or write a `for` loop"))
    })
}

/// The error for an iterator that is kept, or whose method the GPU lacks.
pub(crate) fn refuse_iterator<T>(call: &ExprMethodCall) -> Result<T> {
    let name = &call.method;
    if is_source(call) || is_among(name, ADAPTORS) || is_among(name, WITH_CLOSURES) {
        return refuse(
            name,
            "an iterator on the GPU cannot be kept: loop over it here, or end it with a method such as `sum`",
        );
    }
    let advice = match name.to_string().as_str() {
        "collect" => "fill an array with `std::array::from_fn`",
        _ => "write a `for` loop, with indices if need be",
    };
    refuse(name, &format!("an iterator on the GPU has no `{name}`: {advice}"))
}

impl Body {
    /// What a `for` loops over.
    pub(crate) fn sequence(&mut self, expr: &Expr) -> Result<Both> {
        match bare(expr) {
            Expr::Range(range) => {
                let Some(start) = &range.start else {
                    return refuse(range, "give the range a start");
                };
                let Both { mirror: start, tree: from } = self.expression(start)?;
                let Both { mirror: end, tree: to } = self.maybe(range.end.as_deref())?;
                let (limits, is_inclusive) =
                    (range.limits, matches!(range.limits, RangeLimits::Closed(_)));
                let end = range.end.as_ref().map(|_| quote!((#end)));
                let tree = quote!(Sequence::Range(&#from, #to, #is_inclusive));
                Ok(Both { mirror: quote!(((#start) #limits #end)), tree })
            }
            Expr::MethodCall(call) if makes_iterator(call) => self.adapted(call),
            _ => {
                let Both { mirror, tree } = self.container(expr, Self::typed, false)?;
                Ok(Both { mirror, tree: quote!(Sequence::Elements(&#tree)) })
            }
        }
    }

    /// The array or the slice that an iterator starts from.
    fn container(
        &mut self,
        expr: &Expr,
        tie: fn(&mut Self, &TokenStream, Span) -> (Ident, TokenStream),
        is_changed: bool,
    ) -> Result<Both> {
        let Both { mirror, tree } = self.expression(expr)?;
        let (slot, place) = tie(self, &mirror, expr.span());
        // This compiles only for arrays and slices.
        self.method("len", &slot, expr.span());
        let tree = if is_changed { quote!(Syntax::BorrowMut(&#tree)) } else { tree };
        Ok(Both { mirror: quote!((#place)), tree })
    }

    /// A method of an array or a slice that borrows it for an iterator.
    fn borrowed(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (method, name) = (&call.method, call.method.to_string());
        let is_changed = name.ends_with("_mut");
        let Both { mirror, tree } =
            self.container(&call.receiver, Self::typed_place, is_changed)?;
        let ((arguments, sizes), site) = (self.expressions(&call.args)?, site(method.span()));
        let tree = match sizes.first() {
            Some(size) => quote! {
                Sequence::Parts { name: #name, whole: &#tree, size: &#size, site: #site }
            },
            None if is_changed => quote!(Sequence::Elements(&#tree)),
            None => quote!(Sequence::Copied(&Sequence::Elements(&#tree))),
        };
        Ok(Both { mirror: quote!(#mirror.#method(#(#arguments),*)), tree })
    }

    fn adapted(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (method, name, site) =
            (&call.method, call.method.to_string(), site(call.method.span()));
        if is_source(call) && name != "into_iter" {
            return self.borrowed(call);
        }
        let Both { mirror, tree: inner } = self.sequence(&call.receiver)?;
        check_order(call)?;
        if is_among(method, "flat_map flatten") {
            let Both { mirror: closure, tree } = self.scoped(|body| body.inner_loop(call))?;
            let tree = quote!(Sequence::Flattened(&#inner, #tree));
            return Ok(Both { mirror: quote!(#mirror.flat_map(#closure)), tree });
        }
        let argument = match (name.as_str(), call.args.first()) {
            ("zip", Some(other)) => Some(self.sequence(other)?),
            ("skip" | "take" | "step_by", Some(count)) => Some(self.expression(count)?),
            (_, Some(closure)) if is_among(method, WITH_CLOSURES) => {
                Some(self.callable(closure, 1, None)?)
            }
            ("into_iter" | "copied" | "cloned" | "rev" | "enumerate", None) => None,
            _ => return refuse_iterator(call),
        };
        let (argument, given) = argument.map(|Both { mirror, tree }| (mirror, tree)).unzip();
        let tree = match name.as_str() {
            "into_iter" => inner,
            "copied" | "cloned" => quote!(Sequence::Copied(&#inner)),
            "rev" => quote!(Sequence::Reversed(&#inner)),
            "enumerate" => quote!(Sequence::Enumerated(&#inner)),
            "zip" => quote!(Sequence::Zipped(&#inner, &#given)),
            "skip" => quote!(Sequence::Skipped(&#inner, &#given)),
            "take" => quote!(Sequence::Taken(&#inner, &#given)),
            "step_by" => quote!(Sequence::Stepped(&#inner, &#given, #site)),
            _ => quote!(Sequence::Adapted(&#inner, #name, #given)),
        };
        let turbofish = &call.turbofish;
        Ok(Both { mirror: quote!(#mirror.#method #turbofish(#argument)), tree })
    }

    /// The closure of `flat_map`. Its tree is the pattern for an item, and the sequence for that.
    fn inner_loop(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (span, item) = (call.method.span(), hidden("item", call.method.span()));
        let closure: ExprClosure = match call.args.first().map(bare) {
            None => parse_quote_spanned!(span=> |#item| #item),
            Some(Expr::Closure(closure)) if closure.inputs.len() == 1 => closure.clone(),
            Some(other) => return refuse(other, "write a closure here"),
        };
        self.check_closure(&closure)?;
        let is_jump = |rest: &[TokenTree]| is(rest.first(), "return") || is(rest.first(), "?");
        if let Some(word) = find(closure.body.to_token_stream(), &is_jump) {
            return refuse(
                word,
                "`flat_map` on the GPU cannot return early: write two `for` loops",
            );
        }
        let items = match bare(&closure.body) {
            Expr::Block(ExprBlock { block, label: None, .. }) => match &block.stmts[..] {
                [Stmt::Expr(only, None)] => only,
                _ => &closure.body,
            },
            other => other,
        };
        let Both { mirror: parameter, tree: pattern } =
            self.typed_pattern(&closure.inputs[0], false)?;
        let (Both { mirror, tree }, word) = (self.sequence(items)?, closure.capture);
        Ok(Both { mirror: quote!(#word |#parameter| #mirror), tree: quote!(&#pattern, &#tree) })
    }

    /// A method that uses up its iterator, such as `sum`.
    pub(crate) fn consumed(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (method, name, span) = (&call.method, call.method.to_string(), call.method.span());
        if name == "contains" {
            return match (bare(&call.receiver), call.args.first()) {
                (Expr::Range(range), Some(value)) => self.expression(&as_comparisons(range, value)),
                _ => refuse(method, "write the range itself before `contains`"),
            };
        }
        let Both { mirror, tree: items } = self.sequence(&call.receiver)?;
        let mut given = Vec::from_iter(&call.args);
        let key = name.ends_with("_key").then(|| self.slot(span));
        let closure = arity_for(method).and_then(|arity| Some((given.pop()?, arity)));
        let (mut arguments, first) = self.expressions(given)?;
        let closure = closure.map(|(closure, arity)| self.callable(closure, arity, key.as_ref()));
        let (last, closure) = closure.transpose()?.map(|both| (both.mirror, both.tree)).unzip();
        arguments.extend(last);

        let turbofish = &call.turbofish;
        let (slot, mirror) = self.typed(&quote!(#mirror.#method #turbofish(#(#arguments),*)), span);
        if let Some(ordered) = key.or(is_among(method, "min max").then(|| slot.clone())) {
            self.check_ordered(&ordered);
        } else if is_among(method, "sum product") {
            // This compiles only for numbers, whose sums are known.
            self.method("from", &slot, span);
        }
        let result = optional((name != "fold").then(|| self.describe(&slot)));
        let (first, closure) =
            (optional(first.first().map(|tree| quote!(&#tree))), optional(closure));
        let tree = quote! {
            Syntax::Consume { name: #name, items: #items, first: #first, closure: #closure, result: #result }
        };
        Ok(Both { mirror, tree })
    }
}

/// What `range.contains(value)` computes.
fn as_comparisons(range: &ExprRange, value: &Expr) -> Expr {
    let span = range.limits.span();
    let [low, high, own] = ["low", "high", "own"].map(|name| hidden(name, span));
    let (start, end) = (range.start.iter(), range.end.iter());
    let above = range.start.as_ref().map(|_| quote_spanned!(span=> #low <= #own));
    let below = range.end.as_ref().map(|_| match range.limits {
        RangeLimits::Closed(_) => quote_spanned!(span=> #own <= #high),
        RangeLimits::HalfOpen(_) => quote_spanned!(span=> #own < #high),
    });
    let tests = above.into_iter().chain(below);
    parse_quote_spanned! {span=> {
        #(let #low = #start;)*
        #(let #high = #end;)*
        let #own = *(#value);
        true #(&& #tests)*
    }}
}
