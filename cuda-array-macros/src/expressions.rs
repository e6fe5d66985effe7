//! The expressions that compute a value or name a place.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    BinOp, Expr, ExprBinary, ExprIndex, ExprStruct, Lit, Member, RangeLimits, Result, Stmt, UnOp,
    parse_quote_spanned,
};

use crate::body::{Body, Both, optional, site, unzip};
use crate::closures::{NOT_A_VALUE, hidden};
use crate::{key, parts, refuse};

/// Deeper expressions would overflow the compiler's stack.
const MAX_DEPTH: usize = 256;

pub(crate) fn field_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

/// Without the parentheses, and the invisible ones that `macro_rules!` puts round a fragment.
pub(crate) fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

/// Whether `expr` is a literal that takes its type from a cast, as in `3_000_000_000 as u64`.
fn takes_type_from_cast(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Char(_)),
        Expr::Unary(unary) => takes_type_from_cast(&unary.expr),
        Expr::Block(block) => {
            matches!(&block.block.stmts[..], [Stmt::Expr(only, None)] if takes_type_from_cast(only))
        }
        _ => false,
    }
}

/// The name of the operator's method, and whether it assigns.
fn operator_name(operator: &BinOp) -> Option<(&'static str, bool)> {
    macro_rules! names {
        ($($plain:ident $(| $assigning:ident)? => $name:literal,)+) => {
            match operator {
                $(BinOp::$plain(_) => Some(($name, false)), $(BinOp::$assigning(_) => Some(($name, true)),)?)+
                _ => None,
            }
        };
    }
    names! {
        Add | AddAssign => "add", Sub | SubAssign => "sub", Mul | MulAssign => "mul", Div | DivAssign => "div",
        Rem | RemAssign => "rem", Shl | ShlAssign => "shl", Shr | ShrAssign => "shr",
        BitAnd | BitAndAssign => "bitand", BitOr | BitOrAssign => "bitor", BitXor | BitXorAssign => "bitxor",
        Eq => "eq", Ne => "ne", Lt => "lt", Le => "le", Gt => "gt", Ge => "ge",
    }
}

impl Body {
    pub(crate) fn expression(&mut self, expr: &Expr) -> Result<Both> {
        if self.depth == MAX_DEPTH {
            return refuse(expr, "this is nested over 256 deep: give its parts names with `let`");
        }
        self.depth += 1;
        let both = self.nested(bare(expr));
        self.depth -= 1;
        both
    }

    pub(crate) fn expressions<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<(Vec<TokenStream>, Vec<TokenStream>)> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect::<Result<_>>().map(unzip)
    }

    /// The mirror of an expression that may be left out, and an `Option` of its tree.
    pub(crate) fn maybe(&mut self, expr: Option<&Expr>) -> Result<Both> {
        let (mirror, tree) = self.expressions(expr)?;
        Ok(Both {
            mirror: quote!(#(#mirror)*),
            tree: optional(tree.first().map(|tree| quote!(&#tree))),
        })
    }

    pub(crate) fn computed_on_host(&mut self, expr: &impl ToTokens) -> Result<Both> {
        let (name, number) = self.constant(expr);
        Ok(Both { mirror: name.into_token_stream(), tree: quote!(Syntax::Constant(#number)) })
    }

    /// Lists the type of `mirror`, and passes that type's number to `tree`.
    pub(crate) fn with_type(
        &mut self,
        mirror: TokenStream,
        origin: &impl Spanned,
        tree: impl FnOnce(usize) -> TokenStream,
    ) -> Both {
        let (slot, mirror) = self.typed(&mirror, origin.span());
        Both { mirror, tree: tree(self.describe(&slot)) }
    }

    fn nested(&mut self, expr: &Expr) -> Result<Both> {
        let both = |mirror, tree| Ok(Both { mirror, tree });
        match expr {
            Expr::Lit(literal) => match literal.lit {
                Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) | Lit::ByteStr(_) => {
                    self.computed_on_host(expr)
                }
                _ => refuse(literal, "the GPU has no text: use numbers, or bytes such as `b'a'`"),
            },
            Expr::Path(path)
                if path.path.get_ident().and_then(|name| self.closure_named(name)).is_some() =>
            {
                refuse(path, NOT_A_VALUE)
            }
            Expr::Path(path) => match path.path.get_ident().and_then(|name| self.variable(name)) {
                Some(number) => both(quote!(#path), quote!(Syntax::Variable(#number))),
                None => self.computed_on_host(expr),
            },
            Expr::Const(_) => self.computed_on_host(expr),
            Expr::Cast(cast) if takes_type_from_cast(&cast.expr) => self.computed_on_host(expr),
            Expr::Cast(cast) => {
                let (Both { mirror, tree }, target) = (self.expression(&cast.expr)?, &cast.ty);
                let tree = |target| quote!(Syntax::Cast(&#tree, #target));
                Ok(self.with_type(quote!((#mirror) as #target), target, tree))
            }
            Expr::Unary(unary) => self.unary(unary.op, &unary.expr),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Assign(assign) => {
                let (mirrors, trees) = self.expressions([&*assign.left, &*assign.right])?;
                both(quote!((#(#mirrors)=*)), quote!(Syntax::Assign(#(&#trees),*)))
            }
            Expr::Infer(_) => both(quote!(_), quote!(Syntax::Ignored)),
            Expr::Reference(reference) => {
                let (Both { mirror, tree }, mutability) =
                    (self.expression(&reference.expr)?, reference.mutability);
                if mutability.is_some() {
                    return both(quote!((&mut #mirror)), quote!(Syntax::BorrowMut(&#tree)));
                }
                // A value cannot change while it is borrowed, so a shared reference is as good as a
                // copy.
                let parts = parts(reference.and_token.span);
                both(quote!(#parts::lasting(&#mirror)), tree)
            }
            Expr::Tuple(tuple) => {
                let (mirrors, trees) = self.expressions(&tuple.elems)?;
                both(quote!((#(#mirrors,)*)), quote!(Syntax::Tuple(&[#(#trees),*])))
            }
            Expr::Array(array) if array.elems.is_empty() => self.computed_on_host(expr),
            Expr::Array(array) => {
                let (mirrors, trees) = self.expressions(&array.elems)?;
                both(quote!([#(#mirrors),*]), quote!(Syntax::Array(&[#(#trees),*])))
            }
            Expr::Repeat(repeat) => {
                let (Both { mirror, tree }, len) = (self.expression(&repeat.expr)?, &repeat.len);
                let tree = |whole| quote!(Syntax::Repeat(&#tree, #whole));
                Ok(self.with_type(quote!([#mirror; #len]), repeat, tree))
            }
            Expr::Struct(record) => self.record(record),
            Expr::Field(field) => {
                let (Both { mirror, tree }, member) =
                    (self.expression(&field.base)?, &field.member);
                let name = field_name(member);
                both(quote!((#mirror).#member), quote!(Syntax::Field(&#tree, #name)))
            }
            Expr::Index(index) => self.index(index),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Closure(_) => refuse(expr, NOT_A_VALUE),
            Expr::Range(_) => refuse(
                expr,
                "a range on the GPU cannot be kept: write it where it is used, or keep its two ends",
            ),
            Expr::Try(tried) => {
                let (span, option) = (tried.question_token.span, &tried.expr);
                let value = hidden("value", span);
                self.expression(&parse_quote_spanned! {span=>
                    match (#option) {
                        ::core::option::Option::Some(#value) => #value,
                        ::core::option::Option::None => return ::core::option::Option::None,
                    }
                })
            }
            Expr::Let(test) => refuse(test.let_token, "write `if let` inside the arm"),
            Expr::Unsafe(block) => {
                refuse(block.unsafe_token, "a `#[device]` function is safe: remove `unsafe`")
            }
            _ => self.control(expr),
        }
    }

    fn unary(&mut self, operator: UnOp, operand: &Expr) -> Result<Both> {
        if matches!((operator, bare(operand)), (UnOp::Neg(_), Expr::Lit(_))) {
            // `128i8` is out of range without its sign.
            return self.computed_on_host(&quote!(#operator #operand));
        }
        let (Both { mirror, tree }, span) = (self.expression(operand)?, operator.span());
        let name = match operator {
            UnOp::Neg(_) => "neg",
            UnOp::Not(_) => "not",
            _ => {
                let ((slot, mirror), parts) = (self.typed_place(&mirror, span), parts(span));
                self.callee(quote_spanned!(span=> #parts::dereference(#parts::same(#slot))));
                return Ok(Both {
                    mirror: quote!((*#mirror)),
                    tree: quote!(Syntax::Deref(&#tree)),
                });
            }
        };
        let ((slot, mirror), parts, key) =
            (self.typed(&mirror, span), parts(span), key(name, span));
        let callee =
            self.callee(quote_spanned!(span=> #parts::operator::<#key, _, _, _, _>(#parts::same(#slot), #parts::same(#slot))));
        let site = site(span);
        let tree = quote!(Syntax::Operator { name: #name, callee: #callee, operands: &[#tree], site: #site });
        Ok(Both { mirror: quote!((#operator #mirror)), tree })
    }

    fn binary(
        &mut self,
        ExprBinary { left, op: operator, right, .. }: &ExprBinary,
    ) -> Result<Both> {
        // A slice has no size, and so cannot be passed by value.
        let [tie_left, tie_right] = [left, right].map(|side| match bare(side) {
            Expr::Index(index) if matches!(bare(&index.index), Expr::Range(_)) => Self::typed_place,
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => Self::typed_place,
            _ => Self::typed,
        });
        let (left, right, span) =
            (self.expression(left)?, self.expression(right)?, operator.span());
        let (first, second) = (&left.tree, &right.tree);
        let Some((name, assigns)) = operator_name(operator) else {
            let (is_and, left, right) =
                (matches!(operator, BinOp::And(_)), left.mirror, right.mirror);
            let tree = quote!(Syntax::Logic { is_and: #is_and, left: &#first, right: &#second });
            return Ok(Both { mirror: quote!(((#left) #operator (#right))), tree });
        };
        let tie = if assigns { Self::typed_place } else { tie_left };
        let ((of_left, left), (of_right, right)) =
            (tie(self, &left.mirror, span), tie_right(self, &right.mirror, span));
        let key = key(&if assigns { format!("{name}_assign") } else { name.into() }, span);
        let (parts, site) = (parts(span), site(span));
        let (function, key) = match name {
            "eq" | "ne" => (quote_spanned!(span=> comparison), quote!(false)),
            "lt" | "le" | "gt" | "ge" => (quote_spanned!(span=> comparison), quote!(true)),
            _ => (quote_spanned!(span=> operator), key),
        };
        let mut callee = quote_spanned!(span=> #parts::#function::<#key, _, _, _, _>(#parts::same(#of_left), #parts::same(#of_right)));
        if assigns {
            callee = quote_spanned!(span=> (&(#of_left, #of_right)).__twin_in_order(#callee));
        }
        let callee = self.callee(callee);
        let tree = match assigns {
            true => {
                quote!(Syntax::Update { name: #name, callee: #callee, target: &#first, value: &#second, site: #site })
            }
            false => {
                quote!(Syntax::Operator { name: #name, callee: #callee, operands: &[#first, #second], site: #site })
            }
        };
        Ok(Both { mirror: quote!((#left #operator #right)), tree })
    }

    fn record(&mut self, record: &ExprStruct) -> Result<Both> {
        let (path, members) = (&record.path, record.fields.iter().map(|field| &field.member));
        let (values, trees) = self.expressions(record.fields.iter().map(|field| &field.expr))?;
        let (names, dots) = (members.clone().map(field_name), record.dot2_token);
        let Both { mirror: rest, tree: rest_tree } = self.maybe(record.rest.as_deref())?;
        let tree = |whole| quote!(Syntax::Struct(#whole, &[#((#names, #trees)),*], #rest_tree));
        Ok(self.with_type(quote!(#path { #(#members: #values,)* #dots #rest }), path, tree))
    }

    fn index(&mut self, index: &ExprIndex) -> Result<Both> {
        let (Both { mirror, tree }, span) =
            (self.expression(&index.expr)?, index.bracket_token.span.join());
        let ((slot, base), site) = (self.typed_place(&mirror, span), site(span));
        // This compiles only for types that can be indexed on the GPU.
        self.method("index", &slot, span);
        if let Expr::Range(range) = bare(&index.index) {
            let Both { mirror: start, tree: from } = self.maybe(range.start.as_deref())?;
            let Both { mirror: end, tree: to } = self.maybe(range.end.as_deref())?;
            let (limits, is_inclusive) =
                (range.limits, matches!(range.limits, RangeLimits::Closed(_)));
            let tree = quote!(Syntax::Subslice { whole: &#tree, start: #from, end: #to, is_inclusive: #is_inclusive, site: #site });
            return Ok(Both { mirror: quote!(#base[#start #limits #end]), tree });
        }
        let Both { mirror: place, tree: place_tree } = self.expression(&index.index)?;
        Ok(Both {
            mirror: quote!(#base[#place]),
            tree: quote!(Syntax::Index(&#tree, &#place_tree, #site)),
        })
    }
}
