// Rules for convolutions. A convolution relates an input, a kernel and an output, and each of the
// three primitives computes one of them from the other two. So each one's transposes are the other
// two, and one batching rule serves all.

#include <array>

#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

enum Role : std::uint8_t { kInput, kKernel, kOutput };
template <class T>
using ByRole = std::array<T, 3>;

struct Form {
  const ir::PrimitiveWith<ir::Conv>& primitive;
  std::array<Role, 2> operands;
};
/// The way to compute each role.
constexpr ByRole<Form> kForms = {{
    {ir::kConvInput, {kOutput, kKernel}},
    {ir::kConvKernel, {kInput, kOutput}},
    {ir::kConv, {kInput, kKernel}},
}};

Role result_role(const ir::Op& op) {
  return op.is(ir::kConv) ? kOutput : op.is(ir::kConvInput) ? kInput : kKernel;
}

Array compute(Role role, const ir::Conv& conv, const ByRole<Array>& arrays) {
  const auto& [primitive, operands] = kForms[role];
  return bind_one(primitive(conv), {arrays[operands[0]], arrays[operands[1]]});
}

Arrays transpose_conv(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> x) {
  const std::array<Role, 2>& roles = kForms[result_role(op)].operands;
  const int linear = x[0].is_linear() ? 0 : 1;
  ByRole<Array> arrays;
  arrays[result_role(op)] = cotangents[0];
  arrays[roles[1 - linear]] = fixed_operand(op, x[1 - linear]);
  Arrays results(2);
  results[linear] = compute(roles[linear], op.as<ir::Conv>(), arrays);
  return results;
}

/// Where the batch hides in an array: inside `axis`, which becomes [outer, batch, rest].
struct Fold {
  int axis;
  std::int64_t outer = 1;

  Array apply(const Array& batch) const {
    const std::int64_t size = batch.shape()[0];
    Shape row = ir::subrange(batch.shape(), 1, batch.ndim());
    Shape split = ir::inserted(batch.shape(), axis + 1, outer);
    split[axis + 2] /= outer;
    row[axis] *= size;
    const Array moved = outer == 1 ? strict::move_axis(batch, 0, axis)
                                   : strict::move_axis(strict::reshape(batch, split), 0, axis + 1);
    return strict::reshape(moved, row);
  }

  Array undo(const Array& folded, std::int64_t size) const {
    Shape row = folded.shape();
    row[axis] /= size;
    Shape split = ir::inserted(row, axis, size);
    split[axis + 1] /= outer;
    if (outer != 1) split = ir::inserted(split, axis, outer);
    const Array moved =
        strict::move_axis(strict::reshape(folded, split), outer == 1 ? axis : axis + 1, 0);
    return strict::reshape(moved, ir::inserted(row, 0, size));
  }
};

/// Two mapped roles have an axis in common, in which the batch can hide. If all three are mapped,
/// each row becomes groups of its own. The fold of a role that is not mapped is not used.
ByRole<Fold> choose_folds(const ir::Conv& conv, const ByRole<bool>& mapped) {
  const int last = conv.input.size() - 1;
  if (!mapped[kKernel]) return {{{0}, {0}, {0}}};
  if (!mapped[kInput]) return {{{0}, {last, conv.groups}, {last, conv.groups}}};
  if (!mapped[kOutput]) return {{{last, conv.groups}, {last - 1}, {0}}};
  return {{{last}, {last}, {last}}};
}

std::vector<Batched> batch_conv(const ir::Op& op, std::span<const Batched> x,
                                const BatchAxis& axis) {
  const Role result = result_role(op);
  const std::array<Role, 2>& roles = kForms[result].operands;
  ByRole<bool> mapped = {true, true, true};
  for (const int i : {0, 1}) mapped[roles[i]] = x[i].mapped;

  ir::Conv conv = op.as<ir::Conv>();
  const ByRole<Fold> folds = choose_folds(conv, mapped);
  if (mapped[kInput]) conv.input[folds[kInput].axis] *= axis.size;
  if (mapped[kKernel]) conv.kernel[folds[kKernel].axis] *= axis.size;
  if (x[0].mapped && x[1].mapped) conv.groups *= axis.size;

  ByRole<Array> arrays;
  for (const int i : {0, 1}) {
    arrays[roles[i]] = x[i].mapped ? folds[roles[i]].apply(x[i].value) : x[i].value;
  }
  return one_mapped(folds[result].undo(compute(result, conv, arrays), axis.size));
}

}  // namespace

void add_window_rules(Rules& rules) {
  for (const Form& form : kForms) {
    rules.jvp.add(form.primitive, jvp_bilinear);
    rules.transpose.add(form.primitive, transpose_conv);
    rules.batch.add(form.primitive, batch_conv);
  }
}

}  // namespace weft::detail
