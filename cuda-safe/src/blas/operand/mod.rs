//! Describes views in cuBLAS's terms, through a temporary where it has none for them.

mod matrix;
mod vector;

pub(super) use matrix::{
    ANY, Fit, Input, OP_C, OP_N, OP_T, Output, PLAIN, batch_stride, describe, is_turned, plane, turned,
};
pub(super) use vector::{Steps, VectorInput, VectorOutput};

use crate::View;
use bytemuck::Pod;

#[inline]
pub(super) fn conj_if<T: Pod, const N: usize>(view: View<'_, T, N>, conjugate: bool) -> View<'_, T, N> {
    if conjugate { view.conj() } else { view }
}

/// The values as they are stored.
#[inline]
pub(super) fn unconjugated<T: Pod, const N: usize>(view: View<'_, T, N>) -> View<'_, T, N> {
    conj_if(view, view.conjugated)
}
