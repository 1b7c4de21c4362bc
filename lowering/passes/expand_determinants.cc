// The closed forms are sums of products, which may cancel, and may leave the range although the
// result does not. For f32 it is enough to work in f64. In f64 each product carries its rounding
// error, and is scaled. Derivatives have been taken by now, so none passes through these steps.
//
// Each value is made just before its use, because fusion ends a kernel where many are awaited.
#include "weft/lowering/passes/expand_determinants.h"

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

constexpr int kMaxElements = kMaxClosedFormRows * kMaxClosedFormRows;
constexpr int kFractionBits = 52, kBias = 1023, kLift = kBias - 1;

Symbol greater(Symbol a, Symbol b) { return a.apply(ir::kLess, b).apply(ir::kSelect, b, a); }

// Exact arithmetic.

/// `rounded + error`, where the error is far smaller.
struct Extended {
  Symbol rounded, error;
};

/// The leading 26 bits of `x`, and the rest. Products of such parts need no rounding.
std::array<Symbol, 2> halves_of(Symbol x) {
  const Symbol high =
      x.apply(ir::kBitcast({i64})).apply(ir::kAnd, -0x1p27).apply(ir::kBitcast({f64}));
  return {high, x - high};
}

/// Dekker's product. The rounded one has two uses, so it is fused with neither, and the other
/// steps give the error whether they are fused or not.
Extended exact_product(Symbol a, Symbol b) {
  const auto [a_high, a_low] = halves_of(a);
  const auto [b_high, b_low] = halves_of(b);
  const Symbol rounded = a * b;
  return {rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low};
}

/// An infinite term has NaN for its error, which is left out.
Symbol corrected(Symbol rounded, Symbol error) {
  return choice(error.apply(ir::kEqual, error), rounded + error, rounded);
}

Symbol difference(const Extended& a, const Extended& b) {
  return corrected(a.rounded - b.rounded, a.error - b.error);
}

Symbol sum(const Extended& a, const Extended& b, const Extended& c) {
  // Knuth's sum finds what the first addition loses, which the second may bring to the fore.
  const Symbol partial = a.rounded + b.rounded, of_b = partial - a.rounded;
  const Symbol lost = (a.rounded - (partial - of_b)) + (b.rounded - of_b);
  return corrected(partial + c.rounded, lost + a.error + b.error + c.error);
}

// Numbers with their exponents apart, for a step that is out of range although the result is not.

/// `fraction` times 2 to the power `exponent`, which is an i64.
template <class Fraction>
struct Scaled {
  Fraction fraction;
  Symbol exponent;
};

/// The f64 with this exponent field: a power of two, or 0.
Symbol with_field(Symbol field) {
  return field.apply(ir::kShiftLeft, kFractionBits).apply(ir::kBitcast({f64}));
}

/// A term that is 0 must not set the scale of a sum, so it gets an exponent below all others.
Scaled<Symbol> with_exponent(Symbol fraction, Symbol exponent) {
  return {fraction,
          choice(fraction.apply(ir::kEqual, 0), exponent.constant(-16 * kBias), exponent)};
}

/// `x` times 2 to the power `kLift`.
Scaled<Symbol> lifted(Symbol x) {
  // Rounding the field down to a multiple of 4 keeps the inverse power a normal number.
  const Symbol field =
      x.apply(ir::kBitcast({i64})).apply(ir::kShiftRight, kFractionBits).apply(ir::kAnd, 0x7fc);
  return with_exponent(x * with_field(field.constant(kBias + kLift) - field), field);
}

/// `x` over 2 to the power `lift`. The power may be out of range although the result is not, so it
/// is applied in halves.
Symbol unscaled(const Scaled<Symbol>& x, int lift) {
  const Symbol fields =
      (x.exponent + (2 * kBias - lift)).apply(ir::kMax, 2).apply(ir::kMin, 4 * kBias);
  const Symbol half = fields.apply(ir::kShiftRight, 1);
  return x.fraction * with_field(half) * with_field(fields - half);
}

Scaled<Extended> product(const Scaled<Symbol>& a, const Scaled<Symbol>& b) {
  return {exact_product(a.fraction, b.fraction), a.exponent + b.exponent};
}

/// The fraction that `x` has in a sum whose exponent is `vanishing + kBias`, and no less than its
/// own.
Extended aligned(const Scaled<Extended>& x, Symbol vanishing) {
  // The power stops short of 0, which would turn an infinity into NaN.
  const Symbol power = with_field(greater(x.exponent - vanishing, vanishing.constant(1)));
  return {x.fraction.rounded * power, x.fraction.error * power};
}

Scaled<Symbol> scaled_difference(const Scaled<Extended>& a, const Scaled<Extended>& b) {
  const Symbol exponent = greater(a.exponent, b.exponent), vanishing = exponent - kBias;
  const Extended first = aligned(a, vanishing);
  return with_exponent(difference(first, aligned(b, vanishing)), exponent);
}

Scaled<Symbol> scaled_sum(const std::array<Scaled<Extended>, 3>& terms) {
  const auto& [a, b, c] = terms;
  const Symbol exponent = greater(greater(a.exponent, b.exponent), c.exponent);
  const Symbol vanishing = exponent - kBias;
  const Extended first = aligned(a, vanishing), second = aligned(b, vanishing);
  return {sum(first, second, aligned(c, vanishing)), exponent};
}

/// a b - c d as a final result, which is in range unless huge products cancel. So one fixed scale
/// does: what it makes underflow is negligible beside those.
Symbol difference_of_products(const std::array<Symbol, 4>& factors) {
  const auto& [a, b, c, d] = factors;
  const Symbol size = (a * b).apply(ir::kAbs) + (c * d).apply(ir::kAbs);
  const Symbol is_moderate = size.apply(ir::kLess, 0x1p1000), one = size.constant(1);
  const Symbol down = choice(is_moderate, one, size.constant(0x1p-520));
  const Extended first = exact_product(a * down, b * down);
  const Symbol result = difference(first, exact_product(c * down, d * down));
  const Symbol up = choice(is_moderate, one, size.constant(0x1p520));
  return result * up * up;
}

// Matrices.

/// A batch of 2 x 2 or 3 x 3 matrices. What is computed from its elements is f64, and keeps two
/// axes of extent 1.
class SmallMatrices {
 public:
  SmallMatrices(ir::Rewriter& rewriter, ir::Var matrices)
      : rewriter_(rewriter),
        type_(rewriter.type(matrices)),
        n_(static_cast<int>(type_.shape.back())) {
    const int batch_rank = type_.rank() - 2;
    const Shape shape = ir::join(ir::subrange(type_.shape, 0, batch_rank), {1, 1});
    for (int i = 0; i < n_ * n_; ++i) {
      const Dims start = ir::join(Dims::filled(batch_rank, 0), {i / n_, i % n_});
      const ir::Op slice = ir::kSlice({start, Dims::filled(type_.rank(), 1), shape});
      elements_.push_back({&rewriter, rewriter.convert(rewriter.add(slice, {matrices}), f64)});
    }
  }

  ir::Var determinant() {
    if (n_ == 2) return rounded(minor_from(0, 0));
    if (type_.dtype == f64) {
      return unscaled(scaled_sum({lifted_term(0), lifted_term(1), lifted_term(2)}), 3 * kLift).var;
    }
    const auto term = [&](int j) { return at(0, j) * cofactor(0, j); };
    return rounded(term(0) + term(1) + term(2));
  }

  ir::Var cofactors() {
    ir::Vars rows;
    for (int i = 0; i < n_; ++i) {
      ir::Vars row;
      for (int j = 0; j < n_; ++j) row.push_back(rounded(cofactor(i, j)));
      rows.push_back(rewriter_.add(ir::kConcatenate({type_.rank() - 1}), row));
    }
    return rewriter_.add(ir::kConcatenate({type_.rank() - 2}), rows);
  }

 private:
  /// Rows and columns wrap around, which gives the minors of a 3 x 3 matrix their signs.
  int position(int i, int j) const { return i % n_ * n_ + j % n_; }
  Symbol at(int i, int j) const { return elements_[position(i, j)]; }
  ir::Var rounded(Symbol x) { return rewriter_.convert(x.var, type_.dtype); }

  /// The determinant of the 2 x 2 block that starts here.
  Symbol minor_from(int i, int j) const {
    const Symbol a = at(i, j), b = at(i + 1, j + 1), c = at(i, j + 1), d = at(i + 1, j);
    return type_.dtype == f64 ? difference_of_products({a, b, c, d}) : a * b - c * d;
  }

  Symbol cofactor(int i, int j) const {
    if (n_ == 3) return minor_from(i + 1, j + 1);
    return i == j ? at(i + 1, j + 1) : at(i + 1, j + 1).apply(ir::kNeg);
  }

  Scaled<Symbol> lifted_at(int i, int j) {
    std::optional<Scaled<Symbol>>& known = lifted_elements_[position(i, j)];
    if (!known) known = lifted(at(i, j));
    return *known;
  }

  /// An element of the first row times its cofactor.
  Scaled<Extended> lifted_term(int j) {
    const Scaled<Extended> falling = product(lifted_at(1, j + 1), lifted_at(2, j + 2));
    const Scaled<Extended> rising = product(lifted_at(1, j + 2), lifted_at(2, j + 1));
    const Scaled<Symbol> minor = scaled_difference(falling, rising);
    return product(minor, lifted_at(0, j));
  }

  ir::Rewriter& rewriter_;
  ir::Type type_;
  int n_;
  std::vector<Symbol> elements_;
  std::array<std::optional<Scaled<Symbol>>, kMaxElements> lifted_elements_;
};

}  // namespace

std::optional<ir::Vars> expand_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                           const ir::Vars& inputs) {
  const ir::Type type = rewriter.type(inputs[0]);
  const std::int64_t n = type.shape.back();
  if (type.size() == 0) {
    return ir::Vars{rewriter.filled(op.result_types({&type, 1})[0], ir::Scalar::of(1))};
  }
  if (n > kMaxClosedFormRows) return std::nullopt;
  if (op.is(ir::kCofactors)) {
    return ir::Vars{n == 1 ? rewriter.filled(type, ir::Scalar::of(1).astype(type.dtype))
                           : SmallMatrices(rewriter, inputs[0]).cofactors()};
  }
  const ir::Var result = n == 1 ? inputs[0] : SmallMatrices(rewriter, inputs[0]).determinant();
  return ir::Vars{rewriter.reshape(result, ir::subrange(type.shape, 0, type.rank() - 2))};
}

}  // namespace weft::lowering
