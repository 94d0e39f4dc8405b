//! Random numbers: the bits, their order, and their distributions.

use crate::fixtures::random_layouts::{Layout::*, Placed, assert_same, padded};
use cuda_safe::{
    Buffer, bf16,
    ops::{self, Grid, Sum},
    random::{self, Generator},
};
use cuda_safe_tests::{Outcome, Random, assert_refused, on_both, stream, streams};

on_both!(
    the_bits_are_those_of_philox,
    values_depend_on_the_seed_and_the_position_alone,
    each_replay_draws_new_numbers,
    the_distributions_pass_their_tests,
    ranges_reach_their_ends_and_no_further
);

fn philox(mut x: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (first, second) = (u64::from(x[0]) * 0xd251_1f53, u64::from(x[2]) * 0xcd9e_8d57);
        x = [(second >> 32) as u32 ^ x[1] ^ key[0], second as u32, (first >> 32) as u32 ^ x[3] ^ key[1], first as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    x
}

fn the_bits_are_those_of_philox() -> Outcome {
    // The known answers that are published with Random123.
    let zeros = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
    assert_eq!(philox([0; 4], [0; 2]), zeros);
    assert_eq!(philox([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    let pi = philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]);
    assert_eq!(pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);

    let stream = stream();
    let first = ops::map_new(&stream, (Grid([4]), &mut Generator::new(&stream, 0)?), |(_, r)| r.bits::<u32>())?;
    assert_eq!(first.to_vec(&stream)?, zeros);

    let (mut generator, key, start) = (Generator::new(&stream, 7 << 32 | 5)?, [5, 7], (1u64 << 32) - 2);
    generator.set_position(&stream, 4 * start)?;
    let (mut a, mut b) = (Buffer::<u32>::zeros(&stream, 18)?, Buffer::<u64>::zeros(&stream, 18)?);
    ops::map(&stream, &mut generator, (&mut a, &mut b), |r| (r.bits(), r.bits()))?;
    let block = |e: usize, draw, part| {
        let group = start + e as u64 / 4;
        philox([group as u32, (group >> 32) as u32, draw, part], key)
    };
    let wide = |e: usize| cuda_safe::bytemuck::cast::<_, [u64; 2]>(block(e, 1, 1 + e as u32 / 2 % 2))[e % 2];
    assert_eq!(a.to_vec(&stream)?, (0..18).map(|e| block(e, 0, 0)[e % 4]).collect::<Vec<_>>());
    assert_eq!(b.to_vec(&stream)?, (0..18).map(wide).collect::<Vec<_>>());
    assert_eq!(generator.position(&stream)?, 4 * start + 20);
    assert_refused(generator.set_position(&stream, 6), &["Generator::set_position", "multiple of 4"]);
    Ok(())
}

fn values_depend_on_the_seed_and_the_position_alone() -> Outcome {
    let ([stream, other], random) = (streams(), &mut Random(17));
    let (shape, len) = (padded(&[3, 20, 24]), 1440);
    let mut flat = Buffer::<f32>::zeros(&stream, len)?;
    let mut generator = Generator::new(&stream, 1)?;
    random::normal(&stream, &mut generator, flat.slice_mut(..1000)?)?;
    random::normal(&other, &mut generator, flat.slice_mut(1000..)?)?;
    let wanted = flat.to_vec(&stream)?;
    for layout in [Dense, Backwards, Wild] {
        let mut x = Placed::new(&stream, shape, layout, random, |_| 0f32)?;
        random::normal(&stream, &mut Generator::new(&stream, 1)?, x.view_mut())?;
        assert_same(&x.after(&stream)?, &wanted, layout);
    }
    let inputs = (Grid([60, 24]), &mut Generator::new(&stream, 1)?);
    let sum = ops::reduce_to_host(&stream, Sum, inputs, |(_, r)| r.normal::<f32>().to_bits())?;
    assert_eq!(sum, wanted.iter().map(|x| x.to_bits()).fold(0, u32::wrapping_add));
    random::normal(&stream, &mut Generator::new(&stream, 2)?, &mut flat)?;
    assert!(flat.to_vec(&stream)?.iter().zip(&wanted).all(|(a, b)| a != b));
    Ok(())
}

fn each_replay_draws_new_numbers() -> Outcome {
    let stream = stream();
    let (mut generator, mut x, mut all) =
        (Generator::new(&stream, 3)?, Buffer::<f64>::zeros(&stream, 8)?, Buffer::zeros(&stream, 24)?);
    let (graph, ()) = stream.capture(|| random::uniform(&stream, &mut generator, &mut x))?;
    let mut drawn = Vec::new();
    for _ in 0..3 {
        graph.replay(&stream)?;
        drawn.extend(x.to_vec(&stream)?);
    }
    random::uniform(&stream, &mut Generator::new(&stream, 3)?, &mut all)?;
    assert_eq!((drawn, generator.position(&stream)?), (all.to_vec(&stream)?, 24));
    Ok(())
}

/// Asserts that the values are uniform on 0..1, by Kolmogorov's test, and that neighbours are not correlated.
fn assert_uniform(mut values: Vec<f64>, name: &str) {
    let n = values.len() as f64;
    for lag in 1..=4 {
        let correlation = values.iter().zip(&values[lag..]).map(|(a, b)| 12.0 * (a - 0.5) * (b - 0.5)).sum::<f64>() / n;
        assert!(correlation.abs() * n.sqrt() < 4.0, "{name} has the correlation {correlation} at lag {lag}");
    }
    values.sort_by(f64::total_cmp);
    let distance = values.iter().zip(0..).map(|(x, rank)| (x - (f64::from(rank) + 0.5) / n).abs()).fold(0.0, f64::max);
    assert!(distance * n.sqrt() < 1.95 && values[0] >= 0.0 && values[values.len() - 1] < 1.0, "{name}: {distance}");
}

fn the_distributions_pass_their_tests() -> Outcome {
    let (stream, len) = (stream(), 1 << 18);
    let mut generator = Generator::new(&stream, 4)?;
    let mut outputs = [(); 6].map(|()| Buffer::<f64>::zeros(&stream, len).unwrap());
    ops::map(&stream, &mut generator, outputs.each_mut(), |r| {
        let normals = [r.normal::<f32>().cast::<f64>(), r.normal::<f64>()];
        // A normal number's distribution function is uniform, and so is that of the two draws' scaled sum.
        let [a, b, both] =
            [normals[0], normals[1], (normals[0] + normals[1]) / 2f64.sqrt()].map(|x| 0.5 * (-x / 2f64.sqrt()).erfc());
        // Two thirds of the type's values, which a plain remainder would not cover evenly.
        let wide = r.between::<u64>(0, u64::MAX / 3 * 2).cast::<f64>() / (u64::MAX / 3 * 2) as f64;
        [r.uniform::<f32>().cast(), r.uniform(), a, b, both, wide]
    })?;
    for (output, name) in outputs.iter().zip(["f32", "f64", "normal f32", "normal f64", "two normals", "integers"]) {
        assert_uniform(output.to_vec(&stream)?, name);
    }

    let mut dice = Buffer::<i8>::zeros(&stream, 60_000)?;
    random::integers(&stream, &mut generator, -2..=3, &mut dice)?;
    let dice = dice.to_vec(&stream)?;
    let deviation = |face| (dice.iter().filter(|&&x| x == face).count() as f64 - 1e4).powi(2) / 1e4;
    // Pearson's statistic, with five degrees of freedom, is above this once in a thousand.
    assert!((-2..=3).map(deviation).sum::<f64>() < 20.5);
    Ok(())
}

fn ranges_reach_their_ends_and_no_further() -> Outcome {
    let stream = stream();
    let mut generator = Generator::new(&stream, 5)?;
    macro_rules! check {
        ($($type:ty: $range:expr => $ends:expr),*) => {$(
            let mut x = Buffer::<$type>::zeros(&stream, 8000)?;
            random::integers(&stream, &mut generator, $range, &mut x)?;
            let x = x.to_vec(&stream)?;
            assert_eq!([*x.iter().min().unwrap(), *x.iter().max().unwrap()], $ends);
        )*};
    }
    check!(u8: .. => [0, 255], i8: .. => [-128, 127], i32: 7..8 => [7, 7], u64: u64::MAX - 2.. => [u64::MAX - 2, u64::MAX]);
    check!(i64: ..i64::MIN + 3 => [i64::MIN, i64::MIN + 2]);
    let mut any = Buffer::<i64>::zeros(&stream, 100)?;
    random::integers(&stream, &mut generator, .., &mut any)?;
    assert!([-1, 1].iter().all(|sign| any.to_vec(&stream).unwrap().iter().any(|x| sign * (x / 2) > 1 << 60)));
    assert_refused(random::integers(&stream, &mut generator, 3..3, &mut any), &["random::integers", "3..3", "empty"]);

    let mut halves = Buffer::<bf16>::zeros(&stream, 8000)?;
    random::uniform(&stream, &mut generator, &mut halves)?;
    assert_eq!(halves.to_vec(&stream)?.iter().map(|x| x.to_f32()).fold(0.0, f32::max), 255.0 / 256.0);
    Ok(())
}
