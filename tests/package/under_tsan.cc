// Uses all of Weft's threads, and has no race unless it gets an argument. It prints "ok".
#include <atomic>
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

/// The sanitizer can miss writes at the very same moment, or that of a thread that has gone on. So
/// the threads take turns, by a relaxed counter, which does not count as synchronisation.
void race() {
  std::atomic<int> writes = 0;
  const auto write_in_turn = [&](int turn) {
    while (writes.load(std::memory_order_relaxed) != turn) std::this_thread::yield();
    ++unguarded;
    writes.fetch_add(1, std::memory_order_relaxed);
    while (writes.load(std::memory_order_relaxed) != 2) std::this_thread::yield();
  };
  std::thread other(write_in_turn, 0);
  write_in_turn(1);
  other.join();
}

}  // namespace

int main(int argc, char** /*argv*/) {
  set_cpu_device_count(2);
  if (argc > 1) race();
  bool is_right_there = false;
  std::thread other([&] { is_right_there = computes_right(); });
  const bool is_right_here = computes_right();
  other.join();
  std::cout << (is_right_here && is_right_there ? "ok" : "wrong") << "\n";
  return unguarded;
}
