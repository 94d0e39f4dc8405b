//! Maps and reductions over lists of arrays, on the skeleton of `list.cuh`.

use super::{
    launch::Parameters,
    lowering::{Lowering, Operand, ROOM, unrolling, values},
    operands::Layout,
    pass::Lines,
    reduce::Stages,
    reduction::Reduction,
};
use crate::{
    emit::{Source, emit},
    ir::{Along, Role, Skeleton, Tag},
    parameters::map::THREADS,
    plan::{Axis, Base, IterationSpace, Start},
    refusal::{Result, ensure},
    shape::Shape,
};

/// Parameters of up to this size are quick to launch.
const FEW_BYTES: usize = 4096;

/// Each takes memory in the call's plan, and time at each launch.
const MOST_RUNS: usize = 1 << 20;

/// The items of a call's lists, which have the same shapes.
pub(super) struct Lists {
    /// Each list's operand, and the layouts of its items.
    lists: Vec<(usize, Vec<Layout>)>,
}

/// Elements along which each operand has one stride.
struct Run {
    len: usize,
    operands: Vec<(Start, isize)>,
}

impl Lists {
    /// `None` for a call that has none.
    pub fn read(
        (skeleton, along): (Skeleton, Along),
        described: &[(Tag, Layout)],
        mut words: &[u64],
    ) -> Result<Option<Self>> {
        let name = |k: usize| match &described[k].0 {
            tag if tag.role.is_output() => format!("output {k}"),
            tag => format!("input {}", tag.number),
        };
        let mut lists = Vec::new();
        for (k, (tag, _)) in described.iter().enumerate().filter(|(_, (tag, _))| tag.role.is_list()) {
            let count = words.split_off_first().map_or(0, |&count| count);
            lists.push((k, Vec::from_iter((0..count).map_while(|_| Layout::take(&mut words, tag.rank)))));
        }
        let Some((giver, first)) = lists.first() else { return Ok(None) };
        ensure!(
            skeleton == Skeleton::Map || (skeleton, along) == (Skeleton::Reduce, Along::ALL),
            Argument,
            "a `List` has no axes, so it can only be mapped, or reduced along `..`"
        );
        for (k, (tag, _)) in described.iter().enumerate() {
            let fits = match tag.role {
                Role::Input | Role::Repeated => tag.rank == 0,
                Role::Output => tag.rank == 0 && skeleton == Skeleton::Reduce,
                Role::OutputList => skeleton == Skeleton::Map,
                Role::Table | Role::Target => tag.number == 0,
                Role::InputList | Role::Position | Role::Discarded => true,
                Role::Linear | Role::Tile | Role::Index | Role::PerLine => false,
            };
            ensure!(
                fits,
                Argument,
                "{} is a `List`, so every view with axes must be one, there is no index, and a reduction gives scalars",
                name(*giver)
            );
            let Some((_, items)) = lists.iter().find(|(list, _)| *list == k) else { continue };
            ensure!(
                items.len() == first.len(),
                Shape,
                "{} has {} items but {} has {}",
                name(k),
                items.len(),
                name(*giver),
                first.len()
            );
            for (index, (own, wanted)) in items.iter().zip(first).enumerate() {
                let [own, wanted] = [&own.shape, &wanted.shape];
                ensure!(
                    own == wanted,
                    Shape,
                    "item {index} is {} in {} but {} in {}",
                    Shape(own),
                    name(k),
                    Shape(wanted),
                    name(*giver)
                );
            }
        }
        Ok(Some(Self { lists }))
    }

    pub fn len(&self) -> usize {
        self.lists[0].1.iter().map(|item| item.shape.iter().product::<usize>()).fold(0, usize::saturating_add)
    }

    /// Cuts the items into runs for these operands, which are lists or the position.
    fn runs(&self, call: &Lowering, operands: &[usize]) -> Result<Vec<Run>> {
        let (mut runs, mut position, count) = (Vec::new(), 0, self.lists[0].1.len());
        for (item, Layout { shape, .. }) in
            self.lists[0].1.iter().enumerate().filter(|(_, item)| !item.shape.contains(&0))
        {
            let mut space = IterationSpace::<ROOM>::new(shape);
            for &k in operands {
                match self.lists.iter().position(|(list, _)| *list == k) {
                    Some(list) => {
                        let start = Start {
                            base: Base::Item(list * count + item),
                            address: 0,
                            size: call.operands[k].of.size(),
                        };
                        space.set(k, start, &self.lists[list].1[item].strides);
                    }
                    None => space.set(k, Start::at(position, 0), &Operand::position(shape, Along::ALL).strides),
                }
            }
            position = position.wrapping_add(shape.iter().product::<usize>() as u64);
            space.simplify(operands[0]);
            // A run that does not fill a block is not worth its neighbours in memory.
            let longest = (0..space.axes.len())
                .max_by_key(|&axis| (axis == 0 && space.axes[0].size >= THREADS, space.axes[axis].size));
            let along = longest.map_or(Axis::UNIT, |axis| space.axes.remove(axis));
            let rows = space.axes.iter().map(|axis| axis.size).product();
            ensure!(
                rows <= MOST_RUNS - runs.len(),
                TooLarge,
                "the lists have more than {MOST_RUNS} items and rows with gaps between them; give item {item} a call of its own"
            );
            for number in 0..rows {
                let start = |k: usize| {
                    let step = |(start, rest): (Start, usize), axis: &Axis<ROOM>| {
                        (start.advanced(axis.strides[k] * (rest % axis.size) as isize), rest / axis.size)
                    };
                    space.axes.iter().fold((space.starts[k], number), step).0
                };
                let stride = |k: usize| if along.size == 1 { 1 } else { along.strides[k] };
                runs.push(Run { len: along.size, operands: operands.iter().map(|&k| (start(k), stride(k))).collect() });
            }
        }
        Ok(runs)
    }
}

pub(super) fn lower(call: &mut Lowering, lists: &Lists, skeleton: Skeleton) -> Result<()> {
    let (results, effects) = (call.results(), call.expression.effects());
    let reductions = if skeleton == Skeleton::Reduce { Reduction::all(&results) } else { Vec::new() };
    ensure!(
        !reductions.iter().any(|each| each.is_ordered() || each.reducer().gives_index()),
        Argument,
        "the elements of a `List` have no order, which `Custom`, `ArgMin` and `ArgMax` need"
    );
    let (slice, stores) = (call.slice(&results, &effects), if skeleton == Skeleton::Map { &results[..] } else { &[] });
    let (loaded, written) = (call.expression.loads(&slice), call.outputs(stores));
    let is_listed = |k: &usize| call.operands[*k].role.is_list() || call.operands[*k].role == Role::Position;
    let mut listed = vec![lists.lists[0].0];
    for k in loaded.iter().chain(&written).filter(|k| is_listed(k)) {
        listed.extend((!listed.contains(k)).then_some(*k));
    }
    let scalars = Vec::from_iter(loaded.iter().copied().filter(|k| !is_listed(k)));
    let runs = lists.runs(call, &listed)?;
    let is_strided = runs.iter().flat_map(|run| &run.operands).any(|(_, stride)| *stride != 1);
    let bytes = loaded.iter().filter(|k| is_listed(k)).map(|&k| call.operands[k].start.size).sum();
    let elements = unrolling(call.expression.cost(&slice), bytes, 96).min(16);

    let mut source = Source::new(&["list", "reducers"], &[], &slice);
    emit!(source, "constexpr int E = {elements};");
    emit!(source, "typedef Piece<E> Shape;");
    emit!(source, "const Shape share(p.runs, p.count);");
    emit!(source, "const auto& run = p.runs[share.run];");
    let place = |k: usize| {
        let list = listed.iter().position(|&list| list == k).unwrap_or(0);
        format!("{}, run.stride({list})", call.operands[k].typed(&format!("run.start({list})")))
    };
    for &k in &loaded {
        let name = call.operands[k].of.name();
        match (call.operands[k].is_memory(), scalars.contains(&k)) {
            (false, _) => emit!(source, "i64 x{k}[E]; share.count(x{k}, {});", place(k)),
            (true, true) => {
                emit!(source, "Shape::Elements<{name}> x{k}; x{k}.fill(get(pointer<{name}>(p.scalar{k})));")
            }
            (true, false) => emit!(source, "Shape::Elements<{name}> x{k}; share.load(x{k}, {});", place(k)),
        }
    }
    let mut uses = Vec::from_iter(stores.iter().map(|(_, node)| call.declare_output(&mut source, *node, 1)));
    for reduction in &reductions {
        reduction.declare(call, &mut source);
        uses.push(reduction.declare_terms(&mut source));
    }
    source.for_each_element(&call.expression, &[values(&results), effects].concat(), &uses);
    written.iter().for_each(|&k| emit!(source, "share.store(y{k}, {});", place(k)));
    for Reduction { name, .. } in &reductions {
        let lines = format!("Lines{{0, 0, 0, {{}}, {{}}, {{}}, 0, {}}}", THREADS.ilog2());
        emit!(
            source,
            "const S{name} s{name} = reducer::across_lanes(r{name}, {lines}, r{name}.gather(share, t{name}, 0, 0));"
        );
        emit!(source, "if (threadIdx.x == 0) put(pointer<S{name}>(p.states{name}) + blockIdx.x, s{name});");
    }

    let blocks = |run: &Run| run.len.div_ceil(elements * THREADS);
    let all_blocks = runs.iter().map(blocks).fold(0, usize::saturating_add);
    ensure!(all_blocks < 1 << 31, TooLarge, "the lists need {all_blocks} blocks, more than a grid has");
    let reserve = |reduction: &Reduction| call.program.workspace.reserve(all_blocks, reduction.state_size());
    let states: Vec<Start> = reductions.iter().map(reserve).collect::<Result<_>>()?;

    // The runs are parameters, so each launch takes as many as fit.
    let mut shared = Parameters::default();
    call.push_shared(&source, &mut shared);
    let others = shared.size() + 8 * (1 + scalars.len() + states.len());
    let run_words = 2 + listed.len() * (1 + usize::from(is_strided));
    let room = |bytes: usize| bytes.saturating_sub(others) / (8 * run_words);
    let capacity = room(if runs.len() <= room(FEW_BYTES) { FEW_BYTES } else { call.gpu.parameter_bytes }).max(1);
    let mut done = 0;
    for runs in runs.chunks(capacity) {
        let (mut parameters, mut first_block) = (Parameters::default(), 0);
        parameters.fields.push(format!("u64 count; Run<{}, {is_strided}> runs[{capacity}];", listed.len()));
        parameters.push(runs.len());
        for run in runs {
            parameters.push([first_block, run.len]);
            run.operands.iter().for_each(|&(start, _)| parameters.push_operand(start.address, start));
            run.operands.iter().filter(|_| is_strided).for_each(|&(_, stride)| _ = parameters.push(stride));
            first_block += blocks(run);
        }
        (0..(capacity - runs.len()) * run_words).for_each(|_| _ = parameters.push(0u64));
        let scalars = scalars.iter().map(|&k| (format!("scalar{k}"), call.operands[k].start));
        let states =
            states.iter().enumerate().map(|(name, start)| (format!("states{name}"), start.advanced(done as isize)));
        scalars.chain(states).for_each(|(name, start)| parameters.push_address(&name, start));
        call.launch_with(&source, parameters, [first_block, THREADS])?;
        done += first_block;
    }
    if reductions.is_empty() {
        return Ok(());
    }

    let stages = Stages::new(call, &reductions, &results, call.program.len);
    let mut space = IterationSpace::new(&[all_blocks]);
    space.axes[0].is_reduced = true;
    states.iter().enumerate().for_each(|(index, &start)| space.set(stages.input(index), start, &[1]));
    call.outputs(&results).iter().for_each(|&k| space.set(k, call.operands[k].start, &[0]));
    stages.merge(call, Some(Lines::new(space, stages.input(0))))
}
