//! Matching a value against a pattern.

use super::{Body, Flow, Operand, unsupported};
use crate::device::syntax::{Pattern, Syntax};
use crate::device::types::Type;

impl Body<'_> {
    /// The value that patterns are matched against. A slice that is not written as a `&mut` binds
    /// copies of its elements.
    pub(super) fn matched(&mut self, syntax: &Syntax) -> Flow {
        match syntax {
            Syntax::Deref(reference) => {
                let reference = self.value(reference)?;
                self.dereferenced(reference)
            }
            Syntax::Subslice { .. } => self.value(syntax).and_then(|part| self.detached(part)),
            _ => self.value(syntax),
        }
    }

    fn dereferenced(&mut self, reference: Operand) -> Flow {
        if let Type::Subslice(_) | Type::Either(_) = reference.kind {
            return self.detached(reference);
        }
        let referent = self.behind(reference)?;
        Ok(self.read(referent)?)
    }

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
                let referent = self.dereferenced(value)?;
                self.bind(inner, referent)
            }
            Pattern::Range(start, end, is_inclusive) => {
                let value = self.referent(value)?.into_number();
                if let Some(place) =
                    start.filter(|_| value.dtype().is_none_or(|dtype| dtype.is_complex()))
                {
                    let constant = self.constant(place)?;
                    return Ok(self.comparison("eq", &value, &constant)?.text);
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
            Pattern::Absent | Pattern::Present(_) => {
                let option = self.referent(value)?;
                if !option.kind.is_option() {
                    return unsupported("take `Some` or `None` for another name: write its path");
                }
                let Pattern::Present(inner) = pattern else {
                    return Ok(format!("!{}.m0", option.text));
                };
                // `None` may hold a null pointer, so its payload is not looked at.
                let matches = self.define(Type::BOOL, format_args!("{}.m0", option.text))?.text;
                if let Pattern::Ends([inner], _) | Pattern::Ends(_, Some((_, [inner]))) = inner {
                    self.line(format_args!("if ({matches}) {{"));
                    let payload = self.member(&option, 1)?;
                    let test = self.bind_member(inner, payload)?;
                    self.line(format_args!("{matches} = {test};\n}}"));
                }
                Ok(matches)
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
                if last.map_or(len != first.len(), |last| len < first.len() + last.1.len()) {
                    return Ok("false".into());
                }
                let (middle, last) = last.unwrap_or((&Pattern::Ignored, &[]));
                if let (Pattern::Bind(..), Type::Array(element, _)) = (middle, &whole.kind) {
                    let places = first.len()..len - last.len();
                    let part = if whole.is_fixed {
                        let kind = Type::Array(element.clone(), places.len());
                        let members =
                            places.map(|place| self.member(&whole, place)).collect::<Flow<_>>()?;
                        self.aggregate(kind, members)?
                    } else {
                        self.part(
                            whole.clone(),
                            &places.start.to_string(),
                            &places.len().to_string(),
                            true,
                        )?
                    };
                    self.bind(middle, part)?;
                }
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
        last: Option<(&Pattern, &[Pattern])>,
    ) -> Flow<String> {
        let (len, comparison) = (self.size_along(slice, 0)?.text, last.map_or("==", |_| ">="));
        let (middle, last) = last.unwrap_or((&Pattern::Ignored, &[]));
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
        if let Pattern::Bind(..) = middle {
            let part = self.part(
                slice.clone(),
                &first.len().to_string(),
                &format!("{len} - {count}"),
                false,
            )?;
            self.bind(middle, part)?;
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
