//! Keeps the rows of a table whose amount is large, sums the amounts of each key, and fetches the 100 greatest sums with
//! their keys. The figure is the greatest.

use crate::{data::hash, jobs::timed};
use cuda_safe::{
    Buffer, Result, Scalar, Stream,
    ops::{self, Ascending, Clamp, Descending, Sum},
};

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let (n, distinct) = if small { (4096, 256) } else { (1 << 26, 1 << 20) };
    let keys = Buffer::<u64>::from_fn(stream, n, |row| hash(hash(row, 4) & (distinct - 1), 5))?;
    let amounts = Buffer::<f32>::from_fn(stream, n, |row| (hash(row, 6) & 1023).cast())?;
    let columns =
        |len| Result::<_>::Ok((Buffer::<u64>::uninitialized(stream, len)?, Buffer::<f32>::uninitialized(stream, len)?));

    let (time, (_, greatest)) = timed(stream, || {
        let (mut kept, mut count) = (columns(n)?, Scalar::<usize>::zero(stream)?);
        ops::filter(stream, (&keys, &amounts), (&mut kept.0, &mut kept.1), &mut count, |(key, amount)| {
            (amount.ge(512.0), (key, amount))
        })?;
        let count = count.to_host(stream)?;

        let (rows, mut sorted) = ((kept.0.slice(..count)?, kept.1.slice(..count)?), columns(count)?);
        ops::sort_by_key(stream, Ascending, 0, rows, (&mut sorted.0, &mut sorted.1))?;
        let (names, sums) = ops::reduce_by_key_new(stream, Sum, &sorted.0, &sorted.1, |amount| amount.cast::<f64>())?;

        let (greatest, places) = ops::top_k_new::<u32, _, 1>(stream, Descending, 0, &sums, 100)?;
        let (names, ()) = ops::gather_new(stream, Clamp, 0, &names, &places)?;
        Ok((names.to_vec(stream)?, greatest.to_vec(stream)?))
    })?;
    Ok((time, greatest[0]))
}
