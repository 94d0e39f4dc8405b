//! The values of an array as text, laid out and shortened as NumPy does it.

use super::copy_as;
use crate::{Array, AsView, Buffer, Global, Result, Slice, SliceMut, Stream, View, ViewMut, c32, c64, error::During};
use bytemuck::Pod;
use std::{any::Any, fmt};

/// Of more elements than this, only `EDGE` are shown at each end of an axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;

/// The values that [`View::display`] has downloaded. Format it with `{}`, or with a precision such as `{:.3}`.
#[derive(Clone)]
pub struct Printed<T> {
    /// How many elements each axis shows, and whether it has more.
    axes: Vec<(usize, bool)>,
    values: Vec<T>,
}

fn download<T: Pod, const N: usize>(stream: &Stream, view: View<'_, T, N>) -> Result<Printed<T>> {
    const OPERATION: &str = "display";
    stream.check_uncaptured(OPERATION)?;
    let axes =
        view.shape().map(|len| if view.len() > THRESHOLD && len > 2 * EDGE { (2 * EDGE, true) } else { (len, false) });
    let cut = Vec::from_iter((0..N).filter(|&axis| axes[axis].1));
    if cut.is_empty() {
        return Ok(Printed { axes: axes.into(), values: view.to_vec(stream)? });
    }
    let mut shown = Array::row_major(OPERATION, stream, axes.map(|axis| axis.0), false)?;
    for corner in 0..1usize << cut.len() {
        let (mut from, mut to) = (view, shown.as_view_mut());
        for (bit, &axis) in cut.iter().enumerate() {
            let end = |len: usize| if corner >> bit & 1 == 0 { 0..EDGE } else { len - EDGE..len };
            (from, to) = (from.narrow(axis, end(view.shape()[axis]))?, to.narrow(axis, end(2 * EDGE))?);
        }
        copy_as(OPERATION, stream, from, to)?;
    }
    Ok(Printed { axes: axes.into(), values: shown.to_vec(stream)? })
}

macro_rules! displays {
    ($($(#[$doc:meta])* [$($generics:tt)*] $type:ty;)*) => {$(
        impl<T: Pod, $($generics)*> $type {
            /// Waits for the stream, and returns the values for printing. Of more than 1,000, it downloads and shows
            /// only the first and last three along each axis.
            $(#[$doc])*
            pub fn display(&self, stream: &Stream) -> Result<Printed<T>> {
                download(stream, AsView::as_view(self)).on_behalf_of("display")
            }
        }
    )*};
}

displays! {
    ///
    /// ```no_run
    /// # use cuda_safe::*;
    /// # let stream = Device::new(0)?.new_stream()?;
    /// let a = Matrix::from_row_major(&stream, 2, 2, &[1.0, -2.5, 0.25, 4.0])?;
    /// assert_eq!(format!("{:.2}", a.t().display(&stream)?), "[[ 1.00  0.25]\n [-2.50  4.00]]");
    /// # Ok::<(), cuda_safe::Error>(())
    /// ```
    [const N: usize] View<'_, T, N>;
    [const N: usize] ViewMut<'_, T, N>;
    [const N: usize] Array<T, N>;
    [] Slice<'_, T>;
    [] SliceMut<'_, T>;
    [] Buffer<T>;
    [] Global<T>;
}

fn text<T: Pod + fmt::Debug>(value: &T, precision: Option<usize>) -> String {
    let plain =
        |value: &dyn fmt::Debug| precision.map_or_else(|| format!("{value:?}"), |digits| format!("{value:.digits$?}"));
    let complex = |re: String, im: String| format!("{re}{}{im}i", if im.starts_with('-') { "" } else { "+" });
    match ((value as &dyn Any).downcast_ref::<c32>(), (value as &dyn Any).downcast_ref::<c64>()) {
        (Some(z), _) => complex(plain(&z.re), plain(&z.im)),
        (_, Some(z)) => complex(plain(&z.re), plain(&z.im)),
        _ => plain(value),
    }
}

/// Writes the part that `axes` describe, inside `depth` brackets.
fn write_part(f: &mut fmt::Formatter<'_>, axes: &[(usize, bool)], depth: usize, texts: &[String]) -> fmt::Result {
    let Some((&(len, is_cut), inner)) = axes.split_first() else { return f.write_str(&texts[0]) };
    let mut parts = Vec::from_iter(texts.chunks(texts.len() / len).map(Some));
    if is_cut {
        parts.insert(EDGE, None);
    }
    let (indent, mut column) = (depth + 1, depth + 1);
    for (index, part) in parts.into_iter().enumerate() {
        let width = part.map_or(3, |texts| texts[0].len());
        if index == 0 {
            f.write_str("[")?;
        } else if inner.is_empty() && column + 1 + width + indent <= LINE_WIDTH {
            column += 1;
            f.write_str(" ")?;
        } else {
            column = indent;
            write!(f, "{}{:indent$}", "\n".repeat(inner.len().max(1)), "")?;
        }
        column += width;
        match part {
            Some(texts) => write_part(f, inner, indent, texts),
            None => f.write_str("..."),
        }?;
    }
    f.write_str("]")
}

impl<T: Pod + fmt::Debug> fmt::Display for Printed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = Vec::from_iter(self.values.iter().map(|value| text(value, f.precision())));
        let Some(width) = texts.iter().map(String::len).max() else { return f.write_str("[]") };
        write_part(f, &self.axes, 0, &Vec::from_iter(texts.iter().map(|text| " ".repeat(width - text.len()) + text)))
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Printed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
