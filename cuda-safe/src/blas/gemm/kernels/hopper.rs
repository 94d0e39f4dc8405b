//! Chooses and launches the kernels of `product_hopper.cu`, with their tensor maps.

use super::{
    factor::Form,
    problem::{GemmProblem, distinct},
    ranges::RowRanges,
};
use crate::{
    BatchRef, Device, Kernel, LaunchConfig, Result, Submission, Swizzle, Tile,
    blas::{Backend, call::Call},
};
use cuda_safe_compiler::parameters::bulk::TensorMap;
use cuda_safe_kernels::parameters::product_hopper::{BLOCKS, DEPTH, GROUPS, HEIGHT, Mapped, RING_BYTES};

const THREADS: usize = 128 * (GROUPS + 1);
/// The ring of stages, its barriers, and the room to align it.
const SHARED_BYTES: usize = RING_BYTES + 256 + 1024;

/// One of the kernels.
#[derive(Clone, Copy)]
pub struct Hopper {
    kernel: &'static Kernel,
    form: Form,
    /// The columns of a block's tile.
    width: usize,
}

/// How many clusters fill the device.
fn clusters(device: &Device) -> usize {
    (device.multiprocessors() / BLOCKS).max(1)
}

impl Hopper {
    /// The kernel that suits the problem, or `None` where the options, the device or the installation allow no `wgmma`.
    pub fn choose(call: Call<'_>, form: Form, problem: &GemmProblem<'_, f32>) -> Result<Option<Self>> {
        let device = call.stream.device();
        if device.compute_capability() != (9, 0) || call.options.backend == Backend::MmaSync {
            return Ok(None);
        }
        // A wide tile takes less time than two narrow ones, but there may be too few of them for the device.
        let rounds = |width| (problem.sizes()[0] * problem.tiles([BLOCKS * HEIGHT, width])).div_ceil(clusters(device));
        let (name, width) = match form {
            Form::Tf32 if 7 * rounds(256) <= 4 * rounds(128) => ("tf32_wide", 256),
            Form::Tf32 => ("tf32", 128),
            Form::Split => ("split", 128),
            Form::Halves => ("halves", 128),
        };
        let kernel = call.optional_kernel(&cuda_safe_kernels::PRODUCT_HOPPER, &["product_wgmma", name])?;
        Ok(kernel.map(|kernel| Self { kernel, form, width }))
    }

    /// # Safety
    /// The factors come from `Factor::prepare`, for panels that `Panels` allows.
    pub unsafe fn run(
        &self,
        call: Call<'_>,
        problem: &GemmProblem<'_, f32>,
        row_ranges: [Option<RowRanges<'_>>; 2],
    ) -> Result<()> {
        let (Self { kernel, width, .. }, clusters) = (*self, clusters(call.stream.device()));
        let [(verdict, a), (_, b)] = row_ranges.map(RowRanges::parameters);
        // The ranges are for one grid, which holds every problem that is analysed.
        let covers =
            |row_ranges: Option<RowRanges<'_>>, factor| row_ranges.is_some_and(|row_ranges| row_ranges.covers(factor));
        assert!(self.form != Form::Halves || (covers(row_ranges[0], problem.a) && covers(row_ranges[1], problem.b)));
        let ranges = [a, b];
        problem.by_grids(call, [BLOCKS * HEIGHT, width])?.try_for_each(|(part, tiles)| {
            let config = LaunchConfig::new(BLOCKS * tiles.min(clusters), THREADS).shared_bytes(SHARED_BYTES);
            let work = |submission: &mut Submission<'_>| {
                let (a, b) = (self.map(call, part.a, HEIGHT)?, self.map(call, part.b, width / BLOCKS)?);
                // SAFETY: the kernel takes this struct, reads only the maps and the row_ranges, and writes only inside `c`.
                unsafe {
                    kernel.launch_builtin(
                        call.operation,
                        submission,
                        config,
                        &Mapped { a, b, product: part.parameters(), verdict, ranges },
                    )
                }
            };
            let mut accesses = part.accesses();
            accesses.extend(row_ranges[0].map(RowRanges::access));
            // SAFETY: the maps cover exactly the declared factors, and travel by value, into a graph too.
            unsafe { call.stream.submit(call.operation, &accesses, work) }
        })
    }

    /// A map of a prepared factor, whose tile has 128 bytes of each of `rows` rows.
    fn map(&self, call: Call<'_>, factor: BatchRef<'_, f32>, rows: usize) -> Result<TensorMap> {
        let tile = Tile::new([1, rows, DEPTH]).swizzle(Swizzle::Bytes128).l2_promotion(128);
        let tile = if self.form == Form::Tf32 { tile.tf32() } else { tile };
        let map = crate::TensorMap::encode(call.operation, distinct(factor), tile, false)?;
        Ok(TensorMap { opaque: map.raw().opaque })
    }
}
