//! Variables that get their values in several places.
//!
//! One Rust type can have several types here: a `&[T]` may be an array of any length, a part of one,
//! or a table. A *merged* variable starts with the type of its first value. If a later value does not
//! fit, the function is translated again, with a type for that variable that holds both.

use super::{Body, Flow, Join, Operand, Stop, unsupported};
use crate::device::types::Type;

/// The types of slice that a value of `kind` may be. `None` if it is no slice.
fn cases(kind: &Type) -> Option<Vec<Type>> {
    let is_array = |kind: &Type| matches!(kind, Type::Array(..));
    match kind {
        Type::Either(cases) => Some(cases.clone()),
        Type::Subslice(_) | Type::View(_, 1, None) => Some(vec![kind.clone()]),
        Type::Pointer(to) if !is_array(to) => None,
        Type::Pointer(_) | Type::Array(..) => Some(vec![Type::Subslice(Box::new(kind.clone()))]),
        _ => None,
    }
}

fn any_of(all: impl IntoIterator<Item = Type>) -> Type {
    let mut cases = Vec::new();
    for case in all {
        cases.extend((!cases.contains(&case)).then_some(case));
    }
    if cases.len() == 1 { cases.remove(0) } else { Type::Either(cases) }
}

/// A type that holds the values of two types, which have the same type in Rust.
pub(super) fn common(a: &Type, b: &Type) -> Option<Type> {
    match (a, b) {
        _ if a == b => Some(a.clone()),
        // A `&mut` meets a value only where it has been coerced to `&`.
        (Type::Pointer(_), plain) | (plain, Type::Pointer(_))
            if shared(a) == shared(b) && !plain.has_pointer() =>
        {
            Some(plain.clone())
        }
        (Type::Record(own), Type::Record(others)) if a.has_fields_of(b) => {
            let fields = own.iter().zip(others).map(|(a, b)| Some((a.0, common(&a.1, &b.1)?)));
            fields.collect::<Option<_>>().map(Type::Record)
        }
        (Type::Array(own, len), Type::Array(other, others)) if len == others => {
            Some(Type::Array(Box::new(common(own, other)?), *len))
        }
        _ => Some(any_of([cases(a)?, cases(b)?].concat())),
    }
}

/// The type of a copy that has no pointers.
pub(super) fn shared(kind: &Type) -> Type {
    match kind {
        Type::Pointer(to) => shared(to),
        Type::Subslice(whole) => Type::Subslice(Box::new(shared(whole))),
        Type::Array(element, len) => Type::Array(Box::new(shared(element)), *len),
        Type::Record(fields) => {
            Type::Record(fields.iter().map(|field| (field.0, shared(&field.1))).collect())
        }
        Type::Either(cases) => any_of(cases.iter().map(shared)),
        _ => kind.clone(),
    }
}

impl Body<'_> {
    /// The type of the next merged variable, whose first value has `kind`. The caller must then
    /// add the variable's name to `merged`.
    pub(super) fn merged_type(&self, kind: &Type) -> Type {
        self.widened.get(&self.merged.len()).unwrap_or(kind).clone()
    }

    pub(super) fn declare_merged(&mut self, kind: &Type) -> Flow {
        let variable = self.declare(self.merged_type(kind))?;
        self.merged.push(variable.text.clone());
        Ok(variable)
    }

    /// `value` in the type of `place`, which is to get it.
    pub(super) fn fitted(&mut self, value: Operand, place: &Operand) -> Flow {
        if let Some(wider) = common(&place.kind, &value.kind).filter(|both| *both != place.kind)
            && let Some(number) = self.merged.iter().position(|name| *name == place.text)
        {
            return Err(Stop::Widens(number, wider));
        }
        self.coerced(value, &place.kind)
    }

    /// Stores the value of one branch in `join`.
    pub(super) fn join(&mut self, join: &mut Join, value: Operand) -> Flow<()> {
        let variable = match join.take() {
            Some(variable) => variable,
            None => self.declare_merged(&value.kind)?.with(value.facts.or(&value.facts)),
        };
        let value = self.fitted(value, &variable)?;
        self.line(format_args!("{} = {};", variable.text, value.text));
        let facts = variable.facts.or(&value.facts);
        *join = Some(variable.with(facts));
        Ok(())
    }

    /// What `work` gives for the slice that an [`Either`](Type::Either) holds.
    pub(super) fn by_case(
        &mut self,
        either: &Operand,
        work: impl Fn(&mut Self, Operand) -> Flow,
    ) -> Flow {
        let Type::Either(cases) = &either.kind else { return work(self, either.clone()) };
        let (name, mut join) = (&either.text, None);
        for (place, kind) in cases.iter().enumerate() {
            match place + 1 < cases.len() {
                true => self.line(format_args!("if ({name}.m0 == {place}) {{")),
                false => self.line("{"),
            }
            let case = Operand::fixed(format!("{name}.m{}", place + 1), kind.clone());
            let value = work(self, Operand { is_fixed: either.is_fixed, ..case })?;
            self.join(&mut join, value)?;
            self.line(if place + 1 < cases.len() { "} else" } else { "}" });
        }
        join.ok_or(Stop::Leaves)
    }

    /// A copy of `value` that later writes through `&mut` do not change.
    pub(super) fn detached(&mut self, value: Operand) -> Flow {
        let kind = shared(&value.kind);
        self.coerced(value, &kind)
    }

    /// Coerces `value` to `kind`. Rust implicitly turns a `&mut` into a `&`, which here means a
    /// copy.
    pub(super) fn coerced(&mut self, value: Operand, kind: &Type) -> Flow {
        let name = &value.text;
        let is_array = |kind: &Type| matches!(shared(kind), Type::Array(..));
        match (&value.kind, kind) {
            (own, _) if own == kind => Ok(value),
            (Type::Either(_), _) => self.by_case(&value, |body, case| body.coerced(case, kind)),
            (own, Type::Either(all)) if cases(own).is_some() => {
                let case = &any_of(cases(own).unwrap_or_default());
                let found = |case: &Type| all.iter().position(|listed| listed == case);
                let Some(place) = found(case).or_else(|| found(&shared(case))) else {
                    return mismatch(own, kind);
                };
                let (slice, either) = (self.coerced(value, &all[place])?, self.zeroed(kind)?);
                let name = &either.text;
                self.line(format_args!(
                    "{name}.m0 = {place}, {name}.m{} = {};",
                    place + 1,
                    slice.text
                ));
                Ok(either)
            }
            (Type::Subslice(own), Type::Subslice(wanted)) if shared(own) == shared(wanted) => {
                let whole = Operand::fixed(format!("{name}.whole"), (**own).clone());
                let whole = self.coerced(whole, wanted)?.text;
                Ok(self
                    .define(kind.clone(), format_args!("{{{whole}, {name}.start, {name}.len}}"))?)
            }
            (own, Type::Subslice(wanted)) if is_array(own) && shared(own) == shared(wanted) => {
                let len = self.size_along(&Operand::fixed("", shared(own)), 0)?.text;
                let whole = self.coerced(value, wanted)?.text;
                Ok(self.define(kind.clone(), format_args!("{{{whole}, 0, {len}}}"))?)
            }
            (Type::Pointer(_), _) => {
                let referent = self.behind(value)?;
                let referent = self.read(referent)?;
                self.coerced(referent, kind)
            }
            // `None` may hold a null pointer, which must not be followed.
            (own, Type::Record(fields)) if own.is_option() && kind.is_option() => {
                let option = self.zeroed(kind)?;
                self.line(format_args!("if ({name}.m0) {{"));
                let payload = self.member(&value, 1)?;
                let payload = self.coerced(payload, &fields[1].1)?;
                self.line(format_args!("{} = {{true, {}}};\n}}", option.text, payload.text));
                Ok(option)
            }
            (own, Type::Record(fields)) if own.has_fields_of(kind) => {
                self.coerced_members(&value, kind, fields.iter().map(|field| &field.1))
            }
            (Type::Array(_, own), Type::Array(element, len)) if own == len => {
                self.coerced_members(&value, kind, std::iter::repeat_n(&**element, *len))
            }
            (own, _) => mismatch(own, kind),
        }
    }

    fn coerced_members<'k>(
        &mut self,
        value: &Operand,
        kind: &Type,
        kinds: impl Iterator<Item = &'k Type>,
    ) -> Flow {
        let members = kinds.enumerate().map(|(place, kind)| {
            let member = self.member(value, place)?;
            self.coerced(member, kind)
        });
        let members = members.collect::<Flow<_>>()?;
        self.aggregate(kind.clone(), members)
    }
}

fn mismatch(own: &Type, wanted: &Type) -> Flow {
    unsupported(format_args!(
        "store {own} where {wanted} has been: assign to a whole variable, or use an index into each"
    ))
}
