// Fits a line by gradient descent.
#include <iostream>

#include <weft/weft.h>

using namespace weft;

struct Line {
  Array slope, offset;
};

int main() {
  const Array x = linspace(-1, 1, 100), y = 3 * x + 1;
  const auto loss = [&](const Line& line) {
    return mean(square(line.slope * x + line.offset - y));
  };
  const auto step = jit([&](const Line& line) {
    return tree_map([](Array p, Array g) { return p - 0.5 * g; }, line, grad(loss)(line));
  });
  Line line{0.F, 0.F};
  for (int i = 0; i < 100; ++i) line = step(line);
  std::cout << round(line.slope, 3) << " " << round(line.offset, 3) << "\n";
}
