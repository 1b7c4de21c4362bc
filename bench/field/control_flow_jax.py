"""control_flow.cc in JAX. That file describes the workloads."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, grad, jacfwd, lax, vmap
from jax_calls import iota, jitted, uniform
from measure import main

jax.config.update("jax_enable_x64", True)

Arrays = tuple[Array, ...]
Scalar = Callable[[Array], Array]


def ode(x: Array, steps: int) -> Array:
    h = 2 / steps

    def field(y: Array) -> Array:
        return x * jnp.concatenate([jnp.ones(1), y[:-1]])

    def step(_: Array, y: Array) -> Array:
        a = field(y)
        b = field(y + h / 2 * a)
        c = field(y + h / 2 * b)
        d = field(y + h * c)
        return y + h / 6 * (a + 2 * b + 2 * c + d)

    return lax.fori_loop(0, steps, step, jnp.zeros_like(x))


def by_minors(a: Array) -> Array:
    n = len(a)
    if n == 1:
        return a[0, 0]
    kept = iota(n - 1) + (iota(n - 1) >= iota(n)[:, None])
    minors = jnp.swapaxes(a[1:, kept], 0, 1)
    if n < 8:
        dets = vmap(by_minors)(minors)
    else:
        dets = lax.map(jax.checkpoint(by_minors) if n == 8 else by_minors, minors)
    return jnp.sum((1 - iota(n) % 2 * 2) * a[0] * dets)


def descend(f: Scalar, slope: Scalar, start: Array) -> Array:
    def unfinished(s: Arrays) -> Array:
        size = jnp.linalg.norm(s[2])
        return (size > 1e-5) & (s[3] * size > 1e-5)

    def step(s: Arrays) -> Any:
        old_x, old_value, old_slope, rate, streak = s
        x = old_x - rate * old_slope
        value = f(x)
        return lax.cond(
            value < old_value,
            lambda: (x, value, slope(x), jnp.where(streak == 9, 2 * rate, rate), (streak + 1) % 10),
            lambda: (old_x, old_value, old_slope, rate / 2, jnp.zeros_like(streak)),
        )

    first = start, f(start), slope(start), jnp.float64(1e-5), jnp.int32(0)
    return lax.while_loop(unfinished, step, first)[0]


def particle(w0: Array) -> Array:
    def miss(w: Array) -> Array:
        charges = jnp.array([[10.0, 10.0], [10.0, 0.0]]) - w * jnp.array([[0.0, 1.0], [0.0, 0.0]])
        slope = grad(lambda x: jnp.sum(1 / jnp.linalg.norm(x - charges, axis=1)))
        x, v = lax.while_loop(
            lambda s: s[0][1] + 0.1 * s[1][1] > 0,
            lambda s: (s[0] + 0.1 * s[1], s[1] - 0.1 * slope(s[0])),
            (jnp.array([0.0, 8.0]), jnp.array([0.75, 0.0])),
        )
        return jnp.square(x[0] - x[1] / v[1] * v[0])

    return descend(miss, jacfwd(miss), w0)


def saddle(start: Array) -> Array:
    def payoff(x: Array, y: Array) -> Array:
        return jnp.sum(x * x) - jnp.sum(y * y)

    def regret(x: Array) -> Scalar:
        return lambda y: -payoff(x, y)

    def worst(x: Array) -> Array:
        return payoff(x, descend(regret(x), grad(regret(x)), start))

    x = descend(worst, jacfwd(worst), start)
    return jnp.concatenate([x, descend(regret(x), jacfwd(regret(x)), start)])


WORKLOADS = {
    "ode_chain_grad": lambda: jitted(grad(lambda x: ode(x, 100).sum()), uniform(0, 10_000)),
    "det_grad": lambda: jitted(grad(by_minors), uniform(0, 9, 9)),
    "particle": lambda: jitted(particle, jnp.zeros(1)),
    "saddle": lambda: jitted(saddle, jnp.ones(2)),
}

if __name__ == "__main__":
    main(WORKLOADS)
