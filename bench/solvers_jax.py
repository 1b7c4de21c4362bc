#!/usr/bin/env python3
"""solvers.cc with Optimistix and Diffrax. That file describes the workloads."""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import optimistix
from jax import Array
from jax_calls import jitted
from measure import Call, main

jax.config.update("jax_enable_x64", True)


def spectrum(b: Array) -> Array:
    x = jnp.arange(1.0, 251.0)
    first = b[2] * jnp.exp(-jnp.square((x - b[3]) / b[4]))
    second = b[5] * jnp.exp(-jnp.square((x - b[6]) / b[7]))
    return b[0] * jnp.exp(-b[1] * x) + first + second


def fit(start: Array, measured: Array) -> Array:
    solver = optimistix.LevenbergMarquardt(rtol=1e-8, atol=1e-8)
    return optimistix.least_squares(lambda b, _: spectrum(b) - measured, solver, start).value


def fit_call() -> Call:
    truth = jnp.array([99.0, 0.011, 100, 107, 23, 72, 153, 19])
    measured = spectrum(truth) + 2.5 * jax.random.normal(jax.random.key(0), (250,))
    return jitted(fit, jnp.array([96.0, 0.009, 103, 96, 18, 72, 161, 18]), measured)


def sum_of_squares(f: Any, solver: Any, y0: Array, times: Array, rtol: float) -> Array:
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda _t, y, _args: f(y)),
        solver,
        times[0],
        times[-1],
        None,
        y0,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 100),
    )
    return jnp.sum(jnp.square(solution.ys))


def populations_loss(k: Array) -> Array:
    def f(y: Array) -> Array:
        return jnp.stack([y[0] * (k[0] - k[1] * y[1]), y[1] * (k[2] * y[0] - k[3])])

    return sum_of_squares(f, diffrax.Tsit5(), jnp.ones(2), jnp.arange(41.0) / 2, 1e-9)


def reactions_loss(log_rates: Array) -> Array:
    k = jnp.exp(log_rates)

    def f(y: Array) -> Array:
        first, second, third = k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]
        return jnp.stack([third - first, first - second - third, second])

    times = jnp.array([0.0, 1e-2, 1e-1, 1, 1e1, 1e2, 1e3, 1e4])
    return sum_of_squares(f, diffrax.Kvaerno5(), jnp.array([1.0, 0, 0]), times, 1e-8)


WORKLOADS = {
    "solvers_fit": fit_call,
    "solvers_ode_grad": lambda: jitted(jax.grad(populations_loss), jnp.array([1.5, 1, 1, 3])),
    "solvers_stiff_grad": lambda: jitted(
        jax.grad(reactions_loss), jnp.log(jnp.array([0.04, 3e7, 1e4]))
    ),
}

if __name__ == "__main__":
    main(WORKLOADS)
