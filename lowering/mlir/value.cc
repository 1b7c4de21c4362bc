// The operations on values that builder.h declares, in the `arith`, `math` and `vector` dialects.
#include <algorithm>
#include <array>
#include <numeric>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "weft/base/fail.h"
#include "weft/lowering/mlir/emulation.h"
#include "weft/lowering/mlir/state.h"

namespace weft::lowering {
namespace {

namespace arith = mlir::arith;
using detail::invariant;

bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
int bit_width(DType dtype) { return dtype == bool_ ? 1 : 8 * itemsize(dtype); }

mlir::Type with_lanes(mlir::Type element, int lanes) {
  return lanes == 1 ? element : mlir::VectorType::get({lanes}, element);
}

Value make_constant(Builder& builder, ir::Scalar number, int lanes) {
  Builder::State& state = builder.state();
  const mlir::Type element = state.type(number.dtype);
  const llvm::APInt bits(bit_width(number.dtype), number.bits);
  mlir::TypedAttr attribute;
  if (auto real = mlir::dyn_cast<mlir::FloatType>(element)) {
    attribute = mlir::FloatAttr::get(real, llvm::APFloat(real.getFloatSemantics(), bits));
  } else {
    attribute = mlir::IntegerAttr::get(element, bits);
  }
  if (lanes > 1) {
    attribute = mlir::DenseElementsAttr::get(mlir::VectorType::get({lanes}, element),
                                             mlir::Attribute(attribute));
  }
  return wrap(state.create<arith::ConstantOp>(attribute), {&builder, nullptr, number.dtype, lanes});
}

/// The terms as values of one dtype and one number of lanes, which is at least that of `context`.
template <std::size_t N>
std::array<Value, N> unify(const std::array<Term, N>& terms, Value context = {}) {
  const auto typed =
      std::ranges::find_if(terms, [](const Term& term) { return term.value.builder != nullptr; });
  Builder* builder = typed == terms.end() ? context.builder : typed->value.builder;
  invariant(builder != nullptr, "an operation needs at least one value");
  const DType dtype = typed == terms.end() ? terms[0].number.dtype : typed->value.dtype;
  int lanes = context.lanes;
  for (const Term& term : terms) lanes = std::max(lanes, term.value.lanes);

  std::array<Value, N> values;
  std::ranges::transform(terms, values.begin(), [&](const Term& term) {
    if (!term.value.builder) return make_constant(*builder, term.number.astype(dtype), lanes);
    invariant(term.value.dtype == dtype, "the operands of an operation differ in dtype");
    return splat(term.value, lanes);
  });
  return values;
}

/// Applies an operation whose result has the type of its first operand.
template <class Op, class... Rest>
Value apply(Value first, Rest... rest) {
  invariant(!is_half(first.dtype), "f16 and bf16 must be converted before arithmetic");
  return wrap(first.builder->state().create<Op>(unwrap(first), unwrap(rest)...), first);
}

template <class FloatOp, class SignedOp = FloatOp, class UnsignedOp = SignedOp>
Value binary(Term a, Term b) {
  const auto [x, y] = unify<2>({a, b});
  if (is_float(x.dtype)) return apply<FloatOp>(x, y);
  return is_signed_integer(x.dtype) ? apply<SignedOp>(x, y) : apply<UnsignedOp>(x, y);
}

using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

Value compare_floats(FloatTest test, Value x, Value y) {
  invariant(!is_half(x.dtype), "f16 and bf16 must be converted before they are compared");
  return wrap(x.builder->state().create<arith::CmpFOp>(test, unwrap(x), unwrap(y)), x, bool_);
}

Value compare(Term a, Term b, FloatTest for_float, IntegerTest for_signed,
              IntegerTest for_unsigned) {
  const auto [x, y] = unify<2>({a, b});
  if (is_float(x.dtype)) return compare_floats(for_float, x, y);
  const IntegerTest test = is_signed_integer(x.dtype) ? for_signed : for_unsigned;
  return wrap(x.builder->state().create<arith::CmpIOp>(test, unwrap(x), unwrap(y)), x, bool_);
}

/// Whether `maximum` and `minimum` are better written out than left to LLVM, which spends three
/// slow blends on each of them on x86 unless one operand is a constant.
bool merges_both_orders(Value x, Value y) {
  const auto is_constant = [](Value value) {
    return unwrap(value).getDefiningOp<arith::ConstantOp>() != nullptr;
  };
  return is_float(x.dtype) && x.builder->target().architecture == Architecture::kX86 &&
         !is_constant(x) && !is_constant(y);
}

template <class Op>
Value rounded(Value x, Value (*emulate)(Value)) {
  return x.builder->target().has_rounding ? apply<Op>(x) : emulate(x);
}

Value float_bits(Value x) { return bitcast(x, x.dtype == f32 ? i32 : i64); }

template <class Op>
Value convert(Value x, DType dtype) {
  Builder::State& state = x.builder->state();
  return wrap(state.create<Op>(state.type(dtype, x.lanes), unwrap(x)), x, dtype);
}

/// `name` is LLVM's for one of a GPU's instructions.
template <class... Operands>
mlir::Value call_intrinsic(const char* name, mlir::Type result, Value first, Operands... rest) {
  Builder::State& state = first.builder->state();
  const std::array operands = {unwrap(first), unwrap(rest)...};
  return state
      .create<mlir::LLVM::CallIntrinsicOp>(result, state.ops.getStringAttr(name),
                                           mlir::ValueRange(operands))
      .getResult(0);
}

template <class... Operands>
Value estimate(const char* name, Value first, Operands... rest) {
  invariant(first.dtype == f32 && first.lanes == 1 && first.builder->target().has_estimates,
            "only a GPU has estimates, for scalars of f32");
  return wrap(call_intrinsic(name, unwrap(first).getType(), first, rest...), first);
}

/// The same bits in lanes of another width.
Value regroup(Builder& builder, mlir::Value bits, DType dtype, int lanes) {
  Builder::State& state = builder.state();
  return wrap(state.create<mlir::LLVM::BitcastOp>(state.type(dtype, lanes), bits),
              {&builder, nullptr, dtype, lanes});
}

/// A GPU's register holds two halves. A shift widens the first bf16, and a mask the second.
Value widen_pairs(Value x) {
  const Value pairs = regroup(*x.builder, unwrap(x), u32, x.lanes / 2);
  Builder::Values floats;
  for (int i = 0; i < pairs.lanes; ++i) {
    const Value pair = lanes_of(pairs, i, 1);
    floats.insert(floats.end(), {bitcast(pair << 16, f32), bitcast(pair & 0xffff'0000U, f32)});
  }
  return join_lanes(floats);
}

/// Gives a u32, whose low bits are the first half.
Value round_pair(Value first, Value second, DType half) {
  mlir::OpBuilder& ops = first.builder->state().ops;
  const bool is_f16 = half == f16;
  const mlir::Value pair =
      call_intrinsic(is_f16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn",
                     with_lanes(is_f16 ? ops.getF16Type() : ops.getBF16Type(), 2), second, first);
  return regroup(*first.builder, pair, u32, 1);
}

/// A scalar goes the same way, since the instruction for one half is the slower.
Value round_in_pairs(Value x, DType half) {
  if (x.lanes == 1) return bitcast(cast(round_pair(x, x, half), u16), half);
  Builder::Values pairs;
  for (int lane = 0; lane < x.lanes; lane += 2)
    pairs.push_back(round_pair(lanes_of(x, lane, 1), lanes_of(x, lane + 1, 1), half));
  return regroup(*x.builder, unwrap(join_lanes(pairs)), half, x.lanes);
}

Value half_to_f32(Value x) {
  if (x.dtype == bf16 && x.builder->target().is_gpu() && x.lanes % 2 == 0) return widen_pairs(x);
  if (x.dtype == bf16) return bitcast(cast(bitcast(x, u16), u32) << 16, f32);
  if (!x.builder->target().converts_f16) return emulated::f16_to_f32(x);
  Builder::State& state = x.builder->state();
  const mlir::Type half = with_lanes(state.ops.getF16Type(), x.lanes);
  return convert<arith::ExtFOp>(wrap(state.create<arith::BitcastOp>(half, unwrap(x)), x), f32);
}

Value f32_to_f16(Value x) {
  if (!x.builder->target().converts_f16) return emulated::f32_to_f16(x);
  Builder::State& state = x.builder->state();
  const mlir::Type half = with_lanes(state.ops.getF16Type(), x.lanes);
  return convert<arith::BitcastOp>(wrap(state.create<arith::TruncFOp>(half, unwrap(x)), x), f16);
}

Value f32_to_bf16(Value x) {
  const Value bits = bitcast(x, u32);
  const Value top = bits >> 16;
  const Value nearest_even = (bits + 0x7fff + (top & 1)) >> 16;
  const Value quiet_nan = top | 0x40;
  return bitcast(cast(select(compare_floats(FloatTest::UNO, x, x), quiet_nan, nearest_even), u16),
                 bf16);
}

Value f32_to_half(Value x, DType half) {
  if (x.builder->target().rounds_pairs && (x.lanes == 1 || x.lanes % 2 == 0))
    return round_in_pairs(x, half);
  return half == f16 ? f32_to_f16(x) : f32_to_bf16(x);
}

Value cast_float(Value x, DType dtype) {
  if (dtype == f64) return convert<arith::ExtFOp>(x, dtype);
  if (dtype == f32) return convert<arith::TruncFOp>(x, dtype);
  return is_signed_integer(dtype) ? convert<arith::FPToSIOp>(x, dtype)
                                  : convert<arith::FPToUIOp>(x, dtype);
}

Value cast_integer(Value x, DType dtype) {
  const bool is_signed = is_signed_integer(x.dtype);
  if (is_float(dtype)) {
    return is_signed ? convert<arith::SIToFPOp>(x, dtype) : convert<arith::UIToFPOp>(x, dtype);
  }
  if (bit_width(dtype) == bit_width(x.dtype)) return bitcast(x, dtype);
  if (bit_width(dtype) < bit_width(x.dtype)) return convert<arith::TruncIOp>(x, dtype);
  return is_signed ? convert<arith::ExtSIOp>(x, dtype) : convert<arith::ExtUIOp>(x, dtype);
}

}  // namespace

mlir::Type Builder::State::type(DType dtype, int lanes) {
  if (dtype == f32) return with_lanes(ops.getF32Type(), lanes);
  if (dtype == f64) return with_lanes(ops.getF64Type(), lanes);
  return with_lanes(ops.getIntegerType(bit_width(dtype)), lanes);
}

Value Builder::constant(ir::Scalar value) { return make_constant(*this, value, 1); }
Value Builder::index(std::int64_t value) { return constant(ir::Scalar::of(value)); }

Value Builder::ramp(DType dtype, int lanes, std::int64_t step) {
  if (lanes == 1) return cast(index(0), dtype);
  llvm::SmallVector<std::int64_t> steps(lanes);
  for (int lane = 0; lane < lanes; ++lane) steps[lane] = lane * step;
  const mlir::Value vector = state_->create<arith::ConstantOp>(state_->ops.getI64VectorAttr(steps));
  return cast(wrap(vector, {this, nullptr, i64, lanes}), dtype);
}

Value operator+(Term a, Term b) { return binary<arith::AddFOp, arith::AddIOp>(a, b); }
Value operator-(Term a, Term b) { return binary<arith::SubFOp, arith::SubIOp>(a, b); }
Value operator*(Term a, Term b) { return binary<arith::MulFOp, arith::MulIOp>(a, b); }
Value operator/(Term a, Term b) {
  return binary<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b);
}
Value operator%(Term a, Term b) {
  return binary<arith::RemSIOp, arith::RemSIOp, arith::RemUIOp>(a, b);
}
Value operator&(Term a, Term b) { return binary<arith::AndIOp>(a, b); }
Value operator|(Term a, Term b) { return binary<arith::OrIOp>(a, b); }
Value operator^(Term a, Term b) { return binary<arith::XOrIOp>(a, b); }
Value operator<<(Term a, Term b) { return binary<arith::ShLIOp>(a, b); }
Value operator>>(Term a, Term b) {
  return binary<arith::ShRSIOp, arith::ShRSIOp, arith::ShRUIOp>(a, b);
}

Value operator==(Term a, Term b) {
  return compare(a, b, FloatTest::OEQ, IntegerTest::eq, IntegerTest::eq);
}
Value operator!=(Term a, Term b) {
  return compare(a, b, FloatTest::UNE, IntegerTest::ne, IntegerTest::ne);
}
Value operator<(Term a, Term b) {
  return compare(a, b, FloatTest::OLT, IntegerTest::slt, IntegerTest::ult);
}
Value operator<=(Term a, Term b) {
  return compare(a, b, FloatTest::OLE, IntegerTest::sle, IntegerTest::ule);
}
Value operator>(Term a, Term b) {
  return compare(a, b, FloatTest::OGT, IntegerTest::sgt, IntegerTest::ugt);
}
Value operator>=(Term a, Term b) {
  return compare(a, b, FloatTest::OGE, IntegerTest::sge, IntegerTest::uge);
}

Value operator-(Value x) { return is_float(x.dtype) ? apply<arith::NegFOp>(x) : 0 - x; }
Value operator~(Value x) { return x ^ -1; }

Value select(Value predicate, Term on_true, Term on_false) {
  const auto [x, y] = unify<2>({on_true, on_false}, predicate);
  // With a scalar predicate, LLVM would choose between vectors by a branch.
  const mlir::Value mask = unwrap(splat(predicate, x.lanes));
  return wrap(x.builder->state().create<arith::SelectOp>(mask, unwrap(x), unwrap(y)), x);
}

Value fma(Term a, Term b, Term c) {
  const auto [x, y, z] = unify<3>({a, b, c});
  if (!is_float(x.dtype)) return x * y + z;
  return x.builder->target().has_fma ? apply<mlir::math::FmaOp>(x, y, z) : emulated::fma(x, y, z);
}

Value multiply_add(Term a, Term b, Term c) {
  const auto [x, y, z] = unify<3>({a, b, c});
  return x.builder->target().has_fma ? fma(x, y, z) : x * y + z;
}

// A selection by `>` or `<` is one x86 instruction. The two orders of its operands agree except on
// NaN and on zeros of unlike sign, and there a logical operation on both results is right.

Value maximum(Term a, Term b) {
  const auto [x, y] = unify<2>({a, b});
  if (!merges_both_orders(x, y)) {
    return binary<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(x, y);
  }
  const Value larger = float_bits(select(x > y, x, y)) & float_bits(select(y > x, y, x));
  const Value nan = -cast(compare_floats(FloatTest::UNO, x, y), larger.dtype);
  return bitcast(larger | nan, x.dtype);
}

Value minimum(Term a, Term b) {
  const auto [x, y] = unify<2>({a, b});
  if (!merges_both_orders(x, y)) {
    return binary<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(x, y);
  }
  return bitcast(float_bits(select(x < y, x, y)) | float_bits(select(y < x, y, x)), x.dtype);
}

Value sqrt(Value x) { return apply<mlir::math::SqrtOp>(x); }
Value floor(Value x) { return rounded<mlir::math::FloorOp>(x, emulated::floor); }
Value ceil(Value x) { return rounded<mlir::math::CeilOp>(x, emulated::ceil); }
Value trunc(Value x) { return rounded<mlir::math::TruncOp>(x, emulated::trunc); }
Value round_even(Value x) { return rounded<mlir::math::RoundEvenOp>(x, emulated::round_even); }

Value estimate_exp2(Value x) { return estimate("llvm.nvvm.ex2.approx.ftz.f", x); }
Value estimate_reciprocal(Value x) { return estimate("llvm.nvvm.rcp.approx.ftz.f", x); }
Value estimate_quotient(Value a, Value b) { return estimate("llvm.nvvm.div.full", a, b); }

Value abs(Value x) {
  if (is_float(x.dtype)) return apply<mlir::math::AbsFOp>(x);
  return is_signed_integer(x.dtype) ? apply<mlir::math::AbsIOp>(x) : x;
}

Value cast(Value x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (is_half(x.dtype)) return cast(half_to_f32(x), dtype);
  if (is_half(dtype)) return f32_to_half(cast(x, f32), dtype);
  if (dtype == bool_) return x != 0;
  if (x.dtype == bool_ && is_float(dtype)) {
    // A choice is one instruction, where a conversion goes through integers of another width.
    return select(x, x.builder->constant(ir::Scalar::of(1).astype(dtype)), 0);
  }
  return is_float(x.dtype) ? cast_float(x, dtype) : cast_integer(x, dtype);
}

Value bitcast(Value x, DType dtype) {
  invariant(bit_width(x.dtype) == bit_width(dtype), "a bitcast must keep the width");
  const bool same_type = x.builder->state().type(dtype, x.lanes) == unwrap(x).getType();
  return same_type ? wrap(unwrap(x), x, dtype) : convert<arith::BitcastOp>(x, dtype);
}

Value constant_like(Value like, Term number) {
  if (number.value.builder) return number.value;
  return like.builder->constant(number.number.astype(like.dtype));
}

Value splat(Value x, int lanes) {
  if (x.lanes == lanes) return x;
  invariant(x.lanes == 1, "two vectors differ in length");
  Builder::State& state = x.builder->state();
  x.lanes = lanes;
  return wrap(state.ops.createOrFold<mlir::vector::SplatOp>(state.location, unwrap(x),
                                                            state.type(x.dtype, lanes)),
              x);
}

Value lanes_of(Value x, int first, int count) {
  invariant(first >= 0 && count > 0 && first + count <= x.lanes, "lanes out of range");
  if (count == x.lanes) return x;
  Builder::State& state = x.builder->state();
  x.lanes = count;
  if (count == 1) return wrap(state.create<mlir::vector::ExtractOp>(unwrap(x), first), x);
  llvm::SmallVector<std::int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  return wrap(state.create<mlir::vector::ShuffleOp>(unwrap(x), unwrap(x), positions), x);
}

Value shuffle(Value a, Value b, std::span<const std::int64_t> positions) {
  const mlir::Value result = a.builder->state().create<mlir::vector::ShuffleOp>(
      unwrap(a), unwrap(b), llvm::ArrayRef(positions.data(), positions.size()));
  a.lanes = static_cast<int>(positions.size());
  return wrap(result, a);
}

Value join_lanes(std::span<const Value> scalars) {
  Value vector = splat(scalars[0], static_cast<int>(scalars.size()));
  for (std::int64_t lane = 1; lane < vector.lanes; ++lane) {
    vector = wrap(vector.builder->state().create<mlir::vector::InsertOp>(unwrap(scalars[lane]),
                                                                         unwrap(vector), lane),
                  vector);
  }
  return vector;
}

Value any_lane(Value x) {
  if (x.lanes == 1) return x;
  x.lanes = 1;
  return wrap(x.builder->state().create<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR,
                                                                   unwrap(x)),
              x);
}

}  // namespace weft::lowering
