//! Attention, and the model of the `llama` example.

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/llama"]
mod llama {
    pub mod generation;
    pub mod model;
    pub mod weights;

    use crate::{Result as Outcome, twins::data};
}

use crate::{
    Figures, Result, Row,
    jobs::{example_path, python},
    timing::against_copy,
    twins::{Twins, data::noise, printed, timed},
};
use cuda_safe::{
    Array, Buffer, Device, Stream, bf16,
    nn::{self, Attention},
    ops::{self, Mean},
};
use llama::{
    generation::Sequences,
    weights::{Sizes, Weights},
};

const SCRIPT: &str = include_str!("../twins/attention.py");

static PLAIN: Twins = Twins::in_script(SCRIPT, "llama", &["plain"]);
static FLEXIBLE: Twins = Twins::in_script(SCRIPT, "llama", &["flexible"]);

pub const ROWS: &[Row] = &[
    ("attention.cudnn", |device| plain(device, "cudnn")),
    ("attention.flash", |device| plain(device, "flash")),
    ("attention.flex.torch", flexible),
    ("attention.decode.copy", one_query),
    ("llama.decode.copy", decode),
    ("llama.prefill.torch", prefill),
];

type Heads = Array<bf16, 4>;

/// The time, and the mean size of the result.
fn measure(
    stream: &Stream,
    len: usize,
    call: impl Fn((&Heads, &Heads, &Heads), &mut Heads) -> cuda_safe::Result<nn::CacheStatus>,
) -> Result<[f64; 2]> {
    let new = |salt| noise(stream, [1, 32, len, 128], salt, 1.0);
    let (q, k, v, mut out) = (new(1)?, new(2)?, new(3)?, new(4)?);
    let (time, _) = timed(stream, 10, || call((&q, &k, &v), &mut out))?;
    Ok([time, ops::reduce_to_host(stream, Mean, &out, |x| x.abs().cast::<f64>())?])
}

fn plain(device: &Device, backend: &str) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let case = |(len, mask): (usize, &str)| {
        let options = || if mask == "causal" { Attention::new().causal() } else { Attention::new() };
        let (name, ours) = (
            format!("{backend}.{len}.{mask}"),
            measure(stream, len, |qkv, out| nn::attention(stream, options(), qkv, out))?,
        );
        PLAIN.compare(&name, ours).map(|figures| (name, figures))
    };
    let cases = [4096, 16384].into_iter().flat_map(|len| [(len, "causal"), (len, "full")]);
    Ok(Figures::worst(cases.map(case).collect::<Result<Vec<_>>>()?))
}

fn flexible(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let ours = measure(stream, 8192, |qkv, out| {
        nn::attention_with(
            stream,
            Attention::new().causal().window(1024),
            qkv,
            (),
            out,
            |score, [_, head, i, j], ()| (j - i).cast::<f32>().mul_add(head.cast::<f32>() * 0.01, score),
        )
    })?;
    FLEXIBLE.compare("flexible", ours)
}

/// A graph goes through eight caches, so that none stays in the L2 cache.
fn one_query(device: &Device) -> Result<Figures> {
    let stream = &device.new_stream()?;
    let caches =
        (0..16).map(|salt| noise(stream, [16, 8, 8192, 64], salt, 1.0)).collect::<cuda_safe::Result<Vec<_>>>()?;
    let (q, mut out) = (noise(stream, [16, 32, 1, 64], 20, 1.0)?, Heads::zeros_with_shape(stream, [16, 32, 1, 64])?);
    let lengths = Buffer::full(stream, 16, 2048)?;
    let layer = |kv: &[Heads]| {
        nn::attention(stream, Attention::new().lengths(&lengths), (&q, &kv[0], &kv[1]), &mut out).map(drop)
    };
    let (graph, ()) = stream.capture(|| caches.chunks(2).try_for_each(layer))?;
    against_copy(stream, caches.len() * 16 * 8 * 2048 * 64 * 2, || graph.replay(stream))
}

fn prompts(batch: usize, sizes: &Sizes) -> Vec<u32> {
    (0..2048 * batch).map(|at| ((31 * at * at + 7) % sizes.vocabulary) as u32).collect()
}

/// The context grows from 2048, and only that much of it is counted.
fn decode(device: &Device) -> Result<Figures> {
    let (stream, sizes) = (&device.new_stream()?, Sizes::one_billion());
    let weights = Weights::seeded(stream, &sizes)?;
    let count: usize = sizes.tensors().map(|(_, shape)| shape.iter().product::<usize>()).sum();
    let case = |batch: usize| {
        let mut sequences = Sequences::new(stream, &weights, batch, 2048 + 512)?;
        sequences.start(&sequences.upload(&prompts(batch, &sizes))?)?;
        let (graph, status) = stream.capture(|| sequences.step())?;
        let cached = sizes.layers * batch * 2048 * 2 * sizes.groups * sizes.head_width;
        let figures = against_copy(stream, 2 * (count + cached), || graph.replay(stream))?;
        status.check(stream)?;
        Result::Ok((batch, figures))
    };
    Ok(Figures::worst([case(1)?, case(16)?]))
}

/// The twin also checks the example's logits against those of `transformers`.
fn prefill(device: &Device) -> Result<Figures> {
    let (stream, sizes) = (&device.new_stream()?, Sizes::one_billion());
    let weights = Weights::seeded(stream, &sizes)?;
    let mut sequences = Sequences::new(stream, &weights, 1, 2048 + 64)?;
    let prompts = sequences.upload(&prompts(1, &sizes))?;
    let (graph, status) = stream.capture(|| sequences.start(&prompts))?;
    let (time, ()) = timed(stream, 10, || graph.replay(stream))?;
    status.check(stream)?;
    let [theirs, _] = printed(&python(SCRIPT, &["prefill", &example_path("llama")?.to_string_lossy()])?, "prefill")?;
    Ok(Figures::costs([1e3 * time, 1e3 * theirs], "us"))
}
