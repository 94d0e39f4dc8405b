//! A device's memory outside any stream: its figures, trimming its pool, and plain allocations.

use super::{Device, pool::Pool};
use crate::{Result, raw::out};
use cuda_sys::driver::{CUmemPool_attribute as Attribute, *};
use std::sync::atomic::Ordering::Relaxed;

/// A device's memory at one moment, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// In this crate's buffers and workspaces. Dropped ones may count until their stream is next waited for.
    pub used: usize,
    /// The most that has been used at once since the start, or since [`Device::reset_memory_peak`]. It counts the dropped
    /// blocks that streams were keeping for reuse at that moment.
    pub peak: usize,
    /// Held by this crate's pool: what is used, and what is kept for reuse.
    pub reserved: usize,
    /// Free on the whole device.
    pub free: usize,
    /// On the whole device.
    pub total: usize,
}

/// A plain allocation. Dropping it waits for the whole device.
pub(crate) struct PlainMemory {
    device: Device,
    pub address: CUdeviceptr,
    bytes: usize,
}

impl Device {
    pub(crate) fn set_pool_retention(&self, bytes: usize) -> Result<()> {
        self.enter().and_then(|_current| self.0.pool.set_retention(bytes))
    }

    #[inline]
    pub(crate) fn has_retention_limit(&self) -> bool {
        matches!(&self.0.pool, Pool::Ordered(_, is_limited) if is_limited.load(Relaxed))
    }

    /// The driver's figures, in which the streams' cached blocks count as used.
    pub(crate) fn pool_usage(&self) -> Result<MemoryUsage> {
        let _current = self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: both outputs are valid for writes.
        unsafe { cuMemGetInfo(&mut free, &mut total) }?;
        let (used, peak, reserved) = match &self.0.pool {
            Pool::Plain(used, peak) => (used.load(Relaxed), peak.load(Relaxed), used.load(Relaxed)),
            Pool::Ordered(pool, _) => {
                // SAFETY: the pool is alive, and the attributes below are 64-bit numbers.
                let get = |which| unsafe { out::<u64>(|bytes| cuMemPoolGetAttribute(pool.0, which, bytes.cast())) };
                (
                    get(Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)? as usize,
                    get(Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH)? as usize,
                    get(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)? as usize,
                )
            }
        };
        Ok(MemoryUsage { used, peak: peak.max(used), reserved, free, total })
    }

    pub(crate) fn reset_pool_peak(&self) -> Result<()> {
        let (_current, mut zero) = (self.enter()?, 0u64);
        match &self.0.pool {
            Pool::Plain(used, peak) => peak.store(used.load(Relaxed), Relaxed),
            // SAFETY: the pool is alive, and this attribute is a 64-bit number.
            Pool::Ordered(pool, _) => unsafe {
                cuMemPoolSetAttribute(pool.0, Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH, (&raw mut zero).cast())
            }?,
        }
        Ok(())
    }

    pub(crate) fn pool(&self) -> Option<CUmemoryPool> {
        if let Pool::Ordered(pool, _) = &self.0.pool { Some(pool.0) } else { None }
    }

    pub(crate) fn trim_pool(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the pool is alive, and only memory that no allocation uses is released.
        Ok(self.pool().map_or(Ok(()), |pool| unsafe { cuMemPoolTrimTo(pool, 0) })?)
    }

    pub(crate) fn allocate_plain(&self, bytes: usize) -> Result<PlainMemory> {
        let _current = self.enter()?;
        // SAFETY: the output is valid for a write.
        let address = unsafe { out(|address| cuMemAlloc(address, bytes)) }?;
        if let Pool::Plain(used, peak) = &self.0.pool {
            peak.fetch_max(used.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        }
        Ok(PlainMemory { device: self.clone(), address, bytes })
    }
}

impl PlainMemory {
    /// Frees it now, unless that has been tried. The driver first waits for all work on the device, whoever queued it.
    pub(crate) fn free(&mut self) -> Result<()> {
        if self.address != 0 {
            let _current = self.device.enter()?;
            // SAFETY: the address came from `cuMemAlloc`, and its owner frees it only once its work is done.
            unsafe { cuMemFree(std::mem::take(&mut self.address)) }?;
            self.disown();
        }
        Ok(())
    }

    /// Neither frees it nor counts it from now on.
    pub(crate) fn disown(&mut self) {
        self.address = 0;
        if let Pool::Plain(used, _) = &self.device.0.pool {
            used.fetch_sub(self.bytes, Relaxed);
        }
    }
}

impl Drop for PlainMemory {
    fn drop(&mut self) {
        let _ = self.free();
    }
}
