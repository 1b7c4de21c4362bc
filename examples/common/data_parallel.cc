#include "examples/common/data_parallel.h"

#include <algorithm>
#include <cstdint>

#include "examples/common/devices.h"

namespace examples {
namespace {

using namespace weft;

/// What each device does with its part of a batch.
std::pair<Learner, Array> update(const Model& model, const optim::Optimizer& optimizer,
                                 const Learner& learner, const Digits& part) {
  // A device computes its share of the batch's means, so their sums suit any number of devices.
  const std::int64_t batch_size = part.labels.shape(0) * axis_size("batch");
  const auto loss = [&](const NamedArrays& params) {
    return loss_and_scores(model, params, part, batch_size);
  };
  const auto [gradients, scores] = psum(grad(loss)(learner.params), "batch");
  const auto [params, state] = optimizer.update(learner.params, gradients, learner.optimizer);
  return {{params, state}, scores};
}

/// The first device's array of 32-bit elements. A sum of floats would lose the sign of -0.
Array from_first_device(const Array& x) {
  return bitcast(psum(where(axis_index("batch") == 0, bitcast(x, u32), 0), "batch"), x.dtype());
}

}  // namespace

DataParallel::DataParallel(const Model& model, const optim::Optimizer& optimizer,
                           const Learner& start, std::vector<Device> devices)
    : devices_(std::move(devices)),
      copies_(replicate(start, devices_)),
      take_rows_(jit(take_rows)) {
  update_ = pmap(
      [model, optimizer](const Learner& learner, const Digits& part) {
        return update(model, optimizer, learner, part);
      },
      {.axis_name = "batch", .out_axes = {0, none}});
  count_correct_ = pmap(
      [model](const NamedArrays& params, const Digits& part) {
        return psum(count_correct(model.logits(params, part.images), part.labels), "batch");
      },
      {.axis_name = "batch", .out_axes = none});
  if (process_count() > 1) {
    const auto broadcast = [](const Learner& own) { return tree_map(from_first_device, own); };
    copies_ = pmap(broadcast, {.axis_name = "batch"})(copies_);
  }
}

Digits DataParallel::parts(const Digits& digits, const Array& rows) const {
  return take_rows_(digits, own_rows(rows).reshape({devices_.size(), -1}));
}

Array DataParallel::step(const Digits& digits, const Array& rows) {
  // The copies are moved in, so their buffers are reused.
  auto [next, scores] = update_(std::move(copies_), parts(digits, rows));
  copies_ = std::move(next);
  return scores;
}

double DataParallel::accuracy(const Digits& digits) const {
  constexpr std::int64_t kMostForEachDevice = 256;
  const std::int64_t count = digits.labels.shape(0);
  const std::int64_t all_devices = std::ssize(devices_) * process_count();
  const std::int64_t batch_size =
      all_devices * std::min(kMostForEachDevice, (count + all_devices - 1) / all_devices);
  double correct = 0;
  for (std::int64_t first = 0; first < count; first += batch_size) {
    const Digits batch = parts(digits, arange(batch_size) + first);
    correct += count_correct_(copies_.params, batch).item<double>();
  }
  return correct / static_cast<double>(count);
}

}  // namespace examples
