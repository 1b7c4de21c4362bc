// A plug-in. Weft keeps its primitive, its callback and its traces after the host has closed it.
#include <weft/weft.h>

using namespace weft;

namespace {
const Primitive<> kTriple("triple", {.expand = [](const Array& x) { return 3 * x; }});
}  // namespace

/// 3 * 512 * 512, by a primitive, oneDNN, OpenBLAS and two devices.
extern "C" int compute() {
  set_cpu_device_count(2);
  const Array single = ones({512, 512}), twice = ones({512, 512}, f64);
  const Array rows = stack({matmul(single, single)[0], matmul(twice, twice)[0].astype(f32)});
  const auto f = [](const Array& x) { return pmean(sum(kTriple(x)), "i"); };
  return pmap(f, {.axis_name = "i"})(rows)[0].item<int>();
}

namespace {
/// The loader holds its lock while this runs.
const Array kSquares = [] {
  set_cpu_device_count(2);
  return pmap([](const Array& x) { return matmul(x, x); })(ones({2, 256, 256}));
}();
}  // namespace
