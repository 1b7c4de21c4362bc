// Handles on the JSON in which a tree's other members are saved. They keep the JSON library out of
// the public headers. Numbers and texts come back exactly, even those that JSON itself lacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::detail {

/// A value to fill in, which starts as null. It must be finished before the next one is begun.
class JsonWriter {
 public:
  explicit JsonWriter(void* json) : json_(json) {}

  void set_bool(bool value) const;
  void set_signed(std::int64_t value) const;
  void set_unsigned(std::uint64_t value) const;
  void set_real(long double value) const;
  void set_text(std::string_view text) const;
  void set_empty_list() const;
  JsonWriter add_item() const;
  JsonWriter add_field(std::string_view name) const;

 private:
  void* json_;
};

/// A value to read. Each function throws if the value is not what it expects.
class JsonReader {
 public:
  /// Errors begin with `context`.
  JsonReader(const void* json, std::string_view context) : json_(json), context_(context) {}

  bool is_null() const;
  bool boolean() const;
  /// A `long double` holds every integer and every float.
  long double integer(long double least, long double greatest) const;
  /// A number that a float of `bytes` bytes holds without rounding.
  long double real(std::size_t bytes) const;
  std::string text() const;

  std::size_t list_size() const;
  void expect_list_size(std::size_t least, std::size_t greatest) const;
  /// The position must be below `list_size()`.
  JsonReader item(std::size_t position) const;

  void expect_field_count(std::size_t count) const;
  JsonReader field(std::string_view name) const;

  /// Throws the error for a value that is not what the tree has.
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const void* json_;
  std::string_view context_;
};

}  // namespace weft::detail
