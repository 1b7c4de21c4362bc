"""The large workloads of jax_bench.py in eager PyTorch, for a GPU machine that has no JAX.

random_normal is missing, because PyTorch's own generator gives other numbers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from measure import Call, main
from sizes import large_workloads
from torch.func import grad, grad_and_value, vmap
from torch_random import labels, normal


def dense_layers(sizes: Sequence[int], scale: float = 0.1) -> list[Any]:
    """Each layer's weights, followed by its biases."""
    shapes = [shape for m, n in zip(sizes, sizes[1:]) for shape in ((m, n), (n,))]
    return [scale * normal(10 + i, *shape) for i, shape in enumerate(shapes)]


def mlp(params: list[Any], x: Any) -> Any:
    for w, b in zip(params[:-2:2], params[1:-2:2]):
        x = torch.tanh(x @ w + b)
    return x @ params[-2] + params[-1]


def mlp_loss(params: list[Any], x: Any, y: Any) -> Any:
    return F.cross_entropy(mlp(params, x), y)


def sgd_step(loss: Any, params: list[Any], x: Any, y: Any) -> Call:
    return lambda: [p.add(g, alpha=-10) for p, g in zip(params, grad(loss)(params, x, y))]


def card_memory() -> Call:
    x = normal(0, 1 << 28)
    return lambda: [-x]


def card_product() -> Call:
    a, b = normal(0, 8192, 8192), normal(1, 8192, 8192)
    return lambda: [a @ b]


def heat_stencil(side: int) -> Call:
    def run(u: Any) -> Any:
        for _ in range(100):
            p = F.pad(u, (1, 1, 1, 1))
            u = u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)
        return u

    start = normal(0, side, side)
    return lambda: [run(start)]


def gelu_grad(size: int) -> Call:
    x, both = normal(0, size), grad_and_value(lambda x: F.gelu(x, approximate="tanh").sum())
    return lambda: both(x)[::-1]


def softmax(rows: int, width: int) -> Call:
    x = normal(0, rows, width)
    return lambda: [torch.softmax(x, -1)]


def layernorm_grad(rows: int, width: int) -> Call:
    x, gain, target = normal(0, rows, width), normal(1, width), normal(2, rows, width)
    slope = grad(lambda x, gain: (F.layer_norm(x, (width,), gain) * target).sum(), (0, 1))
    return lambda: slope(x, gain)


def embedding_grad(rows: int, width: int, lookups: int) -> Call:
    table, indices = normal(0, rows, width), labels(1, lookups, rows)
    return lambda: [grad(lambda table: F.embedding(indices, table).tanh().sum())(table)]


def mlp_step(batch: int, sizes: Sequence[int], scale: float) -> Call:
    params = dense_layers(sizes, scale)
    return sgd_step(mlp_loss, params, normal(0, batch, sizes[0]), labels(1, batch, 10))


def lenet_step(batch: int) -> Call:
    def loss(params: list[Any], x: Any, y: Any) -> Any:
        first, second, w1, b1, w2, b2 = params
        x = x.permute(0, 3, 1, 2)
        for kernel in first, second:
            x = F.max_pool2d(F.conv2d(x, kernel.permute(3, 2, 0, 1)).relu(), 2)
        x = x.permute(0, 2, 3, 1).reshape(batch, 800)
        return F.cross_entropy((x @ w1 + b1).relu() @ w2 + b2, y)

    kernels = [0.1 * normal(2, 5, 5, 1, 20), 0.1 * normal(3, 5, 5, 20, 50)]
    params = kernels + dense_layers([800, 512, 10])
    return sgd_step(loss, params, normal(0, batch, 28, 28, 1), labels(1, batch, 10))


def per_example_grad_norms(batch: int, width: int) -> Call:
    def norm(x: Any, y: Any) -> Any:
        return torch.sqrt(sum(g.square().sum() for g in grad(mlp_loss)(params, x, y)))

    params, x, y = dense_layers([784, width, 10]), normal(0, batch, 784), labels(1, batch, 10)
    return lambda: [vmap(norm)(x, y)]


def empirical_ntk(batch: int, width: int) -> Call:
    def kernel() -> Any:
        jacobian = vmap(grad(lambda p, row: mlp(p, row)[0]), (None, 0))(params, x)
        rows = [j.reshape(batch, -1) for j in jacobian]
        return [sum(j @ j.T for j in rows)]

    params, x = dense_layers([64, width, width, 1]), normal(0, batch, 64)
    return kernel


def attention_grad(heads: int, length: int) -> Call:
    def loss(q: Any, k: Any, v: Any) -> Any:
        return (torch.softmax(q @ k.mT / 8, -1) @ v).square().sum()

    operands = [normal(i, heads, length, 64) for i in range(3)]
    return lambda: grad(loss, (0, 1, 2))(*operands)


def synchronised(set_up: Callable[[], Call]) -> Call:
    call = set_up()
    torch.cuda.synchronize()

    def call_and_wait() -> Sequence[Any]:
        leaves = call()
        torch.cuda.synchronize()
        return leaves

    return call_and_wait


def set_precision(precision: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.allow_tf32 = precision == "tf32"


if __name__ == "__main__":
    torch.set_default_device("cuda")
    torch.backends.cudnn.benchmark = True
    workloads = large_workloads(globals())
    main(
        {name: partial(synchronised, set_up) for name, set_up in workloads.items()},
        lambda leaf: leaf.cpu().numpy(),
        set_precision,
    )
