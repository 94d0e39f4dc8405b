//! Launches the kernels of `product_tiny.cuh`, for one product whose time is latency.

use super::{
    families::SMALL,
    job::{Job, type_entry},
};
use crate::{Element, LaunchConfig, Result, blas::call::Call};
use cuda_safe_kernels::parameters::product_small::TINY_SIDE;

/// The kernels count in 32 bits.
const LARGEST: usize = 1 << 15;

/// Queues the job, unless it is no single small product or this installation lacks the kernels.
pub fn try_run<T: Element>(call: Call<'_>, job: &Job<'_, T>) -> Result<bool> {
    let ([count, m, n, k], (index, name)) = (job.sizes(), type_entry::<T>());
    if count != 1 || m.min(n) == 0 || m.max(n).max(k) > LARGEST {
        return Ok(false);
    }
    let symbol = || format!("product_tiny_{name}");
    let Some(kernel) = SMALL.get_optional(call.operation, call.stream.device(), 4 + index, symbol)? else {
        return Ok(false);
    };
    let config = LaunchConfig::new(job.tiles([TINY_SIDE; 2]), TINY_SIDE * TINY_SIDE);
    // SAFETY: the kernel is for `T`, has a block for each tile, and reads single elements of the views.
    unsafe { job.launch(call, kernel, config, &job.parameters()) }.map(|()| true)
}
