// A tensor names no stream, so on a GPU memory changes hands only after a wait, both when it is
// lent and when it is given back.
#include "weft/core/exchange/dlpack.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>
#include <span>

#include <dlpack/dlpack.h>

#include "weft/core/ops/internal.h"
#include "weft/core/storage.h"
#include "weft/ir/limits.h"
#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft {

using namespace detail;

namespace {

/// What a GPU's kernels count on.
constexpr std::uintptr_t kGpuAlignment = 16;

DLDataTypeCode code_of(DType dtype) {
  if (dtype == bool_) return kDLBool;
  if (dtype == bf16) return kDLBfloat;
  if (is_inexact(dtype)) return is_float(dtype) ? kDLFloat : kDLComplex;
  return is_signed_integer(dtype) ? kDLInt : kDLUInt;
}

/// For a destructor, which cannot report. What makes the wait fail makes the next call fail too.
void wait_quietly(void (*wait)(int gpu), runtime::Memory memory) noexcept {
  try {
    if (!memory.is_host()) wait(memory.gpu);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

// Out.

/// What a tensor from `to_dlpack` points to. A buffer that has a second owner is never reused.
template <class Tensor>
struct Export {
  ~Export() { wait_quietly(runtime::cuda::wait_for_all_streams, buffer->memory()); }

  SharedBuffer buffer;
  Shape shape;
  Dims strides = ir::strides_of(shape);
  Tensor tensor = {};
};

SharedBuffer buffer_to_lend(Array array, DlpackOptions options) {
  const DataNode* data = data_of(array);
  const runtime::Memory memory = runtime::memory_of(data ? data->device : Device());
  const SharedBuffer* whole = data ? buffer_with_all(*data) : nullptr;
  if (!whole || (*whole)->memory() != memory) whole = &whole_buffer(array, memory);
  SharedBuffer buffer =
      options.copy ? runtime::copy_of({*whole}, array.type().bytes(), memory) : *whole;
  runtime::wait_for(memory);
  return buffer;
}

DLDevice device_of(runtime::Memory memory) {
  if (memory.is_host()) return {kDLCPU, 0};
  return {kDLCUDA, runtime::cuda::ordinal_of(memory.gpu)};
}

template <class Tensor>
Tensor* to_tensor(const Operand& x, DlpackOptions options) {
  const CallSite site("to_dlpack", x.location());
  auto* const lent = new Export<Tensor>{buffer_to_lend(known_array(x), options), x.shape()};
  Tensor& tensor = lent->tensor;
  tensor.dl_tensor = {
      .data = x.size() == 0 ? nullptr : lent->buffer->data(),
      .device = device_of(lent->buffer->memory()),
      .ndim = x.ndim(),
      .dtype = {.code = static_cast<std::uint8_t>(code_of(x.dtype())),
                .bits = static_cast<std::uint8_t>(8 * itemsize(x.dtype())),
                .lanes = 1},
      .shape = lent->shape.begin(),
      .strides = lent->strides.begin(),
      .byte_offset = 0,
  };
  tensor.manager_ctx = lent;
  tensor.deleter = [](Tensor* self) { delete static_cast<Export<Tensor>*>(self->manager_ctx); };
  return &tensor;
}

// In.

/// Calls a tensor's deleter when its last copy goes.
using Loan = std::shared_ptr<const void>;

template <class Tensor>
Loan take_over(Tensor* tensor) {
  if (!tensor) fail("the tensor is null");
  return {tensor, [](Tensor* finished) {
            if (finished->deleter) finished->deleter(finished);
          }};
}

/// Another library's memory. It counts as borrowed, so no result takes its place.
class ImportedBuffer : public runtime::Buffer {
 public:
  ImportedBuffer(void* data, std::int64_t bytes, runtime::Memory memory, Loan loan)
      : Buffer(data, bytes, Owner::kCaller, memory), loan_(std::move(loan)) {}
  ~ImportedBuffer() { wait_quietly(finish_reading, memory()); }

 private:
  static void finish_reading(int gpu) {
    runtime::cuda::start_memory_epoch(gpu);
    runtime::cuda::wait(gpu);
  }

  Loan loan_;
};

DType dtype_from(DLDataType type) {
  for (const DTypeTraits& traits : kDTypeTable) {
    if (type.code == code_of(traits.dtype) && type.bits == 8 * traits.bytes && type.lanes == 1) {
      return traits.dtype;
    }
  }
  fail("no dtype has DLPack's type code {}, {} bits and {} lanes", type.code, type.bits,
       type.lanes);
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) {
    return Device({Platform::kCpu, kThisProcess, 0});
  }
  if (device.device_type != kDLCUDA) {
    fail("the tensor has DLPack's device type {}, but Weft reads only CPU and CUDA memory",
         static_cast<int>(device.device_type));
  }
  for (int gpu = 0; gpu < runtime::cuda::gpu_count(); ++gpu) {
    if (runtime::cuda::ordinal_of(gpu) == device.device_id) {
      return Device({Platform::kCuda, kThisProcess, gpu});
    }
  }
  fail("the tensor is on CUDA device {}, which is not among this process's GPUs", device.device_id);
}

Shape shape_from(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > ir::kMaxRank) {
    fail("the tensor has {} axes, but an array has from 0 to {}", tensor.ndim, ir::kMaxRank);
  }
  if (tensor.ndim > 0 && !tensor.shape) fail("the tensor's shape is null");
  Shape shape;
  for (int axis = 0; axis < tensor.ndim; ++axis) shape.push_back(tensor.shape[axis]);
  check_shape(shape);
  return shape;
}

/// The elements of a tensor that has some.
struct Elements {
  Elements(const DLTensor& tensor, ir::Type of) : type(std::move(of)) {
    if (!tensor.data) fail("the data of {} is null", format_as(type));
    first = static_cast<char*>(tensor.data) + tensor.byte_offset;
    for (int axis = 0; axis < type.rank(); ++axis) {
      // Along an axis of extent 1, a producer may give any stride.
      if (tensor.strides && type.shape[axis] > 1) strides[axis] = tensor.strides[axis];
      add_reach(__int128{type.shape[axis] - 1} * strides[axis]);
    }
  }

  bool is_row_major() const { return strides == ir::strides_of(type.shape); }

  ir::Type type;
  Dims strides = ir::strides_of(type.shape);
  char* first = nullptr;
  /// How many elements the memory reaches before and after `first`.
  std::int64_t before = 0, after = 0;

 private:
  void add_reach(__int128 distance) {
    constexpr std::int64_t kMaxReach = std::int64_t{1} << 56;
    if (distance < before - kMaxReach || distance > kMaxReach - after) {
      fail("the strides {} of {} leave the memory", format_as(strides), format_as(type));
    }
    before -= static_cast<std::int64_t>(std::min<__int128>(distance, 0));
    after += static_cast<std::int64_t>(std::max<__int128>(distance, 0));
  }
};

bool is_aligned(const void* address, std::uintptr_t alignment) {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

/// NumPy takes any byte but 0 for true, and Weft only 1.
SharedBuffer with_plain_bools(SharedBuffer buffer, std::int64_t count) {
  const std::span bytes(static_cast<const std::uint8_t*>(buffer->data()), count);
  if (std::ranges::max(bytes) <= 1) return buffer;
  SharedBuffer plain = runtime::Buffer::allocate(count, runtime::kHost);
  std::ranges::transform(bytes, static_cast<bool*>(plain->data()), [](auto b) { return b != 0; });
  return plain;
}

Array from_host(const Elements& elements, Device device, Loan loan) {
  const ir::Type& type = elements.type;
  const bool can_share =
      elements.is_row_major() && is_aligned(elements.first, itemsize(real_dtype(type.dtype)));
  SharedBuffer buffer = can_share
                            ? std::make_shared<ImportedBuffer>(elements.first, type.bytes(),
                                                               runtime::kHost, std::move(loan))
                            : dense_copy(type, elements.first, elements.strides);
  if (type.dtype == bool_) buffer = with_plain_bools(std::move(buffer), type.size());
  return make_array(type, std::move(buffer), device);
}

/// Where each element is, counted from the lowest address.
Array positions_of(const Elements& elements) {
  const ir::Type& type = elements.type;
  Array positions = scalar_of(elements.before, i64);
  for (int axis = 0; axis < type.rank(); ++axis) {
    positions += positions_along(axis, type.rank(), type.shape[axis], i64) * elements.strides[axis];
  }
  return positions;
}

/// Elements that are not row-major are gathered on the GPU.
Array from_gpu(const Elements& elements, Device device, Loan loan) {
  const runtime::Memory memory = runtime::memory_of(device);
  runtime::cuda::wait_for_all_streams(memory.gpu);
  const ir::Type reach{elements.type.dtype, elements.before + 1 + elements.after};
  char* const lowest = elements.first - elements.before * itemsize(reach.dtype);
  SharedBuffer buffer =
      std::make_shared<ImportedBuffer>(lowest, reach.bytes(), memory, std::move(loan));
  if (!is_aligned(lowest, kGpuAlignment)) {
    buffer = runtime::copy_of({buffer}, reach.bytes(), memory);
  }
  if (elements.is_row_major()) return make_array(elements.type, std::move(buffer), device);
  return take(make_array(reach, std::move(buffer), device), positions_of(elements),
              {.mode = "clip"});
}

Array from_tensor(const DLTensor& tensor, Loan loan) {
  const Device device = device_from(tensor.device);
  const ir::Type type{dtype_from(tensor.dtype), shape_from(tensor)};
  if (type.size() == 0) {
    return make_array(type, runtime::Buffer::allocate(0, runtime::memory_of(device)), device);
  }
  const Elements elements(tensor, type);
  return (runtime::is_gpu(device) ? from_gpu : from_host)(elements, device, std::move(loan));
}

}  // namespace

DLManagedTensorVersioned* detail::to_versioned_tensor(const Operand& x, DlpackOptions options) {
  auto* const tensor = to_tensor<DLManagedTensorVersioned>(x, options);
  tensor->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  tensor->flags = options.copy ? DLPACK_FLAG_BITMASK_IS_COPIED : DLPACK_FLAG_BITMASK_READ_ONLY;
  return tensor;
}

DLManagedTensor* detail::to_unversioned_tensor(const Operand& x, DlpackOptions options) {
  return to_tensor<DLManagedTensor>(x, options);
}

Array from_dlpack(DLManagedTensorVersioned* tensor, Location location) {
  return public_call("from_dlpack", location, [&] {
    Loan loan = take_over(tensor);
    if (const auto [major, minor] = tensor->version; major != DLPACK_MAJOR_VERSION) {
      fail("the tensor is of DLPack {}.{}, but Weft reads version {}", major, minor,
           DLPACK_MAJOR_VERSION);
    }
    return from_tensor(tensor->dl_tensor, std::move(loan));
  });
}

Array from_dlpack(DLManagedTensor* tensor, Location location) {
  return public_call("from_dlpack", location, [&] {
    Loan loan = take_over(tensor);
    return from_tensor(tensor->dl_tensor, std::move(loan));
  });
}

}  // namespace weft
