// DLPack in both directions, against a producer and a consumer that are written here.

#include "weft/dlpack.h"

#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <cuda.h>
#include <gmock/gmock.h>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Integers = std::vector<std::int64_t>;

const bool kIsOnGpu = Device().platform() == "cuda";

/// Calls the driver, as another library would.
#define DRIVER(function, ...) EXPECT_EQ(SIMULATOR(function)(__VA_ARGS__), CUDA_SUCCESS)

/// Another library's context and stream on the last GPU.
class ForeignStream {
 public:
  ForeignStream() {
    CUcontext context = nullptr;
    DRIVER(cuDevicePrimaryCtxRetain, &context, ordinal());
    DRIVER(cuCtxSetCurrent, context);
    DRIVER(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  }
  ~ForeignStream() { DRIVER(cuStreamDestroy_v2, stream_); }

  static int ordinal() { return local_device_count() - 1; }
  operator CUstream() const { return stream_; }

 private:
  CUstream stream_ = nullptr;
};

/// Lends the floats 0, 1, 2... On a GPU the copy that writes them is still queued, and the deleter
/// frees them at once, so the simulator notices a wait that is missing.
template <class Tensor = DLManagedTensorVersioned>
struct Producer {
  static constexpr int kCount = 4096, kBytes = kCount * sizeof(float);

  explicit Producer(Integers extents, Integers steps = {}, std::uint64_t first = 0)
      : shape(std::move(extents)), strides(std::move(steps)) {
    std::iota(elements.begin(), elements.end(), 0.f);
    tensor.dl_tensor = {.data = elements.data(),
                        .device = {kDLCPU, 0},
                        .ndim = static_cast<int>(shape.size()),
                        .dtype = {kDLFloat, 32, 1},
                        .shape = shape.empty() ? nullptr : shape.data(),
                        .strides = strides.empty() ? nullptr : strides.data(),
                        .byte_offset = first * sizeof(float)};
    if constexpr (requires { tensor.version; }) tensor.version = {1, 0};
    tensor.manager_ctx = this;
    tensor.deleter = [](Tensor* self) { static_cast<Producer*>(self->manager_ctx)->release(); };
    if (kIsOnGpu) upload();
  }

  void upload() {
    stream = std::make_unique<ForeignStream>();
    DRIVER(cuMemAlloc_v2, &address, kBytes);
    CUdeviceptr staged = 0;
    DRIVER(cuMemAlloc_v2, &staged, kBytes);
    DRIVER(cuMemcpyHtoDAsync_v2, staged, elements.data(), kBytes, *stream);
    DRIVER(cuStreamSynchronize, *stream);
    DRIVER(cuMemcpyDtoDAsync_v2, address, staged, kBytes, *stream);
    source = staged;
    tensor.dl_tensor.data = reinterpret_cast<void*>(address);
    tensor.dl_tensor.device = {kDLCUDA, ForeignStream::ordinal()};
  }

  void release() {
    ++deletions;
    if (!stream) return;
    DRIVER(cuStreamSynchronize, *stream);
    DRIVER(cuMemFree_v2, address);
    DRIVER(cuMemFree_v2, source);
  }

  Integers shape, strides;
  std::vector<float> elements = std::vector<float>(kCount);
  std::unique_ptr<ForeignStream> stream;
  CUdeviceptr address = 0, source = 0;
  Tensor tensor = {};
  int deletions = 0;
};

/// The floats of a row-major tensor, read as a consumer would.
std::vector<float> floats_of(const DLTensor& tensor, std::size_t count) {
  std::vector<float> floats(count);
  if (tensor.device.device_type == kDLCPU) {
    std::memcpy(floats.data(), tensor.data, count * sizeof(float));
    return floats;
  }
  const ForeignStream stream;
  DRIVER(cuMemcpyDtoHAsync_v2, floats.data(), reinterpret_cast<CUdeviceptr>(tensor.data),
         count * sizeof(float), stream);
  DRIVER(cuStreamSynchronize, stream);
  return floats;
}

const void* address_of(const Array& x) {
  DLManagedTensorVersioned* tensor = to_dlpack(x);
  const void* data = tensor->dl_tensor.data;
  tensor->deleter(tensor);
  return data;
}

const auto kNext = jit([](Array x) { return x + 1; });

Array on_last_device(const Array& x) { return device_put(x, local_devices().back()); }

TEST(ToDlpack, DescribesTheArray) {
  DLManagedTensorVersioned* tensor = to_dlpack(kNext(on_last_device(zeros({2, 3}))));
  const DLTensor& inner = tensor->dl_tensor;
  EXPECT_EQ(tensor->version.major, 1U);
  EXPECT_EQ(tensor->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(inner.device.device_type, kIsOnGpu ? kDLCUDA : kDLCPU);
  EXPECT_EQ(inner.device.device_id, kIsOnGpu ? ForeignStream::ordinal() : 0);
  EXPECT_THAT(std::span(inner.shape, inner.ndim), ElementsAre(2, 3));
  EXPECT_THAT(std::span(inner.strides, inner.ndim), ElementsAre(3, 1));
  EXPECT_THAT(floats_of(inner, 6), Each(1));
  tensor->deleter(tensor);
}

TEST(ToDlpack, NamesEachDtypeAndComesBack) {
  const std::pair<DType, DLDataTypeCode> codes[] = {
      {bool_, kDLBool}, {i8, kDLInt},    {i16, kDLInt},     {i32, kDLInt},     {i64, kDLInt},
      {u8, kDLUInt},    {u16, kDLUInt},  {u32, kDLUInt},    {u64, kDLUInt},    {f16, kDLFloat},
      {f32, kDLFloat},  {f64, kDLFloat}, {bf16, kDLBfloat}, {c64, kDLComplex}, {c128, kDLComplex}};
  for (const auto& [dtype, code] : codes) {
    const Array x = arange(3).astype(dtype);
    DLManagedTensor* tensor = to_dlpack<DLManagedTensor>(x);
    EXPECT_EQ(tensor->dl_tensor.dtype.code, code) << dtype;
    EXPECT_EQ(tensor->dl_tensor.dtype.bits, 8 * itemsize(dtype)) << dtype;
    EXPECT_TRUE(equals(from_dlpack(tensor), x));
  }
}

TEST(ToDlpack, TakesNumbersEmptyArraysAndSplitOnes) {
  EXPECT_TRUE(equals(from_dlpack(to_dlpack(2.5)), array(2.5)));
  EXPECT_TRUE(equals(from_dlpack(to_dlpack(zeros({2, 0}))), zeros({2, 0})));
  EXPECT_EQ(address_of(zeros({0})), nullptr);
  NEEDS_DEVICES(2);
  const Mesh mesh({devices()[0], devices()[1]}, {{"x", 2}});
  for (const Sharding& sharding : {Sharding(mesh, {"x"}), Sharding(mesh, {})}) {
    EXPECT_TRUE(equals(from_dlpack(to_dlpack(device_put(arange(5), sharding))), arange(5)));
  }
}

TEST(ToDlpack, MemoryIsNotReusedWhileItIsLent) {
  Array x = kNext(on_last_device(zeros({1000})));
  DLManagedTensorVersioned* tensor = to_dlpack(x);
  EXPECT_EQ(tensor->dl_tensor.data, address_of(x));
  for (int i = 0; i < 3; ++i) x = kNext(std::move(x));
  EXPECT_THAT(floats_of(tensor->dl_tensor, 1000), Each(1));
  tensor->deleter(tensor);
}

TEST(ToDlpack, ACopyMayBeWritten) {
  const Array x = kNext(on_last_device(zeros({4})));
  DLManagedTensorVersioned* tensor = to_dlpack(x, {.copy = true});
  EXPECT_EQ(tensor->flags, DLPACK_FLAG_BITMASK_IS_COPIED);
  EXPECT_NE(tensor->dl_tensor.data, address_of(x));
  EXPECT_THAT(floats_of(tensor->dl_tensor, 4), Each(1));
  tensor->deleter(tensor);
}

TEST(ToDlpack, TheDeleterWaitsForTheConsumersStream) {
  if (!kIsOnGpu) GTEST_SKIP() << "only a GPU has streams";
  const Array start = on_last_device(zeros({1000}));
  DLManagedTensorVersioned* tensor = to_dlpack(kNext(start));
  const auto lent = reinterpret_cast<CUdeviceptr>(tensor->dl_tensor.data);
  const ForeignStream stream;
  CUdeviceptr copy = 0;
  DRIVER(cuMemAlloc_v2, &copy, 4000);
  DRIVER(cuMemcpyDtoDAsync_v2, copy, lent, 4000, stream);
  DLTensor copied = tensor->dl_tensor;
  copied.data = reinterpret_cast<void*>(copy);
  tensor->deleter(tensor);
  block_until_ready(kNext(kNext(start)));
  DRIVER(cuStreamSynchronize, stream);
  EXPECT_THAT(floats_of(copied, 1000), Each(1));
  DRIVER(cuMemFree_v2, copy);
}

TEST(ToDlpack, RefusesWhatHasNoValue) {
  EXPECT_ERROR(to_dlpack(Array()), "has no value");
  const auto f = [](Array x) { return from_dlpack(to_dlpack(x)); };
  EXPECT_TRUE(throws([&] { jit(f)(1.0); }, "is traced by jit"));
}

template <class Tensor>
void expect_shared_until_the_last_use() {
  Producer<Tensor> producer({2, 3});
  Array flat;
  {
    const Array x = from_dlpack(&producer.tensor);
    EXPECT_EQ(address_of(x), producer.tensor.dl_tensor.data);
    EXPECT_EQ(x.devices()[0], kIsOnGpu ? local_devices().back() : Device());
    flat = ravel(x);
  }
  const Array result = kNext(flat), copy = array(flat);
  EXPECT_EQ(producer.deletions, 0);
  flat = Array();
  EXPECT_EQ(producer.deletions, 1);
  EXPECT_TRUE(equals(result, arange(1, 7, f32)));
  EXPECT_TRUE(equals(copy, arange(6, f32)));
}

TEST(FromDlpack, SharesTheMemoryUntilTheLastUse) {
  expect_shared_until_the_last_use<DLManagedTensorVersioned>();
  expect_shared_until_the_last_use<DLManagedTensor>();
}

TEST(FromDlpack, AMovedArgumentIsNotOverwritten) {
  Producer producer({1000});
  producer.tensor.deleter = nullptr;
  Array x = from_dlpack(&producer.tensor);
  for (int i = 0; i < 3; ++i) x = kNext(std::move(x));
  EXPECT_TRUE(equals(x, arange(3, 1003, f32)));
  EXPECT_EQ(floats_of(producer.tensor.dl_tensor, 1000), arange(1000).to_vector<float>());
  producer.release();
}

void expect_reads(Integers shape, Integers strides, int first, const Array& expected) {
  Producer producer(std::move(shape), std::move(strides), first);
  EXPECT_TRUE(equals(kNext(from_dlpack(&producer.tensor)), expected.astype(f32) + 1));
  EXPECT_EQ(producer.deletions, 1);
}

TEST(FromDlpack, HonoursStridesAndOffsets) {
  expect_reads({2, 3}, {3, 1}, 4, array({{4, 5, 6}, {7, 8, 9}}));
  expect_reads({2, 3}, {1, 2}, 0, array({{0, 2, 4}, {1, 3, 5}}));
  expect_reads({2, 2}, {10, -3}, 5, array({{5, 2}, {15, 12}}));
  expect_reads({2, 3}, {0, 1}, 1, array({{1, 2, 3}, {1, 2, 3}}));
  expect_reads({1, 2}, {-77, 1}, 0, array({{0, 1}}));
  expect_reads({4000}, {}, 1, arange(1, 4001));
  expect_reads({64, 64}, {1, 64}, 0, arange(4096).reshape({64, 64}).T());
  expect_reads({}, {}, 3, array(3));
  expect_reads({0, 2}, {5, 7}, 0, zeros({0, 2}));
}

TEST(FromDlpack, CopiesMisalignedElements) {
  alignas(8) char bytes[1 + 2 * sizeof(double)];
  const double values[] = {1.5, -2};
  std::memcpy(bytes + 1, values, sizeof values);
  std::int64_t extent = 2;
  DLManagedTensor tensor{{bytes, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &extent, nullptr, 1}, {}, {}};
  const Array x = from_dlpack(&tensor);
  EXPECT_THAT(x.view<double>(), ElementsAre(1.5, -2));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(x.view<double>().data()) % alignof(double), 0U);
}

TEST(FromDlpack, TakesAnyByteButZeroForTrue) {
  std::uint8_t bytes[] = {0, 2, 255, 1};
  std::int64_t count = 4;
  DLManagedTensor tensor{};
  tensor.dl_tensor = {bytes, {kDLCPU, 0}, 1, {kDLBool, 8, 1}, &count, nullptr, 0};
  EXPECT_EQ(sum(from_dlpack(&tensor)).item<int>(), 3);
}

TEST(FromDlpack, RefusesBadTensorsAndStillDeletesThem) {
  using Tensor = DLManagedTensorVersioned;
  const std::pair<void (*)(Tensor&), const char*> faults[] = {
      {[](Tensor& t) { t.version = {2, 1}; }, "DLPack 2.1"},
      {[](Tensor& t) { t.dl_tensor.dtype.lanes = 4; }, "32 bits and 4 lanes"},
      {[](Tensor& t) { t.dl_tensor.dtype.bits = 8; }, "type code 2, 8 bits"},
      {[](Tensor& t) { t.dl_tensor.device.device_type = kDLMetal; }, "device type 8"},
      {[](Tensor& t) { t.dl_tensor.ndim = -1; }, "has -1 axes"},
      {[](Tensor& t) { t.dl_tensor.shape = nullptr; }, "shape is null"},
      {[](Tensor& t) { t.dl_tensor.shape[0] = -2; }, "negative extent"},
      {[](Tensor& t) { t.dl_tensor.strides[0] = INT64_MIN; }, "leave the memory"},
      {[](Tensor& t) { t.dl_tensor.data = nullptr; }, "data of f32[3] is null"},
  };
  for (const auto& [damage, text] : faults) {
    Producer producer({3}, {1});
    damage(producer.tensor);
    EXPECT_ERROR(from_dlpack(&producer.tensor), text);
    EXPECT_EQ(producer.deletions, 1) << text;
  }
  EXPECT_ERROR(from_dlpack(static_cast<Tensor*>(nullptr)), "the tensor is null");
  if (!kIsOnGpu) return;
  Producer elsewhere({3});
  elsewhere.tensor.dl_tensor.device.device_id = 99;
  EXPECT_ERROR(from_dlpack(&elsewhere.tensor), "CUDA device 99");
  EXPECT_EQ(elsewhere.deletions, 1);
}

}  // namespace
}  // namespace weft::testing
