#include "weft/lowering/mlir/processor.h"

#include <map>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "weft/lowering/mlir/state.h"
#include "weft/lowering/x86_features.h"

namespace weft::lowering {
namespace {

void call_intrinsic(Builder& builder, const char* name, mlir::Value operand) {
  Builder::State& state = builder.state();
  state.create<mlir::LLVM::CallIntrinsicOp>(state.ops.getStringAttr(name),
                                            mlir::ValueRange(operand));
}

Value read_register(Builder& builder, const char* intrinsic) {
  Builder::State& state = builder.state();
  auto call = state.create<mlir::LLVM::CallIntrinsicOp>(
      state.type(i64), state.ops.getStringAttr(intrinsic), mlir::ValueRange());
  return wrap(call.getResult(0), {&builder, nullptr, i64});
}

/// The caller's flags stay set meanwhile, because changing one stalls the processor.
void in_x86_mode(Builder& builder, bool flushes, const Builder::Body& body) {
  constexpr int kFlags = 0x3f, kNoTraps = 0x1f80, kFlush = 0x8040;
  const Pointer callers = builder.stack(4), own = builder.stack(4);
  const Value zero = builder.index(0);
  call_intrinsic(builder, "llvm.x86.sse.stmxcsr", unwrap(callers));
  const Value flags = builder.load(callers, zero, i32) & kFlags;
  builder.store(own, zero, flags | (kNoTraps | (flushes ? kFlush : 0)));
  call_intrinsic(builder, "llvm.x86.sse.ldmxcsr", unwrap(own));
  body();
  call_intrinsic(builder, "llvm.x86.sse.ldmxcsr", unwrap(callers));
}

/// Writing the mode drains the pipeline, so that is done only if it differs.
void in_aarch64_mode(Builder& builder, bool flushes, const Builder::Body& body) {
  constexpr std::int64_t kFlush = 1 << 24;
  const Value callers = read_register(builder, "llvm.aarch64.get.fpcr");
  const Value flags = read_register(builder, "llvm.aarch64.get.fpsr");
  const Value own = builder.index(flushes ? kFlush : 0);
  const auto switch_to = [&](Value mode) {
    builder.if_then(own != callers,
                    [&] { call_intrinsic(builder, "llvm.aarch64.set.fpcr", unwrap(mode)); });
  };
  switch_to(own);
  body();
  switch_to(callers);
  call_intrinsic(builder, "llvm.aarch64.set.fpsr", unwrap(flags));
}

/// Assembly that leaves the answer in its one operand, and jumps to the end at the first lack.
std::string test_for(const std::vector<X86Feature>& features) {
  constexpr std::uint32_t kHasXgetbv = 1 << 27, kExtendedLeaves = 0x8000'0000;
  std::map<std::pair<std::uint32_t, std::string_view>, std::uint32_t> wanted;
  std::uint32_t saved_state = 0;
  for (const X86Feature& feature : features) {
    wanted[{feature.leaf, feature.answer}] |= 1U << feature.bit;
    saved_state |= feature.saved_state;
  }
  if (saved_state != 0) wanted[{1, "ecx"}] |= kHasXgetbv;

  const auto ask = [](std::uint32_t leaf) {
    return fmt::format("movl $${}, %eax; xorl %ecx, %ecx; cpuid\n", leaf);
  };
  const auto require = [](std::string_view answer, std::uint32_t bits) {
    return fmt::format("notl %{0}; testl $${1}, %{0}; jnz 1f\n", answer, bits);
  };
  std::string text = "xorl $0, $0\n";
  for (const auto& [place, bits] : wanted) {
    const auto [leaf, answer] = place;
    // The first leaf of a range tells which is its last.
    text += ask(leaf & kExtendedLeaves) + fmt::format("cmpl $${}, %eax; jb 1f\n", leaf);
    text += ask(leaf) + require(answer, bits);
  }
  if (saved_state != 0) text += "xorl %ecx, %ecx; xgetbv\n" + require("eax", saved_state);
  return text + "incl $0\n1:";
}

}  // namespace

void in_float_mode(Builder& builder, ir::Subnormals subnormals, const Builder::Body& body) {
  const bool is_x86 = builder.target().architecture == Architecture::kX86;
  (is_x86 ? in_x86_mode : in_aarch64_mode)(builder, subnormals == ir::Subnormals::kFlush, body);
}

Value processor_suits_target(Builder& builder) {
  const std::vector<X86Feature> features = x86_features_of(builder.target());
  if (features.empty()) return builder.constant(ir::Scalar::of(1));
  Builder::State& state = builder.state();
  auto test = state.create<mlir::LLVM::InlineAsmOp>(
      state.type(i32), mlir::ValueRange(), test_for(features),
      "=&r,~{rax},~{rbx},~{rcx},~{rdx},~{flags}", /*has_side_effects=*/true,
      /*is_align_stack=*/false, mlir::LLVM::tailcallkind::TailCallKind::None,
      mlir::LLVM::AsmDialectAttr(), mlir::ArrayAttr());
  return wrap(test.getRes(), {&builder, nullptr, i32});
}

}  // namespace weft::lowering
