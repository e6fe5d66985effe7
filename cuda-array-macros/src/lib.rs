//! The attribute `#[device]`. Use it as `cuda_array::device`, where it is documented.
//!
//! The attribute keeps its item as it is, and adds a *twin*: the function's syntax as data, from
//! which `cuda-array` writes CUDA C++. The types come from rustc. To get them, the twin holds a
//! *mirror*, a copy of the function's body in a closure that is never called. The mirror ties a
//! *slot*, a variable that stands for a type, to each type that the C++ depends on.

mod body;
mod calls;
mod closures;
mod control;
mod enumeration;
mod expressions;
mod function;
mod iterators;
mod methods;
mod patterns;
mod record;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Item, Result};

/// Lets a function, a struct, an enum or an `impl` be used on the GPU. The module of the same name
/// says how.
#[proc_macro_attribute]
pub fn device(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (options, item) = (TokenStream::from(options), TokenStream::from(item));
    let twin = match syn::parse2(item.clone()) {
        _ if !options.is_empty() => refuse(options, "`#[device]` takes no options"),
        Ok(Item::Fn(function)) => function::twin(&function),
        Ok(Item::Struct(record)) => record::twin(&record),
        Ok(Item::Impl(methods)) => methods::twins(&methods),
        Ok(Item::Enum(choice)) => enumeration::twin(&choice),
        Ok(_) => refuse(&item, "`#[device]` goes on a function, a struct, an enum or an `impl`"),
        Err(error) => Err(error),
    };
    let twin = twin.unwrap_or_else(Error::into_compile_error);
    quote!(#item #twin).into()
}

fn refuse<T>(tokens: impl ToTokens, advice: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, advice))
}

/// The path of the `cuda-array` module that twins use. An error about an item under that path
/// points at `span`.
fn parts(span: Span) -> TokenStream {
    quote_spanned!(span=> ::cuda_array::device::__twin)
}

/// The number that stands for the name of a method or an operator in a trait's parameter.
fn key(name: &str, span: Span) -> TokenStream {
    let parts = parts(span);
    quote_spanned!(span=> { #parts::key(#name) })
}

/// The function itself gets every lint, so the twin needs none.
fn without_lints() -> TokenStream {
    quote! {
        #[allow(
            warnings, unused, nonstandard_style, unreachable_pub, missing_docs, missing_debug_implementations,
            private_interfaces, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction
        )]
    }
}
