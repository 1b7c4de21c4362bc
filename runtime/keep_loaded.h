// Keeps a plug-in that uses Weft in memory after `dlclose`. Weft holds on to its primitives,
// callbacks, types and file names, and a second `dlopen` must not define the primitives again.
#pragma once

namespace weft::detail {

/// Prevents the unloading of the shared library that `address` lies in. Gives true.
bool keep_loaded(const void* address) noexcept;

/// It is hidden, so that each shared library has one of its own.
[[gnu::visibility("hidden")]] inline const bool kIsKeptLoaded = keep_loaded(&kIsKeptLoaded);

}  // namespace weft::detail
