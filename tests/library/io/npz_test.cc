// NumPy's archives. numpy/check.sh has NumPy read what Weft writes.
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "tests/hardening/memory.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using Named = std::map<std::string, Array>;

/// See fixtures/write.py.
fs::path fixture(std::string_view name) { return fs::path("tests/library/io/fixtures") / name; }

Array counting(DType dtype) { return array({{0, 1, 2}, {3, 4, 5}}).astype(dtype); }

class Npz : public ::testing::Test {
 protected:
  const fs::path& holding(std::string_view content) {
    write_file(file, content);
    return file;
  }

  /// A compressed archive with one array, whose directory claims that it inflates to this size.
  const fs::path& claiming(std::int64_t bytes, const Array& content) {
    io::save_npz(file, content, {.compressed = true});
    std::string archive = read_file(file);
    const std::string name = "arr_0.npy";
    std::memcpy(&archive[archive.rfind(name) + name.size() + 4], &bytes, sizeof bytes);
    return holding(archive);
  }

  const fs::path folder = fresh_folder();
  const fs::path file = folder / "data.npz";
};

TEST_F(Npz, ReadsWhatNumpyWrites) {
  EXPECT_TRUE(equals(io::load_npz(fixture("archive.npz")).at("arr_0"), counting(i64)));
  const Named arrays = io::load_npz(fixture("compressed.npz"));
  EXPECT_EQ(arrays.size(), 13);
  for (const auto& [name, x] : arrays) {
    EXPECT_EQ(format_as(x.dtype()), name);
    EXPECT_TRUE(equals(x, counting(x.dtype()))) << name;
  }
}

TEST_F(Npz, ReadsWhatZipProgramsWrite) {
  for (const char* name : {"zipped.npz", "zip64.npz"}) {
    const Named arrays = io::load_npz(fixture(name));
    EXPECT_EQ(arrays.size(), 2);
    EXPECT_TRUE(equals(arrays.at("layer/größe"), counting(f32)));
    EXPECT_TRUE(equals(arrays.at("fortran"), arange(24, i16).reshape({2, 3, 4})));
  }
}

TEST_F(Npz, ATreeIsSavedUnderItsPaths) {
  struct Model {
    std::vector<Array> layers;
    Array empty, step;
    int width;
  };
  const Array noise = random::normal(random::key(0), {200'000});
  for (const bool compressed : {false, true}) {
    io::save_npz(file, Model{{counting(c64), noise}, zeros({0, 3}), full({}, 7, u8), 3},
                 {.compressed = compressed});
    const Named arrays = io::load_npz(file);
    EXPECT_EQ(arrays.size(), 4);
    EXPECT_TRUE(equals(arrays.at("layers.0"), counting(c64)));
    EXPECT_TRUE(equals(arrays.at("layers.1"), noise));
    EXPECT_TRUE(equals(arrays.at("empty"), zeros({0, 3})));
    EXPECT_TRUE(equals(arrays.at("step"), full({}, 7, u8)));
    EXPECT_EQ(fs::file_size(file) < 800'000, compressed);
  }
  io::save_npz(file, Named());
  EXPECT_TRUE(io::load_npz(file).empty());
}

TEST_F(Npz, ALargeArrayOfZerosIsCountedAndThenRead) {
  io::save_npz(file, zeros({65 * kMebibyte}, u8), {.compressed = true});
  EXPECT_LT(fs::file_size(file), kMebibyte);
  EXPECT_EQ(io::load_npz(file).at("arr_0").size(), 65 * kMebibyte);
}

TEST_F(Npz, IsWrittenToAPipeButNotReadFromOne) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  io::save_npz(fmt::format("/dev/fd/{}", ends[1]), counting(f32), {.compressed = true});
  const std::string source = fmt::format("/dev/fd/{}", ends[0]);
  EXPECT_ERROR(io::load_npz(source), "cannot come from a pipe");
  std::string bytes(4096, '\0');
  bytes.resize(read(ends[0], bytes.data(), bytes.size()));
  EXPECT_TRUE(equals(io::load_npz(holding(bytes)).at("arr_0"), counting(f32)));
  close(ends[0]);
  close(ends[1]);
}

TEST_F(Npz, NoChangedByteGivesOtherArrays) {
  for (const bool compressed : {false, true}) {
    io::save_npz(file, Named{{"a", counting(i16)}, {"b", counting(u8)}}, {compressed});
    const std::string whole = read_file(file);
    for (std::size_t i = 0; i < whole.size(); ++i) {
      std::string changed = whole;
      changed[i] ^= 0x41;
      Named arrays;
      if (throws([&] { arrays = io::load_npz(holding(changed)); }, "data.npz: ")) continue;
      ASSERT_EQ(arrays.size(), 2) << i;
      EXPECT_TRUE(equals(arrays.at("a"), counting(i16))) << i;
      EXPECT_TRUE(equals(arrays.at("b"), counting(u8))) << i;
    }
  }
}

TEST_F(Npz, RefusesDamageAndOtherFormats) {
  const std::string whole = read_file(fixture("archive.npz"));
  for (std::size_t size = 2; size < whole.size(); ++size) {
    EXPECT_ERROR(io::load_npz(holding(whole.substr(0, size))), "data.npz: the file is truncated");
  }
  EXPECT_ERROR(io::load_npz(holding("")), "the file is empty");
  EXPECT_ERROR(io::load_npz(fixture("f32.npy")), "use load_npy");
  EXPECT_ERROR(io::load(fixture("archive.npz")), "use load_npz");
  EXPECT_ERROR(io::load_npz(fixture("bzip2.npz")), "compressed with method 12");
  std::string changed = whole;
  changed[whole.find("PK\1\2") - 1] ^= 1;
  EXPECT_ERROR(io::load_npz(holding(changed)), R"("arr_0.npy": the file is damaged: it fails its)");
}

TEST_F(Npz, APromiseOfTooMuchAllocatesNothing) {
  EXPECT_ERROR(io::load_npz(claiming(std::int64_t{17} << 30, 1)), "at most 17179869184 bytes");
  const MemoryCap cap(64 * kMebibyte);
  EXPECT_ERROR(io::load_npz(fixture("promise.npz")), "needs 1073741824 bytes, but only 3 are left");
}

TEST_F(Npz, TreesThatCannotBeStoredAreRefused) {
  const std::map<std::string, Named> clash = {{"a", {{"b.c", 1}}}, {"a.b", {{"c", 2}}}};
  EXPECT_ERROR(io::save_npz(file, clash), "two arrays of the tree are named \"a.b.c\"");
  EXPECT_ERROR(io::save_npz(file, Named{{"\xff", 1}}), "not valid UTF-8");
  EXPECT_ERROR(io::save_npz(file, Named{{std::string(70'000, 'x'), 1}}), "the most is 65535");
  EXPECT_ERROR(io::save_npz(file, Named{{"x", Array()}}), "\"x\" has no value");
  const std::vector<Array> too_much(17 << 10, zeros({kMebibyte}, u8));
  EXPECT_ERROR(io::save_npz(file, too_much, {.compressed = true}), "without compression");
  EXPECT_TRUE(fs::is_empty(folder));
}

}  // namespace
}  // namespace weft::testing
