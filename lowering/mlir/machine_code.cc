#include "weft/lowering/mlir/machine_code.h"

#include <map>
#include <mutex>

#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

#include "weft/base/fail.h"
#include "weft/base/machine.h"
#include "weft/lowering/mlir/conversion.h"
#include "weft/lowering/mlir/freestanding.h"
#include "weft/lowering/mlir/loader.h"
#include "weft/lowering/mlir/nan_signs.h"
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

/// By `Architecture`.
constexpr const char* kTriples[] = {"x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu",
                                    "nvptx64-nvidia-cuda"};

void register_targets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);
  const llvm::Triple triple(kTriples[static_cast<int>(target.architecture)]);
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, error);
  invariant(backend != nullptr, error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(triple, target.processor, target.features, options,
                                   llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

std::shared_ptr<llvm::TargetMachine> lease_machine(const Target& target) {
  static std::mutex mutex;
  static auto& pools = *new std::map<std::string, Pool<llvm::TargetMachine>>;
  std::unique_lock lock(mutex);
  Pool<llvm::TargetMachine>& pool = pools[target.processor + target.features];
  lock.unlock();
  return pool.lease([&] { return make_machine(target); });
}

void set_cpu_attributes(llvm::Function& function, const Target& target) {
  function.setDoesNotThrow();
  // Constants must fold as the code would compute them.
  function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
  if (!target.tuning.empty()) function.addFnAttr("tune-cpu", target.tuning);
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

/// `finish` has the last word on the optimised code.
std::string compile(Builder& module, llvm::CodeGenFileType format,
                    const std::function<void(llvm::Module&)>& finish = nullptr) {
  const Target& target = module.target();
  const std::shared_ptr<llvm::TargetMachine> leased = lease_machine(target);
  llvm::TargetMachine& machine = *leased;
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  const std::unique_ptr<llvm::Module> code = to_llvm(module, context);
  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  for (llvm::Function& function : *code) {
    if (!target.is_gpu() && !function.isIntrinsic()) set_cpu_attributes(function, target);
  }
  optimize(*code, machine);
  if (target.is_gpu()) keep_signs_of_nan(*code);
  if (finish) finish(*code);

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

}  // namespace

void require_room_to_compile(std::int64_t variables) {
  constexpr std::int64_t kLeastBytes = 24 << 20, kBytesPerVariable = 4 << 10;
  detail::require_room(kLeastBytes + kBytesPerVariable * variables);
}

MachineCode load_on_host(Builder& module, std::string_view entry) {
  return load_object(compile(module, llvm::CodeGenFileType::ObjectFile), entry);
}

ObjectFile freestanding_object(Builder& module, std::string_view name) {
  ObjectFile object;
  object.bytes = compile(module, llvm::CodeGenFileType::ObjectFile, [&](llvm::Module& code) {
    object.room_bytes = make_freestanding(code, name);
  });
  expect_no_undefined_symbols(object.bytes);
  return object;
}

std::string assembly(Builder& module) {
  std::string text = compile(module, llvm::CodeGenFileType::AssemblyFile);
  invariant(text.find(".extern .func") == std::string::npos,
            "a GPU kernel calls a function that its module lacks");
  return text;
}

}  // namespace weft::lowering
