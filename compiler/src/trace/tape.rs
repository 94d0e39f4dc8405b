//! Records what a closure does. The nodes are the structure, on which a kernel depends; the numbers are its parameters.

use crate::{
    element::Type,
    ir::{Id, MAX_NODES, MAX_NUMBERS, Node, Op},
    refusal::{Result, ensure},
};
use std::cell::Cell;

/// A list with no branch in its `push`, so that an inlined closure leaves little more than stores of constants. Beyond
/// `N` it goes on counting but overwrites its start, and the call is refused.
#[derive(Debug)]
pub struct Words<const N: usize> {
    len: Cell<usize>,
    hash: Cell<u64>,
    words: [Cell<u64>; N],
}

impl<const N: usize> Default for Words<N> {
    fn default() -> Self {
        Self { len: Cell::new(0), hash: Cell::new(0), words: [const { Cell::new(0) }; N] }
    }
}

impl<const N: usize> Words<N> {
    #[inline]
    pub fn clear(&self) {
        self.len.set(0);
        self.hash.set(0);
    }

    /// Returns the word's place.
    #[inline]
    pub fn push(&self, word: u64) -> usize {
        let place = self.len.replace(self.len.get() + 1);
        self.hash.set(self.hash.get().rotate_left(23).wrapping_add(word.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        self.words[place % N].set(word);
        place
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.len.get() <= N
    }

    #[inline]
    pub fn hash(&self) -> u64 {
        self.hash.get()
    }

    #[inline]
    pub fn cells(&self) -> &[Cell<u64>] {
        &self.words[..self.len.get().min(N)]
    }

    pub fn to_vec(&self) -> Vec<u64> {
        self.cells().iter().map(Cell::get).collect()
    }

    #[inline]
    pub fn equals(&self, other: &[u64]) -> bool {
        let difference = self.cells().iter().zip(other).fold(0, |bits, (own, other)| bits | (own.get() ^ other));
        self.len.get() == other.len() && difference == 0
    }
}

/// What values record on. Nothing can be done with one outside this crate.
#[derive(Debug)]
pub struct Tape {
    pub(crate) nodes: Words<MAX_NODES>,
    pub(crate) numbers: Words<MAX_NUMBERS>,
    /// How many loops are open.
    pub(crate) loops: Cell<u32>,
}

impl Tape {
    pub(crate) fn new() -> Self {
        Self { nodes: Words::default(), numbers: Words::default(), loops: Cell::new(0) }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.nodes.clear();
        self.numbers.clear();
        self.loops.set(0);
    }

    #[inline]
    pub(crate) fn push(&self, node: Node) -> Id {
        self.nodes.push(node.0) as Id
    }

    #[inline]
    pub(crate) fn node(&self, op: Op, of: Type, fields: [Id; 3]) -> Id {
        self.push(Node::new(op, of, fields))
    }

    /// Of a node, unless the tape is too long to have it.
    pub(crate) fn type_of(&self, id: Id) -> Option<Type> {
        self.nodes.cells().get(usize::from(id)).map(|word| Node(word.get()).of())
    }

    /// That of the next node.
    #[inline]
    pub(crate) fn next_id(&self) -> Id {
        self.nodes.len.get() as Id
    }

    #[inline]
    pub(crate) fn number(&self, of: Type, [low, high]: [u64; 2]) -> Id {
        let first = self.numbers.push(low);
        if of == Type::C64 {
            self.numbers.push(high);
        }
        self.push(Node::new(Op::Number, of, [first as Id, 0, 0]))
    }

    #[inline]
    pub(crate) fn check_size(&self) -> Result<()> {
        const ADVICE: &str = "use a loop of `expr`, or split it into several calls";
        ensure!(self.nodes.is_whole(), TooLarge, "the expression has more than {MAX_NODES} steps; {ADVICE}");
        ensure!(
            self.numbers.is_whole(),
            TooLarge,
            "the expression has more than {MAX_NUMBERS} host numbers; {ADVICE}, put them in a `Table`, or make one that \
             is used often a value with `constant`"
        );
        Ok(())
    }
}

/// The owner of a tape, which alone can record raw nodes. No value leads to it.
#[derive(Debug)]
pub struct Recorder(pub(super) Tape);

impl Default for Recorder {
    fn default() -> Self {
        Self(Tape::new())
    }
}

impl Recorder {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&self, node: Node) -> Id {
        self.0.push(node)
    }

    #[inline]
    pub fn nodes(&self) -> &Words<MAX_NODES> {
        &self.0.nodes
    }

    #[inline]
    pub fn numbers(&self) -> &[Cell<u64>] {
        self.0.numbers.cells()
    }

    #[inline]
    pub fn check_size(&self) -> Result<()> {
        self.0.check_size()
    }
}
