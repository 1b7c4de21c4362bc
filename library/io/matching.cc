#include "weft/library/io/matching.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/core/execute/deferred.h"

namespace weft::io {
namespace {

bool converts(DType stored, DType wanted, const LoadOptions& options) {
  if (!is_float(stored) || !is_float(wanted)) return false;
  return options.convert || (itemsize(stored) == 2 && itemsize(wanted) > 2);
}

/// Nothing if the array does not fit the leaf.
std::optional<Destination> destination_for(const ir::Type& stored, const Array& like,
                                           const LoadOptions& options) {
  if (detail::is_absent(like)) return Destination{stored.dtype};
  const DType dtype = like.is_weak() ? stored.dtype : like.dtype();
  if (stored.shape != like.shape()) return {};
  if (stored.dtype != dtype && !converts(stored.dtype, dtype, options)) return {};
  const Sharding* sharding = detail::declared_sharding(like);
  return Destination{dtype, sharding ? std::optional(*sharding) : std::nullopt};
}

/// A line for each array that does not fit.
class Mismatches {
 public:
  void add_missing(const std::string& name, const std::string& path) {
    missing_.push_back(fmt::format("the file has no array {}", described(name, path)));
  }

  void add_extra(const Weights::Entry& entry) {
    extra_.push_back(
        fmt::format("the tree has no place for the array {:?} ({})", entry.name, entry.type));
  }

  void add_misshapen(const Weights::Entry& entry, const std::string& path, const ir::Type& wanted) {
    misshapen_.push_back(fmt::format("{} is {} in the file but {} in the tree",
                                     described(entry.name, path), entry.type, wanted));
    could_convert_ |=
        entry.type.shape == wanted.shape && is_float(entry.type.dtype) && is_float(wanted.dtype);
  }

  void throw_if_any(const InputFile& file) {
    for (auto* lines : {&missing_, &extra_, &misshapen_}) std::ranges::sort(*lines);
    const std::vector<std::string> lines = detail::joined(missing_, extra_, misshapen_);
    if (lines.empty()) return;
    if (lines.size() == 1) file.fail("{}{}", lines[0], advice());
    file.fail("the file does not fit the tree, with {} missing, {} extra and {} misshapen:\n  {}{}",
              missing_.size(), extra_.size(), misshapen_.size(),
              fmt::format("{}", fmt::join(lines, "\n  ")), advice());
  }

 private:
  static std::string described(const std::string& name, const std::string& path) {
    return name == path ? fmt::format("{:?}", name) : fmt::format("{:?} (for {:?})", name, path);
  }

  std::string advice() const {
    std::string text;
    if (!missing_.empty())
      text += "\n.rename gives a leaf its name in the file, and load(path) shows the names.";
    if (!extra_.empty()) text += "\n.ignore_extra = true passes over arrays that are not needed.";
    if (could_convert_) text += "\n.convert = true gives floats the dtypes that the tree has.";
    return text;
  }

  std::vector<std::string> missing_, extra_, misshapen_;
  bool could_convert_ = false;
};

}  // namespace

std::vector<Weights::Request> match(const Weights& weights, const WantedLeaves& wanted,
                                    const LoadOptions& options) {
  const auto& [paths, names, like] = wanted;
  std::vector<Weights::Request> requests;
  detail::Mask is_wanted(weights.entries().size());
  Mismatches mismatches;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::optional<std::size_t> position = weights.find(names[i]);
    if (!position) {
      mismatches.add_missing(names[i], paths[i]);
      continue;
    }
    is_wanted[*position] = true;
    const Weights::Entry& entry = *weights.entries()[*position];
    if (const auto destination = destination_for(entry.type, like[i], options)) {
      requests.push_back({*position, *destination});
    } else {
      mismatches.add_misshapen(entry, paths[i], like[i].type());
    }
  }
  for (std::size_t i = 0; i < is_wanted.size(); ++i) {
    if (!is_wanted[i] && !options.ignore_extra) mismatches.add_extra(*weights.entries()[i]);
  }
  mismatches.throw_if_any(weights.file());
  return requests;
}

}  // namespace weft::io
