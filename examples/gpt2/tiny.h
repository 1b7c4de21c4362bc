// A GPT-2 that needs no download: it reads single bytes, and learns a short text in seconds.
#pragma once

#include <string_view>

#include "examples/gpt2/hub.h"

namespace examples::gpt2 {

extern const std::string_view kEmbeddedText;
/// How it begins.
inline constexpr std::string_view kEmbeddedPrompt = "Four score and";

Description describe_tiny_model();

/// The weights that training starts from.
Gpt untrained_model(const Config& config, const Shards& shards, int seed);

}  // namespace examples::gpt2
