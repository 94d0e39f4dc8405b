//! Whole kernels, as users would write them.

use super::{all_instructions, stream};
use crate::fixtures::random_layouts::{Layout::*, Placed, assert_same, padded};
use cuda_safe::{
    Array, Bool, Buffer, Matrix, c64,
    expr::{self, Const},
    f16,
    ops::{self, Atomic, Broadcast, Grid, InPlace, Index, Table},
    random::Generator,
    tile::{self, Tiling},
};
use cuda_safe_tests::{Outcome, Random, on_both, on_gpu};

on_both!(
    attention_keeps_its_scores_in_registers,
    the_inputs_of_a_map_give_the_same_values,
    outputs_have_tiles_of_their_own,
    fields_of_any_width_are_unpacked,
    a_load_may_start_anywhere,
    an_atomic_runs_once_and_all_threads_see_its_result,
    a_loop_ends_when_the_whole_tile_is_done,
    any_type_changes_its_layout,
    a_huge_index_does_not_wrap_into_the_view,
    a_broadcast_view_is_padded_even_if_it_has_one_element,
    the_last_store_of_a_loop_stays,
);
on_gpu!(a_huge_view_is_loaded_beyond_2_to_the_32);

fn attention_keeps_its_scores_in_registers() -> Outcome {
    let (stream, random, [heads, len, width]) = (stream(), &mut Random(48), [2, 150, 32]);
    let host = [(); 3].map(|()| Vec::from_iter((0..heads * len * width).map(|_| f16::from_f64(random.signed()))));
    let [q, k, v] = host
        .each_ref()
        .map(|values| Array::from_buffer(Buffer::from_slice(&stream, values).unwrap(), [heads, len, width]).unwrap());
    for &instructions in all_instructions() {
        let mut out = Array::<f32, 3>::zeros_with_shape(&stream, [heads, len, width])?;
        tile::map(
            &stream,
            Tiling::new([1, 128, width]).instructions(instructions),
            [&q, &k, &v].map(Table),
            &mut out,
            |[head, i, _], [q, k, v]| {
                let (q, rows) = (q.load((head, i, 0), [128, width]), (i * 128).iota([128, 1]));
                let (_, total, sum) = expr::fold((0, 2 * i + 2), (f32::MIN, 0.0, 0.0), |(greatest, total, sum), j| {
                    let scores = q.matmul(k.load((head, j, 0), [64, width]).t());
                    let scores = (j * 64).iota([64]).le(rows).select(scores, f32::NEG_INFINITY);
                    let next = scores.max_along(1).max(greatest);
                    let (weights, shrink) = ((scores - next).exp(), (greatest - next).exp());
                    (
                        next,
                        total * shrink + weights.sum_along(1),
                        weights.cast::<f16>().mma(v.load((head, j, 0), [64, width]), sum * shrink),
                    )
                });
                sum / total
            },
        )?;
        for (at, found) in out.to_vec(&stream)?.chunks(width).enumerate() {
            let row = |which: usize, at: usize| host[which][at * width..][..width].iter().map(|x| x.to_f64());
            let weights = Vec::from_iter(
                (at / len * len..=at)
                    .map(|other| (other, row(0, at).zip(row(1, other)).map(|(q, k)| q * k).sum::<f64>().exp())),
            );
            let total: f64 = weights.iter().map(|pair| pair.1).sum();
            for (col, &found) in found.iter().enumerate() {
                let wanted: f64 =
                    weights.iter().map(|(other, weight)| weight / total * host[2][other * width + col].to_f64()).sum();
                assert!(
                    (f64::from(found) - wanted).abs() < 1e-3,
                    "{instructions:?}: {found} at {at}, {col} should be {wanted}"
                );
            }
        }
    }
    Ok(())
}

fn the_inputs_of_a_map_give_the_same_values() -> Outcome {
    let (stream, random, shape) = (stream(), &mut Random(49), [3, 37, 70]);
    let x = Placed::new(&stream, padded(&shape), Wild, random, |random| random.signed() as f32)?;
    let (row, scale) = (Buffer::<f32>::from_fn(&stream, 70, |at| at.cast())?, cuda_safe::Scalar::new(&stream, 0.5f32)?);
    let mut results = Vec::new();
    for is_tiled in [false, true] {
        let mut out = Placed::new(&stream, padded(&shape), Backwards, &mut Random(1), |random| random.signed() as f32)?;
        let mut generator = Generator::new(&stream, 3)?;
        let inputs = (x.view().reshape(shape)?, Broadcast(&row), &scale, InPlace, Index, Table(&row), &mut generator);
        macro_rules! formula {
            ($inputs:expr) => {{
                let (x, row, scale, old, [a, b, c], table, random) = $inputs;
                x.tanh() * row + scale * old + table.wrapped([a * b - c]) + random.uniform::<f32>()
            }};
        }
        match is_tiled {
            true => {
                tile::map(&stream, [2, 16, 32], inputs, out.view_mut().reshape(shape)?, |_, inputs| formula!(inputs))?
            }
            false => ops::map(&stream, inputs, out.view_mut().reshape(shape)?, |inputs| formula!(inputs))?,
        }
        results.push((out.after(&stream)?, generator.position(&stream)?));
    }
    assert!(results[0] == results[1]);
    Ok(())
}

fn outputs_have_tiles_of_their_own() -> Outcome {
    let stream = stream();
    let x = Matrix::<i32>::from_fn(&stream, [70, 100], |[row, col]| (row + col).cast())?;
    let (mut doubled, mut sums, mut any) = (
        Matrix::<i32>::zeros(&stream, 70, 100)?,
        Matrix::<i32>::zeros(&stream, 70, 4)?,
        Matrix::<Bool>::zeros(&stream, 2, 4)?,
    );
    tile::map(&stream, [64, 32], &x, (&mut doubled, &mut sums, &mut any), |_, x| {
        (2 * x, x.sum_along(1), x.eq(160).any_along(0).any_along(1))
    })?;
    assert_eq!(doubled.at([69, 99])?.to_host(&stream)?, 336);
    let wanted = (0..280).map(|at| (at % 4 * 32..100).take(32).map(|col| at / 4 + col).sum::<i32>());
    assert_same(&sums.to_vec(&stream)?, &Vec::from_iter(wanted), "sums");
    assert_eq!(any.to_vec(&stream)?, [0, 0, 0, 1, 0, 0, 1, 1].map(|flag| Bool::from(flag == 1)));
    // The old values are read before any is written.
    let mut square = Matrix::<i32>::from_fn(&stream, [64, 64], |[row, col]| (64 * row + col).cast())?;
    tile::map(&stream, [64, 64], InPlace, &mut square, |_, old| old.t())?;
    assert!(square.t().to_vec(&stream)?.into_iter().eq(0..4096));
    Ok(())
}

fn fields_of_any_width_are_unpacked() -> Outcome {
    let (stream, random) = (stream(), &mut Random(50));
    let host = Vec::from_iter((0..32).map(|_| random.bits()));
    let words = Buffer::from_slice(&stream, &host)?;
    for bits in [1, 4, 16] {
        let len = 32 * 64 / bits;
        let (mut unsigned, mut signed, mut real) = (
            Buffer::<i32>::zeros(&stream, len)?,
            Buffer::<i32>::zeros(&stream, len)?,
            Buffer::<f32>::zeros(&stream, len)?,
        );
        tile::map(&stream, [len], Table(&words), (&mut unsigned, &mut signed, &mut real), |at, words| {
            let words = words.load(at, [32]);
            let signed = words.cast::<i64>().unpack(bits);
            (words.unpack(bits), signed, signed.cast::<f32>() + 1e5 * words.unpack(bits).cast::<f32>())
        })?;
        let top = Vec::from_iter((0..len).map(|at| host[at * bits / 64] << (64 - bits - at * bits % 64)));
        let (wanted, with_sign): (Vec<_>, Vec<_>) =
            top.iter().map(|&top| ((top >> (64 - bits)) as i32, (top as i64 >> (64 - bits)) as i32)).unzip();
        assert_same(&unsigned.to_vec(&stream)?, &wanted, bits);
        assert_same(&signed.to_vec(&stream)?, &with_sign, bits);
        assert_same(
            &real.to_vec(&stream)?,
            &Vec::from_iter(with_sign.iter().zip(&wanted).map(|(&a, &b)| a as f32 + 1e5 * b as f32)),
            bits,
        );
    }
    Ok(())
}

fn a_load_may_start_anywhere() -> Outcome {
    let stream = stream();
    let starts = [i64::MIN / 16, -(1 << 28), -4, -1, 0, 3, 4, 1 << 27, 1 << 28, i64::MAX / 16];
    let (ones, at) = (Matrix::full(&stream, [64, 64], 1u32)?, Buffer::from_slice(&stream, &starts)?);
    let mut counts = Matrix::<u32>::zeros(&stream, 10, 10)?;
    // In a loop, the load is a bulk copy.
    tile::map(
        &stream,
        [1, 1],
        (Table(&ones), Table(ones.block(..0, ..)?), Table(&at)),
        &mut counts,
        |index, (ones, none, at)| {
            let start = index.map(|index| at.clamped([index]) * Const(16));
            let sum = expr::fold((0, 2), index[0].constant(0), |sum, _: expr::Value<'_, i32>| {
                sum + ones.load_at(start, [32, 32])
            });
            (sum + none.load_at(start, [32, 32])).reshape([1024]).sum_along(0)
        },
    )?;
    let inside = [0, 0, 0, 16, 32, 16, 0, 0, 0, 0];
    assert_same(
        &counts.to_vec(&stream)?,
        &Vec::from_iter((0..100).map(|at| 2 * inside[at / 10] * inside[at % 10])),
        "counts",
    );
    Ok(())
}

fn a_huge_view_is_loaded_beyond_2_to_the_32() -> Outcome {
    let (stream, [rows, cols]) = (stream(), [(1 << 16) + 3, 1 << 16]);
    let x = Matrix::<u8>::from_fn(&stream, [rows, cols], |[row, col]| {
        col.eq(row % 1000).select((row % 251).cast::<u8>(), 0)
    })?;
    let (mut sums, mut copy) = (Matrix::<u32>::zeros(&stream, rows, 1)?, Matrix::<u8>::zeros(&stream, rows, cols)?);
    tile::map(&stream, [64, 128], &x, &mut copy, |_, x| x)?;
    tile::map(&stream, [32, 1], Table(&copy), &mut sums, |[i, _], x| {
        expr::fold((0, x.tiles(1, 128)), 0, |sum, j| sum + x.load([i, j], [32, 128]).cast::<u32>()).sum_along(1)
    })?;
    assert!(sums.to_vec(&stream)?.into_iter().eq((0..rows as u32).map(|row| row % 251)));
    Ok(())
}

fn an_atomic_runs_once_and_all_threads_see_its_result() -> Outcome {
    let stream = stream();
    let (mut next, mut out) = (Buffer::<i64>::zeros(&stream, 1)?, Buffer::full(&stream, 5 * 256, -1i64)?);
    tile::for_each(&stream, [1], (Grid([5]), Atomic(&mut next), Atomic(&mut out)), |[block], (_, next, out)| {
        let first = next.or_skip([0]).add(256);
        out.or_skip([first.iota([256])]).store((block * 256).iota([256]));
    })?;
    let mut found = out.to_vec(&stream)?;
    assert!(found.chunks(256).all(|tile| tile.iter().copied().eq(tile[0]..tile[0] + 256)));
    found.sort();
    assert!(found.into_iter().eq(0..5 * 256) && next.to_vec(&stream)? == [5 * 256]);
    Ok(())
}

fn a_loop_ends_when_the_whole_tile_is_done() -> Outcome {
    let stream = stream();
    let (x, mut steps) =
        (Buffer::<u32>::from_fn(&stream, 3000, |at| (at * at).cast())?, Buffer::<u32>::zeros(&stream, 3000)?);
    tile::map(&stream, [1024], (&x, Table(&x)), &mut steps, |at, (x, table)| {
        expr::repeat(
            99,
            (x, 0u32),
            |(x, _)| x.gt(0).any_along(0),
            |(x, steps)| (x >> 1, steps + table.load(at, [1024]).min(1).max(1)),
        )
        .1
    })?;
    let wanted = (0..3000u32).map(|at| (at / 1024 * 1024 + 1023).min(2999).pow(2).ilog2() + 1);
    assert_same(&steps.to_vec(&stream)?, &Vec::from_iter(wanted), "steps");
    Ok(())
}

fn any_type_changes_its_layout() -> Outcome {
    let stream = stream();
    let z = Matrix::<c64>::from_fn(&stream, [20, 50], |[row, col]| row.cast::<f64>().complex(col.cast::<f64>()))?;
    let (flags, mut out) = (ops::map_new(&stream, &z, |z| z.re().lt(z.im()))?, Matrix::<c64>::zeros(&stream, 50, 20)?);
    tile::map(&stream, [32, 32], (Table(z.as_view().conj()), Table(&flags)), &mut out, |[i, j], (z, flags)| {
        flags
            .load([j, i], [32, 32])
            .select(z.load([j, i], [32, 32]), c64::ONE)
            .t()
            .reshape([4, 8, 32])
            .swap_axes(0, 2)
            .swap_axes(2, 0)
            .reshape([32, 32])
    })?;
    let wanted =
        (0..1000).map(|at| if at % 20 < at / 20 { c64::new((at % 20).into(), -f64::from(at / 20)) } else { c64::ONE });
    assert_same(&out.to_vec(&stream)?, &Vec::from_iter(wanted), "transposed");
    Ok(())
}

fn a_huge_index_does_not_wrap_into_the_view() -> Outcome {
    let stream = stream();
    let far = Buffer::from_slice(&stream, &[1 << 58, i64::MIN, i64::MAX, -1, -(1 << 58)])?;
    let (ones, mut kept) = (Buffer::full(&stream, 64, 1i32)?, Buffer::full(&stream, 64, 7i32)?);
    let mut sums = Buffer::full(&stream, 5, 9i32)?;
    tile::map(&stream, [1], (&far, Table(&ones), Atomic(&mut kept)), &mut sums, |_, (far, ones, kept)| {
        kept.tile([far], [64]).store(0);
        (ones.load([far], [64]) + ones.load_at([far.cast::<u64>()], [64])).sum_along(0)
    })?;
    assert_eq!((sums.to_vec(&stream)?, kept.to_vec(&stream)?), (vec![0; 5], vec![7; 64]));
    Ok(())
}

fn a_broadcast_view_is_padded_even_if_it_has_one_element() -> Outcome {
    let stream = stream();
    for n in [1, 2] {
        let (x, bias) = (Matrix::full(&stream, [3, n], 1i32)?, Buffer::full(&stream, n, 10i32)?);
        let (mut y, mut sums) = (Matrix::<i32>::zeros(&stream, 3, n)?, Matrix::<i32>::zeros(&stream, 3, 1)?);
        tile::map(&stream, [4, 32], (&x, Broadcast(&bias)), (&mut y, &mut sums), |_, (x, bias)| {
            (x + bias, (x + bias).sum_along(1))
        })?;
        assert_eq!(sums.to_vec(&stream)?, [11 * n as i32; 3]);
    }
    Ok(())
}

fn the_last_store_of_a_loop_stays() -> Outcome {
    let stream = stream();
    let mut last = Buffer::<i64>::zeros(&stream, 500)?;
    tile::for_each(&stream, [1], (Grid([1]), Atomic(&mut last)), |[i], (_, last)| {
        expr::fold((i, 500), (), |(), k| last.or_skip([k.iota([128])]).store(k));
    })?;
    assert_eq!(last.to_vec(&stream)?, Vec::from_iter(0..500));
    Ok(())
}
