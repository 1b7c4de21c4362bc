// The work that a compiled program leaves to the runtime, described as plain data. Each platform
// prepares it in its own way: see cpu/calls.h and cuda/calls.h. Internal.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "weft/ir/op.h"
#include "weft/ir/type.h"
#include "weft/runtime/matrix_layout.h"

namespace weft::runtime {

/// A library's f32 sum of more terms than the first would drift, so it gets parts of the second.
inline constexpr std::int64_t kMaxLibraryTerms = 1024, kPartTerms = 512;

/// c[batch, m, n] = a[batch, m, k] b[batch, k, n]. No extent is 0, and `c.column` is 1.
struct Matmul {
  DType dtype;
  std::int64_t batch, m, n, k;
  MatrixStrides a, b, c;
  /// Whether `a` and `b` are one array, so that half of the work may do.
  bool is_with_itself = false;
  /// Whether `c` is f32, though `a` and `b` are halves. Only a GPU has that.
  bool is_wide = false;
};

/// A dot as a `Matmul`, if its operands and its result lie suitably in memory.
std::optional<Matmul> as_matmul(const ir::DotRoles& dot, DType dtype);

/// An op of the window family.
struct Convolution {
  ir::Op op;
  DType dtype;
};

/// Collectives that start together, as one group of NCCL's. None needs another's result, and all
/// have the same partition. Each has one operand and one result.
struct Communication {
  struct Collective {
    /// Its groups list ranks of the launch.
    ir::Op op;
    ir::Type operand;
  };
  std::vector<Collective> collectives;
};

/// The sets of ranks within which a collective communicates. It is empty for all ranks in order.
std::vector<Dims> partition_of(const ir::Op& collective);

/// Stores the i32 that is listed for the device's rank.
struct RankLookup {
  std::vector<std::int32_t> by_rank;
};

/// An op of the host family, such as a sort or a callback, which runs on the host's memory.
struct HostOperation {
  ir::Op op;
  std::vector<ir::Type> operands, results;
};

/// Does what `ir::evaluate` does, with faster code for sorts and factorisations. Eager calls and
/// compiled ones both come here, so they give the same bits.
void run_on_host(const ir::Op& op, std::span<const ir::View> operands,
                 std::span<const ir::View> results);

using Call = std::variant<Matmul, Convolution, Communication, RankLookup, HostOperation>;

/// All that the call says, such as "matmul f32 batch=1 m=8 n=4 k=64 a=(512, 64, 1) ...".
std::string describe(const Call& call);

}  // namespace weft::runtime
