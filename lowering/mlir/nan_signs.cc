#include "weft/lowering/mlir/nan_signs.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace weft::lowering {
namespace {

bool calls(const llvm::Value& value, llvm::Intrinsic::ID intrinsic) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&value);
  return call != nullptr && call->getIntrinsicID() == intrinsic;
}

bool is_negation(const llvm::Value& value) { return llvm::isa<llvm::UnaryOperator>(value); }

/// Arithmetic, comparisons and conversions promise no sign for a NaN.
bool hides_sign(const llvm::User& user) {
  if (llvm::isa<llvm::BitCastInst>(user) || calls(user, llvm::Intrinsic::copysign)) return false;
  return llvm::isa<llvm::BinaryOperator, llvm::FCmpInst, llvm::CastInst, llvm::IntrinsicInst>(user);
}

bool can_be_seen(const llvm::Value& value, std::set<const llvm::Value*>& visited) {
  if (!visited.insert(&value).second) return false;
  return std::any_of(value.user_begin(), value.user_end(), [&](const llvm::User* user) {
    const bool passes_on = llvm::isa<llvm::SelectInst, llvm::PHINode>(user) || is_negation(*user);
    return passes_on ? can_be_seen(*user, visited) : !hides_sign(*user);
  });
}

/// The type is a float, or a pair of halves.
void replace_with_logic(llvm::Instruction& change) {
  llvm::Type* const type = change.getType();
  const unsigned width = type->getPrimitiveSizeInBits().getFixedValue();
  const llvm::APInt signs =
      llvm::APInt::getSplat(width, llvm::APInt::getSignMask(type->getScalarSizeInBits()));
  const bool negates = is_negation(change);
  const std::string text = fmt::format("{}.b{} $0, $1, {:#x};", negates ? "xor" : "and", width,
                                       (negates ? signs : ~signs).getZExtValue());
  const char* const registers = width == 16 ? "=h,h" : width == 32 ? "=r,r" : "=l,l";
  llvm::Type* const bits = llvm::IntegerType::get(change.getContext(), width);
  llvm::InlineAsm* const logic = llvm::InlineAsm::get(llvm::FunctionType::get(bits, {bits}, false),
                                                      text, registers, /*hasSideEffects=*/false);
  const auto here = change.getIterator();
  llvm::Value* const operand = new llvm::BitCastInst(change.getOperand(0), bits, "", here);
  llvm::CallInst* const result = llvm::CallInst::Create(logic, {operand}, "", here);
  result->setDoesNotAccessMemory();
  change.replaceAllUsesWith(new llvm::BitCastInst(result, type, "", here));
  change.eraseFromParent();
}

}  // namespace

void keep_signs_of_nan(llvm::Module& code) {
  std::vector<llvm::Instruction*> changes;
  for (llvm::Function& function : code) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (!is_negation(instruction) && !calls(instruction, llvm::Intrinsic::fabs)) continue;
      std::set<const llvm::Value*> visited;
      const bool fits_register = instruction.getType()->getPrimitiveSizeInBits() <= 64;
      if (fits_register && can_be_seen(instruction, visited)) changes.push_back(&instruction);
    }
  }
  for (llvm::Instruction* change : changes) replace_with_logic(*change);
}

}  // namespace weft::lowering
