// GPT-2, as plain structs and functions. The members have the names of the published weights.
#pragma once

#include <optional>
#include <vector>

#include <weft/weft.h>

namespace examples::gpt2 {

using weft::Array;

struct Config {
  int vocabulary, positions, width, hidden_width, heads, layers;
  Array (*activation)(const Array&);
  double epsilon;
  /// Whether attention's scores are divided by the root of a head's width, and by the depth.
  bool scales_by_width, scales_by_depth;
  /// Whether the logits come from the embedding of the tokens, and not from an `lm_head`.
  bool is_tied;
};

struct Embedding {
  Array weight;
};
struct Affine {
  Array weight, bias;
};
struct Attention {
  Affine c_attn, c_proj;
};
struct Mlp {
  Affine c_fc, c_proj;
};
struct Block {
  Affine ln_1, ln_2;
  Attention attn;
  Mlp mlp;
};
struct Gpt {
  weft::Static<Config> config;
  Embedding wte, wpe;
  std::vector<Block> h;
  Affine ln_f;
  std::optional<Embedding> lm_head;
};

/// What each block has seen so far, as [batch, position, head, feature].
struct Memory {
  Array keys, values;
};
using Cache = std::vector<Memory>;

/// The logits [batch, position, vocabulary] of the token after each of `tokens` [batch, position].
Array logits(const Gpt& gpt, const Array& tokens);

/// The logits after the last of `tokens`, which begin at position `start`. They join the cache.
Array next_logits(const Gpt& gpt, const Array& tokens, const Array& start, Cache& cache);

}  // namespace examples::gpt2
