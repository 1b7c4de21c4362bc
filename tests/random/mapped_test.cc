// Random programs with collectives: `pmap` against a `vmap` with the same axis names, which runs on
// the reference evaluator. WEFT_SEEDS chooses the seeds, as in random_test.cc.

#include <cstdint>
#include <exception>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/random/checks.h"
#include "tests/random/generator.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"

namespace weft::testing {
namespace {

using detail::Arrays;

constexpr std::uint64_t kSeeds = 60;
constexpr int kSteps = 12;

const bool kHasDevices = (set_cpu_device_count(8), true);

Mapping random_mapping(Dice& dice) {
  Mapping mapping{.axes = {{"i", dice.one_of({1, 2, 2, 3, 3, 4, 6})}},
                  .is_in_step = dice.chance(0.6)};
  if (mapping.axes[0].size <= 3 && dice.chance(0.5)) mapping.axes.push_back({"j", 2});
  return mapping;
}

/// A random program, and a random way to map it over one axis or two.
class MappedProgram {
 public:
  MappedProgram(std::uint64_t seed, Flavour flavour)
      : dice_(~seed),
        flavour_(flavour),
        mapping_(random_mapping(dice_)),
        subject_(random_program(seed, flavour, kSteps, mapping_)) {
    // Of two axes, either may stay a `vmap`.
    vectorised_axis_ = mapping_.axes.size() == 2 ? dice_.below(4) : -1;
    for (const Array& input : subject_.inputs) {
      is_mapped_.push_back(dice_.chance(0.75));
      inputs_.push_back(is_mapped_.back() ? random_rows(input.type()) : input);
    }
  }

  const ir::Program& program() const { return subject_.program; }

  /// A real machine may have fewer GPUs than the largest mapping needs.
  bool fits_machine() const {
    std::int64_t needed = 1;
    for (const auto& axis : mapping_.axes) needed *= axis.size;
    return needed <= local_device_count();
  }

  Fault check_values() const {
    return check_equal(on_devices(body()), on_rows(body()), inputs_, subject_.tolerances);
  }

  Fault check_jvp() {
    const Arrays tangents = detail::each(
        inputs_, [&](const Array& x) { return random_input(x.type(), flavour_, dice_); });
    const auto forward = [&](const ArraysFunction& f) {
      return [=](const Arrays& x) { return jvp(f, x, tangents).second; };
    };
    return check_equal(forward(on_devices(body())), forward(on_rows(body())), inputs_, {});
  }

  Fault check_gradient_outside() const {
    return check_equal(pullback(on_devices(body())), pullback(on_rows(body())), inputs_, {});
  }

  Fault check_gradient_inside() const {
    return check_equal(on_devices(pullback(body())), on_rows(pullback(body())), inputs_, {});
  }

 private:
  Array random_rows(ir::Type type) {
    for (int i = 0; i < std::ssize(mapping_.axes); ++i) {
      type.shape = ir::inserted(type.shape, i, mapping_.axes[i].size);
    }
    return random_input(type, flavour_, dice_);
  }

  ArraysFunction body() const {
    return [this](const Arrays& inputs) { return eval(program(), inputs); };
  }

  /// Of cotangents that differ from element to element, and from row to row.
  static ArraysFunction pullback(const ArraysFunction& f) {
    return [f](const Arrays& inputs) {
      const auto [outputs, pull] = vjp(f, inputs);
      return pull(detail::each(
          outputs, [](const Array& y) { return is_float(y.dtype()) ? cos(y) : zeros_like(y); }));
    };
  }

  ArraysFunction on_devices(const ArraysFunction& f) const { return mapped(f, true); }
  ArraysFunction on_rows(const ArraysFunction& f) const { return mapped(f, false); }

  /// The inputs that are not mapped are captured.
  ArraysFunction mapped(const ArraysFunction& f, bool uses_devices) const {
    return [=, this](const Arrays& inputs) {
      ArraysFunction g = [&](const Arrays& rows) {
        Arrays all = detail::spread(rows, is_mapped_);
        for (std::size_t i = 0; i < all.size(); ++i) {
          if (!is_mapped_[i]) all[i] = inputs[i];
        }
        return f(all);
      };
      for (auto i = std::ssize(mapping_.axes) - 1; i >= 0; --i) {
        const detail::NamedAxis& axis = mapping_.axes[i];
        g = uses_devices && i != vectorised_axis_
                ? ArraysFunction(pmap(g, {.axis_name = axis.name, .axis_size = axis.size}))
                : ArraysFunction(vmap(g, {.axis_name = axis.name, .axis_size = axis.size}));
      }
      return g(detail::flagged(inputs, is_mapped_));
    };
  }

  Dice dice_;
  Flavour flavour_;
  Mapping mapping_;
  RandomProgram subject_;
  int vectorised_axis_;
  detail::Mask is_mapped_;
  Arrays inputs_;
};

template <class Check>
void check_all_seeds(Flavour flavour, Check check) {
  const auto [first, last] = seed_range(kSeeds);
  ASSERT_LT(first, last) << "WEFT_SEEDS selects no seed";
  for (std::uint64_t seed = first; seed < last; ++seed) {
    MappedProgram subject(seed, flavour);
    if (!subject.fits_machine()) continue;
    Fault fault;
    try {
      fault = check(subject, seed);
    } catch (const std::exception& error) {
      fault = std::string("it throws: ") + error.what();
    }
    if (fault) ADD_FAILURE() << "seed " << seed << ": " << *fault << "\n" << subject.program();
  }
}

TEST(MappedPrograms, PmapEqualsANamedVmap) {
  check_all_seeds(Flavour::kMixed, [](MappedProgram& subject, std::uint64_t /*seed*/) {
    return subject.check_values();
  });
}

TEST(MappedPrograms, SoDoTheirDerivatives) {
  check_all_seeds(Flavour::kSmooth, [](MappedProgram& subject, std::uint64_t seed) {
    if (seed % 5 == 0) return subject.check_jvp();
    return seed % 2 == 0 ? subject.check_gradient_inside() : subject.check_gradient_outside();
  });
}

/// Adds each collective, and each op that has one in it.
bool find_collectives(const ir::Program& program, std::set<std::string>& found) {
  bool has_any = false;
  for (const ir::Equation& equation : program.equations()) {
    bool counts = equation.op.family() == ir::Family::kCollective;
    for (const ir::Program& nested : equation.op.programs()) {
      counts |= find_collectives(nested, found);
    }
    if (counts) found.emplace(equation.op.name());
    has_any |= counts;
  }
  return has_any;
}

TEST(MappedPrograms, ReachEveryCollectiveAlsoUnderControlFlow) {
  for (const Flavour flavour : {Flavour::kMixed, Flavour::kSmooth}) {
    std::set<std::string> found;
    for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
      find_collectives(ir::eliminate_dead_code(MappedProgram(seed, flavour).program()), found);
    }
    for (const ir::Primitive* primitive : ir::all_primitives()) {
      // Claims move no data.
      const bool is_claim = std::string_view(primitive->name()).ends_with("_uniform");
      if ((*primitive)->family != ir::Family::kCollective || is_claim) continue;
      EXPECT_TRUE(found.contains(primitive->name())) << primitive->name();
    }
    for (const char* name : {"cond", "while", "scan"}) EXPECT_TRUE(found.contains(name)) << name;
  }
}

}  // namespace
}  // namespace weft::testing
