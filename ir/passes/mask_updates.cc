#include "weft/ir/passes/mask_updates.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir {
namespace {

using detail::from, detail::joined;

/// Scatters of which each updates the result of the one before.
using Updates = std::vector<Equation>;

/// The versions of a buffer that small updates lead through, from `buffer` back to the oldest.
Vars history_of(const Rewriter& rewriter, Var buffer) {
  constexpr std::size_t kMaxVersions = 64;
  Vars versions = {buffer};
  while (versions.size() < kMaxVersions) {
    const Equation* update = rewriter.producer(versions.back());
    if (!update || !is_scatter(update->op) ||
        !is_small_part(rewriter.type(update->inputs[1]), rewriter.type(buffer))) {
      break;
    }
    versions.push_back(update->inputs[0]);
  }
  return versions;
}

Updates updates_since(const Rewriter& rewriter, const Vars& history, Var version) {
  Updates updates;
  for (auto later = history.begin(); *later != version; ++later) {
    updates.insert(updates.begin(), *rewriter.producer(*later));
  }
  return updates;
}

bool have_same_windows(const Equation& a, const Equation& b) {
  const auto key = [](const Equation& x) { return fingerprint(kGather(x.op.as<Windows>())); };
  return from(a.inputs, 2) == from(b.inputs, 2) && key(a) == key(b);
}

/// One side of a choice between buffers.
class Side {
 public:
  Side(Rewriter& rewriter, Var predicate, bool is_chosen_if)
      : rewriter_(rewriter), predicate_(predicate), is_chosen_if_(is_chosen_if) {}

  /// Takes back updates that `buffer` has had, wherever this side is not chosen.
  Var undo(Var buffer, const Updates& updates) {
    for (auto update = updates.rbegin(); update != updates.rend(); ++update) {
      const auto is_alike = [&](const Equation& x) { return have_same_windows(x, *update); };
      if (std::any_of(update + 1, updates.rend(), is_alike)) continue;
      buffer = restore(buffer, update->inputs[0], *update);
    }
    return buffer;
  }

  /// Does the updates to `buffer`, wherever this side is chosen.
  Var redo(Var buffer, const Updates& updates) {
    for (const Equation& update : updates) {
      const Var updated = rewriter_.add(update.op, joined(Vars{buffer}, from(update.inputs, 1)));
      buffer = restore(updated, buffer, update);
    }
    return buffer;
  }

 private:
  Var restore(Var buffer, Var old, const Equation& update) {
    const auto& windows = update.op.as<Windows>();
    const Vars indices = from(update.inputs, 2);
    const auto read = [&](Var array) {
      return rewriter_.add(kGather(windows), joined(Vars{array}, indices));
    };
    const Var predicate =
        rewriter_.type(predicate_).size() == 1
            ? rewriter_.reshape(predicate_, {})
            : read(rewriter_.add(kBroadcast({rewriter_.type(buffer).shape}), {predicate_}));
    Vars choice = {predicate, read(buffer), read(old)};
    if (!is_chosen_if_) std::swap(choice[1], choice[2]);
    return rewriter_.add(kScatterSet(windows),
                         joined(Vars{buffer, rewriter_.add(kSelect, choice)}, indices));
  }

  Rewriter& rewriter_;
  Var predicate_;
  bool is_chosen_if_;
};

std::optional<Vars> mask(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (!op.is(kSelect)) return std::nullopt;
  const std::vector<Type> types = detail::each(inputs, [&](Var var) { return rewriter.type(var); });
  if (op.result_types(types)[0] != types[1]) return std::nullopt;

  const Vars if_true = history_of(rewriter, inputs[1]), if_false = history_of(rewriter, inputs[2]);
  const auto common = std::ranges::find_first_of(if_true, if_false);
  if (common == if_true.end()) return std::nullopt;

  // The updates of one side stay, and are taken back where that side is not chosen. Those of the
  // other are then done again. The longer side stays, as its updates are the likelier to read each
  // other's.
  Updates kept = updates_since(rewriter, if_true, *common);
  Updates redone = updates_since(rewriter, if_false, *common);
  const bool keeps_true = kept.size() >= redone.size();
  if (!keeps_true) std::swap(kept, redone);
  const Var undone = Side(rewriter, inputs[0], keeps_true).undo(inputs[keeps_true ? 1 : 2], kept);
  return Vars{Side(rewriter, inputs[0], !keeps_true).redo(undone, redone)};
}

}  // namespace

Program mask_updates(const Program& program) { return replace_equations(program, mask); }

}  // namespace weft::ir
