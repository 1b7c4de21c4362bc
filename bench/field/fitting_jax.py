"""fitting.cc in JAX. That file describes the workloads."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, grad, jacfwd, lax, vmap
from jax.scipy.linalg import solve_triangular
from jax_calls import jitted, normal
from measure import main

jax.config.update("jax_enable_x64", True)

Pair = tuple[Array, Array]


def levenberg_marquardt(b0: Array) -> Array:
    x = np.array([4.0, 2.0, 1.0, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    y = np.array(
        [0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246]
    )

    def residuals(b: Array) -> Array:
        return b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]) - y

    def step(_: Array, state: Pair) -> Pair:
        b, damping = state
        r, j = residuals(b), jacfwd(residuals)(b)
        h = j.T @ j
        trial = b - jnp.linalg.solve(h + damping * jnp.diag(jnp.diagonal(h)), r @ j)
        better = jnp.sum(residuals(trial) ** 2) < jnp.sum(r**2)
        return jnp.where(better, trial, b), jnp.where(better, damping / 3, damping * 2)

    return lax.fori_loop(0, 60, step, (b0, 1e-3))[0]


def gp_log_likelihood(theta: Array, x: Array, y: Array) -> Array:
    d = (x[:, None] - x) * jnp.exp(-theta[:3])
    k = jnp.exp(theta[3] - jnp.sum(d * d, -1) / 2) + jnp.exp(theta[4]) * jnp.eye(len(y))
    root = jnp.linalg.cholesky(k)
    z = solve_triangular(root, y, lower=True)
    return -jnp.sum(z * z) / 2 - jnp.sum(jnp.log(jnp.diagonal(root)))


def reprojection(parameters: Array) -> Array:
    v = list(parameters)
    w, point = v[:3], v[9:]
    theta = jnp.sqrt(w[0] * w[0] + w[1] * w[1] + w[2] * w[2])
    c, s = jnp.cos(theta), jnp.sin(theta) / theta
    along = (w[0] * point[0] + w[1] * point[1] + w[2] * point[2]) * (1 - c) / (theta * theta)
    p = [
        point[i] * c + (w[j] * point[k] - w[k] * point[j]) * s + w[i] * along + v[3 + i]
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    ]
    x, y = -p[0] / (p[2] - 10), -p[1] / (p[2] - 10)
    r2 = x * x + y * y
    scale = v[6] * (1 + r2 * (v[7] + v[8] * r2))
    return jnp.stack([scale * x, scale * y])


WORKLOADS = {
    "lm_mgh09_vmap": lambda: jitted(
        vmap(levenberg_marquardt),
        jnp.array([0.25, 0.39, 0.415, 0.39]) * jnp.exp(0.1 * normal(0, 1000, 4)),
    ),
    "gp_grad": lambda: jitted(
        grad(gp_log_likelihood), jnp.array([0.0, 0, 0, 0, -2]), normal(0, 1000, 3), normal(1, 1000)
    ),
    "bundle_jacobians": lambda: jitted(vmap(jacfwd(reprojection)), normal(0, 20_000, 12)),
}

if __name__ == "__main__":
    main(WORKLOADS)
