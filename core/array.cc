#include "weft/core/array.h"

#include "weft/base/fail.h"
#include "weft/core/bind.h"
#include "weft/core/execute/deferred.h"
#include "weft/core/storage.h"
#include "weft/core/trace/watch.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft {

using detail::CallSite;
using detail::fail;

namespace {

void check_in_range(const ir::View& elements, DType target) {
  if (const std::optional<ir::Scalar> outlier = ir::first_out_of_range(elements, target)) {
    if (outlier->imag().as<double>() != 0) {
      fail("{} is not real; read it as a std::complex, or use real, imag or abs",
           format_as(*outlier));
    }
    fail("{} does not fit in {}; read it as a wider type, or convert it with astype first",
         format_as(*outlier), format_as(target));
  }
}

}  // namespace

void detail::throw_empty_array(Location location) {
  const CallSite site("Array", location);
  fail("this Array has no value: it was never assigned, or it was moved from");
}

Array::Array(ir::Scalar number, bool weak)
    : node_(std::make_shared<const detail::NumberNode>(
          detail::NumberNode{{detail::Node::Kind::kNumber, {number.dtype, {}}}, number})),
      recipe_(),
      weak_(weak) {}

Array::Array(const Array& other) noexcept
    : node_(other.node_),
      recipe_(other.recipe_),
      weak_(other.weak_),
      is_default_(other.is_default_) {
  detail::note_read(other);
}

Array& Array::operator=(const Array& other) & noexcept {
  if (this != &other) *this = Array(other);
  return *this;
}

Array& Array::operator=(Array&& other) & noexcept {
  if (this == &other) return *this;
  if (is_watched() &&
      (node_ != other.node_ || weak_ != other.weak_ || is_default_ != other.is_default_)) {
    detail::report_assignment(*this);
  }
  if (other.is_watched()) detail::report_assignment(other);
  weak_ = other.weak_;
  is_default_ = other.is_default_;
  node_ = std::move(other.node_);
  recipe_ = std::move(other.recipe_);
  return *this;
}

void Array::release() noexcept {
  if (is_watched()) detail::report_destruction(*this);
  std::destroy_at(&node_);
  std::destroy_at(&recipe_);
}

Array detail::unborrowed(Array array) {
  const DataNode* data = data_node_of(array);
  if (!data || !data->buffer || !data->buffer->is_borrowed()) return array;
  SharedBuffer copy = runtime::copy_of({data->buffer}, data->type.bytes(), data->buffer->memory());
  Array owned = make_array_from_host(data->type, std::move(copy), data->device);
  Access::set_origin(owned, Access::is_default(array), Access::recipe(array));
  return with_weakness(std::move(owned), array.is_weak());
}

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
  for (int i = 0; i < std::ssize(data->shards); ++i) shards.push_back(detail::shard_of(*data, i));
  return shards;
}

std::optional<Sharding> Array::sharding(Location location) const {
  const CallSite site("sharding", location);
  const Array known = detail::known_array(*this);
  const Sharding* own = detail::declared_sharding(known);
  return own ? std::optional(*own) : std::nullopt;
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

ir::Scalar Array::only_element(DType target, Location location) const {
  const CallSite site("item", location);
  if (size(location) != 1) {
    fail("{} has {} elements, not one; index it, or use to_vector()", format_as(type()), size());
  }
  ir::Scalar element = ir::Scalar::at(dtype(), detail::host_data(*this).get());
  check_in_range({type(), element.data()}, target);
  return element;
}

void Array::read(DType dtype, void* target, Location location) const {
  const CallSite site("to_vector", location);
  detail::copy_to_host(*this, dtype, target);
}

void Array::copy_into(detail::HostTarget target, Location location) const {
  const CallSite site("copy_to", location);
  if (std::cmp_not_equal(size(location), target.count)) {
    fail("{} has {} elements, but the target has {}", format_as(type()), size(), target.count);
  }
  detail::copy_to_host(*this, target.dtype, target.data);
}

std::shared_ptr<const void> Array::elements_in_place(DType wanted, Location location) const {
  const CallSite site("view", location);
  if (dtype(location) != wanted) {
    fail("{} cannot be viewed as {}; convert it with astype, or use copy_to", format_as(type()),
         format_as(wanted));
  }
  const Array known = detail::known_array(*this);
  const detail::DataNode* data = detail::data_of(known);
  if (!data || size() == 0) return detail::host_data(known);
  // A small array of a GPU's may still be on the host, but that must not decide what works.
  if (runtime::is_gpu(data->device)) {
    fail("{} is on {}, and not in the host's memory; use copy_to", format_as(type()),
         format_as(data->device));
  }
  const detail::SharedBuffer* whole = detail::buffer_with_all(*data);
  if (!whole) {
    fail("{} is split over devices; use copy_to, or view its shards()", format_as(type()));
  }
  return {*whole, (*whole)->data()};
}

void detail::copy_to_host(const Array& array, DType dtype, void* target) {
  const Array known = known_array(array);
  const DataNode* data = data_of(known);
  const SharedBuffer* whole = data ? buffer_with_all(*data) : nullptr;
  if (whole && !(*whole)->memory().is_host() && known.dtype() == dtype) {
    const std::int64_t bytes = known.type().bytes();
    return runtime::copy_bytes({runtime::Buffer::borrow(target, bytes)}, {*whole}, bytes);
  }
  const std::shared_ptr<const void> elements = host_data(known);
  const ir::View source{known.type(), const_cast<void*>(elements.get())};
  check_in_range(source, dtype);
  ir::convert_elements(source, {{dtype, known.shape()}, target});
}

}  // namespace weft
