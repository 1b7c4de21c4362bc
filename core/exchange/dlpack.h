// Sharing arrays through DLPack. Programs include <weft/dlpack.h>, which also defines the structs.
#pragma once

#include <type_traits>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace weft {

struct DlpackOptions {
  /// Whether the tensor gets memory of its own, which its consumer may write.
  detail::Flag copy = false;
};

namespace detail {
DLManagedTensorVersioned* to_versioned_tensor(const Operand& x, DlpackOptions options);
DLManagedTensor* to_unversioned_tensor(const Operand& x, DlpackOptions options);
}  // namespace detail

/// A read-only tensor that shares the memory of `x`, and keeps it unchanged until its deleter is
/// called. That is the caller's duty. `to_dlpack<DLManagedTensor>(x)` gives the older form.
template <class Tensor = DLManagedTensorVersioned>
[[nodiscard]] Tensor* to_dlpack(Operand x, DlpackOptions options = {}) {
  if constexpr (std::is_same_v<Tensor, DLManagedTensor>) {
    return detail::to_unversioned_tensor(x, options);
  } else {
    return detail::to_versioned_tensor(x, options);
  }
}

/// An array that reads the tensor's memory, as a `borrow` does, or a copy if the elements are not
/// row-major and aligned. Weft takes the tensor over and calls its deleter once, also if it throws.
Array from_dlpack(DLManagedTensorVersioned* tensor, Location location = Location::current());
Array from_dlpack(DLManagedTensor* tensor, Location location = Location::current());

}  // namespace weft
