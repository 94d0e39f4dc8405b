//! From a closure to its launches, with no CUDA.

use cuda_safe_compiler::{
    element::Type,
    ir::{Along, Header, Key, Node, Op, Reducer, Role, Skeleton, Tag},
    lower::{Gpu, Lowered, lower},
    refusal::{Refusal, Result},
    trace::{Recorder, Value},
};

/// Lowers `out = function(x)`, or its sum along the last axis, on row-major matrices of `f32`.
fn lowered(
    skeleton: Skeleton,
    [out, x]: [[u64; 2]; 2],
    function: impl Fn(Value<'_, f32>) -> Value<'_, f32>,
) -> Result<Lowered> {
    let mut layouts = Vec::new();
    for (role, [rows, cols]) in [(Role::Output, out), (Role::Input, x)] {
        let tag = Tag { role, of: Type::F32, rank: 2, misalignment: 0, number: 0 };
        layouts.extend([tag.encode(), rows, cols, cols, 1]);
    }
    let (op, along) = if skeleton == Skeleton::Map { (Op::Store, Along::NONE) } else { (Op::Reduce, Along(2)) };
    layouts.push(Header { skeleton, along, device: 0 }.encode());
    let recorder = Recorder::default();
    let element = recorder.value(recorder.push(Node::new(Op::Operand, Type::F32, [1, 0, 0])), Type::F32);
    recorder.push(Node::new(op, Type::F32, [recorder.id(function(element)), Reducer::Sum as u16, 0]));
    lower(
        Gpu { multiprocessors: 132, parameter_bytes: 4096, shared_bytes: 227 << 10, instructions: Default::default() },
        &Key { layouts, items: Vec::new(), nodes: recorder.nodes().to_vec() },
    )
}

fn source(shape: [u64; 2], function: impl Fn(Value<'_, f32>) -> Value<'_, f32>) -> String {
    lowered(Skeleton::Map, [shape; 2], function).unwrap().launches.remove(0).source
}

#[test]
fn host_numbers_and_sizes_are_not_in_the_source() {
    assert_eq!(source([1024, 1024], |x| x * 2.0), source([2048, 4096], |x| x * 3.0));
    assert_eq!(source([1, 1], |x| x * 2.0), source([301, 77], |x| x * 3.0));
    assert_ne!(source([1024, 1024], |x| x * 2.0), source([1024, 1024], |x| x + 2.0));
}

#[test]
fn a_value_that_no_result_needs_is_left_out() {
    let text = source([8, 8], |x| (x.exp(), x.sqrt()).1);
    assert!(text.contains("op::sqrt") && !text.contains("op::exp"), "{text}");
}

#[test]
fn an_empty_call_has_no_launch() {
    assert!(lowered(Skeleton::Map, [[0, 5]; 2], |x| x).unwrap().launches.is_empty());
}

#[test]
fn only_a_long_line_is_summed_through_the_workspace() {
    let sum = |len| lowered(Skeleton::Reduce, [[3, 1], [3, len]], |x| x).unwrap();
    let [short, long] = [sum(100), sum(1 << 24)];
    assert_eq!((short.launches.len(), short.workspace.bytes), (1, 0));
    assert!(long.launches.len() == 2 && long.workspace.bytes > 0);
}

#[test]
fn shapes_that_differ_are_refused_with_both() {
    let Err(Refusal::Shape(text)) = lowered(Skeleton::Map, [[2, 3], [3, 2]], |x| x) else { panic!("it was lowered") };
    assert!(text.contains("2x3") && text.contains("3x2"), "{text}");
}
