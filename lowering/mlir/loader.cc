#include "weft/lowering/mlir/loader.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <sys/mman.h>

#include "weft/base/fail.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {
namespace {

template <class Signature>
std::uint64_t address(Signature* function) {
  return reinterpret_cast<std::uint64_t>(function);
}

/// All that generated code may call. libweft.so hides its symbols, so `dlsym` would not find them.
class KnownFunctions final : public llvm::LegacyJITSymbolResolver {
 public:
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string&) override { return nullptr; }

  llvm::JITSymbol findSymbol(const std::string& name) override {
    const std::pair<std::string_view, std::uint64_t> functions[] = {
        {"weft_host_call", address(weft_host_call)},
        {"weft_parallel_for", address(weft_parallel_for)},
        {"weft_parallel_trips", address(weft_parallel_trips)},
        {"weft_keep_team", address(weft_keep_team)},
        {"weft_copy", address(weft_copy)},
        {"memcpy", address(std::memcpy)},
        {"memmove", address(std::memmove)},
        {"memset", address(std::memset)},
    };
    for (const auto& [known, function] : functions) {
      if (known == name) return {function, llvm::JITSymbolFlags::Exported};
    }
    // Without a symbol here, LLVM would end the process.
    missing = name;
    return {address(std::abort), llvm::JITSymbolFlags::Exported};
  }

  std::string missing;
};

/// One mapping for all sections, which keeps them within reach of 32-bit offsets. Generated code
/// has no writable globals, so the whole of it becomes read-only.
class CodeMemory final : public llvm::RuntimeDyld::MemoryManager {
 public:
  CodeMemory() = default;
  CodeMemory(const CodeMemory&) = delete;
  CodeMemory& operator=(const CodeMemory&) = delete;
  ~CodeMemory() override {
    if (base_ != MAP_FAILED) munmap(base_, size_);
  }

  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(std::uintptr_t code, llvm::Align code_alignment,
                              std::uintptr_t constants, llvm::Align constant_alignment,
                              std::uintptr_t data, llvm::Align data_alignment) override {
    size_ = code + code_alignment.value() + constants + constant_alignment.value() + data +
            data_alignment.value();
    base_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base_ == MAP_FAILED) throw std::bad_alloc();
  }

  std::uint8_t* allocateCodeSection(std::uintptr_t size, unsigned alignment, unsigned,
                                    llvm::StringRef) override {
    const std::size_t start = llvm::alignTo(used_, std::max(alignment, 1U));
    used_ = start + size;
    detail::invariant(used_ <= size_, "an object's sections outgrow their reserved memory");
    return static_cast<std::uint8_t*>(base_) + start;
  }

  std::uint8_t* allocateDataSection(std::uintptr_t size, unsigned alignment, unsigned section,
                                    llvm::StringRef name, bool) override {
    return allocateCodeSection(size, alignment, section, name);
  }

  bool finalizeMemory(std::string*) override {
    if (mprotect(base_, size_, PROT_READ | PROT_EXEC) != 0) {
      detail::fail("the system refuses to run compiled code: {}",
                   std::generic_category().message(errno));
    }
    return false;
  }

  // No exception crosses generated code.
  void registerEHFrames(std::uint8_t*, std::uint64_t, std::size_t) override {}
  void deregisterEHFrames() override {}

 private:
  void* base_ = MAP_FAILED;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
};

}  // namespace

MachineCode load_object(std::string_view object, std::string_view entry) {
  const auto file =
      llvm::cantFail(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, "")));
  auto memory = std::make_shared<CodeMemory>();
  KnownFunctions functions;
  llvm::RuntimeDyld linker(*memory, functions);
  linker.loadObject(*file);
  if (!linker.hasError()) linker.resolveRelocations();
  detail::invariant(!linker.hasError(), linker.getErrorString());
  detail::invariant(functions.missing.empty(),
                    "generated code calls the unknown function " + functions.missing);
  memory->finalizeMemory(nullptr);
  void* start = linker.getSymbolLocalAddress(entry);
  detail::invariant(start != nullptr, "the module lacks its entry function");
  return {start, std::move(memory)};
}

}  // namespace weft::lowering
