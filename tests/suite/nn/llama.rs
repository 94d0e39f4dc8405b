//! The model of the `llama` example, against plain loops in `f64`.

use super::example::{
    generation::{Sequences, compile},
    weights::{Sizes, Weights, frequencies},
};
use crate::tile::stream;
use cuda_safe::{Buffer, bf16, ops};
use cuda_safe_tests::{Outcome, Random, on_both, on_gpu};
use std::collections::HashMap;

on_both!(a_tiny_model_gives_the_logits);
on_gpu!(a_batch_of_any_length_gives_the_logits_and_compiles_nothing);

type Tensors = HashMap<String, Vec<f64>>;

/// The logits after each token.
fn forward(sizes: &Sizes, tensors: &Tensors, tokens: &[u32], first: usize) -> Vec<Vec<f64>> {
    let (width, half) = (sizes.head_width, sizes.head_width / 2);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let tensor = |name: &str| &tensors[&format!("model.{name}.weight")];
    let linear = |weights: &[f64], x: &[f64]| Vec::from_iter(weights.chunks(x.len()).map(|row| dot(row, x)));
    let norm = |gains: &[f64], x: &[f64]| {
        let size = (dot(x, x) / x.len() as f64 + f64::from(sizes.epsilon)).sqrt();
        Vec::from_iter(x.iter().zip(gains).map(|(x, gain)| x * gain / size))
    };
    let mut caches = vec![Vec::new(); sizes.layers];
    let mut step = |(position, &token): (usize, &u32)| {
        let mut x = tensor("embed_tokens")[token as usize * sizes.width..][..sizes.width].to_vec();
        for (layer, cache) in caches.iter_mut().enumerate() {
            let own = |name: &str| tensor(&format!("layers.{layer}.{name}"));
            let normed = norm(own("input_layernorm"), &x);
            let [mut q, mut k, v] = ["q", "k", "v"].map(|name| linear(own(&format!("self_attn.{name}_proj")), &normed));
            for head in q.chunks_mut(width).chain(k.chunks_mut(width)) {
                for (pair, &frequency) in sizes.frequencies.iter().enumerate() {
                    let ((sin, cos), a, b) =
                        ((position as f64 * f64::from(frequency)).sin_cos(), head[pair], head[pair + half]);
                    (head[pair], head[pair + half]) = (a * cos - b * sin, b * cos + a * sin);
                }
            }
            cache.push([k, v]);
            let mut mixed = Vec::new();
            for (head, q) in q.chunks(width).enumerate() {
                let start = head / (sizes.heads / sizes.groups) * width;
                let weights =
                    Vec::from_iter(cache.iter().map(|[k, _]| (dot(q, &k[start..]) / (width as f64).sqrt()).exp()));
                let column = |col: usize| Vec::from_iter(cache.iter().map(|[_, v]| v[start + col]));
                mixed.extend((0..width).map(|col| dot(&weights, &column(col)) / weights.iter().sum::<f64>()));
            }
            x.iter_mut().zip(linear(own("self_attn.o_proj"), &mixed)).for_each(|(x, more)| *x += more);
            let normed = norm(own("post_attention_layernorm"), &x);
            let [gates, values] = ["mlp.gate_proj", "mlp.up_proj"].map(|name| linear(own(name), &normed));
            let gated =
                Vec::from_iter(gates.iter().zip(values).map(|(gate, value)| gate / (1.0 + (-gate).exp()) * value));
            x.iter_mut().zip(linear(own("mlp.down_proj"), &gated)).for_each(|(x, more)| *x += more);
        }
        let head = tensors.get("lm_head.weight").unwrap_or(tensor("embed_tokens"));
        (position >= first).then(|| linear(head, &norm(tensor("norm"), &x)))
    };
    tokens.iter().enumerate().filter_map(&mut step).collect()
}

fn check(sizes: &Sizes, batch: usize, lengths: &[usize]) -> Outcome {
    let (stream, random, mut tensors) = (&stream(), &mut Random(51), Tensors::new());
    let weights = Weights::new(stream, sizes, |name, shape| {
        let (mean, range) = if let [_, cols] = *shape { (0.0, (3.0 / cols as f64).sqrt()) } else { (1.0, 0.5) };
        let values =
            Vec::from_iter((0..shape.iter().product()).map(|_| bf16::from_f64(mean + range * random.signed())));
        tensors.insert(name.into(), values.iter().map(|x| x.to_f64()).collect());
        Ok(Buffer::from_slice(stream, &values)?)
    })?;
    let longest = lengths.iter().max().unwrap() + 2;
    compile(stream, sizes, batch, longest)?;
    let mut sequences = Sequences::new(stream, &weights, batch, longest)?;
    let compiled = ops::compilations(stream.device());
    let (graph, status) = stream.capture(|| sequences.step())?;
    for &len in lengths {
        let prompts = Vec::from_iter((0..batch * len).map(|_| random.below(sizes.vocabulary) as u32));
        sequences.start(&sequences.upload(&prompts)?)?.check(stream)?;
        let (mut tokens, mut logits) = (Vec::new(), vec![sequences.logits.to_vec(stream)?]);
        for _ in 0..2 {
            tokens.push(sequences.tokens.to_vec(stream)?);
            graph.replay(stream).and_then(|()| status.check(stream))?;
            logits.push(sequences.logits.to_vec(stream)?);
        }
        for (b, prompt) in prompts.chunks(len).enumerate() {
            let all = [prompt, &[tokens[0][b], tokens[1][b]]].concat();
            for (step, (found, wanted)) in logits.iter().zip(forward(sizes, &tensors, &all, len - 1)).enumerate() {
                let error: f64 =
                    found[b * sizes.vocabulary..].iter().zip(&wanted).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
                let error = (error / wanted.iter().map(|x| x * x).sum::<f64>()).sqrt();
                assert!(error < 0.025, "sequence {b} of length {len} is off by {error} at step {step}");
            }
        }
    }
    assert_eq!(ops::compilations(stream.device()), compiled);
    assert!(sequences.upload(&vec![sizes.vocabulary as u32; batch]).is_err() && sequences.upload(&[]).is_err());
    Ok(())
}

pub fn tiny() -> Sizes {
    let frequencies = frequencies(100.0, 8);
    Sizes {
        layers: 2,
        width: 24,
        inner_width: 40,
        heads: 4,
        groups: 2,
        head_width: 8,
        vocabulary: 70,
        epsilon: 1e-5,
        is_tied: false,
        frequencies,
    }
}

fn a_tiny_model_gives_the_logits() -> Outcome {
    check(&tiny(), 1, &[5])
}

fn a_batch_of_any_length_gives_the_logits_and_compiles_nothing() -> Outcome {
    let sizes = Sizes {
        width: 192,
        inner_width: 328,
        heads: 3,
        groups: 1,
        head_width: 64,
        vocabulary: 1000,
        is_tied: true,
        frequencies: frequencies(1e4, 64),
        ..tiny()
    };
    check(&sizes, 3, &[1, 2, 77, 128, 129])
}
