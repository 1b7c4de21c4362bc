// Each equation of a prepared program becomes one operation of StableHLO, between the broadcasts
// and transpositions that it needs.
#pragma once

#include <string>

#include "weft/ir/program.h"
#include "weft/ir/rule_table.h"
#include "weft/lowering/stablehlo/writer.h"

namespace weft::lowering::stablehlo {

std::string print_module(const ir::Program& prepared);

/// An equation that is being printed. Some result of it has elements.
struct Printing {
  Writer& out;
  const ir::Op& op;
  Tensors operands;
  Types results;
};
using PrintRules = ir::RuleTable<std::function<Tensors(const Printing&)>>;

/// A region that combines two scalars as the primitive `kAdd`, `kMul`, `kMax` or `kMin` does.
Region combining(Writer& out, const ir::Primitive& combiner, DType dtype);

/// print_arrays.cc: what moves, reduces and sorts elements.
void add_array_rules(PrintRules& rules);
/// print_linear.cc: products, convolutions, FFTs and solves.
void add_linear_rules(PrintRules& rules);

}  // namespace weft::lowering::stablehlo
