//! Sequences that grow by a token at a time, with the sampler on the device.

use super::{
    Outcome,
    model::Pass,
    weights::{Sizes, Weights},
};
use cuda_safe::{
    Batch, Buffer, Matrix, Result, Stream, bf16,
    nn::CacheStatus,
    ops::{self, InPlace},
    random::{self, Generator, Sampling},
    tile,
};

/// A prompt is padded to a multiple of this, and has the tiles of a long one. So all lengths take the same kernels.
const PADDING: usize = 128;
const LONG_PROMPT: usize = 2048;

/// What may have gone wrong on the device.
pub struct Status(Vec<CacheStatus>, ops::IndexStatus);

impl Status {
    pub fn check(&self, stream: &Stream) -> Result<()> {
        self.0.iter().try_for_each(|status| status.check(stream)).and_then(|()| self.1.check(stream))
    }
}

/// Prompts of one length, on the device.
pub struct Prompts {
    padded: Buffer<u32>,
    last_rows: Buffer<u32>,
    len: usize,
}

/// Compiles side by side all the kernels that such [`Sequences`] need. It needs no weights, so those can load meanwhile.
pub fn compile(stream: &Stream, sizes: &Sizes, batch: usize, longest: usize) -> Outcome<()> {
    let one_layer = Sizes { layers: 1, ..sizes.clone() };
    let weights =
        Weights::new(stream, &one_layer, |_, shape| Ok(Buffer::uninitialized(stream, shape.iter().product())?))?;
    let mut sequences = Sequences::new(stream, &weights, batch, longest)?;
    let prompts = sequences.upload(&vec![0; batch])?;
    Ok(ops::compile_ahead(stream, [()], |()| sequences.start(&prompts).and_then(|_| sequences.step().map(drop)))?)
}

pub struct Sequences<'a> {
    stream: &'a Stream,
    weights: &'a Weights,
    caches: Vec<Batch<bf16>>,
    generator: Generator,
    /// They count the newest token, which is not yet in the cache.
    pub lengths: Buffer<u32>,
    /// The newest token of each sequence, and the logits that it was drawn from.
    pub tokens: Buffer<u32>,
    pub logits: Matrix<f32>,
}

impl<'a> Sequences<'a> {
    /// With room for `batch` sequences of `longest` tokens.
    pub fn new(stream: &'a Stream, weights: &'a Weights, batch: usize, longest: usize) -> Result<Self> {
        let (sizes, zeros) = (&weights.sizes, || Buffer::zeros(stream, batch));
        let cache = |_| {
            Batch::uninitialized(stream, batch, longest.next_multiple_of(PADDING), 2 * sizes.groups * sizes.head_width)
        };
        let (caches, logits) =
            ((0..sizes.layers).map(cache).collect::<Result<_>>()?, Matrix::zeros(stream, batch, sizes.vocabulary)?);
        Ok(Self {
            stream,
            weights,
            caches,
            generator: Generator::new(stream, 1)?,
            lengths: zeros()?,
            tokens: zeros()?,
            logits,
        })
    }

    /// `tokens` has the prompt of each sequence in turn.
    pub fn upload(&self, tokens: &[u32]) -> Outcome<Prompts> {
        let (batch, room, vocabulary) = (self.tokens.len(), self.caches[0].shape()[1], self.weights.sizes.vocabulary);
        let len = tokens.len() / batch;
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            return Err(format!("token {token} is beyond the vocabulary of {vocabulary}").into());
        } else if !(1..=room).contains(&len) || len * batch != tokens.len() {
            return Err(format!("{} tokens are not {batch} prompts of 1 to {room}", tokens.len()).into());
        }
        let rows = len.next_multiple_of(PADDING);
        let padded = Vec::from_iter(tokens.chunks(len).flat_map(|prompt| prompt.iter().copied().cycle().take(rows)));
        let last_rows = Vec::from_iter((0..batch).map(|sequence| (sequence * rows + len - 1) as u32));
        Ok(Prompts {
            padded: Buffer::from_slice(self.stream, &padded)?,
            last_rows: Buffer::from_slice(self.stream, &last_rows)?,
            len,
        })
    }

    /// Queues the prompts, and draws the first tokens.
    pub fn start(&mut self, prompts: &Prompts) -> Result<Status> {
        let (pass, last) = (self.pass(), &self.weights.layers[self.caches.len() - 1]);
        self.count(0, prompts.len.next_multiple_of(PADDING))?;
        let (hidden, statuses) =
            Pass { rows: LONG_PROMPT, ..pass }.run(&prompts.padded, &self.lengths, &mut self.caches)?;
        pass.logits(&pass.gather(&hidden.0, &prompts.last_rows, &last.next_gains)?, &mut self.logits)?;
        self.count(0, prompts.len + 1)?;
        self.draw(statuses)
    }

    /// Queues one more token for each sequence. One graph of this serves every step.
    pub fn step(&mut self) -> Result<Status> {
        let pass = self.pass();
        let (hidden, statuses) = pass.run(&self.tokens, &self.lengths, &mut self.caches)?;
        pass.logits(&hidden, &mut self.logits)?;
        self.count(1, 1)?;
        self.draw(statuses)
    }

    fn pass(&self) -> Pass<'a> {
        Pass { stream: self.stream, weights: self.weights, rows: self.tokens.len() }
    }

    /// `lengths = kept * lengths + more`.
    fn count(&mut self, kept: u32, more: usize) -> Result<()> {
        tile::map(self.stream, [128], InPlace, &mut self.lengths, |_, length| length * kept + more as u32)
    }

    fn draw(&mut self, statuses: Vec<CacheStatus>) -> Result<Status> {
        let sampling = Sampling::logits(0.8).top_k(50.min(self.logits.cols())).top_p(0.9);
        Ok(Status(
            statuses,
            random::choose(self.stream, &mut self.generator, sampling, 1, &self.logits, &mut self.tokens)?,
        ))
    }
}
