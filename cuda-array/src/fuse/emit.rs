//! Writing a program as CUDA C++. Step `i` is the value `v{i}`, and its parameter is `p.s{i}`.

use std::fmt::Write;

use super::calls::Calls;
use super::plan::{Access, Pattern, Walk};
use super::user_functions::UserFunctions;
use super::{Action, Field, Program, Step, StepId};
use crate::graph::{Callee, Piece, Sink};

/// Appends a formatted line.
macro_rules! line {
    ($emitter:expr, $($text:tt)+) => {{ let _ = writeln!($emitter.text, $($text)+); }};
}

/// The kernel's source, and the users' functions that it includes.
pub(super) fn emit(program: &Program) -> (String, UserFunctions<'_>) {
    let mut emitter = Emitter {
        program,
        users: UserFunctions::of(program),
        calls: Calls::of(program),
        text: String::new(),
        computed_in: vec![None; program.steps.len()],
    };
    emitter.includes();
    line!(emitter, "namespace cuda_array {{");
    emitter.text += &emitter.calls.definitions();
    emitter.constants();
    emitter.parameters();
    emitter.kernel();
    line!(emitter, "}}");
    (emitter.text, emitter.users)
}

struct Emitter<'a> {
    program: &'a Program,
    users: UserFunctions<'a>,
    calls: Calls<'a>,
    text: String,
    /// The first pass that computes each step, where later ones can use its value.
    computed_in: Vec<Option<usize>>,
}

fn facts(access: &Access) -> String {
    let Access { aligned, seamless, same_lanes, same_bundle, .. } = *access;
    let facts = [
        (aligned, " | ALIGNED"),
        (seamless, " | SEAMLESS"),
        (same_lanes, " | SAME_LANES"),
        (same_bundle, " | SAME_BUNDLE"),
    ];
    facts.iter().filter(|fact| fact.0).fold("0".into(), |text, fact| text + fact.1)
}

fn operand_type(step: &Step, access: &Access) -> String {
    let pattern = match access.pattern {
        Pattern::Scattered => "SCATTERED",
        Pattern::Along => "ALONG",
        Pattern::Across => "ACROSS",
        Pattern::Packed => "PACKED",
    };
    format!("Operand<S, {}, {pattern}, {}>", step.dtype.cpp(), facts(access))
}

impl<'a> Emitter<'a> {
    fn steps(&self) -> impl Iterator<Item = (usize, &'a Step)> + use<'a> {
        self.program.steps.iter().enumerate()
    }

    fn step(&self, id: StepId) -> &'a Step {
        self.program.step(id)
    }

    /// The reductions that end with `pass`.
    fn reductions(&self, pass: usize) -> impl Iterator<Item = (usize, &'a Step)> + use<'a> {
        self.steps().filter(move |(_, step)| {
            matches!(step.action, Action::Reduce(..)) && usize::from(step.pass) == pass + 1
        })
    }

    fn call(&self, function: &Callee, args: &str) -> String {
        match function {
            Callee::Builtin(name, _) => format!("{name}({args})"),
            Callee::Global(name, _) => format!("::{}({args})", name.trim_start_matches("::")),
            Callee::Custom(code) => format!("{}({args})", self.users.caller(code)),
            Callee::Part(..) => unreachable!("a call has a step of its own"),
        }
    }

    /// The closure with which a reduction or a scan combines two states.
    fn combination(&self, id: usize, step: &Step, function: &Callee) -> String {
        let of_numbers = || format!("[](auto... x) {{ return {}; }}", self.call(function, "x..."));
        self.calls.combination(id, step).unwrap_or_else(of_numbers)
    }

    /// The C++ expression for a step whose value is the same at every point.
    fn constant(&self, id: StepId) -> String {
        self.value(id).replace("lane % RESULTS", "0")
    }

    /// The namespace of the kernel's `Walker`, `Chunk`, `Operand` and `Indices`.
    fn scope(&self) -> &'static str {
        if self.program.walk.fold.is_some() { "folded::" } else { "" }
    }

    fn includes(&mut self) {
        let has_complex =
            self.steps().any(|(_, step)| step.dtype.is_complex()) || self.calls.has_complex();
        // The users' code comes before our headers, so that neither sees the other's macros.
        if has_complex {
            line!(self, "#include <complex.cuh>");
        }
        self.text += &self.users.includes();
        if has_complex {
            line!(self, "#include \"cuda_array/complex_types.cuh\"");
        }
        let walker = match (self.program.epilogue(), self.program.sink()) {
            (_, Some(Sink::Compact)) => "compact",
            (_, Some(Sink::Count { .. })) => "count",
            (_, Some(Sink::Collect { .. })) => "collect",
            (Some(_), None) => "scan",
            _ if self.program.state_sizes().next().is_some() => "reduce",
            _ if self.program.walk.fold.is_some() => "folds",
            _ => "walker",
        };
        line!(self, "#include \"cuda_array/functions.cuh\"\n#include \"cuda_array/{walker}.cuh\"");
        self.program.headers().iter().for_each(|file| line!(self, "#include \"{}\"", file.name));
    }

    fn constants(&mut self) {
        let Walk { rank, reduced_axes, has_bundle, along_reduced, lanes, bundle, ragged, .. } =
            self.program.walk;
        let Walk { wide, threads, group, slots, resident, split, tile, fold, stack, .. } =
            self.program.walk;
        let (tiled, (tile_width, warp_width)) = (tile.is_some(), tile.unwrap_or((1, 1)));
        line!(self, "struct S {{\ntypedef {} Index;", if wide { "i64" } else { "i32" });
        line!(
            self,
            "static constexpr int RANK = {rank}, REDUCED_AXES = {reduced_axes}, LANES = {lanes}, BUNDLE = {bundle};"
        );
        line!(
            self,
            "static constexpr int THREADS = {threads}, GROUP = {group}, SLOTS = {slots}, STACK = {stack};"
        );
        let (tile_width, wide_axes) = fold.unwrap_or((tile_width, 0));
        line!(self, "static constexpr int TILE_WIDTH = {tile_width}, WARP_WIDTH = {warp_width};");
        line!(self, "static constexpr int WIDE_AXES = {wide_axes};");
        line!(
            self,
            "static constexpr bool HAS_BUNDLE = {has_bundle}, ALONG_REDUCED = {along_reduced}, RAGGED = {ragged};"
        );
        line!(
            self,
            "static constexpr bool TILED = {tiled}, RESIDENT = {resident}, SPLIT = {split};\n}};"
        );
    }

    fn parameters(&mut self) {
        let (program, scope, mut words) = (self.program, self.scope(), 0);
        line!(self, "struct Parameters {{");
        for (field, _) in program.fields() {
            let declaration = match field {
                Field::Space => "Space<S> space".into(),
                Field::Operand { step: id, operand } => {
                    match (self.step(id), &program.accesses[operand]) {
                        (step, access) if step.action == Action::Load => {
                            format!("{scope}{} s{id}", operand_type(step, access))
                        }
                        (_, access) => format!("{scope}Indices<S, {}> s{id}", facts(access)),
                    }
                }
                Field::Output { index, operand } => {
                    let step = self.step(program.outputs[index].step);
                    format!("{scope}{} out{index}", operand_type(step, &program.accesses[operand]))
                }
                Field::Scalar(id) => format!("Scalar<{}> s{id}", self.step(id).dtype.cpp()),
                Field::Table(id) => format!("Table<{}> s{id}", self.step(id).dtype.cpp()),
                Field::Check(id) => format!("Check s{id}"),
                Field::Failure(id) => format!("Failures s{id}"),
                Field::Target(index) => match program.epilogue() {
                    Some(step) if matches!(program.sink(), Some(Sink::Collect { .. })) => {
                        format!("Target<{}> collected", step.dtype.cpp())
                    }
                    Some(step) if index == 0 && program.sink() == Some(Sink::Compact) => {
                        format!("Target<{}> kept", step.dtype.cpp())
                    }
                    _ => "Target<i64> counts".into(),
                },
                Field::Gate => "Gate gate".into(),
                Field::Statuses => "Statuses statuses".into(),
                Field::Scratch => "Scratch scratch".into(),
            };
            line!(self, "{declaration};");
            words += program.words_of(field);
        }
        line!(self, "}};\nstatic_assert(sizeof(Parameters) == 8 * {words});");
    }

    fn kernel(&mut self) {
        let Walk { least_blocks, rounds, .. } = self.program.walk;
        // The kernel has a namespace of its own, since its name could clash with a function in the
        // headers.
        line!(self, "namespace kernel {{");
        let bound = if least_blocks > 0 { format!(", {least_blocks}") } else { String::new() };
        line!(
            self,
            "extern \"C\" __global__ void __launch_bounds__(S::THREADS{bound}) {}(const Parameters p) {{",
            self.program.name()
        );
        let block = if self.program.is_ordered() {
            line!(self, "const Place place = take_place<S>(p.statuses);");
            "place.block"
        } else if rounds > 1 {
            line!(self, "#pragma unroll 1\nfor (u32 round = 0; round < {rounds}; round++)");
            &format!("blockIdx.x * {rounds} + round")
        } else {
            "blockIdx.x"
        };
        let scope = self.scope();
        line!(
            self,
            "{{\nconst {scope}Walker<S> walker(p.space, {block});\nif (walker.is_spare()) return;"
        );
        line!(self, "constexpr int RESULTS = {scope}Walker<S>::RESULTS;");
        if let Some(Sink::Collect { few_bins, takes_maximum }) = self.program.sink() {
            line!(
                self,
                "const auto collector = start_collecting<{few_bins}, {takes_maximum}>(p.collected);"
            );
        }
        self.text += &self.calls.closures(self.program, |function, args| self.call(function, args));
        match self.program.epilogue() {
            Some(epilogue) => self.epilogue(epilogue),
            None => self.passes(),
        }
        line!(self, "}}\n}}\n}}");
    }

    /// Emits the `load0` and `at` closures, and passes them to the kernel's scan or sink.
    fn epilogue(&mut self, epilogue: &Step) {
        self.row_steps(0);
        let last = self.program.steps.len() - 1;
        let used: Vec<_> = self.steps().map(|(id, step)| !step.per_row && id < last).collect();
        self.loader(0, &used);
        if self.program.is_ordered() {
            line!(self, "auto prefetch = [&](const Chunk<S>& chunk) {{");
            for (id, _) in
                self.steps().filter(|(id, step)| used[*id] && step.action == Action::Load)
            {
                line!(self, "p.s{id}.prefetch(chunk);");
            }
            line!(self, "}};");
        }
        let is_masked = self.program.sink() == Some(Sink::Compact);
        let value = self.calls.type_of(self.step(epilogue.args[0]));
        line!(self, "struct Point {{\n{value} value;\nboolean mask;\n}};");
        line!(self, "auto at = [&](const Chunk<S>& chunk, const Loaded0& loaded, int lane) {{");
        line!(self, "constexpr int b = 0;");
        for (id, step) in self.steps().filter(|step| used[step.0]) {
            line!(self, "const {} v{id} = {};", self.calls.type_of(step), self.at_point(id, step));
        }
        let mask = if is_masked { self.value(epilogue.args[1]) } else { "{}".into() };
        line!(self, "return Point{{{}, {mask}}};\n}};", self.value(epilogue.args[0]));
        match &epilogue.action {
            Action::Scan(_, _, function, exclusive) => {
                let (identity, cpp) = (self.constant(epilogue.args[1]), epilogue.dtype.cpp());
                let result = match function {
                    Callee::Part(_, piece) => format!("x.r{}[0]", piece.column),
                    _ => "x".into(),
                };
                line!(self, "scan<{exclusive}>(walker, p.statuses, place, widen({identity}),");
                line!(self, "{},", self.combination(last, epilogue, function));
                line!(
                    self,
                    "[](auto x) {{ return narrow<{cpp}>({result}); }}, load0, prefetch, at, p.out0);"
                );
            }
            Action::Sink(Sink::Collect { .. }) => {
                line!(self, "collect(walker, load0, at, collector);")
            }
            Action::Sink(Sink::Count { few_bins }) => {
                line!(self, "count<{few_bins}>(walker, load0, at, p.counts);")
            }
            _ => line!(
                self,
                "compact(walker, p.statuses, place, load0, prefetch, at, p.kept, p.counts);"
            ),
        }
    }

    /// Emits the closure `load{pass}`, which loads a chunk of each operand that `is_wanted`.
    fn loader(&mut self, pass: usize, is_wanted: &[bool]) {
        let loads = self.steps().filter(|(id, step)| {
            is_wanted[*id] && matches!(step.action, Action::Load | Action::Indices)
        });
        let loads: Vec<_> = loads.map(|load| load.0).collect();
        line!(self, "struct Loaded{pass} {{");
        loads.iter().for_each(|id| line!(self, "decltype(p.s{id})::Tile s{id};"));
        let scope = self.scope();
        line!(
            self,
            "}};\nauto load{pass} = [&](const {scope}Chunk<S>& chunk) {{ return Loaded{pass}{{"
        );
        loads.iter().for_each(|id| line!(self, "p.s{id}.load(chunk),"));
        line!(self, "}}; }};");
    }

    fn passes(&mut self) {
        let passes = self.program.passes();
        let uses: Vec<_> = (0..passes).map(|pass| self.steps_of(pass)).collect();
        for (pass, used) in uses.iter().enumerate() {
            self.row_steps(pass);
            let is_kept = |id: usize| uses[pass + 1..].iter().any(|later| later[id]);
            let kept: Vec<_> = (0..used.len())
                .map(|id| self.computed_in[id] == Some(pass) && is_kept(id))
                .collect();
            self.pass(pass, used, &kept);
        }
        self.row_steps(passes);
        for (index, output) in
            self.program.outputs.iter().enumerate().filter(|output| output.1.per_row)
        {
            line!(self, "if (walker.stores_results()) {{\ndecltype(p.out{index})::Tile tile;");
            line!(self, "FOR_EACH_POINT(S) tile.set(lane, b, {});", self.value(output.step));
            line!(self, "p.out{index}.store(walker.start(), tile);\n}}");
        }
    }

    /// Marks the steps that each point needs in `pass`, apart from the per-row steps.
    fn steps_of(&mut self, pass: usize) -> Vec<bool> {
        let mut used = vec![false; self.program.steps.len()];
        let inputs = self.reductions(pass).flat_map(|(_, step)| step.args.iter().copied());
        inputs
            .chain(self.stored_in(pass).map(|output| output.1))
            .for_each(|id| used[usize::from(id)] = true);
        for (id, step) in self.program.steps.iter().enumerate().rev() {
            used[id] &= !step.per_row;
            if used[id] && self.computed_in[id].is_none() {
                step.args.iter().for_each(|&arg| used[usize::from(arg)] = true);
                // Without reduced axes there is one chunk, which always stays in registers.
                let stays = self.program.walk.resident || self.program.walk.reduced_axes == 0;
                self.computed_in[id] = stays.then_some(pass);
            }
        }
        used
    }

    /// Outputs are stored last, when no pass will read what they overwrite.
    fn stored_in(&self, pass: usize) -> impl Iterator<Item = (usize, StepId)> + use<'a> {
        let is_last = pass + 1 == self.program.passes();
        let outputs = self.program.outputs.iter().enumerate();
        outputs
            .filter(move |(_, output)| is_last && !output.per_row)
            .map(|(index, output)| (index, output.step))
    }

    /// The C++ expression for a step's value at the point `lane`.
    fn value(&self, id: StepId) -> String {
        match self.step(id) {
            Step { action: Action::Scalar, .. } => format!("p.s{id}.value"),
            Step { action: Action::Table, .. } => format!("p.s{id}"),
            Step { per_row: true, .. } => format!("v{id}[lane % RESULTS]"),
            _ => format!("v{id}"),
        }
    }

    fn widened_arguments(&self, step: &Step) -> Vec<String> {
        step.args.iter().map(|&arg| format!("widen({})", self.value(arg))).collect()
    }

    /// The C++ expression for a step that is a function of other steps. `exists` is the C++
    /// condition that the point is a real one.
    fn applied(&self, id: usize, step: &Step, exists: &str) -> String {
        let (cpp, args) = (step.dtype.cpp(), self.widened_arguments(step));
        match &step.action {
            Action::Apply(function) => {
                format!("narrow<{cpp}>({})", self.call(function, &args.join(", ")))
            }
            Action::Call(_) => {
                format!("call{id}({})", [&[exists.into()], &args[..]].concat().join(", "))
            }
            Action::Pack(call) => {
                format!("{}{{{{{}}}}}", self.calls.record(call), args.join("}, {"))
            }
            Action::Part(Piece { column, element }) => {
                let element = match step.args.get(1) {
                    // With an index that is a compile-time constant, the array stays in registers.
                    Some(_) if self.program.walk.has_bundle => "b".into(),
                    Some(&index) => self.value(index),
                    None => element.to_string(),
                };
                format!("narrow<{cpp}>({}.r{column}[{element}])", self.value(step.args[0]))
            }
            _ => unreachable!("it is no function"),
        }
    }

    fn checked(&self, id: usize, step: &Step, exists: &str) -> String {
        let [value, is_valid, reported] = [0, 1, 2].map(|arg| self.value(step.args[arg]));
        format!("p.s{id}({exists}, {value}, widen({is_valid}), {reported})")
    }

    /// The C++ expression that computes a step at the point (`lane`, `b`) of `chunk`.
    fn at_point(&self, id: usize, step: &Step) -> String {
        match &step.action {
            Action::Load | Action::Indices => format!("loaded.s{id}.get(lane, b)"),
            Action::Check => self.checked(id, step, "chunk.has(lane, b)"),
            _ => self.applied(id, step, "chunk.has(lane, b)"),
        }
    }

    fn row_steps(&mut self, pass: usize) {
        for (id, step) in
            self.steps().filter(|(_, step)| step.per_row && usize::from(step.pass) == pass)
        {
            let cpp = self.calls.type_of(step);
            let value = match &step.action {
                Action::Scalar | Action::Table | Action::Scan(..) | Action::Sink(_) => continue,
                Action::Check => self.checked(id, step, "walker.has_result(lane)"),
                Action::Load | Action::Indices => {
                    line!(self, "const auto tile{id} = p.s{id}.load(walker.start());");
                    format!("tile{id}.get(lane, 0)")
                }
                Action::Reduce(..) => {
                    format!("narrow<{cpp}>(total{id}.reducer.result(total{id}.states[lane]))")
                }
                _ => self.applied(id, step, &format!("walker.knows_row(lane, {})", pass > 0)),
            };
            line!(
                self,
                "{cpp} v{id}[RESULTS];\nUNROLLED (int lane = 0; lane < RESULTS; lane++) v{id}[lane] = {value};"
            );
        }
    }

    fn pass(&mut self, pass: usize, used: &[bool], kept: &[bool]) {
        for (id, step) in self.reductions(pass) {
            let Action::Reduce(_, reducer, function) = &step.action else { continue };
            let (parameter, combine) =
                (self.constant(step.args[1]), self.combination(id, step, function));
            line!(
                self,
                "auto total{id} = accumulator<S, {reducer:?}>(widen({parameter}), {combine});"
            );
        }
        for (id, step) in self.steps().filter(|step| kept[step.0]) {
            line!(self, "{} kept{id}[S::SLOTS][S::LANES][S::BUNDLE];", self.calls.type_of(step));
        }
        let is_new = |id: usize| used[id] && self.computed_in[id].is_none_or(|first| first == pass);
        let is_new: Vec<_> = (0..used.len()).map(is_new).collect();
        self.loader(pass, &is_new);
        let scope = self.scope();
        line!(
            self,
            "walker.for_each(load{pass}, [&](const {scope}Chunk<S>& chunk, const Loaded{pass}& loaded, int slot) {{"
        );
        self.chunk(pass, used, kept);
        line!(self, "}});");

        let totals: Vec<_> = self.reductions(pass).map(|(id, _)| format!("total{id}")).collect();
        totals.iter().for_each(|total| line!(self, "{total}.combine_group(walker, walker.group);"));
        if self.program.walk.split {
            line!(
                self,
                "if (gridDim.y > 1 && !combine_blocks(walker, p.scratch, {})) return;",
                totals.join(", ")
            );
        }
    }

    fn chunk(&mut self, pass: usize, used: &[bool], kept: &[bool]) {
        self.reductions(pass).for_each(|(id, _)| {
            line!(self, "decltype(total{id})::State parts{id}[S::LANES * S::BUNDLE];")
        });
        self.stored_in(pass)
            .for_each(|(index, _)| line!(self, "decltype(p.out{index})::Tile out{index};"));
        line!(self, "FOR_EACH_POINT(S) {{");
        for (id, step) in self.steps().filter(|step| used[step.0]) {
            let value = match self.computed_in[id] {
                Some(first) if first < pass => format!("kept{id}[slot][lane][b]"),
                _ => self.at_point(id, step),
            };
            line!(self, "const {} v{id} = {value};", self.calls.type_of(step));
            if kept[id] {
                line!(self, "kept{id}[slot][lane][b] = v{id};");
            }
        }
        for (id, step) in self.reductions(pass) {
            let (mut value, parameter) = (self.value(step.args[0]), self.constant(step.args[1]));
            if step.call().is_some() {
                // The user's function must not see the values of a point that does not exist.
                value = format!("chunk.has(lane, b) ? {value} : {parameter}");
            }
            let index = step.args.get(2).map_or("0".into(), |&index| self.value(index));
            let widened = format!("narrow<decltype(widen({parameter}))>(widen({value}))");
            line!(
                self,
                "parts{id}[lane * S::BUNDLE + b] = total{id}.reducer.of({widened}, {index});"
            );
        }
        self.stored_in(pass).for_each(|(index, step)| {
            line!(self, "out{index}.set(lane, b, {});", self.value(step))
        });
        line!(self, "}}");
        self.reductions(pass).for_each(|(id, _)| line!(self, "total{id}.add(chunk, parts{id});"));
        self.stored_in(pass)
            .for_each(|(index, _)| line!(self, "p.out{index}.store(chunk, out{index});"));
    }
}
