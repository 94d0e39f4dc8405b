//! The built-in operations, against the bandwidth of a device copy. `scripts/torch_ops.py` has the same cases.

use crate::{
    Figures, Result, Row,
    timing::{compare, device_time, random},
};
use cuda_safe::{Buffer, Device, MatrixMut, MatrixRef, Stream, ops};

pub const ROWS: &[Row] = &[
    ("ops.contiguous.copy", contiguous),
    ("ops.transposed.copy", transposed),
    ("ops.ragged.copy", ragged),
    ("ops.broadcast.copy", broadcast),
    ("softmax.contiguous.copy", softmax_contiguous),
    ("softmax.strided.copy", softmax_strided),
    ("softmax.skinny.copy", softmax_skinny),
];

const N: usize = 8192;
const LONG: usize = 1 << 22;

/// Where a row-major matrix lies in its buffer.
#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    shape: [usize; 2],
    pitch: usize,
}

const fn dense(rows: usize, cols: usize) -> Place {
    Place { offset: 0, shape: [rows, cols], pitch: cols }
}

const SQUARE: Place = dense(N, N);
/// The pitch of the matrices that the ragged blocks are cut from.
const WIDE: usize = N + 3;
/// Both blocks start at row 1 and column 2, which is an odd offset.
const RAGGED: Place = Place { offset: WIDE + 2, shape: [N - 1, N + 1], pitch: WIDE };
const RAGGED_TURNED: Place = Place { shape: [N + 1, N - 1], ..RAGGED };

type Call = fn(&Stream, MatrixRef<'_, f32>, MatrixRef<'_, f32>, MatrixMut<'_, f32>) -> cuda_safe::Result<()>;

/// A name, the place of `a`, that of `b` and the output, how many matrices of that size must move, and the call.
type Case = (&'static str, Place, Place, usize, Call);

fn worst(device: &Device, cases: &[Case]) -> Result<Figures> {
    let stream = device.new_stream()?;
    let values = random(WIDE * WIDE, |x, _| 4.0 * x as f32);
    let (a, b) = (Buffer::from_slice(&stream, &values)?, Buffer::from_slice(&stream, &values)?);
    let (mut out, mut copied) = (Buffer::zeros(&stream, values.len())?, Buffer::zeros(&stream, N * N)?);
    let mut figures = Vec::new();
    for &(name, first, place, matrices, call) in cases {
        let x = a.as_slice().strided(first.offset, first.shape, [first.pitch as isize, 1])?;
        let y = b.as_slice().strided(place.offset, place.shape, [place.pitch as isize, 1])?;
        let mut z = out.as_slice_mut().strided(place.offset, place.shape, [place.pitch as isize, 1])?;
        let mut ours = || device_time(&stream, 10, || Ok(call(&stream, x, y, z.reborrow())?));
        // Between contiguous views, this is the driver's own copy.
        let mut copy = || device_time(&stream, 10, || Ok(ops::copy(&stream, a.slice(..N * N)?, &mut copied)?));
        let times = compare(15, [&mut ours, &mut copy])?;
        figures.push((
            name,
            Figures::bandwidths(times, [matrices * y.len(), 2 * N * N].map(|len| len * size_of::<f32>())),
        ));
    }
    Ok(Figures::worst(figures))
}

fn contiguous(device: &Device) -> Result<Figures> {
    let cases: &[Case] = &[
        ("a + b", SQUARE, SQUARE, 3, |stream, a, b, out| ops::add(stream, a, b, out)),
        ("a * s", SQUARE, SQUARE, 2, |stream, a, _, out| ops::mul(stream, a, 1.5, out)),
        ("sigmoid(a)", SQUARE, SQUARE, 2, |stream, a, _, out| ops::sigmoid(stream, a, out)),
        ("tanh(a)", SQUARE, SQUARE, 2, |stream, a, _, out| ops::tanh(stream, a, out)),
    ];
    worst(device, cases)
}

fn transposed(device: &Device) -> Result<Figures> {
    let cases: &[Case] = &[
        ("at", SQUARE, SQUARE, 2, |stream, a, _, out| ops::copy(stream, a.t(), out)),
        ("at + b", SQUARE, SQUARE, 3, |stream, a, b, out| ops::add(stream, a.t(), b, out)),
        ("a + bt", SQUARE, SQUARE, 3, |stream, a, b, out| ops::add(stream, a, b.t(), out)),
        ("at + bt", SQUARE, SQUARE, 3, |stream, a, b, out| ops::add(stream, a.t(), b.t(), out)),
        ("tanh(at)", SQUARE, SQUARE, 2, |stream, a, _, out| ops::tanh(stream, a.t(), out)),
    ];
    worst(device, cases)
}

fn ragged(device: &Device) -> Result<Figures> {
    let cases: &[Case] = &[
        ("ragged a + b", RAGGED, RAGGED, 3, |stream, a, b, out| ops::add(stream, a, b, out)),
        ("ragged at + b", RAGGED_TURNED, RAGGED, 3, |stream, a, b, out| ops::add(stream, a.t(), b, out)),
    ];
    worst(device, cases)
}

fn broadcast(device: &Device) -> Result<Figures> {
    let cases: &[Case] = &[
        ("repeat a row", dense(1, N), SQUARE, 1, |stream, a, _, out| ops::copy(stream, a.broadcast([N, N])?, out)),
        ("repeat a column", dense(N, 1), SQUARE, 1, |stream, a, _, out| ops::copy(stream, a.broadcast([N, N])?, out)),
        ("add a row", dense(1, N), SQUARE, 2, |stream, a, b, out| ops::add(stream, b, a.broadcast([N, N])?, out)),
        ("add a column", dense(N, 1), SQUARE, 2, |stream, a, b, out| ops::add(stream, b, a.broadcast([N, N])?, out)),
    ];
    worst(device, cases)
}

fn softmax<const AXIS: usize>(name: &'static str, place: Place) -> Case {
    (name, place, place, 2, |stream, a, _, out| ops::softmax(stream, AXIS, a, out))
}

fn softmax_contiguous(device: &Device) -> Result<Figures> {
    worst(device, &[softmax::<1>("softmax, axis 1", SQUARE)])
}

fn softmax_strided(device: &Device) -> Result<Figures> {
    worst(device, &[softmax::<0>("softmax, axis 0", SQUARE)])
}

fn softmax_skinny(device: &Device) -> Result<Figures> {
    let cases = &[
        softmax::<0>("softmax of 2^22 x 10, axis 0", dense(LONG, 10)),
        softmax::<1>("softmax of 2^22 x 10, axis 1", dense(LONG, 10)),
        softmax::<0>("softmax of 16 x 2^22, axis 0", dense(16, LONG)),
        softmax::<1>("softmax of 16 x 2^22, axis 1", dense(16, LONG)),
    ];
    worst(device, cases)
}
