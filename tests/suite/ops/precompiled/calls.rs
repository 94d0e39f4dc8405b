//! What the calls refuse, what they queue, and what they wait for.

use cuda_safe::{
    Buffer, Device, Matrix, Result, Scalar, Stream, f16,
    ops::{self, Binary, InPlace, Unary},
};
use cuda_safe_tests::{Outcome, assert_refused, double, gpu::Gate, heap, on_both, on_double, on_gpu, stream, streams};

on_both!(empty_operands_succeed, a_shape_mismatch_gives_both_shapes, a_grid_that_is_too_large_is_refused);
on_double!(operands_on_another_device_are_refused, one_stream_needs_no_event_no_allocation_and_no_wait,);
on_gpu!(
    one_element_gets_what_it_would_among_others,
    operands_from_other_streams_are_waited_for,
    a_graph_of_each_kind_gives_the_same_bits
);

fn empty_operands_succeed() -> Outcome {
    let stream = stream();
    for (rows, cols) in [(0, 3), (3, 0)] {
        let (a, turned) = (Matrix::<f32>::zeros(&stream, rows, cols)?, Matrix::zeros(&stream, cols, rows)?);
        let (mut out, mut half) = (Matrix::zeros(&stream, rows, cols)?, Matrix::<f16>::zeros(&stream, rows, cols)?);
        ops::add(&stream, &a, turned.t(), &mut out)?;
        ops::copy(&stream, turned.t(), &mut out)?;
        ops::tanh(&stream, &a, &mut out)?;
        ops::convert(&stream, &a, &mut half)?;
        (0..2).try_for_each(|axis| ops::softmax(&stream, axis, &a, &mut out))?;
        ops::sum(&stream, usize::from(rows == 0), &a, &mut Buffer::zeros(&stream, 0)?)?;
        assert_eq!(out.to_vec(&stream)?, [0.0f32; 0]);
    }
    Ok(())
}

fn a_shape_mismatch_gives_both_shapes() -> Outcome {
    let stream = stream();
    let (a, row) = (Matrix::<f32>::zeros(&stream, 2, 3)?, Buffer::<f32>::zeros(&stream, 2)?);
    let mut out = Matrix::from_row_major(&stream, 3, 2, &[7.0; 6])?;
    let both = "a is 2x3 but out is 3x2";
    assert_refused(ops::add(&stream, &a, 1.0, &mut out), &["add", both]);
    assert_refused(ops::div(&stream, a.t(), &a, &mut out), &["div", "b is 2x3 but out is 3x2"]);
    assert_refused(ops::mul(&stream, InPlace, &row, &mut out), &["mul", "b is of length 2 but out is 3x2"]);
    assert_refused(ops::binary(&stream, Binary::Pow, &a, 2.0, &mut out), &["binary", both]);
    assert_refused(ops::neg(&stream, &a, &mut out), &["neg", both]);
    assert_refused(ops::tanh(&stream, &a, &mut out), &["tanh", both]);
    assert_refused(ops::convert(&stream, &a, &mut Matrix::<f64>::zeros(&stream, 3, 2)?), &["convert", both]);
    assert_refused(ops::softmax(&stream, 0, &a, &mut out), &["softmax", both]);
    assert_refused(ops::sum(&stream, 0, &a, &mut out), &["sum", both, "axis 0"]);
    assert_refused(ops::sum(&stream, 0, a.t(), &mut out), &["a is 3x2 but out is 3x2"]);
    assert_refused(ops::sum(&stream, 0, &row, &mut out), &["a is of length 2 but out is 3x2"]);
    assert_refused(ops::max(&stream, 1, &a, out.col_mut(0)?), &["max", "a is 2x3 but out is of length 3"]);
    assert_refused(ops::max(&stream, 1, &a, out.at_mut([0, 0])?), &["a is 2x3 but out is a scalar"]);
    assert_refused(ops::max(&stream, 2, &a, out.col_mut(0)?), &["no axis 2", "2x3"]);
    assert_refused(ops::softmax_in_place(&stream, 2, &mut out), &["no axis 2", "3x2"]);
    assert_refused(ops::softmax_in_place(&stream, 0, out.at_mut([0, 0])?), &["no axis 0", "a scalar"]);
    assert_eq!(out.to_vec(&stream)?, [7.0; 6]);
    Ok(())
}

fn a_grid_that_is_too_large_is_refused() -> Outcome {
    let stream = stream();
    let (one, mut out) = (Scalar::new(&stream, 1.0f32)?, Scalar::new(&stream, 7.0)?);
    assert_refused(ops::sum(&stream, 0, one.as_view().broadcast([1 << 62])?, &mut out), &["sum", "blocks"]);
    assert_eq!(out.to_host(&stream)?, 7.0);
    Ok(())
}

/// One call of each kind. With 40,000 columns, the last three need the workspace.
fn each_kind(stream: &Stream, a: &Matrix<f32>, out: &mut Matrix<f32>, wide: &mut Matrix<f64>) -> [Result<()>; 8] {
    [
        ops::add(stream, 1.0, a, &mut *out),
        ops::tanh(stream, a, &mut *out),
        ops::unary(stream, Unary::Sin, a, &mut *out),
        ops::convert(stream, a, &mut *out),
        ops::convert(stream, a, wide),
        ops::softmax(stream, 1, a, &mut *out),
        out.col_mut(0).and_then(|sums| ops::sum(stream, 1, a, sums)),
        out.col_mut(0).and_then(|maxima| ops::max(stream, 1, a, maxima)),
    ]
}

fn operands_on_another_device_are_refused() -> Outcome {
    let (stream, there) = (stream(), Device::new(1)?.new_stream()?);
    for (input, output) in [(&there, &stream), (&stream, &there)] {
        let a = Matrix::zeros(input, 2, 3)?;
        for result in each_kind(&stream, &a, &mut Matrix::zeros(output, 2, 3)?, &mut Matrix::zeros(output, 2, 3)?) {
            assert_refused(result, &["stream is on device 0", "operand is on device 1"]);
        }
    }
    assert_refused(
        ops::fill(&stream, &Scalar::new(&there, 1u8)?, &mut Buffer::<u8>::zeros(&stream, 2)?),
        &["fill", "device 1"],
    );
    assert_refused(
        ops::fill(&stream, &Scalar::new(&stream, 1u8)?, &mut Buffer::<u8>::zeros(&there, 2)?),
        &["fill", "device 1"],
    );
    assert_eq!(double::calls("cuLaunchKernel"), 0);
    Ok(())
}

fn one_stream_needs_no_event_no_allocation_and_no_wait() -> Outcome {
    let stream = stream();
    let (a, mut out) = (Matrix::zeros(&stream, 2, 40_000)?, Matrix::zeros(&stream, 2, 40_000)?);
    let mut wide = Matrix::zeros(&stream, 2, 40_000)?;
    let mut run = || each_kind(&stream, &a, &mut out, &mut wide).into_iter().collect::<Result<()>>();
    let counts = || ["Event", "Alloc", "Synchronize", "cuModule"].map(double::calls);
    run()?;
    let (before, launches) = (counts(), double::calls("cuLaunchKernel"));
    let allocations = heap::allocations();
    run()?;
    assert_eq!(heap::allocations(), allocations);
    assert_eq!(counts(), before);
    assert_eq!(double::calls("cuLaunchKernel"), 2 * launches);
    Ok(())
}

fn operands_from_other_streams_are_waited_for() -> Outcome {
    Gate::twice(|gate| {
        let [first, second, third, fourth] = streams();
        let (mut scale, mut sum) = (Scalar::new(&first, 0.0f32)?, Scalar::zero(&fourth)?);
        let (mut a, mut shares) = (Buffer::from_slice(&second, &[1.0, 0.0, 1.0])?, Buffer::zeros(&third, 3)?);
        gate.hold(&first)?;
        ops::add(&first, InPlace, 200.0, &mut scale)?;
        ops::mul(&second, InPlace, &scale, &mut a)?;
        ops::softmax(&third, 0, &a, &mut shares)?;
        ops::sum(&fourth, 0, &a, &mut sum)?;
        assert!(gate.open(), "the host waited");
        assert_eq!(shares.to_vec(&third)?, [0.5, 0.0, 0.5]);
        assert_eq!(sum.to_host(&fourth)?, 400.0);
        Ok(())
    })
}

fn a_graph_of_each_kind_gives_the_same_bits() -> Outcome {
    let [stream, other] = streams();
    let a = Matrix::from_row_major(&stream, 2, 40_000, &Vec::from_iter((0..80_000).map(|i| (i as f32).sin())))?;
    let run = || {
        let (mut out, mut wide) = (Matrix::zeros(&stream, 2, 40_000)?, Matrix::zeros(&stream, 2, 40_000)?);
        each_kind(&stream, &a, &mut out, &mut wide).into_iter().collect::<Result<()>>().map(|()| (out, wide))
    };
    let ((graph, replayed), direct) = (stream.capture(run)?, run()?);
    graph.replay(&other)?;
    assert!(replayed.0.to_vec(&stream)? == direct.0.to_vec(&stream)?);
    assert!(replayed.1.to_vec(&stream)? == direct.1.to_vec(&stream)?);
    Ok(())
}

fn one_element_gets_what_it_would_among_others() -> Outcome {
    fn results<T: cuda_safe::Float>(stream: &Stream, len: usize) -> Result<Vec<f64>> {
        let (mut x, mut y) = (Buffer::<T>::zeros(stream, len)?, Buffer::<T>::zeros(stream, len)?);
        let mut wide = Matrix::<f64>::zeros(stream, 3, len)?;
        ops::convert(stream, &Buffer::from_slice(stream, &vec![0.7f32; len])?, &mut x)?;
        ops::tanh(stream, &x, &mut y).and(ops::convert(stream, &y, wide.row_mut(0)?))?;
        ops::div(stream, &x, InPlace, &mut y).and(ops::convert(stream, &y, wide.row_mut(1)?))?;
        ops::binary(stream, Binary::Pow, InPlace, &x, &mut y).and(ops::convert(stream, &y, wide.row_mut(2)?))?;
        wide.col(0)?.to_vec(stream)
    }
    let stream = stream();
    for results in [results::<f16>, results::<cuda_safe::bf16>, results::<f32>, results::<f64>] {
        assert_eq!(results(&stream, 1)?, results(&stream, 5)?);
    }
    let mut z = Scalar::new(&stream, cuda_safe::c64::new(1.0, 2.0))?;
    ops::mul(&stream, z.as_view().to_array(&stream)?.as_view().conj(), InPlace, &mut z)?;
    assert_eq!(z.to_host(&stream)?, 5.0.into());
    Ok(())
}
