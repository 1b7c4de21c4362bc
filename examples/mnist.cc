// Trains a 784-1024-1024-10 tanh network on MNIST. common/mlp.cc has the network,
// common/data_parallel.cc the step that each device takes, and common/training.cc the loop around
// it. With --automatic the step is that of common/automatic_parallel.cc.
#include "examples/common/command_line.h"
#include "examples/common/mlp.h"
#include "examples/common/training.h"

int main(int argc, char** argv) {
  using namespace examples;
  TrainingOptions options{.batch_size = 128, .learning_rate = 0.05};
  CommandLine command_line("Trains a network on MNIST, data-parallel over devices.");
  add_training_flags(command_line, options);
  return command_line.run(argc, argv,
                          [&] { train({initial_mlp(options.seed), mlp_logits}, options); });
}
