// Compiled programs, and the cache that shares them. Internal.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/bind.h"
#include "weft/ir/planned_collective.h"
#include "weft/ir/program.h"
#include "weft/runtime/device.h"

namespace weft::detail {

struct RunOptions {
  /// By default a program runs where its arguments lie.
  std::optional<Device> device = {};
  Precision precision = Precision::kF32;
  /// Whether the program is a few eager ops, which are not worth a compile if they are small.
  bool is_eager = false;
  /// If not, as under `record_messages`, they may be left unwritten.
  bool needs_results = true;
};

/// A program that is ready to run on arrays. Threads may share it.
class Executable {
 public:
  virtual ~Executable() = default;

  /// The buffer of an argument that nothing else refers to may be reused for a result. Throws if an
  /// argument is a leaked tracer.
  virtual Arrays run(Arrays arguments, const RunOptions& options) const = 0;
};

/// Compiles any program, `pmap` in it or not, or finds one of equal structure in a bounded cache.
std::shared_ptr<const Executable> compile(const ir::Program& program);

/// What the compiler makes of a program, as text.
struct Listing {
  std::string ir, mlir = {}, assembly = {}, report = {}, loops = {};
  std::vector<PlannedCollective> collectives = {};
};

/// How each array lies on a mesh, if it does.
using Shardings = std::vector<std::optional<Sharding>>;

/// What the code generator is given: the program of one device for each `pmap` and each part that
/// runs on a mesh, or else the whole program.
std::vector<ir::Program> device_programs(const ir::Program& program);

/// Compiles for inspection. lowering/target.h has the names of targets.
Listing list(const ir::Program& program, std::string_view target_name, Shardings inputs = {});

/// The program as a module of StableHLO. Of the target, only "+no-libraries" matters.
std::string stablehlo_of(const ir::Program& program, std::string_view target_name);

/// How many programs have been compiled so far. Tests count with it.
std::int64_t compile_count();

}  // namespace weft::detail
