//! The shape of a launch.

/// A size along x, y and z, made from a `usize` or an array of two or three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim([usize; 3]);

impl From<usize> for Dim {
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Dim {
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Dim {
    fn from(sizes: [usize; 3]) -> Self {
        Self(sizes)
    }
}

/// The grid, the block, the dynamic shared memory and the attributes of a launch, which checks them against the device
/// and the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    /// Blocks along x, y and z. If any is 0, the launch does nothing.
    pub grid: [usize; 3],
    /// Threads of a block along x, y and z.
    pub block: [usize; 3],
    /// Dynamic shared memory for each block, in bytes.
    pub shared_bytes: usize,
    /// Whether any of the rest is set. It is all that a plain launch reads of them.
    pub(super) has_attributes: bool,
    pub(super) is_cooperative: bool,
    pub(super) priority: Option<i32>,
    pub(super) cluster: Option<[usize; 3]>,
}

impl LaunchConfig {
    /// `grid` blocks of `block` threads.
    #[inline]
    pub fn new(grid: impl Into<Dim>, block: impl Into<Dim>) -> Self {
        Self {
            grid: grid.into().0,
            block: block.into().0,
            shared_bytes: 0,
            has_attributes: false,
            is_cooperative: false,
            priority: None,
            cluster: None,
        }
    }

    /// The fewest blocks of `block` threads that have a thread for each point of `extent`.
    #[inline]
    pub fn covering(extent: impl Into<Dim>, block: impl Into<Dim>) -> Self {
        let (extent, block) = (extent.into().0, block.into().0);
        Self::new([0, 1, 2].map(|axis| extent[axis].div_ceil(block[axis].max(1))), block)
    }

    /// Asks for dynamic shared memory. More than 48 KiB needs nothing further, up to the device's limit.
    #[inline]
    #[must_use]
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Runs all blocks at once, so that the kernel can wait at a grid-wide barrier, such as `this_grid().sync()`.
    ///
    /// The grid can have up to [`Kernel::max_resident_blocks`](crate::Kernel::max_resident_blocks).
    #[doc(alias("cuLaunchCooperativeKernel"))]
    #[inline]
    #[must_use]
    pub fn cooperative(self) -> Self {
        Self { has_attributes: true, is_cooperative: true, ..self }
    }

    /// Groups the blocks into clusters of this size, which run at once and reach each other's shared memory.
    ///
    /// It needs sm_90. The grid still counts blocks, and is a multiple of the cluster. Every such GPU takes 8 blocks
    /// in a cluster; more need nothing further, up to the device's limit.
    #[inline]
    #[must_use]
    pub fn cluster(self, blocks: impl Into<Dim>) -> Self {
        Self { has_attributes: true, cluster: Some(blocks.into().0), ..self }
    }

    /// Has its blocks start ahead of the waiting blocks of other streams' kernels that have a higher number.
    ///
    /// It is one of [`Device::priorities`](crate::Device::priorities), and changes nothing about ordering.
    #[inline]
    #[must_use]
    pub fn priority(self, priority: i32) -> Self {
        Self { has_attributes: true, priority: Some(priority), ..self }
    }
}
