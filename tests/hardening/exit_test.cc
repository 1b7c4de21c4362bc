// Arrays and jitted functions in static storage work before `main`, and while the process exits.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <thread>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(const Array&)>;

/// These go to oneDNN on the CPU, whose own static objects do not last.
bool multiplies_and_convolves(int size) {
  return equals(matmul(ones({size, 200}), ones({200, size})), full({size, size}, 200.F)) &&
         equals(nn::conv(ones({2, size, 3, 8}), ones({3, 3, 8, 8})),
                full({2, size - 2, 1, 8}, 72.F));
}

/// It is made before Weft's first use, and so is destroyed after all that Weft makes on demand.
struct LastUser {
  Array x;
  Function f;

  // NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should.
  ~LastUser() {
    if (!f) return;
    const std::int64_t rows = x.shape(0);
    const auto new_function = jit([](const Array& y) { return sum(matmul(y.T(), y)); });
    if (sum(f(x)).item<int>() == 1000 * rows * rows &&
        new_function(x).item<int>() == 1'000'000 * rows && multiplies_and_convolves(100) &&
        multiplies_and_convolves(101))
      return;
    std::cerr << "a wrong result at exit\n";
    std::_Exit(1);
  }
} last_user;

const bool kHasDevices = (set_cpu_device_count(2), true);
const int kRows = std::min(2, local_device_count());
const Array kOnes = ones({kRows, 1000});
const Function kTotal = pmap([](const Array& x) { return psum(x, "i"); }, {.axis_name = "i"});
const Array kTotals = kTotal(kOnes);

TEST(Exit, GlobalsWorkBeforeMainAndAfterIt) {
  EXPECT_TRUE(equals(kTotals, full({kRows, 1000}, kRows, f32)));
  EXPECT_TRUE(multiplies_and_convolves(100));
  last_user.x = kOnes;
  last_user.f = kTotal;
}

TEST(Exit, StaticAndThreadLocalVariablesHoldArraysAndFunctions) {
  const auto use = [] {
    static const auto kDoubled = jit([](const Array& x) { return x + kOnes; });
    thread_local const Array kResult = kDoubled(kOnes);
    EXPECT_TRUE(equals(kResult, full({kRows, 1000}, 2.f)));
  };
  use();
  std::thread(use).join();
}

TEST(Exit, TheDestructorOfAThreadLocalVariableMultiplies) {
  struct Late {
    // NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should.
    ~Late() { EXPECT_TRUE(multiplies_and_convolves(100)); }
  };
  std::thread([] {
    thread_local const Late kLate;
    EXPECT_TRUE(multiplies_and_convolves(100));
  }).join();
}

}  // namespace
}  // namespace weft::testing
