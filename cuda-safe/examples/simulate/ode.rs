//! Lorenz's equations for a million values of rho, by Dormand and Prince's adaptive method. The figure is the mean
//! number of steps.

use crate::jobs::timed;
use cuda_safe::{
    Buffer, Matrix, Result, Stream,
    expr::{self, Value},
    ops::{self, Index, Mean, Planes},
};
use std::array;

type Point<'e> = [Value<'e, f64>; 3];

/// The weights of the slopes for each stage. The sixth gives the next point, and the last its error.
const TABLEAU: [&[f64]; 7] = [
    &[0.2],
    &[3. / 40., 9. / 40.],
    &[44. / 45., -56. / 15., 32. / 9.],
    &[19372. / 6561., -25360. / 2187., 64448. / 6561., -212. / 729.],
    &[9017. / 3168., -355. / 33., 46732. / 5247., 49. / 176., -5103. / 18656.],
    &[35. / 384., 0., 500. / 1113., 125. / 192., -2187. / 6784., 11. / 84.],
    &[71. / 57600., 0., -71. / 16695., 71. / 1920., -17253. / 339200., 22. / 525., -1. / 40.],
];

/// The point after a step of `h`, and its error as a share of the tolerance.
fn step<'e>(u: Point<'e>, h: Value<'e, f64>, rho: Value<'e, f64>) -> (Point<'e>, Value<'e, f64>) {
    let (mut slopes, mut next, mut v) = (Vec::new(), u, u);
    for (stage, weights) in TABLEAU.iter().enumerate() {
        let [x, y, z] = v;
        slopes.push([10.0 * (y - x), x.mul_add(rho - z, -y), x.mul_add(y, -8. / 3. * z)]);
        (next, v) = (v, if stage < 6 { u } else { [h.constant(0.0); 3] });
        for (slope, weight) in slopes.iter().zip(weights.iter().map(|&weight| h * weight)) {
            v = array::from_fn(|axis| weight.mul_add(slope[axis], v[axis]));
        }
    }
    (next, v[0].abs().max(v[1].abs()).max(v[2].abs()) * 1e6)
}

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let n = if small { 256 } else { 1 << 20 };
    let (mut ends, mut steps) = (Matrix::<f64>::zeros(stream, 3, n)?, Buffer::<u32>::zeros(stream, n)?);
    let (time, ()) = timed(stream, || {
        ops::map(stream, Index, (Planes(&mut ends), &mut steps), |[i]| {
            let rho = i.cast::<f64>().mul_add(49.0 / n as f64, 1.0);
            let (end, _, _, tries) = expr::repeat(
                100_000,
                ([rho.constant(1.0); 3], 0.0, 0.01, 0),
                |(_, t, _, _)| t.lt(10.0),
                |(u, t, h, tries)| {
                    let h = h.min(10.0 - t);
                    let (next, error) = step(u, h, rho);
                    let (u, t) = error.le(1.0).branch(|| (next, t + h), || (u, t));
                    (u, t, h * (0.9 * error.powf(-0.2)).clamp(0.2, 5.0), tries + 1)
                },
            );
            (end, tries)
        })
    })?;
    Ok((time, ops::reduce_to_host(stream, Mean, &steps, |steps| steps.cast::<f64>())?))
}
