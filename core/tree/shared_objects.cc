#include "weft/core/tree/shared_objects.h"

#include <cstdint>
#include <map>
#include <utility>

#include "weft/base/fail.h"

namespace weft::detail {

struct SharedObjects::Table {
  struct Entry {
    /// A `Tree` may flatten into temporaries, whose addresses must not be reused during the walk.
    std::shared_ptr<const void> kept_alive;
    const std::type_info* type;
    std::uintptr_t begin;
    Object object;
  };
  /// By the address just past each object.
  std::map<std::uintptr_t, Entry> entries;
};

void SharedObjects::DeleteTable::operator()(Table* table) const { delete table; }

SharedObjects::Object& SharedObjects::meet(std::shared_ptr<const void> pointer,
                                           const std::type_info& type, std::size_t size) {
  if (!table_) table_ = {new Table, {}};
  auto& entries = table_->entries;
  const auto begin = reinterpret_cast<std::uintptr_t>(pointer.get()), end = begin + size;
  const auto next = entries.upper_bound(begin);
  if (next == entries.end() || next->second.begin >= end) {
    Table::Entry entry{std::move(pointer), &type, begin, {entries.size() + 1, true, nullptr}};
    return entries.emplace_hint(next, end, std::move(entry))->second.object;
  }
  Table::Entry& met = next->second;
  if (met.begin != begin || *met.type != type) {
    fail(
        "a std::shared_ptr in the tree points into the object of another: share a whole object, "
        "or give each pointer its own");
  }
  met.object.is_new = false;
  return met.object;
}

void throw_cyclic_tree() {
  fail("a std::shared_ptr in the tree leads back to an object that holds it: a tree has no cycles");
}

}  // namespace weft::detail
