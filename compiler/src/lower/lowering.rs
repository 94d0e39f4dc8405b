//! A call that is being lowered, and the part of a kernel's source and parameters that all skeletons share.

use super::launch::{Gpu, Launch, Lowered, Parameters, entry_point};
use crate::{
    element::Type,
    emit::{Source, emit},
    ir::{Along, Expression, Id, MAX_OPERANDS, Node, Op, Reducer, Role, Slice},
    parameters::{grid::Divisor, schema::Shared},
    plan::{Axis, Base, Grid, IterationSpace, Start},
    refusal::{Result, ensure},
};
use std::any::type_name;

/// Room for a call's operands, those that planning adds, and [`EXTRA`].
pub(super) const ROOM: usize = MAX_OPERANDS + 12;

/// Two operands for whatever else a kernel has to know. Their starts are its values.
pub(super) const EXTRA: [usize; 2] = [ROOM - 1, ROOM - 2];

/// The instructions that a thread's elements may take together. Beyond that, compiling is slow and nothing is gained.
const UNROLLED_COST: usize = 512;

/// Fewer elements do not fill a device, and take about the time of any launch. So a thread takes as few as it can, and
/// one general kernel serves all such shapes and layouts.
pub(super) const SMALL: usize = 1 << 18;

/// How many elements a thread can have, if each takes these instructions, and so many of the bytes that it may hold.
pub(super) fn unrolling(cost: usize, bytes: usize, held: usize) -> usize {
    1 << (UNROLLED_COST / cost).min(held / bytes.max(1)).max(1).ilog2()
}

pub(super) struct Operand {
    pub role: Role,
    pub of: Type,
    pub start: Start,
    /// Along each axis of the call.
    pub strides: Vec<isize>,
}

impl Operand {
    /// Counts the elements along some axes, in row-major order.
    pub fn position(shape: &[usize], along: Along) -> Self {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for axis in (0..shape.len()).rev().filter(|&axis| along.has(axis)) {
            (strides[axis], stride) = (stride, stride * shape[axis].max(1) as isize);
        }
        Self { role: Role::Position, of: Type::I64, start: Start::default(), strides }
    }

    pub fn is_memory(&self) -> bool {
        self.start.size > 0
    }

    /// The pointer or the index that a parameter stands for.
    pub fn typed(&self, start: &str) -> String {
        if self.is_memory() { format!("pointer<{}>({start})", self.of.name()) } else { format!("i64({start})") }
    }

    /// Threads follow the operand for which this is greatest.
    pub fn spread(&self) -> (bool, usize) {
        (self.is_memory(), self.strides.iter().filter(|&&stride| stride != 0).count())
    }
}

pub(super) struct Lowering {
    pub gpu: Gpu,
    pub shape: Vec<usize>,
    pub operands: Vec<Operand>,
    pub expression: Expression,
    pub program: Lowered,
}

/// The values that some `Store` or `Reduce` nodes take.
pub(super) fn values(results: &[(Id, Node)]) -> Vec<Id> {
    results.iter().map(|(_, node)| node.fields()[0]).collect()
}

impl Lowering {
    /// The nodes that say what becomes of the closure's results. What is discarded is left out, unless it is a part of a
    /// state.
    pub fn results(&self) -> Vec<(Id, Node)> {
        let is_kept = |node: &Node| match node.op() {
            Op::Reduce if node.reducer() == Reducer::Custom => true,
            op => matches!(op, Op::Store | Op::Reduce) && self.operands[node.destination()].role != Role::Discarded,
        };
        self.expression.all().filter(|(_, node)| is_kept(node)).collect()
    }

    /// All that a kernel computes for these results and effects, with the functions of a `Custom` reducer.
    pub fn slice(&self, results: &[(Id, Node)], effects: &[Id]) -> Slice {
        let functions = self.expression.all().filter(|(_, node)| node.op() == Op::Return);
        self.expression
            .slice(results.iter().copied().chain(functions).map(|(id, _)| id).chain(effects.iter().copied()), true)
    }

    /// The operands that these results are stored in.
    pub fn outputs(&self, results: &[(Id, Node)]) -> Vec<usize> {
        let destinations = results.iter().map(|(_, node)| node.destination());
        destinations.filter(|&k| self.operands[k].role != Role::Discarded).collect()
    }

    /// How many elements there are along some axes.
    pub fn count(&self, along: Along) -> usize {
        (0..self.shape.len()).filter(|&axis| along.has(axis)).map(|axis| self.shape[axis]).product()
    }

    pub fn add(&mut self, operand: Operand) -> usize {
        self.operands.push(operand);
        self.operands.len() - 1
    }

    pub fn space(&self, used: &[usize]) -> IterationSpace<ROOM> {
        let mut space = IterationSpace::new(&self.shape);
        used.iter().for_each(|&k| space.set(k, self.operands[k].start, &self.operands[k].strides));
        space
    }

    /// The largest vector for those of the operands that `move` from one of a thread's elements to the next.
    pub fn vector_width(&self, used: &[usize], moves: impl Fn(usize) -> bool) -> usize {
        let widest = used.iter().filter(|&&k| moves(k)).map(|&k| self.operands[k].start.size).max();
        16 / widest.filter(|&size| size > 0).unwrap_or(4).max(2)
    }

    /// `value`, which has the type `of`, as an element of operand `k`.
    pub fn stored(&self, k: usize, value: &str, of: Type) -> String {
        let wanted = self.operands[k].of;
        if wanted == of { value.to_owned() } else { format!("op::cast<{}>({value})", wanted.name()) }
    }

    /// Adds a launch over a grid.
    pub fn launch<G: Shared, O: Shared>(
        &mut self,
        source: Source,
        (geometry, grid): (G, Grid<'_, ROOM>),
        operand: impl Fn(usize) -> (O, Start),
        threads: usize,
    ) -> Result<()> {
        let (count, rank) = (source.used.len(), source.rank);
        let [geometry_type, operand_type] = [type_name::<G>(), type_name::<O>()].map(|path| path.rsplit("::").next());
        let mut parameters = Parameters::default();
        parameters.fields.push(format!("{} geometry;", geometry_type.unwrap_or_default()));
        parameters.push(geometry);
        parameters.fields.push(format!("{} operands[{count}];", operand_type.unwrap_or_default()));
        source.used.iter().map(|&k| operand(k)).for_each(|(fields, start)| parameters.push_operand(fields, start));
        assert!(grid.outer.len() <= rank, "a kernel has parameters for all its outer axes");
        if rank > 0 {
            let axes = || (0..rank).map(|axis| grid.outer.get(axis).unwrap_or(&Axis::UNIT));
            parameters.fields.extend([format!("i64 strides[{rank}][{count}];"), format!("Divisor sizes[{rank}];")]);
            axes().for_each(|axis| source.used.iter().for_each(|&k| _ = parameters.push(axis.strides[k])));
            axes().for_each(|axis| _ = parameters.push(Divisor::new(axis.size)));
        }
        self.launch_with(&source, parameters, [grid.blocks, threads])
    }

    /// Appends the parameters that do not depend on the skeleton.
    pub fn push_shared(&self, source: &Source, parameters: &mut Parameters) {
        for (k, object) in source.objects.iter().filter_map(|&k| Some((k, self.expression.object(k)?))) {
            parameters.fields.push(format!("Object<{}> object{k};", object.axes.len()));
            parameters.push_operand(0u64, Start { base: Base::View(k), address: object.misalignment, size: 0 });
            object.axes.iter().for_each(|&(size, _)| _ = parameters.push(size));
            (0..object.axes.len()).for_each(|axis| _ = parameters.push(object.stride(axis)));
        }
        if source.numbers > 0 {
            parameters.push_numbers(source.numbers);
        }
    }

    /// Adds a launch that has these parameters of its skeleton.
    pub fn launch_with(
        &mut self,
        source: &Source,
        mut parameters: Parameters,
        [blocks, threads]: [usize; 2],
    ) -> Result<()> {
        self.push_shared(source, &mut parameters);
        let (bytes, most) = (parameters.size(), self.gpu.parameter_bytes);
        ensure!(
            bytes <= most,
            TooLarge,
            "its layouts and host numbers take {bytes} bytes, and a kernel can have {most} with this version of CUDA; \
             split it into several calls"
        );

        let bounds = source.resident_threads.map_or(threads.to_string(), |all| format!("{threads}, {}", all / threads));
        let text = format!(
            "{}\nstruct Parameters {{\n    {}\n}};\nstatic_assert(sizeof(Parameters) == {bytes}, \"\");\n\n{}",
            source.preamble,
            std::mem::take(&mut parameters.fields).join("\n    "),
            entry_point(&bounds, &source.text),
        );
        self.program.launches.push(Launch {
            source: text,
            blocks,
            threads,
            shared_bytes: source.shared_bytes,
            is_dependent: source.is_dependent,
            parameters,
        });
        Ok(())
    }

    /// Declares `yk`, the elements that a `Store` node writes to operand `k` in vectors of `vector_width`, and returns the
    /// statement that sets element `e`.
    pub fn declare_output(&self, source: &mut Source, store: Node, vector_width: usize) -> String {
        let (k, mut value) = (store.destination(), store.fields()[0]);
        let (of, node) = (self.operands[k].of, |id| self.expression.node(id));
        emit!(source, "Shape::Elements<{}> y{k};", of.name());
        let whole = format!("y{k}.set(e, {});", self.stored(k, &format!("v{value}"), store.of()));
        if store.of() == of && node(value).op() == Op::Cast {
            value = node(value).fields()[0];
        }
        if !(matches!(of, Type::F16 | Type::Bf16) && node(value).of() == Type::F32 && vector_width > 1) {
            return whole;
        }
        // Halves are rounded two at a time.
        emit!(source, "f32 wide{k}[E];");
        source.pending.push(format!("y{k}.round_from(wide{k});"));
        format!("wide{k}[e] = v{value};")
    }
}
