// Runs one participant's program for all of them, as a named `vmap`, in the way that takes least
// time with the compiles. Internal.
//
// A small program goes to the reference evaluator. A large one is cut before each gather, which is
// what a `ppermute` becomes, and where a line comes round again. Its numbers are made arguments. A
// ring that C++ has unrolled into 2,046 rounds is then a few distinct pieces, each of which is
// compiled once.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "weft/core/execute/executable.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {

class AllParticipants {
 public:
  /// It will be run about `runs` times.
  AllParticipants(const Traced& function, const BatchAxis& axis, std::int64_t runs);

  /// Arguments and results have a row for each participant.
  Arrays run(const Arrays& arguments) const;

 private:
  struct Piece {
    std::vector<ir::Var> inputs, outputs;
    /// Either this, or one equation that is bound as it is.
    std::shared_ptr<const Executable> code = {};
    const ir::Equation* equation = nullptr;
  };

  void cut_into_pieces();
  Arrays run_pieces(Arrays inputs) const;

  Traced batched_;
  std::vector<Piece> pieces_;
};

}  // namespace weft::detail
