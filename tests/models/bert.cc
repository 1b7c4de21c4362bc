// all-MiniLM-L6-v2, a small BERT. The argument is the folder that pytorch_reference.py has filled.
#include <array>
#include <map>
#include <string>
#include <utility>

#include "pytorch.h"

namespace weft::testing {
namespace {

constexpr int kHeads = 12;

struct Norm {
  Array weight, bias;

  Array operator()(const Array& x) const {
    return nn::layer_norm(x, weight, bias, {.epsilon = 1e-12});
  }
};

struct Block {
  Linear query, key, value, mix;
  Norm mix_norm;
  Linear up, down;
  Norm down_norm;

  Array operator()(const Array& x, const Array& mask) const {
    const Shape by_head = {x.shape(0), x.shape(1), kHeads, -1};
    const Array seen = nn::attention(query(x).reshape(by_head), key(x).reshape(by_head),
                                     value(x).reshape(by_head), {.mask = mask});
    const Array y = mix_norm(x + mix(seen.reshape(x.shape())));
    return down_norm(y + down(nn::gelu(up(y), {.approximate = false})));
  }
};

struct Bert {
  Array words, segments, positions, position_ids;
  Norm input_norm;
  std::array<Block, 6> blocks;
  Linear pooler;
};

/// The state at each token, and a summary of each sentence.
std::pair<Array, Array> encode(const Bert& model, const Array& tokens, const Array& segments,
                               const Array& is_token) {
  const Array positions = model.position_ids[{slice(), slice(tokens.shape(1))}];
  Array x =
      model.input_norm(model.words[tokens] + model.segments[segments] + model.positions[positions]);
  for (const Block& block : model.blocks) x = block(x, expand_dims(is_token != 0, {1, 2}));
  return {x, tanh(model.pooler(x[{slice(), 0}]))};
}

std::string name_in_transformers(const std::string& path) {
  return replaced(path, {{"words", "embeddings.word_embeddings.weight"},
                         {"segments", "embeddings.token_type_embeddings.weight"},
                         {"positions", "embeddings.position_embeddings.weight"},
                         {"position_ids", "embeddings.position_ids"},
                         {"input_norm", "embeddings.LayerNorm"},
                         {"blocks", "encoder.layer"},
                         {"query", "attention.self.query"},
                         {"key", "attention.self.key"},
                         {"value", "attention.self.value"},
                         {"mix_norm", "attention.output.LayerNorm"},
                         {"mix", "attention.output.dense"},
                         {"up", "intermediate.dense"},
                         {"down_norm", "output.LayerNorm"},
                         {"down", "output.dense"},
                         {"pooler", "pooler.dense"}});
}

bool matches_pytorch(const std::string& folder) {
  const Bert model = io::load(folder + "/bert", Bert(), {.rename = name_in_transformers});
  const std::map<std::string, Array> reference = io::load_npz(folder + "/bert.npz");
  const auto [states, summaries] =
      jit(encode)(model, reference.at("input_ids"), reference.at("token_type_ids"),
                  reference.at("attention_mask"));
  return agrees("BERT's states", states, reference.at("last_hidden_state")) &&
         agrees("BERT's summaries", summaries, reference.at("pooler_output"));
}

}  // namespace
}  // namespace weft::testing

int main(int count, char** arguments) {
  return count == 2 && weft::testing::matches_pytorch(arguments[1]) ? 0 : 1;
}
