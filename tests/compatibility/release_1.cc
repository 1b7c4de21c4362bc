// A program written against the first release, which uses all of its public API. Every later
// release must compile and pass it as it is, so never edit it: add a file for what a release adds.
//
//   release_1 SAVED SCRATCH   checks the files in SAVED, and new ones that it writes to SCRATCH
#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <weft/weft.h>

using namespace weft;

namespace {

class Range {
 public:
  Range(Array low, Array high) : low_(std::move(low)), high_(std::move(high)) {}
  const Array& low() const { return low_; }
  const Array& high() const { return high_; }

 private:
  Array low_, high_;
};

}  // namespace

template <>
struct weft::Tree<Range> {
  static std::pair<Array, Array> flatten(const Range& x) { return {x.low(), x.high()}; }
  static Range unflatten(const std::pair<Array, Array>& ends) { return {ends.first, ends.second}; }
};

namespace {

using Numbers = std::vector<double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

int failures = 0;

void check(bool holds, Location location = Location::current()) {
  if (holds) return;
  ++failures;
  std::cerr << location.file_name() << ":" << location.line() << ": failed\n";
}

/// The elements of `x`, in any shape and dtype, are these.
void is(const Array& x, const Numbers& expected, Location location = Location::current()) {
  const Numbers actual = x.to_vector<double>();
  bool agree = actual.size() == expected.size();
  for (std::size_t i = 0; agree && i < actual.size(); ++i) {
    agree = std::abs(actual[i] - expected[i]) <= 1e-5 * (1 + std::abs(expected[i]));
  }
  if (!agree) std::cerr << x << "\n";
  check(agree, location);
}

void is(const Array& x, double expected, Location location = Location::current()) {
  is(x, Numbers{expected}, location);
}

template <class T>
std::string text(const T& value) {
  std::ostringstream out;
  out << value;
  check(out.str() == format_as(value));
  return out.str();
}

struct Layer {
  Array w, b;
};
struct Model {
  std::vector<Layer> layers;
  std::map<std::string, Array> extras;
  std::optional<Array> scale;
  int width;
};

Array cube(const Array& x) { return x * x * x; }
Array vec() { return array({1.0, 2.0, 3.0}); }
Array matrix() { return array({{1.0, 2.0}, {3.0, 4.0}}); }

void arrays() {
  const Array x = matrix();
  check(x.shape() == Shape{2, 2} && x.shape(-1) == 2 && x.ndim() == 2 && x.size() == 4);
  check(x.dtype() == f64 && !x.is_weak() && Array(1.5).is_weak() && text(x.type()) == "f64[2,2]");
  check(x.type().rank() == 2 && x.type().size() == 4 && x.type().bytes() == 32);
  check(text(x.shape()) == "[2,2]" && text(f16) == "f16" && text(arange(3)) == "[0 1 2]");
  check(x[{0, 1}].item<int>() == 2 && static_cast<bool>(sum(x) > 0));
  check(Dims::filled(2, 7) == Dims{7, 7} && Dims::range(1, 3).back() == 2 && Dims().empty());
  const std::vector<float> values{1, 2, 3, 4};
  check(array(values, f16).dtype() == f16 && array(values, {2, -1}).shape() == Shape{2, 2});
  is(borrow(values, {2, 2}), {1, 2, 3, 4});
  is(array({sum(x), max(x)}), {10, 4});
  is(zeros({2}, i32) + ones({2}) + full({2}, 2) + full({2}, 3, f64), {6, 6});
  is(zeros_like(x) + ones_like(x, f32) + full_like(x, 2), {3, 3, 3, 3});
  is(arange(3) + arange(1, 4) + arange(0, 6, 2, i64), {1, 5, 9});
  is(linspace(0, 1, 2, {.endpoint = false, .dtype = f64}), {0, 0.5});
  is(eye(2) + eye(2, 2, 1, f64), {1, 1, 0, 1});
  check(allclose(x, x + 1e-3, {.rtol = 0, .atol = 1e-2, .equal_nan = true}) && array_equal(x, x));
  try {
    matmul(x, vec());
    check(false);
  } catch (const Error& error) {
    check(std::string(error.what()).find("release_1.cc") != std::string::npos);
  }
  static_assert(std::is_base_of_v<std::exception, InternalError> && Number<float>);
}

void dtypes() {
  int bytes = 0;
  for (const DType dtype : {bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64}) {
    bytes += itemsize(dtype);
    is(ones({1}).astype(dtype), 1);
  }
  check(bytes == 47 && promote_types(u8, i8) == i16 && dtype_of<double>() == DType::kF64);
  check(is_float(bf16) && is_integer(u8) && is_signed_integer(i8) && is_unsigned_integer(u64));
  check(bitcast(array(1.f), u32).item<std::uint32_t>() == 0x3f800000);
}

void operators() {
  const Array a = array(7), b = array(2), yes = array(true), no = array(false);
  is(array({a + b, a - b, a * b, a % b, -a, ~a}), {9, 5, 14, 1, -7, -8});
  is(array({a & b, a | b, a ^ b, a << b, a >> b}), {2, 7, 5, 28, 1});
  is(array({a == b, a != b, a<b, a <= b, a> b, a >= b}), {0, 1, 0, 0, 1, 1});
  is(array({!yes, yes && no, yes || no}), {0, 0, 1});
  Array c = a;
  c += 1, c -= 2, c *= 3, c %= 10, c |= 3, c &= 14, c ^= 1, c <<= 2, c >>= 1, c /= 4;
  is(c + a / b, 9);
  is(array({add(a, b), subtract(a, b), multiply(a, b), negative(a)}), {9, 5, 14, -7});
  is(array({floor_divide(-a, b), remainder(-a, b), fmod(-a, b), power(a, b)}), {-4, 1, -1, 49});
  is(array({equal(a, b), not_equal(a, b), less(a, b), less_equal(a, b)}), {0, 1, 0, 0});
  is(array({greater(a, b), greater_equal(a, b), logical_not(yes)}), {1, 1, 0});
  is(array({logical_and(yes, no), logical_or(yes, no), logical_xor(yes, no)}), {0, 1, 1});
  is(array({bitwise_not(a), bitwise_and(a, b), bitwise_or(a, b), bitwise_xor(a, b)}),
     {-8, 2, 7, 5});
  is(array({left_shift(a, b), right_shift(a, b), maximum(a, b), minimum(a, b)}), {28, 1, 7, 2});
  is(array({where(no, a, b), clip(a, 0, 5), clip(b, 3, none), abs(-a), sign(a)}), {2, 5, 3, 7, 1});
}

void functions() {
  const double h = 0.5;
  const Array x = array(h), y = array(2.5);
  is(array({divide(y, x), pow(y, 2), square(x), reciprocal(x), copysign(x, -y)}),
     {5, 6.25, 0.25, 2, -0.5});
  is(array({floor(y), ceil(y), trunc(-y), round(y), round(y / 2, 1)}), {2, 3, -2, 2, 1.2});
  is(array({sqrt(x), rsqrt(x), cbrt(x), hypot(x, y)}),
     {std::sqrt(h), std::sqrt(2), std::cbrt(h), std::hypot(h, 2.5)});
  is(array({exp(x), exp2(x), expm1(x), logaddexp(x, x)}),
     {std::exp(h), std::exp2(h), std::expm1(h), h + std::log(2)});
  is(array({log(x), log2(x), log10(x), log1p(x)}), {std::log(h), -1, std::log10(h), std::log1p(h)});
  is(array({sin(x), cos(x), tan(x)}), {std::sin(h), std::cos(h), std::tan(h)});
  is(array({asin(x), acos(x), atan(x), atan2(x, y)}),
     {std::asin(h), std::acos(h), std::atan(h), std::atan(0.2)});
  is(array({sinh(x), cosh(x), tanh(x)}), {std::sinh(h), std::cosh(h), std::tanh(h)});
  is(array({asinh(x), acosh(y), atanh(x)}), {std::asinh(h), std::acosh(2.5), std::atanh(h)});
  is(array({erf(x), erfc(x), erfinv(erf(x)), lgamma(x), digamma(x + 1) - digamma(x)}),
     {std::erf(h), std::erfc(h), h, std::lgamma(h), 2});
  const Array odd = array({kNan, kInfinity, -kInfinity, 1.0});
  is(1 * isnan(odd) + 2 * isinf(odd) + 4 * isfinite(odd) + 8 * signbit(odd), {1, 2, 10, 4});
  is(nan_to_num(odd, {.nan = 7, .posinf = 8, .neginf = 9}), {7, 8, 9, 1});
  is(isclose(odd, 1, {.rtol = 1e-3}), {0, 0, 0, 1});
}

void shapes() {
  const Array v = vec(), m = matrix();
  check(m.reshape({-1, 1}).shape() == reshape(m, {4, 1}).shape() && ravel(m).ndim() == 1);
  for (const Array& t : {m.T(), transpose(m), transpose(m, {1, 0}), swapaxes(m, 0, 1)}) {
    is(t + moveaxis(m, 0, -1), {2, 6, 4, 8});
  }
  check(squeeze(expand_dims(v, {0, 2}), {.axis = 0}).shape() == Shape{3, 1});
  is(broadcast_to(v, {2, 3}) + tile(v, {2, 1}), {2, 4, 6, 2, 4, 6});
  is(repeat(v, 2, {.axis = 0}), {1, 1, 2, 2, 3, 3});
  is(flip(v, {.axis = 0}) + roll(v, 1, {.axis = 0}), {6, 3, 3});
  is(concatenate({m, m}, {.axis = 1}) + stack({m, m}, {.axis = 1}).reshape({2, 4}),
     {2, 4, 2, 4, 6, 8, 6, 8});
  is(split(v, 3, {.axis = 0})[1] + split(v, {1, 2})[2] + unstack(m, {.axis = 1})[0], {6, 8});
  is(pad(v, {{1, 0}}, {.mode = "constant", .constant_values = 9}), {9, 1, 2, 3});
  is(pad(v, 1, {.mode = "edge"}) + pad(v, 1, {.mode = "reflect"}), {3, 2, 4, 6, 5});
  is(pad(v, 1, {.mode = "symmetric"}) + pad(v, 1, {.mode = "wrap"}), {4, 2, 4, 6, 4});
  is(diagonal(m, {.offset = 1, .axis1 = 0, .axis2 = 1}) + trace(m), 7);
  is(diag(diag(m), 0) + tril(m, -1) + triu(m, 1), {1, 2, 3, 4});
  const auto [xs, ys] = meshgrid(v, m[0], {.indexing = "ij"});
  is(xs * ys, {1, 2, 2, 4, 3, 6});
  check(meshgrid({v, v, v}).size() == 3);
  is(diff(square(v), {.n = 2, .axis = -1}), 2);
}

void reductions() {
  const Array v = array({2.0, 3.0, 1.0}), m = matrix();
  is(sum(m, {.axis = {0, 1}, .keepdims = true}) + prod(m, {.axis = 0}), {13, 18});
  is(array({mean(v), max(v), min(v), var(v, {.ddof = 1}), stddev(m[0])}), {2, 3, 1, 1, 0.5});
  is(array({any(v > 2), all(v > 2)}), {1, 0});
  is(logsumexp(log(v)), std::log(6));
  is(argmax(v, {.axis = 0, .keepdims = true}) + 10 * argmin(v), 21);
  is(cumsum(v, {.axis = 0, .reverse = true}) + cumprod(v), {8, 10, 7});
  is(cummax(v) - cummin(v), {0, 1, 2});
  is(sort(v, {.axis = -1, .descending = true}) + 10 * argsort(v), {23, 2, 11});
  const auto [values, indices] = top_k(v, 2);
  is(values + 10 * indices, {13, 2});
  is(searchsorted(vec(), 2, {.side = "right"}), 2);
  is(interp(array({0.0, 1.5, 4.0}), vec(), v, {.left = -1, .right = 9}), {-1, 2.5, 9});
}

void products() {
  const Array v = vec(), m = matrix();
  for (const Array& product :
       {matmul(m, m), dot(m, m), tensordot(m, m, 1), tensordot(m, m, {1}, {0}),
        einsum("...ij,jk", m, m), einsum("ij,jk->ik", std::vector{m, m})}) {
    is(product, {7, 10, 15, 22});
  }
  is(outer(m[0], m[1]), {3, 4, 6, 8});
  is(cross(v, flip(v)), {-4, 8, -4});
}

void indexing() {
  const Array v = vec(), m = matrix(), rows = array({1, 0});
  is(v[-1] + v[slice(2)] + v[slice(1, 3)] + v[slice(none, none, -2)], {9, 9});
  is(m[{slice(), 0}] + m[{rows, rows}] + v[rows] + v[v > 1], {9, 8});
  check(m[{ellipsis, newaxis}].shape() == Shape{2, 2, 1});
  is(v.at(0).set(5).at(1).add(2).at(2).multiply(3).at(0).min(4).at(1).max(6), {4, 6, 9});
  is(v.at(array(7)).set(0, {.mode = "clip"}), {1, 2, 0});
  is(take(v, array({2, 5}), {.axis = 0, .mode = "fill", .fill_value = 8}), {3, 8});
  is(take_along_axis(m, rows.reshape({2, 1}), {.axis = -1, .mode = "clip"}), {2, 3});
  is(dynamic_update_slice(v, dynamic_slice(v, {array(1)}, {2}), {array(0)}), {2, 3, 3});
  is(segment_sum(v, array({1, 0, 1}), 2), {2, 4});
}

Model small_model() {
  return {{{matrix(), vec()}}, {{"count", array(7)}}, array(0.5f).astype(bf16), 2};
}

void trees() {
  const Model model = small_model();
  check(tree_paths(model) ==
        std::vector<std::string>{"layers.0.w", "layers.0.b", "extras.count", "scale"});
  check(tree_unflatten(model, tree_leaves(model)).width == 2);
  const Layer layer = model.layers[0];
  is(tree_map(add, layer, tree_map(square, layer)).b, {2, 6, 12});
  check(tree_stack(std::vector{layer, layer}).b.shape() == Shape{2, 3});
  const auto [flat, unravel] = tree_ravel(layer);
  is(unravel(2 * flat).b, {2, 4, 6});
  is(jit([](const Range& r) { return r.high() - r.low(); })(Range(array(1), array(4))), 3);
}

void compiling() {
  const auto scaled = jit([](const Array& x, int n) { return x * n; }, {.device = Device()});
  is(scaled(vec(), 2) + scaled(vec(), 2) + scaled(vec(), 3), {7, 14, 21});
  check(scaled.trace_count() == 2);
  const Lowered lowered = jit(cube, {.target = "sm_90"}).lower(vec());
  check(!lowered.ir().empty() && !lowered.mlir().empty() && !lowered.report().empty());
  check(lowered.assembly().find("sm_90") != std::string::npos);
  const ir::Program program = make_ir(cube)(vec());
  is(eval(ir::parse(text(program), {.file_name = "f", .closures_from = program}), {vec()})[0],
     {1, 8, 27});
  std::ostringstream printed;
  auto* const screen = std::cout.rdbuf(printed.rdbuf());
  debug_print("x = {}", array(3));
  std::cout.rdbuf(screen);
  check(printed.str() == "x = 3\n");
}

void differentiation() {
  const auto f = [](const Array& x, const Array& y) { return x * x * y; };
  const auto [dx, dy] = grad<0, 1>(f)(3.0, 2.0);
  is(array({dx, dy, grad<1>(f)(3.0, 2.0), grad(grad(cube))(2.0)}), {12, 9, 9, 12});
  const auto [outputs, slope] =
      value_and_grad([](const Array& x) { return std::pair{cube(x), x + 1}; })(2.0);
  is(array({outputs.first, outputs.second, slope}), {8, 3, 12});
  const auto [y, tangent] = jvp(f, std::tuple{3.0, 2.0}, std::tuple{1.0, 1.0});
  const auto [z, pullback] = vjp(cube, 2.0);
  const auto [w, derivative] = linearize(cube, 2.0);
  is(array({y, tangent, z, pullback(1.0), w, derivative(2.0)}), {18, 21, 8, 12, 8, 24});
  is(linear_transpose([](const Array& x) { return cumsum(x); }, vec())(vec()), {6, 5, 3});
  const auto total = [](const Array& x) { return sum(cube(x)); };
  is(diag(jacfwd(cube)(vec()) + jacrev(cube)(vec()) + hessian(total)(vec())), {12, 36, 72});
  is(grad([](const Array& x) { return checkpoint(cube)(x) * stop_gradient(x); })(2.0), 24);
  const auto forward_rule = [](const Array& x, const Array& d) {
    return std::pair{cube(x), 5 * d};
  };
  const auto forward = [](const Array& x) { return std::pair{cube(x), x}; };
  const auto backward = [](const Array& x, const Array& d) { return x * d; };
  is(grad(custom_jvp(cube, forward_rule))(2.0) + grad(custom_vjp(cube, forward, backward))(2.0), 7);
  check_grads(cube, vec(),
              {.order = 2, .modes = {"fwd", "rev"}, .atol = 1e-4, .rtol = 1e-4, .eps = 1e-5});
}

void control_flow() {
  const Array x = array(2.0);
  is(cond(x > 0, cube, negative, x) + switch_case(1, std::make_tuple(cube, negative), x), 6);
  const auto is_small = [](const Array& c) { return c < 100; };
  is(while_loop(is_small, cube, x, {.max_steps = 5}), 512);
  is(fori_loop(0, 4, [](const Array& i, const Array& c) { return c + i; }, x), 8);
  const auto step = [](const Array& c, const Array& row) { return std::pair{c + row, c}; };
  const auto [carry, rows] = scan(step, x, vec(), {.length = 3, .reverse = true});
  is(carry + rows + sequential_map(cube, vec()), {16, 21, 37});
}

void mapping() {
  is(vmap(multiply, {.in_axes = {none, 1}, .out_axes = 1})(10.0, matrix()), {10, 20, 30, 40});
  is(vmap([] { return axis_index("i"); }, {.axis_name = "i", .axis_size = 2})(), {0, 1});
  const auto collectives = [](const Array& x) {
    check(axis_size("i") == 2);
    return stack({psum(x, "i"), pmean(x, "i"), pmax(x, "i", {.groups = {{0}, {1}}}), pmin(x, "i"),
                  ppermute(x, "i", {{0, 1}}), pshuffle(x, "i", {1, 0}),
                  all_gather(x[0], "i", {.axis = 0, .tiled = false}),
                  all_to_all(x, "i", {.split_axis = 0, .concat_axis = 0, .tiled = true}),
                  x + psum_scatter(x, "i", {.axis = 0, .tiled = false})});
  };
  const std::vector<Device> two{devices()[2], devices()[0]};
  const Array y = pmap(collectives, {.axis_name = "i", .in_axes = 0, .devices = two})(matrix());
  is(y[1], {4, 6, 2, 3, 3, 4, 1, 2, 1, 2, 1, 2, 1, 3, 2, 4, 9, 10});
  check(y.devices() == two && y.shards().size() == 2);
}

void placement() {
  const Device last = devices("cpu").back();
  check(device_count() == 4 && local_device_count() == 4 && local_devices() == devices());
  check(local_devices("cpu").size() == 4 && process_index() == 0 && process_count() == 1);
  check(last.id() == 3 && last.platform() == "cpu" && !last.kind().empty());
  check(last.process_index() == 0 && text(last) == "cpu:3");
  barrier();
  check(block_until_ready(device_put(vec(), last)).devices() == std::vector{last});
  const Sharding sharding(Mesh(devices(), {{"x", 2}, {"y", 2}}), {"x", none});
  check(sharding.mesh().devices().size() == 4 && sharding.mesh().axes()[1].name == "y");
  check(sharding.splits()[0].name == "x");
  is(device_put(matrix(), sharding).shards()[3], {3, 4});
  is(unreplicate(replicate(vec())), {1, 2, 3});
  check(shard(arange(8)).shape() == Shape{4, 2} && unshard(shard(arange(8))).ndim() == 1);
}

/// Carries each array twice: as it is, and doubled at each `sin`.
struct Twin {
  Array plain, doubled;
};

struct Twins : Interpreter<Twin> {
  Twins() : Interpreter("twins") {}
  Twin lift(const Array& constant) override { return {constant, constant}; }
  std::vector<Twin> apply(const ir::Op& op, std::span<const Twin> in) override {
    if (op.is(ir::kSin)) return {{op(in[0].plain), 2 * op(in[0].doubled)}};
    if (op.is(ir::kCall)) return run_program(op.programs()[0], in);
    return fallback(op, in);
  }
  ir::Type type_of(const Twin& value) override { return value.plain.type(); }
  const Array* lower(const Twin& /*value*/) override { return nullptr; }
  const Array* peek(const Twin& value) override { return &value.plain; }
  bool intercepts(const ir::Op& /*op*/) override { return false; }
};

void interpreters() {
  Twins twins;
  const Twin one = twins.lift(array(1.0));
  is(twins.run(jit(sin), one).doubled, 2 * std::sin(1));
  const auto rewrapped = [&](std::span<const Array> x) {
    return std::vector{sin(twins.wrap(twins.unwrap(x[0])))};
  };
  is(twins.run_flat(rewrapped, {one})[0].plain, std::sin(1));
}

struct Factor {
  double by;
};

void primitives() {
  static const Primitive<Factor> kScale(
      "release_1_scale",
      {.type = [](Factor, const ir::Type& x) { return x; },
       .host =
           [](Factor factor, const HostBuffer& x, std::span<double> y) {
             check(x.shape() == x.type().shape);
             const auto* elements = static_cast<const double*>(x.data());
             for (std::size_t i = 0; i < y.size(); ++i) y[i] = factor.by * elements[i];
           },
       .jvp = [](Factor f, const Array&, const Array&, const Array& dx) { return kScale(f)(dx); },
       .transpose = [](Factor f, const Array&, const Array& dy) { return kScale(f)(dy); },
       .batch =
           [](Factor factor, const BatchOperand& x) {
             check(x.is_mapped && x.array.shape(0) == x.batch_size);
             return kScale(factor)(x.array);
           }});
  static const Primitive<> kCube("release_1_cube", {.expand = cube});
  const auto f = [](const Array& x) { return kScale({.by = 2})(kCube(x)); };
  is(jit(vmap(grad(f)))(vec()), {6, 24, 54});
  check_rules(f, vec(), {.checks = {"jit", "jvp", "transpose", "vmap"}, .tolerance = 1e-4});
}

void programs() {
  ir::ProgramBuilder builder;
  const ir::Var x = builder.add_input({f64, {3}});
  const ir::Program inner = make_ir([](const Array& y) { return log(1 + y); })(vec());
  const ir::Op total = ir::kReduceSum({.axes = {0}});
  const auto sums = builder.add(total, builder.add_all(inner, std::array{x}), Location::current());
  check(builder.inputs().size() == 1 && builder.type(x).rank() == 1 &&
        !builder.equations().empty());
  const ir::Program program = std::move(builder).build(sums);
  ir::verify(program);
  check(program.input_types() == program.types(program.inputs()) && !program.has_effects());
  check(program.output_types()[0] == program.type(program.outputs()[0]));
  check(program.var_count() > 2 && program.free_axes().empty());
  const ir::Program rewritten = ir::rewrite(program, [](ir::Cursor& at) {
    Array y;
    if (!at.matches({ir::kLog, {ir::kAdd, 1, &y}})) return;
    check(at.op().is(ir::kLog) && at.producer(0).has_value() && at.location().line() > 0);
    check(at.operands()[0].type() == at.result_types()[0]);
    at.replace(log1p(y));
  });
  std::string names;
  ir::walk(rewritten, [&](const ir::Equation& equation, const ir::Program& /*owner*/) {
    check(equation.inputs.size() == equation.outputs.size() && equation.location.line() > 0);
    names += equation.op.name();
  });
  check(names == "log1preduce_sum");
  is(eval(rewritten, {vec()})[0], std::log(24));
  check(total.family() == ir::Family::kReduce && total.as<ir::Reduce>().axes == Dims{0});
  check(total.attributes()[0].name == "axes" && !total.has_effects());
  check(total.with_programs({}).result_types(program.input_types())[0].rank() == 0);
  is(total.with(ir::Reduce{.axes = {1}})({matrix()})[0], {3, 7});
  check(ir::Scalar::of(2.5).astype(i32).as<int>() == 2 && format_as(ir::Scalar::of(7)) == "7");
  check(ir::identity_of(ir::kMul, f32) == ir::Scalar::of(1.f));
}

/// Passes and transformations name these, and the fields of their parameters.
void built_in_primitives() {
  using namespace ir;
  const std::vector<const ir::Primitive*> plain{
      &kFloor,        &kCeil,       &kRound,      &kTrunc,     &kSqrt,       &kCbrt,
      &kExp,          &kExp2,       &kExpm1,      &kLog,       &kLog2,       &kLog10,
      &kLog1p,        &kLogistic,   &kSin,        &kCos,       &kTan,        &kAsin,
      &kAcos,         &kAtan,       &kSinh,       &kCosh,      &kTanh,       &kAsinh,
      &kAcosh,        &kAtanh,      &kErf,        &kErfc,      &kErfinv,     &kLgamma,
      &kPow,          &kAtan2,      &kHypot,      &kNeg,       &kAbs,        &kSign,
      &kAdd,          &kSub,        &kMul,        &kDiv,       &kRem,        &kMax,
      &kMin,          &kEqual,      &kNotEqual,   &kLess,      &kLessEqual,  &kNot,
      &kAnd,          &kOr,         &kXor,        &kShiftLeft, &kShiftRight, &kSelect,
      &kStopGradient, &kThreefry,   &kBitcast,    &kBroadcast, &kReduceProd, &kReduceMax,
      &kReduceMin,    &kCumProd,    &kCumMax,     &kCumMin,    &kScatterSet, &kScatterAdd,
      &kScatterMul,   &kScatterMax, &kScatterMin, &kConvInput, &kConvKernel, &kCall,
      &kBarrier,      &kCond,       &kPmax,       &kPmin,      &kAllGather,  &kPsumScatter,
      &kAllToAll,     &kPpermute,   &kAxisIndex};
  const Conv conv{.input = {1, 4, 1},
                  .kernel = {2, 1, 1},
                  .stride = {1},
                  .low = {0},
                  .high = {0},
                  .dilation = {1},
                  .groups = 1};
  check(conv.output() == Shape{1, 3, 1});
  const std::vector<Op> with_parameters{
      kPolygamma({.order = 1}),
      kConvert({.dtype = f32}),
      kConstant({.value = Scalar::of(1)}),
      kIota({.dtype = i32, .shape = {2}, .axis = 0}),
      kReshape({.shape = {2}}),
      kTranspose({.permutation = {0}}),
      kSlice({.start = {0}, .step = {1}, .shape = {2}}),
      kPad({.low = {0}, .high = {0}, .interior = {0}}),
      kConcatenate({.axis = 0}),
      kCumSum({.axis = 0, .reverse = false}),
      kGather({.axes = {0}, .window = {1}, .clamp = true}),
      kDot({.lhs = {0}, .rhs = {0}, .result = {}}),
      kConv(conv),
      kArgsort({.descending = false}),
      kCheck({.message = "m"}),
      kCallback({.function = {}}),
      kWhile({.constants = 0, .max_steps = -1}),
      kScan({.constants = 0, .carries = 1, .length = 2, .reverse = false}),
      kPmap({.axis_name = "i", .size = 2, .in_mapped = {1}, .out_mapped = {1}, .devices = {}}),
      kPsum({.axes = {"i"}, .groups = {}, .size = 2})};
  std::map<std::string, const ir::Primitive*> registered;
  for (const ir::Primitive* primitive : all_primitives()) registered[primitive->name()] = primitive;
  for (const ir::Primitive* primitive : plain) check(registered[primitive->name()] == primitive);
  for (const Op& op : with_parameters) check(registered[std::string(op.name())] == &op.primitive());
}

void random_numbers() {
  using namespace random;
  const Array k = key(0);
  const auto [a, b] = random::split(k);
  // Threefry-2x32 of zeros, from the Random123 test vectors.
  check(a.to_vector<std::uint32_t>() == std::vector<std::uint32_t>{0x6b200159, 0x99ba4efe});
  check(array_equal(random::split(k, 2)[1], b) && array_equal(fold_in(k, 1), b));
  check(bits(k, {2}, u8).dtype() == u8);
  const auto has_mean = [](const Array& draws, double expected) {
    return draws.size() == 4000 && std::abs(mean(draws).item<double>() - expected) < 0.1;
  };
  const Shape many{4000};
  check(has_mean(uniform(k, many, {.minval = 1, .maxval = 2, .dtype = f64}), 1.5));
  check(has_mean(normal(k, many, f64), 0) && has_mean(exponential(k, many), 1));
  check(has_mean(gumbel(k, many), 0.577) && has_mean(truncated_normal(k, 0, 9, many), 0.798));
  check(has_mean(bernoulli(k, 0.25, many), 0.25) && has_mean(randint(k, many, 0, 3, i32), 1));
  check(has_mean(categorical(k, log(vec()), {.axis = -1, .shape = many}), 4 / 3.0));
  check(has_mean(choice(k, vec(), many, {.replace = true, .p = vec() / 6, .axis = 0}), 14 / 6.0));
  is(sort(permutation(k, vec(), {.axis = 0, .independent = false})), {1, 2, 3});
}

void neural_networks() {
  using namespace nn;
  const Array x = array(-1.0), v = log(vec()), k = random::key(0);
  const double e = std::exp(1), s = 1 / (1 + e);
  is(array({relu(x), sigmoid(x), log_sigmoid(x), softplus(x), silu(x)}),
     {0, s, std::log(s), std::log1p(1 / e), -s});
  is(array({leaky_relu(x, 0.1), elu(x, 2), gelu(x, {.approximate = false})}),
     {-0.1, 2 / e - 2, -std::erfc(std::sqrt(0.5)) / 2});
  is(3 * softmax(v, {.axis = -1}) + exp(log_softmax(v) + nn::logsumexp(v)), {1.5, 3, 4.5});
  is(layer_norm(matrix()[0], {.axis = -1, .epsilon = 0}), {-1, 1});
  is(layer_norm(1000 * matrix()[0], 2, 1), {-1, 3});
  is(one_hot(array(1), 3, {.dtype = i32, .axis = -1}), {0, 1, 0});
  is(max(dropout(k, ones({100}), 0.75)), 4);
  for (const Array& w : {xavier_uniform(k, {3, 5}, f32), xavier_normal(k, {3, 5}),
                         he_uniform(k, {3, 5}), he_normal(k, {3, 5})}) {
    check(w.shape() == Shape{3, 5});
  }
  const Array image = matrix().reshape({1, 2, 2, 1});
  is(conv(image, image.reshape({2, 2, 1, 1}),
          {.stride = 1, .padding = "valid", .dilation = 1, .groups = 1, .input_dilation = 1}),
     30);
  is(max_pool(image, {2, 2}, {.stride = 2, .padding = "same"}), 4);
  is(avg_pool(image, {2, 2}, {.stride = 2, .padding = "valid", .count_include_pad = true}), 2.5);
}

void optimisers() {
  using namespace optim;
  const auto after_a_step = [](const Optimizer& optimizer) {
    const Array x = array(1.0);
    const auto [next, state] = optimizer.update(x, array(4.0), optimizer.init(x));
    is(state.step, 1);
    return next;
  };
  is(after_a_step(sgd(0.1, {.momentum = 0.5, .nesterov = true})), 0.4);
  is(after_a_step(adam(0.1, {.b1 = 0.9, .b2 = 0.99, .eps = 0})), 0.9);
  is(after_a_step(adamw(0.1, {.b1 = 0.9, .b2 = 0.99, .eps = 0, .weight_decay = 1})), 0.8);
  const Schedule half = [](const Array& /*step*/) { return 0.5; };
  const auto sum_of_both = [](Optimizer::Leaf& x, const Array&) { return x.value + x.gradient; };
  is(after_a_step(Optimizer(half, 0, sum_of_both)), -1.5);
  const Array step = array(5);
  is(linear_schedule(1, 0, 10)(step) + cosine_decay_schedule(1, 10, 0)(step), 1);
  is(exponential_decay(1, 2, 0.5, {.staircase = true})(step), 0.25);
  is(warmup_cosine_decay_schedule(0, 2, 10, 20, 0)(step), 1);
  is(piecewise_constant_schedule(1, {{3, 0.5}})(step), 0.5);
  const Layer sides{array(3.0), array(4.0)};
  is(array({global_norm(sides), clip_by_global_norm(sides, 1).w, clip_by_value(sides, 2).b}),
     {5, 0.6, 2});
}

void linear_algebra() {
  using namespace linalg;
  const Array a = array({{4.0, 2.0}, {2.0, 2.0}}), b = array({6.0, 4.0});
  is(cholesky(a, {.upper = true}), {2, 1, 0, 1});
  is(solve(a, b) + matmul(inv(a), b), {2, 2});
  is(solve_triangular(a, b, {.trans = false, .lower = true, .unit_diagonal = false}), {1.5, 0.5});
  const auto [sign_of_det, log_of_det] = slogdet(a);
  is(det(a) + sign_of_det * exp(log_of_det), 8);
  const auto [q, r] = qr(a, {.mode = "complete"});
  const auto [values, vectors] = eigh(a);
  is(matmul(q, r) + matmul(vectors * values, vectors.T()), {8, 4, 4, 4});
  is(eigvalsh(a), {3 - std::sqrt(5), 3 + std::sqrt(5)});
  is(norm(a, {.ord = 1, .axis = 0, .keepdims = false}) + square(norm(a, {.ord = "fro"})), {34, 32});
}

Array log_density(const Array& x) { return -square(x - 3) / 2; }

void sampling() {
  using namespace mcmc;
  std::int64_t reports = 0;
  const Options options{.warmup = 200,
                        .draws = 500,
                        .chains = 2,
                        .chain_method = ChainMethod::kSequential,
                        .devices = {},
                        .algorithm = Algorithm::kNuts,
                        .target_acceptance = 0.8,
                        .step_size = 1,
                        .max_depth = 8,
                        .trajectory_length = 1.5,
                        .keep_warmup = true,
                        .progress = [&](std::int64_t, std::int64_t) { ++reports; }};
  const Result<Array> result = sample(log_density, PerChain{0.0, 1.0}, random::key(0), options);
  check(reports == 1400 && result.warmup_draws.has_value());
  const Statistics& statistics = result.statistics;
  for (const Array& x : {result.draws, statistics.diverged, statistics.steps, statistics.acceptance,
                         statistics.log_density}) {
    check(x.shape() == Shape{2, 500});
  }
  const Summary table = diagnose(constrain(result, negative));
  const Summary::Row& row = table.rows[0];
  check(row.name == "x" && std::abs(row.mean + 3) < 0.3 && std::abs(row.sd - 1) < 0.2);
  check(row.low < -4 && row.high > -2 && row.n_eff > 100 && row.r_hat < 1.1);
  check(table.divergences == 0 && !text(table).empty());
  for (const ChainMethod method : {ChainMethod::kVectorized, ChainMethod::kParallel}) {
    const auto more = sample(log_density, 0.0, random::key(1),
                             {.chains = 2, .chain_method = method, .algorithm = Algorithm::kHmc});
    check(std::abs(summary(more.draws).rows[0].mean - 3) < 0.3);
  }
}

struct Checkpoint {
  Model model;
  optim::State<Layer> optimizer;
  mcmc::State<Array> chains;
};

Checkpoint small_checkpoint() {
  const Layer layer = small_model().layers[0];
  return {small_model(),
          {array(12), layer, tree_map(square, layer)},
          {.position = array({2.0, 4.0}),
           .key = random::split(random::key(0), 2),
           .step_size = array({0.5, 0.5}),
           .inverse_mass = ones({2, 1}, f64)}};
}

void write_files(const std::filesystem::path& folder) {
  const auto sines = [](const Array& x) {
    return scan([](const Array& c, const Array& y) { return std::pair{c + sin(y), c}; }, 0.0, x);
  };
  std::ofstream(folder / "release_1.ir") << make_ir(sines)(vec()) << "\n";
  io::save(folder / "release_1.safetensors", small_checkpoint());
  io::save_npy(folder / "release_1.npy", matrix().astype(bf16));
}

void read_files(const std::filesystem::path& folder) {
  std::ostringstream program;
  program << std::ifstream(folder / "release_1.ir").rdbuf();
  is(eval(ir::parse(program.str()), {vec()})[0], std::sin(1) + std::sin(2) + std::sin(3));

  const Checkpoint saved = small_checkpoint();
  const Checkpoint loaded = io::load(folder / "release_1.safetensors", tree_map(negative, saved));
  check(array_equal(tree_ravel(loaded).first, tree_ravel(saved).first));
  check(io::load(folder / "release_1.safetensors").size() == tree_leaves(saved).size());
  const Layer& layer = loaded.model.layers[0];
  is(optim::adam(0.1).update(layer, layer, loaded.optimizer).second.step, 13);
  check(mcmc::resume(log_density, loaded.chains, {.draws = 5}).draws.shape() == Shape{2, 5});

  const Array x = io::load_npy(folder / "release_1.npy");
  check(x.dtype() == bf16 && array_equal(x, matrix()));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::filesystem::path saved = argv[1], scratch = argv[2];
  set_cpu_device_count(4);
  for (const auto part : {arrays,         dtypes,          operators,
                          functions,      shapes,          reductions,
                          products,       indexing,        trees,
                          compiling,      differentiation, control_flow,
                          mapping,        placement,       interpreters,
                          primitives,     programs,        built_in_primitives,
                          random_numbers, neural_networks, optimisers,
                          linear_algebra, sampling}) {
    part();
  }
  write_files(scratch);
  read_files(scratch);
  read_files(saved);
  is(io::load_idx(saved / "release_1.idx"), {1, 2, 3, 4, 5, 255});
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
