// How a walk over a tree recognises an object that several `std::shared_ptr`s lead to.
#pragma once

#include <cstddef>
#include <memory>
#include <typeinfo>

namespace weft::detail {

/// The objects that one walk has met. It costs nothing until it meets the first.
class SharedObjects {
 public:
  struct Object {
    /// Counted from 1, in the order of meeting.
    std::size_t number;
    /// Whether this is the first meeting.
    bool is_new;
    /// What a walk that copies has made of the object.
    std::shared_ptr<void> copy;
  };

  /// The pointer must not be null. Throws if the object is a part of another that was met, or has
  /// one as a part. The result is valid as long as this is.
  template <class T>
  Object& meet(const std::shared_ptr<T>& pointer) {
    return meet(pointer, typeid(T), sizeof(T));
  }

 private:
  struct Table;
  struct DeleteTable {
    void operator()(Table* table) const;
  };

  Object& meet(std::shared_ptr<const void> pointer, const std::type_info& type, std::size_t size);

  std::unique_ptr<Table, DeleteTable> table_;
};

[[noreturn]] void throw_cyclic_tree();

}  // namespace weft::detail
