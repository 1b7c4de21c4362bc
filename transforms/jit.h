// `jit`: tracing a function once and running it as machine code.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "weft/transforms/staging/staged.h"

namespace weft {

struct JitOptions {
  /// Where it runs and leaves its results. By default computation follows its data. Inside another
  /// transformation this has no effect.
  std::optional<Device> device = {};
  /// What `lower` compiles for, such as "x86-64-v3" or "sm_90". Only "cpu" can also be called.
  std::string target = "cpu";
  /// For the f32 products and convolutions of all that it calls. Inside another transformation this
  /// has no effect, so write `jit(grad(f), {.precision = ...})`.
  Precision precision = Precision::kF32;
};

namespace detail {

struct Unwrapped {
  template <class Tuple, class Result>
  FlatFunction operator()(FlatFunction f, const Tuple& /*arguments*/,
                          const Result& /*result*/) const {
    return f;
  }
};

}  // namespace detail

/// What `jit` gives: a callable with `trace_count()` and `lower(args...)`.
template <class F>
using Jitted = detail::Staged<F, detail::Unwrapped>;

/// `f`, compiled. It is traced again only for arguments of a new structure, type or static value,
/// or after an array that it captures was assigned to. Other captured values stay as traced.
template <class F = detail::UnaryOperation>
Jitted<F> jit(F f, JitOptions options = {}, Location location = Location::current()) {
  return {std::move(f),
          {},
          {.site = {"jit", location},
           .device = options.device,
           .target = std::move(options.target),
           .precision = options.precision}};
}

}  // namespace weft
