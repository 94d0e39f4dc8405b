//! The boundary of trust. It takes any words, and passes only nodes of which the emitter makes a safe kernel.
//!
//! | check | so that |
//! | --- | --- |
//! | scopes | each node takes only nodes that have run, and each loop has its bound |
//! | types | each operation is one that `expr.cuh` defines for all arguments |
//! | places | memory is reached only in a declared view, as declared, and with a checked index on every axis |
//! | uniformity | all threads of a block meet at each barrier, and an effect runs once |
//! | shapes | the tiles of an operation fit together, and a loop or a branch is the same for the whole block |
//! | limits | the kernel compiles and launches |

use super::{
    expression::{Context, Expression},
    key::{Role, Skeleton},
    node::{Function, Id, MAX_NODES, MAX_NUMBERS, Node, Op, Policy, Reducer},
    object::Object,
    shapes::{self, TileShape},
    signature,
};
use crate::{
    element::Type,
    refusal::{Refusal, Result, ensure, refusal},
};

const MAX_DEPTH: usize = 32;
const MAX_TOTALS: usize = 8;
/// Of one element's arrays. The driver sets that much aside for every thread that the GPU can hold.
const MAX_LOCAL_BYTES: usize = 4096;
const MAX_STATE_BYTES: usize = 256;

/// What the verifier knows of an operand.
pub(crate) struct Declared {
    pub role: Role,
    pub of: Type,
    /// Whether it changes along a line.
    pub varies: bool,
    pub object: Option<Object>,
    /// In a tile kernel, the shape in which the closure sees it.
    pub tile: Option<TileShape>,
}

struct Verifier<'a> {
    skeleton: Skeleton,
    declared: &'a [Declared],
    /// The nodes that have passed.
    passed: Expression,
    /// The node that opened each open scope, and whether it is a branch that has had its `Else`.
    open: Vec<(Id, bool)>,
    /// For each node whose scope has ended, what opened that.
    ended: Vec<Option<Op>>,
}

/// No closure leads to this, since Rust's types rule it out.
fn malformed(id: Id) -> Refusal {
    refusal!(Argument, "step {id} of the expression is malformed")
}

/// A call for which no kernel `runs` may pick from an empty table.
pub(crate) fn verify(skeleton: Skeleton, declared: &[Declared], runs: bool, words: &[u64]) -> Result<Expression> {
    ensure!(words.len() <= MAX_NODES, TooLarge, "the expression has more than {MAX_NODES} steps");
    let objects = declared.iter().map(|each| each.object.clone()).collect();
    let passed = Expression { nodes: Vec::new(), contexts: Vec::new(), objects, shapes: Vec::new() };
    let mut verifier = Verifier { skeleton, declared, passed, open: Vec::new(), ended: Vec::new() };
    let count = |ops: &[Op]| words.iter().filter(|&&word| ops.iter().any(|&op| op as u8 == word as u8)).count();
    let is_closed = count(&[Op::Loop, Op::If, Op::Function]) == count(&[Op::End]);
    ensure!(is_closed, Argument, "a loop or a branch was left by a panic");
    (0..).zip(words).try_for_each(|(id, &word)| verifier.take(id, Node(word)))?;
    verifier.check_results()?;
    verifier.check_used(runs)?;
    if skeleton == Skeleton::Tile {
        verifier.passed.shapes =
            shapes::infer(&verifier.passed, &Vec::from_iter(declared.iter().map(|each| each.tile.clone())))?;
    }
    Ok(verifier.passed)
}

impl Verifier<'_> {
    fn take(&mut self, id: Id, node: Node) -> Result<()> {
        if !node.has_codes() || node.arguments().any(|argument| argument >= id) {
            return Err(malformed(id));
        }
        for argument in node.arguments() {
            if let Some(opener) = self.ended[usize::from(argument)] {
                let (scope, way_out) = match opener {
                    Op::Loop => ("a loop", "carry it in the loop's state"),
                    Op::If => ("a branch", "return it from both arms"),
                    _ => return Err(malformed(id)),
                };
                return Err(refusal!(Argument, "a value that was made inside {scope} is used outside it; {way_out}"));
            }
        }
        ensure!(
            node.op() != Op::Line || self.open.is_empty(),
            Argument,
            "`line_sum` and its like cannot be inside a loop, a branch or a merge, since a whole line must take part"
        );
        ensure!(
            !node.op().needs_tiles() || self.skeleton == Skeleton::Tile,
            Argument,
            "`load`, `mma` and the other methods of tiles need a tile kernel, such as that of `tile::map`"
        );
        if !(self.has_fit_arguments(node) && self.has_fit_fields(node) && self.has_fit_scope(node)) {
            return Err(malformed(id));
        }

        let mut context = Context { scope: self.open.last().map(|&(opener, _)| opener), root: id, coordinates: 0 };
        if takes_place(node.op()) {
            let place = self.passed.contexts[usize::from(node.fields()[0])];
            (context.root, context.coordinates) = (place.root, place.coordinates + 1);
        }
        self.passed.nodes.push(node);
        self.passed.contexts.push(context);
        self.ended.push(None);
        if let (Op::Else | Op::End, Some(opener)) = (node.op(), context.scope) {
            let op = self.passed.node(opener).op();
            self.ended[usize::from(opener)..].iter_mut().for_each(|ended| _ = ended.get_or_insert(op));
            self.open.pop();
            self.open.extend((node.op() == Op::Else).then_some((opener, true)));
        }
        if matches!(node.op(), Op::Loop | Op::If | Op::Function) {
            self.open.push((id, false));
        }
        ensure!(self.open.len() <= MAX_DEPTH, TooLarge, "loops and branches are nested more than {MAX_DEPTH} deep");
        Ok(())
    }

    /// How many coordinates a place still lacks, or `None` if the node is no place.
    fn lacking(&self, id: Id) -> Option<usize> {
        matches!(self.passed.node(id).op(), Op::Object | Op::Local | Op::Coordinate | Op::Window).then(|| {
            let local_rank = usize::from(self.passed.node(self.passed.root(id)).fields()[1]);
            let rank = self.passed.reached(id).map_or(local_rank, |(_, object)| object.axes.len());
            rank - self.passed.contexts[usize::from(id)].coordinates
        })
    }

    fn has_fit_arguments(&self, node: Node) -> bool {
        use Op::*;
        let (op, first) = (node.op(), node.fields()[0]);
        let is_value = |id: Id| {
            let op = self.passed.node(id).op();
            self.lacking(id).is_none()
                && !matches!(op, Store | Reduce | Return | Write | While | If | Else | End | Function | NoAxes | Axis)
        };
        let has_fit_place = || match (op, self.lacking(first), self.passed.reached(first)) {
            (_, None, _) => false,
            (Window | LoadTile, Some(lacking), Some((_, object))) => {
                (lacking > 0) == (op == Window) && !object.is_target && self.passed.node(first).op() != Coordinate
            }
            (Window | LoadTile, ..) => false,
            _ if self.passed.node(first).op() == Window => false,
            (Coordinate, Some(lacking), _) => lacking > 0,
            (_, Some(1..), _) => false,
            (IsInside | Load, ..) => true,
            (_, _, Some((_, object))) => object.is_target,
            (_, _, None) => op == Write,
        };
        let types = Vec::from_iter(node.arguments().map(|id| self.passed.node(id).of()));
        (!takes_place(op) || has_fit_place())
            && node.arguments().enumerate().skip(takes_place(op).into()).all(|(index, id)| match (op, index) {
                (Axis | Iota, 0) | (Reshape | Broadcast, 1) => matches!(self.passed.node(id).op(), NoAxes | Axis),
                _ => is_value(id),
            })
            && signature::fits(op, node.of(), &types)
    }

    /// For the fields that are not nodes.
    fn has_fit_fields(&self, node: Node) -> bool {
        use Reducer::*;
        let ([a, b, c], of, skeleton) = (node.fields().map(usize::from), node.of(), self.skeleton);
        let reducer = Reducer::ALL.get(b).copied().filter(|&reducer| signature::reduces(reducer, of));
        let is_cumulative = matches!(reducer, Some(Sum | Prod | Min | Max | Any | All));
        let output = self.declared.get(c).filter(|output| output.role.is_output());
        match node.op() {
            Op::Operand => self.declared.get(a).is_some_and(|each| {
                each.of == of && each.object.is_none() && (skeleton.is_elementwise() || !each.role.is_output())
            }),
            Op::Number => a + of.size().div_ceil(8) <= MAX_NUMBERS,
            Op::Object => self.passed.object(a).is_some_and(|object| object.of == of),
            Op::Size => self.passed.object(a).is_some_and(|object| b < object.axes.len()),
            Op::Local => b <= 1,
            Op::Coordinate => c < Policy::ALL.len(),
            Op::Line => is_cumulative || matches!(reducer, Some(Mean | MeanSquare)),
            Op::Store if skeleton == Skeleton::Filter => output.is_some_and(|output| {
                c > 0 || of == Type::Bool && output.role == Role::Output && output.of.is_integer()
            }),
            Op::Store => output.is_some() && matches!(skeleton, Skeleton::Map | Skeleton::MapLines | Skeleton::Tile),
            Op::Reduce => reducer.zip(output).is_some_and(|(reducer, output)| match skeleton {
                Skeleton::Reduce => !reducer.gives_index() || output.of.is_integer(),
                Skeleton::Scan => is_cumulative || reducer == Custom,
                _ => false,
            }),
            Op::Total | Op::Running => is_cumulative,
            Op::Block => self
                .declared
                .iter()
                .any(|each| each.role == Role::Tile && each.tile.as_ref().is_some_and(|tile| a < tile.rank())),
            Op::Function => a <= Function::Merge as usize,
            Op::Argument => a <= 1,
            _ => true,
        }
    }

    fn has_fit_scope(&self, node: Node) -> bool {
        let innermost = self.open.last().map(|&(opener, had_else)| (self.passed.node(opener).op(), had_else));
        let function = self.open.first().map(|&(id, _)| id).filter(|&id| self.passed.node(id).op() == Op::Function);
        let is_merge = function.is_some_and(|id| self.passed.node(id).fields()[0] == Function::Merge as Id);
        function.is_none_or(|start| node.arguments().all(|argument| argument > start))
            && match node.op() {
                Op::Operand | Op::Object | Op::Store | Op::Reduce | Op::Function => innermost.is_none(),
                Op::Size => function.is_none(),
                Op::While => innermost == Some((Op::Loop, false)),
                Op::Else => innermost == Some((Op::If, false)),
                Op::End => innermost.is_some(),
                Op::Return => innermost == Some((Op::Function, false)),
                Op::Argument => is_merge,
                _ => true,
            }
    }

    fn with(&self, ops: &[Op]) -> Vec<(Id, Node)> {
        self.passed.all().filter(|(_, node)| ops.contains(&node.op())).collect()
    }

    /// Each output is written once, and a `Custom` reducer has both its functions, on the types of its state.
    fn check_results(&self) -> Result<()> {
        let (results, functions) = (self.with(&[Op::Store, Op::Reduce]), self.with(&[Op::Function]));
        let is_written_once = |k: usize| results.iter().filter(|(_, node)| node.destination() == k).count() == 1;
        let is_custom = |(_, node): &&(Id, Node)| node.op() == Op::Reduce && node.reducer() == Reducer::Custom;
        let state = Vec::from_iter(results.iter().filter(is_custom).map(|(_, node)| node.of()));
        let component = |node: Node| (usize::from(node.fields()[1]), node.of());
        let returns_state = |function| {
            let results = self.passed.function(function);
            results.with(Op::Return).map(|(_, node)| component(node)).eq(state.iter().copied().enumerate())
        };
        let takes_state = |(_, node): &(Id, Node)| state.get(component(*node).0) == Some(&node.of());
        let is_sound = (0..self.declared.len()).all(|k| !self.declared[k].role.is_output() || is_written_once(k))
            && match (state.len(), self.skeleton) {
                (0, Skeleton::Scan) => functions.is_empty() && results.len() == 1,
                (0, Skeleton::Filter) => {
                    functions.is_empty() && results.iter().any(|(_, node)| node.destination() == 0)
                }
                (0, _) => functions.is_empty(),
                (len, _) => {
                    len == results.len() && functions.len() == 2 && self.with(&[Op::Argument]).iter().all(takes_state)
                }
            }
            && returns_state(Function::Identity)
            && returns_state(Function::Merge);
        ensure!(is_sound, Argument, "the results of the expression do not match its outputs");
        let bytes: usize = state.iter().map(|of| of.size()).sum();
        ensure!(bytes <= MAX_STATE_BYTES, TooLarge, "the state has {bytes} bytes, and can have {MAX_STATE_BYTES}");
        Ok(())
    }

    /// For the nodes that will run.
    fn check_used(&self, runs: bool) -> Result<()> {
        let Self { passed, declared, .. } = self;
        let roots = self.with(&[Op::Store, Op::Reduce, Op::Return]).into_iter().map(|(id, _)| id);
        let used = passed.slice(roots.chain(passed.effects()), true);

        let arrays = used.with(Op::Local).map(|(_, node)| (node.fields().map(usize::from), node.of().size()));
        let bytes: usize = arrays.map(|([len, rank, _], size)| rank * len * size).sum();
        ensure!(bytes <= MAX_LOCAL_BYTES, TooLarge, "its local arrays take more than {MAX_LOCAL_BYTES} bytes");
        for (id, _) in used.with(Op::Coordinate).filter(|(_, node)| runs && node.policy() != Policy::Skip) {
            let (name, size) = match passed.reached(id) {
                Some((_, object)) => ("a table", object.axes[passed.axis(id)].0),
                None => ("a local array", passed.node(passed.root(id)).fields()[0].into()),
            };
            ensure!(size > 0, OutOfBounds, "{name} has no elements, so no index can be clamped or wrapped into it");
        }
        let is_readable = |&k: &usize| !matches!(declared[k].role, Role::PerLine | Role::Discarded | Role::Tile);
        ensure!(
            used.operands(Op::Operand).iter().all(is_readable),
            Argument,
            "`InPlace` cannot read an output that is `PerLine` or `Discard`"
        );

        let totals = Vec::from_iter(used.with(Op::Line).map(|(id, _)| id));
        ensure!(
            totals.is_empty() || self.skeleton == Skeleton::MapLines,
            Argument,
            "`line_sum` and its like need an axis, which only `map_lines` has"
        );
        ensure!(
            totals.len() <= MAX_TOTALS,
            TooLarge,
            "the expression has {} reductions along the line, and can have {MAX_TOTALS}",
            totals.len()
        );
        ensure!(
            !passed.slice(totals, true).0.iter().any(|&(id, _)| passed.is_atomic(id)),
            Argument,
            "the total of a line cannot depend on an `Atomic`, since its terms may be computed again"
        );
        for (id, node) in used.with(Op::Store).filter(|(_, node)| declared[node.destination()].role == Role::PerLine) {
            let value = passed.slice([id], false);
            ensure!(
                !value.0.iter().any(|&(id, _)| passed.is_atomic(id))
                    && passed.loads(&value).iter().all(|&k| !declared[k].varies),
                Argument,
                "output {} is `PerLine`, but its value changes along the line; make it of `line_sum` and its like",
                node.destination()
            );
        }
        Ok(())
    }
}

/// Whether the first argument is a place.
fn takes_place(op: Op) -> bool {
    op.accesses() || matches!(op, Op::Coordinate | Op::IsInside | Op::Window | Op::LoadTile)
}
