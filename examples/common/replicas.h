// What the training loop knows of the devices that it trains on.
#pragma once

#include <cstdint>
#include <utility>

#include <weft/weft.h>

#include "examples/common/mnist_data.h"
#include "examples/common/model.h"

namespace examples {

/// Each device of all processes holds a copy of the parameters, and takes a part of every batch.
/// They start from those of the first process. Every process must make the same calls.
class Replicas {
 public:
  virtual ~Replicas() = default;

  /// Learns from these rows of `digits`, and gives their mean loss and accuracy as an f32[2].
  virtual weft::Array step(const Digits& digits, const weft::Array& rows) = 0;
  /// The fraction of `digits` that the model gets right.
  virtual double accuracy(const Digits& digits) const = 0;
  /// The parameters and the optimiser's state, as they are now.
  virtual Learner learner() const = 0;
};

weft::Array count_correct(const weft::Array& logits, const weft::Array& labels);

/// What some of a batch's digits add to its mean loss, and that again with their accuracy.
std::pair<weft::Array, weft::Array> loss_and_scores(const Model& model, const NamedArrays& params,
                                                    const Digits& digits, std::int64_t batch_size);

/// A row past the end gets the label -1, which no prediction matches.
Digits take_rows(const Digits& digits, const weft::Array& rows);

}  // namespace examples
