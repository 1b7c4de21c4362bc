#include "examples/common/replicas.h"

namespace examples {

using namespace weft;

Array count_correct(const Array& logits, const Array& labels) {
  return sum(argmax(logits, {.axis = 1}) == labels);
}

std::pair<Array, Array> loss_and_scores(const Model& model, const NamedArrays& params,
                                        const Digits& digits, std::int64_t batch_size) {
  const Array logits = model.logits(params, digits.images);
  const Array targets = nn::one_hot(digits.labels, kClassCount);
  const Array loss = -sum(nn::log_softmax(logits) * targets) / batch_size;
  return {loss, stack({loss, count_correct(logits, digits.labels) / batch_size})};
}

Digits take_rows(const Digits& digits, const Array& rows) {
  return {digits.images[rows], take(digits.labels, rows, {.fill_value = -1})};
}

}  // namespace examples
