// Training with `jit` alone: the step is written for the whole batch, which `reshard` splits.
#pragma once

#include <functional>
#include <utility>

#include <weft/weft.h>

#include "examples/common/replicas.h"

namespace examples {

class AutomaticParallel final : public Replicas {
 public:
  /// The mesh has one axis.
  AutomaticParallel(const Model& model, const weft::optim::Optimizer& optimizer,
                    const Learner& start, const weft::Mesh& mesh);

  weft::Array step(const Digits& digits, const weft::Array& rows) override;
  double accuracy(const Digits& digits) const override;
  Learner learner() const override { return weft::device_put(learner_, weft::Device()); }

 private:
  Learner learner_;
  std::function<Digits(const Digits&, const weft::Array&)> take_rows_;
  std::function<std::pair<Learner, weft::Array>(Learner, const Digits&)> update_;
  std::function<weft::Array(const NamedArrays&, const Digits&)> count_correct_;
};

}  // namespace examples
