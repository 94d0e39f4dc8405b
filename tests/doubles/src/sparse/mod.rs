//! cuSPARSE's double: handles and descriptors here, and the routines beside them.
//!
//! It holds its callers to all that the real library is known to assume: indices in range, sorted and not repeated,
//! aligned operands, and buffers of the size that it asked for, which keep what it left in them.

pub mod kernels;
mod products;
mod spgemm;
mod transpose;
mod triangular;

use crate::{
    element::Type,
    exports,
    memory::Run,
    world::{Failure, Injected, World},
};
use cusparse_sys::{
    cudaDataType, cudaStream_t, cusparseIndexType_t as IndexType, cusparseOperation_t as Op, cusparseOrder_t as Order,
    cusparsePointerMode_t as Mode, cusparseSpMatAttribute_t as Attribute, cusparseStatus_t as Status,
};
use num_complex::Complex64;
use std::{collections::HashMap, ffi::c_int, ptr};

impl Injected for Status {
    fn status(_: Failure) -> Self {
        Self::CUSPARSE_STATUS_EXECUTION_FAILED
    }
}

#[derive(Default)]
pub struct State {
    handles: HashMap<usize, Handle>,
    sparse: HashMap<usize, Sparse>,
    dense: HashMap<usize, Dense>,
    /// For each matrix that was preprocessed, the operation and the buffer.
    preprocessed: HashMap<usize, (Op, Buffer)>,
    solves: HashMap<usize, Option<triangular::Analysis>>,
    spgemms: HashMap<usize, Vec<Buffer>>,
}

#[derive(Clone, Copy)]
struct Handle {
    device: usize,
    stream: cudaStream_t,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
struct Sparse {
    shape: [usize; 2],
    entries: usize,
    /// The offsets, the columns and the values.
    arrays: [u64; 3],
    index_bytes: usize,
    of: cudaDataType,
    is_upper: bool,
    is_unit: bool,
}

/// A vector is a matrix of one column.
#[derive(Clone, Copy)]
struct Dense {
    shape: [usize; 2],
    /// `None` for a vector.
    order: Option<Order>,
    ld: usize,
    address: u64,
    of: cudaDataType,
}

#[derive(Clone, Copy)]
enum Scalar {
    Host(Complex64),
    Device(u64, Type),
}

/// A caller's buffer, and the number that stands in it for what a routine has worked out.
#[derive(Clone, Copy)]
struct Buffer {
    address: u64,
    bytes: usize,
    mark: u64,
}

/// The row, the column and the value.
type Entry = (usize, usize, Complex64);

fn element(of: cudaDataType) -> Type {
    Type::of(match of {
        cudaDataType::CUDA_R_32F => "f32",
        cudaDataType::CUDA_R_64F => "f64",
        cudaDataType::CUDA_C_32F => "c32",
        cudaDataType::CUDA_C_64F => "c64",
        _ => panic!("no sparse matrix has the type {of:?}"),
    })
}

fn fault<T>(run: &mut Run<'_>, problem: &str) -> Option<T> {
    run.memory.violations.push(format!("{}: {problem}", run.name));
    None
}

impl Sparse {
    fn shape_under(self, op: Op) -> [usize; 2] {
        if op == Op::CUSPARSE_OPERATION_NON_TRANSPOSE { self.shape } else { [self.shape[1], self.shape[0]] }
    }

    fn indices(self, run: &mut Run<'_>, address: u64, count: usize) -> Option<Vec<usize>> {
        run.touch(address, count * self.index_bytes, 16, false)?;
        // SAFETY: the range was checked.
        let read = |index| unsafe {
            if self.index_bytes == 4 {
                *(address as *const i32).add(index) as usize
            } else {
                *(address as *const usize).add(index)
            }
        };
        Some((0..count).map(read).collect())
    }

    fn read(self, run: &mut Run<'_>, op: Op) -> Option<Vec<Entry>> {
        let ([rows, cols], of) = (self.shape, element(self.of));
        let (offsets, columns) =
            (self.indices(run, self.arrays[0], rows + 1)?, self.indices(run, self.arrays[1], self.entries)?);
        run.touch(self.arrays[2], self.entries * of.size as usize, 16, false)?;
        let is_valid = (offsets[0], offsets[rows]) == (0, self.entries)
            && offsets.is_sorted()
            && offsets.windows(2).all(|row| columns[row[0]..row[1]].is_sorted_by(|a, b| a < b))
            && columns.iter().all(|&column| column < cols);
        if !is_valid {
            return fault(run, "the pattern is out of range, unsorted or has repeats");
        }
        let entry = |row, entry: usize| {
            let address = self.arrays[2] + entry as u64 * of.size as u64;
            // SAFETY: the range was checked.
            let value = unsafe { of.get(address, op == Op::CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE) };
            if op == Op::CUSPARSE_OPERATION_NON_TRANSPOSE {
                (row, columns[entry], value)
            } else {
                (columns[entry], row, value)
            }
        };
        Some((0..rows).flat_map(|row| (offsets[row]..offsets[row + 1]).map(move |index| entry(row, index))).collect())
    }
}

impl Dense {
    fn place(self, [row, col]: [usize; 2]) -> u64 {
        let index =
            if self.order == Some(Order::CUSPARSE_ORDER_ROW) { row * self.ld + col } else { row + col * self.ld };
        self.address + index as u64 * element(self.of).size as u64
    }

    fn touch(self, run: &mut Run<'_>, write: bool) -> Option<()> {
        let end = self.place(self.shape.map(|size| size - 1)) + element(self.of).size as u64;
        run.touch(self.address, (end - self.address) as usize, 16, write)
    }

    /// # Safety
    /// The work has touched the operand, and the index is inside.
    unsafe fn get(self, index: [usize; 2]) -> Complex64 {
        // SAFETY: by the caller's promise.
        unsafe { element(self.of).get(self.place(index), false) }
    }

    /// # Safety
    /// The same.
    unsafe fn set(self, index: [usize; 2], value: Complex64) {
        // SAFETY: by the caller's promise.
        unsafe { element(self.of).set(self.place(index), value) }
    }
}

impl Scalar {
    fn get(self, run: &mut Run<'_>) -> Option<Complex64> {
        match self {
            Self::Host(value) => Some(value),
            // SAFETY: the range was checked.
            Self::Device(address, of) => run
                .touch(address, of.size as usize, of.size as usize, false)
                .map(|()| unsafe { of.get(address, false) }),
        }
    }
}

impl Buffer {
    fn fill(self, run: &mut Run<'_>) -> Option<()> {
        // SAFETY: the range was checked, and has at least eight bytes.
        run.touch(self.address, self.bytes, 128, true).map(|()| unsafe { *(self.address as *mut u64) = self.mark })
    }

    /// Routines that read what was left there write other parts of it.
    fn use_again(self, run: &mut Run<'_>) -> Option<()> {
        run.touch(self.address, self.bytes, 128, true)?;
        // SAFETY: as above.
        if unsafe { *(self.address as *const u64) } == self.mark {
            Some(())
        } else {
            fault(run, "the buffer has not kept what was left in it")
        }
    }
}

impl World {
    fn demand(&mut self, holds: bool, problem: &str) -> Result<(), Status> {
        self.found(holds.then_some(()), problem)
    }

    fn found<T>(&mut self, value: Option<T>, problem: &str) -> Result<T, Status> {
        value.ok_or_else(|| self.violation(problem)).map_err(|_| Status::CUSPARSE_STATUS_INVALID_VALUE)
    }

    fn sparse_handle(&mut self, handle: usize) -> Result<Handle, Status> {
        let device = self.device().ok();
        let found = self.sparse.handles.get(&handle).copied().filter(|handle| Some(handle.device) == device);
        self.found(found, "the handle is not one of the current context")
    }

    fn sparse_matrix(&mut self, descriptor: usize, op: Op, of: cudaDataType) -> Result<Sparse, Status> {
        let is_real = element(of).real().size == element(of).size;
        self.demand(!is_real || op != Op::CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE, "a real matrix has no adjoint")?;
        self.found(
            self.sparse.sparse.get(&descriptor).copied().filter(|a| a.of == of),
            "there is no such sparse matrix of that type",
        )
    }

    fn dense(&mut self, descriptor: usize, is_vector: bool, of: cudaDataType) -> Result<Dense, Status> {
        let found =
            self.sparse.dense.get(&descriptor).copied().filter(|x| x.of == of && x.order.is_none() == is_vector);
        self.found(found, "there is no such dense operand of that type")
    }

    fn new_dense(&mut self, dense: Dense) -> Result<usize, Status> {
        let line = dense.shape[usize::from(dense.order == Some(Order::CUSPARSE_ORDER_ROW))];
        self.demand(
            dense.address != 0 && !dense.shape.contains(&0) && dense.ld >= line,
            "it is empty, or its lines overlap",
        )?;
        let descriptor = self.new_handle();
        self.sparse.dense.insert(descriptor, dense);
        Ok(descriptor)
    }

    fn move_dense(&mut self, descriptor: usize, address: u64) -> Result<(), Status> {
        let moved = self.sparse.dense.get_mut(&descriptor).map(|dense| dense.address = address);
        self.found(moved, "there is no such dense operand")
    }

    /// # Safety
    /// In host mode, the pointer is valid.
    unsafe fn sparse_scalar(&mut self, handle: usize, of: cudaDataType, pointer: u64) -> Result<Scalar, Status> {
        if self.sparse_handle(handle)?.mode == Mode::CUSPARSE_POINTER_MODE_DEVICE {
            return Ok(Scalar::Device(pointer, element(of)));
        }
        let is_valid = pointer.is_multiple_of(element(of).size as u64) && self.memory.find(pointer).is_none();
        // SAFETY: by the caller's promise.
        self.demand(is_valid, "a host scalar is misaligned, or is device memory")
            .map(|()| Scalar::Host(unsafe { element(of).get(pointer, false) }))
    }

    fn new_buffer(&mut self, address: u64, bytes: usize) -> Buffer {
        Buffer { address, bytes, mark: self.new_handle() as u64 }
    }

    fn queue_sparse(
        &mut self,
        handle: usize,
        work: impl Fn(&mut Run<'_>) -> Option<()> + 'static,
    ) -> Result<(), Status> {
        let stream = self.sparse_handle(handle)?.stream;
        self.enqueue(stream.cast(), work).map_err(|_| Status::CUSPARSE_STATUS_EXECUTION_FAILED)
    }

    /// For a routine that no graph can hold.
    fn run_sparse_now(
        &mut self,
        handle: usize,
        work: impl Fn(&mut Run<'_>) -> Option<()> + 'static,
    ) -> Result<(), Status> {
        let stream = self.sparse_handle(handle)?.stream;
        self.real_stream(stream.cast()).map_err(|_| Status::CUSPARSE_STATUS_EXECUTION_FAILED)?;
        self.queue_sparse(handle, work).map(|()| self.flush())
    }
}

exports! {
    world -> Status;
    fn cusparseGetProperty(property: c_int, value: *mut c_int) { *value = [12, 6, 3][property as usize] }
    fn cusparseCreate(out: *mut usize) {
        let device = world.device().map_err(|_| Status::CUSPARSE_STATUS_NOT_INITIALIZED)?;
        *out = world.new_handle();
        world.sparse.handles.insert(*out, Handle { device, stream: ptr::null_mut(), mode: Mode::CUSPARSE_POINTER_MODE_HOST });
    }
    fn cusparseSetStream(handle: usize, stream: cudaStream_t) {
        let old = world.sparse_handle(handle)?;
        world.sparse.handles.insert(handle, Handle { stream, ..old });
    }
    fn cusparseSetPointerMode(handle: usize, mode: Mode) {
        let old = world.sparse_handle(handle)?;
        world.sparse.handles.insert(handle, Handle { mode, ..old });
    }
    fn cusparseCreateCsr(
        out: *mut usize, rows: usize, cols: usize, entries: usize, offsets: u64, columns: u64, values: u64,
        offset_type: IndexType, column_type: IndexType, base: c_int, of: cudaDataType,
    ) {
        let index_bytes = if column_type == IndexType::CUSPARSE_INDEX_32I { 4 } else { 8 };
        world.demand(offset_type == column_type && base == 0, "the index types differ, or do not count from 0")?;
        world.demand(rows > 0 && cols > 0 && entries as u128 <= rows as u128 * cols as u128, "it is empty, or has too many entries")?;
        world.demand(rows.max(cols).max(entries) >> (8 * index_bytes - 1) == 0, "a size does not fit the index type")?;
        world.demand(offsets != 0 && [columns, values].map(|array| array == 0) == [entries == 0; 2], "an array is null")?;
        *out = world.new_handle();
        let arrays = [offsets, columns, values];
        world.sparse.sparse.insert(*out, Sparse { shape: [rows, cols], entries, arrays, index_bytes, of, is_upper: false, is_unit: false });
    }
    fn cusparseDestroySpMat(descriptor: usize) {
        let removed = world.sparse.sparse.remove(&descriptor);
        world.found(removed, "there is no such sparse matrix")?;
    }
    fn cusparseSpMatSetAttribute(descriptor: usize, attribute: Attribute, value: &c_int, bytes: usize) {
        let set = world.sparse.sparse.get_mut(&descriptor).filter(|_| bytes == 4).map(|a| {
            *(if attribute == Attribute::CUSPARSE_SPMAT_FILL_MODE { &mut a.is_upper } else { &mut a.is_unit }) = *value == 1;
        });
        world.found(set, "there is no such sparse matrix, or the size is wrong")?;
    }
    fn cusparseCreateDnVec(out: *mut usize, len: usize, address: u64, of: cudaDataType) {
        *out = world.new_dense(Dense { shape: [len, 1], order: None, ld: len, address, of })?;
    }
    fn cusparseCreateDnMat(out: *mut usize, rows: usize, cols: usize, ld: usize, address: u64, of: cudaDataType, order: Order) {
        *out = world.new_dense(Dense { shape: [rows, cols], order: Some(order), ld, address, of })?;
    }
    fn cusparseDnVecSetValues(descriptor: usize, address: u64) { world.move_dense(descriptor, address)? }
    fn cusparseDnMatSetValues(descriptor: usize, address: u64) { world.move_dense(descriptor, address)? }
    fn cusparseDestroyDnVec(descriptor: usize) { world.move_dense(descriptor, 0).map(|()| world.sparse.dense.remove(&descriptor))? }
    fn cusparseDestroyDnMat(descriptor: usize) { world.move_dense(descriptor, 0).map(|()| world.sparse.dense.remove(&descriptor))? }
}
