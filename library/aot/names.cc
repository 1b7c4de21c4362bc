#include "weft/library/aot/names.h"

#include <algorithm>
#include <set>
#include <string_view>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/base/shared_library.h"

namespace weft::aot {
namespace {

using detail::fail;

/// The keywords of both languages, and what compilers and the standard headers define as macros.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " contract_assert decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template"
    " this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned"
    " using virtual void volatile while xor xor_eq"
    " complex errno imaginary linux math_errhandling noreturn stderr stdin stdout unix"
    " BUFSIZ EDOM EOF ERANGE HUGE_VAL I INFINITY M_E M_PI NAN NDEBUG NULL ";

/// What a function must not be called either, though no shared library of C's has the symbol.
constexpr std::string_view kOtherGlobals =
    " alloca assert at_quick_exit atexit fpclassify import isfinite isgreater isgreaterequal isless"
    " islessequal islessgreater isnormal isunordered main module offsetof pow10 pow10f pow10l"
    " signbit signbitf signbitl std va_arg va_copy va_end va_list va_start FILE ";

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_letter(char c) { return is_lower(c) || (c >= 'A' && c <= 'Z'); }
bool is_letter_or_digit(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

bool is_listed(const std::string& name, std::string_view list) {
  return list.find(" " + name + " ") != std::string_view::npos;
}

/// <stdint.h> has hundreds of names, such as `uint_fast8_t` and `INT64_MAX`.
bool is_like_a_standard_name(std::string_view name) {
  const auto begins = [&](std::string_view start) { return name.starts_with(start); };
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  constexpr std::string_view kTypes[] = {"int",   "uint", "size",    "ptrdiff",
                                         "wchar", "char", "nullptr", "max_align"};
  constexpr std::string_view kLimits[] = {"_MIN", "_MAX", "_WIDTH", "_C"};
  if (ends("_t")) return std::ranges::any_of(kTypes, begins);
  return std::ranges::none_of(name, is_lower) && std::ranges::any_of(kLimits, ends);
}

bool is_reserved(const std::string& name) {
  return is_listed(name, kReservedWords) || is_like_a_standard_name(name);
}

/// Such a function would take the library's place in the whole of the user's program.
bool is_in_c_library(const std::string& name) {
  // A search of libm goes on to libc.
  static const auto& library = *new detail::SharedLibrary("the C library", {"libm.so.6"});
  return library.has(name.c_str());
}

/// The runs of letters and digits, joined by underscores.
std::string words_of(std::string_view text) {
  std::string words;
  for (const char c : text) {
    if (is_letter_or_digit(c)) {
      words += c;
    } else if (!words.empty() && words.back() != '_') {
      words += '_';
    }
  }
  if (words.ends_with('_')) words.pop_back();
  return words;
}

bool begins_with_letter(std::string_view name) { return !name.empty() && is_letter(name[0]); }

bool is_identifier(std::string_view name) {
  return begins_with_letter(name) &&
         std::ranges::all_of(name, [](char c) { return is_letter_or_digit(c) || c == '_'; });
}

std::vector<std::string> names_of_arguments(const detail::FunctionToExport& function,
                                            const std::vector<std::string>& given) {
  if (!given.empty() && given.size() != function.argument_count)
    fail("there are {} .argument_names for {} arguments", given.size(), function.argument_count);
  for (const std::string& name : given) {
    if (!is_identifier(name))
      fail("{:?} cannot name an argument in C: use letters, digits and _, and begin with a letter",
           name);
  }
  // A path begins with the argument's position.
  const auto member_of = [](const std::string& path) {
    return words_of(std::string_view(path).substr(std::min(path.find('.'), path.size())));
  };
  const std::vector<std::string> listed = detail::each(function.argument_paths, member_of);
  const std::multiset<std::string> members(listed.begin(), listed.end());
  return detail::each(function.argument_paths, [&](const std::string& path) {
    const std::string member = member_of(path);
    if (given.empty() && begins_with_letter(member) && members.count(member) == 1) return member;
    const int position = std::stoi(path);
    const std::string whole = given.empty() ? fmt::format("arg{}", position) : given[position];
    return member.empty() ? whole : whole + "_" + member;
  });
}

}  // namespace

void check_function_name(const std::string& name) {
  const char* flaw = nullptr;
  if (!is_identifier(name)) {
    flaw = "a name has only letters, digits and _, and begins with a letter";
  } else if (is_reserved(name) || is_listed(name, kOtherGlobals) || name.ends_with("_t")) {
    flaw = "C or C++ reserves that word";
  } else if (is_in_c_library(name)) {
    flaw = "the C library has that name already";
  }
  if (flaw) fail("{:?} cannot name a C function: {}. Change the path, or set .name", name, flaw);
}

std::string macro_prefix(std::string name) {
  for (char& c : name) c = is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return name + "_";
}

std::vector<std::string> parameter_names(const std::string& function_name,
                                         const detail::FunctionToExport& function,
                                         const std::vector<std::string>& argument_names) {
  std::vector<std::string> names = names_of_arguments(function, argument_names);
  for (const std::string& path : function.result_paths) names.push_back(words_of("result." + path));
  const std::string macros = macro_prefix(function_name);
  std::set<std::string> taken = {"workspace"};
  for (std::string& name : names) {
    if (name.starts_with(macros) || name.starts_with("WEFT_")) name.insert(0, "arg_");
    const std::string wanted = name;
    if (is_reserved(name)) name += '_';
    for (int copy = 2; !taken.insert(name).second; ++copy)
      name = fmt::format("{}_{}", wanted, copy);
  }
  return names;
}

}  // namespace weft::aot
