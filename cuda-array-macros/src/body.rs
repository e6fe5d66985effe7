//! The state that is gathered while walking one function, and the `Definition` that is built from
//! it.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Block, FnArg, Item, Pat, Result, ReturnType, Signature, Stmt, Type, parse_quote};

use crate::{parts, refuse};

/// A piece of the function, both as a mirror and as a syntax tree.
pub(crate) struct Both {
    /// Rust with the same types.
    pub(crate) mirror: TokenStream,
    /// An expression for its `Syntax`, `Pattern` or `Sequence`.
    pub(crate) tree: TokenStream,
}

pub(crate) fn unzip(pieces: Vec<Both>) -> (Vec<TokenStream>, Vec<TokenStream>) {
    pieces.into_iter().map(|piece| (piece.mirror, piece.tree)).unzip()
}

/// A loop or a block that `break` can leave.
pub(crate) struct Label {
    pub(crate) name: Option<Ident>,
    pub(crate) is_loop: bool,
    pub(crate) number: usize,
}

#[derive(Default)]
pub(crate) struct Body {
    /// The variables in scope, each with its number. Later ones shadow earlier ones.
    pub(crate) scope: Vec<(Ident, usize)>,
    pub(crate) variables: usize,
    /// The numbers of the variables that are `mut`.
    pub(crate) mutable: Vec<usize>,
    pub(crate) labels: Vec<Label>,
    pub(crate) label_count: usize,
    pub(crate) depth: usize,
    /// The tree of each closure, and for each variable that names a closure, the numbers of both.
    pub(crate) closures: Vec<TokenStream>,
    pub(crate) named_closures: Vec<(usize, usize)>,
    /// Inside a closure, the label that `return` jumps to.
    pub(crate) returns_to: Option<usize>,
    /// The names of its type parameters, and its own if it is a free function.
    pub(crate) type_parameters: Vec<Ident>,
    pub(crate) own_name: Option<Ident>,
    /// The statements before the mirror.
    prologue: Vec<TokenStream>,
    constants: Vec<TokenStream>,
    types: Vec<TokenStream>,
    callees: Vec<TokenStream>,
}

impl Body {
    /// A name that cannot clash with any of the user's.
    fn fresh_name(&self, span: Span) -> Ident {
        format_ident!("__twin{}", self.prologue.len(), span = Span::mixed_site().located_at(span))
    }

    pub(crate) fn slot(&mut self, span: Span) -> Ident {
        let (name, parts) = (self.fresh_name(span), parts(span));
        self.prologue.push(quote!(let #name = #parts::Slot::new();));
        name
    }

    /// Has the host compute an expression that reads no variable. Returns the constant's name and
    /// its number.
    pub(crate) fn constant(&mut self, expression: &impl ToTokens) -> (Ident, usize) {
        let span = expression.span();
        let (name, parts) = (self.fresh_name(span), parts(span));
        self.prologue.push(quote!(let #name = #expression;));
        self.constants.push(quote_spanned!(span=> #parts::constant(&#name)));
        (name, self.constants.len() - 1)
    }

    /// Ties a new slot to the type of `mirror`. Returns the slot, and the expression that replaces
    /// `mirror`.
    pub(crate) fn typed(&mut self, mirror: &TokenStream, span: Span) -> (Ident, TokenStream) {
        let (slot, parts) = (self.slot(span), parts(span));
        let mirror = quote_spanned!(span=> #parts::typed(#slot, #mirror));
        (slot, mirror)
    }

    /// As `typed`, for a place, which must not be moved and may be written.
    pub(crate) fn typed_place(&mut self, mirror: &TokenStream, span: Span) -> (Ident, TokenStream) {
        let (slot, parts) = (self.slot(span), parts(span));
        let mirror = quote_spanned!(span=> (*#parts::place(#slot, &(#mirror))));
        (slot, mirror)
    }

    /// Lists the type of a slot, which must be one that the GPU can hold. Gives its number.
    pub(crate) fn describe(&mut self, slot: &Ident) -> usize {
        let parts = parts(slot.span());
        self.types.push(quote_spanned!(slot.span()=> #parts::describe(#slot)));
        self.types.len() - 1
    }

    /// As `describe`, for what a call returns.
    pub(crate) fn describe_result(&mut self, slot: &Ident) -> usize {
        let parts = parts(slot.span());
        self.types.push(quote_spanned!(slot.span()=> #parts::returned(#slot)));
        self.types.len() - 1
    }

    /// As `describe`, for a type that is written out.
    pub(crate) fn describe_type(&mut self, kind: &Type) -> usize {
        let parts = parts(kind.span());
        self.types
            .push(quote_spanned!(kind.span()=> #parts::describe(#parts::Slot::<#kind>::new())));
        self.types.len() - 1
    }

    /// Lists an expression for a `Callee`, and gives its number.
    pub(crate) fn callee(&mut self, callee: TokenStream) -> usize {
        self.callees.push(callee);
        self.callees.len() - 1
    }

    pub(crate) fn variable(&self, name: &Ident) -> Option<usize> {
        resolve(name, self.scope.iter().map(|own| (&own.0, own.1)))
    }

    /// Runs `work`, after which the variables that it declared are out of scope.
    pub(crate) fn scoped<R>(&mut self, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let outer = self.scope.len();
        let result = work(self);
        self.scope.truncate(outer);
        result
    }

    /// A block that gives the function's `Definition`.
    pub(crate) fn define(mut self, signature: &Signature, block: &Block) -> Result<TokenStream> {
        check_signature(signature)?;
        check_unconditional(block.to_token_stream())?;
        let mut block: Block = syn::parse2(with_self_renamed(block.to_token_stream()))?;
        let is_item = |statement: &mut Stmt| matches!(statement, Stmt::Item(item) if !matches!(item, Item::Macro(_)));
        let items: Vec<_> = block.stmts.extract_if(.., is_item).collect();

        let (mut bindings, mut patterns, own) = (Vec::new(), Vec::new(), parts(Span::call_site()));
        for (pattern, kind) in parameters(signature) {
            let (Both { mirror, tree }, slot) =
                (self.pattern(&pattern, false)?, self.slot(kind.span()));
            let declared = self.describe(&slot);
            bindings.push(quote!(let #mirror: #kind = #own::any(#slot);));
            patterns.push(quote!(Pattern::Typed(#declared, &#tree)));
        }
        let Both { mirror, tree } = self.block(&block)?;
        let result = result_type(signature);
        let name = signature.ident.to_string();
        let changes_receiver = signature.receiver().is_some_and(|receiver| {
            matches!(&*receiver.ty, Type::Reference(reference) if reference.mutability.is_some())
        });
        let Self { prologue, constants, types, callees, variables, closures, .. } = self;
        Ok(quote!({
            let __twin_source = {
                use #own::{Pattern, Sequence, Source, Syntax};
                use ::core::option::Option::{None, Some};
                static SOURCE: Source = Source {
                    name: #name,
                    parameters: &[#(#patterns),*],
                    changes_receiver: #changes_receiver,
                    variables: #variables,
                    closures: &[#(#closures),*],
                    body: #tree,
                };
                &SOURCE
            };
            {
                use #own::{InOrder as _, NotStandard as _};
                #(#items)*
                #(#prologue)*
                let _ = || -> #result { #(#bindings)* #mirror };
                #own::Definition {
                    source: __twin_source,
                    constants: ::std::vec![#(#constants),*],
                    types: ::std::vec![#(#types),*],
                    callees: ::std::vec![#(#callees),*],
                }
            }
        }))
    }
}

/// The number of the entry in `known` that `name` refers to. Later entries shadow earlier ones.
///
/// By hygiene, a name from a `macro_rules!` does not shadow one from its caller. Spans cannot be
/// compared, but once they are moved to the same location, they print alike only if they come from
/// the same expansion.
pub(crate) fn resolve<'a>(
    name: &Ident,
    known: impl Iterator<Item = (&'a Ident, usize)>,
) -> Option<usize> {
    let origin = |name: &Ident| format!("{:?}", name.span().located_at(Span::call_site()));
    let namesakes = known.filter(|own| own.0.unraw() == name.unraw());
    namesakes.max_by_key(|own| origin(own.0) == origin(name)).map(|own| own.1)
}

/// An expression for the place in the user's file, for an error on the GPU to name.
pub(crate) fn site(span: Span) -> TokenStream {
    quote_spanned!(span=> ::core::panic::Location::caller())
}

pub(crate) fn optional(tree: Option<impl ToTokens>) -> TokenStream {
    tree.map_or(quote!(None), |tree| quote!(Some(#tree)))
}

pub(crate) fn result_type(signature: &Signature) -> Type {
    match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, result) => (**result).clone(),
    }
}

/// Each parameter's pattern and type. A receiver is treated as an ordinary parameter.
pub(crate) fn parameters(signature: &Signature) -> Vec<(Pat, Type)> {
    let parameter = |input: &FnArg| match input {
        FnArg::Typed(typed) => ((*typed.pat).clone(), (*typed.ty).clone()),
        FnArg::Receiver(receiver) => {
            let name = with_self_renamed(receiver.self_token.to_token_stream());
            let mutability = receiver.mutability.filter(|_| receiver.reference.is_none());
            (parse_quote!(#mutability #name), (*receiver.ty).clone())
        }
    };
    signature.inputs.iter().map(parameter).collect()
}

/// The first token, at any depth, for which `is_wanted` holds. `is_wanted` gets that token and
/// those after it.
pub(crate) fn find(
    tokens: TokenStream,
    is_wanted: &impl Fn(&[TokenTree]) -> bool,
) -> Option<TokenTree> {
    let tokens = Vec::from_iter(tokens);
    (0..tokens.len()).find_map(|index| match &tokens[index] {
        token if is_wanted(&tokens[index..]) => Some(token.clone()),
        TokenTree::Group(group) => find(group.stream(), is_wanted),
        _ => None,
    })
}

pub(crate) fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|token| !matches!(token, TokenTree::Group(_)) && token.to_string() == text)
}

/// Renames `self`, since the mirror is a closure, which cannot bind that name.
fn with_self_renamed(tokens: TokenStream) -> TokenStream {
    let tokens = Vec::from_iter(tokens);
    let renamed = |index: usize| match &tokens[index] {
        TokenTree::Ident(name) if name == "self" && !is(tokens.get(index + 1), ":") => {
            Ident::new("__twin_self", name.span()).into()
        }
        TokenTree::Group(group) => {
            let mut renamed = Group::new(group.delimiter(), with_self_renamed(group.stream()));
            renamed.set_span(group.span());
            renamed.into()
        }
        other => other.clone(),
    };
    (0..tokens.len()).map(renamed).collect::<Vec<TokenTree>>().into_iter().collect()
}

fn check_signature(signature: &Signature) -> Result<()> {
    if let Some(word) = signature.unsafety {
        return refuse(word, "a `#[device]` function is safe: remove `unsafe`");
    }
    if let Some(word) = signature.asyncness {
        return refuse(word, "a `#[device]` function cannot be `async`: await its stream instead");
    }
    let (inputs, output) = (&signature.inputs, &signature.output);
    if let Some(word) = find(quote!(#inputs #output), &|rest| is(rest.first(), "impl")) {
        return refuse(
            word,
            "name the type, or give the function a parameter such as `<T: Precision>`",
        );
    }
    match find(output.to_token_stream(), &|rest| is(rest.first(), "mut")) {
        Some(word) => {
            refuse(word, "a `#[device]` function cannot return `&mut`: return a value or an index")
        }
        None => Ok(()),
    }
}

/// Rejects `#[cfg]` inside the body, since the attribute would still see the code that `#[cfg]`
/// removes from the function.
fn check_unconditional(block: TokenStream) -> Result<()> {
    let is_cfg = |rest: &[TokenTree]| match rest {
        [hash, TokenTree::Group(attribute), ..] if is(Some(hash), "#") => {
            is(attribute.stream().into_iter().next().as_ref(), "cfg")
        }
        _ => false,
    };
    match find(block, &is_cfg) {
        Some(hash) => refuse(hash, "write `if cfg!(..)`, or put `#[cfg]` on the whole function"),
        None => Ok(()),
    }
}
