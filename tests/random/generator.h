// The generator of random programs. It runs under a trace, and takes steps: each picks some of the
// values so far, applies a few operations and keeps the result. The steps are in the steps_ files.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tests/random/dice.h"
#include "tests/random/value.h"
#include "weft/transforms/batching/axes.h"

namespace weft::testing {

enum class Flavour : std::uint8_t {
  /// All dtypes, ties everywhere, and sizes around the compiler's thresholds.
  kMixed,
  /// For finite differences: all floats are f64, and no input lies on a step or a kink.
  kSmooth,
  /// Like `kMixed`, but some inputs hold a few NaNs and infinities. Bounds are of what is finite.
  kNonFinite,
  /// Like `kMixed`, but it starts with a pattern that has a strategy of its own, such as long rows.
  kPatterns,
};

/// The named axes that a program is to be mapped over. If there are any, it has collectives.
struct Mapping {
  std::vector<detail::NamedAxis> axes = {};
  /// Whether all rows take the same branches and trips, which may then hold collectives too.
  bool is_in_step = false;
};

/// What users add to the language. Custom rules are not the true derivatives, so that it shows when
/// one is lost.
struct Extensions {
  /// Whether there are steps with custom rules, users' primitives and bare numbers.
  bool are_used = false;
  /// If set, the program is traced under it, with a tracer for each input and each bare number.
  Interpreter<Array>* interpreter = nullptr;
  /// Whether half of the steps are on complex numbers, FFTs among them.
  bool draws_complex = false;
};
inline constexpr Extensions kWithComplex{.draws_complex = true};
inline constexpr std::uint64_t kComplexSeeds = 20;

struct RandomProgram {
  Flavour flavour;
  ir::Program program;
  std::vector<Array> inputs;
  /// How far two correct runs may differ, for each output.
  std::vector<double> tolerances;
  /// The program's callbacks append to this.
  std::shared_ptr<std::vector<double>> log;
};

/// The tests run the seeds below this, unless they are told otherwise.
constexpr std::uint64_t default_seeds(Flavour flavour) {
  return flavour == Flavour::kPatterns ? 174 : flavour == Flavour::kNonFinite ? 150 : 300;
}
inline constexpr int kMaxSteps = 40;

/// The program for a seed. With fewer steps it is cut short, which helps to find a fault.
RandomProgram random_program(std::uint64_t seed, Flavour flavour, int max_steps = kMaxSteps,
                             const Mapping& mapping = {}, const Extensions& extensions = {});

/// Data that any input of this type may have.
Array random_input(const ir::Type& type, Flavour flavour, Dice& dice);

/// A set of dtypes. Only the steps that ask for `is_complex` get a complex one.
using Kind = bool (*)(DType);
inline bool is_any(DType dtype) { return !is_complex(dtype); }
inline bool is_numeric(DType dtype) { return is_float(dtype) || is_integer(dtype); }
inline bool is_bits(DType dtype) { return !is_inexact(dtype); }

/// Only an exact value may go into an operation that jumps.
enum Precision : std::uint8_t { kAnyPrecision, kExact };

class Generator : public Dice {
 public:
  Generator(std::uint64_t seed, Flavour flavour, Mapping mapping = {}, Extensions extensions = {});

  bool is_smooth() const { return flavour_ == Flavour::kSmooth; }
  bool is_finite() const { return flavour_ != Flavour::kNonFinite; }
  /// How many bodies of control flow enclose the current step.
  int depth() const { return depth_; }
  const std::shared_ptr<std::vector<double>>& log() const { return log_; }

  const Mapping& mapping() const { return mapping_; }
  /// A predicate or a count that may steer control flow.
  Array steering(const Array& x) const;

  // Types. A program draws its extents from a few, so that shapes often match.

  DType dtype(Kind kind);
  std::int64_t extent() { return one_of(extents_); }
  /// A shape that still fits when each element becomes `multiple` of them.
  Shape shape(std::int64_t multiple = 1);
  /// Whether an array of this shape is small enough for this program.
  bool fits(const Shape& shape) const;
  /// Lets arrays of up to twice this size fit.
  void make_room(const Shape& shape);

  // Operands. Floats among them have a limit of at most `kLimit`.

  static constexpr double kLimit = 8;
  /// A new input of the program.
  Value input(const ir::Type& type);
  /// An input or a bare number as the program gets it.
  Array given(const Array& x) const;
  /// Most often a recent value.
  Value pick(Kind kind, Precision precision = kAnyPrecision);
  /// A value that has an axis, and elements.
  Value pick_filled(Kind kind, Precision precision = kAnyPrecision);
  Value pick(const ir::Type& type, Precision precision = kAnyPrecision);
  /// A value whose shape broadcasts to that of `type`.
  Value pick_broadcastable(const ir::Type& type, Precision precision = kAnyPrecision);
  /// A value of this type that comes from the latest work, for the result of a body.
  Value pick_latest(const ir::Type& type, Precision precision = kAnyPrecision);
  Value tamed(const Value& x);

  /// Offers a value to later steps. If none takes it, it becomes an output.
  void keep(const Value& value);
  void take_steps(int count);
  /// Runs `body`, whose values go out of scope afterwards.
  void nest(const std::function<void()>& body);
  /// The values of the innermost scope that no step has taken.
  std::vector<Value> leftovers() const;

 private:
  struct Entry {
    Value value;
    bool is_used = false;
  };
  using Test = std::function<bool(const Value&)>;

  void choose_extents(std::uint64_t seed);
  bool has_precision(const Value& x, Precision precision) const;
  bool converts(const Value& x, DType dtype, Precision precision) const;
  /// Marks and gives a value that passes the test, or null.
  const Value* find(const Test& test, double chance_of_latest = 0.5);
  Value reshaped_to_fit(const Value& x, const Shape& shape);

  Flavour flavour_;
  Mapping mapping_;
  Extensions extensions_;
  std::vector<std::int64_t> extents_;
  /// Shapes whose extents or sizes lie next to a threshold of the compiler.
  std::vector<Shape> large_shapes_;
  std::int64_t max_size_ = 0;
  DType main_float_ = f64;
  std::vector<Entry> entries_;
  std::size_t scope_start_ = 0;
  int depth_ = 0;
  std::shared_ptr<std::vector<double>> log_ = std::make_shared<std::vector<double>>();
};

struct Step {
  /// How often it is taken, relative to the others.
  int weight;
  void (*take)(Generator&);
};
std::span<const Step> elementwise_steps();
std::span<const Step> array_steps();
std::span<const Step> control_steps();
std::span<const Step> library_steps();
/// The first step of the flavour `kPatterns`. Consecutive seeds go through the patterns.
void start_with_pattern(Generator& g, std::uint64_t seed);
/// A step that is taken only in a program that is mapped.
void take_collective_step(Generator& g);
/// A step that is taken only in a program with `Extensions`.
void take_extension_step(Generator& g);
/// A step that is taken only in a program that `draws_complex`.
void take_complex_step(Generator& g);

/// observe(x) gives its f64 operand. On the reference evaluator it adds that to `observed_total`.
const Primitive<>& observation();
extern double observed_total;

}  // namespace weft::testing
