// A program that brings no header of DLPack's.
#include <weft/dlpack.h>

int main() {
  DLManagedTensorVersioned* tensor = weft::to_dlpack(weft::arange(3));
  const bool has_three = tensor->dl_tensor.shape[0] == 3;
  return has_three && weft::from_dlpack(tensor).view<int>()[2] == 2 ? 0 : 1;
}
