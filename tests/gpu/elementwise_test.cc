// Every elementwise primitive, in every dtype that it takes, on a GPU against the reference
// evaluator.
#include <cmath>
#include <cstring>
#include <string>

#include "tests/lowering/elementwise_cases.h"
#include "tests/lowering/program_case.h"

namespace weft::lowering {
namespace {

Column on_gpu(const Instance& instance, const std::vector<Column>& operands) {
  testing::Arrays arguments;
  for (const Column& column : operands) {
    arguments.push_back(detail::copy_from_host(column.type, column.bytes.data()));
  }
  const auto apply = [&](testing::Inputs x) { return detail::bind_all(instance.op, x); };
  const Array result = testing::Case(apply, arguments).run()[0];
  Column column{result.type()};
  std::memcpy(column.bytes.data(), detail::host_data(result).get(), column.bytes.size());
  return column;
}

class Elementwise : public ::testing::TestWithParam<const ir::Primitive*> {};

TEST_P(Elementwise, EqualsTheEvaluator) {
  ASSERT_EQ(Device().platform(), "cuda");
  for (const Instance& instance : instances_of(GetParam())) {
    const std::vector<Column> operands = operand_columns(instance);
    const Column actual = on_gpu(instance, operands), expected = evaluated(instance, operands);
    const std::uint64_t steps = tolerance(instance);
    for (std::int64_t i = 0; i < expected.type.size(); ++i) {
      if (actual.at(i) == expected.at(i)) continue;
      if (agree(actual.at(i), expected.at(i), steps)) continue;
      std::string row;
      for (const Column& column : operands) row += format_as(column.at(i)) + " ";
      ADD_FAILURE() << instance.operands.back() << " to " << instance.result << ": " << row
                    << "give " << format_as(actual.at(i)) << ", not " << format_as(expected.at(i));
      break;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Elementwise, ::testing::ValuesIn(elementwise_primitives()),
                         [](const auto& info) { return std::string(info.param->name()); });

}  // namespace
}  // namespace weft::lowering
