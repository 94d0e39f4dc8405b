//! How the `llama` example reads a model's folder.

use super::{
    example::{folder::Folder, weights::Sizes},
    llama::tiny,
};
use cuda_safe::{bf16, f16};
use cuda_safe_tests::{Outcome, harness::Scratch, on_double, stream};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use std::{fs, path::Path};

on_double!(each_float_type_is_uploaded_from_its_shard);

const SHARDS: [&str; 2] = ["model-1.safetensors", "model-2.safetensors"];

fn config() -> Value {
    json!({
        "model_type": "llama", "hidden_act": "silu", "num_hidden_layers": 2, "hidden_size": 24, "intermediate_size": 40,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "vocab_size": 70, "rms_norm_eps": 1e-5,
        "rope_theta": 100, "rope_scaling": null,
    })
}

/// Each element is the number of its tensor.
fn saved(types: &[Dtype]) -> Outcome<Scratch> {
    let (scratch, tensors) = (Scratch::default(), Vec::from_iter(tiny().tensors()));
    let bytes = Vec::from_iter(tensors.iter().enumerate().map(|(at, (_, shape))| {
        let one = match types[at % types.len()] {
            Dtype::BF16 => bf16::from_f32(at as f32).to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f32(at as f32).to_le_bytes().to_vec(),
            _ => (at as f32).to_le_bytes().to_vec(),
        };
        one.repeat(shape.iter().product())
    }));
    for (first, shard) in SHARDS.iter().enumerate() {
        let view = |at: usize| {
            (&tensors[at].0, TensorView::new(types[at % types.len()], tensors[at].1.clone(), &bytes[at]).unwrap())
        };
        safetensors::serialize_to_file((first..tensors.len()).step_by(2).map(view), None, &scratch.path().join(shard))?;
    }
    let map = Value::from_iter(tensors.iter().zip(SHARDS.iter().cycle()).map(|((name, _), &shard)| (name, shard)));
    fs::write(scratch.path().join("model.safetensors.index.json"), json!({ "weight_map": map }).to_string())?;
    fs::write(scratch.path().join("config.json"), config().to_string())?;
    Ok(scratch)
}

fn read(path: &Path) -> Result<Sizes, String> {
    let folder = Folder::open(path)?;
    folder.tensors().map(|_| folder.sizes.clone())
}

fn with_setting(path: &Path, name: &str, value: Value) -> Result<Sizes, String> {
    let mut config = config();
    config[name] = value;
    fs::write(path.join("config.json"), format!("\u{feff}{config:#}\r\n")).unwrap();
    read(path)
}

#[track_caller]
fn assert_names(result: Result<Sizes, String>, words: &[&str]) {
    let message = result.unwrap_err();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

fn each_float_type_is_uploaded_from_its_shard() -> Outcome {
    let (scratch, stream) = (saved(&[Dtype::BF16, Dtype::F16, Dtype::F32])?, stream());
    let folder = Folder::open(scratch.path())?;
    assert_eq!(folder.sizes, tiny());
    for (at, (name, shape)) in tiny().tensors().enumerate() {
        let values = folder.tensors()?.upload(&stream, &name)?.to_vec(&stream)?;
        assert_eq!(values, vec![bf16::from_f32(at as f32); shape.iter().product()], "{name}");
    }
    Ok(())
}

#[test]
fn settings_are_followed_or_refused_by_name() -> Outcome {
    let scratch = saved(&[Dtype::BF16])?;
    let with = |name, value| with_setting(scratch.path(), name, value);
    assert!(with("tie_word_embeddings", json!(true))?.is_tied);
    assert_eq!(
        with("rope_parameters", json!({ "rope_type": "default", "rope_theta": 16 }))?.frequencies,
        [1.0, 0.5, 0.25, 0.125]
    );
    let llama3 = json!({
        "rope_type": "llama3", "rope_theta": 16, "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 10.0 * std::f64::consts::PI,
    });
    let found = with("rope_scaling", llama3)?.frequencies;
    assert!(found.iter().zip([1.0, 0.281_25, 0.049_479_2, 0.015_625]).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
    assert_names(with("model_type", json!("gpt2")), &["config.json", "`gpt2`"]);
    assert_names(with("hidden_act", json!("gelu")), &["`gelu`"]);
    assert_names(with("mlp_bias", json!(true)), &["bias"]);
    assert_names(with("quantization_config", json!({})), &["quantisation"]);
    assert_names(with("rope_scaling", json!({ "type": "yarn" })), &["`yarn`"]);
    assert_names(with("rope_scaling", json!({ "type": "linear" })), &["`factor`"]);
    assert_names(with("rope_theta", json!(0)), &["rotary", "finite"]);
    assert_names(with("rms_norm_eps", json!(-1)), &["rms_norm_eps"]);
    assert_names(with("num_key_value_heads", json!(3)), &["4 heads", "3"]);
    assert_names(with("num_attention_heads", json!(0)), &["nonzero", "line"]);
    assert_names(with("num_hidden_layers", json!(3)), &["model.layers.2.input_layernorm.weight"]);
    assert_names(with("vocab_size", json!(71)), &["embed_tokens", "[70, 24]", "[71, 24]"]);
    Ok(())
}

#[test]
fn a_damaged_file_is_named() -> Outcome {
    assert_names(read(saved(&[Dtype::I32])?.path()), &["embed_tokens", "I32"]);
    let scratch = saved(&[Dtype::BF16])?;
    let (path, shard) = (scratch.path(), scratch.path().join(SHARDS[1]));
    let whole = fs::read(&shard)?;
    for bytes in [&whole[..whole.len() - 1], &whole[..20], &[], b"version https://git-lfs.github.com/spec/v1\n"] {
        fs::write(&shard, bytes)?;
        assert_names(read(path), &[SHARDS[1], "cut short"]);
    }
    fs::remove_file(&shard)?;
    assert_names(read(path), &[SHARDS[1], "os error 2"]);
    fs::write(path.join("model.safetensors"), "")?;
    assert_names(read(path), &["model.safetensors:"]);
    fs::write(path.join("config.json"), &config().to_string()[..30])?;
    assert_names(read(path), &["config.json", "EOF"]);
    assert_names(read(&path.join("absent")), &["absent", "os error 2"]);
    Ok(())
}
