//! The built-in operations.

mod closures;
mod index;
mod precompiled;
mod sorting;
mod training;
