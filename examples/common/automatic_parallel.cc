#include "examples/common/automatic_parallel.h"

#include <algorithm>
#include <cstdint>

namespace examples {

using namespace weft;

AutomaticParallel::AutomaticParallel(const Model& model, const optim::Optimizer& optimizer,
                                     const Learner& start, const Mesh& mesh)
    : learner_(start), take_rows_(jit(take_rows)) {
  const Sharding rows(mesh, {mesh.axes()[0].name});
  update_ = jit([=](const Learner& learner, const Digits& batch) {
    const auto loss = [&](const NamedArrays& params) {
      return loss_and_scores(model, params, reshard(batch, rows), batch.labels.shape(0));
    };
    const auto [gradients, scores] = grad(loss)(learner.params);
    const auto [params, state] = optimizer.update(learner.params, gradients, learner.optimizer);
    return std::pair{Learner{params, state}, scores};
  });
  count_correct_ = jit([=](const NamedArrays& params, const Digits& batch) {
    return count_correct(model.logits(params, reshard(batch.images, rows)), batch.labels);
  });
  if (process_count() == 1) return;
  // Each process gives a row, and all take the first.
  learner_ = tree_map([&](const Array& own) { return from_local(own[newaxis], rows)[0]; }, start);
}

Array AutomaticParallel::step(const Digits& digits, const Array& rows) {
  auto [next, scores] = update_(std::move(learner_), take_rows_(digits, rows));
  learner_ = std::move(next);
  return scores;
}

double AutomaticParallel::accuracy(const Digits& digits) const {
  constexpr std::int64_t kLargestBatch = 2048;
  const std::int64_t count = digits.labels.shape(0), batch_size = std::min(count, kLargestBatch);
  double correct = 0;
  for (std::int64_t first = 0; first < count; first += batch_size) {
    correct += count_correct_(learner_.params, take_rows_(digits, arange(batch_size) + first))
                   .item<double>();
  }
  return correct / static_cast<double>(count);
}

}  // namespace examples
