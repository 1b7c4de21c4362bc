"""layers.cc in JAX. That file describes the workloads."""

import jax
import jax.numpy as jnp
from jax import Array, grad, lax
from jax.nn import sigmoid, silu
from jax_calls import jitted, normal
from measure import Call, main
from networks_jax import Pair, causal_attention, conv


def depthwise() -> Call:
    def inverted_residual(a: Array, b: Array, c: Array, x: Array) -> Array:
        return x + conv(silu(conv(silu(conv(x, a)), b, 1, "SAME", feature_group_count=144)), c)

    a, b = 0.2 * normal(1, 1, 1, 24, 144), 0.3 * normal(2, 3, 3, 1, 144)
    return jitted(inverted_residual, a, b, 0.1 * normal(3, 1, 1, 144, 24), normal(0, 8, 56, 56, 24))


def upsample(w: Array, x: Array) -> Array:
    return conv(x, w, 1, [(2, 2)] * 2, lhs_dilation=(2, 2))


def lstm_grad() -> Call:
    def loss(w: list[Array], xs: Array) -> Array:
        def step(state: Pair, x: Array) -> tuple[Pair, Array]:
            i, f, g, o = jnp.split(x @ w[0] + state[0] @ w[1] + w[2], 4, -1)
            c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return jnp.sum(lax.scan(step, (jnp.zeros((32, 256)),) * 2, xs)[1] ** 2)

    w = [0.05 * normal(1, 256, 1024), 0.05 * normal(2, 256, 1024), 0.05 * normal(3, 1024)]
    return jitted(grad(loss), w, normal(0, 128, 32, 256))


def qkv() -> list[Array]:
    return [normal(seed, 1, 12, 2048, 64) for seed in range(3)]


def sample_top_k(key: Array, logits: Array) -> Array:
    values, indices = lax.top_k(logits, 50)
    return jnp.take_along_axis(indices, jax.random.categorical(key, values)[:, None], -1)


WORKLOADS = {
    "depthwise": depthwise,
    "upsample": lambda: jitted(
        upsample, 0.05 * normal(1, 4, 4, 128, 64), normal(0, 4, 64, 64, 128)
    ),
    "lstm_grad": lstm_grad,
    "attention_2048": lambda: jitted(causal_attention, *qkv()),
    "attention_2048_grad": lambda: jitted(
        grad(lambda a: jnp.sum(causal_attention(*a) ** 2)), qkv()
    ),
    "top_k": lambda: jitted(sample_top_k, jax.random.key(1), 3 * normal(0, 1, 50257)),
}

if __name__ == "__main__":
    main(WORKLOADS)
