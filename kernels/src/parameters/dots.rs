//! For `dots.cu`.

cuda_safe_compiler::shared! {
    structs {
        /// `y = alpha * a * x`. A pack is four aligned values.
        struct Dots {
            a: u64 as "const float*",
            x: u64 as "const float*",
            y: u64 as "float*",
            alpha: f32,
            rows: u32,
            /// The packs in a row, and from one row to the next.
            packs: u32,
            pitch: u32,
        }
    }
}
