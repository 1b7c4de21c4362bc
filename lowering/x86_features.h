// The extensions of x86-64 that exported code may use, and where `cpuid` reports each. They are
// those of x86-64-v4. LLVM is told of no others, so a test for these is a complete one.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weft/lowering/target.h"

namespace weft::lowering {

struct X86Feature {
  /// LLVM's.
  std::string_view name;
  /// What `cpuid` is asked, and the register and the bit of its answer.
  std::uint32_t leaf;
  std::string_view answer;
  int bit;
  /// The bits of XCR0 by which the operating system says that it saves the registers.
  std::uint32_t saved_state = 0;
};

/// Those that the target has. The list is empty for another architecture.
std::vector<X86Feature> x86_features_of(const Target& target);

}  // namespace weft::lowering
