"""How the sides in PyTorch make their inputs and their calls."""

from collections.abc import Callable
from typing import Any

import torch
from measure import Call
from torch import Tensor


def randn(*shape: int, scale: float = 1, dtype: Any = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype).normal_(0, scale)


def nhwc(*shape: int, scale: float = 1) -> Tensor:
    return randn(*shape, scale=scale).contiguous(memory_format=torch.channels_last)


def inference(f: Callable[..., Tensor], *args: Any) -> Call:
    def call() -> list[Tensor]:
        with torch.inference_mode():
            return [f(*args)]

    return call


def training(optimizer: Any, loss: Callable[[], Tensor]) -> Call:
    def step() -> list[Tensor]:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        return [value]

    return step


def to_numpy(x: Tensor) -> Any:
    return x.detach().float().numpy()
