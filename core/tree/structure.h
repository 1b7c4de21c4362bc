// The part of a tree that is not its arrays, in a form that a cache can keep and compare.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "weft/core/tree/kinds.h"
#include "weft/core/tree/visitor.h"

namespace weft::detail {

/// Everything about a tree but its arrays. It compares whole, and floats by their bits.
class Structure : public TreeVisitor {
 public:
  Structure();
  Structure(const Structure&);
  Structure(Structure&&) noexcept;
  Structure& operator=(const Structure&);
  Structure& operator=(Structure&&) noexcept;
  ~Structure();

  template <class T>
  void fixed(const T& value) {
    if constexpr (kKindOf<T> == TreeKind::kText) {
      add_text(value);
    } else if constexpr (kKindOf<T> == TreeKind::kScalar || kKindOf<T> == TreeKind::kCodePointer) {
      const std::size_t size = std::is_same_v<T, long double> ? kLongDoubleBytes : sizeof(T);
      add_bytes({reinterpret_cast<const char*>(&value), size});
    } else if constexpr (OpaqueStatic<T>) {
      add_object(std::make_shared<const T>(value), are_equal<T>);
    } else {
      visit_tree(value, *this);
    }
  }

  bool operator==(const Structure& other) const;
  /// An order that means nothing, but is the same in every run. It ignores opaque values.
  bool operator<(const Structure& other) const;

 private:
  /// The rest of x87's format is padding, which holds anything.
  static constexpr std::size_t kLongDoubleBytes = 10;

  using Equal = bool (*)(const void*, const void*);
  /// A static value that only its own operator== can compare.
  struct Object {
    std::shared_ptr<const void> value;
    Equal equal;
  };

  template <class Opaque>
  static bool are_equal(const void* first, const void* second) {
    const auto& a = **static_cast<const Opaque*>(first);
    const auto& b = **static_cast<const Opaque*>(second);
    // Eigen's `==` takes for granted that the sizes agree.
    if constexpr (requires { std::ptrdiff_t{a.rows()} * std::ptrdiff_t{a.cols()}; }) {
      if (a.rows() != b.rows() || a.cols() != b.cols()) return false;
    }
    return static_cast<bool>(a == b);
  }

  void add_bytes(std::string_view bytes);
  void add_text(std::string_view text);
  /// It may be null.
  void add_text(const char* text);
  void add_object(std::shared_ptr<const void> value, Equal equal);

  std::string bytes_;
  std::vector<Object> objects_;
};

template <class T>
Structure structure_of(const T& tree) {
  Structure structure;
  visit_tree(tree, structure);
  return structure;
}

}  // namespace weft::detail
