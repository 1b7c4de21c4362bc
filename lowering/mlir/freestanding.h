// The last changes to a module that is linked into somebody else's program, and runs on a stack of
// unknown size. They follow LLVM's own passes, which have put most small arrays in registers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace llvm {
class Module;
}

namespace weft::lowering {

/// What the names of the module's `kEntry` functions begin with, until the user's name replaces it.
/// The function that has just this name passes the *room* as the first argument of its first call.
inline const std::string kExportedName = "exported";

/// Renames the functions, keeps copies from calling `memcpy`, and moves large arrays from the stack
/// to the room, which must be aligned to 64 bytes. Gives the bytes that they take there.
std::int64_t make_freestanding(llvm::Module& code, std::string_view name);

/// Throws `InternalError` if LLVM has left a call on a library in the object.
void expect_no_undefined_symbols(std::string_view object);

}  // namespace weft::lowering
