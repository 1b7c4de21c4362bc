#include "weft/lowering/gpu/parameters.h"

namespace weft::lowering {
namespace {

DType unsigned_of_size(int bytes) {
  return bytes == 1 ? u8 : bytes == 2 ? u16 : bytes == 4 ? u32 : u64;
}

/// A stack slot, which LLVM turns into a register.
Pointer given_or_loaded(Builder& builder, Value is_given, Value bits, Pointer in_memory,
                        DType dtype) {
  const Value zero = builder.index(0);
  const Pointer slot = builder.stack(itemsize(dtype));
  builder.if_then(
      is_given != 0, [&] { builder.store(slot, zero, cast(bits, dtype)); },
      [&] { builder.store(slot, zero, builder.load(in_memory, zero, dtype)); });
  return slot;
}

}  // namespace

void KernelHead::define(Builder& builder, Grid grid,
                        const std::function<void(const std::vector<Pointer>&)>& body) const {
  const auto emit_body = [&](const Function& function) {
    std::vector<Pointer> all = function.pointers;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      Pointer& own = all[numbers[i].pointer];
      own = given_or_loaded(builder, function.integers[2 * i], function.integers[2 * i + 1], own,
                            unsigned_of_size(numbers[i].bytes));
    }
    // A kernel of one block may have a scalar result, which may overwrite what was just loaded.
    if (!numbers.empty() && grid.blocks == 1) builder.barrier();
    body(all);
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = pointers,
                    .integers = 2 * static_cast<int>(numbers.size()),
                    .threads = grid.threads},
                   emit_body);
}

Grid emit_storing_of_numbers(Builder& builder, const std::string& name) {
  const auto emit_body = [&](const Function& function) {
    for (std::int64_t i = 0; i < kStoredNumbers; ++i) {
      builder.store(function.pointers[0], builder.index(i * kBytesForNumber / itemsize(i64)),
                    function.integers[i]);
    }
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = 1,
                    .integers = kStoredNumbers,
                    .threads = 1},
                   emit_body);
  return {.blocks = 1, .threads = 1};
}

}  // namespace weft::lowering
