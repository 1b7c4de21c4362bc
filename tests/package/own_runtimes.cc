// A program that has an LLVM and an OpenMP of its own beside Weft's. It prints "2016 1048576 own".
#include <iostream>

#include <llvm-c/Core.h>
#include <weft/weft.h>

int main() {
  LLVMModuleRef module = LLVMModuleCreateWithName("own");
  const auto twice = weft::jit([](const weft::Array& x) { return 2 * x; });
  int total = 0;
#pragma omp parallel for reduction(+ : total) num_threads(4)
  for (int i = 0; i < 64; ++i) total += twice(i).item<int>() / 2;

  const weft::Array ones = weft::ones({1024, 1024});
  std::size_t length = 0;
  std::cout << total << " " << weft::sum(weft::matmul(ones, ones)[0]).item<int>() << " "
            << LLVMGetModuleIdentifier(module, &length) << "\n";
  LLVMDisposeModule(module);
}
