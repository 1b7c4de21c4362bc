// Arrays in files: NumPy's .npy, MNIST's IDX, and safetensors for whole trees.
//
// A save is atomic: after a crash or on a full disk the old file is whole. A file that is missing,
// truncated, of another format or not what was expected throws an `Error` that names it.
#pragma once

#include <map>
#include <string>

#include "weft/core/array.h"
#include "weft/core/tree.h"
#include "weft/library/io/path.h"
#include "weft/library/io/saved_tree.h"

namespace weft::io {

/// Reads a .npy file of version 1 to 3, in either byte order and in C or Fortran order.
Array load_npy(const Path& path, Location location = Location::current());

/// Writes a .npy file. NumPy has no bf16, so that is stored as JAX does it, as two-byte voids.
void save_npy(const Path& path, Operand array);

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

/// Reads a safetensors file into a copy of `like`. The file must hold exactly its arrays, with the
/// same names, shapes and dtypes. A weak leaf accepts any dtype, and an unassigned one any array.
/// Another member keeps the value that it has in `like` only if the file has none for it. An array
/// gets the sharding that it has in `like`, and each process reads only its own blocks.
template <class T>
T load(const Path& path, const T& like, Location location = Location::current()) {
  const detail::CallSite site("load", location);
  detail::TreeContents contents(like);
  contents.load(path);
  return detail::Rebuild(detail::NextLoaded{contents})(like);
}

/// Reads all arrays of a safetensors file, by name.
std::map<std::string, Array> load(const Path& path, Location location = Location::current());

}  // namespace weft::io
