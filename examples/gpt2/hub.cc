#include "examples/gpt2/hub.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "examples/common/log_folder.h"
#include "examples/common/model.h"
#include "examples/gpt2/text.h"

namespace examples::gpt2 {
namespace {

using namespace weft;
using Json = nlohmann::json;
namespace fs = std::filesystem;

constexpr const char* kFileNames[] = {"config.json",       "generation_config.json",
                                      "tokenizer.json",    "tokenizer_config.json",
                                      "vocab.json",        "merges.txt",
                                      "added_tokens.json", "special_tokens_map.json"};
constexpr const char *kWeights = "model.safetensors", *kIndex = "model.safetensors.index.json";
constexpr const char* kHowToDownload =
    "download a GPT-2 with `hf download distilbert/distilgpt2 config.json tokenizer.json "
    "model.safetensors --local-dir distilgpt2`, and give --model distilgpt2";

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

/// A file with a JSON object, whose errors name the file and the field. A missing file is empty.
class Settings {
 public:
  Settings(const Files& files, const fs::path& folder, const std::string& name)
      : path_(folder / name) {
    try {
      Json all = Json::parse(files.contains(name) ? files.at(name) : "{}");
      fields_ = std::move(all.get_ref<Json::object_t&>());
    } catch (const Json::exception& error) {
      refuse("{} is damaged, so download it again: {}", path_, error.what());
    }
  }

  const std::string& path() const { return path_; }
  const Json& fields() const { return fields_; }

  /// The field at a JSON pointer without its first slash. One that is null counts as missing.
  template <class T>
  T get(const std::string& field, const T& otherwise) const {
    const Json::json_pointer pointer("/" + field);
    if (!fields_.contains(pointer) || fields_.at(pointer).is_null()) return otherwise;
    try {
      return fields_.at(pointer).get<T>();
    } catch (const Json::exception& error) {
      refuse("{}: {} is not valid: {}", path_, field, error.what());
    }
  }

  /// Refuses a setting that would change the results in a way that this example does not follow.
  void require(const std::string& field, const Json& wanted) const {
    if (const Json value = get(field, wanted); value != wanted) {
      refuse("{}: {} is {}, but this example runs only models with {}; {}", path_, field,
             value.dump(), wanted.dump(), kHowToDownload);
    }
  }

 private:
  std::string path_;
  Json fields_;
};

// The model.

decltype(Config::activation) activation_of(const Settings& settings) {
  const auto approximate_gelu = [](const Array& x) { return nn::gelu(x); };
  const auto silu = [](const Array& x) { return nn::silu(x); };
  const std::map<std::string, decltype(Config::activation)> known = {
      {"gelu", [](const Array& x) { return nn::gelu(x, {.approximate = false}); }},
      {"gelu_fast", approximate_gelu},
      {"gelu_new", approximate_gelu},
      {"gelu_pytorch_tanh", approximate_gelu},
      {"relu", [](const Array& x) { return nn::relu(x); }},
      {"silu", silu},
      {"swish", silu},
      {"tanh", [](const Array& x) { return tanh(x); }}};
  const auto name = settings.get<std::string>("activation_function", "gelu_new");
  if (!known.contains(name)) {
    refuse("{}: the activation_function '{}' is not known; add it to those in {}", settings.path(),
           name, __FILE__);
  }
  return known.at(name);
}

// The defaults and the other names are those of `transformers`.
Config config_of(const Settings& settings) {
  if (const auto type = settings.get<std::string>("model_type", "gpt2"); type != "gpt2") {
    refuse("{}: the architecture is '{}', but this example runs only 'gpt2'; {}", settings.path(),
           type, kHowToDownload);
  }
  settings.require("add_cross_attention", false);
  settings.require("pruned_heads", Json::object());
  settings.require("quantization_config", nullptr);
  const auto size = [&](const char* field, const char* other_name, int usual) {
    constexpr std::int64_t kLargest = 1 << 24;
    const Json value = settings.get(other_name, settings.get<Json>(field, usual));
    if (!value.is_number_integer() || value < 1 || value > kLargest) {
      refuse("{}: {} is {}, but must be from 1 to {}", settings.path(), field, value.dump(),
             kLargest);
    }
    return value.get<int>();
  };
  const int width = size("n_embd", "hidden_size", 768),
            heads = size("n_head", "num_attention_heads", 12);
  if (width % heads != 0) {
    refuse("{}: n_embd is {}, but must be a multiple of n_head, which is {}", settings.path(),
           width, heads);
  }
  return {.vocabulary = size("vocab_size", "vocab_size", 50257),
          .positions = size("n_positions", "max_position_embeddings", 1024),
          .width = width,
          .hidden_width = size("n_inner", "n_inner", 4 * width),
          .heads = heads,
          .layers = size("n_layer", "num_hidden_layers", 12),
          .activation = activation_of(settings),
          .epsilon = settings.get("layer_norm_epsilon", 1e-5),
          .scales_by_width = settings.get("scale_attn_weights", true),
          .scales_by_depth = settings.get("scale_attn_by_inverse_layer_idx", false),
          .is_tied = settings.get("tie_word_embeddings", true)};
}

/// Those that the model has, of one id or a list of them.
std::vector<int> tokens_named(const char* field, const Settings& generation, const Settings& model,
                              const Config& config) {
  constexpr int kEndOfText = 50256;
  const Settings& settings = generation.fields().contains(field) ? generation : model;
  std::vector<int> tokens = settings.get<Json>(field, kEndOfText).is_array()
                                ? settings.get(field, std::vector<int>())
                                : std::vector{settings.get(field, kEndOfText)};
  std::erase_if(tokens, [&](int token) { return token < 0 || token >= config.vocabulary; });
  return tokens;
}

// The tokenizer.

void add_merge(Vocabulary& vocabulary, const std::string& line) {
  auto& [left, right] = vocabulary.merges.emplace_back();
  std::istringstream(line) >> left >> right;
}

void add_token(Vocabulary& vocabulary, const Json& token, int id) {
  const bool is_plain = token.is_string();
  const std::string text = is_plain ? token : token.at("content");
  if (std::ranges::count(vocabulary.added, text, &AddedToken::text) > 0) return;
  if (!is_plain && token.value("single_word", false))
    refuse("'{}' is a single_word, which this example cannot match; set that to false", text);
  vocabulary.added.push_back({text, id, !is_plain && token.value("lstrip", false),
                              !is_plain && token.value("rstrip", false)});
}

Vocabulary from_one_file(const Settings& file) {
  file.require("model/type", "BPE");
  file.require("normalizer", nullptr);
  file.require("pre_tokenizer/type", "ByteLevel");
  file.require("pre_tokenizer/use_regex", true);
  const Json& model = file.fields().at("model");
  Vocabulary vocabulary{.ids = model.at("vocab")};
  for (const Json& merge : model.at("merges")) {
    merge.is_string() ? add_merge(vocabulary, merge) : vocabulary.merges.push_back(merge);
  }
  for (const Json& token : file.get("added_tokens", Json::array())) {
    add_token(vocabulary, token, token.at("id"));
  }
  return vocabulary;
}

Vocabulary from_two_files(const Settings& ids, const std::string& merges) {
  Vocabulary vocabulary{.ids = ids.fields()};
  std::istringstream lines(merges);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(' ') != std::string::npos && !line.starts_with("#version"))
      add_merge(vocabulary, line);
  }
  return vocabulary;
}

/// Each version of `transformers` has listed the added tokens in another place.
void add_listed_tokens(Vocabulary& vocabulary, const Settings& settings, const Settings& added,
                       const Settings& special) {
  for (const auto& [id, token] : settings.get("added_tokens_decoder", Json::object_t())) {
    add_token(vocabulary, token, std::stoi(id));
  }
  for (const auto& [text, id] : added.fields().items()) add_token(vocabulary, text, id);
  for (const char* role : {"bos_token", "eos_token", "pad_token", "unk_token"}) {
    const Json token = special.get(role, settings.get<Json>(role, "<|endoftext|>"));
    const auto entry = vocabulary.ids.find(token.is_string() ? token : token.at("content"));
    if (entry != vocabulary.ids.end()) add_token(vocabulary, token, entry->second);
  }
}

// The weights.

std::string name_in_file(const std::string& leaf, const std::string& prefix) {
  return leaf.starts_with("lm_head.") ? leaf : prefix + leaf;
}

}  // namespace

std::vector<int> Description::encode(std::string_view text) const {
  std::vector<int> tokens = tokenizer.encode(text);
  for (const int token : tokens) {
    if (token >= 0 && token < config.vocabulary) continue;
    refuse(
        "the tokenizer makes '{}' the token {}, but the model has only {}; use the tokenizer that "
        "came with it",
        tokenizer.bytes_of(token), token, config.vocabulary);
  }
  return tokens;
}

Description describe(Files files, const fs::path& folder) {
  const auto settings = [&](const char* name) { return Settings(files, folder, name); };
  if (!files.contains("config.json"))
    refuse("{} has no config.json; {}", folder.string(), kHowToDownload);
  const Settings model = settings("config.json"), generation = settings("generation_config.json");
  const Config config = config_of(model);
  const std::vector<int> starts = tokens_named("bos_token_id", generation, model, config);

  const bool is_one_file = files.contains("tokenizer.json");
  if (!is_one_file && !(files.contains("vocab.json") && files.contains("merges.txt"))) {
    refuse(
        "{} has no tokenizer; download the model's tokenizer.json, or its vocab.json and "
        "merges.txt",
        folder.string());
  }
  const Settings whole = settings("tokenizer.json"), options = settings("tokenizer_config.json");
  const Settings ids = settings(is_one_file ? "" : "vocab.json"),
                 added = settings("added_tokens.json");
  const Settings special = settings("special_tokens_map.json");
  try {
    Vocabulary vocabulary =
        is_one_file ? from_one_file(whole) : from_two_files(ids, files.at("merges.txt"));
    add_listed_tokens(vocabulary, options, added, special);
    vocabulary.adds_prefix_space = options.get("add_prefix_space", false);
    const bool always_starts =
        is_one_file ? !whole.get("post_processor/single/0/SpecialToken", Json()).is_null()
                    : options.get("add_bos_token", false);
    return {std::move(files),
            config,
            Tokenizer(vocabulary),
            starts.empty() ? std::optional<int>() : starts[0],
            tokens_named("eos_token_id", generation, model, config),
            always_starts};
  } catch (const std::exception& error) {
    refuse("cannot use the tokenizer of {}: {}", folder.string(), error.what());
  }
}

Description read_description(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    refuse("{} {}; {}", folder.string(),
           fs::exists(folder) ? "is a file, and not a model's folder" : "is not a folder here",
           kHowToDownload);
  }
  if (fs::exists(LogFolder::checkpoint_in(folder)) && !fs::exists(folder / kWeights))
    refuse("the training in {} is unfinished; repeat its command to resume it", folder.string());
  Files files;
  for (const char* name : kFileNames) {
    if (fs::exists(folder / name)) files[name] = read_bytes(folder / name);
  }
  return describe(std::move(files), folder);
}

Gpt load_weights(const fs::path& folder, const Config& config, const Shards& shards) {
  if (!fs::exists(folder / kWeights) && !fs::exists(folder / kIndex)) {
    refuse(
        "{0} has no {1}; download it, or make it from another format with `transformers`: "
        "AutoModelForCausalLM.from_pretrained('{0}').save_pretrained('{0}')",
        folder.string(), kWeights);
  }
  // Some files put "transformer." before the names, and some keep only the head of a tied pair.
  const NamedArrays names = io::load_shapes(folder);
  const std::string prefix = names.contains("transformer.wpe.weight") ? "transformer." : "";
  const bool has_only_head =
      !names.contains(prefix + "wte.weight") && names.contains("lm_head.weight");
  const auto rename = [&](const std::string& leaf) {
    return name_in_file(has_only_head && leaf == "wte.weight" ? "lm_head.weight" : leaf, prefix);
  };
  if (names.contains(fmt::format("{}h.{}.ln_1.weight", prefix, config.layers))) {
    refuse("{} has more layers than the {} of its config.json; download both again",
           folder.string(), config.layers);
  }
  // The extra arrays are the causal masks.
  return io::load(folder, blank_model(config, shards),
                  {.rename = rename, .ignore_extra = true, .convert = true});
}

bool has_files_of_a_model(const fs::path& folder) {
  const auto exists = [&](const char* name) { return fs::exists(folder / name); };
  return exists(kWeights) || std::ranges::any_of(kFileNames, exists);
}

void save_model(const fs::path& folder, Files files, const Gpt& gpt) {
  // `transformers` would round the weights to the dtype that they had before.
  Json config = Json::parse(files.at("config.json"));
  config["dtype"] = config["torch_dtype"] = "float32";
  files["config.json"] = config.dump(2) + "\n";
  NamedArrays weights;
  for (const auto& [leaf, weight] : to_named(gpt))
    weights[name_in_file(leaf, "transformer.")] = weight;
  io::save(folder / kWeights, weights);
  if (process_index() != 0) return;
  for (const char* name : kFileNames) {
    if (!files.contains(name)) {
      fs::remove(folder / name);  // That of an earlier model would be read in place of ours.
    } else if (!(std::ofstream(folder / name, std::ios::binary) << files.at(name) << std::flush)) {
      throw std::system_error(errno, std::generic_category(),
                              (folder / name).string() + ": cannot write the file");
    }
  }
}

}  // namespace examples::gpt2
