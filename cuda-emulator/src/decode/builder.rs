//! Builds one function's operations, and hands out its registers, frame and shared memory.

use super::gaps::Gaps;
use super::names::{Scopes, Symbol, Symbols};
use super::site::{Decoded, Problem, Site, UNSUPPORTED};
use super::{instruction, legal, rank};
use crate::machine::{
    Action, Function, Kernel, Layout, MAX_STACK_BYTES, Op, Origin, Pc, Preset, Program, Slot,
    Width, window,
};
use crate::ptx::{
    self, Error, Instruction, Linkage, Result, Space, Statement, Target, Unit, Variable,
};
use crate::{Report, ReportKind};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

const MAX_STATIC_SHARED_BYTES: usize = 48 << 10;

/// The registers and shared memory that a kernel needs, together with the functions that it may
/// call.
#[derive(Clone)]
pub(super) struct Footprint<'a> {
    layout: Layout,
    constants: HashMap<(u64, Width), Slot>,
    presets: Vec<(Slot, Preset)>,
    shared: Vec<(&'a Variable<'a>, usize)>,
    shared_size: usize,
    dynamic_align: usize,
    pub(super) polls: bool,
}

impl Footprint<'_> {
    pub(super) fn new() -> Self {
        Self {
            layout: Layout::EMPTY,
            constants: HashMap::new(),
            presets: Vec::new(),
            shared: Vec::new(),
            shared_size: 0,
            dynamic_align: 16,
            polls: false,
        }
    }
}

pub(super) fn has_calls(function: &ptx::Function<'_>) -> bool {
    function.body.iter().any(|it| matches!(it, Statement::Instruction(it) if it.opcode == "call"))
}

/// Places a variable after the `top` bytes in use.
pub(super) fn place(top: &mut usize, variable: &Variable<'_>) -> Range<usize> {
    let start = top.next_multiple_of(variable.align);
    *top = start + variable.size;
    start..*top
}

/// A branch whose label may not have been seen yet.
struct Jump<'a> {
    pc: Pc,
    scope: usize,
    labels: Vec<&'a str>,
}

pub(super) struct Builder<'a, 'b> {
    program: &'b mut Program,
    pub(super) footprint: &'b mut Footprint<'a>,
    module: &'b Symbols<'a>,
    target: Target,
    /// The opcodes and modifiers that the target is known to have.
    legal_forms: HashSet<(&'a str, &'a [&'a str])>,
    files: HashMap<u32, Arc<str>>,
    scopes: Scopes<'a>,
    jumps: Vec<Jump<'a>>,
    labels: Vec<Pc>,
    registers: Vec<Slot>,
    /// Temporaries, and how many of them the current instruction has taken.
    temporaries: HashMap<Width, (Vec<Slot>, usize)>,
    carry: Option<Slot>,
    /// `None` in a kernel, whose frame is at a fixed address.
    pub(super) frame: Option<Slot>,
    frame_top: usize,
    frame_size: usize,
    pub(super) guard: Slot,
    origin: Origin,
    gaps: Gaps,
}

impl<'a, 'b> Builder<'a, 'b> {
    pub(super) fn new(
        program: &'b mut Program,
        footprint: &'b mut Footprint<'a>,
        unit: &Unit<'_>,
        module: &'b Symbols<'a>,
    ) -> Self {
        Self {
            program,
            footprint,
            module,
            target: unit.target,
            legal_forms: HashSet::new(),
            files: unit.files.iter().map(|(&number, &path)| (number, path.into())).collect(),
            scopes: Scopes::new(),
            jumps: Vec::new(),
            labels: Vec::new(),
            registers: Vec::new(),
            temporaries: HashMap::new(),
            carry: None,
            frame: None,
            frame_top: 0,
            frame_size: 0,
            guard: Slot::TRUE,
            origin: Origin::default(),
            gaps: Gaps::default(),
        }
    }

    pub(super) fn function(mut self, function: &'a ptx::Function<'a>) -> Result<Gaps> {
        let frame = self.register(Width::Wide);
        self.frame = Some(frame);
        let results = function.results.iter().map(|it| self.frame_variable(it)).collect();
        let parameters = function.parameters.iter().map(|it| self.frame_variable(it)).collect();
        let entry = self.body(function, Action::Return)?;
        let Self { frame_size, registers, .. } = self;
        let function = Function { entry, frame_size, frame, parameters, results, registers };
        self.program.functions.push(function);
        Ok(self.gaps)
    }

    pub(super) fn kernel(
        mut self,
        kernel: &'a ptx::Function<'a>,
        functions: &[Gaps],
    ) -> Result<()> {
        if kernel.needs_clusters {
            self.gaps.own = Some(Error::new(kernel.line, "the emulator does not support clusters"));
        }
        let mut parameter_bytes = 0;
        let mut parameters = Vec::new();
        for parameter in &kernel.parameters {
            let range = place(&mut parameter_bytes, parameter);
            self.scopes.define(parameter.name, Symbol::KernelParameter(range.clone()));
            parameters.push(range);
        }
        check_size(kernel, "parameters", parameter_bytes, self.target.parameter_limit())?;
        let entry = self.body(kernel, Action::Exit)?;
        let Footprint { layout, shared_size, dynamic_align, polls, .. } = *self.footprint;
        check_size(kernel, "shared memory", shared_size, MAX_STATIC_SHARED_BYTES)?;
        let constants = self.footprint.constants.iter();
        let (warp_presets, launch_presets) = constants
            .map(|(&(bits, _), &slot)| (slot, Preset::Constant(bits)))
            .chain(self.footprint.presets.iter().copied())
            .partition(|(_, preset)| preset.differs_by_warp());
        self.program.kernels.push(Kernel {
            name: kernel.name.into(),
            entry,
            frame_size: self.frame_size,
            parameters,
            layout,
            launch_presets,
            warp_presets,
            static_shared: shared_size,
            dynamic_shared_start: shared_size.next_multiple_of(dynamic_align),
            max_threads: kernel.max_threads,
            required_block: kernel.required_block,
            polls,
            lacking: self.gaps.first_reached(functions).map(Error::to_string),
        });
        Ok(())
    }

    fn body(&mut self, function: &'a ptx::Function<'a>, last: Action) -> Result<Pc> {
        let entry = self.pc();
        for statement in &function.body {
            match statement {
                Statement::OpenScope => self.scopes.open(self.frame_top),
                Statement::CloseScope => self.frame_top = self.scopes.close(),
                &Statement::Registers { name, count, ty } => match count {
                    Some(count) => self.scopes.define_family(name, count, ty),
                    None => self.scopes.define(name, Symbol::Register(ty, None)),
                },
                Statement::Variable(variable) if variable.space == Space::Shared => {
                    self.scopes.define(variable.name, Symbol::Shared(variable));
                }
                Statement::Variable(variable) => drop(self.frame_variable(variable)),
                Statement::Label(name) => {
                    self.labels.push(self.pc());
                    self.scopes.define(name, Symbol::Label(self.pc()));
                }
                Statement::BranchTargets { name, labels } => {
                    self.scopes.define(name, Symbol::BranchTargets(labels));
                }
                Statement::Instruction(instruction) => self.instruction(instruction)?,
            }
        }
        self.guard = Slot::TRUE;
        self.emit(last);
        check_size(function, "local memory", self.frame_size, MAX_STACK_BYTES)?;
        self.resolve_jumps()?;
        rank::assign(&mut self.program.code[entry as usize..], entry);
        Ok(entry)
    }

    fn instruction(&mut self, instruction: &'a Instruction<'a>) -> Result<()> {
        let source = instruction.source.filter(|&(_, line)| line != 0);
        let source = source.and_then(|(file, line)| Some((self.files.get(&file)?.clone(), line)));
        self.origin = Origin { ptx_line: instruction.line, source };
        self.temporaries.values_mut().for_each(|(_, taken)| *taken = 0);
        self.guard = Slot::TRUE;
        let decoded = Site::decode(self, instruction, instruction::decode);
        let Err(problem) = decoded.and_then(|()| self.check_legal(instruction)) else {
            return Ok(());
        };
        let Instruction { line, opcode, modifiers, .. } = instruction;
        let name = [&[*opcode], &modifiers[..]].concat().join(".");
        let error = |message: &str| Error::new(*line, format!("`{name}`: {message}"));
        match problem {
            Problem::Lacking(message) => self.leave_gap(error(&message)),
            _ if legal::is_lacking(opcode, modifiers) => self.leave_gap(error(UNSUPPORTED)),
            Problem::Unknown(message) if legal::is_newer_than_known(self.target) => {
                self.leave_gap(error(&message));
            }
            Problem::Unknown(message) | Problem::Malformed(message) => return Err(error(&message)),
        }
        Ok(())
    }

    /// Emits a trap in place of an instruction that the emulator lacks. A kernel that can reach the
    /// instruction is refused at launch, so only a call through a pointer from elsewhere can hit
    /// the trap.
    fn leave_gap(&mut self, error: Error) {
        let report = Report::new(ReportKind::Trap, &error.message);
        self.emit(Action::Effect(Box::new(move |_, mask| {
            Err(report.clone().in_lane(mask.trailing_zeros() as usize))
        })));
        self.gaps.own.get_or_insert(error);
    }

    fn check_legal(&mut self, instruction: &'a Instruction<'a>) -> Decoded {
        let Instruction { opcode, modifiers, .. } = instruction;
        if self.legal_forms.insert((opcode, modifiers)) {
            legal::check_form(opcode, modifiers, self.target)?;
        }
        legal::check_register(instruction, self.target)
    }

    fn resolve_jumps(&mut self) -> Result<()> {
        for Jump { pc, scope, labels } in std::mem::take(&mut self.jumps) {
            let line = self.program.origins[pc as usize].ptx_line;
            let resolve = |label| match self.scopes.find(scope, label) {
                Some(&mut Symbol::Label(target)) => Ok(target),
                _ => Err(Error::new(line, format!("there is no label `{label}`"))),
            };
            let targets = labels.into_iter().map(resolve).collect::<Result<Vec<_>>>()?;
            match &mut self.program.code[pc as usize].action {
                Action::Switch(switch) => switch.targets = targets,
                action => *action = Action::Branch(targets[0]),
            }
        }
        self.labels.iter().for_each(|&pc| self.program.code[pc as usize].is_join = true);
        Ok(())
    }

    fn frame_variable(&mut self, variable: &'a Variable<'a>) -> Range<usize> {
        let range = place(&mut self.frame_top, variable);
        self.frame_size = self.frame_size.max(self.frame_top);
        self.scopes.define(variable.name, Symbol::Frame(range.clone()));
        range
    }

    fn pc(&self) -> Pc {
        self.program.code.len() as Pc
    }

    pub(super) fn emit(&mut self, action: Action) {
        self.program.code.push(Op { action, guard: self.guard, is_join: false, rank: 0 });
        self.program.origins.push(self.origin.clone());
    }

    /// Emits a branch or a switch, whose targets are filled in later.
    pub(super) fn emit_jump(&mut self, action: Action, labels: Vec<&'a str>) {
        self.jumps.push(Jump { pc: self.pc(), scope: self.scopes.current, labels });
        self.emit(action);
    }

    fn register(&mut self, width: Width) -> Slot {
        let slot = self.footprint.layout.add(width);
        self.registers.push(slot);
        slot
    }

    /// A register that lasts until the end of the current instruction.
    pub(super) fn temporary(&mut self, width: Width) -> Slot {
        let (slots, taken) = self.temporaries.entry(width).or_default();
        if *taken == slots.len() {
            slots.push(self.footprint.layout.add(width));
        }
        *taken += 1;
        slots[*taken - 1]
    }

    pub(super) fn carry(&mut self) -> Slot {
        let carry = self.carry.unwrap_or_else(|| self.register(Width::Flag));
        *self.carry.insert(carry)
    }

    pub(super) fn preset(&mut self, preset: Preset, width: Width) -> Slot {
        let Footprint { layout, constants, presets, .. } = &mut *self.footprint;
        if let Preset::Constant(bits) = preset {
            return *constants.entry((bits, width)).or_insert_with(|| layout.add(width));
        }
        match presets.iter().find(|(slot, known)| *known == preset && slot.width == width) {
            Some(&(slot, _)) => slot,
            None => {
                presets.push((layout.add(width), preset));
                presets[presets.len() - 1].0
            }
        }
    }

    pub(super) fn constant(&mut self, bits: u64, width: Width) -> Slot {
        self.preset(Preset::Constant(bits), width)
    }

    /// Looks a name up. A register comes with its slots.
    pub(super) fn find(&mut self, name: &'a str) -> Option<Symbol<'a>> {
        let Some(symbol) = self.scopes.find(self.scopes.current, name) else {
            return self.module.get(name).cloned();
        };
        if let Symbol::Register(ty, slots @ None) = symbol {
            let mut add = || {
                let slot = self.footprint.layout.add(Width::of(*ty));
                self.registers.push(slot);
                slot
            };
            let low = add();
            *slots = Some([low, if ty.bits() == 128 { add() } else { low }]);
        }
        Some(symbol.clone())
    }

    /// A variable's address, as an optional base register and a constant to add to it.
    pub(super) fn address_of(
        &mut self,
        name: &str,
        symbol: Symbol<'a>,
    ) -> Decoded<(Option<Slot>, u64)> {
        Ok(match symbol {
            Symbol::Address(address) => {
                self.gaps.callees.extend(window::function_at(address));
                (None, address)
            }
            Symbol::KernelParameter(range) => (None, window::PARAM + range.start as u64),
            Symbol::Frame(range) if self.frame.is_some() => (self.frame, range.start as u64),
            Symbol::Frame(range) => (None, window::LOCAL + range.start as u64),
            Symbol::Shared(variable) if variable.linkage == Linkage::Extern => {
                self.footprint.dynamic_align = self.footprint.dynamic_align.max(variable.align);
                (Some(self.preset(Preset::DynamicSharedStart, Width::Wide)), 0)
            }
            Symbol::Shared(variable) => {
                let Footprint { shared, shared_size, .. } = &mut *self.footprint;
                let known = shared.iter().find(|(known, _)| std::ptr::eq(*known, variable));
                let start = known.map(|&(_, start)| start).unwrap_or_else(|| {
                    shared.push((variable, place(shared_size, variable).start));
                    *shared_size - variable.size
                });
                (None, start as u64)
            }
            Symbol::Kernel => {
                return Err(Problem::Lacking(
                    "the emulator cannot launch kernels from kernels".into(),
                ));
            }
            _ => return Err(format!("`{name}` has no address").into()),
        })
    }
}

fn check_size(function: &ptx::Function<'_>, what: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        let message =
            format!("`{}` has {size} bytes of {what}; the limit is {limit}", function.name);
        return Err(Error::new(function.line, message));
    }
    Ok(())
}
