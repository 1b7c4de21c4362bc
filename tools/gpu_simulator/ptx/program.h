// A PTX module after decoding. Each instruction has become a few ops, which act on the 32 lanes of
// a warp at once.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tools/gpu_simulator/machine/memory.h"

namespace gpu_simulator::ptx {

constexpr int kWarpSize = 32;

/// One lane's value of a register of any type. Bits above the type's width mean nothing.
using Bits = std::uint64_t;
/// A set of lanes.
using Mask = std::uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

/// An index into a warp's registers. Literals and parameters get registers too.
using Reg = std::uint32_t;
/// Takes results that nobody reads, and stands for an absent operand.
constexpr Reg kNoReg = 0;

struct Op;
struct Warp;

/// A pure function of up to four registers, on all lanes. The result is none of the operands.
using Compute = void (*)(Bits* result, const Bits* a, const Bits* b, const Bits* c, const Bits* d);
/// Anything else that a set of lanes does.
using Effect = void (*)(const Op& op, Warp& warp, Mask lanes);

enum class Space : std::uint8_t { kGeneric, kGlobal, kConst, kShared, kLocal, kParam };

struct Op {
  enum class Kind : std::uint8_t {
    kCompute,
    kEffect,
    /// An effect that waits for the lanes named by the mask in `in[3]`.
    kWarpSync,
    kBarrier,
    kBranch,
    /// Jumps to entry `in[0]` of the table `target`.
    kIndexedBranch,
    kExit,
  };

  Kind kind;
  /// Set on one op of each instruction.
  bool is_counted = false;
  bool guard_is_negated = false;
  Reg guard = kNoReg;
  /// When lanes have diverged, those at the op of lowest rank go first.
  std::uint32_t rank = 0;
  Compute compute = nullptr;
  Effect effect = nullptr;
  std::array<Reg, 4> in = {};
  /// The results, or the values of a store.
  std::array<Reg, 4> out = {};
  /// The op that a branch goes to, or the number of a memory access among those of the kernel.
  std::uint32_t target = 0;
  std::uint32_t line = 0;

  /// A memory access is to `elements` values at `in[0] + offset`.
  Space space = Space::kGeneric;
  std::uint8_t elements = 1;
  std::int64_t offset = 0;
};

/// A variable in shared or local memory. Variable `i` lies in the `i + 1`th stretch of
/// `kVariableSpacing` addresses, so that running off one does not reach the next.
struct Variable {
  std::string name;
  Address address;
  /// Dynamic shared memory has its size from the launch.
  std::uint32_t size;
  bool is_dynamic;
};
constexpr Address kVariableSpacing = 1 << 22;
/// Where shared and local memory appear among generic addresses.
constexpr Address kSharedWindow = 0x4100'0000'0000, kLocalWindow = 0x4200'0000'0000;

/// Where a thread is: the special registers that have an x, a y and a z.
enum class Coordinate : std::uint8_t { kThread, kBlockSize, kBlock, kGridSize };

struct Kernel {
  struct Parameter {
    std::uint32_t offset, size;
  };
  struct Literal {
    Reg reg;
    Bits value;
  };
  struct ParameterRead {
    Reg reg;
    Parameter bytes;
  };
  struct CoordinateRead {
    Reg reg;
    Coordinate coordinate;
    int axis;
  };

  std::string name;
  std::vector<Op> ops;
  std::vector<std::vector<std::uint32_t>> branch_tables;
  std::uint32_t registers = 1, memory_accesses = 0;
  std::vector<Literal> literals;
  std::vector<ParameterRead> parameter_reads;
  std::vector<CoordinateRead> coordinate_reads;

  std::vector<Parameter> parameters;
  std::uint32_t parameter_bytes = 0;
  std::vector<Variable> shared, local;
  std::uint32_t static_shared_bytes = 0;
  /// From `.maxntid` and `.reqntid`. Zero if there is none.
  std::uint64_t max_threads = 0;
  std::array<std::uint32_t, 3> required_block = {};

  bool has_barrier = false;
  /// With these a kernel can order its accesses to global memory by itself.
  bool has_atomics_or_fences = false;
  /// LLVM makes atomics on 8 and 16 bits from those on the word around them.
  bool has_word_atomics = false;
  /// The size of the smallest access that may be to shared memory.
  std::uint32_t shared_granule = 16;
  /// The size of the smallest store that may be to global memory.
  std::uint32_t store_granule = 16;
};

struct Module {
  /// 78 stands for PTX 7.8, and 80 for sm_80.
  int version = 0, target = 0;
  std::map<std::string, Kernel> kernels;
  std::vector<std::unique_ptr<Allocation>> variables;
  std::string text;
};

/// Decodes the text, and puts its global and constant variables on the device. Refuses whatever it
/// does not know.
std::shared_ptr<Module> load_module(std::string text, int device);

/// Ranks the ops so that lanes that have diverged meet again as early as they can.
void rank_ops(Kernel& kernel);

}  // namespace gpu_simulator::ptx
