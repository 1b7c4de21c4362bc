// What the ranks of a launch do in tests.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cpu/launch.h"

namespace weft::runtime {

/// Runs a prepared collective on one rank, with the values converted to and from its dtype.
inline std::vector<double> exchange(Context& context, const ir::Op& op, const ir::Type& type,
                                    std::vector<double> values, bool in_place = false) {
  const ir::Type result_type = op.result_types({&type, 1})[0];
  const auto operand = Buffer::allocate(type.bytes());
  const auto result = in_place ? operand : Buffer::allocate(result_type.bytes());
  ir::convert_elements({{f64, type.shape}, values.data()}, {type, operand->data()});
  void* const buffers[] = {operand->data(), result->data()};
  prepare_collectives({{{op, type}}})(context, buffers);
  values.resize(result_type.size());
  ir::convert_elements({result_type, result->data()}, {{f64, result_type.shape}, values.data()});
  return values;
}

template <class F>
std::vector<double> tabulate(int count, F f) {
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) values[i] = f(i);
  return values;
}

inline double total(Context& context, const ir::Collective& collective, double value) {
  return exchange(context, ir::kPsum(collective), {f64, {}}, {value})[0];
}

/// The message of the `Error` that a launch throws.
inline std::string failure_of(int ranks, const std::function<void(Context&)>& body) {
  try {
    launch(ranks, body);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace weft::runtime
