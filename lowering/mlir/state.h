// The MLIR objects behind a `Builder`. Only the files of this folder include this.
#pragma once

#include <memory>
#include <utility>

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/mlir/conversion.h"

namespace weft::lowering {

struct Builder::State {
  explicit State(const Target& chosen);

  /// Appends an operation at the insertion point.
  template <class Op, class... Args>
  Op create(Args&&... args) {
    return ops.create<Op>(location, std::forward<Args>(args)...);
  }

  /// f16 and bf16 are carried as their 16 bits, so that LLVM never computes in them.
  mlir::Type type(DType dtype, int lanes = 1);

  Target target;
  std::shared_ptr<Conversion> conversion;
  mlir::OpBuilder ops;
  mlir::Location location;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The operation that holds the functions and globals: the module, or the `gpu.module` in it.
  mlir::Operation* symbols;
  /// The first block of the function that is being built.
  mlir::Block* entry = nullptr;
  llvm::StringMap<mlir::FunctionType> functions;
  /// The global that holds each table, by its contents.
  llvm::DenseMap<mlir::Attribute, mlir::Operation*> tables;
  /// The global that holds each `shared_scratch`, by its function's first block and its bytes.
  llvm::DenseMap<std::pair<mlir::Block*, std::int64_t>, mlir::Operation*> scratches;
  int global_count = 0;
};

inline mlir::Value unwrap(void* handle) { return mlir::Value::getFromOpaquePointer(handle); }
inline mlir::Value unwrap(Value value) { return unwrap(value.handle); }
inline mlir::Value unwrap(Pointer pointer) { return unwrap(pointer.handle); }

/// `result` as a value of the same builder, dtype and lanes as `like`.
inline Value wrap(mlir::Value result, Value like) {
  like.handle = result.getAsOpaquePointer();
  return like;
}

inline Value wrap(mlir::Value result, Value like, DType dtype) {
  like.dtype = dtype;
  return wrap(result, like);
}

}  // namespace weft::lowering
