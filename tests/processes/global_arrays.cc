// Arrays that are split over the devices of all processes, which have two each. The oracle is the
// same computation on whole arrays, in each process by itself.
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

using Arrays = std::vector<Array>;

const bool kHasDevices = (set_cpu_device_count(2), true);

Sharding on_line(std::vector<Sharding::Split> splits) {
  return {Mesh(devices(), {{"x", device_count()}}), std::move(splits)};
}
Sharding on_grid(std::vector<Sharding::Split> splits) {
  return {Mesh(devices(), {{"x", process_count()}, {"y", 2}}), std::move(splits)};
}

Array sample(const Shape& shape) { return random::uniform(random::key(1), shape); }
Array gathered(const Array& x) { return reshard(x, Sharding(x.sharding()->mesh(), {})); }

std::string shared_file() {
  barrier();
  if (process_index() == 0) fresh_folder();
  barrier();
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  return std::filesystem::path(::testing::TempDir()) / test.test_suite_name() / test.name() /
         "tree";
}

TEST(GlobalArrays, ComputeWhatWholeOnesDo) {
  const auto step = [](Array u) {
    return sin(roll(u, 1, {.axis = 0})) * roll(u, -2, {.axis = 1}) - mean(u);
  };
  const auto loss = [&](Array u) {
    return sum(square(fori_loop(0, 3, [&](Array, Array v) { return step(v); }, u)));
  };
  const Array plain = sample({13, 5});
  for (const Sharding& sharding : {on_line({"x"}), on_grid({"x", "y"}), on_grid({"y", "x"})}) {
    const Array x = device_put(plain, sharding);
    const auto [value, slope] = jit(value_and_grad(loss))(x);
    EXPECT_TRUE(is_close(value, loss(plain), {1e-4, 1e-5}));
    EXPECT_EQ(slope.sharding(), sharding);
    EXPECT_TRUE(is_close(gathered(slope), grad(loss)(plain), {1e-4, 1e-5}));
    EXPECT_TRUE(is_close(gathered(step(x)), step(plain)));
  }
}

TEST(GlobalArrays, AreMadeOfPartsOfAnyLength) {
  const int p = process_index(), count = process_count();
  const std::vector<std::function<int(int)>> all_starts = {
      [](int i) { return 4 * i; }, [](int i) { return 5 * i; }, [](int i) { return i * i; },
      [&](int i) { return std::min(6 * i, 6 * count - 1); }, [](int i) { return i < 2 ? 0 : 3; }};
  for (const auto& start : all_starts) {
    const Array all = sample({start(count), 3});
    for (const Sharding& sharding : {on_line({"x"}), on_grid({"x", "y"})}) {
      const Array x = from_local(all[slice(start(p), start(p + 1))], sharding);
      EXPECT_EQ(x.sharding(), sharding);
      EXPECT_TRUE(equals(gathered(x), all));
      EXPECT_TRUE(equals(gathered(from_local(x.local_part(), sharding)), all));
    }
  }
  EXPECT_TRUE(
      equals(device_put(arange(4 * count), on_line({"x"})).local_part(), arange(4 * p, 4 * p + 4)));
}

TEST(GlobalArrays, ThatAreWholeNeedNoOtherProcess) {
  const Array total = sum(device_put(ones({7}), on_line({"x"})));
  if (process_index() == 0) EXPECT_EQ((2 * total).item<int>(), 14);
}

TEST(GlobalArrays, MistakesAreErrorsInEveryProcess) {
  const Array x = device_put(ones({12, 2}), on_line({"x"}));
  EXPECT_ERROR(x.to_vector<float>(), "has only a part");
  EXPECT_TRUE(throws([&] { (void)format_as(x); }, "has only a part"));
  EXPECT_ERROR(x + device_put(ones({12, 2}), on_grid({"x"})), "across processes");
  EXPECT_ERROR(from_local(ones({2, 1 + process_index()}), on_line({"x"})), "do not fit together");
  EXPECT_ERROR(from_local(ones({2}, process_index() == 0 ? f32 : f64), on_line({"x"})),
               "do not fit");
  EXPECT_ERROR(from_local(full({2}, process_index()), on_line({})), "give different elements");
  EXPECT_ERROR(x[x > 0], "has only a part");
  EXPECT_TRUE(equals(from_local(arange(3), on_grid({"y"})), arange(3)));
  EXPECT_EQ(sum(x).item<int>(), 24);
}

TEST(GlobalArrays, AreSavedInBlocksAndLoadOnAnyMesh) {
  const std::string path = shared_file();
  const Arrays plain = {sample({301, 1001}), sample({5}) > 0.5, array(7)};
  const Arrays split = {device_put(plain[0], on_grid({"y", "x"})),
                        device_put(plain[1], on_grid({"x"})), plain[2]};
  const Arrays like = {device_put(zeros_like(plain[0]), on_line({"x"})),
                       device_put(!plain[1], on_line({})), array(0)};
  const std::int64_t before = runtime::allocated_bytes();
  io::save(path, split);
  const Arrays loaded = io::load(path, like);
  if (Device().platform() == "cpu")
    EXPECT_LT(runtime::allocated_bytes() - before, 0.7 * plain[0].type().bytes());

  EXPECT_EQ(loaded[0].sharding(), on_line({"x"}));
  EXPECT_TRUE(equals(gathered(loaded[0]), plain[0]));
  EXPECT_TRUE(equals(loaded[1], plain[1]));
  const Arrays whole = io::load(path, plain);
  for (std::size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(equals(whole[i], plain[i]));
}

TEST(GlobalArrays, ASaveThatFailsDoesInAllProcessesAndKeepsTheOldFile) {
  const std::string path = shared_file(), own = std::to_string(process_index());
  const Array x = device_put(arange(9), on_line({"x"}));
  io::save_npy(path, x);
  EXPECT_ERROR(io::save_npy(path + own, -x), "must give the same path");
  EXPECT_ERROR(io::save_npy(path + "/nowhere", -x), "cannot write");
  EXPECT_ERROR(io::save_npy(process_index() == 0 ? path : "/nowhere/tree", -x), "must share");
  barrier();
  EXPECT_TRUE(equals(io::load_npy(path), arange(9)));
  const std::filesystem::directory_iterator files(std::filesystem::path(path).parent_path());
  EXPECT_EQ(std::distance(begin(files), end(files)), 1);
}

}  // namespace
}  // namespace weft::testing
