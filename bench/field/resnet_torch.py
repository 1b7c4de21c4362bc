"""resnet.cc in eager PyTorch, with its own layers and its own random numbers."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from measure import Call, main
from torch import Tensor
from torch_calls import inference, nhwc, to_numpy, training


def resnet18() -> tuple[Callable[[Tensor], Tensor], Any]:
    """The function, and the module that holds its layers."""
    layers = torch.nn.ModuleList()

    def layer(inputs: int, outputs: int, size: int, stride: int) -> Any:
        conv = torch.nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return layers.append(torch.nn.Sequential(conv, torch.nn.BatchNorm2d(outputs)))[-1]

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem, fc = layer(3, 64, 7, 2), torch.nn.Linear(512, 1000)
    blocks = [
        (layer(a, b, 3, b // a), layer(b, b, 3, 1), layer(a, b, 1, 2) if a != b else None)
        for a, b in zip(widths, widths[1:])
    ]

    def forward(x: Tensor) -> Tensor:
        x = F.max_pool2d(stem(x).relu_(), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = second(first(x).relu_()).add_(shortcut(x) if shortcut else x).relu_()
        return fc(x.mean((2, 3)))

    return forward, layers.append(fc).to(memory_format=torch.channels_last)


def resnet18_infer(batch: int) -> Call:
    forward, layers = resnet18()
    layers.eval()
    return inference(forward, nhwc(batch, 3, 224, 224))


def resnet18_train() -> Call:
    (forward, layers), x, y = resnet18(), nhwc(8, 3, 224, 224), torch.arange(8)
    sgd = torch.optim.SGD(layers.parameters(), 0.01, momentum=0.9)
    return training(sgd, lambda: F.cross_entropy(forward(x), y))


WORKLOADS = {
    "resnet18_b1": lambda: resnet18_infer(1),
    "resnet18_b8": lambda: resnet18_infer(8),
    "resnet18_train": resnet18_train,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    main(WORKLOADS, to_numpy)
