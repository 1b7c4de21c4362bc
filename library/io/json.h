// JSON from a file that nobody has vouched for. Internal.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace weft::io {

using Json = nlohmann::json;

/// Each level costs the parser far more than its one byte.
inline constexpr int kDeepestJson = 256;

bool is_nested_too_deeply(std::string_view json);

/// The value as JSON, unless it has a string that is not valid UTF-8.
std::optional<std::string> text_of(const Json& value);

}  // namespace weft::io
