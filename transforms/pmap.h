// `pmap`: running a function on several devices at once, each on its own row of the arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/transforms/batching/axes_spec.h"
#include "weft/transforms/staging/staged.h"

namespace weft {

struct PmapOptions {
  /// The name by which collectives refer to the devices.
  std::string axis_name = {};
  AxesSpec in_axes = {};
  /// `none` is for a result that is the same on all devices.
  AxesSpec out_axes = {};
  /// A device for each row. By default, the first ones.
  std::vector<Device> devices = {};
  /// The number of rows. It is needed only if no argument is mapped and no devices are listed.
  std::optional<std::int64_t> axis_size = {};
};

namespace detail {

using LeafCounts = std::vector<std::size_t>;

/// Binds one `pmap` op, with the mapped axes moved to the front around it. The counts are of the
/// leaves in each argument, and in each part of the result once `f` has run.
Arrays pmap_flat(const PmapOptions& options, const FlatFunction& f, std::span<const Array> leaves,
                 const LeafCounts& argument_counts,
                 const std::function<LeafCounts()>& result_counts);

struct OverDevices {
  template <class Tuple, class Result>
  FlatFunction operator()(FlatFunction f, const Tuple& arguments,
                          const std::optional<Result>& result) const {
    return [this, f = std::move(f), counts = leaf_counts_of_parts(arguments, options.in_axes),
            &result](std::span<const Array> leaves) {
      return pmap_flat(options, f, leaves, counts,
                       [&] { return leaf_counts_of_parts(*result, options.out_axes); });
    };
  }

  PmapOptions options;
};

}  // namespace detail

/// What `pmap` gives: a callable with `trace_count()` and `lower(args...)`.
template <class F>
using Pmapped = detail::Staged<F, detail::OverDevices>;

/// `f`, compiled as by `jit` and run on one device for each row of the arguments. The rows of the
/// results stay on their devices, so passing them back in moves no data.
template <class F = detail::UnaryOperation>
Pmapped<F> pmap(F f, PmapOptions options = {}, Location location = Location::current()) {
  return {std::move(f), {std::move(options)}, {.site = {"pmap", location}, .is_inlined = true}};
}

}  // namespace weft
