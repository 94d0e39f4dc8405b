//! Devices, allocation, the pool, and running out of memory.

use cuda_safe::{Buffer, Device, Error, Matrix, PinnedBuffer, ops, sys::driver::CUdevice_attribute};
use cuda_safe_tests::{Outcome, assert_refused, double, on_both, on_double, stream, streams};

on_both!(
    a_device_tells_its_attributes,
    sizes_that_overflow_are_refused,
    empty_buffers_work,
    the_peak_outlasts_its_buffers_until_it_is_reset,
    the_pool_keeps_memory_until_it_is_trimmed,
    a_huge_allocation_fails_with_its_size_and_the_program_goes_on,
    huge_allocations_reuse_what_another_stream_dropped,
);
on_double!(a_device_without_pools_frees_behind_the_work, a_stream_reuses_its_own_small_blocks_and_keeps_few);

fn a_device_tells_its_attributes() -> Outcome {
    let (device, count) = (Device::new(0)?, Device::count()?);
    assert_eq!(device, Device::new(0)?);
    assert_eq!(device.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?, 32);
    assert!(!device.name().is_empty() && device.compute_capability() >= (7, 5) && device.multiprocessors() > 0);
    assert_eq!((device.max_grid()[1], device.max_block()[2]), (65535, 64));
    assert_eq!(device.memory_usage()?.total, device.total_memory());
    assert_refused(Device::new(count), &[&format!("device {count}"), &format!("sees {count}")]);
    assert_refused(Device::new(1 << 32), &["4294967296"]);
    Ok(())
}

fn sizes_that_overflow_are_refused() -> Outcome {
    let stream = stream();
    assert_refused(Buffer::<f32>::zeros(&stream, usize::MAX / 2), &["9223372036854775807", "f32"]);
    assert_refused(PinnedBuffer::<f32>::zeros(stream.device(), usize::MAX / 2), &["9223372036854775807"]);
    assert_refused(Matrix::<u8>::zeros(&stream, 1 << 32, 1 << 32), &["4294967296"]);
    Ok(())
}

fn the_peak_outlasts_its_buffers_until_it_is_reset() -> Outcome {
    let (stream, size) = (stream(), 16 << 20);
    let device = stream.device();
    device.trim()?;
    device.reset_memory_peak()?;
    // Earlier tests of the process may have left memory in use.
    let before = device.memory_usage()?.used;
    let kept = Buffer::<u8>::zeros(&stream, size)?;
    drop(Buffer::<u8>::zeros(&stream, 2 * size)?);
    stream.synchronize()?;
    assert_eq!((device.memory_usage()?.peak - before) / size, 3);
    device.reset_memory_peak()?;
    assert_eq!((device.memory_usage()?.peak - before) / size, 1);
    drop(kept);
    Ok(())
}

fn empty_buffers_work() -> Outcome {
    let stream = stream();
    let (empty, mut pinned) = (Buffer::<f64>::from_slice(&stream, &[])?, PinnedBuffer::zeros(stream.device(), 0)?);
    ops::copy(&stream, &empty, &mut pinned)?;
    assert!(empty.to_vec(&stream)?.is_empty() && pinned.write()?.is_empty());
    assert!(Matrix::<f32>::zeros(&stream, 3, 0)?.t().to_vec(&stream)?.is_empty());
    Ok(())
}

fn the_pool_keeps_memory_until_it_is_trimmed() -> Outcome {
    const SIZE: usize = 256 << 20;
    let stream = stream();
    let device = stream.device();
    device.trim()?;
    let before = device.memory_usage()?;
    let buffer = Buffer::<u8>::uninitialized(&stream, SIZE)?;
    assert_eq!(device.memory_usage()?.used, before.used + SIZE);
    drop(buffer);
    stream.synchronize()?;
    let after = device.memory_usage()?;
    assert!(after.used == before.used && after.reserved >= SIZE, "{before:?} {after:?}");
    device.trim()?;
    assert!(device.memory_usage()?.reserved <= before.reserved);

    if !double::is_loaded() {
        device.set_retention_limit(0)?;
        drop(Buffer::<u8>::uninitialized(&stream, SIZE)?);
        stream.synchronize()?;
        let limited = device.memory_usage()?;
        device.set_retention_limit(usize::MAX)?;
        assert!(limited.reserved <= before.reserved, "{before:?} {limited:?}");
    }
    Ok(())
}

fn a_huge_allocation_fails_with_its_size_and_the_program_goes_on() -> Outcome {
    let stream = stream();
    let (kept, bytes) = (Buffer::from_slice(&stream, &[1u8, 2])?, 2 * stream.device().total_memory());
    let error = Buffer::<u8>::zeros(&stream, bytes).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { requested, .. } if requested == bytes), "{error}");
    assert!(error.to_string().contains(&bytes.to_string()));
    assert_eq!(kept.to_vec(&stream)?, [1, 2]);
    Ok(())
}

fn huge_allocations_reuse_what_another_stream_dropped() -> Outcome {
    if double::is_loaded() {
        double::set("capacity", 1 << 24);
    }
    let [a, b] = streams();
    let bytes = a.device().memory_usage()?.free / 10 * 7;
    drop(Buffer::<u8>::zeros(&a, bytes)?);
    drop(a);
    let second = Buffer::<u8>::zeros(&b, bytes + 4096)?;
    assert_eq!(second.at(bytes)?.to_host(&b)?, 0);
    drop(second);
    Ok(b.device().trim()?)
}

fn a_device_without_pools_frees_behind_the_work() -> Outcome {
    double::set("no_pools", 1);
    double::set("capacity", 1000);
    let [a, b] = streams();
    let (x, mut y) = (Buffer::from_slice(&a, &[6u8; 400])?, Buffer::zeros(&b, 400)?);
    ops::copy(&b, &x, &mut y)?;
    drop(x);
    assert_eq!((double::calls("cuMemFree"), a.device().memory_usage()?.used), (0, 800));
    let _fits_once_x_is_freed = Buffer::<u8>::zeros(&a, 400)?;
    assert_eq!((y.to_vec(&a)?, double::calls("Pool")), (vec![6; 400], 0));
    y.disown();
    assert_eq!(a.device().memory_usage()?.used, 400, "memory that another owner frees would count for ever");
    Ok(())
}

fn a_stream_reuses_its_own_small_blocks_and_keeps_few() -> Outcome {
    let [a, b] = streams();
    let address =
        |stream: &cuda_safe::Stream, len| Buffer::<u8>::zeros(stream, len).map(|buffer| buffer.as_view().address());
    let first = address(&a, 100).and(address(&a, 100))?;
    assert_eq!((address(&a, 100)?, double::calls("cuMemAllocFromPoolAsync")), (first, 2));
    assert_ne!(address(&b, 100)?, first);
    drop(b);
    (1000..1400).try_for_each(|len| address(&a, len).map(drop))?;
    assert_eq!(double::live_allocations(), 0, "sizes that never recur were kept, or kept an old block");
    drop((0..200).map(|_| Buffer::<u8>::zeros(&a, 100)).collect::<Result<Vec<_>, _>>()?);
    assert_eq!(double::live_allocations(), 128);
    a.synchronize()?;
    assert_eq!(double::live_allocations(), 0);
    Ok(())
}
