#include "tools/gpu_simulator/ptx/syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

namespace gpu_simulator::ptx {
namespace {

bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

template <class T, class... Base>
T parse(std::string_view digits, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
  if (error != std::errc() || end != digits.end()) invalid("'{}' is no number", digits);
  return value;
}

std::uint64_t parse_integer(std::string_view text) {
  if (text.ends_with('U')) text.remove_suffix(1);
  if (text.starts_with("0x") || text.starts_with("0X")) return parse<Bits>(text.substr(2), 16);
  if (text.starts_with("0b")) return parse<Bits>(text.substr(2), 2);
  return parse<Bits>(text, text.starts_with('0') ? 8 : 10);
}

Bits float_bits(double value, Type type) {
  if (type.bits == 64) return std::bit_cast<Bits>(value);
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

}  // namespace

std::string line_of(std::string_view text, std::uint32_t number) {
  for (; number > 1; --number) text.remove_prefix(text.find('\n') + 1);
  std::string line;
  for (const char c : text.substr(0, text.find('\n'))) {
    if (!is_space(c)) {
      line += c;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  return line;
}

std::optional<Type> Type::named(std::string_view name) {
  using enum Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", {kBits, 32}},           {"b64", {kBits, 64}},
      {"f32", {kFloat, 32}},          {"f64", {kFloat, 64}},
      {"s32", {kSigned, 32}},         {"s64", {kSigned, 64}},
      {"u32", {kUnsigned, 32}},       {"u64", {kUnsigned, 64}},
      {"b16", {kBits, 16}},           {"b8", {kBits, 8}},
      {"s16", {kSigned, 16}},         {"s8", {kSigned, 8}},
      {"u16", {kUnsigned, 16}},       {"u8", {kUnsigned, 8}},
      {"f16", {kFloat, 16}},          {"bf16", {kBfloat, 16}},
      {"f16x2", {kFloat, 16, true}},  {"bf16x2", {kBfloat, 16, true}},
      {"s16x2", {kSigned, 16, true}}, {"u16x2", {kUnsigned, 16, true}},
      {"pred", {kPredicate, 1}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "const") return Space::kConst;
  if (name == "shared" || name == "shared::cta") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param") return Space::kParam;
  return std::nullopt;
}

Bits Operand::number(Type type) const {
  if (!is_number()) invalid("'{}' is no number", text);
  const double sign = is_negated ? -1 : 1;
  if (text.starts_with("0f") || text.starts_with("0F")) {
    const auto bits = parse<std::uint32_t>(text.substr(2), 16);
    return type == kF64 || is_negated ? float_bits(sign * std::bit_cast<float>(bits), type) : bits;
  }
  if (text.starts_with("0d") || text.starts_with("0D")) {
    const auto bits = parse<Bits>(text.substr(2), 16);
    return type == kF32 || is_negated ? float_bits(sign * std::bit_cast<double>(bits), type) : bits;
  }
  if (text.find('.') != text.npos) return float_bits(sign * parse<double>(text), type);
  return is_negated ? -parse_integer(text) : parse_integer(text);
}

Instruction::Instruction(std::string_view mnemonic, std::vector<Operand> operands)
    : name(mnemonic.substr(0, mnemonic.find('.'))),
      mnemonic_(mnemonic),
      operands_(std::move(operands)) {
  for (std::string_view rest = mnemonic.substr(name.size()); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
}

bool Instruction::is_any(std::initializer_list<std::string_view> names) const {
  return std::ranges::find(names, name) != names.end();
}

bool Instruction::take(std::string_view modifier) { return std::erase(modifiers_, modifier) > 0; }

std::optional<int> Instruction::take_any(std::initializer_list<std::string_view> modifiers) {
  int position = 0;
  for (const std::string_view modifier : modifiers) {
    if (take(modifier)) return position;
    ++position;
  }
  return std::nullopt;
}

int Instruction::take_one(std::initializer_list<std::string_view> modifiers) {
  const std::optional<int> position = take_any(modifiers);
  if (!position) unknown();
  return *position;
}

Type Instruction::take_type() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const auto type = Type::named(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  unknown();
}

Space Instruction::take_space() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto space = space_named(modifier)) {
      take(modifier);
      return *space;
    }
  }
  return Space::kGeneric;
}

bool Instruction::has_float_type() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    return Type::named(modifier).value_or(kB32).is_float();
  });
}

const Operand& Instruction::operand(std::size_t index) {
  if (index >= operands_.size()) invalid("{} lacks an operand", mnemonic_);
  operands_taken_ = std::max(operands_taken_, index + 1);
  return operands_[index];
}

void Instruction::unknown() const {
  refuse(CUDA_ERROR_INVALID_PTX, "unknown-instruction", "the simulator does not know {}",
         mnemonic_);
}

void Instruction::check_all_taken() const {
  if (!modifiers_.empty()) unknown();
  if (operands_taken_ < operands_.size()) invalid("{} has too many operands", mnemonic_);
}

void Tokens::skip_space() {
  while (!rest_.empty()) {
    std::size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/"), rest_.size() - 2) + 2;
    } else if (!is_space(rest_[0])) {
      return;
    }
    line_ += std::count(rest_.begin(), rest_.begin() + length, '\n');
    rest_.remove_prefix(length);
  }
}

void Tokens::next() {
  taken_line_ = line_;
  skip_space();
  std::size_t length = 0;
  while (length < rest_.size()) {
    if (is_in_word(rest_[length])) {
      ++length;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  token_ = rest_.substr(0, std::max<std::size_t>(length, 1));
  rest_.remove_prefix(token_.size());
}

std::string_view Tokens::take() {
  const std::string_view token = token_;
  if (token.empty()) invalid("the text ends too early");
  next();
  return token;
}

bool Tokens::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) invalid("expected '{}' before '{}'", token, token_);
}

std::uint64_t Tokens::take_integer() { return parse_integer(take()); }

void Tokens::skip_line() {
  for (const std::uint32_t line = taken_line_; !token_.empty() && line_ == line;) next();
}

Operand Tokens::take_simple_operand() {
  Operand operand{.is_negated = accept("-") || accept("!")};
  operand.text = take();
  if (!is_in_word(operand.text[0])) invalid("expected an operand before '{}'", operand.text);
  if (accept("+") || peek() == "-") {
    operand.offset = static_cast<std::int64_t>(accept("-") ? -take_integer() : take_integer());
  }
  return operand;
}

Operand Tokens::take_operand() {
  Operand operand;
  if (accept("{")) {
    do {
      operand.list.push_back(take_simple_operand());
    } while (accept(","));
    expect("}");
  } else if (accept("[")) {
    operand = take_simple_operand();
    operand.is_address = true;
    expect("]");
  } else {
    operand = take_simple_operand();
    if (accept("|")) return {.list = {operand, take_simple_operand()}};
  }
  return operand;
}

}  // namespace gpu_simulator::ptx
