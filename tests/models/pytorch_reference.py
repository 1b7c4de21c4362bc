"""Fills a folder with inputs and PyTorch's outputs, and with links to two models from the hub."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import snapshot_download
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, LlamaConfig
from transformers.models.llama import modeling_llama

RESNET = "timm/resnet18.a1_in1k"
BERT = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["The weft runs across the warp, over one thread and under the next.", "A café"]

Layer = Callable[..., Tensor]


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any
) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    seen = functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)
    return seen.transpose(1, 2)


def padded_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The padding comes first, so its queries see nothing."""
    positions = torch.arange(q.shape[1])
    is_token = positions >= torch.tensor([0, 100]).reshape(2, 1, 1, 1)
    return attention(q, k, v, is_token & (positions <= positions[:, None]))


def rotary(x: Tensor) -> Tensor:
    config = LlamaConfig(head_dim=x.shape[-1])
    cos, sin = modeling_llama.LlamaRotaryEmbedding(config)(x, torch.arange(x.shape[1])[None])
    return modeling_llama.apply_rotary_pos_emb(x, x, cos, sin, unsqueeze_dim=2)[0]


def channels_last(layer: Layer) -> Layer:
    return lambda x, *rest: layer(x.movedim(-1, 1), *rest).movedim(1, -1)


def batch_norm(training: bool) -> Layer:
    mean, variance = torch.linspace(-1, 1, 32), torch.linspace(1, 2, 32)
    return channels_last(lambda x, g, b: functional.batch_norm(x, mean, variance, g, b, training))


def conv_transpose(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv_transpose2d(x, w, stride=2, padding=1, output_padding=1)


def cross_entropy(logits: Tensor) -> Tensor:
    labels = torch.where(torch.arange(64) % 9 == 0, -100, 701 * torch.arange(64))
    return functional.cross_entropy(5 * logits, labels, reduction="none")


HEADS, FEWER_HEADS = (2, 700, 8, 64), (2, 700, 2, 64)
IMAGES, CHANNELS = (4, 15, 16, 32), (32,)
# layers.cc has the same names.
LAYERS: dict[str, tuple[Layer, list[tuple[int, ...]]]] = {
    "attention": (attention, [(2, 20, 8, 64), (2, 33, 2, 64), (2, 33, 2, 48)]),
    "causal attention": (lambda *x: attention(*x, is_causal=True), [HEADS] * 3),
    "padded attention": (padded_attention, [HEADS, FEWER_HEADS, FEWER_HEADS]),
    "biased attention": (lambda *x: attention(*x, scale=0.1), [HEADS] * 3 + [(8, 700, 700)]),
    "rotary": (rotary, [(2, 32, 8, 64)]),
    "rms_norm": (lambda x, g: functional.rms_norm(x, CHANNELS, g, 1e-6), [IMAGES, CHANNELS]),
    "group_norm": (
        channels_last(lambda x, g, b: functional.group_norm(x, 8, g, b)),
        [IMAGES, CHANNELS, CHANNELS],
    ),
    "batch_norm": (batch_norm(False), [IMAGES, CHANNELS, CHANNELS]),
    "batch_norm_training": (batch_norm(True), [IMAGES, CHANNELS, CHANNELS]),
    "conv_transpose": (channels_last(conv_transpose), [IMAGES, (32, 24, 3, 3)]),
    "cross_entropy": (cross_entropy, [(64, 50257)]),
}


def run_layers(folder: Path) -> None:
    for name, (layer, shapes) in LAYERS.items():
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        result = layer(*inputs)
        cotangent = torch.randn_like(result)
        arrays = {"result": result, "cotangent": cotangent}
        for i, gradient in enumerate(torch.autograd.grad(result, inputs, cotangent)):
            arrays |= {f"input {i}": inputs[i], f"gradient {i}": gradient}
        np.savez(folder / f"{name}.npz", **{key: x.detach() for key, x in arrays.items()})


def link(model: str, path: Path) -> None:
    path.symlink_to(snapshot_download(model, allow_patterns=["model.safetensors"]))


def run_resnet(folder: Path) -> None:
    link(RESNET, folder / "resnet")
    images = torch.randn(2, 3, 224, 224)
    logits = timm.create_model(RESNET, pretrained=True).eval()(images)
    np.savez(folder / "resnet.npz", images=images.permute(0, 2, 3, 1), logits=logits)


def run_bert(folder: Path) -> None:
    link(BERT, folder / "bert")
    inputs = AutoTokenizer.from_pretrained(BERT)(SENTENCES, padding=True, return_tensors="pt")
    outputs = AutoModel.from_pretrained(BERT).eval()(**inputs)
    np.savez(folder / "bert.npz", **inputs, **outputs)


torch.manual_seed(0)
run_layers(Path(sys.argv[1]))
with torch.no_grad():
    run_resnet(Path(sys.argv[1]))
    run_bert(Path(sys.argv[1]))
