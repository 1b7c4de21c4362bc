#include "weft/lowering/mlir/conversion.h"

#include <array>
#include <string>

#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "weft/base/fail.h"
#include "weft/lowering/mlir/pool.h"
#include "weft/lowering/mlir/state.h"

namespace weft::lowering {
namespace {

mlir::MLIRContext* with_dialects(mlir::MLIRContext& context, Platform platform) {
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  context
      .loadDialect<mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect, mlir::func::FuncDialect,
                   mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  context.getOrLoadDialect("llvm");
  if (platform == Platform::kCuda) {
    mlir::registerGPUDialectTranslation(context);
    mlir::registerNVVMDialectTranslation(context);
    context.getOrLoadDialect("gpu");
    context.getOrLoadDialect("nvvm");
  }
  return &context;
}

mlir::RewritePatternSet lowering_patterns(mlir::LLVMTypeConverter& types, Platform platform) {
  mlir::RewritePatternSet patterns(&types.getContext());
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::populateFuncToLLVMConversionPatterns(types, patterns);
  // These must win over the GPU patterns, which turn `math` into calls on NVIDIA's libdevice.
  mlir::populateMathToLLVMConversionPatterns(types, patterns, /*approximateLog1p=*/false,
                                             /*benefit=*/2);
  if (platform == Platform::kCuda) {
    mlir::configureGpuToNVVMTypeConverter(types);
    mlir::populateGpuToNVVMConversionPatterns(types, patterns);
  }
  return patterns;
}

}  // namespace

struct Conversion {
  explicit Conversion(Platform platform)
      : types(with_dialects(context, platform)),
        patterns(lowering_patterns(types, platform)),
        target(context) {
    target.addLegalDialect("llvm", "nvvm");
    target.addLegalOp<mlir::ModuleOp, mlir::UnrealizedConversionCastOp, mlir::gpu::GPUModuleOp>();
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::LLVMTypeConverter types;
  mlir::FrozenRewritePatternSet patterns;
  mlir::ConversionTarget target;
};

std::shared_ptr<Conversion> lease_conversion(const Target& target) {
  const Platform platform = target.platform;
  // A context that goes back to the pool would keep the arrays that an exported function captures.
  if (!target.has_runtime) return std::make_shared<Conversion>(platform);
  static auto& pools = *new std::array<Pool<Conversion>, 2>;
  return pools[static_cast<int>(platform)].lease(
      [&] { return std::make_unique<Conversion>(platform); });
}

mlir::MLIRContext* context_of(Conversion& conversion) { return &conversion.context; }

std::unique_ptr<llvm::Module> to_llvm(Builder& module, llvm::LLVMContext& context) {
  const Builder::State& state = module.state();
  Conversion& conversion = *state.conversion;
  std::string complaints = "MLIR refuses the generated code:";
  const mlir::ScopedDiagnosticHandler handler(
      &conversion.context, [&](mlir::Diagnostic& diagnostic) {
        llvm::raw_string_ostream(complaints)
            << '\n'
            << diagnostic.getLocation() << ": " << diagnostic.str();
      });
  const auto check = [&](bool succeeded) { detail::invariant(succeeded, complaints); };

  check(mlir::verify(*state.module).succeeded());
  check(
      mlir::applyFullConversion(state.symbols, conversion.target, conversion.patterns).succeeded());
  llvm::SmallVector<mlir::UnrealizedConversionCastOp> casts;
  state.symbols->walk([&](mlir::UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  mlir::reconcileUnrealizedCasts(casts);

  std::unique_ptr<llvm::Module> result =
      mlir::translateModuleToLLVMIR(state.symbols, context, "weft", /*disableVerification=*/true);
  check(result != nullptr);
  return result;
}

}  // namespace weft::lowering
