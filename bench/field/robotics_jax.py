"""robotics.cc in JAX. That file describes the workloads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, grad, jacfwd, lax, vmap
from jax.scipy.linalg import cho_solve, solve_triangular
from jax_calls import jitted, normal
from measure import main

jax.config.update("jax_enable_x64", True)

Pair = tuple[Array, Array]
Solver = Callable[[Array, Array], Array]


# A planar arm


def cholesky_solve(a: Array, b: Array) -> Array:
    return cho_solve((jnp.linalg.cholesky(a), True), b)


def arm_step(solve: Solver, x: Array, u: Array) -> Array:
    n = len(u)
    q, v, i = x[:n], x[n:], jnp.arange(n, dtype=float)
    weights, d = n - jnp.maximum(i[:, None], i), q[:, None] - q
    bias = (weights * jnp.sin(d)) @ (v * v) + 9.81 * (n - i) * jnp.sin(q) + 0.1 * v
    v = v + 0.01 * solve(weights * jnp.cos(d), u - bias)
    return jnp.concatenate([q + 0.01 * v, v])


def arm_cost(solve: Solver) -> Callable[[Array, Array], Array]:
    def step(x: Array, u: Array) -> Pair:
        x = arm_step(solve, x, u)
        return x, jnp.sum(x * x) + 0.01 * jnp.sum(u * u)

    return lambda us, x0: jnp.sum(lax.scan(step, x0, us)[1])


def ilqr(us: Array, x0: Array) -> Array:
    n, m, f = len(x0), us.shape[1], partial(arm_step, cholesky_solve)

    def backward(value: Pair, at: tuple[Array, ...]) -> tuple[Pair, Pair]:
        (vx, vxx), (x, u, a, b) = value, at
        qu, qux = 0.01 * u + b.T @ vx, b.T @ (vxx @ a)
        quu = 0.01 * jnp.eye(m) + b.T @ (vxx @ b)
        gains = -cholesky_solve(quu, jnp.concatenate([qu[:, None], qux], 1))
        k, big_k = gains[:, 0], gains[:, 1:]
        vxx = jnp.eye(n) + a.T @ (vxx @ a) + qux.T @ big_k
        return (x + a.T @ vx + qux.T @ k, (vxx + vxx.T) / 2), (k, big_k)

    def forward(x: Array, at: tuple[Array, ...]) -> tuple[Array, Pair]:
        old_x, old_u, k, big_k = at
        u = old_u + k + big_k @ (x - old_x)
        return f(x, u), (x, u)

    def iterate(_: Array, path: Pair) -> Any:
        linear = (*path, vmap(jacfwd(f, 0))(*path), vmap(jacfwd(f, 1))(*path))
        gains = lax.scan(backward, (jnp.zeros(n), jnp.zeros((n, n))), linear, reverse=True)[1]
        return lax.scan(forward, x0, (*path, *gains))[1]

    xs = lax.scan(lambda x, u: (f(x, u), x), x0, us)[1]
    return lax.fori_loop(0, 5, iterate, (xs, us))[1]


# Filtering


def kalman_log_likelihood(a: Array, c: Array, ys: Array) -> Array:
    n, m = len(a), len(c)

    def step(state: Pair, y: Array) -> tuple[Pair, Array]:
        x, p = a @ state[0], a @ state[1] @ a.T + 0.1 * jnp.eye(n)
        cp = c @ p
        root = jnp.linalg.cholesky(cp @ c.T + jnp.eye(m))
        z, w = solve_triangular(root, y - c @ x, lower=True), solve_triangular(root, cp, lower=True)
        return (x + z @ w, p - w.T @ w), -jnp.sum(z * z) / 2 - jnp.sum(jnp.log(jnp.diagonal(root)))

    return jnp.sum(lax.scan(step, (jnp.zeros(n), jnp.eye(n)), ys)[1])


def transition(n: int) -> Array:
    return 0.8 * jnp.eye(n) + 0.03 * normal(0, n, n)


WORKLOADS = {
    "arm3_grad": lambda: jitted(
        grad(arm_cost(cholesky_solve)), normal(0, 200, 3), 0.3 * normal(1, 6)
    ),
    "arm3_grad_vmap": lambda: jitted(
        vmap(grad(arm_cost(cholesky_solve))), normal(0, 256, 200, 3), 0.3 * normal(1, 256, 6)
    ),
    "arm12_grad": lambda: jitted(
        grad(arm_cost(jnp.linalg.solve)), normal(0, 200, 12), 0.3 * normal(1, 24)
    ),
    "ilqr": lambda: jitted(ilqr, jnp.zeros((50, 3)), 0.3 * normal(1, 6)),
    "kalman12": lambda: jitted(
        kalman_log_likelihood, transition(12), normal(1, 6, 12), normal(2, 500, 6)
    ),
    "kalman6_grad_vmap": lambda: jitted(
        vmap(grad(kalman_log_likelihood)),
        transition(6) + 0.01 * normal(3, 256, 6, 6),
        normal(1, 256, 3, 6),
        normal(2, 256, 100, 3),
    ),
}

if __name__ == "__main__":
    main(WORKLOADS)
