//! The C++ headers that generated and precompiled kernels include. They use no header of the toolkit.

use crate::parameters::{FILES, header};

macro_rules! skeletons {
    ($($name:literal),*) => {
        [$((concat!($name, ".cuh"), include_str!(concat!("../include/", $name, ".cuh")))),*]
    };
}

/// Each header's name and text: the skeletons, and those that are generated from `parameters`.
pub fn headers() -> Vec<(String, String)> {
    let skeletons = skeletons!(
        "bins",
        "bulk",
        "complex",
        "expr",
        "filter",
        "functions",
        "grid",
        "hardware",
        "lines",
        "list",
        "map",
        "merge_sort",
        "mma",
        "number",
        "order",
        "places",
        "radix_sort",
        "random",
        "reducers",
        "scan",
        "select",
        "tile",
        "types",
        "warps"
    );
    skeletons.map(|(name, text)| (name.to_owned(), text.to_owned())).into_iter().chain(header::all(FILES)).collect()
}
