#include "weft/ir/check_message.h"

#include <cstdint>

#include <fmt/format.h>

#include "weft/base/fail.h"

namespace weft::ir {
namespace {

std::string text_of(const Scalar& value) {
  if (is_float(value.dtype)) return fmt::format("{:g}", value.as<double>());
  return is_signed_integer(value.dtype) ? std::to_string(value.as<std::int64_t>())
                                        : std::to_string(value.as<std::uint64_t>());
}

}  // namespace

std::string message_with(const Check& check, std::span<const Scalar> values) {
  std::string text = check.message;
  for (const Scalar& value : values) {
    const std::size_t place = text.find("{}");
    if (place == std::string::npos) {
      detail::fail("the message \"{}\" needs a {{}} for each of its {} values", check.message,
                   values.size());
    }
    text.replace(place, 2, text_of(value));
  }
  return text;
}

}  // namespace weft::ir
