#include "weft/runtime/guard_pages.h"

#include <cstdlib>
#include <string_view>

#include <sys/mman.h>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"

namespace weft::runtime {
namespace {

enum class Side : std::uint8_t { kNone, kAfter, kBefore };

Side read_side() {
  const char* setting = std::getenv("WEFT_GUARD_PAGES");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name.empty()) return Side::kNone;
  if (name == "after") return Side::kAfter;
  if (name == "before") return Side::kBefore;
  detail::fail("WEFT_GUARD_PAGES is \"{}\", but must be after or before", name);
}

Side guarded_side() {
  static const Side side = read_side();
  return side;
}

void protect(void* first, std::int64_t bytes, int access) {
  if (mprotect(first, bytes, access) != 0) {
    detail::fail("out of memory: cannot map {} bytes between guard pages", bytes);
  }
}

}  // namespace

bool has_guard_pages() { return guarded_side() != Side::kNone; }

GuardedSlot::GuardedSlot(std::int64_t buffer_bytes) {
  guard_offset = ir::ceil_div(buffer_bytes, kPageBytes) * kPageBytes;
  buffer_offset = guarded_side() == Side::kAfter ? guard_offset - buffer_bytes : 0;
  bytes = guard_offset + kPageBytes;
}

SharedBuffer allocate_guarded(std::int64_t bytes) {
  const GuardedSlot slot(bytes);
  const std::int64_t mapped = kPageBytes + slot.bytes;
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) detail::fail("out of memory: cannot allocate {} bytes", bytes);
  char* pages = static_cast<char*>(mapping) + kPageBytes;

  struct Mapped : Buffer {
    Mapped(void* data, std::int64_t bytes, void* first, std::int64_t count)
        : Buffer(data, bytes, Owner::kDerived), mapping(first), mapped(count) {}
    ~Mapped() { munmap(mapping, mapped); }
    void* mapping;
    std::int64_t mapped;
  };
  SharedBuffer buffer =
      std::make_shared<Mapped>(pages + slot.buffer_offset, bytes, mapping, mapped);
  protect(pages, slot.guard_offset, PROT_READ | PROT_WRITE);
  return buffer;
}

void add_guard_page(const Buffer& buffer, std::int64_t offset) {
  protect(static_cast<char*>(buffer.data()) + offset, kPageBytes, PROT_NONE);
}

}  // namespace weft::runtime
