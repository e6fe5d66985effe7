//! Variables, fields and elements: finding them, checking their indices, and writing them.

use cuda_safe::Result;

use super::facts::{Edge, Facts};
use super::{Body, Flow, MAX_COPIED_BYTES, Operand, Stop, unsupported};
use crate::DType;
use crate::device::Border;
use crate::device::syntax::{Site, Syntax};
use crate::device::types::{Pass, Type};
use crate::error::invalid;

/// The facts about the size of an axis of `whole`, whose C++ is `size`.
fn size_facts(whole: &Type, size: String) -> Facts {
    // A view of one axis may be an empty part of a slice.
    let edge = matches!(whole, Type::View(_, 2.., _)).then_some(Edge { size, gap: 0 });
    Facts { is_near: matches!(whole, Type::View(..)), edge, ..Facts::within((0, i64::MAX.into())) }
}

/// Whether `index` is known to be below `size` where views are near.
fn is_inside_if_near(index: &Operand, size: &Operand) -> bool {
    index.facts.before.as_ref().is_some_and(|edge| edge.size == size.text)
}

impl Body<'_> {
    /// The place that `syntax` names, without reading it. `is_changed` tells whether the place will
    /// be written or borrowed with `&mut`.
    pub(super) fn place(&mut self, syntax: &Syntax, is_changed: bool) -> Flow {
        let mut place = match *syntax {
            Syntax::Variable(number) => self.variables[number].clone().ok_or(Stop::Leaves)?,
            Syntax::Field(whole, name) => {
                let whole = self.container(whole, is_changed)?;
                self.field(whole, name)?
            }
            Syntax::Index(whole, index, site) => {
                let (whole, index) = (self.container(whole, is_changed)?, self.plain_value(index)?);
                self.indexed(whole, &index, site)?
            }
            Syntax::Subslice { whole, start, end, is_inclusive, site } => {
                let mut whole = self.container(whole, is_changed)?;
                if !is_changed && [start, end].into_iter().flatten().any(Syntax::may_write) {
                    whole = self.read(whole)?;
                }
                let start = start.map_or(Ok(Operand::size(0)), |start| self.plain_value(start))?;
                let end = end.map(|end| self.plain_value(end)).transpose()?;
                self.subslice(whole, start, (end, is_inclusive), is_changed, site)?
            }
            Syntax::Deref(pointer) => {
                let pointer = self.place(pointer, is_changed)?;
                self.behind(pointer)?
            }
            // These hold a pointer already.
            Syntax::BorrowMut(Syntax::Deref(reference)) => self.value(reference)?,
            Syntax::BorrowMut(part @ Syntax::Subslice { .. }) => self.place(part, true)?,
            Syntax::BorrowMut(target) => {
                let target = self.place(target, true)?;
                self.pointer_to(target)?
            }
            _ => self.computed(syntax)?,
        };
        self.recall(&mut place);
        Ok(place)
    }

    /// Adds to `value` the facts that the branches leading here have established.
    pub(super) fn recall(&self, value: &mut Operand) {
        for (_, facts) in self.known.iter().filter(|known| value.is_fixed && known.0 == value.text)
        {
            value.facts.learn(facts);
        }
    }

    pub(super) fn container(&mut self, syntax: &Syntax, is_changed: bool) -> Flow {
        let place = self.place(syntax, is_changed)?;
        Ok(self.referent(place)?)
    }

    /// What a pointer points to. Anything else is a shared reference, and so its own referent.
    pub(super) fn behind(&mut self, pointer: Operand) -> Result<Operand> {
        let Type::Pointer(referent) = pointer.kind.clone() else { return Ok(pointer) };
        Ok(Operand {
            is_fixed: false,
            ..Operand::fixed(format!("(*{}.to)", self.read(pointer)?.text), *referent)
        })
    }

    /// What is behind all pointers. For a slice or a grid, that is the one that the place holds now:
    /// checks against its length would not hold for another that is stored there later.
    pub(super) fn referent(&mut self, mut place: Operand) -> Result<Operand> {
        while let Type::Pointer(_) = place.kind {
            place = self.behind(place)?;
        }
        match place.kind {
            Type::View(..) | Type::Subslice(_) | Type::Either(_) => self.read(place),
            _ => Ok(place),
        }
    }

    /// A pointer to `place`. A fixed value is a temporary or a constant, so the pointer refers to a
    /// copy of it.
    pub(super) fn pointer_to(&mut self, mut place: Operand) -> Result<Operand> {
        if place.is_fixed {
            place = self.define(place.kind, &place.text)?;
        }
        self.define(Type::Pointer(Box::new(place.kind)), format_args!("{{&{}}}", place.text))
    }

    /// Member number `place` of a record or an array, or a part of a complex number.
    pub(super) fn member(&mut self, whole: &Operand, place: usize) -> Flow {
        let (text, kind) = match &whole.kind {
            Type::Record(fields) if place < fields.len() => {
                (format!("{}.m{place}", whole.text), fields[place].1.clone())
            }
            Type::Array(element, len) if place < *len => {
                (format!("{}.at[{place}]", whole.text), (**element).clone())
            }
            Type::Number(dtype) if dtype.is_complex() && place < 2 => {
                let part = if *dtype == DType::C64 { DType::F32 } else { DType::F64 };
                (format!("rust::part<{place}>({})", whole.text), Type::Number(part))
            }
            other => return unsupported(format_args!("take {other} apart: index it")),
        };
        Ok(Operand { text, kind, is_fixed: whole.is_fixed, facts: whole.facts.member(place) })
    }

    pub(super) fn field(&mut self, whole: Operand, name: &str) -> Flow {
        let place = match &whole.kind {
            Type::Record(fields) => fields.iter().position(|field| field.0 == name),
            _ => ["re", "im"].iter().position(|part| *part == name),
        };
        match place {
            Some(place) => self.member(&whole, place),
            None => unsupported(format_args!(
                "find the field `{name}` through `Deref`: name the way to it"
            )),
        }
    }

    /// The size of a container along `axis`.
    pub(super) fn size_along(&mut self, whole: &Operand, axis: usize) -> Flow {
        let text = match &whole.kind {
            Type::Array(_, len) => return Ok(Operand::size(*len)),
            Type::Subslice(_) => format!("{}.len", whole.text),
            Type::Either(cases) => {
                let lens = cases.iter().enumerate().map(|(place, case)| {
                    let len = if let Type::View(..) = case { "shape.at[0]" } else { "len" };
                    format!("{0}.m0 == {place} ? {0}.m{1}.{len} : ", whole.text, place + 1)
                });
                format!("({}0)", String::from_iter(lens))
            }
            Type::View(..) | Type::Accumulator(..) => format!("{}.shape.at[{axis}]", whole.text),
            other => return unsupported(format_args!("index {other}")),
        };
        // An accumulator's shape never changes.
        let is_fixed = whole.is_fixed || matches!(whole.kind, Type::Accumulator(..));
        let mut size = self.read(Operand { is_fixed, ..Operand::fixed(text, Type::USIZE) })?;
        size.facts = size_facts(&whole.kind, size.text.clone());
        self.recall(&mut size);
        Ok(size)
    }

    /// The length of an array or a slice. Each smaller index then has an element, which would not
    /// hold for the first axis of a grid.
    pub(super) fn len_of(&mut self, whole: &Operand) -> Flow {
        match whole.kind {
            Type::View(_, rank, _) if rank != 1 => unsupported("take a grid for a slice: index it"),
            _ => self.size_along(whole, 0),
        }
    }

    /// Emits a check that `index` is below `size`, unless that is known. For a deferred check,
    /// returns the C++ condition that the index is in bounds.
    fn check_index(
        &mut self,
        [index, size]: [&Operand; 2],
        axis: Option<usize>,
        is_deferred: bool,
        site: Site,
    ) -> Flow<Option<String>> {
        let (Type::Number(DType::U64), Some(range), Some(sizes)) =
            (&index.kind, index.range(), size.range())
        else {
            return unsupported(format_args!(
                "index with {}: write a range in the brackets themselves",
                index.kind
            ));
        };
        if range.1 < sizes.0 || index.facts.below.as_ref() == Some(&size.text) {
            return Ok(None);
        }
        let message = match axis {
            Some(axis) => format!("index {{0}} is out of bounds for axis {axis} of size {{1}}"),
            None => "index {0} is out of bounds for length {1}".into(),
        };
        let unless = if is_inside_if_near(index, size) { "rust::IS_NEAR<Place> || " } else { "" };
        let cpp = if size.facts.is_near && index.facts.is_near { "Place" } else { "" };
        let inside = format!("({unless}{cpp}({}) < {cpp}({}))", index.text, size.text);
        let numbers = Some([&*index.text, &*size.text]);
        match is_deferred {
            true => self.fail_later_unless(&inside, &message, numbers, site),
            false => self.fail_if(format_args!("!{inside}"), &message, numbers, site),
        }
        Ok(is_deferred.then_some(inside))
    }

    /// The row-major place of an index, and the conditions of its checks if those are deferred.
    fn offset(
        &mut self,
        whole: &Operand,
        index: &Operand,
        is_deferred: bool,
        site: Site,
    ) -> Flow<(String, Vec<String>)> {
        let (mut offset, mut conditions) = (String::from("0"), Vec::new());
        let cpp = if let Type::View(..) = whole.kind { "Place" } else { "u64" };
        let rank = if let Type::Array(_, rank) = index.kind { Some(rank) } else { None };
        for axis in 0..rank.unwrap_or(1) {
            let mut own = if rank.is_some() { self.member(index, axis)? } else { index.clone() };
            self.recall(&mut own);
            let size = self.size_along(whole, axis)?;
            conditions.extend(self.check_index(
                [&own, &size],
                rank.map(|_| axis),
                is_deferred,
                site,
            )?);
            let is_wide = cpp == "Place"
                && own.range().is_some_and(|range| range.1 > u32::MAX.into())
                && !own.facts.is_near;
            let narrowing = if is_wide { "rust::lower<Place>" } else { cpp };
            offset = format!("({offset} * {cpp}({}) + {narrowing}({}))", size.text, own.text);
        }
        Ok((offset, conditions))
    }

    /// The place of an index in a near grid, if some of its members are known to be inside. The
    /// others are moved inside.
    fn near_offset(&mut self, grid: &Operand, index: &Operand) -> Flow<Option<String>> {
        let Type::Array(_, rank) = index.kind else { return Ok(None) };
        let (mut offset, mut has_known, mut step) = (String::from("0"), false, 0);
        for axis in 0..rank {
            let (mut own, size) = (self.member(index, axis)?, self.size_along(grid, axis)?);
            self.recall(&mut own);
            let is_known = is_inside_if_near(&own, &size);
            has_known |= is_known;
            step = u8::from(
                is_known && axis + 1 == rank && own.range().is_some_and(|range| range.0 > 0),
            );
            let own = match is_known {
                true => format!("rust::lower<Place>({} - {step})", own.text),
                false => format!("::min(Place({}), Place({}) - 1)", own.text, size.text),
            };
            offset = format!("({offset} * Place({}) + {own})", size.text);
        }
        // With its last step taken in 64 bits, `[y, x + 1]` shares the address of `[y, x]`.
        Ok(has_known.then(|| format!("u64(Place({offset})) + {step}")))
    }

    fn indexed(&mut self, whole: Operand, index: &Operand, site: Site) -> Flow {
        match &whole.kind {
            &Type::View(_, rank, Some(border)) => self.neighbour(&whole, rank, border, index),
            Type::View(element, ..) => {
                let (offset, conditions) =
                    self.offset(&whole, index, element.size() <= MAX_COPIED_BYTES, site)?;
                if conditions.is_empty() {
                    return self.element(&whole, &Operand::fixed(offset, Type::USIZE));
                }
                let inside = conditions.join(" & ");
                self.line(format_args!("run.has_failed = {inside} ? run.has_failed : 1;"));
                let whole = self.read(whole.clone())?;
                let mut readable =
                    format!("(u64)::min(Place({offset}), Place({}.last))", whole.text);
                if let Some(near) = self.near_offset(&whole, index)? {
                    readable = format!("(rust::IS_NEAR<Place> ? {near} : {readable})");
                }
                self.table_element(&whole, element, &readable)
            }
            _ => {
                let len = self.size_along(&whole, 0)?;
                self.check_index([index, &len], None, false, site)?;
                self.element(&whole, index)
            }
        }
    }

    /// Assigns the element at `offset` to `variable` if `condition` holds.
    pub(super) fn element_if(
        &mut self,
        condition: &str,
        view: &Operand,
        offset: String,
        variable: Operand,
    ) -> Flow {
        self.line(format_args!("if ({condition}) {{"));
        let found = self.element(view, &Operand::fixed(offset, Type::USIZE))?;
        self.line(format_args!("{} = {};\n}}", variable.text, found.text));
        Ok(variable)
    }

    /// The element at an index that is known to be in bounds.
    pub(super) fn element(&mut self, whole: &Operand, place: &Operand) -> Flow {
        match &whole.kind {
            Type::Array(element, _) => {
                let facts = match place.constant() {
                    Some(place) => whole.facts.member(place as usize),
                    None => whole.facts.of_any_member(),
                };
                let text = format!("{}.at[{}]", whole.text, place.text);
                Ok(Operand { text, kind: (**element).clone(), is_fixed: whole.is_fixed, facts })
            }
            Type::Subslice(inner) => {
                let part = self.read(whole.clone())?.text;
                let inner =
                    self.referent(Operand::fixed(format!("{part}.whole"), (**inner).clone()))?;
                self.element(
                    &inner,
                    &Operand::fixed(format!("{part}.start + {}", place.text), Type::USIZE),
                )
            }
            Type::Either(_) => {
                let is_lent = whole.kind.is_lent();
                let found = self.by_case(whole, |body, case| {
                    let element = body.element(&case, place)?;
                    Ok(if is_lent { body.pointer_to(element) } else { body.read(element) }?)
                })?;
                Ok(if is_lent { self.behind(found)? } else { found })
            }
            Type::View(element, ..) => {
                self.table_element(whole, element, &format!("(u64)(Place)({})", place.text))
            }
            other => unsupported(format_args!("index {other}")),
        }
    }

    fn table_element(&mut self, view: &Operand, element: &Type, place: &str) -> Flow {
        let view = self.read(view.clone())?.text;
        let columns = (0..element.columns().len())
            .map(|column| (format!("{view}.columns[{column}]"), place.to_owned()));
        self.program.is_heavy = true;
        Ok(self.loaded(element, &Vec::from_iter(columns), true)?)
    }

    fn neighbour(
        &mut self,
        window: &Operand,
        rank: usize,
        border: Border<()>,
        offsets: &Operand,
    ) -> Flow {
        let (name, mut place, mut inside) = (&window.text, String::from("0"), String::from("true"));
        let mode = format!("{border:?}").replace("(())", "").to_uppercase();
        for axis in 0..rank {
            let offset = self.member(offsets, axis)?;
            let (low, high) =
                offset.range().ok_or_else(|| invalid!("a window is indexed by integers"))?;
            self.program.reach = self.program.reach.max(-low).max(high);
            let (position, size) =
                (format!("{name}.position.at[{axis}]"), format!("{name}.shape.at[{axis}]"));
            let folded =
                format!("rust::fold<rust::{mode}, Near>({position}, {}, {size})", offset.text);
            let folded = self.define(Type::Number(DType::I64), folded)?.text;
            place = format!("({place} * Place({size}) + Place({folded}))");
            inside += &format!(" && Near({folded}) >= 0");
        }
        match &window.kind {
            Type::View(element, _, Some(Border::Constant(()))) => {
                let outside = self.define((**element).clone(), format_args!("{name}.outside"))?;
                self.element_if(&inside, window, place, outside)
            }
            _ => self.element(window, &Operand::fixed(place, Type::USIZE)),
        }
    }

    fn subslice(
        &mut self,
        whole: Operand,
        start: Operand,
        (end, is_inclusive): (Option<Operand>, bool),
        is_changed: bool,
        site: Site,
    ) -> Flow {
        let len = self.size_along(&whole, 0)?;
        let end = match end {
            None => len.clone(),
            Some(last) if is_inclusive => {
                self.check_index([&last, &len], None, false, site)?;
                self.define(Type::USIZE, format_args!("{} + 1", last.text))?
            }
            Some(end) => {
                let message = "the range's end {0} is out of bounds for length {1}";
                self.fail_unless_ordered([&end, &len], message, site);
                end
            }
        };
        self.fail_unless_ordered([&start, &end], "the range starts at {0} but ends at {1}", site);
        self.part(whole, &start.text, &format!("{} - {}", end.text, start.text), is_changed)
    }

    /// The `count` elements from `start`, which are known to be in bounds.
    pub(super) fn part(
        &mut self,
        whole: Operand,
        start: &str,
        count: &str,
        is_changed: bool,
    ) -> Flow {
        if let Type::Either(_) = whole.kind {
            return self.by_case(&whole, |body, case| {
                let part = body.part(case, start, count, is_changed)?;
                body.coerced(part, &whole.kind)
            });
        }
        if let Type::Array(..) = whole.kind {
            let whole = if is_changed { self.pointer_to(whole)? } else { whole };
            return Ok(self.define(
                Type::Subslice(Box::new(whole.kind)),
                format_args!("{{{}, {start}, {count}}}", whole.text),
            )?);
        }
        let part = self.define(whole.kind, &whole.text)?;
        match &part.kind {
            Type::View(element, ..) => {
                self.advance(&part.text, element, start);
                self.line(format_args!("{}.shape.at[0] = Place({count});", part.text));
                self.line(format_args!("rust::make_readable<Place, true>({});", part.text));
            }
            _ => self.line(format_args!("{0}.start += {start}, {0}.len = {count};", part.text)),
        }
        Ok(part)
    }

    /// Moves the start of a view on by `count` elements.
    pub(super) fn advance(&mut self, view: &str, element: &Type, count: &str) {
        for (place, column) in element.columns().iter().enumerate() {
            self.line(format_args!(
                "{view}.columns[{place}] += u64({count}) * {};",
                column.len() * column.dtype.size()
            ));
        }
    }

    fn fail_unless_ordered(&mut self, [low, high]: [&Operand; 2], message: &str, site: Site) {
        let is_known = low.range().zip(high.range()).is_some_and(|(low, high)| low.1 <= high.0)
            || low.text == high.text
            || low.facts.below.as_ref() == Some(&high.text);
        if !is_known {
            self.fail_if(
                format_args!("{} > {}", low.text, high.text),
                message,
                Some([&low.text, &high.text]),
                site,
            );
        }
    }

    pub(super) fn store(&mut self, place: Operand, value: Operand) -> Flow<()> {
        let value = self.fitted(value, &place)?;
        // A fixed place is a temporary that nothing reads again, so the store can be skipped.
        if !place.is_fixed {
            self.line(format_args!("{} = {};", place.text, value.text));
        }
        Ok(())
    }

    pub(super) fn swap(&mut self, places: [Operand; 2]) -> Flow<()> {
        let values = [self.read(places[1].clone())?, self.read(places[0].clone())?];
        places.into_iter().zip(values).try_for_each(|(place, value)| self.store(place, value))
    }

    pub(super) fn assign(&mut self, target: &Syntax, value: Operand) -> Flow<()> {
        match *target {
            Syntax::Ignored => Ok(()),
            Syntax::Tuple(targets) | Syntax::Array(targets) => {
                targets.iter().enumerate().try_for_each(|(place, target)| {
                    let member = self.member(&value, place)?;
                    self.assign(target, member)
                })
            }
            Syntax::Struct(..) => {
                unsupported("assign to a struct's pattern: assign to each variable")
            }
            Syntax::Variable(number) if self.variables[number].is_none() => {
                self.start_variable(number, value)
            }
            _ => {
                let place = self.place(target, true)?;
                self.store(place, value)
            }
        }
    }

    /// Declares a mutable variable, with its initial value.
    pub(super) fn start_variable(&mut self, number: usize, value: Operand) -> Flow<()> {
        self.variables[number] = Some(self.variable_of(value)?);
        Ok(())
    }

    /// A new place that starts with `value`.
    pub(super) fn variable_of(&mut self, value: Operand) -> Flow {
        let variable = Operand { is_fixed: false, ..self.declare_merged(&value.kind)? };
        self.store(variable.clone(), value).map(|()| variable)
    }

    /// A method of an array, a slice, a grid, a window or an accumulator.
    pub(super) fn container_method(
        &mut self,
        name: &str,
        whole: Operand,
        arguments: &[Operand],
        site: Site,
    ) -> Flow {
        match (name, &whole.kind, arguments) {
            ("len", _, []) => return self.size_along(&whole, 0),
            ("is_empty", _, []) => {
                let len = self.size_along(&whole, 0)?;
                return self.operator("eq", &[len, Operand::size(0)], site);
            }
            ("shape" | "position", &(Type::View(_, rank, _) | Type::Accumulator(_, rank)), []) => {
                let whole = if let Type::View(..) = whole.kind { self.read(whole)? } else { whole };
                let text = format!("{}.{name}", whole.text);
                let members =
                    (0..rank).map(|axis| size_facts(&whole.kind, format!("{text}.at[{axis}]")));
                let mut facts = Facts { members: members.collect(), ..Facts::default() };
                if name == "position" {
                    facts.members.iter_mut().for_each(|member| member.edge = None);
                }
                return Ok(
                    Operand::fixed(text, Type::Array(Box::new(Type::USIZE), rank)).with(facts)
                );
            }
            ("add", &Type::Accumulator(sums, _), [index, value]) => {
                let offset = self.offset(&whole, index, false, site)?.0;
                let method = match sums.pass {
                    Pass::Integers => "add_integer",
                    Pass::Range => "add_to_range",
                    Pass::Ranks => "add_rank",
                    Pass::Limbs => "add_limbs",
                };
                self.line(format_args!(
                    "{}.{method}({offset}, widen({}));",
                    whole.text, value.text
                ));
            }
            ("swap", _, [first, second]) => {
                let places =
                    [self.indexed(whole.clone(), first, site)?, self.indexed(whole, second, site)?];
                self.swap(places)?;
            }
            ("fill", _, [value]) => {
                let (len, place) = (self.size_along(&whole, 0)?, self.declare(Type::USIZE)?);
                self.line(format_args!("for ({0} = 0; {0} < {1}; {0}++) {{", place.text, len.text));
                let element = self.element(&whole, &place)?;
                self.store(element, value.clone())?;
                self.line("}");
            }
            (_, other, _) => return unsupported(format_args!("call `{name}` on {other}")),
        }
        self.unit()
    }
}
