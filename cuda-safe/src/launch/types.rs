//! Checks the types of arguments against a kernel's parameters, as far as both types are known.

use std::any::{TypeId, type_name};

use crate::driver::sys::CUdeviceptr;
use crate::error::{ensure, error};
use crate::{Error, Result};

/// A kind of number, or of a few floats side by side: a complex number, an array or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Number {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// A struct, `void`, or anything else that is not compared.
    Other,
}

/// A set of kinds of arguments: a bit for each [`Number`], and another for a pointer to it.
type Kinds = u32;
const FIRST_POINTER: Kinds = 1 << 16;

impl Number {
    #[rustfmt::skip]
    const ALL: [Self; 13] = [
        Self::I8, Self::U8, Self::I16, Self::U16, Self::I32, Self::U32, Self::I64, Self::U64,
        Self::F16, Self::Bf16, Self::F32, Self::F64, Self::Other,
    ];

    #[inline]
    fn bit(self, pointer: bool) -> Kinds {
        (if pointer { FIRST_POINTER } else { 1 }) << self as u32
    }

    /// The kind of the Rust type `T`. The compiler folds the call to a constant.
    #[inline(always)]
    fn of<T: 'static>() -> Self {
        // Floats are matched by type name, which needs no feature of this crate and works with any
        // version of `half` and `num-complex`.
        let name = type_name::<T>();
        macro_rules! find {
            ($($integer:ident: $($rust:ty),+;)+ @floats $($float:ident: $path:literal;)+) => {
                $(if $(TypeId::of::<T>() == TypeId::of::<$rust>())||+ { return Self::$integer; })+
                $(if name == $path
                    || name == concat!("num_complex::Complex<", $path, ">")
                    || name.starts_with(concat!("[", $path, ";"))
                {
                    return Self::$float;
                })+
            };
        }
        find! {
            I8: i8;
            U8: u8, bool;
            I16: i16;
            U16: u16;
            I32: i32;
            U32: u32;
            I64: i64, isize;
            U64: u64, usize;
            @floats
            F32: "f32";
            F64: "f64";
            F16: "half::binary16::f16";
            Bf16: "half::bfloat::bf16";
        }
        Self::Other
    }

    fn is_integer(self) -> bool {
        self as u32 <= Self::U64 as u32
    }

    fn size(self) -> Option<usize> {
        match self {
            Self::I8 | Self::U8 => Some(1),
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => Some(2),
            Self::I32 | Self::U32 | Self::F32 => Some(4),
            Self::I64 | Self::U64 | Self::F64 => Some(8),
            Self::Other => None,
        }
    }
}

/// A C++ type that is not a pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CppType {
    Number(Number),
    /// Plain `char`, which is a byte of either sign.
    Char,
    Bool,
    /// A vector or a complex number.
    Several(Number),
}

impl CppType {
    fn new(name: &str) -> Self {
        use Number::*;
        let has = |word| name.split_whitespace().any(|other| other == word);
        let integer =
            |signed, unsigned| Self::Number(if has("unsigned") { unsigned } else { signed });
        let ignored = |word: &&str| ["const", "volatile", "signed", "unsigned"].contains(word);
        match name.split_whitespace().filter(|word| !ignored(word)).collect::<Vec<_>>()[..] {
            ["bool"] => Self::Bool,
            ["char"] if !has("signed") && !has("unsigned") => Self::Char,
            ["char"] => integer(I8, U8),
            ["short"] => integer(I16, U16),
            ["int"] => integer(I32, U32),
            ["long"] if cfg!(windows) => integer(I32, U32),
            ["long"] | ["long", "long"] => integer(I64, U64),
            ["__half"] => Self::Number(F16),
            ["__nv_bfloat16"] => Self::Number(Bf16),
            ["float"] => Self::Number(F32),
            ["double"] => Self::Number(F64),
            [name] => match name.rsplit("::").next().unwrap_or(name) {
                "__half2" => Self::Several(F16),
                "__nv_bfloat162" => Self::Several(Bf16),
                "float2" | "float3" | "float4" | "complex<float>" => Self::Several(F32),
                "double2" | "double3" | "double4" | "complex<double>" => Self::Several(F64),
                _ => Self::Number(Other),
            },
            _ => Self::Number(Other),
        }
    }

    /// The type as a single number, or `Other` for a vector or a complex number.
    fn number(self) -> Number {
        match self {
            Self::Number(number) => number,
            Self::Char | Self::Bool => Number::U8,
            Self::Several(_) => Number::Other,
        }
    }

    /// Whether an argument of the kind `given` is plausibly meant for this type.
    fn accepts(self, given: Number) -> bool {
        let wanted = self.number();
        // Signed and unsigned integers of one size are interchangeable. So are a 16-bit float and
        // an integer that holds its bits, since neither language has always had such a float type.
        let is_bits =
            |a: Number, b: Number| a.is_integer() && (b.is_integer() || b.size() == Some(2));
        match self {
            _ if given == Number::Other => true,
            Self::Several(element) => given == element || given.is_integer(),
            _ if wanted == Number::Other || given == wanted => true,
            _ => {
                given.size() == wanted.size() && (is_bits(given, wanted) || is_bits(wanted, given))
            }
        }
    }

    /// The kinds of integer that can hold values outside this type's range, and the mask of the
    /// bits that are set in such a value.
    fn range(self) -> (Kinds, u64) {
        let others = Number::ALL.into_iter().filter(|other| other.is_integer());
        match self {
            Self::Bool => (others.map(|other| other.bit(false)).sum(), !1),
            Self::Number(own) if own.is_integer() => (
                others.filter(|&other| other != own).map(|other| other.bit(false)).sum(),
                own.size().map_or(0, |size| 1 << (8 * size - 1)),
            ),
            _ => (0, 0),
        }
    }
}

/// The Rust type of a value, or of the elements behind a pointer.
#[derive(Clone, Copy, Debug)]
pub(super) struct RustType {
    /// The single bit of [`Kinds`] that encodes its [`Number`] and whether it is a pointer.
    bit: Kinds,
    name: fn() -> &'static str,
}

impl RustType {
    #[inline]
    pub(super) fn of<T: 'static>() -> Self {
        Self { bit: Number::of::<T>().bit(false), name: type_name::<T> }
    }

    fn describe(self) -> String {
        format!("{}{}", if self.bit >= FIRST_POINTER { "a buffer of " } else { "" }, (self.name)())
    }
}

/// What a span passes to a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub(super) address: CUdeviceptr,
    pub(super) rust: RustType,
}

impl Pointer {
    #[inline]
    pub(crate) fn to<T: 'static>(address: CUdeviceptr) -> Self {
        Self { address, rust: RustType { bit: Number::of::<T>().bit(true), name: type_name::<T> } }
    }

    #[inline]
    pub(crate) fn cast<T: 'static>(self) -> Self {
        Self::to::<T>(self.address)
    }

    #[inline]
    pub(crate) fn moved_by(self, bytes: usize) -> Self {
        Self { address: self.address + bytes as u64, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Argument {
    /// The argument's bytes if they fit in a word. Otherwise, the index in `Args::words` where they
    /// start.
    pub(super) value: u64,
    pub(super) size: usize,
    pub(super) rust: RustType,
}

/// What is known of one parameter of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    size: Option<usize>,
    /// The kinds of argument that are accepted with any value.
    accepted: Kinds,
    /// The kinds of argument that are accepted if their value has no bit of `out_of_range` set.
    accepted_in_range: Kinds,
    out_of_range: u64,
    cpp: Option<String>,
}

impl Parameter {
    /// Describes a parameter by its size and its demangled type, either of which may be unknown.
    pub(crate) fn new(size: Option<usize>, cpp: Option<&str>) -> Self {
        let target = cpp.and_then(|cpp| cpp.rsplit_once('*')).and_then(|(target, after)| {
            after.chars().all(|c| c.is_alphabetic() || " _".contains(c)).then_some(target)
        });
        let wanted = CppType::new(target.or(cpp).unwrap_or_default());
        let (own_size, (limited, out_of_range)) = match target {
            Some(_) => (Some(size_of::<CUdeviceptr>()), (0, 0)),
            None => (wanted.number().size(), wanted.range()),
        };
        let kinds = |pointer: bool| {
            let passes = |given: &Number| match (pointer, target.is_some()) {
                (false, true) => *given == Number::Other,
                (true, false) => wanted == CppType::Number(Number::Other),
                _ => wanted.accepts(*given),
            };
            Number::ALL.into_iter().filter(passes).map(|given| given.bit(pointer)).sum::<Kinds>()
        };
        let kinds = kinds(false) | kinds(true);
        Self {
            size: size.or(own_size),
            accepted: kinds & !limited,
            accepted_in_range: kinds & limited,
            out_of_range,
            cpp: cpp.map(Into::into),
        }
    }

    #[inline]
    fn accepts(&self, argument: &Argument) -> bool {
        let is_in_range = || {
            self.accepted_in_range & argument.rust.bit != 0
                && u64::from_le(argument.value) & self.out_of_range == 0
        };
        (self.accepted & argument.rust.bit != 0 || is_in_range())
            && self.size.is_none_or(|size| size == argument.size)
    }
}

#[inline(always)]
pub(super) fn check(arguments: &[Argument], parameters: &[Parameter]) -> Result<()> {
    ensure!(
        arguments.len() == parameters.len(),
        InvalidArgument,
        "there are {} arguments, but the kernel takes {}",
        arguments.len(),
        parameters.len()
    );
    match arguments.iter().zip(parameters).position(|(argument, wanted)| !wanted.accepts(argument))
    {
        Some(index) => Err(mismatch(index + 1, &arguments[index], &parameters[index])),
        None => Ok(()),
    }
}

#[cold]
fn mismatch(position: usize, argument: &Argument, wanted: &Parameter) -> Error {
    let (rust, cpp) = (argument.rust.describe(), wanted.cpp.as_deref().unwrap_or_default());
    match wanted.size {
        Some(size) if size != argument.size => error!(
            InvalidArgument,
            "argument {position} is {} bytes ({rust}), but the kernel takes {size}{}",
            argument.size,
            if cpp.is_empty() { String::new() } else { format!(" ({cpp})") }
        ),
        _ if wanted.accepted_in_range & argument.rust.bit != 0 => {
            let (bits, unused) = (u64::from_le(argument.value), 64 - 8 * argument.size);
            let value = match rust.starts_with('i') {
                true => i128::from((bits << unused) as i64 >> unused),
                false => i128::from(bits),
            };
            error!(
                InvalidArgument,
                "argument {position} is {value} ({rust}), but the kernel takes {cpp}, which cannot \
                 hold that"
            )
        }
        _ => error!(InvalidArgument, "argument {position} is {rust}, but the kernel takes {cpp}"),
    }
}
