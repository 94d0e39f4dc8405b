//! Sparse matrices against cuSPARSE called directly, the check of a pattern, and a loop on the device.

#[path = "../../examples/science/laplacian.rs"]
mod laplacian;

use crate::{
    Figures, Result, Row,
    jobs::science,
    timing::{Times, compare, device_time, random},
};
use cuda_safe::{
    Bool, Buffer, Device, Pod, Scalar, ScalarMut, Slice, Stream,
    cusparse_sys::*,
    ops::{self, InPlace},
    sparse::{self, Csr},
};
use laplacian::laplacian;
use std::{ffi::c_void, ptr, time::Instant};

pub const ROWS: &[Row] = &[
    ("spmv.raw", products),
    ("job.cg.cupy", |_| science(&["cg"], &[("1 cg", "1 cg")])),
    ("job.cg.small.cupy", |_| science(&["cg-32"], &[("1 cg", "1 cg")])),
    ("csr.check.growth", checks),
    ("csr.transpose.raw", transpose),
    ("loop.turn.host", turns),
];

const REAL: cudaDataType = cudaDataType::CUDA_R_64F;
const BASE: cusparseIndexBase_t = cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO;

fn pointer<T: Pod>(slice: Slice<'_, T>) -> *mut c_void {
    slice.into_vector().address() as _
}

/// A handle on the stream. Destroying one waits for the device, so it is left.
fn raw_handle(stream: &Stream) -> Result<cusparseHandle_t> {
    let mut handle = ptr::null_mut();
    // SAFETY: the output is valid for a write, and earlier calls have left the context current.
    unsafe { cusparseCreate(&mut handle).and(Ok(stream.raw()?)).and_then(|raw| cusparseSetStream(handle, raw)) }?;
    Ok(handle)
}

/// The time from an idle stream until the work is done.
fn wall_time<R>(stream: &Stream, work: impl FnOnce() -> Result<R>) -> Result<f64> {
    stream.synchronize()?;
    let (start, _result) = (Instant::now(), work()?);
    Ok(stream.synchronize().map(|()| start.elapsed().as_secs_f64())?)
}

/// 2^24 edges between 2^21 nodes. Both ends favour the same few nodes, so that degrees follow a power law.
fn power_law(stream: &Stream) -> Result<Csr<f64>> {
    const NODES: usize = 1 << 21;
    // The odd factor scatters the busy nodes.
    let node = |x: f64| (x.abs().powi(3) * NODES as f64) as usize * 1_000_003 % NODES;
    let (rows, columns): (Vec<_>, Vec<_>) =
        random(1 << 24, |x, y| [node(x), node(y)]).into_iter().map(<(_, _)>::from).unzip();
    Ok(Csr::from_triplets(stream, [NODES; 2], &rows, &columns, &random(rows.len(), |x, _| x))?)
}

fn products(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let cases = [
        ("Laplacian", product(&stream, &laplacian(&stream, 128)?)?),
        ("power law", product(&stream, &power_law(&stream)?)?),
    ];
    Ok(Figures::worst(cases))
}

fn product(stream: &Stream, a: &Csr<f64>) -> Result<Figures> {
    let (n, handle) = (a.rows(), raw_handle(stream)?);
    let (x, mut y) = (Buffer::from_slice(stream, &random(n, |x, _| x))?, Buffer::<f64>::zeros(stream, n)?);
    let (op, algorithm) =
        (cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE, cusparseSpMVAlg_t::CUSPARSE_SPMV_ALG_DEFAULT);
    let (index, [one, zero]) =
        (cusparseIndexType_t::CUSPARSE_INDEX_32I, [&1.0f64, &0.0].map(|scalar| ptr::from_ref(scalar).cast()));
    let (mut matrix, mut from, mut to, mut bytes) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut(), 0);
    let (offsets, columns, values) = (pointer(a.offsets()), pointer(a.columns()), pointer(a.values()));
    // SAFETY: the arrays have these sizes and outlive the descriptors, and all their work is on this stream.
    let buffer = unsafe {
        cusparseCreateCsr(
            &mut matrix,
            n as i64,
            n as i64,
            a.nnz() as i64,
            offsets,
            columns,
            values,
            index,
            index,
            BASE,
            REAL,
        )?;
        cusparseCreateDnVec(&mut from, n as i64, pointer(x.as_slice()), REAL)?;
        cusparseCreateDnVec(&mut to, n as i64, pointer(y.as_slice()), REAL)?;
        cusparseSpMV_bufferSize(handle, op, one, matrix, from, zero, to, REAL, algorithm, &mut bytes)?;
        let buffer = Buffer::<u8>::uninitialized(stream, bytes)?;
        cusparseSpMV_preprocess(handle, op, one, matrix, from, zero, to, REAL, algorithm, pointer(buffer.as_slice()))?;
        buffer
    };
    // SAFETY: as above.
    let raw = || unsafe {
        Ok(cusparseSpMV(handle, op, one, matrix, from, zero, to, REAL, algorithm, pointer(buffer.as_slice()))?)
    };
    let mut ours = || Ok(sparse::spmv(stream, 1.0, a, &x, 0.0, &mut y)?);
    let times = compare(31, [&mut || device_time(stream, 20, &mut ours), &mut || device_time(stream, 20, raw)])?;
    // SAFETY: the descriptors are ours.
    unsafe { cusparseDestroySpMat(matrix).and(cusparseDestroyDnVec(from)).and(cusparseDestroyDnVec(to)) }?;
    Ok(Figures::times(times))
}

/// The time for each entry to make a matrix of 10^8 entries, against one of 10^7. That includes copying the arrays.
fn checks(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let measure = |entries: usize| -> Result<[f64; 2]> {
        let (rows, values) = (entries / 10, vec![1.0f32; entries]);
        let offsets = Vec::from_iter((0..=rows as i32).map(|row| 10 * row));
        let columns = Vec::from_iter((0..entries).map(|entry| (entry % 10 * (rows / 10) + entry / 100) as i32));
        let upload = || Ok(Csr::<f32>::from_host(&stream, [rows; 2], &offsets, &columns, &values)?);
        let a = upload()?;
        let copy = || Ok(Csr::from_device(&stream, [rows; 2], a.offsets(), a.columns(), a.values())?);
        let mut on_device = (0..5).map(|_| wall_time(&stream, copy)).collect::<Result<Vec<_>>>()?;
        on_device.sort_by(f64::total_cmp);
        let times = [wall_time(&stream, upload)?, on_device[2]];
        eprintln!(
            "#   {entries} entries: {:.1} ms from the host, {:.3} ms from the device",
            times[0] * 1e3,
            times[1] * 1e3
        );
        Ok(times.map(|time| time * 1e9 / entries as f64))
    };
    let (small, large) = (measure(10_000_000)?, measure(100_000_000)?);
    let figures = |k: usize| Figures::costs([large[k], small[k]], "ns");
    Ok(Figures::worst([("from the host", figures(0)), ("from the device", figures(1))]))
}

fn transpose(device: &Device) -> Result<Figures> {
    let stream = device.new_stream()?;
    let (a, handle) = (laplacian(&stream, 128)?, raw_handle(&stream)?);
    let (n, entries, mut bytes) = (a.rows() as i32, a.nnz() as i32, 0);
    let (offsets, rows) = (Buffer::<i32>::zeros(&stream, a.rows() + 1)?, Buffer::<i32>::zeros(&stream, a.nnz())?);
    let values = Buffer::<f64>::zeros(&stream, a.nnz())?;
    let from = [pointer(a.values()), pointer(a.offsets()), pointer(a.columns())];
    let to = [pointer(values.as_slice()), pointer(offsets.as_slice()), pointer(rows.as_slice())];
    let (action, algorithm) = (cusparseAction_t::CUSPARSE_ACTION_NUMERIC, cusparseCsr2CscAlg_t::CUSPARSE_CSR2CSC_ALG1);
    macro_rules! call {
        ($function:ident, $last:expr) => {
            $function(
                handle,
                n,
                n,
                entries,
                from[0],
                from[1].cast(),
                from[2].cast(),
                to[0],
                to[1].cast(),
                to[2].cast(),
                REAL,
                action,
                BASE,
                algorithm,
                $last,
            )
        };
    }
    // SAFETY: the arrays have these sizes, and all their work is on this stream.
    unsafe { call!(cusparseCsr2cscEx2_bufferSize, &mut bytes) }?;
    let buffer = Buffer::<u8>::uninitialized(&stream, bytes)?;
    // SAFETY: as above.
    let raw = || Ok(unsafe { call!(cusparseCsr2cscEx2, pointer(buffer.as_slice())) }?);
    Ok(Figures::times(compare(
        5,
        [&mut || wall_time(&stream, || Ok(a.t().to_csr(&stream)?)), &mut || wall_time(&stream, raw)],
    )?))
}

/// A turn of a loop around one tiny kernel, against replaying that kernel and reading the flag on the host.
fn turns(device: &Device) -> Result<Figures> {
    const TURNS: u32 = 200;
    let stream = device.new_stream()?;
    let (mut count, mut flag) = (Scalar::<u32>::zero(&stream)?, Scalar::<Bool>::zero(&stream)?);
    let mut step = |flag: ScalarMut<'_, Bool>| {
        ops::map(&stream, InPlace, (&mut count, flag), |(count, _)| (count + 1, ((count + 1) % TURNS).ne(0)))
    };
    let (one, ()) = stream.capture(|| step(flag.as_view_mut()))?;
    let (all, ()) = stream.capture(|| {
        step(flag.as_view_mut()).and_then(|()| stream.repeat_while(&mut flag, TURNS as usize, &mut step))
    })?;
    if let Some(reason) = all.host_control() {
        return Err(format!("the device does not run the loop: {reason}").into());
    }
    let on_host = || {
        for _ in 0..TURNS {
            if !bool::from(one.replay(&stream).and_then(|()| flag.to_host(&stream))?) {
                break;
            }
        }
        Ok(())
    };
    let times =
        compare(21, [&mut || wall_time(&stream, || Ok(all.replay(&stream)?)), &mut || wall_time(&stream, on_host)])?;
    Ok(Figures::times(Times { medians: times.medians.map(|time| time / f64::from(TURNS)), ..times }))
}
