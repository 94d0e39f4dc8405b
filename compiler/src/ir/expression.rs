//! The nodes of a verified tape, and what they depend on.

use super::{
    node::{Function, Id, Node, Op},
    object::Object,
    shapes::TileShape,
};
use crate::element::Type;

/// Where a node stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Context {
    /// The node that opened its scope. An `Else` and an `End` are inside theirs.
    pub scope: Option<Id>,
    /// For a place or an access, the `Object` or the `Local` that it leads to.
    pub root: Id,
    /// For a place, the number of its coordinates.
    pub coordinates: usize,
}

/// Only the verifier makes one.
pub(crate) struct Expression {
    pub(super) nodes: Vec<Node>,
    pub(super) contexts: Vec<Context>,
    /// For each operand.
    pub(super) objects: Vec<Option<Object>>,
    /// For each node of a tile kernel.
    pub(super) shapes: Vec<TileShape>,
}

/// Some nodes with all that they need, in order.
#[derive(Clone, Default)]
pub(crate) struct Slice(pub Vec<(Id, Node)>);

impl Slice {
    pub fn has(&self, op: Op) -> bool {
        self.with(op).next().is_some()
    }

    pub fn with(&self, op: Op) -> impl Iterator<Item = (Id, Node)> {
        self.0.iter().copied().filter(move |(_, node)| node.op() == op)
    }

    /// The field `a` of each node with this operation, in order and without repeats.
    pub fn operands(&self, op: Op) -> Vec<usize> {
        let mut found = Vec::from_iter(self.with(op).map(|(_, node)| usize::from(node.fields()[0])));
        found.sort_unstable();
        found.dedup();
        found
    }

    pub fn uses(&self, id: Id) -> bool {
        self.0.iter().any(|(_, node)| node.arguments().any(|argument| argument == id))
    }
}

impl Expression {
    pub fn all(&self) -> impl Iterator<Item = (Id, Node)> {
        (0..).zip(self.nodes.iter().copied())
    }

    pub fn node(&self, id: Id) -> Node {
        self.nodes[usize::from(id)]
    }

    pub fn shape(&self, id: Id) -> &TileShape {
        &self.shapes[usize::from(id)]
    }

    /// Lowering turns the total of a line into a reduction, and then into the operand that holds its result.
    pub fn replace_total(&mut self, id: Id, node: Node) {
        self.nodes[usize::from(id)] = node;
    }

    /// The nodes that opened the scopes round a node, from the innermost.
    pub fn scopes(&self, id: Id) -> impl Iterator<Item = Id> {
        let scope = |id: &Id| self.contexts[usize::from(*id)].scope;
        std::iter::successors(scope(&id), scope)
    }

    /// The `Object` or the `Local` that a place or an access leads to.
    pub fn root(&self, id: Id) -> Id {
        self.contexts[usize::from(id)].root
    }

    /// Of a `Coordinate` or a `Window`.
    pub fn axis(&self, id: Id) -> usize {
        self.contexts[usize::from(id)].coordinates - 1
    }

    pub fn object(&self, operand: usize) -> Option<&Object> {
        self.objects.get(operand)?.as_ref()
    }

    /// The operand that a place or an access leads to, unless that is a `Local`.
    pub fn reached(&self, id: Id) -> Option<(usize, &Object)> {
        let root = self.node(self.root(id));
        let operand = usize::from(root.fields()[0]);
        self.object(operand).filter(|_| root.op() == Op::Object).map(|object| (operand, object))
    }

    /// Whether a node reads or writes a target, so that running it twice would give other results.
    pub fn is_atomic(&self, id: Id) -> bool {
        self.node(id).op().accesses() && self.reached(id).is_some_and(|(_, object)| object.is_target)
    }

    /// The nodes that write to a target. Each must run exactly once for each element.
    pub fn effects(&self) -> Vec<Id> {
        self.all().filter(|&(id, node)| node.op().writes() && self.is_atomic(id)).map(|(id, _)| id).collect()
    }

    pub fn function(&self, function: Function) -> Slice {
        let is_own = |id: Id| self.scopes(id).any(|scope| self.node(scope).fields()[0] == function as Id);
        let results = self.all().filter(|&(id, node)| node.op() == Op::Return && is_own(id));
        self.slice(results.map(|(id, _)| id), false)
    }

    /// What the `roots` need: their arguments, their scopes, and the writes to the locals that those read. Unless
    /// `through_lines`, the total of a line is taken as given.
    pub fn slice(&self, roots: impl IntoIterator<Item = Id>, through_lines: bool) -> Slice {
        self.slice_given(roots, |_, node| !through_lines && node.op() == Op::Line)
    }

    /// A [`slice`](Self::slice) that leaves out what some nodes are computed from.
    pub fn slice_given(&self, roots: impl IntoIterator<Item = Id>, is_given: impl Fn(Id, Node) -> bool) -> Slice {
        let mut is_needed = vec![false; self.nodes.len()];
        roots.into_iter().for_each(|root| is_needed[usize::from(root)] = true);
        // For each local, the node before which its writes can be read. In a loop, a later write can be.
        let (mut read_until, mut is_followed) = (vec![0; self.nodes.len()], vec![false; self.nodes.len()]);
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            let mut statement_end = 0;
            for (index, (node, context)) in self.nodes.iter().zip(&self.contexts).enumerate().rev() {
                let (op, scope, root) = (node.op(), context.scope.map(usize::from), usize::from(context.root));
                if self.scopes(index as Id).nth(usize::from(op == Op::End)).is_none() {
                    statement_end = index;
                }
                is_needed[index] |= match op {
                    Op::While | Op::Else | Op::End => scope.is_some_and(|scope| is_needed[scope]),
                    _ => op == Op::Write && index < read_until[root],
                };
                if !is_needed[index] || std::mem::replace(&mut is_followed[index], true) {
                    continue;
                }
                has_grown = true;
                if op == Op::Load && self.nodes[root].op() == Op::Local {
                    read_until[root] = read_until[root].max(statement_end);
                }
                let arguments = node.arguments().filter(|_| !is_given(index as Id, *node));
                arguments.map(usize::from).chain(scope).for_each(|other| is_needed[other] = true);
            }
        }
        Slice(self.all().filter(|(id, _)| is_needed[usize::from(*id)]).collect())
    }

    /// The operands whose elements a slice takes, in order.
    pub fn loads(&self, slice: &Slice) -> Vec<usize> {
        let mut loaded = slice.operands(Op::Object);
        loaded.retain(|&k| self.object(k).is_some_and(|object| object.follows));
        loaded.extend(slice.operands(Op::Operand));
        loaded.sort_unstable();
        loaded
    }

    /// Roughly how many instructions a slice takes for each element. What is the same for all is left out.
    pub fn cost(&self, slice: &Slice) -> usize {
        /// A thread with a loop or an array has enough to do with one element.
        const MANY: usize = 1024;
        let has_array = slice.with(Op::Local).any(|(_, node)| node.fields()[1] != 0);
        let mut cost = if has_array || slice.has(Op::Loop) { MANY } else { 1 };
        let (mut varies, reads) = (vec![false; self.nodes.len()], slice.has(Op::Coordinate));
        let is_index = |node: Node| reads && node.of() == Type::I64 && matches!(node.op(), Op::Add | Op::Sub | Op::Mul);
        for &(id, node) in &slice.0 {
            let is_paid = node.arguments().any(|argument| varies[usize::from(argument)]);
            varies[usize::from(id)] = match node.op() {
                Op::Operand | Op::Local | Op::Argument => true,
                Op::Object => self.reached(id).is_some_and(|(_, object)| object.follows || object.is_target),
                op => is_paid && op != Op::Line,
            };
            let is_wide = matches!(node.of(), Type::F64 | Type::C32 | Type::C64) && node.op().cost() > 1;
            // A cast to a signed integer is mostly a change of register, and neighbours share the arithmetic of indices.
            let is_paid = is_paid && !(node.op() == Op::Cast && node.of().is_signed() || is_index(node));
            cost += usize::from(is_paid) * node.op().cost() * if is_wide { 3 } else { 1 };
        }
        cost
    }
}
