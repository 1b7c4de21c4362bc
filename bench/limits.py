"""What this machine can do, and the least time that leaves for each workload."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

MLP_FLOPS = 2 * 128 * (2 * 784 * 1024 + 3 * 1024 * 1024 + 3 * 1024 * 10)
LENET_FLOPS = 2 * 256 * (2 * 576 * 25 * 20 + 3 * 64 * 500 * 50 + 3 * 800 * 512 + 3 * 512 * 10)

# The arithmetic of a workload's products. A Gram matrix needs only one triangle.
FLOPS = {
    "mlp_step": MLP_FLOPS,
    "mlp_pmap_step": MLP_FLOPS,
    "lenet_step": LENET_FLOPS,
    "per_example_grad_norms": 2 * 128 * (2 * 784 * 128 + 3 * 128 * 10),
    "empirical_ntk": 256 * 257 * (65 * 128 + 129 * 128 + 129),
    "attention_grad": 6 * 2 * 8 * 512 * 512 * 64,
    "card_product": 2 * 8192**3,
    "mlp_step_large": 2 * 8192 * (5 * 4096 * 4096 + 3 * 4096 * 10),
    "lenet_step_large": 32 * LENET_FLOPS,
    "per_example_grad_norms_large": 2 * 2048 * (2 * 784 * 512 + 3 * 512 * 10),
    "empirical_ntk_large": 2048 * 2049 * (65 * 256 + 257 * 256 + 257),
    "attention_grad_large": 6 * 2 * 64 * 2048 * 2048 * 64,
}

# The bytes that a workload must read and write. Those in neither table are bound by latency, or
# work within the caches.
BYTES = {
    "gelu_grad": 2 << 24,
    "softmax": 2 << 24,
    "layernorm_grad": 3 << 24,
    "random_normal": 1 << 24,
    "embedding_grad": 2 * 10_000 * 128 * 4,
    "psum_16mb": 4 << 24,
    "card_memory": 2 << 30,
    "heat_stencil_large": 100 * 2 << 28,
    "gelu_grad_large": 2 << 29,
    "softmax_large": 2 << 29,
    "layernorm_grad_large": 3 << 29,
    "random_normal_large": 1 << 29,
    "embedding_grad_large": 2 * 100_000 * 1024 * 4,
}


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(60):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def sgemm_rate() -> float:
    size = 1536
    a, b, c = np.ones((3, size, size), np.float32)
    return 2 * size**3 / best_time(lambda: np.matmul(a, b, out=c))


def bandwidth() -> float:
    """Bytes read and written per second, while all cores together scale 16 MB."""
    cores = len(os.sched_getaffinity(0))
    source, target = (np.array_split(np.ones(1 << 22, np.float32), cores) for _ in range(2))
    with ThreadPoolExecutor(cores) as pool:
        return (2 << 24) / best_time(lambda: list(pool.map(np.negative, source, target)))


@dataclass
class Machine:
    flops_per_s: float
    bytes_per_s: float

    @staticmethod
    def measure() -> "Machine":
        # The threads of the matrix library spin for a while after their work, so it goes last.
        bytes_per_s = bandwidth()
        return Machine(sgemm_rate(), bytes_per_s)

    def least_time(self, workload: str) -> float:
        """In seconds, or 0 if neither rate binds."""
        return max(
            FLOPS.get(workload, 0) / self.flops_per_s, BYTES.get(workload, 0) / self.bytes_per_s
        )
