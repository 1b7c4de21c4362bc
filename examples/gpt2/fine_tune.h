// Training on a text by AdamW. A run survives being killed: what a step does depends only on the
// flags, the step's number and the checkpoint.
#pragma once

#include <string>
#include <string_view>

#include "examples/gpt2/hub.h"

namespace examples::gpt2 {

/// The flags in gpt.cc say what each means. A number below 0 stands for the default.
struct TuningOptions {
  int steps = -1;
  int batch_size = 4, length = 128;
  double learning_rate = -1;
  std::string logdir = {};
  int checkpoint_steps = 50;
  bool clobber = false;
  bool shows_plan = false;
};

/// Gives the trained model, and leaves it in the folder of --logdir, where --model can read it.
Gpt fine_tune(Gpt gpt, const Description& description, std::string_view text,
              const TuningOptions& options);

}  // namespace examples::gpt2
