// Automatic mixed precision: a transformation that runs the products of an f32 function in bf16,
// and keeps their results in bf16 for as long as that is safe. The weights stay in f32, and the
// backward pass follows by differentiation. It has no rule for any loop or branch.
#include <algorithm>
#include <initializer_list>
#include <span>
#include <vector>

#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/mlp.h"
#include "examples/common/training.h"

using namespace weft;

namespace {

/// `held` is in bf16 where the function takes it for f32, or else is of `dtype`.
struct Mixed {
  Array held;
  DType dtype;

  bool is_narrow() const { return held.dtype() != dtype; }
  Array narrow() const { return dtype == f32 ? held.astype(bf16) : held; }
  Array wide() const { return held.astype(dtype); }
};

bool is_among(const ir::Op& op, std::initializer_list<const ir::Primitive*> primitives) {
  return std::ranges::count(primitives, &op.primitive()) > 0;
}

/// These add up their terms in f32 anyway.
bool is_product(const ir::Op& op) {
  return is_among(op, {&ir::kDot, &ir::kConv, &ir::kConvInput, &ir::kConvKernel});
}

/// These lose one rounding in bf16. Sums, exponentials and logarithms would lose more.
bool is_harmless(const ir::Op& op) {
  return op.family() == ir::Family::kShape ||
         is_among(op, {&ir::kAdd, &ir::kSub, &ir::kMul, &ir::kNeg, &ir::kMax, &ir::kMin,
                       &ir::kSelect, &ir::kTanh, &ir::kLogistic});
}

struct MixedPrecision : Interpreter<Mixed> {
  Mixed lift(const Array& constant) override { return {constant, constant.dtype()}; }
  ir::Type type_of(const Mixed& x) override { return {x.dtype, x.held.shape()}; }
  const Array* peek(const Mixed& x) override { return &x.held; }

  /// A carry that a product has made narrow stays so from trip to trip.
  Mixed join(const Mixed& x, const Mixed& other) override {
    return {other.is_narrow() ? x.narrow() : x.held, x.dtype};
  }

  std::vector<Mixed> apply(const ir::Op& op, std::span<const Mixed> in) override {
    if (!op.programs().empty()) return fallback(op, in);
    const bool narrows =
        is_product(op) || (is_harmless(op) && std::ranges::any_of(in, &Mixed::is_narrow));
    std::vector<Array> operands;
    std::vector<ir::Type> types;
    for (const Mixed& x : in) {
      operands.push_back(narrows ? x.narrow() : x.wide());
      types.push_back(type_of(x));
    }
    const std::vector<ir::Type> wanted = op.result_types(types);
    std::vector<Mixed> results;
    for (const Array& y : op(operands)) results.push_back({y, wanted[results.size()].dtype});
    return results;
  }
};

/// `f(params, x)` in mixed precision. It takes and gives what `f` does.
template <class F>
auto mixed_precision(F f) {
  return [f](const auto& params, const Array& x) {
    MixedPrecision mixed;
    const auto track = [&](const Array& leaf) { return mixed.wrap(mixed.lift(leaf)); };
    return mixed.run([&] { return f(tree_map(track, params), track(x)); }).wide();
  };
}

}  // namespace

int main(int argc, char** argv) {
  using namespace examples;
  TrainingOptions options{.batch_size = 128, .learning_rate = 0.05};
  CommandLine command_line("Trains the network of mnist with its products in bf16.");
  add_training_flags(command_line, options);
  return command_line.run(argc, argv, [&] {
    train({initial_mlp(options.seed), mixed_precision(mlp_logits)}, options);
  });
}
