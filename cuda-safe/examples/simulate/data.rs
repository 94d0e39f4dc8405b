//! Data that comes from a hash, so that the twins can make the same.

use cuda_safe::{
    Array, Buffer, Result, Stream, bf16,
    expr::{Integer, Value},
};

pub fn hash<I: Integer>(index: Value<'_, I>, salt: u64) -> Value<'_, u64> {
    let x = index.cast::<u64>() + (salt << 40);
    let x = (x ^ (x >> 31)) * 0xd6e8_feb8_6659_fd93;
    let x = (x ^ (x >> 29)) * 0x9e37_79b9_7f4a_7c15;
    x ^ (x >> 32)
}

/// In [0, 1).
pub fn unit(index: Value<'_, i64>, salt: u64) -> Value<'_, f32> {
    (hash(index, salt) >> 40).cast::<f32>() * 0.5f32.powi(24)
}

/// Evenly spread round 0, with this standard deviation.
#[allow(dead_code, reason = "only some of the programs that share this file need it")]
pub fn noise<const N: usize>(stream: &Stream, shape: [usize; N], salt: u64, deviation: f32) -> Result<Array<bf16, N>> {
    let values = Buffer::from_fn(stream, shape.iter().product(), |index| {
        (unit(index, salt) - 0.5) * (deviation * 12f32.sqrt())
    })?;
    Ok(Array::from_buffer(values, shape)?)
}
