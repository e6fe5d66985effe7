//! Refuses the forms of an instruction that NVIDIA's assembler would refuse for the unit's target.
//! The decoders themselves accept any form that has a meaning.

mod lacking;
mod rules;

use super::site::Decoded;
use crate::ptx::{Instruction, Operand, Target, Type};
use lacking::LACKING;
use rules::{REGISTERS, RULES};
use std::collections::HashMap;
use std::sync::LazyLock;

/// The newest PTX version that the rules cover. A later version may allow a form that they mark as
/// `Never`.
const NEWEST_KNOWN_VERSION: u32 = 90;

/// What a form needs of its unit.
#[derive(Clone, Copy)]
enum Needs {
    /// An architecture and a PTX version, as 80 and 70.
    Since(u32, u32),
    /// As `Since`, with the first pair. Targets older than that pair's architecture need the second
    /// pair instead.
    Backported((u32, u32), (u32, u32)),
    /// A target before this architecture, or PTX before this version.
    Until(u32, u32),
    Never,
}

/// Opcodes, a pattern, and what the forms that match it need.
///
/// Opcodes are separated by spaces, and so are a pattern's clauses. The clause `a|b` holds if the
/// form has either word, and `!a|b` if it has neither. A form's words are its modifiers and their
/// [`classes`].
///
/// A form with two types has more words: each word of the first type with `to=` before it, and each
/// word of the second with `from=` before it. It also has `same` if the types are equal, and
/// `widens` if the first is wider and holds every value of the second.
type Rule = (&'static str, &'static str, Needs);

/// The groups that a modifier belongs to.
fn classes(modifier: &str) -> &'static [&'static str] {
    match modifier {
        "b8" => &["bits", "8"],
        "b16" => &["bits", "16"],
        "b32" => &["bits", "32"],
        "b64" => &["bits", "64"],
        "u8" => &["integer", "unsigned", "8"],
        "u16" => &["integer", "unsigned", "16"],
        "u32" => &["integer", "unsigned", "32"],
        "u64" => &["integer", "unsigned", "64"],
        "s8" => &["integer", "signed", "8"],
        "s16" => &["integer", "signed", "16"],
        "s32" => &["integer", "signed", "32"],
        "s64" => &["integer", "signed", "64"],
        "f16" => &["float", "half"],
        "f16x2" => &["float", "half", "packed"],
        "bf16" => &["float", "bfloat"],
        "bf16x2" => &["float", "bfloat", "packed"],
        "f32" => &["float", "32"],
        "f64" => &["float", "64"],
        "e4m3x2" | "e5m2x2" => &["fp8"],
        "rn" => &["rounding"],
        "rz" | "rm" | "rp" => &["rounding", "directed"],
        "rni" | "rzi" | "rmi" | "rpi" => &["integral"],
        "relaxed" | "acquire" | "release" | "acq_rel" => &["order"],
        "cta" | "cluster" | "gpu" | "sys" => &["scope"],
        "shared::cta" => &["shared"],
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" | "num" | "nan" => &["unordered"],
        _ if modifier.starts_with("L1::") => &["eviction"],
        _ => &[],
    }
}

fn widens(to: Type, from: Type) -> bool {
    let keeps_sign = to.is_signed() || !from.is_signed();
    to.bits() > from.bits() && to.is_integer() == from.is_integer() && keeps_sign
}

/// Whether the form with these modifiers has `word`.
fn has(modifiers: &[&str], word: &str) -> bool {
    let is = |modifier: &str, word| modifier == word || classes(modifier).contains(&word);
    let typed =
        |index| modifiers.iter().filter_map(|&it| Some((it, Type::from_name(it)?))).nth(index);
    match word.split_once('=') {
        Some((side, word)) => typed((side == "from").into()).is_some_and(|(it, _)| is(it, word)),
        None if word == "same" => typed(0).zip(typed(1)).is_some_and(|(to, from)| to.1 == from.1),
        None if word == "widens" => {
            typed(0).zip(typed(1)).is_some_and(|(to, from)| widens(to.1, from.1))
        }
        None => modifiers.iter().any(|modifier| is(modifier, word)),
    }
}

/// A clause of a pattern: `true` if the form must have one of the words, or `false` if it must have
/// none, and then the words.
type Clause = (bool, Vec<&'static str>);

/// A rule for one opcode, with its pattern taken apart.
type Parsed = (Vec<Clause>, Needs);

fn clauses(pattern: &'static str) -> Vec<Clause> {
    let clause = |text: &'static str| {
        (!text.starts_with('!'), text.trim_start_matches('!').split('|').collect())
    };
    pattern.split_whitespace().map(clause).collect()
}

fn fits(modifiers: &[&str], clauses: &[Clause]) -> bool {
    clauses.iter().all(|(wanted, words)| words.iter().any(|it| has(modifiers, it)) == *wanted)
}

static BY_OPCODE: LazyLock<HashMap<&str, Vec<Parsed>>> = LazyLock::new(|| {
    let mut all = HashMap::<_, Vec<_>>::new();
    for &(opcodes, pattern, needs) in RULES.iter().copied().flatten() {
        for opcode in opcodes.split_whitespace() {
            all.entry(opcode).or_default().push((clauses(pattern), needs));
        }
    }
    all
});

/// Whether the unit's PTX version may have forms that the rules and the decoders do not know.
pub(super) fn is_newer_than_known(target: Target) -> bool {
    target.version > NEWEST_KNOWN_VERSION
}

/// Whether a form that could not be decoded is one of PTX's that the emulator lacks.
pub(super) fn is_lacking(opcode: &str, modifiers: &[&str]) -> bool {
    LACKING.iter().any(|&(opcodes, pattern)| {
        opcodes.split_whitespace().any(|it| it == opcode) && fits(modifiers, &clauses(pattern))
    })
}

/// Checks an opcode with its modifiers.
pub(super) fn check_form(opcode: &str, modifiers: &[&str], target: Target) -> Decoded {
    // The conversions of 8-bit floats share no rule with the others.
    let opcode = if opcode == "cvt" && has(modifiers, "fp8") { "cvt.fp8" } else { opcode };
    let (mut architecture, mut version) = (0, 0);
    let rules = BY_OPCODE.get(opcode).into_iter().flatten();
    for &(_, needs) in rules.filter(|(clauses, _)| fits(modifiers, clauses)) {
        match needs {
            Needs::Since(a, v) => (architecture, version) = (architecture.max(a), version.max(v)),
            Needs::Backported(first, second) => {
                let (a, v) = if target.architecture >= first.0 { first } else { second };
                target.require(a, v)?;
            }
            Needs::Until(a, v) if target.require(a, v).is_err() => {}
            Needs::Until(..) => return Err(format!("{target} does not have this form").into()),
            Needs::Never if is_newer_than_known(target) => {}
            Needs::Never => return Err("PTX has no such form of this instruction".into()),
        }
    }
    Ok(target.require(architecture, version)?)
}

/// Checks the special register that an instruction reads, if it reads one.
pub(super) fn check_register(instruction: &Instruction<'_>, target: Target) -> Decoded {
    let [_, Operand::Name { name, .. }] = instruction.operands[..] else { return Ok(()) };
    let found = REGISTERS.iter().find(|(prefix, ..)| name.starts_with(prefix));
    found.map_or(Ok(()), |&(_, architecture, version)| Ok(target.require(architecture, version)?))
}
