#include "weft/core/tree/rebuild.h"

#include <functional>
#include <mutex>
#include <set>
#include <string>

namespace weft::detail {

std::string_view lasting_text(std::string_view text) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> texts;
  const std::lock_guard lock(mutex);
  const auto found = texts.find(text);
  return found != texts.end() ? *found : *texts.emplace(text).first;
}

}  // namespace weft::detail
