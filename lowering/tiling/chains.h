// Finds the parts of a program that pass through arrays much larger than their inputs and results.
//
//   scores = dot(q, k)     [2048, 2048], made from two of [2048, 64]: a *wide* value
//   p = exp(scores - max(scores))
//   out = dot(p, v)        [2048, 64]: a *sink*, which reads a wide value and gives a narrow one
//
// A *chain* is some sinks, with all that they need of the wide values behind them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// Equations, by their number, in ascending order.
using Sinks = std::vector<int>;

/// Who runs a chain's tiles, which decides what it may hold.
enum class TileRunner : std::uint8_t {
  /// A CPU's thread, which may cut any sum. So sums of halves are in f32, and scatters in f64.
  kThread,
  /// A GPU's kernels and library. Convolutions join and scatters do not, and halves stay halves.
  kGpu,
};

struct Chain {
  /// From the leaves to the results, which may be wider than the variables that they stand for.
  ir::Program program;
  /// Variables of the whole program. A leaf that is used in two roles is listed for each.
  ir::Vars leaves, results;
  /// By equation of the whole program: those that the chain takes the place of.
  detail::Mask replaced;
};

class WideValues {
 public:
  WideValues(const ir::Program& program, TileRunner runner);

  /// Sinks that share wide values, none of which is needed whole, as an output would be.
  struct Family {
    Sinks sinks;
    /// Those of the largest value.
    std::int64_t bytes = 0;
  };
  /// In the order of their first sinks.
  std::vector<Family> families() const;

  /// Nothing if an op that cannot be tiled lies on the way from one of the sinks to another.
  std::optional<Chain> chain_of(const Sinks& sinks) const;
  /// A chain that passes the test for the whole family, or else the last of a few that each take as
  /// many sinks in a row as they can. The last must go first, while it can still make its own
  /// copies of the others' summaries.
  std::optional<Chain> last_chain(const Family& family,
                                  const std::function<bool(const ir::Program&)>& test) const;
  /// The whole program, with another function of the leaves in place of the chain's.
  ir::Program replace(const Chain& chain, const ir::Program& replacement) const;

  const ir::Program& program() const { return program_; }
  bool is_wide(ir::Var var) const { return kinds_[var] == Kind::kWide; }
  /// Whether it is large but needs neither memory nor a product, as a mask or a bias that is made
  /// of positions.
  bool is_pattern(ir::Var var) const;

 private:
  enum class Kind : std::uint8_t {
    /// A chain reads it from memory.
    kLeaf,
    /// A constant or a broadcast of a leaf, which a chain makes for itself.
    kRepeated,
    kWide,
    /// A reduction of a wide value, such as a row's maximum, or a function of that. A chain that
    /// computes the wide value again needs its own, because `x == max(x)` wants the same bits.
    /// Bools have no rounding, so their reductions are leaves.
    kSummary,
  };

  bool can_be_tiled(const ir::Equation& equation) const;
  void classify(const ir::Equation& equation, std::vector<std::int64_t>& source_size);
  bool is_wide_float(ir::Var var) const;
  std::optional<detail::Mask> members_between(const Sinks& sinks) const;
  ir::Vars live_results(const detail::Mask& replaced) const;
  std::vector<const ir::Equation*> needed_for(const detail::Mask& members) const;

  const ir::Program& program_;
  TileRunner runner_;
  // By variable.
  std::vector<Kind> kinds_;
  detail::Mask has_product_;
  std::vector<const ir::Equation*> producers_;
};

/// Tries `rewrite` on each family in turn, in nested programs too. It gives the new whole program,
/// in which that family has fewer sinks, or nothing.
using FamilyRewrite =
    std::function<std::optional<ir::Program>(const WideValues&, const WideValues::Family&)>;
ir::Program rewrite_families(const ir::Program& program, TileRunner runner,
                             const FamilyRewrite& rewrite);

/// A reduction, but no running one.
bool is_reduction(const ir::Op& op);

}  // namespace weft::lowering
