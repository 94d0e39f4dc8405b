//! Launch attributes, and tensor maps.
//!
//! A multiprocessor runs two blocks, and a cluster has at most 16. Each attribute of a launch counts as a call, named
//! `attribute cooperative`, `attribute cluster`, `attribute dependent` or `attribute priority`.

use crate::{exports, world::World};
use cuda_sys::driver::{CUfunction, CUlaunchAttributeID as Id, CUlaunchConfig, CUresult, CUtensorMap};
use std::{
    ffi::{c_int, c_uint},
    slice,
};

const RESIDENT: c_uint = 2 * 132;

/// What this double keeps in a `CUtensorMap`. The contiguous axis comes first, and missing ones have the size 1.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TensorMap {
    pub address: u64,
    pub sizes: [u64; 3],
    pub strides: [u64; 2],
}

/// # Safety
/// The configuration is whole.
pub unsafe fn check(world: &mut World, config: &CUlaunchConfig) -> Result<(), CUresult> {
    let grid = [config.gridDimX, config.gridDimY, config.gridDimZ];
    // SAFETY: by the caller's promise.
    for attribute in unsafe { slice::from_raw_parts(config.attrs, config.numAttrs as usize) } {
        // SAFETY: the safe crate zeroes the whole value.
        let (cluster, number) = unsafe { (attribute.value.clusterDim, attribute.value.priority) };
        let is_whole = || grid.iter().zip([cluster.x, cluster.y, cluster.z]).all(|(all, one)| all.is_multiple_of(one));
        let fits = || grid.iter().product::<c_uint>() <= RESIDENT;
        let (name, is_valid) = match attribute.id {
            Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE => ("attribute cooperative", number == 1 && fits()),
            Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => ("attribute cluster", is_whole()),
            Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => ("attribute dependent", number == 1),
            Id::CU_LAUNCH_ATTRIBUTE_PRIORITY => ("attribute priority", (-5..=0).contains(&number)),
            _ => ("an unknown attribute", false),
        };
        if !is_valid {
            return Err(world.violation(&format!("{name} is wrong")));
        }
        *world.calls.entry(name).or_default() += 1;
    }
    Ok(())
}

exports! {
    world -> CUresult;
    fn cuCtxGetStreamPriorityRange(least: *mut c_int, greatest: *mut c_int) {
        world.device()?;
        (*least, *greatest) = (0, -5);
    }
    fn cuOccupancyMaxPotentialClusterSize(blocks: *mut c_int) { *blocks = 16 }
    fn cuOccupancyMaxActiveClusters(clusters: *mut c_uint, function: CUfunction, config: *const CUlaunchConfig) {
        world.device()?;
        let cluster = (*(*config).attrs).value.clusterDim;
        match cluster.x * cluster.y * cluster.z {
            blocks @ 1..=16 => *clusters = RESIDENT / blocks,
            _ => return Err(CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE),
        }
    }
    fn cuTensorMapEncodeTiled(
        map: *mut CUtensorMap, data_type: c_uint, rank: c_uint, address: u64, sizes: *const u64, strides: *const u64,
        tile: *const u32,
    ) {
        world.device()?;
        let (rank, size) = (rank as usize, [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4][data_type as usize]);
        let (sizes, strides, tile) = (slice::from_raw_parts(sizes, rank), slice::from_raw_parts(strides, rank - 1), slice::from_raw_parts(tile, rank));
        let is_valid = address.is_multiple_of(16)
            && sizes.iter().all(|size| (1..=1 << 32).contains(size))
            && strides.iter().all(|stride| stride.is_multiple_of(16) && (1..1 << 40).contains(stride))
            && tile.iter().all(|size| (1..=256).contains(size))
            && (tile[0] * size).is_multiple_of(16);
        if !is_valid {
            return Err(world.violation("the tensor map breaks the documented limits"));
        }
        // Only the crate's own GEMM looks at it.
        let rank = rank.min(3);
        let mut kept = TensorMap { address, sizes: [1; 3], strides: [0; 2] };
        kept.sizes[..rank].copy_from_slice(&sizes[..rank]);
        kept.strides[..rank - 1].copy_from_slice(&strides[..rank - 1]);
        *map.cast() = kept;
    }
}
