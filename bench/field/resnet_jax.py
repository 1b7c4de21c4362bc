"""resnet.cc in JAX. That file describes the workloads."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn import relu
from jax_calls import jitted, normal, stepped
from measure import Call, main
from networks_jax import Pair, Tree, Weights, conv, cross_entropy, zeros_like


def resnet18() -> Tree:
    w = Weights()

    def layer(inputs: int, n: int, size: int) -> Tree:
        kernel = w(size, size, inputs, n, scale=(inputs * size * size) ** -0.5)
        return dict(kernel=kernel, gain=w(n, mean=1), bias=w(n), mean=w(n), variance=w(n, mean=1))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = layer(3, 64, 7)
    blocks = [
        (layer(a, b, 3), layer(b, b, 3), layer(a, b, 1) if a != b else None)
        for a, b in zip(widths, widths[1:])
    ]
    return dict(stem=stem, blocks=blocks, fc=(w(1000, 512), w(1000)))


def resnet(m: Tree, x: Array, training: bool) -> tuple[Array, Tree]:
    def conv_bn(p: Tree, x: Array, stride: int) -> Array:
        x = conv(x, p["kernel"], stride, [(len(p["kernel"]) // 2,) * 2] * 2)
        centre, variance = p["mean"], p["variance"]
        if training:
            centre, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
            p["mean"] = 0.9 * p["mean"] + 0.1 * centre
            p["variance"] = 0.9 * p["variance"] + 0.1 * variance
        return (x - centre) * (p["gain"] * lax.rsqrt(variance + 1e-5)) + p["bias"]

    m = jax.tree.map(lambda a: a, m)  # A copy, whose running statistics advance.
    x, edges = relu(conv_bn(m["stem"], x, 2)), [(0, 0), (1, 1), (1, 1), (0, 0)]
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), edges)
    for first, second, shortcut in m["blocks"]:
        y = conv_bn(second, relu(conv_bn(first, x, 2 if shortcut else 1)), 1)
        x = relu(y + (conv_bn(shortcut, x, 2) if shortcut else x))
    return x.mean((1, 2)) @ m["fc"][0].T + m["fc"][1], m


def resnet18_infer(batch: int) -> Call:
    return jitted(lambda m, x: resnet(m, x, False)[0], resnet18(), normal(0, batch, 224, 224, 3))


def resnet18_train() -> Call:
    def step(state: Tree, x: Array, y: Array) -> tuple[Pair, Tree]:
        def loss(m: Tree) -> tuple[Array, Tree]:
            logits, updated = resnet(m, x, True)
            return cross_entropy(logits, y), updated

        (value, m), g = jax.value_and_grad(loss, has_aux=True)(state[0])
        trace = jax.tree.map(lambda t, g: 0.9 * t + g, state[1], g)
        m = jax.tree.map(lambda p, t: p - 0.01 * t, m, trace)
        return (value, g["stem"]["kernel"]), (m, trace)

    m = resnet18()
    return stepped(step, (m, zeros_like(m)), normal(0, 8, 224, 224, 3), jnp.arange(8))


WORKLOADS = {
    "resnet18_b1": lambda: resnet18_infer(1),
    "resnet18_b8": lambda: resnet18_infer(8),
    "resnet18_train": resnet18_train,
}

if __name__ == "__main__":
    main(WORKLOADS)
