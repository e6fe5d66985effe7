//! A function's syntax tree, as the attribute records it. A `usize` in the tree is an index into
//! one of the lists of the function's [`Definition`](super::twin::Definition), or the number of a
//! variable or a label.

#![allow(missing_docs, reason = "each is named for the Rust that it stands for")]

/// Where an operation stands in the user's file.
pub(super) type Site = &'static std::panic::Location<'static>;
type Inner = &'static Syntax;

#[derive(Debug)]
pub struct Source {
    pub name: &'static str,
    pub parameters: &'static [Pattern],
    /// Whether it takes `&mut self`.
    pub changes_receiver: bool,
    pub variables: usize,
    /// The parameters and the body of each closure.
    pub closures: &'static [(&'static [Pattern], Syntax)],
    pub body: Syntax,
}

/// An expression or a statement. A shared borrow is left out, and `while` is written as a `loop`.
#[derive(Debug)]
pub enum Syntax {
    Constant(usize),
    Variable(usize),
    /// `_` to the left of `=`.
    Ignored,
    Tuple(&'static [Syntax]),
    Array(&'static [Syntax]),
    /// `[element; N]`, with the type of the array.
    Repeat(Inner, usize),
    /// Its type, its fields, and what follows `..`.
    Struct(usize, &'static [(&'static str, Syntax)], Option<Inner>),
    Field(Inner, &'static str),
    Index(Inner, Inner, Site),
    Subslice {
        whole: Inner,
        start: Option<Inner>,
        end: Option<Inner>,
        is_inclusive: bool,
        site: Site,
    },
    Deref(Inner),
    BorrowMut(Inner),
    Cast(Inner, usize),
    /// An operator, by the name of its method, such as `add`.
    Operator {
        name: &'static str,
        callee: usize,
        operands: &'static [Syntax],
        site: Site,
    },
    Logic {
        is_and: bool,
        left: Inner,
        right: Inner,
    },
    Assign(Inner, Inner),
    /// Swaps the referents of two `&mut`.
    Swap(Inner, Inner),
    /// Stores a value behind a `&mut`, and gives the old one.
    Replace(Inner, Inner),
    /// A compound assignment such as `+=`, by the name of the plain operator.
    Update {
        name: &'static str,
        callee: usize,
        target: Inner,
        value: Inner,
        site: Site,
    },
    Call {
        name: &'static str,
        callee: usize,
        result: usize,
        has_receiver: bool,
        arguments: &'static [Syntax],
        site: Site,
    },
    /// A closure, as the last argument of a call.
    Closure(usize),
    /// A call of a closure.
    Invoke(usize, &'static [Syntax]),
    /// A method that uses up an iterator. `first` is the start of a `fold`, which alone has no
    /// listed type for its `result`.
    Consume {
        name: &'static str,
        items: Sequence,
        first: Option<Inner>,
        closure: Option<usize>,
        result: Option<usize>,
    },
    /// `Some` of a value.
    Present(Inner),
    Expect(Inner, &'static str, Site),
    Let(Pattern, Option<Inner>),
    /// A `let` in a condition.
    Matches(Pattern, Inner),
    Block(&'static [Syntax], Option<Inner>),
    Labelled(usize, Inner),
    If(Inner, Inner, Option<Inner>),
    /// Each arm has a pattern, a guard and a value.
    Match(Inner, &'static [(Pattern, Option<Inner>, Syntax)]),
    Loop(usize, Inner),
    For(usize, Pattern, Sequence, Inner),
    Break(usize, Option<Inner>),
    Continue(usize),
    Return(Option<Inner>),
    Assert(Inner, &'static str, Site),
    Panic(&'static str, Site),
}

impl Syntax {
    /// Whether evaluating it may change a variable. This errs on the side of yes.
    pub(super) fn may_write(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Variable(_) => false,
            Self::Field(inner, _) | Self::Deref(inner) | Self::Cast(inner, _) => inner.may_write(),
            Self::Index(whole, index, _) => whole.may_write() || index.may_write(),
            Self::Operator { operands, .. } => operands.iter().any(Self::may_write),
            _ => true,
        }
    }
}

#[derive(Debug)]
pub enum Pattern {
    Ignored,
    /// The variable, whether it is `mut`, and what follows `@`.
    Bind(usize, bool, &'static Pattern),
    /// Its ends, which are constants, and whether it includes the second.
    Range(Option<usize>, Option<usize>, bool),
    Either(&'static [Pattern]),
    Deref(&'static Pattern),
    /// A pattern with a declared type.
    Typed(usize, &'static Pattern),
    /// The members of a tuple, an array or a slice before `..`. If it has one, also the pattern for
    /// what `..` stands for, and the members after it.
    Ends(&'static [Pattern], Option<(&'static Pattern, &'static [Pattern])>),
    /// `Some`, with the pattern of its parentheses as for a tuple.
    Present(&'static Pattern),
    Absent,
    Fields(&'static [(&'static str, Pattern)]),
}

/// What a `for` loops over.
#[derive(Debug)]
pub enum Sequence {
    /// Its ends, and whether it includes the second.
    Range(Inner, Option<Inner>, bool),
    Elements(Inner),
    /// The slices that a method such as `windows` or `chunks` gives.
    Parts {
        name: &'static str,
        whole: Inner,
        size: Inner,
        site: Site,
    },
    /// An adaptor by its name, with its closure.
    Adapted(&'static Sequence, &'static str, usize),
    /// `flat_map`, with its closure's parameter and the sequence that the closure gives.
    Flattened(&'static Sequence, &'static Pattern, &'static Sequence),
    Copied(&'static Sequence),
    Reversed(&'static Sequence),
    Enumerated(&'static Sequence),
    Zipped(&'static Sequence, &'static Sequence),
    Skipped(&'static Sequence, Inner),
    Taken(&'static Sequence, Inner),
    Stepped(&'static Sequence, Inner, Site),
}
