// Ahead-of-time compilation: a function as a C header and an object file, which need nothing else.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "weft/library/io/path.h"
#include "weft/transforms/make_ir.h"

namespace weft {
namespace aot {

struct Options {
  /// "native", "x86-64" to "x86-64-v4", or "aarch64".
  std::string target = "native";
  /// Of the C function. By default it is the last part of the path.
  std::string name = {};
  /// What the header calls the arguments: one name for each, or none at all.
  std::vector<std::string> argument_names = {};
};

}  // namespace aot

namespace detail {

/// A function's program, and the `tree_paths` of its tuple of arguments and of its result.
struct FunctionToExport {
  ir::Program program;
  std::size_t argument_count;
  std::vector<std::string> argument_paths, result_paths;
};

void export_function(const io::Path& path, const FunctionToExport& function,
                     const aot::Options& options);

}  // namespace detail

namespace aot {

/// Compiles `f` for arguments of these shapes and dtypes, and writes `path`.h and `path`.o. The C
/// function takes a pointer to each leaf of the arguments, to each leaf of the result, and to a
/// workspace. Static arguments and captured arrays keep the values that they have now.
template <class F = detail::UnaryOperation, class... Args>
void save(const io::Path& path, F f, const std::tuple<Args...>& arguments,
          const Options& options = {}, Location location = Location::current()) {
  using Tuple = detail::Arguments<F, Args...>;
  const detail::CallSite site("aot::save", location);
  const auto given = std::make_from_tuple<Tuple>(arguments);
  std::optional<detail::ResultOf<F, Tuple>> result;
  const ir::Program program =
      detail::program_of(detail::flatten_function(f, given, result), tree_leaves(given));
  detail::export_function(path, {program, sizeof...(Args), tree_paths(given), tree_paths(*result)},
                          options);
}

}  // namespace aot
}  // namespace weft
