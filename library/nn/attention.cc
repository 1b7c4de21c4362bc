// Attention, as two products around a softmax. The scores are written as if they were whole, and
// the compiler runs them in tiles, as it does any such chain (lowering/tiling/tile_chains.h).
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>

#include "weft/base/lists.h"
#include "weft/library/nn.h"
#include "weft/library/nn/on_floats.h"
#include "weft/transforms/custom.h"
#include "weft/transforms/jit.h"

namespace weft::nn {

using namespace detail;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Reverse mode keeps up to this many scores, and up to as many as the operands have elements.
constexpr std::int64_t kMaxKeptScores = 1 << 18;
/// The compiler leaves a product whole if all its sides are longer, so wider heads go in parts.
constexpr std::int64_t kMaxFeaturesInProduct = 256;

struct Operands {
  /// [batch, position, head, feature]
  Array q, k, v;
  /// They broadcast to the scores.
  std::optional<Array> mask, bias;
  Array scale;
  bool causal;

  /// [batch, head, query, key]
  Shape shape_of_scores() const { return {q.shape(0), q.shape(2), q.shape(1), k.shape(1)}; }
};

void check_shapes(const Array& q, const Array& k, const Array& v) {
  const auto require = [&](bool holds, const char* what) {
    if (holds) return;
    fail("the queries {}, keys {} and values {} must be [batch, position, head, feature]{}",
         q.type(), k.type(), v.type(), what);
  };
  const int rank = q.ndim();
  require((rank == 3 || rank == 4) && k.ndim() == rank && v.ndim() == rank,
          ", or all lack the batch");
  require(rank == 3 || (k.shape(0) == q.shape(0) && v.shape(0) == q.shape(0)), ", with one batch");
  require(k.shape(-1) == q.shape(-1), ", with as many features in the keys as in the queries");
  require(v.shape(-3) == k.shape(-3) && v.shape(-2) == k.shape(-2),
          ", with the keys' positions and heads in the values");
  require(k.shape(-2) > 0 && q.shape(-2) % k.shape(-2) == 0,
          ", with a multiple of the keys' heads in the queries");
}

void check_options(const Operands& x) {
  const auto check_fits_scores = [&](const char* what, const Array& array) {
    if (ir::broadcast_shapes(array.shape(), x.shape_of_scores()) == x.shape_of_scores()) return;
    fail("the {} {} must broadcast to [batch, head, query, key], which is {}", what, array.type(),
         x.shape_of_scores());
  };
  if (x.mask) {
    if (x.mask->dtype() != bool_)
      fail("the mask must be bools, not {}; give numbers to add as .bias", x.mask->type());
    check_fits_scores("mask", *x.mask);
  }
  if (x.bias) {
    check_real(*x.bias);
    if (x.bias->dtype() == bool_)
      fail("the bias must be numbers, not {}; give bools as .mask", x.bias->type());
    check_fits_scores("bias", *x.bias);
  }
  check_real(x.scale);
  if (x.scale.ndim() != 0) fail("the scale must be one number, not {}", x.scale.type());
}

Array with_four_axes(const Array& x) {
  return x.reshape(ir::join(Dims::filled(4 - x.ndim(), 1), x.shape()));
}

/// Makes two axes of the one for the queries' heads: the key head, and the place in its group.
Array in_groups(const Array& x, int axis, std::int64_t key_heads) {
  const std::int64_t heads = x.shape(axis), groups = heads == 1 ? 1 : key_heads;
  Shape shape = ir::inserted(x.shape(), axis, groups);
  shape[axis + 1] = heads / groups;
  return x.reshape(shape);
}

/// Bools that broadcast to [batch, key head, group, query, key], unless all are true. A causal
/// query sees keys up to `lead` after its own.
std::optional<Array> visible_keys(const Operands& x, const Array& lead = 0) {
  std::optional<Array> visible = x.mask;
  if (x.causal) {
    const Array is_earlier = diagonal_numbers(x.q.shape(1), x.k.shape(1)) <= lead;
    visible = x.mask ? *x.mask && is_earlier : is_earlier;
  }
  if (!visible) return std::nullopt;
  return in_groups(with_four_axes(*visible), 1, x.k.shape(2));
}

/// A softmax along the last axis, which gives zeros where all scores are -inf.
Array weights_of(const Array& scores) {
  const Dims last{scores.ndim() - 1};
  const Array greatest = strict::reduce(ir::kReduceMax, strict::stop_gradient(scores), last);
  const Array is_empty = greatest == -kInfinity;
  const Array terms = exp(scores - aligned_with(scores, last, where(is_empty, 0, greatest)));
  const Array total = strict::reduce(ir::kReduceSum, terms, last);
  return terms * aligned_with(scores, last, 1 / where(is_empty, 1, total));
}

Arrays in_narrow_parts(const Array& x) {
  const int last = x.ndim() - 1;
  Arrays parts;
  for (std::int64_t first = 0; parts.empty() || first < x.shape(last);
       first += kMaxFeaturesInProduct) {
    const std::int64_t count = std::min(kMaxFeaturesInProduct, x.shape(last) - first);
    parts.push_back(strict::slice_axis(x, last, first, count));
  }
  return parts;
}

/// The scores of grouped queries, as [batch, key head, group, query, key].
Array scores_of(const Array& q, const Array& k) {
  const Arrays queries = in_narrow_parts(q), keys = in_narrow_parts(k);
  const auto part = [&](std::size_t i) { return einsum("bqhgd,bkhd->bhgqk", queries[i], keys[i]); };
  Array scores = part(0);
  for (std::size_t i = 1; i < keys.size(); ++i) scores = scores + part(i);
  return scores;
}

Array weighted_values(const Array& weights, const Array& v) {
  const auto weigh = [&](const Array& part) { return einsum("bhgqk,bkhd->bqhgd", weights, part); };
  return concatenate(each(in_narrow_parts(v), weigh), {.axis = -1});
}

/// The operands have one dtype.
Array attend(const Operands& x) {
  const std::int64_t key_heads = x.k.shape(2);
  const std::optional<Array> visible = visible_keys(x);
  Array q = in_groups(x.q, 2, key_heads), k = x.k, v = x.v;
  // Padding and the unused rows of a cache may hold anything, and a weight of 0 keeps a NaN.
  // The barrier makes these bools others than those of the scores, whose tiles cannot wait for a
  // collective that needs all of them.
  const std::optional<Array> seen =
      x.mask && x.causal ? visible_keys(x, bind_one(ir::kBarrier, {scalar_of(0, i32)})) : visible;
  if (x.mask)
    q = where(transpose(any(*seen, {.axis = 4, .keepdims = true}), {0, 3, 1, 2, 4}), q, 0);
  if (x.mask || (x.causal && k.shape(1) > q.shape(1))) {
    const Array is_seen = expand_dims(swapaxes(any(*seen, {.axis = {2, 3}}), 1, 2), 3);
    k = where(is_seen, k, 0);
    v = where(is_seen, v, 0);
  }

  Array scores = scores_of(in_accumulator(q) * x.scale, in_accumulator(k));
  if (x.bias) scores = scores + in_groups(with_four_axes(*x.bias), 1, key_heads);
  if (visible) scores = where(*visible, scores, -kInfinity);
  const Array values = weighted_values(weights_of(scores), in_accumulator(v));
  return strict::convert(values, v.dtype())
      .reshape({x.q.shape(0), x.q.shape(1), x.q.shape(2), v.shape(3)});
}

/// It is compiled even in eager code, since tiles need the whole chain in one program. Without the
/// checkpoint the scores would be stored where the backward pass is another program or loop.
Array attend_in_little_memory(const Operands& x) {
  return jit([](Operands own) {
    // The chain begins here. Earlier, queries and keys may be one array, whose rows cannot be cut.
    for (Array* array : {&own.q, &own.k, &own.v}) *array = bind_one(ir::kBarrier, {*array});
    return checkpoint(attend)(own);
  })(x);
}

bool has_few_scores(const Operands& x) {
  return ir::product(x.shape_of_scores()) <=
         std::max(kMaxKeptScores, x.q.size() + x.k.size() + x.v.size());
}

}  // namespace

Array attention(Operand q, Operand k, Operand v, const AttentionOptions& options) {
  return public_call("nn::attention", q.location(), [&] {
    check_shapes(q, k, v);
    const Promotion promotion = Promotion(q, k).add(v);
    const auto prepared = [&](const Array& x) {
      check_real(x);
      return with_four_axes(promotion.convert(x, float_dtype(promotion.dtype())));
    };
    const Array scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape(-1))));
    // As weak arrays, the scale and the bias take the dtype of the scores.
    Operands x{prepared(q),   prepared(k), prepared(v),
               options.mask,  {},          with_weakness(scale, true),
               options.causal};
    if (options.bias) x.bias = with_weakness(*options.bias, true);
    check_options(x);
    const Array result = has_few_scores(x) ? attend(x) : attend_in_little_memory(x);
    return promotion.mark(q.ndim() == 4 ? result : squeeze(result, {.axis = 0}));
  });
}

}  // namespace weft::nn
