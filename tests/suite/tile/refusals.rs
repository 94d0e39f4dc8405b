//! What a tile kernel may not do.

use super::stream;
use cuda_safe::{
    Matrix, bf16,
    expr::{self, Local, Lookup, Value},
    ops::{self, InPlace, Table},
    tile::{self, Mapped},
};
use cuda_safe_tests::{Outcome, assert_refused, on_both};

on_both!(tiles_that_do_not_fit_are_named, calls_that_do_not_fit_are_refused);

type Body = for<'e> fn([Value<'e, i64>; 2], Lookup<'e, f32, 2>) -> Value<'e, f32>;

fn tiles_that_do_not_fit_are_named() -> Outcome {
    let stream = stream();
    let (x, mut out) = (Matrix::<f32>::zeros(&stream, 100, 100)?, Matrix::full(&stream, [100, 100], 7.0f32)?);
    let cases: [(Body, &[&str]); 16] = [
        (|at, x| x.load(at, [32, 48]), &["power of two", "48"]),
        (|at, x| x.load(at, [0, 32]), &["power of two", "0"]),
        (|at, x| x.load(at, [1 << 20, 1]), &["32768"]),
        (|at, x| x.load(at, [32, 64]), &["result 0 is 32x64", "32x32"]),
        (|at, x| x.load(at, [32, 32]) + x.load(at, [16, 32]), &["32x32", "16x32"]),
        (|at, x| x.load(at, [32, 8]).matmul(x.load(at, [16, 32])), &["mma", "32x8", "16x32"]),
        (|at, x| x.load(at, [32, 32]).reshape([8, 8]), &["reshaped", "8x8"]),
        (|at, x| x.load(at, [32, 32]).sum_along(2), &["no axis 2"]),
        (|at, x| x.load(at, [32, 32]).split::<3>(0)[0], &["3 equal"]),
        (|at, x| x.load(at, [32, 32]).to_bits().unpack(3).cast(), &["fields of 3"]),
        (|at, x| x.load([at[0].iota([2]), at[1]], [32, 32]), &["position", "one number"]),
        (|at, x| x.load(at, [32, 32]).gt(0.0).branch(|| 1.0, || 2.0), &["whole block", "32x32", "select"]),
        (|at, x| Local::new([x.load(at, [32, 32])]).clamped(0), &["Local", "32x32"]),
        (|at, x| x.load(at, [32, 32]).line_sum(), &["line_sum"]),
        (
            |at, x| expr::fold((0, at[0]), 0.0, |sum, _| sum + x.load(at, [256, 256])).sum_along(0).sum_along(1),
            &["256 registers", "256 threads", "255"],
        ),
        (
            |at, x| (0..2).map(|_| x.load(at, [32, 1024]).matmul(x.load(at, [1024, 32]))).sum(),
            &["bytes of shared memory", "use smaller tiles"],
        ),
    ];
    for (body, parts) in cases {
        assert_refused(tile::map(&stream, [32, 32], Table(&x), &mut out, body), &[&["tile::map"], parts].concat());
    }
    assert_eq!(out.to_vec(&stream)?, [7.0; 10_000]);
    Ok(())
}

fn calls_that_do_not_fit_are_refused() -> Outcome {
    let stream = stream();
    let x = Matrix::<bf16>::zeros(&stream, 64, 32)?;
    let (mut out, mut sums) = (Matrix::<f32>::zeros(&stream, 64, 32)?, Matrix::<f32>::zeros(&stream, 64, 1)?);
    assert_refused(tile::map(&stream, [24, 8], &x, &mut out, |_, x| x), &["24"]);
    assert_refused(tile::map(&stream, [8], &x, &mut out, |_, x| x), &["of length 8", "64x32"]);
    assert_refused(
        tile::map(&stream, [8, 8], &x, (&mut out, &mut sums), |_, x| (x, x.sum_along(1))),
        &["output 1", "[8, 1]", "[8, 4]"],
    );
    assert_refused(tile::map(&stream, [8, 32], InPlace, (&mut out, &mut sums), |_, old| old), &["InPlace"]);
    assert_refused(ops::map(&stream, &x, &mut out, |x| x.sum_along(0)), &["tile::map"]);
    assert_refused(tile::gemm(&stream, &x, &x, (), &mut out, |sum, ()| sum), &["tile::gemm", "needs 32 rows"]);
    assert_refused(tile::gemm(&stream, &x, x.t(), (), &mut out, |sum, ()| sum), &["64x64", "64x32"]);
    let (square, shaped) = (x.block(..32, ..)?, Mapped::new(&x, &x, |a, _, b| (a * b).cast::<bf16>()));
    assert_refused(tile::gemm(&stream, shaped, square, (), &mut out, |sum, ()| sum), &["Mapped", "Table"]);
    assert_refused(tile::gemm(&stream, &x, square, ops::Atomic(&mut sums), &mut out, |sum, _| sum), &["Atomic"]);
    let (offsets, one) = (cuda_safe::Buffer::from_slice(&stream, &[0, 64])?, square.reshape([1, 32, 32])?);
    assert_refused(
        tile::grouped_gemm(&stream, &offsets, &x, one, ops::Atomic(&mut sums), &mut out, |sum, _, _| sum),
        &["Atomic"],
    );
    Ok(())
}
