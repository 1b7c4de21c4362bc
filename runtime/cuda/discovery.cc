#include "weft/runtime/cuda/discovery.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "weft/base/fail.h"
#include "weft/runtime/cuda/libraries.h"
#include "weft/runtime/mpi/launcher.h"

namespace weft::runtime::cuda {
namespace {

using detail::fail;

/// CUDA 11.8 brought PTX 7.8, which the kernels are written in.
constexpr int kMinDriverVersion = 11080;
constexpr int kMinCapability = 75;

struct Card {
  int ordinal;
  std::string name;
  /// Such as 86 for sm_86.
  int capability;
};

/// How many GPUs the driver shows.
int start_driver() {
  const CUresult status = driver().init.unchecked(0);
  if (status == CUDA_ERROR_NO_DEVICE || status == CUDA_ERROR_STUB_LIBRARY) return 0;
  check(status, "cuInit");
  int count = 0;
  driver().device_count(&count);
  return count;
}

void check_driver_version() {
  int version = 0;
  driver().version(&version);
  if (version >= kMinDriverVersion) return;
  fail("the NVIDIA driver is for CUDA {}.{}, but Weft needs 11.8 (driver 520) or later",
       version / 1000, version / 10 % 100);
}

Card describe(int ordinal) {
  CUdevice device = 0;
  driver().device(&device, ordinal);
  char name[256] = {};
  driver().device_name(name, sizeof name, device);
  int major = 0, minor = 0;
  driver().device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver().device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return {ordinal, name, 10 * major + minor};
}

std::vector<Card> find_cards() {
  const int visible = start_driver();
  if (visible == 0)
    fail("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  check_driver_version();
  std::vector<Card> cards;
  for (int ordinal = 0; ordinal < visible; ++ordinal) cards.push_back(describe(ordinal));
  const Card newest = std::ranges::max(cards, {}, &Card::capability);
  std::erase_if(cards, [](const Card& card) { return card.capability < kMinCapability; });
  if (cards.empty()) {
    fail("the GPU \"{}\" has compute capability {}.{}, but Weft needs 7.5 or more", newest.name,
         newest.capability / 10, newest.capability % 10);
  }
  // NCCL refuses two ranks on one GPU. With too few to go round, each has been shown its own.
  const auto [position, processes] = mpi::place_among_gpu_users();
  const auto share = std::ssize(cards) / processes;
  if (share == 0) return cards;
  return {cards.begin() + position * share, cards.begin() + (position + 1) * share};
}

const std::vector<Card>& cards() {
  static const auto* const found = new std::vector(find_cards());
  return *found;
}

bool has_driver() {
  try {
    driver();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool is_usable() {
  try {
    return has_driver() && start_driver() > 0 && gpu_count() > 0;
  } catch (const Error& error) {
    std::fprintf(stderr, "weft: running on the CPU (WEFT_BACKEND=cpu hides this note): %s\n",
                 error.what());
    return false;
  }
}

int gpu_count() { return static_cast<int>(cards().size()); }

std::string gpu_name(int index) { return cards()[index].name; }

int ordinal_of(int index) { return cards()[index].ordinal; }

std::string_view common_chip() {
  const int capability = std::ranges::min(cards(), {}, &Card::capability).capability;
  return capability >= 90 ? "sm_90" : capability >= 80 ? "sm_80" : "sm_75";
}

}  // namespace weft::runtime::cuda
