//! The syntax tree, which borrows its names from the text.

use super::{Target, Type};
use std::collections::HashMap;

/// One compiled source file. A linked module has several.
#[derive(Debug, Default)]
pub(crate) struct Unit<'a> {
    pub(crate) line: u32,
    pub(crate) target: Target,
    pub(crate) files: HashMap<u32, &'a str>,
    pub(crate) variables: Vec<Variable<'a>>,
    pub(crate) functions: Vec<Function<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    Internal,
    Visible,
    Weak,
    Extern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Generic,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl Space {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Param,
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Variable<'a> {
    pub(crate) line: u32,
    pub(crate) name: &'a str,
    pub(crate) linkage: Linkage,
    pub(crate) space: Space,
    pub(crate) managed: bool,
    pub(crate) element: Type,
    pub(crate) align: usize,
    pub(crate) size: usize,
    pub(crate) initial: Vec<Initial<'a>>,
}

/// One element of an initialiser.
#[derive(Debug)]
pub(crate) enum Initial<'a> {
    Literal(Literal),
    /// The address of `name` plus `offset`, shifted right by `shift` bits.
    Address {
        name: &'a str,
        offset: i64,
        shift: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Literal {
    Integer(u64),
    F32(u32),
    F64(u64),
}

impl Literal {
    /// The literal's bits as an operand of type `ty`.
    pub(crate) fn bits(self, ty: Type) -> u64 {
        match (self, ty) {
            (Self::Integer(n), Type::Pred) => (n != 0).into(),
            (Self::Integer(n), Type::F32) => (n as i64 as f32).to_bits().into(),
            (Self::Integer(n), Type::F64) => (n as i64 as f64).to_bits(),
            (Self::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::F64(bits), _) if ty.bits() == 32 => {
                (f64::from_bits(bits) as f32).to_bits().into()
            }
            (Self::F32(bits), _) => bits.into(),
            (Self::Integer(bits) | Self::F64(bits), _) => bits,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Function<'a> {
    pub(crate) line: u32,
    pub(crate) name: &'a str,
    pub(crate) linkage: Linkage,
    pub(crate) is_kernel: bool,
    pub(crate) results: Vec<Variable<'a>>,
    pub(crate) parameters: Vec<Variable<'a>>,
    pub(crate) max_threads: Option<u32>,
    pub(crate) required_block: Option<[u32; 3]>,
    /// Whether the kernel's blocks must be launched in clusters.
    pub(crate) needs_clusters: bool,
    pub(crate) body: Vec<Statement<'a>>,
}

#[derive(Debug)]
pub(crate) enum Statement<'a> {
    OpenScope,
    CloseScope,
    /// One register, or `count` of them named `name0`, `name1` and so on.
    Registers {
        name: &'a str,
        count: Option<u32>,
        ty: Type,
    },
    Variable(Variable<'a>),
    Label(&'a str),
    BranchTargets {
        name: &'a str,
        labels: Vec<&'a str>,
    },
    Instruction(Instruction<'a>),
}

#[derive(Debug)]
pub(crate) struct Instruction<'a> {
    pub(crate) line: u32,
    /// The file number and line of the `.loc` in force.
    pub(crate) source: Option<(u32, u32)>,
    pub(crate) guard: Option<Operand<'a>>,
    pub(crate) opcode: &'a str,
    pub(crate) modifiers: Vec<&'a str>,
    pub(crate) operands: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub(crate) enum Operand<'a> {
    Literal(Literal),
    /// A register, variable, function or label, as in `%r1`, `%tid.x` or `table+8`.
    Name {
        name: &'a str,
        component: Option<&'a str>,
        offset: i64,
    },
    /// `!p`
    Not(Box<Operand<'a>>),
    /// `d|p`
    Pair(Box<[Operand<'a>; 2]>),
    /// `[a]`, or `[texture, {x, y}]`
    Address(Vec<Operand<'a>>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`
    List(Vec<Operand<'a>>),
}
