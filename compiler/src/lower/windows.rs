//! Reductions of a few terms that lie along several axes, as in pooling. They are maps over the results, in which each
//! thread loops over the terms.

use super::{
    lowering::{Lowering, Operand, SMALL, unrolling},
    map_tiles::Tiles,
    reduction::Reduction,
};
use crate::{
    emit::emit,
    ir::{Along, Id, Node},
    plan::{Style, TilePlan},
    refusal::Result,
};

const MOST_TERMS: usize = 32;

pub(super) fn suit(call: &Lowering, along: Along) -> bool {
    let reduced = Vec::from_iter((0..call.shape.len()).filter(|&axis| along.has(axis) && call.shape[axis] > 1));
    let is_one_axis = |pair: &[usize]| {
        let continues = |operand: &Operand| {
            operand.strides[pair[1]].checked_mul(call.shape[pair[1]] as isize) == Some(operand.strides[pair[0]])
        };
        call.operands.iter().all(continues)
    };
    call.program.len >= SMALL && call.count(along) <= MOST_TERMS && !reduced.windows(2).all(is_one_axis)
}

pub(super) fn lower(call: &mut Lowering, along: Along, results: &[(Id, Node)], effects: &[Id]) -> Result<()> {
    let (slice, outputs, reductions) = (call.slice(results, effects), call.outputs(results), Reduction::all(results));
    let (loaded, terms) = (call.expression.loads(&slice), call.count(along));
    let used = [&loaded[..], &outputs].concat();
    let leader = used.iter().copied().rev().max_by_key(|&k| call.operands[k].spread()).unwrap_or(0);

    let mut space = call.space(&used);
    let reduced = (0..call.shape.len()).rev().filter(|&axis| along.has(axis));
    let mut window = Vec::from_iter(reduced.map(|axis| space.axes.remove(axis)));
    window.retain(|axis| axis.size > 1);
    space.simplify(leader);
    let mut plan = TilePlan::new(space);
    plan.transposed.fill(false);
    plan.loop_over(&window);
    let bytes = reductions.iter().map(Reduction::state_size).sum();
    let runs = unrolling(4 * call.expression.cost(&slice), bytes, 64).min(4);
    let tiles = Tiles { plan, style: Style { run: 1, runs, packed: false, edge: 0 }, is_general: false };

    let mut source = tiles.begin(call, &["map", "reducers"], &used, &slice)?;
    emit!(source, "const Shape share(p.geometry, blockIdx.x);");
    let mut uses = Vec::new();
    for reduction in &reductions {
        reduction.declare(call, &mut source);
        let (name, [_, term]) = (reduction.name, reduction.term());
        emit!(source, "S{name} s{name}[E];");
        // A user's merge may loop, so it never gets the term of an element that pads the tile.
        let term = if reduction.is_ordered() { format!("share.has(e) ? {term} : r{name}.identity()") } else { term };
        uses.push(format!("const S{name} next{name} = reducer::single(r{name}, {term}, step);"));
        uses.push(format!("s{name}[e] = step == 0 ? next{name} : r{name}.merge(s{name}[e], next{name});"));
    }
    emit!(source, "#pragma unroll 4");
    emit!(source, "for (unsigned step = 0; step < {terms}; step++) {{");
    source.declare_offsets(&format!("share.rest * {terms} + step"));
    tiles.load(call, &mut source, &loaded);
    let roots = Vec::from_iter(reductions.iter().flat_map(Reduction::values).chain(effects.iter().copied()));
    source.for_each_element(&call.expression, &roots, &uses);
    source.line("}");

    source.declare_offsets(&format!("share.rest * {terms}"));
    outputs.iter().for_each(|&k| emit!(source, "Shape::Elements<{}> y{k};", call.operands[k].of.name()));
    let finished =
        reductions.iter().flat_map(|each| each.results(call, &format!("s{}[e]", each.name), &terms.to_string()));
    source.for_each_element(
        &call.expression,
        &[],
        &Vec::from_iter(finished.map(|(k, value)| format!("y{k}.set(e, {value});"))),
    );
    tiles.store(call, &mut source, &outputs);
    tiles.launch(call, source, |all| all / terms)
}
