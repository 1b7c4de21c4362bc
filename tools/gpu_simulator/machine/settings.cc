#include "tools/gpu_simulator/machine/settings.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <vector>

#include <cuda.h>

#include "tools/gpu_simulator/machine/refusal.h"

namespace gpu_simulator {
namespace {

struct Failure {
  std::string function;
  /// Counts from 1. With 0, every call fails.
  std::int64_t failing_call = 0;
  int status = 0;
  std::int64_t calls = 0;
};

std::vector<Failure>& failures() {
  static auto& list = *new std::vector<Failure>;
  return list;
}

std::int64_t parse_number(const char* name, std::string_view text, std::int64_t low,
                          std::int64_t high) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < low || value > high) {
    refuse(CUDA_ERROR_INVALID_VALUE, "bad-setting", "{} needs a number from {} to {}, not '{}'",
           name, low, high, text);
  }
  return value;
}

std::string_view variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::int64_t number(const char* name, const char* otherwise, std::int64_t low, std::int64_t high) {
  return parse_number(name, variable(name, otherwise), low, high);
}

int chip() {
  std::string_view text = variable("WEFT_SIM_CHIP", "sm_80");
  if (text.starts_with("sm_")) text.remove_prefix(3);
  return static_cast<int>(parse_number("WEFT_SIM_CHIP", text, 50, 129));
}

std::string_view without_version(std::string_view function) {
  return function.substr(0, function.rfind("_v"));
}

/// Removes a suffix such as ":3" and returns its number, or 0 if there is none.
std::int64_t take_suffix(std::string_view& text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == text.npos) return 0;
  const std::int64_t value = parse_number("WEFT_SIM_FAIL", text.substr(at + 1), 1, INT_MAX);
  text = text.substr(0, at);
  return value;
}

Settings read_settings() {
  inject_failures(variable("WEFT_SIM_FAIL"));
  return {
      .gpus = static_cast<int>(number("WEFT_SIM_GPUS", "1", 0, 1024)),
      .capacity = static_cast<std::uint64_t>(number("WEFT_SIM_MEMORY_MB", "8192", 1, 1 << 20))
                  << 20,
      .chip = chip(),
      .driver_version = static_cast<int>(number("WEFT_SIM_DRIVER", "13000", 10000, 99990)),
      .nccl_version = static_cast<int>(number("WEFT_SIM_NCCL", "0", 0, 99999)),
      .timeout = std::chrono::milliseconds(number("WEFT_SIM_TIMEOUT_MS", "60000", 1, INT_MAX)),
      .reverse_order = number("WEFT_SIM_REVERSE", "0", 0, 1) == 1,
      .finds_global_races = number("WEFT_SIM_GLOBAL_RACES", "1", 0, 1) == 1,
      .ptxas = std::string(variable("WEFT_SIM_PTXAS")),
      .report = std::string(variable("WEFT_SIM_REPORT")),
  };
}

}  // namespace

const Settings& settings() {
  static const Settings& read = *new Settings(read_settings());
  return read;
}

void inject_failures(std::string_view list) {
  std::vector<Failure> parsed;
  while (!list.empty()) {
    std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    const int status = static_cast<int>(take_suffix(item, '='));
    const std::int64_t call = take_suffix(item, ':');
    if (!item.starts_with("cu") && !item.starts_with("nccl")) {
      refuse(CUDA_ERROR_INVALID_VALUE, "bad-setting", "WEFT_SIM_FAIL: '{}' is no function", item);
    }
    parsed.push_back({std::string(without_version(item)), call, status});
  }
  failures() = std::move(parsed);
}

std::optional<int> injected_failure(std::string_view function) {
  std::optional<int> status;
  for (Failure& failure : failures()) {
    if (failure.function != without_version(function)) continue;
    if (++failure.calls == failure.failing_call || failure.failing_call == 0) {
      status = failure.status;
    }
  }
  return status;
}

}  // namespace gpu_simulator
