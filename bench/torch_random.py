"""The inputs of jax_bench.py as PyTorch's tensors, so that all sides compute on the same numbers.

That takes JAX's generator, Threefry-2x32. Words of 32 bits are held in int64.
"""

import math
from typing import Any

import torch

WORD = 0xFFFFFFFF
ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def threefry(key: tuple[int, int], count: int) -> tuple[Any, Any]:
    """The two words for each of the counters below `count`."""
    keys = (*key, key[0] ^ key[1] ^ 0x1BD11BDA)
    b = (torch.arange(count) + keys[1]) & WORD
    a = torch.full_like(b, keys[0])
    for turn in range(5):
        for bits in ROTATIONS[turn % 2]:
            a = (a + b) & WORD
            b = ((b << bits | b >> 32 - bits) & WORD) ^ a
        a = (a + keys[(turn + 1) % 3]) & WORD
        b = (b + keys[(turn + 2) % 3] + turn + 1) & WORD
    return a, b


def random_words(key: tuple[int, int], count: int) -> Any:
    a, b = threefry(key, count)
    return a ^ b


def normal(seed: int, *shape: int) -> Any:
    fraction = (random_words((0, seed), math.prod(shape)) >> 9).float() / (1 << 23)
    least = -1 + 2**-24
    return (math.sqrt(2) * torch.erfinv(2 * fraction + least)).reshape(shape)


def labels(seed: int, count: int, classes: int) -> Any:
    keys = zip(*(words.tolist() for words in threefry((0, seed), 2)))
    high, low = (random_words(key, count) % classes for key in keys)
    weight = ((2**16 % classes) ** 2 & WORD) % classes
    return ((high * weight + low) & WORD) % classes
