//! The twin of a free function: a struct of the same name, with the ways to run it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{GenericArgument, GenericParam, Generics, ItemFn, PathArguments, Result, Type};

use crate::body::{Body, find, is, parameters, result_type};
use crate::{parts, without_lints};

pub(crate) fn twin(function: &ItemFn) -> Result<TokenStream> {
    let (signature, visibility, own) = (&function.sig, &function.vis, parts(Span::call_site()));
    let (name, lints) = (&signature.ident, without_lints());
    let type_parameters =
        Vec::from_iter(signature.generics.type_params().map(|parameter| parameter.ident.clone()));

    let is_lifetime = |parameter: &GenericParam| matches!(parameter, GenericParam::Lifetime(_));
    let (lifetimes, params) =
        signature.generics.params.iter().cloned().partition::<Vec<_>, _>(is_lifetime);
    let generics = Generics { params: params.into_iter().collect(), ..signature.generics.clone() };
    let (declared, given, bounds) = generics.split_for_impl();
    let turbofish = given.as_turbofish();
    let (kinds, result) = (
        Vec::from_iter(parameters(signature).into_iter().map(|input| input.1)),
        result_type(signature),
    );

    let mut body = Body::default();
    (body.type_parameters, body.own_name) = (type_parameters.clone(), Some(name.clone()));
    // A function that is refused still has a twin, so that its callers add no errors of their own.
    let definition =
        body.define(signature, &function.block).unwrap_or_else(syn::Error::into_compile_error);
    if find(quote!(#(#kinds)* #result), &|rest| is(rest.first(), "impl")).is_some() {
        return Ok(definition);
    }
    let launches =
        Launches { kinds: &kinds, result: &result, type_parameters: &type_parameters }.all();
    let about = format!("The ways to run [`{name}()`] on the GPU.");
    Ok(quote! {
        #[doc = #about]
        #lints
        #visibility struct #name #declared #bounds {
            types: ::core::marker::PhantomData<fn() -> (#(#type_parameters,)*)>,
        }

        #lints
        impl #declared #name #given #bounds {
            #launches

            #[doc(hidden)]
            pub fn stand_in_of_a_device_function<#(#lifetimes),*>(_: #own::Slot<Self>, #(_: #kinds),*) -> #result {
                ::core::unreachable!()
            }

            fn __twin_definition<#(#lifetimes),*>() -> #own::Definition {
                let _ = #name #turbofish;
                #definition
            }
        }

        // SAFETY: the definition is that of a function which the compiler has accepted.
        #lints
        unsafe impl #declared #own::Function for #name #given #bounds {
            const CALLEE: #own::Callee = #own::Callee::Rust(Self::__twin_definition);
        }
    })
}

/// The last name of a type's path, with its type arguments.
fn named(kind: &Type) -> Option<(&Ident, Vec<&GenericArgument>)> {
    match kind {
        Type::Group(inner) => named(&inner.elem),
        Type::Path(path) => path.path.segments.last().map(|last| match &last.arguments {
            PathArguments::AngleBracketed(given) => (&last.ident, given.args.iter().collect()),
            _ => (&last.ident, Vec::new()),
        }),
        _ => None,
    }
}

/// A parameter's type without its reference, and whether that reference is `&mut`.
fn referent(kind: &Type) -> (&Type, bool) {
    match kind {
        Type::Group(inner) => referent(&inner.elem),
        Type::Reference(reference) => (&reference.elem, reference.mutability.is_some()),
        _ => (kind, false),
    }
}

fn is_named(kind: &Type, name: &str) -> bool {
    named(kind).is_some_and(|named| named.0 == name)
}

struct Launches<'a> {
    kinds: &'a [Type],
    result: &'a Type,
    type_parameters: &'a [Ident],
}

impl Launches<'_> {
    /// The launch methods that the signature allows. A function that changes its arguments gets
    /// none, and can only be called by other functions.
    fn all(&self) -> TokenStream {
        let has_reference =
            |kind: &Type| find(kind.to_token_stream(), &|rest| is(rest.first(), "&")).is_some();
        let is_accumulator = |kind: &Type| is_named(referent(kind).0, "Accumulator");
        let can_be_given = |kind: &Type| {
            let (inner, is_changed) = referent(kind);
            !has_reference(inner)
                && (!is_changed || is_named(inner, "Random") || is_accumulator(kind))
        };
        if has_reference(self.result) || !self.kinds.iter().all(can_be_given) {
            return TokenStream::new();
        }
        match Vec::from_iter(
            (0..self.kinds.len()).filter(|&place| is_accumulator(&self.kinds[place])),
        )[..]
        {
            // A function that returns `()` has no result to evaluate.
            [] if matches!(self.result, Type::Tuple(members) if members.elems.is_empty()) => {
                TokenStream::new()
            }
            [] => [self.map(), self.folds()].into_iter().collect(),
            [place] => self.accumulate(place),
            _ => TokenStream::new(),
        }
    }

    /// The element type of a parameter, if it depends on the function's type parameters. It is then
    /// inferred from the argument.
    fn generic_element<'a>(&self, kind: &'a Type) -> Option<&'a Type> {
        match (kind, named(kind)) {
            (Type::Slice(slice), _) => self.generic_element(&slice.elem),
            (Type::Array(array), _) => self.generic_element(&array.elem),
            (_, Some((name, given))) => match given.first() {
                None => self.type_parameters.contains(name).then_some(kind),
                Some(GenericArgument::Type(inner)) if name == "Grid" || name == "Window" => {
                    self.generic_element(inner)
                }
                Some(GenericArgument::Type(inner)) if name == "Complex" => {
                    self.generic_element(inner).map(|_| kind)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The launch method's parameter, which takes an argument for each of `kinds`, and an
    /// expression that lists those arguments.
    fn arguments(&self, kinds: &[&Type]) -> (TokenStream, TokenStream) {
        let own = parts(Span::call_site());
        let (kinds, are_lent): (Vec<_>, Vec<_>) = kinds.iter().map(|kind| referent(kind)).unzip();
        let bounds = kinds.iter().map(|kind| {
            let hint = self.generic_element(kind).map(|element| quote!(, Element = #element));
            quote!(impl ::cuda_array::device::Argument<<#kind as #own::Parameter>::Value #hint>)
        });
        let names = Vec::from_iter((0..kinds.len()).map(|place| format_ident!("__twin{place}")));
        let parameter = match kinds.len() {
            1 => quote!(#(#names: #bounds)*),
            _ => quote!((#(#names,)*): (#(#bounds,)*)),
        };
        (parameter, quote!(::std::vec![#(#own::pass::<#kinds>(#names, #are_lent)),*]))
    }

    fn map(&self) -> TokenStream {
        let (own, result) = (parts(Span::call_site()), self.result);
        let (parameter, list) = self.arguments(&Vec::from_iter(self.kinds));
        quote! {
            /// The function's result at each point of the arguments, which are broadcast together.
            #[track_caller]
            pub fn map(#parameter) -> <#result as ::cuda_array::device::Value>::Exprs {
                let _site = #own::Site::enter();
                #own::map::<Self, #result>(#list)
            }
        }
    }

    fn accumulate(&self, place: usize) -> TokenStream {
        let (own, sums) = (parts(Span::call_site()), referent(&self.kinds[place]).0);
        let Some((_, given)) = named(sums) else { return TokenStream::new() };
        let [element, rank] = given[..] else { return TokenStream::new() };
        let mut others = Vec::from_iter(self.kinds);
        others.remove(place);
        let (parameter, list) = self.arguments(&others);
        quote! {
            /// An array of `shape` that starts as zeros, and that the function adds to at each
            /// point of the arguments.
            #[track_caller]
            pub fn accumulate(shape: [usize; #rank], #parameter) -> ::cuda_array::Expr<#element> {
                let _site = #own::Site::enter();
                #own::accumulate::<Self, #element>(&shape, #place, #list)
            }
        }
    }

    fn folds(&self) -> TokenStream {
        let (own, result) = (parts(Span::call_site()), self.result);
        let is_result = |kind: &Type| {
            referent(kind).0.to_token_stream().to_string() == result.to_token_stream().to_string()
        };
        if self.kinds.len() != 2 || !self.kinds.iter().all(is_result) {
            return TokenStream::new();
        }
        let (values, list) = self.arguments(&[result]);
        let results = quote!(<#result as ::cuda_array::device::Value>::Exprs);
        quote! {
            /// The values combined over `axes`. The function must be associative and commutative,
            /// and combining any value with `identity` must leave the value unchanged.
            #[track_caller]
            pub fn reduce(#values, identity: #result, axes: impl ::core::convert::Into<::cuda_array::Axes>) -> #results {
                let _site = #own::Site::enter();
                #own::reduce::<Self, #result>(#list, identity, axes.into())
            }

            /// Each value combined with all before it along `axis`. The function must be
            /// associative, and combining any value with `identity` must leave the value unchanged.
            #[track_caller]
            pub fn scan(#values, identity: #result, axis: impl ::cuda_array::Int) -> #results {
                let _site = #own::Site::enter();
                #own::scan::<Self, #result>(#list, identity, axis, false)
            }

            /// As [`scan`](Self::scan), but each result combines only the values before its
            /// position. So the first result is `identity`.
            #[track_caller]
            pub fn exclusive_scan(#values, identity: #result, axis: impl ::cuda_array::Int) -> #results {
                let _site = #own::Site::enter();
                #own::scan::<Self, #result>(#list, identity, axis, true)
            }
        }
    }
}
