// Past a limit the refusal is an `Error` that needs little memory, and the next call works.
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <zlib.h>

#include "tests/hardening/memory.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

constexpr std::int64_t kGibibyte = 1024 * kMebibyte;

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

std::string npy(std::string_view shape) {
  const std::string header =
      fmt::format("{{'descr': '|u1', 'fortran_order': False, 'shape': ({}), }}\n", shape);
  return "\x93NUMPY" + little_endian(2, 2) + little_endian(header.size(), 4) + header;
}

std::string safetensors(const std::string& header) {
  return little_endian(header.size(), 8) + header;
}

/// The header of an IDX file of bytes with the shape [gibibytes, 2^30].
std::string idx(char gibibytes) { return {0, 0, 8, 2, 0, 0, 0, gibibytes, 0x40, 0, 0, 0}; }

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

class Limits : public ::testing::Test {
 protected:
  // The compiler and the threads take their memory before the cap.
  void SetUp() override {
    expect_weft_to_work();
    cap_.emplace(64 * kMebibyte);
  }

  void TearDown() override {
    expect_weft_to_work();
    std::filesystem::remove(file_);
  }

  /// A file that begins with `start`. The zeros up to `size` take no room on the disk.
  const std::filesystem::path& holding(std::string_view start, std::int64_t size = 0) {
    write_file(file_, start);
    if (size > 0) std::filesystem::resize_file(file_, size);
    return file_;
  }

  const std::filesystem::path& gzipped(std::string_view start, int mebibytes_of_zeros) {
    gzFile out = gzopen(file_.c_str(), "wb1");
    gzwrite(out, start.data(), start.size());
    const std::string zeros(kMebibyte, '\0');
    for (int i = 0; i < mebibytes_of_zeros; ++i) gzwrite(out, zeros.data(), zeros.size());
    gzclose(out);
    return file_;
  }

 private:
  static void expect_weft_to_work() {
    EXPECT_TRUE(equals(jit([](const Array& x) { return max(x + 1); })(arange(1 << 18)), 1 << 18));
  }

  const std::filesystem::path file_ = fresh_folder() / "input";
  std::optional<MemoryCap> cap_;
};

TEST_F(Limits, Rank) {
  EXPECT_EQ((ones(Dims::filled(64, 1)) + 1).ndim(), 64);
  EXPECT_ERROR(ones(Dims::filled(65, 1)), "65 axes, but the most is 64");
  EXPECT_ERROR(expand_dims(ones(Dims::filled(64, 1)), 0), "65 axes, but the most is 64");
  EXPECT_ERROR(io::load_npy(holding(npy(repeated("1,", 65)) + "x")), "the most is 64");
  EXPECT_ERROR(ir::parse("{ lambda x:u8[" + repeated("1,", 65) + "] . let in (x) }"), "most is 64");
}

TEST_F(Limits, ASizeThatOverflows) {
  const std::int64_t half = std::int64_t{1} << 32;
  const Array x = ones({2});
  EXPECT_ERROR(zeros({half, half}), "is too large");
  EXPECT_ERROR(zeros({0, half, half}), "is too large");
  EXPECT_ERROR(broadcast_to(x, {half, half, 2}), "is too large");
  EXPECT_ERROR(x.reshape({half, half, -1}), "");
  EXPECT_ERROR(tile(x, {half, half}), "is too large");
  EXPECT_ERROR(tile(x, {INT64_MAX}), "is too large");
  EXPECT_ERROR(repeat(x, INT64_MAX), "is too large");
  EXPECT_ERROR(pad(x, INT64_MAX), "is too large");
  EXPECT_ERROR(eye(half), "is too large");
  EXPECT_ERROR(arange(INT64_MIN, INT64_MAX, 1, i64), "too many elements");
  EXPECT_ERROR(random::normal(random::key(0), {half, half}), "is too large");
  EXPECT_ERROR(nn::one_hot(arange(4), INT64_MAX), "");
  EXPECT_ERROR(jit([&] { return outer(zeros({half}), zeros({half})); })(), "is too large");
}

TEST_F(Limits, AnAllocationThatFails) {
  const auto table = [](const Array& x) { return x[{slice(), newaxis}] + x; };
  const auto in_between = [&](const Array& x) { return sum(sort(table(x))); };
  const Array x = arange(1 << 15);
  EXPECT_ERROR(zeros({kGibibyte}), "out of memory");
  EXPECT_ERROR((x[{slice(), newaxis}] + x), "out of memory");
  EXPECT_ERROR(jit(table)(x), "out of memory");
  EXPECT_ERROR(jit(in_between)(x), "out of memory");
  EXPECT_ERROR(io::load_npy(holding(npy("1073741824,"), 2 * kGibibyte)), "out of memory");
  if (!kIsSanitized) EXPECT_ERROR(zeros({16 * kMebibyte}, u8).to_vector<double>(), "out of memory");
}

TEST_F(Limits, FreedArraysLeaveRoomForOthersAfterAFailure) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
  std::int64_t reached = 0;
  const auto hoard = [&] {
    for (std::vector<Array> arrays;; reached += 4 * kMebibyte) arrays.push_back(ones({kMebibyte}));
  };
  EXPECT_TRUE(throws(hoard, "out of memory"));
  EXPECT_NO_THROW(std::vector<char>(reached / 2));
  EXPECT_EQ(jit([](Array x) { return sum(tanh(x) + 1); })(zeros({1000})).item<int>(), 1000);
}

TEST(Memory, IsGivenBackOnRequest) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
  ones({16 * kMebibyte});
  const std::int64_t cached = memory_use().resident;
  release_memory();
  EXPECT_GT(cached - memory_use().resident, 60 * kMebibyte);
}

TEST(Memory, MeansOfIntegersDoNotKeepAllTheirBatches) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
  const auto brightness = jit([](Array pixels) { return mean(pixels / 255.); });
  brightness(full({500'000}, 0, u8));
  const std::int64_t before = memory_use().resident;
  std::vector<Array> history(400);
  for (Array& entry : history) entry = brightness(full({500'000}, 51, u8));
  EXPECT_LT(memory_use().resident - before, 48 * kMebibyte);
  EXPECT_NEAR(history.back().item<double>(), 0.2, 1e-6);
}

TEST_F(Limits, SizesThatLapackCannotCount) {
  const auto trace = [](auto f, const Shape& shape) { make_ir([&] { f(zeros(shape)); })(); };
  const auto eigh = [](Array a) { linalg::eigh(a); };
  const auto qr = [](Array a) { linalg::qr(a); };
  trace(eigh, {32'766, 32'766});
  EXPECT_TRUE(throws([&] { trace(eigh, {32'767, 32'767}); }, "at most 32766 rows"));
  EXPECT_TRUE(throws([&] { trace(qr, {2, 1 << 26}); }, "too large for LAPACK"));
}

TEST_F(Limits, Nesting) {
  std::function<Array(const Array&)> for_ever;
  for_ever = [&](const Array& x) { return cond(x > 0, for_ever, negative, x - 1); };
  EXPECT_TRUE(throws([&] { jit(for_ever)(3); }, "nested more than 256 deep"));
  const std::string deep = repeated("{ lambda . let = call ", 100'000);
  EXPECT_ERROR(ir::parse(deep), "nested more than 256 deep");
  EXPECT_ERROR(ir::parse("{ lambda . let = iota[shape=" + repeated("[", 100'000)), "expected");
  EXPECT_ERROR(io::load_npy(holding(npy(repeated("(", 100'000)))), "header");
  EXPECT_ERROR(io::load(holding(safetensors("{\"x\":" + repeated("[", 4'000'000)))), "header");
}

TEST_F(Limits, Devices) {
  EXPECT_ERROR(set_cpu_device_count(1025), "1024");
  EXPECT_ERROR(pmap([] { return Array(1); }, {.axis_size = INT32_MAX})(), "2147483647");
  EXPECT_TRUE(
      throws([] { ir::parse("{ lambda . let = pmap[size=65537] { lambda . let in () } in () }"); },
             "65536"));
}

TEST_F(Limits, TheSizeOfAHeader) {
  const std::string npy_start = "\x93NUMPY" + little_endian(2, 2) + little_endian(kGibibyte, 4);
  EXPECT_ERROR(io::load_npy(holding(npy_start, 2 * kGibibyte)), "1048576");
  EXPECT_ERROR(io::load(holding(little_endian(kGibibyte, 8) + "{\"", 2 * kGibibyte)), "100000000");
  EXPECT_ERROR(io::load(holding(little_endian(90'000'000, 8) + "{}")), "truncated");
}

TEST_F(Limits, AHeaderThatPromisesMoreThanItsFileHolds) {
  const std::string tensor =
      R"({"x":{"dtype":"U8","shape":[1073741824],"data_offsets":[0,1073741824]}})";
  EXPECT_ERROR(io::load_npy(holding(npy("1073741824,"), kGibibyte / 2)), "truncated");
  EXPECT_ERROR(io::load(holding(safetensors(tensor), kGibibyte / 2)), "truncated");
  EXPECT_ERROR(io::load_idx(holding(idx(1), kGibibyte / 2)), "truncated");
  EXPECT_ERROR(io::load_idx(gzipped(idx(1), 100)), "only 104857600 are left");
  const std::string text = "{ lambda . let x:u8[4000000000] = array[value=u8[4000000000]{1}]";
  EXPECT_ERROR(ir::parse(text), "4000000000");
}

TEST_F(Limits, TheInflatedSizeOfAGzipFile) {
  EXPECT_ERROR(io::load_idx(gzipped(idx(17), 100)), "may hold at most 17179869184");
}

}  // namespace
}  // namespace weft::testing
