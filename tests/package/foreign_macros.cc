// The header compiles after macros that take ordinary words, and leaves them as they were.
#include <complex.h>  // NOLINT(modernize-deprecated-headers): this one defines I.

// A recent libstdc++ leaves it out under a strict standard.
#ifndef I
#define I (__extension__ 1.0iF)
#endif

// As in X11's headers.
// NOLINTBEGIN(readability-identifier-naming,modernize-macro-to-enum)
#define None 0L
#define Bool int
#define Status int
#define True 1
#define False 0
#define Success 0
#define Always 2
#define Complex 0
// NOLINTEND(readability-identifier-naming,modernize-macro-to-enum)

#include <weft/weft.h>

int main() {
  const Bool is_kept = None == 0 && __imag__(I) == 1;
  const auto f = weft::vmap([](const weft::Array& x, const weft::Array& y) { return x * y; },
                            {.in_axes = {0, weft::none}});
  return is_kept != 0 && weft::sum(f(weft::arange(3), 2)).item<int>() == 6 ? 0 : 1;
}
