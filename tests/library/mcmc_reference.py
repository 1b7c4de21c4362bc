"""Prints NumPyro's diagnostics of the draws of `autoregressive_draws` in mcmc_test.cc.

Run it in the environment of bench/environment.yml.
"""

import numpy as np
from numpyro.diagnostics import summary

# For each element, its autocorrelation and how far apart the chains lie.
ELEMENTS = [(0.0, 0.0), (0.9, 0.0), (-0.5, 0.0), (0.5, 0.4)]


def autoregressive_draws(chains: int, length: int) -> np.ndarray:
    draws, word = np.zeros((chains, length, len(ELEMENTS))), 1
    for chain, draw, element in np.ndindex(draws.shape):
        word = word * 48271 % 2147483647
        correlation, offset = ELEMENTS[element]
        before = draws[chain, draw - 1, element] if draw > 0 else 0
        draws[chain, draw, element] = correlation * before + (word / 2**31) ** 2 + offset * chain
    return draws


for shape in (3, 201), (1, 100):
    table = summary({"x": autoregressive_draws(*shape)}, prob=0.89)["x"]
    print(shape)
    for row in zip(*(table[name] for name in ["mean", "std", "5.5%", "94.5%", "n_eff", "r_hat"])):
        print("{" + ", ".join(f"{value:.10g}" for value in row) + "},")
