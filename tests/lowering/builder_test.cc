#include "weft/lowering/mlir/builder.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/lowering/kernels.h"
#include "weft/lowering/mlir/machine_code.h"

namespace weft::lowering {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::run_kernel;
using ::testing::ThrowsMessage;
using Pointers = std::span<const Pointer>;
using Values = Builder::Values;

Value status(Builder& b, int code) { return b.constant(ir::Scalar::of(code)); }

void define_entry(Builder& b, const Builder::Body& body) {
  b.function({"entry", FunctionKind::kEntry}, [&](const Function&) {
    body();
    return status(b, 0);
  });
}

TEST(Builder, VectorsOfAnyLengthTouchOnlyTheirOwnElements) {
  for (const int lanes : {1, 2, 3, 7, 8, 23, 64}) {
    std::vector<float> x(lanes + 2, 3);
    run_kernel({x.data()}, [&](Builder& b, Pointers p) {
      b.store(p[0], b.index(1),
              fma(b.load(p[0], b.index(1), f32, lanes), 2, b.ramp(f32, lanes, 5)));
    });
    EXPECT_EQ(x.front(), 3);
    EXPECT_EQ(x.back(), 3);
    for (int lane = 0; lane < lanes; ++lane) EXPECT_EQ(x[lane + 1], 6 + 5 * lane) << lanes;
  }
}

TEST(Builder, DoesNotContractOrReassociate) {
  std::array<float, 4> x = {1.0001F, 1.0002F, 1};
  run_kernel({x.data()}, [](Builder& b, Pointers p) {
    const Value a = b.load(p[0], b.index(0), f32);
    b.store(p[0], b.index(3), (a + 1e8) - 1e8);
    b.store(p[0], b.index(2), a * a - b.load(p[0], b.index(1), f32));
  });
  EXPECT_EQ(x[2], 0);
  EXPECT_EQ(x[3], 0);
}

TEST(Builder, SplitsAndTestsLanes) {
  std::array<int, 4> parts{};
  std::array<bool, 5> flags{};
  run_kernel({parts.data(), flags.data()}, [](Builder& b, Pointers p) {
    const Value x = b.ramp(i32, 7, 10);
    b.store(p[0], b.index(0), lanes_of(x, 2, 3));
    b.store(p[0], b.index(3), lanes_of(x, 6, 1));
    b.store(p[1], b.index(0), any_lane(x == 60));
    b.store(p[1], b.index(1), any_lane(x > 60));
    b.store(p[1], b.index(2), ~(lanes_of(x, 0, 3) == 10));
  });
  EXPECT_THAT(parts, ElementsAre(20, 30, 40, 60));
  EXPECT_THAT(flags, ElementsAre(true, false, true, false, true));
}

TEST(Builder, GathersFromATableAndScattersInLaneOrder) {
  std::array<std::uint8_t, 5> indices = {200, 0, 3, 3, 1};
  std::vector<double> gathered(5);
  std::vector<std::int16_t> scattered(256, -1);
  run_kernel({indices.data(), gathered.data(), scattered.data()}, [](Builder& b, Pointers p) {
    std::vector<ir::Scalar> halves;
    for (int i = 0; i < 256; ++i) halves.push_back(ir::Scalar::of(i / 2.0));
    const Value offsets = b.load(p[0], b.index(0), u8, 5);
    b.store(p[1], b.index(0), b.gather(b.table(halves), offsets, f64));
    b.scatter(p[2], offsets, b.ramp(i16, 5, 1));
  });
  EXPECT_THAT(gathered, ElementsAre(100, 0, 1.5, 1.5, 0.5));
  EXPECT_THAT(std::span(scattered).first(5), ElementsAre(1, 4, -1, 3, -1));
  EXPECT_EQ(scattered[200], 0);
}

TEST(Builder, LoopsAndBranchesCarryValues) {
  std::array<std::int64_t, 4> x = {27};
  run_kernel({x.data()}, [](Builder& b, Pointers p) {
    const Value start = b.load(p[0], b.index(0), i64);
    const Values sums = b.for_loop(b.index(0), start, b.index(2), {b.ramp(i64, 2, 1000)},
                                   [](Value i, const Values& sum) { return Values{sum[0] + i}; });
    b.store(p[0], b.index(2), sums[0]);

    const Pointer n = b.stack(8);
    b.copy_small(n, p[0], 8);
    const auto current = [&] { return b.load(n, b.index(0), i64); };
    const auto collatz_step = [&] {
      const Values next = b.if_else(
          current() % 2 == 0, [&] { return Values{current() / 2}; },
          [&] { return Values{current() * 3 + 1}; });
      b.store(n, b.index(0), next[0]);
      b.store(p[0], b.index(1), b.load(p[0], b.index(1), i64) + 1);
    };
    b.while_loop([&] { return current() != 1; }, collatz_step);
    b.if_then(
        rarely(start < 0), [&] { b.store(p[0], b.index(0), b.index(-1)); },
        [&] { b.store(p[0], b.index(0), b.index(1)); });
  });
  EXPECT_THAT(x, ElementsAre(1, 111, 182, 1182));
}

TEST(Builder, CallsItsOwnFunctionsAndTheRuntime) {
  std::vector<std::int64_t> squares(1000), copy(1000);
  int code = 0;
  run_kernel({squares.data(), copy.data(), &code}, [](Builder& b, Pointers p) {
    b.function({"square", FunctionKind::kKernel, 1, 1}, [&](const Function& f) {
      b.store(f.pointers[0], f.integers[0], f.integers[0] * f.integers[0]);
      return Value{};
    });
    b.function({"squares", FunctionKind::kKernel, 1, 2}, [&](const Function& f) {
      b.for_loop(f.integers[0], f.integers[1], b.index(1), [&](Value i) {
        b.call("square", std::array<Argument, 2>{b.load_pointer(f.pointers[0], 0), i});
      });
      return Value{};
    });
    b.function({"part", FunctionKind::kPart}, [&](const Function&) { return status(b, 42); });
    const Pointer buffers = b.stack(8);
    b.store_pointer(buffers, 0, p[0]);
    b.call("weft_parallel_for",
           std::array<Argument, 3>{b.address_of_function("squares"), buffers, b.index(1000)});
    b.call("weft_copy", std::array<Argument, 3>{p[1], b.advance(p[0], b.index(8)), b.index(7992)});
    b.store(p[2], b.index(0), b.call_for_status("part", {}));
  });
  EXPECT_EQ(code, 42);
  for (int i = 0; i < 999; ++i) ASSERT_EQ(copy[i], (i + 1) * (i + 1));
}

TEST(Builder, TextShowsTheDialectsAndTheUsersLine) {
  Builder b(host_target());
  const Location here = Location::current();
  b.set_location(here);
  define_entry(b, [&] { sqrt(b.ramp(f32, 7, 1)); });
  EXPECT_THAT(b.text(), HasSubstr("math.sqrt"));
  EXPECT_THAT(b.text(), HasSubstr("vector<7xf32>"));
  EXPECT_THAT(b.text(), HasSubstr("builder_test.cc\":" + std::to_string(here.line())));
  EXPECT_THAT(assembly(b), HasSubstr("entry:"));
}

TEST(Builder, FaultyCodeIsAnInternalError) {
  const auto refuses = [](const std::function<void(Builder&)>& body, const char* reason) {
    EXPECT_THAT([&] { run_kernel({}, [&](Builder& b, Pointers) { body(b); }); },
                ThrowsMessage<InternalError>(HasSubstr(reason)));
  };
  refuses([](Builder& b) { b.index(1) + status(b, 1); }, "differ in dtype");
  refuses([](Builder& b) { b.ramp(i32, 2, 1) + b.ramp(i32, 3, 1); }, "differ in length");
  refuses([](Builder& b) { sqrt(b.ramp(bf16, 2, 1)); }, "must be converted");
  refuses([](Builder& b) { b.call("nowhere", {}); }, "unknown function nowhere");
  refuses(
      [](Builder& b) {
        Value inner;
        b.if_then(b.index(0) == 0, [&] { inner = b.index(1); });
        inner + 1;
      },
      "does not dominate");
}

TEST(Target, ThreadsCompileAtOnce) {
  std::array<std::int64_t, 4> totals{};
  {
    std::vector<std::jthread> threads;
    for (std::int64_t& total : totals) {
      threads.emplace_back([&total] {
        for (int i = 1; i <= 20; ++i) {
          run_kernel({&total}, [&](Builder& b, Pointers p) {
            b.store(p[0], b.index(0), b.load(p[0], b.index(0), i64) + i);
          });
        }
      });
    }
  }
  EXPECT_THAT(totals, ElementsAre(210, 210, 210, 210));
}

bool is_executable(const void* address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string range, rights, rest; maps >> range >> rights && std::getline(maps, rest);) {
    const std::uintptr_t begin = std::stoull(range, nullptr, 16);
    const std::uintptr_t end = std::stoull(range.substr(range.find('-') + 1), nullptr, 16);
    if (reinterpret_cast<std::uintptr_t>(address) - begin < end - begin) return rights == "r-xp";
  }
  return false;
}

TEST(Target, CodeLivesAsLongAsItsOwner) {
  MachineCode code;
  {
    Builder b(host_target());
    b.function({"entry", FunctionKind::kEntry}, [&](const Function&) { return status(b, 7); });
    code = load_on_host(b, "entry");
  }
  EXPECT_EQ(reinterpret_cast<int (*)()>(code.entry)(), 7);
  EXPECT_TRUE(is_executable(code.entry));
  code.owner.reset();
  EXPECT_FALSE(is_executable(code.entry));
}

/// Uses each operation that the first x86-64 processors have no instruction for.
template <class T>
bool rounds_correctly() {
  std::array<T, 7> x = {2.5, 2049};
  run_kernel({x.data()}, [](Builder& b, Pointers p) {
    const Value a = b.load(p[0], b.index(0), dtype_of<T>());
    const Value tie = b.load(p[0], b.index(1), dtype_of<T>());
    int next = 1;
    for (const Value& result : {cast(cast(tie, f16), a.dtype), fma(a, a, a), floor(-a), ceil(a),
                                trunc(-a), round_even(a)}) {
      b.store(p[0], b.index(next++), result);
    }
  });
  return x == std::array<T, 7>{2.5, 2048, 8.75, -3, 3, -2, 2};
}

/// The variable is read once, so each value needs a process of its own.
[[noreturn]] void exit_with_vector_bytes(const char* target) {
  setenv("WEFT_CPU_TARGET", target, 1);
  try {
    std::exit(rounds_correctly<float>() && rounds_correctly<double>() ? host_target().vector_bytes
                                                                      : 2);
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
    std::exit(1);
  }
}

TEST(Target, TheEnvironmentNamesTheProcessor) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  using ::testing::ExitedWithCode;
  EXPECT_EXIT(exit_with_vector_bytes("x86-64"), ExitedWithCode(16), "");
  EXPECT_EXIT(exit_with_vector_bytes("abacus"), ExitedWithCode(1), "'abacus', which names no");
}

void define_exchange(Builder& b, DType dtype) {
  const std::string name = "exchange_" + std::string(format_as(dtype));
  b.function({name, FunctionKind::kGpuKernel, 1, 1, 64}, [&](const Function& f) {
    const Value thread = b.thread_index();
    const Pointer shared = b.shared(64 * itemsize(dtype));
    const Pointer local = b.stack(8 * itemsize(dtype));
    const std::vector<ir::Scalar> table(8, ir::Scalar{dtype, 1});
    b.for_loop(b.index(0), f.integers[0], b.index(1),
               [&](Value i) { b.store(local, i & 7, b.gather(b.table(table), i & 7, dtype)); });
    b.store(shared, thread, b.shuffle_xor(b.load(local, thread & 7, dtype), 1));
    b.barrier();
    b.if_then(thread == 0,
              [&] { b.store(f.pointers[0], b.block_index(), b.load(shared, b.index(1), dtype)); });
    return Value{};
  });
}

TEST(Target, GpuKernelsAssembleForEveryChip) {
  for (const char* chip : {"sm_75", "sm_80", "sm_90"}) {
    Builder b(target_named(chip));
    for (int dtype = 0; dtype <= static_cast<int>(f64); ++dtype) define_exchange(b, DType(dtype));
    EXPECT_THAT(b.text(), HasSubstr("gpu.func @exchange_f32"));
    const std::string text = assembly(b);
    for (const char* part :
         {".entry exchange_bf16", ".maxntid 64", "shfl.sync.bfly", "st.shared"}) {
      EXPECT_THAT(text, HasSubstr(part));
    }
    EXPECT_TRUE(testing::assembles(text, chip));
  }
}

TEST(Target, GpuArithmeticIsCorrectlyRoundedAndUnfused) {
  Builder b(target_named("sm_90"));
  b.function({"norm", FunctionKind::kGpuKernel, 1, 0, 32}, [&](const Function& f) {
    const Value x = b.load(f.pointers[0], b.thread_index(), f32);
    b.store(f.pointers[0], b.thread_index(), x / sqrt(x * x + 1));
    return Value{};
  });
  const std::string text = assembly(b);
  for (const char* part : {"sqrt.rn.f32", "div.rn.f32", "mul.rn.f32", "add.rn.f32"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
  EXPECT_THAT(text, Not(HasSubstr("fma")));
}

TEST(Target, RefusesAnUnknownChip) {
  EXPECT_THAT([] { target_named("sm_110"); }, ThrowsMessage<Error>(HasSubstr("'sm_110'")));
}

}  // namespace
}  // namespace weft::lowering
