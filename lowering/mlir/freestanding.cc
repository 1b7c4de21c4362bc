#include "weft/lowering/mlir/freestanding.h"

#include <algorithm>
#include <map>
#include <vector>

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>

#include "weft/base/fail.h"

namespace weft::lowering {
namespace {

/// What a function keeps on the stack, besides the registers that it spills.
constexpr std::int64_t kMaxArrayBytesInFrame = 4 << 10;
constexpr std::int64_t kAlignment = 64;

template <class Instruction>
std::vector<Instruction*> all_in(llvm::Function& function) {
  std::vector<Instruction*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* match = llvm::dyn_cast<Instruction>(&instruction)) found.push_back(match);
  }
  return found;
}

std::vector<llvm::CallInst*> own_calls_in(llvm::Function& function) {
  std::vector<llvm::CallInst*> calls = all_in<llvm::CallInst>(function);
  std::erase_if(calls, [](const llvm::CallInst* call) {
    return !call->getCalledFunction() || call->getCalledFunction()->isDeclaration();
  });
  return calls;
}

void inline_copies(llvm::Function& function) {
  for (llvm::MemCpyInst* copy : all_in<llvm::MemCpyInst>(function)) {
    llvm::Type* pointer = copy->getRawDest()->getType();
    copy->setCalledFunction(llvm::Intrinsic::getOrInsertDeclaration(
        function.getParent(), llvm::Intrinsic::memcpy_inline,
        {pointer, pointer, copy->getLength()->getType()}));
  }
}

/// Replaces a function by one that also takes a pointer, for which its callers pass nothing yet.
void add_room_parameter(llvm::Function& old) {
  llvm::Type* pointer = llvm::PointerType::getUnqual(old.getContext());
  llvm::SmallVector<llvm::Type*> parameters(old.getFunctionType()->params());
  parameters.push_back(pointer);
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(old.getReturnType(), parameters, /*isVarArg=*/false),
      old.getLinkage(), "", old.getParent());
  function->copyAttributesFrom(&old);
  function->takeName(&old);
  function->splice(function->end(), &old);
  for (auto [before, after] : llvm::zip(old.args(), function->args()))
    before.replaceAllUsesWith(&after);
  while (!old.use_empty()) {
    auto* call = llvm::cast<llvm::CallInst>(old.user_back());
    llvm::SmallVector<llvm::Value*> arguments(call->args());
    arguments.push_back(llvm::PoisonValue::get(pointer));
    call->replaceAllUsesWith(llvm::CallInst::Create(function, arguments, "", call->getIterator()));
    call->eraseFromParent();
  }
  old.eraseFromParent();
}

/// Uses the room as a second stack: a function takes the start, and passes the rest on.
class RoomPlanner {
 public:
  /// Gives the bytes that the callee and its own callees take.
  std::int64_t give_room(llvm::CallInst& call, llvm::Value* room, std::int64_t offset) {
    llvm::Function* callee = call.getCalledFunction();
    if (!needs_.contains(callee)) needs_.emplace(callee, move_arrays(*callee));
    const std::int64_t bytes = needs_[callee];
    if (bytes > 0) call.setArgOperand(call.arg_size() - 1, advance(room, offset, call));
    return bytes;
  }

 private:
  static llvm::Value* advance(llvm::Value* room, std::int64_t bytes, llvm::Instruction& before) {
    llvm::LLVMContext& context = room->getContext();
    return llvm::GetElementPtrInst::Create(
        llvm::Type::getInt8Ty(context), room,
        llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), bytes), "", before.getIterator());
  }

  static std::int64_t bytes_of(const llvm::AllocaInst* array) {
    return static_cast<std::int64_t>(
        llvm::alignTo(array->getAllocationSize(array->getDataLayout()).value(), kAlignment));
  }

  /// The smallest arrays stay.
  std::int64_t move_arrays(llvm::Function& function) {
    llvm::Value* room = function.getArg(function.arg_size() - 1);
    std::vector<llvm::AllocaInst*> arrays = all_in<llvm::AllocaInst>(function);
    std::ranges::stable_sort(arrays, {}, bytes_of);
    std::int64_t seen = 0, moved = 0, most_below = 0;
    for (llvm::AllocaInst* array : arrays) {
      seen += bytes_of(array);
      if (seen <= kMaxArrayBytesInFrame) continue;
      array->replaceAllUsesWith(advance(room, moved, *array));
      moved += bytes_of(array);
      array->eraseFromParent();
    }
    for (llvm::CallInst* call : own_calls_in(function))
      most_below = std::max(most_below, give_room(*call, room, moved));
    return moved + most_below;
  }

  std::map<llvm::Function*, std::int64_t> needs_;
};

/// A private name such as `step.kernel_3` says in a profile whose it is, and cannot be the user's.
void rename(llvm::Module& code, const std::string& name) {
  for (llvm::GlobalValue& symbol : code.global_values()) {
    if (symbol.hasLocalLinkage()) symbol.setName(name + "." + symbol.getName().str());
  }
  std::map<std::string, llvm::Function*> exported;
  for (llvm::Function& function : code) {
    if (function.hasLocalLinkage() || function.isDeclaration()) continue;
    exported[name + function.getName().drop_front(kExportedName.size()).str()] = &function;
    function.setName("");
  }
  for (const auto& [own_name, function] : exported) function->setName(own_name);
}

}  // namespace

std::int64_t make_freestanding(llvm::Module& code, std::string_view name) {
  std::vector<llvm::Function*> functions;
  for (llvm::Function& function : code) {
    if (!function.isDeclaration()) functions.push_back(&function);
  }
  for (llvm::Function* function : functions) {
    inline_copies(*function);
    // A large frame must not step over the guard page of a small stack.
    function->addFnAttr("probe-stack", "inline-asm");
    if (function->hasLocalLinkage()) add_room_parameter(*function);
  }
  llvm::CallInst& first = *own_calls_in(*code.getFunction(kExportedName)).front();
  const std::int64_t bytes = RoomPlanner().give_room(first, first.getArgOperand(0), 0);
  rename(code, std::string(name));
  return bytes;
}

void expect_no_undefined_symbols(std::string_view object) {
  const auto file =
      llvm::cantFail(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, "")));
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    detail::invariant((llvm::cantFail(symbol.getFlags()) & symbol.SF_Undefined) == 0,
                      "exported code calls " + llvm::cantFail(symbol.getName()).str());
  }
}

}  // namespace weft::lowering
