// A fork and a join around one compiled function for each device. Both `pmap` and a program that is
// partitioned over a mesh run so. Internal.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "weft/base/lazy.h"
#include "weft/core/execute/executable.h"
#include "weft/core/execute/message_recorder.h"
#include "weft/core/storage.h"
#include "weft/lowering/pipeline.h"

namespace weft::detail {

using SharedLayout = std::shared_ptr<const runtime::Layout>;

struct Launch {
  /// What errors begin with, if the caller has no site of its own.
  Site site;
  /// By rank, in all processes.
  std::vector<Device> devices;
  /// The block of each operand that each rank of this process takes.
  std::vector<SharedLayout> operands;
  /// Null for a result that is the same on all ranks, and is kept on the first alone.
  std::vector<SharedLayout> results;
  std::vector<ir::Type> result_types;
  /// It is asked when the launch is first recorded.
  std::function<ir::Script()> script;
  /// With nested `pmap`s so many ranks in a row take and give the same blocks.
  std::int64_t ranks_per_block = 1;
  /// Throws if the launch cannot go ahead.
  std::function<void()> check = {};
};

/// It holds the arrays of this process alone, so its ranks are numbered within the process.
class ManyDevices final : public Executable {
 public:
  ManyDevices(const ir::Program& device_program, Launch launch);

  Arrays run(Arrays arguments, const RunOptions& options) const override;

 private:
  struct Buffers;
  /// A program, which is compiled when it first runs.
  struct Code {
    Code(ir::Program text, std::span<const Device> devices);
    const lowering::CompiledProgram& compiled_for(Device device) const;

    ir::Program program;
    /// The same in all processes that run it.
    std::uint64_t hash;
    mutable Lazy<lowering::CompiledProgram> compiled;
  };

  int ranks() const { return static_cast<int>(memories_.size()); }
  Arrays run_recorded(Arrays& arguments, const RunOptions& options,
                      MessageRecorder& recorder) const;
  const ir::Script& script() const;
  bool can_skip(const RunOptions& options) const;
  template <class Prepare, class AroundRank>
  Arrays launch(Arrays& arguments, Precision precision, const Prepare& prepare,
                const AroundRank& around_rank) const;
  Buffers buffers_for(Arrays& arguments, const lowering::Reuse& reuse) const;
  void* operand_address(Array& argument, int position, int rank,
                        std::vector<SharedBuffer>& copies) const;
  void reuse_shards(const Arrays& arguments, int rank, const lowering::Reuse& reuse,
                    Buffers& buffers) const;
  Array result(std::size_t i, std::vector<SharedBuffer> by_rank) const;

  Launch launch_;
  /// By the launch's rank, which counts the devices of all processes.
  std::vector<int> own_rank_of_;
  /// By rank.
  std::vector<runtime::Memory> memories_;
  Device first_device_;
  Code code_;
  /// Of each result, on one rank.
  std::vector<std::int64_t> result_bytes_;

  // These serve `record_messages` alone.
  mutable Lazy<ir::Script> script_;
  mutable Lazy<Code> noting_code_;
};

}  // namespace weft::detail
