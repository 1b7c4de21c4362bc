#include "weft/runtime/cpu/onednn.h"

#include <string_view>
#include <unordered_map>

#include "weft/runtime/buffer.h"

namespace weft::runtime {

const dnnl::engine& onednn_engine() {
  // Never destroyed, because a global's destructor may still compute.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::primitive_attr onednn_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

bool is_optimised(const dnnl::primitive_desc_base& description) {
  return description && !std::string_view(description.impl_info_str()).starts_with("ref");
}

OnednnPrimitive::OnednnPrimitive(const dnnl::primitive_desc_base& description)
    : description_(description),
      primitive_(description.get()),
      scratch_bytes_(static_cast<std::int64_t>(description.scratchpad_desc().get_size())) {}

dnnl::memory::desc OnednnPrimitive::layout(int role) const {
  return description_.query_md(dnnl::query::exec_arg_md, role);
}

void OnednnPrimitive::operator()(std::initializer_list<Argument> arguments) const {
  const std::shared_ptr<Buffer> scratch = Buffer::allocate(scratch_bytes_);
  std::unordered_map<int, dnnl::memory> memories;
  const auto add = [&](int role, void* data) {
    memories.try_emplace(role, layout(role), onednn_engine(), data);
  };
  for (const auto& [role, data] : arguments) add(role, data);
  if (scratch_bytes_ > 0) add(DNNL_ARG_SCRATCHPAD, scratch->data());
  dnnl::stream stream(onednn_engine());
  primitive_.execute(stream, memories);
  stream.wait();
}

}  // namespace weft::runtime
