//! What names mean, scope by scope.

use crate::device::MULTIPROCESSORS;
use crate::machine::{LaneValue, Pc, Preset, Slot};
use crate::ptx::{Type, Variable};
use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone)]
pub(super) enum Symbol<'a> {
    /// A register of `ty`. It gets its slots, two for 128 bits, when it is first used.
    Register(Type, Option<[Slot; 2]>),
    /// A global variable or a device function.
    Address(u64),
    Kernel,
    Shared(&'a Variable<'a>),
    /// Local memory, or a parameter of a call or of a device function.
    Frame(Range<usize>),
    KernelParameter(Range<usize>),
    Label(Pc),
    BranchTargets(&'a [&'a str]),
}

pub(super) type Symbols<'a> = HashMap<&'a str, Symbol<'a>>;

#[derive(Default)]
struct Scope<'a> {
    parent: Option<usize>,
    symbols: Symbols<'a>,
    /// Declarations such as `%r<9>`.
    families: Vec<(&'a str, u32, Type)>,
    /// How much of the frame was in use when the scope opened.
    frame_top: usize,
}

/// A function's scopes. Closed ones are kept, since labels are resolved last.
pub(super) struct Scopes<'a> {
    all: Vec<Scope<'a>>,
    pub(super) current: usize,
}

impl<'a> Scopes<'a> {
    pub(super) fn new() -> Self {
        Self { all: vec![Scope::default()], current: 0 }
    }

    pub(super) fn open(&mut self, frame_top: usize) {
        self.all.push(Scope { parent: Some(self.current), frame_top, ..Scope::default() });
        self.current = self.all.len() - 1;
    }

    /// Closes a scope, and gives the `frame_top` that it opened with.
    pub(super) fn close(&mut self) -> usize {
        let scope = &self.all[self.current];
        self.current = scope.parent.unwrap_or(0);
        scope.frame_top
    }

    pub(super) fn define(&mut self, name: &'a str, symbol: Symbol<'a>) {
        self.all[self.current].symbols.insert(name, symbol);
    }

    pub(super) fn define_family(&mut self, prefix: &'a str, count: u32, ty: Type) {
        self.all[self.current].families.push((prefix, count, ty));
    }

    /// Looks a name up, from scope `from` outwards.
    pub(super) fn find(&mut self, from: usize, name: &'a str) -> Option<&mut Symbol<'a>> {
        let mut index = from;
        while !self.all[index].symbols.contains_key(name) {
            let scope = &mut self.all[index];
            let family = scope.families.iter().find(|(prefix, count, _)| {
                let number = name.strip_prefix(prefix).and_then(|digits| digits.parse().ok());
                number.is_some_and(|number: u32| number < *count)
            });
            match family {
                Some(&(_, _, ty)) => drop(scope.symbols.insert(name, Symbol::Register(ty, None))),
                None => index = scope.parent?,
            }
        }
        self.all[index].symbols.get_mut(name)
    }
}

/// The special registers that do not change while a warp runs.
pub(super) fn special(name: &str, component: Option<&str>) -> Option<Preset> {
    let axis = ["x", "y", "z"].iter().position(|&axis| Some(axis) == component);
    let mask = |below, own, above| Preset::Lane(LaneValue::Mask { below, own, above });
    Some(match name {
        "%tid" => Preset::Thread(axis?),
        "%ntid" => Preset::BlockSize(axis?),
        "%ctaid" | "%clusterid" => Preset::Block(axis?),
        "%nctaid" | "%nclusterid" => Preset::GridSize(axis?),
        "%cluster_ctaid" | "%cluster_ctarank" | "%envreg0" => Preset::Constant(0),
        "%cluster_nctaid" | "%cluster_nctarank" => Preset::Constant(1),
        "%laneid" => Preset::Lane(LaneValue::Number),
        "%lanemask_eq" => mask(false, true, false),
        "%lanemask_lt" => mask(true, false, false),
        "%lanemask_le" => mask(true, true, false),
        "%lanemask_gt" => mask(false, false, true),
        "%lanemask_ge" => mask(false, true, true),
        "%warpid" => Preset::Warp,
        "%nwarpid" => Preset::Constant(64),
        "%smid" => Preset::Multiprocessor,
        "%nsmid" => Preset::Constant(MULTIPROCESSORS.into()),
        "%dynamic_smem_size" => Preset::DynamicSharedSize,
        "%total_smem_size" => Preset::TotalSharedSize,
        "%envreg1" => Preset::Workspace(32),
        "%envreg2" => Preset::Workspace(0),
        "WARP_SZ" => Preset::Constant(32),
        _ => return None,
    })
}

/// Whether `name` is a special register, or a function of the device runtime, that the emulator
/// does not supply.
pub(super) fn is_lacking(name: &str) -> bool {
    let prefixes = "%aggr_smem_size %current_graph_exec %envreg %gridid %is_explicit_cluster %pm \
                    %reserved_smem_offset cuda __cuda";
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}
