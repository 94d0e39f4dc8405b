//! The crate's one error type.

use cuda_sys::driver::CUresult;
use std::{fmt, sync::Arc};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Arguments are checked before anything is queued, so a refused call changes nothing.
///
/// `operation` is the call that you made, not a step inside it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of NVIDIA's libraries is missing, lacks a function, or returned an error.
    ///
    /// A fault in queued work shows up here, in some later call, and in every call on that device from then on.
    #[error("{operation}: {cause}{}", advice(cause))]
    #[non_exhaustive]
    Cuda {
        /// The call that failed.
        operation: &'static str,
        /// The raw call's error.
        cause: cuda_sys::Error,
    },
    /// There is no device with that number.
    #[error("there is no CUDA device {ordinal}; the driver sees {count}")]
    #[non_exhaustive]
    NoDevice {
        /// The number that was asked for.
        ordinal: usize,
        /// How many devices there are.
        count: usize,
    },
    /// There is no memory for an allocation, even after waiting for pending frees and trimming the pool. See also
    /// [`is_out_of_memory`](Self::is_out_of_memory).
    #[error("{operation}: out of memory for {requested} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The call that failed.
        operation: &'static str,
        /// The size of the allocation, in bytes. For a library's handle or plan, it is an upper estimate.
        requested: usize,
    },
    /// An operand belongs to another device than the stream.
    #[error("{operation}: the stream is on device {stream}, but an operand is on device {operand}")]
    #[non_exhaustive]
    WrongDevice {
        /// The call that failed.
        operation: &'static str,
        /// The stream's device.
        stream: usize,
        /// The operand's device.
        operand: usize,
    },
    /// The operands' shapes or lengths do not fit together.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    Shape {
        /// The call that failed.
        operation: &'static str,
        /// The shapes, and the rule that they break.
        detail: String,
    },
    /// An index, a range or a view reaches outside what it is taken from.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    OutOfBounds {
        /// The call that failed.
        operation: &'static str,
        /// What was asked for, and the bounds.
        detail: String,
    },
    /// Strides, alignment or conjugation do not suit the call.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    Layout {
        /// The call that failed.
        operation: &'static str,
        /// The layout, and what is wrong with it.
        detail: String,
    },
    /// A size is beyond the address space, or beyond a limit of the device or the library.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    TooLarge {
        /// The call that failed.
        operation: &'static str,
        /// The size and the limit.
        detail: String,
    },
    /// Some other argument is wrong: a name, an image, a kernel's parameters.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    Argument {
        /// The call that failed.
        operation: &'static str,
        /// What is wrong with it.
        detail: String,
    },
    /// This device or installation cannot do what was asked.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    Unsupported {
        /// The call that failed.
        operation: &'static str,
        /// What is lacking.
        detail: String,
    },
    /// A matrix is singular, or lacks full rank.
    #[error(
        "{operation}: the matrix at index {index} is singular{}",
        position.map_or(String::new(), |position| format!(": element {position} of its factor's diagonal vanishes"))
    )]
    #[non_exhaustive]
    Singular {
        /// The call that found it.
        operation: &'static str,
        /// The first such matrix, counting from 0. A single matrix has index 0.
        index: usize,
        /// The first place on the triangular factor's diagonal that shows it, counting from 0. `blas` does not tell.
        position: Option<usize>,
    },
    /// A matrix has no Cholesky factor.
    #[error(
        "{operation}: the matrix at index {index} is not positive definite: its rows and columns up to {position} are not"
    )]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The call that found it.
        operation: &'static str,
        /// The first such matrix, counting from 0. A single matrix has index 0.
        index: usize,
        /// The first place on the diagonal that shows it, counting from 0.
        position: usize,
    },
    /// A matrix holds a NaN or an infinity, or its factors overflow.
    #[error("{operation}: the matrix at index {index} holds a NaN or an infinity, or its factors overflow")]
    #[non_exhaustive]
    NotFinite {
        /// The call that found it.
        operation: &'static str,
        /// The first such matrix, counting from 0. A single matrix has index 0.
        index: usize,
    },
    /// The iteration for a matrix's eigenvalues or singular values did not converge.
    #[error("{operation}: the iteration for the matrix at index {index} did not converge")]
    #[non_exhaustive]
    NoConvergence {
        /// The call that found it.
        operation: &'static str,
        /// The first such matrix, counting from 0. A single matrix has index 0.
        index: usize,
    },
    /// An iterative solver stopped without a solution.
    #[error("{operation}: {detail}. It took {steps} steps, and the relative residual is {residual:.3e}")]
    #[non_exhaustive]
    Unsolved {
        /// The solver's call.
        operation: &'static str,
        /// Why it stopped. The solver's `_into` form tells that as an `Ending`.
        detail: String,
        /// The steps that it took.
        steps: usize,
        /// The norm of the last iterate's residual, over that of the right-hand side.
        residual: f64,
    },
    /// NVRTC or the driver's compiler refused some code.
    #[error("{operation}: {cause}\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The call that failed.
        operation: &'static str,
        /// The compiler's status.
        cause: Box<cuda_sys::Error>,
        /// The compiler's messages.
        log: String,
    },
    /// The call cannot be made during a capture, or a graph cannot be replayed now.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    Capture {
        /// The call that failed.
        operation: &'static str,
        /// What stands in the way.
        detail: String,
    },
    /// A communicator was aborted, because a rank failed or did not answer in time.
    #[error("{operation}: {detail}")]
    #[non_exhaustive]
    Communication {
        /// The call that failed.
        operation: &'static str,
        /// The rank, and what it saw.
        detail: String,
    },
    /// An error of your own, from [`Error::other`].
    #[error("{operation}: {cause}")]
    #[non_exhaustive]
    Other {
        /// The call that failed.
        operation: &'static str,
        /// What was wrapped.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// The call was made from inside the closure of [`Stream::submit`](crate::Stream::submit).
    #[error("{operation}: called from inside `Stream::submit`, whose closure may only make raw calls")]
    #[non_exhaustive]
    Reentered {
        /// The call that failed.
        operation: &'static str,
    },
}

/// The error of a call that would have consumed a `T`, with that value as it was. `?` turns it into an [`Error`].
pub struct Rejected<T>(Box<(Error, T)>);

impl<T> Rejected<T> {
    pub(crate) fn new(error: Error, value: T) -> Self {
        Self(Box::new((error, value)))
    }

    /// Why the call failed.
    pub fn error(&self) -> &Error {
        &self.0.0
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.0.1
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.0.0
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rejected").field(self.error()).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl<T> std::error::Error for Rejected<T> {}

/// Stands for the operation until the public call that failed puts its own name in.
pub(crate) const UNNAMED: &str = "a raw call";

/// This crate starts the driver before it makes any other call, so that status has one usual cause.
fn advice(cause: &cuda_sys::Error) -> &'static str {
    match cause.status() {
        Some(CUresult::CUDA_ERROR_NOT_INITIALIZED) => {
            ". CUDA does not survive a fork: a child cannot use it if its parent had, even only to count devices. \
             Fork before the first CUDA call, or start the child as a new program"
        }
        _ => "",
    }
}

impl From<cuda_sys::Error> for Error {
    fn from(cause: cuda_sys::Error) -> Self {
        Self::Cuda { operation: UNNAMED, cause }
    }
}

impl Error {
    /// Wraps an error or a message of your own, to return it through [`submit`](crate::Stream::submit) or
    /// [`capture`](crate::Stream::capture).
    pub fn other(operation: &'static str, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other { operation, cause: cause.into().into() }
    }
    /// The library's status code behind this error, if it is an `S`.
    pub fn status<S: cuda_sys::Status>(&self) -> Option<S> {
        match self {
            Self::Cuda { cause, .. } => cause.status(),
            Self::Compile { cause, .. } => cause.status(),
            _ => None,
        }
    }

    /// Whether memory ran out: for a buffer, or inside a library, as it made a handle or a plan.
    pub fn is_out_of_memory(&self) -> bool {
        #[cfg(feature = "fft")]
        if self.status() == Some(cufft_sys::cufftResult::CUFFT_ALLOC_FAILED) {
            return true;
        }
        #[cfg(feature = "curand")]
        if self.status() == Some(curand_sys::curandStatus_t::CURAND_STATUS_ALLOCATION_FAILED) {
            return true;
        }
        #[cfg(feature = "linalg")]
        if self.status() == Some(cusolver_sys::cusolverStatus_t::CUSOLVER_STATUS_ALLOC_FAILED) {
            return true;
        }
        #[cfg(feature = "sparse")]
        if self.status() == Some(cusparse_sys::cusparseStatus_t::CUSPARSE_STATUS_ALLOC_FAILED) {
            return true;
        }
        matches!(self, Self::OutOfMemory { .. })
            || self.status() == Some(CUresult::CUDA_ERROR_OUT_OF_MEMORY)
            || self.status() == Some(cublas_sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED)
    }

    /// Turns a library's out-of-memory status into the error that gives the size.
    pub(crate) fn allocating(self, operation: &'static str, requested: usize) -> Self {
        if self.is_out_of_memory() { Self::OutOfMemory { operation, requested } } else { self.named(operation) }
    }

    /// For code that does not know its caller, which [names](During::during) it.
    pub(crate) fn out_of_memory(requested: usize) -> Self {
        Self::OutOfMemory { operation: UNNAMED, requested }
    }

    #[cold]
    pub(crate) fn named(mut self, name: &'static str) -> Self {
        if let Some(operation @ &mut UNNAMED) = self.operation_mut() {
            *operation = name;
        }
        self
    }

    #[cold]
    fn renamed(mut self, name: &'static str) -> Self {
        if let Some(operation) = self.operation_mut() {
            *operation = name;
        }
        self
    }

    /// The name, where it is that of the call that returns the error. The others name a call that the user made earlier.
    fn operation_mut(&mut self) -> Option<&mut &'static str> {
        match self {
            Self::Cuda { operation, .. }
            | Self::OutOfMemory { operation, .. }
            | Self::WrongDevice { operation, .. }
            | Self::Shape { operation, .. }
            | Self::OutOfBounds { operation, .. }
            | Self::Layout { operation, .. }
            | Self::TooLarge { operation, .. }
            | Self::Argument { operation, .. }
            | Self::Unsupported { operation, .. }
            | Self::Compile { operation, .. }
            | Self::Capture { operation, .. }
            | Self::Reentered { operation } => Some(operation),
            Self::NoDevice { .. }
            | Self::Singular { .. }
            | Self::NotPositiveDefinite { .. }
            | Self::NotFinite { .. }
            | Self::NoConvergence { .. }
            | Self::Unsolved { .. }
            | Self::Communication { .. }
            | Self::Other { .. } => None,
        }
    }
}

/// Gives an error the name of the call that the user made.
pub(crate) trait During<T> {
    /// Names an error that has no name yet, such as a raw call's. So it suits a result from the user's own closure too.
    fn during(self, operation: &'static str) -> Result<T>;

    /// Replaces the name, for a step that is itself a public call.
    fn on_behalf_of(self, operation: &'static str) -> Result<T>;
}

impl<T, E: Into<Error>> During<T> for Result<T, E> {
    #[inline]
    fn during(self, operation: &'static str) -> Result<T> {
        self.map_err(|error| error.into().named(operation))
    }

    #[inline]
    fn on_behalf_of(self, operation: &'static str) -> Result<T> {
        self.map_err(|error| error.into().renamed(operation))
    }
}

/// The end of a message about two shapes, if `broadcast` turns the first into the second. Otherwise it is empty.
#[cold]
pub(crate) fn broadcast_hint(name: &str, from: &[usize], to: &[usize]) -> String {
    let repeats = from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(a, b)| a == b || *a == 1);
    match (repeats, from, to) {
        (true, ..) => format!("; to repeat {name}, pass its view's `broadcast({to:?})`"),
        (false, [len], [rows, _]) if len == rows => {
            format!("; to repeat {name} as a column, pass its view's `into_col().broadcast({to:?})`")
        }
        _ => String::new(),
    }
}

/// Returns an error of the given variant, with a formatted detail, unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $operation:expr, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::error::refusal!($variant, $operation, $($detail)+));
        }
    };
}

/// An error of the given variant, with a formatted detail.
macro_rules! refusal {
    ($variant:ident, $operation:expr, $($detail:tt)+) => {
        $crate::Error::$variant { operation: $operation, detail: $crate::error::detail(format_args!($($detail)+)) }
    };
}

pub(crate) use {ensure, refusal};

/// Being cold, it keeps every refusal out of the way of the calls that pass.
#[cold]
pub(crate) fn detail(text: fmt::Arguments<'_>) -> String {
    fmt::format(text)
}
