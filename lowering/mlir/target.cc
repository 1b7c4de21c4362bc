#include "weft/lowering/mlir/target.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include "weft/ir/fail.h"
#include "weft/ir/machine.h"
#include "weft/lowering/mlir/conversion.h"
#include "weft/lowering/mlir/loader.h"
#include "weft/lowering/mlir/pool.h"

namespace weft::lowering {
namespace {

using detail::invariant;

// The emitters write vector code themselves, so LLVM only tidies up. Unrolling a tiny loop lets the
// second SROA move the small arrays that it indexes into registers.
constexpr char kPasses[] =
    "function("
    "lower-expect,sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),"
    "loop-unroll<O2;no-partial;no-peeling;no-runtime;no-upperbound;full-unroll-max=8>,"
    "sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg)";

// A GPU has vectors only in memory, so arithmetic on them is taken apart first.
constexpr char kGpuPreparation[] = "function(sroa,scalarizer),";

struct Processor {
  std::string triple;
  std::string name;
  /// Such as "+avx2,-avx512f".
  std::string features;
  int vector_bytes = 0;
};

Processor x86_processor(std::string_view name, const llvm::StringMap<bool>& has) {
  std::vector<std::string> features;
  for (const auto& feature : has) {
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  int vector_bytes = has.lookup("avx") ? 32 : 16;
  if (has.lookup("avx512f")) vector_bytes = 64;
  return {"x86_64-unknown-linux-gnu", std::string(name), llvm::join(features, ","), vector_bytes};
}

Processor find_host_processor() {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  const char* name = std::getenv("WEFT_CPU_TARGET");  // NOLINT(concurrency-mt-unsafe)
  if (!name || *name == '\0') return x86_processor(llvm::sys::getHostCPUName(), present);

  if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    detail::fail("WEFT_CPU_TARGET is '{}', which names no x86-64 processor; try x86-64-v3", name);
  }
  llvm::SmallVector<llvm::StringRef> needed;
  llvm::X86::getFeaturesForCPU(name, needed);
  llvm::StringMap<bool> chosen;
  for (const llvm::StringRef feature : needed) {
    if (present.contains(feature) && !present.lookup(feature)) {
      detail::fail("WEFT_CPU_TARGET is '{}', but this processor lacks {}; name a lesser one", name,
                   std::string_view(feature));
    }
    chosen[feature] = true;
  }
  return x86_processor(name, chosen);
}

const Processor& host_processor() {
  static const Processor& processor = *new Processor(find_host_processor());
  return processor;
}

void register_targets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Processor& processor) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);
  const llvm::Triple triple(processor.triple);
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  invariant(target != nullptr, error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, processor.name, processor.features, options,
                                  llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

void set_host_attributes(llvm::Function& function) {
  function.setDoesNotThrow();
  // Constants must fold as the code would compute them.
  function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  function.addFnAttr("prefer-vector-width", std::to_string(8 * host_vector_bytes()));
}

void optimize(llvm::Module& code, llvm::TargetMachine& machine) {
  const std::string passes =
      std::string(machine.getTargetTriple().isNVPTX() ? kGpuPreparation : "") + kPasses;
  // The C interface does the same as `PassBuilder`, whose header takes many seconds to compile.
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  llvm::Error error =
      llvm::unwrap(LLVMRunPasses(llvm::wrap(&code), passes.c_str(),
                                 reinterpret_cast<LLVMTargetMachineRef>(&machine), options));
  LLVMDisposePassBuilderOptions(options);
  const std::string message = llvm::toString(std::move(error));
  invariant(message.empty(), message);
}

std::string compile(Builder& module, llvm::TargetMachine& machine, llvm::CodeGenFileType format) {
  invariant(machine.getTargetTriple().isNVPTX() == (module.platform() == Platform::kCuda),
            "the module was built for another platform");
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  const std::unique_ptr<llvm::Module> code = to_llvm(module, context);
  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  for (llvm::Function& function : *code) {
    if (module.platform() == Platform::kCpu && !function.isIntrinsic()) {
      set_host_attributes(function);
    }
  }
  optimize(*code, machine);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  {
    llvm::legacy::PassManager passes;
    invariant(!machine.addPassesToEmitFile(passes, stream, nullptr, format),
              "LLVM cannot write this kind of file");
    passes.run(*code);
  }
  return std::string(output);
}

std::string compile_for_host(Builder& module, llvm::CodeGenFileType format) {
  static auto& machines = *new Pool<llvm::TargetMachine>;
  return compile(module, *machines.lease([] { return make_machine(host_processor()); }), format);
}

}  // namespace

int host_vector_bytes() { return host_processor().vector_bytes; }

void require_room_to_compile(std::int64_t variables) {
  constexpr std::int64_t kLeastBytes = 24 << 20, kBytesPerVariable = 4 << 10;
  detail::require_room(kLeastBytes + kBytesPerVariable * variables);
}

MachineCode load_on_host(Builder& module, std::string_view entry) {
  return load_object(compile_for_host(module, llvm::CodeGenFileType::ObjectFile), entry);
}

std::string host_assembly(Builder& module) {
  return compile_for_host(module, llvm::CodeGenFileType::AssemblyFile);
}

std::string ptx(Builder& module, std::string_view chip) {
  // LLVM aborts the process on a chip that it does not know.
  if (chip != "sm_75" && chip != "sm_80" && chip != "sm_90") {
    detail::fail("cannot compile for the GPU '{}'; choose sm_75, sm_80 or sm_90", chip);
  }
  const auto machine = make_machine({"nvptx64-nvidia-cuda", std::string(chip), "+ptx78"});
  std::string text = compile(module, *machine, llvm::CodeGenFileType::AssemblyFile);
  invariant(text.find(".extern .func") == std::string::npos,
            "a GPU kernel calls a function that its module lacks");
  return text;
}

}  // namespace weft::lowering
