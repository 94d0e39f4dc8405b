//! One kernel on the skeleton of `map.cuh`: its tiles, and how it loads and stores them.

use super::lowering::{Lowering, ROOM};
use crate::{
    emit::{Source, emit},
    ir::Slice,
    parameters::map::{Direction, THREADS},
    plan::{Style, TilePlan},
    refusal::Result,
};

pub(super) struct Tiles {
    pub plan: TilePlan<ROOM>,
    pub style: Style,
    /// Whether the kernel is to serve every layout.
    pub is_general: bool,
}

impl Tiles {
    /// Starts a kernel, up to the type `Shape` of its tiles.
    pub fn begin(&self, call: &Lowering, skeletons: &[&str], used: &[usize], slice: &Slice) -> Result<Source> {
        let (_, direction, grid) = self.plan.cover(self.style)?;
        let mut source = Source::new(skeletons, used, slice);
        source.is_general = self.is_general;
        source.rank = if self.is_general { call.shape.len().saturating_sub(2) } else { grid.outer.len() };
        let Style { run, runs, packed, edge } = self.style;
        // The direction changes with the number of rows. Knowing it pays only for indices, which neighbours then share.
        let counts = used.iter().any(|&k| call.operands.get(k).is_some_and(|operand| !operand.is_memory()));
        let direction = match direction {
            // With one run, the two are the same.
            _ if runs == 1 || edge != 0 => "DOWN",
            _ if self.plan.row.size > 1 && !counts => "EITHER",
            Direction::Across => "ACROSS",
            _ => "DOWN",
        };
        emit!(source, "typedef Tile<{run}, {runs}, {packed}, {edge}, {direction}> Shape;");
        emit!(source, "constexpr int E = Shape::E;");
        Ok(source)
    }

    /// `blocks` gives the size of the grid from the number of tiles.
    pub fn launch(&self, call: &mut Lowering, source: Source, blocks: impl FnOnce(usize) -> usize) -> Result<()> {
        let (tiles, _, mut grid) = self.plan.cover(self.style)?;
        grid.blocks = blocks(grid.blocks);
        call.launch(source, (tiles, grid), |k| (self.plan.operand(k), self.plan.starts[k]), THREADS)
    }

    /// The address or the index at which the block starts in operand `k`.
    fn origin(call: &Lowering, source: &Source, k: usize) -> String {
        format!("{} + {}", call.operands[k].typed(&format!("{}.start", source.operand(k))), source.offset(k))
    }

    /// That, and its strides.
    fn place(&self, call: &Lowering, source: &Source, k: usize) -> String {
        let axes = [("row", &self.plan.row), ("col", &self.plan.col)];
        let [row, col] = axes.map(|(name, axis)| source.stride(k, name, axis.strides[k]));
        format!("{}, {row}, {col}", Self::origin(call, source, k))
    }

    pub fn load(&self, call: &Lowering, source: &mut Source, operands: &[usize]) {
        let Self { plan, style, .. } = self;
        for &k in operands {
            let (operand, place) = (&call.operands[k], self.place(call, source, k));
            if !operand.is_memory() {
                emit!(source, "i64 x{k}[E];");
                let is_aligned = style.packed && plan.is_aligned(k, style.run);
                let is_guarded = call.expression.object(k).is_some();
                emit!(source, "share.count<{is_aligned}, {is_guarded}>(x{k}, {place});");
                continue;
            }
            emit!(source, "Shape::Elements<{}> x{k};", operand.of.name());
            match (self.is_general, plan.row.strides[k], plan.col.strides[k]) {
                (false, 0, 0) => emit!(source, "x{k}.fill(get({}));", Self::origin(call, source, k)),
                (false, _, 0) if !plan.transposed[k] => emit!(source, "share.repeat(x{k}, {place}, false);"),
                _ => emit!(source, "share.load(x{k}, {place}, {});", plan.transposed[k]),
            }
        }
        for (index, k) in operands.iter().filter(|&&k| plan.transposed[k]).enumerate() {
            emit!(source, "share.transpose(x{k}, {});", index == 0);
        }
    }

    pub fn store(&self, call: &Lowering, source: &mut Source, outputs: &[usize]) {
        for &k in outputs {
            if self.plan.transposed[k] {
                emit!(source, "share.transpose(y{k}, false);");
            }
            emit!(source, "share.store(y{k}, {}, {});", self.place(call, source, k), self.plan.transposed[k]);
        }
    }
}
