"""What the models in JAX share. networks.h is its twin."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax_calls import normal

Tree = Any
Pair = tuple[Array, Array]


@dataclass
class Weights:
    """Each call draws from the next seed."""

    dtype: Any = jnp.float32
    seed: int = 100

    def __call__(self, *shape: int, scale: float = 0.02, mean: float = 0) -> Array:
        self.seed += 1
        return (mean + scale * normal(self.seed - 1, *shape)).astype(self.dtype).block_until_ready()


def zeros_like(tree: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, tree)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1))


def causal_attention(q: Array, k: Array, v: Array, position: Array | int = 0) -> Array:
    visible = jnp.arange(k.shape[2]) <= position + jnp.arange(q.shape[2])[:, None]
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k).astype(jnp.float32) / 8
    shares = jax.nn.softmax(jnp.where(visible, scores, -1e30))
    return jnp.einsum("bhqk,bhkd->bhqd", shares.astype(v.dtype), v)


def conv(x: Array, w: Array, stride: int = 1, padding: Any = "VALID", **options: Any) -> Array:
    options["dimension_numbers"] = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, w, (stride, stride), padding, **options)
