#include "weft/library/io/input.h"

#include <algorithm>
#include <cstring>
#include <span>

#include <fmt/format.h>

#include "weft/ir/limits.h"

namespace weft::io {
namespace {

/// What is taken on trust when the file's size is unknown. It doubles as the bytes arrive.
constexpr std::int64_t kFirstCapacity = 1 << 20;

/// The first bytes of files that are often mistaken for one another.
constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
    {"\x93NUM", "a .npy file; use load_npy"},
    {"PK\x03\x04", "a zip archive; use load_npz, or convert a PyTorch checkpoint to safetensors"},
    {"\x1f\x8b", "a gzip file; unpack it"},
    {"\x89HDF", "an HDF5 file; convert it"},
    {"GGUF", "a GGUF file; fetch the model's safetensors"},
    {"<", "a web page, perhaps from a failed download"},
    {"vers", "a Git LFS pointer; fetch the real file"},
};

}  // namespace

void make_zeros_and_ones(const runtime::Buffer& bools) {
  for (std::uint8_t& byte : std::span(static_cast<std::uint8_t*>(bools.data()), bools.bytes()))
    byte = byte != 0;
}

std::int64_t Input::discard(std::int64_t most) {
  std::string discarded(kFirstCapacity, '\0');
  std::int64_t found = 0;
  for (std::int64_t got = 1; got > 0 && found < most; found += got) {
    got = read_into(discarded.data(), std::min(most - found, kFirstCapacity));
  }
  return found;
}

detail::SharedBuffer Input::read_exactly(std::int64_t count, std::string_view what) {
  const std::optional<std::int64_t> available = bytes_available(count, what);
  if (available && *available < count) fail_as_truncated(what, count, *available);
  std::int64_t capacity = available ? count : std::min(count, kFirstCapacity);
  detail::SharedBuffer buffer = runtime::Buffer::allocate(capacity);
  for (std::int64_t done = 0;;) {
    done += read_into(static_cast<char*>(buffer->data()) + done, capacity - done);
    if (done == count) return buffer;
    if (done < capacity) fail_as_truncated(what, count, done);
    capacity = std::min(count, 2 * capacity);
    const detail::SharedBuffer full = std::exchange(buffer, runtime::Buffer::allocate(capacity));
    std::memcpy(buffer->data(), full->data(), done);
  }
}

std::string Input::read_up_to(std::int64_t count) {
  std::string text(count, '\0');
  text.resize(read_into(text.data(), count));
  return text;
}

std::string Input::read_text(std::int64_t count, std::string_view what) {
  const detail::SharedBuffer buffer = read_exactly(count, what);
  const auto* first = static_cast<const char*>(buffer->data());
  return {first, first + count};
}

std::uint64_t Input::read_integer(int bytes, std::endian order, std::string_view what) {
  std::string text = read_text(bytes, what);
  if (order != std::endian::native) std::ranges::reverse(text);
  std::uint64_t integer = 0;
  std::memcpy(&integer, text.data(), bytes);
  return integer;
}

Array Input::read_array(const ir::Type& type, std::endian order, std::string_view what) {
  const std::int64_t count = checked_bytes(type);
  detail::SharedBuffer buffer = read_exactly(count, fmt::format("{} ({})", what, type));
  const std::span bytes(static_cast<std::uint8_t*>(buffer->data()), count);
  if (const int width = itemsize(real_dtype(type.dtype));
      width > 1 && order != std::endian::native) {
    for (std::int64_t i = 0; i < count; i += width) std::ranges::reverse(bytes.subspan(i, width));
  }
  if (type.dtype == bool_) make_zeros_and_ones(*buffer);
  return detail::make_array_from_host(type, std::move(buffer), Device());
}

void Input::expect_end() {
  if (!read_up_to(1).empty()) fail_as_too_long();
}

std::int64_t Input::checked_bytes(const ir::Type& type) const {
  if (type.rank() > ir::kMaxRank) {
    fail("the array has {} axes, but the most is {}", type.rank(), ir::kMaxRank);
  }
  // Strides must fit in any dtype and even if the array is empty, so an extent of 0 excuses no
  // other.
  std::int64_t bytes = itemsize(detail::double_of(type.dtype));
  for (const std::int64_t extent : type.shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes)) {
      fail("the header is damaged: no array can be {}", format_as(type));
    }
  }
  return type.bytes();
}

void Input::fail_as_foreign(std::string_view expected, std::string_view start) const {
  if (start.empty()) fail("the file is empty");
  for (const auto& [signature, description] : kSignatures) {
    if (start.starts_with(signature))
      fail("this is not {}: it looks like {}", expected, description);
  }
  fail("this is not {}: it begins with {:?}", expected, start);
}

void Input::fail_as_truncated(std::string_view what, std::int64_t needed, std::int64_t left) const {
  fail("the file is truncated: {} needs {} bytes, but only {} are left", what, needed, left);
}

void Input::fail_as_too_long() const { fail("the file holds more data than its header describes"); }

void Input::throw_error(fmt::string_view format, fmt::format_args args) const {
  detail::fail("{}: {}", name_, fmt::vformat(format, args));
}

}  // namespace weft::io
