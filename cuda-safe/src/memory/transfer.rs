//! Moves consecutive bytes between a host slice and the stream's device, outside a capture.
//!
//! A call is finished with its slice when it returns. The access names as many bytes as the slice has.

use super::{
    pageable::Transfer,
    staging::{self, Chunk},
};
use crate::{Access, Result, Stream, error::During};
use cuda_sys::driver::{cuMemcpyAsync, cuMemcpyDtoHAsync, cuMemcpyHtoDAsync};
use std::mem::{self, MaybeUninit};

/// The driver blocks while it copies a pageable slice. Waiting for the stream beforehand keeps that wait outside
/// the submission, where it would hold up other threads.
fn drain(operation: &'static str, stream: &Stream, access: Access<'_>) -> Result<()> {
    stream.check_can_wait(operation)?;
    access.resource.wait_on_host(operation, access.write)?;
    stream.wait_for_all(operation)
}

pub(crate) fn upload(operation: &'static str, stream: &Stream, bytes: &[u8], to: Access<'_>) -> Result<()> {
    if bytes.len() <= staging::LIMIT {
        // SAFETY: the declared view is that many consecutive bytes, and the staged ones stay until the work is done.
        return unsafe {
            stream.submit_with(operation, &[to], None, |submission| {
                let staged = submission.stage(bytes)?;
                Ok(cuMemcpyAsync(to.address, staged, bytes.len(), submission.raw_stream())?)
            })
        };
    }
    drain(operation, stream, to)?;
    if let Some(transfer) = Transfer::new(operation, stream, bytes.len()) {
        return transfer.upload(bytes, to);
    }
    let _relaxed = stream.device().enter().during(operation)?;
    // SAFETY: the declared view is that many consecutive bytes, and the wait below ends the use of the slice.
    let queued = unsafe {
        stream.submit_with(operation, &[to], None, |submission| {
            Ok(cuMemcpyHtoDAsync(to.address, bytes.as_ptr().cast(), bytes.len(), submission.raw_stream())?)
        })
    };
    queued.and(stream.wait_for_all(operation))
}

/// It writes all the bytes if it succeeds, and never one that is uninitialised.
pub(crate) fn download(
    operation: &'static str,
    stream: &Stream,
    from: Access<'_>,
    bytes: &mut [MaybeUninit<u8>],
) -> Result<()> {
    if bytes.len() <= staging::LIMIT {
        stream.check_can_wait(operation)?;
        let chunk = Chunk::take(stream.device()).during(operation)?;
        // SAFETY: the declared view is that many consecutive bytes, and the chunk is kept until the work is done.
        let queued = unsafe {
            stream.submit_with(operation, &[from], None, |submission| {
                Ok(cuMemcpyAsync(chunk.start, from.address, bytes.len(), submission.raw_stream())?)
            })
        };
        if let Err(error) = stream.wait_for_queue(operation) {
            // The copy may yet run, so nothing else may have the chunk.
            mem::forget(chunk);
            return queued.and(Err(error));
        }
        queued?;
        stream.device().after_waiting()?;
        // SAFETY: the chunk is ours, and the finished copy wrote these bytes of it.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(chunk.start as _, bytes.len()) };
        return Ok(());
    }
    drain(operation, stream, from)?;
    if let Some(transfer) = Transfer::new(operation, stream, bytes.len()) {
        return transfer.download(from, bytes);
    }
    let _relaxed = stream.device().enter().during(operation)?;
    // SAFETY: the declared view is that many consecutive bytes, and the wait below ends the use of the slice.
    let queued = unsafe {
        stream.submit_with(operation, &[from], None, |submission| {
            Ok(cuMemcpyDtoHAsync(bytes.as_mut_ptr().cast(), from.address, bytes.len(), submission.raw_stream())?)
        })
    };
    queued.and(stream.wait_for_all(operation))
}
