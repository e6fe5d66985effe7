//! Blocks, branches and jumps.

use super::facts::Facts;
use super::{Body, Flow, Join, Operand, Stop, unsupported};
use crate::device::syntax::{Pattern, Syntax};
use crate::device::types::Type;

impl Body<'_> {
    /// Translates code that may not run, so the facts that it establishes are dropped afterwards.
    /// Returns `None` if the code always jumps elsewhere.
    pub(super) fn branch<T>(
        &mut self,
        known: &[(String, Facts)],
        work: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<Option<T>> {
        let outer = self.known.len();
        self.known.extend_from_slice(known);
        let result = work(self);
        self.known.truncate(outer);
        match result {
            Err(Stop::Leaves) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Translates one branch, and stores the value of `syntax` in `join`.
    fn arrive(&mut self, join: &mut Join, syntax: Option<&Syntax>) -> Flow<()> {
        let value = syntax.map_or_else(|| Ok(None), |syntax| self.value(syntax).map(Some))?;
        let value = value.map_or_else(|| self.unit(), Ok)?;
        self.join(join, value)
    }

    pub(super) fn leave_function(&mut self, syntax: Option<&Syntax>) -> Flow {
        let value = match syntax {
            Some(syntax) => self.plain_value(syntax)?,
            None => self.unit()?,
        };
        // A function returns no `&mut`, so any pointer here stands for a shared reference.
        let value = self.detached(value)?;
        let result = self.result.clone().unwrap_or_else(|| {
            let result = Operand::fixed("result", self.merged_type(&value.kind));
            self.merged.push(result.text.clone());
            self.result.insert(result).clone()
        });
        let value = self.fitted(value, &result)?;
        self.line(format_args!("return {};", value.text));
        Err(Stop::Leaves)
    }

    /// Gives a label a new name in the C++, since a closure's body may be translated many times.
    fn open(&mut self, label: usize) -> String {
        let name = self.program.name('l');
        self.labels.insert(label, (name.clone(), None));
        name
    }

    /// Emits the label that `break` jumps to, and returns the value that the breaks have stored for
    /// it.
    fn after(&mut self, label: usize) -> Flow {
        let (name, join) = self.labels.remove(&label).expect("the label is open");
        self.line(format_args!("after{name}:;"));
        join.ok_or(Stop::Leaves)
    }

    fn leave(&mut self, label: usize, value: Operand) -> Flow {
        let (name, mut join) = self.labels.remove(&label).expect("a jump is inside its label");
        self.join(&mut join, value)?;
        self.line(format_args!("goto after{name};"));
        self.labels.insert(label, (name, join));
        Err(Stop::Leaves)
    }

    /// Translates a closure's body here. The variables that it has captured are still in scope.
    pub(super) fn invoke(&mut self, closure: usize, arguments: Vec<Operand>) -> Flow {
        let (parameters, body) = &self.definition().source.closures[closure];
        for (pattern, argument) in parameters.iter().zip(arguments) {
            self.bind(pattern, argument)?;
        }
        self.value(body)
    }

    pub(super) fn control(&mut self, syntax: &Syntax) -> Flow {
        match *syntax {
            Syntax::Let(ref pattern, value) => {
                if let Some(value) = value {
                    let value = self.value(value)?;
                    self.bind(pattern, value)?;
                }
                self.unit()
            }
            Syntax::Matches(ref pattern, value) => {
                let value = self.matched(value)?;
                let test = self.bind(pattern, value)?;
                Ok(self.define(Type::BOOL, test)?)
            }
            Syntax::Block(statements, value) => {
                let block = |body: &mut Self| {
                    statements
                        .iter()
                        .try_for_each(|statement| body.place(statement, false).map(drop))?;
                    if let Some(value) = value { body.value(value) } else { body.unit() }
                };
                self.branch(&[], block)?.ok_or(Stop::Leaves)
            }
            Syntax::Labelled(label, block) => {
                self.open(label);
                let value = self.branch(&[], |body| body.value(block))?;
                match value {
                    // With no `break` there is nothing to join, and the value keeps its facts.
                    Some(value) if self.labels[&label].1.is_none() => Ok(value),
                    Some(value) => {
                        self.branch(&[], |body| body.leave(label, value))?;
                        self.after(label)
                    }
                    None => self.after(label),
                }
            }
            Syntax::If(test, then, otherwise) => {
                let (test, mut join) = (self.plain_value(test)?, None);
                let [if_false, if_true] = &test.facts.implies;
                self.line(format_args!("if ({}) {{", test.text));
                let first = self.branch(if_true, |body| body.arrive(&mut join, Some(then)))?;
                self.line("} else {");
                let second = self.branch(if_false, |body| body.arrive(&mut join, otherwise))?;
                self.line("}");
                self.known.extend_from_slice(if first.is_none() {
                    if_false
                } else if second.is_none() {
                    if_true
                } else {
                    &[]
                });
                join.ok_or(Stop::Leaves)
            }
            Syntax::Logic { is_and, left, right } => self.logic(is_and, left, right),
            Syntax::Match(value, arms) => self.choice(value, arms),
            Syntax::Loop(label, round) => {
                // The empty `asm` is a side effect, without which C++ may assume that the loop
                // ends.
                self.line("for (;;) {\nasm volatile(\"\");");
                self.stop_if_failed();
                self.program.has_loops = true;
                let name = self.open(label);
                self.branch(&[], |body| body.value(round))?;
                self.line(format_args!("next{name}:;\n}}"));
                self.after(label)
            }
            Syntax::For(label, ref pattern, ref items, round) => {
                let items = self.items(items)?;
                self.each(items, |body, item, name| {
                    body.labels.insert(label, (name.into(), None));
                    body.bind(pattern, item)?;
                    body.value(round).map(drop)
                })?;
                self.unit()
            }
            Syntax::Break(label, value) => {
                let value = if let Some(value) = value { self.value(value) } else { self.unit() }?;
                self.leave(label, value)
            }
            Syntax::Continue(label) => {
                self.line(format!("goto next{};", self.labels[&label].0));
                Err(Stop::Leaves)
            }
            Syntax::Return(value) => self.leave_function(value),
            Syntax::Assert(test, message, site) => {
                let test = self.plain_value(test)?;
                if test.constant() != Some(1) {
                    self.fail_if(format_args!("!{}", test.text), message, None, site);
                }
                self.known.extend_from_slice(&test.facts.implies[1]);
                self.unit()
            }
            Syntax::Panic(message, site) => {
                self.fail_if("true", message, None, site);
                Err(Stop::Leaves)
            }
            _ => unsupported("use `_` as a value"),
        }
    }

    fn logic(&mut self, is_and: bool, left: &Syntax, right: &Syntax) -> Flow {
        let left = self.plain_value(left)?;
        let mut result = self.define(Type::BOOL, &left.text)?;
        // `side` is true for `&&` and false for `||`. If the whole has that value, both operands
        // have it.
        let (side, sign) = (usize::from(is_and), if is_and { "" } else { "!" });
        self.line(format_args!("if ({sign}{}) {{", result.text));
        if let Some(right) =
            self.branch(&left.facts.implies[side], |body| body.plain_value(right))?
        {
            self.line(format_args!("{} = {};", result.text, right.text));
            result.facts.implies[side] =
                [&left, &right].map(|part| &part.facts.implies[side][..]).concat();
        }
        self.line("}");
        Ok(result)
    }

    fn choice(&mut self, value: &Syntax, arms: &[(Pattern, Option<&Syntax>, Syntax)]) -> Flow {
        let (value, end, mut join) = (self.matched(value)?, self.program.name('e'), None);
        for (pattern, guard, arm) in arms {
            let test = self.bind(pattern, value.clone())?;
            self.line(format_args!("if ({test}) {{"));
            self.branch(&[], |body| {
                let guard = guard.map_or(Ok(Operand::fixed("true", Type::BOOL)), |guard| {
                    body.plain_value(guard)
                })?;
                body.line(format_args!("if ({}) {{", guard.text));
                body.branch(&guard.facts.implies[1], |body| body.arrive(&mut join, Some(arm)))?;
                body.line(format_args!("goto {end};\n}}"));
                Ok(())
            })?;
            self.line("}");
        }
        self.line(format_args!("{end}:;"));
        join.ok_or(Stop::Leaves)
    }
}
