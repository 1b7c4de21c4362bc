// What a program prints and writes, once however many processes run it.
#pragma once

#include <cstdio>
#include <string>

#include <fmt/format.h>

namespace examples {

/// Prints at once, if this is the first process.
void print_once(std::FILE* stream, const std::string& text);

/// A line of results, on stdout.
template <class... Args>
void report(fmt::format_string<Args...> format, Args&&... args) {
  print_once(stdout, fmt::format(format, std::forward<Args>(args)...) + "\n");
}

/// A remark, on stderr.
template <class... Args>
void note(fmt::format_string<Args...> format, Args&&... args) {
  print_once(stderr, fmt::format(format, std::forward<Args>(args)...) + "\n");
}

/// Throws if the file could not be written, so that this is known before the work is done.
void check_writable(const std::string& path);

}  // namespace examples
