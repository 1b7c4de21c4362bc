// The training loop of `mnist` and `lenet`, with its flags. It survives being killed: what a step
// does depends only on the flags, the step's number and the state in the checkpoint.
#pragma once

#include <string>

#include "examples/common/command_line.h"
#include "examples/common/devices.h"
#include "examples/common/model.h"

namespace examples {

/// `add_training_flags` says what each means.
struct TrainingOptions {
  std::string data = {};
  int devices = kAnyDeviceCount;
  int epochs = 10;
  int batch_size = 128;
  double learning_rate = 0.05;
  double decay = 1;
  double momentum = 0;
  bool shuffle = false;
  int seed = 0;
  std::string load = {}, save = {}, logdir = {};
  int summary_steps = 20, checkpoint_steps = 200;
  bool clobber = false;
  bool automatic = false;
};

/// Ties a flag to each option, whose present value is the default.
void add_training_flags(CommandLine& command_line, TrainingOptions& options);

/// Trains by SGD, and prints a line after each epoch. Only the first process prints, and only it
/// touches files other than the data.
void train(const Model& model, const TrainingOptions& options);

}  // namespace examples
