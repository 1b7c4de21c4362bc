#!/usr/bin/env python3
"""Some of the basics with JAX's automatic sharding, on two CPU devices."""

from typing import Any

import jax_bench  # It asks for the devices, so it comes before JAX.

# isort: split
import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jax_calls import normal, timed
from measure import Call, main


def split(tree: Any, *axes: str) -> Any:
    mesh = jax.make_mesh((2,), ("i",), axis_types=(AxisType.Auto,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(*axes)))


def ring_step(cells: jax.Array) -> jax.Array:
    return jnp.roll(cells, 1) ^ (cells | jnp.roll(cells, -1))


def sharded_rule30_call() -> Call:
    return timed(jax.jit(ring_step), split(normal(0, 40) > 0, "i"))


def sharded_rule30_scan() -> Call:
    def run(cells: jax.Array) -> jax.Array:
        return lax.fori_loop(0, 1000, lambda _, c: ring_step(c), cells)

    return timed(jax.jit(run), split(normal(0, 8192) > 0, "i"))


def sharded_heat() -> Call:
    return timed(jax.jit(jax_bench.heat_steps), split(normal(0, 512, 512), "i"))


def sharded_mlp_step() -> Call:
    params = split(jax_bench.dense_layers([784, 1024, 1024, 10]))
    batch = split((normal(0, 128, 784), jax_bench.labels(1, 128, 10)), "i")
    return timed(jax.jit(jax_bench.mlp_update), params, *batch)


if __name__ == "__main__":
    main({name: setup for name, setup in globals().items() if name.startswith("sharded_")})
