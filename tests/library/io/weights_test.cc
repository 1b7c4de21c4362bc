// Loading files that other programs wrote, with their names, dtypes and parts.
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "weft/core/storage.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using Named = std::map<std::string, Array>;

const bool kHasDevices = (set_cpu_device_count(4), true);

struct Layer {
  Array w, b;
};

/// The numbers 0 to 250 over and over, which all floats hold.
Array counting(const Shape& shape, DType dtype = f32) {
  std::vector<float> numbers(ir::Type{dtype, shape}.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i % 251);
  return array(numbers, shape).astype(dtype);
}

std::string prefixed(const std::string& path) { return "model." + path; }

class Weights : public ::testing::Test {
 protected:
  const fs::path& holding(const Named& arrays) {
    io::save(file, arrays);
    return file;
  }

  /// An index with this text, beside the parts "one" with w and "two" with b.
  const fs::path& index_of(std::string_view text) {
    io::save(folder / "one", Named{{"w", counting({2, 3})}});
    io::save(folder / "two", Named{{"b", counting({3})}, {"w", ones({7})}});
    write_file(index, text);
    return index;
  }

  const fs::path& index_with(std::string_view part_of_b) {
    return index_of(fmt::format(R"({{"weight_map": {{"w": "one", "b": {}}}}})", part_of_b));
  }

  static void expect_both_parts(const Layer& layer) {
    EXPECT_TRUE(equals(layer.w, counting({2, 3})));
    EXPECT_TRUE(equals(layer.b, counting({3})));
  }

  const fs::path folder = fresh_folder();
  const fs::path file = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
};

// Names

TEST_F(Weights, AreListedWithTheirTypesAndNotRead) {
  holding({{"w", counting({512, 512}, bf16)}, {"b", counting({3})}});
  const std::int64_t before = runtime::allocated_bytes();
  const Named shapes = io::load_shapes(folder);
  EXPECT_EQ(runtime::allocated_bytes(), before);
  EXPECT_EQ(shapes.size(), 2);
  EXPECT_EQ(shapes.at("w").type(), (ir::Type{bf16, {512, 512}}));
  EXPECT_TRUE(equals(io::load(folder, shapes).at("b"), counting({3})));
}

TEST_F(Weights, AreRenamedAndExtraOnesPassedOver) {
  holding({{"model.w", counting({2, 3})}, {"model.b", counting({3})}, {"mask", ones({1 << 18})}});
  EXPECT_ERROR(io::load(file, Layer(), {.rename = prefixed}), R"(no place for the array "mask")");
  const std::int64_t before = runtime::allocated_bytes();
  const Layer layer = io::load(file, Layer(), {.rename = prefixed, .ignore_extra = true});
  EXPECT_LT(runtime::allocated_bytes() - before, 1 << 16);
  expect_both_parts(layer);
}

TEST_F(Weights, OneErrorListsAllThatDoesNotFit) {
  holding({{"model.0.w", ones({2})},
           {"model.0.b", ones({2}, i32)},
           {"model.1.weight", ones({2})},
           {"model.1.bias", ones({2})}});
  const std::vector<Layer> like(2, {zeros({3}), zeros({2})});
  EXPECT_ERROR(io::load(file, like, {.rename = prefixed}), R"(2 missing, 2 extra and 2 misshapen:
  the file has no array "model.1.b" (for "1.b")
  the file has no array "model.1.w" (for "1.w")
  the tree has no place for the array "model.1.bias" (f32[2])
  the tree has no place for the array "model.1.weight" (f32[2])
  "model.0.b" (for "0.b") is i32[2] in the file but f32[2] in the tree
  "model.0.w" (for "0.w") is f32[2] in the file but f32[3] in the tree
)");
}

TEST_F(Weights, IgnoringExtraArraysExcusesNoOthers) {
  holding({{"w", ones({2})}, {"bias", ones({2})}});
  const Layer like{zeros({3}), zeros({2})};
  EXPECT_ERROR(io::load(file, like, {.ignore_extra = true}), "1 missing, 0 extra and 1 misshapen");
}

TEST_F(Weights, AnErrorInRenameHasItsOwnLine) {
  const auto rename = [](const std::string& /*path*/) { return format_as(ones({-1})); };
  EXPECT_TRUE(throws([&] { io::load(holding({}), Layer(), {.rename = rename}); }, "ones: "));
}

TEST_F(Weights, APartOfASavedTreeComesWithItsMembers) {
  struct Model {
    std::vector<Layer> layers;
    int heads;
  };
  struct Training {
    Model model;
    int heads;
  };
  io::save(file, Training{{{{counting({2, 3}), counting({3})}, {1, 2}}, 12}, 99});
  const Model first =
      io::load(file, Model{{Layer()}, 0}, {.rename = prefixed, .ignore_extra = true});
  expect_both_parts(first.layers.at(0));
  EXPECT_EQ(first.heads, 12);
}

TEST_F(Weights, TheKeysOfAMapAreRenamedToo) {
  const Named like{{"w", Array()}};
  EXPECT_TRUE(
      equals(io::load(holding({{"model.w", ones({2})}}), like, {prefixed}).at("w"), ones({2})));
}

// Tied weights

TEST_F(Weights, LeavesOfOneNameShareTheirMemory) {
  holding({{"table", counting({512, 64})}});
  const auto rename = [](const std::string& /*path*/) { return "table"; };
  const Layer tied = io::load(file, Layer(), {.rename = rename});
  EXPECT_TRUE(equals(tied.b, counting({512, 64})));
  EXPECT_EQ(detail::Access::node(tied.w), detail::Access::node(tied.b));

  const Layer like{zeros({512, 64}, bf16), Array()};
  const Layer apart = io::load(file, like, {.rename = rename, .convert = true});
  EXPECT_TRUE(equals(apart.w, counting({512, 64}, bf16)));
  EXPECT_TRUE(equals(apart.b, counting({512, 64})));
}

TEST_F(Weights, ASharedPointerStaysTiedIfTheFileHasItTwice) {
  struct Tied {
    std::shared_ptr<Array> in, out;
  };
  const auto table = std::make_shared<Array>();
  holding({{"in", counting({3})}, {"out", counting({3})}});
  const Tied tied = io::load(file, Tied{table, table}, {.ignore_extra = true});
  EXPECT_EQ(tied.in, tied.out);
  EXPECT_TRUE(equals(*tied.out, counting({3})));
}

TEST_F(Weights, TheMetadataMayNameADroppedTwin) {
  const std::string header = R"({"__metadata__":{"b":"w","format":"pt","steps":3},)"
                             R"("w":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
  write_file(file, static_cast<char>(header.size()) + std::string(7, '\0') + header + "\7");
  EXPECT_TRUE(equals(io::load(file, Layer()).b, full({}, 7, u8)));
  EXPECT_EQ(io::load(file).size(), 1);
}

// Dtypes

TEST_F(Weights, HalvesAreWidenedExactly) {
  const Array every = arange(1 << 16).astype(u16);
  holding({{"w", bitcast(every, f16)}, {"b", bitcast(every, bf16)}});
  const Layer wide = io::load(file, Layer{zeros({1 << 16}), zeros({1 << 16})});
  const std::vector<float> w = wide.w.to_vector<float>();
  EXPECT_EQ(w[1], 0x1p-24F);
  EXPECT_EQ(w[0xC100], -2.5F);
  EXPECT_EQ(w[0x7BFF], 65504.F);
  const auto b = bitcast(wide.b, u32).to_vector<std::uint32_t>();
  for (std::uint32_t bits = 0; bits <= 0x7F80; ++bits) ASSERT_EQ(b[bits], bits << 16);
  EXPECT_EQ(io::load(file, Layer()).b.dtype(), bf16);
}

TEST_F(Weights, OtherFloatsAreConvertedOnlyOnRequest) {
  holding({{"w", array({1.00390625F, 1.01171875F})}, {"b", array({0.1})}});
  const Layer like{zeros({2}, bf16), zeros({1})};
  EXPECT_ERROR(io::load(file, like), ".convert = true");
  const Layer rounded = io::load(file, like, {.convert = true});
  EXPECT_TRUE(equals(rounded.w, array({1.F, 1.015625F}).astype(bf16)));
  EXPECT_TRUE(equals(rounded.b, array({0.1F})));
  EXPECT_ERROR(io::load(file, Layer{zeros({2}, i32), {}}, {.convert = true}), "but i32[2]");
}

// Parts

TEST_F(Weights, TheIndexSaysWhichPartHasAnArray) {
  expect_both_parts(io::load(index_with(R"("two")"), Layer()));
  expect_both_parts(io::load(folder, Layer()));
  EXPECT_EQ(io::load(index).size(), 2);
  EXPECT_ERROR(io::load(index, Array()), "index.json: the file does not fit the tree");
}

TEST_F(Weights, AnIndexMayComeFromWindows) {
  index_of("\xEF\xBB\xBF{\r\n\"weight_map\": {\"w\": \"one\",\r\n\"b\": \"./two\"}}\r\n");
  expect_both_parts(io::load(index, Layer()));
}

TEST_F(Weights, PartsAreLookedForBesideALinkToTheIndex) {
  index_with(R"("second")");
  const fs::path snapshot = folder / "snapshot";
  fs::create_directory(snapshot);
  fs::create_symlink(".." / index.filename(), snapshot / index.filename());
  fs::create_symlink("../one", snapshot / "one");
  fs::create_symlink("../two", snapshot / "second");
  expect_both_parts(io::load(snapshot, Layer()));
}

TEST_F(Weights, AWrongIndexIsRefused) {
  const std::string absolute = fmt::format("{:?}", (folder / "two").string());
  for (const std::string& part : std::vector<std::string>{
           R"("../two")", R"("a/../../two")", R"("two\u0000")", R"("")", "2", absolute}) {
    EXPECT_ERROR(io::load(index_with(part)), "no name of a file in its folder");
  }
  EXPECT_ERROR(io::load(index_with(R"("three")")), "lacks 1 of the 2 parts: three");
  EXPECT_ERROR(io::load(index_with(R"("one")")), R"(puts "b" in one, which lacks it)");
  EXPECT_ERROR(io::load(index_of(R"({"n_layer": 6})")), R"(it has no "weight_map")");
  EXPECT_ERROR(io::load(index_of("{\n\"weight_map\": {,")),
               "not JSON in UTF-8: parse error at line 2");
  EXPECT_ERROR(io::load(index_of("<html>")), "a web page");
  EXPECT_ERROR(io::load(index_of(std::string(999, '['))), "nested more than 256");
  fs::remove(index);
  EXPECT_ERROR(io::load(folder), "a folder, and it has neither model.safetensors nor");
}

TEST_F(Weights, ATruncatedPartIsNamed) {
  index_with(R"("two")");
  fs::resize_file(folder / "two", fs::file_size(folder / "two") - 1);
  EXPECT_ERROR(io::load(index, Layer()), "two: the file is truncated");
}

// Placeholders and shards

TEST_F(Weights, EvalShapeGivesTheTreeWithoutItsMemory) {
  const auto draw = [](Array key, int rows) {
    return Layer{random::normal(key, {rows, 1 << 20}), zeros({3}, bf16)};
  };
  const Layer like = eval_shape(draw, random::key(0), 1 << 20);
  EXPECT_EQ(like.w.type(), (ir::Type{f32, {1 << 20, 1 << 20}}));
  EXPECT_EQ(like.b.type(), (ir::Type{bf16, {3}}));
  EXPECT_FALSE(like.w.sharding().has_value());
  EXPECT_EQ(eval_shape([](Layer x) { return x.w[0]; }, like).shape(), Shape{1 << 20});
  EXPECT_EQ(eval_shape([&] { return like.w.T(); }).ndim(), 2);
}

TEST_F(Weights, APlaceholderHasNoElements) {
  const Array x = eval_shape([] { return zeros({3}); });
  EXPECT_ERROR(x + 1, "this f32[3] comes from eval_shape");
  EXPECT_ERROR(x.reshape({1, 3}), "comes from eval_shape");
  EXPECT_ERROR(x.to_vector<float>(), "comes from eval_shape");
  EXPECT_ERROR(jit(negative)(x), "comes from eval_shape");
  EXPECT_ERROR(io::save(file, x), "comes from eval_shape");
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Weights, GoStraightToTheirShards) {
  NEEDS_DEVICES(4);
  const std::vector<Device> all = local_devices();
  const Mesh line({all.begin(), all.begin() + 4}, {{"x", 4}});
  const Mesh grid(line.devices(), {{"x", 2}, {"y", 2}});
  const Sharding shardings[] = {
      {line, {"x"}}, {line, {none, "x"}}, {line, {}}, {grid, {"y"}}, {grid, {"y", "x"}}};
  // Rows that are short and near, long, and so few that a device gets none.
  for (const Shape& shape : {Shape{90'001, 7}, Shape{70, 8'195}, Shape{3, 2}, Shape{0, 2}}) {
    const Array expected = counting(shape), like = eval_shape([&] { return zeros(shape); });
    holding({{"w", expected}, {"b", expected.astype(f16)}});
    for (const Sharding& sharding : shardings) {
      const Layer split = io::load(file, device_put(Layer{like, like}, sharding));
      EXPECT_EQ(split.b.sharding(), sharding);
      EXPECT_TRUE(split.w.to_vector<float>() == expected.to_vector<float>()) << sharding;
      EXPECT_TRUE(split.b.to_vector<float>() == expected.to_vector<float>()) << sharding;
    }
  }
}

TEST_F(Weights, AreAllocatedOnce) {
  if (detail::memory_of(device_put(ones({1}), Device())) != runtime::kHost) GTEST_SKIP();
  const Array like = eval_shape([] { return zeros({1024, 1024}); });
  const Sharding columns(Mesh(local_devices(), {{"x", 4}}), {none, "x"});
  holding({{"w", counting({1024, 1024}, bf16)}, {"b", counting({1024, 1024}, f16)}});
  const std::int64_t before = runtime::allocated_bytes();
  const Layer layer = io::load(file, Layer{like, device_put(like, columns)});
  EXPECT_EQ(runtime::allocated_bytes() - before, 8 << 20);
  EXPECT_TRUE(equals(layer.w, counting({1024, 1024})));
}

TEST_F(Weights, ComeThroughAPipeAsWell) {
  const std::string bytes =
      read_file(holding({{"w", counting({2, 3}, f16)}, {"a", ones({5})}, {"b", counting({3})}}));
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  ASSERT_EQ(write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
  close(ends[1]);
  const Sharding rows(Mesh(local_devices(), {{"x", local_device_count()}}), {"x"});
  const Layer like{device_put(zeros({2, 3}), rows), Array()};
  const Layer layer = io::load(fmt::format("/dev/fd/{}", ends[0]), like, {.ignore_extra = true});
  close(ends[0]);
  expect_both_parts(layer);
  EXPECT_EQ(layer.w.sharding(), rows);
}

}  // namespace
}  // namespace weft::testing
