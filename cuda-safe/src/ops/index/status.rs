//! What a call has to say about indices, offsets or weights that only the device has seen.

use crate::{
    Buffer, Error, Result, Stream, View,
    copy::DeviceStatus,
    error::During,
    expr::{Integer, Target, Value},
    ops::{Atomic, Index, Table, for_each},
    view::Shape,
};
use smallvec::SmallVec;

/// What is wrong at a position that is reported.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Complaint {
    /// An index or an offset, into an axis of this size.
    Index(usize),
    Offset(usize),
    /// A line of weights.
    NothingToDraw,
}

/// Whether a call met an index out of range, a bad offset, or a line of weights from which nothing can be drawn.
///
/// It stays on the device until it is asked for, and a graph renews it at each
/// replay. In a [loop](Stream::repeat_while), it has the first position that was bad in any iteration.
#[derive(Debug)]
#[must_use = "bad input goes unnoticed unless this is checked"]
pub struct IndexStatus {
    /// Of the indices, the offsets or the lines.
    shape: SmallVec<[usize; 8]>,
    complaint: Complaint,
    /// The complement of the first bad index's position, or 0.
    pub(super) first: DeviceStatus<u64>,
}

impl IndexStatus {
    pub(crate) fn new(operation: &'static str, stream: &Stream, shape: &[usize], complaint: Complaint) -> Result<Self> {
        let lasting = DeviceStatus::outliving_iterations(operation, stream, 1)?;
        let first = lasting.map_or_else(|| DeviceStatus::new(operation, stream, 1), Ok)?;
        Ok(Self { shape: shape.into(), complaint, first })
    }

    /// Queues a check that the offsets rise, and lie from 0 to `len`.
    pub(crate) fn of_offsets<O: Integer>(
        operation: &'static str,
        stream: &Stream,
        offsets: View<'_, O, 1>,
        len: usize,
    ) -> Result<Self> {
        let mut status = Self::new(operation, stream, &[offsets.len()], Complaint::Offset(len))?;
        let checked =
            for_each(stream, (offsets, Index, Table(offsets), status.target()), |(offset, [at], offsets, status)| {
                Self::report(status, offset.cast::<u64>().gt(len as u64) | offset.lt(offsets.clamped([at - 1])), at);
            });
        checked.on_behalf_of(operation).map(|()| status)
    }

    /// The input through which a closure can [`report`](Self::report).
    pub(crate) fn target(&mut self) -> Atomic<&mut Buffer<u64>> {
        Atomic(&mut self.first.values)
    }

    #[inline]
    pub(crate) fn report<'e>(target: Target<'e, u64, 1>, is_bad: Value<'e, bool>, position: Value<'e, i64>) {
        // There is one element, so a good position skips it.
        target.or_skip([(!is_bad).cast::<u32>()]).max((!position).cast::<u64>());
    }

    /// Waits for the stream, and returns where among the indices the first bad one is, in row-major order.
    pub fn first_out_of_range(&self, stream: &Stream) -> Result<Option<usize>> {
        self.read("IndexStatus::first_out_of_range", stream)
    }

    /// Waits for the stream.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`], which names the call and the first bad index.
    pub fn check(&self, stream: &Stream) -> Result<()> {
        let Some(mut rest) = self.read("IndexStatus::check", stream)? else { return Ok(()) };
        let mut place = self.shape.clone();
        place.iter_mut().rev().for_each(|size| (*size, rest) = (rest % *size, rest / *size));
        let shape = Shape(&self.shape);
        let detail = match self.complaint {
            Complaint::Index(size) => format!("the indices are {shape}, and the one at {place:?} is outside 0..{size}"),
            Complaint::Offset(size) => {
                format!("the offset at {place:?} is outside 0..={size}, or below the one before it")
            }
            Complaint::NothingToDraw => format!("the line at {place:?} has no weight above 0, so nothing can be drawn"),
        };
        Err(Error::OutOfBounds { operation: self.first.operation, detail })
    }

    fn read(&self, operation: &'static str, stream: &Stream) -> Result<Option<usize>> {
        let first = self.first.read(operation, stream)?[0];
        Ok((first != 0).then_some(!first as usize))
    }
}
