//! The twins of the functions in an `impl`.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{GenericArgument, ImplItem, ImplItemFn, ItemImpl, PathArguments, Result, Type};

use crate::body::{Body, is, parameters, result_type};
use crate::calls::stand_in;
use crate::{key, parts, refuse, without_lints};

const OPERATORS: &str = "Add Sub Mul Div Rem Neg Not Shl Shr BitAnd BitOr BitXor";

pub(crate) fn twins(block: &ItemImpl) -> Result<TokenStream> {
    if let Type::Reference(reference) = &*block.self_ty {
        return refuse(
            reference.and_token,
            "put `#[device]` on the impl for the value, which serves references too",
        );
    }
    let right = block.trait_.as_ref().map(|(_, path, _)| right_operand(path)).transpose()?;
    let output = block.items.iter().find_map(|item| match item {
        ImplItem::Type(output) => Some(output.ty.to_token_stream()),
        _ => None,
    });
    let functions = block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(function) => Some(function),
        _ => None,
    });
    let twin = |function: &ImplItemFn| {
        let function = syn::parse2(with_output(function.to_token_stream(), output.as_ref()))?;
        twin(block, &function, right.as_ref())
    };
    Ok(functions
        .map(|function| twin(function).unwrap_or_else(syn::Error::into_compile_error))
        .collect())
}

/// The type to the right of the operator whose trait this is.
fn right_operand(path: &syn::Path) -> Result<TokenStream> {
    let last = path.segments.last().expect("a path has a segment");
    let name = last.ident.to_string();
    if !OPERATORS.split(' ').any(|operator| name.trim_end_matches("Assign") == operator) {
        return refuse(
            path,
            "the only traits on the GPU are the arithmetic operators: use an inherent `impl`",
        );
    }
    let given = if let PathArguments::AngleBracketed(given) = &last.arguments {
        given.args.first()
    } else {
        None
    };
    match given {
        Some(GenericArgument::Type(Type::Reference(reference))) => {
            Ok(reference.elem.to_token_stream())
        }
        Some(right) => Ok(right.to_token_stream()),
        None => Ok(quote!(Self)),
    }
}

/// Replaces `Self::Output` with the type itself, since the name is ambiguous outside its impl.
fn with_output(tokens: TokenStream, output: Option<&TokenStream>) -> TokenStream {
    let Some(replacement) = output else { return tokens };
    let (tokens, mut result, mut index) = (Vec::from_iter(tokens), TokenStream::new(), 0);
    while let Some(token) = tokens.get(index) {
        index += 1;
        if ["Self", ":", ":", "Output"]
            .iter()
            .zip(index - 1..)
            .all(|(text, at)| is(tokens.get(at), text))
        {
            result.extend(replacement.clone());
            index += 3;
        } else if let TokenTree::Group(group) = token {
            let mut inner = Group::new(group.delimiter(), with_output(group.stream(), output));
            inner.set_span(group.span());
            inner.to_tokens(&mut result);
        } else {
            token.to_tokens(&mut result);
        }
    }
    result
}

fn twin(
    block: &ItemImpl,
    function: &ImplItemFn,
    right: Option<&TokenStream>,
) -> Result<TokenStream> {
    let (signature, own, lints) = (&function.sig, parts(Span::call_site()), without_lints());
    let generics = &signature.generics;
    if generics.params.len() > generics.lifetimes().count() {
        return refuse(
            generics,
            "a method on the GPU has no parameters of its own: put them on the type, or write a free function",
        );
    }
    let mut body = Body::default();
    body.type_parameters =
        block.generics.type_params().map(|parameter| parameter.ident.clone()).collect();
    let definition =
        body.define(signature, &function.block).unwrap_or_else(syn::Error::into_compile_error);

    let ((declared, _, bounds), owner, name) =
        (block.generics.split_for_impl(), &block.self_ty, &signature.ident);
    let key = key(&name.to_string(), Span::call_site());
    let conditions =
        Vec::from_iter(function.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg")));
    if let Some(right) = right {
        return Ok(quote! {
            // SAFETY: the definition is that of a function which the compiler has accepted.
            #lints
            #[diagnostic::do_not_recommend]
            unsafe impl #declared #own::Operator<#key, #right> for #owner #bounds {
                const CALLEE: #own::Callee = #own::Callee::Rust(|| #definition);
            }
        });
    }
    let (kinds, result) =
        (parameters(signature).into_iter().map(|input| input.1), result_type(signature));
    let (stand_in, define) = (stand_in(name), format_ident!("__twin_of_{}", name));
    let (visibility, own_bounds) = (&function.vis, &generics.where_clause);
    // The stand-in has no receiver for the result to take its lifetime from, so use `'static`.
    let result = match (&result, signature.receiver()) {
        (Type::Reference(reference), Some(_)) => Type::Reference(syn::TypeReference {
            lifetime: Some(syn::parse_quote!('static)),
            ..reference.clone()
        }),
        _ => result,
    };
    Ok(quote! {
        #(#conditions)*
        #lints
        impl #declared #owner #bounds {
            #[doc(hidden)]
            #visibility fn #stand_in #generics(_: #own::Slot<Self>, #(_: #kinds),*) -> #result #own_bounds {
                ::core::unreachable!()
            }

            fn #define #generics() -> #own::Definition #own_bounds {
                let _ = Self::#name;
                #definition
            }
        }

        // SAFETY: the definition is that of a function which the compiler has accepted.
        #(#conditions)*
        #lints
        #[diagnostic::do_not_recommend]
        unsafe impl #declared #own::Method<#key> for #owner #bounds {
            const CALLEE: #own::Callee = #own::Callee::Rust(Self::#define);
        }
    })
}
