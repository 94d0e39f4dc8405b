//! Finds the GEMMs that cuBLAS would get wrong, and queues them in another way.

use super::{
    errata::Bug,
    handle::{Bound, HOST, workspace_bytes},
    matmul_plan::{self, Key, Operand},
    native::element_bytes,
};
use crate::{Device, Result, Submission, library::matrix::OP_N, raw::out};
use cublas_sys::{
    cublasComputeType_t as Compute, cublasOperation_t as Op, cudaDataType as Type,
    lt::{cublasLtEpilogue_t, cublasLtReductionScheme_t as Reduction},
    *,
};
use cuda_sys::driver::CUdeviceptr;
use std::{array, ffi::c_void};

/// A shared factor of at least this many bytes is not read out of bounds.
const SMALL_FACTOR_BYTES: i64 = 1 << 20;

/// The arguments of `cublasGemmStridedBatchedEx`, for code that calls cuBLAS itself and wants this crate's guards
/// against the bugs of split-K, of long leading dimensions, of MPS and of shared factors. The lists are for `a`, `b` and `c`.
#[derive(Clone, Copy, Debug)]
pub struct RawGemm {
    /// Whether `a` and `b` are transposed.
    pub ops: [Op; 2],
    /// `m`, `n` and `k`.
    pub sizes: [i64; 3],
    /// Of the first matrices.
    pub addresses: [CUdeviceptr; 3],
    /// Of their elements.
    pub types: [Type; 3],
    /// The leading dimensions.
    pub lds: [i64; 3],
    /// From one matrix to the next.
    pub strides: [i64; 3],
    /// The number of products, which is 1 for a plain GEMM.
    pub count: i64,
    /// The type of the sums, which implies that of the scalars.
    pub compute: Compute,
    /// `alpha` and `beta`, which are where the handle's pointer mode says.
    pub scalars: [*const c_void; 2],
}

/// Whether a product of these inputs may run on cuBLAS's algorithm 66.
#[inline]
pub(crate) fn may_take_algorithm_66(input: Type, compute: Compute) -> bool {
    matches!(element_bytes(input), 1 | 2) || (input == Type::CUDA_R_32F && compute != Compute::CUBLAS_COMPUTE_32F)
}

impl RawGemm {
    /// Queues the product if cuBLAS's own call might be wrong or fault, and returns whether it did. If not, nothing has
    /// been queued, and the caller makes that call.
    ///
    /// # Errors
    /// Those of cuBLAS, and if there is no room for a workspace.
    ///
    /// # Safety
    /// `cublasGemmStridedBatchedEx` could be given these arguments with this handle, which is on the submission's stream.
    /// Nothing that the call needs is in the first 32 MiB of the submission's workspace.
    #[inline]
    pub unsafe fn queue_if_affected(&self, submission: &mut Submission<'_>, handle: cublasHandle_t) -> Result<bool> {
        let device = submission.device();
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match self.is_valid() {
                true if self.overreads(device) => self.queue_one_by_one(handle).map(|()| true),
                true if self.is_at_risk(device) => self.queue_through_lt(submission, handle),
                _ => Ok(false),
            }
        }
    }

    /// Whether cuBLASLt's own choice of an algorithm might be wrong or fault. Use it where a library such as cuDNN would
    /// call cuBLASLt for you, to choose another of that library's algorithms. It ignores the addresses and the scalars.
    #[inline]
    pub fn is_at_risk(&self, device: &Device) -> bool {
        self.may_lose_terms(device) || self.avoids_first_choice(device)
    }

    fn is_valid(&self) -> bool {
        self.count > 0 && self.sizes.iter().all(|&size| size > 0) && self.types.iter().all(|&of| element_bytes(of) > 0)
    }

    fn stored_shape(&self, operand: usize) -> [i64; 2] {
        let [m, n, k] = self.sizes;
        let [rows, cols] = [[m, k], [k, n], [m, n]][operand];
        if self.ops.get(operand).is_none_or(|&op| op == OP_N) { [rows, cols] } else { [cols, rows] }
    }

    /// Whether it may meet [`Bug::SplitTail`]. That takes more splits than terms in the tail, each of whole stages.
    #[inline]
    pub(crate) fn may_lose_terms(&self, device: &Device) -> bool {
        may_take_algorithm_66(self.types[0], self.compute) && {
            let (stage, k) = (128 / element_bytes(self.types[0]), self.sizes[2]);
            let shortest_tail = (k - 1) % stage + 1;
            k / stage > shortest_tail && Bug::SplitTail.is_on(device)
        }
    }

    /// Whether it may meet a bug that only another algorithm avoids. A table of pointers cannot be given one.
    #[inline]
    pub(crate) fn avoids_first_choice(&self, device: &Device) -> bool {
        let is_long = |operand: usize| self.lds[operand].saturating_mul(element_bytes(self.types[operand])) >> 31 > 0;
        may_take_algorithm_66(self.types[0], self.compute)
            && (Bug::PartialMps.is_on(device) || ((0..3).any(is_long) && Bug::LongStride.is_on(device)))
    }

    /// Whether it meets [`Bug::SharedFactor`].
    #[inline]
    pub(crate) fn overreads(&self, device: &Device) -> bool {
        let is_shared = |operand: usize| {
            let ([rows, cols], size) = (self.stored_shape(operand), element_bytes(self.types[operand]));
            self.strides[operand] < self.lds[operand].saturating_mul(cols)
                && rows.saturating_mul(cols).saturating_mul(size) < SMALL_FACTOR_BYTES
        };
        self.count > 1 && Bug::SharedFactor.is_on(device) && (0..2).any(is_shared)
    }

    /// # Safety
    /// As for [`queue_if_affected`](Self::queue_if_affected).
    #[cold]
    #[rustfmt::skip]
    unsafe fn queue_one_by_one(&self, handle: cublasHandle_t) -> Result<()> {
        let Self { ops: [a_op, b_op], sizes: [m, n, k], types, lds, scalars: [alpha, beta], .. } = *self;
        (0..self.count).try_for_each(|item| {
            let [a, b, c] = array::from_fn(|operand| {
                self.addresses[operand].wrapping_add_signed(item * self.strides[operand] * element_bytes(types[operand]))
            });
            // SAFETY: it is one of the products that the caller vouches for.
            Ok(unsafe {
                cublasGemmEx_64(
                    handle, a_op, b_op, m, n, k, alpha, a as _, types[0], lds[0], b as _, types[1], lds[1],
                    beta, c as _, types[2], lds[2], self.compute, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                )
            }?)
        })
    }

    /// cuBLASLt chooses as cuBLAS does, but lets its choice be seen and changed.
    ///
    /// # Safety
    /// As for [`queue_if_affected`](Self::queue_if_affected).
    #[inline(never)]
    unsafe fn queue_through_lt(&self, submission: &mut Submission<'_>, handle: cublasHandle_t) -> Result<bool> {
        // SAFETY: the handle is alive, and the outputs are valid for writes.
        let (mode, math) =
            unsafe { (out(|mode| cublasGetPointerMode(handle, mode))?, out(|math| cublasGetMathMode(handle, math))?) };
        let ([alpha, beta], scale_type) = (self.scalars, self.scale_type());
        // SAFETY: in this mode it points to one number of that type, on the host.
        let is_skipped = mode == HOST && unsafe { is_zero(alpha, scale_type) };
        let is_narrow = |size: &i64| i32::try_from(*size).is_ok();
        if is_skipped || !self.sizes.iter().chain(&self.lds).chain([&self.count]).all(is_narrow) {
            return Ok(false);
        }
        let operand = |operand: usize| Operand {
            data_type: self.types[operand],
            op: self.ops.get(operand).copied().unwrap_or(OP_N),
            stored_shape: self.stored_shape(operand),
            ld: self.lds[operand],
            stride: if self.count > 1 { self.strides[operand] } else { 0 },
            alignment: matmul_plan::alignment(self.addresses[operand]),
        };
        let is_strict = math.0 & cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION.0 != 0;
        let key = Key {
            operands: array::from_fn(operand),
            count: self.count as i32,
            compute: self.compute,
            scale_type,
            mode,
            reductions: match is_strict {
                true => Reduction::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
                false => Reduction::CUBLASLT_REDUCTION_SCHEME_MASK,
            },
            epilogue: cublasLtEpilogue_t::CUBLASLT_EPILOGUE_DEFAULT,
            bias_type: None,
            bias_alignment: 0,
            // cuBLASLt takes fewer cases of the other types than cuBLAS does.
            only_if_mended: element_bytes(self.types[0]) != 2,
        };
        let workspace_bytes = workspace_bytes(submission.device());
        let bound = Bound { handle, mode, workspace: submission.workspace(workspace_bytes)?, workspace_bytes };
        let arguments = matmul_plan::Arguments { matrices: self.addresses, alpha, beta, bias: None, scales: None };
        // SAFETY: the key was made from these arguments, for which the caller vouches.
        unsafe { matmul_plan::queue(submission, bound, key, &arguments) }
    }

    /// For real types.
    fn scale_type(&self) -> Type {
        match self.compute {
            Compute::CUBLAS_COMPUTE_16F | Compute::CUBLAS_COMPUTE_16F_PEDANTIC => Type::CUDA_R_16F,
            Compute::CUBLAS_COMPUTE_32I | Compute::CUBLAS_COMPUTE_32I_PEDANTIC => Type::CUDA_R_32I,
            _ => Type::CUDA_R_32F,
        }
    }
}

/// # Safety
/// `scalar` is null, or points to an `f16`, an `i32` or an `f32` on the host, as `of` says.
unsafe fn is_zero(scalar: *const c_void, of: Type) -> bool {
    // SAFETY: by the caller's promise.
    scalar.is_null()
        || unsafe {
            match of {
                Type::CUDA_R_16F => scalar.cast::<crate::f16>().read_unaligned().to_f32() == 0.0,
                Type::CUDA_R_32I => scalar.cast::<i32>().read_unaligned() == 0,
                _ => scalar.cast::<f32>().read_unaligned() == 0.0,
            }
        }
}
