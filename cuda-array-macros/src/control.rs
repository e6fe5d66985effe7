//! Blocks, branches and loops.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{
    Arm, Block, Expr, ExprMethodCall, Lifetime, Local, Pat, RangeLimits, Result, Stmt, Type,
};

use crate::body::{Body, Both, Label, find, is, optional, resolve, site, unzip};
use crate::expressions::bare;
use crate::refuse;

impl Body {
    pub(crate) fn block(&mut self, block: &Block) -> Result<Both> {
        self.scoped(|body| {
            let (mut mirrors, mut trees, mut value) = (Vec::new(), Vec::new(), None);
            for (index, statement) in block.stmts.iter().enumerate() {
                let (both, has_semicolon) = match statement {
                    Stmt::Local(local) => (body.binding(local)?, true),
                    Stmt::Expr(expr, semicolon) => (body.expression(expr)?, semicolon.is_some()),
                    Stmt::Macro(call) => (body.macro_call(&call.mac)?, call.semi_token.is_some()),
                    Stmt::Item(item) => {
                        return refuse(
                            item,
                            "move this to the function's outermost block, or out of the function",
                        );
                    }
                };
                if has_semicolon || index + 1 < block.stmts.len() {
                    mirrors.push(both.mirror);
                    trees.push(both.tree);
                } else {
                    value = Some(both);
                }
            }
            let (last, value) = value.map(|Both { mirror, tree }| (mirror, quote!(&#tree))).unzip();
            let value = optional(value);
            Ok(Both {
                mirror: quote!({ #(#mirrors;)* #last }),
                tree: quote!(Syntax::Block(&[#(#trees),*], #value)),
            })
        })
    }

    fn binding(&mut self, local: &Local) -> Result<Both> {
        if let Some((word, _)) = local.init.as_ref().and_then(|init| init.diverge.as_ref()) {
            return refuse(word, "write `if` or `match`, and then a plain `let`");
        }
        let Both { mirror: value, tree: value_tree } =
            self.maybe(local.init.as_ref().map(|init| &*init.expr))?;
        let (pattern, kind) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&typed.ty)),
            pattern => (pattern, None),
        };
        let Both { mirror, mut tree } = self.pattern(pattern, false)?;
        let is_inferred =
            |kind: &Type| find(kind.to_token_stream(), &|rest| is(rest.first(), "_")).is_some();
        if let Some(kind) =
            kind.filter(|kind| matches!(***kind, Type::Reference(_)) && !is_inferred(kind))
        {
            let declared = self.describe_type(kind);
            tree = quote!(Pattern::Typed(#declared, &#tree));
        }
        let (equals, kind) = (local.init.as_ref().map(|init| init.eq_token), kind.into_iter());
        Ok(Both {
            mirror: quote!(let #mirror #(: #kind)* #equals #value),
            tree: quote!(Syntax::Let(#tree, #value_tree)),
        })
    }

    /// Runs `work` with the number of a new label.
    fn labelled(
        &mut self,
        label: Option<&syn::Label>,
        is_loop: bool,
        work: impl FnOnce(&mut Self, usize) -> Result<Both>,
    ) -> Result<Both> {
        let (name, number) = (label.map(|label| label.name.ident.clone()), self.label_count);
        self.label_count += 1;
        self.labels.push(Label { name, is_loop, number });
        let both = self.scoped(|body| work(body, number));
        self.labels.pop();
        both.map(|Both { mirror, tree }| Both { mirror: quote!((#label #mirror)), tree })
    }

    fn target(&self, jump: &Expr, label: Option<&Lifetime>) -> Result<usize> {
        let named = self.labels.iter().filter_map(|own| Some((own.name.as_ref()?, own.number)));
        let number = match label {
            Some(label) => resolve(&label.ident, named),
            None => self.labels.iter().rfind(|own| own.is_loop).map(|own| own.number),
        };
        number.map_or_else(|| refuse(jump, "this is not inside its loop"), Ok)
    }

    pub(crate) fn control(&mut self, expr: &Expr) -> Result<Both> {
        let both = |mirror, tree| Ok(Both { mirror, tree });
        match expr {
            Expr::Block(block) => self.labelled(block.label.as_ref(), false, |body, label| {
                let Both { mirror, tree } = body.block(&block.block)?;
                both(
                    mirror,
                    if block.label.is_some() {
                        quote!(Syntax::Labelled(#label, &#tree))
                    } else {
                        tree
                    },
                )
            }),
            Expr::If(branch) => {
                let Both { mirror: test, tree: test_tree } = self.expression(&branch.cond)?;
                let Both { mirror: then, tree: then_tree } = self.block(&branch.then_branch)?;
                let Both { mirror, tree } =
                    self.maybe(branch.else_branch.as_ref().map(|other| &*other.1))?;
                let otherwise = branch.else_branch.as_ref().map(|_| quote!(else { #mirror }));
                both(
                    quote!((if (#test) #then #otherwise)),
                    quote!(Syntax::If(&#test_tree, &#then_tree, #tree)),
                )
            }
            Expr::Match(choice) => {
                let Both { mirror, tree } = self.expression(&choice.expr)?;
                let arms = choice.arms.iter().map(|arm| self.scoped(|body| body.arm(arm)));
                let (arms, trees) = unzip(arms.collect::<Result<_>>()?);
                both(
                    quote!((match (#mirror) { #(#arms),* })),
                    quote!(Syntax::Match(&#tree, &[#(#trees),*])),
                )
            }
            Expr::Loop(repeated) => self.labelled(repeated.label.as_ref(), true, |body, label| {
                let Both { mirror, tree } = body.block(&repeated.body)?;
                both(quote!(loop #mirror), quote!(Syntax::Loop(#label, &#tree)))
            }),
            Expr::While(repeated) => self.labelled(repeated.label.as_ref(), true, |body, label| {
                let Both { mirror: test, tree: test_tree } = body.expression(&repeated.cond)?;
                let Both { mirror, tree } = body.block(&repeated.body)?;
                let round =
                    quote!(Syntax::If(&#test_tree, &#tree, Some(&Syntax::Break(#label, None))));
                both(quote!(while (#test) #mirror), quote!(Syntax::Loop(#label, &#round)))
            }),
            Expr::ForLoop(repeated) => {
                let Both { mirror: items, tree: items_tree } = self.sequence(&repeated.expr)?;
                self.labelled(repeated.label.as_ref(), true, |body, label| {
                    let Both { mirror: item, tree: item_tree } =
                        body.pattern(&repeated.pat, false)?;
                    let Both { mirror, tree } = body.block(&repeated.body)?;
                    both(
                        quote!(for #item in #items #mirror),
                        quote!(Syntax::For(#label, #item_tree, #items_tree, &#tree)),
                    )
                })
            }
            Expr::Break(jump) => {
                let (label, number) = (&jump.label, self.target(expr, jump.label.as_ref())?);
                let Both { mirror, tree } = self.maybe(jump.expr.as_deref())?;
                both(quote!((break #label #mirror)), quote!(Syntax::Break(#number, #tree)))
            }
            Expr::Continue(jump) => {
                let number = self.target(expr, jump.label.as_ref())?;
                both(quote!((#jump)), quote!(Syntax::Continue(#number)))
            }
            Expr::Return(jump) => {
                let Both { mirror, tree } = self.maybe(jump.expr.as_deref())?;
                both(quote!((return #mirror)), quote!(Syntax::Return(#tree)))
            }
            _ => refuse(
                expr,
                "this cannot run on the GPU: compute it on the host, and pass it as an argument",
            ),
        }
    }

    fn arm(&mut self, arm: &Arm) -> Result<Both> {
        let Both { mirror: pattern, tree: pattern_tree } = self.pattern(&arm.pat, true)?;
        let Both { mirror: guard, tree: guard_tree } =
            self.maybe(arm.guard.as_ref().map(|guard| &*guard.1))?;
        let (Both { mirror, tree }, word) =
            (self.expression(&arm.body)?, arm.guard.as_ref().map(|guard| guard.0));
        Ok(Both {
            mirror: quote!(#pattern #word #guard => #mirror),
            tree: quote!((#pattern_tree, #guard_tree, #tree)),
        })
    }

    /// What a `for` loops over.
    fn sequence(&mut self, expr: &Expr) -> Result<Both> {
        match bare(expr) {
            Expr::Range(range) => {
                let (Some(start), Some(end)) = (&range.start, &range.end) else {
                    return refuse(range, "give the range both ends, or write `loop`");
                };
                let (ends, trees) = self.expressions([&**start, &**end])?;
                let (limits, is_inclusive) =
                    (range.limits, matches!(range.limits, RangeLimits::Closed(_)));
                let [start, end] = [&ends[0], &ends[1]];
                let tree = quote!(Sequence::Range(#(&#trees,)* #is_inclusive));
                Ok(Both { mirror: quote!(((#start) #limits (#end))), tree })
            }
            Expr::MethodCall(call) => self.adapted(expr, call),
            _ => self.elements(expr, TokenStream::new(), false),
        }
    }

    /// The elements of an array or a slice. `iterator` is the call that gives them, if there is
    /// one.
    fn elements(&mut self, expr: &Expr, iterator: TokenStream, are_changed: bool) -> Result<Both> {
        let Both { mirror, tree } = self.expression(expr)?;
        let tie = if iterator.is_empty() { Self::typed } else { Self::typed_place };
        let (slot, place) = tie(self, &mirror, expr.span());
        self.method("index", &slot, expr.span());
        let tree = if are_changed { quote!(Syntax::BorrowMut(&#tree)) } else { tree };
        Ok(Both { mirror: quote!((#place #iterator)), tree: quote!(Sequence::Elements(&#tree)) })
    }

    fn adapted(&mut self, expr: &Expr, call: &ExprMethodCall) -> Result<Both> {
        let (method, site) = (&call.method, site(call.method.span()));
        let (name, argument) = (method.to_string(), call.args.first());
        let (argument, make): (_, fn(_, _, _) -> _) = match (name.as_str(), argument) {
            ("iter_mut", None) => return self.elements(&call.receiver, quote!(.#method()), true),
            ("iter", None) => {
                let Both { mirror, tree } =
                    self.elements(&call.receiver, quote!(.#method()), false)?;
                return Ok(Both { mirror, tree: quote!(Sequence::Copied(&#tree)) });
            }
            ("into_iter", None) => (None, |inner, _, _| inner),
            ("copied" | "cloned", None) => (None, |inner, _, _| quote!(Sequence::Copied(&#inner))),
            ("rev", None) => (None, |inner, _, _| quote!(Sequence::Reversed(&#inner))),
            ("enumerate", None) => (None, |inner, _, _| quote!(Sequence::Enumerated(&#inner))),
            ("zip", Some(other)) => (
                Some(self.sequence(other)?),
                |inner, other, _| quote!(Sequence::Zipped(&#inner, &#other)),
            ),
            ("skip", Some(count)) => (
                Some(self.expression(count)?),
                |inner, count, _| quote!(Sequence::Skipped(&#inner, &#count)),
            ),
            ("take", Some(count)) => (
                Some(self.expression(count)?),
                |inner, count, _| quote!(Sequence::Taken(&#inner, &#count)),
            ),
            ("step_by", Some(step)) => (
                Some(self.expression(step)?),
                |inner, step, site| quote!(Sequence::Stepped(&#inner, &#step, #site)),
            ),
            ("chunks" | "chunks_exact" | "windows" | "chain" | "cycle", _)
            | (_, Some(Expr::Closure(_))) => {
                let advice = "a loop on the GPU takes `rev`, `step_by`, `enumerate`, `zip`, `skip` and `take`: \
                              do the rest in its body, or with indices";
                return refuse(method, advice);
            }
            _ => return self.elements(expr, TokenStream::new(), false),
        };
        let Both { mirror, tree } = self.sequence(&call.receiver)?;
        let (argument, argument_tree) =
            argument.map(|Both { mirror, tree }| (mirror, tree)).unzip();
        Ok(Both {
            mirror: quote!(#mirror.#method(#argument)),
            tree: make(tree, argument_tree, site),
        })
    }
}
