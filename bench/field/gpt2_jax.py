"""gpt2.cc in JAX. That file describes the workloads."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax_calls import jitted, stepped
from measure import Call, main
from networks_jax import Pair, Tree, Weights, causal_attention, cross_entropy, zeros_like


def gpt2(dtype: Any = jnp.float32) -> Tree:
    w = Weights(dtype)

    def dense(inputs: int, outputs: int) -> Pair:
        return w(inputs, outputs), w(outputs)

    def norm() -> Pair:
        return w(768, mean=1), w(768)

    def layer() -> Tree:
        attention = dict(ln_1=norm(), qkv=dense(768, 2304), proj=dense(768, 768))
        return attention | dict(ln_2=norm(), fc=dense(768, 3072), out=dense(3072, 768))

    return dict(wte=w(50257, 768), wpe=w(1024, 768), ln_f=norm(), h=[layer() for _ in range(6)])


def tokens(batch: int, length: int) -> Array:
    return (jnp.arange(batch * length) * 7919 % 50257).reshape(batch, length)


def norm(p: Pair, x: Array) -> Array:
    y = x.astype(jnp.float32)
    y = (y - y.mean(-1, keepdims=True)) * lax.rsqrt(y.var(-1, keepdims=True) + 1e-5)
    return (y * p[0] + p[1]).astype(x.dtype)


def block(p: Tree, x: Array, cache: Tree = None, position: Array | int = 0) -> tuple[Array, Pair]:
    def dense(name: str, y: Array) -> Array:
        return y @ p[name][0] + p[name][1]

    qkv = dense("qkv", norm(p["ln_1"], x))
    q, k, v = qkv.reshape(*x.shape[:2], 3, -1, 64).transpose(2, 0, 3, 1, 4)
    if cache:
        k = lax.dynamic_update_slice(cache[0], k, (0, 0, position, 0))
        v = lax.dynamic_update_slice(cache[1], v, (0, 0, position, 0))
    x = x + dense("proj", causal_attention(q, k, v, position).swapaxes(1, 2).reshape(x.shape))
    return x + dense("out", jax.nn.gelu(dense("fc", norm(p["ln_2"], x)))), (k, v)


def gpt2_logits(m: Tree, tokens: Array) -> Array:
    x = m["wte"][tokens] + m["wpe"][: tokens.shape[1]]
    for p in m["h"]:
        x = block(p, x)[0]
    return norm(m["ln_f"], x) @ m["wte"].T


def empty_cache(batch: int, dtype: Any) -> Tree:
    return [tuple(jnp.zeros((batch, 12, 256, 64), dtype) for _ in "kv") for _ in range(6)]


def decode(cache: Tree, m: Tree, tokens: Array, position: Array | int) -> tuple[Array, Tree]:
    x, cache = m["wte"][tokens] + m["wpe"][position + jnp.arange(tokens.shape[1])], list(cache)
    for i, p in enumerate(m["h"]):
        x, cache[i] = block(p, x, cache[i], position)
    return norm(m["ln_f"], x[:, -1]) @ m["wte"].T, cache


def generate(m: Tree, prompt: Array) -> Pair:
    def step(carry: Tree, position: Array) -> tuple[Tree, Array]:
        token, cache = carry
        logits, cache = decode(cache, m, token[:, None], position)
        return (logits.argmax(-1), cache), token

    logits, cache = decode(empty_cache(len(prompt), m["wte"].dtype), m, prompt, 0)
    return logits, lax.scan(step, (logits.argmax(-1), cache), prompt.shape[1] + jnp.arange(32))[1]


def gpt2_decode(batch: int, dtype: Any) -> Call:
    return stepped(decode, empty_cache(batch, dtype), gpt2(dtype), tokens(batch, 1), jnp.array(100))


def gpt2_decode_stacked() -> Call:
    def step(cache: Tree, m: Tree, tokens: Array, position: Array) -> tuple[Array, Tree]:
        x = m["wte"][tokens] + m["wpe"][position]
        x, cache = lax.scan(lambda x, row: block(row[0], x, row[1], position), x, (m["h"], cache))
        return norm(m["ln_f"], x[:, -1]) @ m["wte"].T, cache

    def stack(trees: list[Tree]) -> Tree:
        return jax.tree.map(lambda *xs: jnp.stack(xs), *trees)

    m = gpt2()
    m["h"] = stack(m["h"])
    return stepped(step, stack(empty_cache(8, jnp.float32)), m, tokens(8, 1), jnp.array(100))


def gpt2_train() -> Call:
    def step(state: Tree, batch: Array) -> tuple[Pair, Tree]:
        def loss(m: Tree) -> Array:
            return cross_entropy(gpt2_logits(m, batch[:, :-1]), batch[:, 1:])

        def adamw(p: Array, mu: Array, nu: Array) -> Array:
            direction = mu / (1 - 0.9**t) / (jnp.sqrt(nu / (1 - 0.999**t)) + 1e-8)
            return p - 1e-4 * (direction + 1e-4 * p)

        m, mu, nu, t = state
        value, g = jax.value_and_grad(loss)(m)
        mu = jax.tree.map(lambda a, g: 0.9 * a + 0.1 * g, mu, g)
        nu = jax.tree.map(lambda a, g: 0.999 * a + 0.001 * g * g, nu, g)
        return (value, g["h"][0]["fc"][1]), (jax.tree.map(adamw, m, mu, nu), mu, nu, t + 1)

    m = gpt2()
    return stepped(step, (m, zeros_like(m), zeros_like(m), jnp.int32(1)), tokens(4, 129))


WORKLOADS = {
    "gpt2_forward": lambda: jitted(gpt2_logits, gpt2(), tokens(1, 128)),
    "gpt2_decode": lambda: gpt2_decode(1, jnp.float32),
    "gpt2_decode_b8_bf16": lambda: gpt2_decode(8, jnp.bfloat16),
    "gpt2_decode_b8_stacked": gpt2_decode_stacked,
    "gpt2_generate_bf16": lambda: jitted(generate, gpt2(jnp.bfloat16), tokens(1, 16)),
    "gpt2_train": gpt2_train,
}

if __name__ == "__main__":
    main(WORKLOADS)
