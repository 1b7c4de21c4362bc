#include "weft/lowering/codegen/math/floats.h"

#include <vector>

namespace weft::lowering::math {
namespace {

template <class T, std::size_t N>
Value horner(const std::array<T, N>& coefficients, Value x) {
  std::size_t degree = N - 1;
  while (coefficients[degree] == 0) --degree;
  Value sum = constant_like(x, coefficients[degree]);
  while (degree-- > 0) sum = multiply_add(sum, x, coefficients[degree]);
  return sum;
}

/// Defines a function of one array for each of `arrays` and of their length. The first is a mask,
/// and where it is set, the rule's results overwrite the elements of the last arrays.
void define_patch(const std::string& name, const Values& arrays, std::size_t operand_count,
                  const std::function<Values(const Values&)>& rule) {
  Builder& builder = *arrays[0].builder;
  const auto patch_lane = [&](const std::vector<Pointer>& pointers, Value lane) {
    Values operands;
    std::size_t next = 1;
    for (; next <= operand_count; ++next) {
      operands.push_back(builder.load(pointers[next], lane, arrays[next].dtype));
    }
    for (const Value& result : rule(operands)) builder.store(pointers[next++], lane, result);
  };
  const int pointer_count = static_cast<int>(arrays.size());
  builder.function(
      {name, FunctionKind::kColdKernel, pointer_count, 1}, [&](const Function& function) {
        builder.for_loop(builder.index(0), function.integers[0], builder.index(1), [&](Value lane) {
          builder.if_then(builder.load(function.pointers[0], lane, arrays[0].dtype) != 0,
                          [&] { patch_lane(function.pointers, lane); });
        });
        return Value{};
      });
}

Values call_patch(const std::string& name, Value is_rare, const Values& operands, Values results,
                  const std::function<Values(const Values&)>& rule) {
  Builder& builder = *is_rare.builder;
  const int lanes = is_rare.lanes;
  // A mask as wide as the operands is stored as it is, with no shuffles.
  Values arrays = {-cast(is_rare, bits_of(operands[0]).dtype)};
  arrays.insert(arrays.end(), operands.begin(), operands.end());
  arrays.insert(arrays.end(), results.begin(), results.end());
  if (!builder.has_function(name)) define_patch(name, arrays, operands.size(), rule);

  std::vector<Pointer> pointers;
  for (const Value& array : arrays) {
    pointers.push_back(builder.stack(std::int64_t{lanes} * itemsize(array.dtype)));
    builder.store(pointers.back(), builder.index(0), splat(array, lanes));
  }
  std::vector<Argument> arguments(pointers.begin(), pointers.end());
  arguments.emplace_back(builder.index(lanes));
  builder.call(name, arguments);
  std::size_t next = 1 + operands.size();
  for (Value& result : results) {
    result = builder.load(pointers[next++], builder.index(0), result.dtype, lanes);
  }
  return results;
}

}  // namespace

Value has_sign(Value x) { return bitcast(x, by_dtype(x, i32, i64)) < 0; }

Value flip_sign(Value value, Value source) {
  return from_bits(bits_of(value) ^ (bits_of(source) & bits_of(constant_like(source, -0.0))));
}

Rounded round_product(Value x, double factor, int offset) {
  const double shifter = 1.5 / epsilon(x) + offset;
  const Value shifted = multiply_add(x, factor, shifter);
  return {shifted - shifter, bits_of(shifted)};
}

Value evaluate(const Polynomial& polynomial, Value x) {
  return x.dtype == f32 ? horner(polynomial.for_f32, x) : horner(polynomial.for_f64, x);
}

Value evaluate_odd(const Polynomial& polynomial, Value x) {
  const Value square = x * x;
  return multiply_add(x * square, evaluate(polynomial, square), x);
}

Extended exact_sum(Value a, Value b) {
  const Value sum = a + b;
  return {sum, b - (sum - a)};
}

Extended exact_product(Value a, Value b) {
  const Value product = a * b;
  return {product, fma(a, b, -product)};
}

Extended multiply(Extended a, Extended b) {
  const Extended product = exact_product(a.high, b.high);
  return {product.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, product.low))};
}

Extended extended_constant(Value like, long double number) {
  const double high =
      by_dtype<double>(like, static_cast<float>(number), static_cast<double>(number));
  return {constant_like(like, high), constant_like(like, static_cast<double>(number - high))};
}

Values patch_rare_lanes(const std::string& name, Value is_rare, const Values& operands,
                        const Values& results, const std::function<Values(const Values&)>& rule) {
  Builder& builder = *is_rare.builder;
  const auto patch = [&] {
    if (builder.target().is_gpu()) return rule(operands);
    const std::string dtype(format_as(operands[0].dtype));
    return call_patch(name + "_" + dtype, is_rare, operands, results, rule);
  };
  return builder.if_else(rarely(any_lane(is_rare)), patch, [&] { return results; });
}

}  // namespace weft::lowering::math
