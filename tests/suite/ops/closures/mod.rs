//! Maps, reductions and scans of a closure.

mod custom;
mod filter;
mod layouts;
mod lines;
mod reductions;
mod several;
