// weft-opt, as its user runs it.
#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

/// The sum of x^3 times n. Its gradient is 3 n x^2.
constexpr char kCubes[] = R"(weft_ir 1
{ lambda a:f32[2] b:i32[] . let
    c:f32[2] = mul a a
    d:f32[2] = mul c a
    e:f32[] = reduce_sum[axes=[0]] d
    f:f32[] = convert[dtype=f32] b
    g:f32[] = mul e f
  in (g) }
)";

/// A .npy file, as NumPy's documentation describes it.
template <class T>
std::string npy(const std::string& dtype, const std::string& shape, const std::vector<T>& values) {
  std::string header =
      "{'descr': '" + dtype + "', 'fortran_order': False, 'shape': " + shape + ", }";
  header.resize(117, ' ');
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + '\n' +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

class WeftOpt : public ::testing::Test {
 protected:
  void SetUp() override {
    write_file(folder_ / "cubes.ir", kCubes);
    write_file(folder_ / "x.npy", npy<float>("<f4", "(2,)", {1, 2}));
    write_file(folder_ / "xs.npy", npy<float>("<f4", "(2, 2)", {1, 2, 3, 4}));
    write_file(folder_ / "half.npy", npy<float>("<f4", "()", {0.5}));
    write_file(folder_ / "n.npy", npy<int>("<i4", "()", {10}));
    write_file(folder_ / "ns.npy", npy<int>("<i4", "(2,)", {1, 10}));
  }

  std::string command(const std::string& arguments, const std::string& setting = "") const {
    return "cd " + folder_.string() + " && WEFT_BACKEND=cpu WEFT_CPU_DEVICES=2 " + setting + " " +
           std::filesystem::absolute("tools/weft_opt/weft-opt").string() + " " + arguments;
  }

  std::string output_of(const std::string& arguments) const {
    const Process process = run(command(arguments));
    EXPECT_EQ(process.status, 0) << process.err;
    return process.out;
  }

  std::filesystem::path folder_ = fresh_folder();
};

TEST_F(WeftOpt, PrintsWhatItReads) {
  EXPECT_EQ(output_of("cubes.ir"), kCubes);
  EXPECT_EQ(output_of("- < cubes.ir"), kCubes);
  EXPECT_TRUE(documents(command(""), "--vmap"));
}

TEST_F(WeftOpt, EmitsStableHlo) {
  EXPECT_THAT(output_of("cubes.ir --grad --emit stablehlo"),
              HasSubstr("@main(%0: tensor<2xf32>, %1: tensor<i32>) -> (tensor<2xf32>) {"));
}

TEST_F(WeftOpt, RunsTheTransformedProgram) {
  EXPECT_EQ(output_of("cubes.ir --run x.npy n.npy"), "f32[]\n90.0\n");
  EXPECT_EQ(output_of("--grad --simplify --run cubes.ir x.npy n.npy"), "f32[2]\n[ 30. 120.]\n");
  EXPECT_EQ(output_of("cubes.ir --jvp --run x.npy n.npy x.npy"), "f32[]\n90.0\nf32[]\n270.0\n");
  EXPECT_EQ(output_of("cubes.ir --vjp --optimise --run x.npy n.npy half.npy"),
            "f32[]\n90.0\nf32[2]\n[15. 60.]\n");
  for (const std::string map : {"--vmap", "--pmap"}) {
    output_of("cubes.ir --grad " + map + " 2 --run xs.npy ns.npy -o out.npy");
    EXPECT_EQ(read_file(folder_ / "out.npy"), npy<float>("<f4", "(2, 2)", {3, 12, 270, 480}));
  }
}

TEST_F(WeftOpt, AppliesStepsInTheirOrder) {
  EXPECT_THAT(output_of("cubes.ir --vmap 3 --jvp --vmap 5"),
              HasSubstr("lambda a:f32[5,3,2] b:i32[5,3] c:f32[5,3,2] ."));
  EXPECT_TRUE(refuses(command("cubes.ir --vmap 2 --grad"),
                      "--grad: the first result must be one float, but is f32[2]"));
}

TEST_F(WeftOpt, SimplifiesAndBindsAxes) {
  write_file(folder_ / "f.ir", R"({ lambda x:f32[] . let
      unused:f32[] = sin x
      six:f32[] = mul 2:f32 3:f32
      y:f32[] = call x six { lambda a:f32[] b:f32[] . let c:f32[] = mul a b in (c) }
      total:f32[] = psum[axes=["i"]] y
    in (total) })");
  EXPECT_THAT(output_of("f.ir --dce"), AllOf(Not(HasSubstr("sin")), HasSubstr("call")));
  EXPECT_THAT(output_of("f.ir --inline"), AllOf(HasSubstr("sin"), Not(HasSubstr("call"))));
  EXPECT_THAT(output_of("f.ir --simplify"), HasSubstr("let\n    b:f32[] = mul a 6:f32\n"));
  EXPECT_EQ(output_of("f.ir --pmap 2 --axis-name i --run x.npy"), "f32[2]\n[18. 18.]\n");
  EXPECT_TRUE(refuses(command("f.ir --run half.npy"), "unknown axis name \"i\""));
}

TEST_F(WeftOpt, EmitsEachStage) {
  EXPECT_THAT(output_of("cubes.ir --emit fusions"), HasSubstr("kernels: 1\n"));
  EXPECT_THAT(output_of("cubes.ir --emit mlir"), HasSubstr("arith.mulf"));
  EXPECT_THAT(output_of("cubes.ir --emit asm"), HasSubstr("mulss"));
  EXPECT_THAT(output_of("cubes.ir --emit ptx"), HasSubstr(".target sm_90"));
  EXPECT_THAT(output_of("cubes.ir --emit ptx --target sm_80"), HasSubstr(".target sm_80"));
}

TEST_F(WeftOpt, DrawsFusionsAsClusters) {
  write_file(
      folder_ / "f.ir",
      "{ lambda x:f32[9] . let y:f32[9] = sin x z:f32[9] = exp y i:i32[9] = argsort z in (i) }");
  EXPECT_EQ(output_of("f.ir --emit dot"), R"(digraph weft {
  n0 [label="input 0: f32[9]" shape=ellipse];
  subgraph cluster_0 {
  label="kernel over [9]"; style=filled;
  n1 [label="sin" shape=box];
  n2 [label="exp" shape=box];
  n3 [label="store f32[9]" shape=cylinder];
  }
  n4 [label="argsort -> i32[9]" shape=box3d];
  n5 [label="output 0: i32[9]" shape=ellipse];
  n0 -> n1;
  n1 -> n2;
  n2 -> n3;
  n3 -> n4;
  n4 -> n5;
}
)");
}

TEST_F(WeftOpt, StopsAtANanIfAsked) {
  write_file(folder_ / "f.ir", "{ lambda x:f32[2] . let y:f32[2] = acos x in (y) }");
  EXPECT_TRUE(refuses(command("f.ir --run x.npy", "WEFT_DEBUG_NANS=1"),
                      "acos: the result f32[2] is NaN at [1], from 2"));
}

TEST_F(WeftOpt, RefusesBadInput) {
  write_file(folder_ / "bad.ir", "{ lambda x:i32[] . let\n y:i32[] = sin x in (y) }");
  const std::pair<const char*, const char*> cases[] = {
      {"", "file is required"},
      {"missing.ir", "cannot read missing.ir: No such file"},
      {".", "cannot read .: Is a directory"},
      {"x.npy", "x.npy:1:1: expected `{ lambda`, but found the byte 0x93"},
      {"bad.ir --emit asm", "bad.ir:2:12: sin: sin takes floats"},
      {"cubes.ir --vmap 1e3", "--vmap needs a whole number"},
      {"cubes.ir --vmap 9223372036854775807", "too large"},
      {"cubes.ir --emit png", "png"},
      {"cubes.ir --emit ptx --target cpu", "needs a GPU"},
      {"cubes.ir --pmap 2 --optimise", "before --pmap"},
      {"cubes.ir x.npy", "--run"},
      {"cubes.ir --run x.npy", "a .npy file for each of (f32[2], i32[]), but got 1"},
      {"cubes.ir --run xs.npy n.npy", "xs.npy holds f32[2,2], but input 0 must be f32[2]"},
      {"cubes.ir --run x.npy n.npy -o a.npy -o b.npy", "names 2 files"},
      {"cubes.ir > /dev/full", "cannot write"},
  };
  for (const auto& [arguments, message] : cases)
    EXPECT_TRUE(refuses(command(arguments), message)) << arguments;
}

}  // namespace
}  // namespace weft::testing
