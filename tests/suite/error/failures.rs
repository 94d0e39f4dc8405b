//! Fails each call of the double in turn, in programs that together use every part.

use cuda_safe::{
    Array, Batch, Buffer, Device, LaunchConfig, Matrix, Module, PinnedBuffer, Result, Scalar, Stream, blas, c32,
    dlpack::Tensor, fft::ComplexPlan, linalg, nccl, ndarray, nn, nvrtc::Program, ops, random, sparse, tile,
};
use cuda_safe_tests::{Outcome, cublas, double, on_double};

macro_rules! sweeps {
    ($($name:ident: $program:ident -> $expected:expr;)*) => {
        $(fn $name() -> Outcome {
            fail_each_call($program, &$expected)
        })*

        on_double!($(#[cfg_attr(not(cpu_blas), ignore = "needs the CPU BLAS that scripts/test fetches")] $name),*);
    };
}

sweeps! {
    the_main_job_gives_an_error_or_the_right_result: main_job -> [5.0, 8.0, 13.0, 20.0];
    solvers_give_an_error_or_the_right_result: solvers -> [5.0, 3.0, 34.0];
    graphs_give_an_error_or_the_right_result: graphs -> [3.0, 7.0, 3.0, 7.0];
    transforms_give_an_error_or_the_right_result: transforms -> [3.0, -1.0];
    exchanges_give_an_error_or_the_right_result: exchanges -> [4.0, 2.0];
    fused_kernels_give_an_error_or_the_right_result: fused_kernels -> [14.0, 1.0];
    factorisations_give_an_error_or_the_right_result: factorisations -> [1.0, 2.0, 4.0, 2.0];
    own_products_give_an_error_or_the_right_result: own_products -> [131_072.0; 4];
    captures_in_pieces_give_an_error_or_the_right_result: captures_in_pieces -> [3.0];
    collectives_give_an_error_or_the_right_result: collectives -> [4.0, 2.0];
    sorts_give_an_error_or_the_right_result: sorts -> [3.0, 2.0];
    convolutions_give_an_error_or_the_right_result: convolutions -> [5.0, 8.0];
    general_matrices_give_an_error_or_the_right_result: general_matrices -> [2.0, 4.0, 0.5, 2.0];
    krylov_solvers_give_an_error_or_the_right_result: krylov_solvers -> [1.0, 2.0];
    eigensolvers_give_an_error_or_the_right_result: eigensolvers -> [4.0];
}

on_double!(tiles_give_an_error_or_the_right_result);

fn tiles_give_an_error_or_the_right_result() -> Outcome {
    drop(crate::tile::stream());
    fail_each_call(tiles, &[8.0; 2])
}

fn fail_each_call(program: fn(Stream, Stream) -> Result<Vec<f32>>, expected: &[f32]) -> Outcome {
    let device = Device::new(0)?;
    let run = || program(device.new_stream()?, device.new_stream()?).and_then(|result| device.trim().map(|()| result));
    run()?;
    let (mut errors, mut leaks, mut call) = (0, 0, 0);
    loop {
        call += 1;
        let (calls, live) = (double::calls(""), double::live_allocations());
        double::set("fail_call", call);
        match run() {
            Ok(result) => assert_eq!(result, expected, "call {call}"),
            Err(_) => errors += 1,
        }
        double::set("fail_call", 0);
        let is_last = double::calls("") - calls < call;
        // This wait also takes the sticky error of an aborted communicator.
        let _ = device.new_stream()?.synchronize();
        device.trim()?;
        Device::new(1)?.trim()?;
        assert_eq!(double::take_violations(), "", "call {call}");
        // A free that fails, or that cannot be ordered, leaks that one allocation.
        let leaked = double::live_allocations().saturating_sub(live);
        assert!(leaked <= u64::from(!is_last), "call {call} leaked {leaked}");
        leaks += leaked;
        if is_last {
            break;
        }
    }
    assert!(errors > 30 && leaks < call / 3, "{errors} errors and {leaks} leaks in {call} calls");
    Ok(())
}

fn main_job(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let x = Matrix::from_row_major(&a, 2, 2, &[1.0, 2.0, 3.0, 4.0])?;
    let (mut y, mut host) = (Matrix::zeros(&b, 2, 2)?, PinnedBuffer::zeros(a.device(), 4)?);
    blas::gemm(cublas(&b), 1.0, &x, x.as_view().reverse_axis(0)?, 0.0, &mut y)?;
    let module = Module::from_compiled(a.device(), &Program::new("// any").compile_cubin(a.device())?)?;
    // SAFETY: the arguments are the kernel's.
    unsafe { module.kernel("probe_rw")?.launch(&a, LaunchConfig::new(1, 1), (&x, &mut y)) }?;
    ops::copy(&b, y.as_slice(), &mut host)?;
    a.wait(&b.record_event()?)?;
    drop(b);
    Buffer::from_slice(&a, &host.read()?)?.to_vec(&a)
}

fn solvers(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let mut lu = Batch::from_row_major(&a, 1, 2, 2, &[0.0, 2.0, 1.0, 0.0])?;
    let (mut x, mut squared) = (Batch::from_col_major(&b, 1, 2, 1, &[6.0, 5.0])?, Scalar::zero(&a)?);
    let (pivots, status) = blas::getrf_batched(&b, &mut lu)?;
    blas::getrs_batched(&a, blas::System::Plain, &lu, &pivots, &mut x)?;
    blas::dot_into(&b, x.as_slice(), x.as_slice(), &mut squared)?;
    // The double computes none of this, but it is queued and takes a workspace.
    ops::softmax_in_place(&a, 0, &mut Buffer::<f32>::zeros(&b, 40_000)?)?;
    status.check(&a)?;
    Ok([x.to_vec(&b)?, vec![squared.to_host(&a)?]].concat())
}

fn graphs(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let (x, alpha) = (Matrix::from_row_major(&b, 2, 2, &[1.0, 2.0, 3.0, 4.0])?, Scalar::new(&b, 1.0)?);
    let (graph, y) = a.capture(|| {
        let (ones, mut y) = (Matrix::from_row_major(&a, 2, 2, &[1.0; 4])?, Matrix::zeros(&a, 2, 2)?);
        blas::gemm(cublas(&a), &alpha, &ones, x.t(), 0.0, &mut y).map(|()| y)
    })?;
    drop((a, x, alpha));
    graph.replay(&b)?;
    drop(graph);
    y.to_vec(&b)
}

fn transforms(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let plan = ComplexPlan::<f32>::new(a.device(), &[2], 1)?;
    let (x, mut y) = (Buffer::from_slice(&a, &[c32::from(2.0), c32::from(1.0)])?, Buffer::zeros(&a, 2)?);
    plan.forward(&a, &x, &mut y)?;
    plan.forward(&b, x.as_view().reversed(), &mut y)?;
    drop(plan);
    Ok(y.to_vec(&a)?.iter().map(|value| value.re).collect())
}

fn exchanges(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let far = Device::new(1)?.new_stream()?;
    let there = Buffer::from_slice(&a, &[2.0f32, 4.0])?.as_view().reversed().to_array(&far)?;
    let managed = Tensor::from(there.as_view().to_array(&a)?).export(&b)?;
    // SAFETY: the struct is new and ready on this stream. After an error it is still ours to delete.
    let tensor =
        unsafe { Tensor::import(&b, managed).inspect_err(|_| managed.as_ref().deleter.unwrap()(managed.as_ptr())) }?;
    let values = tensor.view::<f32, 1>()?.to_vec_async(&a);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(values)
}

fn fused_kernels(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let (x, indices) = (Buffer::from_slice(&a, &[1.0f32, 2.0, 3.0])?, Buffer::from_slice(&b, &[2u32, 0])?);
    let (mut generator, mut ones) = (random::Generator::new(&a, 1)?, Buffer::<u32>::zeros(&a, 2)?);
    random::integers(&b, &mut generator, 1..=1, &mut ones)?;
    let (picked, status) =
        ops::gather_new(&a, ops::Checked, 0, &ops::scan_new(&b, ops::Sum, 0, &x, |x| x * x)?, &indices)?;
    status.check(&b)?;
    ops::map_new(&b, (&picked, &ones), |(x, one)| x * one.cast::<f32>())?.to_vec(&a)
}

fn factorisations(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let (matrix, sides) =
        (Matrix::from_row_major(&a, 2, 2, &[2.0f32, 0.0, 0.0, 4.0])?, Buffer::from_slice(&b, &[2.0, 8.0])?);
    let (x, y) = (linalg::solve(&b, &matrix, &sides)?, linalg::Lu::new(&a, &matrix)?.solve(&b, &sides)?);
    assert_eq!(x.to_vec(&a)?, y.to_vec(&b)?);
    let values = linalg::Svd::new(&b, matrix, linalg::Vectors::None)?.values;
    Ok([x.to_vec(&a)?, values.to_vec(&a)?].concat())
}

/// A thin product in several spans, and a tiny one.
fn own_products(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let one = Scalar::new(&a, 1.0f32)?;
    let (long, square) = (one.as_view().broadcast([2, 1 << 16])?, one.as_view().broadcast([2, 2])?);
    let (mut c, mut d) = (Matrix::<f32>::zeros(&a, 2, 2)?, Matrix::zeros(&b, 2, 2)?);
    blas::gemm(&b, &one, long, long.t(), 0.0, &mut c)?;
    blas::gemm(&a, 1.0, &c, square, 0.0, &mut d)?;
    d.to_vec(&b)
}

fn captures_in_pieces(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let (mut x, mut is_on) = (Buffer::<f32>::zeros(&b, 1)?, Scalar::new(&b, true.into())?);
    let capture = a.begin_capture()?;
    capture.record(|| a.repeat_while(&mut is_on, 3, |_| ops::map_in_place(&a, &mut x, |x| x + 1.0)))?;
    capture.end()?.replay(&b)?;
    x.to_vec(&a)
}

fn collectives(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let communicator = nccl::Communicator::new(a.device(), &nccl::UniqueId::new()?, 0, 2, nccl::Options::new())?;
    let (x, mut y) = (Buffer::from_slice(&a, &[1.0f32, 2.0])?, Buffer::zeros(&a, 2)?);
    // SAFETY: the double's other rank mirrors this one.
    unsafe { communicator.all_reduce(&b, nccl::Reduction::Sum, &x, y.as_view_mut().reversed()) }?;
    communicator.close().and_then(|()| y.to_vec(&a))
}

fn sorts(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let x = Array::from_ndarray(&a, &ndarray::array![2.0f32, -1.0, 3.0].slice(ndarray::s![..;-1]))?;
    let positive = ops::filter_new(&b, &x, |x| (x.gt(0.0), x))?;
    assert_eq!(positive.display(&b)?.to_string(), "[3.0 2.0]");
    ops::sort_new(&a, ops::Descending, 0, &positive)?.to_vec(&b)
}

/// Attention to equal values gives those values.
fn tiles(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let (twos, mut v) = (Matrix::full(&a, [2, 2], 2.0f32)?, Matrix::<f32>::zeros(&a, 2, 2)?);
    tile::gemm(&b, &twos, twos.t(), (), &mut v, |sum, ()| sum)?;
    let ([k, v], mut out) = ([&twos, &v].map(Matrix::as_slice), Array::zeros_with_shape(&b, [1, 1, 1, 2])?);
    let operands = (k.slice(..2)?.reshape([1, 1, 1, 2])?, k.reshape([1, 1, 2, 2])?, v.reshape([1, 1, 2, 2])?);
    nn::attention(&a, nn::Attention::new(), operands, &mut out)?.check(&b)?;
    out.to_vec(&b)
}

fn convolutions(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let (x, w) =
        (Array::from_slice(&a, [1, 1, 3], &[1.0f32, 2.0, 3.0])?, Array::from_slice(&a, [1, 1, 2], &[2.0, 1.0])?);
    nn::convolve_new(&b, nn::Convolution::new(), &x, w.as_view().reverse_axis(2)?, nn::Epilogue::new())?.to_vec(&a)
}

fn general_matrices(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let matrix = Matrix::from_row_major(&a, 2, 2, &[2.0f32, 0.0, 0.0, 4.0])?;
    let values = linalg::Eig::new(&b, &matrix, linalg::Vectors::Full)?.values.to_vec(&a)?;
    let (inverse, lu) = (linalg::pseudo_inverse(&a, &matrix, None)?, linalg::Lu::new(&b, &matrix)?);
    Ok(vec![values[0].re, values[1].re, inverse.to_vec(&b)?[0], lu.condition(&a)?])
}

fn krylov_solvers(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let matrix = sparse::Csr::<f32>::from_triplets(&a, [2, 2], &[0, 1], &[0, 1], &[2.0, 4.0])?;
    let (sides, mut x) = (Buffer::from_slice(&a, &[2.0, 8.0])?, Buffer::zeros(&a, 2)?);
    let factors = sparse::Incomplete::lu(&a, &matrix)?;
    let operator =
        |p: cuda_safe::VectorRef<f32>, q: cuda_safe::VectorMut<f32>| sparse::spmv(&b, 1.0, &matrix, p, 0.0, q);
    sparse::gmres(&b, sparse::Stop::new(1e-5, 4), 2, operator, |r, z| factors.solve_into(&b, r, z), &sides, &mut x)?;
    Ok(x.to_vec(&a)?.into_iter().map(f32::round).collect())
}

fn eigensolvers(a: Stream, b: Stream) -> Result<Vec<f32>> {
    let diagonal = Buffer::from_slice(&a, &[2.0f32, 4.0])?;
    let (mut values, mut vectors) = (Buffer::zeros(&a, 1)?, Matrix::zeros(&a, 2, 1)?);
    let operator =
        |p: cuda_safe::VectorRef<f32>, q: cuda_safe::VectorMut<f32>| ops::map(&b, (&diagonal, p), q, |(d, p)| d * p);
    sparse::eigsh(&b, sparse::Stop::new(1e-5, 20), sparse::End::Largest, operator, &mut values, &mut vectors)?;
    Ok(values.to_vec(&a)?.into_iter().map(f32::round).collect())
}
