//! From a function's syntax to CUDA C++.
//!
//! The C++ has one operation per statement, and declares all variables at the start of their
//! function. So it runs in Rust's order, any `goto` is allowed, and no pointer outlives its target.
//! It contains none of the user's names or text. An operation that would panic records the failure
//! in `run`, and returns.
//!
//! An early return would keep a loop that indexes a table from being unrolled. So each function is
//! a template, and unless it is `EXACT` such a check is *deferred*: the check records only that
//! something has failed, and execution continues with some other element until a loop tests for
//! failure. A point that has failed is then run again with `EXACT`, to find where it failed.

mod builtins;
mod control;
mod entry;
mod facts;
mod iterators;
mod loops;
mod merging;
mod options;
mod order;
mod patterns;
mod places;
mod slices;
mod values;

use std::fmt::Write;

use cuda_safe::{Error, Result};
use rustc_hash::FxHashMap;

pub(super) use self::entry::{Entry, entry};
use self::facts::{Facts, Range, full_range};
use super::Border;
use super::syntax::Site;
use super::twin::Definition;
use super::types::Type;
use crate::DType;
use crate::error::{ensure, invalid};
use crate::graph::Failure;
use crate::kernel::{Header, header};

static ACCUMULATOR: Header = header!("accumulator.cuh"; crate::index::LIMBS);
pub(super) static RUST: Header = header!("rust.cuh"; crate::expr::MATH, ACCUMULATOR);
static RUST_COMPLEX: Header = header!("rust_complex.cuh"; RUST);

/// The largest value that a function may hold. A thread has 512 KiB for all its variables.
const MAX_VALUE_BYTES: usize = 64 << 10;
/// A larger value is read from memory where it is used, and not copied first.
const MAX_COPIED_BYTES: usize = 64;
const MAX_CALL_DEPTH: usize = 64;
/// How often a function may be translated again, to find the types of its merged variables.
const MAX_WIDENINGS: usize = 256;
/// A function of more statements than this, with all that it calls, is not inlined.
const MAX_INLINED: usize = 5000;

/// All the C++ for one entry.
#[derive(Default)]
struct Program {
    /// Types, constants and functions, each after what it uses.
    text: String,
    names: usize,
    types: FxHashMap<Type, String>,
    /// By the address of the definition, and the types of the arguments.
    functions: FxHashMap<(usize, Vec<Type>), Instance>,
    /// The functions that are being translated.
    open: Vec<usize>,
    headers: Vec<&'static Header>,
    failures: Vec<Failure>,
    /// How far from its point any window is read.
    reach: i128,
    /// Whether the program reads a table, or is too long to inline.
    is_heavy: bool,
    /// Whether it has a loop that is not unrolled.
    has_loops: bool,
    /// How many float divisions and square roots it has so far. Each has a branch for rare operands.
    branching_operations: usize,
}

/// A function in C++.
#[derive(Clone)]
struct Instance {
    name: String,
    /// `None` if it never returns.
    result: Option<Type>,
    /// Whether the function may return early, and whether it defers a check.
    may_stop: bool,
    defers: bool,
    statements: usize,
}

/// A value, or a place that has one.
#[derive(Clone, Debug)]
struct Operand {
    text: String,
    kind: Type,
    /// Whether `text` has the same value for as long as anything can use it.
    is_fixed: bool,
    facts: Facts,
}

/// Why an expression gives no value.
enum Stop {
    /// Control jumps elsewhere.
    Leaves,
    /// The merged variable of this number needs this type.
    Widens(usize, Type),
    Refused(Error),
}

type Flow<T = Operand> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// An error for code that rustc accepts but the GPU cannot run. The attribute could not reject it,
/// since it cannot see types.
fn unsupported<T>(what: impl std::fmt::Display) -> Flow<T> {
    Err(Stop::Refused(Error::new(
        cuda_safe::ErrorKind::Unsupported,
        format!("the GPU cannot {what}"),
    )))
}

impl Operand {
    fn fixed(text: impl Into<String>, kind: Type) -> Self {
        Self { text: text.into(), kind, is_fixed: true, facts: Facts::default() }
    }

    fn size(value: usize) -> Self {
        Self::fixed(format!("{value}ull"), Type::USIZE)
            .with(Facts::within((value as i128, value as i128)))
    }

    fn with(self, facts: Facts) -> Self {
        Self { facts, ..self }
    }

    fn dtype(&self) -> Option<DType> {
        if let Type::Number(dtype) = self.kind { Some(dtype) } else { None }
    }

    /// An enum as the number of its variant, and anything else as it is.
    fn into_number(self) -> Self {
        let Type::Enum(dtype, numbers) = &self.kind else { return self };
        let all = numbers.iter().copied().min().zip(numbers.iter().copied().max());
        let facts = Facts { range: self.facts.range.or(all), ..Facts::default() };
        Self { kind: Type::Number(*dtype), facts, ..self }
    }

    /// `None` unless it is an integer or a `bool`.
    fn range(&self) -> Option<Range> {
        full_range(self.dtype()?).map(|all| self.facts.range.unwrap_or(all))
    }

    fn constant(&self) -> Option<i128> {
        self.range().filter(|range| range.0 == range.1).map(|range| range.0)
    }
}

impl Program {
    fn name(&mut self, prefix: char) -> String {
        self.names += 1;
        format!("{prefix}_{}", self.names)
    }

    fn include(&mut self, header: &'static Header) {
        self.headers.extend((!self.headers.contains(&header)).then_some(header));
    }

    fn cpp(&mut self, kind: &Type) -> Result<String> {
        let size = kind.size();
        ensure!(
            size <= MAX_VALUE_BYTES,
            "a value of {size} bytes is over the limit of {MAX_VALUE_BYTES}: pass it as a slice"
        );
        Ok(match kind {
            Type::Number(DType::Bool) => "bool".into(),
            Type::Number(dtype) | Type::Enum(dtype, _) => {
                if dtype.is_complex() {
                    self.include(&RUST_COMPLEX);
                }
                dtype.cpp().into()
            }
            Type::Array(element, len) => format!("rust::Array<{}, {len}>", self.cpp(element)?),
            Type::Pointer(referent) => format!("rust::Pointer<{}>", self.cpp(referent)?),
            Type::Subslice(whole) => format!("rust::Subslice<{}>", self.cpp(whole)?),
            Type::Either(cases) => {
                let members = [&Type::Number(DType::U32)].into_iter().chain(cases);
                self.cpp(&Type::Record(members.map(|member| ("", member.clone())).collect()))?
            }
            Type::View(element, rank, border) => {
                let outside =
                    if *border == Some(Border::Constant(())) { element } else { &Type::BOOL };
                format!("rust::View<{}, {rank}, {}>", element.columns().len(), self.cpp(outside)?)
            }
            Type::Accumulator(sums, rank) => {
                let (word, is_maximum) = (sums.word().cpp(), sums.pass.takes_maximum());
                let collector = format!("Collector<{word}, {}, {is_maximum}>", sums.few_bins);
                format!("rust::Sums<{}, {collector}, rust::Array<u64, {rank}>>", sums.dtype.cpp())
            }
            Type::Record(_) if self.types.contains_key(kind) => self.types[kind].clone(),
            Type::Record(fields) => {
                let mut members = String::new();
                for (place, field) in fields.iter().enumerate() {
                    let _ = write!(members, " {} m{place};", self.cpp(&field.1)?);
                }
                let name = self.name('T');
                let _ = writeln!(self.text, "struct {name} {{{members} }};");
                self.types.insert(kind.clone(), name.clone());
                name
            }
        })
    }

    /// The C++ of a function for arguments of these types. Instantiating by type lets an array of
    /// any length stand for a slice.
    fn instance(&mut self, define: fn() -> Definition, kinds: Vec<Type>) -> Result<Instance> {
        let key = (define as usize, kinds);
        if let Some(known) = self.functions.get(&key) {
            return Ok(known.clone());
        }
        let definition = define();
        let source = definition.source;
        ensure!(
            !self.open.contains(&key.0),
            "`{}` calls itself, which the GPU cannot do: write a loop",
            source.name
        );
        ensure!(self.open.len() < MAX_CALL_DEPTH, "calls are nested over {MAX_CALL_DEPTH} deep");
        ensure!(
            source.parameters.len() == key.1.len(),
            "`{}` is given the wrong number of arguments",
            source.name
        );
        self.open.push(key.0);
        let instance = self.translate(&definition, &key.1);
        self.open.pop();
        let is_inner = !self.open.is_empty();
        let instance =
            instance.map_err(|error| if is_inner { error.during(source.name) } else { error })?;
        self.functions.insert(key, instance.clone());
        Ok(instance)
    }

    fn translate(&mut self, definition: &Definition, kinds: &[Type]) -> Result<Instance> {
        let mut widened = FxHashMap::default();
        for _ in 0..MAX_WIDENINGS {
            let body = Body { widened: widened.clone(), ..Body::new(self, Some(definition)) };
            match body.function(kinds) {
                Ok(instance) => return Ok(instance),
                Err(Stop::Widens(number, kind)) => {
                    // The variables after it may now be others, so their types are found anew.
                    widened.retain(|&other, _| other < number);
                    widened.insert(number, kind);
                }
                Err(Stop::Refused(error)) => return Err(error),
                Err(Stop::Leaves) => unreachable!("`function` ends every jump"),
            }
        }
        Err(invalid!("too many variables hold slices of several arrays: use indices into those"))
    }
}

/// The variable in which the branches of an expression store its value. `None` until some branch
/// reaches the end.
type Join = Option<Operand>;

/// One function, while it is being translated.
struct Body<'a> {
    program: &'a mut Program,
    /// `None` for an entry.
    definition: Option<&'a Definition>,
    declarations: String,
    code: String,
    /// `None` for a variable that has not been assigned yet.
    variables: Vec<Option<Operand>>,
    /// For each label that is open, its name in the C++ and the value that leaves it.
    labels: FxHashMap<usize, (String, Join)>,
    result: Join,
    /// The names of the merged variables so far, and by their numbers the types that some of them
    /// are known to need.
    merged: Vec<String>,
    widened: FxHashMap<usize, Type>,
    /// The facts that the branches leading here have established, keyed by the C++ of each value.
    known: Vec<(String, Facts)>,
    /// How many copies of the next statement the enclosing unrolled loops make.
    copies: usize,
    statements: usize,
    may_stop: bool,
    /// How many deferred checks the function has so far, including calls to functions that have
    /// some.
    deferred: usize,
}

impl<'a> Body<'a> {
    fn new(program: &'a mut Program, definition: Option<&'a Definition>) -> Self {
        let variables = vec![None; definition.map_or(0, |definition| definition.source.variables)];
        let (declarations, code, labels, result, known, merged, widened) = Default::default();
        Self {
            program,
            definition,
            declarations,
            code,
            variables,
            labels,
            result,
            merged,
            widened,
            known,
            copies: 1,
            statements: 0,
            may_stop: false,
            deferred: 0,
        }
    }

    fn definition(&self) -> &'a Definition {
        self.definition.expect("an entry has no syntax")
    }

    fn function(mut self, kinds: &[Type]) -> Flow<Instance> {
        let (source, mut parameters) = (self.definition().source, String::from("rust::Run& run"));
        let mut run = || {
            for (pattern, kind) in source.parameters.iter().zip(kinds) {
                let name = self.program.name('v');
                let _ = write!(parameters, ", const {}& {name}", self.program.cpp(kind)?);
                self.bind(pattern, Operand::fixed(name, kind.clone()))?;
            }
            self.leave_function(Some(&source.body))
        };
        if let Err(stop @ (Stop::Widens(..) | Stop::Refused(_))) = run() {
            return Err(stop);
        }
        let Self {
            program, declarations, code, result, may_stop, deferred, mut statements, ..
        } = self;
        let result = result.map(|result| result.kind);
        let (name, cpp) = (program.name('f'), program.cpp(result.as_ref().unwrap_or(&Type::UNIT))?);
        let mut inlining = "DEVICE";
        if statements > MAX_INLINED {
            (inlining, statements, program.is_heavy) = ("__device__ __noinline__", 1, true);
        }
        let _ = writeln!(
            program.text,
            "template <bool EXACT> {inlining} {cpp} {name}({parameters}) {{\n{declarations}{code}return {{}};\n}}"
        );
        Ok(Instance { name, result, may_stop, defers: deferred > 0, statements })
    }

    fn line(&mut self, text: impl std::fmt::Display) {
        let _ = writeln!(self.code, "{text}");
        self.statements += self.copies;
    }

    /// A new variable, which has no value yet.
    fn declare(&mut self, kind: Type) -> Result<Operand> {
        let name = self.program.name('v');
        let _ = writeln!(self.declarations, "{} {name};", self.program.cpp(&kind)?);
        Ok(Operand::fixed(name, kind))
    }

    /// A new variable with the value of `text`.
    fn define(&mut self, kind: Type, text: impl std::fmt::Display) -> Result<Operand> {
        let variable = self.declare(kind)?;
        self.line(format_args!("{} = {text};", variable.text));
        Ok(variable)
    }

    fn unit(&mut self) -> Flow {
        Ok(Operand::fixed(format!("{}{{}}", self.program.cpp(&Type::UNIT)?), Type::UNIT))
    }

    /// A type that the definition lists.
    fn listed_type(&self, place: usize) -> Result<Type> {
        self.definition().types[place]
            .clone()
            .ok_or_else(|| invalid!("a slice or a grid cannot be part of this value"))
    }

    /// Checks a type against the listed one. They differ where rustc has inserted a call that the
    /// attribute could not see.
    fn check_declared(&self, kind: &Type, place: usize) -> Flow<()> {
        let kind = &merging::shared(kind);
        match &self.definition().types[place] {
            Some(declared) if declared != kind => unsupported(format_args!(
                "go through a trait from {kind} to {declared}: name the field, or write a `#[device]` function"
            )),
            _ => Ok(()),
        }
    }

    /// The arguments of `Run::fail`. In `message`, `{0}` and `{1}` stand for the `numbers`.
    fn failure(&mut self, message: &str, numbers: Option<[&str; 2]>, site: Site) -> String {
        let failures = &mut self.program.failures;
        failures.push(Failure {
            location: site,
            message: message.into(),
            verbatim: numbers.is_none(),
        });
        format!("{}, {}", failures.len(), numbers.unwrap_or(["0", "0"]).join(", "))
    }

    fn fail_if(
        &mut self,
        condition: impl std::fmt::Display,
        message: &str,
        numbers: Option<[&str; 2]>,
        site: Site,
    ) {
        let failure = self.failure(message, numbers, site);
        self.line(format_args!("if ({condition}) {{ run.fail<EXACT>({failure}); return {{}}; }}"));
        self.may_stop = true;
    }

    /// Emits a deferred check, which returns only in an `EXACT` run. In any other run, the caller
    /// must record the failure.
    fn fail_later_unless(
        &mut self,
        condition: &str,
        message: &str,
        numbers: Option<[&str; 2]>,
        site: Site,
    ) {
        let failure = self.failure(message, numbers, site);
        self.line(format_args!(
            "if (EXACT && !({condition})) {{ run.fail<EXACT>({failure}); return {{}}; }}"
        ));
        self.deferred += 1;
    }

    /// Emits a return for the case that a deferred check has failed, since a loop over the made-up
    /// values might never end.
    fn stop_if_failed(&mut self) {
        self.line("if (!EXACT && run.has_failed) return {};");
        self.may_stop = true;
    }
}
