//! Between sparse and dense: whole matrices, and the diagonal.

use super::{
    csr::{Csr, CsrRef},
    element::{SparseElement, SparseIndex},
    entries::no_entries,
    host,
    pattern::{Pattern, Place, index_at, row_of, search},
};
use crate::{
    AsView, AsViewMut, Buffer, Matrix, Result, Stream, ViewMut,
    error::{During, ensure},
    expr,
    ops::{self, Index, Sum, Table},
    view::Shape,
};

impl<T: SparseElement, I: SparseIndex> Csr<T, I> {
    /// The elements of a dense matrix that are not 0. It waits for the stream.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let a = Matrix::from_row_major(&stream, 2, 2, &[2.0, 0.0, 0.0, 4.0])?;
    /// assert_eq!(sparse::Csr::<f64>::from_dense(&stream, &a)?.nnz(), 2);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a size does not fit `I`, and during a capture.
    #[doc(alias("cusparseDenseToSparse_convert"))]
    pub fn from_dense(stream: &Stream, dense: impl AsView<T, 2>) -> Result<Self> {
        const OPERATION: &str = "Csr::from_dense";
        let dense = dense.as_view();
        let shape @ [rows, cols] = dense.shape();
        host::check_sizes::<I>(OPERATION, shape, 0)?;
        Self::make(OPERATION, stream, || {
            if dense.is_empty() {
                return no_entries(stream, shape);
            }
            // How many entries each element and those to its left make.
            let mut counts = Matrix::<I>::uninitialized(stream, rows, cols)?;
            ops::scan(stream, Sum, 1, dense, &mut counts, |value| value.ne(T::ZERO).cast::<I>())?;
            let lengths = counts.as_view().col(cols - 1)?;
            let entries: usize = ops::reduce_to_host(stream, Sum, lengths, |length| length.cast::<usize>())?;
            host::check_sizes::<I>(OPERATION, shape, entries)?;
            let mut offsets = Buffer::<I>::zeros(stream, rows + 1)?;
            ops::scan(stream, Sum, 0, lengths, offsets.slice_mut(1..)?, |length| length)?;

            let (mut columns, mut values) =
                (Buffer::<I>::uninitialized(stream, entries)?, Buffer::<T>::uninitialized(stream, entries)?);
            let inputs = (Index::<1>, Table(&offsets), Table(&counts), Table(dense));
            ops::map(stream, inputs, (&mut columns, &mut values), |([entry], offsets, counts, dense)| {
                let row = row_of(offsets, entry);
                let (earlier, all) = (entry - index_at(offsets, row), (0, counts.shape()[1]));
                let column =
                    expr::partition_point(all, |column| counts.clamped([row, column]).cast::<i64>().le(earlier));
                (column.cast::<I>(), dense.clamped([row, column]))
            })?;
            Ok((Pattern { shape, offsets, columns }, values))
        })
    }

    /// A new row-major matrix with the same elements.
    #[doc(alias("cusparseSparseToDense"))]
    pub fn to_dense(&self, stream: &Stream) -> Result<Matrix<T>> {
        CsrRef::from(self).to_dense(stream).on_behalf_of("Csr::to_dense")
    }

    /// Writes all elements to a dense matrix of this shape, in any layout.
    pub fn to_dense_into(&self, stream: &Stream, mut out: impl AsViewMut<T, 2>) -> Result<()> {
        const OPERATION: &str = "Csr::to_dense_into";
        let (out, shape) = (out.as_view_mut(), self.shape());
        ensure!(
            out.shape() == shape,
            Shape,
            OPERATION,
            "the matrix is {}, but out is {}",
            Shape(shape),
            Shape(out.shape())
        );
        CsrRef::from(self).look_up(stream, out, |place| place).on_behalf_of(OPERATION)
    }

    /// A new vector of the main diagonal, with 0 where no entry is stored.
    pub fn diagonal(&self, stream: &Stream) -> Result<Buffer<T>> {
        let mut out = Buffer::allocate("Csr::diagonal", stream, self.rows().min(self.cols()), false)?;
        self.diagonal_into(stream, &mut out).on_behalf_of("Csr::diagonal").map(|()| out)
    }

    /// [`diagonal`](Self::diagonal), into a vector of that length.
    pub fn diagonal_into(&self, stream: &Stream, mut out: impl AsViewMut<T, 1>) -> Result<()> {
        const OPERATION: &str = "Csr::diagonal_into";
        let (out, len) = (out.as_view_mut(), self.rows().min(self.cols()));
        ensure!(out.len() == len, Shape, OPERATION, "the diagonal has {len} elements, but out has {}", out.len());
        CsrRef::from(self).look_up(stream, out, |[row]| [row, row]).on_behalf_of(OPERATION)
    }
}

impl<T: SparseElement, I: SparseIndex> CsrRef<'_, T, I> {
    /// A new row-major matrix with the same elements.
    pub fn to_dense(&self, stream: &Stream) -> Result<Matrix<T>> {
        const OPERATION: &str = "CsrRef::to_dense";
        let mut out = Matrix::row_major(OPERATION, stream, self.shape(), false)?;
        self.look_up(stream, out.as_view_mut(), |place| place).on_behalf_of(OPERATION).map(|()| out)
    }

    /// Gives each element of `out` that of the matrix at `place(index)`.
    fn look_up<const N: usize>(
        &self,
        stream: &Stream,
        out: ViewMut<'_, T, N>,
        place: impl FnOnce([Place<'_>; N]) -> [Place<'_>; 2],
    ) -> Result<()> {
        let pattern = &self.stored.pattern;
        ops::map(stream, (Index::<N>, pattern.tables(), Table(self.values())), out, |(index, tables, values)| {
            let place = self.operation.orient(place(index));
            let [entry, end] = search(tables, place);
            let is_stored = entry.lt(end) & index_at(tables.1, entry).eq(place[1]);
            is_stored.select::<T>(values.get_or([entry], T::ZERO), T::ZERO)
        })
    }
}
