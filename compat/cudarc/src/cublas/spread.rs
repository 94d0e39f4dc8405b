//! Packs the operands that cuBLAS's GEMV kernels would fault on (NVIDIA's 6207926 and 5113092).

use super::handle::Handle;
use crate::{driver::DevicePtr, error::CublasError};
use cuda_safe::{
    Error, RawGemm, Submission,
    cublas_sys::{cublasOperation_t, cublasStatus_t, cudaDataType as Data},
    sys::driver::*,
};
use std::{array, sync::Arc};

/// A column-major matrix. A vector is one row, whose leading dimension is the size of its increment.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: CUdeviceptr,
    pub shape: [i64; 2],
    pub ld: i64,
    pub element_bytes: i64,
}

impl Operand {
    /// The operands of one item of a batch, if it is a product with one row or column of floats.
    #[inline]
    pub fn of_gemv(gemm: &RawGemm, item: i64) -> Option<[Self; 3]> {
        let [m, n, k] = gemm.sizes;
        if m.min(n) != 1 || k < 1 || item >= gemm.count {
            return None;
        }
        let bytes = gemm.types.map(|data| match data {
            Data::CUDA_R_16F | Data::CUDA_R_16BF => 2,
            Data::CUDA_R_32F => 4,
            Data::CUDA_R_64F | Data::CUDA_C_32F => 8,
            Data::CUDA_C_64F => 16,
            _ => 0,
        });
        let operand = |index: usize| {
            let [rows, cols] = [[m, k], [k, n], [m, n]][index];
            let is_plain = gemm.ops.get(index).is_none_or(|&op| op == cublasOperation_t::CUBLAS_OP_N);
            Self {
                address: gemm.addresses[index].wrapping_add_signed(item * gemm.strides[index] * bytes[index]),
                shape: if is_plain { [rows, cols] } else { [cols, rows] },
                ld: gemm.lds[index],
                element_bytes: bytes[index],
            }
        };
        (!bytes.contains(&0)).then(|| array::from_fn(operand))
    }

    /// Whether it spans 2^31 elements or more, and has fewer than that.
    #[inline]
    pub fn is_spread(&self) -> bool {
        let [rows, cols] = self.shape;
        (1..=self.ld).contains(&rows) && cols > 1 && self.ld * cols >= 1 << 31 && rows * cols < 1 << 31
    }

    /// # Safety
    /// Both have one shape and element, and are lent to the stream.
    unsafe fn copy_to(self, to: Self, stream: CUstream) -> Result<(), cuda_safe::sys::Error> {
        let [bytes, from_pitch, to_pitch] =
            [self.shape[0], self.ld, to.ld].map(|len| (len * self.element_bytes) as usize);
        let cols = self.shape[1] as usize;
        // The driver takes no pitch of 2^31 bytes, and only a few columns can be that far apart.
        if from_pitch.max(to_pitch) >= 1 << 31 {
            // SAFETY: each is a column of its operand.
            return (0..cols).try_for_each(|col| unsafe {
                cuMemcpyAsync(
                    to.address + (col * to_pitch) as u64,
                    self.address + (col * from_pitch) as u64,
                    bytes,
                    stream,
                )
            });
        }
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcDevice: self.address,
            srcPitch: from_pitch,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            dstDevice: to.address,
            dstPitch: to_pitch,
            WidthInBytes: bytes,
            Height: cols,
            ..Default::default()
        };
        // SAFETY: it describes the two operands.
        unsafe { cuMemcpy2DAsync(&copy, stream) }
    }
}

impl Handle {
    /// Calls `product` on the two inputs and the output, with a packed copy in place of each that is spread.
    ///
    /// # Safety
    /// The operands are lent to the stream, and `product` queues work on those that it is given, and on no other memory.
    pub(super) unsafe fn call_packed(
        self: &Arc<Self>,
        operands: [Operand; 3],
        product: impl FnOnce(&mut Submission<'_>, [Operand; 3]) -> Result<(), Error>,
    ) -> Result<(), CublasError> {
        let (mut packed, mut temporaries) = (operands, Vec::new());
        for operand in packed.iter_mut().filter(|operand| operand.is_spread()) {
            let [rows, cols] = operand.shape;
            // SAFETY: the copy below writes all of it.
            let temporary = unsafe { self.stream.alloc::<u8>((rows * cols * operand.element_bytes) as usize) };
            let temporary = temporary.map_err(|_| CublasError(cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED))?;
            (operand.address, operand.ld) = (temporary.device_ptr(&self.stream).0, rows);
            temporaries.push(temporary);
        }
        // SAFETY: each temporary has its operand's shape, is lent to the stream, and is dropped after the work is queued.
        let queued = unsafe {
            self.call(|submission| {
                let stream = submission.raw_stream();
                let mut spread = (0..3).filter(|&index| operands[index].is_spread());
                spread.try_for_each(|index| operands[index].copy_to(packed[index], stream))?;
                product(submission, packed)?;
                if operands[2].is_spread() {
                    packed[2].copy_to(operands[2], stream)?;
                }
                Ok(())
            })
        };
        queued.map_err(CublasError::of)
    }
}
