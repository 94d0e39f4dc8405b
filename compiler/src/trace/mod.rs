//! The values that a closure computes with, and the tape on which they record what it does.

mod complex;
mod constant;
mod control;
mod functions;
mod indices;
mod lines;
mod local;
mod lookup;
mod merge;
mod operators;
mod random;
mod raw;
mod state;
mod tape;
mod target;
mod tiles;
mod types;
mod value;
mod values;

pub use constant::Const;
pub use control::{Bounds, fold, fold_while, partition_point, repeat};
pub use indices::Indices;
pub use local::Local;
pub use lookup::Lookup;
pub use merge::{Identity, Merge};
pub use operators::Term;
pub use random::Random;
pub use raw::fraction;
pub use state::State;
pub use tape::{Recorder, Words};
pub use target::{AtomicNumber, Place, Target};
pub use tiles::Factor;
pub use types::{Arithmetic, Bitwise, Fractional, Integer, Ordered, Real, Stored, StoredFrom, ValueType};
pub use value::{IntoValue, Literal, Value};
pub use values::{Closure, Results, Values};
