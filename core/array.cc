#include "weft/core/array.h"

#include "weft/core/interpreter.h"
#include "weft/core/storage.h"
#include "weft/ir/evaluate.h"
#include "weft/ir/fail.h"

namespace weft {

using detail::CallSite;
using detail::fail;

void detail::throw_empty_array(Location location) {
  const CallSite site("Array", location);
  fail("this Array has no value: it was never assigned, or it was moved from");
}

Array::Array(ir::Scalar number, bool weak)
    : node_(std::make_shared<const detail::NumberNode>(
          detail::NumberNode{{detail::Node::Kind::kNumber, {number.dtype, {}}}, number})),
      weak_(weak) {}

Array::Array(const Array&) noexcept = default;
Array& Array::operator=(const Array&) & noexcept = default;
Array& Array::operator=(Array&&) & noexcept = default;
Array::~Array() = default;

Operand::Operand(Array array, Location location) : Array(std::move(array)), location_(location) {
  type(location);
}

std::int64_t Array::shape(int axis, Location location) const {
  const ir::Type& own = type(location);
  if (axis < -own.rank() || axis >= own.rank()) {
    const CallSite site("shape", location);
    fail("{} has no axis {}", format_as(own), axis);
  }
  return own.shape[axis < 0 ? axis + own.rank() : axis];
}

std::vector<Device> Array::devices(Location location) const {
  const CallSite site("devices", location);
  const Array known = detail::known_array(*this);
  const detail::DataNode* data = detail::data_of(known);
  if (data && data->layout) return data->layout->devices;
  return {data ? data->device : Device()};
}

std::vector<Array> Array::shards(Location location) const {
  const CallSite site("shards", location);
  const Array known = detail::known_array(*this);
  const detail::DataNode* data = detail::data_of(known);
  if (!data || !data->layout) return {known};
  std::vector<Array> shards;
  shards.reserve(data->shards.size());
  for (std::size_t i = 0; i < data->shards.size(); ++i) {
    shards.push_back(detail::make_array({data->type.dtype, data->layout->block}, data->shards[i],
                                        data->layout->devices[i]));
  }
  return shards;
}

Array::operator bool() const {
  // A conversion cannot learn its caller's line. The line that computed a traced condition is
  // usually the same one.
  const Location location =
      detail::is_tracer(*this) ? static_cast<const detail::Tracer&>(*node_).location : Location();
  const CallSite site("condition", location);
  if (size(location) != 1) {
    fail("{} is neither true nor false; reduce it with any() or all()", format_as(type()));
  }
  return item<bool>(location);
}

ir::Scalar Array::only_element(const char* operation, Location location) const {
  const CallSite site(operation, location);
  if (size(location) != 1) {
    fail("{} has {} elements, not one; index it, or use to_vector()", format_as(type()), size());
  }
  ir::Scalar element{dtype(), 0};
  std::memcpy(&element.bits, detail::host_data(*this).get(), itemsize(dtype()));
  return element;
}

void Array::read(DType dtype, void* target, Location location) const {
  const CallSite site("to_vector", location);
  const std::shared_ptr<const void> elements = detail::host_data(*this);
  ir::convert_elements({type(), const_cast<void*>(elements.get())}, {{dtype, shape()}, target});
}

}  // namespace weft
