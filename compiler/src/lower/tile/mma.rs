//! Matrix products: their layouts, and their code with `mma.sync` or plain arithmetic.

use super::{
    kernel::{Kernel, Shared, code},
    layout::{BitMap, LANE_BITS, Layout},
};
use crate::{
    element::Type,
    ir::{Id, Instructions, Op},
};

/// One `Mma`. The bits of its first factor are `k` and then `m`, of its second `n` and then `k`, and of its sums `n` and
/// then `m`.
pub struct Product {
    pub factors: [Id; 2],
    pub of: Type,
    /// How many bits the rows, the columns and the terms have.
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub instructions: Instructions,
    pub sums: Layout,
}

impl Product {
    /// The bits of the terms that are in one register. An instruction takes eight times as many.
    pub fn word(&self) -> usize {
        (4 / self.of.size()).ilog2() as usize
    }

    /// The layout in which tensor cores take the first factor from registers.
    pub fn fragments(&self) -> Layout {
        let row = |bit: &Option<usize>| bit.filter(|&bit| bit >= self.n).map(|bit| bit - self.n + self.k);
        let threads =
            [Some(self.word()), Some(self.word() + 1)].into_iter().chain(self.sums.threads[2..].iter().map(row));
        Layout { bits: self.m + self.k, threads: threads.collect() }
    }

    /// The four registers of the first factor for one instruction, which starts at this row and term.
    pub fn fragment(&self, name: &str, row: usize, term: usize) -> [String; 4] {
        let position =
            |(down, across): (usize, usize)| (row + 8 * down) << self.k | (term + (across << (self.word() + 2)));
        [(0, 0), (1, 0), (0, 1), (1, 1)]
            .map(|corner| format!("tile::word({name}, {})", self.fragments().register_of(position(corner))))
    }

    /// The first rows or columns of the parts of the sums that a thread has. Each part has this many bits.
    pub fn starts(&self, is_row: bool, within: usize) -> Vec<usize> {
        let (low, bits) = if is_row { (self.n, self.m) } else { (0, self.n) };
        let is_own = |start: &usize| (0..bits).all(|bit| start >> bit & 1 == 0 || self.sums.is_register(low + bit));
        (0..1 << bits).step_by(1 << within).filter(is_own).collect()
    }

    /// The four sums that a thread has of the 16 x 8 from this row and column on.
    pub fn quad(&self, name: &str, row: usize, col: usize) -> [String; 4] {
        [(0, 0), (0, 1), (8, 0), (8, 1)]
            .map(|(down, across)| format!("{name}[{}]", self.sums.register_of((row + down) << self.n | (col + across))))
    }

    /// From the second factor with its terms first, like the first, to the factor itself.
    pub fn transposed(&self) -> BitMap {
        BitMap { from: (self.n..self.n + self.k).chain(0..self.n).map(Some).collect(), bits: self.n + self.k, fixed: 0 }
    }
}

impl Kernel<'_> {
    pub fn product(&self, id: Id) -> Product {
        let (node, matrix) =
            (self.expression.node(id), |id| self.expression.shape(id).matrix().expect("the verifier has seen to that"));
        let ([a, b, _], [m, n]) = (node.fields(), matrix(id));
        let (of, k) = (self.expression.node(a).of(), matrix(a)[1]);
        let has_cores = (of.size() < 4 || node.op() == Op::MmaTf32) && of.size() << k >= 32 && m >= 4 && n >= 3;
        let best = if !has_cores {
            Instructions::Plain
        } else if m < 6 {
            Instructions::MmaSync
        } else {
            Instructions::Wgmma
        };
        // Warps take rows before columns, so that a row's total stays within a warp.
        let (lanes, warps) = ([1, 2, n, n + 1, n + 2], (n + 4..n + m).chain((3..n).rev()));
        let sums = match m >= 4 && n >= 3 {
            true => Layout::new(m + n, self.thread_bits, lanes.into_iter().chain(warps)),
            false => self.row_major(m + n),
        };
        Product { factors: [a, b], of, m, n, k, instructions: best.min(self.instructions), sums }
    }

    fn products(&self) -> impl Iterator<Item = Product> {
        self.multiplications().map(|(id, _)| self.product(id))
    }

    pub fn uses_wgmma(&self) -> bool {
        self.products().any(|product| product.instructions == Instructions::Wgmma)
    }

    pub fn uses_mma_sync(&self) -> bool {
        self.products().any(|product| product.instructions == Instructions::MmaSync)
    }

    /// Declares an array, and gives it the product's sums.
    pub fn multiply(&mut self, id: Id, name: &str) {
        let (product, node) = (self.product(id), self.expression.node(id));
        let (start, len) = (node.fields()[2], product.sums.len());
        let is_zero =
            self.expression.node(start).op() == Op::Literal && self.expression.node(start).fields()[..2] == [0, 0];
        let start = self.broadcast_element(start, &product.sums, self.expression.shape(id));
        code!(self, id, "{} {name}[{len}];", node.of().name());
        // Hopper adds the products of 8-bit floats with 14 bits, so a long sum is not left to it.
        let is_coarse = matches!(product.of, Type::E4m3 | Type::E5m2);
        if product.instructions == Instructions::Wgmma && (is_zero || is_coarse) {
            self.wgmma(id, &product, name, false);
            return code!(
                self,
                id,
                "{}",
                if is_zero { String::new() } else { format!("EACH(e, {len}) {name}[e] += {start};") }
            );
        }
        code!(self, id, "EACH(e, {len}) {name}[e] = {start};");
        match product.instructions {
            Instructions::Wgmma => self.wgmma(id, &product, name, true),
            Instructions::MmaSync => self.mma_sync(id, &product, name),
            Instructions::Plain => self.multiply_plainly(id, &product, name),
        }
    }

    /// Stages the second factor, and gives it with its terms first. Halves stay in the direction in which threads have them.
    pub fn stage_second(&mut self, product: &Product) -> Shared {
        let &Product { factors: [_, b], of, n, k, .. } = product;
        let (cols, terms) = (Vec::from_iter(0..n), Vec::from_iter(n..n + k));
        let by_columns = self.layout_of(b).threads[0].is_some_and(|bit| bit < n) && of.size() == 2 && n >= 7;
        let order: [&[usize]; 2] =
            if by_columns && product.instructions == Instructions::Wgmma { [&cols, &terms] } else { [&terms, &cols] };
        self.stage(b, |start| Shared::panels(start, order, of.size())).renamed(&product.transposed())
    }

    fn mma_sync(&mut self, id: Id, product: &Product, name: &str) {
        let (&Product { factors: [a, b], of, n, k, .. }, step) = (product, product.word() + 3);
        let first = self.want(a, &product.fragments());
        let origin = self.origin(b).0;
        self.bulk.entry(origin).and_modify(|bulk| bulk.is_read_by_threads = true);
        let second = self
            .copied(b, id, |_| true)
            .map(|tile| tile.renamed(&product.transposed()))
            .unwrap_or_else(|| self.stage_second(product));
        // Of the terms that one instruction takes, for all columns.
        let lanes = [product.word(), product.word() + 1, step, step + 1, step + 2].map(Some);
        let warps =
            product.sums.threads[LANE_BITS..].iter().map(|bit| bit.filter(|&bit| bit < n).map(|bit| bit + step));
        let layout = Layout { bits: step + n, threads: lanes.into_iter().chain(warps).collect() };
        for term in (0..1 << k).step_by(1 << step) {
            let part = second.renamed(&BitMap {
                from: (0..step).chain(k..k + n).map(Some).collect(),
                bits: k + n,
                fixed: term,
            });
            code!(self, id, "{{\n{}", part.read(of, ("second", &layout)));
            for (row, col) in product
                .starts(true, 4)
                .into_iter()
                .flat_map(|row| product.starts(false, 3).into_iter().map(move |col| (row, col)))
            {
                let words = [0, 1].map(|half| {
                    format!("tile::word(second, {})", layout.register_of(col << step | half << (step - 1)))
                });
                let (sums, fragment) =
                    (product.quad(name, row, col).join(", "), product.fragment(&first, row, term).join(", "));
                code!(self, id, "mma_sync({}(), {sums}, {{{fragment}}}, {{{}}});", of.name(), words.join(", "));
            }
            code!(self, id, "}}");
        }
    }

    fn multiply_plainly(&mut self, id: Id, product: &Product, name: &str) {
        let &Product { factors: [a, b], of, m, n, k, ref sums, .. } = product;
        let sides = [
            (a, "first", BitMap::without(m + n, &(0..n)), Vec::from_iter((k..k + m).chain(0..k))),
            (b, "second", BitMap::without(m + n, &(n..m + n)), Vec::from_iter(0..n + k)),
        ];
        code!(self, id, "#pragma unroll 2\nfor (int term = 0; term < {}; term++) {{", 1 << k);
        let [first, second] = sides.map(|(factor, array, map, order)| {
            let start = self.stage(factor, |start| Shared::linear(start, &order, of.size())).start;
            let line = Shared::linear(
                format!("{start} + term * {}", of.size() << map.bits),
                &Vec::from_iter(0..map.bits),
                of.size(),
            );
            code!(self, id, "{}", line.read(of, (array, &sums.of_source(&map))));
            format!("{array}[{}]", sums.source_register(&map))
        });
        let is_tf32 = self.expression.node(id).op() == Op::MmaTf32;
        code!(self, id, "EACH(e, {}) tile::add_product<{is_tf32}>({name}[e], {first}, {second});\n}}", sums.len());
    }
}
