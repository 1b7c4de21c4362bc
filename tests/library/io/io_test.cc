#include <csignal>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

constexpr DType kAllDTypes[] = {bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};

/// A file that numpy or safetensors wrote. See fixtures/write.py.
fs::path fixture(std::string_view name) { return fs::path("tests/library/io/fixtures") / name; }

Array counting(DType dtype) { return array({{0, 1, 2}, {3, 4, 5}}).astype(dtype); }

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

std::string npy_with_header(const std::string& header, std::string_view hex) {
  return "\x93NUMPY" + from_hex(fmt::format("0100{:02x}00", header.size())) + header +
         from_hex(hex);
}

std::string npy(std::string_view descr, bool fortran, std::string_view shape,
                std::string_view hex) {
  return npy_with_header(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                     descr, fortran ? "True" : "False", shape),
                         hex);
}

std::string safetensors(const std::string& header, std::string_view hex) {
  return from_hex(fmt::format("{:02x}00000000000000", header.size())) + header + from_hex(hex);
}

/// A file with one array, named x.
std::string tensor(const char* dtype, const char* shape, const char* offsets, const char* hex) {
  return safetensors(fmt::format(R"({{"x":{{"dtype":"{}","shape":{},"data_offsets":{}}}}})", dtype,
                                 shape, offsets),
                     hex);
}

struct Layer {
  Array w, b;
};
struct Model {
  std::vector<Layer> layers;
  Array step;
  int width = 3;
};

Model model() {
  return {{{counting(f32), array({0.5F, 1.5F, 2.5F})}, {zeros({3, 0}), array({0.1})}},
          full({}, 7, i32)};
}

class Io : public ::testing::Test {
 protected:
  const fs::path& holding(std::string_view content) {
    write_file(file, content);
    return file;
  }

  std::string gzipped(std::string_view content) {
    gzFile out = gzopen(file.c_str(), "wb");
    gzwrite(out, content.data(), content.size());
    gzclose(out);
    return read_file(file);
  }

  /// Every proper prefix of a valid file must be refused, by name.
  template <class Load>
  void expect_every_truncation_refused(const std::string& whole, const Load& load) {
    EXPECT_TRUE(throws([&] { load(holding("")); }, "data.bin: the file is empty"));
    for (std::size_t size = 2; size < whole.size(); ++size) {
      EXPECT_TRUE(
          throws([&] { load(holding(whole.substr(0, size))); }, "data.bin: the file is truncated"))
          << size << " bytes";
    }
  }

  const fs::path folder = fresh_folder();
  const fs::path file = folder / "data.bin";
};

// IDX

TEST_F(Io, IdxHasSixElementTypesGzippedOrNot) {
  const std::pair<const char*, Array> cases[] = {
      {"000008020000000100000002ff01", array({255, 1}).astype(u8).reshape({1, 2})},
      {"0000090100000002ff01", array({-1, 1}).astype(i8)},
      {"00000b0100000002fffe0102", array({-2, 258}).astype(i16)},
      {"00000c010000000100010203", array({66051})},
      {"00000d01000000013fc00000", array({1.5F})},
      {"00000e003fb999999999999a", full({}, 0.1, f64)},
      {"000008020000000000000003", zeros({0, 3}, u8)}};
  for (const auto& [hex, expected] : cases) {
    EXPECT_TRUE(equals(io::load_idx(holding(from_hex(hex))), expected)) << hex;
    EXPECT_TRUE(equals(io::load_idx(holding(gzipped(from_hex(hex)))), expected)) << hex;
  }
}

TEST_F(Io, IdxReadsALongGzipStreamOfSeveralMembers) {
  std::vector<std::uint8_t> bytes(0x280001);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i % 251;
  const std::string header = gzipped(from_hex("0000080100280001"));
  const std::string data = gzipped(std::string(bytes.begin(), bytes.end()));
  EXPECT_TRUE(io::load_idx(holding(header + data)).to_vector<std::uint8_t>() == bytes);
}

TEST_F(Io, IdxRefusesDamage) {
  const std::string whole = from_hex("00000b0100000002fffe0102");
  const auto load = [](const fs::path& path) { io::load_idx(path); };
  expect_every_truncation_refused(whole, load);
  expect_every_truncation_refused(gzipped(whole), load);
  EXPECT_ERROR(io::load_idx(holding(whole + "x")), "more data than its header describes");
  EXPECT_ERROR(io::load_idx(holding(from_hex("00000701"))), "not an IDX file");
  EXPECT_ERROR(io::load_idx(holding("<!DOCTYPE html>")), "a web page");
  EXPECT_ERROR(io::load_idx(fixture("f32.npy")), "use load_npy");
  std::string wrong_checksum = gzipped(whole);
  wrong_checksum[wrong_checksum.size() - 6] ^= 1;
  EXPECT_ERROR(io::load_idx(holding(wrong_checksum)), "fails its checksum");
}

// .npy

TEST_F(Io, NpyRoundTrip) {
  const auto round_trip = [&](const Array& x) {
    io::save_npy(file, x);
    return io::load_npy(file);
  };
  const Array x = array({{1, 2, 3}, {4, 5, 6}}), row = array({1, 2});
  const auto transposed = [](const Array& a) { return a.T(); };
  const auto repeated = [](const Array& a) { return broadcast_to(a, {2, 2}); };
  for (const Array& result : {transposed(x), jit(transposed)(x)}) {
    EXPECT_TRUE(equals(round_trip(result), array({{1, 4}, {2, 5}, {3, 6}})));
  }
  for (const Array& result : {repeated(row), jit(repeated)(row)}) {
    EXPECT_TRUE(equals(round_trip(result), array({{1, 2}, {1, 2}})));
  }
  EXPECT_TRUE(equals(round_trip(3.F), full({}, 3, f32)));
  EXPECT_TRUE(equals(round_trip(ones({0, 3})), zeros({0, 3})));
}

TEST_F(Io, NpyRead) {
  EXPECT_TRUE(equals(io::load_npy(holding(npy("<i2", true, "(2, 3)", "010002000300040005000600"))),
                     array({{1, 3, 5}, {2, 4, 6}}).astype(i16)));
  EXPECT_TRUE(
      equals(io::load_npy(holding(npy("<f8", false, "(1,)", "9a9999999999b93f"))), array({0.1})));
  holding(npy("<i2", false, "(3,)", "01000200"));
  EXPECT_ERROR(io::load_npy(file), "(i16[3]) needs 6 bytes, but only 4 are left");
}

TEST_F(Io, NpyHasTheBytesThatNumpyWrites) {
  std::map<std::string, Array> cases = {
      {"scalar", full({}, 3, f32)}, {"vector", arange(3)}, {"empty", zeros({0, 3})}};
  for (const DType dtype : kAllDTypes) cases[fmt::format("{}", dtype)] = counting(dtype);
  for (const auto& [name, value] : cases) {
    EXPECT_TRUE(equals(io::load_npy(fixture(name + ".npy")), value)) << name;
    io::save_npy(file, value);
    EXPECT_EQ(read_file(file), read_file(fixture(name + ".npy"))) << name;
  }
}

TEST_F(Io, NpyReadsEveryVersionByteOrderAndLayout) {
  EXPECT_TRUE(equals(io::load_npy(fixture("version2.npy")), counting(f32)));
  EXPECT_TRUE(equals(io::load_npy(fixture("version3.npy")), counting(f32)));
  EXPECT_TRUE(equals(io::load_npy(fixture("big_endian.npy")), counting(f64)));
  EXPECT_TRUE(equals(io::load_npy(fixture("fortran.npy")), arange(24, i16).reshape({2, 3, 4})));
}

TEST_F(Io, NpyReadsHeadersOfOtherWriters) {
  holding(npy_with_header(R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})", "0102"));
  EXPECT_TRUE(equals(io::load_npy(file), array({1, 2}).astype(u8).reshape({1, 2})));
  holding(npy("|b1", false, "(3,)", "0002ff"));
  EXPECT_EQ(io::load_npy(file).astype(i32).to_vector<int>(), (std::vector{0, 1, 1}));
}

TEST_F(Io, NpyReadsComplexNumbersInEitherByteOrder) {
  EXPECT_TRUE(equals(io::load_npy(fixture("complex.npy")), counting(c64)));
  EXPECT_TRUE(equals(io::load_npy(holding(npy(">c8", false, "()", "3f80000040000000"))),
                     to_complex(array(1.F), 2)));
}

TEST_F(Io, NpyRefusesDamageAndOtherFormats) {
  expect_every_truncation_refused(read_file(fixture("f32.npy")),
                                  [](const fs::path& path) { io::load_npy(path); });
  EXPECT_ERROR(io::load_npy(holding(npy("<c32", false, "()", ""))), "no dtype for NumPy's \"<c32");
  EXPECT_ERROR(io::load_npy(fixture("fields.npy")), "fields.npy: the array has named fields");
  EXPECT_ERROR(io::load_npy(fixture("archive.npz")), "a zip archive");
  EXPECT_ERROR(io::load_npy(holding("1,2,3\n4,5,6\n")), "not a .npy file: it begins with \"1,2");
  EXPECT_ERROR(io::load_npy(holding("\x93NUMPY\x04\x01")), "version 4");
  EXPECT_ERROR(io::load_npy(holding(npy("|O", false, "(1,)", "00"))), "no dtype");
  EXPECT_ERROR(io::load_npy(holding(npy("<f4", false, "(-1,)", ""))), "no array can be f32[-1]");
  EXPECT_ERROR(io::load_npy(holding(npy("<f4", false, "(2 3)", ""))), "expected )");
  EXPECT_ERROR(io::load_npy(holding(npy_with_header("{'descr': '<f4'}", ""))), "lacks");
  EXPECT_ERROR(io::load_npy(holding(npy_with_header("{'descr", ""))), "expected a string");
}

TEST_F(Io, FilesThatWereCopiedAsTextAreRefused) {
  const auto with_crlf = [&](const char* name) {
    std::string text;
    for (const char byte : read_file(fixture(name))) {
      text += byte == '\n' ? std::string("\r\n") : std::string(1, byte);
    }
    return holding(text);
  };
  EXPECT_ERROR(io::load_npy(with_crlf("f32.npy")), "its line ends were converted");
  EXPECT_ERROR(io::load_npy(with_crlf("version3.npy")), "its line ends were converted");
}

// Safetensors

TEST_F(Io, SafetensorsReadsWhatPythonWrites) {
  const std::map<std::string, Array> arrays = io::load(fixture("dtypes.safetensors"));
  EXPECT_EQ(arrays.size(), std::size(kAllDTypes));
  for (const DType dtype : kAllDTypes) {
    EXPECT_TRUE(equals(arrays.at(fmt::format("{}", dtype)), counting(dtype)));
  }
  Model like = tree_map([](const Array& leaf) { return zeros_like(leaf); }, model());
  like.width = 9;
  const Model loaded = io::load(fixture("model.safetensors"), like);
  EXPECT_EQ(loaded.width, 9);
  const std::vector<Array> actual = tree_leaves(loaded), expected = tree_leaves(model());
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(equals(actual.at(i), expected[i]));
}

TEST_F(Io, SafetensorsAreWrittenAlignedUnderFieldNames) {
  io::save(file, Layer{array({true}), array({1.5F})});
  EXPECT_EQ(read_file(file),
            safetensors(R"({"b":{"data_offsets":[0,4],"dtype":"F32","shape":[1]},)"
                        R"("w":{"data_offsets":[4,5],"dtype":"BOOL","shape":[1]}}    )",
                        "0000c03f01"));
}

TEST_F(Io, SafetensorsRoundTrip) {
  std::map<std::string, Array> tree = {{"\"é\"\n", zeros({0, 2})}, {"scalar", full({}, 2, f64)}};
  for (const DType dtype : kAllDTypes) tree[fmt::format("{}", dtype)] = counting(dtype);
  io::save(file, tree);
  for (const auto& [name, value] : io::load(file, tree)) EXPECT_TRUE(equals(value, tree.at(name)));
  io::save(file, counting(f32));
  EXPECT_TRUE(equals(io::load(file, Array()), counting(f32)));
  io::save(file, std::vector<Array>());
  EXPECT_TRUE(io::load(file).empty());
}

TEST_F(Io, AWeakLeafAcceptsAnyDType) {
  io::save(file, Layer{2.5, full({}, 2.5, f32)});
  const Layer loaded = io::load(file, Layer{0.0, 0.0});
  EXPECT_TRUE(loaded.w.is_weak());
  EXPECT_FALSE(loaded.b.is_weak());
  EXPECT_TRUE(equals(loaded.b, full({}, 2.5, f32)));
}

TEST_F(Io, SafetensorsOfAnotherTreeAreRefused) {
  io::save(file, model());
  Model other = model();
  other.layers[0].w = zeros({3, 2});
  EXPECT_ERROR(io::load(file, other), "data.bin: \"layers.0.w\" is f32[2,3] in the file but f32[3");
  other.layers[0].w = counting(f64);
  EXPECT_ERROR(io::load(file, other), "but f64[2,3] in the tree");
  other = model();
  other.layers.emplace_back();
  EXPECT_ERROR(io::load(file, other), "the file has no array \"layers.2.b\"");
  other.layers.resize(1);
  EXPECT_ERROR(io::load(file, other), "no place for the array \"layers.1.");
}

TEST_F(Io, SafetensorsRefuseDamageAndOtherFormats) {
  expect_every_truncation_refused(read_file(fixture("model.safetensors")),
                                  [](const fs::path& path) { io::load(path); });
  EXPECT_ERROR(io::load(fixture("f32.npy")), "use load_npy");
  EXPECT_ERROR(io::load(holding("version https://git-lfs")), "Git LFS pointer");
  EXPECT_ERROR(io::load(holding(safetensors("{\"x\":", ""))), "not JSON");
  EXPECT_ERROR(io::load(holding(safetensors("{\"x\":1}", ""))), "\"x\" has no valid dtype");
  EXPECT_ERROR(io::load(holding(tensor("F8_E5M2", "[1]", "[0,1]", "00"))), "which Weft lacks");
  EXPECT_ERROR(io::load(holding(tensor("U8", "[-1]", "[0,1]", "00"))), "no valid shape");
  EXPECT_ERROR(io::load(holding(tensor("U8", "[1]", "[0]", "00"))), "no valid data_offsets");
  EXPECT_ERROR(io::load(holding(tensor("U8", "[2]", "[0,1]", "00"))), "spans 0 to 1");
  EXPECT_ERROR(io::load(holding(tensor("U8", "[1]", "[1,2]", "0000"))), "spans 1 to 2");
  EXPECT_ERROR(io::load(holding(tensor("U8", "[1]", "[0,1]", "0000"))), "more data");
}

TEST_F(Io, TreesThatCannotBeStoredAreRefused) {
  using Named = std::map<std::string, Array>;
  const std::map<std::string, Named> clash = {{"a", {{"b.c", 1}}}, {"a.b", {{"c", 2}}}};
  EXPECT_ERROR(io::save(file, clash), "two arrays of the tree are named \"a.b.c\"");
  EXPECT_ERROR(io::save(file, Named{{"__metadata__", 1}}), "reserves the name");
  EXPECT_ERROR(io::save(file, Named{{"\xff", 1}}), "not valid UTF-8");
  EXPECT_ERROR(io::save(file, Layer{1, Array()}), "\"b\" has no value");
  EXPECT_TRUE(fs::is_empty(folder));
}

// All formats

TEST_F(Io, AHeaderThatPromisesTooMuchAllocatesNothing) {
  // Each promises about a petabyte, which would fail with another message if it were allocated.
  const std::string idx = from_hex("0000080202000000020000000102");
  EXPECT_ERROR(io::load_idx(holding(idx)), "only 2 are left");
  EXPECT_ERROR(io::load_idx(holding(gzipped(idx))), "only 2 are left");
  EXPECT_ERROR(io::load_npy(holding(npy("|u1", false, "(1125899906842624,)", "01"))), "only 1 ");
  holding(tensor("U8", "[1125899906842624]", "[0,1125899906842624]", "01"));
  EXPECT_ERROR(io::load(file), "only 1 ");
  holding(npy("<f8", false, "(0, 4294967296, 4294967296)", ""));
  EXPECT_ERROR(io::load_npy(file), "no array can be");
}

TEST_F(Io, PathsAreStringsOrFilesystemPaths) {
  const std::string name = file;
  io::save_npy(name, arange(3));
  for (const io::Path& path : std::vector<io::Path>{name.c_str(), std::string_view(name), file}) {
    EXPECT_TRUE(equals(io::load_npy(path), arange(3)));
  }
  EXPECT_ERROR(io::load_npy("absent.npy"), "absent.npy: cannot open the file: No such file");
  EXPECT_ERROR(io::load_idx(folder), "a folder");
  EXPECT_ERROR(io::save_npy(folder / "absent/x.npy", 1), "x.npy: cannot write the file: No such");
  EXPECT_ERROR(io::save(folder, model()), "Is a directory");
}

TEST_F(Io, PipesAreWrittenAndRead) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  io::save_npy(fmt::format("/dev/fd/{}", ends[1]), counting(f32));
  close(ends[1]);
  EXPECT_TRUE(equals(io::load_npy(fmt::format("/dev/fd/{}", ends[0])), counting(f32)));
  close(ends[0]);
}

TEST_F(Io, ShardedArraysAreSavedWhole) {
  io::save_npy(file, shard(arange(local_device_count() * 2)));
  EXPECT_TRUE(equals(io::load_npy(file), arange(local_device_count() * 2).reshape({-1, 2})));
}

TEST_F(Io, ATracedArrayCannotBeSaved) {
  const auto save = [&](const Array& x) { return io::save_npy(file, x), x; };
  EXPECT_TRUE(throws([&] { jit(save)(arange(3)); }, "save_npy"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Io, ASaveKeepsLinksAndPermissions) {
  const fs::path link = folder / "latest";
  fs::create_symlink(file.filename(), link);
  io::save_npy(link, arange(2));
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  io::save_npy(link, arange(3));
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_TRUE(equals(io::load_npy(file), arange(3)));
}

/// Makes writes fail beyond 1,000 bytes of a file, as on a full disk. `SIG_DFL` kills the process.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(sighandler_t handler) : old_handler_(std::signal(SIGXFSZ, handler)) {
    getrlimit(RLIMIT_FSIZE, &old_limit_);
    const rlimit limit{1000, old_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_limit_);
    std::signal(SIGXFSZ, old_handler_);
  }

 private:
  sighandler_t old_handler_;
  rlimit old_limit_{};
};

TEST_F(Io, AFullDiskLeavesTheOldFileWhole) {
  holding("old");
  const Array large = zeros({1000});
  EXPECT_ERROR((FileSizeLimit(SIG_IGN), io::save_npy(file, large)), "data.bin: cannot write");
  EXPECT_ERROR((FileSizeLimit(SIG_IGN), io::save(file, large)), "data.bin: cannot write");
  EXPECT_EQ(read_file(file), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Io, ACrashLeavesTheOldFileWhole) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  holding("old");
  const Array large = zeros({1000});
  EXPECT_EXIT((FileSizeLimit(SIG_DFL), io::save(file, large)), ::testing::KilledBySignal(SIGXFSZ),
              "");
  EXPECT_EQ(read_file(file), "old");
}

}  // namespace
}  // namespace weft::testing
