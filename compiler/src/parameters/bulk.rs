//! For `bulk.cuh`.

crate::shared! {
    structs {
        /// The driver's `CUtensorMap`.
        #[repr(align(64))]
        struct TensorMap {
            opaque: [u64; 16],
        }
    }
}
