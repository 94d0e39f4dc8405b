//! A model as `transformers` saves it: `config.json`, and safetensors in one file or in shards.

use super::{
    Outcome,
    weights::{Sizes, frequencies},
};
use cuda_safe::{Buffer, Stream, bf16, bytemuck, f16};
use filebuffer::FileBuffer;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, de::DeserializeOwned};
use std::{
    collections::{BTreeMap, BTreeSet},
    f32::consts::TAU,
    fmt::Display,
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Kind {
    model_type: String,
    hidden_act: Option<String>,
    attention_bias: Option<bool>,
    mlp_bias: Option<bool>,
    quantization_config: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Config {
    num_hidden_layers: NonZeroU32,
    hidden_size: NonZeroU32,
    intermediate_size: NonZeroU32,
    num_attention_heads: NonZeroU32,
    num_key_value_heads: Option<NonZeroU32>,
    head_dim: Option<NonZeroU32>,
    vocab_size: NonZeroU32,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

fn at(path: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", path.display())
}

fn json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    let text = fs::read_to_string(path).map_err(|error| at(path, error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| at(path, error))
}

impl Kind {
    fn check(self) -> Result<(), String> {
        let others = [
            (self.model_type != "llama").then(|| format!("the model type `{}`", self.model_type)),
            self.hidden_act.filter(|name| name != "silu").map(|name| format!("the activation `{name}`")),
            [self.attention_bias, self.mlp_bias].contains(&Some(true)).then(|| "a bias".into()),
            self.quantization_config.map(|_| "quantisation".into()),
        ];
        others.into_iter().flatten().next().map_or(Ok(()), |other| Err(format!("{other} is not supported")))
    }
}

impl Rope {
    fn scaled(&self, frequency: f32) -> Result<f32, String> {
        let needed =
            |value: Option<f32>, name: &str| value.ok_or_else(|| format!("the rotary positions lack `{name}`"));
        match self.rope_type.as_deref().or(self.r#type.as_deref()).unwrap_or("default") {
            "default" => Ok(frequency),
            "linear" => Ok(frequency / needed(self.factor, "factor")?),
            // Slow pairs are slowed further, and fast ones are left alone.
            "llama3" => {
                let (low, high) = (
                    needed(self.low_freq_factor, "low_freq_factor")?,
                    needed(self.high_freq_factor, "high_freq_factor")?,
                );
                let turns = needed(self.original_max_position_embeddings, "original_max_position_embeddings")?
                    * frequency
                    / TAU;
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                Ok(frequency * (kept + (1.0 - kept) / needed(self.factor, "factor")?))
            }
            other => Err(format!("rotary positions of the type `{other}` are not supported")),
        }
    }
}

impl Config {
    fn sizes(self) -> Result<Sizes, String> {
        let size = |number: NonZeroU32| number.get() as usize;
        let (width, heads) = (size(self.hidden_size), size(self.num_attention_heads));
        let (groups, head_width) =
            (self.num_key_value_heads.map_or(heads, size), self.head_dim.map_or(width / heads, size));
        if !heads.is_multiple_of(groups) {
            return Err(format!("{heads} heads cannot share {groups} heads of keys"));
        } else if !(2..=256).contains(&head_width) || head_width % 2 == 1 {
            return Err(format!("a head's width must be even and at most 256, and is {head_width}"));
        }
        let rope = self.rope_parameters.or(self.rope_scaling).unwrap_or_default();
        let plain = frequencies(rope.rope_theta.or(self.rope_theta).unwrap_or(1e4), head_width);
        let frequencies = plain.into_iter().map(|frequency| rope.scaled(frequency)).collect::<Result<Vec<_>, _>>()?;
        let epsilon = self.rms_norm_eps.unwrap_or(1e-6);
        if !frequencies.iter().all(|frequency| frequency.is_finite()) {
            return Err("the settings of the rotary positions give angles that are not finite".into());
        } else if epsilon < 0.0 {
            return Err(format!("`rms_norm_eps` is {epsilon}, and cannot be negative"));
        }
        Ok(Sizes {
            layers: size(self.num_hidden_layers),
            inner_width: size(self.intermediate_size),
            vocabulary: size(self.vocab_size),
            epsilon,
            is_tied: self.tie_word_embeddings.unwrap_or(false),
            frequencies,
            width,
            heads,
            groups,
            head_width,
        })
    }
}

pub struct Folder {
    pub sizes: Sizes,
    path: PathBuf,
    files: Vec<(PathBuf, FileBuffer)>,
}

/// The tensors of a folder, which have the shapes that its settings call for.
pub struct Tensors<'a>(BTreeMap<String, TensorView<'a>>);

impl Folder {
    /// Reads the settings, and maps the files into memory.
    pub fn open(path: &Path) -> Result<Self, String> {
        let config = &path.join("config.json");
        json::<Kind>(config)?.check().map_err(|error| at(config, error))?;
        let sizes = json::<Config>(config)?.sizes().map_err(|error| at(config, error))?;
        let names = match !path.join(WHOLE).exists() && path.join(INDEX).exists() {
            true => json::<Index>(&path.join(INDEX))?.weight_map.into_values().collect(),
            false => BTreeSet::from([WHOLE.to_owned()]),
        };
        let map = |name: String| {
            let file = path.join(name);
            FileBuffer::open(&file).map_err(|error| at(&file, error)).map(|bytes| (file, bytes))
        };
        Ok(Self { sizes, path: path.into(), files: names.into_iter().map(map).collect::<Result<_, _>>()? })
    }

    pub fn tensors(&self) -> Result<Tensors<'_>, String> {
        let mut all = BTreeMap::new();
        for (file, bytes) in &self.files {
            let damaged = |error| at(file, format!("it is damaged, cut short or no safetensors file ({error})"));
            all.extend(SafeTensors::deserialize(bytes).map_err(damaged)?.tensors());
        }
        for (name, shape) in self.sizes.tensors() {
            let tensor = all.get(&name).ok_or_else(|| at(&self.path, format!("there is no tensor `{name}`")))?;
            if tensor.shape() != shape {
                return Err(at(
                    &self.path,
                    format!("`{name}` is {:?}, but the settings call for {shape:?}", tensor.shape()),
                ));
            } else if ![Dtype::BF16, Dtype::F16, Dtype::F32].contains(&tensor.dtype()) {
                return Err(at(
                    &self.path,
                    format!("`{name}` has the type {}, which is not supported", tensor.dtype()),
                ));
            }
        }
        Ok(Tensors(all))
    }
}

impl Tensors<'_> {
    /// For a name that [`Sizes::tensors`] gives.
    pub fn upload(&self, stream: &Stream, name: &str) -> Outcome<Buffer<bf16>> {
        let bytes = self.0[name].data();
        let converted = match (self.0[name].dtype(), bytemuck::try_cast_slice(bytes)) {
            (Dtype::BF16, Ok(aligned)) => return Ok(Buffer::from_slice(stream, aligned)?),
            (Dtype::BF16, _) => Vec::from_iter(bytes.as_chunks().0.iter().map(|&two| bf16::from_le_bytes(two))),
            (Dtype::F16, _) => {
                Vec::from_iter(bytes.as_chunks().0.iter().map(|&two| bf16::from_f32(f16::from_le_bytes(two).into())))
            }
            _ => Vec::from_iter(bytes.as_chunks().0.iter().map(|&four| bf16::from_f32(f32::from_le_bytes(four)))),
        };
        Ok(Buffer::from_slice(stream, &converted)?)
    }
}
