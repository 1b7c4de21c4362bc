#include "weft/library/aot/header.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/library/aot/names.h"

namespace weft::aot {
namespace {

constexpr std::string_view kHeader =
    R"(/* Written by Weft for the target {target}. It belongs to the object file beside it. */
#ifndef WEFT_EXPORTED_{name}_H
#define WEFT_EXPORTED_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef WEFT_PREFIX_{macro}IS_TAKEN
#error "The name of another exported function differs from {name} only in case."
#endif
#define WEFT_PREFIX_{macro}IS_TAKEN

/* Scratch memory for one call at a time, aligned to 64 if you can. It needs no initial value. */
#define {macro}WORKSPACE_BYTES {workspace_bytes}

/* The length of each C array. */
{lengths}
/* What each status means, as the initialiser of an array of strings. */
#define {macro}STATUSES {{ \
  /* 0 */ "success", \
{failures}}}

#ifdef __cplusplus
extern "C" {{
#endif

/* Gives 0 on success. After another status the results mean nothing.
 *
{shapes} *
 * Arrays are dense and in row-major order. A result may be the very array that is passed for an
 * argument of its shape and dtype, and must overlap nothing else.
 */
int {name}({parameters});

/* Gives 1 if this processor can run {name}, and else 0. */
int {name}_supported(void);

#ifdef __cplusplus
}}
#endif

#endif
)";

std::string c_type_of(DType dtype) {
  if (is_complex(dtype)) return c_type_of(real_dtype(dtype));
  if (dtype == bool_) return "bool";
  if (dtype == f32) return "float";
  if (dtype == f64) return "double";
  return fmt::format("{}int{}_t", is_signed_integer(dtype) ? "" : "u", 8 * itemsize(dtype));
}

std::string_view note_on(DType dtype) {
  if (is_complex(dtype)) return ", each a real and then an imaginary part";
  return dtype == f16 || dtype == bf16 ? ", as bits" : "";
}

/// Two question marks in a row might begin a trigraph.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || (c == '?' && literal.back() == '?')) literal += '\\';
    const bool is_plain = c >= ' ' && c <= '~';
    literal +=
        is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string parameter_list(const Interface& interface) {
  constexpr std::size_t kMaxLine = 100;
  std::vector<std::string> list = detail::each(interface.parameters, [](const Parameter& leaf) {
    return fmt::format("{}{}* {}", leaf.is_result ? "" : "const ", c_type_of(leaf.type.dtype),
                       leaf.name);
  });
  list.emplace_back("void* workspace");
  std::string line = fmt::to_string(fmt::join(list, ", "));
  if (fmt::formatted_size("int {}({});", interface.name, line) <= kMaxLine) return line;
  return fmt::format("\n    {}", fmt::join(list, ",\n    "));
}

}  // namespace

std::string header_for(const Interface& interface) {
  const std::string macro = macro_prefix(interface.name);
  std::size_t width = 0;
  for (const Parameter& leaf : interface.parameters) width = std::max(width, leaf.name.size());
  std::string lengths, shapes, failures;
  for (const auto& [name, type, is_result] : interface.parameters) {
    lengths += fmt::format("#define {}LENGTH_OF_{} {}\n", macro, name,
                           type.size() * (is_complex(type.dtype) ? 2 : 1));
    shapes += fmt::format(" *   {:{}}  {:3}  {}{}\n", name, width, is_result ? "out" : "in",
                          format_as(type), note_on(type.dtype));
  }
  for (std::size_t i = 0; i < interface.failures.size(); ++i)
    failures += fmt::format("  /* {} */ {}, \\\n", i + 1, string_literal(interface.failures[i]));
  return fmt::format(fmt::runtime(kHeader), fmt::arg("name", interface.name),
                     fmt::arg("target", interface.target), fmt::arg("macro", macro),
                     fmt::arg("workspace_bytes", interface.workspace_bytes),
                     fmt::arg("lengths", lengths), fmt::arg("failures", failures),
                     fmt::arg("shapes", shapes), fmt::arg("parameters", parameter_list(interface)));
}

}  // namespace weft::aot
