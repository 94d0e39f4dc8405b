//! What a device is and what its limits are.

use super::Device;
use crate::{
    Result,
    error::{During, ensure},
    raw::out,
};
use cuda_sys::driver::{CUdevice_attribute as Attribute, *};
use std::ops::RangeInclusive;

/// The attributes that are asked for often, read once.
pub(super) struct Attributes {
    name: String,
    compute_capability: (u32, u32),
    multiprocessors: usize,
    total_memory: usize,
    max_shared_bytes: usize,
    max_grid: [usize; 3],
    max_block: [usize; 3],
}

pub(super) fn query(device: CUdevice, attribute: Attribute) -> Result<i32> {
    // SAFETY: the output is valid for a write, and the driver refuses an attribute that it does not know.
    Ok(unsafe { out(|value| cuDeviceGetAttribute(value, attribute, device)) }?)
}

impl Attributes {
    pub(super) fn read(device: CUdevice) -> Result<Self> {
        let get = |attribute| query(device, attribute).map(|value| value.max(0) as usize);
        // The driver numbers the x, y and z limits consecutively.
        let triple =
            |x: Attribute| Ok::<_, crate::Error>([get(x)?, get(Attribute(x.0 + 1))?, get(Attribute(x.0 + 2))?]);
        let mut name = [0u8; 256];
        // SAFETY: `name` has room for the length that is passed.
        unsafe { cuDeviceGetName(name.as_mut_ptr().cast(), 256, device) }?;
        Ok(Self {
            name: String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned(),
            compute_capability: (
                get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
                get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
            ),
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            // SAFETY: the output is valid for a write.
            total_memory: unsafe { out(|bytes| cuDeviceTotalMem(bytes, device)) }?,
            max_shared_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            max_grid: triple(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            max_block: triple(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
        })
    }
}

impl Device {
    /// The product's name.
    pub fn name(&self) -> &str {
        &self.0.attributes.name
    }

    /// The compute capability, as major and minor: `(9, 0)` is `sm_90`.
    pub fn compute_capability(&self) -> (u32, u32) {
        self.0.attributes.compute_capability
    }

    /// The number of streaming multiprocessors.
    pub fn multiprocessors(&self) -> usize {
        self.0.attributes.multiprocessors
    }

    /// The device's memory, in bytes.
    pub fn total_memory(&self) -> usize {
        self.0.attributes.total_memory
    }

    /// The most shared memory that one block can have, in bytes, static and dynamic together.
    pub fn max_shared_bytes(&self) -> usize {
        self.0.attributes.max_shared_bytes
    }

    /// The most blocks in a grid, along x, y and z.
    pub fn max_grid(&self) -> [usize; 3] {
        self.0.attributes.max_grid
    }

    /// The most threads in a block, along x, y and z.
    pub fn max_block(&self) -> [usize; 3] {
        self.0.attributes.max_block
    }

    /// The priorities that a launch can have. Lower numbers go first, and 0 is the default.
    pub fn priorities(&self) -> Result<RangeInclusive<i32>> {
        let _current = self.enter().during("Device::priorities")?;
        let (mut last, mut first) = (0, 0);
        // SAFETY: both outputs are valid for writes.
        unsafe { cuCtxGetStreamPriorityRange(&mut last, &mut first) }.during("Device::priorities")?;
        Ok(first..=last)
    }

    /// Refuses `what` on a GPU before Hopper.
    pub(crate) fn require_sm_90(&self, operation: &'static str, what: &str) -> Result<()> {
        let ((major, minor), name) = (self.compute_capability(), self.name());
        ensure!(major >= 9, Unsupported, operation, "{what} needs sm_90 or newer, and {name} is sm_{major}{minor}");
        Ok(())
    }

    /// Any attribute that the driver knows.
    #[doc(alias("cuDeviceGetAttribute", "cudaGetDeviceProperties"))]
    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<i32> {
        query(self.0.raw, attribute).during("Device::attribute")
    }
}
