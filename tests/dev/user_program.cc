// A user's program, which .ci/run builds with `./dev run` and with g++ 12.
// Usage: user_program FILE STATUS. It computes with the number in FILE and exits with STATUS.
#include <fstream>
#include <iostream>
#include <string>

#include <weft/weft.h>

using namespace weft;

struct Line {
  Array slope, offset;
};

Array loss(const Line& line, const Array& x) { return sum(square(line.slope * x + line.offset)); }

int main(int argc, char** argv) {
  double x = 0;
  if (argc != 3 || !(std::ifstream(argv[1]) >> x)) return 1;
  const Line line{array(2.0), array(1.0)};
  const Array points = array({x, 1.0});
  // These two operators are templates, which a compiler checks only where they are used.
  if (any(isnan(points) || (points < 0 && isinf(points)))) return 1;
  const Line gradients = jit(vmap(grad(loss), {.in_axes = {none, 0}}))(line, points);

  set_cpu_device_count(2);
  const auto add_up = pmap([](const Line& part) { return psum(part, "i"); }, {.axis_name = "i"});
  const Line total = unreplicate(add_up(gradients));
  std::cout << total.slope.item<double>() << ' ' << total.offset.item<double>() << '\n';
  return std::stoi(argv[2]);
}
