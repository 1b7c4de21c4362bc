// What the training loop knows of a network, whatever struct holds its parameters.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <weft/weft.h>

namespace examples {

/// A tree's arrays under their paths, such as "conv1.w". Either gives the same file when saved.
using NamedArrays = std::map<std::string, weft::Array>;

template <class Tree>
NamedArrays to_named(const Tree& tree) {
  const std::vector<std::string> paths = weft::tree_paths(tree);
  const std::vector<weft::Array> leaves = weft::tree_leaves(tree);
  NamedArrays named;
  for (std::size_t i = 0; i < paths.size(); ++i) named[paths[i]] = leaves[i];
  return named;
}

/// A tree like `like` with the arrays of the same names.
template <class Tree>
Tree from_named(const Tree& like, const NamedArrays& named) {
  std::vector<weft::Array> leaves;
  for (const std::string& path : weft::tree_paths(like)) leaves.push_back(named.at(path));
  return weft::tree_unflatten(like, leaves);
}

/// A classifier of digits.
struct Model {
  /// `forward(params, images)` turns f32[count,784] into the logits f32[count,10].
  template <class Params, class Forward>
  Model(const Params& initial, Forward forward)
      : initial_params(to_named(initial)),
        logits([initial, forward](const NamedArrays& params, const weft::Array& images) {
          return forward(from_named(initial, params), images);
        }) {}

  NamedArrays initial_params;
  std::function<weft::Array(const NamedArrays&, const weft::Array&)> logits;
};

/// What a step of training changes.
struct Learner {
  NamedArrays params;
  weft::optim::State<NamedArrays> optimizer;
};

}  // namespace examples
