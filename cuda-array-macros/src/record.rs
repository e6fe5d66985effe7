//! What lets a struct be held on the GPU: its `Value`, and a struct with an expression for each
//! field.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Fields, Generics, ItemStruct, Result, Type, parse_quote};

use crate::expressions::field_name;
use crate::{parts, refuse, without_lints};

pub(crate) fn twin(record: &ItemStruct) -> Result<TokenStream> {
    if let Some(lifetime) = record.generics.lifetimes().next() {
        return refuse(
            lifetime,
            "a struct on the GPU holds values, not references: pass the slice by itself",
        );
    }
    if record.fields.is_empty() {
        return refuse(&record.ident, "a struct on the GPU has at least one field");
    }
    let (own, value, lints) =
        (parts(Span::call_site()), quote!(::cuda_array::device::Value), without_lints());
    let (name, visibility, exprs) =
        (&record.ident, &record.vis, format_ident!("{}Exprs", record.ident));
    let members = Vec::from_iter(record.fields.members());
    let names = members.iter().map(field_name);
    let kinds = Vec::from_iter(record.fields.iter().map(|field| &field.ty));
    let as_values = Vec::from_iter(
        kinds
            .iter()
            .map(|kind| quote_spanned!(kind.span()=> <#kind as ::cuda_array::device::Value>)),
    );

    let mut generics = record.generics.clone();
    if record.generics.type_params().next().is_some() {
        let predicates = &mut generics.make_where_clause().predicates;
        predicates.extend(
            kinds.iter().map(|kind| -> syn::WherePredicate { parse_quote!(#kind: #value) }),
        );
        predicates.extend(record.generics.type_params().map(|parameter| -> syn::WherePredicate {
            let parameter = &parameter.ident;
            parse_quote!(#parameter: ::core::marker::Copy + 'static)
        }));
    }
    let (declared, given, bounds) = generics.split_for_impl();

    let fields = record.fields.iter().zip(&as_values).map(|(field, as_value)| {
        let docs = field.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let (visibility, name, colon) = (&field.vis, &field.ident, field.colon_token);
        quote!(#(#docs)* #visibility #name #colon #as_value::Exprs)
    });
    let definition = match record.fields {
        Fields::Named(_) => quote!(#bounds { #(#fields),* }),
        _ => quote!((#(#fields),*) #bounds;),
    };
    let arguments = [quote!(#name #given), quote!(#exprs #given), quote!(&#exprs #given)];
    let sources = [
        quote!(#own::constant_columns(&self)),
        quote!(#own::columns_of::<#name #given>(&self)),
        quote!(#own::columns_of::<#name #given>(self)),
    ];
    let comparisons = comparisons(&record.attrs, name, &generics, &kinds);
    let about = format!("An array of [`{name}`] on the GPU, as an expression for each field.");
    Ok(quote! {
        #[doc = #about]
        #lints
        #visibility struct #exprs #declared #definition

        #lints
        impl #declared ::core::clone::Clone for #exprs #given #bounds {
            fn clone(&self) -> Self {
                Self { #(#members: ::core::clone::Clone::clone(&self.#members)),* }
            }
        }

        #lints
        impl #declared ::core::fmt::Debug for #exprs #given #bounds {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.debug_tuple(::core::stringify!(#exprs))#(.field(&self.#members))*.finish()
            }
        }

        #lints
        impl #declared #value for #name #given #bounds {
            type Exprs = #exprs #given;
            const COLUMNS: usize = 0 #(+ #as_values::COLUMNS)*;

            fn describe() -> #own::Type {
                #own::Type::Record(::std::vec![#((#names, #as_values::describe())),*])
            }

            fn store(&self, mut columns: &mut [::std::vec::Vec<u8>]) {
                #(#own::store_next(&self.#members, &mut columns);)*
            }

            fn load(mut columns: &mut [&[u8]]) -> Self {
                Self { #(#members: #own::load_next(&mut columns)),* }
            }

            fn join(terms: &mut #own::Terms) -> Self::Exprs {
                #exprs { #(#members: #as_values::join(terms)),* }
            }

            fn split(exprs: &Self::Exprs, terms: &mut #own::Terms) {
                #(#as_values::split(&exprs.#members, terms);)*
            }
        }

        #(
            #lints
            impl #declared ::cuda_array::device::Argument<#name #given> for #arguments #bounds {
                type Element = #name #given;

                fn give(self) -> #own::Given {
                    #sources
                }
            }
        )*

        #comparisons
    })
}

/// The names in the parentheses of each attribute `name`.
pub(crate) fn listed_in(attributes: &[Attribute], name: &str) -> Vec<Ident> {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let tokens = lists.filter(|list| list.path.is_ident(name)).flat_map(|list| list.tokens.clone());
    tokens
        .filter_map(|token| if let TokenTree::Ident(name) = token { Some(name) } else { None })
        .collect()
}

/// Lets a type be compared on the GPU in the ways that it derives, if its `fields` can be too. An
/// impl that is written by hand may do anything, and so gets nothing.
pub(crate) fn comparisons(
    attributes: &[Attribute],
    name: &Ident,
    generics: &Generics,
    fields: &[&Type],
) -> TokenStream {
    let (own, derived, lints) =
        (parts(Span::call_site()), listed_in(attributes, "derive"), without_lints());
    let comparison = |(_, is_ordered): (&str, bool)| {
        let mut generics = generics.clone();
        // Without `for`, a bound that does not hold for a concrete type would be an error.
        generics.make_where_clause().predicates.extend(fields.iter().map(
            |kind| -> syn::WherePredicate {
                parse_quote!(for<'__twin> #kind: #own::Compared<#is_ordered, #kind>)
            },
        ));
        let (declared, given, bounds) = generics.split_for_impl();
        quote! {
            #lints
            #[doc(hidden)]
            #[diagnostic::do_not_recommend]
            impl #declared #own::Compared<#is_ordered, #name #given> for #name #given #bounds {}
        }
    };
    let traits = [("PartialEq", false), ("PartialOrd", true)].into_iter();
    traits.filter(|wanted| derived.iter().any(|name| name == wanted.0)).map(comparison).collect()
}
