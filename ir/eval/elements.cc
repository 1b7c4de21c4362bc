#include "weft/ir/eval/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "weft/ir/eval/evaluate.h"

namespace weft::ir {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_class_v<T> && !ComplexNumber<T>;

template <class T>
auto widen_one(T element) {
  if constexpr (kIsHalf<T>) {
    return static_cast<double>(static_cast<float>(element));
  } else if constexpr (ComplexNumber<T>) {
    return WideComplex(element);
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<double>(element);
  } else {
    return static_cast<std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>(
        element);
  }
}

template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

template <class T, class Wide>
T narrow_one(Wide value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value != Wide{};
  } else if constexpr (ComplexNumber<Wide> && !ComplexNumber<T>) {
    return narrow_one<T>(value.real());
  } else if constexpr (ComplexNumber<T> && !ComplexNumber<Wide>) {
    return T(static_cast<typename T::value_type>(value));
  } else if constexpr (kIsHalf<T>) {
    return T(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Wide>) {
    return saturate<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
void widen_run(const T* source, std::int64_t stride, std::int64_t count, void* wide) {
  auto* target = static_cast<decltype(widen_one(T{}))*>(wide);
  for (std::int64_t i = 0; i < count; ++i) target[i] = widen_one(source[i * stride]);
}

template <class Wide, class T>
void narrow_run(const Wide* source, std::int64_t count, T* target) {
  for (std::int64_t i = 0; i < count; ++i) target[i] = narrow_one<T>(source[i]);
}

template <class T, class Wide>
bool is_in_range(Wide value) {
  if constexpr (ComplexNumber<Wide>) {
    return value.imag() == 0 && is_in_range<T>(value.real());
  } else if constexpr (std::is_same_v<T, bool> || !std::is_integral_v<T>) {
    return true;
  } else if constexpr (std::is_integral_v<Wide>) {
    return std::in_range<T>(value);
  } else {
    // Unlike the greatest integer, the one past it is a power of two, which a double holds.
    using Limits = std::numeric_limits<T>;
    return std::trunc(value) >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  }
}

}  // namespace

void widen(DType dtype, const void* source, std::int64_t stride, std::int64_t count, void* wide) {
  with_element_type(
      dtype, [&]<class T>(T) { widen_run(static_cast<const T*>(source), stride, count, wide); });
}

void narrow(DType from, const void* wide, std::int64_t count, DType to, void* target) {
  with_wide_type(from, [&]<class Wide>(Wide) {
    with_element_type(to, [&]<class T>(T) {
      narrow_run(static_cast<const Wide*>(wide), count, static_cast<T*>(target));
    });
  });
}

bool covers(DType target, DType source) {
  if (is_complex(source)) return is_complex(target) || target == bool_;
  if (target == source || !is_integer(target) || source == bool_) return true;
  return is_integer(source) && itemsize(target) > itemsize(source) &&
         (is_signed_integer(target) || is_unsigned_integer(source));
}

std::optional<Scalar> first_out_of_range(const View& elements, DType target) {
  const DType source = elements.type.dtype;
  if (covers(target, source)) return std::nullopt;
  return with_wide_type(source, [&]<class Wide>(Wide) -> std::optional<Scalar> {
    const std::int64_t size = elements.type.size();
    Wide block[kBlock];
    for (std::int64_t done = 0; done < size; done += kBlock) {
      Wide* const end = block + std::min(kBlock, size - done);
      widen(source, element_at(elements, done), 1, end - block, block);
      const Wide* outlier = with_element_type(
          target, [&]<class T>(T) { return std::find_if_not(block, end, is_in_range<T, Wide>); });
      if (outlier != end) return Scalar::of(*outlier).astype(source);
    }
    return std::nullopt;
  });
}

void copy_bytes(const View& source, const View& target) {
  // An empty array may have a null address, which memcpy does not accept.
  if (const std::int64_t bytes = source.type.bytes()) std::memcpy(target.data, source.data, bytes);
}

void fill_with_zeros(const View& target) {
  if (const std::int64_t bytes = target.type.bytes()) std::memset(target.data, 0, bytes);
}

void convert_elements(const View& source, const View& target) {
  const DType from = source.type.dtype;
  if (from == target.type.dtype) {
    copy_bytes(source, target);
    return;
  }
  const std::int64_t size = source.type.size();
  WideBlock block;
  const std::int64_t capacity = WideBlock::capacity(wide_dtype(from));
  for (std::int64_t done = 0; done < size; done += capacity) {
    const std::int64_t count = std::min(capacity, size - done);
    widen(from, element_at(source, done), 1, count, &block);
    narrow(wide_dtype(from), &block, count, target.type.dtype, element_at(target, done));
  }
}

}  // namespace weft::ir
