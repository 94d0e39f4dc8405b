//! Loops and branches in graphs, run by the device and by the host.

use cuda_safe::{
    Bool, Buffer, Device, Error, Graph, Result, Scalar, ScalarMut, Stream,
    fft::ComplexPlan,
    ops::{self, InPlace},
    sys::driver::cuLaunchHostFunc,
};
use cuda_safe_tests::{Outcome, assert_refused, double, gpu::Gate, harness, on_both, on_double, stream, streams};
use std::{ffi::c_void, panic, ptr, thread};

on_both!(
    a_loop_ends_at_its_flag_or_its_bound,
    loops_and_branches_nest_and_are_replayed,
    memory_is_not_reused_while_a_later_turn_needs_it,
    a_failed_body_leaves_nothing_behind,
    a_loop_is_ordered_with_other_streams,
    threads_run_loops_at_once,
);
on_double!(a_driver_with_no_conditional_nodes_gives_the_same, a_body_can_be_paused, a_loop_does_not_wait_for_the_host);

/// Who is to run the loops.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Runner {
    Device,
    /// Because each body holds a host function, which no conditional node takes.
    Host,
    /// Because the driver has no such nodes.
    OldDriver,
}

impl Runner {
    fn mark(self, stream: &Stream) -> Result<()> {
        unsafe extern "C" fn nothing(_: *mut c_void) {}
        if self != Self::Host {
            return Ok(());
        }
        // SAFETY: the function touches nothing.
        unsafe {
            stream.submit("mark", &[], |submission| {
                Ok(cuLaunchHostFunc(submission.raw_stream(), Some(nothing), ptr::null_mut())?)
            })
        }
    }

    #[track_caller]
    fn check(self, graph: &Graph) {
        assert_eq!(
            graph.host_control().is_none(),
            self == Self::Device,
            "{self:?}: {:?}",
            graph.host_control().map(Error::to_string)
        );
    }
}

/// Adds 1 to `count`, and sets the flag to whether it is still below `end`.
fn count_up(stream: &Stream, count: &mut Scalar<i32>, end: i32, flag: ScalarMut<'_, Bool>) -> Result<()> {
    ops::map(stream, InPlace, (count, flag), |(count, _)| (count + 1, (count + 1).lt(end)))
}

fn yes(stream: &Stream) -> Result<Scalar<Bool>> {
    Scalar::new(stream, true.into())
}

fn a_loop_ends_at_its_flag_or_its_bound() -> Outcome {
    let stream = stream();
    for runner in [Runner::Device, Runner::Host] {
        for (first, bound, turns) in
            [(true, 100, 7), (true, 7, 7), (true, 5, 5), (true, 1, 1), (true, 0, 0), (false, 100, 0)]
        {
            let (mut count, mut flag) = (Scalar::zero(&stream)?, Scalar::new(&stream, Bool::from(first))?);
            stream.repeat_while(&mut flag, bound, |flag| {
                runner.mark(&stream).and(count_up(&stream, &mut count, 7, flag))
            })?;
            let found = (count.to_host(&stream)?, bool::from(flag.to_host(&stream)?));
            assert_eq!(found, (turns, first && turns < 7), "{runner:?}, from {first}, at most {bound}");
        }
    }
    // A body with no work never changes its flag.
    let mut flag = yes(&stream)?;
    let (graph, ()) =
        stream.capture(|| stream.repeat_while(&mut flag, 3, |_| Ok(())).and(stream.run_if(&flag, || Ok(()))))?;
    Runner::Device.check(&graph);
    Ok(graph.replay(&stream).and_then(|()| stream.synchronize())?)
}

/// Sums the steps that each of 1 to 6 times `factor` takes to 1, by halving, or tripling and adding 1.
fn collatz(runner: Runner) -> Outcome {
    let [stream, other] = streams();
    let (mut factor, mut total) = (Scalar::<i32>::zero(&stream)?, Scalar::<i32>::zero(&stream)?);
    let (graph, ()) = stream.capture(|| {
        let (mut start, mut has_more) = (Scalar::<i32>::zero(&stream)?, yes(&stream)?);
        ops::fill(&stream, 0, &mut total)?;
        stream.repeat_while(&mut has_more, 100, |has_more| {
            count_up(&stream, &mut start, 6, has_more)?;
            let (mut n, mut is_above, mut is_odd) = (Scalar::<i32>::zero(&stream)?, yes(&stream)?, yes(&stream)?);
            ops::map(&stream, (&start, &factor), (&mut n, &mut is_above), |(start, factor)| {
                (start * factor, (start * factor).gt(1))
            })?;
            stream.repeat_while(&mut is_above, 1000, |is_above| {
                ops::map(&stream, &n, &mut is_odd, |n| (n & 1).eq(1))?;
                stream
                    .run_if(&is_odd, || runner.mark(&stream).and(ops::map_in_place(&stream, &mut n, |n| 6 * n + 2)))?;
                ops::map(&stream, InPlace, (&mut n, &mut total, is_above), |(n, total, _)| (n / 2, total + 1, n.gt(2)))
            })
        })
    })?;
    runner.check(&graph);
    let steps = |start| {
        std::iter::successors(Some(start), |&n| (n > 1).then_some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 })).count()
            - 1
    };
    for (value, stream) in [(1, &stream), (9, &other), (1, &stream)] {
        factor.copy_from_host(stream, &[value])?;
        graph.replay(stream)?;
        assert_eq!(
            total.to_host(stream)? as usize,
            (1..=6).map(|start| steps(start * value)).sum::<usize>(),
            "{runner:?}, times {value}"
        );
    }
    Ok(())
}

fn loops_and_branches_nest_and_are_replayed() -> Outcome {
    collatz(Runner::Device).and(collatz(Runner::Host))
}

fn a_driver_with_no_conditional_nodes_gives_the_same() -> Outcome {
    double::set("no_conditional_nodes", 1);
    collatz(Runner::OldDriver)
}

#[test]
fn a_driver_that_lacks_their_functions_gives_the_same() {
    let path = concat!(module_path!(), "::a_driver_that_lacks_their_functions_gives_the_same");
    harness::on_double_without(path, &["cuGraphConditionalHandleCreate"], || collatz(Runner::OldDriver));
}

fn memory_is_not_reused_while_a_later_turn_needs_it() -> Outcome {
    let stream = stream();
    let (mut sum, mut flag, no) = (Buffer::<i32>::zeros(&stream, 64)?, yes(&stream)?, Scalar::<Bool>::zero(&stream)?);
    let filled =
        |value: i32| Buffer::uninitialized(&stream, 64).and_then(|mut x| ops::fill(&stream, value, &mut x).map(|()| x));
    let address = |x: &Buffer<i32>| x.as_view().address();
    let (graph, skipped) = stream.capture(|| {
        let (outer, mut inner) = (filled(1)?, 0);
        let from_outside = address(&outer);
        stream.repeat_while(&mut flag, 3, |_| {
            ops::map(&stream, (InPlace, &outer), &mut sum, |(sum, x)| sum + x)?;
            drop(outer);
            inner = address(&filled(100)?);
            assert_eq!(address(&filled(200)?), inner, "a body's own temporaries share memory");
            Ok(())
        })?;
        // Both are free now, but not for a buffer that may never be written.
        let skipped = stream.run_if(&no, || Buffer::<i32>::zeros(&stream, 64))?;
        let later = [filled(300)?, filled(400)?];
        assert!(
            later.iter().all(|x| [from_outside, inner].contains(&address(x))),
            "the loop's memory is used again behind it"
        );
        Ok(skipped)
    })?;
    Runner::Device.check(&graph);
    graph.replay(&stream).and_then(|()| graph.replay(&stream))?;
    assert_eq!((sum.to_vec(&stream)?, skipped.to_vec(&stream)?), (vec![6; 64], vec![0; 64]));
    Ok(())
}

fn a_failed_body_leaves_nothing_behind() -> Outcome {
    let [stream, other] = streams();
    let (mut count, mut flag) = (Scalar::<i32>::zero(&stream)?, yes(&stream)?);
    let attempts = |count: &mut Scalar<i32>, flag: &mut Scalar<Bool>| {
        let waits = stream.repeat_while(&mut *flag, 9, |flag| {
            count_up(&stream, count, 99, flag).and_then(|()| count.to_host(&stream))
        });
        assert_refused(waits, &["to_host", "graph cannot hold"]);
        let panics = || {
            stream.run_if(&*flag, || ops::fill(&stream, 50, &mut *count).map(|()| panic::resume_unwind(Box::new(()))))
        };
        assert!(panic::catch_unwind(panic::AssertUnwindSafe(panics)).is_err());
    };
    attempts(&mut count, &mut flag);
    let (graph, ()) = stream.capture(|| {
        attempts(&mut count, &mut flag);
        assert_refused(other.run_if(&flag, || Ok(())), &["Stream::run_if: ", "is another"]);
        stream.repeat_while(&mut flag, 2, |flag| count_up(&stream, &mut count, 99, flag))
    })?;
    graph.replay(&stream)?;
    assert_eq!(count.to_host(&stream)?, 2);
    Ok(())
}

fn a_loop_is_ordered_with_other_streams() -> Outcome {
    Gate::twice(|gate| {
        let [before, stream, after] = streams();
        let (mut count, mut flag, mut copy) =
            (Scalar::<i32>::zero(&stream)?, Scalar::<Bool>::zero(&stream)?, Scalar::zero(&after)?);
        let (graph, ()) =
            stream.capture(|| stream.repeat_while(&mut flag, 50, |flag| count_up(&stream, &mut count, 20, flag)))?;
        gate.hold(&before)?;
        count_up(&before, &mut count, 20, flag.as_view_mut())?;
        graph.replay(&stream)?;
        ops::copy(&after, &count, &mut copy)?;
        drop((graph, count, flag));
        gate.open();
        assert_eq!(copy.to_host(&after)?, 20);
        Ok(())
    })
}

fn threads_run_loops_at_once() -> Outcome {
    let shared = stream();
    let work = |end: i32| -> Outcome {
        let (stream, runner) = (
            if end % 2 == 0 { shared.clone() } else { stream() },
            if end < 13 { Runner::Device } else { Runner::Host },
        );
        for _ in 0..5 {
            let (mut count, mut flag) = (Scalar::zero(&stream)?, yes(&stream)?);
            stream.repeat_while(&mut flag, 50, |flag| {
                runner.mark(&stream).and(count_up(&stream, &mut count, end, flag))
            })?;
            assert_eq!(count.to_host(&stream)?, end);
        }
        Ok(())
    };
    thread::scope(|scope| {
        Vec::from_iter((10..15).map(|end| scope.spawn(move || work(end))))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}

fn a_body_can_be_paused() -> Outcome {
    let stream = stream();
    let (mut count, mut flag) = (Scalar::zero(&stream)?, yes(&stream)?);
    let (graph, ()) = stream.capture(|| {
        stream.repeat_while(&mut flag, 3, |mut flag| {
            count_up(&stream, &mut count, 99, flag.reborrow())?;
            thread::spawn(|| ComplexPlan::<f32>::new(&Device::new(0)?, &[7], 1).map(drop)).join().unwrap()?;
            count_up(&stream, &mut count, 99, flag)
        })
    })?;
    Runner::Device.check(&graph);
    graph.replay(&stream)?;
    assert_eq!(count.to_host(&stream)?, 6);
    Ok(())
}

fn a_loop_does_not_wait_for_the_host() -> Outcome {
    let stream = stream();
    let (mut count, mut flag) = (Scalar::zero(&stream)?, Scalar::zero(&stream)?);
    count_up(&stream, &mut count, 30, flag.as_view_mut())?;
    let (graph, ()) = stream.capture(|| {
        ops::fill(&stream, 10, &mut count)?;
        stream.repeat_while(&mut flag, 50, |flag| count_up(&stream, &mut count, 30, flag))
    })?;
    let waits = double::calls("Synchronize");
    graph.replay(&stream)?;
    assert_eq!((double::calls("Synchronize") - waits, double::calls("cuGraphLaunch")), (0, 1));
    assert_eq!(count.to_host(&stream)?, 30);
    Ok(())
}
