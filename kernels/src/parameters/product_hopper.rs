//! For `product_hopper.cu`.

use cuda_safe_compiler::parameters::bulk::TensorMap;
use super::product::{Matrices, Product};

cuda_safe_compiler::shared! {
    constants {
        /// The groups of 128 threads in a block that multiply. One more copies.
        const GROUPS: usize = 2;
        /// The rows of a block's tile.
        const HEIGHT: usize = 64 * GROUPS;
        /// The blocks of a cluster, whose tiles lie one below the other.
        const BLOCKS: usize = 2;
        /// The terms in a stage.
        const DEPTH: usize = 32;
        const RING_BYTES: usize = 224 << 10;
    }
    structs {
        /// The maps' axes are `k`, the rows, and the matrices. A box is one stage of the rows that one block fetches.
        struct Mapped {
            a: TensorMap,
            b: TensorMap,
            product: Product,
            /// As in `Split`.
            verdict: u64 as "const void*",
            ranges: [Matrices; 2],
        }
    }
}
