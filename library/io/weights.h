// The named arrays of a model as it is published: one safetensors file, or several and their index.
// The index is JSON: {"weight_map": {"h.0.w": "model-00001-of-00002.safetensors", ...}}. Internal.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/library/io/safetensors.h"

namespace weft::io {

/// Opens and checks all parts at once, and reads the arrays when they are asked for.
class Weights {
 public:
  using Entry = SafetensorsReader::Entry;

  struct Request {
    /// A position in `entries()`.
    std::size_t entry;
    Destination destination;
  };

  /// A name that ends in .json is an index, and a folder stands for the model in it.
  explicit Weights(const Path& path);

  /// The index, or else the only file.
  const InputFile& file() const { return index_ ? *index_ : parts_.front().file(); }
  const Metadata& metadata() const { return metadata_; }
  /// In the order of their data.
  const std::vector<const Entry*>& entries() const { return entries_; }
  /// The position of an array in `entries()`.
  std::optional<std::size_t> find(const std::string& name) const;

  /// Goes through the files from front to back. Equal requests get one array.
  std::vector<Array> read(const std::vector<Request>& requests) const;

 private:
  void open_parts();
  void add(const SafetensorsReader& part, const Entry& entry);

  std::optional<InputFile> index_;
  std::deque<SafetensorsReader> parts_;
  Metadata metadata_;
  std::vector<const Entry*> entries_;
  /// The part that has each entry.
  std::vector<const SafetensorsReader*> holders_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace weft::io
