//! `Option`, which is a record of a flag and a payload.

use super::facts::Facts;
use super::{Body, Flow, Operand, Stop, unsupported};
use crate::device::syntax::Site;
use crate::device::types::Type;

impl Body<'_> {
    pub(super) fn some(&mut self, value: Operand) -> Flow {
        let flag = Operand::fixed("true", Type::BOOL).with(Facts::within((1, 1)));
        self.aggregate(Type::option(value.kind.clone()), vec![flag, value])
    }

    /// A value whose bits are all 0, which for an `Option` is `None`.
    pub(super) fn zeroed(&mut self, kind: &Type) -> Flow {
        Ok(self.define(kind.clone(), "{}")?)
    }

    /// The value of `then` if the C++ `test` holds, and else that of `otherwise`.
    pub(super) fn if_else(
        &mut self,
        test: &str,
        then: impl FnOnce(&mut Self) -> Flow,
        otherwise: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let mut join = None;
        self.line(format_args!("if ({test}) {{"));
        self.branch(&[], |body| then(body).and_then(|value| body.join(&mut join, value)))?;
        self.line("} else {");
        self.branch(&[], |body| otherwise(body).and_then(|value| body.join(&mut join, value)))?;
        self.line("}");
        join.ok_or(Stop::Leaves)
    }

    /// `Some` of `value` if the C++ `test` holds, and else the `None` of `kind`.
    pub(super) fn some_if(
        &mut self,
        test: &str,
        kind: &Type,
        value: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        self.if_else(
            test,
            |body| value(body).and_then(|value| body.some(value)),
            |body| body.zeroed(kind),
        )
    }

    pub(super) fn unwrapped(&mut self, option: &Operand, message: &str, site: Site) -> Flow {
        if !option.kind.is_option() {
            return unsupported("call this `expect`, which is not that of `Option`: rename it");
        }
        let flag = self.member(option, 0)?;
        if flag.constant() != Some(1) {
            self.fail_if(format_args!("!{}", flag.text), message, None, site);
        }
        self.member(option, 1)
    }

    /// A method of `Option`. The result's type is listed at `result`.
    pub(super) fn option_method(
        &mut self,
        name: &str,
        option: Operand,
        (arguments, closure): (&[Operand], Option<usize>),
        result: usize,
        site: Site,
    ) -> Flow {
        let (flag, payload) = (self.member(&option, 0)?, self.member(&option, 1)?);
        let test = &flag.text.clone();
        let none = |body: &mut Self| body.zeroed(&body.listed_type(result)?);
        let Some(closure) = closure else {
            return match (name, arguments) {
                ("is_some", []) => Ok(flag),
                ("is_none", []) => self.operator("not", &[flag], site),
                ("unwrap", []) => self.unwrapped(&option, "`unwrap` of `None`", site),
                ("copied" | "cloned", []) => self.detached(option),
                ("unwrap_or", [other]) => {
                    self.if_else(test, |_| Ok(payload), |_| Ok(other.clone()))
                }
                ("or", [other]) => self.if_else(test, |_| Ok(option), |_| Ok(other.clone())),
                _ => unsupported(format_args!("call `{name}` without a closure: write one")),
            };
        };
        let applied = |body: &mut Self| body.invoke(closure, vec![payload.clone()]);
        let made = |body: &mut Self| body.invoke(closure, Vec::new());
        match (name, arguments) {
            ("map", []) => self.some_if(test, &self.listed_type(result)?, applied),
            ("and_then", []) => self.if_else(test, applied, none),
            ("map_or", [other]) => self.if_else(test, applied, |_| Ok(other.clone())),
            ("unwrap_or_else", []) => self.if_else(test, |_| Ok(payload.clone()), made),
            ("or_else", []) => self.if_else(test, |_| Ok(option), made),
            _ => {
                let if_none = Operand::fixed((name == "is_none_or").to_string(), Type::BOOL);
                let holds = self.if_else(test, applied, |_| Ok(if_none))?;
                match name {
                    "filter" => self.if_else(&holds.text, |_| Ok(option), none),
                    _ => Ok(holds),
                }
            }
        }
    }
}
