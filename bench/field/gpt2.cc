// GPT-2 with the six layers of distilgpt2, on seeded weights: inference, decoding and training.
#include <utility>
#include <vector>

#include "bench/field/networks.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;

struct Block {
  Affine ln_1, qkv, proj, ln_2, fc, out;
};
struct Gpt2 {
  Array wte, wpe;
  std::vector<Block> h;
  Affine ln_f;
};
/// Each is [batch, heads, positions, 64].
struct Kv {
  Array k, v;
};
using Cache = std::vector<Kv>;

Gpt2 gpt2(DType dtype = f32) {
  Weights w{dtype};
  const auto dense = [&](int in, int out) { return Affine{w({in, out}), w({out})}; };
  const auto norm = [&] { return Affine{w({768}, 0.02, 1), w({768})}; };
  Gpt2 m{w({50257, 768}), w({1024, 768}), {}, norm()};
  for (int i = 0; i < 6; ++i)
    m.h.push_back(
        {norm(), dense(768, 2304), dense(768, 768), norm(), dense(768, 3072), dense(3072, 768)});
  return m;
}

Array tokens(int batch, int length) {
  return (arange(batch * length) * 7919 % 50257).reshape({batch, length});
}

Array norm(const Affine& p, Array x) {
  return nn::layer_norm(x.astype(f32), p.weight, p.bias).astype(x.dtype());
}

Array block(const Block& p, Array x, Kv* cache = nullptr, Array position = 0) {
  const auto batch = x.shape(0), length = x.shape(1);
  const auto dense = [](const Affine& a, Array y) { return matmul(y, a.weight) + a.bias; };
  const Array qkv = dense(p.qkv, norm(p.ln_1, x));
  auto parts = unstack(transpose(qkv.reshape({batch, length, 3, -1, 64}), {2, 0, 3, 1, 4}));
  if (cache) {
    parts[1] = cache->k = dynamic_update_slice(cache->k, parts[1], {0, 0, position, 0});
    parts[2] = cache->v = dynamic_update_slice(cache->v, parts[2], {0, 0, position, 0});
  }
  const Array heads = swapaxes(causal_attention(parts[0], parts[1], parts[2], position), 1, 2);
  x = x + dense(p.proj, heads.reshape({batch, length, -1}));
  return x + dense(p.out, nn::gelu(dense(p.fc, norm(p.ln_2, x))));
}

Array gpt2_logits(const Gpt2& m, Array tokens) {
  Array x = m.wte[tokens] + m.wpe[slice(tokens.shape(1))];
  for (const Block& p : m.h) x = block(p, x);
  return matmul(norm(m.ln_f, x), m.wte.T());
}

Cache empty_cache(int batch, DType dtype) {
  Cache cache;
  for (int i = 0; i < 6; ++i)
    cache.push_back({zeros({batch, 12, 256, 64}, dtype), zeros({batch, 12, 256, 64}, dtype)});
  return cache;
}

/// The logits after `tokens`, which begin at `position`, and the cache with them in it.
std::pair<Array, Cache> decode(Cache cache, const Gpt2& m, Array tokens, Array position) {
  Array x = m.wte[tokens] + m.wpe[position + arange(tokens.shape(1))];
  for (int i = 0; i < std::ssize(m.h); ++i) x = block(m.h[i], x, &cache[i], position);
  return {matmul(norm(m.ln_f, x[{slice(), -1}]), m.wte.T()), cache};
}

/// The logits after the prompt, and 32 greedy tokens as [32, batch].
std::pair<Array, Array> generate(const Gpt2& m, Array prompt) {
  struct Carry {
    Array token;
    Cache cache;
  };
  const auto step = [&](Carry c, Array position) {
    auto [logits, cache] = decode(c.cache, m, c.token[{slice(), newaxis}], position);
    return std::pair{Carry{argmax(logits, {.axis = -1}), cache}, c.token};
  };
  auto [logits, cache] = decode(empty_cache(prompt.shape(0), m.wte.dtype()), m, prompt, 0);
  return {
      logits,
      scan(step, Carry{argmax(logits, {.axis = -1}), cache}, prompt.shape(1) + arange(32)).second};
}

Call gpt2_decode(int batch, DType dtype) {
  return stepped(decode, empty_cache(batch, dtype), gpt2(dtype), tokens(batch, 1), array(100));
}

/// The layers as a scan over stacked weights, as large JAX models have them.
Call gpt2_decode_stacked() {
  const auto step = [](Kv cache, const Gpt2& m, const Block& layers, Array tokens, Array position) {
    const auto layer = [&](Array x, std::pair<Block, Kv> row) {
      x = block(row.first, x, &row.second, position);
      return std::pair{x, row.second};
    };
    auto [x, next] = scan(layer, m.wte[tokens] + m.wpe[position], std::pair{layers, cache});
    return std::pair{matmul(norm(m.ln_f, x[{slice(), -1}]), m.wte.T()), next};
  };
  Gpt2 m = gpt2();
  const Block layers = tree_stack(std::exchange(m.h, {}));
  return stepped(step, tree_stack(empty_cache(8, f32)), m, layers, tokens(8, 1), array(100));
}

Call gpt2_train() {
  using State = std::pair<Gpt2, optim::State<Gpt2>>;
  const auto adamw = optim::adamw(1e-4);
  const auto step = [=](State s, Array batch) {
    auto [loss, g] = value_and_grad([&](const Gpt2& m) {
      return cross_entropy(gpt2_logits(m, batch[{slice(), slice(-1)}]),
                           batch[{slice(), slice(1, none)}]);
    })(s.first);
    return std::pair{Arrays{loss, g.h[0].fc.bias}, adamw.update(s.first, g, s.second)};
  };
  const Gpt2 m = gpt2();
  return stepped(step, State{m, adamw.init(m)}, tokens(4, 129));
}

}  // namespace

std::vector<Workload> gpt2_workloads() {
  return {
      {"gpt2_forward", [] { return jitted(gpt2_logits, gpt2(), tokens(1, 128)); }},
      {"gpt2_decode", [] { return gpt2_decode(1, f32); }},
      {"gpt2_decode_b8_bf16", [] { return gpt2_decode(8, bf16); }},
      {"gpt2_decode_b8_stacked", gpt2_decode_stacked},
      {"gpt2_generate_bf16", [] { return jitted(generate, gpt2(bf16), tokens(1, 16)); }},
      {"gpt2_train", gpt2_train},
  };
}

}  // namespace bench::field
