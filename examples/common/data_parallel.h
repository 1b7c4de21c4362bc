// Training with `pmap`: each device differentiates its own part of a batch, and `psum` adds up the
// gradients.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <weft/weft.h>

#include "examples/common/replicas.h"

namespace examples {

class DataParallel final : public Replicas {
 public:
  DataParallel(const Model& model, const weft::optim::Optimizer& optimizer, const Learner& start,
               std::vector<weft::Device> devices);

  weft::Array step(const Digits& digits, const weft::Array& rows) override;
  double accuracy(const Digits& digits) const override;
  Learner learner() const override { return weft::unreplicate(copies_); }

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
