//! One kernel: its limits, its occupancy and its checked launch.

use super::{
    KernelArgs, LaunchConfig,
    args::sealed::Laid,
    attributes::{self, Answers, Checker},
};
use crate::{
    Access, Device, Error, Result, Stream, Submission,
    error::{During, ensure, refusal},
    raw::{Raw, out},
    stream::Resource,
};
use cuda_sys::driver::{CUfunction_attribute as Attribute, *};
use std::{
    ffi::c_void,
    fmt, ptr,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

const LAUNCH: &str = "launch";

/// A kernel of a [`Module`](crate::Module), which it keeps loaded.
#[derive(Clone)]
pub struct Kernel(Arc<Function>);

struct Function {
    raw: Raw<CUfunc_st>,
    module: Arc<Resource>,
    name: String,
    /// The size of each parameter, where the driver tells them.
    parameters: Option<Vec<usize>>,
    max_threads: usize,
    static_shared: usize,
    /// The most dynamic shared memory that the driver has been told to allow.
    allowed_shared: AtomicUsize,
    /// Boxed, to keep what a plain launch reads close together.
    answers: Box<Answers>,
}

/// What a kernel takes of a multiprocessor, from [`Kernel::resources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelResources {
    /// The registers of each thread.
    pub registers: usize,
    /// The local memory of each thread, in bytes: spilled registers, and arrays that do not fit in registers.
    pub local_bytes: usize,
    /// The static shared memory of each block, in bytes.
    pub shared_bytes: usize,
    /// The `__constant__` memory of its module, in bytes.
    pub constant_bytes: usize,
}

/// # Safety
/// `function` is loaded, and its context is current.
unsafe fn parameter_sizes(function: CUfunction) -> Result<Option<Vec<usize>>> {
    static CAN_ASK: LazyLock<bool> = LazyLock::new(|| LIBRARY.is_available("cuFuncGetParamInfo"));
    let mut sizes = Vec::new();
    if !*CAN_ASK {
        return Ok(None);
    }
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the caller vouches for the function, and both outputs are valid for writes.
        match unsafe { cuFuncGetParamInfo(function, sizes.len(), &mut offset, &mut size) } {
            Ok(()) => sizes.push(size),
            // The driver has no call for the count. This is its answer for an index past the end.
            Err(error) if error.status() == Some(CUresult::CUDA_ERROR_INVALID_VALUE) => return Ok(Some(sizes)),
            Err(error) => return Err(error.into()),
        }
    }
}

impl Kernel {
    /// `raw` belongs to `module`, whose context is current.
    pub(super) fn new(module: Arc<Resource>, raw: CUfunction, name: &str) -> Result<Self> {
        let get = |attribute| {
            // SAFETY: the function is loaded, and the output is valid for a write.
            unsafe { out(|value| cuFuncGetAttribute(value, attribute, raw)) }.map(|value| value.max(0) as usize)
        };
        Ok(Self(Arc::new(Function {
            raw: Raw(raw),
            module,
            name: name.to_owned(),
            // SAFETY: the function is loaded, and its context is current.
            parameters: unsafe { parameter_sizes(raw) }?,
            max_threads: get(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            static_shared: get(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            allowed_shared: AtomicUsize::new(get(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?),
            answers: Box::default(),
        })))
    }

    /// Queues the kernel, behind whatever conflicts with its arguments.
    ///
    /// `args` is a tuple of [`KernelArg`](crate::KernelArg)s, or a reference to [`Args`](crate::Args). A view
    /// arrives as a pointer to its element 0, and counts as read if it is shared and as written if it is mutable.
    ///
    /// NVIDIA's manual: <https://docs.nvidia.com/cuda/cuda-driver-api/group__CUDA__EXEC.html>.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let source = r#"extern "C" __global__ void number(int* x) { x[threadIdx.x] = threadIdx.x; }"#;
    /// let compiled = nvrtc::Program::new(source).compile_cubin(stream.device())?;
    /// let kernel = Module::from_compiled(stream.device(), &compiled)?.kernel("number")?;
    /// let mut x = Buffer::<i32>::zeros(&stream, 3)?;
    /// // SAFETY: the kernel takes one `int*`, and each of the three threads writes one element.
    /// unsafe { kernel.launch(&stream, LaunchConfig::new(1, 3), (&mut x,)) }?;
    /// assert_eq!(x.to_vec(&stream)?, [0, 1, 2]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the configuration is beyond the limits of the device or the kernel, or an argument is on another device
    /// or is a conjugated view. From driver 12.4 on, also if the arguments' count or sizes are not the kernel's.
    ///
    /// # Safety
    /// - The arguments have the types of the kernel's parameters.
    /// - With this configuration, the kernel reads only the elements of its views and writes only those of the
    ///   mutable ones. Any other memory that it uses is valid and free of races.
    /// - If it writes a global of its module, no launch on another stream uses that global at the same time.
    #[doc(alias("cuLaunchKernel", "cuLaunchKernelEx", "cudaLaunchKernel"))]
    #[inline]
    pub unsafe fn launch<'a>(&self, stream: &Stream, config: LaunchConfig, args: impl KernelArgs<'a>) -> Result<()> {
        // SAFETY: the caller's promises are passed on.
        args.with(Access::sharing(&self.0.module), |args| unsafe { self.launch_laid(stream, &config, args) })
    }

    /// [`launch`](Self::launch), for a kernel that may start before the one ahead of it on the stream has ended: a
    /// programmatic dependent launch.
    ///
    /// It may start once every block of that kernel has ended or called `cudaTriggerProgrammaticLaunchCompletion()`.
    /// Its own call of `cudaGridDependencySynchronize()` returns when that kernel is done and its writes can be seen.
    /// Its arguments are tracked as in any launch, and that order holds from this call on.
    ///
    /// # Errors
    /// Those of `launch`. Also if the GPU, or what the kernel was compiled for, is older than sm_90, and in a capture
    /// on a driver before CUDA 12.3.
    ///
    /// # Safety
    /// That of `launch`, and:
    /// - A thread touches global memory only after it has called `cudaGridDependencySynchronize()`. That goes for new
    ///   buffers and outputs too: they may be the memory of a dropped buffer, which an earlier kernel is still using.
    ///   Before the call it may only read what no unfinished work writes, such as weights whose upload the host has
    ///   waited for. The compiler may move a load through a `const __restrict__` pointer ahead of the call.
    /// - At least one thread makes that call, even if the kernel needs nothing from the last one. Later work, frees
    ///   and the host take this kernel's end for the end of all that came before it.
    /// - Neither kernel waits for the other in any other way. They need not overlap.
    pub unsafe fn launch_dependent<'a>(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        args: impl KernelArgs<'a>,
    ) -> Result<()> {
        // SAFETY: the caller's promises are passed on.
        args.with(Access::sharing(&self.0.module), |args| unsafe { self.launch_extended(stream, &config, args, true) })
    }

    #[inline(always)]
    fn takes(&self, args: &Laid<'_>) -> bool {
        let fit =
            |wanted: &[usize]| wanted.len() == args.sizes.len() && wanted.iter().zip(args.sizes).all(|(a, b)| a == b);
        args.conjugated.is_none() && self.0.parameters.as_deref().is_none_or(fit)
    }

    #[inline(always)]
    unsafe fn launch_laid(&self, stream: &Stream, config: &LaunchConfig, args: Laid<'_>) -> Result<()> {
        if config.has_attributes || !self.takes(&args) {
            // SAFETY: the caller's promises are passed on.
            return unsafe { self.launch_extended(stream, config, args, false) };
        }
        self.check(LAUNCH, config)?;
        // SAFETY: the caller vouches for the kernel's accesses, all of which are declared, as is its module.
        unsafe {
            stream.submit_with(LAUNCH, args.accesses, Some(&Access::sharing(&self.0.module)), |submission| {
                self.queue(submission, config, args.pointers).map_err(|error| self.explain(error, config))
            })
        }
    }

    /// All that is not a plain launch with the right arguments.
    #[cold]
    #[inline(never)]
    unsafe fn launch_extended(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        args: Laid<'_>,
        is_dependent: bool,
    ) -> Result<()> {
        let operation = if is_dependent { "launch_dependent" } else { LAUNCH };
        if !self.takes(&args) {
            return Err(self.refuse_arguments(&args)).on_behalf_of(operation);
        }
        self.check(operation, config)?;
        let checker = self.checker(operation, config);
        if is_dependent {
            checker.check_dependent(stream.is_capturing())?;
        }
        checker.check()?;
        let parameters = if args.pointers.is_empty() { ptr::null_mut() } else { args.pointers.as_mut_ptr() };
        let work = |submission: &mut Submission<'_>| {
            if config.grid.contains(&0) {
                return Ok(());
            }
            if config.priority.is_some() {
                submission.keep_priorities();
            }
            attributes::with_raw(config, is_dependent, |raw| {
                raw.hStream = submission.raw_stream();
                // SAFETY: the configuration is checked, and the caller vouches for the parameters.
                Ok(unsafe { cuLaunchKernelEx(raw, self.0.raw.0, parameters, ptr::null_mut()) }?)
            })
        };
        // SAFETY: the caller vouches for the kernel's accesses, all of which are declared, as is its module.
        unsafe { stream.submit_with(operation, args.accesses, Some(&Access::sharing(&self.0.module)), work) }
    }

    fn checker<'a>(&'a self, operation: &'static str, config: &'a LaunchConfig) -> Checker<'a> {
        let Function { raw, name, answers, .. } = &*self.0;
        Checker { operation, name, device: self.device(), raw: raw.0, answers, config }
    }

    /// A plain launch leaves the check of a kernel's own clusters to the driver, which gives no numbers.
    #[cold]
    #[inline(never)]
    fn explain(&self, error: Error, config: &LaunchConfig) -> Error {
        let may_know = attributes::is_about_clusters(error.status());
        may_know.then(|| self.checker(LAUNCH, config).explain()).flatten().unwrap_or(error)
    }

    #[cold]
    fn refuse_arguments(&self, args: &Laid<'_>) -> Error {
        let (name, wanted, given) = (self.name(), self.0.parameters.as_deref().unwrap_or_default(), args.sizes);
        let differing = wanted.iter().zip(given).position(|(wanted, given)| wanted != given);
        match (args.conjugated, differing) {
            (Some(index), _) => refusal!(
                Layout,
                LAUNCH,
                "argument {index} of `{name}` is a conjugated view, which a pointer cannot express"
            ),
            (_, Some(index)) if wanted.len() == given.len() => {
                let (wanted, given) = (wanted[index], given[index]);
                refusal!(Argument, LAUNCH, "argument {index} of `{name}` has {wanted} bytes, but was given {given}")
            }
            _ => refusal!(Argument, LAUNCH, "`{name}` takes {} arguments, but was given {}", wanted.len(), given.len()),
        }
    }

    /// Checks a configuration against the limits, and has the driver allow its shared memory.
    #[inline]
    pub(crate) fn check(&self, operation: &'static str, config: &LaunchConfig) -> Result<()> {
        let within =
            |sizes: [usize; 3], limits: [usize; 3]| (0..3).all(|axis| sizes[axis].wrapping_sub(1) < limits[axis]);
        let LaunchConfig { grid, block, shared_bytes, .. } = *config;
        let is_block = within(block, self.device().max_block()) && block[0] * block[1] * block[2] <= self.0.max_threads;
        if !(is_block && (within(grid, self.device().max_grid()) || grid.contains(&0))) {
            return Err(self.refuse_config(operation, config, is_block));
        }
        self.allow_shared(operation, shared_bytes)
    }

    #[cold]
    fn refuse_config(&self, operation: &'static str, config: &LaunchConfig, is_block: bool) -> Error {
        let (LaunchConfig { grid, block, .. }, name, threads) = (config, self.name(), self.0.max_threads);
        let (max_grid, max_block) = (self.device().max_grid(), self.device().max_block());
        if is_block {
            refusal!(TooLarge, operation, "the grid {grid:?} of `{name}` is beyond the device's {max_grid:?}")
        } else if block.contains(&0) {
            refusal!(Argument, operation, "the block {block:?} of `{name}` has no threads")
        } else {
            refusal!(
                TooLarge,
                operation,
                "the block {block:?} of `{name}` is beyond its {threads} threads, or the device's {max_block:?}"
            )
        }
    }

    /// # Safety
    /// `config` has no attributes and has passed [`check`](Self::check), `parameters` point to values of the kernel's parameter types,
    /// and the submission declares all that the kernel touches and keeps its module loaded.
    #[inline]
    pub(crate) unsafe fn queue(
        &self,
        submission: &Submission<'_>,
        config: &LaunchConfig,
        parameters: &mut [*mut c_void],
    ) -> Result<()> {
        if config.grid.contains(&0) {
            return Ok(());
        }
        let ([gx, gy, gz], [bx, by, bz]) = (config.grid.map(|n| n as u32), config.block.map(|n| n as u32));
        let (shared, stream) = (config.shared_bytes as u32, submission.raw_stream());
        let parameters = if parameters.is_empty() { ptr::null_mut() } else { parameters.as_mut_ptr() };
        // SAFETY: by the caller's promises; the check made sure that no size was cut.
        Ok(unsafe {
            cuLaunchKernel(self.0.raw.0, gx, gy, gz, bx, by, bz, shared, stream, parameters, ptr::null_mut())
        }?)
    }

    /// [`queue`](Self::queue) as a dependent launch.
    ///
    /// # Safety
    /// That of `queue` and of [`launch_dependent`](Self::launch_dependent), whose checks would pass. The grid has blocks.
    #[cfg(feature = "ops")]
    pub(crate) unsafe fn queue_dependent(
        &self,
        submission: &Submission<'_>,
        config: &LaunchConfig,
        parameters: &mut [*mut c_void],
    ) -> Result<()> {
        attributes::with_raw(config, true, |raw| {
            raw.hStream = submission.raw_stream();
            // SAFETY: by the caller's promises.
            Ok(unsafe { cuLaunchKernelEx(raw, self.0.raw.0, parameters.as_mut_ptr(), ptr::null_mut()) }?)
        })
    }

    #[inline]
    fn allow_shared(&self, operation: &'static str, bytes: usize) -> Result<()> {
        if bytes <= self.0.allowed_shared.load(Ordering::Acquire) {
            Ok(())
        } else {
            self.raise_shared(operation, bytes)
        }
    }

    #[cold]
    fn raise_shared(&self, operation: &'static str, bytes: usize) -> Result<()> {
        let (name, limit) = (self.name(), self.max_shared_bytes());
        ensure!(
            bytes <= limit,
            TooLarge,
            operation,
            "`{name}` can have {limit} bytes of dynamic shared memory, not {bytes}"
        );
        let _current = self.device().enter().during(operation)?;
        // The limit is a permission, not a reservation, so raising it all the way costs nothing.
        // SAFETY: the function is loaded.
        unsafe {
            cuFuncSetAttribute(self.0.raw.0, Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limit as i32)
        }
        .during(operation)?;
        self.0.allowed_shared.store(limit, Ordering::Release);
        Ok(())
    }

    /// How many blocks of `threads` threads, with this much dynamic shared memory, one multiprocessor runs at once.
    #[doc(alias("cuOccupancyMaxActiveBlocksPerMultiprocessor"))]
    pub fn max_active_blocks(&self, threads: usize, shared_bytes: usize) -> Result<usize> {
        const OPERATION: &str = "Kernel::max_active_blocks";
        self.check(OPERATION, &LaunchConfig::new(1, threads).shared_bytes(shared_bytes))?;
        let _current = self.device().enter().during(OPERATION)?;
        // SAFETY: the function is loaded, and the output is valid for a write.
        let blocks = unsafe {
            out(|blocks| {
                cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, self.0.raw.0, threads as i32, shared_bytes)
            })
        };
        Ok(blocks.during(OPERATION)?.max(0) as usize)
    }

    /// How many blocks the whole device runs at once, with the block, the shared memory and the cluster of `config`.
    ///
    /// That is the largest grid of a cooperative launch. It is a whole number of clusters, and 0 if none fits.
    pub fn max_resident_blocks(&self, config: LaunchConfig) -> Result<usize> {
        const OPERATION: &str = "Kernel::max_resident_blocks";
        self.check(OPERATION, &LaunchConfig { grid: [1; 3], ..config })?;
        self.checker(OPERATION, &config).resident_blocks()
    }

    /// The block size with the highest occupancy, in the smallest grid that fills the device.
    #[doc(alias("cuOccupancyMaxPotentialBlockSize"))]
    pub fn suggested_config(&self, shared_bytes: usize) -> Result<LaunchConfig> {
        const OPERATION: &str = "Kernel::suggested_config";
        self.allow_shared(OPERATION, shared_bytes)?;
        let _current = self.device().enter().during(OPERATION)?;
        let (mut grid, mut block) = (0, 0);
        // SAFETY: the function is loaded, and both outputs are valid for writes.
        unsafe { cuOccupancyMaxPotentialBlockSize(&mut grid, &mut block, self.0.raw.0, None, shared_bytes, 0) }
            .during(OPERATION)?;
        Ok(LaunchConfig::new(grid.max(0) as usize, block.max(0) as usize).shared_bytes(shared_bytes))
    }

    /// What a submission declares to keep the kernel loaded.
    #[inline]
    pub(crate) fn module_access(&self) -> Access<'_> {
        Access::sharing(&self.0.module)
    }

    /// The name by which it was looked up.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.module.device
    }

    /// The size of each of its parameters, in bytes. Drivers before CUDA 12.4 do not tell.
    #[inline]
    pub fn parameter_sizes(&self) -> Option<&[usize]> {
        self.0.parameters.as_deref()
    }

    /// The most threads that one of its blocks can have.
    pub fn max_threads(&self) -> usize {
        self.0.max_threads
    }

    /// The most dynamic shared memory that one of its blocks can have, in bytes.
    pub fn max_shared_bytes(&self) -> usize {
        self.device().max_shared_bytes().saturating_sub(self.0.static_shared)
    }

    /// Its registers, spills and static shared memory, as compiled for this device.
    pub fn resources(&self) -> Result<KernelResources> {
        let get = |attribute| self.attribute(attribute).map(|n| n.max(0) as usize).on_behalf_of("Kernel::resources");
        Ok(KernelResources {
            registers: get(Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_bytes: get(Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            shared_bytes: self.0.static_shared,
            constant_bytes: get(Attribute::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
        })
    }

    /// Any attribute that the driver knows.
    #[doc(alias("cuFuncGetAttribute"))]
    pub fn attribute(&self, attribute: CUfunction_attribute) -> Result<i32> {
        let _current = self.device().enter().during("Kernel::attribute")?;
        // SAFETY: the function is loaded, and the output is valid for a write.
        unsafe { out(|value| cuFuncGetAttribute(value, attribute, self.0.raw.0)) }.during("Kernel::attribute")
    }

    /// The driver's handle, valid while the kernel lives.
    pub fn raw(&self) -> CUfunction {
        self.0.raw.0
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name()).field("device", &self.device().ordinal()).finish()
    }
}
