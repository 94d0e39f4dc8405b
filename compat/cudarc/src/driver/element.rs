//! The types that device memory and kernel arguments can hold.

use cuda_safe::{bf16, f16};

/// A type that device code can take as its bytes.
///
/// # Safety
/// It has the layout of some C type, and a copy of its bytes is a valid value.
pub unsafe trait DeviceRepr {}

/// A type that can be made by clearing memory.
///
/// # Safety
/// Bytes that are all zero are a valid value.
pub unsafe trait ValidAsZeroBits {}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        // SAFETY: a plain number.
        unsafe impl DeviceRepr for $type {}
        // SAFETY: those bytes are its zero.
        unsafe impl ValidAsZeroBits for $type {}
    )*};
}

numbers!(bool, u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f16, bf16, f32, f64);
#[cfg(feature = "f8")]
numbers!(float8::F8E4M3, float8::F8E5M2);

// SAFETY: an array is its elements, with no padding between them.
unsafe impl<T: DeviceRepr, const N: usize> DeviceRepr for [T; N] {}
// SAFETY: as above.
unsafe impl<T: ValidAsZeroBits, const N: usize> ValidAsZeroBits for [T; N] {}
