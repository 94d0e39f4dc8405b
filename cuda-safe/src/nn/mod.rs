//! Layers of neural networks. They are [tile kernels](crate::tile) in safe Rust, which you can copy and change.

#![forbid(unsafe_code)]

mod attention;
mod flash;
mod options;

pub use attention::{CacheStatus, attention, attention_with};
pub use flash::Activation;
pub use options::Attention;
