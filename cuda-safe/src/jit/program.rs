//! The launches of one call, with gaps for its addresses and host numbers.

use super::cache::{self, Compiled};
use crate::{Device, LaunchConfig, Result, Submission};
use cuda_safe_compiler::{
    ir::{Instructions, Key},
    lower::{Gpu, Lowered, MappedView, Parameters, lower},
    plan::{Base, Workspace},
};
use cuda_sys::{
    driver::{self, *},
    nvrtc,
};
use smallvec::SmallVec;
use std::{
    cell::Cell,
    sync::{Arc, Weak},
};

/// The kernel of each launch. A program does not keep them itself, so that the cache alone bounds their number.
pub(super) type Kernels = SmallVec<[Arc<Compiled>; 4]>;

struct Launch {
    kernel: Weak<Compiled>,
    /// It has passed the kernel's check.
    config: LaunchConfig,
    is_dependent: bool,
    words: Vec<u64>,
    /// The address that each tensor map in the words was last encoded for.
    mapped: Vec<u64>,
    parameters: Parameters,
}

pub(super) struct FusedProgram {
    /// The elements of the call's shape.
    pub len: usize,
    launches: Vec<Launch>,
    workspace: Workspace,
    /// Whether the workspace has to start as zeros.
    clears: bool,
}

pub(super) fn lowered(device: &Device, key: &Key) -> Result<Lowered> {
    // CUDA 12.1 raised the limit, in the driver and in the compiler.
    let versions = [&driver::LIBRARY, &nvrtc::LIBRARY].map(|library| library.load().ok()?.version());
    let is_old = versions.iter().flatten().any(|version| (version.major, version.minor) < (12, 1));
    let instructions = match device.compute_capability() {
        (9, 0) => Instructions::Wgmma,
        (8.., _) => Instructions::MmaSync,
        _ => Instructions::Plain,
    };
    let (multiprocessors, shared_bytes) = (device.multiprocessors(), device.max_shared_bytes());
    let gpu = Gpu { multiprocessors, parameter_bytes: if is_old { 4096 } else { 32_764 }, shared_bytes, instructions };
    Ok(lower(gpu, key)?)
}

/// For the current context.
fn encode(view: &MappedView, address: CUdeviceptr) -> Result<CUtensorMap> {
    use {CUtensorMapDataType as Element, CUtensorMapSwizzle as Swizzle};
    let element = match view.element_bytes {
        1 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => Element::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let swizzle = match view.swizzle_bytes {
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        128 => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
    };
    let mut map = CUtensorMap::default();
    // SAFETY: the map is valid for a write, and the lists have an element for each of at most five axes.
    unsafe {
        cuTensorMapEncodeTiled(
            &mut map,
            element,
            view.sizes.len() as u32,
            address as _,
            view.sizes.as_ptr(),
            view.strides[1..].as_ptr(),
            view.box_sizes.as_ptr(),
            [1; 5].as_ptr(),
            CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle,
            CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    }?;
    Ok(map)
}

impl FusedProgram {
    /// Lowers a key, and compiles and loads the kernel of each launch.
    #[cold]
    pub fn new(operation: &'static str, device: &Device, key: &Key, kernels: &mut Kernels) -> Result<Self> {
        let Lowered { len, launches, workspace, clears } = lowered(device, key)?;
        let sources = Vec::from_iter(launches.iter().map(|launch| launch.source.as_str()));
        *kernels = cache::kernels(operation, device, &sources)?.into();
        // An older driver's graphs cannot hold a dependent launch.
        let may_overlap = driver::LIBRARY
            .load()
            .ok()
            .and_then(|driver| driver.version())
            .is_some_and(|version| (version.major, version.minor) >= (12, 3));
        let launches = launches.into_iter().zip(kernels).map(|(launch, kernel)| {
            let (config, parameters) =
                (LaunchConfig::new(launch.blocks, launch.threads).shared_bytes(launch.shared_bytes), launch.parameters);
            kernel.get().check(operation, &config)?;
            Ok(Launch {
                kernel: Arc::downgrade(kernel),
                config,
                is_dependent: launch.is_dependent && may_overlap,
                words: parameters.words(),
                mapped: vec![0; parameters.maps.len()],
                parameters,
            })
        });
        Ok(Self { len, launches: launches.collect::<Result<_>>()?, workspace, clears })
    }

    /// Gets hold of the kernels, unless the cache has let one go.
    #[inline]
    pub fn hold(&self, kernels: &mut Kernels) -> bool {
        self.launches.iter().all(|launch| launch.kernel.upgrade().map(|kernel| kernels.push(kernel)).is_some())
    }

    /// # Safety
    /// The kernels are the program's own. `bases`, `items` and `numbers` are from a call with the key that it was planned for,
    /// and the submission declares all that they lead to, and the kernels' modules.
    #[inline]
    pub unsafe fn queue(
        &mut self,
        submission: &mut Submission<'_>,
        kernels: &Kernels,
        (bases, items): (&[Cell<u64>], &[u64]),
        numbers: &[Cell<u64>],
    ) -> Result<()> {
        let workspace = submission.workspace_address(self.workspace.bytes)?;
        if self.clears {
            // SAFETY: the workspace has that size, and is this submission's.
            unsafe { cuMemsetD8Async(workspace, 0, self.workspace.bytes, submission.raw_stream()) }?;
        }
        for (Launch { config, is_dependent, words, mapped, parameters, .. }, kernel) in
            self.launches.iter_mut().zip(kernels)
        {
            for &(word, start) in &parameters.addresses {
                let base = match start.base {
                    Base::View(operand) => bases[operand].get(),
                    Base::Item(item) => items[item],
                    _ => workspace,
                };
                words[word] = base.wrapping_add(start.address);
            }
            for ((view, last), words) in parameters.maps.iter().zip(mapped).zip(words.chunks_mut(16)) {
                let address = bases[view.operand].get();
                if *last != address {
                    words.copy_from_slice(&encode(view, address)?.opaque);
                    *last = address;
                }
            }
            if let Some(first) = parameters.numbers {
                words[first..].iter_mut().zip(numbers).for_each(|(word, number)| *word = number.get());
            }
            let (kernel, parameters) = (kernel.get(), &mut [words.as_mut_ptr().cast()]);
            // SAFETY: the words are the struct that the kernel's source declares, and the caller vouches for the rest. A
            // kernel that is marked as dependent waits before it touches memory.
            unsafe {
                match is_dependent {
                    true => kernel.queue_dependent(submission, config, parameters),
                    false => kernel.queue(submission, config, parameters),
                }
            }?;
        }
        Ok(())
    }
}
