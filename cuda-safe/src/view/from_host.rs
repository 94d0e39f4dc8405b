//! Arrays that are made from values on the host.

use super::{Array, Batch, Layout, Matrix, Scalar, Shape};
use crate::{Buffer, Result, Stream, error::ensure};
use bytemuck::Pod;

pub(crate) fn check_len<const N: usize>(operation: &'static str, layout: Layout<N>, host: usize) -> Result<()> {
    let (shape, len) = (Shape(layout.shape), layout.len());
    ensure!(
        len == host,
        Shape,
        operation,
        "the host slice has {host} elements, but the device side is {shape} and has {len}"
    );
    Ok(())
}

impl<T: Pod, const N: usize> Array<T, N> {
    /// A row-major array, from values in which the last axis runs fastest.
    pub fn from_slice(stream: &Stream, shape: [usize; N], values: &[T]) -> Result<Self> {
        Self::uploaded("Array::from_slice", stream, shape, values)
    }

    pub(crate) fn uploaded(operation: &'static str, stream: &Stream, shape: [usize; N], values: &[T]) -> Result<Self> {
        check_len(operation, Layout::row_major(operation, shape)?, values.len())?;
        Ok(Self::from_buffer(Buffer::uploaded(operation, stream, values)?, shape)?)
    }
}

impl<T: Pod> Scalar<T> {
    /// A copy of `value`. It does not wait for the stream.
    pub fn new(stream: &Stream, value: T) -> Result<Self> {
        Self::uploaded("Scalar::new", stream, [], &[value])
    }
}

impl<T: Pod> Matrix<T> {
    /// A row-major matrix, from its rows one after the other.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let a = Matrix::from_row_major(&stream, 2, 3, &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(a.col(1)?.to_vec(&stream)?, [2, 5]);
    /// assert_eq!(a.block(.., 1..)?.t().to_vec(&stream)?, [2, 5, 3, 6]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are not `rows * cols` values, or the device has no room.
    pub fn from_row_major(stream: &Stream, rows: usize, cols: usize, values: &[T]) -> Result<Self> {
        Self::uploaded("Matrix::from_row_major", stream, [rows, cols], values)
    }

    /// A column-major matrix, from its columns one after the other. `matrix.t().to_vec(stream)` is the way back.
    pub fn from_col_major(stream: &Stream, rows: usize, cols: usize, values: &[T]) -> Result<Self> {
        const OPERATION: &str = "Matrix::from_col_major";
        check_len(OPERATION, Layout::row_major(OPERATION, [rows, cols])?, values.len())?;
        Self::uploaded(OPERATION, stream, [cols, rows], values).map(Self::into_transposed)
    }
}

impl<T: Pod> Batch<T> {
    /// `count` row-major matrices, one after the other.
    pub fn from_row_major(stream: &Stream, count: usize, rows: usize, cols: usize, values: &[T]) -> Result<Self> {
        Self::uploaded("Batch::from_row_major", stream, [count, rows, cols], values)
    }

    /// `count` column-major matrices, one after the other.
    pub fn from_col_major(stream: &Stream, count: usize, rows: usize, cols: usize, values: &[T]) -> Result<Self> {
        const OPERATION: &str = "Batch::from_col_major";
        check_len(OPERATION, Layout::row_major(OPERATION, [count, rows, cols])?, values.len())?;
        Self::uploaded(OPERATION, stream, [count, cols, rows], values).map(Self::into_transposed)
    }
}
