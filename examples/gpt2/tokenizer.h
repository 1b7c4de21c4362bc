// GPT-2's tokenizer: byte-pair encoding of the bytes of each word.
//
//   "Hi there"  ->  "Hi", " there"  ->  H i, Ġ t h e r e  ->  Hi, Ġthere  ->  17250, 612
//
// A regular expression cuts the text into words. Each byte of a word begins as a token, and
// neighbours then merge in the order in which the pairs were learnt.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace examples::gpt2 {

/// A text, such as "<|endoftext|>", that is one token wherever it stands.
struct AddedToken {
  std::string text;
  int id;
  /// Whether it swallows the spaces before it, and those after it.
  bool strips_left = false, strips_right = false;
};

/// What a tokenizer's files say. They spell each byte as a printable character.
struct Vocabulary {
  std::unordered_map<std::string, int> ids;
  std::vector<std::pair<std::string, std::string>> merges = {};
  std::vector<AddedToken> added = {};
  /// Whether a text's first word gets a space, as all the others have.
  bool adds_prefix_space = false;
};

/// The character that stands for a byte in a `Vocabulary`.
std::string spelling_of(unsigned char byte);

class Tokenizer {
 public:
  explicit Tokenizer(const Vocabulary& vocabulary);

  /// `text` must be valid UTF-8.
  std::vector<int> encode(std::string_view text) const;
  /// They need not be whole characters. An id that is not in the vocabulary has none.
  std::string bytes_of(int token) const;

 private:
  struct Merge {
    int rank, result;
  };

  const AddedToken* added_token_at(std::string_view text) const;
  void encode_words(std::string text, std::vector<int>& tokens) const;
  void encode_word(std::string_view word, std::vector<int>& tokens) const;
  const Merge* merge_of(int left, int right) const;

  std::vector<int> byte_tokens_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::unordered_map<int, std::string> bytes_;
  /// The longest first.
  std::vector<AddedToken> added_;
  bool adds_prefix_space_;
};

}  // namespace examples::gpt2
