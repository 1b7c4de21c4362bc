// Continuing a text, token by token.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "examples/gpt2/hub.h"

namespace examples::gpt2 {

/// The flags in gpt.cc say what each means. A number below 0 stands for the default.
struct GenerationOptions {
  std::optional<std::string> prompt = {};
  int tokens = -1;
  double temperature = 0;
  int seed = 0;
  std::string logits_path = {};
  bool shows_plan = false;
};

/// A prompt that has been checked against its model, so that this need not wait for the weights.
class Generation {
 public:
  Generation(const Description& description, GenerationOptions options);

  /// Streams the prompt and what follows it to stdout, and the speed to stderr.
  void run(const Gpt& gpt, const Shards& shards) const;

 private:
  const Description& description_;
  GenerationOptions options_;
  std::vector<int> prompt_;
};

}  // namespace examples::gpt2
