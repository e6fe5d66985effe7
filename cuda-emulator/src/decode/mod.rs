//! Turns a syntax tree into a [`Program`]: links its units, places its variables, and makes each
//! instruction a closure over register slots. Malformed PTX is refused here, when the module is
//! loaded. An instruction that the emulator lacks does not fail the load, but marks the kernels
//! that can reach it as unable to run.

mod atomic;
mod bits;
mod builder;
mod collective;
mod compare;
mod control;
mod convert;
mod float;
mod fp8;
mod gaps;
mod image;
mod instruction;
mod integer;
mod legal;
mod memory;
mod moves;
mod names;
mod rank;
mod site;

use crate::device::CONSTANT_MEMORY;
use crate::machine::{Program, window};
use crate::memory::{Allocation, Kind, Reach};
use crate::ptx::{Error, Initial, Linkage, Result, Space, Unit, Variable};
use builder::{Builder, Footprint};
use names::{Symbol, Symbols};
use std::sync::Arc;

/// Builds each unit's symbol table, and adds to it the symbols that the other units export.
#[derive(Default)]
struct Linker<'a> {
    units: Vec<Symbols<'a>>,
    exported: std::collections::HashMap<&'a str, (Symbol<'a>, Linkage)>,
}

impl<'a> Linker<'a> {
    fn define(
        &mut self,
        line: u32,
        name: &'a str,
        linkage: Linkage,
        symbol: Symbol<'a>,
    ) -> Result<()> {
        let earlier = self.exported.get(name).map(|(_, linkage)| *linkage);
        let is_twice = match (linkage, earlier) {
            (Linkage::Internal | Linkage::Extern, _) => {
                let unit = self.units.last_mut().expect("a unit has begun");
                unit.insert(name, symbol).is_some() && linkage == Linkage::Internal
            }
            (Linkage::Weak, Some(_)) => false,
            _ => {
                self.exported.insert(name, (symbol, linkage));
                earlier == Some(Linkage::Visible)
            }
        };
        if is_twice { Err(Error::new(line, format!("`{name}` is defined twice"))) } else { Ok(()) }
    }

    fn finish(mut self) -> Vec<Symbols<'a>> {
        for unit in &mut self.units {
            for (name, (symbol, _)) in &self.exported {
                unit.entry(name).or_insert(symbol.clone());
            }
        }
        self.units
    }
}

fn check_constants(unit: &Unit<'_>) -> Result<()> {
    let is_own = |it: &&Variable<'_>| it.space == Space::Const && it.linkage != Linkage::Extern;
    let mut size = 0;
    for variable in unit.variables.iter().filter(is_own) {
        if builder::place(&mut size, variable).end > CONSTANT_MEMORY as usize {
            let message =
                format!("there are {size} bytes of constants; the limit is {CONSTANT_MEMORY}");
            return Err(Error::new(variable.line, message));
        }
    }
    Ok(())
}

fn allocate(variable: &Variable<'_>, device: usize) -> Result<Arc<Allocation>> {
    let (kind, reach) = match variable.space {
        Space::Const => (Kind::Constant, Reach::only(device)),
        _ if variable.managed => (Kind::Managed, Reach::everywhere()),
        _ => (Kind::Device, Reach::only(device)),
    };
    let allocation = Allocation::new(kind, variable.size.max(1), reach)
        .ok_or_else(|| Error::new(variable.line, format!("no memory for `{}`", variable.name)))?;
    allocation.set_complete();
    Ok(allocation)
}

fn initialise(
    variable: &Variable<'_>,
    allocation: &Allocation,
    symbols: &Symbols<'_>,
) -> Result<()> {
    let size = variable.element.bytes();
    for (index, initial) in variable.initial.iter().enumerate() {
        let bits = match *initial {
            Initial::Literal(literal) => literal.bits(variable.element),
            Initial::Address { name, offset, shift } => match symbols.get(name) {
                Some(Symbol::Address(address)) => address.wrapping_add_signed(offset) >> shift,
                // No kernel is launched through its address here, so any value but null will do.
                Some(Symbol::Kernel) => u64::MAX >> shift,
                _ => return Err(Error::new(variable.line, format!("`{name}` has no address"))),
            },
        };
        allocation.write(index * size, &u128::from(bits).to_le_bytes()[..size]);
    }
    Ok(())
}

/// Links and decodes a module for `device`. Its variables are not yet in the address space.
pub(crate) fn decode<'a>(units: &'a [Unit<'a>], device: usize) -> Result<Program> {
    let mut program = Program::default();
    let mut linker = Linker::default();
    let mut placed = Vec::new();
    let mut next_function = window::CODE;
    for (number, unit) in units.iter().enumerate() {
        linker.units.push(Symbols::new());
        check_constants(unit)?;
        for variable in &unit.variables {
            let symbol = match (variable.space, variable.linkage) {
                (Space::Shared, _) => Symbol::Shared(variable),
                (_, Linkage::Extern) => continue,
                _ => {
                    let allocation = allocate(variable, device)?;
                    program.variables.push((variable.name.into(), allocation.clone()));
                    placed.push((number, variable, allocation.clone()));
                    Symbol::Address(allocation.address)
                }
            };
            linker.define(variable.line, variable.name, variable.linkage, symbol)?;
        }
        for function in &unit.functions {
            let symbol =
                if function.is_kernel { Symbol::Kernel } else { Symbol::Address(next_function) };
            next_function += u64::from(!function.is_kernel);
            linker.define(function.line, function.name, function.linkage, symbol)?;
        }
    }
    let symbols = linker.finish();
    for (number, variable, allocation) in placed {
        initialise(variable, &allocation, &symbols[number])?;
    }

    let functions = |is_kernel| {
        units.iter().zip(&symbols).flat_map(move |(unit, symbols)| {
            let functions = unit.functions.iter().filter(move |it| it.is_kernel == is_kernel);
            functions.map(move |function| (unit, symbols, function))
        })
    };
    // Device functions have registers and shared memory of their own. A kernel's registers and
    // shared memory are placed after those.
    let (mut callees, mut gaps) = (Footprint::new(), Vec::new());
    for (unit, symbols, function) in functions(false) {
        gaps.push(Builder::new(&mut program, &mut callees, unit, symbols).function(function)?);
    }
    for (unit, symbols, kernel) in functions(true) {
        let mut footprint =
            if builder::has_calls(kernel) { callees.clone() } else { Footprint::new() };
        Builder::new(&mut program, &mut footprint, unit, symbols).kernel(kernel, &gaps)?;
    }
    Ok(program)
}
