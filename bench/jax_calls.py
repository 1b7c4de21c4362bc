"""How the sides in JAX make their inputs and their calls. workload.h is its twin."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from measure import Call


def normal(seed: int, *shape: int) -> Array:
    return jax.random.normal(jax.random.key(seed), shape)


def uniform(seed: int, *shape: int) -> Array:
    return jax.random.uniform(jax.random.key(seed), shape)


def iota(n: int) -> Array:
    return jnp.arange(n, dtype=jnp.int32)


def timed(f: Callable[..., Any], *args: Any) -> Call:
    jax.block_until_ready(args)
    return lambda: [leaf.block_until_ready() for leaf in jax.tree.leaves(f(*args))]


def jitted(f: Callable[..., Any], *args: Any) -> Call:
    return timed(jax.jit(f), *jax.device_put(args))


def stepped(f: Callable[..., Any], state: Any, *args: Any) -> Call:
    """For an `f(state, *args)` that gives (outputs, state). The state is donated."""
    compiled = jax.jit(f, donate_argnums=0)
    state, args = jax.block_until_ready(jax.device_put((state, args)))

    def call() -> list[Any]:
        nonlocal state
        outputs, state = jax.block_until_ready(compiled(state, *args))
        return list(jax.tree.leaves(outputs))

    return call


def pmapped(f: Callable[..., Any], *args: Any) -> Call:
    """The arguments are put on their devices beforehand."""
    return timed(jax.pmap(f, "i"), *jax.pmap(lambda *xs: xs)(*args))
