//! The families of kernels that several files here launch from. Each kernel has a place of its own in its table.

use crate::{Kernel, Result, blas::call::Call, kernel::builtin::Builtins};

/// The small kernels of each type, and then the tiny ones.
pub static SMALL: Builtins<8> = Builtins::new(&cuda_safe_kernels::PRODUCT_SMALL);
/// The splitting, and then the products.
pub static TENSOR: Builtins<3> = Builtins::new(&cuda_safe_kernels::PRODUCT_TENSOR);
/// The products, and then each [`Step`].
pub static HOPPER: Builtins<7> = Builtins::with_option(&cuda_safe_kernels::PRODUCT_HOPPER, "-arch=sm_90a");

/// The kernels of `halves.cuh`.
#[derive(Clone, Copy)]
pub enum Step {
    Survey,
    Judge,
    Halve,
}

impl Step {
    pub fn kernel(self, call: Call<'_>) -> Result<&'static Kernel> {
        let symbol = || format!("product_{}", ["survey", "judge", "halve"][self as usize]);
        HOPPER.get(call.operation, call.stream.device(), 4 + self as usize, symbol)
    }
}
