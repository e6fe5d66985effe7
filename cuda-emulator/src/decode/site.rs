//! One instruction while it is decoded: its modifiers, and its operands as register slots.

use super::builder::Builder;
use super::names::{self, Symbol};
use crate::device::CLOCK_KHZ;
use crate::machine::{
    Action, Address, Core, Lane, Mask, Registers, Slot, Trap, WARP, Width, scalar, vector, window,
};
use crate::ptx::{Instruction, Operand, Space, Type};
use crate::softfloat::Rounding;
use std::sync::LazyLock;
use std::time::Instant;

/// Why an instruction cannot be decoded. Its name and line are added later.
pub(super) enum Problem {
    /// No assembler would accept the instruction.
    Malformed(String),
    /// No decoder knows the form, which PTX may or may not have.
    Unknown(String),
    /// The instruction is valid PTX that the emulator cannot run.
    Lacking(String),
}

impl<T: Into<String>> From<T> for Problem {
    fn from(message: T) -> Self {
        Self::Malformed(message.into())
    }
}

pub(super) type Decoded<T = ()> = Result<T, Problem>;

pub(super) const UNSUPPORTED: &str = "the emulator does not support this instruction";

pub(super) fn unsupported<T>() -> Decoded<T> {
    Err(Problem::Unknown(UNSUPPORTED.into()))
}

/// A function that a closure can keep and any thread can call.
pub(super) trait Keep: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Keep for T {}

pub(super) struct Site<'a, 'b, 'c> {
    pub(super) builder: &'c mut Builder<'a, 'b>,
    pub(super) opcode: &'a str,
    /// The modifiers that the decoder has not consumed yet. Any that are left over make the
    /// instruction an error.
    modifiers: Vec<&'a str>,
    pub(super) operands: &'a [Operand<'a>],
    operands_used: usize,
}

impl<'a, 'b, 'c> Site<'a, 'b, 'c> {
    pub(super) fn decode(
        builder: &'c mut Builder<'a, 'b>,
        instruction: &'a Instruction<'a>,
        decode: fn(&mut Self) -> Decoded,
    ) -> Decoded {
        let Instruction { opcode, modifiers, operands, guard, .. } = instruction;
        let modifiers = modifiers.clone();
        let mut site = Self { builder, opcode, modifiers, operands, operands_used: 0 };
        if let Some(guard) = guard {
            site.builder.guard = site.value(guard, Type::Pred)?;
        }
        decode(&mut site)?;
        match site.modifiers.first() {
            Some(name) => {
                Err(Problem::Unknown(format!("the emulator does not support `.{name}` here")))
            }
            None if site.operands_used < operands.len() => Err("too many operands".into()),
            None => Ok(()),
        }
    }

    /// The position of the first modifier that `read` recognises.
    pub(super) fn position<T>(&self, read: impl Fn(&str) -> Option<T>) -> Option<usize> {
        self.modifiers.iter().position(|name| read(name).is_some())
    }

    /// Consumes the first modifier that `read` recognises.
    pub(super) fn modifier<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let index = self.position(&read)?;
        read(self.modifiers.remove(index))
    }

    pub(super) fn one_of(&mut self, names: &[&'static str]) -> Option<&'static str> {
        self.modifier(|name| names.iter().copied().find(|&known| known == name))
    }

    pub(super) fn has(&mut self, name: &'static str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub(super) fn require(&mut self, names: &[&'static str]) -> Decoded<&'static str> {
        self.one_of(names).map_or_else(unsupported, Ok)
    }

    pub(super) fn ty(&mut self) -> Decoded<Type> {
        self.modifier(Type::from_name).map_or_else(unsupported, Ok)
    }

    /// An integer type that fits a register of its own.
    pub(super) fn integer_type(&mut self) -> Decoded<Type> {
        let ty = self.ty()?;
        if ty.is_integer() && matches!(ty.bits(), 16..=64) { Ok(ty) } else { unsupported() }
    }

    pub(super) fn space(&mut self) -> Space {
        self.modifier(Space::from_name).unwrap_or(Space::Generic)
    }

    /// The rounding named by `rn`, `rz`, `rm` or `rp` with `suffix` after it.
    pub(super) fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.modifier(|name| match name.strip_suffix(suffix)? {
            "rn" => Some(Rounding::Nearest),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    pub(super) fn operand(&mut self, index: usize) -> Decoded<&'a Operand<'a>> {
        self.operands_used = self.operands_used.max(index + 1);
        self.operands.get(index).ok_or_else(|| "too few operands".into())
    }

    /// An operand as an optional base register and a constant to add to it.
    fn term(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<(Option<Slot>, u64)> {
        let &Operand::Name { name, component, offset } = operand else {
            return match operand {
                Operand::Literal(literal) => Ok((None, literal.bits(ty))),
                Operand::Not(inner) => {
                    let inner = self.value(inner, Type::Pred)?;
                    let negated = self.builder.temporary(Width::Flag);
                    self.logic([negated, inner, inner], |a, _| !a);
                    Ok((Some(negated), 0))
                }
                _ => Err("expected a register, a number or a name".into()),
            };
        };
        let (base, constant) = match self.builder.find(name) {
            Some(_) if component.is_some() => return unsupported(),
            Some(Symbol::Register(_, slots)) => (slots.map(|[low, _]| low), 0),
            Some(symbol) => self.builder.address_of(name, symbol)?,
            None => match names::special(name, component) {
                Some(preset) => (Some(self.builder.preset(preset, Width::of(ty))), 0),
                None => (Some(self.clock(name)?), 0),
            },
        };
        Ok((base, constant.wrapping_add_signed(offset)))
    }

    /// Reads a timer register. Timers follow the host's clock, so a kernel that waits 10 ms takes
    /// 10 ms.
    fn clock(&mut self, name: &str) -> Decoded<Slot> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let (khz, shift, width) = match name {
            "%clock" => (CLOCK_KHZ, 0, Width::Narrow),
            "%clock_hi" => (CLOCK_KHZ, 32, Width::Narrow),
            "%clock64" => (CLOCK_KHZ, 0, Width::Wide),
            "%globaltimer_lo" => (1_000_000, 0, Width::Narrow),
            "%globaltimer_hi" => (1_000_000, 32, Width::Narrow),
            "%globaltimer" => (1_000_000, 0, Width::Wide),
            _ if names::is_lacking(name) => {
                return Err(Problem::Lacking(format!("the emulator does not have `{name}`")));
            }
            _ => return Err(format!("`{name}` is not defined").into()),
        };
        let slot = self.builder.temporary(width);
        self.effect(move |core, mask| {
            let ticks = START.elapsed().as_nanos() * u128::from(khz) / 1_000_000;
            core.registers.set_bits(slot, &[ticks as u64 >> shift; WARP], mask);
            core.polled = true;
            Ok(())
        });
        Ok(slot)
    }

    /// A source operand. A register may be wider than `ty`, as `st` and `cvt` allow.
    pub(super) fn loose_value(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<Slot> {
        let width = Width::of(ty);
        let is_register = self.is_register(operand);
        match self.term(operand, ty)? {
            (None, bits) => Ok(self.builder.constant(bits, width)),
            (Some(slot), 0) if is_register || slot.width == width => fits(slot, ty, true),
            (Some(base), offset) => {
                let sum = self.builder.temporary(width);
                self.scalar(sum, &[base], move |[base, ..]| base.wrapping_add(offset));
                Ok(sum)
            }
        }
    }

    fn is_register(&mut self, operand: &'a Operand<'a>) -> bool {
        match operand {
            Operand::Name { name, .. } => {
                matches!(self.builder.find(name), Some(Symbol::Register(..)))
            }
            _ => false,
        }
    }

    pub(super) fn value(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<Slot> {
        fits(self.loose_value(operand, ty)?, ty, false)
    }

    /// A destination register, which may be wider than `ty`, or the sink `_`.
    pub(super) fn loose_target(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<Slot> {
        match *operand {
            Operand::Name { name: "_", .. } => Ok(self.builder.temporary(Width::of(ty))),
            Operand::Name { name, component: None, offset: 0 } => match self.builder.find(name) {
                Some(Symbol::Register(_, Some([slot, _]))) => fits(slot, ty, true),
                _ => Err(format!("`{name}` is not a register").into()),
            },
            _ => Err("expected a register".into()),
        }
    }

    pub(super) fn target(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<Slot> {
        fits(self.loose_target(operand, ty)?, ty, false)
    }

    /// The two halves of a 128-bit register.
    pub(super) fn halves(&mut self, operand: &'a Operand<'a>) -> Decoded<[Slot; 2]> {
        if let Operand::Name { name, .. } = operand
            && let Some(Symbol::Register(Type::Unsigned(128), Some(slots))) =
                self.builder.find(name)
        {
            return Ok(slots);
        }
        Err("expected a 128-bit register".into())
    }

    pub(super) fn source(&mut self, index: usize, ty: Type) -> Decoded<Slot> {
        let operand = self.operand(index)?;
        self.value(operand, ty)
    }

    pub(super) fn destination(&mut self, ty: Type) -> Decoded<Slot> {
        let operand = self.operand(0)?;
        self.target(operand, ty)
    }

    /// The destination, and the predicate that may follow it after `|`.
    pub(super) fn destinations(&mut self, ty: Type) -> Decoded<(Slot, Option<Slot>)> {
        match self.operand(0)? {
            Operand::Pair(pair) => {
                Ok((self.target(&pair[0], ty)?, Some(self.target(&pair[1], Type::Pred)?)))
            }
            operand => Ok((self.target(operand, ty)?, None)),
        }
    }

    pub(super) fn address(&mut self, index: usize, space: Space) -> Decoded<Address> {
        let Operand::Address(inner) = self.operand(index)? else {
            return Err("expected an address in brackets".into());
        };
        let [inner] = &inner[..] else { return Err("expected one address".into()) };
        let (base, offset) = self.term(inner, Type::U64)?;
        let base = base.unwrap_or(Slot::FALSE);
        let window = match space {
            Space::Shared => Some(window::SHARED),
            Space::Local => Some(window::LOCAL),
            _ => None,
        };
        Ok(Address { base, offset, window })
    }

    /// The slots of the destination and the sources, in order. `None` is no operand.
    pub(super) fn slots(&mut self, types: [Option<Type>; 4]) -> Decoded<[Slot; 4]> {
        let mut slots = [Slot::FALSE; 4];
        for (index, ty) in types.into_iter().enumerate() {
            slots[index] = match ty {
                Some(ty) if index == 0 => self.destination(ty)?,
                Some(ty) => self.source(index, ty)?,
                None => continue,
            };
        }
        Ok(slots)
    }

    pub(super) fn compute(&mut self, f: impl Fn(&mut Registers, Mask) + Keep) {
        self.builder.emit(Action::Compute(Box::new(f)));
    }

    pub(super) fn effect(
        &mut self,
        f: impl Fn(&mut Core<'_, '_>, Mask) -> Result<(), Trap> + Keep,
    ) {
        self.builder.emit(Action::Effect(Box::new(f)));
    }

    /// Emits an operation on whole predicates.
    pub(super) fn logic(&mut self, [d, a, b]: [Slot; 3], f: impl Fn(Mask, Mask) -> Mask + Keep) {
        self.compute(move |registers, mask| {
            registers.set_flag(d, f(registers.flag(a), registers.flag(b)), mask);
        });
    }

    pub(super) fn vector<D: Lane, A: Lane, B: Lane, C: Lane>(
        &mut self,
        slots: [Slot; 4],
        f: impl Fn(A, B, C) -> D + Keep,
    ) {
        self.builder.emit(Action::Compute(vector(slots, f)));
    }

    pub(super) fn scalar(&mut self, d: Slot, sources: &[Slot], f: impl Fn([u64; 4]) -> u64 + Keep) {
        self.builder.emit(Action::Compute(scalar(d, sources, Box::new(f))));
    }

    /// Emits a copy between slots of one width.
    pub(super) fn copy(&mut self, d: Slot, a: Slot) {
        match d.width {
            Width::Flag => self.logic([d, a, a], |a, _| a),
            Width::Narrow => self.vector([d, a, a, a], |a: u32, (), ()| a),
            Width::Wide => self.vector([d, a, a, a], |a: u64, (), ()| a),
        }
    }

    /// The whole instruction as a vector operation. The closure's types are the operands'.
    pub(super) fn ternary<D: Lane, A: Lane, B: Lane, C: Lane>(
        &mut self,
        f: impl Fn(A, B, C) -> D + Keep,
    ) -> Decoded {
        let slots = self.slots([D::TYPE, A::TYPE, B::TYPE, C::TYPE])?;
        self.vector(slots, f);
        Ok(())
    }

    pub(super) fn binary<D: Lane, A: Lane, B: Lane>(
        &mut self,
        f: impl Fn(A, B) -> D + Keep,
    ) -> Decoded {
        self.ternary(move |a, b, ()| f(a, b))
    }

    pub(super) fn unary<D: Lane, A: Lane>(&mut self, f: impl Fn(A) -> D + Keep) -> Decoded {
        self.ternary(move |a, (), ()| f(a))
    }

    /// The whole instruction as a lane-by-lane operation. Each source comes extended to 64 bits.
    pub(super) fn each(
        &mut self,
        result: Type,
        sources: &[Type],
        f: impl Fn([u64; 4]) -> u64 + Keep,
    ) -> Decoded {
        self.each_boxed(result, sources, Box::new(f))
    }

    fn each_boxed(
        &mut self,
        result: Type,
        sources: &[Type],
        f: Box<dyn Fn([u64; 4]) -> u64 + Send + Sync>,
    ) -> Decoded {
        let d = self.destination(result)?;
        let mut slots = Vec::new();
        let mut extensions = [(0, 0); 4];
        for (index, &ty) in sources.iter().enumerate() {
            slots.push(self.source(index + 1, ty)?);
            extensions[index] = (ty.mask(), ty.sign());
        }
        self.scalar(d, &slots, move |mut values| {
            for (value, (mask, sign)) in values.iter_mut().zip(extensions) {
                *value = (*value & mask ^ sign).wrapping_sub(sign);
            }
            f(values)
        });
        Ok(())
    }
}

fn fits(slot: Slot, ty: Type, may_be_wider: bool) -> Decoded<Slot> {
    let wanted = Width::of(ty);
    let is_wider = (slot.width, wanted) == (Width::Wide, Width::Narrow);
    if ty.bits() <= 64 && (slot.width == wanted || may_be_wider && is_wider) {
        return Ok(slot);
    }
    Err(format!("an operand is not a register of {} bits", ty.bits()).into())
}

/// Evaluates `$body` with `$T` as the Rust type of an integer type of 16 to 64 bits.
macro_rules! with_integer {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::decode::site::with_type!($ty, $T => $body,
            Type::Unsigned(16) => u16, Type::Unsigned(32) => u32, Type::Unsigned(64) => u64,
            Type::Signed(16) => i16, Type::Signed(32) => i32, Type::Signed(64) => i64)
    };
}

/// Like `with_integer!`, for an operation whose low bits depend neither on the high bits nor on the
/// sign.
macro_rules! with_word {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::decode::site::with_type!($ty.bits(), $T => $body, 16 | 32 => u32, 64 => u64)
    };
}

macro_rules! with_float {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::decode::site::with_type!($ty, $T => $body, Type::F32 => f32, Type::F64 => f64)
    };
}

macro_rules! with_type {
    ($key:expr, $T:ident => $body:expr, $($pattern:pat => $rust:ty),*) => {
        match $key {
            $($pattern => {
                type $T = $rust;
                $body
            })*
            _ => $crate::decode::site::unsupported(),
        }
    };
}

pub(super) use {with_float, with_integer, with_type, with_word};
