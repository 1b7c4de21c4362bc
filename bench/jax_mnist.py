#!/usr/bin/env python3
"""The data-parallel MNIST example, in JAX. Weft's example follows the same recipe.

Usage: jax_mnist.py DATA_DIR [--lr 0.05] [--epochs 3] [--train N] [--test N]
"""

import argparse
import gzip
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_bench import dense_layers, mlp

BATCH, DEVICES = 128, 2


def load(folder: Path, stem: str, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        data = gzip.decompress((folder / f"{stem}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 784) / np.float32(255)
    return images[:count], read("labels-idx1", 8)[:count]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--train", type=int, help="use the first N training images")
    parser.add_argument("--test", type=int, help="use the first N test images")
    options = parser.parse_args()
    x, y = load(options.data, "train", options.train)
    test_x, test_y = load(options.data, "t10k", options.test)

    def loss(params: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        # Each device takes its share of the whole batch's mean, so that the
        # psum of the gradients does not depend on the number of devices.
        return -jnp.sum(jax.nn.log_softmax(mlp(params, x)) * jax.nn.one_hot(y, 10)) / BATCH

    def step(params: Any, x: jax.Array, y: jax.Array) -> Any:
        grads = lax.psum(jax.grad(loss)(params, x, y), "batch")
        return jax.tree.map(lambda p, g: p - options.lr * g, params, grads)

    update = jax.pmap(step, "batch", donate_argnums=0)
    params = jax.tree.map(lambda p: jnp.stack([p] * DEVICES), dense_layers([784, 1024, 1024, 10]))
    for epoch in range(1, options.epochs + 1):
        start = time.perf_counter()
        for i in range(0, len(x) - BATCH + 1, BATCH):  # in file order, whole batches only
            rows = slice(i, i + BATCH)
            params = update(params, x[rows].reshape(DEVICES, -1, 784), y[rows].reshape(DEVICES, -1))
            jax.block_until_ready(params)
        seconds = time.perf_counter() - start
        logits = mlp(jax.tree.map(lambda p: np.asarray(p)[0], params), test_x)
        accuracy = np.mean(np.argmax(logits, 1) == test_y)
        print(f"epoch {epoch}  test accuracy {accuracy:.4f}  {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
