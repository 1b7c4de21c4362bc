#!/usr/bin/env python3
"""The dense Hessian that JAX computes where sparse.cc has a sparse one."""

import jax
import jax.numpy as jnp
import numpy as np
from jax_calls import jitted, normal
from measure import Call, main

jax.config.update("jax_enable_x64", True)


def rosenbrock(x: jax.Array) -> jax.Array:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock_hessian() -> Call:
    return jitted(jax.hessian(rosenbrock), normal(0, 2000))


def entries(dense: jax.Array) -> np.ndarray:
    """What is compared with Weft's values. Finding them is not timed."""
    matrix = np.asarray(dense)
    return np.asarray(matrix[matrix != 0])


if __name__ == "__main__":
    main({"rosenbrock_hessian": rosenbrock_hessian}, entries)
