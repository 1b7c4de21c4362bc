#include "weft/transforms/staging/retraces.h"

#include <algorithm>
#include <iostream>

#include <fmt/format.h>

#include "weft/core/switches.h"

namespace weft::detail {
namespace {

/// A function that serves a few shapes stays below this count.
constexpr int kWarningCount = 10;
/// Listing the arguments takes time, so the first traces, which are all that most functions have,
/// do without.
constexpr int kFirstWatched = 5;

/// "1.layers.0" is in the second argument.
std::string name_of(const std::string& path) {
  const std::size_t dot = path.find('.');
  const std::string argument = fmt::format("argument {}", std::stoi(path) + 1);
  return dot == std::string::npos ? argument
                                  : fmt::format("`{}` of {}", path.substr(dot + 1), argument);
}

std::string listed(const std::vector<ArgumentParts::Part>& values) {
  if (values[0].text.empty()) return "";
  return fmt::format(" ({}, {}, ...)", values[0].text, values[1].text);
}

}  // namespace

ArgumentParts::ArgumentParts() = default;
ArgumentParts::~ArgumentParts() = default;

void ArgumentParts::add_number(ir::Scalar number) {
  add({.kind = Kind::kNumber, .text = format_as(number)});
}

Structure& ArgumentParts::add_other() {
  add({.kind = Kind::kOther});
  return parts.back().value;
}

void ArgumentParts::leaf(const Array& array) {
  const std::string text = format_as(array.type());
  add({.kind = Kind::kArray, .text = array.is_weak() ? "weak " + text : text});
}

void ArgumentParts::add(Part part) {
  PathCollector::leaf({});
  parts.push_back(std::move(part));
}

void RetraceWatch::note(int count, const Site& site,
                        const std::function<void(ArgumentParts&)>& list_arguments) {
  if (count < kFirstWatched || count > kWarningCount || !switches().warn_retraces) return;
  ArgumentParts listing;
  list_arguments(listing);
  const std::scoped_lock lock(mutex_);
  std::map<std::string, int> parts_at;
  for (std::size_t i = 0; i < listing.parts.size(); ++i) {
    std::vector<Part>& values = values_[{listing.paths[i], parts_at[listing.paths[i]]++}];
    if (std::ranges::count(values, listing.parts[i]) == 0) {
      values.push_back(std::move(listing.parts[i]));
    }
  }
  if (count < kWarningCount) return;
  std::cerr << fmt::format(
      "{}:{}: {}: warning: this function has been traced {} times, because {}\n",
      site.location.file_name(), site.location.line(), site.operation, count, cause());
  values_.clear();
}

bool RetraceWatch::is_container(const std::string& path) const {
  return std::ranges::any_of(
      values_, [&](const auto& entry) { return entry.first.first.starts_with(path + '.'); });
}

std::string RetraceWatch::cause() const {
  const auto most_changed =
      std::ranges::max_element(values_, {}, [](const auto& entry) { return entry.second.size(); });
  if (most_changed == values_.end() || most_changed->second.size() < 2) {
    return "it captures a value that is being traced or keeps being replaced, or the named axes "
           "around it change. Pass such a value as an argument";
  }
  const auto& [path, number] = most_changed->first;
  const std::vector<Part>& values = most_changed->second;
  const std::string change = name_of(path) + " keeps changing" + listed(values);
  if (values[0].kind == ArgumentParts::Kind::kArray) {
    return "the type of " + change + ". Each is compiled anew, so pad the data to a few shapes";
  }
  if (is_container(path)) {
    return (number == 0 ? "the size of " : "a key of ") + change + ". Each is compiled anew";
  }
  return change + ". It is not an Array, so each value is compiled anew" +
         (values[0].kind == ArgumentParts::Kind::kNumber ? ": declare it as an Array" : "");
}

}  // namespace weft::detail
