//! The arguments of a general product, as cuBLAS takes them, and the calls that take them.

use crate::{
    View,
    blas::{
        GemmInput,
        element::Native,
        operand::{OP_N, OP_T, PLAIN, batch_stride, describe, is_turned, plane, turned},
        table::{Gemm, Outcome},
    },
};
use bytemuck::Pod;
use cublas_sys::{cublasComputeType_t as Compute, *};
use cuda_sys::driver::CUdeviceptr;
use std::{ffi::c_void, marker::PhantomData};

pub const DEFAULT_ALGORITHM: cublasGemmAlgo_t = cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;

/// Of one product, or a strided batch. The lists are for `a`, `b` and `c`.
#[derive(Clone, Copy)]
pub struct Arguments<A, C> {
    pub ops: [cublasOperation_t; 2],
    /// `m`, `n` and `k`.
    pub sizes: [i64; 3],
    pub addresses: [CUdeviceptr; 3],
    pub lds: [i64; 3],
    pub strides: [i64; 3],
    pub count: i64,
    pub types: PhantomData<(A, C)>,
}

impl<A: GemmInput<C>, C: Pod> Arguments<A, C> {
    /// For the usual operands, which cuBLAS takes where they are. [`Problem`](super::problem::Problem) takes any.
    ///
    /// The shapes have passed [`check_product`](super::problem::check_product).
    #[inline(always)]
    pub fn in_place<const N: usize>(a: View<'_, A, N>, b: View<'_, A, N>, c: View<'_, C, N>) -> Option<Self> {
        if size_of::<A>() == 1 || a.is_empty() || c.is_empty() {
            return None;
        }
        let (a, b, c) = if is_turned(c) { (turned(b, true), turned(a, true), turned(c, true)) } else { (a, b, c) };
        let ((a_op, a_ld), (b_op, b_ld)) = (describe(a, &[OP_N, OP_T])?, describe(b, &[OP_N, OP_T])?);
        let ([m, k], [_, n]) = (plane(a.shape()), plane(b.shape()));
        Some(Self {
            ops: [a_op, b_op],
            sizes: [m as i64, n as i64, k as i64],
            addresses: [a.address, b.address, c.address],
            lds: [a_ld, b_ld, describe(c, PLAIN)?.1],
            strides: [batch_stride(a.layout), batch_stride(b.layout), batch_stride(c.layout)],
            count: if N == 3 { c.shape()[0] as i64 } else { 1 },
            types: PhantomData,
        })
    }

    /// Queues the one product through a typed routine.
    ///
    /// # Safety
    /// As for [`queue`](Self::queue), and `Output` is `C`.
    #[inline(always)]
    pub unsafe fn queue_typed<Output: Native>(
        self,
        routine: Gemm<A, Output, A::Scale>,
        handle: cublasHandle_t,
        (alpha, beta): (*const c_void, *const c_void),
    ) -> Outcome {
        let Self { ops: [a_op, b_op], sizes: [m, n, k], addresses: [a, b, c], lds: [a_ld, b_ld, c_ld], .. } = self;
        let (alpha, beta) = (alpha.cast(), beta.cast());
        // SAFETY: the shapes agree, and each pointer, flag and leading dimension describes a declared view.
        unsafe { routine(handle, a_op, b_op, m, n, k, alpha, a as _, a_ld, b as _, b_ld, beta, c as _, c_ld) }
    }

    /// # Safety
    /// The handle belongs to a submission that declares the views that these arguments describe. The scalars are where
    /// its pointer mode says, and have the type that `compute` implies.
    #[inline(always)]
    #[rustfmt::skip]
    pub unsafe fn queue(
        self, handle: cublasHandle_t, compute: Compute, scalars: (*const c_void, *const c_void),
    ) -> Outcome {
        let Self { ops: [a_op, b_op], sizes: [m, n, k], addresses: [a, b, c], lds: [a_ld, b_ld, c_ld], .. } = self;
        let ([a_stride, b_stride, c_stride], (alpha, beta)) = (self.strides, scalars);
        let (input, output) = (A::DATA_TYPE, A::GemmOutput::DATA_TYPE);
        // SAFETY: the shapes agree, and each pointer, type, flag and stride describes a declared view.
        unsafe {
            match (A::GEMM, self.count) {
                (Some(routine), 1) if compute == A::COMPUTE => {
                    self.queue_typed::<A::GemmOutput>(routine, handle, scalars)
                }
                (_, 1) => cublasGemmEx_64(
                    handle, a_op, b_op, m, n, k, alpha, a as _, input, a_ld, b as _, input, b_ld,
                    beta, c as _, output, c_ld, compute, DEFAULT_ALGORITHM,
                ),
                (_, count) => cublasGemmStridedBatchedEx_64(
                    handle, a_op, b_op, m, n, k, alpha, a as _, input, a_ld, a_stride,
                    b as _, input, b_ld, b_stride, beta, c as _, output, c_ld, c_stride,
                    count, compute, DEFAULT_ALGORITHM,
                ),
            }
        }
    }
}
