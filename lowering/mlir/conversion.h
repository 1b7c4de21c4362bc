// From the dialects that a `Builder` uses to LLVM's own IR.
#pragma once

#include <memory>

#include "weft/lowering/mlir/builder.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace mlir {
class MLIRContext;
}

namespace weft::lowering {

/// An MLIR context with one platform's dialects, and the patterns that lower them.
struct Conversion;

/// A conversion that no other module is using.
std::shared_ptr<Conversion> lease_conversion(const Target& target);
mlir::MLIRContext* context_of(Conversion& conversion);

/// Verifies the module, lowers it in place to the `llvm` and `nvvm` dialects, and translates it.
std::unique_ptr<llvm::Module> to_llvm(Builder& module, llvm::LLVMContext& context);

}  // namespace weft::lowering
