//! The Mandelbrot set: a loop that each pixel leaves in its own time. The figure is the number of all iterations.

use crate::jobs::timed;
use cuda_safe::{
    Matrix, Result, Stream, expr,
    ops::{self, Index, Sum},
};

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let n = if small { 32 } else { 4096 };
    let (mut counts, pixel) = (Matrix::<u32>::zeros(stream, n, n)?, 3.0 / n as f32);
    let (time, ()) = timed(stream, || {
        ops::map(stream, Index, &mut counts, |[i, j]| {
            let (re, im) = (j.cast::<f32>() * pixel - 2.0, i.cast::<f32>() * pixel - 1.5);
            let (_, _, count) = expr::repeat(
                1000,
                (re.constant(0.0), 0.0, 0),
                |(x, y, _)| x.mul_add(x, y * y).le(4.0),
                |(x, y, count)| (x.mul_add(x, re - y * y), (x + x).mul_add(y, im), count + 1),
            );
            count
        })
    })?;
    Ok((time, ops::reduce_to_host(stream, Sum, &counts, |count| count.cast::<f64>())?))
}
