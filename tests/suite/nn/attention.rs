//! Attention, against plain loops in `f64`.

use crate::{
    fixtures::random_layouts::{Layout, Placed, padded},
    tile::{all_instructions, stream},
};
use cuda_safe::{
    Array, Buffer, Matrix, Stream, bf16, f16,
    nn::{self, Attention, AttentionElement},
    ops::{self, Table},
    tile::Instructions,
};
use cuda_safe_tests::{Outcome, Random, assert_refused, double, on_both, on_gpu, streams};

on_both!(
    a_loop_keeps_the_fault_of_any_iteration,
    small_cases_agree_with_plain_loops,
    one_graph_serves_every_length_and_reports_bad_ones,
    huge_scores_and_masks_give_no_nan,
    shapes_that_disagree_are_named,
    hidden_values_that_are_not_finite_reach_no_query,
);
on_gpu!(
    long_prompts_agree,
    wide_heads_agree,
    odd_heads_and_f32_agree,
    decoding_agrees,
    pages_and_closures_agree,
    seeded_cases_agree,
    other_seeded_cases_agree,
    threads_get_the_same_bits,
);

#[derive(Clone, Copy, Debug)]
struct Case {
    /// Batch, heads, groups, queries and keys.
    sizes: [usize; 5],
    widths: [usize; 2],
    is_causal: bool,
    window: Option<usize>,
    has_lengths: bool,
    page: Option<usize>,
    has_bias: bool,
    layout: Layout,
}

const PLAIN: Case = Case {
    sizes: [2, 4, 2, 20, 40],
    widths: [16; 2],
    is_causal: false,
    window: None,
    has_lengths: false,
    page: None,
    has_bias: false,
    layout: Layout::Dense,
};

/// What lies round the elements is NaN.
fn placed<T: AttentionElement>(
    stream: &Stream,
    shape: [usize; 4],
    values: &[f32],
    layout: Layout,
) -> Outcome<Placed<T>> {
    let nan = |_: &mut Random| cuda_safe::bytemuck::pod_read_unaligned(&[255; 4][..size_of::<T>()]);
    let mut placed = Placed::new(stream, padded(&shape), layout, &mut Random(values.len() as u64), nan)?;
    ops::map(
        stream,
        Buffer::from_slice(stream, values)?.as_slice().reshape(shape)?,
        placed.view_mut().reshape(shape)?,
        |x| x,
    )?;
    Ok(placed)
}

fn check<T: AttentionElement>(case: Case, instructions: &[Instructions]) -> Outcome {
    let (Case { sizes: [batch, heads, groups, len, keys], widths, layout, .. }, stream, random) =
        (case, &stream(), &mut Random(50));
    let lengths =
        Vec::from_iter((0..batch).map(|b| if case.has_lengths && b != 1 { random.below(keys + 1) } else { keys }));
    let (page, pages) = case.page.map_or((keys, 1), |page| (page, keys / page));
    // Pages are used backwards. The values are exact in every type.
    let home = |b: usize, j: usize| if case.page.is_some() { batch * pages - 1 - (b * pages + j / page) } else { b };
    let row = |b: usize, g: usize, j: usize| (home(b, j) * groups + g) * page + j % page;
    let mut value = || (random.below(33) as f32 - 16.0) / 8.0;
    let q = Vec::from_iter((0..batch * heads * len * widths[0]).map(|_| value()));
    let [k, v] = widths.map(|width| {
        let mut all = vec![f32::NAN; batch * groups * keys * width];
        for (b, g) in (0..batch * groups).map(|at| (at / groups, at % groups)) {
            (0..lengths[b]).for_each(|j| all[row(b, g, j) * width..][..width].fill_with(&mut value));
        }
        all
    });

    let (mut wanted, mut wanted_sums) = (Vec::new(), Vec::new());
    for (at, q) in q.chunks(widths[0]).enumerate() {
        let (b, head) = (at / len / heads, at / len % heads);
        let (position, g) = ((lengths[b] + at % len) as i64 - len as i64, head / (heads / groups));
        let is_seen = |&j: &usize| {
            (!case.is_causal || j as i64 <= position)
                && case.window.is_none_or(|size| position.abs_diff(j as i64) < size as u64)
        };
        let weights = Vec::from_iter((0..lengths[b]).filter(is_seen).map(|j| {
            let dot: f32 = q.iter().zip(&k[row(b, g, j) * widths[0]..]).map(|(q, k)| q * k).sum();
            let bias = if case.has_bias { (j as i64 - position) as f64 * head as f64 / 256.0 + b as f64 } else { 0.0 };
            (row(b, g, j), (f64::from(dot) / (widths[0] as f64).sqrt() + bias).exp())
        }));
        let (total, mut sums) = (weights.iter().map(|pair| pair.1).sum::<f64>(), vec![0.0; widths[1]]);
        for (row, weight) in weights {
            sums.iter_mut().zip(&v[row * widths[1]..]).for_each(|(sum, &v)| *sum += weight / total * f64::from(v));
        }
        wanted.extend(sums);
        wanted_sums.push(total.ln());
    }

    let shapes = [
        [batch, heads, len, widths[0]],
        [batch * pages, groups, page, widths[0]],
        [batch * pages, groups, page, widths[1]],
    ];
    let operands = [&q, &k, &v]
        .into_iter()
        .zip(shapes)
        .map(|(values, shape)| placed::<T>(stream, shape, values, layout))
        .collect::<Outcome<Vec<_>>>()?;
    let [q, k, v] = [0, 1, 2].map(|which| operands[which].view().reshape(shapes[which]).unwrap());
    let entry = |at: usize| {
        if at % pages * page < lengths[at / pages] { home(at / pages, at % pages * page) as u32 } else { u32::MAX }
    };
    let table = Matrix::from_row_major(stream, batch, pages, &Vec::from_iter((0..batch * pages).map(entry)))?;
    let lengths = Buffer::from_slice(stream, &Vec::from_iter(lengths.iter().map(|&length| length as u32)))?;
    let slopes = Buffer::from_slice(stream, &Vec::from_iter((0..heads).map(|head| head as f32 / 256.0)))?;
    for &instructions in instructions {
        let shape = [batch, heads, len, widths[1]];
        let (mut out, mut sums) = (
            placed::<T>(stream, shape, &vec![9.0; wanted.len()], layout)?,
            Array::zeros_with_shape(stream, [batch, heads, len])?,
        );
        let mut options = Attention::new().instructions(instructions).log_sums(&mut sums);
        options = if case.is_causal { options.causal() } else { options };
        options = if let Some(size) = case.window { options.window(size) } else { options };
        options = if case.has_lengths { options.lengths(&lengths) } else { options };
        options = if case.page.is_some() { options.pages(&table) } else { options };
        let view = out.view_mut().reshape(shape)?;
        let status = match case.has_bias {
            true => nn::attention_with(
                stream,
                options,
                (q, k, v),
                Table(&slopes),
                view,
                |score, [b, head, i, j], slopes| {
                    score + (j - i).cast::<f32>() * slopes.clamped([head]) + b.cast::<f32>()
                },
            ),
            false => nn::attention(stream, options, (q, k, v), view),
        };
        status
            .and_then(|status| status.check(stream))
            .map_err(|error| format!("{case:?}, {instructions:?}: {error}"))?;
        let mut found = Array::<f32, 4>::zeros_with_shape(stream, shape)?;
        ops::map(stream, out.view().reshape(shape)?, &mut found, |x| x)?;
        let tolerance = match std::any::type_name::<T>() {
            "f32" => 2e-5,
            name if name.ends_with("bf16") => 1.2e-2,
            _ => 1.5e-3,
        };
        for (found, wanted, tolerance) in
            [(found.to_vec(stream)?, &wanted, tolerance), (sums.to_vec(stream)?, &wanted_sums, 1e-4)]
        {
            for (at, (found, &wanted)) in found.into_iter().map(f64::from).zip(wanted).enumerate() {
                assert!(
                    found == wanted || (found - wanted).abs() < tolerance,
                    "{case:?}, {instructions:?}: {found} at {at} should be {wanted}"
                );
            }
        }
    }
    Ok(())
}

fn small_cases_agree_with_plain_loops() -> Outcome {
    let best = &all_instructions()[..1];
    check::<f32>(Case { widths: [5, 9], window: Some(7), has_bias: true, layout: Layout::Wild, ..PLAIN }, best)?;
    check::<f16>(Case { sizes: [3, 3, 1, 1, 384], has_lengths: true, page: Some(48), ..PLAIN }, best)?;
    check::<bf16>(Case { sizes: [1, 2, 2, 70, 30], is_causal: true, ..PLAIN }, best)?;
    [[0, 2, 1, 3, 3], [1, 2, 1, 0, 3], [1, 2, 1, 3, 0]]
        .into_iter()
        .try_for_each(|sizes| check::<f32>(Case { sizes, ..PLAIN }, best))
}

fn long_prompts_agree() -> Outcome {
    let long = Case { sizes: [2, 2, 1, 700, 900], widths: [128; 2], ..PLAIN };
    check::<bf16>(long, &all_instructions()[..1])?;
    check::<f16>(Case { is_causal: true, has_lengths: true, ..long }, &all_instructions()[..2])
}

fn wide_heads_agree() -> Outcome {
    let wide = Case { sizes: [2, 2, 2, 200, 300], widths: [256; 2], is_causal: true, has_lengths: true, ..PLAIN };
    check::<bf16>(wide, all_instructions())
}

fn odd_heads_and_f32_agree() -> Outcome {
    let odd = Case { sizes: [2, 6, 2, 150, 150], widths: [192, 80], window: Some(70), ..PLAIN };
    check::<f16>(odd, &all_instructions()[..2])?;
    check::<f32>(Case { widths: [256; 2], has_lengths: true, ..odd }, &all_instructions()[..1])
}

fn decoding_agrees() -> Outcome {
    let one = Case { sizes: [3, 8, 2, 1, 20_000], widths: [64; 2], is_causal: true, has_lengths: true, ..PLAIN };
    check::<bf16>(one, all_instructions())?;
    check::<f16>(
        Case { sizes: [2, 7, 1, 3, 1500], widths: [128; 2], window: Some(600), ..one },
        &all_instructions()[..2],
    )
}

fn pages_and_closures_agree() -> Outcome {
    let paged = Case {
        sizes: [3, 4, 2, 1, 1024],
        widths: [128; 2],
        has_lengths: true,
        page: Some(16),
        has_bias: true,
        ..PLAIN
    };
    check::<bf16>(paged, &all_instructions()[..2])?;
    check::<f16>(
        Case { sizes: [2, 2, 2, 260, 768], page: Some(256), is_causal: true, ..paged },
        &all_instructions()[..1],
    )
}

fn seeded(first: u64) -> Outcome {
    let count: u64 = std::env::var("CUDA_SAFE_TEST_CASES").map_or(4, |text| text.trim().parse().unwrap());
    (0..count).try_for_each(|turn| {
        let random = &mut Random(first + 2 * turn);
        let (groups, page) = (1 + random.below(2), random.pick(&[None, None, Some(1), Some(24), Some(64)]));
        let keys = (1 + random.below(500)).next_multiple_of(page.unwrap_or(1));
        let case = Case {
            sizes: [
                1 + random.below(3),
                groups * random.pick(&[1, 3, 4]),
                groups,
                random.pick(&[1, 2, 9, 40, 130]),
                keys,
            ],
            widths: [(); 2].map(|()| random.pick(&[1, 24, 64, 64, 100])),
            is_causal: random.below(2) == 0,
            window: random.pick(&[None, None, Some(0), Some(1), Some(100)]),
            has_lengths: random.below(2) == 0,
            has_bias: random.below(3) == 0,
            layout: random.pick(&[Layout::Dense, Layout::Dense, Layout::Backwards, Layout::Wild]),
            page,
        };
        check::<f16>(case, &[random.pick(&[Instructions::Wgmma, Instructions::Wgmma, Instructions::MmaSync])])
    })
}

fn seeded_cases_agree() -> Outcome {
    seeded(0)
}

fn other_seeded_cases_agree() -> Outcome {
    seeded(1)
}

/// All scores are equal, and the value at a position is that position.
fn counting(stream: &Stream, shape: [usize; 4]) -> Outcome<[Array<f32, 4>; 2]> {
    let new = |step: f32| {
        Array::from_fn(stream, shape, |[page, _, j, _]| (page * shape[2] as i64 + j).cast::<f32>() * step + 1.0)
    };
    Ok([new(0.0)?, new(1.0)?])
}

fn one_graph_serves_every_length_and_reports_bad_ones() -> Outcome {
    let stream = &stream();
    let ([k, v], q) = (counting(stream, [4, 1, 128, 1])?, Array::full(stream, [2, 1, 1, 1], 1.0f32)?);
    let (mut lengths, mut table) = (Buffer::<u32>::zeros(stream, 2)?, Buffer::<u32>::zeros(stream, 4)?);
    let mut out = Array::<f32, 4>::zeros_with_shape(stream, [2, 1, 1, 1])?;
    let (graph, status) = stream.capture(|| {
        let table = table.as_slice().reshape([2, 2])?;
        nn::attention(stream, Attention::new().lengths(&lengths).pages(table), (&q, &k, &v), &mut out)
    })?;
    let cases: [(_, _, _, &[&str]); 5] = [
        ([256, 1], [0, 1, 3, 99], [128.5, 385.0], &[]),
        ([0, 257], [9, 9, 0, 1], [0.0, 0.0], &["sequence 1", "256 keys"]),
        ([u32::MAX, 3], [0, 1, 0, 1], [0.0, 2.0], &["sequence 0", "length"]),
        ([3, 1], [0, 0, 4, 0], [2.0, 0.0], &["sequence 1", "0..4"]),
        ([129, 0], [0, 1, 7, 7], [65.0, 0.0], &[]),
    ];
    for (new_lengths, pages, wanted, complaint) in cases {
        ops::copy(stream, &Buffer::from_slice(stream, &new_lengths)?, &mut lengths)?;
        ops::copy(stream, &Buffer::from_slice(stream, &pages)?, &mut table)?;
        graph.replay(stream)?;
        let found = out.to_vec(stream)?;
        assert!(
            found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() <= 1e-6 * wanted),
            "{found:?} for {new_lengths:?}"
        );
        if complaint.is_empty() { status.check(stream)? } else { assert_refused(status.check(stream), complaint) }
    }
    Ok(())
}

fn huge_scores_and_masks_give_no_nan() -> Outcome {
    let stream = &stream();
    let ([k, v], q) = (counting(stream, [1, 1, 512, 1])?, Array::full(stream, [1; 4], 1.234_567e30_f32)?);
    let mut out = Array::<f32, 4>::zeros_with_shape(stream, [1; 4])?;
    for scale in [0.3, -0.3, 0.0, 1e-30] {
        _ = nn::attention(stream, Attention::new().scale(scale), (&q, &k, &v), &mut out)?;
        assert_eq!(out.to_vec(stream)?, [256.5], "{scale}");
    }
    for (mask, first_seen, wanted) in [(-1e30, 511, 512.0), (f32::MIN, 512, 256.5), (f32::NEG_INFINITY, 512, 0.0)] {
        _ = nn::attention_with(stream, Attention::new(), (&q, &k, &v), (), &mut out, |score, [.., j], ()| {
            j.ge(first_seen).select(score, mask)
        })?;
        assert_eq!(out.to_vec(stream)?, [wanted], "{mask}");
    }
    let infinite = Array::full(stream, k.shape(), f32::INFINITY)?;
    _ = nn::attention_with(stream, Attention::new(), (&q, &k, &infinite), (), &mut out, |score, _, ()| {
        score - f32::INFINITY
    })?;
    assert_eq!(out.to_vec(stream)?, [0.0]);
    Ok(())
}

/// All scores are equal and all other values are 1, so a query gives 1 unless it sees a bad value in that column.
fn check_hidden<T: AttentionElement>(
    [len, keys, width]: [usize; 3],
    mask: &str,
    instructions: Instructions,
) -> Outcome {
    let stream = &stream();
    let bad = [(keys - 1, 0, f32::NAN), (keys - 9, 1, f32::INFINITY), (keys - 20, 2, f32::NEG_INFINITY)];
    let mut values = vec![1.0; keys * width];
    bad.iter().for_each(|&(key, col, value)| values[key * width + col] = value);
    let shape = |rows| [1, 1, rows, width];
    let (q, k) = (Array::<T, 4>::zeros_with_shape(stream, shape(len))?, Array::zeros_with_shape(stream, shape(keys))?);
    let (mut v, mut out) =
        (Array::zeros_with_shape(stream, shape(keys))?, Array::zeros_with_shape(stream, shape(len))?);
    ops::map(stream, &Array::from_slice(stream, shape(keys), &values)?, &mut v, |x| x)?;
    let (options, qkv) = (Attention::new().instructions(instructions), (&q, &k, &v));
    _ = match mask {
        "causal" => nn::attention(stream, options.causal(), qkv, &mut out),
        "window" => nn::attention(stream, options.window(3), qkv, &mut out),
        _ => nn::attention_with(stream, options, qkv, (), &mut out, |score, [.., i, j], ()| {
            ((i ^ j) & 1).eq(0).select(score, f32::NEG_INFINITY)
        }),
    }?;
    for (at, found) in ops::map_new(stream, &out, |x| x)?.to_vec(stream)?.into_iter().enumerate() {
        let (i, col) = (keys - len + at / width, at % width);
        let sees = |j: usize| match mask {
            "causal" => j <= i,
            "window" => i.abs_diff(j) < 3,
            _ => i % 2 == j % 2,
        };
        let is_bad = bad.iter().any(|&(key, own, _)| own == col && sees(key));
        assert!(if is_bad { !found.is_finite() } else { (found - 1.0).abs() < 1e-6 }, "{mask}: {found} at {i}, {col}");
    }
    Ok(())
}

fn hidden_values_that_are_not_finite_reach_no_query() -> Outcome {
    let best = all_instructions()[0];
    check_hidden::<f32>([24, 30, 4], "causal", best)?;
    check_hidden::<f16>([1, 300, 16], "window", best)?;
    check_hidden::<bf16>([40, 40, 16], "closure", best)?;
    if !double::is_loaded() {
        check_hidden::<f16>([300, 300, 128], "causal", best)?;
        check_hidden::<bf16>([200, 333, 256], "closure", best)?;
        check_hidden::<f16>([130, 130, 64], "window", Instructions::MmaSync)?;
    }
    Ok(())
}

fn shapes_that_disagree_are_named() -> Outcome {
    let stream = &stream();
    let (three, mut sums) = (Buffer::<u32>::zeros(stream, 3)?, Array::zeros_with_shape(stream, [2, 4, 6])?);
    let (q, k) = ([2, 4, 5, 8], [2, 2, 7, 8]);
    let table = Matrix::<u32>::zeros(stream, 3, 1)?;
    let cases: [(_, _, &[&str]); 9] = [
        ([q, [2, 2, 7, 9], k, q], Attention::new(), &["2x2x7x8", "2x2x7x9"]),
        ([q, [3, 2, 7, 8], k, q], Attention::new(), &["2x4x5x8", "3x2x7x8"]),
        ([q, k, [2, 2, 6, 8], q], Attention::new(), &["2x2x6x8"]),
        ([q, [2, 3, 7, 8], [2, 3, 7, 8], q], Attention::new(), &["4 heads", "3"]),
        ([q, k, k, [2, 4, 5, 9]], Attention::new(), &["output", "2x4x5x9"]),
        ([[1, 1, 1, 257]; 4], Attention::new(), &["256", "257"]),
        ([q, k, k, q], Attention::new().lengths(&three), &["2 sequences", "3 lengths"]),
        ([q, k, k, q], Attention::new().pages(&table), &["3 rows of pages"]),
        ([q, k, k, q], Attention::new().log_sums(&mut sums), &["2x4x5", "2x4x6"]),
    ];
    for (shapes, options, words) in cases {
        let [q, k, v, mut out] = shapes.map(|shape| Array::<f16, 4>::zeros_with_shape(stream, shape).unwrap());
        assert_refused(nn::attention(stream, options, (&q, &k, &v), &mut out), words);
    }
    let [q, k, v, mut out, mut count] =
        [(); 5].map(|()| Array::<f32, 4>::zeros_with_shape(stream, [1, 1, 4, 8]).unwrap());
    let counting =
        nn::attention_with(stream, Attention::new(), (&q, &k, &v), ops::Atomic(&mut count), &mut out, |score, _, _| {
            score
        });
    assert_refused(counting, &["attention", "`Table`s and device scalars"]);
    assert!(!double::is_loaded() || double::calls("cuLaunchKernel") == 0);
    Ok(())
}

fn threads_get_the_same_bits() -> Outcome {
    let all: [Stream; 4] = streams();
    let wave = |shape| {
        Array::<bf16, 4>::from_fn(&all[0], shape, |[b, h, i, j]| (b + 3 * h + 7 * i + i * j).cast::<f32>().sin())
    };
    let (q, cache) = (wave([4, 8, 1, 64])?, wave([4, 2, 50_000, 64])?);
    let run = |stream: &Stream| {
        let mut out = Array::zeros_with_shape(stream, q.shape())?;
        (0..20).try_for_each(|_| nn::attention(stream, Attention::new(), (&q, &cache, &cache), &mut out).map(drop))?;
        out.to_vec(stream)
    };
    let results = std::thread::scope(|scope| {
        all.each_ref().map(|stream| scope.spawn(|| run(stream))).map(|thread| thread.join().unwrap())
    });
    let wanted = run(&all[0])?;
    assert!(wanted.iter().any(|x| x.to_f32().abs() > 0.1));
    for found in results {
        assert!(found? == wanted);
    }
    Ok(())
}

fn a_loop_keeps_the_fault_of_any_iteration() -> Outcome {
    let (stream, shape) = (crate::tile::stream(), [1, 1, 1, 16]);
    let (x, mut out) = (Array::<f32, 4>::zeros_with_shape(&stream, shape)?, Array::zeros_with_shape(&stream, shape)?);
    let (mut lengths, mut goes_on) =
        (Buffer::from_slice(&stream, &[2u32])?, cuda_safe::Scalar::new(&stream, true.into())?);
    let mut status = None;
    stream.repeat_while(&mut goes_on, 2, |_| {
        status = Some(nn::attention(&stream, Attention::new().lengths(lengths.slice(..1)?), (&x, &x, &x), &mut out)?);
        cuda_safe::ops::fill(&stream, 1, &mut lengths)
    })?;
    assert_refused(status.unwrap().check(&stream), &["sequence 0", "length"]);
    Ok(())
}
