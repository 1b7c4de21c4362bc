#include "weft/transforms/staging/precedents.h"

#include <utility>

#include "weft/core/ops/internal.h"

namespace weft::detail {
namespace {

thread_local LoopPlace* innermost = nullptr;

}  // namespace

std::vector<LeafKind> kinds_of(const Arrays& arrays) {
  return each(arrays,
              [](const Array& x) { return LeafKind{x.type(), x.is_weak(), is_default(x)}; });
}

Array number_of(const LeafKind& kind) {
  const Array number = scalar_of(0, kind.type.dtype);
  return with_weakness(kind.is_default ? as_default_without_recipe(number) : number, kind.is_weak);
}

LoopPlace::LoopPlace() : outer_(innermost) {
  if (outer_) {
    auto& siblings = outer_->precedent_->inner;
    if (outer_->next_inner_ == siblings.size()) siblings.push_back(std::make_unique<Precedent>());
    precedent_ = siblings[outer_->next_inner_++].get();
  }
  innermost = this;
}

LoopPlace::~LoopPlace() { innermost = outer_; }

}  // namespace weft::detail
