//! Matching a value against a pattern.

use super::{Body, Flow, Operand, unsupported};
use crate::device::syntax::Pattern;
use crate::device::types::Type;

impl Body<'_> {
    /// Binds the pattern's variables, whether or not it matches. Returns the C++ for whether it
    /// matches. `value` must be fixed.
    pub(super) fn bind(&mut self, pattern: &Pattern, value: Operand) -> Flow<String> {
        let all = |tests: Vec<String>| {
            tests.into_iter().fold("true".to_owned(), |all, test| format!("{all} && {test}"))
        };
        match *pattern {
            Pattern::Ignored => Ok("true".into()),
            Pattern::Bind(number, is_mutable, inner) => {
                match is_mutable {
                    true => self.start_variable(number, value.clone())?,
                    false => self.variables[number] = Some(value.clone()),
                }
                self.bind(inner, value)
            }
            Pattern::Deref(inner) => {
                let referent = self.behind(value)?;
                let referent = self.read(referent)?;
                self.bind(inner, referent)
            }
            Pattern::Range(start, end, is_inclusive) => {
                let value = self.referent(value)?;
                if value.dtype().is_none_or(|dtype| dtype.is_complex()) {
                    return unsupported(format_args!(
                        "match {} against a constant: match its members",
                        value.kind
                    ));
                }
                let (cpp, mut tests) = (self.program.cpp(&value.kind)?, Vec::new());
                for (end, comparison) in
                    [(start, ">="), (end, if is_inclusive { "<=" } else { "<" })]
                {
                    if let Some(end) = end.map(|end| self.constant(end)).transpose()? {
                        tests.push(format!(
                            "widen({}) {comparison} widen(narrow<{cpp}>({}))",
                            value.text, end.text
                        ));
                    }
                }
                Ok(all(tests))
            }
            Pattern::Either(cases) => {
                let tests = cases
                    .iter()
                    .map(|case| self.bind(case, value.clone()))
                    .collect::<Flow<Vec<_>>>()?;
                Ok(format!("(({}))", tests.join(") || (")))
            }
            Pattern::Typed(declared, inner) => {
                self.check_declared(&value.kind, declared)?;
                self.bind(inner, value)
            }
            Pattern::Ends(first, last) => {
                let whole = self.referent(value)?;
                let len = match &whole.kind {
                    Type::Record(fields) => fields.len(),
                    Type::Array(_, len) => *len,
                    _ => return self.bind_slice(&whole, first, last),
                };
                // An array may stand for a slice.
                if last.map_or(len != first.len(), |last| len < first.len() + last.len()) {
                    return Ok("false".into());
                }
                let last = last.unwrap_or_default();
                let places = (0..).zip(first).chain((len - last.len()..).zip(last));
                let tests = places.map(|(place, pattern)| {
                    let member = self.member(&whole, place)?;
                    self.bind_member(pattern, member)
                });
                tests.collect::<Flow<_>>().map(all)
            }
            Pattern::Fields(fields) => {
                let whole = self.referent(value)?;
                let tests = fields.iter().map(|(name, pattern)| {
                    let member = self.field(whole.clone(), name)?;
                    self.bind_member(pattern, member)
                });
                tests.collect::<Flow<_>>().map(all)
            }
        }
    }

    /// Matches a slice. Its elements are read only if it has the right length.
    fn bind_slice(
        &mut self,
        slice: &Operand,
        first: &[Pattern],
        last: Option<&[Pattern]>,
    ) -> Flow<String> {
        let (len, comparison) = (self.size_along(slice, 0)?.text, last.map_or("==", |_| ">="));
        let last = last.unwrap_or_default();
        let count = first.len() + last.len();
        let matches = self.define(Type::BOOL, format_args!("{len} {comparison} {count}"))?.text;
        self.line(format_args!("if ({matches}) {{"));
        let from_start = (0..first.len()).map(Operand::size);
        let from_end = (1..=last.len())
            .rev()
            .map(|back| Operand::fixed(format!("({len} - {back})"), Type::USIZE));
        for (place, pattern) in from_start.chain(from_end).zip(first.iter().chain(last)) {
            let element = self.element(slice, &place)?;
            let test = self.bind_member(pattern, element)?;
            self.line(format_args!("{matches} = {matches} && {test};"));
        }
        self.line("}");
        Ok(matches)
    }

    /// The members of what is behind a `&mut` are bound by `&mut` too, unless the pattern starts
    /// with `mut` or `&`.
    fn bind_member(&mut self, pattern: &Pattern, member: Operand) -> Flow<String> {
        let member = match member.is_fixed
            || matches!(pattern, Pattern::Bind(_, true, _) | Pattern::Deref(_))
        {
            true => self.read(member)?,
            false => self.pointer_to(member)?,
        };
        self.bind(pattern, member)
    }
}
