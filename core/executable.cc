#include "weft/core/executable.h"

#include "weft/core/storage.h"
#include "weft/ir/evaluate.h"

namespace weft::detail {
namespace {

class Evaluated : public Executable {
 public:
  explicit Evaluated(ir::Program program) : program_(std::move(program)) {}

  Arrays run(Arrays arguments, std::optional<Device> device) const override {
    std::vector<ir::View> inputs, outputs;
    for (Array& argument : arguments) {
      void* elements = make_contiguous(argument);
      inputs.push_back({argument.type(), elements});
    }
    Arrays results;
    for (const ir::Type& type : program_.output_types()) {
      results.push_back(make_array(type, runtime::Buffer::allocate(type.bytes()),
                                   device.value_or(home_device(arguments))));
      outputs.push_back({results.back().type(), make_contiguous(results.back())});
    }
    const ir::FlushSubnormals flush;
    ir::evaluate(program_, inputs, outputs);
    return results;
  }

 private:
  ir::Program program_;
};

}  // namespace

std::shared_ptr<const Executable> compile(const ir::Program& program) {
  return std::make_shared<Evaluated>(program);
}

Listing list(const ir::Program& program, std::string_view /*target*/) {
  return {format_as(program), "", "", ""};
}

std::int64_t compile_count() { return 0; }

}  // namespace weft::detail
