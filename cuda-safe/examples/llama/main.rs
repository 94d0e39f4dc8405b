//! Generates with a Llama, in safe Rust and with no CUDA C.
//!
//! Usage: `llama [FOLDER [TOKEN ...]] [--logits FILE]`. The folder is a model as `transformers` saves it, and the tokens are
//! the numbers of a prompt. Without a folder the weights are seeded, and have the sizes of Llama 3.2 1B. It prints the
//! numbers of the new tokens. The file gets the logits that each was drawn from, as `f32`.

#![forbid(unsafe_code)]

#[path = "../simulate/data.rs"]
mod data;
mod folder;
mod generation;
mod model;
mod weights;

use cuda_safe::{Device, bytemuck};
use folder::Folder;
use generation::Sequences;
use std::{env, fs, process::ExitCode, thread, time::Instant};
use weights::{Sizes, Weights};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const STEPS: usize = 32;

fn run() -> Outcome<()> {
    let (started, mut words) = (Instant::now(), Vec::from_iter(env::args().skip(1)));
    let file = match words.iter().position(|word| word == "--logits") {
        Some(at) if at + 1 < words.len() => words.drain(at..at + 2).next_back(),
        Some(_) => return Err("`--logits` needs a file".into()),
        None => None,
    };
    let folder = words.first().map(|path| Folder::open(path.as_ref())).transpose()?;
    let tensors = folder.as_ref().map(Folder::tensors).transpose()?;
    let sizes = folder.as_ref().map_or_else(Sizes::one_billion, |folder| folder.sizes.clone());
    let numbers = words.iter().skip(1).flat_map(|word| word.split(',')).map(str::trim).filter(|word| !word.is_empty());
    let numbers = numbers.map(|word| word.parse().map_err(|_| format!("`{word}` is not the number of a token")));
    let mut prompt = numbers.collect::<Result<Vec<u32>, _>>()?;
    if prompt.is_empty() {
        prompt.extend((0..2048).map(|at| ((31 * at * at + 7) % sizes.vocabulary) as u32));
    }
    println!("{} layers of width {}, and a prompt of {}", sizes.layers, sizes.width, prompt.len());

    let (device, longest) = (Device::new(0)?, prompt.len() + STEPS);
    let stream = &device.new_stream()?;
    let weights = thread::scope(|scope| {
        let compiling = scope.spawn(|| generation::compile(&device.new_stream()?, &sizes, 1, longest));
        let weights = match &tensors {
            Some(tensors) => Weights::new(stream, &sizes, |name, _| tensors.upload(stream, name)),
            None => Weights::seeded(stream, &sizes),
        };
        compiling.join().expect("compiling does not panic").and(weights)
    })?;
    let mut sequences = Sequences::new(stream, &weights, 1, longest)?;
    sequences.start(&sequences.upload(&prompt)?)?.check(stream)?;
    let (mut tokens, mut logits) = (sequences.tokens.to_vec(stream)?, sequences.logits.to_vec(stream)?);
    println!("first token after {:.2} s", started.elapsed().as_secs_f64());

    let (graph, status) = stream.capture(|| sequences.step())?;
    let started = Instant::now();
    for _ in 1..STEPS {
        graph.replay(stream)?;
        tokens.extend(sequences.tokens.to_vec(stream)?);
        if file.is_some() {
            logits.extend(sequences.logits.to_vec(stream)?);
        }
    }
    println!("each further token after {:.2} ms", started.elapsed().as_secs_f64() * 1e3 / (STEPS - 1) as f64);
    status.check(stream)?;
    println!("{tokens:?}");
    file.map_or(Ok(()), |file| {
        fs::write(&file, bytemuck::cast_slice(&logits)).map_err(|error| format!("{file}: {error}").into())
    })
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("llama: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
