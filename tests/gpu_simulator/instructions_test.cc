// Each instruction against values worked out from the PTX manual. The real ptxas checks that they
// are all valid PTX.
#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdlib>

#include <fmt/format.h>

#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

/// The bits of an operand or a result.
struct Value {
  Value(std::integral auto x) : bits(x) {}
  Value(float x) : bits(std::bit_cast<std::uint32_t>(x)) {}
  Value(double x) : bits(std::bit_cast<std::uint64_t>(x)) {}

  std::uint64_t bits;
};

/// The operands are in registers 1, 2 and 3 of each width, and the result is in register 0 of the
/// width that is mentioned first.
struct Case {
  std::string code;
  Value expected, a = 0, b = 0, c = 0;
};

constexpr float kNan = std::bit_cast<float>(0x7fffffff), kTiny = 0x1p-140F;

std::string body_of(const Case& one, int index) {
  std::string body;
  int number = 1;
  for (const Value operand : {one.a, one.b, one.c}) {
    body += fmt::format(
        "mov.b64 %d{0}, {1:#x}; cvt.u32.u64 %r{0}, %d{0}; cvt.u16.u64 %h{0}, %d{0}; setp.ne.b64 "
        "%p{0}, %d{0}, 0;\n",
        number++, operand.bits);
  }
  const std::map<char, std::string> to_64_bits = {{'p', "selp.b64 %d0, 1, 0, %p0;"},
                                                  {'h', "cvt.u64.u16 %d0, %h0;"},
                                                  {'r', "cvt.u64.u32 %d0, %r0;"},
                                                  {'d', ""}};
  const auto width = *std::ranges::min_element(to_64_bits, {}, [&](const auto& entry) {
    return one.code.find(fmt::format("%{}0", entry.first));
  });
  return fmt::format("{}{};\n{} st.global.b64 [%a+{}], %d0;\n", body, one.code, width.second,
                     8 * index);
}

void expect_results(const std::vector<Case>& cases) {
  configure({{"CHIP", "sm_90"}, {"PTXAS", std::getenv("PTXAS")}});
  std::string body;
  for (int i = 0; i < std::ssize(cases); ++i) body += body_of(cases[i], i);
  std::string text = module_with(body);
  text.replace(text.find("sm_80"), 5, "sm_90");

  const Gpu gpu;
  const CUdeviceptr output = gpu.allocate(8008);
  EXPECT_OK(gpu.launch(gpu.load(text), 1, 1, {output}));
  const auto results = gpu.download<std::uint64_t>(output, cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(fmt::format("{:#x}", results[i]), fmt::format("{:#x}", cases[i].expected.bits))
        << "case " << i << ": " << cases[i].code;
  }
}

SIMULATOR_TEST(Instructions, IntegerArithmetic) {
  expect_results({
      {"add.s16 %h0, %h1, %h2", 1, 0xffff, 2},
      {"add.sat.s32 %r0, %r1, %r2", INT32_MAX, INT32_MAX, 5},
      {"sub.sat.s32 %r0, %r1, %r2", 0x80000000, -5, INT32_MAX},
      {"sub.s64 %d0, %d1, -7", 10, 3},
      {"mul.lo.s32 %r0, %r1, %r2", -6U, -2, 3},
      {"mul.hi.s16 %h0, %h1, %h2", 0xffff, -2, 3},
      {"mul.hi.u32 %r0, %r1, %r2", 2, -2, 3},
      {"mul.hi.u64 %d0, %d1, %d2", -2, -1, -1},
      {"mul.hi.s64 %d0, %d1, %d2", -2, INT64_MIN, 4},
      {"mul.wide.s32 %d0, %r1, %r2", -6, -2, 3},
      {"mul.wide.u16 %r0, %h1, %h2", 0xfffe0001, -1, -1},
      {"mad.lo.s32 %r0, %r1, %r2, %r3", 17, 3, 4, 5},
      {"mad.wide.s32 %d0, %r1, %r2, %d3", -7, -3, 4, 5},
      {"div.s32 %r0, %r1, %r2", -3U, -7, 2},
      {"div.s32 %r0, %r1, %r2", 0x80000000, INT32_MIN, -1},
      {"div.u64 %d0, %d1, %d2", INT64_MAX, -1, 2},
      {"div.u32 %r0, %r1, %r2", -1U, 7, 0},
      {"rem.s16 %h0, %h1, %h2", 0xffff, -7, 2},
      {"rem.s64 %d0, %d1, %d2", 0, INT64_MIN, -1},
      {"min.s32 %r0, %r1, %r2", -1U, -1, 1},
      {"min.u32 %r0, %r1, %r2", 1, -1, 1},
      {"max.s16 %h0, %h1, %h2", 1, 0x8000, 1},
      {"abs.s32 %r0, %r1", 5, -5},
      {"neg.s64 %d0, %d1", -5, 5},
      {"add.cc.s64 %d4, %d1, %d2; addc.cc.s64 %d0, %d3, 6", 8, -1, 1, 1},
      {"add.cc.s32 %r4, %r1, %r2; addc.s32 %r0, %r3, 6", 7, -2, 1, 1},
      {"sub.cc.s64 %d4, %d1, %d2; subc.cc.s64 %d0, %d3, 1", 7, 0, 1, 9},
  });
}

SIMULATOR_TEST(Instructions, Bits) {
  expect_results({
      {"and.b32 %r0, %r1, %r2", 8, 12, 10},
      {"or.b64 %d0, %d1, %d2", 14, 12, 10},
      {"xor.pred %p0, %p1, %p2", 0, 1, 1},
      {"not.pred %p0, %p1", 0, 1},
      {"mov.pred %p0, -1", 1},
      {"not.b16 %h0, %h1", 0xfffe, 1},
      {"cnot.b32 %r0, %r1", 1, 1LL << 32},
      {"shl.b32 %r0, %r1, %r2", 0, 1, 32},
      {"shl.b64 %d0, %d1, %r2", 0, 1, 64},
      {"shr.u16 %h0, %h1, %r2", 0x0fff, -1, 4},
      {"shr.s32 %r0, %r1, %r2", -1U, -8, 100},
      {"shr.u32 %r0, %r1, %r2", 0, -8, 32},
      {"shr.s64 %d0, %d1, %r2", -2, -8, 2},
      {"shf.l.wrap.b32 %r0, %r1, %r1, %r2", 0x34567812, 0x12345678, 40},
      {"shf.r.clamp.b32 %r0, %r1, %r2, %r3", 2, 1, 2, 40},
      {"bfe.u32 %r0, %r1, 4, 8", 0xf6, 0x1f68},
      {"bfe.s32 %r0, %r1, 4, 8", 0xfffffff6, 0x1f68},
      {"bfe.s64 %d0, %d1, 60, 8", -8, INT64_MIN},
      {"bfi.b32 %r0, %r1, %r2, 8, 4", 0xfffff5ff, 0x35, -1},
      {"prmt.b32 %r0, %r1, %r2, 0x5410U", 0x66552211, 0x44332211, 0x88776655},
      {"prmt.b32 %r0, %r1, 0, 0xbbb3U", 0xffffff84, 0x84332211},
      {"prmt.b32.f4e %r0, %r1, %r2, 1", 0x55443322, 0x44332211, 0x88776655},
      {"popc.b64 %r0, %d1", 63, -2},
      {"clz.b32 %r0, %r1", 32, 0},
      {"brev.b32 %r0, %r1", 0xc0000000, 3},
      {"bfind.u32 %r0, %r1", 4, 17},
      {"bfind.s32 %r0, %r1", -1U, -1},
      {"bfind.shiftamt.u64 %r0, %d1", 59, 17},
      {"lop3.b32 %r0, %r1, %r2, %r3, 0xca", 0x3c, 0xf0, 0x33, 0xcc},
      {"selp.b32 %r0, %r1, %r2, %p3", 2, 1, 2, 0},
      {"mov.b64 %d0, {%r1, %r2}", 0x2ffffffff, -1, 2},
      {"mov.b64 %d0, {%h1, %h2, %h3, %h1}", 0x0001000300020001, 1, 2, 3},
      {"mov.b32 {_, %h0}, %r1", 0x1234, 0x12345678},
      {"{ .reg .b32 tmp; mov.b64 {tmp, %r0}, %d1; } mov.b32 %r4, 0", 7, 7LL << 32},
  });
}

SIMULATOR_TEST(Instructions, FloatArithmetic) {
  expect_results({
      {"add.rn.f32 %r0, %r1, 0f3F800000", 3.5F, 2.5F},
      {"add.rp.f32 %r0, %r1, %r2", 1 + 0x1p-23F, 1.0F, 0x1p-40F},
      {"add.rn.f32 %r0, %r1, %r2", 1.0F, 1.0F, 0x1p-40F},
      {"sub.rz.f64 %d0, %d1, %d2", 1 - 0x1p-53, 1.0, 0x1p-80},
      {"add.rm.f32 %r0, %r1, %r2", -1 - 0x1p-23F, -1.0F, -0x1p-40F},
      {"add.f32 %r0, %r1, %r1", 2 * kTiny, kTiny},
      {"add.ftz.f32 %r0, %r1, %r1", 0.0F, kTiny},
      {"mul.rn.ftz.f32 %r0, %r1, %r2", -0.0F, -0x1p-100F, 0x1p-40F},
      {"add.sat.f32 %r0, %r1, %r1", 1.0F, 0.75F},
      {"sub.f32 %r0, %r1, %r1", kNan, INFINITY},
      {"fma.rn.f32 %r0, %r1, %r1, %r2", 0x1p-24F, 1 + 0x1p-12F, -1 - 0x1p-11F},
      {"fma.rn.f64 %d0, %d1, %d2, 0d3FF0000000000000", 7.0, 2.0, 3.0},
      {"div.rn.f32 %r0, %r1, %r2", 1.0F / 3, 1.0F, 3.0F},
      {"rcp.rn.f64 %d0, %d1", 0.25, 4.0},
      {"sqrt.rn.f64 %d0, %d1", 1.5, 2.25},
      {"rsqrt.approx.f32 %r0, %r1", 0.5F, 4.0F},
      {"ex2.approx.ftz.f32 %r0, %r1", 8.0F, 3.0F},
      {"ex2.approx.ftz.f32 %r0, %r1", 0.0F, -130.0F},
      {"rcp.approx.ftz.f32 %r0, %r1", 0.0F, 0x1p127F},
      {"div.full.f32 %r0, %r1, %r2", 0x1p-130F, 0x1p-3F, 0x1p127F},
      {"lg2.approx.f32 %r0, %r1", 3.0F, 8.0F},
      {"min.f32 %r0, %r1, %r2", 2.0F, kNan, 2.0F},
      {"min.NaN.f32 %r0, %r1, %r2", kNan, 2.0F, kNan},
      {"max.f64 %d0, %d1, %d2", 0.0, -0.0, 0.0},
      {"min.f32 %r0, %r1, %r2", -0.0F, 0.0F, -0.0F},
      {"neg.f32 %r0, %r1", -0.0F, 0.0F},
      {"abs.f64 %d0, %d1", 2.0, -2.0},
      {"neg.f32 %r0, %r1", kNan, kNan},
      {"abs.f32 %r0, %r1", 0xffc00000, 0xffc00000},
      {"abs.f32 %r0, %r1", 0x7f800000, 0xff800000},
      {"copysign.f32 %r0, %r1, %r2", -3.0F, -1.0F, 3.0F},
  });
}

SIMULATOR_TEST(Instructions, HalfArithmetic) {
  expect_results({
      {"add.rn.f16 %h0, %h1, %h2", 0x4200, 0x3c00, 0x4000},
      {"add.rn.f16 %h0, %h1, %h1", 0x7c00, 0x7bff},
      {"add.rn.f16 %h0, %h1, %h1", 2, 1},
      {"add.rn.ftz.f16 %h0, %h1, %h1", 0, 1},
      {"mul.rn.f16x2 %r0, %r1, %r2", 0x4600c000, 0x40003c00, 0x4200c000},
      {"sub.rn.bf16x2 %r0, %r1, %r2", 0x3f80bf80, 0x40003f80, 0x3f804000},
      // 1.5 * (1 + 2^-7) lies halfway between two values, and the tiny addend decides.
      {"fma.rn.bf16 %h0, %h1, %h2, %h3", 0x3fc1, 0x3fc0, 0x3f81, 0x8080},
      {"fma.rn.bf16 %h0, %h1, %h2, %h3", 0x3fc2, 0x3fc0, 0x3f81, 0},
      {"fma.rn.relu.f16 %h0, %h1, %h2, %h3", 0, 0xbc00, 0x4000, 0x3c00},
      {"max.NaN.bf16 %h0, %h1, %h2", 0x7fff, 0x7fc0, 0x3f80},
      {"neg.f16x2 %r0, %r1", 0xbc004000, 0x3c00c000},
      {"abs.bf16 %h0, %h1", 0x3f80, 0xbf80},
  });
}

SIMULATOR_TEST(Instructions, Comparisons) {
  expect_results({
      {"setp.lt.s32 %p0, %r1, %r2", 1, -1, 1},
      {"setp.lt.u32 %p0, %r1, %r2", 0, -1, 1},
      {"setp.hs.u64 %p0, %d1, %d2", 1, -1, 1},
      {"setp.le.s16 %p0, %h1, %h2", 1, 3, 3},
      {"setp.eq.b16 %p0, %h1, %h2", 1, 0x10003, 3},
      {"setp.ne.f32 %p0, %r1, %r2", 0, kNan, 1.0F},
      {"setp.neu.f32 %p0, %r1, %r2", 1, kNan, 1.0F},
      {"setp.geu.f64 %p0, %d1, %d2", 0, 1.0, 2.0},
      {"setp.gt.f64 %p0, %d1, %d2", 1, 3.0, 2.0},
      {"setp.num.f32 %p0, %r1, %r2", 1, 1.0F, 2.0F},
      {"setp.nan.f32 %p0, %r1, %r2", 1, 1.0F, kNan},
      {"setp.eq.ftz.f32 %p0, %r1, %r2", 1, kTiny, -0.0F},
      {"setp.lt.bf16 %p0, %h1, %h2", 1, 0xbf80, 0x3f80},
      {"setp.lt.f16x2 %p4|%p0, %r1, %r2", 1, 0x3c004000, 0x40003c00},
      {"setp.lt.and.s32 %p4|%p0, %r1, %r2, !%p3", 1, 2, 1, 0},
      {"set.lt.u32.s32 %r0, %r1, %r2", -1U, 1, 2},
      {"set.lt.f32.f64 %r0, %d1, %d2", 1.0F, 1.0, 2.0},
      {"testp.infinite.f32 %p0, %r1", 1, -INFINITY},
      {"testp.subnormal.f32 %p0, %r1", 1, kTiny},
  });
}

SIMULATOR_TEST(Instructions, Conversions) {
  expect_results({
      {"cvt.s64.s32 %d0, %r1", -2, -2U},
      {"cvt.u64.u32 %d0, %r1", -2U, -2},
      {"cvt.s16.s8 %h0, %h1", 0xff80, 0x180},
      {"cvt.s8.s32 %h0, %r1", 0xff80, 0x180},
      {"cvt.u32.s16 %r0, %h1", -2U, 0xfffe},
      {"cvt.sat.u8.s32 %h0, %r1", 0, -5},
      {"cvt.sat.s16.u32 %h0, %r1", 0x7fff, -5},
      {"cvt.sat.s16.s64 %h0, %d1", 0x8000, -100000},
      {"cvt.rzi.s32.f32 %r0, %r1", -2U, -2.75F},
      {"cvt.rni.s32.f32 %r0, %r1", 2, 2.5F},
      {"cvt.rmi.s64.f64 %d0, %d1", -3, -2.25},
      {"cvt.rpi.u16.f32 %h0, %r1", 0xffff, 1e9F},
      {"cvt.rzi.u32.f32 %r0, %r1", 0, -5.0F},
      {"cvt.rzi.s64.f32 %d0, %r1", INT64_MAX, 0x1p63F},
      {"cvt.rzi.u64.f64 %d0, %d1", 1ULL << 63, 0x1p63},
      {"cvt.rzi.s32.f32 %r0, %r1", 0, kNan},
      {"cvt.rzi.s64.f32 %d0, %r1", INT64_MIN, kNan},
      {"cvt.rzi.s32.f64 %r0, %d1", 0x80000000, double{kNan}},
      {"cvt.rzi.s16.f16 %h0, %h1", 0xfffe, 0xc100},
      {"cvt.rni.f32.f32 %r0, %r1", -0.0F, -0.5F},
      {"cvt.rpi.f16.f16 %h0, %h1", 0x4200, 0x4100},
      {"cvt.rn.f32.s16 %r0, %h1", -2.0F, 0xfffe},
      {"cvt.rn.f32.u64 %r0, %d1", 0x1p64F, -1},
      {"cvt.rz.f32.u32 %r0, %r1", 0x1p32F - 256, -1},
      {"cvt.rm.f64.u64 %d0, %d1", 0.0, 0},
      {"cvt.rn.f16.s32 %h0, %r1", 0x6800, 2049},
      // Rounding to f32 first would make these ties, and round them down.
      {"cvt.rn.bf16.s32 %h0, %r1", 0x4e81, 0x40400001},
      {"cvt.rn.f16.f64 %h0, %d1", 0x3c01, 1 + 0x1p-11 + 0x1p-40},
      {"cvt.rn.f16.f64 %h0, %d1", 0x7c00, 1e300},
      {"cvt.rz.f16.f32 %h0, %r1", 0x7bff, 1e9F},
      {"cvt.rn.bf16.f32 %h0, %r1", 0x3f82, 0x3f818000},
      {"cvt.rz.bf16.f32 %h0, %r1", 0x3f81, 0x3f81ffff},
      {"cvt.rn.bf16x2.f32 %r0, %r1, %r2", 0x3f804000, 1.0F, 2.0F},
      {"cvt.rn.bf16x2.f32 %r0, %r1, %r2", 0x7fff3f82, kNan, 1 + 0x3p-8F},
      {"cvt.rn.f16x2.f32 %r0, %r1, %r2", 0x7c008001, 65520.0F, -0x1p-24F},
      {"cvt.f32.f16 %r0, %h1", 0x1p-24F, 1},
      {"cvt.f32.bf16 %r0, %h1", -2.0F, 0xc000},
      {"cvt.f64.f32 %d0, %r1", 0x1p-140, kTiny},
      {"cvt.ftz.f64.f32 %d0, %r1", 0.0, kTiny},
      {"cvt.rp.f32.f64 %r0, %d1", 1 + 0x1p-23F, 1 + 0x1p-40},
      {"cvt.sat.f32.f32 %r0, %r1", 0.0F, kNan},
  });
}

/// Puts operand 1 in memory, runs the code, and reads the memory back.
Case in_memory(const std::string& code, Value expected, Value a, Value b = 0, Value c = 0) {
  return {"st.global.b64 [%a+8000], %d1; " + code + "; ld.global.b64 %d0, [%a+8000]", expected, a,
          b, c};
}

SIMULATOR_TEST(Instructions, Atomics) {
  expect_results({
      in_memory("atom.global.add.u32 %r4, [%a+8000], %r2", 1, -1U, 2),
      in_memory("red.global.add.u64 [%a+8000], %d2", 0x100000001, -1U, 2),
      in_memory("atom.global.min.s32 %r4, [%a+8000], %r2", -2U, 1, -2),
      in_memory("atom.max.u64 %d4, [%a+8000], %d2", -2, 1, -2),
      in_memory("atom.global.xor.b32 %r4, [%a+8000], %r2", 6, 12, 10),
      in_memory("atom.global.exch.b64 %d4, [%a+8000], %d2", 10, 12, 10),
      in_memory("atom.global.inc.u32 %r4, [%a+8000], %r2", 0, 5, 5),
      in_memory("atom.global.dec.u32 %r4, [%a+8000], %r2", 5, 0, 5),
      in_memory("atom.global.cas.b16 %h4, [%a+8002], %h2, %h3", 0x00090001, 0x00020001, 2, 9),
      in_memory("atom.acquire.gpu.global.cas.b32 %r4, [%a+8000], %r2, %r3", 1, 1, 2, 9),
      in_memory("atom.global.add.f32 %r4, [%a+8000], %r2", 0.0F, kTiny, kTiny),
      in_memory("atom.global.add.f64 %d4, [%a+8000], %d2; membar.gl; fence.sc.sys", 3.0, 1.0, 2.0),
      in_memory("atom.global.add.noftz.f16 %h4, [%a+8000], %h2", 0x4200, 0x3c00, 0x4000),
      in_memory("atom.global.add.noftz.bf16x2 %r4, [%a+8000], %r2", 0x40004040, 0x3f803f80,
                0x3f804000),
      in_memory("atom.global.add.u32 %r4, [%a+8000], 1; st.b32 [%a+8004], %r4", 0x700000008, 7),
      in_memory("ld.global.s8 %r4, [%a+8000]; st.global.b32 [%a+8000], %r4", -2U, 0xfe),
      in_memory("ld.v4.b16 {%h4, %h5, _, %h6}, [%a+8000]; st.v2.b16 [%a+8000], {%h6, %h4}",
                0x0004000300010004, 0x0004000300020001),
  });
}

}  // namespace
}  // namespace simulator_test
