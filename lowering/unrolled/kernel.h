// An unrolled kernel: a graph, and how it runs. For a batch, each lane of a vector takes a row, and
// threads take blocks of rows. With no batch, the lanes lie along the last axes of the arrays.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/lowering/target.h"
#include "weft/lowering/unrolled/graph.h"

namespace weft::lowering::unrolled {

/// Where the entries of a table or a tape lie in a task's scratch memory, in bytes.
struct Entries {
  std::int64_t offset = 0, stride = 0;
};

struct Kernel {
  /// `vector_lanes` is how many of the widest elements one register holds.
  Kernel(Graph built, std::int64_t row_count, int vector_lanes);

  Graph graph;
  std::int64_t rows;
  /// A power of two. The last block moves back if they do not divide the rows.
  int lanes = 1;
  /// Threads share these out. Each has one block or more.
  std::int64_t tasks = 1;

  /// The nodes that the stores need, in the order in which they were added.
  Nodes live;
  // By node.
  std::vector<int> uses;
  std::vector<bool> varies_by_row;
  std::vector<Entries> entries;
  /// For each task. If it is too much for the stack, it is the kernel's last buffer.
  std::int64_t scratch_bytes = 0;

  /// The instructions in the code, and those that a block runs: on its own rows, and on what all
  /// rows share.
  std::int64_t length = 0;
  double own_work = 0, shared_work = 0;

  int lanes_of(NodeId id) const { return varies_by_row[id] ? lanes : graph[id].width; }
  /// If there are fewer rows than lanes, the other lanes repeat the last row.
  int block_rows() const { return rows < lanes ? static_cast<int>(rows) : lanes; }
  bool has_scratch_buffer() const;
};

/// Such as "unrolled kernel over 1000 rows, 16 at a time".
std::string format_as(const Kernel& kernel);
/// Its loops and its size, as the lines of a listing.
std::vector<std::string> describe(const Kernel& kernel);

}  // namespace weft::lowering::unrolled
