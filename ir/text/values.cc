#include "weft/ir/text/values.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

bool is_nan(const Scalar& value) { return std::isnan(value.as<double>()); }

/// The NaN that is written without its bits.
Scalar plain_nan(DType dtype) {
  return Scalar::of(std::numeric_limits<float>::quiet_NaN()).astype(dtype);
}

// Writing.

std::string numeral_of(const Scalar& value) {
  if (is_complex(value.dtype)) {
    return fmt::format("complex({},{})", numeral_of(value.real()), numeral_of(value.imag()));
  }
  if (!is_nan(value) || value == plain_nan(value.dtype)) return format_as(value);
  return fmt::format("nan({:#x})", value.bits);
}

std::string text_of(bool value) { return value ? "true" : "false"; }
std::string text_of(std::int64_t value) { return std::to_string(value); }
std::string text_of(const std::string& value) { return in_quotes(value); }
std::string text_of(DType value) { return std::string(format_as(value)); }
std::string text_of(const Dims& value) { return format_as(value); }
std::string text_of(const Scalar& value) { return numeral_of(value) + ':' + text_of(value.dtype); }

std::string text_of(const Closure& /*value*/) {
  detail::throw_internal_error("a closure is written with its program", Location::current());
}

std::string text_of(const HostArray& array) {
  const auto* bytes = static_cast<const char*>(array.elements.get());
  const int width = itemsize(array.type.dtype);
  std::string text = format_as(array.type) + '{';
  for (std::int64_t i = 0, size = array.type.size(); i < size; ++i) {
    text += (i == 0 ? "" : ",") + numeral_of(Scalar::at(array.type.dtype, bytes + i * width));
  }
  return text + '}';
}

template <class T>
std::string text_of(const std::vector<T>& list) {
  std::string text;
  for (const T& item : list) text += (text.empty() ? "" : ",") + text_of(item);
  return '[' + text + ']';
}

// Numbers from their text. Each function gives nothing for one that its dtype cannot hold.

template <class T, class... Options>
std::optional<T> number_in(std::string_view word, Options... options) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  T number{};
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number, options...);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

template <class Wide>
std::optional<Scalar> integer_in(std::string_view word, DType dtype) {
  const std::optional<Wide> number = number_in<Wide>(word);
  if (!number) return std::nullopt;
  const Scalar narrowed = Scalar::of(*number).astype(dtype);
  return narrowed.as<Wide>() == *number ? std::optional(narrowed) : std::nullopt;
}

/// An f32 is not read as a double, because rounding twice can give its neighbour.
template <class Float>
std::optional<Scalar> float_in(std::string_view word, DType dtype) {
  const std::optional<Float> number = number_in<Float>(word);
  if (!number) return std::nullopt;
  const Scalar rounded = Scalar::of(*number).astype(dtype);
  const auto result = rounded.as<Float>();
  if (std::isinf(result) != std::isinf(*number) || (result == 0) != (*number == 0)) {
    return std::nullopt;
  }
  return rounded;
}

std::optional<Scalar> nan_with_bits(std::string_view bits, DType dtype) {
  if (!bits.starts_with("0x")) return std::nullopt;
  const Scalar nan{dtype, number_in<std::uint64_t>(bits.substr(2), 16).value_or(0)};
  return is_well_formed(nan) && is_nan(nan) ? std::optional(nan) : std::nullopt;
}

/// A real number whose dtype may be yet to come.
class RealNumeral {
 public:
  explicit RealNumeral(Scanner& scanner) : scanner_(scanner), position_(scanner.position()) {
    if (!is_numeral(scanner.peek_word())) scanner.fail_expecting("a number");
    word_ = scanner.take_word();
    if (word_ != "nan" || !scanner.accept('(')) return;
    bits_ = scanner.take_word();
    scanner.expect(')');
  }

  Scalar as(DType dtype) const {
    if (const std::optional<Scalar> value = converted(dtype)) return *value;
    scanner_.fail_at(
        position_,
        bits_ ? fmt::format("expected the bits of a NaN of {}, but found `{}`", dtype, *bits_)
              : fmt::format("expected a number that {} can hold, but found `{}`", dtype, word_));
  }

 private:
  std::optional<Scalar> converted(DType dtype) const {
    if (bits_) return nan_with_bits(*bits_, dtype);
    if (dtype == f32) return float_in<float>(word_, dtype);
    if (is_float(dtype)) return float_in<double>(word_, dtype);
    if (is_signed_integer(dtype)) return integer_in<std::int64_t>(word_, dtype);
    if (dtype == bool_ && (word_ == "true" || word_ == "false")) return Scalar::of(word_ == "true");
    return integer_in<std::uint64_t>(word_, dtype);
  }

  const Scanner& scanner_;
  std::size_t position_;
  std::string_view word_;
  std::optional<std::string_view> bits_;
};

/// A real number, or `complex(real,imag)`.
class Numeral {
 public:
  explicit Numeral(Scanner& scanner) : scanner_(scanner), position_(scanner.position()) {
    const bool has_parts = scanner.accept("complex");
    if (has_parts) scanner.expect('(');
    real_.emplace(scanner);
    if (!has_parts) return;
    scanner.expect(',');
    imag_.emplace(scanner);
    scanner.expect(')');
  }

  Scalar as(DType dtype) const {
    const DType part = real_dtype(dtype);
    if (is_complex(dtype)) {
      return Scalar::from_parts(real_->as(part), imag_ ? imag_->as(part) : Scalar{part});
    }
    if (imag_) {
      scanner_.fail_at(
          position_, fmt::format("expected a real number for {}, but found a complex one", dtype));
    }
    return real_->as(dtype);
  }

 private:
  const Scanner& scanner_;
  std::size_t position_;
  std::optional<RealNumeral> real_, imag_;
};

// Reading.

void read(Scanner& scanner, bool& value) {
  value = scanner.accept("true");
  if (!value && !scanner.accept("false")) scanner.fail_expecting("`true` or `false`");
}

void read(Scanner& scanner, std::int64_t& value) { value = read_integer(scanner); }
void read(Scanner& scanner, std::string& value) { value = scanner.expect_string(); }

void read(Scanner& scanner, DType& value) {
  for (const detail::DTypeTraits& row : detail::kDTypeTable) {
    value = row.dtype;
    if (scanner.accept(row.name)) return;
  }
  scanner.fail_expecting("a dtype such as `f32`, `i64` or `bool`");
}

/// Without a dtype, the number takes that of the parameter's default.
void read(Scanner& scanner, Scalar& value) {
  const Numeral numeral(scanner);
  if (scanner.accept(':')) read(scanner, value.dtype);
  value = numeral.as(value.dtype);
}

void read(Scanner& scanner, Dims& list) {
  list = {};
  scanner.read_list('[', ']', [&] { list.push_back(read_integer(scanner)); });
}

void read(Scanner& /*scanner*/, Closure& /*value*/) {
  detail::throw_internal_error("a closure is read with its program", Location::current());
}

/// Memory is taken for the numbers that are there, and not for those that the type promises.
void read(Scanner& scanner, HostArray& array) {
  const std::size_t start = scanner.position();
  array.type = read_type(scanner);
  const int width = itemsize(array.type.dtype);
  const auto bytes = std::make_shared<std::vector<char>>();
  scanner.read_list('{', '}', [&] {
    const Scalar element = Numeral(scanner).as(array.type.dtype);
    const auto* first = static_cast<const char*>(element.data());
    bytes->insert(bytes->end(), first, first + width);
  });
  if (std::ssize(*bytes) != array.type.bytes()) {
    scanner.fail_at(start, fmt::format("expected {} elements for {}, but found {}",
                                       array.type.size(), array.type, bytes->size() / width));
  }
  array.elements = {bytes, bytes->data()};
}

template <class T>
void read(Scanner& scanner, std::vector<T>& list) {
  list.clear();
  scanner.read_list('[', ']', [&] { read(scanner, list.emplace_back()); });
}

}  // namespace

std::string text_of_value(const Attribute::Value& value) {
  return std::visit([](const auto& held) { return text_of(held); }, value);
}

void read_value(Scanner& scanner, Attribute::Value& value) {
  std::visit([&](auto& held) { read(scanner, held); }, value);
}

Type read_type(Scanner& scanner) {
  const std::size_t start = scanner.position();
  Type type;
  read(scanner, type.dtype);
  if (!scanner.sees('[')) scanner.fail_expecting("a shape such as `[2,3]`, or `[]` for a scalar");
  read(scanner, type.shape);
  scanner.blame(start, [&] { expect_valid_type(type); });
  return type;
}

std::int64_t read_integer(Scanner& scanner) {
  const std::optional<std::int64_t> number = number_in<std::int64_t>(scanner.peek_word());
  if (!number) scanner.fail_expecting("a whole number of at most 64 bits");
  scanner.take_word();
  return *number;
}

bool is_numeral(std::string_view word) {
  if (!is_name(word)) return !word.empty();
  return word == "true" || word == "false" || word == "nan" || word == "inf" || word == "complex";
}

Scalar read_literal(Scanner& scanner) {
  const Numeral numeral(scanner);
  scanner.expect(':', "`:` and the number's dtype, as in `2:f32`");
  DType dtype{};
  read(scanner, dtype);
  return numeral.as(dtype);
}

}  // namespace weft::ir
