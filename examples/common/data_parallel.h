// Training and testing over all devices of all processes. Each device holds a copy of the
// parameters and takes a part of every batch, and `psum` adds up their gradients.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <weft/weft.h>

#include "examples/common/mnist_data.h"
#include "examples/common/model.h"

namespace examples {

/// Every process must make the same calls.
class DataParallel {
 public:
  /// Gives all devices the `start` of the first process.
  DataParallel(const Model& model, const weft::optim::Optimizer& optimizer, const Learner& start,
               std::vector<weft::Device> devices);

  /// Learns from these rows of `digits`, and gives their mean loss and accuracy as an f32[2].
  weft::Array step(const Digits& digits, const weft::Array& rows);
  /// The fraction of `digits` that the model gets right.
  double accuracy(const Digits& digits) const;
  /// The parameters and the optimiser's state, as they are now.
  Learner learner() const { return weft::unreplicate(copies_); }

 private:
  /// This process's part of a batch, with a leading axis for its devices.
  Digits parts(const Digits& digits, const weft::Array& rows) const;

  std::vector<weft::Device> devices_;
  Learner copies_;
  std::function<Digits(const Digits&, const weft::Array&)> take_rows_;
  std::function<std::pair<Learner, weft::Array>(Learner, const Digits&)> update_;
  std::function<weft::Array(const NamedArrays&, const Digits&)> count_correct_;
};

}  // namespace examples
