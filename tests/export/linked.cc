#include "tests/export/linked.h"

#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include <fmt/format.h>

#include "tests/examples/process.h"
#include "weft/base/lists.h"

namespace weft::testing {
namespace {

const char* aarch64_tools() { return std::getenv("WEFT_AARCH64"); }

std::string output_of(const std::string& command) {
  const auto [status, out, err] = run(command);
  if (status != 0) throw std::runtime_error(fmt::format("`{}` gave {}: {}", command, status, err));
  return out;
}

const std::string& compiled_caller() {
  static const std::string object = [] {
    const std::string path = ::testing::TempDir() + "/caller.o";
    output_of(c_compiler() + " -O1 -Wall -Werror -c tests/export/caller.c -o " + path);
    return path;
  }();
  return object;
}

void append_word(std::string& bytes, std::int64_t word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

}  // namespace

std::string c_compiler() {
  if (aarch64_tools()) return fmt::format("{}/bin/aarch64-conda-linux-gnu-gcc", aarch64_tools());
  return fmt::format(
      "{0}/bin/clang --no-default-config --sysroot={0}/x86_64-conda-linux-gnu/sysroot "
      "-fuse-ld=lld -Wno-unused-command-line-argument",
      std::getenv("CONDA_PREFIX"));
}

std::vector<std::string> runnable_targets() {
  if (aarch64_tools()) return {"aarch64"};
  std::vector<std::string> targets = {"x86-64", "x86-64-v2"};
  if (__builtin_cpu_supports("avx2")) targets.emplace_back("x86-64-v3");
  if (__builtin_cpu_supports("avx512vl")) targets.emplace_back("x86-64-v4");
  targets.emplace_back("native");
  return targets;
}

Linked::Linked(const std::function<Arrays(const Arrays&)>& f, const Arrays& like,
               const std::string& target)
    : program_(fresh_folder() / "subject") {
  const auto noting_types = [&](const Arrays& arguments) {
    Arrays results = f(arguments);
    result_types_ = detail::each(results, [](const Array& result) { return result.type(); });
    return results;
  };
  aot::save(program_, noting_types, std::tuple{like}, {.target = target});
  header_ = read_file(program_.native() + ".h");
  output_of(fmt::format("{} -static {} {} -o {}", c_compiler(), compiled_caller(),
                        object().native(), program_.native()));
}

std::int64_t Linked::workspace_bytes() const {
  return static_cast<std::int64_t>(number_after("SUBJECT_WORKSPACE_BYTES", header_));
}

Linked::Outcome Linked::run(const Arrays& arguments, bool is_in_place) const {
  std::string request;
  for (const std::int64_t word :
       {workspace_bytes(), std::ssize(arguments), std::ssize(result_types_)})
    append_word(request, word);
  for (const Array& argument : arguments) {
    append_word(request, argument.type().bytes());
    request.append(static_cast<const char*>(detail::host_data(argument).get()),
                   argument.type().bytes());
  }
  detail::Mask is_free(arguments.size(), is_in_place);
  for (const ir::Type& type : result_types_) {
    std::int64_t shared = std::ssize(arguments) - 1;
    while (shared >= 0 && !(is_free[shared] && arguments[shared].type() == type)) --shared;
    if (shared >= 0) is_free[shared] = false;
    append_word(request, type.bytes());
    append_word(request, shared);
  }
  write_file(program_.native() + ".in", request);

  const std::string emulator =
      aarch64_tools() ? fmt::format("{}/bin/qemu-execve-aarch64 ", aarch64_tools()) : "";
  const std::string answer = output_of(fmt::format("{0}{1} <{1}.in", emulator, program_.native()));
  Outcome outcome{};
  std::memcpy(&outcome.status, answer.data(), sizeof outcome.status);
  const char* next = answer.data() + sizeof outcome.status;
  for (const ir::Type& type : result_types_) {
    outcome.results.push_back(detail::copy_from_host(type, next));
    next += type.bytes();
  }
  return outcome;
}

}  // namespace weft::testing
