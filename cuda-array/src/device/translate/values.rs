//! The expressions that give a value, other than those that branch.

use std::fmt::Write;

use cuda_safe::Result;

use super::facts::Facts;
use super::merging::common;
use super::slices::changes_receiver;
use super::{Body, Flow, Operand, Stop, unsupported};
use crate::DType;
use crate::device::syntax::{Site, Syntax};
use crate::device::twin::{Callee, Constant, Definition};
use crate::device::types::Type;
use crate::error::invalid;

/// A larger constant stays in memory, so that indexing it copies nothing.
const MAX_INLINE_BYTES: usize = 64;

/// The C++ literal for the next number of a column. Floats are written as bits, the only form that
/// gives every float exactly.
fn literal(dtype: DType, column: &mut [&[u8]]) -> (String, Facts) {
    let (cpp, size) = (dtype.cpp(), dtype.size());
    if let DType::C64 | DType::C128 = dtype {
        let [re, im] =
            [0; 2].map(|_| literal(if size == 8 { DType::F32 } else { DType::F64 }, column).0);
        return (format!("{cpp}({re}, {im})"), Facts::default());
    }
    let mut bytes = [0; 8];
    bytes[..size]
        .copy_from_slice(column[0].split_off(..size).expect("a column has each value's number"));
    let (bits, unused) = (u64::from_le_bytes(bytes), 64 - 8 * size);
    let float = |value| Facts { float: Some(value), ..Facts::default() };
    let whole = |value| Facts::within((value, value));
    match dtype {
        DType::Bool => ((bits != 0).to_string(), whole((bits != 0).into())),
        DType::F16 | DType::BF16 => (format!("{cpp}{{{bits}}}"), Facts::default()),
        DType::F32 => {
            (format!("__uint_as_float({bits:#x}u)"), float(f32::from_bits(bits as u32).into()))
        }
        DType::F64 => (format!("__longlong_as_double({bits:#x}ull)"), float(f64::from_bits(bits))),
        _ if dtype.is_signed_integer() => {
            (format!("{cpp}({bits}ull)"), whole(((bits << unused).cast_signed() >> unused).into()))
        }
        _ => (format!("{cpp}({bits}ull)"), whole(bits.into())),
    }
}

/// A type with the same layout as `kind`, but with integers in place of floats, so that its bits
/// can be written as C++ constants.
fn as_bits(kind: &Type) -> Type {
    match kind {
        Type::Number(DType::F32) => Type::Number(DType::U32),
        Type::Number(DType::F64) => Type::Number(DType::U64),
        Type::Number(DType::C64) => Type::Array(Box::new(Type::Number(DType::U32)), 2),
        Type::Number(DType::C128) => Type::Array(Box::new(Type::Number(DType::U64)), 2),
        Type::Array(element, len) => Type::Array(Box::new(as_bits(element)), *len),
        Type::Record(fields) => {
            Type::Record(fields.iter().map(|field| (field.0, as_bits(&field.1))).collect())
        }
        _ => kind.clone(),
    }
}

/// The C++ of the next value of these columns.
fn initializer(kind: &Type, mut columns: &mut [&[u8]]) -> (String, Facts) {
    let members: Vec<_> = match kind {
        Type::Number(dtype) | Type::Enum(dtype, _) => return literal(*dtype, columns),
        Type::Array(element, len) => (0..*len).map(|_| initializer(element, columns)).collect(),
        Type::Record(fields) => {
            let mut own =
                |field: &Type| columns.split_off_mut(..field.columns().len()).unwrap_or_default();
            fields.iter().map(|field| initializer(&field.1, own(&field.1))).collect()
        }
        _ => Vec::new(),
    };
    let (texts, members): (Vec<_>, _) = members.into_iter().unzip();
    (braced(kind, &texts), Facts { members, ..Facts::default() })
}

fn braced(kind: &Type, members: &[String]) -> String {
    match kind {
        Type::Array(..) => format!("{{{{{}}}}}", members.join(", ")),
        _ => format!("{{{}}}", members.join(", ")),
    }
}

impl Body<'_> {
    /// The value that `syntax` has at this point.
    pub(super) fn value(&mut self, syntax: &Syntax) -> Flow {
        let place = self.place(syntax, false)?;
        Ok(self.read(place)?)
    }

    /// The value, from behind any `&mut`.
    pub(super) fn plain_value(&mut self, syntax: &Syntax) -> Flow {
        let place = self.place(syntax, false)?;
        let place = self.referent(place)?;
        Ok(self.read(place)?)
    }

    pub(super) fn read(&mut self, place: Operand) -> Result<Operand> {
        if place.is_fixed { Ok(place) } else { self.define(place.kind, &place.text) }
    }

    pub(super) fn constant(&mut self, place: usize) -> Flow {
        let Some(Constant(kind, columns)) = &self.definition().constants[place] else {
            return unsupported("have a grid as a constant: pass it as an argument");
        };
        let cpp = self.program.cpp(kind)?;
        let written_as =
            |kind| initializer(kind, &mut Vec::from_iter(columns.iter().map(Vec::as_slice)));
        let (text, facts) = written_as(kind);
        let constant = match kind {
            Type::Number(dtype) if !dtype.is_complex() => Operand::fixed(text, kind.clone()),
            Type::Enum(..) => Operand::fixed(text, kind.clone()),
            _ if kind.size() <= MAX_INLINE_BYTES => self.define(kind.clone(), text)?,
            _ => {
                let (name, bits) = (self.program.name('c'), as_bits(kind));
                let (stored, text) = (self.program.cpp(&bits)?, written_as(&bits).0);
                let _ = writeln!(self.program.text, "__device__ const {stored} {name} = {text};");
                Operand::fixed(format!("(*(const {cpp}*)&{name})"), kind.clone())
            }
        };
        Ok(constant.with(facts))
    }

    /// A record or an array of these members, which have its members' types.
    pub(super) fn aggregate(&mut self, kind: Type, members: Vec<Operand>) -> Flow {
        let (texts, members): (Vec<_>, _) =
            members.into_iter().map(|member| (member.text, member.facts)).unzip();
        let text = braced(&kind, &texts);
        Ok(self.define(kind, text)?.with(Facts { members, ..Facts::default() }))
    }

    pub(super) fn tuple(&mut self, members: Vec<Operand>) -> Flow {
        match Type::tuple(members.iter().map(|member| member.kind.clone()).collect()) {
            Some(_) if members.is_empty() => self.unit(),
            Some(kind) => self.aggregate(kind, members),
            None => unsupported("hold a tuple of over 16 members: use a struct"),
        }
    }

    /// Any expression but a place.
    pub(super) fn computed(&mut self, syntax: &Syntax) -> Flow {
        match *syntax {
            Syntax::Constant(place) => self.constant(place),
            Syntax::Tuple(members) => {
                let members =
                    members.iter().map(|member| self.value(member)).collect::<Flow<_>>()?;
                self.tuple(members)
            }
            Syntax::Array(elements) => {
                let values =
                    elements.iter().map(|element| self.value(element)).collect::<Flow<Vec<_>>>()?;
                let kinds = values.iter().map(|value| value.kind.clone());
                let element = kinds
                    .reduce(|a, b| common(&a, &b).unwrap_or(a))
                    .expect("an empty array is a constant");
                let values = values
                    .into_iter()
                    .map(|value| self.coerced(value, &element))
                    .collect::<Flow<_>>()?;
                self.aggregate(Type::Array(Box::new(element), elements.len()), values)
            }
            Syntax::Repeat(element, kind) => {
                let (element, kind) = (self.value(element)?, self.listed_type(kind)?);
                let Type::Array(wanted, _) = &kind else { return unsupported("repeat this") };
                let element = self.coerced(element, wanted)?;
                let text =
                    format!("rust::repeated<{}>({})", self.program.cpp(&kind)?, element.text);
                Ok(self.define(kind, text)?)
            }
            Syntax::Struct(kind, fields, rest) => {
                self.record(self.listed_type(kind)?, fields, rest)
            }
            Syntax::Cast(value, kind) => {
                let value = self.plain_value(value)?.into_number();
                self.converted(value, self.listed_type(kind)?)
            }
            Syntax::Operator { name, callee, operands, site } => {
                let operands = operands
                    .iter()
                    .map(|operand| self.plain_value(operand))
                    .collect::<Flow<Vec<_>>>()?;
                match self.definition().callees[callee] {
                    Callee::Rust(define) => self.call(define, operands),
                    _ => self.operator(name, &operands, site),
                }
            }
            Syntax::Call { name, callee, result, has_receiver, arguments, site } => {
                let callee = self.definition().callees[callee];
                let value = self.called(name, callee, result, (has_receiver, arguments), site)?;
                self.check_declared(&value.kind, result).map(|()| value)
            }
            Syntax::Invoke(closure, arguments) => {
                let arguments =
                    arguments.iter().map(|argument| self.value(argument)).collect::<Flow<_>>()?;
                self.invoke(closure, arguments)
            }
            Syntax::Consume { name, ref items, first, closure, result } => {
                let items = self.items(items)?;
                match (first, closure, result) {
                    (Some(first), Some(closure), _) => {
                        let first = self.value(first)?;
                        self.fold(items, first, closure)
                    }
                    (_, _, Some(result)) => {
                        self.consume(name, items, closure, self.listed_type(result)?)
                    }
                    _ => unsupported(format_args!("call `{name}`")),
                }
            }
            Syntax::Present(value) => self.value(value).and_then(|value| self.some(value)),
            Syntax::Expect(option, message, site) => {
                let option = self.plain_value(option)?;
                self.unwrapped(&option, message, site)
            }
            Syntax::Swap(first, second) => {
                let [first, second] = [self.value(first)?, self.value(second)?];
                let places = [self.behind(first)?, self.behind(second)?];
                self.swap(places).and_then(|()| self.unit())
            }
            Syntax::Replace(pointer, value) => {
                let [pointer, value] = [self.value(pointer)?, self.value(value)?];
                let place = self.behind(pointer)?;
                let old = self.read(place.clone())?;
                self.store(place, value).map(|()| old)
            }
            Syntax::Assign(target, value) => {
                let value = self.value(value)?;
                self.assign(target, value).and_then(|()| self.unit())
            }
            Syntax::Update { name, callee, target, value, site } => self
                .update(name, self.definition().callees[callee], [target, value], site)
                .and_then(|()| self.unit()),
            _ => self.control(syntax),
        }
    }

    fn record(
        &mut self,
        kind: Type,
        given: &[(&'static str, Syntax)],
        rest: Option<&Syntax>,
    ) -> Flow {
        let values = given.iter().map(|field| self.value(&field.1)).collect::<Flow<Vec<_>>>()?;
        let rest = rest.map(|rest| self.plain_value(rest)).transpose()?;
        let names = match &kind {
            Type::Record(fields) => fields.iter().map(|field| field.0).collect(),
            _ => vec!["re", "im"],
        };
        let member = |name| match (given.iter().position(|field| field.0 == name), &rest) {
            (Some(place), _) => Ok(values[place].clone()),
            (None, Some(rest)) => self.field(rest.clone(), name),
            (None, None) => Err(Stop::Refused(invalid!("the field `{name}` has no value"))),
        };
        let members = names.into_iter().map(member).collect::<Flow<_>>()?;
        self.aggregate(kind, members)
    }

    fn update(
        &mut self,
        name: &str,
        callee: Callee,
        [target, value]: [&Syntax; 2],
        site: Site,
    ) -> Flow<()> {
        if let Callee::Rust(define) = callee {
            let place = self.place(target, true)?;
            let arguments = vec![self.pointer_to(place)?, self.plain_value(value)?];
            return self.call(define, arguments).map(drop);
        }
        let (value, place) = if let Callee::Primitive = callee {
            (self.plain_value(value)?, self.place(target, true)?)
        } else {
            let place = self.place(target, true)?;
            (self.plain_value(value)?, place)
        };
        let old = self.read(place.clone())?;
        let new = self.operator(name, &[old, value], site)?;
        self.store(place, new)
    }

    fn called(
        &mut self,
        name: &str,
        callee: Callee,
        result: usize,
        (has_receiver, syntax): (bool, &[Syntax]),
        site: Site,
    ) -> Flow {
        let (syntax, closure) = match syntax {
            [rest @ .., Syntax::Closure(closure)] => (rest, Some(*closure)),
            _ => (syntax, None),
        };
        let (mut arguments, mut rest) = (Vec::new(), syntax);
        if has_receiver {
            let is_changed = match callee {
                Callee::Rust(define) => define().source.changes_receiver,
                _ => changes_receiver(name),
            };
            let place = self.place(&syntax[0], is_changed)?;
            let receiver = self.referent(place)?;
            rest = &syntax[1..];
            arguments.push(match (callee, &receiver.kind) {
                (Callee::Rust(_), _) if is_changed => self.pointer_to(receiver)?,
                (Callee::Rust(_), _) | (_, Type::Number(_)) => self.read(receiver)?,
                (_, kind) => {
                    let is_option = kind.is_option();
                    // Rust takes or borrows the receiver before it runs the arguments.
                    let may_change = closure.is_some() || rest.iter().any(Syntax::may_write);
                    let is_read =
                        is_option || (may_change && !is_changed && matches!(kind, Type::Array(..)));
                    let receiver = if is_read { self.read(receiver)? } else { receiver };
                    let arguments = rest
                        .iter()
                        .map(|argument| self.plain_value(argument))
                        .collect::<Flow<Vec<_>>>()?;
                    let method = if is_option { Self::option_method } else { Self::slice_method };
                    return method(self, name, receiver, (&arguments, closure), result, site);
                }
            });
        }
        for argument in rest {
            arguments.push(if let Callee::Rust(_) = callee {
                self.value(argument)
            } else {
                self.plain_value(argument)
            }?);
        }
        match callee {
            Callee::Rust(define) => self.call(define, arguments),
            Callee::Builtin | Callee::Primitive => match (name, &arguments[..], closure) {
                ("from_fn", [], Some(closure)) => {
                    self.array_of(result, |body, place| body.invoke(closure, vec![place]))
                }
                ("then", [test], Some(closure)) => {
                    let kind = self.listed_type(result)?;
                    self.some_if(&test.text, &kind, |body| {
                        body.known.extend_from_slice(&test.facts.implies[1]);
                        body.invoke(closure, Vec::new())
                    })
                }
                ("then_some", [test, value], None) => {
                    self.some_if(&test.text, &self.listed_type(result)?, |_| Ok(value.clone()))
                }
                _ => self.number_method(name, &arguments, self.listed_type(result)?, site),
            },
            Callee::Cpp(function, header) => {
                self.program.include(header);
                self.applied(function, &arguments, self.listed_type(result)?)
            }
        }
    }

    pub(super) fn call(&mut self, define: fn() -> Definition, arguments: Vec<Operand>) -> Flow {
        let instance = self
            .program
            .instance(define, arguments.iter().map(|argument| argument.kind.clone()).collect())?;
        let arguments =
            String::from_iter(arguments.iter().map(|argument| format!(", {}", argument.text)));
        let result = self.define(
            instance.result.clone().unwrap_or(Type::UNIT),
            format_args!("{}<EXACT>(run{arguments})", instance.name),
        )?;
        self.statements =
            self.statements.saturating_add(self.copies.saturating_mul(instance.statements));
        self.line(format_args!(
            "if ((EXACT || {}) && run.has_failed) return {{}};",
            instance.may_stop
        ));
        self.may_stop |= instance.may_stop;
        self.deferred += usize::from(instance.defers);
        instance.result.map(|_| result).ok_or(Stop::Leaves)
    }
}
