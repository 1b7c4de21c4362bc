#include "weft/ir/shape.h"

#include <ostream>

namespace weft {

Dims Dims::filled(int count, std::int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::range(int first, int last) {
  Dims dims;
  for (int i = first; i < last; ++i) dims.push_back(i);
  return dims;
}

void Dims::push_back(std::int64_t value) {
  if (spilled_.empty()) {
    if (inline_size_ < std::ssize(inline_)) {
      inline_[inline_size_++] = value;
      return;
    }
    spilled_.assign(inline_.begin(), inline_.end());
    inline_size_ = 0;
  }
  spilled_.push_back(value);
}

std::string format_as(const Dims& dims) {
  std::string text = "[";
  for (int i = 0; i < dims.size(); ++i) {
    if (i > 0) text += ',';
    text += std::to_string(dims[i]);
  }
  return text + ']';
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << format_as(dims); }

}  // namespace weft
