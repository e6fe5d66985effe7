//! The expressions that run a function: at each point, into an accumulator, and as an operator.

use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use cuda_safe::Result;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::arguments::{Arguments, Form, Passed, constant_columns, pass, size_term};
use super::translate::{self, Entry, RUST};
use super::twin::{Callee as Twin, Function};
use super::types::{Pass, Sums, Type};
use super::value::{Terms, Value};
use crate::error::{ensure, invalid};
use crate::graph::{Call, Callee, Node, Op, Piece, Reducer, Sink, Term};
use crate::layout::{Layout, axis_of, checked_len};
use crate::{Axes, DType, Expr, Int, Number};

/// The states of a block's threads must fit its shared memory.
const MAX_STATE_BYTES: usize = 128;
/// As `COLLECTED_ON_CHIP` in `collect.cuh`.
const ON_CHIP_BYTES: usize = 32 << 10;
/// The members of `RangeWord` in `accumulator.cuh`.
const RANGE_WORDS: usize = 3;

/// The key of the translation cache: the address of the function's definition, the forms of its
/// parameters, and whether each number of its result is a column of its own. `None` stands for the
/// identity function.
type Key = (Option<usize>, Vec<Form>, bool);

fn entry(
    function: Option<Twin>,
    forms: Vec<Form>,
    result: &Type,
    by_numbers: bool,
) -> Result<Arc<Entry>> {
    static ENTRIES: LazyLock<RwLock<FxHashMap<Key, Arc<Entry>>>> = LazyLock::new(RwLock::default);
    let define = match function {
        None => None,
        Some(Twin::Rust(define)) => Some(define),
        Some(_) => return Err(invalid!("only a function in Rust can be run")),
    };
    let key = (define.map(|define| define as usize), forms, by_numbers);
    if let Some(entry) = ENTRIES.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
        return Ok(Arc::clone(entry));
    }
    let entry = Arc::new(translate::entry(define, &key.1, result, by_numbers)?);
    Ok(Arc::clone(
        ENTRIES.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(entry),
    ))
}

/// The expressions of `V`, each of which holds the error if there is one.
fn joined<V: Value>(function: Twin, terms: Result<Vec<Term>>) -> V::Exprs {
    let terms = terms.unwrap_or_else(|error| vec![failed(function, error); V::COLUMNS]);
    V::join(&mut Terms(terms.into()))
}

#[cold]
fn failed(function: Twin, error: cuda_safe::Error) -> Term {
    Term::failed(if let Twin::Rust(define) = function {
        error.during(define().source.name)
    } else {
        error
    })
}

impl Arguments {
    fn into_call(self, function: Twin, result: &Type) -> Result<(Arc<Call>, Vec<Term>)> {
        let entry = entry(Some(function), self.forms, result, false)?;
        Ok((Arc::clone(entry.call(self.sizes)), self.terms.into_iter().flatten().collect()))
    }
}

/// The result of `F` at each point of its arguments.
pub fn map<F: Function, R: Value>(arguments: Vec<Passed>) -> R::Exprs {
    let call = Arguments::of(arguments)
        .and_then(|arguments| arguments.into_call(F::CALLEE, &R::describe()));
    joined::<R>(F::CALLEE, call.map(|(call, terms)| call.terms(terms)))
}

/// The sums that `F` adds to its accumulator, which is its parameter number `place`.
pub fn accumulate<F: Function, T: Number>(
    shape: &[usize],
    place: usize,
    arguments: Vec<Passed>,
) -> Expr<T> {
    let sums = Arguments::of(arguments)
        .and_then(|arguments| sums(F::CALLEE, T::DTYPE, shape, place, &arguments));
    Expr::new(sums.unwrap_or_else(|error| failed(F::CALLEE, error)))
}

fn sums(
    function: Twin,
    dtype: DType,
    shape: &[usize],
    place: usize,
    others: &Arguments,
) -> Result<Term> {
    ensure!(place <= others.forms.len(), "there is no such parameter");
    let (points, stream) = Term::common_shape(others.terms.iter().flatten().cloned())?;
    let (len, parts) = (checked_len(shape)?, if dtype.is_complex() { 2 } else { 1 });
    let places = Term::indices(&stream, shape, &Layout::contiguous(shape).strides);
    if points.contains(&0) {
        return Ok(Term::call(
            "op::multiply",
            dtype,
            [places, Term::scalar(DType::I64.nearest(0.0))],
        ));
    }
    // A spare word keeps the target from being empty. The kernel must run even with no bins, so
    // that an index into them fails.
    let words_for = |each| checked_len(&[len, parts, each]).map(|words| words.saturating_add(1));
    let collected = |pass: Pass, words: usize, more: &[Term]| -> Result<Term> {
        let word = Sums { dtype, pass, few_bins: false }.word();
        let few_bins = words <= ON_CHIP_BYTES / word.size();
        let mut arguments = others.clone();
        arguments
            .forms
            .insert(place, Form::Accumulator(Sums { dtype, pass, few_bins }, shape.len()));
        let sizes = shape.iter().copied().map(size_term);
        arguments.terms.insert(place, sizes.chain(more.iter().cloned()).collect());
        let (call, terms) = arguments.into_call(function, &Type::UNIT)?;
        let args = terms
            .into_iter()
            .map(|term| term.node.map(Node::into_argument))
            .collect::<Result<_>>()?;
        let sink = Sink::Collect { few_bins, takes_maximum: pass.takes_maximum() };
        checked_len(&[words])?;
        let node = Node::new(
            Op::Collect { call, sink, points: points.clone() },
            word,
            smallvec![words],
            args,
        );
        Ok(Term { node: Ok(node), stream: Some(stream.clone()) }.table())
    };
    if dtype.epsilon() == 0.0 {
        return Ok(Term::call(
            "op::take",
            dtype,
            [places, collected(Pass::Integers, words_for(1)?, &[])?],
        ));
    }
    // Each pass is given what the earlier ones have found.
    let range = collected(Pass::Range, RANGE_WORDS, &[])?;
    let mut found = vec![range, size_term(checked_len(&points)?)];
    found.push(collected(Pass::Ranks, words_for(1)?, &found)?);
    let limbs_each = dtype.widened().size() / parts / 4 + 1;
    found.push(collected(Pass::Limbs, words_for(limbs_each)?, &found)?);
    let kind = Term::scalar(dtype.nearest(0.0));
    Ok(Term::call(RUST.callee("rust::total"), dtype, [kind, places].into_iter().chain(found)))
}

/// A reduction or a scan by `F`. `make` gets the shape of the values, and returns the operation and
/// the shape of its result.
fn fold<F: Function, V: Value>(
    values: Vec<Passed>,
    identity: V,
    make: impl Fn(&[usize], Callee) -> Result<(Op, SmallVec<[usize; 4]>)>,
) -> V::Exprs {
    let kind = V::describe();
    let folded = || -> Result<Vec<Term>> {
        let value = Form::Value(kind.clone(), vec![false; V::COLUMNS]);
        let call = Arc::clone(
            entry(Some(F::CALLEE), vec![value.clone(); 2], &kind, true)?.call(Default::default()),
        );
        ensure!(
            call.size() <= MAX_STATE_BYTES,
            "its values have {} bytes, which is over {MAX_STATE_BYTES}",
            call.size()
        );
        let values =
            values.into_iter().next().ok_or_else(|| invalid!("there are no values"))?.numbers()?;
        let identities = pass::<V>(Identity(identity), false).numbers()?;
        let (shape, stream) = Term::common_shape(values.iter().cloned())?;
        let mut args = SmallVec::new();
        for (value, identity) in values.into_iter().zip(identities) {
            let value = value.node?.into_argument();
            args.extend([
                if args.is_empty() { value.filling(&shape) } else { value },
                identity.node?,
            ]);
        }
        let number = |(column, result): (u32, &crate::graph::Column)| {
            let (op, shape) =
                make(&shape, Callee::Part(Arc::clone(&call), Piece { column, element: 0 }))?;
            Ok(Term {
                node: Ok(Node::new(op, result.dtype, shape, args.clone()).remembered()),
                stream: Some(stream.clone()),
            })
        };
        let numbers = (0..).zip(&call.results).map(number).collect::<Result<Vec<_>>>()?;
        match kind.columns().iter().all(|column| column.inner.is_empty()) {
            true => Ok(numbers),
            false => {
                Ok(entry(None, vec![value], &kind, false)?.call(Default::default()).terms(numbers))
            }
        }
    };
    joined::<V>(F::CALLEE, folded())
}

/// Any value as an argument.
struct Identity<V>(V);

impl<V: Value> super::Argument<V> for Identity<V> {
    type Element = V;

    fn give(self) -> super::arguments::Given {
        constant_columns(&self.0)
    }
}

/// The one argument in `values`, combined by `F` over `axes`.
pub fn reduce<F: Function, V: Value>(values: Vec<Passed>, identity: V, axes: Axes) -> V::Exprs {
    fold::<F, V>(values, identity, |shape, function| {
        let (set, keep) = (
            axes.set(shape.len()).map_err(|error| error.during(format_args!("shape {shape:?}")))?,
            axes.keep,
        );
        Ok((
            Op::Reduce { name: "reduce", reducer: Reducer::Fold, function, axes: set, keep },
            set.reduced_shape(shape, keep),
        ))
    })
}

/// The running totals by `F` of the one argument in `values`.
pub fn scan<F: Function, V: Value>(
    values: Vec<Passed>,
    identity: V,
    axis: impl Int,
    exclusive: bool,
) -> V::Exprs {
    fold::<F, V>(values, identity, |shape, function| {
        let axis = axis_of(axis, shape.len())
            .map_err(|error| error.during(format_args!("shape {shape:?}")))?;
        Ok((
            Op::Scan { name: "scan", reducer: Reducer::Fold, function, axis, exclusive },
            shape.into(),
        ))
    })
}
