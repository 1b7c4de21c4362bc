// The members of a tree that are not arrays. Those that are refused are in tests/mistakes.
#include <bitset>
#include <chrono>
#include <complex>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <queue>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

/// Its `flatten` gives references.
class Line {
 public:
  Line(Array slope, Array offset) : slope_(std::move(slope)), offset_(std::move(offset)) {}
  std::tuple<const Array&, const Array&> parts() const { return {slope_, offset_}; }

 private:
  Array slope_, offset_;
};

}  // namespace
}  // namespace weft::testing

template <>
struct weft::Tree<weft::testing::Line> {
  static auto flatten(const testing::Line& line) { return line.parts(); }
  static testing::Line unflatten(const std::tuple<Array, Array>& parts) {
    return std::make_from_tuple<testing::Line>(parts);
  }
};

namespace weft::testing {
namespace {

template <class T>
struct With {
  Array w;
  T member;
};

/// The two values differ. Each has a trace of its own, and comes back from it.
template <class T>
void expect_static(const T& first, const T& second, Location location = Location::current()) {
  SCOPED_TRACE(location.line());
  const auto step = jit([](const With<T>& x) { return With<T>{x.w + 1, x.member}; });
  for (const T& value : {first, second, first}) {
    EXPECT_TRUE(step(With<T>{array(1), value}).member == value);
  }
  EXPECT_EQ(step.trace_count(), 2);
}

enum class Mode : std::uint8_t { kTrain, kTest };

TEST(Members, OfTheLanguage) {
  expect_static(Mode::kTrain, Mode::kTest);
  expect_static<long double>(1, 1 + 0x1p-63L);
  expect_static<__int128>(1, (__int128{1} << 100) + 1);
  expect_static<Array (*)(Operand)>(negative, square);
  expect_static<Array With<int>::*>(&With<int>::w, nullptr);
}

TEST(Members, OfTheStandardLibrary) {
  using namespace std::chrono_literals;
  expect_static<std::complex<double>>({1, 2}, {1, 3});
  expect_static(std::chrono::sys_seconds(1s), std::chrono::sys_seconds(2s));
  expect_static<std::filesystem::path>("a/b", "a/c");
  expect_static<std::wstring>(L"ab", L"ac");
  expect_static<std::bitset<70>>(1, std::bitset<70>(1).set(69));
  expect_static(std::mt19937(1), std::mt19937(2));
  expect_static<std::multiset<int>>({1, 1}, {1});
}

TEST(Members, OfWeft) {
  expect_static<Shape>({2, 3}, {3, 2});
  expect_static(ir::Type{f32, {2}}, ir::Type{f64, {2}});
  const auto total =
      jit([](Array x, const LoopOptions& loop, const optim::SgdOptions& sgd, Device d) {
        return x + *loop.max_steps + (sgd.nesterov ? 10 : 20) + d.process_index();
      });
  EXPECT_TRUE(
      equals(total(array(0), LoopOptions{3}, optim::SgdOptions{0, true}, Device()), array(13)));
  EXPECT_TRUE(
      equals(total(array(0), LoopOptions{4}, optim::SgdOptions{0, false}, Device()), array(24)));
}

TEST(Members, ThatAreConstMutableOrEmpty) {
  struct Odd {
    const Array w;
    mutable int calls;
    [[no_unique_address]] None nothing;
    const std::vector<std::optional<const Array>> rest;
    std::nullptr_t null;
  };
  const Odd odd{array(3.f), 7, {}, {array(4.f)}, nullptr};
  EXPECT_EQ(tree_paths(odd), (std::vector<std::string>{"w", "rest.0"}));
  const Odd slope = jit(grad([](const Odd& x) { return x.w * *x.rest[0]; }))(odd);
  EXPECT_TRUE(equals(slope.w, array(4.f)));
  EXPECT_EQ(slope.calls, 7);
}

TEST(Members, PaddingDoesNotCount) {
  const auto over_garbage = [](int garbage) {
    With<long double> x{array(1), 0};
    std::memset(&x.member, garbage, sizeof x.member);
    const long double half = 0.5;
    std::memcpy(&x.member, &half, 10);
    return x;
  };
  EXPECT_EQ(tree_map(add, over_garbage(0), over_garbage(0xff)).member, 0.5);
}

TEST(Members, NamesNeedNotBeAscii) {
  struct Normal {
    Array größe, θ1, μ, σ;  // NOLINT(readability-identifier-naming)
  };
  EXPECT_EQ(tree_paths(Normal{}), (std::vector<std::string>{"größe", "θ1", "μ", "σ"}));
}

struct Moments {
  double μ, σ;  // NOLINT(readability-identifier-naming)
};
const Primitive<Moments> kRescale("rescale",
                                  {.type = [](Moments, const ir::Type& x) { return x; },
                                   .host = [](Moments m, std::span<const double> x,
                                              std::span<double> y) { y[0] = m.μ + m.σ * x[0]; }});

TEST(Members, OfAPrimitiveKeepTheirNamesInItsText) {
  const std::string text =
      format_as(make_ir([](Array x) { return kRescale({1, 2})(x); })(array(0.0)));
  EXPECT_NE(text.find("σ=2"), std::string::npos) << text;
  EXPECT_TRUE(equals(eval(ir::parse(text), {array(3.0)})[0], array(7.0)));
}

TEST(Members, ATreeMayFlattenIntoReferences) {
  const Line doubled = tree_map([](Array x) { return 2 * x; }, Line(array(1), array(2)));
  EXPECT_TRUE(equals(stack(tree_leaves(doubled.parts())), array({2, 4})));
}

// Views of text

constexpr char kName[] = "a name that is too long to lie inside a std::string";

/// Calls `f` with a string that is overwritten and freed afterwards.
template <class F>
void with_fleeting_name(const F& f) {
  std::string name = kName;
  f(name);
  name.assign(name.size(), '#');
}

TEST(Views, OutliveTheCallThatWasTraced) {
  struct Named {
    std::string_view view;
    const char* pointer;
    std::map<std::string_view, Array> by_name;
    Static<std::string_view> wrapped;
  };
  const auto named = [](const char* name) { return Named{name, name, {{name, array(1)}}, name}; };
  const auto f = jit([](const Named& x) { return x; });
  with_fleeting_name([&](const std::string& name) { f(named(name.c_str())); });
  const Named again = f(named(kName));
  EXPECT_EQ(f.trace_count(), 1);
  EXPECT_EQ(again.view, kName);
  EXPECT_STREQ(again.pointer, kName);
  EXPECT_EQ(again.by_name.begin()->first, kName);
  EXPECT_EQ(*again.wrapped, kName);
}

TEST(Views, MayBeOfAStringInAnArgument) {
  const auto f = [](const With<std::string>& x) { return With<std::string_view>{x.w, x.member}; };
  const With<std::string> x{arange(2), kName};
  EXPECT_EQ(jit(f)(x).member, kName);
  EXPECT_EQ(vmap(f)(x).member, kName);
}

TEST(Views, ANullNameIsNotAnEmptyOne) {
  using Layer = With<const char*>;
  const auto f = jit([](const Layer& x) { return Layer{x.member ? x.w : 2 * x.w, x.member}; });
  EXPECT_TRUE(equals(f(Layer{array(1), ""}).w, array(1)));
  EXPECT_TRUE(equals(f(Layer{array(1), nullptr}).w, array(2)));
  EXPECT_EQ(f(Layer{array(1), nullptr}).member, nullptr);
}

// Static

struct Norm {
  Array gain;
  Static<float> epsilon = 0.25f;
};

TEST(Static, GradPassesItThrough) {
  const auto slope = jit(grad([](const Norm& n) { return square(n.gain) * n.epsilon; }));
  EXPECT_TRUE(equals(slope(Norm{array(4.f)}).gain, array(2.f)));
  const Norm other = slope(Norm{.gain = array(4.f), .epsilon = 2.0});
  EXPECT_TRUE(equals(other.gain, array(16.f)));
  EXPECT_EQ(other.epsilon, 2.f);
}

TEST(Static, ActsAsItsValue) {
  const Static<float> half = 0.5f;
  const float plain = half;
  EXPECT_EQ(half * 2 + half * half - -half + plain, 2.25f);
  EXPECT_TRUE(half == half && half < Static(1.0) && half != 1 && !Static<bool>());
  EXPECT_TRUE(equals(maximum(half * ones({1}, f16), half) + half, ones({1}, f16)));
  const Static<std::string> name = "relu";
  EXPECT_TRUE(name == "relu" && std::string("tanh") != name && name->size() == 4);
  std::ostringstream out;
  out << half << name;
  EXPECT_EQ(out.str(), "0.5relu");
  EXPECT_EQ(fmt::format("{:.2f} {}", half, name), "0.50 relu");
  Static<int> count = 2;
  count = count + 1;
  ++*count;
  EXPECT_EQ(*count, 4);
}

TEST(Static, ComparesATreePartByPart) {
  struct Rates {
    double rate;
  };
  const auto f = jit([](Array x, const Rates& rates) { return x * rates.rate; });
  EXPECT_TRUE(equals(f(array(1.f), Static(Rates{0.0})), array(0.f)));
  EXPECT_TRUE(equals(f(array(1.f), Static(Rates{-0.0})), array(-0.f)));
}

class Secret {
 public:
  explicit Secret(int number) : number_(number) {}
  bool operator==(const Secret&) const = default;

 private:
  int number_;
};

struct Labelled {
  std::string label;
  bool operator==(const Labelled&) const = default;
};
struct Options : Labelled {
  float rate;
  bool operator==(const Options&) const = default;
};

TEST(Static, ComparesAnythingElseWithItsOwnEquality) {
  expect_static<Static<Secret>>(Secret(1), Secret(2));
  expect_static<Static<Options>>(Options{{"run"}, 0.5f}, Options{{"run"}, 2.f});
  const int one = 1, another = 1;
  expect_static<Static<const int*>>(&one, &another);
  expect_static<Static<std::shared_ptr<int>>>(std::make_shared<int>(), std::make_shared<int>());
}

/// As in Eigen, `==` is in a base that is a template on the class, and needs equal sizes. The class
/// has a constructor that claims to take anything.
template <class Derived>
struct MatrixBase {
  template <class Other>
  bool operator==(const MatrixBase<Other>& other) const {
    const auto& a = static_cast<const Derived&>(*this);
    const auto& b = static_cast<const Other&>(other);
    EXPECT_EQ(a.rows(), b.rows());
    return a.items == b.items;
  }
};
struct Column : MatrixBase<Column> {
  template <class Items>
  constexpr explicit Column(const Items& values) : items(values.begin(), values.end()) {}
  std::ptrdiff_t rows() const { return std::ssize(items); }
  std::ptrdiff_t cols() const { return 1; }
  std::vector<int> items;
};

TEST(Static, TakesMatricesOfAnySize) {
  using Scaled = With<Static<Column>>;
  const auto f = jit([](const Scaled& x) { return x.w * x.member->items.back(); });
  for (const std::vector<int>& items : {std::vector{1, 2}, {1, 3}, {4}, {1, 2}}) {
    EXPECT_TRUE(equals(f(Scaled{array(1), Column(items)}), array(items.back())));
  }
  EXPECT_EQ(f.trace_count(), 3);
}

}  // namespace
}  // namespace weft::testing
