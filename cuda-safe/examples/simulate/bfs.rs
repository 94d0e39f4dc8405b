//! Breadth-first search of a power-law graph, in which each node looks for a source that has just been reached. The
//! figure is the sum of the levels.

use crate::{data::unit, jobs::timed};
use cuda_safe::{
    Buffer, Result, Stream, expr,
    ops::{self, Atomic, Index, Max, Sum, Table},
    sparse::Csr,
};

/// Each row has the sources of a node.
fn power_law(stream: &Stream, n: usize) -> Result<Csr<f32>> {
    let ends = |salt| {
        Buffer::<i32>::from_fn(stream, 16 * n, |edge| {
            let u = unit(edge, salt);
            (((u * u * u * n as f32).cast::<i64>() * 1_234_567) & (n as i64 - 1)).cast()
        })
    };
    Csr::from_device_triplets(stream, [n, n], &ends(10)?, &ends(11)?, &Buffer::full(stream, 16 * n, 1.0)?)
}

pub fn run(stream: &Stream, small: bool) -> Result<(f64, f64)> {
    let n = if small { 256 } else { 1 << 22 };
    let graph = power_law(stream, n)?;
    let (starts, ends) = (graph.offsets().slice(..n)?, graph.offsets().slice(1..)?);
    let (time, levels) = timed(stream, || {
        let (mut levels, mut depth) = (Buffer::<i32>::from_fn(stream, n, |node| node.eq(0).select(0, -1))?, 0);
        while ops::reduce_to_host(stream, Max, &levels, |level| level)? == depth {
            let inputs = (starts, ends, Index::<1>, Table(graph.columns()), Atomic(&mut levels));
            ops::for_each(stream, inputs, |(start, end, node, sources, levels)| {
                let own = levels.or_skip(node);
                own.load().lt(0).then(|| {
                    let is_reached = |at| levels.or_skip([sources.clamped([at])]).load().eq(depth);
                    let is_next = expr::fold_while(start..end, false, |found| !found, |_, at| is_reached(at));
                    is_next.then(|| own.store(depth + 1));
                });
            })?;
            depth += 1;
        }
        Ok(levels)
    })?;
    Ok((time, ops::reduce_to_host(stream, Sum, &levels, |level| level.cast::<f64>())?))
}
