//! Filters, on the skeleton of `filter.cuh`.

use super::{
    launch::Parameters,
    lowering::{Lowering, ROOM, SMALL, unrolling, values},
    operands::Layout,
};
use crate::{
    element::Type,
    emit::{Source, emit},
    ir::{Node, Op, Slice, Tag},
    parameters::map::THREADS,
    plan::{Axis, Start},
    refusal::{Result, ensure},
};

/// The bytes of inputs, and those of outputs, that a thread holds at most.
const HELD_BYTES: usize = 128;

/// With more on a multiprocessor, a thread's elements would not fit its registers.
const RESIDENT_BLOCKS: usize = 3;

/// The call's axes from the fastest, joined where all these operands continue from one to the next.
fn row_major_axes(call: &Lowering, operands: &[usize]) -> Vec<Axis<ROOM>> {
    let mut axes = Vec::from_iter(call.space(operands).axes.into_iter().rev().filter(|axis| axis.size != 1));
    axes.dedup_by(|slow, fast| fast.absorb(slow));
    if axes.is_empty() { vec![Axis::UNIT] } else { axes }
}

/// An element that is only kept does not pass through `f32`, which would change a NaN or an 8-bit infinity.
fn unconverted(call: &Lowering, store: Node) -> Node {
    let ([value, _, output], of) = (store.fields(), call.operands[store.destination()].of);
    let widened = Some(call.expression.node(value)).filter(|node| node.op() == Op::Cast && node.of() == Type::F32);
    let original = widened.map(|node| node.fields()[0]).filter(|&id| call.expression.node(id).of() == of);
    let is_narrow = matches!(of, Type::F16 | Type::Bf16 | Type::E4m3 | Type::E5m2);
    original.filter(|_| is_narrow).map_or(store, |id| Node::new(Op::Store, of, [id, 0, output]))
}

pub(super) fn lower(call: &mut Lowering, described: &[(Tag, Layout)]) -> Result<()> {
    let (len, counter) = (call.program.len, call.operands[0].of);
    ensure!(
        counter.holds(len),
        TooLarge,
        "it may keep {len} elements, which a count of {} cannot hold",
        counter.name()
    );
    let mut parameters = Parameters::default();
    parameters.push_address("count", call.operands[0].start);
    let store_count = |count: &str| format!("put(pointer<{0}>(p.count), {0}({count}));", counter.name());
    if len == 0 {
        let mut source = Source::new(&[], &[], &Slice::default());
        source.line(&store_count("0"));
        return call.launch_with(&source, parameters, [1, 1]);
    }

    let (results, effects) = (call.results(), call.expression.effects());
    let slice = call.slice(&results, &effects);
    let (loaded, (condition, stores)): (_, (Vec<_>, Vec<_>)) =
        (call.expression.loads(&slice), results.iter().partition(|(_, node)| node.destination() == 0));
    let (axes, outputs) = (row_major_axes(call, &loaded), call.outputs(&stores));
    let bytes = |operands: &[usize]| operands.iter().map(|&k| call.operands[k].start.size).sum::<usize>();
    ensure!(
        bytes(&outputs) <= HELD_BYTES,
        TooLarge,
        "the outputs have {} bytes for each element, and can have {HELD_BYTES}",
        bytes(&outputs)
    );
    let most = if axes.len() > 1 || len < SMALL { 4 } else { 32 };
    let elements = unrolling(call.expression.cost(&slice), bytes(&loaded).max(bytes(&outputs)), HELD_BYTES).min(most);
    let tiles = len.div_ceil(elements * THREADS);
    ensure!(tiles < 1 << 31, TooLarge, "the inputs need {tiles} blocks, more than a grid has");
    call.program.clears = true;
    parameters.push_address("ticket", call.program.workspace.reserve(1, 4)?);
    parameters.push_address("cells", call.program.workspace.reserve(tiles, 8)?);
    parameters.fields.push(format!("u64 len, tiles, sizes[{}];", axes.len()));
    [len, tiles].into_iter().chain(axes.iter().map(|axis| axis.size)).for_each(|size| _ = parameters.push(size));

    let mut source = Source::new(&["filter"], &[], &slice);
    source.resident_threads = Some(RESIDENT_BLOCKS * THREADS);
    emit!(source, "constexpr int E = {elements};");
    emit!(source, "typedef Stripe<E> Shape;");
    outputs.iter().for_each(|&k| emit!(source, "__shared__ {} packed{k}[E * THREADS];", call.operands[k].of.name()));
    emit!(source, "for (Compactor<E> block(pointer<u32>(p.ticket), pointer<u64>(p.cells), p.tiles);;) {{");
    emit!(source, "const Shape share(p.len, block.tile);");
    let mut place = |k: usize, start: Start, words: &[isize]| {
        parameters.push_address(&format!("start{k}"), start);
        parameters.fields.push(format!("i64 words{k}[{}];", words.len()));
        words.iter().for_each(|&word| _ = parameters.push(word));
    };
    for &k in &loaded {
        let (operand, strides) = (&call.operands[k], Vec::from_iter(axes.iter().map(|axis| axis.strides[k])));
        place(k, operand.start, &strides);
        let offset = match strides[..] {
            [stride @ (0 | 1)] => format!("[](i64 at) {{ return at * {stride}; }}"),
            _ => format!("[&](i64 at) {{ return offset_of(at, p.sizes, p.words{k}); }}"),
        };
        let (name, start) = (operand.of.name(), operand.typed(&format!("p.start{k}")));
        match operand.is_memory() {
            true => emit!(source, "Shape::Elements<{name}> x{k}; share.load(x{k}, {start}, {offset});"),
            false => emit!(source, "i64 x{k}[E]; share.count(x{k}, {offset});"),
        }
    }
    let mut uses =
        Vec::from_iter(stores.iter().map(|&(_, node)| call.declare_output(&mut source, unconverted(call, node), 1)));
    uses.push(format!("kept |= u32(v{} & share.has(e)) << e;", values(&condition)[0]));
    source.line("u32 kept = 0;");
    source.for_each_element(&call.expression, &[values(&results), effects].concat(), &uses);

    source.line("const auto write = [&](i64 start, u32 len) {");
    for &k in &outputs {
        let (operand, Layout { shape, strides }) = (&call.operands[k], &described[k].1);
        place(k, operand.start, &[shape[0] as isize, if shape[0] > 1 { strides[0] } else { 1 }]);
        let stride = if strides[0] == 1 { "1".into() } else { format!("p.words{k}[1]") };
        let vector = operand.typed(&format!("p.start{k}"));
        emit!(source, "write_packed({vector}, p.words{k}[0], {stride}, start, len, packed{k});");
    }
    source.line("};");
    let packs = String::from_iter(outputs.iter().map(|k| format!("packed{k}[at] = y{k}[e]; ")));
    emit!(source, "const auto finish = [&](u64 total) {{ {} }};", store_count("total"));
    emit!(source, "if (!block.step(kept, write, finish, [&](int e, u32 at) {{ {packs}}})) break;");
    source.line("}");
    call.launch_with(&source, parameters, [tiles.min(RESIDENT_BLOCKS * call.gpu.multiprocessors), THREADS])
}
