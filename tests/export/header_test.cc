// The files of `aot::save` as a C programmer meets them, and what it refuses.
#include <map>
#include <string>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/examples/process.h"
#include "tests/export/linked.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using Path = std::filesystem::path;

struct Body {
  Array position, mass;
};

Array twice(Array x) { return 2 * x; }

AssertionResult succeeds(const std::string& command) {
  const Process process = run(command);
  if (process.status == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << command << "\n" << process.out << process.err;
}

/// Also after the standard headers with the most macros.
AssertionResult is_valid(const Path& header) {
  const auto compile = [&](const char* language) {
    return fmt::format(
        "{} -fsyntax-only -Wall -Wextra -pedantic -Werror -include errno.h -include math.h "
        "-include stdio.h {} '{}'",
        c_compiler(), language, header.native());
  };
  return succeeds(compile("-x c -std=c99 -include complex.h") + " && " +
                  compile("-x c++ -std=gnu++20"));
}

/// Builds a C program from the objects of a folder, and gives what it prints.
std::string output_of_c(const Path& folder, const std::string& source) {
  write_file(folder / "main.c", source);
  const Process process =
      run(fmt::format("cd {} && {} -std=c99 -Wall -Werror -static main.c *.o -o main && ./main",
                      folder.native(), c_compiler()));
  return process.out + process.err;
}

TEST(Header, NamesTheLeavesAndStatesTheirTypes) {
  const Path path = fresh_folder() / "out" / "step";
  const Body body{zeros({2, 3}, f64), zeros({}, f32)};
  const auto f = [](Body b, Array u, int times) { return std::pair{b, u * times}; };
  aot::save(path, f, std::tuple{body, zeros({4}, c64), 2});
  const std::string header = read_file(path.native() + ".h");
  for (const char* line :
       {"const double* position,", "const float* mass,", "const float* arg1,",
        "double* result_0_position,", "float* result_1,", "void* workspace);", "in   f64[2,3]",
        "out  c64[4]", "#define STEP_LENGTH_OF_arg1 8\n", "int step_supported(void);"}) {
    EXPECT_THAT(header, HasSubstr(line));
  }

  const auto pull = [](Body a, Body b) { return a.mass * b.mass; };
  aot::save(path, pull, std::tuple{body, body});
  EXPECT_THAT(read_file(path.native() + ".h"), HasSubstr("const float* arg1_mass,"));
  aot::save(path, twice, std::tuple{zeros({2}, f64)}, {.argument_names = {"x"}});
  EXPECT_THAT(read_file(path.native() + ".h"),
              HasSubstr("int step(const double* x, double* result, void* workspace);"));
}

TEST(Header, IsValidWhateverTheLeavesAndMessagesAre) {
  std::map<std::string, Array> leaves;
  int dtype = 0;
  for (const char* key : {"int",
                          "int_",
                          "class",
                          "a b",
                          "a-b",
                          "a_b_2",
                          "1st",
                          "",
                          "*/",
                          "größe",
                          "workspace",
                          "result",
                          "uint8_t",
                          "errno",
                          "I",
                          "NULL",
                          "INT8_MAX",
                          "__x",
                          "linux",
                          "ODD_WORKSPACE_BYTES",
                          "WEFT_EXPORTED_odd_H",
                          "odd",
                          "\n"}) {
    leaves[key] = zeros({1}, static_cast<DType>(dtype++ % detail::kDTypeCount));
  }
  const auto f = [](const std::map<std::string, Array>& x) {
    ir::kCheck({"\"*/ ?\?/ \\\n\xff"})({x.at("int")});
    return x;
  };
  const Path path = fresh_folder() / "odd";
  aot::save(path, f, std::tuple{leaves});
  EXPECT_TRUE(is_valid(path.native() + ".h"));
}

TEST(Header, HasANameThatCAllows) {
  const Path folder = fresh_folder();
  const std::tuple x{ones({2})};
  for (const char* name : {"my-step", "2nd", "step.o", "_start", "größe"})
    EXPECT_ERROR(aot::save(folder / name, twice, x), "only letters, digits and _");
  for (const char* name : {"double", "class", "main", "std", "int32_t", "pid_t", "NULL", "unix"})
    EXPECT_ERROR(aot::save(folder / name, twice, x), "reserves");
  for (const char* name : {"sin", "memcpy", "read", "y0"})
    EXPECT_ERROR(aot::save(folder / name, twice, x), "the C library has that name");
  EXPECT_ERROR(aot::save(folder / "", twice, x), "must end in a name");
  EXPECT_ERROR(aot::save(folder / "f", twice, x, {.argument_names = {"a", "b"}}), "for 1 arg");
  EXPECT_ERROR(aot::save(folder / "f", twice, x, {.argument_names = {"a b"}}), "cannot name");
  EXPECT_TRUE(std::filesystem::is_empty(folder));

  aot::save(folder / "my step", twice, x, {.name = "MPC"});
  EXPECT_TRUE(is_valid(folder / "my step.h"));
}

// The names are those that the compiler uses inside a module.
TEST(Objects, LinkTogetherAndRunOnManyThreads) {
  const Path folder = fresh_folder();
  const auto running = [](Array x) { return cumsum(sort(x)).astype(i32); };
  aot::save(folder / "program", running, std::tuple{zeros({1000}, i32)});
  aot::save(folder / "exported", [](Array x) { return sort(-x); }, std::tuple{zeros({1000}, i32)});
  EXPECT_EQ(output_of_c(folder, R"(
    #include <pthread.h>
    #include <stdio.h>
    #include "exported.h"
    #include "program.h"
    static void* work(void* number) {
      char first[EXPORTED_WORKSPACE_BYTES], second[PROGRAM_WORKSPACE_BYTES];
      int32_t x[1000], y[1000], total = 0;
      for (int i = 0; i < 1000; ++i) x[i] = i * *(int*)number;
      for (int trip = 0; trip < 200; ++trip)
        total += exported(x, y, first) + program(y, y, second) - y[999] / 499500;
      *(int*)number = total;
      return number;
    }
    int main(void) {
      pthread_t threads[4];
      int numbers[4] = {1, 2, 3, 4};
      for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, &numbers[i]);
      for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL), printf("%d ", numbers[i]);
    })"),
            "200 400 600 800 ");
}

TEST(Objects, NeedNothingAndHaveNoWritableData) {
  const Path folder = fresh_folder();
  const Array table = arange(100, f64);
  const auto f = [&](Array x) { return floor(sin(x) * table).astype(f16); };
  for (const char* target : {"x86-64", "x86-64-v4", "aarch64"}) {
    aot::save(folder / "f", f, std::tuple{table}, {.target = target});
    const std::string tools = "cd " + folder.native() + " && $CONDA_PREFIX/bin/";
    EXPECT_EQ(run(tools + "llvm-nm -gj f.o").out, "f\nf_supported\n");
    EXPECT_EQ(run(tools + "llvm-readelf -S f.o | grep -c ' WA'").out, "0\n");
    EXPECT_TRUE(succeeds(tools + "ld.lld -shared -z defs -z text f.o -o f.so"));
  }
}

TEST(Objects, TellWhetherTheProcessorSuits) {
  const Path folder = fresh_folder();
  aot::save(folder / "v3", twice, std::tuple{ones({2})}, {.target = "x86-64-v3"});
  aot::save(folder / "v4", twice, std::tuple{ones({2})}, {.target = "x86-64-v4"});
  EXPECT_EQ(output_of_c(folder, R"(
    #include <stdio.h>
    #include "v3.h"
    #include "v4.h"
    int main(void) { printf("%d %d", v3_supported(), v4_supported()); })"),
            fmt::format("{:d} {:d}", __builtin_cpu_supports("avx2") != 0,
                        __builtin_cpu_supports("avx512vl") != 0));
}

TEST(Save, RefusesWhatNeedsTheRuntime) {
  const Path path = fresh_folder() / "f";
  const auto save = [&](const std::function<Array(Array)>& f) {
    aot::save(path, f, std::tuple{ones({1})});
  };
  const auto in_loop = [&](const std::function<void(Array)>& body) {
    save([&](Array x) { return fori_loop(0, 9, [&](Array, Array y) { return body(y), y; }, x); });
  };
  const Primitive<> on_host("on_host", {.type = [](ir::Type x) { return x; },
                                        .host = [](std::span<const float>, std::span<float>) {}});
  EXPECT_ERROR(in_loop([](Array y) { debug_print("{}", y); }), "calls back into C++");
  EXPECT_ERROR(save([&](Array x) { return on_host(x); }), "`on_host`, which is C++ code");
  EXPECT_ERROR(save([](Array x) { return pmap(twice)(x); }), "needs devices");
  EXPECT_ERROR(save([](Array x) { return psum(x, "i"); }), "psum");
  EXPECT_FALSE(std::filesystem::exists(path.native() + ".h"));
}

TEST(Save, RefusesABadTargetOrPath) {
  const Path folder = fresh_folder();
  const std::tuple x{ones({2})};
  EXPECT_ERROR(aot::save(folder / "f", twice, x, {.target = "sm_90"}), "choose native");
  EXPECT_ERROR(aot::save(folder / "a/b/f", twice, x), "a/b/f.h");
}

TEST(WeftOpt, ExportsAProgramInText) {
  const Path folder = fresh_folder();
  const std::string opt = "tools/weft_opt/weft-opt " + (folder / "cube.ir").native();
  write_file(folder / "cube.ir", format_as(make_ir([](Array x) { return x * x * x; })(ones({}))));
  ASSERT_TRUE(succeeds(opt + " --grad --emit object -o " + (folder / "slope.o").native()));
  EXPECT_EQ(output_of_c(folder, R"(
    #include <stdio.h>
    #include "slope.h"
    int main(void) {
      float x = 2;
      char workspace[SLOPE_WORKSPACE_BYTES];
      int status = slope(&x, &x, workspace);
      printf("%d %g", status, x);
    })"),
            "0 12");
  EXPECT_TRUE(refuses(opt + " --emit object", "needs one -o"));
  EXPECT_TRUE(refuses(opt + " --emit asm -o f", "--run or --emit object"));
  EXPECT_TRUE(refuses(opt + " --emit object -o f --target sm_90", "choose native"));
}

TEST(Example, TheControllerSwingsThePendulumUp) {
  const Process process = run("examples/controller/controller");
  EXPECT_EQ(process.status, 0);
  EXPECT_LT(std::abs(number_after("from upright:", process.out)), 0.01);
}

}  // namespace
}  // namespace weft::testing
