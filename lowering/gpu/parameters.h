// What a GPU's kernel takes: pointers, and numbers that spare the host an upload.
//
// A program's scalar input may lie in the GPU's memory on one call and be a bare number on the
// next. So a kernel that reads one takes two more integers: whether the number is given, and its
// bits. No value needs a compile of its own.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule/grid.h"

namespace weft::lowering {

struct KernelHead {
  struct Number {
    /// The position of the pointer that it stands in for.
    int pointer;
    int bytes;
  };

  std::string name;
  int pointers;
  std::vector<Number> numbers = {};

  /// Defines the kernel. To `body`, all parameters are pointers.
  void define(Builder& builder, Grid grid,
              const std::function<void(const std::vector<Pointer>&)>& body) const;
};

/// Where a kernel cannot take a number itself, as in a graph, which would fix its value, one more
/// kernel stores the numbers first. It takes a pointer and this many integers, and puts them this
/// many bytes apart.
inline constexpr int kStoredNumbers = 16, kBytesForNumber = 16;
Grid emit_storing_of_numbers(Builder& builder, const std::string& name);

}  // namespace weft::lowering
