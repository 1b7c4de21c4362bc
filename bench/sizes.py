"""The workloads at sizes that fill a large GPU, whose cache would hold the usual ones whole."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

# The arguments of each workload's function. The first two measure the card's limits.
LARGE: dict[str, dict[str, Any]] = {
    "card_memory": {},
    "card_product": {},
    "heat_stencil_large": {"side": 8192},
    "gelu_grad_large": {"size": 1 << 27},
    "softmax_large": {"rows": 32_768, "width": 4096},
    "layernorm_grad_large": {"rows": 32_768, "width": 4096},
    "random_normal_large": {"size": 1 << 27},
    "embedding_grad_large": {"rows": 100_000, "width": 1024, "lookups": 131_072},
    "mlp_step_large": {"batch": 8192, "sizes": (4096, 4096, 4096, 10), "scale": 0.02},
    "lenet_step_large": {"batch": 8192},
    "per_example_grad_norms_large": {"batch": 2048, "width": 512},
    "empirical_ntk_large": {"batch": 2048, "width": 256},
    "attention_grad_large": {"heads": 64, "length": 2048},
}


def large_workloads(functions: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """Binds a peer's functions, which lack the suffix `_large`, to those sizes."""
    return {
        name: partial(functions[name.removesuffix("_large")], **sizes)
        for name, sizes in LARGE.items()
        if name.removesuffix("_large") in functions
    }
