//! What an iterator does with each item: the adaptors from its first closure on, and the methods
//! that use it up.

use super::facts::Facts;
use super::loops::Items;
use super::{Body, Flow, Operand, unsupported};
use crate::DType;
use crate::device::syntax::{Pattern, Sequence};
use crate::device::types::Type;

/// An adaptor that sees the items one by one. The strings name its counters in the C++.
pub(super) enum Stage {
    /// An adaptor by its name, with its closure.
    Closure(&'static str, usize),
    /// `skip_while`, with a flag that is set while it skips.
    SkipWhile(usize, String),
    /// `flat_map`, whose items come from an inner loop.
    Flatten(&'static Pattern, &'static Sequence),
    Copy,
    Enumerate(String),
    Skip(String),
    Take(String),
}

/// What a loop does with an item, given the name that ends its labels.
type Round<'r, 'a> = Box<dyn FnOnce(&mut Body<'a>, Operand, &str) -> Flow<()> + 'r>;

impl<'a> Body<'a> {
    /// Ends the loop once a `take` has its items, so that no closure before it is called again.
    pub(super) fn stop_if_taken(&mut self, stages: &[Stage], label: &str) {
        for stage in stages {
            if let Stage::Take(left) = stage {
                self.line(format_args!("if ({left} == 0) goto after{label};"));
            }
        }
    }

    /// Passes an item of the loop `label` through `stages`, and what comes out to `round`.
    pub(super) fn pass_through(
        &mut self,
        stages: &[Stage],
        item: Operand,
        label: &str,
        round: Round<'_, 'a>,
    ) -> Flow<()> {
        let Some((stage, rest)) = stages.split_first() else { return round(self, item, label) };
        let Stage::Flatten(pattern, inner) = stage else {
            let item = self.staged(stage, item, label)?;
            return self.pass_through(rest, item, label, round);
        };
        self.bind(pattern, item)?;
        // From here on, `next` goes on with the inner loop, and `after` leaves both.
        let (items, both) = (self.items(inner)?, self.program.name('l'));
        self.each(items, |body, item, _| {
            body.branch(&[], |body| body.pass_through(rest, item, &both, round))?;
            body.line(format_args!("next{both}:;"));
            body.stop_if_taken(rest, &both);
            Ok(())
        })?;
        self.line(format_args!("goto next{label};\nafter{both}:;\ngoto after{label};"));
        Ok(())
    }

    /// Passes an item through a stage of the loop `label`. An item that is dropped jumps on.
    fn staged(&mut self, stage: &Stage, item: Operand, label: &str) -> Flow {
        match *stage {
            Stage::Closure("map", closure) => return self.invoke(closure, vec![item]),
            Stage::Closure("filter_map", closure) => {
                let option = self.invoke(closure, vec![item])?;
                self.line(format_args!("if (!{}.m0) goto next{label};", option.text));
                return self.member(&option, 1);
            }
            Stage::Closure(name, closure) => {
                let holds = self.invoke(closure, vec![item.clone()])?;
                let target = if name == "filter" { "next" } else { "after" };
                self.line(format_args!("if (!{}) goto {target}{label};", holds.text));
                self.known.extend_from_slice(&holds.facts.implies[1]);
            }
            Stage::SkipWhile(closure, ref flag) => {
                self.line(format_args!("if ({flag}) {{"));
                self.branch(&[], |body| {
                    let holds = body.invoke(closure, vec![item.clone()])?;
                    body.line(format_args!("if ({}) goto next{label};", holds.text));
                    Ok(())
                })?;
                self.line(format_args!("{flag} = false;\n}}"));
            }
            Stage::Flatten(..) => unreachable!("`pass_through` emits its loop"),
            Stage::Copy => {
                let referent = self.behind(item)?;
                return Ok(self.read(referent)?);
            }
            Stage::Enumerate(ref count) => {
                let number = self.define(Type::USIZE, format_args!("{count}++"))?;
                return self.tuple(vec![number, item]);
            }
            Stage::Skip(ref left) => {
                self.line(format_args!("if ({left} > 0) {{ {left}--; goto next{label}; }}"));
            }
            Stage::Take(ref left) => self.line(format_args!("{left}--;")),
        }
        Ok(item)
    }

    pub(super) fn fold(&mut self, items: Items, first: Operand, closure: usize) -> Flow {
        let total = self.variable_of(first)?;
        self.each(items, |body, item, _| {
            let old = body.read(total.clone())?;
            let new = body.invoke(closure, vec![old, item])?;
            body.store(total.clone(), new)
        })?;
        Ok(self.read(total)?)
    }

    /// The method `name` of an iterator, which gives a value of `kind`.
    pub(super) fn consume(
        &mut self,
        name: &str,
        items: Items,
        closure: Option<usize>,
        kind: Type,
    ) -> Flow {
        let closure_or_error =
            || closure.map_or_else(|| unsupported(format_args!("call `{name}`")), Ok);
        match (name, &kind) {
            ("sum" | "product", &Type::Number(dtype)) => self.total(name == "sum", items, dtype),
            ("count", _) => {
                let count = self.define(kind, 0)?;
                self.each(items, |body, _, _| {
                    body.line(format_args!("{}++;", count.text));
                    Ok(())
                })?;
                Ok(count)
            }
            ("for_each", _) => {
                let closure = closure_or_error()?;
                self.each(items, |body, item, _| body.invoke(closure, vec![item]).map(drop))?;
                self.unit()
            }
            ("any" | "all", _) => {
                let (closure, if_none) = (closure_or_error()?, name == "all");
                let answer = self.define(kind, if_none)?;
                self.each(items, |body, item, label| {
                    let (holds, answer) = (body.invoke(closure, vec![item])?.text, &answer.text);
                    body.line(format_args!(
                        "{answer} = {holds};\nif ({answer} != {if_none}) goto after{label};"
                    ));
                    Ok(())
                })?;
                Ok(answer)
            }
            ("next" | "find" | "find_map" | "position", _) => {
                self.search(name, items, closure, &kind)
            }
            _ => self.survivor(name, items, closure, &kind),
        }
    }

    /// A sum or a product. As on the CPU, one of 16-bit floats is computed in `f32`.
    fn total(&mut self, is_sum: bool, items: Items, dtype: DType) -> Flow {
        let (function, identity) = match is_sum {
            true if dtype.is_float() && !dtype.is_complex() => ("rust::add", "-0.0f"),
            true => ("rust::add", "0.0f"),
            false => ("rust::mul", "1.0f"),
        };
        let wide = Type::Number(dtype.widened());
        let total =
            self.converted(Operand::fixed(identity, Type::Number(DType::F32)), wide.clone())?;
        let total = self.define(wide.clone(), total.text)?;
        self.each(items, |body, item, _| {
            let item = body.coerced(item, &Type::Number(dtype))?;
            let new = body.applied(function, &[total.clone(), item], wide)?;
            body.line(format_args!("{} = {};", total.text, new.text));
            Ok(())
        })?;
        self.converted(total, Type::Number(dtype))
    }

    /// A method that stops at the first item that it wants.
    fn search(
        &mut self,
        name: &str,
        mut items: Items,
        closure: Option<usize>,
        kind: &Type,
    ) -> Flow {
        let (found, count) = (self.zeroed(kind)?, self.define(Type::USIZE, 0)?);
        let adaptor = if name == "find" { "filter" } else { "filter_map" };
        items
            .stages
            .extend(closure.filter(|_| name != "position").map(|own| Stage::Closure(adaptor, own)));
        self.each(items, |body, mut item, label| {
            if let ("position", Some(closure)) = (name, closure) {
                let holds = body.invoke(closure, vec![item])?.text;
                body.line(format_args!("if (!{holds}) {{ {}++; goto next{label}; }}", count.text));
                item = count;
            }
            let item = body.some(item)?;
            body.store(Operand { is_fixed: false, ..found.clone() }, item)?;
            body.line(format_args!("goto after{label};"));
            Ok(())
        })?;
        Ok(found)
    }

    /// A method that keeps one value, and meets each later item with it.
    fn survivor(&mut self, name: &str, items: Items, closure: Option<usize>, kind: &Type) -> Flow {
        let (option, is_some) = (self.zeroed(kind)?, items.has_some());
        let kept = self.member(&Operand { is_fixed: false, ..option.clone() }, 1)?;
        let mut best_key = None;
        self.each(items, |body, item, _| {
            let (item, old) = (body.coerced(item, &kept.kind)?, body.read(kept.clone())?);
            // Each item's key is computed once, as on the CPU.
            let (own, best, closure) = match closure.filter(|_| name.ends_with("_key")) {
                Some(key) => {
                    let own = body.invoke(key, vec![item.clone()])?;
                    let own = body.detached(own)?;
                    let best = best_key.insert(body.declare(own.kind.clone())?).clone();
                    (own, best, None)
                }
                None => (item.clone(), old.clone(), closure),
            };
            let take = |body: &mut Self| {
                if let Some(best) = &best_key {
                    body.line(format_args!("{} = {};", best.text, own.text));
                }
                Ok(item.clone())
            };
            let meet = |body: &mut Self| match (name, closure) {
                ("reduce", Some(closure)) => body.invoke(closure, vec![old.clone(), item.clone()]),
                ("last", _) => take(body),
                // Of equal items, `min` keeps the first and `max` the last.
                _ => {
                    let is_after = body.is_after(name, closure, [best, own.clone()])?.text;
                    let sign = if name.starts_with("min") { "" } else { "!" };
                    body.if_else(&format!("{sign}{is_after}"), take, |_| Ok(old.clone()))
                }
            };
            let new = body.if_else(&format!("{}.m0", option.text), meet, take)?;
            body.line(format_args!("{}.m0 = true;", option.text));
            body.store(kept.clone(), new)
        })?;
        let flag = if is_some { Facts::within((1, 1)) } else { Facts::default() };
        Ok(option.with(Facts { members: vec![flag], ..Facts::default() }))
    }
}
