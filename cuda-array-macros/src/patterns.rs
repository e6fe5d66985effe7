//! The patterns of parameters, `let`, `for` and `match`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{Pat, PatIdent, Path, RangeLimits, Result, Token, Type};

use crate::body::{Body, Both, find, is, optional, unzip};
use crate::calls::is_capitalised;
use crate::expressions::field_name;
use crate::refuse;

/// Whether `path` is the variant `name` of `Option`, and not one of another enum.
pub(crate) fn is_of_option(path: &Path, name: &str) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    names.next().is_some_and(|last| last == name)
        && names.next().is_none_or(|owner| owner == "Option")
}

impl Body {
    /// A pattern that may have a type after it.
    pub(crate) fn typed_pattern(&mut self, pattern: &Pat, is_in_match: bool) -> Result<Both> {
        let Pat::Type(typed) = pattern else { return self.pattern(pattern, is_in_match) };
        let (Both { mirror, mut tree }, kind) =
            (self.pattern(&typed.pat, is_in_match)?, &*typed.ty);
        let is_inferred = find(kind.to_token_stream(), &|rest| is(rest.first(), "_")).is_some();
        if matches!(kind, Type::Reference(_)) && !is_inferred {
            let declared = self.describe_type(kind);
            tree = quote!(Pattern::Typed(#declared, &#tree));
        }
        Ok(Both { mirror: quote!(#mirror: #kind), tree })
    }

    /// Declares the pattern's variables. A name can refer to a constant only in a `match`.
    pub(crate) fn pattern(&mut self, pattern: &Pat, is_in_match: bool) -> Result<Both> {
        let both = |mirror, tree| Ok(Both { mirror, tree });
        match pattern {
            Pat::Wild(_) => both(quote!(_), quote!(Pattern::Ignored)),
            Pat::Rest(rest) => both(quote!(#rest), quote!(Pattern::Ignored)),
            Pat::Paren(inner) => self.pattern(&inner.pat, is_in_match),
            Pat::Ident(name) if name.ident == "None" => {
                both(quote!(#name), quote!(Pattern::Absent))
            }
            Pat::Path(path) if is_of_option(&path.path, "None") => {
                both(quote!(#path), quote!(Pattern::Absent))
            }
            Pat::Ident(name) if is_in_match && is_capitalised(&name.ident) => {
                self.compared(pattern)
            }
            Pat::Ident(name) => self.declared(name, is_in_match),
            Pat::Lit(_) | Pat::Path(_) => self.compared(pattern),
            Pat::Range(range) => {
                let [start, end] =
                    [&range.start, &range.end].map(|end| end.as_ref().map(|end| self.bound(end)));
                let (start, end) = (optional(start), optional(end));
                let is_inclusive = matches!(range.limits, RangeLimits::Closed(_));
                both(quote!((#range)), quote!(Pattern::Range(#start, #end, #is_inclusive)))
            }
            Pat::Or(choices) => {
                let variables = self.variables;
                let cases = choices.cases.iter().map(|case| self.pattern(case, is_in_match));
                let (mirrors, trees) = unzip(cases.collect::<Result<_>>()?);
                if self.variables > variables {
                    return refuse(
                        choices,
                        "write an arm for each of these, or bind them all as `name @ (a | b)`",
                    );
                }
                both(quote!((#(#mirrors)|*)), quote!(Pattern::Either(&[#(#trees),*])))
            }
            Pat::Reference(reference) => {
                let (Both { mirror, tree }, mutability) =
                    (self.pattern(&reference.pat, is_in_match)?, reference.mutability);
                both(quote!(&#mutability (#mirror)), quote!(Pattern::Deref(&#tree)))
            }
            Pat::Tuple(tuple) => {
                let (mirrors, tree) = self.in_order(&tuple.elems, is_in_match)?;
                both(quote!((#(#mirrors,)*)), tree)
            }
            Pat::TupleStruct(record) => {
                let ((mirrors, tree), path) =
                    (self.in_order(&record.elems, is_in_match)?, &record.path);
                let tree = if is_of_option(path, "Some") {
                    quote!(Pattern::Present(&#tree))
                } else {
                    tree
                };
                both(quote!(#path(#(#mirrors),*)), tree)
            }
            Pat::Slice(array) => {
                let (mirrors, tree) = self.in_order(&array.elems, is_in_match)?;
                both(quote!([#(#mirrors),*]), tree)
            }
            Pat::Struct(record) => {
                let fields =
                    record.fields.iter().map(|field| self.pattern(&field.pat, is_in_match));
                let (mirrors, trees) = unzip(fields.collect::<Result<_>>()?);
                let (path, rest) = (&record.path, &record.rest);
                let members = record.fields.iter().map(|field| &field.member);
                let names = members.clone().map(field_name);
                both(
                    quote!(#path { #(#members: #mirrors,)* #rest }),
                    quote!(Pattern::Fields(&[#((#names, #trees)),*])),
                )
            }
            _ => refuse(
                pattern,
                "a pattern on the GPU has names, numbers, ranges, tuples, arrays and structs",
            ),
        }
    }

    fn declared(
        &mut self,
        PatIdent { by_ref, mutability, ident: name, subpat, .. }: &PatIdent,
        is_in_match: bool,
    ) -> Result<Both> {
        if let Some(word) = by_ref {
            return refuse(word, "bind the value, or match on `&mut` of the whole");
        }
        let Both { mirror, tree } = match subpat {
            Some((_, inner)) => self.pattern(inner, is_in_match)?,
            None => Both { mirror: quote!(_), tree: quote!(Pattern::Ignored) },
        };
        let (number, is_mutable) = (self.variables, mutability.is_some());
        self.variables += 1;
        self.mutable.extend(is_mutable.then_some(number));
        self.scope.push((name.clone(), number));
        // With `@`, a constant of this name is a compile error, and so is never taken for a
        // variable.
        let inner = (is_in_match || subpat.is_some()).then(|| quote!(@ #mirror));
        Ok(Both {
            mirror: quote!(#mutability #name #inner),
            tree: quote!(Pattern::Bind(#number, #is_mutable, &#tree)),
        })
    }

    fn compared(&mut self, pattern: &Pat) -> Result<Both> {
        let number = self.bound(pattern);
        Ok(Both {
            mirror: pattern.to_token_stream(),
            tree: quote!(Pattern::Range(Some(#number), Some(#number), true)),
        })
    }

    /// Lists a constant that appears in a pattern, and returns its number. Integers of any type
    /// compare alike, so a plain literal need not have the type of the matched value.
    fn bound(&mut self, value: &impl ToTokens) -> usize {
        let text = value.to_token_stream().to_string();
        let digits = text.trim_start_matches(['-', ' ']);
        match syn::parse_str::<syn::LitInt>(digits) {
            Ok(_) if digits.len() == text.len() => self.constant(&quote!(#value as u64)).1,
            Ok(_) => self.constant(&quote!(#value as i64)).1,
            Err(_) => self.constant(value).1,
        }
    }

    fn in_order(
        &mut self,
        parts: &Punctuated<Pat, Token![,]>,
        is_in_match: bool,
    ) -> Result<(Vec<TokenStream>, TokenStream)> {
        let (mut mirrors, mut trees) = (Vec::new(), [Vec::new(), Vec::new()]);
        let mut middle = None;
        for part in parts {
            let Both { mirror, tree } = self.pattern(part, is_in_match)?;
            mirrors.push(mirror);
            let inner = if let Pat::Ident(PatIdent { subpat: Some((_, inner)), .. }) = part {
                inner
            } else {
                part
            };
            match inner {
                Pat::Rest(_) => middle = Some(tree),
                _ => trees[usize::from(middle.is_some())].push(tree),
            }
        }
        let [first, last] = trees;
        let last = optional(middle.map(|middle| quote!((&#middle, &[#(#last),*]))));
        Ok((mirrors, quote!(Pattern::Ends(&[#(#first),*], #last))))
    }
}
