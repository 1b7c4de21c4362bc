// A small GPT-2 in plain loops over doubles, which writes itself as a folder of the hub.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <numbers>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/support/files.h"

namespace weft::testing {

class PlainGpt {
 public:
  using Row = std::vector<double>;
  using Rows = std::vector<Row>;

  /// Each is a token, and one more ends a text.
  static constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz ";
  static constexpr int kEnd = 27, kVocabulary = 28, kPositions = 32, kWidth = 12, kHeads = 3;

  /// If `is_unusual`, every setting that changes the arithmetic differs from its default.
  explicit PlainGpt(bool is_unusual = false) : is_unusual_(is_unusual) {
    const int hidden = is_unusual ? 10 : 4 * kWidth;
    add("wte.weight", kVocabulary, kWidth);
    add("wpe.weight", kPositions, kWidth);
    if (is_unusual) add("lm_head.weight", kVocabulary, kWidth);
    add_layer("ln_f", 1, kWidth);
    for (const std::string block : {"h.0.", "h.1."}) {
      add_layer(block + "ln_1", 1, kWidth);
      add_layer(block + "ln_2", 1, kWidth);
      add_layer(block + "attn.c_attn", kWidth, 3 * kWidth);
      add_layer(block + "attn.c_proj", kWidth, kWidth);
      add_layer(block + "mlp.c_fc", kWidth, hidden);
      add_layer(block + "mlp.c_proj", hidden, kWidth);
      add(block + "attn.bias", kPositions, kPositions);  // Old files have this mask.
    }
  }

  /// `fields` go last in config.json, and so overrule the others.
  void save(const std::filesystem::path& folder, const std::string& fields = "") const {
    std::filesystem::create_directories(folder);
    const std::string unusual =
        R"(, "n_inner": 10, "activation_function": "relu", "layer_norm_epsilon": 0.25,
           "scale_attn_weights": false, "scale_attn_by_inverse_layer_idx": true,
           "tie_word_embeddings": false)";
    write_file(folder / "config.json",
               R"({"model_type": "gpt2", "vocab_size": 28, "n_positions": 32, "n_embd": 12,
                   "n_head": 3, "n_layer": 2, "n_inner": null, "bos_token_id": 27)" +
                   (is_unusual_ ? unusual : "") + (fields.empty() ? "" : ", " + fields) + "}");
    std::string ids = R"({"\u0120": 26, "<|endoftext|>": 27)";
    for (int i = 0; i < 26; ++i)
      ids += ", \"" + std::string{kLetters[i]} + "\": " + std::to_string(i);
    if (is_unusual_) {
      write_file(folder / "tokenizer.json", R"({"model": {"merges": [], "vocab": )" + ids + "}}}");
    } else {
      write_file(folder / "vocab.json", ids + "}");
      write_file(folder / "merges.txt", "#version: 0.2\n");
    }
    write_file(folder / "model.safetensors", safetensors());
  }

  static std::vector<int> tokens_of(std::string_view text) {
    std::vector<int> tokens;
    for (const char letter : text) tokens.push_back(static_cast<int>(kLetters.find(letter)));
    return tokens;
  }

  Rows logits(const std::vector<int>& tokens) const {
    Rows x;
    for (const int token : tokens)
      x.push_back(plus(at("wte.weight")[token], at("wpe.weight")[x.size()]));
    for (const int depth : {0, 1}) {
      const std::string block = "h." + std::to_string(depth) + ".";
      Rows seen;
      for (Row& row : x) {
        seen.push_back(dense(block + "attn.c_attn", norm(block + "ln_1", row)));
        row = plus(row, dense(block + "attn.c_proj", attend(seen, depth)));
        Row hidden = dense(block + "mlp.c_fc", norm(block + "ln_2", row));
        for (double& unit : hidden) unit = is_unusual_ ? std::max(unit, 0.0) : gelu(unit);
        row = plus(row, dense(block + "mlp.c_proj", hidden));
      }
    }
    for (Row& row : x) {
      const Row last = norm("ln_f", std::exchange(row, {}));
      for (const Row& token : at(is_unusual_ ? "lm_head.weight" : "wte.weight")) {
        row.push_back(std::inner_product(last.begin(), last.end(), token.begin(), 0.0));
      }
    }
    return x;
  }

  /// The text of the `count` likeliest tokens, one after the other.
  std::string continuation(std::vector<int> tokens, int count) const {
    std::string text;
    for (int i = 0; i < count; ++i) {
      const Row last = logits(tokens).back();
      tokens.push_back(static_cast<int>(std::ranges::max_element(last) - last.begin()));
      text += tokens.back() == kEnd ? "<|endoftext|>" : std::string{kLetters[tokens.back()]};
    }
    return text;
  }

  static Row softmax(Row scores) {
    double total = 0;
    for (double& score : scores) total += score = std::exp(score);
    for (double& score : scores) score /= total;
    return scores;
  }

 private:
  void add(const std::string& name, int rows, int columns) {
    for (Row& row : arrays_[name] = Rows(rows, Row(columns))) {
      for (double& number : row) number = static_cast<double>(random_() % 1024) / 512 - 1;
    }
  }
  void add_layer(const std::string& name, int rows, int columns) {
    add(name + ".weight", rows, columns);
    add(name + ".bias", 1, columns);
  }
  const Rows& at(const std::string& name) const { return arrays_.at(name); }

  std::string safetensors() const {
    std::string header, data;
    for (const auto& [name, rows] : arrays_) {
      const std::size_t start = data.size();
      for (const Row& row : rows) {
        const std::vector<float> singles(row.begin(), row.end());
        data.append(reinterpret_cast<const char*>(singles.data()), 4 * singles.size());
      }
      header += (header.empty() ? "{\"" : ", \"") +
                (is_unusual_ && name != "lm_head.weight" ? "transformer." + name : name) +
                R"(": {"dtype": "F32", "shape": [)" +
                (rows.size() > 1 ? std::to_string(rows.size()) + ", " : "") +
                std::to_string(rows[0].size()) + R"(], "data_offsets": [)" + std::to_string(start) +
                ", " + std::to_string(data.size()) + "]}";
    }
    const std::uint64_t length = header.size() + 1;
    return std::string(reinterpret_cast<const char*>(&length), 8) + header + "}" + data;
  }

  static Row plus(Row a, const Row& b) {
    std::ranges::transform(a, b, a.begin(), std::plus());
    return a;
  }

  static double gelu(double x) {
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }

  Row dense(const std::string& name, const Row& x) const {
    const Rows& weight = at(name + ".weight");
    Row y = at(name + ".bias")[0];
    for (std::size_t i = 0; i < x.size(); ++i) {
      for (std::size_t j = 0; j < y.size(); ++j) y[j] += x[i] * weight[i][j];
    }
    return y;
  }

  Row norm(const std::string& name, Row x) const {
    double mean = 0, variance = is_unusual_ ? 0.25 : 1e-5;
    for (const double number : x) mean += number / kWidth;
    for (const double number : x) variance += (number - mean) * (number - mean) / kWidth;
    for (int i = 0; i < kWidth; ++i)
      x[i] = (x[i] - mean) / std::sqrt(variance) * at(name + ".weight")[0][i];
    return plus(x, at(name + ".bias")[0]);
  }

  /// For the last of the rows, each of which has its queries, keys and values.
  Row attend(const Rows& seen, int depth) const {
    constexpr int kFeatures = kWidth / kHeads;
    const double scale = is_unusual_ ? 1.0 / (depth + 1) : 1 / std::sqrt(kFeatures);
    Row result(kWidth);
    for (int first = 0; first < kWidth; first += kFeatures) {
      Row scores;
      const auto query = seen.back().begin() + first;
      for (const Row& row : seen) {
        scores.push_back(scale * std::inner_product(query, query + kFeatures,
                                                    row.begin() + kWidth + first, 0.0));
      }
      for (int position = 0; const double weight : softmax(scores)) {
        const Row& row = seen[position++];
        for (int i = first; i < first + kFeatures; ++i) result[i] += weight * row[2 * kWidth + i];
      }
    }
    return result;
  }

  bool is_unusual_;
  std::mt19937 random_{1};
  std::map<std::string, Rows> arrays_;
};

}  // namespace weft::testing
