//! Devices: their primary contexts, attributes and memory pools.

mod attributes;
mod context;
mod fork;
mod memory;
mod peers;
mod per_device;
mod pool;
mod properties;

pub use memory::MemoryUsage;
pub(crate) use memory::PlainMemory;
pub(crate) use per_device::PerDevice;

use crate::{
    Error, Result,
    error::During,
    raw::{Raw, out},
    sync::lock,
};
use attributes::Attributes;
use context::{Current, Entered};
use cuda_sys::driver::*;
use pool::Pool;
use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Mutex,
};

/// One GPU.
///
/// It works in the device's primary context, which the runtime API, cuBLAS and PyTorch share. That context and the
/// memory pool last until the process ends, so nothing depends on a `Device` being kept; [`trim`](Self::trim)
/// gives memory back. Opening a device again gives an equal value.
#[derive(Clone)]
pub struct Device(&'static Opened);

struct Opened {
    ordinal: usize,
    count: usize,
    raw: CUdevice,
    context: Raw<CUctx_st>,
    attributes: Attributes,
    pool: Pool,
}

impl Device {
    /// How many devices the driver sees.
    ///
    /// # Errors
    /// If there is no usable driver, or this process was forked from one that had used CUDA.
    #[doc(alias("cuDeviceGetCount", "cudaGetDeviceCount"))]
    pub fn count() -> Result<usize> {
        // SAFETY: the output is valid for a write.
        match fork::start_driver().and_then(|()| Ok(unsafe { out(|count| cuDeviceGetCount(count)) }?)) {
            Err(error) if error.status() == Some(CUresult::CUDA_ERROR_NO_DEVICE) => Ok(0),
            count => Ok(count.during("Device::count")?.max(0) as usize),
        }
    }

    /// Opens the device with this number, counted from 0.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// let device = Device::new(0)?;
    /// println!("{} has {} bytes", device.name(), device.total_memory());
    /// assert_eq!(device.ordinal(), 0);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no driver or no such device. The message says what is missing.
    #[doc(alias("cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cudaSetDevice"))]
    pub fn new(ordinal: usize) -> Result<Self> {
        static OPENED: Mutex<Vec<&'static Opened>> = Mutex::new(Vec::new());
        const OPERATION: &str = "Device::new";
        fork::check_not_forked().during(OPERATION)?;
        let mut opened = lock(&OPENED);
        if let Some(device) = opened.iter().find(|device| device.ordinal == ordinal) {
            return Ok(Self(device));
        }
        let count = Self::count().on_behalf_of(OPERATION)?;
        if ordinal >= count {
            return Err(Error::NoDevice { ordinal, count });
        }
        let device = Box::leak(Box::new(Opened::new(ordinal, count).during(OPERATION)?));
        opened.push(device);
        Ok(Self(device))
    }

    /// The device's number.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// The driver's handle of the device.
    pub fn raw(&self) -> CUdevice {
        self.0.raw
    }

    /// The primary context.
    pub fn raw_context(&self) -> CUcontext {
        self.0.context.0
    }

    /// Makes the context current, and relaxes the thread's capture mode.
    ///
    /// In the default mode, a call that allocates, frees, loads, waits or queries breaks any capture that another
    /// library has open in global mode, on whatever thread and stream.
    pub(crate) fn enter(&self) -> Result<Entered> {
        context::enter(self.0.context.0, self.0.ordinal)
    }

    /// Only makes the context current, which is enough for calls that only queue work.
    #[inline(always)]
    pub(crate) fn make_current(&self) -> Result<Current> {
        context::make_current(self.0.context.0, self.0.ordinal)
    }
}

impl Opened {
    fn new(ordinal: usize, count: usize) -> Result<Self> {
        // SAFETY: the output is valid for a write. The ordinal fits, being below a count that the driver gave.
        let raw = unsafe { out(|device| cuDeviceGet(device, ordinal as i32)) }?;
        let attributes = Attributes::read(raw)?;
        // SAFETY: `raw` came from the driver, and the output is valid for a write.
        let context = Raw(unsafe { out(|context| cuDevicePrimaryCtxRetain(context, raw)) }?);
        match context::enter(context.0, ordinal).and_then(|_current| Pool::new(raw, ordinal)) {
            Ok(pool) => Ok(Self { ordinal, count, raw, context, attributes, pool }),
            Err(error) => {
                // SAFETY: undoes the retain above, whose context has not been handed out.
                let _ = unsafe { cuDevicePrimaryCtxRelease(raw) };
                Err(error)
            }
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ordinal().hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("ordinal", &self.ordinal()).field("name", &self.name()).finish()
    }
}
