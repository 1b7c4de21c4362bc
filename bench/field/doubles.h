// What the topics in f64 share.
#pragma once

#include <weft/weft.h>

namespace bench::doubles {

inline weft::Array normal(int seed, const weft::Shape& shape) {
  return weft::random::normal(weft::random::key(seed), shape, weft::f64);
}

inline weft::Array uniform(int seed, const weft::Shape& shape) {
  return weft::random::uniform(weft::random::key(seed), shape, {.dtype = weft::f64});
}

inline weft::Array column(weft::Array x) { return x[{weft::slice(), weft::newaxis}]; }

}  // namespace bench::doubles
