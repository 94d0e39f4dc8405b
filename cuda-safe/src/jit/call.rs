//! What every fused call runs through. With up to 20 views, it does not use the heap once the thread has seen its key.

use super::{
    program::{FusedProgram, Kernels, lowered},
    scratch::{Operands, Parts, Programs, Scratch, Watch},
};
use crate::{
    Access, Error, Result, Stream, View,
    element::{Type, type_of},
    error::{During, ensure, refusal},
    expr::{Stored, Value},
    hint::rarely,
    view::MAX_RANK,
};
use cuda_safe_compiler::{
    ir::{Along, Header, Id, Instructions, MAX_OPERANDS, Node, Op, Role, Skeleton, Tag},
    trace::Recorder,
};
use smallvec::SmallVec;

impl Scratch {
    #[inline]
    pub fn begin<'a>(&'a mut self, operation: &'static str, stream: &'a Stream) -> FusedCall<'a> {
        let Parts { recorder, operands, programs, watch } = self.parts();
        recorder.clear();
        operands.clear();
        let accesses = SmallVec::new();
        FusedCall {
            recorder,
            operands,
            programs,
            watch,
            operation,
            stream,
            accesses,
            inputs: 0,
            is_pure: false,
            refusal: None,
        }
    }
}

/// A fused call that is being described. Its outputs come first, so they are the operands from 0 on.
pub struct FusedCall<'a> {
    pub(crate) recorder: &'a Recorder,
    operands: &'a mut Operands,
    programs: &'a mut Programs,
    watch: &'a mut Option<Watch>,
    pub(crate) operation: &'static str,
    stream: &'a Stream,
    accesses: SmallVec<[Access<'a>; 20]>,
    /// How many of the user's inputs there are so far.
    pub(crate) inputs: usize,
    /// Whether the closure also runs on elements that are dropped, and so may have no effect.
    pub(crate) is_pure: bool,
    /// What was wrong with an operand.
    refusal: Option<Box<Error>>,
}

impl std::fmt::Debug for FusedCall<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FusedCall").field(&self.operation).finish()
    }
}

impl<'a> FusedCall<'a> {
    /// Returns the operand's number. A call with more operands than that can count is refused.
    #[inline(always)]
    fn describe<const N: usize>(&mut self, tag: Tag, base: u64, shape: [usize; N], strides: [isize; N]) -> Id {
        let Operands { layouts, bases, types, .. } = self.operands;
        layouts.push(tag.encode());
        types.push(tag.of as u64);
        for axis in 0..N {
            layouts.push(shape[axis] as u64);
            layouts.push(strides[axis] as u64);
        }
        bases.push(base) as Id
    }

    /// Has the call fail, once its closure has run.
    #[cold]
    pub(crate) fn refuse(&mut self, error: Error) {
        self.refusal.get_or_insert(Box::new(error));
    }

    /// Adds a view, and returns its number. The caller may write an output or a target, and no other view overlaps it.
    #[inline(always)]
    pub(crate) fn view<T: Stored, const N: usize>(&mut self, role: Role, view: View<'a, T, N>) -> Id {
        let is_object = matches!(role, Role::Table | Role::Target);
        self.numbered_view(role, if is_object { 0 } else { self.inputs }, view)
    }

    /// Adds a table or a target that is indexed only along one axis. Its others follow the call's.
    pub(crate) fn picked<T: Stored, const N: usize>(&mut self, role: Role, axis: usize, view: View<'a, T, N>) -> Id {
        self.numbered_view(role, axis + 1, view)
    }

    #[inline(always)]
    fn numbered_view<T: Stored, const N: usize>(&mut self, role: Role, number: usize, view: View<'a, T, N>) -> Id {
        self.accesses.push(view.access(matches!(role, Role::Output | Role::PerLine | Role::Target)));
        let tag = Tag { role, of: type_of::<T>(), rank: N, misalignment: view.address % 16, number };
        self.describe(tag, view.address & !15, view.layout.shape, view.layout.strides)
    }

    /// Adds the planes of a view along its first axis, and returns their numbers. The rules of `view` apply.
    pub(crate) fn planes<T: Stored, const N: usize, const K: usize>(
        &mut self,
        role: Role,
        view: View<'a, T, N>,
    ) -> [Id; K] {
        const { assert!(N > 0, "a scalar has no planes") };
        let (shape, strides) = (view.shape(), view.strides());
        if shape[0] != K {
            self.refuse(refusal!(Shape, self.operation, "`Planes` has {} planes but the closure has {K}", shape[0]));
        }
        self.accesses.push(view.access(role == Role::Output));
        std::array::from_fn(|plane| {
            let address = view.address.wrapping_add((strides[0] as u64).wrapping_mul((plane * size_of::<T>()) as u64));
            let tag = Tag { role, of: type_of::<T>(), rank: N - 1, misalignment: address % 16, number: self.inputs };
            let operand = self.describe(tag, address & !15, [], []);
            (1..N)
                .flat_map(|axis| [shape[axis] as u64, strides[axis] as u64])
                .for_each(|word| _ = self.operands.layouts.push(word));
            operand
        })
    }

    /// Adds a list, and returns its number and whether its items are conjugated. The rules of `view` apply to each.
    pub(crate) fn list<T: Stored, const N: usize>(
        &mut self,
        role: Role,
        items: impl ExactSizeIterator<Item = View<'a, T, N>>,
    ) -> (Id, bool) {
        let (count, mut conjugated) = (items.len(), 0);
        self.operands.items.push(count as u64);
        for item in items {
            self.accesses.push(item.access(role == Role::OutputList));
            self.operands.item_addresses.push(item.address);
            self.operands
                .items
                .extend((0..N).flat_map(|axis| [item.shape()[axis] as u64, item.strides()[axis] as u64]));
            conjugated += usize::from(item.conjugated);
        }
        if ![0, count].contains(&conjugated) {
            self.refuse(refusal!(Argument, self.operation, "the items of a `List` must be all conjugated, or none"));
        }
        let tag = Tag { role, of: type_of::<T>(), rank: N, misalignment: 0, number: self.inputs };
        (self.describe(tag, 0, [], []), conjugated > 0)
    }

    /// Has the call fail if `bind` adds an operand that needs the call's shape, or is written.
    pub(crate) fn without_shape<R>(&mut self, whose: &str, bind: impl FnOnce(&mut Self) -> R) -> R {
        let (mut next, bound) = (self.operands.layouts.cells().len(), bind(self));
        while let Some(tag) = self.operands.layouts.cells().get(next).map(|word| Tag::decode(word.get())) {
            if !(tag.role == Role::Table || tag.role == Role::Input && tag.rank == 0) {
                self.refuse(refusal!(
                    Argument,
                    self.operation,
                    "the inputs of {whose} can only be `Table`s and device scalars"
                ));
                break;
            }
            next += 1 + 2 * tag.rank;
        }
        bound
    }

    /// Adds an output that is not stored.
    pub(crate) fn discard(&mut self) {
        let tag = Tag { role: Role::Discarded, of: Type::U8, rank: 0, misalignment: 0, number: 0 };
        self.describe(tag, 0, [], []);
    }

    /// The element of an operand.
    #[inline(always)]
    pub(crate) fn element<T: Stored>(&self, operand: Id, conjugated: bool) -> Value<'a, T::Computed> {
        self.recorder.value(self.stored_element::<T>(operand, conjugated), type_of::<T>())
    }

    #[inline(always)]
    fn stored_element<T: Stored>(&self, operand: Id, conjugated: bool) -> Id {
        let id = self.recorder.push(Node::new(Op::Operand, type_of::<T>(), [operand, 0, 0]));
        self.recorder.conjugated_if(conjugated, id, type_of::<T>())
    }

    /// Adds an input, and returns its element.
    #[inline(always)]
    pub(crate) fn load<T: Stored, const N: usize>(
        &mut self,
        role: Role,
        view: View<'a, T, N>,
    ) -> Value<'a, T::Computed> {
        self.recorder.value(self.load_stored(role, view), type_of::<T>())
    }

    /// [`load`](Self::load), as a node of the type in memory.
    #[inline(always)]
    pub(crate) fn load_stored<T: Stored, const N: usize>(&mut self, role: Role, view: View<'a, T, N>) -> Id {
        let operand = self.view(role, view);
        self.stored_element::<T>(operand, view.conjugated)
    }

    /// What output `operand` holds before the call, as a node of the type `of`.
    #[inline(always)]
    pub(crate) fn load_output(&self, operand: Id, of: Type) -> Id {
        let stored =
            self.operands.types.cells().get(usize::from(operand)).map_or(of, |code| Type::from_code(code.get() as u8));
        let id = self.recorder.push(Node::new(Op::Operand, stored, [operand, 0, 0]));
        if stored == of { id } else { self.recorder.push(Node::new(Op::Cast, of, [id, 0, 0])) }
    }

    #[inline]
    fn counter<const N: usize>(
        &mut self,
        role: Role,
        [rank, number]: [usize; 2],
        shape: [usize; N],
        strides: [isize; N],
    ) -> Value<'a, i64> {
        let tag = Tag { role, of: Type::I64, rank, misalignment: 0, number };
        let node = Node::new(Op::Operand, Type::I64, [self.describe(tag, 0, shape, strides), 0, 0]);
        self.recorder.value(self.recorder.push(node), Type::I64)
    }

    /// The element's index, in a call that must have `N` axes.
    #[inline]
    pub(crate) fn index<const N: usize>(&mut self) -> [Value<'a, i64>; N] {
        const { assert!(N <= MAX_RANK, "a call has at most eight axes") };
        std::array::from_fn(|axis| self.counter(Role::Index, [N, axis], [], []))
    }

    /// The element's place in row-major order.
    pub(crate) fn position(&mut self) -> Value<'a, i64> {
        self.counter(Role::Position, [0, 0], [], [])
    }

    /// The sum of the element's index times the strides, in a call that must have this shape. It does not overflow.
    pub(crate) fn linear<const N: usize>(&mut self, shape: [usize; N], strides: [isize; N]) -> Value<'a, i64> {
        const { assert!(N <= MAX_RANK, "a call has at most eight axes") };
        self.counter(Role::Linear, [N, self.inputs], shape, strides)
    }

    /// Makes it a call with a block for each tile of this shape, and returns the block's index.
    pub(crate) fn tiles<const N: usize>(
        &mut self,
        tile: [usize; N],
        instructions: Instructions,
        is_uneven: bool,
    ) -> [Value<'a, i64>; N] {
        const { assert!(N <= MAX_RANK, "a call has at most eight axes") };
        let number = instructions as usize | if is_uneven { Tag::UNEVEN } else { 0 };
        let tag = Tag { role: Role::Tile, of: Type::I64, rank: N, misalignment: 0, number };
        self.describe(tag, 0, tile, [0; N]);
        let block = |axis: usize| self.recorder.push(Node::new(Op::Block, Type::I64, [axis as Id, 0, 0]));
        std::array::from_fn(|axis| self.recorder.value(block(axis), Type::I64))
    }

    /// Queues the call, and returns the number of its elements.
    #[inline]
    pub(crate) fn launch(&mut self, skeleton: Skeleton, along: Along) -> Result<usize> {
        self.launch_after(skeleton, along, None)
    }

    /// [`launch`](Self::launch), behind what `prepare` queues. That runs once the call is checked and compiled.
    pub(crate) fn launch_after(
        &mut self,
        skeleton: Skeleton,
        along: Along,
        prepare: Option<&dyn Fn() -> Result<()>>,
    ) -> Result<usize> {
        let Self { recorder, ref operands, ref mut programs, ref mut watch, operation, stream, ref accesses, .. } =
            *self;
        if let Some(error) = self.refusal.take() {
            return Err(*error);
        }
        operands.layouts.push(Header { skeleton, along, device: stream.device().ordinal() }.encode());
        recorder.check_size().during(operation)?;
        ensure!(
            operands.layouts.is_whole(),
            TooLarge,
            operation,
            "it can have {MAX_OPERANDS} views, planes and indices, and has far more"
        );
        if let Some(Watch { sources, runs: false }) = watch {
            rarely();
            ensure!(stream.is_recorded(), Capture, operation, "`compile_ahead` was given another stream");
            stream.check_devices(operation, accesses)?;
            let program = lowered(stream.device(), &operands.key(recorder)).on_behalf_of(operation)?;
            sources.extend(program.launches.into_iter().map(|launch| launch.source));
            return prepare.map_or(Ok(()), |prepare| prepare()).map(|()| program.len);
        }

        let (hash, mut kernels) = (operands.hash(recorder), Kernels::new());
        let program = match programs.find(hash, operands, recorder).filter(|program| program.hold(&mut kernels)) {
            Some(program) => program,
            None => {
                rarely();
                let key = operands.key(recorder);
                let program =
                    FusedProgram::new(operation, stream.device(), &key, &mut kernels).on_behalf_of(operation)?;
                programs.remember(hash, key, program)
            }
        };
        if let Some(prepare) = prepare {
            rarely();
            stream.check_devices(operation, accesses)?;
            prepare()?;
        }
        let Some((first, others)) = kernels.split_first() else { return Ok(program.len) };
        if let Some(watch) = watch {
            rarely();
            watch.sources.extend(kernels.iter().map(|kernel| kernel.source.to_string()));
        }
        let mut all: SmallVec<[Access<'_>; 24]>;
        let mut accesses = &accesses[..];
        if !others.is_empty() {
            rarely();
            all = SmallVec::from_slice(accesses);
            all.extend(others.iter().map(|kernel| kernel.get().module_access()));
            accesses = &all;
        }
        // SAFETY: the program was planned from the layouts and types of these views, which are declared, as are the
        // modules. The verifier has seen that it keeps to them.
        unsafe {
            stream.submit_with(operation, accesses, Some(&first.get().module_access()), |submission| {
                program.queue(
                    submission,
                    &kernels,
                    (operands.bases.cells(), &operands.item_addresses),
                    recorder.numbers(),
                )
            })
        }?;
        Ok(program.len)
    }
}
