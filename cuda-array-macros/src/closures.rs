//! Closures. A closure is never a value on the GPU: its body is translated at each call.

use proc_macro2::{Ident, Span, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprClosure, Pat, Result, parse_quote_spanned};

use crate::body::{Body, Both, Label, find, unzip};
use crate::calls::{is_among, is_capitalised};
use crate::expressions::bare;
use crate::refuse;

pub(crate) const NOT_A_VALUE: &str = "a closure on the GPU can be named with `let` and called, or given to a method \
                                      such as `map`: otherwise write a `#[device]` function";

/// How many parameters the closure has that the method `name` takes last, if it takes one.
pub(crate) fn arity_for(name: &Ident) -> Option<usize> {
    let by_arity = [
        "then unwrap_or_else or_else",
        "map filter filter_map take_while skip_while for_each any all position find find_map min_by_key \
         max_by_key and_then map_or is_some_and is_none_or partition_point sort_by_key sort_unstable_by_key from_fn",
        "fold reduce min_by max_by sort_by sort_unstable_by",
    ];
    by_arity.iter().position(|names| is_among(name, names))
}

/// A name that the user's code cannot see.
pub(crate) fn hidden(name: &str, span: Span) -> Ident {
    format_ident!("__twin_{name}", span = Span::mixed_site().located_at(span))
}

impl Body {
    /// The number of the closure that the variable `name` stands for.
    pub(crate) fn closure_named(&self, name: &Ident) -> Option<usize> {
        let variable = self.variable(name)?;
        self.named_closures.iter().find(|named| named.0 == variable).map(|named| named.1)
    }

    /// Whether `expr` is a closure, or the name of a closure or a function.
    pub(crate) fn is_callable(&self, expr: &Expr) -> bool {
        let Expr::Path(path) = bare(expr) else { return matches!(bare(expr), Expr::Closure(_)) };
        let name = &path.path.segments.last().expect("a path has a segment").ident;
        match path.path.get_ident().and_then(|name| self.variable(name)) {
            Some(_) => self.closure_named(name).is_some(),
            None => !is_capitalised(name) || name == "Some",
        }
    }

    /// Lists an argument that is called with `arity` values, and gives its number as the tree. If
    /// there is a `result`, that slot is tied to the type that the argument returns.
    pub(crate) fn callable(
        &mut self,
        expr: &Expr,
        arity: usize,
        result: Option<&Ident>,
    ) -> Result<Both> {
        let span = expr.span();
        let closure = match bare(expr) {
            Expr::Closure(closure) => closure.clone(),
            Expr::Path(path) => {
                let names =
                    Vec::from_iter((0..arity).map(|place| hidden(&format!("a{place}"), span)));
                parse_quote_spanned!(span=> |#(#names),*| #path(#(#names),*))
            }
            other => return refuse(other, "write a closure here, or the name of a function"),
        };
        self.closure(&closure, result)
    }

    /// A closure here reads the variables themselves. So it can be `move` only if none can change.
    pub(crate) fn check_closure(&self, closure: &ExprClosure) -> Result<()> {
        if let Some(word) = closure.asyncness {
            return refuse(
                word,
                "a closure on the GPU cannot be `async`: await its stream instead",
            );
        }
        let is_mutable = |rest: &[TokenTree]| match &rest[0] {
            TokenTree::Ident(name) => {
                self.variable(name).is_some_and(|number| self.mutable.contains(&number))
            }
            _ => false,
        };
        match closure.capture.zip(find(closure.body.to_token_stream(), &is_mutable)) {
            Some((word, name)) => refuse(
                word,
                &format!(
                    "a closure on the GPU cannot own `mut {name}`: remove `move`, or copy it with a plain `let`"
                ),
            ),
            None => Ok(()),
        }
    }

    fn closure(&mut self, closure: &ExprClosure, result: Option<&Ident>) -> Result<Both> {
        self.check_closure(closure)?;
        let label = self.label_count;
        self.label_count += 1;
        self.labels.push(Label { name: None, is_loop: false, number: label });
        let outer = self.returns_to.replace(label);
        let inside = self.scoped(|body| {
            let parameters = closure.inputs.iter().map(|input| body.typed_pattern(input, false));
            Ok((unzip(parameters.collect::<Result<_>>()?), body.expression(&closure.body)?))
        });
        self.returns_to = outer;
        self.labels.pop();
        let ((parameters, patterns), Both { mut mirror, tree }) = inside?;
        if let Some(slot) = result {
            let parts = crate::parts(slot.span());
            mirror = quote!(#parts::typed(#slot, #mirror));
        }
        let (number, word, output) = (self.closures.len(), closure.capture, &closure.output);
        self.closures.push(quote!((&[#(#patterns),*], Syntax::Labelled(#label, &#tree))));
        Ok(Both {
            mirror: quote!(#word |#(#parameters),*| #output { #mirror }),
            tree: quote!(#number),
        })
    }

    /// `let name = |..| ..`.
    pub(crate) fn name_closure(&mut self, pattern: &Pat, closure: &ExprClosure) -> Result<Both> {
        if !matches!(pattern, Pat::Ident(name) if name.subpat.is_none()) {
            return refuse(closure, NOT_A_VALUE);
        }
        let value = self.closure(closure, None)?.mirror;
        self.named_closures.push((self.variables, self.closures.len() - 1));
        let name = self.pattern(pattern, false)?.mirror;
        Ok(Both { mirror: quote!(let #name = #value), tree: quote!(Syntax::Tuple(&[])) })
    }

    pub(crate) fn closure_call(&mut self, closure: usize, call: &ExprCall) -> Result<Both> {
        let ((mirrors, trees), name) = (self.expressions(&call.args)?, &call.func);
        Ok(Both {
            mirror: quote!(#name(#(#mirrors),*)),
            tree: quote!(Syntax::Invoke(#closure, &[#(#trees),*])),
        })
    }
}
