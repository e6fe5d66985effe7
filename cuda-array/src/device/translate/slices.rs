//! The methods of arrays and slices that search, copy or rearrange them.

use super::facts::Facts;
use super::loops::counting;
use super::{Body, Flow, Operand, unsupported};
use crate::device::syntax::Site;
use crate::device::types::Type;

/// Whether the built-in method `name` takes `&mut self`.
pub(super) fn changes_receiver(name: &str) -> bool {
    matches!(name, "swap" | "fill" | "reverse" | "copy_from_slice") || name.starts_with("sort")
}

impl Body<'_> {
    /// A method of any container. The result's type is listed at `result`.
    pub(super) fn slice_method(
        &mut self,
        name: &str,
        whole: Operand,
        (arguments, closure): (&[Operand], Option<usize>),
        result: usize,
        site: Site,
    ) -> Flow {
        match (name, arguments, closure) {
            ("get" | "first" | "last", _, None) => {
                let len = self.len_of(&whole)?.text;
                let place = match arguments {
                    [index] => self.coerced(index.clone(), &Type::USIZE)?,
                    _ if name == "first" => Operand::size(0),
                    // This wraps for an empty slice, and is then out of bounds.
                    _ => self.define(Type::USIZE, format_args!("{len} - 1"))?,
                };
                let is_inside = format!("{} < {len}", place.text);
                self.some_if(&is_inside, &self.listed_type(result)?, |body| {
                    body.copy_of(&whole, &place)
                })
            }
            ("contains", [wanted], None) => {
                let (found, items) =
                    (self.define(Type::BOOL, false)?, self.elements(whole, false)?);
                self.each(items, |body, item, label| {
                    let is_equal = body.comparison("eq", &item, wanted)?.text;
                    body.line(format_args!(
                        "if ({is_equal}) {{ {} = true; goto after{label}; }}",
                        found.text
                    ));
                    Ok(())
                })?;
                Ok(found)
            }
            ("map", [], Some(closure)) => {
                // A trait's `map` may give more elements than there are.
                let made = Operand::fixed("", self.listed_type(result)?);
                if self.len_of(&whole)?.constant() != self.len_of(&made)?.constant() {
                    return unsupported("call this `map`, which is not that of arrays: rename it");
                }
                self.array_of(result, |body, place| {
                    let element = body.copy_of(&whole, &place)?;
                    body.invoke(closure, vec![element])
                })
            }
            ("partition_point", [], Some(closure)) => self.partition_point(&whole, closure),
            ("reverse", [], None) => self.reverse(&whole, site),
            ("copy_from_slice", [source], None) => self.copy(source, &whole, site),
            _ if name.starts_with("sort") => self.sort(name, &whole, closure),
            (_, _, None) => self.container_method(name, whole, arguments, site),
            _ => unsupported(format_args!("give a closure to `{name}`")),
        }
    }

    /// The value of the element at an index that is known to be in bounds.
    fn copy_of(&mut self, whole: &Operand, place: &Operand) -> Flow {
        let element = self.element(whole, place)?;
        Ok(self.read(element)?)
    }

    /// An array of the type that is listed at `kind`, with what `make` gives for each index.
    pub(super) fn array_of(
        &mut self,
        kind: usize,
        make: impl FnOnce(&mut Self, Operand) -> Flow,
    ) -> Flow {
        let array = self.declare(self.listed_type(kind)?)?;
        let (len, target) = (self.len_of(&array)?, Operand { is_fixed: false, ..array.clone() });
        self.each(counting(Operand::size(0), len, false)?, |body, place, _| {
            let (value, element) = (make(body, place.clone())?, body.element(&target, &place)?);
            body.store(element, value)
        })?;
        Ok(array)
    }

    fn reverse(&mut self, whole: &Operand, site: Site) -> Flow {
        let len = self.len_of(whole)?;
        let half = self.operator("div", &[len.clone(), Operand::size(2)], site)?;
        self.each(counting(Operand::size(0), half, false)?, |body, place, _| {
            let other =
                body.define(Type::USIZE, format_args!("{} - 1 - {}", len.text, place.text))?;
            let places = [body.element(whole, &place)?, body.element(whole, &other)?];
            body.swap(places)
        })?;
        self.unit()
    }

    fn copy(&mut self, source: &Operand, target: &Operand, site: Site) -> Flow {
        let (given, len) = (self.len_of(source)?, self.len_of(target)?);
        if len.constant().is_none() || len.constant() != given.constant() {
            self.fail_if(
                format_args!("{} != {}", given.text, len.text),
                "`copy_from_slice` is given {0} elements for {1}",
                Some([&given.text, &len.text]),
                site,
            );
        }
        self.each(counting(Operand::size(0), len, false)?, |body, place, _| {
            let (value, element) = (body.copy_of(source, &place)?, body.element(target, &place)?);
            body.store(element, value)
        })?;
        self.unit()
    }

    /// An insertion sort, which is stable, needs no memory, and suits the short arrays of a thread.
    fn sort(&mut self, name: &str, whole: &Operand, closure: Option<usize>) -> Flow {
        let len = self.len_of(whole)?;
        self.each(counting(Operand::size(1), len, false)?, |body, end, _| {
            let places = counting(Operand::size(0), end, false)?.reversed();
            body.each(places, |body, place, label| {
                let next = body.define(Type::USIZE, format_args!("{} + 1", place.text))?;
                let pair = [body.copy_of(whole, &place)?, body.copy_of(whole, &next)?];
                let is_after = body.is_after(name, closure, pair)?;
                body.line(format_args!("if (!{}) goto after{label};", is_after.text));
                let places = [body.element(whole, &place)?, body.element(whole, &next)?];
                body.swap(places)
            })
        })?;
        self.unit()
    }

    fn partition_point(&mut self, whole: &Operand, closure: usize) -> Flow {
        let len = self.len_of(whole)?;
        let (first, end) = (self.define(Type::USIZE, 0)?, self.define(Type::USIZE, &len.text)?);
        let (low, high) = (&first.text, &end.text);
        self.program.has_loops = true;
        self.line(format_args!("while ({low} < {high}) {{"));
        self.branch(&[], |body| {
            let middle = body.define(Type::USIZE, format_args!("{low} + ({high} - {low}) / 2"))?;
            let element = body.copy_of(whole, &middle)?;
            let (is_before, middle) = (body.invoke(closure, vec![element])?.text, middle.text);
            body.line(format_args!(
                "if ({is_before}) {low} = {middle} + 1; else {high} = {middle};"
            ));
            Ok(())
        })?;
        self.line("}");
        Ok(first.with(Facts { range: len.range().map(|lens| (0, lens.1)), ..Facts::default() }))
    }
}
