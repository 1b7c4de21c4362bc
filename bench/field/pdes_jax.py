"""pdes.cc in JAX. That file describes the workloads."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, grad, lax
from jax_calls import jitted, normal
from measure import main

jax.config.update("jax_enable_x64", True)

Pair = tuple[Array, Array]


# Waves


def wave_misfit(c: Array, u0: Array) -> Array:
    def step(state: Pair, _: None) -> tuple[Pair, Array]:
        before, u = state
        rows, columns = jnp.pad(u, ((1, 1), (0, 0))), jnp.pad(u, ((0, 0), (1, 1)))
        laplacian = rows[:-2] + rows[2:] + columns[:, :-2] + columns[:, 2:] - 4 * u
        after = 2 * u - before + c * laplacian
        return (u, after), jnp.sum(after[:, 2] ** 2)

    return jnp.sum(lax.scan(step, (u0, u0), None, length=200)[1])


def speeds(*shape: int) -> Array:
    return 0.2 + 0.02 * jnp.tanh(normal(0, *shape))


def wave3d(c: Array, u0: Array) -> Array:
    def step(_: Array, state: Pair) -> Pair:
        before, u = state
        laplacian = -6 * u
        for axis in range(3):
            laplacian += jnp.roll(u, 1, axis) + jnp.roll(u, -1, axis)
        return u, 2 * u - before + c * laplacian

    return lax.fori_loop(0, 50, step, (u0, u0))[1]


# Poisson's equation


def poisson_matrix(n: int) -> tuple[Array, Array, Array]:
    entries = [
        (4 if j == i else -1, i, j)
        for i in range(n * n)
        for j in (i - n, i - 1, i, i + 1, i + n)
        if 0 <= j < n * n and abs(j % n - i % n) <= 1
    ]
    values, rows, columns = np.array(entries).T
    return jnp.array(values, float), jnp.array(rows, jnp.int32), jnp.array(columns, jnp.int32)


def poisson_loss(values: Array, rows: Array, columns: Array, b: Array) -> Array:
    def product(x: Array) -> Array:
        return jax.ops.segment_sum(values * x[columns], rows, len(x))

    return jnp.mean(jax.scipy.sparse.linalg.cg(product, b, tol=1e-10)[0] ** 2)


# Spectral methods


def burgers_energy(u0: Array) -> Array:
    n = len(u0)
    k = jnp.fft.fftfreq(n, 1 / n)

    def step(_: Array, h: Array) -> Array:
        u = jnp.fft.ifft(h).real
        return jnp.exp(-1e-5 * k * k) * (h - 1e-4j * k * jnp.fft.fft(u * u / 2))

    h = lax.fori_loop(0, 200, step, jnp.fft.fft(u0))
    return jnp.sum(h.real**2 + h.imag**2) / n


def allen_cahn(u0: Array) -> Array:
    n = len(u0)
    k2 = jnp.fft.fftfreq(n, 1 / n)[:, None] ** 2 + jnp.fft.rfftfreq(n, 1 / n) ** 2
    damping = 1 / (1 + 1e-3 * k2)

    def step(_: Array, u: Array) -> Array:
        return jnp.fft.irfft2(damping * jnp.fft.rfft2(u + 0.1 * (u - u * u * u)))

    return lax.fori_loop(0, 10, step, u0)


WORKLOADS = {
    "wave_grad": lambda: jitted(grad(wave_misfit), speeds(256, 256), normal(1, 256, 256)),
    "wave3d": lambda: jitted(wave3d, speeds(96, 96, 96), normal(1, 96, 96, 96)),
    "cg_implicit_grad": lambda: jitted(
        grad(poisson_loss), *poisson_matrix(128), normal(0, 128 * 128)
    ),
    "burgers_fft_grad": lambda: jitted(grad(burgers_energy), 0.1 * normal(0, 1024)),
    "allen_cahn_fft2": lambda: jitted(allen_cahn, 0.1 * normal(0, 256, 256)),
}

if __name__ == "__main__":
    main(WORKLOADS)
