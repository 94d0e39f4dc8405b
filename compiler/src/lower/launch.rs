//! What lowering makes of a key: kernels, each with its grid and its parameters.

use crate::{
    ir::Instructions,
    parameters::schema::Shared,
    plan::{Base, Start, Workspace},
};

/// The name of every generated kernel.
pub const KERNEL_NAME: &str = "fused";

/// A kernel with these launch bounds, whose body has the `Parameters` as `p`.
pub fn entry_point(bounds: &str, body: &str) -> String {
    format!(
        "extern \"C\" __global__ void __launch_bounds__({bounds}) {KERNEL_NAME}(const __grid_constant__ Parameters p) \
         {{\n{body}}}\n"
    )
}

/// What lowering knows of the device and its driver.
#[derive(Clone, Copy)]
pub struct Gpu {
    pub multiprocessors: usize,
    /// The most that a kernel's parameters can take.
    pub parameter_bytes: usize,
    /// The most shared memory that a block can have.
    pub shared_bytes: usize,
    pub instructions: Instructions,
}

#[derive(Default)]
pub struct Lowered {
    /// The elements of the call's shape.
    pub len: usize,
    pub launches: Vec<Launch>,
    pub workspace: Workspace,
    /// Whether the workspace has to start as zeros.
    pub clears: bool,
}

pub struct Launch {
    pub source: String,
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
    /// Whether it waits for the kernel before it by itself, and so may start before that has ended.
    pub is_dependent: bool,
    pub parameters: Parameters,
}

/// The line that marks a source that needs `sm_90a`.
pub const FOR_HOPPER: &str = "#include \"bulk.cuh\"\n";

/// A tensor map that the caller encodes into the parameters. The lists have the contiguous axis first.
pub struct MappedView {
    /// The view, whose address is a multiple of 16.
    pub operand: usize,
    pub element_bytes: usize,
    pub sizes: Vec<u64>,
    /// In bytes.
    pub strides: Vec<u64>,
    /// Of what one copy moves.
    pub box_sizes: Vec<u32>,
    /// Of the swizzle, which is none for 16.
    pub swizzle_bytes: usize,
}

/// A kernel's one parameter, laid out as C++ lays out a struct.
#[derive(Default)]
pub struct Parameters {
    bytes: Vec<u8>,
    /// The declarations of its fields.
    pub(super) fields: Vec<String>,
    /// The first fields, of 16 words each.
    pub maps: Vec<MappedView>,
    /// The words that are addresses.
    pub addresses: Vec<(usize, Start)>,
    /// The word at which the host numbers start. They are the last field.
    pub numbers: Option<usize>,
}

impl Parameters {
    pub(super) fn with_maps(maps: Vec<MappedView>) -> Self {
        let fields = Vec::from_iter((!maps.is_empty()).then(|| format!("TensorMap maps[{}];", maps.len())));
        Self { bytes: vec![0; 128 * maps.len()], fields, maps, ..Self::default() }
    }

    /// Appends a field, and returns the word in which it starts.
    pub(super) fn push<T: Shared>(&mut self, value: T) -> usize {
        let start = self.bytes.len().next_multiple_of(align_of::<T>());
        self.bytes.resize(start + size_of::<T>(), 0);
        value.write(&mut self.bytes[start..]);
        start / 8
    }

    /// Appends a struct whose first field is that address.
    pub(super) fn push_operand<T: Shared>(&mut self, operand: T, start: Start) {
        let word = self.push(operand);
        self.addresses.extend((start.base != Base::Zero).then_some((word, start)));
    }

    /// Appends a field that is only an address.
    pub(super) fn push_address(&mut self, name: &str, start: Start) {
        self.fields.push(format!("u64 {name};"));
        self.push_operand(start.address, start);
    }

    pub(super) fn push_numbers(&mut self, count: usize) {
        self.fields.push(format!("u64 numbers[{count}];"));
        (0..count).for_each(|_| _ = self.push(0u64));
        self.numbers = Some(self.bytes.len() / 8 - count);
    }

    /// The struct's size.
    pub(super) fn size(&self) -> usize {
        self.bytes.len().next_multiple_of(if self.maps.is_empty() { 8 } else { 64 })
    }

    /// The struct, with gaps for its addresses and host numbers.
    pub fn words(&self) -> Vec<u64> {
        let mut words = vec![0; self.size() / 8];
        bytemuck::cast_slice_mut(&mut words)[..self.bytes.len()].copy_from_slice(&self.bytes);
        words
    }
}
