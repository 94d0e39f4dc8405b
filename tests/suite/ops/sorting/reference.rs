//! Seeded keys that are hard to sort, and the host's order of them.

use cuda_safe::{
    E4m3, E5m2, bf16, bytemuck, f16,
    ops::{Descending, Order, Sortable},
};
use cuda_safe_tests::Random;
use std::cmp::Ordering;

pub trait Key: Sortable {
    /// Exactly, as an integer or else as a float.
    fn exact(self) -> (i128, f64);
    fn near(number: f64) -> Self;
}

macro_rules! keys {
    ($($($type:ty),+: |$own:ident| $exact:expr, |$number:ident| $near:expr;)*) => {$($(
        #[allow(clippy::unnecessary_cast)]
        impl Key for $type {
            fn exact(self) -> (i128, f64) {
                let $own = self;
                $exact
            }

            fn near($number: f64) -> Self {
                $near
            }
        }
    )+)*};
}

keys! {
    i8, u8, i16, u16, i32, u32, i64, u64, isize, usize: |x| (x as i128, 0.0), |x| x as Self;
    f32, f64: |x| (0, x as f64), |x| x as Self;
    f16, bf16, E4m3, E5m2: |x| (0, x.to_f32().into()), |x| Self::from_f32(x as f32);
}

/// Calls a generic function for every type of key.
macro_rules! for_all_keys {
    ($function:ident $arguments:tt) => {{
        use cuda_safe::{E4m3, E5m2, bf16, f16};
        for_all_keys!($function $arguments: i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64, E4m3, E5m2)
    }};
    ($function:ident $arguments:tt: $($type:ty),*) => {{ $($function::<$type> $arguments?;)* }};
}

pub(super) use for_all_keys;

/// Any bits, a special value, or one of a few small numbers.
pub fn mixed<T: Key>(random: &mut Random) -> T {
    match random.below(4) {
        0 | 1 => bytemuck::pod_read_unaligned(&random.bits().to_le_bytes()[..size_of::<T>()]),
        2 => T::near(random.pick(&[0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY])),
        _ => T::near(random.below(7) as f64 - 3.0),
    }
}

/// Mixed keys as they come, sorted, reversed, all the same, and with few values.
pub fn patterns<T: Key>(random: &mut Random, len: usize) -> [Vec<T>; 5] {
    let any = Vec::from_iter((0..len).map(|_| mixed::<T>(random)));
    let sorted = picked(&any, &order_of(Order::Ascending, &any));
    let (reversed, same) = (sorted.iter().rev().copied().collect(), vec![mixed(random); len]);
    [any, sorted, reversed, same, (0..len).map(|_| T::near(random.below(3) as f64)).collect()]
}

pub fn compare<T: Key>(order: Order, a: T, b: T) -> Ordering {
    let (a, b) = (a.exact(), b.exact());
    match (a.1.is_nan(), b.1.is_nan()) {
        (false, false) if order == Descending => b.partial_cmp(&a).unwrap(),
        (false, false) => a.partial_cmp(&b).unwrap(),
        (a, b) => a.cmp(&b),
    }
}

pub fn order_of<T: Key>(order: Order, keys: &[T]) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..keys.len());
    indices.sort_by(|&a, &b| compare(order, keys[a], keys[b]));
    indices
}

pub fn picked<T: Copy>(all: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| all[index]).collect()
}

/// For comparisons that tell the zeros and the NaNs apart.
pub fn bits<T: Key>(keys: &[T]) -> Vec<u64> {
    keys.iter()
        .map(|key| bytemuck::bytes_of(key).iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        .collect()
}
