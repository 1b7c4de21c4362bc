#include "examples/gpt2/tiny.h"

#include <string>
#include <vector>

#include <fmt/format.h>

#include "examples/common/model.h"

namespace examples::gpt2 {

using namespace weft;

// Abraham Lincoln at Gettysburg, 1863.
const std::string_view kEmbeddedText =
    R"(Four score and seven years ago our fathers brought forth on this continent, a new nation,
conceived in Liberty, and dedicated to the proposition that all men are created equal.

Now we are engaged in a great civil war, testing whether that nation, or any nation so conceived
and so dedicated, can long endure. We are met on a great battle-field of that war. We have come to
dedicate a portion of that field, as a final resting place for those who here gave their lives
that that nation might live. It is altogether fitting and proper that we should do this.

But, in a larger sense, we can not dedicate, we can not consecrate, we can not hallow this ground.
The brave men, living and dead, who struggled here, have consecrated it, far above our poor power
to add or detract. The world will little note, nor long remember what we say here, but it can never
forget what they did here.)";

Description describe_tiny_model() {
  std::string ids = "{";
  for (int byte = 0; byte < 256; ++byte) {
    ids += fmt::format(R"("{}{}": {}, )", byte == '"' || byte == '\\' ? "\\" : "",
                       spelling_of(byte), byte);
  }
  return describe(
      {{"config.json",
        R"({"model_type": "gpt2", "vocab_size": 257, "n_positions": 128, "n_embd": 64, )"
        R"("n_head": 4, "n_layer": 2, "bos_token_id": 256, "eos_token_id": 256})"},
       {"vocab.json", ids + R"("<|endoftext|>": 256})"},
       {"merges.txt", "#version: 0.2\n"}},
      "the tiny model");
}

Gpt untrained_model(const Config& config, const Shards& shards, int seed) {
  // So narrow a model learns twice as fast with this as with GPT-2's 0.02.
  constexpr double kSpread = 0.08;
  const Gpt blank = blank_model(config, shards);
  NamedArrays weights = to_named(blank);
  for (int index = 0; auto& [name, weight] : weights) {
    const Array key = random::fold_in(random::key(seed), index++);
    const int gain_or_bias = name.ends_with(".weight") ? 1 : 0;
    const Array start = weight.ndim() == 2 ? kSpread * random::normal(key, weight.shape())
                                           : full(weight.shape(), gain_or_bias, f32);
    weight = shards ? device_put(start, *weight.sharding()) : start;
  }
  return from_named(blank, weights);
}

}  // namespace examples::gpt2
