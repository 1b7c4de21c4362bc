// A model's folder, as the Hugging Face hub has it and as `transformers` saves it:
//
//   config.json                                           the sizes
//   tokenizer.json, or vocab.json and merges.txt          the tokenizer
//   model.safetensors, or model.safetensors.index.json    the weights
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "examples/gpt2/layout.h"
#include "examples/gpt2/model.h"
#include "examples/gpt2/tokenizer.h"

namespace examples::gpt2 {

/// The contents of the files other than the weights, by name.
using Files = std::map<std::string, std::string>;

/// All of a model but its weights.
struct Description {
  Files files;
  Config config;
  Tokenizer tokenizer;
  /// The token that stands before a text, if there is one, and those that end it.
  std::optional<int> start_token;
  std::vector<int> end_tokens;
  /// Whether every prompt gets the start token, and not only an empty one.
  bool always_starts;

  /// Throws if the text has a token that the model lacks.
  std::vector<int> encode(std::string_view text) const;
};

/// Throws an error that says what to do, unless the files are those of a GPT-2. It names `folder`.
Description describe(Files files, const std::filesystem::path& folder);
Description read_description(const std::filesystem::path& folder);

/// Reads weights of any float dtype as f32, each straight into its shards.
Gpt load_weights(const std::filesystem::path& folder, const Config& config, const Shards& shards);

/// Whether it has any file that `save_model` would replace.
bool has_files_of_a_model(const std::filesystem::path& folder);
/// Writes what the two above read, and `transformers` does too.
void save_model(const std::filesystem::path& folder, Files files, const Gpt& gpt);

}  // namespace examples::gpt2
