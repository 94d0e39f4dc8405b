//! Seeded random tile kernels, against the interpreter.
//!
//! `CUDA_SAFE_TEST_CASES` sets how many there are, and `CUDA_SAFE_TEST_SEED` the first.

use super::{
    all_instructions,
    interpreter::{Block, Kind, Merge, Sides, Start, Term, Tile},
    stream,
};
use crate::fixtures::random_layouts::{Layout, Placed, assert_same, padded};
use cuda_safe::{
    E4m3, Matrix, Stream, bf16,
    expr::{self, Const, Factor, Lookup, Stored, Value},
    f16,
    ops::{self, Atomic, Table},
    tile::{self, Tiling},
};
use cuda_safe_tests::{Outcome, Random, double, on_both};

on_both!(random_kernels_agree_with_the_interpreter);

/// Its rows and columns are multiples of 16 bytes, as bulk copies need.
const TABLE: Sides = [144, 208];

struct Generator {
    random: Random,
    /// Of the innermost loop's state.
    state: Option<Sides>,
    /// The most elements in a tile.
    most: usize,
}

impl Generator {
    fn start(&mut self) -> Start {
        let step = self.random.pick(&[1, 16, 16, 16]);
        [0, 1].map(|_| {
            [self.random.pick(&[0, 16, 64]), self.random.pick(&[0, 32]), step * (self.random.below(9) as i64 - 2)]
        })
    }

    /// A size for one axis, beside others that have this many elements.
    fn side(&mut self, others: usize) -> usize {
        self.random.pick(&[2, 8, 16, 32, 32, 64, 64, 128]).min(self.most / others)
    }

    fn load(&mut self, sides: Sides) -> Term {
        Term::Load { start: self.start(), sides, is_by_columns: self.random.below(2) == 0 }
    }

    fn factor(&mut self, [rows, cols]: Sides, depth: usize) -> Term {
        match self.random.below(5) {
            0 | 1 => self.load([rows, cols]),
            2 => Term::Transpose(self.load([cols, rows]).into()),
            _ => Term::Small(self.term([rows, cols], depth).into()),
        }
    }

    fn term(&mut self, sides @ [rows, cols]: Sides, depth: usize) -> Term {
        let (merge, axis) = (self.random.pick(&[Merge::Sum, Merge::Sum, Merge::Max, Merge::Min]), self.random.below(2));
        let with = |len: usize| if axis == 0 { [len, cols] } else { [rows, len] };
        let Some(depth) = depth.checked_sub(1) else {
            return match self.random.below(6) {
                0 => Term::Iota(sides),
                1 => Term::LoadOr { start: self.start(), sides, fill: -9 },
                2 | 3 if self.state == Some(sides) => Term::State,
                _ => self.load(sides),
            };
        };
        match self.random.below(14) {
            _ if sides[axis] == 1 && self.random.below(3) > 0 => {
                let len = self.side(rows * cols);
                Term::Total(merge, self.term(with(len), depth).into(), axis)
            }
            0 => Term::Transpose(self.term([cols, rows], depth).into()),
            1 if cols > 1 => Term::Reshape(self.term([2 * rows, cols / 2], depth).into(), sides),
            2 if 2 * rows * cols <= self.most => {
                Term::Half { whole: self.term(with(2 * sides[axis]), depth).into(), axis, which: self.random.below(2) }
            }
            3 if cols > 1 => Term::Nibbles(self.term([rows, cols / 2], depth).into()),
            4 => Term::Running(merge, self.term(sides, depth).into(), axis),
            5 => {
                let len = self.side(sides[1 - axis]);
                Term::Pick([self.term(with(len), depth), self.term(sides, 0)].into(), axis)
            }
            6..=8 => {
                let (kind, k) = (
                    self.random.pick(&[Kind::F16, Kind::Bf16, Kind::E4m3, Kind::I8, Kind::F32, Kind::Tf32]),
                    self.side(rows.max(cols)),
                );
                Term::Mma(
                    kind,
                    [
                        self.factor([rows, k], depth),
                        self.factor([k, cols], depth),
                        Term::Small(self.term(sides, 0).into()),
                    ]
                    .into(),
                )
            }
            9 | 10 => {
                let (first, outer) = (self.term(sides, 0), self.state.replace(sides));
                let next = Term::Merge(Merge::Sum, [Term::State, self.term(sides, depth)].into());
                self.state = outer;
                Term::Loop(self.random.pick(&[0, 1, 9]), [first, next].into())
            }
            11 => Term::Branch([self.term([1, 1], depth), self.term(sides, depth), self.term(sides, 0)].into()),
            _ => {
                let other = self.random.pick(&[sides, with(1)]);
                Term::Merge(merge, [self.term(sides, depth), self.term(other, depth)].into())
            }
        }
    }
}

/// The table in one type, stored by rows and by columns.
type Both<'e, T> = [Lookup<'e, T, 2>; 2];
type Tables<'e> = (Both<'e, i32>, Both<'e, f16>, Both<'e, bf16>, Both<'e, E4m3>, Both<'e, i8>, Both<'e, f32>);

#[derive(Clone, Copy)]
struct Tracer<'e> {
    tables: Tables<'e>,
    index: [Value<'e, i64>; 2],
    counter: Value<'e, i64>,
    state: Option<Value<'e, i32>>,
}

impl<'e> Tracer<'e> {
    fn start(self, start: Start) -> [Value<'e, i64>; 2] {
        [0, 1].map(|axis| {
            self.index[axis] * Const(start[axis][0]) + self.counter * Const(start[axis][1]) + Const(start[axis][2])
        })
    }

    /// A load goes to the product as it is.
    fn factor<T: Factor>(self, tables: Both<'e, T>, term: &Term) -> Value<'e, T> {
        match term {
            &Term::Load { start, sides, is_by_columns } => {
                tables[usize::from(is_by_columns)].load_at(self.start(start), sides)
            }
            Term::Transpose(x) => self.factor(tables, x).t(),
            _ => self.run(term).cast(),
        }
    }

    fn run(self, term: &Term) -> Value<'e, i32> {
        match term {
            &Term::Load { start, sides, is_by_columns } => {
                self.tables.0[usize::from(is_by_columns)].load_at(self.start(start), sides)
            }
            &Term::LoadOr { start, sides, fill } => {
                self.tables.4[0].load_or(self.start(start), sides, fill as i8).cast()
            }
            Term::State => self.state.unwrap(),
            &Term::Iota(sides) => self.index[0].cast::<i32>().iota(sides),
            Term::Merge(merge, pair) => {
                let [a, b] = pair.each_ref().map(|term| self.run(term));
                [a + b, a.max(b), a.min(b)][*merge as usize]
            }
            Term::Small(x) => self.run(x) % Const(5),
            Term::Transpose(x) => self.run(x).t(),
            Term::Reshape(x, sides) => self.run(x).reshape(*sides),
            &Term::Half { ref whole, axis, which } => self.run(whole).split::<2>(axis)[which],
            Term::Nibbles(x) => self.run(x).cast::<i8>().unpack(4),
            &Term::Total(merge, ref x, axis) => {
                [Value::sum_along, Value::max_along, Value::min_along][merge as usize](self.run(x), axis)
            }
            &Term::Running(merge, ref x, axis) => {
                [Value::cumsum, Value::cummax, Value::cummin][merge as usize](self.run(x), axis)
            }
            &Term::Pick(ref pair, axis) => self.run(&pair[0]).pick(axis, self.run(&pair[1])),
            Term::Mma(kind, terms) => {
                let ([a, b, sum], (_, f16, bf16, e4m3, i8, f32)) = (&**terms, self.tables);
                let (sum, real) = (self.run(sum), self.run(sum).cast::<f32>());
                match kind {
                    Kind::F16 => self.factor(f16, a).mma(self.factor(f16, b), real).cast(),
                    Kind::Bf16 => (self.factor(bf16, a).matmul(self.factor(bf16, b)) + real).cast(),
                    Kind::E4m3 => self.factor(e4m3, a).mma(self.factor(e4m3, b), real).cast(),
                    Kind::I8 => self.factor(i8, a).mma(self.factor(i8, b), sum),
                    Kind::F32 => self.factor(f32, a).mma(self.factor(f32, b), real).cast(),
                    Kind::Tf32 => self.factor(f32, a).mma_tf32(self.factor(f32, b), real).cast(),
                }
            }
            Term::Loop(more, terms) => expr::fold((0, self.index[1] + *more), self.run(&terms[0]), |state, counter| {
                Self { counter, state: Some(state), ..self }.run(&terms[1])
            }),
            Term::Branch(terms) => {
                (self.run(&terms[0]) & 1).eq(0).branch(|| self.run(&terms[1]), || self.run(&terms[2]))
            }
        }
    }
}

fn stored<T: Stored>(stream: &Stream, table: &Matrix<i32>) -> Outcome<[Matrix<T>; 2]> {
    let mut both =
        [Matrix::zeros(stream, TABLE[0], TABLE[1])?, Matrix::zeros(stream, TABLE[1], TABLE[0])?.into_transposed()];
    both.iter_mut().try_for_each(|each| ops::map(stream, table, each, |x| x.cast::<T::Computed>()))?;
    Ok(both)
}

fn random_kernels_agree_with_the_interpreter() -> Outcome {
    let setting = |name, usual: u64| std::env::var(name).map_or(usual, |text| text.trim().parse().expect(name));
    let (stream, first) = (stream(), setting("CUDA_SAFE_TEST_SEED", 0));
    let table = Tile::new(TABLE, |[row, col]| (Random((row * 1000 + col) as u64).below(9)) as i32 - 4);
    let on_device = Matrix::from_row_major(
        &stream,
        TABLE[0],
        TABLE[1],
        &Vec::from_iter((0..TABLE[0] * TABLE[1]).map(|at| table.at([at / TABLE[1], at]))),
    )?;
    let (integers, bytes, reals) =
        (stored::<i32>(&stream, &on_device)?, stored::<i8>(&stream, &on_device)?, stored::<f32>(&stream, &on_device)?);
    let (halves, brains, quarters) = (
        stored::<f16>(&stream, &on_device)?,
        stored::<bf16>(&stream, &on_device)?,
        stored::<E4m3>(&stream, &on_device)?,
    );

    for seed in first..first + setting("CUDA_SAFE_TEST_CASES", 16) {
        let mut generator =
            Generator { random: Random(seed), state: None, most: if double::is_loaded() { 2048 } else { 8192 } };
        let rows = generator.side(1);
        let sides = [rows, generator.side(rows)];
        let (term, random) = (generator.term(sides, 3), &mut generator.random);
        let shape = sides.map(|side| 2 * side - random.pick(&[0, 0, 1, side / 2]));
        let blocks = Vec::from_iter(
            (0..4).map(|at| Block { table: &table, index: [at / 2, at % 2], counter: 0, state: None }.run(&term)),
        );
        let wanted = Vec::from_iter(
            (0..shape[0] * shape[1])
                .map(|at| [at / shape[1], at % shape[1]])
                .map(|at| blocks[at[0] / sides[0] * 2 + at[1] / sides[1]].at(at)),
        );
        let sums = Vec::from_iter(
            (0..rows * sides[1])
                .map(|at| blocks.iter().fold(0i32, |sum, block| sum.wrapping_add(block.at([at / sides[1], at])))),
        );

        for &instructions in all_instructions() {
            let layout = random.pick(&[Layout::Dense, Layout::Backwards, Layout::Wild]);
            let (mut out, mut total) = (
                Placed::new(&stream, padded(&shape), layout, random, |_| 77)?,
                Matrix::<i32>::zeros(&stream, rows, sides[1])?,
            );
            let tables = (
                integers.each_ref().map(Table),
                halves.each_ref().map(Table),
                brains.each_ref().map(Table),
                quarters.each_ref().map(Table),
                bytes.each_ref().map(Table),
                reals.each_ref().map(Table),
            );
            let tiling = Tiling::new(sides).instructions(instructions);
            let result = tile::map(
                &stream,
                tiling,
                (tables, Atomic(&mut total)),
                out.view_mut().reshape(shape)?,
                |index, (tables, total)| {
                    let result = Tracer { tables, index, counter: index[0] * Const(0), state: None }.run(&term);
                    total.tile([0, 0], sides).add(result);
                    result
                },
            );
            match result {
                Err(error) if error.to_string().contains("use smaller tiles") => continue,
                result => result.map_err(|error| format!("seed {seed}, {instructions:?}: {error}"))?,
            }
            assert_same(&out.after(&stream)?, &wanted, (seed, instructions, &term));
            assert_same(&total.to_vec(&stream)?, &sums, (seed, instructions, "atomic"));
        }
    }
    Ok(())
}
