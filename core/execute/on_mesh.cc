#include "weft/core/execute/on_mesh.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/large_stack.h"
#include "weft/base/lazy.h"
#include "weft/base/lists.h"
#include "weft/core/execute/eager.h"
#include "weft/core/execute/executables.h"
#include "weft/core/execute/many_devices.h"
#include "weft/core/execute/nan_check.h"
#include "weft/core/placement.h"
#include "weft/core/storage.h"
#include "weft/ir/passes/device_program.h"
#include "weft/runtime/platform.h"

namespace weft::detail {
namespace {

/// How many ways of splitting its arguments one program is kept compiled for.
constexpr std::size_t kMaxPlacements = 32;

bool is_split(const Sharding* sharding) {
  return sharding && std::ranges::any_of(sharding->splits(), [](const Sharding::Split& split) {
           return !split.name.empty();
         });
}

/// Within a process, an array on another mesh is gathered, and then read like any whole one.
void check_can_combine(const Mesh& mesh, const Sharding& other) {
  if (!is_split(&other) ||
      (!runtime::spans_processes(mesh) && !runtime::spans_processes(other.mesh())))
    return;
  fail(
      "an array that is split as {} cannot go to another mesh across processes. Keep to one mesh, "
      "or reshard it to whole on its own first",
      other);
}

/// A collective in a `shard_map` has its mesh's axes, and no others.
void check_no_pmap_inside(const ir::Program& body) {
  for (const ir::Equation& equation : body.equations()) {
    const SiteScope site(site_of(equation));
    if (equation.op.is(ir::kPmap)) fail("cannot run inside a shard_map; add an axis to its mesh");
    for (const ir::Program& nested : equation.op.programs()) check_no_pmap_inside(nested);
  }
}

bool is_small(const ir::Program& program) {
  for (ir::Var var = 0; var < program.var_count(); ++var) {
    if (program.type(var).size() > kMaxEvaluatedWork) return false;
  }
  return std::ranges::all_of(program.equations(), [](const ir::Equation& equation) {
    return equation.op.programs().empty();
  });
}

/// One op after the other, on whole arrays.
Arrays computed_whole(const ir::Program& program, Arrays arguments) {
  Arrays values(program.var_count());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    make_contiguous(arguments[i]);
    values[program.inputs()[i]] = std::move(arguments[i]);
  }
  for (const ir::Equation& equation : program.equations()) {
    const SiteScope site(site_of(equation));
    const Arrays operands = picked(values, equation.inputs);
    const Arrays results = equation.op.is(ir::kReshard) ? operands : compute(equation.op, operands);
    for (std::size_t i = 0; i < results.size(); ++i) values[equation.outputs[i]] = results[i];
  }
  return picked(values, program.outputs());
}

/// The program for one placement of its arguments.
class Placed {
 public:
  Placed(const ir::Program& program, Placement placement)
      : program_(program),
        placement_(std::move(placement)),
        parts_(partitioned_for(program, placement_)) {}

  bool is_for(const Placement& other) const {
    return placement_.inputs == other.inputs && placement_.mesh == other.mesh;
  }

  Arrays run(Arrays arguments, const RunOptions& options) const {
    if (options.is_eager && is_small(program_) && !runtime::spans_processes(placement_.mesh) &&
        !runtime::is_gpu(placement_.mesh.devices()[0]) && !MessageRecorder::current()) {
      Arrays results = computed_whole(program_, std::move(arguments));
      for (std::size_t i = 0; i < results.size(); ++i) {
        results[i] =
            distribute(results[i], runtime::layout_of(parts_.results[i], results[i].shape()));
      }
      return results;
    }
    return code_.get([&] { return compiled(); }).run(std::move(arguments), options);
  }

 private:
  std::unique_ptr<ManyDevices> compiled() const {
    const auto layouts = [&](const std::vector<Sharding>& shardings,
                             const std::vector<ir::Type>& types) {
      std::vector<SharedLayout> list;
      for (std::size_t i = 0; i < types.size(); ++i) {
        list.push_back(
            std::make_shared<runtime::Layout>(runtime::layout_of(shardings[i], types[i].shape)));
      }
      return list;
    };
    const auto on_mesh = [&](const ir::Splits& splits) {
      return runtime::sharding_of(placement_.mesh, splits);
    };
    return std::make_unique<ManyDevices>(
        parts_.device_program,
        Launch{.site = current_site(),
               .devices = placement_.mesh.devices(),
               .operands = layouts(each(placement_.inputs, on_mesh), program_.input_types()),
               .results = layouts(parts_.results, program_.output_types()),
               .result_types = program_.output_types(),
               .script = [this] {
                 return ir::Script::of(parts_.named.body,
                                       ir::axes_of(runtime::text_of(placement_.mesh)));
               }});
  }

  ir::Program program_;
  Placement placement_;
  MeshProgram parts_;
  mutable Lazy<ManyDevices> code_;
};

class OnAnyMesh final : public Executable {
 public:
  explicit OnAnyMesh(const ir::Program& program)
      : program_(program),
        own_mesh_(own_mesh(program)),
        on_one_device_(own_mesh_ ? nullptr : on_one_device(program)) {}

  Arrays run(Arrays arguments, const RunOptions& options) const override {
    if (!own_mesh_ && (options.device || std::ranges::none_of(arguments, is_on_mesh))) {
      return on_one_device_->run(std::move(arguments), options);
    }
    const std::vector<const Sharding*> shardings = each(arguments, sharding_of);
    std::optional<Placement> placement = placement_for(own_mesh_, shardings);
    if (!placement) return once_for_all_devices(std::move(arguments), options);
    Arrays results = placed(std::move(*placement))->run(std::move(arguments), options);
    if (!options.device) return results;
    return each(results, [&](const Array& result) { return put_leaf(result, *options.device); });
  }

 private:
  /// Nothing is split, so one device does the work with all cores, and no process waits for
  /// another.
  Arrays once_for_all_devices(Arrays arguments, const RunOptions& options) const {
    const Sharding whole(sharding_of(*std::ranges::find_if(arguments, is_on_mesh))->mesh(), {});
    const Arrays results = options.is_eager && is_small(program_)
                               ? computed_whole(program_, std::move(arguments))
                               : on_one_device_->run(std::move(arguments), options);
    return each(results, [&](const Array& result) {
      return distribute(result, runtime::layout_of(whole, result.shape()));
    });
  }

  /// The most recently used comes first.
  std::shared_ptr<const Placed> placed(Placement placement) const {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find_if(placements_, [&](auto& known) { return known->is_for(placement); });
    if (found != placements_.end()) {
      placements_.splice(placements_.begin(), placements_, found);
    } else {
      placements_.push_front(std::make_shared<const Placed>(program_, std::move(placement)));
      if (placements_.size() > kMaxPlacements) placements_.pop_back();
    }
    return placements_.front();
  }

  ir::Program program_;
  std::optional<Mesh> own_mesh_;
  std::unique_ptr<Executable> on_one_device_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const Placed>> placements_;
};

}  // namespace

std::optional<Mesh> own_mesh(const ir::Program& program) {
  const std::vector<ir::MeshText> meshes = ir::meshes_in(program);
  return meshes.empty() ? std::nullopt : std::optional(runtime::mesh_named(meshes[0]));
}

std::optional<Placement> placement_for(const std::optional<Mesh>& own,
                                       std::span<const Sharding* const> inputs) {
  const auto first = std::ranges::find_if(inputs, is_split);
  if (!own && first == inputs.end()) return std::nullopt;
  Placement placement{own ? *own : (*first)->mesh(), std::vector<ir::Splits>(inputs.size())};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    if (inputs[i]->mesh() == placement.mesh) {
      placement.inputs[i] = runtime::split_names(*inputs[i]);
    } else {
      check_can_combine(placement.mesh, *inputs[i]);
    }
  }
  return placement;
}

MeshProgram partitioned_for(const ir::Program& program, const Placement& placement) {
  return on_large_stack([&] {
    const std::vector<ir::MeshAxis> axes = ir::axes_of(runtime::text_of(placement.mesh));
    // Checks of the parts would find NaNs in spare rows.
    ir::Partitioned named = ir::partitioned(with_nan_checks(program), axes, placement.inputs);
    check_no_pmap_inside(named.body);
    ir::Program ranked = ir::device_program(named.body, axes);
    auto results = each(named.outputs, [&](const ir::Splits& splits) {
      return runtime::sharding_of(placement.mesh, splits);
    });
    return MeshProgram{std::move(named), std::move(ranked), std::move(results)};
  });
}

std::unique_ptr<Executable> on_any_mesh(const ir::Program& program) {
  return std::make_unique<OnAnyMesh>(program);
}

}  // namespace weft::detail
