// What the models share. networks_jax.py is its twin.
#pragma once

#include <vector>

#include "bench/workload.h"

namespace bench::field {

using weft::Array;
using Arrays = std::vector<Array>;

struct Affine {
  Array weight, bias;
};

/// Each call draws from the next seed.
struct Weights {
  weft::DType dtype = weft::f32;
  int seed = 100;

  Array operator()(const weft::Shape& shape, double scale = 0.02, double mean = 0) {
    return (mean + scale * normal(seed++, shape)).astype(dtype);
  }
};

inline Array cross_entropy(Array logits, Array labels) {
  using namespace weft;
  return -mean(take_along_axis(nn::log_softmax(logits), labels[{ellipsis, newaxis}]));
}

/// q is [batch, heads, T, 64], and its first row is at `position`.
inline Array causal_attention(Array q, Array k, Array v, Array position) {
  using namespace weft;
  const Array visible = arange(k.shape(2)) <= position + arange(q.shape(2))[{slice(), newaxis}];
  const Array scores = einsum("bhqd,bhkd->bhqk", q, k).astype(f32) / 8;
  return einsum("bhqk,bhkd->bhqd", nn::softmax(where(visible, scores, -1e30)).astype(v.dtype()), v);
}

}  // namespace bench::field
