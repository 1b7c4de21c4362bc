#include "examples/gpt2/tokenizer.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <queue>
#include <stdexcept>

#include <fmt/format.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace examples::gpt2 {
namespace {

constexpr int kNoToken = -1;

/// Cuts a text into runs of letters, of digits, of spaces and of anything else.
std::vector<std::string_view> words_of(std::string_view text) {
  // PCRE2's own \s would also take U+180E, which Unicode no longer counts as a space.
  constexpr std::string_view kWord =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
      R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";
  const auto units = [](std::string_view s) { return reinterpret_cast<PCRE2_SPTR>(s.data()); };
  int error = 0;
  PCRE2_SIZE offset = 0;
  static const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> pattern(
      pcre2_compile(units(kWord), kWord.size(), PCRE2_UTF | PCRE2_ANCHORED, &error, &offset,
                    nullptr),
      pcre2_code_free);
  if (!pattern) throw std::runtime_error("the tokenizer needs PCRE2 10.40 or later, with Unicode");
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

  std::vector<std::string_view> words;
  while (!text.empty()) {
    error = pcre2_match(pattern.get(), units(text), text.size(), 0, PCRE2_NO_UTF_CHECK, match.get(),
                        nullptr);
    if (error < 0) throw std::runtime_error(fmt::format("PCRE2 fails with error {}", error));
    words.push_back(text.substr(0, pcre2_get_ovector_pointer(match.get())[1]));
    text.remove_prefix(words.back().size());
  }
  return words;
}

/// Undoes `spelling_of`, whose characters have one byte or two.
std::string bytes_spelt_as(std::string_view spelling) {
  static const auto bytes_by_spelling = [] {
    std::unordered_map<std::string, char> table;
    for (int byte = 0; byte < 256; ++byte) table[spelling_of(byte)] = static_cast<char>(byte);
    return table;
  }();
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size();) {
    const std::string character(spelling.substr(at, (spelling[at] & 0x80) == 0 ? 1 : 2));
    const auto entry = bytes_by_spelling.find(character);
    if (entry == bytes_by_spelling.end()) return std::string(spelling);
    bytes += entry->second;
    at += character.size();
  }
  return bytes;
}

std::uint64_t key_of(std::uint32_t left, std::uint32_t right) {
  return std::uint64_t{left} << 32 | right;
}

}  // namespace

// Bytes that are printable in Latin-1 stand for themselves. The others take U+0100 and up.
std::string spelling_of(unsigned char byte) {
  if (byte > ' ' && byte <= '~') return {static_cast<char>(byte)};
  const int code = byte <= ' '    ? 0x100 + byte
                   : byte <= 0xA0 ? 0x121 + (byte - 0x7F)
                   : byte == 0xAD ? 0x143
                                  : byte;
  return {static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 0x3F))};
}

Tokenizer::Tokenizer(const Vocabulary& vocabulary)
    : added_(vocabulary.added), adds_prefix_space_(vocabulary.adds_prefix_space) {
  const auto id_of = [&](const std::string& spelling) {
    const auto entry = vocabulary.ids.find(spelling);
    return entry == vocabulary.ids.end() ? kNoToken : entry->second;
  };
  for (int byte = 0; byte < 256; ++byte) byte_tokens_.push_back(id_of(spelling_of(byte)));
  for (int rank = 0; const auto& [left, right] : vocabulary.merges) {
    const int first = id_of(left), second = id_of(right), both = id_of(left + right);
    if (std::min({first, second, both}) == kNoToken) {
      throw std::runtime_error(
          fmt::format("the merge '{} {}' is not in the vocabulary", left, right));
    }
    merges_[key_of(first, second)] = {rank++, both};
  }
  for (const auto& [spelling, id] : vocabulary.ids) bytes_[id] = bytes_spelt_as(spelling);
  for (const AddedToken& token : added_) bytes_[token.id] = token.text;
  std::erase_if(added_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::stable_sort(added_, std::greater(),
                           [](const AddedToken& t) { return t.text.size(); });
}

std::string Tokenizer::bytes_of(int token) const {
  const auto entry = bytes_.find(token);
  return entry == bytes_.end() ? "" : entry->second;
}

std::vector<int> Tokenizer::encode(std::string_view text) const {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  std::vector<int> tokens;
  for (std::size_t at = 0; at < text.size(); ++at) {
    while (const AddedToken* token = added_token_at(text.substr(at))) {
      std::string before(text.substr(0, at));
      if (token->strips_left) before.erase(before.find_last_not_of(kSpaces) + 1);
      encode_words(std::move(before), tokens);
      tokens.push_back(token->id);
      text.remove_prefix(std::exchange(at, 0) + token->text.size());
      if (token->strips_right)
        text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    }
  }
  encode_words(std::string(text), tokens);
  return tokens;
}

const AddedToken* Tokenizer::added_token_at(std::string_view text) const {
  const auto token =
      std::ranges::find_if(added_, [&](const AddedToken& t) { return text.starts_with(t.text); });
  return token == added_.end() ? nullptr : &*token;
}

void Tokenizer::encode_words(std::string text, std::vector<int>& tokens) const {
  if (adds_prefix_space_ && !text.empty() && text[0] != ' ') text.insert(0, " ");
  for (const std::string_view word : words_of(text)) encode_word(word, tokens);
}

const Tokenizer::Merge* Tokenizer::merge_of(int left, int right) const {
  const auto entry = merges_.find(key_of(left, right));
  return entry == merges_.end() ? nullptr : &entry->second;
}

// The tokens are a linked list, and the possible merges wait in a heap, since a word may be long.
void Tokenizer::encode_word(std::string_view word, std::vector<int>& tokens) const {
  struct Link {
    int token, previous, next;
  };
  // The links at the two ends hold no token.
  std::vector<Link> links = {{kNoToken, 0, 1}};
  const auto append = [&](int token) {
    const auto place = static_cast<int>(links.size());
    links.push_back({token, place - 1, place + 1});
  };
  for (const unsigned char byte : word) {
    if (byte_tokens_[byte] != kNoToken) append(byte_tokens_[byte]);
  }
  append(kNoToken);

  using RankAndPlace = std::pair<int, int>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> waiting;
  const auto merge_at = [&](int place) {
    return merge_of(links[place].token, links[links[place].next].token);
  };
  const auto offer = [&](int place) {
    if (const Merge* merge = merge_at(place)) waiting.emplace(merge->rank, place);
  };
  for (int place = 1; place + 1 < std::ssize(links); ++place) offer(place);
  while (!waiting.empty()) {
    const auto [rank, place] = waiting.top();
    waiting.pop();
    const Merge* merge = merge_at(place);
    if (!merge || merge->rank != rank) continue;  // An earlier merge has taken one of the two.
    Link &left = links[place], &right = links[left.next];
    left = {merge->result, left.previous, right.next};
    links[right.next].previous = place;
    right.token = kNoToken;
    offer(left.previous);
    offer(place);
  }
  for (const Link& link : links) {
    if (link.token != kNoToken) tokens.push_back(link.token);
  }
}

}  // namespace examples::gpt2
