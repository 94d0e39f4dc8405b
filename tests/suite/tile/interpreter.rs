//! Programs on tiles of integers, and what they mean: plain loops on the host, one block at a time.

pub type Sides = [usize; 2];

/// A position in the table: these multiples of the block's index and of the loop's counter, and a constant.
pub type Start = [[i64; 3]; 2];

#[derive(Clone, Copy, Debug)]
pub enum Merge {
    Sum,
    Max,
    Min,
}

/// The type that is multiplied.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    F16,
    Bf16,
    E4m3,
    I8,
    F32,
    Tf32,
}

#[derive(Clone, Debug)]
pub enum Term {
    /// From the table, which is stored by rows or by columns.
    Load {
        start: Start,
        sides: Sides,
        is_by_columns: bool,
    },
    LoadOr {
        start: Start,
        sides: Sides,
        fill: i32,
    },
    /// The state of the innermost loop.
    State,
    Iota(Sides),
    Merge(Merge, Box<[Term; 2]>),
    /// The remainder by 5, which every type of factors holds.
    Small(Box<Term>),
    Transpose(Box<Term>),
    Reshape(Box<Term>, Sides),
    Half {
        whole: Box<Term>,
        axis: usize,
        which: usize,
    },
    /// The two signed nibbles of each element's lowest byte.
    Nibbles(Box<Term>),
    Total(Merge, Box<Term>, usize),
    Running(Merge, Box<Term>, usize),
    /// A tile, and indices along an axis.
    Pick(Box<[Term; 2]>, usize),
    Mma(Kind, Box<[Term; 3]>),
    /// The first state, and the next. A block makes this many more iterations than its second index.
    Loop(i64, Box<[Term; 2]>),
    /// On whether a single value is even.
    Branch(Box<[Term; 3]>),
}

#[derive(Clone, Debug)]
pub struct Tile {
    pub sides: Sides,
    values: Vec<i32>,
}

impl Tile {
    pub fn new(sides: Sides, value: impl Fn(Sides) -> i32) -> Self {
        Self { sides, values: (0..sides[0] * sides[1]).map(|at| value([at / sides[1], at % sides[1]])).collect() }
    }

    /// An axis of size 1 repeats.
    pub fn at(&self, [row, col]: Sides) -> i32 {
        self.values[row % self.sides[0] * self.sides[1] + col % self.sides[1]]
    }
}

impl Merge {
    fn of(self, a: i32, b: i32) -> i32 {
        match self {
            Self::Sum => a.wrapping_add(b),
            Self::Max => a.max(b),
            Self::Min => a.min(b),
        }
    }
}

fn with(mut index: Sides, axis: usize, value: usize) -> Sides {
    index[axis] = value;
    index
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub table: &'a Tile,
    pub index: [i64; 2],
    pub counter: i64,
    pub state: Option<&'a Tile>,
}

impl Block<'_> {
    fn load(self, start: Start, sides: Sides, fill: i32) -> Tile {
        Tile::new(sides, |own| {
            let [row, col] = [0, 1].map(|axis| {
                start[axis][0] * self.index[axis] + start[axis][1] * self.counter + start[axis][2] + own[axis] as i64
            });
            let is_inside =
                (0..self.table.sides[0] as i64).contains(&row) && (0..self.table.sides[1] as i64).contains(&col);
            if is_inside { self.table.at([row as usize, col as usize]) } else { fill }
        })
    }

    pub fn run(self, term: &Term) -> Tile {
        let along = |merge: Merge, x: &Tile, axis, index, len| {
            (0..len).map(|at| x.at(with(index, axis, at))).reduce(|a, b| merge.of(a, b)).unwrap()
        };
        match term {
            &Term::Load { start, sides, .. } => self.load(start, sides, 0),
            &Term::LoadOr { start, sides, fill } => self.load(start, sides, fill),
            Term::State => self.state.unwrap().clone(),
            &Term::Iota(sides) => Tile::new(sides, |[row, col]| (row * sides[1] + col) as i32 + self.index[0] as i32),
            Term::Merge(merge, pair) => {
                let [a, b] = pair.each_ref().map(|term| self.run(term));
                Tile::new([0, 1].map(|axis| a.sides[axis].max(b.sides[axis])), |index| {
                    merge.of(a.at(index), b.at(index))
                })
            }
            Term::Small(x) => {
                let x = self.run(x);
                Tile::new(x.sides, |index| x.at(index) % 5)
            }
            Term::Transpose(x) => {
                let x = self.run(x);
                Tile::new([x.sides[1], x.sides[0]], |[row, col]| x.at([col, row]))
            }
            Term::Reshape(x, sides) => Tile { sides: *sides, ..self.run(x) },
            &Term::Half { ref whole, axis, which } => {
                let x = self.run(whole);
                let len = x.sides[axis] / 2;
                Tile::new(with(x.sides, axis, len), |index| x.at(with(index, axis, index[axis] + which * len)))
            }
            Term::Nibbles(x) => {
                let x = self.run(x);
                Tile::new([x.sides[0], 2 * x.sides[1]], |[row, col]| x.at([row, col / 2]) << (28 - col % 2 * 4) >> 28)
            }
            &Term::Total(merge, ref x, axis) => {
                let x = self.run(x);
                Tile::new(with(x.sides, axis, 1), |index| along(merge, &x, axis, index, x.sides[axis]))
            }
            &Term::Running(merge, ref x, axis) => {
                let x = self.run(x);
                Tile::new(x.sides, |index| along(merge, &x, axis, index, index[axis] + 1))
            }
            &Term::Pick(ref pair, axis) => {
                let [x, indices] = pair.each_ref().map(|term| self.run(term));
                let picked = |index| with(index, axis, indices.at(index).clamp(0, x.sides[axis] as i32 - 1) as usize);
                Tile::new(with(x.sides, axis, indices.sides[axis]), |index| x.at(picked(index)))
            }
            Term::Mma(_, terms) => {
                let [a, b, sum] = terms.each_ref().map(|term| self.run(term));
                let element = |[row, col]: Sides| (0..a.sides[1]).map(|k| a.at([row, k]) * b.at([k, col])).sum::<i32>();
                Tile::new([a.sides[0], b.sides[1]], |index| element(index) + sum.at(index))
            }
            Term::Loop(more, terms) => (0..self.index[1] + more).fold(self.run(&terms[0]), |state, counter| {
                Block { counter, state: Some(&state), ..self }.run(&terms[1])
            }),
            Term::Branch(terms) => self.run(&terms[1 + (self.run(&terms[0]).at([0, 0]) & 1) as usize]),
        }
    }
}
