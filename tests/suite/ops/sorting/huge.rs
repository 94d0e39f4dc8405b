//! More than 2^32 elements. These need 50 GiB on the device.

use cuda_safe::{
    Buffer, Matrix, Scalar, Stream,
    ops::{self, All, Ascending, Descending, Grid, Index, Sum, Table},
};
use cuda_safe_tests::{Outcome, on_gpu, stream};

on_gpu!(
    a_line_beyond_2_to_the_32_is_sorted_and_ranked,
    more_than_2_to_the_32_elements_are_kept,
    more_than_2_to_the_31_lines_are_sorted
);

const LEN: usize = (1 << 32) + 77;

/// Each value below 200 in turn, and 255 near the end.
fn keys(stream: &Stream) -> Outcome<Buffer<u8>> {
    Ok(Buffer::from_fn(stream, LEN, |at| at.eq(LEN as i64 - 2).select(255, (at % 200).cast()))?)
}

fn a_line_beyond_2_to_the_32_is_sorted_and_ranked() -> Outcome {
    let stream = stream();
    let x = keys(&stream)?;
    let (greatest, places) = ops::top_k_new::<u64, _, 1>(&stream, Descending, 0, &x, 3)?;
    assert_eq!(
        (greatest.to_vec(&stream)?, places.to_vec(&stream)?),
        (vec![255, 199, 199], vec![LEN as u64 - 2, 199, 399])
    );
    let mut found = Scalar::zero(&stream)?;
    for (k, wanted) in [(LEN - 1, 255), (LEN - 2, 199), (LEN / 400 * 101, 50)] {
        ops::kth(&stream, Ascending, 0, &x, k, &mut found)?;
        assert_eq!(found.to_host(&stream)?, wanted);
    }

    let (sorted, order) = ops::top_k_new::<u64, _, 1>(&stream, Ascending, 0, &x, LEN)?;
    let inputs = (&sorted, &order, Index, Table(&sorted), Table(&order), Table(&x));
    assert!(ops::reduce_to_host(&stream, All, inputs, |(key, index, [at], sorted, order, x)| {
        let (earlier_key, earlier_index) = (sorted.clamped([at - 1]), order.clamped([at - 1]));
        x.get_or([index], 254).eq(key)
            & (at.eq(0) | earlier_key.lt(key) | earlier_key.eq(key) & earlier_index.lt(index))
    })?);
    drop((order, sorted));

    let (mut distinct, mut counts, mut len) =
        (Buffer::zeros(&stream, 201)?, Buffer::<u64>::zeros(&stream, 201)?, Scalar::<u64>::zero(&stream)?);
    ops::unique(&stream, &x, (&mut distinct, &mut counts, ops::Discard), &mut len)?;
    assert_eq!((len.to_host(&stream)?, counts.to_vec(&stream)?.iter().sum()), (201, LEN as u64));
    Ok(())
}

fn more_than_2_to_the_32_elements_are_kept() -> Outcome {
    let stream = stream();
    let x = keys(&stream)?;
    let kept = ops::filter_new(&stream, (&x, Index), |(x, [at])| (at.ge(3), x))?;
    assert!(ops::reduce_to_host(&stream, All, (&kept, x.slice(3..)?), |(kept, x)| kept.eq(x))?);
    assert_eq!(ops::indices_where_new::<usize, 1, _, _>(&stream, &x, |x| x.eq(255))?.to_vec(&stream)?, [LEN - 2]);
    let (offsets, mut sums) = (Buffer::from_slice(&stream, &[0, LEN - 9, LEN])?, Buffer::<u8>::zeros(&stream, 2)?);
    ops::reduce_segments(&stream, Sum, &offsets, Grid([LEN]), &mut sums, |[at]| at.constant(1))?.check(&stream)?;
    assert_eq!(sums.to_vec(&stream)?, [68, 9]);
    Ok(())
}

fn more_than_2_to_the_31_lines_are_sorted() -> Outcome {
    let stream = stream();
    let x = Matrix::<i8>::from_fn(&stream, [LEN / 2, 2], |[row, col]| (row * (3 + col)).cast())?;
    let sorted = ops::sort_new(&stream, Ascending, 1, &x)?;
    let pairs = ([x.col(0)?, x.col(1)?], [sorted.col(0)?, sorted.col(1)?]);
    assert!(ops::reduce_to_host(&stream, All, pairs, |([a, b], [low, high])| low.eq(a.min(b)) & high.eq(a.max(b)))?);
    Ok(())
}
