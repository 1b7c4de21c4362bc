#include "weft/runtime/calls.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/elimination.h"
#include "weft/ir/text/print.h"
#include "weft/runtime/cpu/lapack.h"
#include "weft/runtime/cpu/sort.h"

namespace weft::runtime {
namespace {

std::string text_of(const MatrixStrides& strides) {
  return fmt::format("({}, {}, {})", strides.batch, strides.row, strides.column);
}

std::string text_of(const Matmul& call) {
  return fmt::format("matmul {} batch={} m={} n={} k={} a={} b={} c={}{}{}", call.dtype, call.batch,
                     call.m, call.n, call.k, text_of(call.a), text_of(call.b), text_of(call.c),
                     call.is_with_itself ? " with itself" : "", call.is_wide ? " into f32" : "");
}

std::string text_of(const Convolution& call) {
  return fmt::format("{} in {}", ir::text_of_op(call.op), call.dtype);
}

std::string text_of(const Communication& call) {
  const auto text = [](const Communication::Collective& collective) {
    return fmt::format("{} of {}", ir::text_of_op(collective.op), collective.operand);
  };
  return fmt::to_string(fmt::join(detail::each(call.collectives, text), " with "));
}

std::string text_of(const RankLookup& call) { return fmt::format("by rank {}", call.by_rank); }

std::string text_of(const HostOperation& call) {
  return fmt::format("{} of ({}) on the host", ir::text_of_op(call.op),
                     fmt::join(call.operands, ", "));
}

}  // namespace

std::optional<Matmul> as_matmul(const ir::DotRoles& dot, DType dtype) {
  const auto a = strides_as_matrices(dot.lhs, dot.batch, dot.m, dot.k);
  const auto b = strides_as_matrices(dot.rhs, dot.batch, dot.k, dot.n);
  const auto c = strides_as_matrices(dot.result, dot.batch, dot.m, dot.n);
  if (!a || !b || !c || c->column != 1) return std::nullopt;
  const auto [batch, m, n, k] = dot.sizes();
  return Matmul{dtype, batch, m, n, k, *a, *b, *c};
}

std::vector<Dims> partition_of(const ir::Op& collective) {
  if (collective.is(ir::kPpermute)) return {};
  const std::vector<Dims>& groups = collective.as<ir::Collective>().groups;
  if (groups.size() == 1 && groups[0] == Dims::range(0, groups[0].size())) return {};
  return groups;
}

void run_on_host(const ir::Op& op, std::span<const ir::View> operands,
                 std::span<const ir::View> results) {
  const bool is_real_elimination = ir::is_elimination(op) && !is_complex(operands[0].type.dtype);
  if (!ir::is_ordering(op) && !is_real_elimination) return ir::evaluate(op, operands, results);
  std::optional<ir::SubnormalScope> keep;
  if (ir::subnormals_for(operands, results) == ir::Subnormals::kKeep) {
    keep.emplace(ir::Subnormals::kKeep);
  }
  if (ir::is_ordering(op)) {
    return argselect(ir::selection_of(op, operands[0].type), operands[0], results[0]);
  }
  eliminate_on_lapack(op, operands, results);
}

std::string describe(const Call& call) {
  return std::visit([](const auto& some) { return text_of(some); }, call);
}

}  // namespace weft::runtime
