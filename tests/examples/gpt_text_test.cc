#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "examples/gpt2/text.h"
#include "examples/gpt2/tokenizer.h"
#include "tests/support/files.h"

namespace examples::gpt2 {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::ThrowsMessage;
using Texts = std::vector<std::string>;

std::string spelt(const std::string& bytes) {
  std::string spelling;
  for (const char byte : bytes) spelling += spelling_of(byte);
  return spelling;
}

Vocabulary with_merges(const std::vector<std::pair<std::string, std::string>>& merges) {
  Vocabulary vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary.ids[spelling_of(byte)] = byte;
  for (const auto& [left, right] : merges) {
    vocabulary.merges.emplace_back(spelt(left), spelt(right));
    vocabulary.ids.emplace(spelt(left + right), vocabulary.ids.size());
  }
  return vocabulary;
}

Texts pieces_of(const std::string& text, const Vocabulary& vocabulary) {
  const Tokenizer tokenizer(vocabulary);
  Texts pieces;
  for (const int token : tokenizer.encode(text)) pieces.push_back(tokenizer.bytes_of(token));
  return pieces;
}

/// Any run of the text's bytes may merge, so only the ends of words part them.
Texts words_of(const std::string& text) {
  std::vector<std::pair<std::string, std::string>> merges;
  for (std::size_t length = 2; length <= text.size(); ++length) {
    for (std::size_t first = 0; first + length <= text.size(); ++first) {
      for (std::size_t cut = 1; cut < length; ++cut) {
        merges.emplace_back(text.substr(first, cut), text.substr(first + cut, length - cut));
      }
    }
  }
  return pieces_of(text, with_merges(merges));
}

TEST(Tokenizer, SpellsBytesAsThePublishedVocabularyDoes) {
  EXPECT_EQ(spelt(std::string("a \n\x7F\xA0\xA1\xAD\xFF\0", 9)), "aĠĊġł¡ŃÿĀ");
}

// These are the words of `tokenizers.pre_tokenizers.ByteLevel`.
TEST(Tokenizer, CutsWordsByUnicodesClasses) {
  EXPECT_THAT(words_of("I'll pay 42€, IT'S"),
              ElementsAre("I", "'ll", " pay", " 42", "€,", " IT", "'", "S"));
  EXPECT_THAT(words_of("café naïve日本 ½٣x"), ElementsAre("café", " naïve日本", " ½٣", "x"));
  EXPECT_THAT(words_of("a    b\n\n c  "), ElementsAre("a", "   ", " b", "\n\n", " c", "  "));
  EXPECT_THAT(words_of("e\u0301 👍🏽!\u00A0\u00A0x"),
              ElementsAre("e", "\u0301", " 👍🏽!", "\u00A0", "\u00A0", "x"));
  EXPECT_THAT(words_of("!\u180E!"), ElementsAre("!\u180E!"));
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Vocabulary vocabulary = with_merges({{"b", "c"}, {"a", "b"}, {"a", "a"}, {"aa", "aa"}});
  EXPECT_THAT(pieces_of("abcab", vocabulary), ElementsAre("a", "bc", "ab"));
  EXPECT_THAT(pieces_of("aaaaaaa", vocabulary), ElementsAre("aaaa", "aa", "a"));
  EXPECT_EQ(pieces_of(std::string(400'000, 'a'), vocabulary), Texts(100'000, "aaaa"));
}

TEST(Tokenizer, KeepsAddedTokensWhole) {
  Vocabulary vocabulary = with_merges({});
  vocabulary.added = {{"<a>", 300}, {"<a>>", 301}, {"<m>", 302, true, true}};
  EXPECT_THAT(pieces_of("<a><a>> <a <m>  x", vocabulary),
              ElementsAre("<a>", "<a>>", " ", "<", "a", "<m>", "x"));
  vocabulary.adds_prefix_space = true;
  EXPECT_THAT(pieces_of("x<a>y<a> z", vocabulary),
              ElementsAre(" ", "x", "<a>", " ", "y", "<a>", " ", "z"));
}

TEST(CharacterStream, HoldsBackHalfACharacter) {
  CharacterStream stream;
  EXPECT_EQ(stream.add("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.add("\x98"), "");
  EXPECT_EQ(stream.add("\x80\xC3"), "😀");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

// Python's bytes.decode(errors="replace") gives the same.
TEST(CharacterStream, ReplacesWhatCanBeNoCharacter) {
  CharacterStream stream;
  const std::string text = stream.add("\xF0\x9F!\x80,\xC0\xAF,\xED\xA0\x80,\xF4\x90,\xE0\x9F");
  EXPECT_EQ(text + stream.finish(),
            "\uFFFD!\uFFFD,\uFFFD\uFFFD,\uFFFD\uFFFD\uFFFD,\uFFFD\uFFFD,\uFFFD\uFFFD");
}

TEST(ReadText, TakesFilesFromWindowsAndRefusesOtherEncodings) {
  const std::string path = weft::testing::fresh_folder() / "text";
  const auto read = [&](const std::string& bytes) {
    weft::testing::write_file(path, bytes);
    return read_text(path);
  };
  EXPECT_EQ(read("\uFEFFé\r\n\r\nb\rc\n\n"), "é\n\nb\nc\n\n");
  EXPECT_THAT([&] { read("a\r\ncaf\xE9\n"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("line 2 has the byte 0xE9")));
  EXPECT_THAT([&] { read(std::string("h\0i\0", 4)); },
              ThrowsMessage<std::runtime_error>(HasSubstr("iconv")));
}

}  // namespace
}  // namespace examples::gpt2
