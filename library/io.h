// Arrays in files: NumPy's .npy and .npz, MNIST's IDX, and safetensors for whole trees.
//
// A save is atomic: after a crash or on a full disk the old file is whole. A file that is missing,
// truncated, of another format or not what was expected throws an `Error` that names it.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"
#include "weft/core/tree.h"
#include "weft/library/io/path.h"
#include "weft/library/io/saved_tree.h"

namespace weft::io {

/// Reads a .npy file of version 1 to 3, in either byte order and in C or Fortran order.
Array load_npy(const Path& path, Location location = Location::current());

/// Writes a .npy file. NumPy has no bf16, so that is stored as JAX does it, as two-byte voids.
void save_npy(const Path& path, Operand array);

/// Reads all arrays of a .npz file, compressed or not, by name.
std::map<std::string, Array> load_npz(const Path& path, Location location = Location::current());

struct NpzOptions {
  detail::Flag compressed = false;
};
/// Writes the arrays of a tree as a .npz file, under their `tree_paths`. Other members are left
/// out.
template <class T>
void save_npz(const Path& path, const T& tree, const NpzOptions& options = {},
              Location location = Location::current()) {
  const detail::CallSite site("save_npz", location);
  detail::TreeContents(tree).save_npz(path, options);
}

/// Reads an IDX file, gzipped or not.
Array load_idx(const Path& path, Location location = Location::current());

/// Writes a tree as safetensors: its arrays under their `tree_paths`, and its numbers, enums,
/// strings and containers of them in the metadata. If an array is split across processes, they all
/// call this with the path of one file, and each writes its own blocks.
template <class T>
void save(const Path& path, const T& tree, Location location = Location::current()) {
  const detail::CallSite site("save", location);
  detail::TreeContents(tree).save(path);
}

struct LoadOptions {
  /// Gives the name in the file for the path of a leaf. Leaves of one name share their array.
  std::function<std::string(const std::string&)> rename = {};
  /// Whether the file may have arrays that the tree has no place for. They are not read.
  detail::Flag ignore_extra = false;
  /// Whether any float takes the float dtype of its leaf. By default only f16 and bf16 are widened.
  detail::Flag convert = false;
};
/// Reads safetensors into a copy of `like`. The path is a file, the .json index of one in several
/// parts, or a model's folder. It must hold exactly the arrays of `like`, with the same names,
/// shapes and dtypes. A weak leaf accepts any dtype, and an unassigned one any array. Another
/// member keeps the value that it has in `like` only if the file has none for it. An array gets the
/// sharding that it has in `like`, and each process reads only its own blocks. `eval_shape` makes a
/// `like` that takes no memory.
template <class T>
T load(const Path& path, const T& like, const LoadOptions& options = {},
       Location location = Location::current()) {
  const detail::CallSite site("load", location);
  detail::TreeContents contents(like);
  contents.load(path, options);
  return detail::Rebuild(detail::NextLoaded{contents})(like);
}

/// Reads all arrays of such a path, by name.
std::map<std::string, Array> load(const Path& path, Location location = Location::current());
/// The same with placeholders, as `eval_shape` gives them. It reads only the headers.
std::map<std::string, Array> load_shapes(const Path& path, Location location = Location::current());

}  // namespace weft::io
