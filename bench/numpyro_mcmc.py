"""The `mcmc` example in NumPyro. bench/mcmc.cc is Weft's side, with the same flags and output.

Usage: numpyro_mcmc.py --chain-method METHOD --seed N --save FILE
Prints the seconds that sampling takes, with tracing and compiling, as a line of JSON. FILE gets
the draws as a .npy of [chain, draw, parameter].
"""

import argparse
import json
import os
import time

os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=2")

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, Normal
from numpyro.infer import MCMC, NUTS


def model(x: jax.Array, y: jax.Array) -> None:
    coefficients = numpyro.sample("coefficients", Normal(jnp.zeros(3), 1))
    intercept = numpyro.sample("intercept", Normal(0, 10))
    numpyro.sample("y", Bernoulli(logits=x @ coefficients + intercept), obs=y)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--chain-method", required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--save", required=True)
    options = parser.parse_args()
    x = jax.random.normal(jax.random.key(2), (2000, 3))
    y = jax.random.bernoulli(jax.random.key(3), jax.nn.sigmoid(x @ jnp.array([1.0, 2.0, 3.0])))
    jax.block_until_ready(y)

    start, cpu_start = time.perf_counter(), time.process_time()
    sampler = MCMC(
        NUTS(model),
        num_warmup=1000,
        num_samples=1000,
        num_chains=2,
        chain_method=options.chain_method,
        progress_bar=False,  # Without it a whole chain is one compiled loop.
    )
    sampler.run(jax.random.key(options.seed), x, y)
    draws = jax.block_until_ready(sampler.get_samples(group_by_chain=True))
    times = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start}

    np.save(options.save, np.dstack([draws["coefficients"], draws["intercept"]]))
    print(json.dumps(times))


if __name__ == "__main__":
    main()
