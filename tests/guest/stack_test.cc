// Weft on a thread or a fibre that has little stack.
#include <string>
#include <vector>

#include <pthread.h>
#include <ucontext.h>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

constexpr std::size_t kSmallStack = 128 << 10;

void use_the_compiler_and_the_libraries(int size) {
  const auto f = jit([](Array x) { return tanh(matmul(x, x + 1) - 1) + x; });
  EXPECT_TRUE(is_close(f(zeros({size, size})), full({size, size}, -0.761594156F)));
  Array sum_of_tenths = zeros({});
  for (int i = 0; i < 250; ++i) sum_of_tenths += 0.1;
  EXPECT_NEAR(sum_of_tenths.astype(f64).item<double>(), 25, 1e-12);
  std::string nested = "{ lambda . let in () }";
  for (int i = 0; i < 250; ++i) nested = "{ lambda . let = call " + nested + " in () }";
  EXPECT_TRUE(eval(ir::parse(nested), std::vector<Array>()).empty());
  EXPECT_NE(f.lower(zeros({3, 3})).assembly(), "");
  EXPECT_TRUE(equals(linalg::inv(4 * eye(size)), eye(size) / 4));
  EXPECT_TRUE(
      equals(nn::conv(ones({2, size, 9, 8}), ones({3, 3, 8, 8})), full({2, size - 2, 7, 8}, 72.F)));
}

TEST(SmallStack, OfAThread) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kSmallStack);
  const auto run = [](void* /*unused*/) -> void* {
    use_the_compiler_and_the_libraries(400);
    const auto endless = jit([](Array x) {
      return while_loop([](Array) { return array(true); }, [](Array y) { return y; }, x,
                        {.max_steps = 3});
    });
    EXPECT_TRUE(throws([&] { endless(1); }, "max_steps"));
    return nullptr;
  };
  pthread_t thread = 0;
  ASSERT_EQ(pthread_create(&thread, &attributes, run, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(SmallStack, OfAFibre) {
  std::vector<char> stack(kSmallStack);
  ucontext_t caller, fibre;
  getcontext(&fibre);
  fibre.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  fibre.uc_link = &caller;
  makecontext(&fibre, [] { use_the_compiler_and_the_libraries(401); }, 0);
  ASSERT_EQ(swapcontext(&caller, &fibre), 0);
}

}  // namespace
}  // namespace weft::testing
