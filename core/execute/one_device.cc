#include "weft/core/execute/executables.h"
#include "weft/core/storage.h"
#include "weft/lowering/pipeline.h"

namespace weft::detail {
namespace {

class OneDevice final : public Executable {
 public:
  explicit OneDevice(const ir::Program& program)
      : code_(program), result_types_(program.output_types()) {}

  Arrays run(Arrays arguments, std::optional<Device> device) const override {
    const Device home = device ? *device : home_device(arguments);
    std::vector<void*> buffers;
    buffers.reserve(arguments.size() + result_types_.size());
    for (Array& argument : arguments) buffers.push_back(make_contiguous(argument));

    Arrays results;
    results.reserve(result_types_.size());
    for (std::size_t i = 0; i < result_types_.size(); ++i) {
      SharedBuffer buffer = buffer_for_result(i, arguments);
      buffers.push_back(buffer->data());
      results.push_back(make_array(result_types_[i], std::move(buffer), home));
    }
    runtime::Context context;
    code_.run(context, buffers.data());
    return results;
  }

 private:
  /// Once a result has taken an argument's buffer, that is no longer exclusive.
  SharedBuffer buffer_for_result(std::size_t result, const Arrays& arguments) const {
    for (const int input : code_.reusable_inputs()[result]) {
      const DataNode* data = data_of(arguments[input]);
      if (data && is_exclusive(arguments[input], data->buffer)) return data->buffer;
    }
    return runtime::Buffer::allocate(result_types_[result].bytes());
  }

  lowering::CompiledProgram code_;
  std::vector<ir::Type> result_types_;
};

}  // namespace

std::unique_ptr<Executable> on_one_device(const ir::Program& program) {
  return std::make_unique<OneDevice>(program);
}

}  // namespace weft::detail
