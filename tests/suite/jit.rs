//! What a fused call compiles, costs and refuses, and how it lives with graphs and threads.

use cuda_safe::{
    Array, Buffer, Device, Error, Matrix, Scalar, Stream, bf16, c64,
    expr::{self, Local},
    ops::{
        self, ArgMax, Atomic, Broadcast, Checked, Custom, Discard, Grid, InPlace, Index, List, Sum, Table, Variance,
    },
    random::{self, Generator},
    tile::{self, Instructions, Tiling},
};
use cuda_safe_tests::{
    Outcome, assert_refused, double, harness, heap, on_both, on_double, on_gpu_alone, stream, streams,
};
use std::thread;

on_both!(
    a_graph_takes_a_new_expression,
    threads_share_kernels_and_inputs,
    a_call_may_be_made_inside_a_closure,
    bad_calls_are_refused_by_name
);
on_double!(
    a_repeated_call_neither_compiles_nor_allocates,
    the_cache_is_bounded_and_a_graph_keeps_its_kernels,
    every_operand_is_ordered_between_streams,
    a_server_compiles_few_kernels_and_none_after_its_start
);
on_gpu_alone!(kernels_that_were_compiled_ahead_give_right_results);

fn a_graph_takes_a_new_expression() -> Outcome {
    let [stream, other] = streams();
    let (mut x, mut gain) = (Buffer::from_slice(&stream, &vec![1i32; 70_000])?, Scalar::new(&stream, 2)?);
    let (graph, total) = stream.capture(|| {
        assert_refused(ops::reduce_to_host(&stream, Sum, &x, |x| x), &["reduce_to_host", "`reduce`"]);
        ops::map(&stream, (InPlace, &gain), &mut x, |(x, gain)| (x * gain) ^ 0)?;
        let sums = ops::scan_new(&stream, Sum, 0, &x, |x| x.cast::<i64>().abs())?;
        ops::reduce_new::<i64, 0, _, 1, _, _, _>(&stream, Sum, .., &sums, |x| x)
    })?;
    graph.replay(&other)?;
    gain.copy_from_host(&stream, &[5])?;
    graph.replay(&stream)?;
    assert_eq!(total.to_host(&other)?, 10 * 70_000 * 70_001 / 2);
    Ok(())
}

fn threads_share_kernels_and_inputs() -> Outcome {
    let shared = Buffer::<u32>::from_fn(&stream(), 1000, |i| i.cast())?;
    let work = |thread: u32| -> Outcome {
        let stream = stream();
        for round in 0..20 {
            let y = ops::map_new(&stream, &shared, |x| {
                if thread.is_multiple_of(2) { x * thread + round } else { round + thread * x }
            })?;
            assert_eq!(ops::reduce_to_host(&stream, Sum, &y, |y| y)?, 499_500 * thread + 1000 * round);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    if double::is_loaded() {
        assert_eq!(double::calls("nvrtcCompileProgram"), 4);
    }
    Ok(())
}

fn a_call_may_be_made_inside_a_closure() -> Outcome {
    let stream = stream();
    let x = Buffer::from_slice(&stream, &[1.0f32, 3.0])?;
    let shares = ops::map_new(&stream, &x, |value| value / ops::reduce_to_host(&stream, Sum, &x, |x| x).unwrap())?;
    assert_eq!(shares.to_vec(&stream)?, [0.25, 0.75]);
    let panicking = std::panic::AssertUnwindSafe(|| ops::map_new(&stream, &x, |x| x + None::<f32>.as_slice()[0]));
    assert!(std::panic::catch_unwind(panicking).is_err());
    assert_eq!(ops::map_new(&stream, &x, |x| x / 4.0)?.to_vec(&stream)?, [0.25, 0.75]);
    Ok(())
}

fn bad_calls_are_refused_by_name() -> Outcome {
    let stream = stream();
    let (x, row) = (Matrix::<f32>::zeros(&stream, 2, 3)?, Buffer::<f32>::zeros(&stream, 3)?);
    let (mut out, mut short) = (Matrix::full(&stream, [2, 3], 1.0f32)?, Buffer::<f32>::zeros(&stream, 2)?);
    assert_refused(
        ops::map(&stream, (&x, x.t()), &mut out, |(x, y)| x + y),
        &["map: input 1 is 3x2 but the output is 2x3"],
    );
    assert_refused(ops::map(&stream, ([&x, &x], &row), &mut out, |(_, y)| y), &["input 2", "broadcast([2, 3])"]);
    assert_refused(ops::map(&stream, Broadcast(&short), &mut out, |x| x), &["of length 2", "2x3", "Broadcast"]);
    assert_refused(ops::map(&stream, &x, (&mut out, &mut short), |x| (x, x)), &["output 1 is of length 2"]);
    assert_refused(ops::map(&stream, Index, &mut out, |[i]| i.cast()), &["the index has 1 axes", "2x3"]);
    assert_refused(ops::map(&stream, Grid([3, 2]), &mut out, |[i, _]| i.cast()), &["3x2", "2x3"]);
    assert_refused(ops::map(&stream, &x, &mut out, |x| x.line_sum()), &["map", "map_lines"]);
    assert_refused(ops::map_lines(&stream, 2, &x, &mut out, |x| x.line_sum()), &["map_lines", "no axis 2", "2x3"]);
    assert_refused(
        ops::map_lines(&stream, 1, &x, &mut out, |x| (0..9).fold(x, |x, _| x.line_sum())),
        &["9 reductions"],
    );
    assert_refused(ops::scan(&stream, Sum, usize::MAX, &x, &mut out, |x| x), &["scan", "no axis"]);
    assert_refused(ops::reduce(&stream, Sum, 0, &x, &mut short, |x| x), &["reduce", "of length 2", "2x3", "[0]"]);
    assert_refused(ops::reduce(&stream, Sum, [1, 1], &x, &mut short, |x| x), &["1 twice"]);
    assert_refused(ops::reduce(&stream, Sum, 0, Index::<1>, &mut short, |[i]| i.cast()), &["no input has a shape"]);
    assert_refused(
        ops::reduce_new::<f32, 0, _, 2, _, _, _>(&stream, Sum, 0, &x, |x| x),
        &["reduce_new", "1 or 2 axes"],
    );
    assert_refused(
        ops::reduce_to_host(&stream, Sum, Grid([usize::MAX, 2]), |[i, _]| i),
        &["reduce_to_host", "counted"],
    );
    assert_refused(ops::reduce_to_host(&stream, Sum, Grid([1 << 60]), |[i]| i), &["reduce_to_host", "blocks"]);
    assert_refused(
        ops::map_in_place(&stream, &mut out, |x| (0..100_000).fold(x, |x, _| x.sin())),
        &["map_in_place", "4096 steps"],
    );
    assert_refused(
        ops::map_in_place(&stream, &mut out, |x| (0..2049).fold(x, |x, _| x.constant(1.0))),
        &["2048 host numbers"],
    );
    assert_refused(ops::map(&stream, [&x; 128], &mut out, |x| x[0]), &["129 views"]);
    assert_eq!(out.to_vec(&stream)?, [1.0; 6]);

    // At the limit of steps.
    ops::map_in_place(&stream, &mut out, |x| (0..2047).fold(x, |x, _| x + 1.0))?;
    assert_eq!(out.to_vec(&stream)?, [2048.0; 6]);
    if let Ok(other) = Device::new(1) {
        let far = Buffer::<f32>::zeros(&other.new_stream()?, 1)?;
        let read = ops::map(&stream, (Index, Table(&far)), &mut short, |([i], far)| far.clamped([i]));
        assert!(matches!(read, Err(Error::WrongDevice { operation: "map", .. })));
    }
    Ok(())
}

fn a_repeated_call_neither_compiles_nor_allocates() -> Outcome {
    let stream = stream();
    let x = Buffer::from_slice(&stream, &vec![2.0f32; 100_000])?;
    let (mut y, mut total) = (Buffer::<f32>::zeros(&stream, 64)?, Scalar::<f32>::zero(&stream)?);
    let mut run = |gain: f32, start: usize, len: usize| -> Outcome {
        ops::map(&stream, (x.slice(start..start + len)?, InPlace), y.slice_mut(..len)?, |(x, y)| gain * x + y)?;
        Ok(ops::reduce(&stream, Sum, .., &x, &mut total, |x| x * gain)?)
    };
    run(1.0, 0, 64)?;
    let (compiled, events, allocations) =
        (double::calls("nvrtcCompileProgram"), double::calls("Event"), heap::allocations());
    (0..10).try_for_each(|round| run(round as f32, 4 * round, 64))?;
    assert_eq!(heap::allocations(), allocations);
    run(0.5, 0, 32)?;
    assert_eq!((double::calls("nvrtcCompileProgram"), double::calls("Event")), (compiled, events));
    assert_eq!((y.to_vec(&stream)?[31..33].to_vec(), total.to_host(&stream)?), (vec![93.0, 92.0], 100_000.0));
    Ok(())
}

fn the_cache_is_bounded_and_a_graph_keeps_its_kernels() -> Outcome {
    let stream = stream();
    let mut x = Buffer::from_slice(&stream, &[1.0f32])?;
    let (graph, ()) = stream.capture(|| ops::map_in_place(&stream, &mut x, |x| x + x))?;
    double::set("no_host_code", 1);
    let mut y = Buffer::<f32>::zeros(&stream, 1)?;
    let mut run = |bits: u32| {
        ops::map_in_place(&stream, &mut y, |y| {
            (0..11).fold(y, |y, bit| if bits >> bit & 1 == 0 { -y } else { y.abs() })
        })
    };
    for bits in 1..1200 {
        run(0)?;
        run(bits)?;
    }
    // The kernel that stays in use is not evicted, and one that was is compiled again.
    let compiled = double::calls("nvrtcCompileProgram");
    assert!(compiled <= 1203, "{compiled}");
    run(1)?;
    assert_eq!(double::calls("nvrtcCompileProgram"), compiled + 1);
    stream.device().trim()?;
    assert_eq!(double::calls("cuModuleLoad") - double::calls("cuModuleUnload"), 513);
    graph.replay(&stream)?;
    assert_eq!(x.to_vec(&stream)?, [2.0]);
    Ok(())
}

/// The fused calls of a language model's layer, for a prompt of `n` tokens. It gives the first row's best key.
fn serve(stream: &Stream, embedding: &Matrix<bf16>, n: usize) -> cuda_safe::Result<Buffer<u32>> {
    let tokens = Buffer::<u32>::from_fn(stream, n, |i| i.cast())?;
    let (x, ()) = ops::gather_new(stream, ops::Wrap, 0, embedding, &tokens)?;
    let normed = ops::map_lines_new(stream, 1, &x, |x| (x * ((x * x).line_mean() + 1e-5).rsqrt()).cast::<bf16>())?;
    ops::map_new(stream, normed.as_view().split(1, 1024)?, |(gate, up)| (gate.swish() * up).cast::<bf16>())?;
    let mut scores = Array::<bf16, 3>::uninitialized_with_shape(stream, [8, n, n])?;
    ops::map_lines(stream, 2, Index, &mut scores, |[_, query, key]| {
        let weight = key.ge(query + n as i64 / 2).select(1.0f32, 0.5);
        weight / weight.line_sum()
    })?;
    let mut best = Buffer::zeros(stream, 1)?;
    ops::reduce(stream, ArgMax, 1, scores.as_view().matrix(0)?.block(..1, ..)?, &mut best, |score| score).map(|()| best)
}

fn a_server_compiles_few_kernels_and_none_after_its_start() -> Outcome {
    let stream = stream();
    let (embedding, device) = (Matrix::<bf16>::zeros(&stream, 10, 2048)?, stream.device());
    double::set("no_host_code", 1);
    // Short prompts share one kernel for each closure.
    serve(&stream, &embedding, 7)?;
    assert_eq!(ops::compilations(device), 6);
    (1..128).try_for_each(|n| serve(&stream, &embedding, n).map(drop))?;
    assert_eq!(ops::compilations(device), 6);

    let launches = double::calls("cuLaunchKernel");
    let other = device.new_stream()?;
    let elsewhere = ops::compile_ahead(&stream, [()], |()| ops::for_each(&other, Grid([1]), |_| ()));
    assert_refused(elsewhere, &["for_each", "another stream"]);
    ops::compile_ahead(&stream, 1..=1024, |n| ops::with_sources(|| serve(&stream, &embedding, n)).1.map(drop))?;
    let compiled = ops::compilations(device);
    assert!(compiled <= 24 && double::calls("cuLaunchKernel") == launches, "{compiled}");
    // Other kernels fill the cache, and another thread serves.
    let mut y = Buffer::<f32>::zeros(&stream, 1)?;
    for bits in 0..1100 {
        ops::map_in_place(&stream, &mut y, |y| {
            (0..11).fold(y, |y, bit| if bits >> bit & 1 == 0 { -y } else { y.abs() })
        })?;
    }
    let later = || (1..=1024).step_by(3).try_for_each(|n| serve(&stream, &embedding, n).map(drop));
    thread::scope(|scope| scope.spawn(later).join().unwrap())?;
    assert_eq!(
        (ops::compilations(device), double::calls("nvrtcCompileProgram")),
        (compiled + 1100, compiled as u64 + 1100)
    );
    Ok(())
}

fn kernels_that_were_compiled_ahead_give_right_results() -> Outcome {
    let stream = stream();
    let (embedding, mut runs) = (Matrix::<bf16>::zeros(&stream, 10, 2048)?, Scalar::<u32>::zero(&stream)?);
    let start = std::time::Instant::now();
    ops::compile_ahead(&stream, 1..=1024, |n| {
        ops::map_in_place(&stream, &mut runs, |runs| runs + 1)?;
        serve(&stream, &embedding, n).map(drop)
    })?;
    let compiled = ops::compilations(stream.device());
    println!("{compiled} kernels in {:?}", start.elapsed());
    let waiting = ops::compile_ahead(&stream, [()], |()| runs.to_host(&stream).map(drop));
    assert!(matches!(waiting, Err(Error::Capture { .. })));
    for n in (1..=1024).step_by(11) {
        assert_eq!(serve(&stream, &embedding, n)?.to_vec(&stream)?, [n as u32 / 2]);
    }
    assert_eq!((ops::compilations(stream.device()), runs.to_host(&stream)?), (compiled, 0));
    Ok(())
}

/// The double fails the test on a race.
fn every_operand_is_ordered_between_streams() -> Outcome {
    let [a, b, c] = streams();
    let (mut x, mut table, mut picks) =
        (Buffer::<i32>::zeros(&a, 8)?, Buffer::<i32>::zeros(&a, 8)?, Buffer::<i32>::zeros(&a, 8)?);
    let mut generator = Generator::new(&a, 0)?;
    for round in 1..4 {
        ops::fill(&a, round, &mut table)?;
        random::integers([&a, &b, &c][round as usize % 3], &mut generator, 0..8, &mut picks)?;
        ops::map(&b, (&picks, Table(&table)), &mut x, |(i, table)| table.clamped([i]))?;
        let status = ops::scatter(&c, Checked, 0, &x, &picks, &mut table)?;
        ops::gather(&a, ops::Wrap, 0, &table, &picks, &mut x)?;
        status.check(&b)?;
    }
    assert_eq!(x.to_vec(&c)?, [3; 8]);
    Ok(())
}

#[test]
fn without_nvrtc_the_error_says_what_to_install() {
    let path = concat!(module_path!(), "::without_nvrtc_the_error_says_what_to_install");
    harness::on_double_without(path, &["nvrtcCreateProgram"], || {
        let stream = stream();
        let mut counts = Buffer::from_slice(&stream, &[5u32])?;
        assert_refused(
            ops::map_in_place(&stream, &mut counts, |x| !x),
            &["map_in_place", "pip install nvidia-cuda-nvrtc"],
        );
        assert_refused(
            ops::count(&stream, ops::Skip, Buffer::<u8>::zeros(&stream, 1)?, &mut counts),
            &["count", "NVRTC"],
        );
        assert_eq!(counts.to_vec(&stream)?, [5]);
        Ok(())
    });
}

/// Each skeleton, with each kind of operand.
fn use_every_skeleton(stream: &Stream) -> Outcome {
    let (x, mut y) = (Matrix::<bf16>::zeros(stream, 512, 1024)?, Matrix::<f32>::zeros(stream, 512, 1024)?);
    let (mut z, mut generator) = (Array::<c64, 3>::zeros_with_shape(stream, [3, 32, 32])?, Generator::new(stream, 0)?);
    let (labels, mut sums) = (Buffer::<i8>::zeros(stream, 512)?, Matrix::<bf16>::zeros(stream, 2, 1024)?);
    let (mut places, mut spread) = (Buffer::<u32>::zeros(stream, 1)?, Buffer::<f64>::zeros(stream, 1)?);
    ops::map(stream, (&x, &mut generator), &mut y, |(x, r)| {
        x.sin().powf(x) * r.normal::<f32>() + r.normal::<f64>().cast::<cuda_safe::E5m2>().cast::<f32>()
    })?;
    ops::map(stream, (Index, Table(&x)), &mut y, |([i, j], x)| x.wrapped([i - 1, j]) + x.get_or([j, i], 0.0))?;
    ops::map(stream, Broadcast(y.block(..32, ..32)?.t()), &mut z, |y| y.cast::<c64>().inv().tan())?;
    ops::map_lines(stream, 1, &x, &mut y, |x| x * x.line_variance())?;
    let flat = y.as_view().reshape([1, 1 << 19])?;
    ops::reduce(stream, (ArgMax, Variance), 1, flat, (&mut places, &mut spread), |y| (y, y.cast()))?;
    ops::scan_new(stream, Sum, 1, flat, |y| y)?;
    ops::sum_by_label(stream, Checked, &x, &labels, &mut sums)?.check(stream)?;
    let merge = Custom::new((false, 1.0, 0i64), |(a, b, c), (d, e, f)| (a | d, b * e, d.branch(|| c, || f)));
    ops::scan(stream, merge, 1, flat, (Discard, Discard, Discard), |y| (y.is_nan(), y, y.cast()))?;
    ops::reduce(stream, merge, 1, flat, (Discard, &mut Buffer::<f32>::zeros(stream, 1)?, Discard), |y| {
        (y.is_nan(), y, y.cast())
    })?;
    let _: Array<f32, 2> = ops::reduce_new(stream, ops::Max, [1, 3], y.as_view().reshape([256, 2, 512, 2])?, |y| y)?;
    ops::count(
        stream,
        ops::Skip,
        &ops::map_new(stream, &y, |y| y.cast::<i32>())?,
        &mut Buffer::<i64>::zeros(stream, 9000)?,
    )?;
    let _: f32 = ops::reduce_to_host(stream, Sum, List(&[&x, &x]), |x| x.cast::<cuda_safe::E4m3>().cast())?;
    ops::for_each(
        stream,
        (&labels, Atomic(&mut y), Atomic(&mut sums), Atomic(&mut z), Atomic(&mut places)),
        |(at, y, sums, z, places)| {
            let (y, local) = (y.wrapped([at, at]), Local::full(4, at));
            expr::fold((0, at), (), |(), i| {
                local.set(i, y.compare_exchange(y.add(1.0), y.min(y.swap(2.0))).cast::<i8>())
            });
            sums.or_skip([at; 2]).store(places.clamped([local.wrapped(at)]).max(1).cast::<f32>());
            z.or_skip([at; 3]).store(z.or_skip([0; 3]).load());
        },
    )?;
    let compiled = double::calls("nvrtcCompileProgram");
    assert!(compiled >= 9, "{compiled}");
    Ok(())
}

fn use_every_tile_instruction(stream: &Stream) -> Outcome {
    let (x, mut y) = (Matrix::<bf16>::zeros(stream, 256, 256)?, Matrix::<bf16>::zeros(stream, 256, 64)?);
    let before = double::calls("nvrtcCompileProgram");
    for instructions in [Instructions::Wgmma, Instructions::MmaSync, Instructions::Plain] {
        tile::map(stream, Tiling::new([64, 64]).instructions(instructions), Table(&x), &mut y, |[i, j], x| {
            expr::fold((0, x.tiles(1, 32)), 0.0, |sum, k| {
                let scores = x.load([i, j], [64, 32]).matmul(x.load([k, j], [32, 32]).t());
                let (weights, bytes) = ((scores - scores.max_along(1)).exp(), scores.cast::<i8>());
                let exact = bytes.matmul(bytes.t()).cumsum(1).cast::<f32>();
                weights.cast::<bf16>().mma(x.load([k, j], [32, 64]), weights.mma_tf32(scores.t(), sum + exact))
            })
        })?;
    }
    assert_eq!(double::calls("nvrtcCompileProgram"), before + 3);
    Ok(())
}

macro_rules! with_nvrtc {
    ($($name:ident: $folder:literal, $files:expr, $architecture:literal, $test:ident;)*) => {$(
        #[test]
        #[cfg_attr(not(wheels), ignore = "needs the libraries that .ci/run fetches")]
        fn $name() {
            harness::on_double(concat!(module_path!(), "::", stringify!($name)), || {
                // SAFETY: the test has this process to itself.
                unsafe { std::env::set_var("DOUBLE_REAL_NVRTC", std::env::join_paths($files.map(|file| harness::toolkit($folder).join(file)))?) };
                Device::count()?;
                double::set("architecture", $architecture);
                double::set("no_host_code", 1);
                $test(&stream())
            });
        }
    )*};
}

with_nvrtc! {
    nvrtc_13_compiles_every_skeleton: "libraries/nvidia/cu13/lib", ["libnvrtc-builtins.so.13.0", "libnvrtc.so.13"], 90, use_every_skeleton;
    nvrtc_12_0_compiles_every_skeleton: "cuda-12.0/nvidia/cuda_nvrtc/lib", ["libnvrtc-builtins.so.12.0", "libnvrtc.so.12"], 70, use_every_skeleton;
    nvrtc_13_compiles_tiles: "libraries/nvidia/cu13/lib", ["libnvrtc-builtins.so.13.0", "libnvrtc.so.13"], 90, use_every_tile_instruction;
    nvrtc_12_0_compiles_tiles: "cuda-12.0/nvidia/cuda_nvrtc/lib", ["libnvrtc-builtins.so.12.0", "libnvrtc.so.12"], 90, use_every_tile_instruction;
}
