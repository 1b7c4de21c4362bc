#!/usr/bin/env python3
"""Prints, from JAX, the figures that training_test.cc and ntk_test.cc expect.

Run it in the repository's root, with the Python of bench/environment.yml.
"""

import gzip
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn, random


def digits(part: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        file = Path(f"examples/data/mnist/{part}-{name}-ubyte.gz")
        return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8)[header:]

    images = read("images-idx3", 16).reshape(-1, 784)[:count]
    return images / np.float32(255), read("labels-idx1", 8)[:count]


def layers(initializer: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    keys = random.split(random.key(0), len(shapes))
    return [(initializer(keys[i], shape), jnp.zeros(shape[-1])) for i, shape in enumerate(shapes)]


def lenet_logits(params: Any, x: Any) -> Any:
    x = x.reshape(-1, 28, 28, 1)
    for w, b in params[:2]:
        x = lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
        x = lax.reduce_window(nn.relu(x + b), -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = nn.relu(x.reshape(len(x), -1) @ params[2][0] + params[2][1])
    return x @ params[3][0] + params[3][1]


def lenet() -> None:
    """As `lenet --batch 24 --epochs 2 --lr 0.02 --decay 0.5 --momentum 0.9`."""

    def loss(params: Any, x: Any, y: Any) -> Any:
        logits = lenet_logits(params, x)
        value = -nn.log_softmax(logits)[np.arange(len(y)), y].mean()
        return value, (value, jnp.mean(logits.argmax(1) == y))

    (x, y), (test_x, test_y) = digits("train", 250), digits("t10k", 601)
    shapes = [(5, 5, 1, 20), (5, 5, 20, 50), (800, 512), (512, 10)]
    params = layers(nn.initializers.xavier_uniform(), shapes)
    velocity = jax.tree.map(jnp.zeros_like, params)
    gradient = jax.jit(jax.grad(loss, has_aux=True))
    for epoch, rate in [(1, 0.02), (2, 0.01)]:
        order = random.permutation(random.fold_in(random.key(0), 2**32 - epoch), len(x))
        scores = []
        for rows in np.asarray(order)[:240].reshape(-1, 24):
            grads, score = gradient(params, x[rows], y[rows])
            velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, grads)
            params = jax.tree.map(lambda p, v, rate=rate: p - rate * v, params, velocity)
            scores.append(score)
        accuracy = np.mean(lenet_logits(params, test_x).argmax(1) == test_y)
        print("lenet: test accuracy", accuracy, "train loss and accuracy", np.mean(scores, 0))


def ntk() -> None:
    """As `ntk --train 256 --test 128 --width 32`."""

    def output(params: Any, x: Any) -> Any:
        for w, b in params[:-1]:
            x = nn.relu(x @ w + b)
        return (x @ params[-1][0] + params[-1][1])[0]

    def jacobian(x: np.ndarray) -> np.ndarray:
        leaves = jax.tree.leaves(jax.vmap(jax.grad(output), (None, 0))(params, x))
        return np.hstack([np.asarray(leaf, np.float64).reshape(len(x), -1) for leaf in leaves])

    (x, y), (test_x, test_y) = digits("train", 256), digits("t10k", 128)
    params = layers(nn.initializers.he_normal(), [(784, 32), (32, 32), (32, 1)])
    train, test = jacobian(x) @ jacobian(x).T, jacobian(test_x) @ jacobian(x).T
    noise = 0.01 * train.diagonal().mean() * np.eye(len(x))
    accuracy = np.mean((test @ np.linalg.solve(train + noise, np.eye(10)[y])).argmax(1) == test_y)
    print("ntk: test mean", test.mean(), "train mean", train.mean(), "accuracy", accuracy)


if __name__ == "__main__":
    lenet()
    ntk()
