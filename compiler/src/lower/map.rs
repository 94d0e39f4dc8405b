//! Maps, gathers and scatters.

use super::{
    bins::Bins,
    lowering::{EXTRA, Lowering, ROOM, SMALL, unrolling, values},
    map_tiles::Tiles,
};
use crate::{
    emit::{Source, emit},
    ir::{Id, Node, Op, Role, Slice},
    parameters::map::{STENCIL_LANES, THREADS},
    plan::{Start, Style, TilePlan},
    refusal::Result,
};
use std::collections::HashMap;

/// With fewer elements, a transposed operand is not worth a kernel that takes it through shared memory.
const LEAST_TRANSPOSED: usize = 1 << 15;

/// More loads than this, for one element, are not held in registers together.
const MOST_HOISTED: usize = 64;

/// The bytes of inputs that a thread holds at most, and that a thread of a stencil does.
const HELD_BYTES: usize = 192;
const STENCIL_BYTES: usize = 320;

/// What the kernels compute.
struct Work<'a> {
    results: &'a [(Id, Node)],
    roots: Vec<Id>,
    slice: Slice,
    hoisted: Vec<Id>,
    loaded: Vec<usize>,
    outputs: Vec<usize>,
    used: Vec<usize>,
}

/// For `Store` nodes and effects, over a shape that has elements.
pub(super) fn lower(call: &mut Lowering, results: &[(Id, Node)], effects: &[Id]) -> Result<()> {
    if results.is_empty() && effects.is_empty() {
        return Ok(());
    }
    let (slice, outputs) = (call.slice(results, effects), call.outputs(results));
    let loaded = call.expression.loads(&slice);
    let used = [&loaded[..], &outputs].concat();
    // A scatter has no output to follow.
    let spread = |k: &usize| (call.operands[*k].role == Role::Output, call.operands[*k].spread());
    let leader = used.iter().copied().rev().max_by_key(spread).unwrap_or(0);
    let mut space = call.space(&used);
    space.simplify(leader);
    let mut main = TilePlan::new(space);
    let work = Work {
        results,
        roots: [&values(results), effects].concat(),
        hoisted: hoisted(call, &slice),
        slice,
        loaded,
        outputs,
        used,
    };
    let tail = (!work.slice.has(Op::Object) && !work.slice.has(Op::Loop)).then(|| main.split_off_tail()).flatten();
    [main].into_iter().chain(tail).try_for_each(|plan| launch(call, &work, tiles(call, &work, plan)))
}

fn tiles(call: &Lowering, work: &Work<'_>, mut plan: TilePlan<ROOM>) -> Tiles {
    if plan.elements() < LEAST_TRANSPOSED {
        plan.transposed.fill(false);
    }
    let moves = |k: usize| plan.col.strides[k] != 0;
    let size = |k: &usize| call.operands[*k].start.size;
    let bytes: usize = work.loaded.iter().filter(|&&k| moves(k)).map(size).sum();
    // Much of a stencil's arithmetic is done once for each thread, so it gains more from having several elements.
    let cost = call.expression.cost(&work.slice).div_ceil(if work.hoisted.is_empty() { 1 } else { 2 });
    let held = if work.hoisted.is_empty() { HELD_BYTES } else { STENCIL_BYTES };
    let most = unrolling(cost, bytes + hoisted_bytes(call, work), held).min(32);
    let (vector_width, is_computed) = (call.vector_width(&work.used, moves), work.slice.has(Op::Object));
    // Computed accesses coalesce only if neighbouring threads have neighbouring elements.
    let run = |most: usize| Some(vector_width.min(most)).filter(|&run| !is_computed && plan.goes_in_vectors(run));
    let is_stencil = is_computed && most >= 2 && plan.row.size >= 16 && plan.col.size > 2 * STENCIL_LANES;
    let is_general = plan.elements() < SMALL && !plan.transposed.contains(&true);
    let (run, runs, packed, edge) = match run(most) {
        _ if is_general => (1, 1, false, 0),
        _ if plan.transposed.contains(&true) => {
            let edge = if most >= 16 && vector_width >= 4 { 64 } else { 32 };
            let (elements, run) = (edge * edge / THREADS, run(edge * edge / THREADS));
            (run.unwrap_or(1), elements / run.unwrap_or(1), run.is_some(), edge)
        }
        Some(run) => (run, 4.min(most / run), true, 0),
        None if is_stencil && work.slice.operands(Op::Object).iter().any(|&k| call.operands[k].role == Role::Table) => {
            (most.min(4), (most / 4).clamp(1, 4), false, 0)
        }
        None => (1, 8.min(most), false, 0),
    };
    Tiles { plan, style: Style { run, runs, packed, edge }, is_general }
}

/// The loads of a stencil: each index is the element's own, moved by what is the same for all. So nearly every warp is
/// far from the edges, and can check that once.
fn hoisted(call: &Lowering, slice: &Slice) -> Vec<Id> {
    #[derive(Clone, Copy, PartialEq)]
    enum Index {
        Uniform,
        Moved,
        Other,
    }
    use Index::*;
    let (expression, mut kinds) = (&call.expression, HashMap::new());
    for &(id, node) in &slice.0 {
        let arguments = Vec::from_iter(node.arguments().map(|argument| kinds[&argument]));
        let kind = match (node.op(), &arguments[..]) {
            (Op::Object, _)
                if expression.reached(id).is_some_and(|(_, it)| it.is_small() && !it.is_target && !it.follows) =>
            {
                Uniform
            }
            (Op::Coordinate, _) if !arguments.contains(&Other) => {
                if arguments.contains(&Moved) {
                    Moved
                } else {
                    Uniform
                }
            }
            _ if !node.of().is_integer() => Other,
            (Op::Operand, _) if call.operands[usize::from(node.fields()[0])].role == Role::Index => Moved,
            (Op::Add, [Uniform, Moved]) | (Op::Add | Op::Sub, [Moved, Uniform]) => Moved,
            (Op::Number | Op::Literal | Op::Size, _) => Uniform,
            (Op::Join | Op::Cast | Op::Add | Op::Sub | Op::Mul | Op::Neg, _)
                if arguments.iter().all(|&kind| kind == Uniform) =>
            {
                Uniform
            }
            _ => Other,
        };
        kinds.insert(id, kind);
    }
    let is_hoisted =
        |&(id, node): &(Id, Node)| kinds[&node.fields()[0]] == Moved && expression.scopes(id).next().is_none();
    let loads = Vec::from_iter(slice.with(Op::Load).filter(is_hoisted).map(|(id, _)| id));
    if (2..=MOST_HOISTED).contains(&loads.len()) { loads } else { Vec::new() }
}

/// The registers that one element's hoisted loads take.
fn hoisted_bytes(call: &Lowering, work: &Work<'_>) -> usize {
    work.hoisted.iter().map(|&id| call.expression.node(id).of().size().max(4)).sum()
}

fn launch(call: &mut Lowering, work: &Work<'_>, mut tiles: Tiles) -> Result<()> {
    // The square of a transposed operand would not fit beside the bins.
    let bins = Bins::choose(call, &work.slice).filter(|_| tiles.style.edge == 0);
    let Some(Bins { target, name, count, blocks }) = bins else {
        let mut source = tiles.begin(call, &["map"], &work.used, &work.slice)?;
        write_tile(call, work, &tiles, &mut source, "blockIdx.x");
        return tiles.launch(call, source, |all| all);
    };

    let all = tiles.plan.cover(tiles.style)?.2.blocks;
    // A block with hashed bins takes tiles that follow each other, since those have the most in common.
    let each = all.div_ceil(blocks.max(1));
    let known = [all, count.unwrap_or(each)];
    (0..2).for_each(|index| tiles.plan.starts[EXTRA[index]] = Start::at(known[index] as u64, 0));
    let mut source = tiles.begin(call, &["bins"], &[&work.used[..], &EXTRA].concat(), &work.slice)?;
    let [end, second] = EXTRA.map(|k| format!("unsigned({}.start)", source.operand(k)));
    source.binned = Some(target);
    emit!(source, "{name} sums(p.object{target}.start, {second});");
    match count {
        Some(_) => emit!(source, "for (unsigned block = blockIdx.x; block < {end}; block += gridDim.x) {{"),
        None => {
            emit!(source, "const unsigned first = blockIdx.x * {second}, end = min(first + {second}, {end});");
            emit!(source, "for (unsigned block = first; block < end; block++) {{");
        }
    }
    write_tile(call, work, &tiles, &mut source, "block");
    source.line("sums.end_tile();");
    source.line("}");
    source.line("sums.flush();");
    tiles.launch(call, source, |all| if count.is_some() { all.min(blocks).max(1) } else { all.div_ceil(each) })
}

fn write_tile(call: &Lowering, work: &Work<'_>, tiles: &Tiles, source: &mut Source, block: &str) {
    emit!(source, "const Shape share(p.geometry, {block});");
    source.declare_offsets("share.rest");
    tiles.load(call, source, &work.loaded);
    let vector_width = if tiles.style.packed { tiles.style.run } else { 1 };
    let uses = Vec::from_iter(work.results.iter().map(|(_, node)| call.declare_output(source, *node, vector_width)));
    let hoisted = if tiles.is_general { &[][..] } else { &work.hoisted };
    if !hoisted.is_empty() {
        source.hoist(&call.expression, hoisted);
        let elements = tiles.style.run * tiles.style.runs;
        let threads = if elements * hoisted_bytes(call, work) > HELD_BYTES { 512 } else { 768 };
        source.resident_threads = (elements > 1).then_some(threads);
    }
    source.for_each_element_after(&call.expression, hoisted, &work.roots, &uses);
    tiles.store(call, source, &work.outputs);
}
