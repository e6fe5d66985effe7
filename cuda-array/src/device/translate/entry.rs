//! The entry function that a kernel calls. It builds the parameters from its terms, and stores the
//! result.

use std::fmt::Write;
use std::sync::Arc;

use cuda_safe::{Error, Result};

use super::{Body, Flow, MAX_COPIED_BYTES, Operand, Program, RUST, Stop};
use crate::DType;
use crate::device::Border;
use crate::device::arguments::{Form, Sizes, alignment};
use crate::device::twin::Definition;
use crate::device::types::{Pass, Type};
use crate::graph::{self, Call, Column, Translated};
use crate::layout::Shape;

/// With more statements than this, one point keeps a thread busy.
const MAX_LIGHT: usize = 200;
/// The stack size of the translating thread. It is enough for the deepest syntax in the deepest
/// calls, which the calling thread's stack may not be.
const STACK_BYTES: usize = 256 << 20;

pub(in crate::device) struct Entry {
    /// One version for any views, and one for views that are [near](Self::call).
    calls: [Arc<Call>; 2],
    reach: i128,
}

impl Entry {
    /// Picks the version for these sizes. Views are *near* if each has elements and can be indexed with 32 bits, and
    /// no offset in a window reaches past a whole axis. Folding an index back into the array then
    /// takes no branch.
    pub(in crate::device) fn call(&self, sizes: Sizes) -> &Arc<Call> {
        let is_near = sizes.largest_view < 1 << 29
            && !sizes.has_empty_view
            && sizes.shortest_window.is_none_or(|size| size as i128 > self.reach);
        &self.calls[usize::from(is_near)]
    }
}

/// Translates a function, or the identity function if `define` is `None`. If `by_numbers`, each
/// number of the result is a column of its own.
pub(in crate::device) fn entry(
    define: Option<fn() -> Definition>,
    forms: &[Form],
    result: &Type,
    by_numbers: bool,
) -> Result<Entry> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let work = thread.spawn_scoped(scope, || translated(define, forms, result, by_numbers));
        work.map_err(|error| Error::from(error).during("starting a thread"))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn translated(
    define: Option<fn() -> Definition>,
    forms: &[Form],
    result: &Type,
    by_numbers: bool,
) -> Result<Entry> {
    let mut program = Program { headers: vec![&RUST], ..Program::default() };
    program.cpp(result)?;
    let mut columns = result.columns();
    if by_numbers {
        let numbers = |column: &Column| {
            vec![Column { dtype: column.dtype, inner: Shape::new() }; column.len()]
        };
        columns = columns.iter().flat_map(numbers).collect();
    }
    let mut entry =
        Parameters { body: Body::new(&mut program, None), list: Vec::new(), collector: None };
    if let Err(Stop::Refused(error)) = entry.run(define, forms, result, by_numbers) {
        return Err(error);
    }
    let Parameters {
        body: Body { declarations, code, statements, deferred, .. },
        mut list,
        collector,
    } = entry;
    list.extend(collector);
    list.extend(
        columns
            .iter()
            .enumerate()
            .map(|(place, column)| format!("decltype(widen({}()))* r{place}", column.dtype.cpp())),
    );
    let is_later_pass = forms
        .iter()
        .any(|form| matches!(form, Form::Accumulator(sums, _) if sums.pass.is_repeat()));
    if is_later_pass {
        program.failures.clear();
    }
    let (list, is_exact, is_repeated) =
        (list.join(", "), deferred == 0, deferred > 0 && !is_later_pass);
    let again =
        if is_repeated { "if (run.has_failed) attempt<true>(run = {}, x...);\n" } else { "" };
    let _ = writeln!(
        program.text,
        "template <bool EXACT> DEVICE bool attempt(rust::Run& run{}{list}) {{\n{declarations}{code}return true;\n}}\n\
         template <class... X> DEVICE Failure entry(X&&... x) {{\n\
         rust::Run run = {{}};\nattempt<{is_exact}>(run, x...);\n{again}return run.failure;\n}}",
        if list.is_empty() { "" } else { ", " },
    );

    let name = define.map_or("join", |define| define().source.name).trim_start_matches("r#");
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let call = |near: &str| {
        let translated = Translated {
            name: name.clone(),
            source: format!(
                "typedef {near} Near;\ntypedef Unsigned<Near> Place;\n{}",
                program.text
            ),
            headers: program.headers.clone(),
            failures: program.failures.clone(),
            is_heavy: program.is_heavy || program.has_loops || statements > MAX_LIGHT,
            has_loops: program.has_loops,
        };
        Call::new(graph::Body::Rust(translated), columns.clone())
    };
    Ok(Entry { calls: [call("i64"), call("i32")], reach: program.reach })
}

/// An entry, while it is being written.
struct Parameters<'a> {
    body: Body<'a>,
    list: Vec<String>,
    collector: Option<String>,
}

impl Parameters<'_> {
    fn run(
        &mut self,
        define: Option<fn() -> Definition>,
        forms: &[Form],
        kind: &Type,
        by_numbers: bool,
    ) -> Flow<()> {
        let arguments = forms.iter().map(|form| self.argument(form)).collect::<Result<Vec<_>>>()?;
        let result = match define {
            Some(define) => self.body.call(define, arguments.clone())?,
            None => arguments[0].clone(),
        };
        for argument in &arguments {
            if matches!(&argument.kind, Type::Pointer(to) if matches!(**to, Type::Accumulator(sums, _) if sums.pass == Pass::Range))
            {
                self.body.line(format_args!("{}.to->report_range();", argument.text));
                return Ok(());
            }
        }
        if self.collector.is_some() {
            return Ok(());
        }
        let (result, columns) = (self.body.coerced(result, kind)?, kind.columns());
        let mut firsts = vec![0];
        columns.iter().for_each(|column| firsts.push(firsts[firsts.len() - 1] + column.len()));
        for (place, column) in columns.iter().enumerate().filter(|_| by_numbers) {
            let _ = writeln!(
                self.body.declarations,
                "decltype(widen({}())) n{place}[{}];",
                column.dtype.cpp(),
                column.len().max(1)
            );
        }
        let target = if by_numbers { 'n' } else { 'r' };
        self.body.each_number(kind, &result.text, "0", &mut 0, &|number, _, column, place| {
            format!("{target}{column}[{place}] = widen({number});")
        });
        for (place, column) in columns.iter().enumerate().filter(|_| by_numbers) {
            (0..column.len()).for_each(|element| {
                self.body.line(format_args!("*r{} = n{place}[{element}];", firsts[place] + element))
            });
        }
        Ok(())
    }

    /// Adds a parameter of this C++ type, and returns its name.
    fn take(&mut self, cpp: impl std::fmt::Display) -> String {
        let name = format!("a{}", self.list.len());
        self.list.push(format!("const {cpp}& {name}"));
        name
    }

    fn take_table(&mut self, dtype: DType) -> String {
        format!("{}.first", self.take(format_args!("Table<{}>", dtype.cpp())))
    }

    /// Builds a value from the next parameters. `are_tables` is as in [`Form::Value`].
    fn value(&mut self, kind: &Type, are_tables: &[bool]) -> Result<Operand> {
        let mut columns = Vec::new();
        for (place, column) in kind.columns().iter().enumerate() {
            let cpp = column.dtype.cpp();
            if are_tables.get(place) == Some(&true) {
                columns.push((self.take_table(column.dtype), self.take("i64")));
                continue;
            }
            let numbers = (0..column.len()).map(|_| {
                format!("narrow<{cpp}>({})", self.take(format_args!("decltype(widen({cpp}()))")))
            });
            let (numbers, name) = (Vec::from_iter(numbers), self.body.program.name('n'));
            self.body.line(format_args!(
                "const {cpp} {name}[{}] = {{{}}};",
                column.len().max(1),
                numbers.join(", ")
            ));
            columns.push((name, "0".into()));
        }
        self.body.loaded(kind, &columns, are_tables == [true])
    }

    /// Builds an array from the next `count` parameters, whose values fit the type `fitting`.
    fn sizes(&mut self, count: usize, cpp: &str, fitting: &str) -> String {
        format!(
            "{{{{{}}}}}",
            Vec::from_iter((0..count).map(|_| format!("u64({fitting}({}))", self.take(cpp))))
                .join(", ")
        )
    }

    fn argument(&mut self, form: &Form) -> Result<Operand> {
        match *form {
            Form::Value(ref kind, ref are_tables) => self.value(kind, are_tables),
            Form::Lent(ref kind) => {
                let value = self.value(kind, &[])?;
                self.body.pointer_to(value)
            }
            Form::View { ref element, rank, border, has_start } => {
                let tables = Vec::from_iter(
                    element.columns().iter().map(|column| self.take_table(column.dtype)),
                );
                let (start, shape) =
                    (has_start.then(|| self.take("i64")), self.sizes(rank, "u64", "Place"));
                let position = self.sizes(if border.is_some() { rank } else { 0 }, "i64", "Place");
                let outside = match border {
                    Some(Border::Constant(())) => self.value(element, &[])?.text,
                    _ => "false".into(),
                };
                let text = format!(
                    "{{{{(const u8*){}}}, {shape}, {position}, {outside}}}",
                    tables.join(", (const u8*)")
                );
                let view =
                    self.body.define(Type::View(Box::new(element.clone()), rank, border), text)?;
                if let Some(start) = start {
                    self.body.advance(&view.text, element, &start);
                }
                self.body.line(format_args!(
                    "rust::make_readable<Place, sizeof(Place) == 8>({});",
                    view.text
                ));
                Ok(view)
            }
            Form::Accumulator(sums, rank) => {
                self.body.program.cpp(&Type::Number(sums.dtype))?;
                self.body.program.is_heavy = true;
                let (kind, shape) = (Type::Accumulator(sums, rank), self.sizes(rank, "u64", "u64"));
                self.collector = Some(format!(
                    "const decltype({}::collector)& collector",
                    self.body.program.cpp(&kind)?
                ));
                let accumulator = self.body.define(kind, format_args!("{{collector, {shape}}}"))?;
                let name = &accumulator.text;
                if sums.pass.is_repeat() {
                    let (range, points) = (self.take("Table<u32>"), self.take("u64"));
                    self.body.line(format_args!("{name}.scale = {{{range}, {points}}};"));
                }
                if sums.pass == Pass::Ranks {
                    // No thread then has anything to do, so each ends at its first point.
                    self.body.line(format_args!(
                        "if ({name}.scale.suits_all_cells) asm volatile(\"exit;\");"
                    ));
                } else if sums.pass == Pass::Limbs {
                    let ranks = self.take("Table<u32>");
                    self.body.line(format_args!("{name}.ranks = {ranks}.first;"));
                }
                self.body.pointer_to(Operand { is_fixed: false, ..accumulator })
            }
        }
    }
}

impl Body<'_> {
    /// Emits the statement that `make` returns for each number of a value. `make` gets the number's
    /// C++, its type, its column, and its index in that column, where `place` is the index of the
    /// whole value.
    fn each_number(
        &mut self,
        kind: &Type,
        text: &str,
        place: &str,
        column: &mut usize,
        make: &dyn Fn(&str, &Type, usize, &str) -> String,
    ) {
        match kind {
            Type::Record(fields) => {
                for (number, field) in fields.iter().enumerate() {
                    self.each_number(&field.1, &format!("{text}.m{number}"), place, column, make);
                }
            }
            Type::Array(element, len) => {
                let index = self.program.name('i');
                let unrolling = if *len <= 16 { "#pragma unroll\n" } else { "" };
                self.line(format_args!(
                    "{unrolling}for (int {index} = 0; {index} < {len}; {index}++) {{"
                ));
                self.each_number(
                    element,
                    &format!("{text}.at[{index}]"),
                    &format!("({place} * {len} + {index})"),
                    column,
                    make,
                );
                self.line("}");
            }
            _ => {
                self.line(make(text, kind, *column, place));
                *column += 1;
            }
        }
    }

    /// Loads a value. `places` has the C++ for each column's address, and for the value's index in
    /// that column.
    pub(super) fn loaded(
        &mut self,
        kind: &Type,
        places: &[(String, String)],
        is_in_table: bool,
    ) -> Result<Operand> {
        let (cpp, columns) = (self.program.cpp(kind)?, kind.columns());
        if is_in_table && kind.is_flat() {
            let ((address, place), alignment) = (&places[0], alignment(&columns[0]));
            let element = Operand::fixed(
                format!("rust::at<{cpp}, {alignment}>({address}, {place})"),
                kind.clone(),
            );
            return if kind.size() > MAX_COPIED_BYTES {
                Ok(element)
            } else {
                self.define(element.kind, element.text)
            };
        }
        let value = self.declare(kind.clone())?;
        self.each_number(kind, &value.text, "0", &mut 0, &|number, kind, column, within| {
            let ((address, place), own) = (&places[column], &columns[column]);
            let stored = format!(
                "((const {}*){address})[({place}) * {} + {within}]",
                own.dtype.cpp(),
                own.len()
            );
            match kind {
                Type::Number(DType::Bool) => format!("{number} = widen({stored});"),
                // An array may hold any number, but a `match` has arms only for the variants.
                Type::Enum(dtype, numbers) => {
                    let literal = |&own: &i128| format!("{}({}ull)", dtype.cpp(), own as u64);
                    let tests = Vec::from_iter(
                        numbers.iter().map(|own| format!("{number} == {}", literal(own))),
                    );
                    format!(
                        "{number} = {stored};\nif (!({})) {number} = {};",
                        tests.join(" || "),
                        literal(&numbers[0])
                    )
                }
                _ => format!("{number} = {stored};"),
            }
        });
        Ok(value)
    }
}
