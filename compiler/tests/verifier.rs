//! Damages the nodes of good kernels at random. The verifier must refuse the result, or else it must be safe.
//!
//! `CUDA_SAFE_TEST_CASES` sets how many thousands are tried.

use cuda_safe_compiler::{
    element::Type,
    ir::{Along, Header, Id, Instructions::Wgmma, Key, Node, Op, Reducer, Role, Skeleton, Tag},
    lower::{Gpu, lower},
    trace::{Const, Local, Recorder, Value, fold, fold_while},
};
use std::{collections::HashMap, env};

/// Operand 0 is the output, 1 an input, 2 a table with two axes, and 3 a target with one.
const OPERANDS: [(Role, &[u64]); 4] =
    [(Role::Output, &[4, 9]), (Role::Input, &[4, 9]), (Role::Table, &[5, 6]), (Role::Target, &[7])];

fn good(skeleton: Skeleton) -> Key {
    let mut layouts = Vec::new();
    for (role, shape) in OPERANDS {
        let shape = match (role, skeleton) {
            (Role::Output, Skeleton::Reduce) => &shape[..1],
            (Role::Output, Skeleton::Filter) => &[],
            _ => shape,
        };
        layouts.push(Tag { role, of: Type::I32, rank: shape.len(), misalignment: 0, number: 0 }.encode());
        layouts.extend((0..shape.len()).flat_map(|axis| [shape[axis], shape[axis + 1..].iter().product()]));
    }
    if skeleton == Skeleton::Tile {
        layouts
            .push(Tag { role: Role::Tile, of: Type::I64, rank: 2, misalignment: 0, number: Wgmma as usize }.encode());
        layouts.extend([64, 0, 16, 0]);
    }
    let along = match skeleton {
        Skeleton::Map | Skeleton::Tile => Along::NONE,
        Skeleton::Filter => Along(3),
        _ => Along(2),
    };
    layouts.push(Header { skeleton, along, device: 0 }.encode());

    let recorder = Recorder::default();
    let x: Value<'_, i32> = recorder.value(recorder.push(Node::new(Op::Operand, Type::I32, [1, 0, 0])), Type::I32);
    let (table, target, local) =
        (recorder.lookup::<i32, 2>(2, false), recorder.target::<i32, 1>(3), Local::new([x, x]));
    let total = if skeleton == Skeleton::MapLines { x.line_max() } else { x };
    let sum = fold_while(
        x..total,
        x,
        |sum| sum.lt(Const(9)),
        |sum, i| {
            local.set(i, table.wrapped([i, sum]));
            let inner = || fold((0, i), sum, |sum, j| sum + target.clamped([j]).add(local.get_or(j, sum)));
            sum.gt(i).branch(inner, || sum.cast::<f32>().sqrt().cast::<i32>() + table.get_or([x, i], 1))
        },
    );
    target.or_skip([table.shape()[1]]).store(sum);
    let is_map = !matches!(skeleton, Skeleton::Reduce | Skeleton::Scan);
    if !is_map {
        recorder.reducer::<Value<'static, i32>>(0, |left, right| fold((0, 2), left, |sum, _| sum + right));
    }
    let (id, of) =
        if skeleton == Skeleton::Filter { (recorder.id(sum.gt(x)), Type::Bool) } else { (recorder.id(sum), Type::I32) };
    recorder.push(Node::new(if is_map { Op::Store } else { Op::Reduce }, of, [id, Reducer::Custom as Id, 0]));
    Key { layouts, items: Vec::new(), nodes: recorder.nodes().to_vec() }
}

fn good_tiles() -> Key {
    let recorder = Recorder::default();
    let x: Value<'_, i32> = recorder.value(recorder.push(Node::new(Op::Operand, Type::I32, [1, 0, 0])), Type::I32);
    let i: Value<'_, i64> = recorder.value(recorder.push(Node::new(Op::Block, Type::I64, [0; 3])), Type::I64);
    let (table, target) = (recorder.lookup::<i32, 2>(2, false), recorder.target::<i32, 1>(3));
    let sum = fold((0, table.tiles(1, 32)), x, |sum, k| {
        let a = table.load([i, k], [64, 32]).cast::<i8>();
        let [b, other] = table.load_at([k, i], [32, 8]).unpack(8).split(1);
        k.gt(i).branch(|| a.mma((b + other).cast(), sum), || sum.cumsum(0).reshape([16, 64]).t())
    });
    target.tile([i], [16]).add(sum.max_along(0));
    let picked = sum.pick(1, i.iota([1, 16])).swap_axes(0, 1).sum_along(1).t().broadcast([64, 16]);
    recorder.push(Node::new(Op::Store, Type::I32, [recorder.id(picked), 0, 0]));
    Key { nodes: recorder.nodes().to_vec(), ..good(Skeleton::Tile) }
}

/// What a node has left behind as the kernel runs.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Defined {
    Value,
    /// With the operand's role, unless it is a local, and the axes that have yet to be checked.
    Place(Option<Role>, usize),
    /// Of a table, with the axes that have yet to be narrowed.
    Window(usize),
}

/// Runs the nodes for what they define and reach, and panics at a stray access or a value that may be missing.
fn interpret(nodes: &[u64]) {
    let mut scopes: Vec<(Op, HashMap<Id, Defined>)> = vec![(Op::End, HashMap::new())];
    for (id, node) in (0..).zip(nodes.iter().map(|&word| Node(word))) {
        let seen = &scopes[scopes.iter().rposition(|(op, _)| *op == Op::Function).unwrap_or(0)..];
        let find = |id| *seen.iter().find_map(|(_, defined)| defined.get(&id)).expect("the argument has run");
        let (op, [a, b, c], arguments) =
            (node.op(), node.fields().map(usize::from), Vec::from_iter(node.arguments().map(find)));
        let takes_place = op.accesses() || matches!(op, Op::Coordinate | Op::IsInside | Op::Window | Op::LoadTile);
        assert!(arguments[usize::from(takes_place)..].iter().all(|&argument| argument == Defined::Value));
        let defined = match (op, arguments.first()) {
            (Op::Object, _) => Some(Defined::Place(Some(OPERANDS[a].0), OPERANDS[a].1.len())),
            (Op::Local, _) => Some(Defined::Place(None, b)),
            (Op::Coordinate, Some(&Defined::Place(role, axes @ 1..))) => Some(Defined::Place(role, axes - 1)),
            (Op::Window, Some(&Defined::Place(Some(Role::Table), axes @ 2) | &Defined::Window(axes @ 1..))) => {
                Some(Defined::Window(axes - 1))
            }
            (Op::LoadTile, Some(Defined::Window(0))) => Some(Defined::Value),
            (Op::Write, Some(Defined::Place(None | Some(Role::Target), 0))) => None,
            (Op::Load | Op::IsInside, Some(Defined::Place(None | Some(Role::Table), 0))) => Some(Defined::Value),
            (_, Some(Defined::Place(Some(Role::Target), 0))) if op.accesses() || op == Op::IsInside => {
                Some(Defined::Value)
            }
            _ if takes_place => panic!("node {id} strays"),
            (Op::Operand, _) => Some(Defined::Value).filter(|_| a < 2).or_else(|| panic!("node {id} is no element")),
            (Op::Store | Op::Reduce, _) if c != 0 => panic!("node {id} writes an input"),
            (Op::Store | Op::Reduce | Op::Return | Op::While | Op::If | Op::Else | Op::End | Op::Function, _) => None,
            _ => Some(Defined::Value),
        };
        assert!(scopes.len() == 1 || !matches!(op, Op::Line | Op::Store | Op::Reduce), "node {id} is not uniform");
        if matches!(op, Op::Else | Op::End) {
            assert!(scopes.pop().is_some_and(|(opener, _)| op == Op::End || opener == Op::If));
        }
        if matches!(op, Op::Loop | Op::If | Op::Else | Op::Function) {
            scopes.push((op, HashMap::new()));
        }
        scopes.last_mut().expect("a scope is open").1.extend(defined.map(|defined| (id, defined)));
    }
    assert_eq!(scopes.len(), 1);
}

#[test]
fn a_damaged_kernel_is_refused_or_safe() {
    let thousands: usize = env::var("CUDA_SAFE_TEST_CASES").map_or(20, |text| text.trim().parse().unwrap());
    let (gpu, mut state) = (
        Gpu { multiprocessors: 132, parameter_bytes: 4096, shared_bytes: 227 << 10, instructions: Default::default() },
        1u64,
    );
    let mut below = |end: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % end
    };
    let others = [Skeleton::Map, Skeleton::MapLines, Skeleton::Reduce, Skeleton::Scan, Skeleton::Filter].map(good);
    let keys = Vec::from_iter(others.into_iter().chain([good_tiles()]));
    keys.iter().for_each(|key| assert!(!lower(gpu, key).unwrap().launches.is_empty()));
    let mut passed = 0;
    for case in 0..1000 * thousands {
        let mut key = keys[case % keys.len()].clone();
        let len = key.nodes.len();
        for _ in 0..=below(3) {
            let (at, other) = (below(len), key.nodes[below(len)]);
            let (shift, mask, value) = match below(6) {
                0 => (0, 0xff, below(Op::ALL.len() + 1) as u64),
                1 => (0, 0xff, other & 0xff),
                2 => (8, 0xff, below(Type::ALL.len() + 1) as u64),
                3 => (0, u64::MAX, other),
                _ => (16 * (1 + below(3)), 0xffff, [below(4), below(len), below(1 << 16)][below(3)] as u64),
            };
            key.nodes[at] = key.nodes[at] & !(mask << shift) | value << shift;
        }
        if lower(gpu, &key).is_ok() {
            interpret(&key.nodes);
            passed += 1;
        }
    }
    assert!((50 * thousands..500 * thousands).contains(&passed), "{passed}");
}
