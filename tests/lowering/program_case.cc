#include "tests/lowering/program_case.h"

#include <cmath>
#include <vector>

#include "weft/ir/eval/evaluate.h"

namespace weft::testing {

Array data(const Shape& shape, int seed) {
  std::vector<float> values(ir::Type{f32, shape}.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(std::sin(12.9898 * static_cast<double>(i) + seed));
  }
  return array(values, shape);
}

Case::Case(const detail::FlatFunction& f, const Arrays& arguments)
    : traced_(detail::trace("test", f, detail::types_of(arguments))), inputs_(traced_.captured) {
  inputs_.insert(inputs_.end(), arguments.begin(), arguments.end());
}

detail::Listing Case::listing(const char* target) const {
  return detail::list(traced_.program, target);
}

Arrays Case::run() const { return detail::compile(traced_.program)->run(inputs_, {}); }

AssertionResult Case::matches_evaluator(std::optional<Tolerance> tolerance) const {
  const Arrays expected = evaluated();
  Arrays spares;
  for (const Array& input : inputs_) {
    spares.push_back(detail::copy_from_host(input.type(), detail::host_data(input).get()));
  }
  for (const Arrays& actual :
       {run(), detail::compile(traced_.program)->run(std::move(spares), {})}) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      AssertionResult result =
          tolerance ? is_close(actual[i], expected[i], *tolerance) : equals(actual[i], expected[i]);
      if (result) continue;
      return result << "\nin output " << i << " of\n"
                    << traced_.program
                    << listing(Device().platform() == "cpu" ? "cpu" : "sm_80").report;
    }
  }
  return ::testing::AssertionSuccess();
}

int Case::number_after(const std::string& label, const char* target) const {
  const std::string report = listing(target).report;
  return std::stoi(report.substr(report.rfind(label) + label.size()));
}

Arrays Case::evaluated() const {
  std::vector<std::shared_ptr<const void>> held;
  std::vector<ir::View> inputs, outputs;
  for (const Array& input : inputs_) {
    held.push_back(detail::host_data(input));
    inputs.push_back({input.type(), const_cast<void*>(held.back().get())});
  }
  const std::vector<ir::Type> types = traced_.program.output_types();
  std::vector<std::vector<char>> elements;
  for (const ir::Type& type : types) {
    outputs.push_back({type, elements.emplace_back(type.bytes()).data()});
  }
  const ir::FlushSubnormals flush;
  ir::evaluate(traced_.program, inputs, outputs);
  Arrays results;
  for (const ir::View& output : outputs) {
    results.push_back(detail::copy_from_host(output.type, output.data));
  }
  return results;
}

Arrays softmax(Inputs x) { return {nn::softmax(x[0])}; }

Arrays layer_norm_gradients(Inputs inputs) {
  const auto loss = [&](Array x, Array gain) {
    const Array centred = x - mean(x, {.axis = -1, .keepdims = true});
    const Array scale = rsqrt(mean(centred * centred, {.axis = -1, .keepdims = true}) + 1e-5);
    return sum(centred * scale * gain * inputs[2]);
  };
  return tree_leaves(grad<0, 1>(loss)(inputs[0], inputs[1]));
}

Array diffuse(const Array& u) {
  const Array p = pad(u, {{1, 1}, {1, 1}});
  const auto inner = slice(1, -1), before = slice(none, -2), after = slice(2, none);
  return u + 0.2 * (p[{before, inner}] + p[{after, inner}] + p[{inner, before}] +
                    p[{inner, after}] - 4 * u);
}

}  // namespace weft::testing
