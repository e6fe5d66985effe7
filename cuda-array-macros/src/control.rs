//! Blocks, branches and loops.

use quote::quote;
use syn::{Arm, BinOp, Block, Expr, Lifetime, Local, Pat, Result, Stmt};

use crate::body::{Body, Both, Label, optional, resolve, unzip};
use crate::expressions::bare;
use crate::refuse;

/// Whether a condition is a `let`, or a chain of `&&` that has one.
fn has_let(test: &Expr) -> bool {
    match bare(test) {
        Expr::Binary(both) => {
            matches!(both.op, BinOp::And(_)) && (has_let(&both.left) || has_let(&both.right))
        }
        other => matches!(other, Expr::Let(_)),
    }
}

/// An arm for each alternative of `a | b => ..` if those bind names, and else the arm itself.
fn split(arm: &Arm) -> Vec<Arm> {
    match &arm.pat {
        Pat::Or(choices) if choices.cases.first().is_some_and(binds) => {
            choices.cases.iter().map(|case| Arm { pat: case.clone(), ..arm.clone() }).collect()
        }
        _ => vec![arm.clone()],
    }
}

fn binds(pattern: &Pat) -> bool {
    let mut body = Body::default();
    body.pattern(pattern, true).is_ok() && body.variables > 0
}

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
        let value = local.init.as_ref().map(|init| bare(&init.expr));
        if let Some(Expr::Closure(closure)) = value {
            return self.name_closure(&local.pat, closure);
        }
        if let Some((value, (_, otherwise))) =
            value.zip(local.init.as_ref().and_then(|init| init.diverge.as_ref()))
        {
            return self.binding_or(&local.pat, value, otherwise);
        }
        let Both { mirror: given, tree: given_tree } = self.maybe(value)?;
        let Both { mirror, tree } = self.typed_pattern(&local.pat, false)?;
        let equals = local.init.as_ref().map(|init| init.eq_token);
        Ok(Both {
            mirror: quote!(let #mirror #equals #given),
            tree: quote!(Syntax::Let(#tree, #given_tree)),
        })
    }

    /// `let pattern = value else { .. }`.
    fn binding_or(&mut self, pattern: &Pat, value: &Expr, otherwise: &Expr) -> Result<Both> {
        let Both { mirror: given, tree: given_tree } = self.expression(value)?;
        let Both { mirror: otherwise, tree: otherwise_tree } = self.expression(otherwise)?;
        let Both { mirror, tree } = self.typed_pattern(pattern, true)?;
        let test = quote!(Syntax::Matches(#tree, &#given_tree));
        Ok(Both {
            mirror: quote!(let #mirror = (#given) else { #otherwise }),
            tree: quote!(Syntax::If(&#test, &Syntax::Tuple(&[]), Some(&#otherwise_tree))),
        })
    }

    /// The condition of `if` or `while`. The variables of its `let`s stay in scope.
    fn condition(&mut self, test: &Expr) -> Result<Both> {
        match bare(test) {
            Expr::Let(test) => {
                let Both { mirror: value, tree: value_tree } = self.expression(&test.expr)?;
                let Both { mirror, tree } = self.pattern(&test.pat, true)?;
                Ok(Both {
                    mirror: quote!(let #mirror = (#value)),
                    tree: quote!(Syntax::Matches(#tree, &#value_tree)),
                })
            }
            Expr::Binary(both) if has_let(test) => {
                let Both { mirror: left, tree: first } = self.condition(&both.left)?;
                let Both { mirror: right, tree: second } = self.condition(&both.right)?;
                Ok(Both {
                    mirror: quote!(#left && #right),
                    tree: quote!(Syntax::Logic { is_and: true, left: &#first, right: &#second }),
                })
            }
            _ => self
                .expression(test)
                .map(|Both { mirror, tree }| Both { mirror: quote!((#mirror)), tree }),
        }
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
                let (
                    Both { mirror: test, tree: test_tree },
                    Both { mirror: then, tree: then_tree },
                ) = self.scoped(|body| {
                    Ok((body.condition(&branch.cond)?, body.block(&branch.then_branch)?))
                })?;
                let Both { mirror, tree } =
                    self.maybe(branch.else_branch.as_ref().map(|other| &*other.1))?;
                let otherwise = branch.else_branch.as_ref().map(|_| quote!(else { #mirror }));
                both(
                    quote!((if #test #then #otherwise)),
                    quote!(Syntax::If(&#test_tree, &#then_tree, #tree)),
                )
            }
            Expr::Match(choice) => {
                let Both { mirror, tree } = self.expression(&choice.expr)?;
                let arms = choice
                    .arms
                    .iter()
                    .flat_map(split)
                    .map(|arm| self.scoped(|body| body.arm(&arm)));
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
                let Both { mirror: test, tree: test_tree } = body.condition(&repeated.cond)?;
                let Both { mirror, tree } = body.block(&repeated.body)?;
                let round =
                    quote!(Syntax::If(&#test_tree, &#tree, Some(&Syntax::Break(#label, None))));
                both(quote!(while #test #mirror), quote!(Syntax::Loop(#label, &#round)))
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
                let tree = match self.returns_to {
                    Some(label) => quote!(Syntax::Break(#label, #tree)),
                    None => quote!(Syntax::Return(#tree)),
                };
                both(quote!((return #mirror)), tree)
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
}
