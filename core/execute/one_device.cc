#include <algorithm>
#include <array>
#include <memory>

#include <llvm/ADT/SmallVector.h>

#include "weft/base/lazy.h"
#include "weft/core/execute/executables.h"
#include "weft/core/execute/nan_check.h"
#include "weft/core/storage.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

class OneDevice final : public Executable {
 public:
  OneDevice(const ir::Program& program, CompilerChoices choices)
      : program_(program), choices_(std::move(choices)), result_types_(program.output_types()) {}

  Arrays run(Arrays arguments, const RunOptions& options) const override {
    const Device home = options.device ? *options.device : home_device(arguments);
    const runtime::Memory memory = runtime::memory_of(home);
    const lowering::CompiledProgram& code = code_for(runtime::platform_of(home));
    llvm::SmallVector<void*, 16> buffers;
    buffers.reserve(arguments.size() + result_types_.size());
    llvm::SmallVector<int, 4> on_host;
    for (Array& argument : arguments) {
      const bool stays = !memory.is_host() && is_passed_by_value(argument);
      if (stays) on_host.push_back(static_cast<int>(buffers.size()));
      buffers.push_back(make_contiguous(argument, stays ? runtime::kHost : memory));
    }

    std::vector<SharedBuffer> spares = spare_buffers(code, arguments, memory);
    Arrays results;
    results.reserve(result_types_.size());
    for (std::size_t i = 0; i < result_types_.size(); ++i) {
      SharedBuffer buffer = spares.empty() ? nullptr : std::move(spares[i]);
      if (!buffer) buffer = runtime::Buffer::allocate(result_types_[i].bytes(), memory);
      buffers.push_back(buffer->data());
      results.push_back(make_array(result_types_[i], std::move(buffer), home));
    }
    runtime::Context context;
    context.devices = {&home, 1};
    context.precision = options.precision;
    code.run(context, buffers.data(), on_host);
    return results;
  }

 private:
  const lowering::CompiledProgram& code_for(Platform platform) const {
    return code_[static_cast<int>(platform)].get([&] {
      const lowering::Target target =
          choices_.target ? *choices_.target : lowering::target_of(platform);
      return std::make_unique<lowering::CompiledProgram>(program_, target, choices_.scheduler);
    });
  }

  /// For each result, an argument's buffer or null. It is empty if no argument was moved in.
  std::vector<SharedBuffer> spare_buffers(const lowering::CompiledProgram& code,
                                          const Arrays& arguments, runtime::Memory memory) const {
    if (std::ranges::none_of(arguments, is_only_handle)) return {};
    std::vector<SharedBuffer> spares(result_types_.size());
    // Once a result has taken an argument's buffer, that is no longer exclusive.
    code.reuse().hand_out([&](int result, int input) {
      const DataNode* data = data_of(arguments[input]);
      if (data && data->buffer->memory() == memory &&
          is_exclusive(arguments[input], data->buffer)) {
        spares[result] = data->buffer;
      }
      return spares[result] != nullptr;
    });
    return spares;
  }

  ir::Program program_;
  CompilerChoices choices_;
  /// By platform. The program is compiled for each when it first runs there.
  mutable std::array<Lazy<lowering::CompiledProgram>, 2> code_;
  std::vector<ir::Type> result_types_;
};

}  // namespace

bool is_passed_by_value(const Array& argument) {
  if (is_complex(argument.dtype())) return false;
  if (literal_value(argument)) return true;
  const DataNode* data = data_of(argument);
  return data && data->type.rank() == 0 && !data->layout && data->buffer->memory().is_host() &&
         (is_only_handle(argument) || data->buffer->is_borrowed());
}

std::unique_ptr<Executable> on_one_device(const ir::Program& program, CompilerChoices choices) {
  return std::make_unique<OneDevice>(with_nan_checks(program), std::move(choices));
}

}  // namespace weft::detail
