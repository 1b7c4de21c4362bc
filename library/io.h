// Arrays in files: NumPy's .npy, MNIST's IDX, and safetensors for whole trees.
//
// A save is atomic: after a crash or on a full disk the old file is whole. A file that is missing,
// truncated, of another format or not what was expected throws an `Error` that names it.
#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/tree.h"

namespace weft::io {

/// A file's name, from any string or a `std::filesystem::path`, whose header is slow to compile.
class Path {
 public:
  template <std::convertible_to<std::string_view> Text>
  Path(const Text& text) : text_(std::string_view(text)) {}
  template <class FilesystemPath>
    requires std::same_as<typename FilesystemPath::string_type, std::string>
  Path(const FilesystemPath& path) : text_(path.native()) {}

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace weft::io

namespace weft::detail {

void save_leaves(const io::Path& path, const std::vector<std::string>& names,
                 const std::vector<Array>& leaves);
std::vector<Array> load_leaves(const io::Path& path, const std::vector<std::string>& names,
                               const std::vector<Array>& like);

}  // namespace weft::detail

namespace weft::io {

/// Reads a .npy file of version 1 to 3, in either byte order and in C or Fortran order.
Array load_npy(const Path& path, Location location = Location::current());

/// Writes a .npy file. NumPy has no bf16, so that is stored as JAX does it, as two-byte voids.
void save_npy(const Path& path, Operand array);

/// Reads an IDX file, gzipped or not.
Array load_idx(const Path& path, Location location = Location::current());

/// Writes a tree's arrays as safetensors, under their `tree_paths`. Static members are not stored.
template <class T>
void save(const Path& path, const T& tree, Location location = Location::current()) {
  const detail::CallSite site("save", location);
  detail::save_leaves(path, tree_paths(tree), tree_leaves(tree));
}

/// Reads a safetensors file into a copy of `like`. The file must hold exactly its arrays, with the
/// same names, shapes and dtypes. A weak leaf accepts any dtype, and an unassigned one any array.
template <class T>
T load(const Path& path, const T& like, Location location = Location::current()) {
  const detail::CallSite site("load", location);
  return tree_unflatten(like, detail::load_leaves(path, tree_paths(like), tree_leaves(like)));
}

/// Reads all arrays of a safetensors file, by name.
std::map<std::string, Array> load(const Path& path, Location location = Location::current());

}  // namespace weft::io
