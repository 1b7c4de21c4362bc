// Functions, memory, control flow and GPU operations. The arithmetic is in value.cc.
#include "weft/lowering/mlir/builder.h"

#include <algorithm>
#include <string>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "weft/base/fail.h"
#include "weft/lowering/mlir/state.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

namespace gpu = mlir::gpu;
namespace scf = mlir::scf;
using detail::invariant;
using Guard = mlir::OpBuilder::InsertionGuard;
using State = Builder::State;

constexpr int kAlignment = 64;
constexpr unsigned kGpuGlobalSpace = 1;
constexpr unsigned kGpuSharedSpace = 3;
constexpr auto kRelaxed = mlir::LLVM::AtomicOrdering::monotonic;
constexpr llvm::StringRef kWholeGpu = "device";

mlir::Type pointer_type(State& state) {
  return mlir::LLVM::LLVMPointerType::get(state.ops.getContext());
}
Pointer wrap_pointer(mlir::Value pointer) { return {pointer.getAsOpaquePointer()}; }
DType in_memory(DType dtype) { return dtype == bool_ ? u8 : dtype; }

llvm::SmallVector<mlir::Value> unwrap_all(const auto& values) {
  return llvm::map_to_vector(values, [](const auto& value) { return unwrap(value.handle); });
}

Builder::Values wrap_all(mlir::ValueRange results, Builder::Values like) {
  for (auto [value, result] : llvm::zip_equal(like, results)) value = wrap(result, value);
  return like;
}

/// Adds a function or a global to the module, and leaves the insertion point as it is.
template <class Op, class... Args>
Op create_symbol(State& state, Args&&... args) {
  const Guard guard(state.ops);
  state.ops.setInsertionPointToEnd(&state.symbols->getRegion(0).front());
  return state.create<Op>(std::forward<Args>(args)...);
}

mlir::Block* create_gpu_kernel(State& state, const FunctionSignature& signature,
                               mlir::FunctionType type) {
  // LLVM aborts the process on a name that PTX cannot spell.
  invariant(llvm::all_of(signature.name, [](char c) { return llvm::isAlnum(c) || c == '_'; }),
            "a GPU kernel's name may hold only letters, digits and underscores");
  auto kernel = create_symbol<gpu::GPUFuncOp>(state, signature.name, type);
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), state.ops.getUnitAttr());
  if (signature.threads > 0) {
    kernel.setKnownBlockSizeAttr(state.ops.getDenseI32ArrayAttr({signature.threads, 1, 1}));
  }
  return &kernel.front();
}

llvm::SmallVector<llvm::StringRef> llvm_attributes(FunctionKind kind) {
  if (kind == FunctionKind::kColdKernel) return {"noinline", "optnone", "cold"};
  return {"noinline"};
}

mlir::Block* create_host_function(State& state, const FunctionSignature& signature,
                                  mlir::FunctionType type) {
  auto function = create_symbol<mlir::func::FuncOp>(state, signature.name, type);
  if (signature.kind != FunctionKind::kEntry) {
    function.setPrivate();
    function->setAttr("llvm.linkage", mlir::LLVM::LinkageAttr::get(state.ops.getContext(),
                                                                   mlir::LLVM::Linkage::Internal));
    function->setAttr("passthrough", state.ops.getStrArrayAttr(llvm_attributes(signature.kind)));
  }
  return function.addEntryBlock();
}

/// Calls `name`, and first declares it with `results` if the module lacks it.
mlir::func::CallOp create_call(State& state, std::string_view name,
                               std::span<const Argument> arguments, mlir::TypeRange results) {
  const llvm::SmallVector<mlir::Value> operands = unwrap_all(arguments);
  mlir::FunctionType& type = state.functions[name];
  if (!type) {
    type = state.ops.getFunctionType(mlir::ValueRange(operands).getTypes(), results);
    create_symbol<mlir::func::FuncOp>(state, name, type).setPrivate();
  }
  return state.create<mlir::func::CallOp>(llvm::StringRef(name), type.getResults(), operands);
}

/// A global array, which is read-only if it has `contents`.
mlir::LLVM::GlobalOp create_global(State& state, mlir::Type element, std::int64_t count,
                                   mlir::Attribute contents, unsigned address_space) {
  return create_symbol<mlir::LLVM::GlobalOp>(
      state, mlir::LLVM::LLVMArrayType::get(element, count),
      /*isConstant=*/contents != nullptr, mlir::LLVM::Linkage::Internal,
      "global_" + std::to_string(state.global_count++), contents, kAlignment, address_space,
      /*dsoLocal=*/true);
}

Pointer address_of(State& state, mlir::LLVM::GlobalOp global) {
  const mlir::Value address = state.create<mlir::LLVM::AddressOfOp>(global);
  if (global.getAddrSpace() == 0) return wrap_pointer(address);
  return wrap_pointer(state.create<mlir::LLVM::AddrSpaceCastOp>(pointer_type(state), address));
}

/// The address of an element, or a vector of them.
mlir::Value element_address(State& state, Pointer base, Value offset, DType dtype) {
  mlir::Type result = pointer_type(state);
  if (offset.lanes > 1) result = mlir::VectorType::get({offset.lanes}, result);
  // LLVM reads every offset as signed.
  if (!is_signed_integer(offset.dtype)) offset = cast(offset, i64);
  return state.create<mlir::LLVM::GEPOp>(result, state.type(in_memory(dtype)), unwrap(base),
                                         mlir::ValueRange(unwrap(offset)));
}

/// A GPU moves a vector with one instruction only if it is aligned.
unsigned alignment_of(const State& state, DType dtype, int lanes) {
  return itemsize(dtype) * (state.target.is_gpu() ? lanes : 1);
}

mlir::LLVM::AtomicBinOp atomic_instruction(Builder::Atomic operation, DType dtype) {
  using mlir::LLVM::AtomicBinOp;
  if (operation == Builder::Atomic::kAdd) {
    return is_float(dtype) ? AtomicBinOp::fadd : AtomicBinOp::add;
  }
  invariant(is_integer(dtype), "only integers have an atomic maximum and minimum");
  const bool is_max = operation == Builder::Atomic::kMax;
  if (is_signed_integer(dtype)) return is_max ? AtomicBinOp::max : AtomicBinOp::min;
  return is_max ? AtomicBinOp::umax : AtomicBinOp::umin;
}

/// The same bytes, of which LLVM no longer knows that they were loaded together. Its NVPTX back end
/// (version 21) makes signed comparisons of such bytes without extending their signs.
Value hide_origin(State& state, Value bytes) {
  std::vector<Value> lanes;
  for (int lane = 0; lane < bytes.lanes; ++lane) {
    const Value wide = cast(bitcast(lanes_of(bytes, lane, 1), u8), u16);
    auto move = state.create<mlir::LLVM::InlineAsmOp>(
        state.type(u16), mlir::ValueRange(unwrap(wide)), "mov.b16 $0, $1;", "=h,h",
        /*has_side_effects=*/false, /*is_align_stack=*/false,
        mlir::LLVM::tailcallkind::TailCallKind::None, mlir::LLVM::AsmDialectAttr(),
        mlir::ArrayAttr());
    lanes.push_back(cast(wrap(move.getRes(), wide), bytes.dtype));
  }
  return join_lanes(lanes);
}

mlir::Value all_lanes(Value like) {
  return unwrap(splat(like.builder->constant(ir::Scalar::of(true)), like.lanes));
}

/// Ends `block` by yielding `values`, spread over the lanes of `like`.
void yield(State& state, mlir::Block* block, Builder::Values values, const Builder::Values& like) {
  invariant(values.size() == like.size(), "a region yields the wrong number of values");
  state.ops.setInsertionPointToEnd(block);
  for (auto [value, model] : llvm::zip_equal(values, like)) value = splat(value, model.lanes);
  state.create<scf::YieldOp>(unwrap_all(values));
}

template <class Op>
Value gpu_index(Builder& builder) {
  State& state = builder.state();
  const mlir::Value position = state.create<Op>(gpu::Dimension::x);
  return wrap(state.create<mlir::arith::IndexCastOp>(state.type(i64), position),
              {&builder, nullptr, i64});
}

}  // namespace

Builder::State::State(const Target& chosen)
    : target(chosen),
      conversion(lease_conversion(chosen)),
      ops(context_of(*conversion)),
      location(ops.getUnknownLoc()),
      module(mlir::ModuleOp::create(location)),
      symbols(*module) {
  if (target.is_gpu()) symbols = create_symbol<gpu::GPUModuleOp>(*this, "kernels");
}

Builder::Builder(const Target& target) : state_(std::make_unique<State>(target)) {}
Builder::~Builder() = default;

const Target& Builder::target() const { return state_->target; }

void Builder::set_location(Location location) {
  state_->location = mlir::FileLineColLoc::get(state_->ops.getContext(), location.file_name(),
                                               location.line(), location.column());
}

void Builder::function(const FunctionSignature& signature,
                       const std::function<Value(const Function&)>& body) {
  State& state = *state_;
  const bool on_gpu = signature.kind == FunctionKind::kGpuKernel;
  const bool has_status =
      signature.kind == FunctionKind::kEntry || signature.kind == FunctionKind::kPart;
  llvm::SmallVector<mlir::Type> inputs(signature.pointers, pointer_type(state));
  inputs.append(signature.integers, state.type(i64));
  const llvm::SmallVector<mlir::Type> results(has_status ? 1 : 0, state.type(i32));
  const mlir::FunctionType type = state.ops.getFunctionType(inputs, results);
  invariant(state.functions.try_emplace(signature.name, type).second,
            "a function is defined twice");

  const Guard guard(state.ops);
  const llvm::SaveAndRestore outer_location(state.location);
  const llvm::SaveAndRestore outer_entry(
      state.entry, (on_gpu ? create_gpu_kernel : create_host_function)(state, signature, type));
  state.ops.setInsertionPointToEnd(state.entry);
  Function parameters;
  for (const mlir::Value argument : state.entry->getArguments().take_front(signature.pointers)) {
    parameters.pointers.push_back(wrap_pointer(argument));
  }
  for (const mlir::Value argument : state.entry->getArguments().drop_front(signature.pointers)) {
    parameters.integers.push_back(wrap(argument, {this, nullptr, i64}));
  }

  const Value status = body(parameters);
  invariant(has_status == (status.handle != nullptr), "a function's status does not suit its kind");
  if (on_gpu) {
    state.create<gpu::ReturnOp>();
  } else {
    state.create<mlir::func::ReturnOp>(
        llvm::SmallVector<mlir::Value>(results.size(), unwrap(status)));
  }
}

bool Builder::has_function(std::string_view name) const { return state_->functions.contains(name); }

void Builder::call(std::string_view name, std::span<const Argument> arguments) {
  create_call(*state_, name, arguments, {});
}

Value Builder::call_for_status(std::string_view name, std::span<const Argument> arguments) {
  mlir::func::CallOp call = create_call(*state_, name, arguments, state_->type(i32));
  invariant(call.getNumResults() == 1, "the function returns no status");
  return wrap(call.getResult(0), {this, nullptr, i32});
}

Pointer Builder::address_of_function(std::string_view name) {
  const mlir::FunctionType type = state_->functions.lookup(name);
  invariant(type != nullptr, "a function must be defined before its address is taken");
  const mlir::Value function = state_->create<mlir::func::ConstantOp>(type, llvm::StringRef(name));
  // The function becomes a pointer when it is lowered, and then this cast goes away.
  return wrap_pointer(
      state_->create<mlir::UnrealizedConversionCastOp>(pointer_type(*state_), function)
          .getResult(0));
}

Pointer Builder::stack(std::int64_t bytes) {
  const Guard guard(state_->ops);
  state_->ops.setInsertionPointToStart(state_->entry);
  return wrap_pointer(state_->create<mlir::LLVM::AllocaOp>(pointer_type(*state_), state_->type(u8),
                                                           unwrap(index(bytes)), kAlignment));
}

Pointer Builder::table(std::span<const ir::Scalar> elements) {
  invariant(!elements.empty(), "a table needs an element");
  const DType dtype = in_memory(elements[0].dtype);
  std::vector<char> bytes;
  for (const ir::Scalar& element : elements) {
    const auto* first = reinterpret_cast<const char*>(&element.bits);
    bytes.insert(bytes.end(), first, first + itemsize(dtype));
  }
  return table(bytes, dtype);
}

Pointer Builder::table(std::span<const char> bytes, DType dtype) {
  const std::int64_t count = std::ssize(bytes) / itemsize(dtype);
  const auto type = mlir::RankedTensorType::get({count}, state_->type(dtype));
  const auto contents =
      mlir::DenseElementsAttr::getFromRawBuffer(type, {bytes.data(), bytes.size()});
  mlir::Operation*& global = state_->tables[contents];
  if (!global) {
    global = create_global(*state_, state_->type(dtype), count, contents,
                           target().is_gpu() ? kGpuGlobalSpace : 0);
  }
  return address_of(*state_, mlir::cast<mlir::LLVM::GlobalOp>(global));
}

Value Builder::as_integer(Pointer pointer) {
  return wrap(state_->create<mlir::LLVM::PtrToIntOp>(state_->type(i64), unwrap(pointer)),
              {this, nullptr, i64});
}

Pointer Builder::advance(Pointer base, Value bytes) {
  return wrap_pointer(element_address(*state_, base, bytes, u8));
}

Value Builder::load(Pointer base, Value offset, DType dtype, int lanes) {
  const DType stored = in_memory(dtype);
  const mlir::Value loaded = state_->create<mlir::LLVM::LoadOp>(
      state_->type(stored, lanes), element_address(*state_, base, offset, dtype),
      alignment_of(*state_, dtype, lanes));
  const Value elements = wrap(loaded, {this, nullptr, stored, lanes});
  if (target().is_gpu() && lanes > 1 && (dtype == i8 || dtype == u8)) {
    return hide_origin(*state_, elements);
  }
  return cast(elements, dtype);
}

void Builder::store(Pointer base, Value offset, Value value) {
  const mlir::Value address = element_address(*state_, base, offset, value.dtype);
  state_->create<mlir::LLVM::StoreOp>(unwrap(cast(value, in_memory(value.dtype))), address,
                                      alignment_of(*state_, value.dtype, value.lanes));
}

Value Builder::gather(Pointer base, Value offsets, DType dtype) {
  if (offsets.lanes == 1) return load(base, offsets, dtype);
  const DType stored = in_memory(dtype);
  const mlir::Value addresses = element_address(*state_, base, offsets, dtype);
  const mlir::Value loaded = state_->create<mlir::LLVM::masked_gather>(
      state_->type(stored, offsets.lanes), addresses, all_lanes(offsets), mlir::ValueRange(),
      itemsize(dtype));
  return cast(wrap(loaded, offsets, stored), dtype);
}

void Builder::scatter(Pointer base, Value offsets, Value value) {
  const int lanes = std::max(offsets.lanes, value.lanes);
  if (lanes == 1) return store(base, offsets, value);
  const mlir::Value addresses = element_address(*state_, base, splat(offsets, lanes), value.dtype);
  const Value stored = splat(cast(value, in_memory(value.dtype)), lanes);
  state_->create<mlir::LLVM::masked_scatter>(unwrap(stored), addresses, all_lanes(stored),
                                             itemsize(value.dtype));
}

void Builder::prefetch(Pointer base, Value offset, DType dtype) {
  constexpr int kRead = 0, kAllLevels = 3, kData = 1;
  state_->create<mlir::LLVM::Prefetch>(element_address(*state_, base, offset, dtype), kRead,
                                       kAllLevels, kData);
}

Pointer Builder::load_pointer(Pointer array, std::int64_t position) {
  const mlir::Value address = element_address(*state_, array, index(position), i64);
  return wrap_pointer(
      state_->create<mlir::LLVM::LoadOp>(pointer_type(*state_), address, sizeof(void*)));
}

void Builder::store_pointer(Pointer array, std::int64_t position, Pointer pointer) {
  const mlir::Value address = element_address(*state_, array, index(position), i64);
  state_->create<mlir::LLVM::StoreOp>(unwrap(pointer), address, sizeof(void*));
}

void Builder::copy_small(Pointer target, Pointer source, std::int64_t bytes) {
  state_->create<mlir::LLVM::MemcpyOp>(unwrap(target), unwrap(source), unwrap(index(bytes)),
                                       /*isVolatile=*/false);
}

Builder::Values Builder::for_loop(Value begin, Value end, Value step, const Values& initial,
                                  const std::function<Values(Value, const Values&)>& body) {
  // An empty callback keeps MLIR from ending the block itself.
  auto loop = state_->create<scf::ForOp>(unwrap(begin), unwrap(end), unwrap(step),
                                         unwrap_all(initial), [](auto&&...) {});
  const Guard guard(state_->ops);
  state_->ops.setInsertionPointToEnd(loop.getBody());
  yield(*state_, loop.getBody(),
        body(wrap(loop.getInductionVar(), begin), wrap_all(loop.getRegionIterArgs(), initial)),
        initial);
  return wrap_all(loop.getResults(), initial);
}

void Builder::for_loop(Value begin, Value end, Value step, const std::function<void(Value)>& body) {
  for_loop(begin, end, step, {}, [&](Value i, const Values&) {
    body(i);
    return Values{};
  });
}

void Builder::while_loop(const std::function<Value()>& test, const Body& body) {
  auto loop = state_->create<scf::WhileOp>(mlir::TypeRange(), mlir::ValueRange());
  const Guard guard(state_->ops);
  state_->ops.createBlock(&loop.getBefore());
  state_->create<scf::ConditionOp>(unwrap(test()), mlir::ValueRange());
  state_->ops.createBlock(&loop.getAfter());
  body();
  state_->create<scf::YieldOp>();
}

void Builder::if_then(Value condition, const Body& on_true, const Body& on_false) {
  auto branch = state_->create<scf::IfOp>(unwrap(condition), /*withElseRegion=*/bool(on_false));
  const Guard guard(state_->ops);
  state_->ops.setInsertionPointToStart(branch.thenBlock());
  on_true();
  if (!on_false) return;
  state_->ops.setInsertionPointToStart(branch.elseBlock());
  on_false();
}

Builder::Values Builder::if_else(Value condition, const std::function<Values()>& on_true,
                                 const std::function<Values()>& on_false) {
  State& state = *state_;
  // The result types are known only once the branches are built, so a draft holds them until then.
  auto draft = state.create<scf::IfOp>(mlir::TypeRange(), unwrap(condition));
  mlir::Block* true_block = state.ops.createBlock(&draft.getThenRegion());
  const Values if_true = on_true();
  mlir::Block* false_block = state.ops.createBlock(&draft.getElseRegion());
  const Values if_false = on_false();
  Values results = if_true;
  for (auto [result, other] : llvm::zip(results, if_false)) {
    result.lanes = std::max(result.lanes, other.lanes);
  }
  yield(state, true_block, if_true, results);
  yield(state, false_block, if_false, results);

  state.ops.setInsertionPointAfter(draft);
  auto branch = state.create<scf::IfOp>(true_block->back().getOperandTypes(), unwrap(condition));
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return wrap_all(branch.getResults(), results);
}

Value opaque(Value x) {
  const mlir::Value operand = unwrap(x);
  auto nothing = x.builder->state().create<mlir::LLVM::InlineAsmOp>(
      operand.getType(), operand, "", "=r,0", /*has_side_effects=*/false, /*is_align_stack=*/false,
      mlir::LLVM::tailcallkind::TailCallKind::None, mlir::LLVM::AsmDialectAttr(),
      mlir::ArrayAttr());
  return wrap(nothing.getRes(), x);
}

Value rarely(Value condition) {
  const mlir::Value expected = unwrap(constant_like(condition, false));
  return wrap(condition.builder->state().create<mlir::LLVM::ExpectOp>(unwrap(condition), expected),
              condition);
}

Value Builder::thread_index() { return gpu_index<gpu::ThreadIdOp>(*this); }
Value Builder::block_index() { return gpu_index<gpu::BlockIdOp>(*this); }

Pointer Builder::shared(std::int64_t bytes) {
  return address_of(*state_, create_global(*state_, state_->type(u8), bytes, {}, kGpuSharedSpace));
}

Pointer Builder::shared_scratch(std::int64_t bytes) {
  mlir::Operation*& global = state_->scratches[{state_->entry, bytes}];
  if (!global) global = create_global(*state_, state_->type(u8), bytes, {}, kGpuSharedSpace);
  return address_of(*state_, mlir::cast<mlir::LLVM::GlobalOp>(global));
}

void Builder::barrier() { state_->create<gpu::BarrierOp>(); }

void Builder::end_thread() {
  state_->create<mlir::LLVM::InlineAsmOp>(
      mlir::Type(), mlir::ValueRange(), "exit;", "~{memory}", /*has_side_effects=*/true,
      /*is_align_stack=*/false, mlir::LLVM::tailcallkind::TailCallKind::None,
      mlir::LLVM::AsmDialectAttr(), mlir::ArrayAttr());
}

Value Builder::shuffle_xor(Value x, int mask) {
  // The instruction moves 32 bits.
  if (x.dtype == bool_) return shuffle_xor(cast(x, u32), mask) != 0;
  if (itemsize(x.dtype) < 4) {
    const DType narrow = itemsize(x.dtype) == 1 ? u8 : u16;
    return bitcast(cast(shuffle_xor(cast(bitcast(x, narrow), u32), mask), narrow), x.dtype);
  }
  if (itemsize(x.dtype) == 8) {
    const Value low = shuffle_xor(cast(bitcast(x, u64), u32), mask);
    const Value high = shuffle_xor(cast(bitcast(x, u64) >> 32, u32), mask);
    return bitcast(cast(high, u64) << 32 | cast(low, u64), x.dtype);
  }
  auto shuffle = state_->create<gpu::ShuffleOp>(unwrap(x), mask, kWarpSize, gpu::ShuffleMode::XOR);
  return wrap(shuffle.getShuffleResult(), x);
}

void Builder::atomic_update(Atomic operation, Pointer base, Value offset, Value operand) {
  state_->create<mlir::LLVM::AtomicRMWOp>(atomic_instruction(operation, operand.dtype),
                                          element_address(*state_, base, offset, operand.dtype),
                                          unwrap(operand), kRelaxed, kWholeGpu);
}

Value Builder::compare_and_swap(Pointer base, Value offset, Value expected, Value desired) {
  const mlir::Value found_and_success = state_->create<mlir::LLVM::AtomicCmpXchgOp>(
      element_address(*state_, base, offset, expected.dtype), unwrap(expected), unwrap(desired),
      kRelaxed, kRelaxed, kWholeGpu);
  const std::int64_t first = 0;
  return wrap(state_->create<mlir::LLVM::ExtractValueOp>(found_and_success, llvm::ArrayRef(first)),
              expected);
}

std::string Builder::text() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  state_->module->print(out, mlir::OpPrintingFlags().enableDebugInfo());
  return text;
}

}  // namespace weft::lowering
