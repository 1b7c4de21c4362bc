// Rules for sorting, checks and callbacks. Differentiation shows them the primal values alone, so
// an effect happens once, in the forward pass.

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "weft/ir/messages/choices.h"
#include "weft/ir/selection.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using HostFunction = std::function<void(std::span<const ir::View>)>;

/// Calls a function once for each row. The loop is on the host, so the program does not grow.
struct ForEachRow {
  std::shared_ptr<const HostFunction> function;
  std::int64_t size;
  std::vector<ir::Type> row_types;
  Mask mapped;

  void operator()(std::span<const ir::View> batch) const {
    for (std::int64_t row = 0; row < size; ++row) {
      std::vector<ir::View> views;
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const std::int64_t offset = mapped[i] ? row * row_types[i].bytes() : 0;
        views.push_back({row_types[i], batch[i].as<std::byte>() + offset});
      }
      (*function)(views);
    }
  }
};

std::vector<Batched> batch_callback(const ir::Op& op, std::span<const Batched> operands,
                                    const BatchAxis& axis) {
  // The rows take one way through control flow that sends messages, so the first speaks for all.
  if (ir::is_note_of_choice(op)) {
    bind_all(op, Arrays{strict::reshape(strict::slice_axis(operands[0].value, 0, 0, 1), {})});
    return {};
  }
  const auto& [name, code] = op.as<ir::Callback>().function;
  ForEachRow loop{std::static_pointer_cast<const HostFunction>(code), axis.size, {}, {}};
  Arrays values;
  for (const Batched& x : operands) {
    loop.row_types.push_back(row_type(x));
    loop.mapped.push_back(x.mapped);
    values.push_back(x.value);
  }
  // It is another function now, so the text must not give it the old one's name.
  const auto function = std::make_shared<const HostFunction>(std::move(loop));
  bind_all(ir::kCallback({{"vmap of " + name, function}}), values);
  return {};
}

std::vector<Batched> batch_check(const ir::Op& op, std::span<const Batched> operands,
                                 const BatchAxis& axis) {
  bind_all(op, each(operands, [&](const Batched& x) { return with_batch_axis(x, axis.size); }));
  return {};
}

}  // namespace

void add_host_rules(Rules& rules) {
  rules.jvp.add({{ir::kArgsort, jvp_zero},
                 {ir::kArgselect, jvp_zero},
                 {ir::kCheck, jvp_zero},
                 {ir::kCallback, jvp_zero}});
  rules.batch.add({
      {ir::kArgsort, batch_unchanged},
      {ir::kArgselect, batch_unchanged},
      {ir::kCheck, batch_check},
      {ir::kCallback, batch_callback},
  });
}

}  // namespace weft::detail
