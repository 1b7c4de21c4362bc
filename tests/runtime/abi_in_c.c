// Calls the runtime as generated code does, from a file that is compiled as C.
#include "weft/runtime/abi.h"

#ifdef __cplusplus
#error "this file must be compiled as C"
#endif

enum { kCount = 1000 };

static void square(void* const* buffers, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) ((int64_t*)buffers[0])[i] = i * i;
}

int main(void) {
  int64_t squares[kCount] = {0}, copy[kCount] = {0}, total = 0;
  void* const buffers[] = {squares};
  weft_parallel_for(square, buffers, kCount);
  weft_copy(copy, squares, sizeof squares);
  for (int i = 0; i < kCount; ++i) total += copy[i];
  return total == (kCount - 1) * kCount * (2 * kCount - 1LL) / 6 ? 0 : 1;
}
