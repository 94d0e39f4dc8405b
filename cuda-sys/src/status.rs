//! Names, messages and error conversion for the libraries' status codes.

use crate::Error;
use std::{
    borrow::Cow,
    ffi::{CStr, c_char},
    fmt, ptr,
};

/// What is known about one status type.
#[derive(Debug)]
#[doc(hidden)]
pub struct Family {
    pub type_name: &'static str,
    pub names: &'static [(i64, &'static str)],
    /// Asks the library for a code's name.
    pub name: fn(u32) -> Option<String>,
    /// Asks the library for a code's description.
    pub message: fn(u32) -> Option<String>,
}

/// The part of [`Status`] that only the raw crates implement.
#[doc(hidden)]
pub trait Sealed: Copy {
    fn family() -> &'static Family;
    fn to_code(self) -> u32;
    fn from_code(code: u32) -> Self;

    #[inline]
    fn returned_by(self, function: Option<&'static str>) -> Result<(), Error> {
        match self.to_code() {
            0 => Ok(()),
            code => Err(Error::Status { function, status: AnyStatus::of_failure(Self::family(), code) }),
        }
    }
}

/// A library's status code, such as [`CUresult`](crate::driver::CUresult). Any number is a valid value.
///
/// This trait is sealed.
pub trait Status: Sealed {
    /// `Ok` for success. Use it on a status that arrives by another way, such as from a C launcher.
    fn result(self) -> Result<(), Error> {
        self.returned_by(None)
    }

    /// The constant's name. For a code that is newer than the bindings, the library is asked.
    fn name(self) -> Option<Cow<'static, str>> {
        AnyStatus::from(self).name()
    }

    /// The library's description of the code, if the library can be loaded and has one.
    fn message(self) -> Option<String> {
        AnyStatus::from(self).message()
    }
}

/// A status code of any of the libraries.
#[derive(Clone, Copy)]
pub struct AnyStatus {
    family: &'static Family,
    code: u32,
}

impl AnyStatus {
    /// Being cold, it keeps the handling of failures out of the way of the calls that succeed.
    #[cold]
    #[inline]
    fn of_failure(family: &'static Family, code: u32) -> Self {
        Self { family, code }
    }

    /// The number.
    pub fn code(self) -> u32 {
        self.code
    }

    /// See [`Status::name`].
    pub fn name(self) -> Option<Cow<'static, str>> {
        match self.family.names.iter().find(|(code, _)| *code == i64::from(self.code)) {
            Some(&(_, name)) => Some(name.into()),
            // For a code that it does not know either, a library answers with a phrase.
            None => (self.family.name)(self.code).filter(|name| !name.contains([' ', '<'])).map(Cow::from),
        }
    }

    /// See [`Status::message`].
    pub fn message(self) -> Option<String> {
        (self.family.message)(self.code)
    }

    /// The typed code, if it is an `S`.
    pub fn downcast<S: Status>(self) -> Option<S> {
        ptr::eq(self.family, S::family()).then(|| S::from_code(self.code))
    }
}

impl<S: Status> From<S> for AnyStatus {
    fn from(status: S) -> Self {
        Self { family: S::family(), code: status.to_code() }
    }
}

impl fmt::Display for AnyStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().unwrap_or_else(|| format!("an unknown {}", self.family.type_name).into());
        write!(f, "{name} ({})", self.code)?;
        self.message().filter(|message| *message != name).map_or(Ok(()), |message| write!(f, ": {message}"))
    }
}

impl fmt::Debug for AnyStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Copies a string that a library returned.
///
/// # Safety
/// A pointer in `returned` is null or points to a C string.
pub unsafe fn text(returned: Result<*const c_char, Error>) -> Option<String> {
    let pointer = returned.ok().filter(|pointer| !pointer.is_null())?;
    // SAFETY: not null, so a C string by the caller's promise.
    Some(unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}
