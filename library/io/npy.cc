#include "weft/library/io/npy.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include "weft/library/io.h"
#include "weft/library/io/input_file.h"
#include "weft/library/io/write_arrays.h"

namespace weft::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy pads the header so that the elements begin at a multiple of this.
constexpr std::size_t kAlignment = 64;
/// Far more than 64 axes need.
constexpr std::int64_t kLongestHeader = 1 << 20;
/// NumPy's codes, in the order of `DType`.
constexpr std::string_view kCodes[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                       "u8", "f2", "V2", "f4", "f8", "c8", "c16"};
static_assert(std::ssize(kCodes) == weft::detail::kDTypeCount);

struct Header {
  std::string_view descr;
  bool fortran_order;
  Shape shape;
};

class HeaderParser {
 public:
  HeaderParser(const Input& file, std::string_view text) : file_(file), rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    list("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) file_.fail("the array has named fields; save each as an array of its own");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape.emplace();
        list("(", ")", [&] { shape->push_back(integer()); });
      } else {
        file_.fail("the header is damaged: it has the unknown key {:?}", key);
      }
    });
    if (!descr || !fortran_order || !shape) {
      file_.fail("the header is damaged: it lacks descr, fortran_order or shape");
    }
    return {*descr, *fortran_order, *shape};
  }

 private:
  /// Items between brackets, with a comma after each but perhaps the last.
  template <class ParseItem>
  void list(std::string_view open, std::string_view close, const ParseItem& parse_item) {
    expect(open);
    while (!accept(close)) {
      parse_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (!quote || end == std::string_view::npos) fail_to_find("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) fail_to_find("True or False");
    return false;
  }

  std::int64_t integer() {
    skip_space();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail_to_find("an extent");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote this after long integers.
    return value;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_to_find(token);
  }

  [[noreturn]] void fail_to_find(std::string_view expected) const {
    file_.fail("the header is damaged: expected {} at {:?}", expected, rest_.substr(0, 20));
  }

  const Input& file_;
  std::string_view rest_;
};

DType dtype_of_descr(const Input& file, std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* found = std::ranges::find(kCodes, code);
  if (found == std::end(kCodes)) {
    file.fail(
        "Weft has no dtype for NumPy's {:?}; save booleans, integers, floats or complex numbers",
        descr);
  }
  return static_cast<DType>(found - std::begin(kCodes));
}

std::string read_header_text(Input& file) {
  const std::string magic = file.read_up_to(kMagic.size());
  if (magic.empty() || !kMagic.starts_with(magic)) file.fail_as_foreign("a .npy file", magic);
  const std::string version = file.read_text(2, "the version");
  const int major = static_cast<unsigned char>(version[0]);
  if (major < 1 || major > 3) file.fail("this is .npy version {}, but Weft reads 1 to 3", major);
  const auto length = static_cast<std::int64_t>(
      file.read_integer(major == 1 ? 2 : 4, std::endian::little, "the header's length"));
  if (length > kLongestHeader) {
    file.fail("the header is damaged: it claims {} bytes, and the most is {}", length,
              kLongestHeader);
  }
  std::string text = file.read_text(length, "the header");
  // The header's last byte is a newline. A byte put before it would shift all the elements.
  if (text.ends_with('\r')) {
    file.fail("the file is damaged: its line ends were converted; copy it again as a binary file");
  }
  return text;
}

}  // namespace

std::string npy_preamble(const ir::Type& type) {
  std::string extents;
  for (const std::int64_t extent : type.shape) {
    extents += fmt::format("{}{}", extents.empty() ? "" : ", ", extent);
  }
  if (type.rank() == 1) extents += ',';
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   itemsize(type.dtype) == 1 ? '|' : '<',
                                   kCodes[static_cast<int>(type.dtype)], extents);
  const std::size_t unpadded = kMagic.size() + 4 + header.size() + 1;
  header.append(-unpadded % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xFF),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + version_and_length + header;
}

Array read_npy(Input& file) {
  const std::string text = read_header_text(file);
  const Header header = HeaderParser(file, text).parse();
  ir::Type type{dtype_of_descr(file, header.descr), header.shape};
  const std::endian order = header.descr.starts_with('>') ? std::endian::big : std::endian::little;
  // Fortran order is the C order of the transpose.
  if (header.fortran_order) std::ranges::reverse(type.shape);
  const Array stored = file.read_array(type, order, "the data");
  return header.fortran_order ? stored.T() : stored;
}

Array load_npy(const Path& path, Location location) {
  const detail::CallSite site("load_npy", location);
  InputFile file(path.text());
  return read_npy(file);
}

void save_npy(const Path& path, Operand array) {
  const detail::CallSite site("save_npy", array.location());
  write_arrays(path.text(), npy_preamble(array.type()), {array});
}

}  // namespace weft::io
