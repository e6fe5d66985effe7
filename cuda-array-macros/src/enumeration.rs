//! What lets an enum be held on the GPU: its `Value`, which is the number of its variant.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{ItemEnum, Result};

use crate::calls::is_among;
use crate::record::{comparisons, listed_in};
use crate::{parts, refuse, without_lints};

pub(crate) fn twin(choice: &ItemEnum) -> Result<TokenStream> {
    if let Some(variant) =
        choice.variants.iter().find(|variant| !matches!(variant.fields, syn::Fields::Unit))
    {
        return refuse(
            &variant.fields,
            "an enum on the GPU has no fields: put it in a struct, beside the fields of all its variants",
        );
    }
    let variants = Vec::from_iter(choice.variants.iter().map(|variant| &variant.ident));
    let Some(first) = variants.first() else {
        return refuse(&choice.ident, "an enum on the GPU has at least one variant");
    };
    let is_integer = |name: &Ident| is_among(name, "u8 u16 u32 u64 usize i8 i16 i32 i64 isize");
    let number = listed_in(&choice.attrs, "repr")
        .into_iter()
        .find(is_integer)
        .unwrap_or(format_ident!("i32"));
    let (own, name, lints) = (parts(Span::call_site()), &choice.ident, without_lints());
    let value = quote!(<#number as ::cuda_array::device::Value>);
    let comparisons = comparisons(&choice.attrs, name, &choice.generics, &[]);
    Ok(quote! {
        #lints
        const _: () = ::core::assert!(
            #(#name::#variants as #number as i128 == #name::#variants as i128)&&*,
            "the numbers of this enum do not fit `i32`: give it a `#[repr]`",
        );

        #lints
        impl ::cuda_array::device::Value for #name {
            type Exprs = #value::Exprs;
            const COLUMNS: usize = 1;

            fn describe() -> #own::Type {
                #value::describe().with_variants(&[#(Self::#variants as i128),*])
            }

            fn store(&self, columns: &mut [::std::vec::Vec<u8>]) {
                #value::store(&(*self as #number), columns);
            }

            fn load(columns: &mut [&[u8]]) -> Self {
                match #value::load(columns) {
                    #(__twin if __twin == Self::#variants as #number => Self::#variants,)*
                    _ => Self::#first,
                }
            }

            fn join(terms: &mut #own::Terms) -> <Self as ::cuda_array::device::Value>::Exprs {
                #value::join(terms)
            }

            fn split(exprs: &<Self as ::cuda_array::device::Value>::Exprs, terms: &mut #own::Terms) {
                #value::split(exprs, terms);
            }
        }

        #lints
        impl ::cuda_array::device::Argument<#name> for #name {
            type Element = #name;

            fn give(self) -> #own::Given {
                #own::constant_columns(&self)
            }
        }

        #comparisons
    })
}
