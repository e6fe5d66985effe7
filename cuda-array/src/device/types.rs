//! The types of values on the GPU, at run time.

use std::fmt;

use super::Border;
use crate::DType;
use crate::graph::Column;

/// A type on the GPU. The first four variants are the types of a [`Value`](super::Value). A shared
/// reference has the type of its referent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// `usize` is `u64`, and `isize` is `i64`.
    Number(DType),
    /// The integer that holds an enum, and the numbers of its variants. It never has any other.
    Enum(DType, Vec<i128>),
    /// A struct, an `Option`, or a tuple, whose fields are named by their places.
    Record(Vec<(&'static str, Type)>),
    /// Its element and its length.
    Array(Box<Type>, usize),
    /// `&mut`.
    Pointer(Box<Type>),
    /// A part of an array, or of the one behind a pointer.
    Subslice(Box<Type>),
    /// A slice that is of one of these types, with a number that says which.
    Either(Vec<Type>),
    /// A slice, a grid or a window of this many axes, over arrays in memory.
    View(Box<Type>, usize, Option<Border<()>>),
    /// An accumulator of this many axes.
    Accumulator(Sums, usize),
}

/// What an accumulator does in one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sums {
    pub(super) dtype: DType,
    pub(super) pass: Pass,
    pub(super) few_bins: bool,
}

/// A pass over the points. Floats take the last three passes, as `accumulator.cuh` describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    Integers,
    Range,
    Ranks,
    Limbs,
}

impl Pass {
    pub(super) fn takes_maximum(self) -> bool {
        matches!(self, Self::Range | Self::Ranks)
    }

    /// Whether an earlier pass has called the function at every point, and so has found any
    /// failure.
    pub(super) fn is_repeat(self) -> bool {
        matches!(self, Self::Ranks | Self::Limbs)
    }
}

impl Sums {
    /// The type of what the kernel adds to.
    pub(super) fn word(self) -> DType {
        match self.pass {
            Pass::Limbs => DType::U64,
            Pass::Integers if self.dtype.size() == 8 => DType::U64,
            _ => DType::U32,
        }
    }
}

const PLACES: [&str; 16] =
    ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15"];

/// The name of an `Option`'s flag, which no struct can have.
const IS_SOME: &str = "?";

impl Type {
    pub(super) const BOOL: Self = Self::Number(DType::Bool);
    pub(super) const USIZE: Self = Self::Number(DType::U64);
    pub(super) const UNIT: Self = Self::Record(Vec::new());

    /// `None` if it has too many members.
    pub(super) fn tuple(members: Vec<Self>) -> Option<Self> {
        (members.len() <= PLACES.len())
            .then(|| Self::Record(PLACES.into_iter().zip(members).collect()))
    }

    pub(super) fn option(payload: Self) -> Self {
        Self::Record(vec![(IS_SOME, Self::BOOL), ("0", payload)])
    }

    pub(super) fn is_option(&self) -> bool {
        matches!(self, Self::Record(fields) if fields.first().is_some_and(|flag| flag.0 == IS_SOME))
    }

    /// The enum whose variants have these numbers of this integer type.
    pub fn with_variants(self, numbers: &[i128]) -> Self {
        if let Self::Number(dtype) = self { Self::Enum(dtype, numbers.into()) } else { self }
    }

    /// Whether both are records whose fields have the same names.
    pub(super) fn has_fields_of(&self, other: &Self) -> bool {
        let (Self::Record(own), Self::Record(others)) = (self, other) else { return false };
        own.iter().map(|field| field.0).eq(others.iter().map(|field| field.0))
    }

    /// Whether it is a `&mut`, of a value or of a slice.
    pub(super) fn is_lent(&self) -> bool {
        match self {
            Self::Subslice(whole) => whole.is_lent(),
            Self::Either(cases) => cases.iter().all(Self::is_lent),
            _ => matches!(self, Self::Pointer(_)),
        }
    }

    /// The arrays that hold many such values: one for each field, with more axes for a fixed array.
    pub(super) fn columns(&self) -> Vec<Column> {
        match self {
            Self::Number(dtype) | Self::Enum(dtype, _) => {
                vec![Column { dtype: *dtype, inner: Default::default() }]
            }
            Self::Record(fields) => fields.iter().flat_map(|field| field.1.columns()).collect(),
            Self::Array(element, len) => {
                let mut columns = element.columns();
                columns.iter_mut().for_each(|column| column.inner.insert(0, *len));
                columns
            }
            _ => Vec::new(),
        }
    }

    /// The size in bytes without padding, saturating on overflow.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Number(dtype) | Self::Enum(dtype, _) => dtype.size(),
            Self::Either(cases) => cases.iter().map(Self::size).fold(0, usize::saturating_add),
            Self::Record(fields) => {
                fields.iter().map(|field| field.1.size()).fold(0, usize::saturating_add)
            }
            Self::Array(element, len) => element.size().saturating_mul(*len),
            Self::Subslice(whole) => whole.size(),
            _ => 8,
        }
    }

    /// Whether a value has a single column, and the same layout there as in a variable.
    pub(super) fn is_flat(&self) -> bool {
        match self {
            Self::Number(dtype) => *dtype != DType::Bool,
            Self::Array(element, len) => *len > 0 && element.is_flat(),
            _ => false,
        }
    }

    pub(super) fn has_pointer(&self) -> bool {
        match self {
            Self::Pointer(_) => true,
            Self::Record(fields) => fields.iter().any(|field| field.1.has_pointer()),
            Self::Array(inner, _) | Self::Subslice(inner) => inner.has_pointer(),
            Self::Either(cases) => cases.iter().any(Self::has_pointer),
            _ => false,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(dtype) => dtype.fmt(f),
            Self::Enum(dtype, _) => write!(f, "an enum of {dtype}"),
            Self::Either(_) => write!(f, "a slice"),
            Self::Record(fields) if self.is_option() => write!(f, "Option<{}>", fields[1].1),
            Self::Record(fields) => {
                let fields = Vec::from_iter(fields.iter().map(|field| field.1.to_string()));
                write!(f, "({})", fields.join(", "))
            }
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Pointer(referent) => write!(f, "&mut {referent}"),
            Self::Subslice(whole) => write!(f, "a part of {whole}"),
            Self::View(element, ..) => write!(f, "an array of {element} in memory"),
            Self::Accumulator(sums, _) => write!(f, "an accumulator of {}", sums.dtype),
        }
    }
}
