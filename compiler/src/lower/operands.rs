//! Reads a key's operands back, and checks that their shapes fit together.

use super::lowering::Operand;
use crate::{
    ir::{Along, Declared, Object, Role, Skeleton, Tag},
    plan::{Base, Start},
    refusal::{Result, ensure, refusal},
    shape::{Shape, broadcast_hint, dense_len},
};
use std::iter;

#[derive(Clone)]
pub(crate) struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
}

impl Layout {
    /// Takes one from the start of some words.
    pub fn take(words: &mut &[u64], rank: usize) -> Option<Self> {
        let pairs = words.split_off(..2 * rank)?.chunks(2);
        let (shape, strides) = pairs.map(|pair| (pair[0] as usize, pair[1] as isize)).unzip();
        Some(Self { shape, strides })
    }
}

pub(super) fn described(mut words: &[u64]) -> Vec<(Tag, Layout)> {
    let next = || {
        let tag = Tag::decode(*words.split_off_first()?);
        Layout::take(&mut words, if tag.role.has_layout() { tag.rank } else { 0 }).map(|layout| (tag, layout))
    };
    iter::from_fn(next).collect()
}

/// The call's shape, and what to call the operand that it comes from.
pub(super) fn shape_of(skeleton: Skeleton, all: &[(Tag, Layout)]) -> Result<(&[usize], String)> {
    if let Some((_, out)) = all.iter().find(|(tag, _)| tag.role == Role::Output).filter(|_| skeleton.is_elementwise()) {
        return Ok((&out.shape, "the output".into()));
    }
    let inputs = || all.iter().filter(|(tag, _)| matches!(tag.role, Role::Input | Role::Linear));
    let Some((tag, first)) = inputs().find(|(tag, _)| tag.rank > 0).or(inputs().next()) else {
        return Err(refusal!(Shape, "no input has a shape; add a view, or a `Grid`"));
    };
    let len = first.shape.iter().try_fold(1isize, |len, &size| len.checked_mul(isize::try_from(size.max(1)).ok()?));
    ensure!(len.is_some(), TooLarge, "the shape {:?} has more elements than can be counted", first.shape);
    Ok((&first.shape, format!("input {}", tag.number)))
}

fn object(tag: &Tag, Layout { shape, strides }: &Layout) -> Object {
    // The strides of an empty view, and of an axis of size 1, may be anything.
    let all = || shape.iter().copied().zip(strides.iter().copied());
    let reach = all().map(|(size, stride)| size.saturating_sub(1).saturating_mul(stride.unsigned_abs()));
    Object {
        of: tag.of,
        misalignment: tag.misalignment,
        axes: (1..).zip(all()).filter(|(axis, _)| [0, *axis].contains(&tag.number)).map(|(_, axis)| axis).collect(),
        follows: tag.number > 0,
        is_target: tag.role == Role::Target,
        dense_len: dense_len(shape, strides),
        reach: reach.fold(0, usize::saturating_add),
    }
}

/// Gives an operand a stride for each axis of the call.
pub(super) fn fit(
    (skeleton, along): (Skeleton, Along),
    (shape, giver): (&[usize], &str),
    index: usize,
    (tag, layout): &(Tag, Layout),
) -> Result<(Operand, Declared)> {
    let (rank, number, Layout { shape: own, strides }) = (shape.len(), tag.number, layout);
    let mismatch =
        |name: String, hint: &str| refusal!(Shape, "{name} is {} but {giver} is {}{hint}", Shape(own), Shape(shape));
    let mut fitted = vec![0; rank];
    match tag.role {
        Role::Table | Role::Target if number > 0 => {
            let others = || (0..rank).filter(|axis| axis + 1 != number);
            if own.len() != rank || number > rank || others().any(|axis| own[axis] != shape[axis]) {
                return Err(mismatch("the indexed view".into(), ""));
            }
            let moving = others().filter(|&axis| own[axis] > 1 && !own.contains(&0));
            moving.for_each(|axis| fitted[axis] = strides[axis] * tag.of.size() as isize);
        }
        Role::Table | Role::Target | Role::Tile | Role::Discarded | Role::InputList | Role::OutputList => {}
        Role::PerLine if skeleton != Skeleton::MapLines => {
            return Err(refusal!(Argument, "output {index} is `PerLine`, which only `map_lines` can write"));
        }
        Role::Input if own.is_empty() => {}
        Role::Output if skeleton == Skeleton::Filter => {
            ensure!(
                own.len() == index.min(1),
                Shape,
                "output {} is {}, and must be a vector",
                index.max(1) - 1,
                Shape(own)
            );
        }
        Role::Output | Role::PerLine if skeleton == Skeleton::Reduce || tag.role == Role::PerLine => {
            let kept: Vec<usize> = (0..rank).filter(|&axis| own.len() == rank || !along.has(axis)).collect();
            let wanted = kept.iter().map(|&axis| if along.has(axis) { 1 } else { shape[axis] });
            if !wanted.eq(own.iter().copied()) {
                let axes: Vec<usize> = (0..rank).filter(|&axis| along.has(axis)).collect();
                let hint = format!("; it needs that shape, with the axes {axes:?} left out or of size 1");
                return Err(mismatch(format!("output {index}"), &hint));
            }
            (kept.iter().zip(strides).filter(|(axis, _)| !along.has(**axis)))
                .for_each(|(&axis, &by)| fitted[axis] = by);
        }
        Role::Output | Role::Input | Role::Linear if own == shape => fitted.clone_from(strides),
        Role::Output if skeleton == Skeleton::Tile && own.len() == rank => fitted.clone_from(strides),
        Role::Output | Role::PerLine => return Err(mismatch(format!("output {index}"), "")),
        Role::Input if shape.is_empty() => {
            return Err(mismatch(format!("input {number}"), "; a new array takes the shape of the first input"));
        }
        Role::Input => return Err(mismatch(format!("input {number}"), &broadcast_hint("it", own, shape))),
        Role::Linear => return Err(mismatch(format!("input {number}"), "")),
        Role::Repeated => {
            let pairs = || own.iter().rev().zip(shape.iter().rev());
            if own.len() > rank || pairs().any(|(size, wanted)| size != wanted && *size != 1) {
                return Err(mismatch(
                    format!("input {number}"),
                    "; `Broadcast` aligns the last axes, and repeats those of size 1",
                ));
            }
            for (fitted, (&size, &stride)) in fitted.iter_mut().rev().zip(own.iter().zip(strides).rev()) {
                *fitted = if size == 1 { 0 } else { stride };
            }
        }
        Role::Index => {
            ensure!(tag.rank == rank, Shape, "the index has {} axes but {giver} is {}", tag.rank, Shape(shape));
            fitted[number] = 1;
        }
        Role::Position => fitted = Operand::position(shape, Along::ALL).strides,
    }
    let start = match tag.role {
        Role::Output | Role::PerLine | Role::Input | Role::Repeated | Role::InputList | Role::OutputList => {
            Start { base: Base::View(index), address: tag.misalignment, size: tag.of.size() }
        }
        _ => Start::default(),
    };
    let object = matches!(tag.role, Role::Table | Role::Target).then(|| object(tag, layout));
    ensure!(
        skeleton == Skeleton::Map || object.as_ref().is_none_or(|object| !object.follows),
        Argument,
        "only a map can follow the axes of a view that it indexes"
    );
    let varies = (0..rank).any(|axis| along.has(axis) && fitted[axis] != 0);
    let declared = Declared { role: tag.role, of: tag.of, varies, object, tile: None };
    Ok((Operand { role: tag.role, of: tag.of, start, strides: fitted }, declared))
}
