#include "weft/runtime/calls.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/ir/text/print.h"

namespace weft::runtime {
namespace {

std::string text_of(const MatrixStrides& strides) {
  return fmt::format("({}, {}, {})", strides.batch, strides.row, strides.column);
}

std::string text_of(const Matmul& call) {
  return fmt::format("matmul {} batch={} m={} n={} k={} a={} b={} c={}{}", call.dtype, call.batch,
                     call.m, call.n, call.k, text_of(call.a), text_of(call.b), text_of(call.c),
                     call.is_with_itself ? " with itself" : "");
}

std::string text_of(const Convolution& call) {
  return fmt::format("{} in {}", ir::text_of_op(call.op), call.dtype);
}

std::string text_of(const Communication& call) {
  return fmt::format("{} of {}", ir::text_of_op(call.op), call.operand);
}

std::string text_of(const RankLookup& call) { return fmt::format("by rank {}", call.by_rank); }

std::string text_of(const HostOperation& call) {
  return fmt::format("{} of ({}) on the host", ir::text_of_op(call.op),
                     fmt::join(call.operands, ", "));
}

}  // namespace

std::string describe(const Call& call) {
  return std::visit([](const auto& some) { return text_of(some); }, call);
}

}  // namespace weft::runtime
