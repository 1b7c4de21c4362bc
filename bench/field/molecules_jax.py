"""molecules.cc in JAX. That file describes the workloads."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, grad
from jax_calls import jitted, normal
from measure import main

jax.config.update("jax_enable_x64", True)


def lattice(side: int) -> Array:
    return 1.1 * np.indices((side,) * 3).reshape(3, -1).T + 0.03 * normal(0, side**3, 3)


def lattice_neighbours(side: int) -> Array:
    offsets = np.array([o for o in itertools.product(range(-2, 3), repeat=3) if np.dot(o, o) <= 6])
    cells = (np.indices((side,) * 3).reshape(3, -1).T[:, None] + offsets) % side
    return jnp.array(cells @ [side * side, side, 1], jnp.int32)


def lj_energy(x: Array, others: Array) -> Array:
    box = 1.1 * round(len(x) ** (1 / 3))
    d = x[:, None] - others
    d -= box * jnp.round(d * (1 / box))
    r2 = jnp.sum(d * d, -1)
    near = (r2 > 0) & (r2 < 6.25)
    s6 = (1 / jnp.where(near, r2, 1)) ** 3
    return jnp.sum(jnp.where(near, 2 * (s6 * s6 - s6), 0))


WORKLOADS = {
    "lj_pairs_4096": lambda: jitted(grad(lambda x: lj_energy(x, x[None])), lattice(16)),
    "lj_list_4096": lambda: jitted(
        grad(lambda x, near: lj_energy(x, x[near])), lattice(16), lattice_neighbours(16)
    ),
}

if __name__ == "__main__":
    main(WORKLOADS)
