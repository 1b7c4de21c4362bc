#include "weft/lowering/x86_features.h"

#include <string>

namespace weft::lowering {
namespace {

constexpr std::uint32_t kYmmState = 0x06, kZmmState = 0xe6;

constexpr X86Feature kFeatures[] = {
    {"sse3", 1, "ecx", 0},
    {"ssse3", 1, "ecx", 9},
    {"fma", 1, "ecx", 12},
    {"sse4.1", 1, "ecx", 19},
    {"sse4.2", 1, "ecx", 20},
    {"movbe", 1, "ecx", 22},
    {"popcnt", 1, "ecx", 23},
    {"avx", 1, "ecx", 28, kYmmState},
    {"f16c", 1, "ecx", 29},
    {"bmi", 7, "ebx", 3},
    {"avx2", 7, "ebx", 5},
    {"bmi2", 7, "ebx", 8},
    {"avx512f", 7, "ebx", 16, kZmmState},
    {"avx512dq", 7, "ebx", 17},
    {"avx512cd", 7, "ebx", 28},
    {"avx512bw", 7, "ebx", 30},
    {"avx512vl", 7, "ebx", 31},
    {"lzcnt", 0x8000'0001, "ecx", 5},
};

}  // namespace

std::vector<X86Feature> x86_features_of(const Target& target) {
  const std::string listed = target.features + ",";
  std::vector<X86Feature> features;
  for (const X86Feature& feature : kFeatures) {
    if (listed.find("+" + std::string(feature.name) + ",") != std::string::npos)
      features.push_back(feature);
  }
  return features;
}

}  // namespace weft::lowering
