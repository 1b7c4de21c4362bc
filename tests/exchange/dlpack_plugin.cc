// Weft's side of with_python.py, which loads it with ctypes. Each function takes a tensor over.
#include <weft/dlpack.h>

using namespace weft;

extern "C" {

DLManagedTensorVersioned* pass_on(DLManagedTensorVersioned* x) { return to_dlpack(from_dlpack(x)); }

DLManagedTensor* pass_on_unversioned(DLManagedTensor* x) {
  return to_dlpack<DLManagedTensor>(from_dlpack(x));
}

DLManagedTensorVersioned* copied(DLManagedTensorVersioned* x) {
  return to_dlpack(from_dlpack(x), {.copy = true});
}

DLManagedTensorVersioned* doubled(DLManagedTensorVersioned* x) {
  return to_dlpack(jit([](Array y) { return y + y; })(from_dlpack(x)));
}
}
