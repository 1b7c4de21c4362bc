#include "weft/library/io/json.h"

namespace weft::io {

bool is_nested_too_deeply(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size() && depth <= kDeepestJson; ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > kDeepestJson;
}

std::optional<std::string> text_of(const Json& value) {
  try {
    return value.dump();
  } catch (const Json::type_error&) {
    return std::nullopt;
  }
}

}  // namespace weft::io
