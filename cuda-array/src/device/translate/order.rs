//! Comparisons of values that are not single numbers. They go member by member, as derived ones do.

use super::{Body, Flow, Operand};
use crate::DType;
use crate::device::types::Type;

impl Body<'_> {
    /// The operator `name` between two values.
    pub(super) fn comparison(&mut self, name: &str, left: &Operand, right: &Operand) -> Flow {
        let order = self.order(left, right, !matches!(name, "eq" | "ne"))?.text;
        let test = match name {
            "eq" => format!("{order} == 0"),
            "ne" => format!("{order} != 0"),
            "lt" => format!("{order} < 0"),
            "le" => format!("{order} <= 0"),
            "gt" => format!("{order} == 1"),
            _ => format!("{order} == 0 || {order} == 1"),
        };
        Ok(self.define(Type::BOOL, test)?)
    }

    /// -1, 0 or 1 as for `Ordering`, or 2 if the values have no order. Unless `is_ordered`, any
    /// unequal values give 2.
    pub(super) fn order(&mut self, left: &Operand, right: &Operand, is_ordered: bool) -> Flow {
        let order = self.define(Type::Number(DType::I32), 0)?;
        self.break_tie(&order.text, [left.clone(), right.clone()], is_ordered)?;
        Ok(order)
    }

    /// Compares two more members, if `order` is still 0.
    fn break_tie(&mut self, order: &str, [a, b]: [Operand; 2], is_ordered: bool) -> Flow<()> {
        let (a, b) = (self.referent(a)?, self.referent(b)?);
        self.line(format_args!("if ({order} == 0) {{"));
        match &a.kind {
            Type::Number(_) | Type::Enum(..) => {
                let (a, b) = (format!("widen({})", a.text), format!("widen({})", b.text));
                match is_ordered {
                    true => self.line(format_args!("{order} = rust::order({a}, {b});")),
                    false => self.line(format_args!("{order} = {a} == {b} ? 0 : 2;")),
                }
            }
            Type::Record(fields) => {
                for place in 0..fields.len() {
                    let is_payload = place == 1 && a.kind.is_option();
                    let is_there = if is_payload { &format!("{}.m0", a.text) } else { "true" };
                    self.line(format_args!("if ({is_there}) {{"));
                    let members = [self.member(&a, place)?, self.member(&b, place)?];
                    self.break_tie(order, members, is_ordered)?;
                    self.line("}");
                }
            }
            _ => {
                let lens = [self.len_of(&a)?, self.len_of(&b)?];
                let pairs = self.elements(a, false)?.zipped(self.elements(b, false)?);
                self.each(pairs, |body, pair, label| {
                    let members = [body.member(&pair, 0)?, body.member(&pair, 1)?];
                    body.break_tie(order, members, is_ordered)?;
                    body.line(format_args!("if ({order} != 0) goto after{label};"));
                    Ok(())
                })?;
                self.break_tie(order, lens, is_ordered)?;
            }
        }
        self.line("}");
        Ok(())
    }

    /// Whether `a` comes after `b` for the method `name`, whose closure compares the two or gives a
    /// key for each.
    pub(super) fn is_after(
        &mut self,
        name: &str,
        closure: Option<usize>,
        [a, b]: [Operand; 2],
    ) -> Flow {
        let order = match closure {
            None => self.order(&a, &b, true)?,
            Some(key) if name.ends_with("_key") => {
                let keys = [self.invoke(key, vec![a])?, self.invoke(key, vec![b])?];
                self.order(&keys[0], &keys[1], true)?
            }
            Some(compare) => self.invoke(compare, vec![a, b])?,
        };
        Ok(self.define(Type::BOOL, format_args!("{} == 1", order.text))?)
    }
}
