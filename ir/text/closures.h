// C++ code in the IR's text: how it is named there, and found again by that name. Internal.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

/// Tells apart the closures of one name. They count from 1, in the order in which they are met.
class ClosureNumbers {
 public:
  std::int64_t number_of(const Closure& closure);

 private:
  std::map<std::string, std::map<const void*, std::int64_t>> numbers_;
};

/// Registers callbacks that their names describe in full, so that any text may use them. `make`
/// gets what follows the prefix, and its function must accept any operands.
struct NamedCallbacks {
  using Make = std::shared_ptr<const void> (*)(const std::string& rest);
  NamedCallbacks(std::string_view prefix, Make make);
};

/// The closures that a text may name.
class KnownClosures {
 public:
  explicit KnownClosures(const std::optional<Program>& source);

  /// Throws `Error` if the primitive has no such closure.
  Closure find(const Primitive& primitive, const std::string& name, std::int64_t number) const;

  /// A closure's code assumes its primitive, its parameters and the types around it. This throws
  /// `Error` if the op has one that the source does not use in the same way.
  void check_use(const Op& op, std::span<const Type> operands, std::span<const Type> results) const;

 private:
  struct Use {
    std::string op;
    std::vector<Type> operands, results;
    friend bool operator==(const Use&, const Use&) = default;
  };

  static Use use_of(const Op& op, std::span<const Type> operands, std::span<const Type> results);
  void add(const Program& program, ClosureNumbers& numbers);

  std::map<std::pair<std::string, std::int64_t>, Closure> by_name_;
  std::map<const void*, std::vector<Use>> uses_;
};

}  // namespace weft::ir
