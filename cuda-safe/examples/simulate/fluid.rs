//! A shear wave in a periodic lattice Boltzmann fluid, D2Q9. The time is that of one step, and the figure is what 100
//! steps leave of the wave.

use crate::jobs::timed;
use cuda_safe::{
    Array, Result, Stream,
    expr::Value,
    ops::{self, Index, Planes, Sum, Table},
};
use std::{array, f32::consts::TAU};

const CY: [i64; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
const CX: [i64; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
const WEIGHTS: [f32; 9] = [4. / 9., 1. / 9., 1. / 9., 1. / 9., 1. / 9., 1. / 36., 1. / 36., 1. / 36., 1. / 36.];

fn momentum<'e>(f: [Value<'e, f32>; 9], directions: [i64; 9]) -> Value<'e, f32> {
    (0..9).filter(|&q| directions[q] != 0).map(|q| f[q] * directions[q] as f32).sum()
}

fn step(stream: &Stream, from: &Array<f32, 3>, to: &mut Array<f32, 3>) -> Result<()> {
    ops::map(stream, (Index, Table(from)), Planes::<9, _>(to), |([y, x], from)| {
        let f: [_; 9] = array::from_fn(|q| from.wrapped((q, y - CY[q], x - CX[q])));
        let density: Value<'_, f32> = f.iter().sum();
        let [ux, uy] = [CX, CY].map(|directions| momentum(f, directions) / density);
        let base = 1.0 - 1.5 * (ux * ux + uy * uy);
        array::from_fn(|q| {
            let along = ux.mul_add(CX[q] as f32, CY[q] as f32 * uy);
            let settled = density * WEIGHTS[q] * along.mul_add(along.mul_add(4.5, 3.0), base);
            (settled - f[q]).mul_add(1.25, f[q])
        })
    })
}

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let n = if small { 64 } else { 2048 };
    let (mut f, mut other) = (Array::zeros_with_shape(stream, [9, n, n])?, Array::zeros_with_shape(stream, [9, n, n])?);
    let mut run = |f: &mut Array<f32, 3>| {
        (0..50).try_for_each(|_| {
            step(stream, f, &mut other)?;
            step(stream, &other, f)
        })
    };
    let start = |f: &mut Array<f32, 3>| {
        ops::map(stream, Index, Planes::<9, _>(f), |[y, _]| {
            let speed = 0.01 * (y.cast::<f32>() * (TAU / 64.0)).sin();
            array::from_fn(|q| WEIGHTS[q] * (1.0 + 3.0 * CX[q] as f32 * speed))
        })
    };
    start(&mut f)?;
    let (time, ()) = timed(stream, || run(&mut f))?;
    start(&mut f)?;
    run(&mut f)?;
    let crest = Planes(f.as_view().narrow(1, 16..17)?.narrow(2, ..1)?);
    Ok((time / 100.0, f64::from(ops::reduce_to_host(stream, Sum, crest, |f| momentum(f, CX))?) / 0.01))
}
