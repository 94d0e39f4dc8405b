//! The strided view types.

use super::Layout;
use crate::{Access, Device, Result, element::is_complex, error::ensure, stream::Resource};
use bytemuck::Pod;
use cuda_sys::driver::CUdeviceptr;
use std::{any::type_name, fmt, marker::PhantomData, sync::Arc};

/// A shared view with `N` axes, at most eight: an address, a shape, and a signed stride for each axis.
///
/// It is usually named by an alias: [`ScalarRef`], [`VectorRef`], [`MatrixRef`] or [`BatchRef`]. Its methods give
/// other views of the same memory, and queue no work. One that takes an index or a range returns an error for a
/// bad one, and never panics.
pub struct View<'a, T, const N: usize> {
    pub(crate) resource: &'a Arc<Resource>,
    pub(crate) address: CUdeviceptr,
    pub(crate) layout: Layout<N>,
    /// Only ever set for complex elements.
    pub(crate) conjugated: bool,
    pub(super) element: PhantomData<fn() -> T>,
}

/// A mutable view with `N` axes. No two of its indices lead to the same element.
///
/// Its methods consume it; [`reborrow`](Self::reborrow) first to keep it. Operations also take `&mut view`.
pub struct ViewMut<'a, T, const N: usize>(pub(crate) View<'a, T, N>);

/// One element, shared.
pub type ScalarRef<'a, T> = View<'a, T, 0>;
/// One element, mutable.
pub type ScalarMut<'a, T> = ViewMut<'a, T, 0>;
/// A strided vector, shared.
pub type VectorRef<'a, T> = View<'a, T, 1>;
/// A strided vector, mutable.
pub type VectorMut<'a, T> = ViewMut<'a, T, 1>;
/// A matrix with the shape `[rows, columns]`, shared.
pub type MatrixRef<'a, T> = View<'a, T, 2>;
/// A matrix with the shape `[rows, columns]`, mutable.
pub type MatrixMut<'a, T> = ViewMut<'a, T, 2>;
/// Matrices with the shape `[count, rows, columns]`, shared.
pub type BatchRef<'a, T> = View<'a, T, 3>;
/// Matrices with the shape `[count, rows, columns]`, mutable.
pub type BatchMut<'a, T> = ViewMut<'a, T, 3>;

impl<T, const N: usize> Clone for View<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for View<'_, T, N> {}

impl<'a, T: Pod, const N: usize> View<'a, T, N> {
    /// The caller has checked the layout against the resource.
    #[inline]
    pub(crate) fn new(resource: &'a Arc<Resource>, address: CUdeviceptr, layout: Layout<N>) -> Self {
        Self { resource, address, layout, conjugated: false, element: PhantomData }
    }

    /// Some of the same elements, from `offset` on.
    #[inline]
    pub(crate) fn part<const M: usize>(self, (layout, offset): (Layout<M>, isize)) -> View<'a, T, M> {
        let address = self.address.wrapping_add(offset.wrapping_mul(size_of::<T>() as isize) as u64);
        View { conjugated: self.conjugated, ..View::new(self.resource, address, layout) }
    }

    /// The complex conjugates of the elements. For other types it changes nothing.
    #[inline]
    pub fn conj(self) -> Self {
        Self { conjugated: self.conjugated ^ is_complex::<T>(), ..self }
    }

    /// Whether operations read the conjugates of the stored values.
    #[inline]
    pub fn is_conjugated(&self) -> bool {
        self.conjugated
    }

    /// Repeats the view to fill `shape`, as NumPy does: an axis of size 1 takes any size, and new axes go in front.
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let x = Buffer::from_slice(&stream, &[1, 2])?;
    /// assert_eq!(x.as_view().broadcast([2, 2])?.to_vec(&stream)?, [1, 2, 1, 2]);
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis has neither size 1 nor the size that `shape` gives it.
    pub fn broadcast<const M: usize>(self, shape: [usize; M]) -> Result<View<'a, T, M>> {
        Ok(self.part((self.layout.broadcast("broadcast", shape)?, 0)))
    }

    /// The same view for writing. It serves tensors whose storage has several owners, and are changed in place.
    ///
    /// # Errors
    /// If the view could overlap itself, or is conjugated.
    ///
    /// # Safety
    /// The elements may be written, which imported ones may not always be. No call that takes the result also takes
    /// another view of any of them. No guard on them is alive, or is made, while the result is.
    pub unsafe fn assume_mut(self) -> Result<ViewMut<'a, T, N>> {
        ensure!(!self.conjugated, Layout, "assume_mut", "a conjugated view cannot be written");
        self.layout.check_distinct("assume_mut").map(|()| ViewMut(self))
    }

    #[inline]
    pub(crate) fn access(&self, write: bool) -> Access<'a> {
        Access::new(self.resource, self.address, write)
    }
}

impl<'a, T: Pod, const N: usize> ViewMut<'a, T, N> {
    /// The same view for a shorter time, after which this one can be used again.
    #[inline]
    pub fn reborrow(&mut self) -> ViewMut<'_, T, N> {
        ViewMut(self.0)
    }

    /// A shared view of the same elements.
    #[inline]
    pub fn as_view(&self) -> View<'_, T, N> {
        self.0
    }

    /// Gives up writing.
    #[inline]
    pub fn into_view(self) -> View<'a, T, N> {
        self.0
    }

    /// Some of the same elements, each at most once.
    #[inline]
    pub(crate) fn part<const M: usize>(self, part: (Layout<M>, isize)) -> ViewMut<'a, T, M> {
        ViewMut(self.0.part(part))
    }
}

/// What shared and mutable views both tell about themselves.
macro_rules! properties {
    ($view:ident $(, $inner:tt)?) => {
        impl<'a, T: Pod, const N: usize> $view<'a, T, N> {
            /// The size of each axis.
            #[inline]
            pub fn shape(&self) -> [usize; N] {
                self.layout().shape
            }

            /// The distance between neighbours along each axis, in elements.
            #[inline]
            pub fn strides(&self) -> [isize; N] {
                self.layout().strides
            }

            /// The number of elements.
            #[inline]
            pub fn len(&self) -> usize {
                self.layout().len()
            }

            /// Whether there are no elements.
            #[inline]
            pub fn is_empty(&self) -> bool {
                self.shape().contains(&0)
            }

            /// Whether the elements follow each other without gaps, the last axis running fastest.
            pub fn is_contiguous(&self) -> bool {
                self.layout().is_row_major()
            }

            /// The device address of the element at index 0. Use it inside [`Stream::submit`](crate::Stream::submit).
            #[inline]
            pub fn address(&self) -> CUdeviceptr {
                self$(.$inner)?.address
            }

            /// The device that holds the memory, or for which it was pinned.
            pub fn device(&self) -> &'a Device {
                &self$(.$inner)?.resource.device
            }

            #[inline]
            pub(crate) fn layout(&self) -> Layout<N> {
                self$(.$inner)?.layout
            }
        }

        impl<T, const N: usize> fmt::Debug for $view<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let View { address, layout: Layout { shape, strides }, conjugated, .. } = (*self)$(.$inner)?;
                let (name, conjugated) = (stringify!($view), if conjugated { ", conjugated" } else { "" });
                write!(f, "{name}<{}>(shape {shape:?}, strides {strides:?}{conjugated}, at {address:#x})", type_name::<T>())
            }
        }
    };
}

properties!(View);
properties!(ViewMut, 0);
