//! The pull of all bodies on each. A block pairs a column of its own bodies with row after row of the others. The figure
//! is a part of one body's acceleration.

use crate::{data::unit, jobs::timed};
use cuda_safe::{Matrix, Result, Stream, expr, ops::Table, tile};

const OWN: usize = 64;
const OTHERS: usize = 32;

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let n = if small { 256 } else { 65536 };
    // The rows are x, y, z and the mass.
    let bodies = Matrix::<f32>::from_fn(stream, [4, n], |[row, body]| unit(row * n as i64 + body, 1))?;
    let mut pulls = [Matrix::<f32>::zeros(stream, n, 1)?, Matrix::zeros(stream, n, 1)?, Matrix::zeros(stream, n, 1)?];
    let (time, ()) = timed(stream, || {
        tile::map(stream, [OWN, 1], Table(&bodies), pulls.each_mut(), |[i, _], bodies| {
            let own = [0, 1, 2].map(|axis| bodies.load((axis, i), [1, OWN]).t());
            let pulls = expr::fold((0, bodies.tiles(1, 8 * OTHERS)), [0.0; 3], |pulls, j| {
                bodies.load((0, j), [4, 8 * OTHERS]).split::<8>(1).into_iter().fold(pulls, |pulls, others| {
                    let [x, y, z, mass] = others.split(0);
                    let [x, y, z] = [x - own[0], y - own[1], z - own[2]];
                    let inverse = x.mul_add(x, y.mul_add(y, z.mul_add(z, 1e-4))).rsqrt();
                    let weight = mass * inverse * inverse * inverse;
                    [x.mul_add(weight, pulls[0]), y.mul_add(weight, pulls[1]), z.mul_add(weight, pulls[2])]
                })
            });
            pulls.map(|pull| pull.sum_along(1))
        })
    })?;
    Ok((time, pulls[0].at([0, 0])?.to_host(stream)?.into()))
}
