// Whether Weft can go on in the child of a `fork`. Internal.
//
// Only the forking thread lives on there. If another was inside Weft, then a lock of Weft's, LLVM's
// or a library's may be held for ever.
#pragma once

namespace weft::detail {

/// Surround all that a thread does in Weft. The first throws `Error` in a child that cannot go on.
void enter_weft();
void leave_weft();

}  // namespace weft::detail
