#include "tests/fuzz/readers.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include <sys/mman.h>
#include <unistd.h>

#include "weft/weft.h"

namespace weft::testing {
namespace {

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

/// The name of a file in memory that now holds the bytes.
std::string holding(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  require(ftruncate(descriptor, 0) == 0 &&
              pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "cannot write the input");
  return "/proc/self/fd/" + std::to_string(descriptor);
}

bool has_same_bits(const Array& a, const Array& b) {
  return a.type() == b.type() &&
         (a.size() == 0 || std::memcmp(detail::host_data(a).get(), detail::host_data(b).get(),
                                       a.type().bytes()) == 0);
}

void check_round_trip(const ir::Program& program) {
  const std::string text = format_as(program);
  require(format_as(ir::parse(text)) == text, "the text changes when it is read again");
}

void check_round_trip(const Array& array) {
  const auto path =
      std::filesystem::temp_directory_path() / ("weft-fuzz-" + std::to_string(getpid()) + ".npy");
  io::save_npy(path, array);
  const Array again = io::load_npy(path);
  std::filesystem::remove(path);
  require(has_same_bits(array, again), "the array changes when it is saved");
}

void check_round_trip(const std::map<std::string, Array>& arrays) {
  for (const auto& [name, array] : arrays) check_round_trip(array);
}

/// One of each way in which a member that is not an array is saved.
struct Members {
  struct Epoch {
    std::int8_t number;
    float loss;
  };
  bool is_done;
  std::string name;
  std::vector<Epoch> history;
  std::map<std::string, std::optional<double>> scores;
  std::variant<std::uint64_t, std::array<long double, 2>> either;
  std::vector<Array> arrays;
};

/// Most files do not fit this tree, and must be refused with an `Error`.
bool has_members(const std::string& path) {
  try {
    io::load(path, Members{});
    return true;
  } catch (const Error&) {
    return false;
  }
}

template <class Read>
bool accepts(const Read& read) {
  std::optional<decltype(read())> contents;
  try {
    contents = read();
  } catch (const Error&) {
    return false;
  }
  try {
    check_round_trip(*contents);
  } catch (const Error& error) {
    require(false, error.what());
  }
  return true;
}

}  // namespace

bool reads(std::string_view reader, std::string_view bytes) {
  if (reader == "ir") return accepts([&] { return ir::parse(bytes); });
  if (reader == "npy") return accepts([&] { return io::load_npy(holding(bytes)); });
  if (reader == "npz") return accepts([&] { return io::load_npz(holding(bytes)); });
  if (reader == "idx") return accepts([&] { return io::load_idx(holding(bytes)); });
  require(reader == "safetensors", "there is no such reader");
  const std::string path = holding(bytes);
  return has_members(path) || accepts([&] { return io::load(path); });
}

}  // namespace weft::testing
