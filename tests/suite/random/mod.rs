//! Random numbers.

mod choose;
mod fill;
