// Runs or fine-tunes a GPT-2 from the Hugging Face hub, on one device or split over several.
// gpt2/model.cc is the model, and gpt2/layout.cc says how it is split.
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "examples/common/command_line.h"
#include "examples/common/log_folder.h"
#include "examples/gpt2/fine_tune.h"
#include "examples/gpt2/generate.h"
#include "examples/gpt2/text.h"
#include "examples/gpt2/tiny.h"

using namespace examples::gpt2;
namespace fs = std::filesystem;

namespace {

struct Options {
  std::string model, train;
  int shards = 1;
  GenerationOptions generation;
  TuningOptions tuning;
};

/// Training ends by writing a model, which may replace only that of the run which it continues or
/// was told to start again.
void check_nothing_is_lost(const TuningOptions& tuning, const std::string& model) {
  const fs::path logdir = tuning.logdir;
  if (!has_files_of_a_model(logdir)) return;
  const bool is_the_source = !model.empty() && fs::equivalent(logdir, model);
  const bool is_of_a_run = fs::exists(examples::LogFolder::checkpoint_in(logdir)) ||
                           (tuning.clobber && fs::exists(logdir / "loss.svg"));
  if (is_of_a_run && !is_the_source) return;
  throw std::invalid_argument("training would overwrite the model in " + tuning.logdir +
                              "; give another --logdir, or --clobber if it is an earlier run's");
}

/// A model that has learnt nothing needs more steps, and larger ones.
TuningOptions tuning_of(const Options& options) {
  TuningOptions tuning = options.tuning;
  const bool is_tiny = options.model.empty();
  if (tuning.steps < 0) tuning.steps = is_tiny ? 1000 : 100;
  if (tuning.learning_rate < 0) tuning.learning_rate = is_tiny ? 2e-3 : 5e-5;
  if (tuning.logdir.empty()) {
    tuning.logdir =
        "gpt-runs/" + (is_tiny ? "tiny" : fs::canonical(options.model).filename().string());
    if (!options.train.empty()) tuning.logdir += "-" + fs::path(options.train).stem().string();
  }
  check_nothing_is_lost(tuning, options.model);
  tuning.shows_plan = options.generation.shows_plan;
  return tuning;
}

void run(Options options) {
  const bool is_tiny = options.model.empty(), trains = is_tiny || !options.train.empty();
  if (!trains && options.tuning.steps >= 0) throw std::invalid_argument("--steps needs --train");
  if (trains && !is_tiny && !options.generation.prompt && options.generation.tokens >= 0)
    throw std::invalid_argument("after --train, --tokens needs a --prompt");
  const Shards shards = use_shards(options.shards);
  const Description description = is_tiny ? describe_tiny_model() : read_description(options.model);
  const std::string text =
      options.train.empty() ? std::string(kEmbeddedText) : read_text(options.train);
  if (is_tiny && options.train.empty() && !options.generation.prompt)
    options.generation.prompt = kEmbeddedPrompt;
  std::optional<Generation> generation;
  if (is_tiny || !trains || options.generation.prompt)
    generation.emplace(description, options.generation);

  Gpt gpt = is_tiny ? untrained_model(description.config, shards, options.generation.seed)
                    : load_weights(options.model, description.config, shards);
  if (trains) gpt = fine_tune(std::move(gpt), description, text, tuning_of(options));
  if (generation) generation->run(gpt, shards);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  auto& [model, train, shards, generation, tuning] = options;
  examples::CommandLine flags(
      "Continues a text with a GPT-2, or fine-tunes one. With no --model it first trains a tiny "
      "one.");
  flags.add("--model", model, "FOLDER", "A GPT-2 as the Hugging Face hub has it");
  flags.add("--prompt", generation.prompt, "The text to continue");
  flags.add("--tokens", generation.tokens, 0,
            "The most tokens to add: by default 100, or as many as fit");
  flags.add("--temperature", generation.temperature,
            "With 0 the likeliest token is taken, and with more it is drawn");
  flags.add("--seed", generation.seed, 0, "The seed of the draws, and of the tiny model");
  flags.add("--logits", generation.logits_path, "FILE",
            "Write the logits after each token of the prompt, as .npy");
  flags.add("--shard", shards, 1, "How many devices of each process the model is split over");
  flags.add_switch("--plan", generation.shows_plan, "Print what the devices send each other");
  flags.add("--train", train, "FILE", "Fine-tune on this text, in UTF-8");
  flags.add("--steps", tuning.steps, 1,
            "The steps of training: by default 100, or 1000 for the tiny model");
  flags.add("--batch", tuning.batch_size, 1, "How many rows of tokens make one step");
  flags.add("--length", tuning.length, 1, "The tokens in a row, if the model sees as many");
  flags.add("--lr", tuning.learning_rate,
            "The learning rate: by default 5e-5, or 2e-3 for the tiny model");
  flags.add("--logdir", tuning.logdir, "DIR",
            "Keep the loss curve, the checkpoint and the trained model here, and resume from "
            "there. By default it is gpt-runs/MODEL-FILE");
  flags.add("--checkpoint-every", tuning.checkpoint_steps, 1, "The steps between checkpoints");
  flags.add_switch("--clobber", tuning.clobber, "Delete the checkpoint and start again");
  return flags.run(argc, argv, [&] { run(options); });
}
