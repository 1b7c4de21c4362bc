"""layers.cc in eager PyTorch, with its own layers and its own random numbers."""

import torch
import torch.nn.functional as F
from measure import Call, main
from torch import Tensor
from torch_calls import inference, nhwc, randn, to_numpy


def depthwise() -> Call:
    def inverted_residual(a: Tensor, b: Tensor, c: Tensor, x: Tensor) -> Tensor:
        return x + F.conv2d(F.silu(F.conv2d(F.silu(F.conv2d(x, a)), b, padding=1, groups=144)), c)

    w = [nhwc(*shape, scale=0.2) for shape in ((144, 24, 1, 1), (144, 1, 3, 3), (24, 144, 1, 1))]
    return inference(inverted_residual, *w, nhwc(8, 24, 56, 56))


def upsample() -> Call:
    x, w = nhwc(4, 128, 64, 64), nhwc(128, 64, 4, 4, scale=0.05)
    return inference(lambda: F.conv_transpose2d(x, w, stride=2, padding=1))


def lstm_grad() -> Call:
    lstm, xs = torch.nn.LSTM(256, 256), randn(128, 32, 256)
    return lambda: torch.autograd.grad(lstm(xs)[0].square().sum(), list(lstm.parameters()))


def attend(qkv: list[Tensor]) -> Tensor:
    return F.scaled_dot_product_attention(*qkv, is_causal=True)


def attention_grad() -> Call:
    qkv = [randn(1, 12, 2048, 64).requires_grad_() for _ in "qkv"]
    return lambda: torch.autograd.grad(attend(qkv).square().sum(), qkv)


def sample_top_k(logits: Tensor) -> Tensor:
    values, indices = logits.topk(50)
    return indices.gather(-1, values.softmax(-1).multinomial(1))


WORKLOADS = {
    "depthwise": depthwise,
    "upsample": upsample,
    "lstm_grad": lstm_grad,
    "attention_2048": lambda: inference(attend, [randn(1, 12, 2048, 64) for _ in "qkv"]),
    "attention_2048_grad": attention_grad,
    "top_k": lambda: inference(sample_top_k, randn(1, 50257, scale=3)),
}

if __name__ == "__main__":
    torch.manual_seed(0)
    main(WORKLOADS, to_numpy)
