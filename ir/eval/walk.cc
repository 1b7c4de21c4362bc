#include "weft/ir/eval/walk.h"

#include <cstring>

#include "weft/ir/dims.h"

namespace weft::ir {
namespace {

template <std::int64_t kBytes>
void copy_rows(RowWalk row, const char* source, char* target) {
  for (; !row.done(); row.advance()) {
    const char* from = source + row.offset(0) * kBytes;
    char* to = target + row.offset(1) * kBytes;
    const std::int64_t length = row.length(), from_step = row.stride(0), to_step = row.stride(1);
    if (from_step == 1 && to_step == 1) {
      std::memcpy(to, from, length * kBytes);
      continue;
    }
    if (from_step == 0 && to_step == 1) {
      // With the element in a variable, this loop is vectorised.
      char element[kBytes];
      std::memcpy(element, from, kBytes);
      for (std::int64_t i = 0; i < length; ++i) std::memcpy(to + i * kBytes, element, kBytes);
      continue;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes, kBytes);
    }
  }
}

}  // namespace

RowWalk::RowWalk(const Shape& shape, std::span<const Dims> strides)
    : arrays_(static_cast<int>(strides.size())), done_(contains(shape, 0)) {
  const auto continues_row = [&](int axis) {
    for (int i = 0; i < arrays_; ++i) {
      if (strides[i][axis] != row_strides_[i] * length_) return false;
    }
    return extents_.empty();
  };
  for (int axis = shape.size() - 1; axis >= 0 && !done_; --axis) {
    if (shape[axis] == 1) continue;
    if (length_ == 1) {
      for (int i = 0; i < arrays_; ++i) row_strides_[i] = strides[i][axis];
      length_ = shape[axis];
    } else if (continues_row(axis)) {
      length_ *= shape[axis];
    } else {
      for (int i = 0; i < arrays_; ++i) strides_[i].push_back(strides[i][axis]);
      extents_.push_back(shape[axis]);
      index_.push_back(0);
    }
  }
}

void RowWalk::advance() {
  for (int axis = 0; axis < extents_.size(); ++axis) {
    const bool wraps = index_[axis] + 1 == extents_[axis];
    const std::int64_t steps = wraps ? -index_[axis] : 1;
    index_[axis] += steps;
    for (int i = 0; i < arrays_; ++i) offsets_[i] += steps * strides_[i][axis];
    if (!wraps) return;
  }
  done_ = true;
}

Dims broadcast_strides(const Shape& from, int rank) {
  Dims strides = Dims::filled(rank, 0);
  std::int64_t stride = 1;
  for (int back = 1; back <= from.size(); ++back) {
    const std::int64_t extent = from[from.size() - back];
    if (extent != 1) strides[rank - back] = stride;
    stride *= extent;
  }
  return strides;
}

Strided dense(const View& view) { return {view.data, strides_of(view.type.shape)}; }

void copy_strided(DType dtype, const Shape& shape, const Strided& source, const Strided& target) {
  const int bytes = itemsize(dtype);
  const auto copy = bytes == 1   ? copy_rows<1>
                    : bytes == 2 ? copy_rows<2>
                    : bytes == 4 ? copy_rows<4>
                    : bytes == 8 ? copy_rows<8>
                                 : copy_rows<16>;
  const Dims strides[] = {source.strides, target.strides};
  copy(RowWalk(shape, strides), static_cast<const char*>(source.first),
       static_cast<char*>(target.first));
}

}  // namespace weft::ir
