// A user's program, which .ci/run builds with `./dev run` and with g++ 12.
// Usage: user_program FILE STATUS. It computes with the number in FILE and exits with STATUS.
#include <fstream>
#include <iostream>
#include <string>

#include <weft/weft.h>

int main(int argc, char** argv) {
  double x = 0;
  if (argc != 3 || !(std::ifstream(argv[1]) >> x)) return 1;
  std::cout << weft::itemsize(weft::f32) * x << '\n';
  return std::stoi(argv[2]);
}
