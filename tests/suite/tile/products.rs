//! Matrix products of small integers, which are exact.

use super::{all_instructions, stream};
use crate::fixtures::random_layouts::{
    Layout::{self, *},
    Placed, assert_same, padded,
};
use cuda_safe::{
    Batch, Buffer, E4m3, E5m2, Matrix, Scalar, Stream, bf16,
    expr::{self, Factor, Stored},
    f16,
    ops::{self, Broadcast, InPlace, Index, Table},
    tile::{self, Mapped, Tiling},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, on_both, on_gpu, streams};

on_both!(
    a_product_takes_any_size_and_layout,
    the_library_gemm_has_closures_on_all_three_sides,
    each_group_of_rows_has_its_matrix,
    offsets_are_read_at_each_replay_and_checked,
    only_tf32_drops_bits,
);
on_gpu!(
    large_tiles_are_multiplied,
    long_and_narrow_tiles_are_multiplied,
    small_tiles_are_multiplied,
    tiles_of_8_bit_floats_are_multiplied,
    tiles_of_bytes_are_multiplied,
    the_library_gemm_takes_one_row_to_thousands,
    a_long_sum_of_8_bit_floats_is_exact,
    threads_multiply_side_by_side
);

/// A matrix of small integers, in some type and layout.
struct Small<T> {
    host: Vec<i32>,
    placed: Placed<T>,
    shape: [usize; 2],
}

impl<T: Stored> Small<T> {
    fn new(stream: &Stream, shape: [usize; 2], layout: Layout, random: &mut Random) -> Outcome<Self> {
        let least = if std::any::type_name::<T>() == "u8" { 0 } else { -3 };
        let host = Vec::from_iter((0..shape[0] * shape[1]).map(|_| random.below(7) as i32 + least));
        // What lies round the elements is NaN, or else not 0.
        let mut placed = Placed::new(stream, padded(&shape), layout, random, |_| {
            cuda_safe::bytemuck::pod_read_unaligned(&[255; 16][..size_of::<T>()])
        })?;
        let integers = Matrix::from_row_major(stream, shape[0], shape[1], &host)?;
        ops::map(stream, &integers, placed.view_mut().reshape(shape)?, |x| x.cast::<T::Computed>())?;
        Ok(Self { host, placed, shape })
    }

    fn view(&self) -> cuda_safe::MatrixRef<'_, T> {
        self.placed.view().reshape(self.shape).unwrap()
    }
}

fn product(a: &[i32], b: &[i32], [m, n, k]: [usize; 3]) -> Vec<i32> {
    let mut c = vec![0; m * n];
    for (row, term) in (0..m).flat_map(|row| (0..k).map(move |term| (row, term))) {
        c[row * n..][..n].iter_mut().zip(&b[term * n..]).for_each(|(sum, b)| *sum += a[row * k + term] * b);
    }
    c
}

fn check<T: Factor>(
    stream: &Stream,
    [rows, cols, depth]: [usize; 3],
    sizes @ [m, n, k]: [usize; 3],
    layouts: &[[Layout; 2]],
) -> Outcome {
    let random = &mut Random(45);
    for &[first, second] in layouts {
        let (a, b) =
            (Small::<T>::new(stream, [m, k], first, random)?, Small::<T>::new(stream, [k, n], second, random)?);
        let wanted = product(&a.host, &b.host, sizes);
        for &instructions in all_instructions() {
            let mut c = Placed::new(stream, padded(&[m, n]), second, random, |_| 9i32)?;
            let (tiling, inputs) =
                (Tiling::new([rows, cols]).instructions(instructions), (Table(a.view()), Table(b.view())));
            tile::map(stream, tiling, inputs, c.view_mut().reshape([m, n])?, |[i, j], (a, b)| {
                let sum = expr::fold((0, a.tiles(1, depth)), <T::Sum as cuda_safe::Zeroable>::zeroed(), |sum, k| {
                    a.load([i, k], [rows, depth]).mma(b.load([k, j], [depth, cols]), sum)
                });
                sum.cast::<i32>()
            })?;
            assert_same(
                &c.after(stream)?,
                &wanted,
                (std::any::type_name::<T>(), [rows, cols, depth], sizes, first, second, instructions),
            );
        }
    }
    Ok(())
}

fn a_product_takes_any_size_and_layout() -> Outcome {
    let stream = stream();
    check::<bf16>(&stream, [64, 32, 16], [70, 33, 50], &[[Wild, Backwards], [Dense, Wild]])?;
    check::<i8>(&stream, [4, 2, 8], [5, 3, 9], &[[Dense, Dense]])?;
    [[0, 5, 5], [5, 0, 5], [5, 5, 0]]
        .into_iter()
        .try_for_each(|sizes| check::<f64>(&stream, [16, 8, 4], sizes, &[[Dense, Dense]]))
}

const SIZES: [usize; 3] = [272, 304, 592];
const BOTH: &[[Layout; 2]] = &[[Dense, Backwards], [Backwards, Dense]];

fn large_tiles_are_multiplied() -> Outcome {
    check::<bf16>(&stream(), [128, 256, 64], SIZES, BOTH)
}

fn long_and_narrow_tiles_are_multiplied() -> Outcome {
    check::<f16>(&stream(), [256, 32, 32], SIZES, BOTH)?;
    check::<bf16>(&stream(), [64, 256, 128], SIZES, &BOTH[..1])
}

fn small_tiles_are_multiplied() -> Outcome {
    check::<f16>(&stream(), [64, 64, 16], SIZES, BOTH)?;
    check::<bf16>(&stream(), [16, 8, 32], SIZES, &BOTH[..1])
}

fn tiles_of_8_bit_floats_are_multiplied() -> Outcome {
    check::<E4m3>(&stream(), [128, 128, 128], SIZES, &BOTH[..1])?;
    check::<E5m2>(&stream(), [64, 8, 32], SIZES, BOTH)
}

fn tiles_of_bytes_are_multiplied() -> Outcome {
    check::<i8>(&stream(), [128, 64, 64], SIZES, BOTH)?;
    check::<u8>(&stream(), [64, 16, 256], SIZES, &BOTH[..1])
}

fn a_long_sum_of_8_bit_floats_is_exact() -> Outcome {
    let (stream, k) = (stream(), 1 << 20);
    let (ones, mut sums) = (
        Matrix::<E4m3>::from_fn(&stream, [64, k + 16], |[row, _]| row.constant(1.0))?,
        Matrix::<f32>::zeros(&stream, 64, 64)?,
    );
    tile::map(&stream, [64, 64], Table(&ones), &mut sums, |_, ones| {
        expr::fold((0, ones.tiles(1, 128)), 0.0, |sum, k| {
            let tile = ones.load((0, k), [64, 128]);
            tile.mma(tile.t(), sum)
        })
    })?;
    assert_eq!(sums.to_vec(&stream)?, [(k + 16) as f32; 4096]);
    Ok(())
}

fn only_tf32_drops_bits() -> Outcome {
    let (stream, x) = (stream(), 1.0 + 1.0 / 1024.0 + 1.0 / 4096.0);
    let a = Matrix::full(&stream, [64, 64], x)?;
    for &instructions in all_instructions() {
        let (mut full, mut cut) = (Matrix::<f32>::zeros(&stream, 64, 64)?, Matrix::<f32>::zeros(&stream, 64, 64)?);
        tile::map(
            &stream,
            Tiling::new([64, 64]).instructions(instructions),
            (Table(&a), Index),
            (&mut full, &mut cut),
            |at, (a, [i, j])| {
                let (a, identity) = (a.load(at, [64, 64]), i.eq(j).cast::<f32>());
                (a.matmul(identity), a.mma_tf32(identity, 0.0))
            },
        )?;
        assert_eq!((full.to_vec(&stream)?, cut.to_vec(&stream)?), (vec![x; 4096], vec![1.0 + 1.0 / 1024.0; 4096]));
    }
    Ok(())
}

fn check_library(stream: &Stream, sizes @ [m, n, k]: [usize; 3], layout: Layout) -> Outcome {
    let random = &mut Random(46);
    let (a, b) =
        (Small::<bf16>::new(stream, [m, k], Dense, random)?, Small::<i8>::new(stream, [k, n], layout, random)?);
    let (bias, gain) = (Buffer::<i32>::from_fn(stream, n, |col| col.cast())?, Scalar::new(stream, 2.0f32)?);
    let mut c = Matrix::full(stream, [m, n], 5i32)?;
    // Neither closure gives 0 for the zeros beyond the edges.
    let left = Mapped::new(a.view(), &gain, |a, _, gain| (a * gain + 1.0).cast::<f16>());
    let right = Mapped::new(b.view(), Table(&bias), |b, [term, col], bias| {
        (b.cast::<i32>() + bias.clamped([col]) % 3 - (term % 2).cast::<i32>()).cast::<f16>()
    });
    tile::gemm(stream, left, right, (Broadcast(&bias), InPlace, Index), &mut c, |sum, (bias, old, [row, _])| {
        sum.cast::<i32>() + bias * old - row.cast::<i32>()
    })?;
    let right = Vec::from_iter(b.host.iter().enumerate().map(|(at, b)| b + (at % n % 3) as i32 - (at / n % 2) as i32));
    let wanted = product(&Vec::from_iter(a.host.iter().map(|a| 2 * a + 1)), &right, sizes);
    let wanted = Vec::from_iter(wanted.iter().enumerate().map(|(at, sum)| sum + 5 * (at % n) as i32 - (at / n) as i32));
    assert_same(&c.to_vec(stream)?, &wanted, sizes);

    let b = Small::<bf16>::new(stream, [k, n], layout, random)?;
    tile::gemm(stream, a.view(), b.view(), (), &mut c, |sum, ()| sum.cast::<i32>())?;
    assert_same(&c.to_vec(stream)?, &product(&a.host, &b.host, sizes), sizes);
    Ok(())
}

fn the_library_gemm_has_closures_on_all_three_sides() -> Outcome {
    let stream = stream();
    [[70, 65, 19], [3, 10, 300], [2, 2, 0], [0, 2, 2]]
        .into_iter()
        .try_for_each(|sizes| check_library(&stream, sizes, Wild))
}

fn the_library_gemm_takes_one_row_to_thousands() -> Outcome {
    let stream = stream();
    check_library(&stream, [1, 400, 4112], Backwards)?;
    check_library(&stream, [19, 1040, 2048], Dense)?;
    check_library(&stream, [40, 136, 3000], Backwards)?;
    check_library(&stream, [4000, 2064, 72], Dense)
}

fn threads_multiply_side_by_side() -> Outcome {
    std::thread::scope(|scope| {
        for stream in streams::<4>() {
            scope.spawn(move || check::<bf16>(&stream, [64, 64, 64], [2000, 1200, 96], &[[Dense, Dense]]).unwrap());
        }
    });
    Ok(())
}

fn each_group_of_rows_has_its_matrix() -> Outcome {
    let (stream, random, [n, k]) = (stream(), &mut Random(47), [72, 40]);
    for (m, offsets) in [(300, &[2, 130, 130, 131, 290][..]), (700, &[0, 256, 700]), (9, &[0, 4, 9]), (5, &[3])] {
        let (groups, a) = (offsets.len() - 1, Small::<f16>::new(&stream, [m, k], Dense, random)?);
        let (b, mut c) =
            (Small::<f16>::new(&stream, [groups * k, n], Dense, random)?, Matrix::full(&stream, [m, n], 1.0f32)?);
        let status = tile::grouped_gemm(
            &stream,
            Buffer::<usize>::from_slice(&stream, offsets)?,
            a.view(),
            b.view().reshape([groups, k, n])?,
            InPlace,
            &mut c,
            |sum, group, old| sum + old * group.cast::<f32>(),
        )?;
        status.check(&stream)?;
        let mut wanted = vec![0.0; m * n];
        for (group, rows) in offsets.windows(2).enumerate() {
            let sums = product(&a.host[rows[0] * k..], &b.host[group * k * n..], [rows[1] - rows[0], n, k]);
            wanted[rows[0] * n..].iter_mut().zip(sums).for_each(|(wanted, sum)| *wanted = (sum + group as i32) as f32);
        }
        assert_same(&c.to_vec(&stream)?, &wanted, offsets);
    }
    Ok(())
}

fn offsets_are_read_at_each_replay_and_checked() -> Outcome {
    let stream = stream();
    // A row of the first group must not meet the second's matrix.
    let b = Batch::<bf16>::from_fn(&stream, [2, 16, 8], |[group, _, _]| group.eq(0).select(1.0, f32::INFINITY))?;
    let (a, mut c) = (Matrix::full(&stream, [4, 16], bf16::ONE)?, Matrix::<f32>::zeros(&stream, 4, 8)?);
    let mut offsets = Buffer::<i64>::zeros(&stream, 3)?;
    let (graph, status) =
        stream.capture(|| tile::grouped_gemm(&stream, &offsets, &a, &b, (), &mut c, |sum, _, ()| sum))?;
    for (given, wanted) in [
        ([0, 1, 3], Some([16.0, f32::INFINITY, f32::INFINITY, 0.0])),
        ([0, i64::MAX, -4], None),
        ([0, 4, 4], Some([16.0; 4])),
    ] {
        ops::copy(&stream, &Buffer::from_slice(&stream, &given)?, &mut offsets)?;
        graph.replay(&stream)?;
        match wanted {
            Some(wanted) => assert_eq!((status.check(&stream)?, c.col(7)?.to_vec(&stream)?), ((), wanted.into())),
            None => assert_refused(status.check(&stream), &["grouped_gemm", "offset at [1]", "0..=4"]),
        }
    }
    Ok(())
}
