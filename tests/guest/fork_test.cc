// The child of a `fork` works, or throws if it cannot.
#include <functional>
#include <latch>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

bool holds_in_a_child(const std::function<bool()>& claim) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(claim() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Uses device threads, the team of kernels, oneDNN, OpenBLAS and the compiler.
bool computes_right(int size) {
  const auto total = pmap([](Array x) { return psum(x, "i"); }, {.axis_name = "i"});
  const Array a = ones({size, size});
  return equals(total(ones({2})), full({2}, 2.F)) && equals(matmul(a, a), size * a) &&
         equals(linalg::inv(4 * eye(size).astype(f64)), eye(size).astype(f64) / 4);
}

TEST(Fork, ChildrenAndTheirChildrenComputeAsTheParentDoes) {
  set_cpu_device_count(2);
  EXPECT_TRUE(computes_right(300));
  EXPECT_TRUE(holds_in_a_child(
      [] { return computes_right(300) && holds_in_a_child([] { return computes_right(301); }); }));
  EXPECT_TRUE(computes_right(300));
}

TEST(Fork, FromInsideATracedFunction) {
  pid_t child = -1;
  const auto forking = jit([&](Array x) {
    child = fork();
    return x + 1;
  });
  const int result = forking(1).item<int>();
  if (child == 0) _exit(result);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 2);
}

TEST(Fork, AChildThrowsIfAnotherThreadWasInsideWeft) {
  std::latch is_tracing(1), has_forked(1);
  const auto slow = jit([&](Array x) {
    is_tracing.count_down();
    has_forked.wait();
    return x;
  });
  const std::jthread other([&] { slow(1); });
  is_tracing.wait();
  EXPECT_TRUE(holds_in_a_child([&]() -> bool { return throws([&] { slow(1); }, "was forked"); }));
  has_forked.count_down();
}

}  // namespace
}  // namespace weft::testing
