// A small typed language over MLIR's `OpBuilder`, in which all emitters are written.
//
// It lets them read like the code that they generate, `select(x < 0, -x, x)`, and it keeps MLIR's
// headers, which are slow to compile, out of every file but those in this folder.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/error.h"
#include "weft/ir/type.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

class Builder;

/// An SSA value: a scalar if it has one lane, else a vector of any length. Where two values meet,
/// their dtypes must agree, and a scalar is spread over the other's lanes. f16 and bf16 values can
/// only be loaded, stored, selected, converted and bitcast.
struct Value {
  Builder* builder = nullptr;
  void* handle = nullptr;
  DType dtype = f32;
  int lanes = 1;
};

struct Pointer {
  void* handle = nullptr;
};

/// The second operand of an operation: a value, or a C++ number that takes the other's dtype.
struct Term {
  Term(Value operand) : value(operand) {}
  template <Number T>
  Term(T operand) : number(ir::Scalar::of(operand)) {}
  Value value;
  ir::Scalar number;
};

// Arithmetic is IEEE and never contracted. Integers wrap, and their dtype tells whether division,
// comparison and the right shift are signed. Guarding integer division and shifts is up to the
// caller. `!=` is true for NaN.
Value operator+(Term a, Term b);
Value operator-(Term a, Term b);
Value operator*(Term a, Term b);
Value operator/(Term a, Term b);
/// Integers only.
Value operator%(Term a, Term b);
Value operator&(Term a, Term b);
Value operator|(Term a, Term b);
Value operator^(Term a, Term b);
Value operator<<(Term a, Term b);
Value operator>>(Term a, Term b);
Value operator==(Term a, Term b);
Value operator!=(Term a, Term b);
Value operator<(Term a, Term b);
Value operator<=(Term a, Term b);
Value operator>(Term a, Term b);
Value operator>=(Term a, Term b);
Value operator-(Value x);
/// Flips every bit, so it negates a bool.
Value operator~(Value x);

Value select(Value predicate, Term on_true, Term on_false);
/// Rounds once on any target, for formulas that need the product's low bits.
Value fma(Term a, Term b, Term c);
/// `fma` where that is one instruction. Elsewhere the product is rounded too.
Value multiply_add(Term a, Term b, Term c);
/// For floats, NaN wins and -0 is less than 0.
Value maximum(Term a, Term b);
Value minimum(Term a, Term b);
Value sqrt(Value x);
Value abs(Value x);
Value floor(Value x);
Value ceil(Value x);
Value trunc(Value x);
Value round_even(Value x);
/// A GPU's estimates, for scalars of f32. Each is within 2 ULPs. The first two flush subnormal
/// operands and results.
Value estimate_exp2(Value x);
Value estimate_reciprocal(Value x);
Value estimate_quotient(Value a, Value b);
/// Converts like a C++ cast: a float that does not fit the integer gives poison.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);
/// A constant with the dtype of `like`, as a scalar.
Value constant_like(Value like, Term number);
/// Spreads a scalar over `lanes`. A value that has them already is returned as it is.
Value splat(Value x, int lanes);
/// `count` lanes of `x`, from `first`.
Value lanes_of(Value x, int first, int count);
/// The lanes at these positions of `a` followed by `b`, which are vectors of one length.
Value shuffle(Value a, Value b, std::span<const std::int64_t> positions);
/// The vector of these scalars.
Value join_lanes(std::span<const Value> scalars);
/// Whether any lane of a bool is true, as a scalar.
Value any_lane(Value x);
/// A scalar bool, with a hint to the compiler that it is almost always false.
Value rarely(Value condition);
/// A CPU's scalar integer, of which LLVM then knows nothing. It spends much time on addresses that
/// move with the counters of many loops, and it unrolls loops whose bounds it knows.
Value opaque(Value x);

/// A function that is being built.
struct Function {
  std::vector<Pointer> pointers;
  /// i64.
  std::vector<Value> integers;
};

enum class FunctionKind : std::uint8_t {
  /// Exported from a CPU module. It returns an i32.
  kEntry,
  /// Private, returning an i32, and never inlined.
  kPart,
  /// Private, returning nothing, and never inlined.
  kKernel,
  /// Like `kKernel`, for code that seldom runs. It is not optimised, so it compiles sooner.
  kColdKernel,
  /// A `gpu.func` kernel.
  kGpuKernel,
};

struct FunctionSignature {
  std::string name;
  FunctionKind kind;
  /// It takes this many pointers, and then this many integers.
  int pointers = 0, integers = 0;
  /// The block size of a GPU kernel.
  int threads = 0;
};

/// An argument of a call.
struct Argument {
  Argument(Pointer pointer) : handle(pointer.handle) {}
  Argument(Value value) : handle(value.handle) {}
  void* handle;
};

/// Builds one module. Bodies are callbacks, which run at once with the insertion point inside.
class Builder {
 public:
  using Body = std::function<void()>;
  using Values = std::vector<Value>;

  explicit Builder(const Target& target);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Target& target() const;
  /// The source line that the following operations are attributed to.
  void set_location(Location location);

  /// Defines a function. It may be called in the middle of another one, which then goes on. `body`
  /// gives the status if the kind returns one, and `Value{}` if not.
  void function(const FunctionSignature& signature,
                const std::function<Value(const Function&)>& body);
  bool has_function(std::string_view name) const;
  /// Calls a function of this module, or else declares one of runtime/abi.h.
  void call(std::string_view name, std::span<const Argument> arguments);
  /// Likewise, for one that returns an i32.
  Value call_for_status(std::string_view name, std::span<const Argument> arguments);
  Pointer address_of_function(std::string_view name);

  Value constant(ir::Scalar value);
  /// An i64 constant.
  Value index(std::int64_t value);
  /// The vector 0, step, 2 step, ...
  Value ramp(DType dtype, int lanes, std::int64_t step);

  // Memory. Offsets are integer values that count elements, and only an element's own alignment is
  // assumed, except that a GPU's vectors must be aligned to their size. A bool is a byte in memory
  // and a bit in a value.

  /// Space in the current function's frame, aligned to 64 bytes and reserved once at its entry.
  Pointer stack(std::int64_t bytes);
  /// A read-only table, in either kind of module.
  Pointer table(std::span<const ir::Scalar> elements);
  Pointer table(std::span<const char> bytes, DType dtype);
  /// An i64.
  Value as_integer(Pointer pointer);
  Pointer advance(Pointer base, Value bytes);
  /// `lanes` neighbouring elements from a scalar offset.
  Value load(Pointer base, Value offset, DType dtype, int lanes = 1);
  void store(Pointer base, Value offset, Value value);
  /// One element for each lane of `offsets`, which may be a scalar.
  Value gather(Pointer base, Value offsets, DType dtype);
  void scatter(Pointer base, Value offsets, Value value);
  /// Starts to bring an element into the cache. It may lie outside the buffer.
  void prefetch(Pointer base, Value offset, DType dtype);
  Pointer load_pointer(Pointer array, std::int64_t position);
  void store_pointer(Pointer array, std::int64_t position, Pointer pointer);
  /// A copy of a few bytes between disjoint or equal buffers, which the optimiser can see through.
  void copy_small(Pointer target, Pointer source, std::int64_t bytes);

  // Control flow, as `scf`. Conditions are scalar bools.

  /// for (i = begin; i < end; i += step), in i32 or i64, carrying values from one trip to the next.
  Values for_loop(Value begin, Value end, Value step, const Values& initial,
                  const std::function<Values(Value i, const Values& carried)>& body);
  void for_loop(Value begin, Value end, Value step, const std::function<void(Value i)>& body);
  void while_loop(const std::function<Value()>& test, const Body& body);
  void if_then(Value condition, const Body& on_true, const Body& on_false = nullptr);
  Values if_else(Value condition, const std::function<Values()>& on_true,
                 const std::function<Values()>& on_false);

  // GPU kernels, with one-dimensional grids and blocks.

  /// i64.
  Value thread_index();
  Value block_index();
  /// Memory that the threads of a block share.
  Pointer shared(std::int64_t bytes);
  /// Likewise, but all calls in a function for this many bytes give the same memory.
  Pointer shared_scratch(std::int64_t bytes);
  void barrier();
  /// If the block has barriers ahead, all of its threads must come here.
  void end_thread();
  /// The scalar, of any dtype, that lane `lane ^ mask` of this warp holds.
  Value shuffle_xor(Value x, int mask);

  // Relaxed atomic operations on elements of 32 or 64 bits.

  enum class Atomic : std::uint8_t { kAdd, kMax, kMin };
  /// Floats can only be added.
  void atomic_update(Atomic operation, Pointer base, Value offset, Value operand);
  /// Stores the integer `desired` if the element is `expected`, and gives what the element was.
  Value compare_and_swap(Pointer base, Value offset, Value expected, Value desired);

  /// The module as MLIR text.
  std::string text() const;

  /// The MLIR objects, for the other files of this folder.
  struct State;
  State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace weft::lowering
