// From a finished MLIR module to machine code: through LLVM into this process, to an object file
// or to PTX. Each function lowers the builder's module in place, so only one can be called on it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// LLVM aborts when it runs out of memory, so this throws first if a module for a program with this
/// many variables might not fit.
void require_room_to_compile(std::int64_t variables);

/// Code in this process. Its memory is freed with the last copy of `owner`.
struct MachineCode {
  void* entry;
  std::shared_ptr<const void> owner;
};

/// This processor must be able to run the module's target.
MachineCode load_on_host(Builder& module, std::string_view entry);

struct ObjectFile {
  std::string bytes;
  /// What it needs for the arrays that have left the stack. See freestanding.h.
  std::int64_t room_bytes = 0;
};
/// An ELF object that calls nothing, with the function `name`.
ObjectFile freestanding_object(Builder& module, std::string_view name);

/// For a GPU that is PTX.
std::string assembly(Builder& module);

}  // namespace weft::lowering
