//! Matrix products with Hopper's `wgmma`, which reads the second factor, and if it can the first, from shared memory.

use super::{
    kernel::{Kernel, Shared, code},
    layout::spread,
    mma::Product,
};
use crate::{element::Type, ir::Id};

/// The bits of the rows of one instruction, and the most that its columns have.
const ROW_BITS: usize = 6;
const MOST_COL_BITS: usize = 8;

/// The bits of a thread's number within its group of four warps.
const GROUP_BITS: usize = 7;

/// How an instruction finds a factor in shared memory.
struct Descriptor {
    /// All its fields but the address.
    fields: u64,
    /// Whether the rows in memory run across the terms.
    is_transposed: bool,
}

impl Descriptor {
    /// For a tile with its terms first, of which an instruction takes rows or columns with this many bits.
    fn new(tile: &Shared, product: &Product, bits: usize) -> Option<Self> {
        let (size, row) = (product.of.size(), tile.swizzle_bytes);
        let (terms, lines) = (&tile.weights[..product.word() + 3], &tile.weights[product.k..product.k + bits]);
        let doubles =
            |weights: &[usize], from: usize| weights.iter().enumerate().all(|(place, &weight)| weight == from << place);
        let mode: u64 = [128, 64, 32].iter().position(|&bytes| bytes == row)? as u64 + 1;
        let fields = |leading: usize| (leading as u64 / 16) << 16 | (8 * row as u64 / 16) << 32 | mode << 62;
        if doubles(terms, size) && doubles(lines, row) {
            return Some(Self { fields: fields(16), is_transposed: false });
        }
        let (within, panels) = lines.split_at_checked((row / size).ilog2() as usize)?;
        let leading = panels.first().copied().unwrap_or(16);
        let fits = size == 2 && leading > 0 && doubles(within, size) && doubles(panels, leading) && doubles(terms, row);
        fits.then(|| Self { fields: fields(leading), is_transposed: true })
    }
}

impl Kernel<'_> {
    /// Gives the array the product, or if it `adds`, adds that to it.
    pub fn wgmma(&mut self, id: Id, product: &Product, name: &str, adds: bool) {
        let &Product { factors: [a, b], of, n, k, ref sums, .. } = product;
        let col_bits = (3..n.min(MOST_COL_BITS)).take_while(|&bit| sums.is_register(bit)).count() + 3;
        let describe = |tile: &Shared, bits| Descriptor::new(tile, product, bits);
        let first = self.copied(a, id, |tile| describe(tile, ROW_BITS).is_some());
        let second = self.copied(b, id, |tile| describe(&tile.renamed(&product.transposed()), col_bits).is_some());
        let second = second.map_or_else(|| self.stage_second(product), |tile| tile.renamed(&product.transposed()));

        // Declares a factor's descriptor, and returns C++ for that of the instruction at a row or a column and a term.
        let declare = |kernel: &mut Self, side: &str, tile: &Shared, (low, all, bits): (usize, usize, usize)| {
            let Descriptor { fields, is_transposed } = describe(tile, bits).expect("a staged tile has such a form");
            let own = |bit: &Option<usize>| {
                bit.filter(|bit| (low..low + all).contains(bit)).map_or(0, |bit| tile.weights[k + bit - low])
            };
            let group = spread("group", sums.threads[GROUP_BITS..].iter().map(own));
            code!(
                kernel,
                id,
                "const u64 {side} = describe(shared + {} + {} + {group}, {fields:#x}ull);",
                tile.start,
                tile.fixed
            );
            let (side, weights) = (side.to_owned(), tile.weights.clone());
            let at = move |line: usize, term: usize| {
                let offset: usize =
                    weights.iter().enumerate().map(|(bit, weight)| ((line << k | term) >> bit & 1) * weight).sum();
                format!("\"l\"({side} + {})", offset / 16)
            };
            (at, u8::from(is_transposed))
        };
        code!(self, id, "{{");
        let described = first.map(|tile| declare(self, "first", &tile, (n, product.m, ROW_BITS)));
        let (second_at, is_transposed) = declare(self, "second", &second, (0, n, col_bits));
        let (rows, terms) = (product.starts(true, ROW_BITS), Vec::from_iter((0..1 << k).step_by(8 << product.word())));
        if described.is_none() {
            let array = self.want(a, &product.fragments());
            let words = rows.iter().flat_map(|&row| terms.iter().map(move |&term| (row, term)));
            let words = Vec::from_iter(words.flat_map(|(row, term)| product.fragment(&array, row, term)));
            code!(self, id, "u32 words[] = {{{}}};\npin(words);", words.join(", "));
        }

        let (factor, sum, constraint) = match of {
            Type::I8 => ("s8", "s32", 'r'),
            Type::U8 => ("u8", "s32", 'r'),
            Type::F32 => ("tf32", "f32", 'f'),
            other => (other.name(), "f32", 'f'),
        };
        let mut flags = String::from(if sum == "f32" { ", 1, 1" } else { "" });
        if of.size() == 2 {
            flags
                .extend(described.iter().map(|(_, flag)| flag).chain([&is_transposed]).map(|flag| format!(", {flag}")));
        }
        let count = 1 << (col_bits - 1);
        let list = |places: std::ops::Range<usize>| Vec::from_iter(places.map(|place| format!("%{place}"))).join(", ");
        let operands = if described.is_some() {
            list(count..count + 2)
        } else {
            format!("{{{}}}, %{}", list(count..count + 4), count + 4)
        };
        let instruction =
            format!("wgmma.mma_async.sync.aligned.m64n{}k{}.{sum}.{factor}.{factor}", 1 << col_bits, 32 / of.size());

        code!(self, id, "{}begin_group();", if adds { format!("pin({name});\n") } else { String::new() });
        for (step, &term) in terms.iter().enumerate() {
            for (block, col) in (0..rows.len())
                .flat_map(|block| product.starts(false, col_bits).into_iter().map(move |col| (block, col)))
            {
                let (keeps, row) = (adds || step > 0, rows[block]);
                let own = (col..col + (1 << col_bits)).step_by(8).flat_map(|col| product.quad(name, row, col));
                let own =
                    Vec::from_iter(own.map(|sum| format!("\"{}{constraint}\"({sum})", if keeps { '+' } else { '=' })))
                        .join(", ");
                let words = || {
                    [0, 1, 2, 3]
                        .map(|word| format!("\"r\"(words[{}])", 4 * (block * terms.len() + step) + word))
                        .join(", ")
                };
                let first = described.as_ref().map_or_else(words, |(at, _)| at(row, term));
                code!(
                    self,
                    id,
                    "asm volatile(\"{{ .reg .pred keep; setp.ne.u32 keep, {}, 0; {instruction} {{{}}}, {operands}, keep{flags}; }}\" : {own} : {first}, {} : \"memory\");",
                    u8::from(keeps),
                    list(0..count),
                    second_at(col, term)
                );
            }
        }
        code!(self, id, "end_group<0>();\npin({name});\n}}");
    }
}
