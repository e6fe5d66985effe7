//! A thread's local memory and its calls in progress.

use super::{Call, Pc, Program, Registers, window};
use crate::memory::POISON;
use crate::{Report, ReportKind};
use std::ops::Range;

pub(crate) const MAX_STACK_BYTES: usize = 512 << 10;
const MAX_CALL_DEPTH: usize = 1024;
const FRAME_ALIGN: usize = 256;

struct Activation {
    function: usize,
    call: Pc,
    caller: Range<usize>,
    start: usize,
    /// The callee's saved registers. Each function has registers of its own, so they are saved only
    /// in a recursive call.
    saved: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Stack {
    pub(super) bytes: Vec<u8>,
    calls: Vec<Activation>,
}

impl Stack {
    pub(super) fn reset(&mut self, frame_size: usize) {
        self.calls.clear();
        self.bytes.clear();
        self.bytes.resize(frame_size, POISON);
    }

    pub(super) fn depth(&self) -> usize {
        self.calls.len()
    }

    fn frame(&self) -> Range<usize> {
        self.calls.last().map_or(0, |call| call.start)..self.bytes.len()
    }

    /// A range of the current frame.
    pub(super) fn variable(&mut self, range: &Range<usize>) -> &mut [u8] {
        let frame = self.frame();
        &mut self.bytes[frame][range.clone()]
    }

    fn pass(&mut self, from: (usize, &[Range<usize>]), to: (usize, &[Range<usize>])) {
        for (source, target) in from.1.iter().zip(to.1) {
            self.bytes.copy_within(from.0 + source.start..from.0 + source.end, to.0 + target.start);
        }
    }

    /// Makes the call at `pc` for one lane, and gives the callee's first operation.
    pub(super) fn enter(
        &mut self,
        program: &Program,
        (pc, call): (Pc, &Call),
        registers: &mut Registers,
        lane: usize,
    ) -> Result<Pc, Report> {
        let address = registers.get(call.target, lane);
        let index = address.wrapping_sub(window::CODE) as usize;
        let alike = |a: &[Range<usize>], b: &[Range<usize>]| {
            a.iter().map(Range::len).eq(b.iter().map(Range::len))
        };
        let Some(function) = program.functions.get(index).filter(|function| {
            alike(&call.arguments, &function.parameters) && alike(&call.results, &function.results)
        }) else {
            let message = format_args!("calls {address:#x}, which is no function of that type");
            return Err(Report::new(ReportKind::Trap, message));
        };
        let caller = self.frame();
        let start = caller.end.next_multiple_of(FRAME_ALIGN);
        if start + function.frame_size > MAX_STACK_BYTES || self.depth() == MAX_CALL_DEPTH {
            return Err(Report::new(ReportKind::Trap, "overflows its stack"));
        }
        self.bytes.resize(start + function.frame_size, POISON);
        self.pass((caller.start, &call.arguments), (start, &function.parameters));
        let mut saved = Vec::new();
        if self.calls.iter().any(|active| active.function == index) {
            saved.extend(function.registers.iter().map(|&slot| registers.get(slot, lane)));
        }
        registers.set(function.frame, lane, window::LOCAL + start as u64);
        self.calls.push(Activation { function: index, call: pc, caller, start, saved });
        Ok(function.entry)
    }

    /// Returns from the innermost call, and gives the operation after it.
    pub(super) fn leave(
        &mut self,
        program: &Program,
        registers: &mut Registers,
        lane: usize,
    ) -> Pc {
        let active = self.calls.pop().expect("only a call leads into a device function");
        let function = &program.functions[active.function];
        if let super::Action::Call(call) = &program.code[active.call as usize].action {
            self.pass((active.start, &function.results), (active.caller.start, &call.results));
        }
        self.bytes.truncate(active.caller.end);
        for (&slot, bits) in function.registers.iter().zip(active.saved) {
            registers.set(slot, lane, bits);
        }
        active.call + 1
    }
}
