#include <cmath>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/examples/plain_gpt.h"
#include "tests/examples/process.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex, ::testing::EndsWith, ::testing::HasSubstr, ::testing::StartsWith;

class Gpt : public ::testing::Test {
 protected:
  void SetUp() override { plain.save(at("model")); }

  std::string at(const std::string& name) const { return folder / name; }
  std::string gpt(const std::string& flags) const {
    return "examples/gpt --model " + at("model") + " " + flags;
  }
  std::string tune(const std::string& logdir, const std::string& flags) const {
    return gpt("--batch 2 --length 8 --lr 0.01 --train " + at("text") + " --logdir " + at(logdir) +
               " " + flags);
  }

  static std::string output_of(const std::string& command) {
    const auto [status, out, err] = run(command);
    EXPECT_EQ(status, 0) << command << "\n" << err;
    return out;
  }

  void expect_logits_and_text_of(const PlainGpt& model) const {
    model.save(at("own"));
    const std::vector<int> prompt = PlainGpt::tokens_of("to be or");
    EXPECT_EQ(
        output_of("examples/gpt --model " + at("own") +
                  " --prompt 'to be or' --tokens 25 --temperature 0 --logits " + at("logits.npy")),
        "to be or" + model.continuation(prompt, 25) + "\n");
    std::vector<double> expected;
    for (const auto& row : model.logits(prompt))
      expected.insert(expected.end(), row.begin(), row.end());
    const std::string file = read_file(at("logits.npy"));
    ASSERT_THAT(file, HasSubstr("(8, 28)"));
    std::vector<float> logits(expected.size());
    std::memcpy(logits.data(), file.data() + file.size() - 4 * logits.size(), 4 * logits.size());
    EXPECT_THAT(logits, ::testing::Pointwise(::testing::DoubleNear(1e-4), expected));
  }

  const fs::path folder = fresh_folder();
  const PlainGpt plain;
};

TEST_F(Gpt, HasTheLogitsAndTextOfPlainLoops) { expect_logits_and_text_of(plain); }

TEST_F(Gpt, FollowsEverySettingThatChangesTheArithmetic) {
  expect_logits_and_text_of(PlainGpt(/*is_unusual=*/true));
}

TEST_F(Gpt, GivesTheSameTextOnAnyNumberOfShards) {
  const std::string text = "abc" + plain.continuation({0, 1, 2}, 12) + "\n";
  const std::string command = gpt("--prompt abc --tokens 12 ");
  EXPECT_EQ(output_of(command + "--shard 5"), text);
  EXPECT_EQ(output_of(in_processes(2) + command), text);
  const std::string planned = output_of(command + "--shard 3 --plan");
  EXPECT_THAT(planned,
              ContainsRegex("^the plan of one token:\n.* x psum of 48 bytes, for .*model.cc:"));
  EXPECT_THAT(planned, EndsWith("\n" + text));
}

TEST_F(Gpt, StartsAnEmptyPromptWithTheStartTokenAndStopsAtAnEndToken) {
  const std::string text = plain.continuation({PlainGpt::kEnd}, 20);
  const std::size_t stop = text.find_first_not_of(text[0]);
  const std::string end = std::to_string(PlainGpt::kLetters.find(text.at(stop)));
  plain.save(at("model"), "\"eos_token_id\": [1000, " + end + "]");
  const auto [status, out, err] = run(gpt("--prompt ''"));
  EXPECT_EQ(out, text.substr(0, stop) + "\n");
  EXPECT_THAT(err, ContainsRegex("tokens at [0-9.]+ tokens/s\n$"));
  EXPECT_EQ(output_of(gpt("--prompt '<|endoftext|>'")), "<|endoftext|>" + out);
}

TEST_F(Gpt, DrawsByItsSeedAboveTemperatureZero) {
  const std::string command = gpt("--prompt a --tokens 20 --temperature ");
  const std::string drawn = output_of(command + "5");
  EXPECT_EQ(output_of(command + "5 --shard 2"), drawn);
  EXPECT_NE(output_of(command + "5 --seed 1"), drawn);
  EXPECT_EQ(output_of(command + "1e-30"), "a" + plain.continuation({0}, 20) + "\n");
}

TEST_F(Gpt, FineTunesAndResumesWithTheSameBits) {
  const std::string text = "the quick brown fox jumps over the lazy dog";
  write_file(at("text"), text);
  double first_loss = 0;
  for (const int start : {0, 21}) {
    const std::vector<int> row = PlainGpt::tokens_of(text.substr(start, 9));
    const PlainGpt::Rows logits = plain.logits(row);
    for (int i = 0; i < 8; ++i)
      first_loss -= std::log(PlainGpt::softmax(logits[i])[row[i + 1]]) / 16;
  }
  const std::string unbroken = output_of(tune("unbroken", "--steps 40 --prompt the --tokens 9"));
  const std::string summary = read_file(at("unbroken/summary.csv"));
  EXPECT_NEAR(number_after("\n1,", summary), first_loss, 1e-4);
  EXPECT_LT(number_after("step 40  loss", unbroken), 0.7 * first_loss);
  EXPECT_THAT(read_file(at("unbroken/loss.svg")), HasSubstr(">Loss<"));
  EXPECT_THAT(unbroken, EndsWith("\n" + output_of("examples/gpt --prompt the --tokens 9 --model " +
                                                  at("unbroken"))));

  EXPECT_ON_TERMINAL(tune("broken", "--steps 2"), R"(training  \[#{20}\.{20}\]  50%)");
  EXPECT_THAT(run(tune("broken", "--steps 40")).err, StartsWith("resuming from step 2 "));
  EXPECT_EQ(read_file(at("broken/summary.csv")), summary);
  EXPECT_TRUE(read_file(at("broken/model.safetensors")) ==
              read_file(at("unbroken/model.safetensors")));

  EXPECT_TRUE(refuses(tune("broken", "--steps 3"), "is at step 40, but --steps is 3"));
  EXPECT_TRUE(refuses(tune("broken", "--lr 0.5"), "--lr is 0.01 in the file, but 0.5 now"));
  EXPECT_TRUE(refuses(tune("broken", "--model " + at("unbroken")), "another run: --model"));
  EXPECT_TRUE(refuses(tune("broken", "--clobber --model " + at("broken")), "would overwrite"));
  EXPECT_TRUE(refuses(tune("model", "--clobber"), "would overwrite the model"));
  EXPECT_THAT(read_file(at("broken/config.json")), HasSubstr(R"("dtype": "float32")"));
  fs::remove(at("broken/checkpoint.safetensors"));
  EXPECT_TRUE(refuses(tune("broken", "--steps 1"), "would overwrite the model"));
  fs::create_directory(at("mine"));
  write_file(at("mine/summary.csv"), "name,price\n");
  EXPECT_TRUE(refuses(tune("mine", "--steps 1"), "summary.csv is not from a training run"));

  output_of(tune("split", "--steps 5 --shard 2"));
  EXPECT_NEAR(number_after("\n5,", read_file(at("split/summary.csv"))),
              number_after("\n5,", summary), 1e-3);
  plain.save(at("model"), R"("activation_function": "relu")");
  EXPECT_TRUE(refuses(tune("split", "--steps 6"), "a checksum of config.json"));
}

TEST_F(Gpt, LearnsItsEmbeddedTextWithNoModel) {
  EXPECT_THAT(output_of("examples/gpt --tokens 16 --logdir " + at("run")),
              EndsWith("\nFour score and seven years ago\n"));
}

TEST_F(Gpt, SaysWhatToDoAboutABadFolder) {
  EXPECT_TRUE(refuses("examples/gpt --model nowhere",
                      "nowhere is not a folder here; download a GPT-2 with `hf download"));
  EXPECT_TRUE(refuses("examples/gpt --model " + at("model/vocab.json"), "is a file"));
  EXPECT_TRUE(refuses("examples/gpt --model " + at(""), "has no config.json; download"));
  for (const auto& [fields, message] :
       {std::pair{R"("model_type": "llama")",
                  "the architecture is 'llama', but this example runs only 'gpt2'; download"},
        {R"("add_cross_attention": true)", "add_cross_attention is true"},
        {R"("activation_function": "mish")", "'mish' is not known"},
        {R"("n_head": 5)", "must be a multiple of n_head"},
        {R"("n_layer": 0)", "n_layer is 0"},
        {R"("layer_norm_epsilon": "small")", "layer_norm_epsilon is not valid"},
        {R"("n_layer": 3)", "has no array \"h.2.ln_1.bias\""},
        {R"("n_layer": 1)", "has more layers than the 1"},
        {R"("vocab_size": 20)", "makes 'z' the token 25, but the model has only 20"},
        {"]", "config.json is damaged"}}) {
    plain.save(at("model"), fields);
    EXPECT_TRUE(refuses(gpt("--prompt z"), message));
  }
  plain.save(at("model"));
  fs::remove(at("model/model.safetensors"));
  EXPECT_TRUE(refuses(gpt(""), "has no model.safetensors; download it"));
  write_file(at("model/merges.txt"), "a b\n");
  EXPECT_TRUE(refuses(gpt(""), "the merge 'a b' is not in the vocabulary"));
  fs::remove(at("model/merges.txt"));
  EXPECT_TRUE(refuses(gpt(""), "has no tokenizer"));
}

TEST_F(Gpt, SaysWhatToDoAboutABadPromptOrText) {
  EXPECT_TRUE(refuses(gpt("--prompt " + std::string(33, 'a')),
                      "it has 33 tokens, but the model sees at most 32; shorten it"));
  EXPECT_TRUE(refuses(gpt("--prompt abc --tokens 31"), "give --tokens 30 or less"));
  EXPECT_TRUE(refuses(gpt("--prompt caf\xE9"), "the prompt is not text in UTF-8"));
  EXPECT_TRUE(refuses(tune("run", ""), "text: cannot read the file"));
  write_file(at("text"), "");
  EXPECT_TRUE(refuses(tune("run", ""), "too few tokens"));
  EXPECT_TRUE(documents("examples/gpt", "--temperature"));
}

}  // namespace
}  // namespace weft::testing
