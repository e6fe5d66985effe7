//! The untyped core: memory, views of it, and the graphs of expressions over those.

mod aliases;
mod call;
mod callee;
mod intervals;
mod memo;
mod node;
mod remap;
mod spares;
mod storage;
mod term;
mod view;

pub(crate) use self::call::{Body, Call, Column, Piece};
#[cfg(feature = "device")]
pub(crate) use self::call::{Failure, Translated};
pub(crate) use self::callee::{Callee, Code};
pub(crate) use self::node::{Input, Node, Op, Reducer, Requirement, Sink};
pub(crate) use self::remap::Lookup;
pub(crate) use self::storage::Claim;
pub use self::term::check_same_context;
pub(crate) use self::term::{Parameter, Reduction, Term};
pub(crate) use self::view::View;
