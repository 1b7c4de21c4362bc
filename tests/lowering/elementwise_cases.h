// Every elementwise primitive in every dtype that it takes, with operands at the edges of each.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/op.h"

namespace weft::lowering {

struct Instance {
  ir::Op op;
  std::vector<DType> operands;
  DType result;
};

std::vector<const ir::Primitive*> elementwise_primitives();
/// Asks the type rule which operands the primitive takes.
std::vector<Instance> instances_of(const ir::Primitive* primitive);

struct Column {
  ir::Type type;
  std::vector<char> bytes = std::vector<char>(type.bytes());

  ir::View view() { return {type, bytes.data()}; }
  ir::Scalar at(std::int64_t i) const;
};

/// One for each operand. The first two run through all pairs of edge values.
std::vector<Column> operand_columns(const Instance& instance);
Column evaluated(const Instance& instance, std::vector<Column> operands);

/// By how many steps from one float to the next the compiler may differ from the evaluator.
std::uint64_t tolerance(const Instance& instance);
bool agree(ir::Scalar a, ir::Scalar b, std::uint64_t steps);

}  // namespace weft::lowering
