#include "weft/ir/op.h"

#include <algorithm>
#include <mutex>

#include "weft/ir/primitives/checks.h"
#include "weft/ir/program.h"

namespace weft::ir {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<const Primitive*> primitives;
};

// Primitives are globals in many files, so the registry is made on first use and never destroyed.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

int add_to_registry(const Primitive* primitive) {
  const std::scoped_lock lock(registry().mutex);
  registry().primitives.push_back(primitive);
  return static_cast<int>(registry().primitives.size()) - 1;
}

}  // namespace

Primitive::Primitive(const char* name, Definition definition)
    : name_(name), id_(add_to_registry(this)), definition_(definition) {}

std::vector<const Primitive*> all_primitives() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<const Primitive*> primitives = registry().primitives;
  std::erase_if(primitives,
                [](const Primitive* primitive) { return (*primitive)->is_placeholder; });
  return primitives;
}

void Op::expect_params_type(const std::type_info& type) const {
  const std::type_info* declared = primitive()->params_type;
  if (declared == nullptr || *declared != type) {
    detail::fail("the primitive {} has no parameters of this type: test the op with is() first",
                 name());
  }
}

const void* Op::params_of_type(const std::type_info& type) const {
  expect_params_type(type);
  if (!params_) detail::fail("the primitive {} needs its parameters", name());
  return params_.get();
}

std::vector<Attribute> Op::attributes() const {
  if (primitive()->attributes == nullptr || !params_) return {};
  return primitive()->attributes(params_.get());
}

std::span<const Program> Op::programs() const {
  if (!programs_) return {};
  return *programs_;
}

Op Op::with_programs(std::vector<Program> programs) const {
  Op op = *this;
  op.programs_ = std::make_shared<const std::vector<Program>>(std::move(programs));
  return op;
}

bool Op::has_effects() const {
  return is_effect() || std::ranges::any_of(programs(), &Program::has_effects);
}

bool Op::has_user_ops() const {
  return primitive()->user_rules != nullptr ||
         std::ranges::any_of(programs(), &Program::has_user_ops);
}

Op Op::awaited(bool is_awaited) const {
  Op op = *this;
  op.is_awaited_ = is_awaited;
  return op;
}

std::vector<Type> Op::result_types(std::span<const Type> operands) const {
  if (primitive()->attributes != nullptr && !params_) {
    detail::fail("the primitive {} needs its parameters", name());
  }
  std::vector<Type> results = primitive()->type(*this, operands);
  for (const Type& result : results) expect_valid_type(result);
  return results;
}

}  // namespace weft::ir
