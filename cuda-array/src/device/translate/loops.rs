//! The loops of `for` and of iterators. Every sequence is treated as items that are numbered from 0
//! to a last number, which then pass through its stages.

use std::fmt::Write;

use super::facts::Facts;
use super::iterators::Stage;
use super::{Body, Flow, Operand, unsupported};
use crate::device::syntax::{Sequence, Site, Syntax};
use crate::device::types::Type;

/// Loops of a known length are unrolled while they make no more copies of a statement than this.
/// The arrays that they index then stay in registers.
const MAX_COPIES: usize = 64;
const MAX_UNROLLED: usize = 16;
/// A loop with deferred checks tests for a failure after every this many iterations.
const STRETCH: usize = 1024;
/// One instruction loads an element of up to this size.
const MAX_PRELOADED_BYTES: usize = 16;

/// A sequence whose operands have been evaluated.
pub(super) struct Items {
    /// The C++ for whether there are any items, and if so for the number of the last one. The count
    /// itself may be 2⁶⁴, which would not fit.
    any: String,
    last: String,
    count: Option<i128>,
    /// What holds of each item's number.
    numbers: Facts,
    item: Item,
    pub(super) stages: Vec<Stage>,
}

enum Item {
    /// The items of a range: the first item, and the facts that hold for all.
    Counter(Operand, Facts),
    /// The elements of a container. The flag says whether they are borrowed with `&mut`.
    Element(Operand, bool),
    /// The elements of a slice. If the C++ constant `flag` is true, each is loaded into `next` one
    /// iteration early, so that the load overlaps the work on the element before it.
    Preloaded {
        whole: Operand,
        next: Operand,
        flag: String,
        last: String,
    },
    /// Slices of `whole` that start `step` apart, and have `size` elements. If there is a `len`,
    /// the last one ends there.
    Part {
        whole: Operand,
        is_lent: bool,
        step: String,
        size: Operand,
        len: Option<String>,
    },
    Copied(Box<Item>),
    Pair(Box<Item>, Box<Item>),
    /// The items of another sequence, from number `first` in steps of `step`, in wrapping
    /// arithmetic.
    Every {
        first: String,
        step: String,
        of: Box<Item>,
    },
}

impl Items {
    /// A subsequence of these items. `count` maps the old number of items to the new one.
    fn every(
        self,
        [first, step]: [&str; 2],
        [any, last]: [String; 2],
        count: impl FnOnce(i128) -> Option<i128>,
    ) -> Self {
        let item = Item::Every { first: first.into(), step: step.into(), of: Box::new(self.item) };
        Self {
            any: format!("({} && {any})", self.any),
            last,
            count: self.count.and_then(count),
            item,
            ..self
        }
    }

    pub(super) fn reversed(self) -> Self {
        let last = self.last.clone();
        self.every([&last, "~0ull"], ["true".into(), last.clone()], Some)
    }

    /// Pairs of these items and `others`, of which neither have stages.
    pub(super) fn zipped(mut self, others: Self) -> Self {
        self.numbers.learn(&Facts { below: None, ..others.numbers });
        Self {
            any: format!("({} && {})", self.any, others.any),
            last: format!("min({}, {})", self.last, others.last),
            count: self.count.zip(others.count).map(|(a, b)| a.min(b)),
            item: Item::Pair(Box::new(self.item), Box::new(others.item)),
            ..self
        }
    }

    fn then(mut self, stage: Stage) -> Self {
        self.stages.push(stage);
        self
    }

    /// Whether some item is known to come out of the last stage.
    pub(super) fn has_some(&self) -> bool {
        let keeps_all = |stage: &Stage| {
            matches!(stage, Stage::Closure("map", _) | Stage::Copy | Stage::Enumerate(_))
        };
        self.count.is_some_and(|count| count > 0) && self.stages.iter().all(keeps_all)
    }
}

impl Body<'_> {
    /// Emits a loop. `round` gets each item, and the name that ends the labels `next` and `after`.
    pub(super) fn each(
        &mut self,
        mut items: Items,
        round: impl FnOnce(&mut Self, Operand, &str) -> Flow<()>,
    ) -> Flow<()> {
        let (label, copies) = (self.program.name('l'), self.copies);
        let count = items.count.and_then(|count| usize::try_from(count).ok());
        let unrolled = count.filter(|&count| count <= MAX_UNROLLED && count * copies <= MAX_COPIES);
        self.program.has_loops |= unrolled.is_none();
        self.copies *= unrolled.unwrap_or(1).max(1);
        let counter = self.counter(&items);
        let mut end = String::new();
        let last = unrolled.is_none().then(|| {
            self.stop_if_failed();
            let last = self.counter(&items);
            self.line(format_args!("{last} = {};", items.last));
            last
        });
        let flag = self.program.name('v');
        if let Some(last) = &last {
            self.preload(&mut items.item, &items.any, &flag, last)?;
        }
        let (start, deferred) = (self.code.len(), self.deferred);
        let branching = self.program.branching_operations;
        self.branch(&[], |body| {
            body.stop_if_taken(&items.stages, &label);
            let item = body.item(&items.item, &format!("(u64){counter}"))?;
            body.pass_through(&items.stages, item, &label, Box::new(round))
        })?;
        // A loop with loads of its own has those to overlap, and gains nothing.
        let _ =
            writeln!(self.declarations, "constexpr bool {flag} = {};", self.deferred == deferred);
        let has_branches = self.program.branching_operations > branching;
        let _ = writeln!(self.declarations, "constexpr bool {flag}_waits = {has_branches};");
        let any = &items.any;
        let head = match (last, unrolled.unwrap_or(0)) {
            (None, count) => format!(
                "#pragma unroll\nfor ({counter} = 0; {counter} < {count}; {counter}++) {{\n"
            ),
            (Some(last), _) if self.deferred == deferred => {
                end = format!("if ({counter} == {last}) break;");
                format!("if ({any}) for ({counter} = 0;; {counter}++) {{\n")
            }
            // Test for a deferred failure only between stretches, so that each stretch can be
            // unrolled.
            (Some(last), _) => {
                let stop = self.counter(&items);
                end = format!(
                    "if ({counter} == {stop}) break;\n}}\nif ({stop} == {last}) break;\nif (run.has_failed) return {{}};"
                );
                format!(
                    "if ({any}) for ({counter} = 0;; {counter}++) {{\n\
                     {stop} = EXACT || {last} - {counter} < {STRETCH} ? {last} : {counter} + ({STRETCH} - 1);\n\
                     for (;; {counter}++) {{\n"
                )
            }
        };
        self.code.insert_str(start, &head);
        self.line(format_args!("next{label}:;\n{end}\n}}\nafter{label}:;"));
        self.copies = copies;
        Ok(())
    }

    /// Turns the small elements of slices into [`Item::Preloaded`], and loads the first of each.
    fn preload(&mut self, item: &mut Item, any: &str, flag: &str, last: &str) -> Flow<()> {
        match item {
            Item::Element(whole, false) => {
                let Type::View(element, ..) = &whole.kind else { return Ok(()) };
                if whole.is_fixed && element.is_flat() && element.size() <= MAX_PRELOADED_BYTES {
                    let (next, is_needed) =
                        (self.declare((**element).clone())?, format!("{flag} && {any}"));
                    // Treating the slice as possibly empty keeps its address in a register. Otherwise
                    // each early load would first wait to fetch that from the kernel's parameters.
                    let own = self.define(whole.kind.clone(), &whole.text)?;
                    let whole = Operand { text: own.text, ..whole.clone() };
                    self.line(format_args!(
                        "if ({flag}) rust::make_readable<Place, true>({});",
                        whole.text
                    ));
                    let next = self.element_if(&is_needed, &whole, "0".into(), next)?;
                    *item = Item::Preloaded { whole, next, flag: flag.into(), last: last.into() };
                }
                Ok(())
            }
            Item::Copied(inner) => self.preload(inner, any, flag, last),
            Item::Pair(first, second) => {
                self.preload(first, any, flag, last)?;
                self.preload(second, any, flag, last)
            }
            _ => Ok(()),
        }
    }

    /// Declares a counter for these items. Most counters fit 32 bits, which cost the GPU half as
    /// much as 64.
    fn counter(&mut self, items: &Items) -> String {
        let is_short = items.numbers.range.is_some_and(|numbers| numbers.1 <= u32::MAX.into());
        let cpp = if is_short {
            "u32"
        } else if items.numbers.is_near {
            "Place"
        } else {
            "u64"
        };
        let name = self.program.name('v');
        self.declarations += &format!("{cpp} {name};\n");
        name
    }

    fn item(&mut self, item: &Item, number: &str) -> Flow {
        match item {
            Item::Counter(first, facts) => {
                // The sum is the item, so a type that holds the items holds it too.
                let (own, is_short) = (
                    self.program.cpp(&first.kind)?,
                    facts.range.is_some_and(|all| all.0 >= 0 && all.1 <= u32::MAX.into()),
                );
                let cpp = if is_short {
                    "u32"
                } else if facts.is_near {
                    "Place"
                } else {
                    &own
                };
                let text = format!("op::add(({cpp}){}, ({cpp})({number}))", first.text);
                Ok(self.define(first.kind.clone(), text)?.with(facts.clone()))
            }
            Item::Element(whole, is_lent) => {
                let element = self.element(whole, &Operand::fixed(number, Type::USIZE))?;
                Ok(if *is_lent { self.pointer_to(element) } else { self.read(element) }?)
            }
            Item::Preloaded { whole, next, flag, last } => {
                let limit =
                    format!("rust::once_loaded<{flag}_waits>({}, Place({last}))", next.text);
                let place =
                    format!("({flag} ? ::min(Place(Place({number}) + 1), {limit}) : {number})");
                let loaded = self.element(whole, &Operand::fixed(place, Type::USIZE))?;
                let own = self.define(
                    next.kind.clone(),
                    format_args!("{flag} ? {} : {}", next.text, loaded.text),
                )?;
                self.line(format_args!("{} = {};", next.text, loaded.text));
                Ok(own)
            }
            Item::Part { whole, is_lent, step, size, len } => {
                let start = self.define(Type::USIZE, format_args!("{number} * {step}"))?.text;
                let count = match len {
                    Some(len) => self
                        .define(Type::USIZE, format_args!("min({}, {len} - {start})", size.text))?,
                    None => size.clone(),
                };
                let part = self.part(whole.clone(), &start, &count.text, *is_lent)?;
                let own = self.size_along(&part, 0)?.text;
                let range = count.range().map(|(least, most)| (least.max(1), most.max(1)));
                self.known.push((own, Facts { range, ..Facts::default() }));
                Ok(part)
            }
            Item::Copied(item) => {
                let item = self.item(item, number)?;
                let referent = self.behind(item)?;
                Ok(self.read(referent)?)
            }
            Item::Pair(first, second) => {
                let members = vec![self.item(first, number)?, self.item(second, number)?];
                self.tuple(members)
            }
            Item::Every { first, step, of } => {
                self.item(of, &format!("({first} + {number} * {step})"))
            }
        }
    }

    /// The elements of a container, which are borrowed with `&mut` if `is_lent`.
    pub(super) fn elements(&mut self, whole: Operand, is_lent: bool) -> Flow<Items> {
        let len = self.len_of(&whole)?;
        Ok(Items { item: Item::Element(whole, is_lent), ..counting(Operand::size(0), len, false)? })
    }

    /// The slices that the method `name` cuts `whole` into.
    fn parts(&mut self, name: &str, whole: Operand, size: Operand, site: Site) -> Flow<Items> {
        if !size.is_nonzero() {
            self.fail_if(format_args!("{} == 0", size.text), "the size is 0", None, site);
        }
        let len = self.len_of(&whole)?;
        let (all, each, known) =
            (&len.text, &size.text, len.constant().zip(size.constant().filter(|&size| size > 0)));
        let (count, known, step, end) = match name.trim_end_matches("_mut") {
            "windows" => (
                format!("{all} < {each} ? 0 : {all} - {each} + 1"),
                known.map(|(len, size)| (len - size + 1).max(0)),
                "1",
                None,
            ),
            "chunks" => (
                format!("rust::div_ceil({all}, {each})"),
                known.map(|(len, size)| (len + size - 1) / size),
                &**each,
                Some(all.clone()),
            ),
            _ => (format!("{all} / {each}"), known.map(|(len, size)| len / size), &**each, None),
        };
        let range = known.map(|count| (count, count)).or(len.range().map(|lens| (0, lens.1)));
        let facts = Facts { range, is_near: len.facts.is_near, ..Facts::default() };
        let count = self.define(Type::USIZE, count)?.with(facts);
        let (is_lent, step) = (name.ends_with("_mut"), step.to_owned());
        let item = Item::Part { whole, is_lent, step, size, len: end };
        Ok(Items { item, ..counting(Operand::size(0), count, false)? })
    }

    /// The argument of an adaptor such as `skip`. The numbers of the items rest on its type.
    fn count(&mut self, syntax: &Syntax) -> Flow {
        self.plain_value(syntax).and_then(|count| self.coerced(count, &Type::USIZE))
    }

    pub(super) fn items(&mut self, sequence: &Sequence) -> Flow<Items> {
        Ok(match *sequence {
            Sequence::Range(start, Some(end), is_inclusive) => {
                let (start, end) = (self.plain_value(start)?, self.plain_value(end)?);
                counting(start, end, is_inclusive)?
            }
            // The items wrap, as in a release build.
            Sequence::Range(start, None, _) => Items {
                any: "true".into(),
                last: "~0ull".into(),
                count: None,
                numbers: Facts::default(),
                item: Item::Counter(self.plain_value(start)?, Facts::default()),
                stages: Vec::new(),
            },
            Sequence::Elements(whole) => {
                let whole = self.value(whole)?;
                let is_lent = whole.kind.is_lent();
                let whole = self.referent(whole)?;
                self.elements(whole, is_lent)?
            }
            Sequence::Parts { name, whole, size, site } => {
                let whole = self.value(whole)?;
                let whole = self.referent(whole)?;
                let whole = if name.ends_with("_mut") { whole } else { self.read(whole)? };
                let size = self.count(size)?;
                self.parts(name, whole, size, site)?
            }
            Sequence::Adapted(inner, "skip_while", closure) => self
                .items(inner)?
                .then(Stage::SkipWhile(closure, self.define(Type::BOOL, true)?.text)),
            Sequence::Adapted(inner, name, closure) => {
                self.items(inner)?.then(Stage::Closure(name, closure))
            }
            Sequence::Flattened(outer, pattern, inner) => {
                self.items(outer)?.then(Stage::Flatten(pattern, inner))
            }
            // This is `iter`. Behind a `&mut` there may be a shared reference, which the loop is free
            // to replace.
            Sequence::Copied(Sequence::Elements(whole)) => {
                let whole = self.plain_value(whole)?;
                let items = self.elements(whole, false)?;
                Items { item: Item::Copied(Box::new(items.item)), ..items }
            }
            Sequence::Copied(inner) => match self.items(inner)? {
                items if items.stages.is_empty() => {
                    Items { item: Item::Copied(Box::new(items.item)), ..items }
                }
                items => items.then(Stage::Copy),
            },
            Sequence::Reversed(inner) => self.items(inner)?.reversed(),
            Sequence::Enumerated(inner) => {
                let items = self.items(inner)?;
                if !items.stages.is_empty() {
                    return Ok(items.then(Stage::Enumerate(self.define(Type::USIZE, 0)?.text)));
                }
                let counter = Item::Counter(Operand::size(0), items.numbers.clone());
                Items { item: Item::Pair(Box::new(counter), Box::new(items.item)), ..items }
            }
            Sequence::Zipped(first, second) => self.items(first)?.zipped(self.items(second)?),
            Sequence::Skipped(inner, count) => {
                let (items, skipped) = (self.items(inner)?, self.count(count)?);
                if !items.stages.is_empty() {
                    return Ok(
                        items.then(Stage::Skip(self.define(Type::USIZE, skipped.text)?.text))
                    );
                }
                let bounds = [
                    format!("{} <= {}", skipped.text, items.last),
                    format!("({} - {})", items.last, skipped.text),
                ];
                items.every([&skipped.text, "1"], bounds, |count| {
                    Some((count - skipped.constant()?).max(0))
                })
            }
            Sequence::Taken(inner, count) => {
                let (items, taken) = (self.items(inner)?, self.count(count)?);
                if !items.stages.is_empty() {
                    return Ok(items.then(Stage::Take(self.define(Type::USIZE, taken.text)?.text)));
                }
                let bounds = [
                    format!("{} > 0", taken.text),
                    format!("min({}, {} - 1)", items.last, taken.text),
                ];
                items.every(["0", "1"], bounds, |count| Some(count.min(taken.constant()?)))
            }
            Sequence::Stepped(inner, step, site) => {
                let (items, step) = (self.items(inner)?, self.count(step)?);
                if !step.is_nonzero() {
                    self.fail_if(format_args!("{} == 0", step.text), "the step is 0", None, site);
                }
                let bounds = ["true".into(), format!("({} / {})", items.last, step.text)];
                let count = |count: i128| {
                    step.constant().filter(|&step| step > 0).map(|step| (count + step - 1) / step)
                };
                items.every(["0", &step.text], bounds, count)
            }
        })
    }
}

pub(super) fn counting(start: Operand, end: Operand, is_inclusive: bool) -> Flow<Items> {
    let (Some(starts), Some(ends)) = (start.range(), end.range()) else {
        return unsupported(format_args!("count in {}", start.kind));
    };
    let (left_out, comparison) = if is_inclusive { (0, "<=") } else { (1, "<") };
    let below = (!is_inclusive).then(|| end.text.clone());
    let is_near = end.facts.is_near && starts.0 >= 0;
    let facts = Facts {
        is_near,
        below: below.clone(),
        ..Facts::within((starts.0, (ends.1 - left_out).max(starts.0)))
    };
    let most = (ends.1 - left_out - starts.0).max(0);
    Ok(Items {
        any: format!("({} {comparison} {})", start.text, end.text),
        last: format!("(u64({}) - u64({}) - {left_out})", end.text, start.text),
        count: start
            .constant()
            .zip(end.constant())
            .map(|(start, end)| (end - start + 1 - left_out).max(0)),
        numbers: Facts {
            is_near,
            below: below.filter(|_| starts.0 >= 0),
            ..Facts::within((0, most))
        },
        item: Item::Counter(start, facts),
        stages: Vec::new(),
    })
}
