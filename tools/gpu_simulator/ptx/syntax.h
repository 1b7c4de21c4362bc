// The words of PTX, and one instruction as it is written.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include <cuda.h>

#include "tools/gpu_simulator/machine/refusal.h"
#include "tools/gpu_simulator/ptx/program.h"

namespace gpu_simulator::ptx {

template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... args) {
  refuse(CUDA_ERROR_INVALID_PTX, "invalid-ptx", format, std::forward<Args>(args)...);
}

/// Line `number` of the text, counted from 1, with its white space folded.
std::string line_of(std::string_view text, std::uint32_t number);

struct Type {
  enum class Kind : std::uint8_t { kBits, kUnsigned, kSigned, kFloat, kBfloat, kPredicate };

  Kind kind;
  /// Of one element.
  int bits;
  /// Two 16-bit elements in 32 bits.
  bool is_pair = false;

  static std::optional<Type> named(std::string_view name);
  bool is_float() const { return kind == Kind::kFloat || kind == Kind::kBfloat; }
  bool is_signed() const { return kind == Kind::kSigned; }
  int bytes() const { return is_pair ? 4 : bits / 8; }
  bool operator==(const Type&) const = default;
};
constexpr Type kF32{Type::Kind::kFloat, 32}, kF64{Type::Kind::kFloat, 64};
constexpr Type kB32{Type::Kind::kBits, 32}, kB64{Type::Kind::kBits, 64};
constexpr Type kPredicate{Type::Kind::kPredicate, 1};

std::optional<Space> space_named(std::string_view name);

struct Operand {
  /// A name or a number. Empty for a list.
  std::string_view text = {};
  /// Written with `-` or `!`.
  bool is_negated = false;
  /// Written in square brackets.
  bool is_address = false;
  std::int64_t offset = 0;
  /// The members of `{a, b}` or `a|b`.
  std::vector<Operand> list = {};

  bool is_number() const { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }
  /// The bits of a number, as a value of `type`.
  Bits number(Type type) const;
};

/// Decoding takes the modifiers and operands that it understands. Any that is left is an error.
class Instruction {
 public:
  Instruction(std::string_view mnemonic, std::vector<Operand> operands);

  bool is_any(std::initializer_list<std::string_view> names) const;
  /// Removes the modifier, and says if it was there.
  bool take(std::string_view modifier);
  /// Removes one of the modifiers, and returns its position among them.
  std::optional<int> take_any(std::initializer_list<std::string_view> modifiers);
  int take_one(std::initializer_list<std::string_view> modifiers);
  /// Removes the first type.
  Type take_type();
  Space take_space();
  /// Is any type that is left a float?
  bool has_float_type() const;

  const Operand& operand(std::size_t index);
  std::size_t operand_count() const { return operands_.size(); }

  [[noreturn]] void unknown() const;
  void check_all_taken() const;

  std::string_view name;

 private:
  std::string_view mnemonic_;
  std::vector<std::string_view> modifiers_;
  std::vector<Operand> operands_;
  std::size_t operands_taken_ = 0;
};

/// Splits text into words and punctuation. A word keeps its dots, as in `ld.global.b32`.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  /// Empty at the end.
  std::string_view peek() const { return token_; }
  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::uint64_t take_integer();
  Operand take_operand();
  void skip_line();

  /// The line of the token that was taken last.
  std::uint32_t line() const { return taken_line_; }

 private:
  void next();
  void skip_space();
  Operand take_simple_operand();

  std::string_view rest_, token_;
  std::uint32_t line_ = 1, taken_line_ = 1;
};

}  // namespace gpu_simulator::ptx
