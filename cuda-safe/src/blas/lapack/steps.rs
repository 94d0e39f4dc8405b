//! Launches the kernels of `linalg.cu`, which says what each takes.
//!
//! A list with some numbers for each matrix, such as a status or the pivots, is a batch of single columns.

use super::{columns, handle::Call};
use crate::{
    Access, Batch, BatchMut, BatchRef, Kernel, LaunchConfig, Result, ViewMut,
    blas::BlasElement,
    element::{is_complex, sealed::Kind},
    error::ensure,
    kernel::builtin::Builtins,
    view::Layout,
};
use bytemuck::Pod;
use cuda_safe_kernels::parameters::linalg::{BatchStep, Matrices, TRANSPOSE_TILE};
pub use cuda_safe_kernels::parameters::linalg::{Change, Defect};
use smallvec::SmallVec;

const BLOCK: usize = 256;
const WARP: usize = 32;

/// The kernels that exist for each type.
#[derive(Clone, Copy)]
enum Name {
    Largest,
    Adjust,
    Transpose,
    Diagnose,
    Dependent,
    LogDeterminant,
    Permute,
    Reflect,
}

const NAMES: [&str; 8] =
    ["largest", "adjust", "transpose", "diagnose", "dependent", "log_determinant", "permute", "reflect"];

/// Those, and then the two on integers.
static KERNELS: Builtins<{ 4 * NAMES.len() + 2 }> = Builtins::new(&cuda_safe_kernels::LINALG);

fn kernel<T: BlasElement>(call: Call<'_>, name: Name) -> Result<&'static Kernel> {
    let element = T::KIND as usize - Kind::F32 as usize;
    let symbol = || format!("linalg_{}_{}", NAMES[name as usize], ["f32", "f64", "c32", "c64"][element]);
    KERNELS.get(call.operation, call.stream.device(), 4 * name as usize + element, symbol)
}

fn integer_kernel(call: Call<'_>, index: usize, symbol: &str) -> Result<&'static Kernel> {
    KERNELS.get(call.operation, call.stream.device(), 4 * NAMES.len() + index, || symbol.to_owned())
}

/// The operands of one launch, all for the same number of matrices.
pub struct Launch<'a> {
    step: BatchStep,
    accesses: SmallVec<[Access<'a>; 4]>,
}

impl<'a> Launch<'a> {
    pub fn new(count: usize, modes: &[i32]) -> Self {
        let absent = [Matrices { data: 0, step: 0, down: 0, across: 0, rows: 0, cols: 0 }; 2];
        let mut step = BatchStep { count, written: absent, read: absent, modes: [0; 4] };
        step.modes[..modes.len()].copy_from_slice(modes);
        Self { step, accesses: SmallVec::new() }
    }

    fn describe<T: Pod>(&mut self, view: BatchRef<'a, T>, write: bool) -> Matrices {
        let [count, rows, cols] = view.shape();
        assert_eq!(count, self.step.count);
        self.accesses.push(view.access(write));
        // The stride of an axis that has no second index may be anything.
        let bytes = |axis: usize| {
            if view.shape()[axis] > 1 && !view.is_empty() { view.strides()[axis] * size_of::<T>() as isize } else { 0 }
        };
        Matrices { data: view.address, step: bytes(0), down: bytes(1), across: bytes(2), rows, cols }
    }

    pub fn reads<T: Pod>(mut self, index: usize, view: impl Into<Option<BatchRef<'a, T>>>) -> Self {
        if let Some(view) = view.into() {
            self.step.read[index] = self.describe(view, false);
        }
        self
    }

    pub fn writes<T: Pod>(mut self, index: usize, view: impl Into<Option<BatchMut<'a, T>>>) -> Self {
        if let Some(view) = view.into() {
            self.step.written[index] = self.describe(view.0, true);
        }
        self
    }

    /// Launches `threads` threads for each matrix.
    ///
    /// # Safety
    /// The operands have the types and the shapes that the kernel expects with these modes and threads.
    pub unsafe fn queue(self, call: Call<'_>, kernel: &Kernel, threads: usize, block: usize) -> Result<()> {
        let blocks = self.step.count.saturating_mul(threads).div_ceil(block);
        if blocks == 0 {
            return Ok(());
        }
        ensure!(blocks <= i32::MAX as usize, TooLarge, call.operation, "the batch needs {blocks} blocks of threads");
        // SAFETY: all the kernels take this struct, every operand in it is declared, and the caller vouches for the rest.
        unsafe {
            call.stream.submit(call.operation, &self.accesses, |submission| {
                kernel.launch_builtin(call.operation, submission, LaunchConfig::new(blocks, block), &self.step)
            })
        }
    }
}

/// A status that reports nothing.
pub fn clear_status(call: Call<'_>, count: usize) -> Result<Batch<i32>> {
    columns::zeros(call, [count, 1, 1])
}

/// How many warps share each matrix. One that is empty has none.
fn warps_for([_, rows, cols]: [usize; 3]) -> usize {
    (rows * cols).div_ceil(8 * WARP).min(1 << 13)
}

fn adjust_by<T: BlasElement>(
    call: Call<'_>,
    a: BatchMut<'_, T>,
    [below, on, above]: [Change; 3],
    magnitudes: Option<BatchRef<'_, i32>>,
    status: Option<BatchMut<'_, i32>>,
) -> Result<()> {
    let warps = warps_for(a.shape());
    let launch = Launch::new(a.shape()[0], &[warps as i32, below as i32, on as i32, above as i32]);
    let launch = launch.writes(0, a).writes(1, status).reads(0, magnitudes);
    // SAFETY: any shape will do for `a`, and the lists have a number for each matrix.
    unsafe { launch.queue(call, kernel::<T>(call, Name::Adjust)?, warps * WARP, BLOCK) }
}

/// Changes the elements below, on and above each diagonal.
pub fn adjust<T: BlasElement>(call: Call<'_>, a: BatchMut<'_, T>, changes: [Change; 3]) -> Result<()> {
    adjust_by(call, a, changes, None, None)
}

pub fn set_identity<T: BlasElement>(call: Call<'_>, a: BatchMut<'_, T>) -> Result<()> {
    adjust(call, a, [Change::ToZero, Change::ToOne, Change::ToZero])
}

/// Makes the diagonal of each Hermitian matrix real, since cuSOLVER does not promise to ignore the rest of it.
pub fn drop_imaginary_diagonal<T: BlasElement>(call: Call<'_>, a: BatchMut<'_, T>) -> Result<()> {
    let ([count, n, cols], [step, down, across]) = (a.shape(), a.strides());
    assert_eq!(n, cols);
    let diagonal = a.part((Layout { shape: [count, n, 1], strides: [step, down + across, 1] }, 0));
    if is_complex::<T>() { adjust(call, diagonal, [Change::ToReal; 3]) } else { Ok(()) }
}

/// How each matrix of a batch was scaled. A routine that gets the scaled ones meets no NaN, infinity or zero matrix,
/// and its sums of squares stay in range.
pub struct Scaling(Batch<i32>);

impl Scaling {
    pub fn apply<T: BlasElement>(call: Call<'_>, a: BatchMut<'_, T>) -> Result<Self> {
        Self::new(call, a, false)
    }

    fn new<T: BlasElement>(call: Call<'_>, a: BatchMut<'_, T>, spares_finite: bool) -> Result<Self> {
        let (count, warps) = (a.shape()[0], warps_for(a.shape()));
        let mut magnitudes = columns::zeros::<i32>(call, [count, 1, 1])?;
        let launch = Launch::new(count, &[warps as i32, spares_finite.into()]);
        let launch = launch.writes(0, magnitudes.as_view_mut()).reads(0, a.0);
        // SAFETY: any shape will do for `a`, and the list has a number for each matrix.
        unsafe { launch.queue(call, kernel::<T>(call, Name::Largest)?, warps * WARP, BLOCK) }?;
        adjust_by(call, a, [Change::Scale; 3], Some(magnitudes.as_view()), None).map(|()| Self(magnitudes))
    }

    /// Scales a result back, with what is below its diagonal if `below`. For a matrix that was not finite, it becomes
    /// NaN, and the status says so.
    pub fn undo<T: BlasElement>(
        self,
        call: Call<'_>,
        result: BatchMut<'_, T>,
        below: bool,
        status: &mut Batch<i32>,
    ) -> Result<()> {
        let changes = [if below { Change::Unscale } else { Change::Keep }, Change::Unscale, Change::Unscale];
        adjust_by(call, result, changes, Some(self.0.as_view()), Some(status.as_view_mut()))
    }
}

/// Has `work` overwrite the matrices, with the identity in place of each that holds a NaN or an infinity. Those then
/// become NaN throughout.
pub fn on_finite<T: BlasElement>(
    call: Call<'_>,
    mut a: BatchMut<'_, T>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let Scaling(magnitudes) = Scaling::new(call, a.reborrow(), true)?;
    work()?;
    adjust_by(call, a, [Change::Unscale; 3], Some(magnitudes.as_view()), None)
}

/// Transposes square matrices in place. With `lower_only`, what is then above the diagonal is unspecified.
pub fn transpose<T: BlasElement>(call: Call<'_>, a: BatchMut<'_, T>, lower_only: bool) -> Result<()> {
    let [count, n, cols] = a.shape();
    assert_eq!(n, cols);
    let (launch, tiles) = (Launch::new(count, &[lower_only.into()]).writes(0, a), n.div_ceil(TRANSPOSE_TILE));
    // SAFETY: the matrices are square, and each tile of a triangle has a block of 256 threads.
    unsafe { launch.queue(call, kernel::<T>(call, Name::Transpose)?, tiles * (tiles + 1) / 2 * BLOCK, BLOCK) }
}

/// Adds the first `defect` of each diagonal to the status.
pub fn diagnose<T: BlasElement>(
    call: Call<'_>,
    a: BatchRef<'_, T>,
    defect: Defect,
    status: BatchMut<'_, i32>,
) -> Result<()> {
    let [count, rows, cols] = a.shape();
    let launch = Launch::new(count, &[defect as i32]).writes(0, status).reads(0, a);
    // SAFETY: there is a thread for each element of a diagonal, and a status for each matrix.
    unsafe { launch.queue(call, kernel::<T>(call, Name::Diagnose)?, rows.min(cols), BLOCK) }
}

/// Adds to the status the first column of QR's square `r` that depends on the earlier ones, within rounding.
pub fn find_dependent<T: BlasElement>(call: Call<'_>, r: BatchRef<'_, T>, status: &mut Batch<i32>) -> Result<()> {
    let [count, n, cols] = r.shape();
    assert_eq!(n, cols);
    let launch = Launch::new(count, &[]).writes(0, status.as_view_mut()).reads(0, r);
    // SAFETY: the matrices are square, each column has a warp, and there is a status for each matrix.
    unsafe { launch.queue(call, kernel::<T>(call, Name::Dependent)?, n * WARP, BLOCK) }
}

/// For the product of the diagonal of a square `factor`, behind row exchanges: its sign, and `power` times the
/// logarithm of its modulus.
pub fn log_determinant<T: BlasElement>(
    call: Call<'_>,
    (factor, pivots): (BatchRef<'_, T>, Option<BatchRef<'_, i32>>),
    power: i32,
    sign: Option<BatchMut<'_, T>>,
    log: BatchMut<'_, T::Real>,
) -> Result<()> {
    let [count, n, cols] = factor.shape();
    assert!(n == cols && pivots.is_none_or(|pivots| pivots.shape() == [count, n, 1]));
    let launch = Launch::new(count, &[power]).writes(0, log).writes(1, sign).reads(0, factor).reads(1, pivots);
    // SAFETY: the shapes are as asserted, each matrix has a warp, and the outputs have a number for each.
    unsafe { launch.queue(call, kernel::<T>(call, Name::LogDeterminant)?, WARP, BLOCK) }
}

/// Where the exchanges of `pivots`, which have no gaps, take each of `rows` rows.
pub fn destinations(call: Call<'_>, pivots: BatchRef<'_, i32>, rows: usize) -> Result<Batch<i32>> {
    let [count, steps, _] = pivots.shape();
    assert!(steps <= 1 || pivots.strides()[1] == 1);
    let mut destinations = columns::uninitialized::<i32>(call, [count, rows, 1])?;
    let launch = Launch::new(count, &[]).writes(0, destinations.as_view_mut()).reads(0, pivots);
    // SAFETY: each row has a thread. The pivots are only compared.
    unsafe { launch.queue(call, integer_kernel(call, 0, "linalg_destinations")?, rows, BLOCK / 4) }?;
    Ok(destinations)
}

/// Copies the rows of `from`, or of the identity, to their destinations in `to`. With `back`, they come from there.
pub fn permute<T: BlasElement>(
    call: Call<'_>,
    destinations: &Batch<i32>,
    back: bool,
    from: Option<BatchRef<'_, T>>,
    to: BatchMut<'_, T>,
) -> Result<()> {
    let shape @ [count, rows, cols] = to.shape();
    assert!(destinations.shape() == [count, rows, 1] && from.is_none_or(|from| from.shape() == shape));
    let launch = Launch::new(count, &[back.into(), from.is_some_and(|from| from.conjugated).into()]);
    let launch = launch.writes(0, to).reads(0, from).reads(1, destinations.as_view());
    // SAFETY: the shapes are as asserted, and each element has a thread. The kernel clamps the row numbers.
    unsafe { launch.queue(call, kernel::<T>(call, Name::Permute)?, rows * cols, BLOCK) }
}

/// Multiplies `c` from the left by the `q` of LAPACK's `qr` and `tau`, or by its adjoint.
pub fn reflect<T: BlasElement>(
    call: Call<'_>,
    (qr, tau): (BatchRef<'_, T>, BatchRef<'_, T>),
    adjoint: bool,
    c: BatchMut<'_, T>,
) -> Result<()> {
    let ([count, m, n], [_, rows, cols]) = (qr.shape(), c.shape());
    assert!(rows == m && tau.shape() == [count, m.min(n), 1]);
    if c.is_empty() {
        return Ok(());
    }
    let launch = Launch::new(count, &[adjoint.into()]).writes(0, c).reads(0, qr).reads(1, tau);
    // SAFETY: the shapes are as asserted, and each column has a warp.
    unsafe { launch.queue(call, kernel::<T>(call, Name::Reflect)?, cols * WARP, BLOCK) }
}

/// Waits for the index of the first matrix whose status is not 0.
pub fn first_failure(call: Call<'_>, status: BatchRef<'_, i32>) -> Result<Option<usize>> {
    let (count, from_end) = (status.shape()[0], columns::zeros::<u64>(call, [1, 1, 1])?);
    let launch =
        Launch::new(count, &[]).writes(0, ViewMut(from_end.as_view().broadcast([count, 1, 1])?)).reads(0, status);
    // SAFETY: each status has a thread, and all raise the one number atomically.
    unsafe { launch.queue(call, integer_kernel(call, 1, "linalg_first_failure")?, 1, BLOCK) }?;
    Ok(from_end.to_vec(call.stream)?.pop().filter(|&from_end| from_end != 0).map(|from_end| count - from_end as usize))
}
