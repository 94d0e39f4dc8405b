//! A seed and a position, as an input of fused calls.

use crate::{
    Result, Scalar, Stream, ViewMut,
    copy::fill_as,
    error::{During, ensure},
    jit::FusedCall,
    ops::{
        InPlace, Inputs,
        closures::{inputs::sealed::Token, map_as, trace::Kind},
    },
};
use cuda_safe_compiler::{ir::Role, trace::Random};

/// A seed, and a position in its sequence.
///
/// A call numbers its elements from the position on, in row-major order, and moves the position past them, up to a
/// multiple of 4. The position is on the device, so each replay of a [`Graph`](crate::Graph) draws new numbers. Make the
/// generator before the capture, or each replay starts it afresh.
#[derive(Debug)]
pub struct Generator {
    seed: u64,
    /// The position over 4.
    group: Scalar<u64>,
}

impl Generator {
    /// At position 0.
    pub fn new(stream: &Stream, seed: u64) -> Result<Self> {
        Ok(Self { seed, group: Scalar::row_major("Generator::new", stream, [], true)? })
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Waits for the stream, and returns the position. With the seed, it is all that a checkpoint needs.
    pub fn position(&self, stream: &Stream) -> Result<u64> {
        self.group.to_host(stream).map(|group| group.wrapping_mul(4)).on_behalf_of("Generator::position")
    }

    /// Moves to a position. It does not wait.
    ///
    /// # Errors
    /// If that is not a multiple of 4.
    pub fn set_position(&mut self, stream: &Stream, position: u64) -> Result<()> {
        const OPERATION: &str = "Generator::set_position";
        ensure!(position.is_multiple_of(4), Argument, OPERATION, "the position {position} is not a multiple of 4");
        fill_as(OPERATION, stream, position / 4, self.group.as_view_mut())
    }
}

impl<Old> Inputs<Generator, Old> for &mut Generator {
    type Values = Random<'static>;

    fn bind<'a>(&'a mut self, call: &mut FusedCall<'a>) -> Random<'a> {
        let (first, position) = (call.load(Role::Repeated, self.group.as_view()), call.position().cast::<u64>());
        call.recorder.random(self.seed, first, position)
    }

    fn after(&self, stream: &Stream, len: usize, _: Token) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        // The generator is borrowed mutably, so nothing else has a view of its position.
        let group = ViewMut(self.group.as_view());
        map_as(Kind::map("Generator"), stream, InPlace, group, |group| group + len.div_ceil(4) as u64)
    }
}
