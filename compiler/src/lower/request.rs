//! Checks a key, and gives it to the skeleton that suits it.

use super::{
    filter,
    launch::{Gpu, Lowered},
    line_map,
    list::{self, Lists},
    lowering::Lowering,
    map,
    operands::{described, fit, shape_of},
    reduce, scan, tile, windows,
};
use crate::{
    ir::{Along, Header, Key, MAX_OPERANDS, Node, Reducer, Skeleton, verify},
    refusal::{Result, ensure, refusal},
    shape::Shape,
};

/// The launches of a key.
pub fn lower(gpu: Gpu, key: &Key) -> Result<Lowered> {
    let (&header, layouts) = key.layouts.split_last().expect("a key has a header");
    let (Header { skeleton, along, .. }, described) = (Header::decode(header), described(layouts));
    let count = described.len();
    ensure!(count <= MAX_OPERANDS, TooLarge, "it has {count} views, planes and indices, and can have {MAX_OPERANDS}");
    let lists = Lists::read((skeleton, along), &described, &key.items)?;
    let (shape, giver) = if lists.is_some() { (&[][..], String::new()) } else { shape_of(skeleton, &described)? };
    if let Some(axis) = (shape.len()..16).find(|&axis| along != Along::ALL && along.has(axis)) {
        return Err(refusal!(OutOfBounds, "there is no axis {axis} in {giver}, which is {}", Shape(shape)));
    }
    let fit = |(index, each)| fit((skeleton, along), (shape, &giver), index, each);
    let (operands, mut declared): (Vec<_>, Vec<_>) = described.iter().enumerate().map(fit).collect::<Result<_>>()?;
    if skeleton == Skeleton::Tile {
        tile::declare(shape, &described, &mut declared)?;
    }
    let len = lists.as_ref().map_or(shape.iter().product(), Lists::len);
    // A reduction of no terms still has a kernel, for its identity.
    let runs =
        len > 0 || skeleton == Skeleton::Reduce && (0..shape.len()).all(|axis| along.has(axis) || shape[axis] > 0);
    let expression = verify(skeleton, &declared, runs, &key.nodes)?;
    let program = Lowered { len, ..Lowered::default() };
    let mut call = Lowering { gpu, operands, shape: shape.to_vec(), expression, program };

    let (results, effects) = (call.results(), call.expression.effects());
    let has_results = !(results.is_empty() && effects.is_empty()) && call.count(Along(!along.0)) > 0;
    if has_results && skeleton == Skeleton::Reduce {
        let terms = if lists.is_some() { len } else { call.count(along) };
        results.iter().try_for_each(|(_, node)| check_reduction(&call, *node, terms))?;
    }
    match (skeleton, lists) {
        (Skeleton::Filter, _) => filter::lower(&mut call, &described)?,
        (Skeleton::Tile, _) => tile::lower(&mut call, &described)?,
        _ if !has_results => {}
        (_, Some(lists)) => list::lower(&mut call, &lists, skeleton)?,
        _ if results.is_empty() && len == 0 => {}
        _ if results.is_empty() && skeleton != Skeleton::MapLines => map::lower(&mut call, &results, &effects)?,
        (Skeleton::Reduce, _) if windows::suit(&call, along) => windows::lower(&mut call, along, &results, &effects)?,
        (Skeleton::Reduce, _) => reduce::lower(&mut call, along, &results, &effects)?,
        (Skeleton::MapLines, _) => line_map::lower(&mut call, along)?,
        _ if len == 0 => {}
        (Skeleton::Scan, _) => scan::lower(&mut call, along)?,
        (Skeleton::Map, _) => map::lower(&mut call, &results, &effects)?,
    }
    Ok(call.program)
}

fn check_reduction(call: &Lowering, node: Node, count: usize) -> Result<()> {
    let (reducer, index) = (node.reducer(), call.operands[node.destination()].of);
    let picks = reducer.gives_index() || matches!(reducer, Reducer::Min | Reducer::Max);
    ensure!(
        count > 0 || !picks,
        Shape,
        "the inputs are {}, and `{}` of no elements has no result",
        if call.shape.is_empty() { "empty".into() } else { Shape(&call.shape).to_string() },
        reducer.name()
    );
    ensure!(
        !reducer.gives_index() || index.holds(count - 1),
        TooLarge,
        "`{}` runs over {count} elements, and an output of {} cannot hold every index",
        reducer.name(),
        index.name()
    );
    Ok(())
}
