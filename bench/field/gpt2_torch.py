"""gpt2.cc in eager PyTorch, with its own layers and its own random numbers."""

from typing import Any

import torch
import torch.nn.functional as F
from measure import Call, main
from torch import Tensor
from torch_calls import inference, randn, to_numpy, training

Tree = Any


def gpt2(dtype: Any = torch.float32) -> dict[str, list[Tensor]]:
    def w(*shape: int) -> Tensor:
        return randn(*shape, scale=0.02, dtype=dtype)

    m = {"embeddings": [w(50257, 768), w(1024, 768)], "ln_f": [1 + w(768), w(768)]}
    sizes = dict(qkv=(2304, 768), proj=(768, 768), fc=(3072, 768), out=(768, 3072))
    for i in range(6):
        m |= {f"{name}{i}": [1 + w(768), w(768)] for name in ("ln_1", "ln_2")}
        m |= {f"{name}{i}": [w(*shape), w(shape[0])] for name, shape in sizes.items()}
    return m


def tokens(batch: int, length: int) -> Tensor:
    return (torch.arange(batch * length) * 7919 % 50257).reshape(batch, length)


def gpt2_logits(m: Tree, tokens: Tensor, cache: Tensor | None = None, position: int = 0) -> Tensor:
    """With a cache, it attends to the filled positions alone, and gives the last token's logits."""

    def norm(name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, (768,), *m[name])

    (wte, wpe), end = m["embeddings"], position + tokens.shape[1]
    x = F.embedding(tokens, wte) + wpe[position:end]
    for i in range(6):
        qkv = F.linear(norm(f"ln_1{i}", x), *m[f"qkv{i}"])
        q, k, v = qkv.unflatten(-1, (3, 12, 64)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[i, 0, :, :, position:end], cache[i, 1, :, :, position:end] = k, v
            k, v = cache[i, :, :, :, :end]
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=position == 0)
        x = x + F.linear(heads.transpose(1, 2).flatten(2), *m[f"proj{i}"])
        hidden = F.gelu(F.linear(norm(f"ln_2{i}", x), *m[f"fc{i}"]), approximate="tanh")
        x = x + F.linear(hidden, *m[f"out{i}"])
    return F.linear(norm("ln_f", x if cache is None else x[:, -1]), wte)


def empty_cache(batch: int, dtype: Any) -> Tensor:
    return torch.zeros(6, 2, batch, 12, 256, 64, dtype=dtype)


def gpt2_decode(batch: int, dtype: Any) -> Call:
    return inference(gpt2_logits, gpt2(dtype), tokens(batch, 1), empty_cache(batch, dtype), 100)


def generate(m: Tree, prompt: Tensor) -> Tensor:
    cache = empty_cache(len(prompt), m["ln_f"][0].dtype)
    chosen = [gpt2_logits(m, prompt, cache).argmax(-1)]
    for position in range(prompt.shape[1], prompt.shape[1] + 32):
        chosen.append(gpt2_logits(m, chosen[-1][:, None], cache, position).argmax(-1))
    return torch.stack(chosen[:32])


def gpt2_train() -> Call:
    m, batch = gpt2(), tokens(4, 129)
    parameters = [p.requires_grad_() for pair in m.values() for p in pair]
    return training(
        torch.optim.AdamW(parameters, 1e-4, weight_decay=1e-4, fused=True),
        lambda: F.cross_entropy(
            gpt2_logits(m, batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()
        ),
    )


WORKLOADS = {
    "gpt2_forward": lambda: inference(gpt2_logits, gpt2(), tokens(1, 128)),
    "gpt2_decode": lambda: gpt2_decode(1, torch.float32),
    "gpt2_decode_b8_bf16": lambda: gpt2_decode(8, torch.bfloat16),
    # Eager PyTorch compiles nothing, so it has no reason to stack its layers.
    "gpt2_decode_b8_stacked": lambda: gpt2_decode(8, torch.float32),
    "gpt2_generate_bf16": lambda: inference(generate, gpt2(torch.bfloat16), tokens(1, 16)),
    "gpt2_train": gpt2_train,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    main(WORKLOADS, to_numpy)
