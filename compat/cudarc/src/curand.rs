//! Random numbers from cuRAND's default generator, so that a seed gives the numbers that it gives with cudarc.

use crate::{
    driver::{
        CudaContext, CudaStream, DevicePtrMut,
        capture::{is_capturing, recorded, relaxed},
    },
    error::CurandError,
};
use cuda_safe::{Error, Submission, curand_sys::*};
use fills::{LogNormalFill, NormalFill, UniformFill};
use std::{marker::PhantomData, ptr, sync::Arc};

/// Errors, and the types that can be drawn.
pub mod result {
    pub use super::fills::{LogNormalFill, NormalFill, UniformFill};
    pub use crate::error::CurandError;
}

/// cuRAND's types.
pub mod sys {
    pub use cuda_safe::curand_sys::{curandGenerator_t, curandStatus_t};
}

/// A generator whose work goes on one stream.
#[derive(Debug)]
pub struct CudaRng {
    generator: Arc<Generator>,
    stream: Arc<CudaStream>,
    /// One thread at a time may use a generator.
    _thread: PhantomData<*const ()>,
}

/// A graph shares it, since its state is on the device.
#[derive(Debug)]
struct Generator {
    raw: curandGenerator_t,
    context: Arc<CudaContext>,
}

// SAFETY: cuRAND takes a generator on any thread. Whoever shares it with its `CudaRng` only drops it.
unsafe impl Send for Generator {}
// SAFETY: as above.
unsafe impl Sync for Generator {}

impl Drop for Generator {
    fn drop(&mut self) {
        if self.context.make_current().is_ok() {
            // SAFETY: nobody has the generator any more, and cuRAND frees its state behind the work on the device.
            let _ = relaxed(|| unsafe { curandDestroyGenerator(self.raw) });
        }
    }
}

type Outcome = Result<(), cuda_safe::sys::Error>;

type Plain<T> = unsafe fn(curandGenerator_t, *mut T, usize) -> Outcome;
type Shaped<T> = unsafe fn(curandGenerator_t, *mut T, usize, T, T) -> Outcome;

mod fills {
    use super::*;

    macro_rules! fills {
        ($($name:ident: $signature:ident { $($type:ty => $function:ident),* })*) => {$(
            /// The generator can draw `T` from this distribution.
            pub trait $name<T> {
                #[doc(hidden)]
                const FILL: $signature<T>;
            }

            $(impl $name<$type> for curandGenerator_t {
                const FILL: $signature<$type> = $function;
            })*
        )*};
    }

    fills! {
        UniformFill: Plain { u32 => curandGenerate, f32 => curandGenerateUniform, f64 => curandGenerateUniformDouble }
        NormalFill: Shaped { f32 => curandGenerateNormal, f64 => curandGenerateNormalDouble }
        LogNormalFill: Shaped { f32 => curandGenerateLogNormal, f64 => curandGenerateLogNormalDouble }
    }
}

fn check_uncaptured() -> Result<(), CurandError> {
    match is_capturing() {
        true => Err(CurandError::of(Error::other("cuRAND", "a generator cannot be restarted during a capture"))),
        false => Ok(()),
    }
}

impl CudaRng {
    /// A generator at the start of this seed's numbers.
    pub fn new(seed: u64, stream: Arc<CudaStream>) -> Result<Self, CurandError> {
        let make = || -> Result<_, Error> {
            stream.context().enter()?;
            let mut raw = ptr::null_mut();
            // SAFETY: the output is valid for a write.
            unsafe { curandCreateGenerator(&mut raw, curandRngType_t::CURAND_RNG_PSEUDO_DEFAULT) }?;
            Ok(Arc::new(Generator { raw, context: stream.context().clone() }))
        };
        let mut this = Self { generator: make().map_err(CurandError::of)?, stream, _thread: PhantomData };
        this.restart(curandSetPseudoRandomGeneratorSeed, seed).map(|()| this)
    }

    /// Changes the seed. The offset stays. It is refused during a capture, whose earlier fills have yet to run.
    pub fn set_seed(&mut self, seed: u64) -> Result<(), CurandError> {
        check_uncaptured().and_then(|()| self.restart(curandSetPseudoRandomGeneratorSeed, seed))
    }

    /// Goes to this place in the seed's numbers. It is refused during a capture too.
    pub fn set_offset(&mut self, offset: u64) -> Result<(), CurandError> {
        check_uncaptured().and_then(|()| self.restart(curandSetGeneratorOffset, offset))
    }

    /// Left to the next fill, the seeding could become a part of a graph, whose replays would then all be alike.
    fn restart(&mut self, set: unsafe fn(curandGenerator_t, u64) -> Outcome, value: u64) -> Result<(), CurandError> {
        let raw = self.generator.raw;
        // SAFETY: the generator is alive. The work is on the submission's stream, and writes only the generator's state.
        let seed = |()| unsafe {
            self.stream.inner.submit("cuRAND", &[], |submission| {
                set(raw, value)?;
                Ok(curandSetStream(raw, submission.raw_stream()).and_then(|()| curandGenerateSeeds(raw))?)
            })
        };
        self.stream.context().enter().and_then(seed).map_err(CurandError::of)
    }

    /// Fills `dst` with floats above 0 and up to 1, or with any `u32`.
    pub fn fill_with_uniform<T, Dst: DevicePtrMut<T>>(&self, dst: &mut Dst) -> Result<(), CurandError>
    where
        curandGenerator_t: UniformFill<T>,
    {
        // SAFETY: `fill` passes a live generator, and room for that many elements.
        self.fill(dst, |generator, to, len| unsafe { <curandGenerator_t as UniformFill<T>>::FILL(generator, to, len) })
    }

    /// Fills `dst`, of an even number of `f32` or `f64`, from a normal distribution. It starts at an even element.
    pub fn fill_with_normal<T, Dst: DevicePtrMut<T>>(&self, dst: &mut Dst, mean: T, std: T) -> Result<(), CurandError>
    where
        curandGenerator_t: NormalFill<T>,
    {
        self.fill_pairs(<curandGenerator_t as NormalFill<T>>::FILL, dst, mean, std)
    }

    /// [`fill_with_normal`](Self::fill_with_normal), with the exponential of each number.
    pub fn fill_with_log_normal<T, Dst: DevicePtrMut<T>>(
        &self,
        dst: &mut Dst,
        mean: T,
        std: T,
    ) -> Result<(), CurandError>
    where
        curandGenerator_t: LogNormalFill<T>,
    {
        self.fill_pairs(<curandGenerator_t as LogNormalFill<T>>::FILL, dst, mean, std)
    }

    fn fill_pairs<T>(
        &self,
        generate: Shaped<T>,
        dst: &mut impl DevicePtrMut<T>,
        mean: T,
        std: T,
    ) -> Result<(), CurandError> {
        // cuRAND writes pairs, and would fault on one that is not aligned.
        if !dst.span().bytes.into_vector().address().is_multiple_of(2 * size_of::<T>() as u64) {
            return Err(CurandError::of(Error::other("cuRAND", "the view starts at an odd element")));
        }
        // SAFETY: `fill` passes a live generator, and room for that many elements.
        self.fill(dst, |generator, to, len| unsafe { generate(generator, to, len, mean, std) })
    }

    fn fill<T>(
        &self,
        dst: &mut impl DevicePtrMut<T>,
        generate: impl FnOnce(curandGenerator_t, *mut T, usize) -> Outcome,
    ) -> Result<(), CurandError> {
        let (stream, raw, len) = (&self.stream.inner, self.generator.raw, dst.len());
        let work = |submission: &mut Submission<'_>| {
            if submission.is_capturing() {
                submission.keep_alive(self.generator.clone());
            }
            // SAFETY: the generator is alive, and is set to a stream before each use.
            unsafe { curandSetStream(raw, submission.raw_stream()) }?;
            Ok(generate(raw, submission.pointer(0), len)?)
        };
        let span = self.stream.context().enter().and_then(|()| dst.span().prepare(stream));
        // SAFETY: the work is on the submission's stream, and writes the declared elements.
        span.and_then(|span| recorded(|| unsafe { stream.submit("cuRAND", &[span.access()], work) }))
            .map_err(CurandError::of)
    }
}
