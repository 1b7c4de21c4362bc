#include "weft/transforms/debug.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/bind.h"
#include "weft/ir/primitives.h"
#include "weft/ir/text/closures.h"

namespace weft::detail {
namespace {

/// An array as an argument of fmt. Without elements it serves to check a format.
struct Shown {
  ir::View view;

  /// `f` of a number of the widest type of the array's kind, or of each part of a complex one.
  template <class F>
  std::string with_number(const F& f) const {
    const DType dtype = view.type.dtype;
    const ir::Scalar number = view.data ? ir::Scalar::at(dtype, view.data) : ir::Scalar{dtype};
    if (is_complex(dtype)) {
      const std::string imag = f(number.imag().as<double>());
      const bool has_sign = imag[imag.find_first_not_of(' ')] == '-' || imag.starts_with('+');
      return f(number.real().as<double>()) + (has_sign ? "" : "+") + imag + 'j';
    }
    if (is_float(number.dtype)) return f(number.as<double>());
    if (number.dtype == bool_) return f(number.as<bool>());
    return is_signed_integer(number.dtype) ? f(number.as<std::int64_t>())
                                           : f(number.as<std::uint64_t>());
  }

  std::string text(const std::string& specification) const {
    if (specification.empty())
      return view.data ? format_as(borrow_from_host(view.type, view.data)) : "";
    if (view.type.rank() != 0) fail("{{:{}}} is for scalars, not {}", specification, view.type);
    return with_number(
        [&](auto number) { return fmt::format(fmt::runtime("{:" + specification + "}"), number); });
  }
};

}  // namespace
}  // namespace weft::detail

template <>
struct fmt::formatter<weft::detail::Shown> {
  std::string specification;

  auto parse(format_parse_context& context) {
    const auto* end = std::find(context.begin(), context.end(), '}');
    specification.assign(context.begin(), end);
    return end;
  }
  auto format(const weft::detail::Shown& shown, format_context& context) const {
    return fmt::format_to(context.out(), "{}", shown.text(specification));
  }
};

namespace weft::detail {
namespace {

using Printer = std::function<void(std::span<const ir::View>)>;

std::string format_line(const std::string& format, std::span<const ir::View> views) {
  const std::vector<Shown> shown = each(views, [](const ir::View& view) { return Shown{view}; });
  const std::vector<fmt::basic_format_arg<fmt::format_context>> arguments(shown.begin(),
                                                                          shown.end());
  try {
    return fmt::vformat(format, {arguments.data(), static_cast<int>(arguments.size())}) + '\n';
  } catch (const fmt::format_error& error) {
    fail("cannot fill \"{}\" with {} value(s): {}", format, views.size(), error.what());
  }
}

/// Callbacks compare by identity, so one format has one printer. Else a loop with `debug_print` in
/// it would be compiled at each call.
std::shared_ptr<const Printer> printer_for(const std::string& format) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Printer>> printers;
  const std::lock_guard lock(mutex);
  if (auto printer = printers[format].lock()) return printer;

  std::erase_if(printers, [](const auto& entry) { return entry.second.expired(); });
  auto printer = std::make_shared<const Printer>([format](std::span<const ir::View> views) {
    const std::string line = format_line(format, views);
    const std::lock_guard one_line_at_a_time(mutex);
    std::cout << line << std::flush;
  });
  printers[format] = printer;
  return printer;
}

/// The callback's name holds its format, so a program that prints can be read back from its text.
constexpr std::string_view kPrefix = "debug_print: ";
const ir::NamedCallbacks kPrinters(kPrefix, [](const std::string& format) {
  return std::shared_ptr<const void>(printer_for(format));
});

}  // namespace

void debug_print_flat(const Format& format, const std::vector<Array>& arrays) {
  const CallSite site("debug_print", format.location);
  const std::string text(format.text);
  // A bad format is reported now, even if the line is never reached.
  format_line(text, each(arrays, [&](const Array& x) {
                return ir::View{x.type(format.location), nullptr};
              }));
  bind_all(ir::kCallback({{std::string(kPrefix) + text, printer_for(text)}}), arrays);
}

}  // namespace weft::detail
