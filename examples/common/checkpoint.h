// Checkpoints: safetensors files with all that a run needs to go on as if it had never stopped.
//
// The parameters are under their own names, and the rest is under "training.".
#pragma once

#include <map>
#include <string>
#include <vector>

#include "examples/common/history.h"
#include "examples/common/model.h"

namespace examples {

struct Checkpoint {
  /// The flags that decide what each step does, by name. A run cannot go on with others.
  std::map<std::string, double> recipe;
  Learner learner;
  History history;
};

/// For a recipe. It tells data sets of one size apart, such as MNIST and Fashion-MNIST.
double checksum(const std::vector<int>& numbers);

/// Replaces the file atomically, so a crash leaves the old checkpoint or the new one.
void save_checkpoint(const std::string& path, const Checkpoint& checkpoint);

/// Reads a checkpoint. Unless it has the model and the recipe of `like`, this throws an error with
/// the field that differs. Each array gets the sharding that it has in `like`.
Checkpoint load_checkpoint(const std::string& path, const Checkpoint& like);

/// Reads saved parameters, or those of a checkpoint. They too must be of the same model.
NamedArrays load_params(const std::string& path, const NamedArrays& like);

}  // namespace examples
