//! One small call of every public routine, for the tests that ask the same of all of them.

use super::sweep::{Classic, Real};
use cuda_safe::{
    Batch, Buffer, Matrix, MatrixMut, MatrixRef, Result, ScalarMut, ScalarRef, Stream, VectorMut, VectorRef, bf16,
    blas::{
        self, Band, BatchStatus, Diagonal::NonUnit, E4m3, Epilogue, GemvInput, Packed, PackedMut, Pivots, Product,
        Side::Left, System, Triangle::Lower,
    },
    c64, f16,
};

const N: usize = 4;

/// The memory behind [`Operands`].
pub struct Storage<T: Classic> {
    matrices: [Matrix<T>; 2],
    vectors: [Buffer<T>; 5],
    scalars: [Buffer<T>; 4],
    reals: [Buffer<T::Real>; 2],
    index: Buffer<i64>,
    factored: (Pivots, BatchStatus),
}

/// Square matrices, vectors that fit them, and scalars.
pub struct Operands<'a, T: Classic> {
    pub a: MatrixRef<'a, T>,
    pub c: MatrixMut<'a, T>,
    pub x: VectorRef<'a, T>,
    pub y: VectorMut<'a, T>,
    pub z: VectorMut<'a, T>,
    pub alpha: ScalarRef<'a, T>,
    pub out: ScalarMut<'a, T>,
    packed: PackedMut<'a, T>,
    rotation: VectorMut<'a, T>,
    pair: (ScalarMut<'a, T>, ScalarMut<'a, T>),
    real: ScalarRef<'a, T::Real>,
    real_out: ScalarMut<'a, T::Real>,
    index: ScalarMut<'a, i64>,
    factored: &'a (Pivots, BatchStatus),
}

impl<T: Classic> Storage<T> {
    pub fn new(stream: &Stream) -> Result<Self> {
        let identity = Vec::from_iter((0..N * N).map(|i| T::from_c64(c64::from(f64::from(i % (N + 1) == 0)))));
        let matrix = || Matrix::from_col_major(stream, N, N, &identity);
        let ones = |len| Buffer::from_slice(stream, &vec![T::ONE; len]);
        Ok(Self {
            matrices: [matrix()?, matrix()?],
            vectors: [ones(N)?, ones(N)?, ones(N)?, ones(N * (N + 1) / 2)?, ones(5)?],
            scalars: [ones(1)?, ones(1)?, ones(1)?, ones(1)?],
            reals: [Buffer::zeros(stream, 1)?, Buffer::zeros(stream, 1)?],
            index: Buffer::zeros(stream, 1)?,
            factored: blas::getrf_batched(stream, &mut Batch::from_col_major(stream, 1, N, N, &identity)?)?,
        })
    }

    /// If they are `awkward`, they are reversed and the inputs conjugated, so that most go through temporaries.
    pub fn operands(&mut self, awkward: bool) -> Result<Operands<'_, T>> {
        let Self { matrices: [a, c], vectors, scalars: [alpha, out, p, q], reals: [real, real_out], index, factored } =
            self;
        let [x, y, z, packed, rotation] = vectors
            .each_mut()
            .map(|vector| if awkward { vector.as_view_mut().reversed() } else { vector.as_view_mut() });
        let (mut a, mut c, mut x, mut alpha) = (a.as_view(), c.as_view_mut(), x.into_view(), alpha.at(0)?);
        if awkward {
            (a, c, x, alpha) = (a.reverse_axis(0)?.conj(), c.reverse_axis(0)?, x.conj(), alpha.conj());
        }
        let (packed, pair) = (PackedMut::new(packed, N, Lower)?, (p.at_mut(0)?, q.at_mut(0)?));
        let (out, real, real_out, index) = (out.at_mut(0)?, real.at(0)?, real_out.at_mut(0)?, index.at_mut(0)?);
        Ok(Operands { a, c, x, y, z, alpha, out, packed, rotation, pair, real, real_out, index, factored })
    }
}

/// A call, with the name that the user knows it by.
pub type Entry<T> = (&'static str, fn(&Stream, Operands<'_, T>) -> Result<()>);

/// Calls of `blas`, on a stream and the operands that have the given name.
macro_rules! entries {
    ($o:ident: $($name:ident($($argument:expr),*);)*) => {
        vec![$((stringify!($name), |stream, $o| blas::$name(stream, $($argument),*).map(drop))),*]
    };
}

fn band<T: Classic>(a: MatrixRef<'_, T>) -> Result<Band<'_, T>> {
    Band::new(a, [N, N], N - 1, 0)
}

fn packed<'a, T: Classic>(storage: &'a PackedMut<'_, T>) -> Packed<'a, T> {
    storage.as_packed()
}

/// The routines that take all four types.
pub fn classic<T: Classic>() -> Vec<Entry<T>> {
    let mut all: Vec<Entry<T>> = entries! { o:
        iamax(o.x); iamax_into(o.x, o.index); iamin(o.x); iamin_into(o.x, o.index);
        asum(o.x); asum_into(o.x, o.real_out); nrm2(o.x); nrm2_into(o.x, o.real_out);
        dotc(o.x, o.x); dotc_into(o.x, o.x, o.out); dotu(o.x, o.x); dotu_into(o.x, o.x, o.out);
        axpy(o.alpha, o.x, o.y); copy(o.x, o.y); swap(o.y, o.z); scal(o.alpha, o.y); scal_real(o.real, o.y);
        rot(o.y, o.z, o.real, o.alpha); rot_real(o.y, o.z, o.real, o.real);
        rotg(o.alpha, T::ONE); rotg_into(o.pair.0, o.pair.1, o.real_out, o.out);
        gemv(o.alpha, o.a, o.x, T::ONE, o.y); gbmv(o.alpha, band(o.a)?, o.x, T::ONE, o.y);
        symv(Lower, o.alpha, o.a, o.x, T::ONE, o.y); hemv(Lower, o.alpha, o.a, o.x, T::ONE, o.y);
        hbmv(o.alpha, band(o.a)?, o.x, T::ONE, o.y); hpmv(o.alpha, packed(&o.packed), o.x, T::ONE, o.y);
        gerc(o.alpha, o.x, o.x, o.c); geru(o.alpha, o.x, o.x, o.c);
        syr(Lower, o.alpha, o.x, o.c); syr2(Lower, o.alpha, o.x, o.x, o.c);
        her(Lower, o.real, o.x, o.c); her2(Lower, o.alpha, o.x, o.x, o.c);
        hpr(o.real, o.x, o.packed); hpr2(o.alpha, o.x, o.x, o.packed);
        trmv(Lower, NonUnit, o.a, o.y); tbmv(NonUnit, band(o.a)?, o.y); tpmv(NonUnit, packed(&o.packed), o.y);
        trsv(Lower, NonUnit, o.a, o.y); tbsv(NonUnit, band(o.a)?, o.y); tpsv(NonUnit, packed(&o.packed), o.y);
        gemm(o.alpha, o.a, o.a, T::ONE, o.c); gemm3m(o.alpha, o.a, o.a, T::ONE, o.c);
        symm(Left, Lower, o.alpha, o.a, o.a, T::ONE, o.c); hemm(Left, Lower, o.alpha, o.a, o.a, T::ONE, o.c);
        syrk(Lower, o.alpha, o.a, T::ONE, o.c); syrk(Lower, T::ZERO, o.a, o.alpha, o.c);
        syr2k(Lower, o.alpha, o.a, o.a, T::ONE, o.c); syrkx(Lower, o.alpha, o.a, o.a, T::ONE, o.c);
        herk(Lower, o.real, o.a, o.real, o.c); her2k(Lower, o.alpha, o.a, o.a, o.real, o.c);
        herkx(Lower, o.alpha, o.a, o.a, o.real, o.c);
        trmm(Left, Lower, NonUnit, o.alpha, o.a, o.a, o.c); trmm_in_place(Left, Lower, NonUnit, o.alpha, o.a, o.c);
        trsm(Left, Lower, NonUnit, o.alpha, o.a, o.c);
        geam(o.alpha, o.a, T::ONE, o.a, o.c); dgmm(Left, o.a, o.x, o.c);
        tpttr(packed(&o.packed), o.c); trttp(o.a, o.packed);
        gemm_batched(o.alpha, o.a.into_batch(), o.a.into_batch(), T::ONE, o.c.into_batch());
        gemv_batched(o.alpha, o.a.into_batch(), o.x.into_row(), T::ONE, o.y.into_row());
        gemm_list(o.alpha, &[o.a; 2], &[o.a.block(.., ..2)?; 2], T::ONE, &mut <[_; 2]>::from(o.c.split(1, 2)?));
        gemv_list(o.alpha, &[o.a; 2], &[o.x; 2], T::ONE, &mut [o.y, o.z]);
        trsm_batched(Left, Lower, NonUnit, o.alpha, o.a.into_batch(), o.c.into_batch());
        getrf_batched(o.c.into_batch()); getrs_batched(System::Plain, o.a.into_batch(), &o.factored.0, o.c.into_batch());
        getri_batched(o.a.into_batch(), &o.factored.0, o.c.into_batch());
        matinv_batched(o.a.into_batch(), o.c.into_batch());
        geqrf_batched(o.c.into_batch(), o.y.into_row()); gels_batched(o.c.into_batch(), o.y.into_col().into_batch());
    };
    let others: [Entry<T>; 5] = [
        ("gemm", |stream, o| blas::gemm(cuda_safe_tests::cublas(stream), o.alpha, o.a, o.a, T::ONE, o.c)),
        ("gemm_grouped", |stream, o| {
            let (b, (left, right)) = (o.a.block(.., ..2)?, o.c.split(1, 2)?);
            blas::gemm_grouped(stream, &mut [left, right].map(|c| Product::new(T::ONE, o.a, b, T::ONE, c)))
        }),
        ("Pivots::to_vec", |stream, o| o.factored.0.to_vec(stream).map(drop)),
        ("BatchStatus::singular", |stream, o| o.factored.1.singular(stream).map(drop)),
        ("BatchStatus::check", |stream, o| o.factored.1.check(stream)),
    ];
    all.extend(others);
    all
}

/// Those, and the routines that take only real types.
pub fn real<T: Real>() -> Vec<Entry<T>> {
    let only: Vec<Entry<T>> = entries! { o:
        dot(o.x, o.x); dot_into(o.x, o.x, o.out); rotm(o.y, o.z, o.rotation.as_view());
        rotmg(o.alpha, o.alpha, T::ONE, T::ONE); rotmg_into(o.pair.0, o.pair.1, o.out, T::ONE, o.rotation);
        sbmv(o.alpha, band(o.a)?, o.x, T::ONE, o.y); spmv(o.alpha, packed(&o.packed), o.x, T::ONE, o.y);
        ger(o.alpha, o.x, o.x, o.c); spr(o.alpha, o.x, o.packed); spr2(o.alpha, o.x, o.x, o.packed);
        matmul(o.alpha, o.a, o.a, T::ONE, o.c, Epilogue::new());
    };
    [classic(), only].concat()
}

/// The products of narrow types and of a longer batch, which make operands of their own.
pub fn mixed() -> Vec<Entry<f32>> {
    fn multiply<A: GemvInput<C, Scale = f32>, C: cuda_safe::Pod>(stream: &Stream, name: &str) -> Result<()> {
        let (a, mut c) = (Matrix::<A>::zeros(stream, 16, 16)?, Matrix::<C>::zeros(stream, 2, 16)?);
        let (a, x, (y, z)) = (a.as_view(), a.row(0)?, c.as_view_mut().split(0, 1)?);
        match name {
            "gemm" => blas::gemm(stream, 1.0, x.into_row(), a, 0.0, y),
            "gemv_batched" => blas::gemv_batched(stream, 1.0, a.into_batch(), x.into_row(), 0.0, y),
            _ => blas::gemv_list(stream, 1.0, &[a; 2], &[x; 2], 0.0, &mut [y.row(0)?, z.row(0)?]),
        }
    }
    fn each(stream: &Stream, name: &str) -> Result<()> {
        let all = [multiply::<f16, f16>, multiply::<f16, f32>, multiply::<bf16, bf16>, multiply::<bf16, f32>];
        all.iter().try_for_each(|multiply| multiply(stream, name))
    }
    vec![
        ("gemm", |stream, _| each(stream, "gemm")),
        ("gemv_batched", |stream, _| each(stream, "gemv_batched")),
        ("gemv_list", |stream, _| each(stream, "gemv_list")),
        ("gemm_batched", |stream, o| {
            let (a, mut c) = (o.a.broadcast([2, N, N])?, Batch::zeros(stream, 2, N, N)?);
            blas::gemm_batched(stream, 1.0, a, a, 0.0, &mut c)
        }),
        ("matmul_fp8", |stream, o| {
            let a = Matrix::<E4m3>::zeros(stream, N, N)?;
            blas::matmul_fp8(stream, 1.0, &a, 1.0, &a, o.c, Epilogue::new())
        }),
    ]
}
