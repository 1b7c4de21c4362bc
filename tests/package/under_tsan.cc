// Uses all of Weft's threads, and has no race unless it gets an argument. It prints "ok".
#include <iostream>
#include <span>
#include <thread>
#include <vector>

#include <weft/weft.h>

using namespace weft;

namespace {

void copy_elements(std::span<const float> x, std::span<float> y) {
  for (std::size_t i = 0; i < x.size(); ++i) y[i] = x[i];
}

const Primitive<> kCopy("own_copy",
                        {.type = [](const ir::Type& x) { return x; }, .host = copy_elements});

bool computes_right() {
  static const auto total =
      pmap([](const Array& x) { return psum(kCopy(x), "i"); }, {.axis_name = "i"});
  static const auto slope = jit(grad([](const Array& x) { return sum(matmul(x, x)); }));
  const std::vector<float> large(1 << 20, 1);
  return total(array(large).reshape({2, -1})).to_vector<float>().back() == 2 &&
         concatenate({array(large), array(large) + 1}).to_vector<float>().back() == 2 &&
         slope(ones({512, 512})).to_vector<float>().back() == 1024 &&
         slope(ones({512, 512}, f64)).to_vector<double>().back() == 1024 &&
         linalg::solve(2 * eye(512), ones({512})).to_vector<float>().back() == 0.5;
}

int unguarded = 0;

}  // namespace

int main(int argc, char** /*argv*/) {
  set_cpu_device_count(2);
  const bool races = argc > 1;
  bool is_right_there = false;
  std::thread other([&] {
    if (races) ++unguarded;
    is_right_there = computes_right();
  });
  if (races) ++unguarded;
  const bool is_right_here = computes_right();
  other.join();
  std::cout << (is_right_here && is_right_there ? "ok" : "wrong") << "\n";
  return unguarded;
}
