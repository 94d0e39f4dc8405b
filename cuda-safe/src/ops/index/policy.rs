//! What a gather or a scatter does with an index that is out of range.

use super::status::IndexStatus;
use crate::ops::closures::inputs::sealed::Token;
use sealed::Rule;

/// An index out of range is reported in an [`IndexStatus`]. Meanwhile a gather gives zeros for it, and a scatter skips it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checked;

/// An index out of range stands for the nearest one in range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clamp;

/// An index is taken modulo the size, so -1 is the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wrap;

/// A gather gives this value for an index out of range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fill<T>(pub T);

/// A scatter leaves out the elements whose index is out of range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skip;

pub(super) mod sealed {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Rule {
        Report,
        Clamp,
        Wrap,
        Ignore,
    }
}

/// What happens to an index that is negative, or not below the size of its axis. No policy lets it touch memory outside.
/// This trait is sealed.
pub trait Policy {
    /// What the call returns: an [`IndexStatus`] for [`Checked`], and otherwise nothing.
    type Status;

    #[doc(hidden)]
    const RULE: Rule;

    /// There is a status if the rule is to report.
    #[doc(hidden)]
    fn status(status: Option<IndexStatus>, _: Token) -> Self::Status;
}

/// [`Checked`], [`Clamp`], [`Wrap`], or [`Fill`] with a value of `T`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a gather of `{T}` takes `Checked`, `Clamp`, `Wrap` or `Fill`, and not `{Self}`"
)]
pub trait GatherPolicy<T>: Policy {
    #[doc(hidden)]
    fn fill(self, _: Token) -> Option<T>;
}

/// [`Checked`], [`Clamp`], [`Wrap`] or [`Skip`]. This trait is sealed.
#[diagnostic::on_unimplemented(message = "a scatter takes `Checked`, `Clamp`, `Wrap` or `Skip`, and not `{Self}`")]
pub trait ScatterPolicy: Policy {}

impl Policy for Checked {
    type Status = IndexStatus;
    const RULE: Rule = Rule::Report;

    fn status(status: Option<IndexStatus>, _: Token) -> IndexStatus {
        status.expect("a call that reports makes a status")
    }
}

macro_rules! silent {
    ($([$($generics:tt)*] $policy:ty: $rule:ident),*) => {$(
        impl<$($generics)*> Policy for $policy {
            type Status = ();
            const RULE: Rule = Rule::$rule;

            fn status(_: Option<IndexStatus>, _: Token) {}
        }
    )*};
}

silent!([] Clamp: Clamp, [] Wrap: Wrap, [] Skip: Ignore, [T] Fill<T>: Ignore);

macro_rules! for_both {
    ($($policy:ty),*) => {$(
        impl<T> GatherPolicy<T> for $policy {
            fn fill(self, _: Token) -> Option<T> {
                None
            }
        }

        impl ScatterPolicy for $policy {}
    )*};
}

for_both!(Checked, Clamp, Wrap);

impl ScatterPolicy for Skip {}

impl<T> GatherPolicy<T> for Fill<T> {
    fn fill(self, _: Token) -> Option<T> {
        Some(self.0)
    }
}
