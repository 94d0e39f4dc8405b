//! A Llama's weights on the device, in the order that the kernels want.

use super::Outcome;
use cuda_safe::{Buffer, Matrix, Stream, bf16, ops};

#[derive(Clone, Debug, PartialEq)]
pub struct Sizes {
    pub layers: usize,
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    /// Of heads that share their keys and values.
    pub groups: usize,
    pub head_width: usize,
    pub vocabulary: usize,
    pub epsilon: f32,
    /// Whether the embedding also gives the logits.
    pub is_tied: bool,
    /// The angle for each position, of each pair in a head.
    pub frequencies: Vec<f32>,
}

pub fn frequencies(base: f32, head_width: usize) -> Vec<f32> {
    (0..head_width / 2).map(|pair| base.powf((2 * pair) as f32 / head_width as f32).recip()).collect()
}

impl Sizes {
    /// Those of Llama 3.2 1B.
    pub fn one_billion() -> Self {
        Self {
            layers: 16,
            width: 2048,
            inner_width: 8192,
            heads: 32,
            groups: 8,
            head_width: 64,
            vocabulary: 128_256,
            epsilon: 1e-5,
            is_tied: true,
            frequencies: frequencies(5e5, 64),
        }
    }

    /// The name and the shape that `transformers` gives each tensor, in the order in which they are loaded.
    pub fn tensors(&self) -> impl Iterator<Item = (String, Vec<usize>)> {
        let Self { width, inner_width, vocabulary, .. } = *self;
        let [queries, keys] = [self.heads, self.groups].map(|count| count * self.head_width);
        let of_layer = move |layer: usize| {
            let next_norm =
                if layer + 1 < self.layers { format!("layers.{}.input_layernorm", layer + 1) } else { "norm".into() };
            let own = [
                ("self_attn.q_proj", vec![queries, width]),
                ("self_attn.k_proj", vec![keys, width]),
                ("self_attn.v_proj", vec![keys, width]),
                ("mlp.gate_proj", vec![inner_width, width]),
                ("mlp.up_proj", vec![inner_width, width]),
                ("self_attn.o_proj", vec![width, queries]),
                ("mlp.down_proj", vec![width, inner_width]),
                ("post_attention_layernorm", vec![width]),
            ];
            own.into_iter()
                .map(move |(name, shape)| (format!("layers.{layer}.{name}"), shape))
                .chain([(next_norm, vec![width])])
        };
        let first =
            [("embed_tokens".into(), vec![vocabulary, width]), ("layers.0.input_layernorm".into(), vec![width])];
        let all = first.into_iter().chain((0..self.layers).flat_map(of_layer));
        let head = (!self.is_tied).then(|| ("lm_head.weight".into(), vec![vocabulary, width]));
        all.map(|(name, shape)| (format!("model.{name}.weight"), shape)).chain(head)
    }
}

pub struct Layer {
    /// The rows that turn together are neighbours.
    pub qkv: Matrix<bf16>,
    /// Each gate's row is followed by that of its value.
    pub gated: Matrix<bf16>,
    pub output: Matrix<bf16>,
    pub down: Matrix<bf16>,
    /// Of the norms after attention and after the layer.
    pub middle_gains: Buffer<bf16>,
    pub next_gains: Buffer<bf16>,
}

pub struct Weights {
    pub sizes: Sizes,
    pub embedding: Matrix<bf16>,
    pub first_gains: Buffer<bf16>,
    pub layers: Vec<Layer>,
    pub head: Option<Matrix<bf16>>,
    /// For each row of `qkv`. The values do not turn.
    pub frequencies: Buffer<f32>,
}

impl Weights {
    /// `load` gives the tensor with a name and a shape.
    pub fn new(
        stream: &Stream,
        sizes: &Sizes,
        mut load: impl FnMut(&str, &[usize]) -> Outcome<Buffer<bf16>>,
    ) -> Outcome<Self> {
        let Sizes { width, inner_width, heads, groups, head_width, vocabulary, .. } = *sizes;
        let mut tensors = sizes.tensors();
        let mut next =
            || tensors.next().map_or(Err("a tensor is not listed".into()), |(name, shape)| load(&name, &shape));
        let matrix = |values, rows, cols| Matrix::from_buffer(values, [rows, cols]).map_err(cuda_safe::Error::from);
        let (embedding, first_gains, mut layers) = (matrix(next()?, vocabulary, width)?, next()?, Vec::new());
        for _ in 0..sizes.layers {
            let mut qkv = Matrix::uninitialized(stream, (heads + 2 * groups) * head_width, width)?;
            for (first, count, halves) in [(0, heads, 2), (heads, groups, 2), (heads + groups, groups, 1)] {
                let rows = qkv.block_mut(first * head_width..(first + count) * head_width, ..)?;
                let to = rows.reshape([count, head_width / halves, halves, width])?.swap_axes(1, 2)?;
                ops::copy(stream, next()?.as_slice().reshape(to.shape())?, to)?;
            }
            let mut gated = Matrix::uninitialized(stream, 2 * inner_width, width)?;
            for half in 0..2 {
                let to = gated.as_view_mut().reshape([inner_width, 2, width])?.narrow(1, half..=half)?;
                ops::copy(stream, next()?.as_slice().reshape(to.shape())?, to)?;
            }
            let (output, down) = (matrix(next()?, width, heads * head_width)?, matrix(next()?, width, inner_width)?);
            layers.push(Layer { qkv, gated, output, down, middle_gains: next()?, next_gains: next()? });
        }
        let head = if sizes.is_tied { None } else { Some(matrix(next()?, vocabulary, width)?) };
        let mut frequencies =
            Vec::from_iter(sizes.frequencies.iter().flat_map(|&each| [each; 2])).repeat(heads + groups);
        frequencies.resize((heads + 2 * groups) * head_width, 0.0);
        Ok(Self {
            sizes: sizes.clone(),
            embedding,
            first_gains,
            layers,
            head,
            frequencies: Buffer::from_slice(stream, &frequencies)?,
        })
    }

    /// Weights from a hash, with gains near 1.
    pub fn seeded(stream: &Stream, sizes: &Sizes) -> Outcome<Self> {
        let mut salt = 0;
        Self::new(stream, sizes, |_, shape| {
            salt += 1;
            let (mean, range) = if let [_, cols] = *shape { (0.0, (12.0 / cols as f32).sqrt()) } else { (1.0, 0.5) };
            let mut values = Buffer::uninitialized(stream, shape.iter().product())?;
            cuda_safe::tile::map(stream, [512], ops::Index, &mut values, |_, [at]| {
                (super::data::unit(at, salt) - 0.5) * range + mean
            })?;
            Ok(values)
        })
    }
}
