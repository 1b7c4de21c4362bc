// Arrays as text, in the format of NumPy's `str`.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>

#include "weft/core/ops/internal.h"

namespace weft {
namespace {

using Texts = std::vector<std::string>;

constexpr std::int64_t kMaxShownWhole = 1000;
/// How many items stay at each end of an abridged axis.
constexpr std::int64_t kEdgeItems = 3;
constexpr std::size_t kLineWidth = 75;
constexpr int kMaxDecimals = 8;

template <class... Precision>
std::string to_text(double value, std::chars_format format, Precision... precision) {
  std::array<char, 64> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), value, format, precision...).ptr};
}

/// The double that has the fewest digits of those that round to this element.
double shortest(const ir::Scalar& element) {
  const std::string text = format_as(element);
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::string special_text(double value) {
  return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
}

/// From here on, positional notation would show digits that the dtype does not have.
double scientific_threshold(DType dtype, double for_f64) {
  return dtype == f64 ? for_f64 : dtype == f32 ? 1e6 : 1e3;
}

std::string scalar_text(const ir::Scalar& element);

/// Puts the sign of an imaginary part in front of its text.
std::string with_sign(const std::string& text) { return text.starts_with('-') ? text : '+' + text; }

std::string complex_text(const ir::Scalar& element) {
  const auto part_text = [](const ir::Scalar& part) {
    const std::string text = scalar_text(part);
    return text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
  };
  const std::string imaginary = part_text(element.imag()) + 'j';
  if (element.real().bits == 0) return imaginary;
  return '(' + part_text(element.real()) + with_sign(imaginary) + ')';
}

std::string scalar_text(const ir::Scalar& element) {
  if (is_complex(element.dtype)) return complex_text(element);
  if (element.dtype == bool_) return element.as<bool>() ? "True" : "False";
  if (is_integer(element.dtype)) return format_as(element);
  if (!std::isfinite(element.as<double>())) return special_text(element.as<double>());
  const double value = shortest(element), magnitude = std::abs(value);
  if (magnitude != 0 &&
      (magnitude < 1e-4 || magnitude >= scientific_threshold(element.dtype, 1e16))) {
    return to_text(value, std::chars_format::scientific);
  }
  const std::string text = to_text(value, std::chars_format::fixed);
  return text.find('.') == std::string::npos ? text + ".0" : text;
}

/// A finite float in three parts, which are aligned separately.
struct Digits {
  std::string whole, fraction, exponent;

  explicit Digits(std::string text) {
    if (const std::size_t e = text.find('e'); e != std::string::npos) {
      exponent = text.substr(e);
      text.resize(e);
    }
    const std::size_t point = text.find('.');
    whole = text.substr(0, point);
    if (point != std::string::npos) fraction = text.substr(point + 1);
  }
};

Digits digits_of(const ir::Scalar& element, std::chars_format format) {
  Digits digits(to_text(shortest(element), format));
  if (digits.fraction.size() > kMaxDecimals) {
    digits = Digits(to_text(element.as<double>(), format, kMaxDecimals));
    digits.fraction.erase(digits.fraction.find_last_not_of('0') + 1);
  }
  return digits;
}

std::chars_format notation_for(const std::vector<ir::Scalar>& elements) {
  double least = std::numeric_limits<double>::infinity(), greatest = 0;
  for (const ir::Scalar& element : elements) {
    if (!std::isfinite(element.as<double>()) || shortest(element) == 0) continue;
    least = std::min(least, std::abs(shortest(element)));
    greatest = std::max(greatest, std::abs(shortest(element)));
  }
  const bool is_wide = greatest >= scientific_threshold(elements.front().dtype, 1e8) ||
                       least < 1e-4 || greatest / least > 1000;
  return is_wide ? std::chars_format::scientific : std::chars_format::fixed;
}

/// Floats in one notation, with their points lined up.
Texts float_texts(const std::vector<ir::Scalar>& elements) {
  const std::chars_format format = notation_for(elements);
  std::size_t decimals = 0, exponent_width = 0;
  for (const ir::Scalar& element : elements) {
    if (!std::isfinite(element.as<double>())) continue;
    const Digits digits = digits_of(element, format);
    decimals = std::max(decimals, digits.fraction.size());
    exponent_width = std::max(exponent_width, digits.exponent.size());
  }
  Texts texts;
  for (const ir::Scalar& element : elements) {
    const auto value = element.as<double>();
    if (!std::isfinite(value)) {
      texts.push_back(special_text(value));
      continue;
    }
    Digits digits = digits_of(element, format);
    if (format == std::chars_format::scientific) {
      if (digits.fraction.size() < decimals)
        digits = Digits(to_text(value, format, static_cast<int>(decimals)));
      digits.exponent.insert(2, exponent_width - std::min(exponent_width, digits.exponent.size()),
                             '0');
    }
    digits.fraction.resize(decimals, ' ');
    texts.push_back(digits.whole + "." + digits.fraction + digits.exponent);
  }
  return texts;
}

void align_right(Texts& texts, std::size_t width = 0) {
  for (const std::string& text : texts) width = std::max(width, text.size());
  for (std::string& text : texts) text.insert(0, width - text.size(), ' ');
}

/// The real parts are lined up, and so are the imaginary ones.
Texts complex_texts(const std::vector<ir::Scalar>& elements) {
  const auto parts = [&](auto part) { return float_texts(detail::each(elements, part)); };
  Texts texts = parts([](const ir::Scalar& z) { return z.real(); });
  Texts imaginary = detail::each(parts([](const ir::Scalar& z) { return z.imag(); }), with_sign);
  align_right(texts);
  align_right(imaginary);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    texts[i] += imaginary[i].insert(imaginary[i].find_last_not_of(' ') + 1, "j");
  }
  return texts;
}

/// The elements as texts of one width.
Texts aligned_texts(const std::vector<ir::Scalar>& elements) {
  const DType dtype = elements.front().dtype;
  if (is_complex(dtype)) return complex_texts(elements);
  Texts texts;
  if (is_float(dtype)) {
    texts = float_texts(elements);
  } else {
    for (const ir::Scalar& element : elements) texts.push_back(scalar_text(element));
  }
  align_right(texts, dtype == bool_ ? std::strlen("False") : 0);
  return texts;
}

class Printer {
 public:
  Printer(const ir::Type& type, const void* data)
      : type_(type), data_(static_cast<const std::byte*>(data)) {}

  std::string print() && {
    if (type_.size() == 0) return "[]";
    collect(0, 0);
    if (type_.rank() == 0) return scalar_text(shown_.front());
    texts_ = aligned_texts(shown_);
    write(0);
    return std::move(out_);
  }

 private:
  static constexpr std::int64_t kGap = -1;

  /// The positions that are shown along an axis, with `kGap` for those that are left out.
  Dims positions(int axis) const {
    const std::int64_t extent = type_.shape[axis];
    const bool abridged = type_.size() > kMaxShownWhole && extent > 2 * kEdgeItems;
    Dims shown;
    for (std::int64_t i = 0; i < extent; ++i) {
      if (abridged && i == kEdgeItems) {
        shown.push_back(kGap);
        i = extent - kEdgeItems;
      }
      shown.push_back(i);
    }
    return shown;
  }

  void collect(int axis, std::int64_t offset) {
    if (axis == type_.rank()) {
      shown_.push_back(ir::Scalar::at(type_.dtype, data_ + offset * itemsize(type_.dtype)));
      return;
    }
    for (const std::int64_t i : positions(axis)) {
      if (i != kGap) collect(axis + 1, offset * type_.shape[axis] + i);
    }
  }

  void start_line(int newlines, int indent) {
    out_.erase(out_.find_last_not_of(' ') + 1);
    out_.append(newlines, '\n');
    line_start_ = out_.size();
    out_.append(indent, ' ');
  }

  void write(int axis) {
    const int depth = axis + 1, below = type_.rank() - depth;
    out_ += '[';
    for (const std::int64_t i : positions(axis)) {
      if (below > 0) {
        if (i != 0) start_line(below, depth);
        i == kGap ? void(out_ += "...") : write(depth);
        continue;
      }
      const std::string word = i == kGap ? "..." : texts_[next_++];
      // A line leaves room for the brackets that may close after it.
      const bool fits = out_.size() - line_start_ + 1 + word.size() + depth <= kLineWidth;
      if (i != 0) fits ? void(out_ += ' ') : start_line(1, depth);
      out_ += word;
    }
    out_ += ']';
  }

  const ir::Type& type_;
  const std::byte* data_;
  std::vector<ir::Scalar> shown_;
  Texts texts_;
  std::size_t next_ = 0, line_start_ = 0;
  std::string out_;
};

std::string elements_text(const Array& array) {
  return Printer(array.type(), detail::host_data(array).get()).print();
}

}  // namespace

std::string format_as(const Array& array) {
  if (detail::is_absent(array)) return "<no value>";
  const detail::FloatScope own_floats;
  if (!detail::is_tracer(array)) return elements_text(array);
  std::string text = "Traced<" + format_as(array.type()) + ">";
  try {
    return text + " " + elements_text(array);
  } catch (const Error&) {
    return text;  // Only some transformations, such as grad, know the values.
  }
}

std::ostream& operator<<(std::ostream& out, const Array& array) { return out << format_as(array); }

}  // namespace weft
