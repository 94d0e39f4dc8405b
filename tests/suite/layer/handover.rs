//! Events, pinned memory, and memory that leaves the layer as a pointer.

use super::{context, hold, streams};
use cuda_safe::{Device, sys::driver as raw};
use cuda_safe_tests::{Outcome, gpu::Gate, on_both, on_gpu, on_gpu_alone};
use cudarc_layer::{
    curand::CudaRng,
    driver::{DevicePtr, sys::CUevent_flags},
    nvrtc::{CompileError, CompileOptions, Ptx, compile_ptx_with_opts},
};

on_both!(
    a_leaked_slice_keeps_its_values_until_its_next_owner_frees_it,
    pinned_memory_goes_to_the_device_and_back,
    an_event_moves_with_each_record,
    a_missing_file_of_ptx_is_named
);
on_gpu!(options_reach_the_compiler_and_its_log_comes_back, a_global_outlasts_its_view);
on_gpu_alone!(another_librarys_capture_outlasts_pinned_memory_and_generators);

fn a_leaked_slice_keeps_its_values_until_its_next_owner_frees_it() -> Outcome {
    let ([a, b], device) = (streams(), Device::new(0)?);
    let mut x = a.alloc_zeros::<u32>(3)?;
    b.memcpy_htod(&[1, 2, 3], &mut x)?;
    let address = x.leak();
    let other = a.clone_htod(&[7u32; 3])?;
    assert_ne!(other.device_ptr(&a).0, address);
    // SAFETY: the memory has three elements, and no other owner.
    let address = unsafe { a.upgrade_device_ptr::<u32>(address, 2) }.leak();
    device.trim()?;
    // SAFETY: as above.
    let again = unsafe { a.upgrade_device_ptr::<u32>(address, 3) };
    assert_eq!(b.clone_dtoh(&again)?, [1, 2, 3]);
    let before = device.memory_usage()?.used;
    drop(again);
    device.trim()?;
    assert!(device.memory_usage()?.used < before);
    Ok(())
}

fn pinned_memory_goes_to_the_device_and_back() -> Outcome {
    let ([a, b], values) = (streams(), Vec::from_iter(0..50_000u32));
    // SAFETY: it is written before it is read.
    let mut pinned = unsafe { context()?.alloc_pinned_with_flags::<u32>(values.len(), 0) }?;
    pinned.as_mut_slice()?.copy_from_slice(&values);
    let mut x = a.clone_htod(&pinned)?;
    pinned.as_mut_slice()?.fill(9);
    a.memset_zeros(&mut x.slice_mut(..2))?;
    b.memcpy_dtoh(&x, &mut pinned)?;
    assert!(pinned.as_slice()?[..2] == [0, 0] && pinned.as_slice()?[2..] == values[2..]);
    assert!(a.memcpy_htod(&pinned, &mut x.slice_mut(1..)).is_err());
    Ok(())
}

fn another_librarys_capture_outlasts_pinned_memory_and_generators() -> Outcome {
    let [ours, theirs] = streams();
    let (generator, mut graph) = (CudaRng::new(1, ours.clone())?, std::ptr::null_mut());
    ours.synchronize()?;
    // SAFETY: the stream is alive, the pinned memory is not read, and the graph is destroyed once.
    unsafe {
        raw::cuStreamBeginCapture(theirs.cu_stream(), raw::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        let pinned = ours.context().alloc_pinned::<u32>(100).map(drop);
        drop(generator);
        let ended = raw::cuStreamEndCapture(theirs.cu_stream(), &mut graph);
        assert!(pinned.is_ok() && ended.is_ok(), "the allocation gave {pinned:?}, and the capture {ended:?}");
        Ok(raw::cuGraphDestroy(graph)?)
    }
}

fn an_event_moves_with_each_record() -> Outcome {
    let [stream] = streams();
    let event = stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?;
    assert!(event.is_complete() && event.elapsed_ms(&event).is_err());
    Gate::twice(|gate| {
        hold(gate, &stream)?;
        event.record(&stream)?;
        gate.open();
        event.synchronize()?;
        assert_eq!(event.try_is_complete(), Ok(true));
        Ok(())
    })
}

fn a_missing_file_of_ptx_is_named() -> Outcome {
    let error = context()?.load_module(Ptx::from_file("absent.ptx")).unwrap_err();
    assert!(error.to_string().contains("absent.ptx"), "{error}");
    Ok(())
}

fn options_reach_the_compiler_and_its_log_comes_back() -> Outcome {
    let source = "extern \"C\" __global__ void f(float* x) { x[0] = x[1] * x[2] + VALUE; }";
    let options = CompileOptions {
        fmad: Some(false),
        options: vec!["-DVALUE=1".into()],
        arch: Some("compute_80"),
        ..Default::default()
    };
    let ptx = compile_ptx_with_opts(source, options)?.to_src();
    assert!(ptx.contains(".target sm_80") && !ptx.contains("fma"));
    let refusal = compile_ptx_with_opts(source, CompileOptions::default());
    assert!(matches!(refusal, Err(CompileError::CompileError { log, .. }) if log.to_string_lossy().contains("VALUE")));
    Ok(())
}

fn a_global_outlasts_its_view() -> Outcome {
    let [stream] = streams();
    let module = stream.context().load_module(cudarc_layer::nvrtc::compile_ptx("__device__ unsigned char x[3];")?)?;
    stream.memcpy_htod(&[4, 5, 6], &mut module.get_global("x", &stream)?)?;
    assert_eq!(stream.clone_dtoh(&module.get_global("x", &stream)?)?, [4, 5, 6]);
    assert!(module.get_global("y", &stream).is_err());
    Ok(())
}
