//! Direct access between two devices, which spares their copies the way through host memory.

use super::{Device, PerDevice};
use crate::{Result, error::During, raw::out, sync::lock};
use cuda_sys::driver::*;
use std::sync::Mutex;

/// For each device, the others to which it has been asked to open its memory.
static OPENED_TO: PerDevice<Mutex<Vec<usize>>> = PerDevice::new();

impl Device {
    /// Whether this device can reach the memory of another directly. Copies between them work either way.
    #[doc(alias("cuDeviceCanAccessPeer"))]
    pub fn can_access_peer(&self, other: &Device) -> Result<bool> {
        // SAFETY: both devices came from the driver, and the output is valid for a write.
        let ask = || unsafe { out(|can| cuDeviceCanAccessPeer(can, self.raw(), other.raw())) };
        Ok(self != other && ask().during("Device::can_access_peer")? != 0)
    }

    /// Opens each device's memory to the other, where that can be done. Only the first call for a pair does anything.
    pub(crate) fn pair_with(&self, other: &Device) {
        for (owner, guest) in [(self, other), (other, self)] {
            let mut opened = lock(OPENED_TO.get(owner));
            if !opened.contains(&guest.ordinal()) {
                opened.push(guest.ordinal());
                // Without it, the copy is merely slower.
                let _ = owner.open_to(guest);
            }
        }
    }

    /// Lets `guest` reach this device's pool, if it can reach the device at all.
    pub(crate) fn open_pool_to(&self, guest: &Device) -> Result<()> {
        if !guest.can_access_peer(self)? {
            return Ok(());
        }
        let _current = guest.enter()?;
        if let Some(pool) = self.pool() {
            let access = CUmemAccessDesc {
                location: CUmemLocation {
                    type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                    id: guest.ordinal() as i32,
                },
                flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            };
            // SAFETY: the pool is alive, and the list has one entry.
            unsafe { cuMemPoolSetAccess(pool, &access, 1) }?;
        }
        Ok(())
    }

    fn open_to(&self, guest: &Device) -> Result<()> {
        if !guest.can_access_peer(self)? {
            return Ok(());
        }
        self.open_pool_to(guest)?;
        let _current = guest.enter()?;
        // A pool has its own permissions. This one is for plain and imported memory.
        // SAFETY: the context is retained until the process ends.
        Ok(unsafe { cuCtxEnablePeerAccess(self.raw_context(), 0) }?)
    }
}
