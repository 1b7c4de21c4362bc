#include "weft/library/io/json_value.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/library/io/json.h"

namespace weft::detail {
namespace {

using io::Json;

Json& json_at(void* address) { return *static_cast<Json*>(address); }
const Json& json_at(const void* address) { return *static_cast<const Json*>(address); }

/// What `strtold` reads back bit for bit: "-inf", "nan(0x0)", or "0xc000000000000001p-63". It has
/// no decimal point, which would depend on the locale.
std::string exact_spelling(long double number) {
  const char* sign = std::signbit(number) ? "-" : "";
  if (std::isinf(number)) return fmt::format("{}inf", sign);
  if (std::isnan(number)) {
    constexpr std::uint64_t kPayload = (std::uint64_t{1} << 62U) - 1;
    std::uint64_t significand = 0;
    std::memcpy(&significand, &number, sizeof significand);
    return fmt::format("{}nan({:#x})", sign, significand & kPayload);
  }
  int exponent = 0;
  const long double significand = std::ldexp(std::frexp(std::abs(number), &exponent), 64);
  return fmt::format("{}{:#x}p{}", sign, static_cast<std::uint64_t>(significand), exponent - 64);
}

std::optional<long double> number_in(const Json& json) {
  if (json.is_number()) return json.get<long double>();
  if (!json.is_object() || !json.contains("float") || !json["float"].is_string()) return {};
  const auto& spelling = json["float"].get_ref<const std::string&>();
  char* end = nullptr;
  const long double number = std::strtold(spelling.c_str(), &end);
  if (spelling.empty() || end != spelling.c_str() + spelling.size()) return {};
  return number;
}

bool fits_float(long double number, std::size_t bytes) {
  if (std::isnan(number) || bytes > sizeof(double)) return true;
  return number == (bytes == sizeof(float) ? static_cast<long double>(static_cast<float>(number))
                                           : static_cast<double>(number));
}

}  // namespace

void JsonWriter::set_bool(bool value) const { json_at(json_) = value; }
void JsonWriter::set_signed(std::int64_t value) const { json_at(json_) = value; }
void JsonWriter::set_unsigned(std::uint64_t value) const { json_at(json_) = value; }

void JsonWriter::set_real(long double value) const {
  if (std::isfinite(value) && fits_float(value, sizeof(double))) {
    json_at(json_) = static_cast<double>(value);
  } else {
    json_at(json_) = {{"float", exact_spelling(value)}};
  }
}

void JsonWriter::set_text(std::string_view text) const {
  Json& json = json_at(json_);
  json = text;
  if (!io::text_of(json)) json = {{"bytes", std::vector<std::uint8_t>(text.begin(), text.end())}};
}

void JsonWriter::set_empty_list() const { json_at(json_) = Json::array(); }

JsonWriter JsonWriter::add_item() const { return JsonWriter(&json_at(json_).emplace_back()); }

JsonWriter JsonWriter::add_field(std::string_view name) const {
  return JsonWriter(&json_at(json_)[name]);
}

bool JsonReader::is_null() const { return json_at(json_).is_null(); }

bool JsonReader::boolean() const {
  if (!json_at(json_).is_boolean()) refuse("a bool");
  return json_at(json_).get<bool>();
}

long double JsonReader::integer(long double least, long double greatest) const {
  const Json& json = json_at(json_);
  if (!json.is_number_integer() || json.get<long double>() < least ||
      json.get<long double>() > greatest) {
    refuse(fmt::format("an integer from {:.0f} to {:.0f}", least, greatest));
  }
  return json.get<long double>();
}

long double JsonReader::real(std::size_t bytes) const {
  const std::optional<long double> number = number_in(json_at(json_));
  if (!number) refuse("a floating-point number");
  if (!fits_float(*number, bytes)) {
    refuse(bytes == sizeof(float) ? "a float, which would round it"
                                  : "a double, which would round it");
  }
  return *number;
}

std::string JsonReader::text() const {
  const Json& json = json_at(json_);
  if (json.is_string()) return json.get<std::string>();
  if (!json.contains("bytes")) refuse("a string");
  const JsonReader bytes = field("bytes");
  std::string text(bytes.list_size(), '\0');
  for (std::size_t i = 0; i < text.size(); ++i) {
    text[i] = static_cast<char>(static_cast<std::uint8_t>(bytes.item(i).integer(0, UINT8_MAX)));
  }
  return text;
}

std::size_t JsonReader::list_size() const {
  if (!json_at(json_).is_array()) refuse("a container");
  return json_at(json_).size();
}

void JsonReader::expect_list_size(std::size_t least, std::size_t greatest) const {
  if (list_size() >= least && list_size() <= greatest) return;
  refuse(fmt::format("{}{} value(s)", least == greatest ? "" : "at most ", greatest));
}

JsonReader JsonReader::item(std::size_t position) const {
  return {&json_at(json_)[position], context_};
}

void JsonReader::expect_field_count(std::size_t count) const {
  if (json_at(json_).is_object() && json_at(json_).size() == count) return;
  refuse(fmt::format("a struct of {} member(s)", count));
}

JsonReader JsonReader::field(std::string_view name) const {
  const auto found = json_at(json_).find(name);
  if (found == json_at(json_).end()) refuse(fmt::format("a struct with the member {:?}", name));
  return {&*found, context_};
}

void JsonReader::refuse(std::string_view expected) const {
  constexpr std::size_t kLongest = 60;
  std::string found = json_at(json_).dump(-1, ' ', /*ensure_ascii=*/true);
  if (found.size() > kLongest) found.replace(kLongest, std::string::npos, "...");
  fail("{} has {} in the file, where the tree has {}", context_, found, expected);
}

}  // namespace weft::detail
