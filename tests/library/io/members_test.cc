// A save keeps the whole tree, and who may use the file.
#include <bit>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstring>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <queue>
#include <random>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>

#include <fmt/format.h>
#include <grp.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

template <class T>
struct With {
  Array w = ones({2});
  T x = {};
};

struct Checkpoint {
  Array weights;
  int step = 0;
  double best_loss = 0;
  std::string phase = {};
};

class SavedMembers : public ::testing::Test {
 protected:
  /// Saves a member, and loads it into one that may have another type.
  template <class Saved, class Loaded = Saved>
  Loaded reloaded(const Saved& value, const Loaded& like = {}) {
    io::save(file, With<Saved>{.x = value});
    return io::load(file, With<Loaded>{.x = like}).x;
  }

  template <class T>
  void expect_kept(const T& value, Location location = Location::current()) {
    EXPECT_TRUE(reloaded(value) == value) << "line " << location.line();
  }

  /// Writes a file with no arrays, whose metadata is this JSON.
  const fs::path& holding(std::string_view json) {
    const std::string header = fmt::format(R"({{"__metadata__":{{"weft":{:?}}}}})", json);
    const auto size = std::bit_cast<std::array<char, 8>>(header.size());
    write_file(file, std::string(size.begin(), size.end()) + header);
    return file;
  }

  const fs::path folder = fresh_folder();
  const fs::path file = folder / "data.bin";
};

TEST_F(SavedMembers, ACheckpointComesBackWhole) {
  io::save(file, Checkpoint{ones({2}), 1200, 0.25, "warm"});
  const Checkpoint again = io::load(file, Checkpoint{zeros({2})});
  EXPECT_TRUE(equals(again.weights, ones({2})));
  EXPECT_EQ(std::tie(again.step, again.best_loss, again.phase), std::tuple(1200, 0.25, "warm"));
  EXPECT_EQ(io::load(file).size(), 1);
}

TEST_F(SavedMembers, AreAStringInTheMetadata) {
  io::save(file, std::map<std::string, int>{{"a", 1}});
  EXPECT_EQ(
      read_file(file).substr(8),
      R"({"__metadata__":{"weft":"{\"format\":2,\"layout\":{},\"members\":{\"\":[[\"a\",1]]}}"}} )");
}

enum class Phase : std::int8_t { kWarm, kCold = -3 };

TEST_F(SavedMembers, IntegersAreExact) {
  expect_kept(std::tuple(INT64_MIN, INT64_MAX, UINT64_MAX, '\xff', U'€', true, std::byte{200}));
  expect_kept(Phase::kCold);
  expect_kept((__int128{5} << 100) + 3);
}

template <class T>
std::vector<T> awkward_floats() {
  using Limits = std::numeric_limits<T>;
  return {T(1) / 3,
          -T(0),
          Limits::max(),
          Limits::denorm_min(),
          Limits::infinity(),
          -Limits::infinity(),
          Limits::quiet_NaN(),
          -T(std::nan("0x7000000000"))};
}

TEST_F(SavedMembers, FloatsKeepTheirBits) {
  const auto expect_bits_kept = [&](const auto& values, std::size_t bytes) {
    const auto again = reloaded(values);
    ASSERT_EQ(again.size(), values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      EXPECT_EQ(std::memcmp(&again[i], &values[i], bytes), 0) << values[i];
    }
  };
  expect_bits_kept(awkward_floats<float>(), 4);
  expect_bits_kept(awkward_floats<double>(), 8);
  expect_bits_kept(awkward_floats<long double>(), 10);
}

TEST_F(SavedMembers, StringsKeepTheirBytes) {
  expect_kept(std::vector{""s, "é \"\\\n"s, "a\0b"s, "\xff\xfe\0"s});
  expect_kept(u"wide \xd800"s);
  expect_kept(std::string_view("a view"));
  EXPECT_STREQ(reloaded<const char*>("a pointer"), "a pointer");
  EXPECT_EQ((reloaded<const char*, const char*>(nullptr, "old")), nullptr);
}

struct Epoch {
  int number;
  std::vector<float> losses;
  bool operator==(const Epoch&) const = default;
};

TEST_F(SavedMembers, ContainersTakeTheirSizesFromTheFile) {
  expect_kept(std::deque<Epoch>{{1, {0.1f, 0.2f}}, {2, {}}});
  expect_kept(std::unordered_map<std::string, std::set<int>>{{"a.b", {1, 2}}, {"\xff", {}}});
  expect_kept(std::multimap<double, bool>{{0.5, true}, {0.5, false}});
  expect_kept(std::optional<std::optional<int>>(std::in_place));
  expect_kept(std::variant<std::monostate, int, std::string>("text"));
  expect_kept(std::array<std::vector<bool>, 2>{{{true, false}, {}}});
  EXPECT_TRUE(reloaded(std::vector<int>(), std::vector{1, 2}).empty());
  EXPECT_FALSE(reloaded(std::optional<int>(), std::optional(1)).has_value());
  const std::vector numbers{3, 9, 4};
  EXPECT_EQ(reloaded(std::priority_queue<int>(numbers.begin(), numbers.end())).top(), 9);
}

TEST_F(SavedMembers, OtherValuesComeBackToo) {
  expect_kept(Static<float>(1e-5f));
  expect_kept(Shape{2, 3});
  expect_kept(std::complex(0.1, -2.0));
  expect_kept(std::chrono::milliseconds(1500));
  expect_kept(fs::path("runs/7"));
  std::mt19937 engine;
  engine.discard(9999);
  EXPECT_EQ(reloaded(engine)(), 4123659995U);  // The standard gives the 10,000th number.
}

TEST_F(SavedMembers, MayLieAmongArrays) {
  using Layers = std::vector<std::shared_ptr<With<int>>>;
  const auto layers = [](int first, int second) {
    return Layers{std::make_shared<With<int>>(array(first), first),
                  std::make_shared<With<int>>(array(second), second)};
  };
  const Layers again = reloaded(layers(1, 2), layers(0, 0));
  EXPECT_TRUE(equals(again[1]->w, array(2)));
  EXPECT_EQ(std::pair(again[0]->x, again[1]->x), std::pair(1, 2));

  const int step = 7;
  io::save(file, std::tie(again[0]->w, step));
  EXPECT_EQ(io::load(file, std::pair(Array(), 0)).second, 7);
}

TEST_F(SavedMembers, ContainersOfEmptyThingsKeepTheirSizes) {
  using Ticks = std::vector<std::monostate>;
  expect_kept(std::tuple(std::pair(Ticks(2), Ticks(3)), 7));
}

TEST_F(SavedMembers, CodeComesFromLike) {
  using Function = Array (*)(Operand);
  EXPECT_EQ((reloaded<Function, Function>(negative, square)), &square);
}

TEST_F(SavedMembers, AValueThatDoesNotFitIsRefused) {
  const auto refused = [&](const auto& value, const auto& like, std::string_view text) {
    return throws([&] { reloaded(value, like); }, text);
  };
  EXPECT_TRUE(
      refused(300, std::uint8_t{},
              "data.bin: \"x\" has 300 in the file, where the tree has an integer from 0 to 255"));
  EXPECT_TRUE(refused(-1, 0U, "an integer from 0"));
  EXPECT_TRUE(refused(0.5, 0, "an integer"));
  EXPECT_TRUE(refused(0.1, 0.f, "would round it"));
  EXPECT_TRUE(refused("7"s, 0.0, "a floating-point number"));
  EXPECT_TRUE(refused(std::vector{1, 2}, std::array<int, 3>(), "3 value(s)"));
  EXPECT_TRUE(refused(std::vector{1, 1}, std::set<int>(), "keys that do not repeat"));
  EXPECT_TRUE(refused("short"s, std::mt19937(), "5 bytes"));
  EXPECT_EQ(reloaded(7, 0.0), 7.0);
}

TEST_F(SavedMembers, AnotherLayoutAroundTheSameArraysIsRefused) {
  using Either = std::variant<Array, Array>;
  const Either left(std::in_place_index<0>, 1), right(std::in_place_index<1>, 1);
  EXPECT_TRUE(throws([&] { reloaded(left, right); }, "\"x\" has another size, key, alternative"));
  using Keyed = std::map<double, Array>;
  EXPECT_TRUE(throws([&] { reloaded(Keyed{{0.5, 1}}, Keyed{{1.5, 1}}); }, "has another size, key"));
}

TEST_F(SavedMembers, AStructMayGainOrLoseMembersButNotRenameThem) {
  struct Old {
    int step;
  };
  struct Grown {
    int epoch, step;
  };
  struct Renamed {
    int steps;
  };
  const Grown grown = reloaded(Old{5}, Grown{1, 0});
  EXPECT_EQ(std::pair(grown.epoch, grown.step), std::pair(1, 5));
  EXPECT_EQ(reloaded(grown, Old{}).step, 5);
  EXPECT_TRUE(
      throws([&] { reloaded(Old{5}, Renamed{}); }, R"(no member "x.steps", but it has "x.step")"));
}

TEST_F(SavedMembers, DamageIsRefused) {
  EXPECT_EQ(io::load(holding(R"({"format":2,"members":{"":5},"layout":{}})"), 0), 5);
  for (const char* json : {"", "[]", "{", R"({"format":2})", R"({"format":2,"members":1})"}) {
    EXPECT_ERROR(io::load(holding(json), 0), "the header is damaged");
  }
  EXPECT_ERROR(io::load(holding(R"({"format":3})"), 0), "needs a newer Weft");
  EXPECT_ERROR(io::load(holding(std::string(999, '[')), 0), "nested more than 256");
  EXPECT_TRUE(io::load(file).empty());
}

TEST_F(SavedMembers, WhatCouldNotBeLoadedIsNotSaved) {
  struct Nest {
    std::vector<Nest> inner;
  };
  Nest nest;
  for (int i = 0; i < 200; ++i) nest = Nest{{nest}};
  EXPECT_ERROR(io::save(file, nest), "nested more than 256");
  EXPECT_TRUE(fs::is_empty(folder));
}

// The fixtures are from release 1's `io::save`, built with each compiler.
TEST_F(SavedMembers, FilesOfFormat1StillOpen) {
  struct Normal {
    Array größe, θ1, μ;  // NOLINT(readability-identifier-naming)
    int step;
  };
#ifdef __clang__
  const char* name = "tests/library/io/fixtures/release_1_clang.safetensors";
#else
  const char* name = "tests/library/io/fixtures/release_1_gcc.safetensors";
#endif
  const Normal normal = io::load(name, Normal{{}, {}, {}, 9});
  EXPECT_TRUE(equals(stack(tree_leaves(normal)), array({1.f, 2.f, 3.f})));
  EXPECT_EQ(normal.step, 9);
  io::save(file, normal);
  EXPECT_TRUE(equals(io::load(file).at("μ"), array(3.f)));
}

class ReplacedFile : public SavedMembers {
 protected:
  void SetUp() override { io::save_npy(file, arange(2)); }

  std::tuple<uid_t, gid_t, mode_t> access() const {
    struct stat status{};
    EXPECT_EQ(stat(file.c_str(), &status), 0);
    return {status.st_uid, status.st_gid, status.st_mode & ALLPERMS};
  }
};

TEST_F(ReplacedFile, KeepsItsOwner) {
  if (chown(file.c_str(), 1234, 2345) != 0) GTEST_SKIP() << "only root gives files away";
  ASSERT_EQ(chmod(file.c_str(), 0640), 0);
  io::save(file, arange(3));
  EXPECT_EQ(access(), std::tuple(1234U, 2345U, 0640U));
}

TEST_F(ReplacedFile, KeepsItsGroupIfTheOwnerCannotBeKept) {
  if (chown(file.c_str(), 1234, 2345) != 0) GTEST_SKIP() << "only root gives files away";
  ASSERT_EQ(chmod(file.c_str(), 0660), 0);
  fs::permissions(folder, fs::perms::all);
  const auto save_as_colleague = [&] {
    const gid_t team = 2345;
    const Array x = arange(3);
    if (chdir(folder.c_str()) || setgroups(1, &team) || setgid(77) || setuid(77)) _exit(1);
    io::save_npy(file.filename(), x);
    _exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(save_as_colleague(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(access(), std::tuple(77U, 2345U, 0660U));
}

TEST_F(ReplacedFile, KeepsItsExtendedAttributes) {
  if (setxattr(file.c_str(), "user.run", "7", 1, 0) != 0) GTEST_SKIP() << "the disk has none";
  io::save_npy(file, arange(3));
  char value = 0;
  EXPECT_EQ(getxattr(file.c_str(), "user.run", &value, 1), 1);
  EXPECT_EQ(value, '7');
}

}  // namespace
}  // namespace weft::testing
