#include "weft/core/tree/structure.h"

#include <algorithm>
#include <utility>

namespace weft::detail {

Structure::Structure() = default;
Structure::Structure(const Structure&) = default;
Structure::Structure(Structure&&) noexcept = default;
Structure& Structure::operator=(const Structure&) = default;
Structure& Structure::operator=(Structure&&) noexcept = default;
Structure::~Structure() = default;

bool Structure::operator==(const Structure& other) const {
  const auto agree = [](const Object& a, const Object& b) {
    return a.equal == b.equal && a.equal(a.value.get(), b.value.get());
  };
  return bytes_ == other.bytes_ && std::ranges::equal(objects_, other.objects_, agree);
}

bool Structure::operator<(const Structure& other) const { return bytes_ < other.bytes_; }

void Structure::add_bytes(std::string_view bytes) { bytes_ += bytes; }

void Structure::add_text(std::string_view text) {
  fixed(text.size());
  add_bytes(text);
}

void Structure::add_text(const char* text) {
  if (text) {
    add_text(std::string_view(text));
  } else {
    fixed(std::string_view::npos);  // A size that no text has.
  }
}

void Structure::add_object(std::shared_ptr<const void> value, Equal equal) {
  objects_.push_back({std::move(value), equal});
}

}  // namespace weft::detail
