//! What a call is, apart from its addresses and host numbers: the nodes of its closure, and the layouts of its operands.

mod expression;
mod key;
mod node;
mod object;
mod shapes;
mod signature;
mod verify;

pub(crate) use expression::{Expression, Slice};
pub use key::{Along, Header, Instructions, Key, MAX_OPERANDS, Role, Skeleton, Tag};
pub use node::{Function, Id, MAX_NODES, MAX_NUMBERS, Node, Op, Policy, Reducer};
pub(crate) use object::Object;
pub(crate) use shapes::TileShape;
pub(crate) use verify::{Declared, verify};
