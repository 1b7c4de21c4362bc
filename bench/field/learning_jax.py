"""learning.cc in JAX. That file describes the workloads."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, grad, lax
from jax.nn import logsumexp, sigmoid
from jax_calls import iota, jitted, normal, uniform
from measure import Call, main

jax.config.update("jax_enable_x64", True)

Arrays = tuple[Array, ...]


def gmm(p: Arrays, x: Array, m: int = 0, gamma: float = 1.0) -> Array:
    alpha, mu, q, lower = p
    (n, d), k = x.shape, len(alpha)
    freedom = d + m + 1
    columns, rows = np.triu_indices(d, 1)
    log_gamma = d * (d - 1) / 4 * math.log(math.pi)
    log_gamma += sum(math.lgamma((freedom - j) / 2) for j in range(d))
    factor = (jnp.exp(q)[..., None] * jnp.eye(d)).at[:, rows, columns].set(lower)
    z = jnp.einsum("kij,nkj->nki", factor, x[:, None] - mu)
    scores = alpha + q.sum(1) - 0.5 * (z * z).sum(2)
    likelihood = logsumexp(scores, 1).sum() - n * (d / 2 * math.log(2 * math.pi) + logsumexp(alpha))
    constant = k * (freedom * d * math.log(gamma / math.sqrt(2)) - log_gamma)
    return likelihood + constant - gamma * gamma / 2 * (factor * factor).sum() + m * q.sum()


def gmm_grad() -> Call:
    p = normal(0, 25), uniform(1, 25, 20), normal(2, 25, 20), normal(3, 25, 190)
    return jitted(grad(gmm), p, normal(4, 1000, 20))


def lstm(p: Arrays, first: Array, text: Array) -> Array:
    layers, extra = p

    def step(state: list[Arrays], x: Array) -> Any:
        x, after = x * extra[0], []
        for i, (hidden, cell) in enumerate(state):
            gates = [v * layers[i, 0, g] + layers[i, 1, g] for g, v in enumerate([x, hidden] * 2)]
            cell = cell * sigmoid(gates[0]) + sigmoid(gates[1]) * jnp.tanh(gates[3])
            x = sigmoid(gates[2]) * jnp.tanh(cell)
            after.append((x, cell))
        return after, x

    y = lax.scan(step, [(layer[0], layer[1]) for layer in first], text[:-1])[1]
    y = y * extra[1] + extra[2]
    return -jnp.mean(text[1:] * (y - jnp.log(2 + jnp.exp(y).sum(1, keepdims=True))))


def diagonal_lstm_grad() -> Call:
    p = uniform(0, 4, 2, 4, 14), uniform(1, 3, 14)
    return jitted(grad(lstm), p, uniform(2, 4, 2, 14), jnp.round(uniform(3, 4096, 14)))


def newton_step(centroids: Array, points: Array) -> Array:
    def kmeans(centroids: Array) -> Array:
        return jnp.square(points[:, None] - centroids).sum(2).min(1).sum()

    slope, curvature = jax.jvp(grad(kmeans), (centroids,), (jnp.ones_like(centroids),))
    return slope / curvature


def lse(x: Array) -> Array:
    top = x.max()
    return top + jnp.log(jnp.exp(x - top).sum())


def llsq(x: Array, n: int) -> Array:
    t = jnp.arange(n, dtype=float) * 2 / (n - 1) - 1
    powers = jnp.cumprod(jnp.where(iota(len(x)) == 0, 1, t[:, None]), 1)
    return jnp.square(jnp.sign(t) - powers @ x).sum() / 2


WORKLOADS = {
    "gmm_grad": gmm_grad,
    "diagonal_lstm_grad": diagonal_lstm_grad,
    "kmeans_newton": lambda: jitted(lambda x: newton_step(x[-100:], x), uniform(0, 10_000, 16)),
    "lse_grad": lambda: jitted(grad(lse), uniform(0, 160_000)),
    "llsq_grad": lambda: jitted(grad(lambda x: llsq(x, 4096)), uniform(0, 128)),
}

if __name__ == "__main__":
    main(WORKLOADS)
