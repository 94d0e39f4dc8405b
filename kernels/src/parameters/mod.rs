//! What host and device code both know: parameter structs, operation codes and constants.
//!
//! Each file holds one `shared!` block. The build script compiles this module too, and writes `NAME.rs` out as the
//! header `NAME_parameters.cuh`, with assertions on every size and offset. To add a file, name it in `files!` below.

#[macro_use]
pub mod schema;

macro_rules! files {
    ($($name:ident),*) => {
        /// The items of each file, by its name.
        pub const FILES: &[(&str, &[schema::Item])] = &[$((stringify!($name), $name::ITEMS)),*];
    };
}

pub mod blas;
pub mod elementwise;
pub mod fft;
pub mod grid;
pub mod linalg;
pub mod lines;
pub mod map;
pub mod product;
pub mod product_hopper;
pub mod product_small;
pub mod product_split;
pub mod product_tensor;
pub mod product_thin;
pub mod sparse;

files!(
    blas,
    elementwise,
    fft,
    grid,
    linalg,
    lines,
    map,
    product,
    product_hopper,
    product_small,
    product_split,
    product_tensor,
    product_thin,
    sparse
);
