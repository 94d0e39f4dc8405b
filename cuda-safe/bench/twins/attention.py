"""The twins of the benchmarks of attention, in PyTorch.

Usage: `attention.py plain | flexible | prefill EXAMPLE`. A job prints its name, its time in milliseconds, and a
figure of its result. `prefill` also checks the `llama` example, whose path it is given, against `transformers`.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def noise(shape: tuple[int, ...], salt: int, deviation: float) -> Tensor:
    """The values of `noise` in the examples."""

    def shifted(x: Tensor, bits: int) -> Tensor:
        return (x >> bits) & ((1 << (64 - bits)) - 1)

    x = torch.arange(math.prod(shape), device="cuda") + (salt << 40)
    x = (x ^ shifted(x, 31)) * (0xD6E8FEB86659FD93 - 2**64)
    x = (x ^ shifted(x, 29)) * (0x9E3779B97F4A7C15 - 2**64)
    unit = shifted(x ^ shifted(x, 32), 40).float() * 2**-24
    return ((unit - 0.5) * (deviation * math.sqrt(12))).to(torch.bfloat16).view(shape)


def timed(name: str, work: Callable[[], Tensor]) -> None:
    """One of ten calls in a row, in the median of three runs after a first."""
    times = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(10):
            result = work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 100)
    print(name, sorted(times[1:])[1], result.abs().double().mean().item(), sep="\t")


def plain() -> None:
    for length in (4096, 16384):
        q, k, v = (noise((1, 32, length, 128), salt, 1) for salt in (1, 2, 3))
        for name, backend in (("cudnn", SDPBackend.CUDNN_ATTENTION), ("flash", SDPBackend.FLASH_ATTENTION)):
            for mask in ("causal", "full"):
                with sdpa_kernel(backend):
                    work = partial(functional.scaled_dot_product_attention, q, k, v, is_causal=mask == "causal")
                    timed(f"{name}.{length}.{mask}", work)


def flexible() -> None:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    q, k, v = (noise((1, 32, 8192, 128), salt, 1) for salt in (1, 2, 3))
    flex = torch.compile(flex_attention)
    mask = create_block_mask(lambda b, h, i, j: (j <= i) & (i - j < 1024), None, None, 8192, 8192)
    timed("flexible", partial(flex, q, k, v, score_mod=lambda s, b, h, i, j: s + (j - i) * 0.01 * h, block_mask=mask))


def prefill(example: str) -> None:
    check_logits(example)
    shapes = [(3072, 2048), (2048, 2048), (16384, 2048), (2048, 8192)]
    layers = [[noise(shape, 4 * layer + k, shape[1] ** -0.5) for k, shape in enumerate(shapes)] for layer in range(16)]
    embedding, gains = noise((128256, 2048), 70, 0.02), torch.ones(2048, dtype=torch.bfloat16, device="cuda")
    caches = torch.zeros(16, 2, 8, 2112, 64, dtype=torch.bfloat16, device="cuda")
    places = torch.arange(2048, device="cuda")
    prompt, frequencies = (31 * places**2 + 7) % 128256, 5e5 ** (places[:32] / -32)

    def first_token() -> Tensor:
        angles = places[:, None, None] * frequencies
        x, cos, sin = embedding[prompt], angles.cos(), angles.sin()

        def rotate(y: Tensor) -> Tensor:
            a, b = y.chunk(2, -1)
            return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(torch.bfloat16)

        for (qkv, output, gated, down), cache in zip(layers, caches, strict=True):
            q, k, v = (functional.rms_norm(x, [2048], gains, 1e-5) @ qkv.T).view(2048, 48, 64).split([32, 8, 8], 1)
            q, k, v = (y.transpose(0, 1)[None] for y in (rotate(q), rotate(k), v))
            cache[0, :, :2048], cache[1, :, :2048] = k[0], v[0]
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            x = x + mixed[0].transpose(0, 1).reshape(2048, 2048) @ output.T
            gate, value = (functional.rms_norm(x, [2048], gains, 1e-5) @ gated.T).chunk(2, -1)
            x = x + (functional.silu(gate) * value) @ down.T
        values, best = (functional.rms_norm(x[-1:], [2048], gains, 1e-5) @ embedding.T).float().topk(50)
        shares = (values / 0.8).softmax(-1)
        shares = shares.masked_fill(shares.cumsum(-1) - shares >= 0.9, 0)
        return best.gather(1, (shares / torch.empty_like(shares).exponential_()).argmax(-1, keepdim=True))

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        first_token()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        token = first_token()

    def replay() -> Tensor:
        graph.replay()
        return token

    timed("prefill", replay)


def check_logits(example: str) -> None:
    """On four layers of the 1B Llama's sizes, in shards, for a prompt of 300 and the 31 tokens that follow it."""
    from transformers import LlamaConfig, LlamaForCausalLM

    rope = {"factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 256}
    config = LlamaConfig(
        vocab_size=32000,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=4,
        num_attention_heads=32,
        num_key_value_heads=8,
        rope_scaling={"rope_type": "llama3", "rope_theta": 1e4, **rope},
    )
    torch.manual_seed(1)
    with torch.device("cuda"), torch.no_grad():
        model = LlamaForCausalLM(config)
        frequencies = model.model.rotary_emb.inv_freq.clone()
        for gains in (weight for weight in model.parameters() if weight.dim() == 1):
            gains.uniform_(0.5, 1.5)
    prompt = [(31 * at * at + 7) % 32000 for at in range(300)]
    with tempfile.TemporaryDirectory() as folder:
        model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="300MB")
        file = Path(folder, "logits")
        printed = subprocess.check_output([example, folder, *map(str, prompt), "--logits", file], text=True)
        ours = torch.frombuffer(bytearray(file.read_bytes()), dtype=torch.float32).view(-1, 32000).cuda()
    tokens = torch.tensor([prompt + json.loads(printed.splitlines()[-1])[:-1]], device="cuda")

    def logits(kind: torch.dtype) -> Tensor:
        # Converting the model would round these too.
        model.to(kind).model.rotary_emb.inv_freq = frequencies
        with torch.no_grad():
            result: Tensor = model(tokens).logits[0, len(prompt) - 1 :].float()
        return result

    theirs, truth = logits(torch.bfloat16), logits(torch.float32)
    errors = [((found - truth).norm(dim=1) / truth.norm(dim=1)).max().item() for found in (ours, theirs)]
    print(f"against f32, our logits are off by {errors[0]:.2e}, and PyTorch's in bf16 by {errors[1]:.2e}")
    if not errors[0] <= 1.5 * errors[1]:
        sys.exit("our logits are too far off")


globals()[sys.argv[1]](*sys.argv[2:])
